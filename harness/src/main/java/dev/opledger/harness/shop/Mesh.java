package dev.opledger.harness.shop;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.protobuf.ByteString;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/**
 * A gRPC relay between a proxy and the shop, with the habits of a service mesh: it delivers some
 * calls twice, some after it has reported them failed, and loses some answers. Thread-safe.
 */
final class Mesh implements AutoCloseable {
  static final String RATE_LIMITED = "refused by the rate limiter";

  private static final Exchange<ByteString> RESET = failure(Status.UNAVAILABLE);

  final Tally mishaps = new Tally();
  private final Random random;
  private final ServerSlot shop;
  private final Server server;
  private final AtomicInteger deliveries = new AtomicInteger();
  private volatile boolean limiting;

  Mesh(ServerSlot shop, long seed) throws IOException {
    random = new Random(seed);
    this.shop = shop;
    server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .directExecutor()
            .addService(
                ServerServiceDefinition.builder("shop.Shop")
                    .addMethod(Purchase.PLACE_ORDER, this::accept)
                    .build())
            .build()
            .start();
  }

  int port() {
    return server.getPort();
  }

  /** While this is on, three calls in four get RESOURCE_EXHAUSTED. */
  void limitRate(boolean on) {
    limiting = on;
  }

  /** Stops taking calls, and waits until the shop has answered every delivery. */
  void drain() {
    server.shutdown();
    Waiting.until(() -> server.isTerminated() && deliveries.get() == 0);
  }

  private ServerCall.Listener<ByteString> accept(
      ServerCall<ByteString, ByteString> call, Metadata headers) {
    call.request(1);
    return new ServerCall.Listener<>() {
      @Override
      public void onMessage(ByteString request) {
        var unused =
            relay(() -> counted(deliver(headers, request))).thenAccept(seen -> answer(call, seen));
      }
    };
  }

  private CompletableFuture<Exchange<ByteString>> relay(
      Supplier<CompletableFuture<Exchange<ByteString>>> delivery) {
    if (limiting && random.nextInt(4) > 0) {
      mishaps.add(RATE_LIMITED);
      return CompletableFuture.completedFuture(failure(Status.RESOURCE_EXHAUSTED));
    }
    return switch (random.nextInt(25)) {
      case 0, 1 -> {
        mishaps.add("delivered twice at once");
        yield delivery.get().applyToEither(delivery.get(), first -> first);
      }
      case 2, 3 -> {
        mishaps.add("delivered twice in a row");
        yield delivery.get().thenCompose(dropped -> delivery.get());
      }
      case 4 -> {
        mishaps.add("delivered after it was reported failed");
        Executor later =
            CompletableFuture.delayedExecutor(random.nextInt(30), MILLISECONDS, Runnable::run);
        var unused =
            counted(CompletableFuture.runAsync(() -> {}, later).thenCompose(now -> delivery.get()));
        yield CompletableFuture.completedFuture(RESET);
      }
      case 5 -> {
        mishaps.add("answer lost");
        yield delivery.get().thenApply(dropped -> RESET);
      }
      default -> delivery.get();
    };
  }

  private <T> CompletableFuture<T> counted(CompletableFuture<T> delivery) {
    deliveries.incrementAndGet();
    return delivery.whenComplete((seen, failure) -> deliveries.decrementAndGet());
  }

  /** A delivery goes on after the proxy's call has ended. */
  private CompletableFuture<Exchange<ByteString>> deliver(Metadata headers, ByteString request) {
    Metadata copy = new Metadata();
    copy.merge(headers);
    return Unchecked.get(
        () ->
            Context.ROOT.call(
                () -> Exchange.send(shop.channel(), Purchase.PLACE_ORDER, copy, request)));
  }

  private static void answer(ServerCall<ByteString, ByteString> call, Exchange<ByteString> seen) {
    if (seen.status().isOk()) {
      call.sendHeaders(new Metadata());
      call.sendMessage(requireNonNull(seen.message()));
    }
    call.close(seen.status(), new Metadata());
  }

  private static Exchange<ByteString> failure(Status status) {
    return new Exchange<>(status, null, null, new Metadata());
  }

  @Override
  public void close() {
    server.shutdownNow();
  }
}
