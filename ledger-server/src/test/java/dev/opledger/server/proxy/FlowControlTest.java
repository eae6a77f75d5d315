package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.health;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.SERVING;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.Status;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A slow reader slows the writer, so that a stream of any length fits through a small heap. */
@Tag(Slow.TAG)
class FlowControlTest {
  private static final byte[] CHUNK = new byte[128 << 10];
  private static final long MEBIBYTE = 1 << 20;

  /** Above what the windows of two connections can hold, and far below the streams' length. */
  private static final long IN_FLIGHT = 32 * MEBIBYTE;

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final TestUpstream upstream = new TestUpstream().start();

  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(database, upstream.address()).heap("256m").start();

  private static final Channel channel = proxy.channel();

  private final AtomicLong written = new AtomicLong();

  @Test
  void aSlowReaderOfAGigabyteLeavesTheProxyHealthy() {
    download(keyed(), 1024 * MEBIBYTE);
  }

  @Test
  void aKeyedAnswerOfManyMessagesWaitsForItsReaderToo() {
    download(keyed(newKey()), 2 * IN_FLIGHT);
  }

  @Test
  void aSlowUpstreamSlowsTheClient() {
    MethodDescriptor<byte[], byte[]> method = Calls.method("shop.Files/Put");
    CompletableFuture<ServerCall<byte[], byte[]>> reader = new CompletableFuture<>();
    AtomicLong read = new AtomicLong();
    upstream.handle(
        method.getFullMethodName(),
        (call, headers) -> {
          reader.complete(call);
          return new ServerCall.Listener<>() {
            @Override
            public void onMessage(byte[] chunk) {
              read.addAndGet(chunk.length);
            }

            @Override
            public void onHalfClose() {
              call.close(Status.OK, new Metadata());
            }
          };
        });
    OpenCall upload = OpenCall.start(channel, method, keyed());

    awaitStall(
        () -> {
          while (written.get() < 2 * IN_FLIGHT && upload.call.isReady()) {
            upload.send(CHUNK);
            written.addAndGet(CHUNK.length);
          }
        });
    assertThat(written.get()).isLessThan(IN_FLIGHT);

    reader.join().request(Integer.MAX_VALUE);
    assertThat(upload.finish().verdict()).isEqualTo("OK");
    assertThat(read).hasValue(written.get());
  }

  private void download(Metadata headers, long length) {
    MethodDescriptor<byte[], byte[]> method = Calls.method("shop.Files/Get");
    upstream.handle(method.getFullMethodName(), (call, unused) -> new Writer(call, length));
    OpenCall reader = OpenCall.start(channel, method, headers).send(ORDER);
    reader.call.halfClose();

    for (int step = 1; step <= 3; step++) {
      int wanted = 10 * step;
      reader.call.request(10);
      Waiting.until(() -> reader.messages.get() == wanted || reader.end.isDone());
      awaitStall(() -> {});
      assertThat(written.get() - reader.bytes.get()).isLessThan(IN_FLIGHT);
    }

    reader.call.request(Integer.MAX_VALUE);
    assertThat(reader.end.join().verdict()).isEqualTo("OK");
    assertThat(reader.bytes).hasValue(length);
    assertThat(health(channel, "")).isEqualTo(SERVING);
    assertThat(proxy.output()).doesNotContain("OutOf");
  }

  /** Returns once the writer has stood still while other calls went through on its connections. */
  private void awaitStall(Runnable write) {
    Waiting.until(
        () -> {
          long before = written.get();
          for (int i = 0; i < 10; i++) {
            write.run();
            assertThat(pay(channel, newKey()).message()).isEqualTo(ORDER);
          }
          return before > 0 && written.get() == before;
        });
  }

  /** Writes as fast as it is allowed to. */
  private final class Writer extends ServerCall.Listener<byte[]> {
    private final ServerCall<byte[], byte[]> call;
    private final long length;

    Writer(ServerCall<byte[], byte[]> call, long length) {
      this.call = call;
      this.length = length;
      call.sendHeaders(new Metadata());
      call.request(1);
    }

    @Override
    public void onReady() {
      while (written.get() < length && call.isReady()) {
        call.sendMessage(CHUNK);
        if (written.addAndGet(CHUNK.length) == length) {
          call.close(Status.OK, new Metadata());
        }
      }
    }
  }
}
