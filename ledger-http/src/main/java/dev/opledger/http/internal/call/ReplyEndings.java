package dev.opledger.http.internal.call;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.Objects.requireNonNullElse;

import dev.opledger.Effect;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.decision.Ending.Kind;
import dev.opledger.internal.decision.HttpStatuses;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.OperationId;
import java.util.List;

/** What a handler's reply says about its effect. */
final class ReplyEndings {
  /** How much of a body is searched for another ledger's message. */
  private static final int SEARCHED_BYTES = 64 << 10;

  private ReplyEndings() {}

  /** {@code threw} says that the reply is what the application makes of an exception. */
  static Ending of(MethodPolicy policy, OperationId id, Reply reply, boolean threw) {
    int status = reply.status();
    Kind kind = HttpStatuses.kindOf(status);
    boolean passedOn = mayBePassedOn(status) && isAnotherLedgers(reply);
    if (kind == Kind.SUCCESS && !passedOn) {
      if (threw && policy.effect() == Effect.TRANSACTIONAL) {
        // An exception rolls back, even if the client is then sent to a page that explains it.
        return Ending.finalRefusal(StoredReplies.toOutcome(reply, false));
      }
      return reply.body() == null
          ? Ending.RESPONSE_DROPPED
          : Ending.success(StoredReplies.toOutcome(reply, true));
    }
    // A gateway sends these by itself, while the handler behind it may go on.
    boolean cutShort = policy.upstream() && status >= 502 && status <= 504;
    Ending.Signs signs =
        new Ending.Signs(
            reply.headers().all(HeaderMap.NOT_APPLIED).contains(id.text()),
            passedOn,
            policy.notAppliedCodes().contains(status));
    return Ending.error(
        cutShort ? Kind.CUT_SHORT : kind,
        "HTTP " + status,
        StoredReplies.toOutcome(reply, false),
        signs);
  }

  /** Another ledger's APPLIED_WITHOUT_RESPONSE is the one answer that looks like a success. */
  static boolean mayBePassedOn(int status) {
    return !HttpStatuses.isSuccess(status) || status == 208;
  }

  /** The message counts under any status, since a gateway to gRPC gives it one of its own. */
  private static boolean isAnotherLedgers(Reply reply) {
    byte[] body = requireNonNullElse(reply.body(), new byte[0]);
    String text =
        requireNonNullElse(reply.errorPage(), "")
            + new String(body, 0, Math.min(body.length, SEARCHED_BYTES), ISO_8859_1);
    List<String> reasons = reply.headers().all(HeaderMap.REASON);
    return Ending.Signs.UNSETTLING.stream()
        .anyMatch(reason -> reasons.contains(reason.name()) || Declined.isQuotedIn(text, reason));
  }
}
