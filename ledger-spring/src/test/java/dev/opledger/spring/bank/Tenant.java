package dev.opledger.spring.bank;

import dev.opledger.fixtures.Waiting;
import dev.opledger.spring.shop.Order;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.springframework.grpc.server.GlobalServerInterceptor;

/** Keeps the tenant in a plain thread-local, which it fills from a header. */
@GlobalServerInterceptor
public class Tenant implements ServerInterceptor {
  public static final String NONE = "public";
  private static final AtomicInteger CALLBACKS = new AtomicInteger();
  private static final ThreadLocal<String> CURRENT = ThreadLocal.withInitial(() -> NONE);
  private static volatile String everywhere;

  /** Waits until every handler has returned. An answer can come before its commit or listeners. */
  public static void awaitIdle() {
    Waiting.until(() -> CALLBACKS.get() == 0);
  }

  public static String current() {
    return everywhere == null ? CURRENT.get() : everywhere;
  }

  /** Sets it for all threads, so that it does not matter on which one a handler runs. */
  public static <T> T everywhere(String tenant, Supplier<T> work) {
    everywhere = tenant;
    try {
      return work.get();
    } finally {
      everywhere = null;
    }
  }

  public static void as(String tenant, Runnable work) {
    String outer = current();
    CURRENT.set(tenant);
    try {
      work.run();
    } finally {
      CURRENT.set(outer);
    }
  }

  @Override
  public <Q, R> ServerCall.Listener<Q> interceptCall(
      ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
    String tenant = headers.get(Order.header("x-tenant"));
    return new SimpleForwardingServerCallListener<>(next.startCall(call, headers)) {
      @Override
      public void onHalfClose() {
        CALLBACKS.incrementAndGet();
        try {
          as(tenant == null ? NONE : tenant, super::onHalfClose);
        } finally {
          CALLBACKS.decrementAndGet();
        }
      }
    };
  }
}
