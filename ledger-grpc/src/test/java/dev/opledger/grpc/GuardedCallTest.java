package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.fixtures.Exchange;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientStreamTracer;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;

/**
 * Orderings that a real connection gives only by chance, for a method with no ledger. The test
 * makes the calls that gRPC would make on the tracers.
 */
class GuardedCallTest {
  private ClientStreamTracer.Factory tracers;
  private boolean cancelled;
  private final ClientCall<?, ?> call =
      new GuardedCall<>(
          BankGrpc.getTransferMethod(),
          CallOptions.DEFAULT,
          new Wire(),
          new AtomicReference<>(LedgerPresence.ABSENT));

  @Test
  void transparentRetryGoesAheadThoughTheRequestHadLeft() {
    loseAfterTheRequest(send(false));

    ClientStreamTracer transparent = send(true);
    assertThat(cancelled).isFalse();

    loseAfterTheRequest(transparent);
    send(false);
    assertThat(cancelled).isTrue();
  }

  @Test
  void connectionLostBeforeTheHalfCloseDoesNotThrowAtTheApplication() {
    loseAfterTheRequest(send(false));
    send(false);

    assertThatCode(call::halfClose).doesNotThrowAnyException();
  }

  @Test
  void halfCloseAfterTheApplicationsOwnCancelStillThrows() {
    call.cancel("no longer needed", null);

    assertThatIllegalStateException().isThrownBy(call::halfClose);
  }

  private ClientStreamTracer send(boolean transparent) {
    return tracers.newClientStreamTracer(
        ClientStreamTracer.StreamInfo.newBuilder().setIsTransparentRetry(transparent).build(),
        Exchange.keyed("key"));
  }

  private static void loseAfterTheRequest(ClientStreamTracer sending) {
    sending.outboundMessage(0);
    sending.streamClosed(Status.UNAVAILABLE);
  }

  private final class Wire extends Channel {
    @Override
    public <Q, R> ClientCall<Q, R> newCall(MethodDescriptor<Q, R> method, CallOptions options) {
      tracers = options.getStreamTracerFactories().get(0);
      return new ClientCall<>() {
        @Override
        public void start(Listener<R> listener, Metadata headers) {}

        @Override
        public void request(int messages) {}

        @Override
        public void sendMessage(Q message) {}

        @Override
        public void cancel(String message, Throwable cause) {
          cancelled = true;
        }

        @Override
        public void halfClose() {
          if (cancelled) {
            throw new IllegalStateException("call was cancelled");
          }
        }
      };
    }

    @Override
    public String authority() {
      return "bank";
    }
  }
}
