package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Any;
import com.google.rpc.PreconditionFailure;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** A duplicate gets what the first call got. */
class ReplayTest extends SharedBank {
  private static final Metadata.Key<String> NOTE = Headers.ascii("note");
  private static final Metadata.Key<String> COOKIE = Headers.ascii("set-cookie");
  private static final Metadata.Key<byte[]> BLOB =
      Metadata.Key.of("blob-bin", Metadata.BINARY_BYTE_MARSHALLER);

  @Test
  void replayHasTheSameHeadersAndTrailersButNoCookieOrForgedMarker() {
    bank.onTransfer =
        (request, call) -> {
          call.sendHeaders(sample());
          call.sendMessage(bank.debit(request));
          call.close(Status.OK, sample());
        };

    Exchange<TransferResponse> first = bank.transfer(key).join();
    Exchange<TransferResponse> replay = bank.transfer(key).join();

    assertThat(replay.message()).isEqualTo(first.message());
    assertThat(replay.operationId()).isEqualTo(first.operationId()).startsWith("op1_");
    assertThat(List.of(first.replayed(), replay.replayed())).containsExactly(false, true);
    for (Metadata seen :
        List.of(first.headers(), first.trailers(), replay.headers(), replay.trailers())) {
      assertThat(seen.getAll(NOTE)).containsExactly("b", "a");
      assertThat(seen.get(BLOB)).containsExactly(0, -1);
      assertThat(seen.containsKey(Headers.REASON)).isFalse();
    }
    assertThat(first.headers().get(COOKIE)).isEqualTo("session");
    assertThat(replay.headers().get(COOKIE)).isNull();
  }

  @Test
  void emptyResponseIsReplayedAsAResponse() {
    bank.onPayout = (request, call) -> TestBank.answer(call, PayoutResponse.getDefaultInstance());
    bank.payout(key).join();

    Exchange<PayoutResponse> replay = bank.payout(key).join();

    assertThat(replay.replayed()).isTrue();
    assertThat(replay.message()).isEqualTo(PayoutResponse.getDefaultInstance());
  }

  @Test
  void refusalIsReplayedWithItsMessageAndDetails() {
    com.google.rpc.Status refusal =
        com.google.rpc.Status.newBuilder()
            .setCode(Status.Code.FAILED_PRECONDITION.value())
            .setMessage("zu wenig Geld: 5 €\0\n")
            .addDetails(
                Any.pack(
                    PreconditionFailure.newBuilder()
                        .addViolations(PreconditionFailure.Violation.newBuilder().setType("FUNDS"))
                        .build()))
            .build();
    bank.onTransfer =
        (request, call) -> {
          var error = StatusProto.toStatusRuntimeException(refusal);
          call.close(error.getStatus(), error.getTrailers());
        };

    for (var answer : List.of(bank.transfer(key).join(), bank.transfer(key).join())) {
      assertThat(answer.status().getDescription()).isEqualTo(refusal.getMessage());
      assertThat(StatusProto.fromStatusAndTrailers(answer.status(), answer.trailers()))
          .isEqualTo(refusal);
      assertThat(answer.headers()).isNull();
    }
    assertThat(bank.starts).hasValue(1);
  }

  @Test
  void largeResponsesReadTogetherAreAllReplayedWhole() {
    bank.onPayout =
        (request, call) ->
            TestBank.answer(
                call,
                PayoutResponse.newBuilder()
                    .setPayoutId(request.getMemo() + "x".repeat(3 << 20))
                    .build());
    List<String> keys = IntStream.range(0, 6).mapToObj(i -> key + i).toList();
    var firsts = keys.stream().map(each -> bank.payout(each).join().message()).toList();

    var replays = keys.stream().map(bank::payout).toList();

    assertThat(replays.stream().map(replay -> replay.join().message()).toList().equals(firsts))
        .isTrue();
    assertThat(bank.starts).hasValue(keys.size());
  }

  private static Metadata sample() {
    Metadata metadata = new Metadata();
    metadata.put(NOTE, "b");
    metadata.put(NOTE, "a");
    metadata.put(BLOB, new byte[] {0, -1});
    metadata.put(COOKIE, "session");
    metadata.put(Headers.REASON, "NOT_APPLIED");
    metadata.put(Headers.REPLAYED, "true");
    return metadata;
  }
}
