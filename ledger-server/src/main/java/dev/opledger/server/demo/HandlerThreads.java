package dev.opledger.server.demo;

import com.google.common.util.concurrent.MoreExecutors;
import dev.opledger.server.startup.Daemons;
import io.grpc.Context;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;

/**
 * Gives each keyed call a thread of its own once its request is complete. The port's few threads
 * bound how many requests are parsed at once, and the bank's handlers would block them. The port's
 * limit on open calls bounds these threads.
 */
public final class HandlerThreads implements ServerInterceptor {
  private final Executor threads = Executors.newCachedThreadPool(Daemons.named("handler"));

  @Override
  public <ReqT, RespT> ServerCall.Listener<ReqT> interceptCall(
      ServerCall<ReqT, RespT> call, Metadata headers, ServerCallHandler<ReqT, RespT> next) {
    if (call.getMethodDescriptor().isSafe()) {
      return next.startCall(call, headers);
    }
    Executor inOrder =
        Context.current().fixedContextExecutor(MoreExecutors.newSequentialExecutor(threads));
    return new SimpleForwardingServerCallListener<>(next.startCall(call, headers)) {
      @Override
      public void onHalfClose() {
        inOrder.execute(super::onHalfClose);
      }

      @Override
      public void onCancel() {
        inOrder.execute(super::onCancel);
      }

      @Override
      public void onComplete() {
        inOrder.execute(super::onComplete);
      }

      /** The bank's answers are single messages, which wait for nothing. */
      @Override
      public void onReady() {}
    };
  }
}
