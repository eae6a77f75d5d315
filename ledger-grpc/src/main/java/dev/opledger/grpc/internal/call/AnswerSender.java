package dev.opledger.grpc.internal.call;

import static java.nio.charset.StandardCharsets.US_ASCII;

import dev.opledger.Reason;
import dev.opledger.grpc.internal.digest.RequestReader;
import dev.opledger.grpc.internal.wire.Errors;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Outcome.Entry;
import dev.opledger.internal.model.Text;
import io.grpc.KnownLength;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.ServerCall;
import io.grpc.Status;
import io.grpc.StatusException;
import java.io.ByteArrayInputStream;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * All that is sent to the client of a keyed call. It holds the handler's answer back until the
 * engine has decided, since sending even the headers would end the client's built-in retries.
 */
final class AnswerSender<RespT> {
  private static final Logger log = LoggerFactory.getLogger(AnswerSender.class);
  private static final Status UNMAPPED = Status.INTERNAL.withDescription("The handler failed.");

  private final ServerCall<?, RespT> call;
  private final MethodPolicy policy;
  private final OperationId id;

  private @Nullable Metadata headers;
  private @Nullable RespT message;
  private int messages;
  private Status status = Status.INTERNAL;
  private Metadata trailers = new Metadata();
  private Status failure = UNMAPPED;
  private Metadata failureTrailers = new Metadata();
  private boolean relaying;
  private boolean closed;

  AnswerSender(ServerCall<?, RespT> call, MethodPolicy policy, OperationId id) {
    this.policy = policy;
    this.call = call;
    this.id = id;
  }

  OperationId id() {
    return id;
  }

  synchronized void holdHeaders(Metadata given) {
    headers = given;
  }

  /**
   * Holds the first message. A second, which only a proxied method of unknown kind can send, turns
   * the answer into a stream that is relayed as it comes.
   */
  synchronized void holdMessage(RespT given) {
    if (messages > 0 && call.getMethodDescriptor().getType() == MethodType.UNARY) {
      throw new IllegalStateException("a unary method has one response");
    }
    if (++messages == 1) {
      message = given;
    } else if (!closed && !call.isCancelled()) {
      sendHeld();
      relaying = true;
      call.sendMessage(given);
    }
  }

  /** Completes the handler's answer, and says what it means. */
  synchronized Ending holdEnd(Status given, Metadata givenTrailers) {
    byte[] body =
        given.isOk() && messages == 1 && message != null
            ? RequestReader.serialize(message, call.getMethodDescriptor().getResponseMarshaller())
            : null;
    status = given;
    trailers = givenTrailers;
    if (!given.isOk()) {
      message = null;
    }
    return StatusEndings.of(
        policy, id, given, message == null ? headers : headersOrEmpty(), trailers, body);
  }

  /**
   * Holds the status that the handler's exception stands for, beside any answer that it gave, and
   * says what it means.
   *
   * @param mapped null if the application has no status for it
   */
  synchronized Ending holdException(Throwable thrown, @Nullable StatusException mapped) {
    failure = mapped == null ? UNMAPPED : mapped.getStatus();
    failureTrailers = new Metadata();
    if (mapped == null) {
      return Ending.exception(thrown);
    }
    if (mapped.getTrailers() != null) {
      failureTrailers.merge(mapped.getTrailers());
    }
    return StatusEndings.of(policy, id, failure, null, failureTrailers, null).causedBy(thrown);
  }

  synchronized boolean isRelaying() {
    return relaying;
  }

  /** Whether the handler may send more. A client that has gone takes anything. */
  synchronized boolean isReady() {
    return !relaying || closed || call.isCancelled() || call.isReady();
  }

  synchronized void send(Answer answer) {
    closed = true;
    try {
      if (answer instanceof Answer.Declined declined) {
        Errors.close(call, declined, id);
      } else if (answer instanceof Answer.Replayed replay) {
        replay(replay.outcome());
      } else {
        sendExecuted((Answer.Executed) answer);
      }
    } catch (RuntimeException e) {
      log.error("Could not send the answer of operation={}", id, Text.redacted(e));
      Errors.close(call, Answer.unknown("its answer could not be sent"), id);
    }
  }

  private void sendExecuted(Answer.Executed executed) {
    boolean stored = executed.isFinal();
    if (executed.ending().threw()) {
      close(failure, failureTrailers, stored);
      return;
    }
    if (status.isOk()
        && messages == 0
        && call.getMethodDescriptor().getType() == MethodType.UNARY) {
      // The client's library would report this success as a failure.
      send(new Answer.Declined(Reason.APPLIED_WITHOUT_RESPONSE, "the handler sent no response"));
      return;
    }
    sendHeld();
    close(status, trailers, stored);
  }

  private void close(Status given, Metadata givenTrailers, boolean stored) {
    givenTrailers.put(Headers.OPERATION_ID, id.text());
    if (stored && given.getCode() == Status.Code.ABORTED) {
      // Clients retry this code for the sake of IN_PROGRESS, but a stored answer never changes.
      givenTrailers.discardAll(Headers.PUSHBACK);
      givenTrailers.put(Headers.PUSHBACK, "-1");
    }
    call.close(given, givenTrailers);
  }

  private void sendHeld() {
    if (!relaying && (headers != null || message != null)) {
      call.sendHeaders(headersOrEmpty());
    }
    if (message != null) {
      call.sendMessage(message);
      message = null;
    }
  }

  private void replay(Outcome outcome) {
    if (relaying && outcome.isSuccess()) {
      // OK would pass the messages that were relayed off as the whole answer.
      send(new Answer.Declined(Reason.APPLIED_WITHOUT_RESPONSE, "its response broke off"));
      return;
    }
    if (!relaying) {
      byte[] body = outcome.body();
      RespT response =
          body == null ? null : call.getMethodDescriptor().parseResponse(new StoredBody(body));
      if (outcome.headers() != null) {
        call.sendHeaders(toMetadata(outcome.headers()));
      }
      if (response != null) {
        call.sendMessage(response);
      }
    }
    Metadata stored = toMetadata(outcome.trailers());
    stored.put(Headers.REPLAYED, "true");
    close(statusOf(outcome), stored, true);
  }

  private Metadata headersOrEmpty() {
    return headers == null ? new Metadata() : headers;
  }

  /** Protobuf takes a new 4 KiB buffer for each stream that does not know its length. */
  private static final class StoredBody extends ByteArrayInputStream implements KnownLength {
    StoredBody(byte[] bytes) {
      super(bytes);
    }
  }

  private static Status statusOf(Outcome outcome) {
    Status status = Status.fromCodeValue(outcome.code());
    return outcome.message().isEmpty() ? status : status.withDescription(outcome.message());
  }

  private static Metadata toMetadata(List<Entry> entries) {
    Metadata metadata = new Metadata();
    for (Entry entry : entries) {
      if (Headers.isBinary(entry.name())) {
        metadata.put(Headers.binary(entry.name()), entry.value());
      } else {
        metadata.put(Headers.ascii(entry.name()), new String(entry.value(), US_ASCII));
      }
    }
    return metadata;
  }
}
