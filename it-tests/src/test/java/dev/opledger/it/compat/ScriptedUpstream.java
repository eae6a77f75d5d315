package dev.opledger.it.compat;

import dev.opledger.fixtures.Unchecked;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import io.grpc.stub.StreamObserver;
import io.grpc.testing.integration.Messages.SimpleRequest;
import io.grpc.testing.integration.Messages.SimpleResponse;
import io.grpc.testing.integration.TestServiceGrpc;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;

/** A service for the proxy to stand in front of. It answers OK unless it is told otherwise. */
final class ScriptedUpstream extends TestServiceGrpc.TestServiceImplBase {
  private final AtomicReference<Consumer<StreamObserver<SimpleResponse>>> next =
      new AtomicReference<>();
  private volatile Metadata lastHeaders = new Metadata();
  private Server server;

  /** Returns the address. */
  String start() throws IOException {
    ServerInterceptor recorder =
        new ServerInterceptor() {
          @Override
          public <Q, R> ServerCall.Listener<Q> interceptCall(
              ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> handler) {
            lastHeaders = headers;
            return handler.startCall(call, headers);
          }
        };
    server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .addService(ServerInterceptors.intercept(this, recorder))
            .addService(ProtoReflectionServiceV1.newInstance())
            .build()
            .start();
    return "127.0.0.1:" + server.getPort();
  }

  void onNextCall(Consumer<StreamObserver<SimpleResponse>> answer) {
    next.set(answer);
  }

  Metadata lastHeaders() {
    return lastHeaders;
  }

  @Override
  public void unaryCall(SimpleRequest request, StreamObserver<SimpleResponse> responses) {
    Consumer<StreamObserver<SimpleResponse>> scripted = next.getAndSet(null);
    if (scripted == null) {
      answer(responses, "alice");
    } else {
      scripted.accept(responses);
    }
  }

  static void answer(StreamObserver<SimpleResponse> responses, String text) {
    responses.onNext(SimpleResponse.newBuilder().setUsername(text).build());
    responses.onCompleted();
  }

  void stop() {
    Unchecked.run(() -> server.shutdownNow().awaitTermination());
  }
}
