package dev.opledger.grpc.internal.admin;

import com.google.protobuf.ByteString;
import com.google.protobuf.Timestamp;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.State;
import dev.opledger.internal.store.Inspection;
import dev.opledger.v1.Event;
import dev.opledger.v1.Operation.Effect;
import dev.opledger.v1.Stats;
import io.grpc.Status;
import java.time.Instant;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Turns the engine's records into the messages of {@code operations.proto}. */
final class OperationProtos {
  private OperationProtos() {}

  static dev.opledger.v1.Operation.Builder summary(Operation operation) {
    var proto =
        dev.opledger.v1.Operation.newBuilder()
            .setId(operation.identity().id().text())
            .setMethod(operation.identity().method())
            .setCallerFingerprint(operation.identity().caller().hex())
            .setKeyHash(operation.identity().keyHash().hex())
            .setState(state(operation.state()))
            .setEffect(Effect.valueOf(operation.effect().name()))
            .setAttempt(operation.attempt())
            .setOutcomeReference(operation.outcomeReference())
            .setTraceId(operation.traceId())
            .setCause(operation.cause())
            .putAllLabels(operation.labels().values())
            .setEtag(operation.token().etag())
            .setUnfinished(operation.unfinished());
    if (operation.parent() != null) {
      proto.setParentId(operation.parent().id().text());
    }
    copy(operation.claimTime(), proto::setClaimTime);
    copy(operation.completeTime(), proto::setCompleteTime);
    copy(operation.expireTime(), proto::setExpireTime);
    return proto;
  }

  /** Asks for the response's type only if there is a response to show. */
  static dev.opledger.v1.Operation detail(
      Inspection.Detail detail, Supplier<Optional<ResponseForm>> responseType) {
    var proto = summary(detail.operation());
    Outcome outcome = detail.outcome();
    if (outcome != null) {
      proto.setOutcome(outcome(outcome, detail.operation().identity().isHttp(), responseType));
    }
    for (Inspection.Event event : detail.history()) {
      Event.Builder line =
          Event.newBuilder()
              .setAttempt(event.attempt())
              .setState(state(event.state()))
              .setActor(event.actor())
              .setDetail(event.detail());
      copy(event.time(), line::setTime);
      proto.addHistory(line);
    }
    return proto.build();
  }

  static Stats stats(Inspection.Stats stats) {
    Stats.Builder proto =
        Stats.newBuilder()
            .setInProgress(stats.inProgress())
            .setCompletionUnknown(stats.completionUnknown())
            .setUnfinished(stats.unfinished())
            .setLiveInstances(stats.liveInstances());
    copy(stats.oldestUnknown(), proto::setOldestUnknownTime);
    return proto.build();
  }

  private static dev.opledger.v1.Outcome outcome(
      Outcome outcome, boolean http, Supplier<Optional<ResponseForm>> responseType) {
    var proto =
        dev.opledger.v1.Outcome.newBuilder()
            .setCode(Status.fromCodeValue(outcome.code()).getCode().name())
            .setMessage(outcome.message());
    if (http) {
      // A success with no response has lost its status, and its duplicates get 208.
      proto.setHttpStatus(
          outcome.isSuccess() && outcome.body() == null ? 208 : outcome.httpStatus());
      proto.setCode(
          (outcome.isSuccess() ? Status.Code.OK : Status.Code.FAILED_PRECONDITION).name());
    }
    byte[] body = outcome.body();
    if (body != null) {
      responseType
          .get()
          .flatMap(form -> form.show(body))
          .ifPresentOrElse(
              proto::setResponse, () -> proto.setResponseBytes(ByteString.copyFrom(body)));
    }
    return proto.build();
  }

  private static dev.opledger.v1.Operation.State state(State state) {
    return dev.opledger.v1.Operation.State.valueOf(state.name());
  }

  private static void copy(@Nullable Instant time, Consumer<Timestamp> field) {
    if (time != null) {
      field.accept(
          Timestamp.newBuilder()
              .setSeconds(time.getEpochSecond())
              .setNanos(time.getNano())
              .build());
    }
  }
}
