package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Verbatim;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;

/** Which calls are the same operation, and which are refused before anything runs. */
class KeyAndRequestTest extends SharedBank {
  private static final TransferRequest REQUEST = TransferRequest.newBuilder().setAmount(5).build();

  @Test
  void missingKeyIsRefusedOnlyWhereOneIsRequired() {
    Exchange<TransferResponse> refused = send();
    Exchange<PayoutResponse> passed =
        Exchange.send(
                bank.channel(),
                BankGrpc.getPayoutMethod(),
                new Metadata(),
                PayoutRequest.getDefaultInstance())
            .join();

    assertThat(refused.verdict()).isEqualTo("KEY_MISSING");
    assertThat(refused.status().getCode()).isEqualTo(Status.Code.INVALID_ARGUMENT);
    assertThat(passed.verdict()).isEqualTo("OK");
    assertThat(passed.operationId()).isNull();
  }

  @Test
  void malformedKeyIsRefusedAndNothingRuns() {
    assertThat(List.of(send(""), send("\"\""), send("x".repeat(256)), send("a", "b")))
        .extracting(Exchange::verdict)
        .containsOnly("KEY_INVALID");
    assertThat(bank.starts).hasValue(0);
  }

  @Test
  void quotedAndDoubledFormsAreOneKeyButLetterCaseMatters() {
    String longest = (key + "x".repeat(255)).substring(0, 255);
    assertThat(send(longest).verdict()).isEqualTo("OK");

    assertThat(
            List.of(
                send('"' + longest + '"'),
                send(longest, longest),
                send(longest, '"' + longest + '"')))
        .allMatch(Exchange::replayed);
    assertThat(send(longest.replace('x', 'X')).replayed()).isFalse();
    assertThat(bank.debits()).hasSize(2);
  }

  @Test
  void changedRequestIsRefusedDuringTheRunAndAfterIt() {
    CountDownLatch finish = new CountDownLatch(1);
    bank.onTransfer =
        (request, call) -> {
          finish.await();
          TestBank.answer(call, bank.debit(request));
        };
    var first = bank.transfer(key);
    Waiting.until(() -> bank.starts.get() == 1);

    Exchange<TransferResponse> during = send(key);
    finish.countDown();

    assertThat(first.join().verdict()).isEqualTo("OK");
    assertThat(List.of(during, send(key))).extracting(Exchange::verdict).containsOnly("KEY_REUSED");
    assertThat(bank.debits()).hasSize(1);
  }

  @Test
  void reorderedFieldsAndMapEntriesAreTheSameRequest() {
    ByteString from = TransferRequest.newBuilder().setFrom("ann").build().toByteString();
    ByteString amount = REQUEST.toByteString();
    ByteString a = TransferRequest.newBuilder().putLabels("a", "1").build().toByteString();
    ByteString b = TransferRequest.newBuilder().putLabels("b", "2").build().toByteString();

    Exchange<TransferResponse> first = sendBytes(List.of(from, amount, a, b));
    Exchange<TransferResponse> second = sendBytes(List.of(b, amount, a, from));

    assertThat(second.replayed()).isTrue();
    assertThat(second.message()).isEqualTo(first.message());
  }

  @Test
  void repeatedOrEmptyCallerHeaderIsUnauthenticated() {
    for (List<String> callers : List.of(List.of("ann", "ann"), List.of(""))) {
      Metadata headers = Exchange.keyed(key);
      callers.forEach(caller -> headers.put(TestBank.CALLER, caller));

      Exchange<TransferResponse> answer = bank.transfer(headers, REQUEST).join();

      assertThat(answer.verdict()).isEqualTo("CALLER_UNKNOWN");
      assertThat(answer.status().getCode()).isEqualTo(Status.Code.UNAUTHENTICATED);
    }
    assertThat(bank.starts).hasValue(0);
  }

  @Test
  void rowHoldsTheTraceIdButNeitherKeyNorCaller() {
    Metadata headers = Exchange.keyed(key);
    headers.put(
        Headers.ascii("traceparent"), "00-" + "ab".repeat(16) + "-" + "cd".repeat(8) + "-01");
    bank.transfer(headers, REQUEST).join();

    assertThat(
            database.queryString(
                "SELECT o::text FROM opledger.operation o WHERE trace_id = ?", "ab".repeat(16)))
        .doesNotContain(key, "tester");
  }

  private Exchange<TransferResponse> send(String... keys) {
    return bank.transfer(Exchange.keyed(keys), REQUEST).join();
  }

  private Exchange<TransferResponse> sendBytes(List<ByteString> parts) {
    var typed = BankGrpc.getTransferMethod();
    var raw = typed.toBuilder(new Verbatim(), typed.getResponseMarshaller()).build();
    return Exchange.send(bank.channel(), raw, Exchange.keyed(key), ByteString.copyFrom(parts))
        .join();
  }
}
