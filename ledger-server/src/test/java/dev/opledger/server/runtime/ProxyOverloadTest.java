package dev.opledger.server.runtime;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The proxy in front of a slow service whose requests it can parse. */
@Tag(Slow.TAG)
@Tag(Slow.LOAD)
class ProxyOverloadTest {
  private static final Map<String, Long> paidByPayee = new ConcurrentHashMap<>();
  private static Server upstream;
  private static TestDatabase database;
  private static ServerProcess proxy;

  @BeforeAll
  static void start() throws IOException {
    upstream =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .addService(new SlowProvider())
            .addService(ProtoReflectionServiceV1.newInstance())
            .build()
            .start();
    database = TestDatabase.create();
    proxy =
        Load.start(
            database, "serve", "--upstream=127.0.0.1:" + upstream.getPort(), "--caller=single");
    Load.assertServing(proxy);
  }

  @AfterAll
  static void stop() {
    proxy.close();
    database.close();
    upstream.shutdownNow();
  }

  @ParameterizedTest
  @ValueSource(strings = {"identity", "gzip"})
  void floodOfLargeRequestsIsShedAndNoRefusedOneReachesTheUpstream(String compression)
      throws InterruptedException {
    long acknowledged = Load.floodWithLargePayouts(proxy, compression, compression);

    assertThat(paidByPayee).containsEntry(compression, acknowledged);
    Load.assertServing(proxy);
  }

  private static final class SlowProvider extends BankGrpc.BankImplBase {
    @Override
    public void payout(PayoutRequest request, StreamObserver<PayoutResponse> responses) {
      paidByPayee.merge(request.getPayee(), 1L, Long::sum);
      CompletableFuture.delayedExecutor(request.getProviderDelayMillis(), TimeUnit.MILLISECONDS)
          .execute(
              () -> {
                responses.onNext(PayoutResponse.getDefaultInstance());
                responses.onCompleted();
              });
    }
  }
}
