package dev.opledger.internal.call;

import dev.opledger.Reason;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Text;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Who sent a call and under which key, read by the rules that every transport shares. */
public record KeyAndCaller(Hash key, Hash caller) {
  private static final Logger log = LoggerFactory.getLogger(KeyAndCaller.class);

  /** The call names no operation, and is refused. */
  public static final class Refusal extends Exception {
    private static final long serialVersionUID = 1L;
    private final Reason reason;

    Refusal(Reason reason, @Nullable String detail) {
      super(detail, null, false, false);
      this.reason = reason;
    }

    public Declined answer() {
      return new Declined(reason, String.valueOf(getMessage()));
    }
  }

  /**
   * Reads both, for a call that must have them.
   *
   * @param fieldKey the key in the request, which comes first, or empty text for none
   * @param headerKeys each value of the key's header
   */
  public static KeyAndCaller read(
      String fieldKey, Iterable<String> headerKeys, Supplier<Optional<String>> caller)
      throws Refusal {
    Hash key;
    try {
      key = fieldKey.isEmpty() ? oneKeyOf(headerKeys) : Identity.hashKey(fieldKey);
    } catch (IllegalArgumentException e) {
      throw new Refusal(Reason.KEY_INVALID, e.getMessage());
    }
    String name = ask(caller).orElseThrow(KeyAndCaller::unknownCaller);
    return new KeyAndCaller(key, Identity.fingerprint(name));
  }

  /** Asks the application's resolver about a caller. An empty name counts as none. */
  public static Optional<String> ask(Supplier<Optional<String>> resolver) throws Refusal {
    try {
      return resolver.get().filter(name -> !name.isEmpty());
    } catch (RuntimeException e) {
      log.warn("The caller resolver failed", Text.redacted(e));
      throw unknownCaller();
    }
  }

  /** Throws {@link IllegalArgumentException} if the method's name cannot be stored. */
  public Identity identity(String method) {
    return new Identity(key, caller, Identity.methodName(method));
  }

  private static Hash oneKeyOf(Iterable<String> values) throws Refusal {
    Hash found = null;
    for (String value : values) {
      Hash hash = Identity.hashKey(value);
      if (found != null && !found.equals(hash)) {
        throw new Refusal(Reason.KEY_INVALID, "the call has two different keys");
      }
      found = hash;
    }
    if (found == null) {
      throw new Refusal(Reason.KEY_MISSING, "this method requires an idempotency key");
    }
    return found;
  }

  private static Refusal unknownCaller() {
    return new Refusal(Reason.CALLER_UNKNOWN, "the caller could not be identified");
  }
}
