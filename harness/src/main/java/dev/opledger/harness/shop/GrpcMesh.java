package dev.opledger.harness.shop;

import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Unchecked;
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
import java.util.concurrent.CompletableFuture;

/** Reports a failure as UNAVAILABLE, and a call over the rate limit as RESOURCE_EXHAUSTED. */
final class GrpcMesh extends Mesh {
  private static final Exchange<ByteString> RESET = failure(Status.UNAVAILABLE);
  private static final Exchange<ByteString> OVER_THE_LIMIT = failure(Status.RESOURCE_EXHAUSTED);

  private final ServerSlot shop;
  private final Server server;

  GrpcMesh(ServerSlot shop, long seed) throws IOException {
    super(seed);
    this.shop = shop;
    server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .directExecutor()
            .addService(
                ServerServiceDefinition.builder("shop.Shop")
                    .addMethod(GrpcProtocol.PLACE_ORDER, this::accept)
                    .build())
            .build()
            .start();
  }

  @Override
  int port() {
    return server.getPort();
  }

  @Override
  void refuseNewCalls() {
    server.shutdown();
  }

  @Override
  boolean hasOpenCalls() {
    return !server.isTerminated();
  }

  private ServerCall.Listener<ByteString> accept(
      ServerCall<ByteString, ByteString> call, Metadata headers) {
    call.request(1);
    return new ServerCall.Listener<>() {
      @Override
      public void onMessage(ByteString request) {
        var unused =
            relay(() -> deliver(headers, request), RESET, OVER_THE_LIMIT)
                .thenAccept(seen -> answer(call, seen));
      }
    };
  }

  /** A delivery goes on after the proxy's call has ended. */
  private CompletableFuture<Exchange<ByteString>> deliver(Metadata headers, ByteString request) {
    Metadata copy = new Metadata();
    copy.merge(headers);
    return Unchecked.get(
        () ->
            Context.ROOT.call(
                () -> Exchange.send(shop.channel(), GrpcProtocol.PLACE_ORDER, copy, request)));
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
