package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Any;
import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import com.google.rpc.ErrorInfo;
import dev.opledger.Attempt;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.Engine;
import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.io.InputStream;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What each way of ending a handler does to the operation, and what its caller is told. */
class HandlerEndingTest extends SharedBank {
  private static final int STORED_LIMIT = 1000;

  @Override
  TestBank.Builder configure(TestBank.Builder builder) {
    return builder
        .ledger(ledger -> ledger.maxStoredResponseBytes(STORED_LIMIT))
        .interceptor(
            methods ->
                methods.notAppliedCodes(
                    BankGrpc.getPayoutMethod(), Status.Code.RESOURCE_EXHAUSTED));
  }

  @ParameterizedTest
  @CsvSource({
    "INVALID_ARGUMENT, REJECTED, REJECTED",
    "NOT_FOUND, REJECTED, REJECTED",
    "ALREADY_EXISTS, REJECTED, REJECTED",
    "FAILED_PRECONDITION, REJECTED, REJECTED",
    "OUT_OF_RANGE, REJECTED, REJECTED",
    "ABORTED, RELEASED, REJECTED",
    "UNAUTHENTICATED, RELEASED, REJECTED",
    "PERMISSION_DENIED, RELEASED, REJECTED",
    "UNIMPLEMENTED, RELEASED, REJECTED",
    "CANCELLED, RELEASED, COMPLETION_UNKNOWN",
    "UNKNOWN, RELEASED, COMPLETION_UNKNOWN",
    "DEADLINE_EXCEEDED, RELEASED, COMPLETION_UNKNOWN",
    "INTERNAL, RELEASED, COMPLETION_UNKNOWN",
    "UNAVAILABLE, RELEASED, COMPLETION_UNKNOWN",
    "DATA_LOSS, RELEASED, COMPLETION_UNKNOWN",
    "RESOURCE_EXHAUSTED, RELEASED, RELEASED"
  })
  void statusDecidesTheState(Status.Code code, String transactional, String external) {
    bank.onTransfer =
        (request, call) -> {
          bank.debit(request);
          call.close(code.toStatus(), new Metadata());
        };
    bank.onPayout = (request, call) -> call.close(code.toStatus(), new Metadata());
    String payoutKey = key + "-payout";

    for (int sending = 0; sending < 2; sending++) {
      assertThat(bank.transfer(key).join().verdict()).isEqualTo(code.name());
      assertThat(bank.payout(payoutKey).join().verdict())
          .isEqualTo(external.equals("COMPLETION_UNKNOWN") ? external : code.name());
    }

    assertThat(bank.states(key)).containsExactly(transactional);
    assertThat(bank.states(payoutKey)).containsExactly(external);
    assertThat(bank.debits()).isEmpty();
    assertThat(bank.starts)
        .hasValue(2 + (int) Stream.of(transactional, external).filter("RELEASED"::equals).count());
  }

  @Test
  void transactionalHandlerThatThrowsIsRolledBack() {
    bank.onTransfer =
        (request, call) -> {
          bank.debit(request);
          throw new IllegalStateException("card 4111");
        };

    Exchange<TransferResponse> answer = bank.transfer(key).join();

    assertThat(answer.verdict()).isEqualTo("INTERNAL");
    assertThat(answer.status().getDescription()).doesNotContain("4111");
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void externalHandlerThatThrowsIsUnknownAndNotRetryable() throws Exception {
    bank.onPayout =
        (request, call) -> {
          throw new IllegalStateException();
        };

    for (var answer : List.of(bank.payout(key).join(), bank.payout(key).join())) {
      ErrorInfo info =
          StatusProto.fromStatusAndTrailers(answer.status(), answer.trailers())
              .getDetails(0)
              .unpack(ErrorInfo.class);
      assertThat(answer.status().getCode()).isEqualTo(Status.Code.UNKNOWN);
      assertThat(answer.headers()).isNull();
      assertThat(answer.trailers().get(Headers.ascii("grpc-retry-pushback-ms"))).isEqualTo("-1");
      assertThat(info.getDomain()).isEqualTo("opledger");
      assertThat(info.getReason()).isEqualTo("COMPLETION_UNKNOWN");
      assertThat(info.getMetadataMap())
          .containsEntry("retryable", "false")
          .containsEntry("operation_id", answer.operationId());
    }
    assertThat(bank.starts).hasValue(1);
  }

  @Test
  void declaringNotAppliedReleasesAFailureButNotASuccess() {
    bank.onPayout =
        (request, call) -> {
          Attempt.current().declareNotApplied();
          if (bank.starts.get() == 1) {
            call.close(Status.UNAVAILABLE, new Metadata());
          } else {
            TestBank.answer(call, TestBank.payoutReceipt());
          }
        };

    assertThat(bank.payout(key).join().verdict()).isEqualTo("UNAVAILABLE");
    assertThat(bank.payout(key).join().verdict()).isEqualTo("OK");
    assertThat(bank.payout(key).join().replayed()).isTrue();
  }

  @ParameterizedTest
  @CsvSource({"true, RELEASED", "false, COMPLETION_UNKNOWN"})
  void notAppliedTrailerCountsOnlyForThisOperation(boolean own, String state) {
    bank.onPayout =
        (request, call) -> {
          Metadata trailers = new Metadata();
          trailers.put(Headers.NOT_APPLIED, own ? Attempt.current().operationId() : "op1_other");
          call.close(Status.UNAVAILABLE, trailers);
        };

    assertThat(bank.payout(key).join().trailers().containsKey(Headers.NOT_APPLIED)).isFalse();
    assertThat(bank.states(key)).containsExactly(state);
  }

  @ParameterizedTest
  @CsvSource({
    "ABORTED, IN_PROGRESS",
    "ALREADY_EXISTS, APPLIED_WITHOUT_RESPONSE",
    "RESOURCE_EXHAUSTED, COMPLETION_UNKNOWN"
  })
  void anotherLedgersUnsettledAnswerIsUnknown(Status.Code code, String reason) {
    bank.onPayout =
        (request, call) -> {
          Metadata trailers = new Metadata();
          trailers.put(Headers.REASON, reason);
          call.close(code.toStatus(), trailers);
        };

    assertThat(bank.payout(key).join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(bank.states(key)).containsExactly("COMPLETION_UNKNOWN");
  }

  @Test
  void anotherLedgersErrorDetailIsNotPassedOnAsOurs() {
    Any foreign = Any.pack(ErrorInfo.newBuilder().setDomain("bank").build());
    ErrorInfo ledgers =
        ErrorInfo.newBuilder().setDomain("opledger").setReason("APPLIED_WITHOUT_RESPONSE").build();
    var passedOn =
        StatusProto.toStatusException(
            com.google.rpc.Status.newBuilder()
                .setCode(Status.Code.ALREADY_EXISTS.value())
                .addDetails(Any.pack(ledgers))
                .addDetails(foreign)
                .build());
    bank.onTransfer = (request, call) -> call.close(passedOn.getStatus(), passedOn.getTrailers());

    Exchange<TransferResponse> answer = bank.transfer(key).join();

    assertThat(
            StatusProto.fromStatusAndTrailers(answer.status(), answer.trailers()).getDetailsList())
        .containsExactly(foreign);
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void successThatCannotBeReadIsRolledBackAndNotTold() {
    AtomicBoolean failOnce = new AtomicBoolean(true);
    Metadata.Key<String> unwritable =
        Metadata.Key.of(
            "lazy-bin",
            new Metadata.BinaryStreamMarshaller<>() {
              @Override
              public InputStream toStream(String value) {
                if (failOnce.getAndSet(false)) {
                  throw new IllegalStateException();
                }
                return InputStream.nullInputStream();
              }

              @Override
              public String parseStream(InputStream stream) {
                return "";
              }
            });
    bank.onTransfer =
        (request, call) -> {
          Metadata trailers = new Metadata();
          trailers.put(unwritable, "first");
          call.sendHeaders(new Metadata());
          call.sendMessage(bank.debit(request));
          call.close(Status.OK, trailers);
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("INTERNAL");
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void oversizedTransactionalResponseIsRolledBack() {
    bank.onTransfer =
        (request, call) -> {
          var padding =
              UnknownFieldSet.Field.newBuilder()
                  .addLengthDelimited(ByteString.copyFrom(new byte[STORED_LIMIT]))
                  .build();
          var unknown = UnknownFieldSet.newBuilder().addField(99, padding).build();
          TestBank.answer(call, bank.debit(request).toBuilder().setUnknownFields(unknown).build());
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("NOT_APPLIED");
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void oversizedExternalResponseIsSentOnceAndNeverRunAgain() {
    PayoutResponse large =
        PayoutResponse.newBuilder().setPayoutId("x".repeat(STORED_LIMIT)).build();
    bank.onPayout = (request, call) -> TestBank.answer(call, large);

    assertThat(bank.payout(key).join().message()).isEqualTo(large);
    Exchange<PayoutResponse> retry = bank.payout(key).join();

    assertThat(retry.verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
    assertThat(retry.status().getCode()).isEqualTo(Status.Code.ALREADY_EXISTS);
    assertThat(bank.starts).hasValue(1);
  }

  @Test
  void handlerMayWorkAndAnswerOnAnotherThread() {
    bank.onTransfer =
        (request, call) ->
            new Thread(
                    Attempt.current()
                        .wrap(
                            () -> Unchecked.run(() -> TestBank.answer(call, bank.debit(request)))))
                .start();

    Exchange<TransferResponse> answer = bank.transfer(key).join();

    assertThat(bank.debits()).containsExactly(answer.message().getTransferId());
  }

  @Test
  void clientThatGivesUpGetsTheRealResultOnRetry() {
    CountDownLatch finish = new CountDownLatch(1);
    AtomicBoolean sawCancellation = new AtomicBoolean();
    bank.onTransfer =
        (request, call) -> {
          TransferResponse receipt = bank.debit(request);
          finish.await();
          sawCancellation.set(call.isCancelled() || Context.current().isCancelled());
          TestBank.answer(call, receipt);
        };
    var first = bank.transfer(key);
    Waiting.until(() -> bank.starts.get() == 1);

    first.cancel(false);
    // The retry follows the cancellation down one connection.
    var retry = bank.transfer(key);
    Waiting.until(() -> Engine.of(bank.ledger()).callsInFlight() == 2);
    finish.countDown();

    assertThat(retry.join().replayed()).isTrue();
    assertThat(bank.debits()).containsExactly(retry.join().message().getTransferId());
    assertThat(sawCancellation).isFalse();
  }
}
