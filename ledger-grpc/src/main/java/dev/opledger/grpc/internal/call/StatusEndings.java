package dev.opledger.grpc.internal.call;

import static java.nio.charset.StandardCharsets.US_ASCII;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import dev.opledger.grpc.internal.wire.Errors;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.decision.Ending.Kind;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Outcome.Entry;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/** What a handler's status says about its effect, and what is stored of it. */
public final class StatusEndings {

  /** These, like all that start with "grpc-" but the error details, belong to one exchange. */
  private static final Set<String> NOT_STORED =
      Set.of(
          "content-type",
          "content-length",
          "content-encoding",
          "accept-encoding",
          "te",
          "trailer",
          "connection",
          "date",
          "set-cookie");

  /** As the cause of a status that the proxy made up, says how the call really ended. */
  public static final class KnownEnding extends Exception {
    private static final long serialVersionUID = 1L;
    private final transient Ending ending;

    public KnownEnding(Ending ending) {
      super(null, null, false, false);
      this.ending = ending;
    }
  }

  private StatusEndings() {}

  /**
   * The ending of a handler's answer. It takes the ledger's own metadata out of the trailers, so
   * that the caller never takes another ledger's for this one's.
   *
   * @param headers null if the answer is trailers-only
   */
  static Ending of(
      MethodPolicy policy,
      OperationId id,
      Status status,
      @Nullable Metadata headers,
      Metadata trailers,
      byte @Nullable [] body) {
    boolean notApplied = id.text().equals(trailers.get(Headers.NOT_APPLIED));
    List<String> reasons = takeReasonsFromDetails(trailers);
    reasons.add(Objects.requireNonNullElse(trailers.get(Headers.REASON), ""));
    Headers.dropLedgerMetadata(trailers);
    Status.Code code = status.getCode();
    String message = Objects.requireNonNullElse(status.getDescription(), "");
    Outcome outcome =
        new Outcome(
            code.value(),
            message,
            headers == null ? null : toEntries(headers),
            toEntries(trailers),
            body);
    if (status.isOk()) {
      return Ending.success(outcome);
    }
    if (status.getCause() instanceof KnownEnding known) {
      return known.ending;
    }
    Ending.Signs signs =
        new Ending.Signs(
            notApplied,
            Ending.Signs.UNSETTLING.stream()
                .anyMatch(
                    reason ->
                        reasons.contains(reason.name())
                            || (Errors.codeOf(reason) == code
                                && Declined.isQuotedIn(message, reason))),
            policy.notAppliedCodes().contains(code.value()));
    Ending ending = Ending.error(kindOf(code, policy.upstream()), code.name(), outcome, signs);
    return policy.upstream()
        ? ending.withUpstreamMessage(message)
        : ending.causedBy(status.getCause());
  }

  static Kind kindOf(Status.Code code, boolean upstream) {
    return switch (code) {
      case OK -> Kind.SUCCESS;
      case INVALID_ARGUMENT, NOT_FOUND, ALREADY_EXISTS, FAILED_PRECONDITION, OUT_OF_RANGE ->
          Kind.FINAL_REFUSAL;
      case ABORTED, UNAUTHENTICATED, PERMISSION_DENIED, UNIMPLEMENTED -> Kind.TEMPORARY_REFUSAL;
      // A server's library sends these two by itself, while its handler goes on.
      case DEADLINE_EXCEEDED, CANCELLED -> upstream ? Kind.CUT_SHORT : Kind.FAILURE;
      default -> Kind.FAILURE;
    };
  }

  private static List<String> takeReasonsFromDetails(Metadata trailers) {
    List<String> reasons = new ArrayList<>();
    byte[] details = trailers.get(Errors.DETAILS);
    if (details == null) {
      return reasons;
    }
    try {
      com.google.rpc.Status given = com.google.rpc.Status.parseFrom(details);
      com.google.rpc.Status.Builder kept = given.toBuilder().clearDetails();
      for (Any detail : given.getDetailsList()) {
        ErrorInfo info = detail.is(ErrorInfo.class) ? detail.unpack(ErrorInfo.class) : null;
        if (info != null && info.getDomain().equals(Errors.DOMAIN)) {
          reasons.add(info.getReason());
        } else {
          kept.addDetails(detail);
        }
      }
      if (!reasons.isEmpty()) {
        trailers.discardAll(Errors.DETAILS);
        trailers.put(Errors.DETAILS, kept.build().toByteArray());
      }
      return reasons;
    } catch (InvalidProtocolBufferException notALedgers) {
      return reasons;
    }
  }

  private static List<Entry> toEntries(Metadata metadata) {
    List<Entry> entries = new ArrayList<>();
    for (String name : new TreeSet<>(metadata.keys())) {
      if (!isStored(name)) {
        continue;
      }
      if (Headers.isBinary(name)) {
        Objects.requireNonNull(metadata.getAll(Headers.binary(name)))
            .forEach(value -> entries.add(new Entry(name, value)));
      } else {
        Objects.requireNonNull(metadata.getAll(Headers.ascii(name)))
            .forEach(value -> entries.add(new Entry(name, value.getBytes(US_ASCII))));
      }
    }
    return entries;
  }

  private static boolean isStored(String name) {
    return name.equals(Errors.DETAILS.name())
        || (!name.startsWith("grpc-") && !NOT_STORED.contains(name) && Headers.isValid(name));
  }
}
