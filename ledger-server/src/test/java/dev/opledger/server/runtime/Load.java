package dev.opledger.server.runtime;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ClientInterceptors;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** What the demo's tests and the proxy's share. */
final class Load {
  /** Together twice the server's heap. */
  private static final int LARGE_REQUESTS = 128;

  private Load() {}

  /** Starts a server with the default limits, and with patience enough for a starved database. */
  static ServerProcess start(TestDatabase database, String... command) {
    Stream<String> flags =
        Stream.of("--db=" + database.url(), "--db-timeout=30s", "--lease=60s", "--wait=1s");
    return ServerProcess.builder(Stream.concat(Stream.of(command), flags).toArray(String[]::new))
        .heap("256m")
        .start();
  }

  /**
   * Sends slow 4 MiB payouts all at once, and small ones beside them, and checks the answers.
   *
   * @return how many of the large ones were answered OK
   */
  static long floodWithLargePayouts(ServerProcess server, String payee, String compression)
      throws InterruptedException {
    PayoutRequest large =
        PayoutRequest.newBuilder()
            .setPayee(payee)
            .setAmount(1)
            .setProviderDelayMillis(3_000)
            .setMemo("x".repeat((4 << 20) - 100))
            .build();
    ManagedChannel flooding = server.channel();
    Channel compressing = ClientInterceptors.intercept(flooding, compressWith(compression));
    Channel bystander = server.channel();
    List<CompletableFuture<String>> flood = new ArrayList<>();
    List<CompletableFuture<String>> small = new ArrayList<>();
    for (int n = 0; n < LARGE_REQUESTS; n++) {
      flood.add(send(compressing, BankGrpc.getPayoutMethod(), newKey(), large));
      small.add(smallPayout(bystander));
    }

    Map<String, Long> answers = count(flood);
    System.out.println("4 MiB payouts, " + compression + ": " + answers);
    assertThat(answers).as(server.output()).containsOnlyKeys("OK", "OVERLOADED");
    assertThat(count(small)).as("small requests meanwhile").containsOnlyKeys("OK");
    assertThat(smallPayout(flooding).join()).as("the flooding connection after").isEqualTo("OK");
    assertThat(flooding.shutdown().awaitTermination(1, TimeUnit.MINUTES))
        .as("no refused request is left half sent")
        .isTrue();
    return answers.get("OK");
  }

  /** The process is up, has not run out of anything, and runs a new key at the first try. */
  static void assertServing(ServerProcess server) {
    assertThat(server.output()).doesNotContain("OutOfMemory", "OutOfDirectMemory", "StackOverflow");
    assertThat(smallPayout(server.channel()).join()).isEqualTo("OK");
  }

  /** Sends one keyed call, and gives its verdict. */
  static <Q> CompletableFuture<String> send(
      Channel channel, MethodDescriptor<Q, ?> method, String key, Q request) {
    return Exchange.send(channel, method, Exchange.keyed(key), request)
        .thenApply(Exchange::verdict);
  }

  static Map<String, Long> count(Collection<CompletableFuture<String>> verdicts) {
    return verdicts.stream().collect(groupingBy(CompletableFuture::join, counting()));
  }

  private static CompletableFuture<String> smallPayout(Channel channel) {
    PayoutRequest request = PayoutRequest.newBuilder().setPayee("carol").setAmount(1).build();
    return send(channel, BankGrpc.getPayoutMethod(), newKey(), request);
  }

  private static String newKey() {
    return UUID.randomUUID().toString();
  }

  private static ClientInterceptor compressWith(String name) {
    return new ClientInterceptor() {
      @Override
      public <Q, R> ClientCall<Q, R> interceptCall(
          MethodDescriptor<Q, R> method, CallOptions options, Channel next) {
        return next.newCall(method, options.withCompression(name));
      }
    };
  }
}
