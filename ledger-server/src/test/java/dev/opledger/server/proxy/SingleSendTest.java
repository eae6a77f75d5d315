package dev.opledger.server.proxy;

import static org.assertj.core.api.Assertions.assertThat;

import io.grpc.Status;
import java.nio.channels.ClosedChannelException;
import org.junit.jupiter.api.Test;

/** A test cannot choose whether a read or a write meets a closed connection first. */
class SingleSendTest {
  private static final Status CLOSED = Status.UNKNOWN.withDescription("channel closed");

  @Test
  void aWriteThatMeetsAClosedConnectionIsUnavailableAndNoProof() {
    SingleSend send = new SingleSend();
    send.outboundHeaders();

    Status status = SingleSend.corrected(CLOSED.withCause(new ClosedChannelException()));

    assertThat(status.getCode()).isEqualTo(Status.Code.UNAVAILABLE);
    assertThat(send.wasUnprocessed(status)).isFalse();
  }

  @Test
  void aCallWhoseHeadersMetTheClosedConnectionWasUnprocessed() {
    Status status = SingleSend.corrected(CLOSED.withCause(new ClosedChannelException()));

    assertThat(new SingleSend().wasUnprocessed(status)).isTrue();
  }

  @Test
  void theUpstreamsOwnStatusIsLeftAlone() {
    assertThat(SingleSend.corrected(CLOSED)).isSameAs(CLOSED);
  }
}
