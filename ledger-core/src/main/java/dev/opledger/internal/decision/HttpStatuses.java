package dev.opledger.internal.decision;

import dev.opledger.internal.decision.Ending.Kind;

/** What an HTTP status says about an effect, whether a handler or a finding gives it. */
public final class HttpStatuses {
  private HttpStatuses() {}

  public static Kind kindOf(int status) {
    return switch (status) {
      case 301, 302, 303 -> Kind.SUCCESS;
      case 307, 308 -> Kind.NOT_APPLIED;
      case 401, 403, 409 -> Kind.TEMPORARY_REFUSAL;
      case 408, 425, 429 -> Kind.FAILURE;
      default ->
          switch (status / 100) {
            case 2 -> Kind.SUCCESS;
            case 4 -> Kind.FINAL_REFUSAL;
            default -> Kind.FAILURE;
          };
    };
  }

  public static boolean isSuccess(int status) {
    return kindOf(status) == Kind.SUCCESS;
  }

  public static boolean isRefusal(int status) {
    return Ending.isRefusal(kindOf(status));
  }
}
