package dev.opledger.server.proxy;

import dev.opledger.Reason;
import dev.opledger.grpc.internal.Errors;
import dev.opledger.internal.Answer;
import dev.opledger.internal.Engine;
import io.grpc.Context;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerStreamTracer;
import io.grpc.Status;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Bounds the open calls and the request bytes that they hold, keyed or not.
 *
 * <p>The engine counts a request once it is whole, but a flood of large ones fills memory while
 * they are all still arriving. So bytes are counted here as the transport reads them, and the call
 * whose bytes overrun the budget is refused. That frees room, so some always finish. A keyed call
 * is submitted only after its last byte, so one that is refused here has run nothing.
 */
final class Intake extends ServerStreamTracer.Factory {
  private static final Context.Key<Meter> METER = Context.key("opledger-meter");

  /** A request this small is never refused for the sake of large ones. */
  private static final int SMALL_BYTES = 16 << 10;

  private final Engine engine;
  private final int maxCalls;
  private final AtomicInteger calls = new AtomicInteger();
  private final AtomicLong bytes = new AtomicLong();

  Intake(Engine engine, int maxCalls) {
    this.engine = engine;
    this.maxCalls = maxCalls;
  }

  @Override
  public ServerStreamTracer newServerStreamTracer(String method, Metadata headers) {
    return new Meter();
  }

  /** Starts a call within the limits. {@code keyed} says whether the ledger will take it. */
  ServerCall.Listener<Frame> admit(
      ServerCall<Frame, Frame> call,
      Metadata headers,
      boolean keyed,
      ServerCallHandler<Frame, Frame> next) {
    Admitted admitted = new Admitted(call, keyed);
    if (calls.incrementAndGet() > maxCalls) {
      calls.decrementAndGet();
      admitted.refuse("the proxy is at its limit of open calls (--max-open-calls)");
      return new ServerCall.Listener<>() {};
    }
    // A call's context is cancelled however the call ends.
    Context.current().addListener(ended -> admitted.leave(), Runnable::run);
    METER.get().call = admitted;
    return new SimpleForwardingServerCallListener<>(next.startCall(admitted, headers)) {
      @Override
      public void onMessage(Frame request) {
        if (request.compressed) {
          admitted.hold(request.bytes.length);
        }
        if (!admitted.refused) {
          super.onMessage(request);
        }
      }

      @Override
      public void onHalfClose() {
        if (!admitted.refused) {
          super.onHalfClose();
        }
      }
    };
  }

  private static final class Meter extends ServerStreamTracer {
    private volatile @Nullable Admitted call;

    @Override
    public Context filterContext(Context context) {
      return context.withValue(METER, this);
    }

    @Override
    public void inboundWireSize(long read) {
      Admitted admitted = call;
      if (admitted != null) {
        admitted.hold(read);
      }
    }
  }

  /** A call that the transport's thread may close while another thread is answering it. */
  private final class Admitted extends SimpleForwardingServerCall<Frame, Frame> {
    private final boolean keyed;
    private volatile boolean refused;

    // Apart from the call's own lock, which is held while a message is compressed.
    private final Object account = new Object();
    private long held;
    private boolean left;

    private boolean closed;

    Admitted(ServerCall<Frame, Frame> call, boolean keyed) {
      super(call);
      this.keyed = keyed;
    }

    void hold(long more) {
      synchronized (account) {
        if (left || refused) {
          return;
        }
        held += more;
        long total = bytes.addAndGet(more);
        if (total <= engine.settings().maxBufferedBytes() || held <= SMALL_BYTES || held == total) {
          return;
        }
        refused = true;
        release();
      }
      refuse("the proxy is at its limit of buffered request bytes (--max-buffered-bytes)");
    }

    private void release() {
      synchronized (account) {
        bytes.addAndGet(-held);
        held = 0;
      }
    }

    void leave() {
      synchronized (account) {
        left = true;
        release();
      }
      calls.decrementAndGet();
    }

    void refuse(String why) {
      if (keyed) {
        Answer.Declined declined = new Answer.Declined(Reason.OVERLOADED, why);
        engine.metrics().call(getMethodDescriptor().getFullMethodName(), declined.label());
        Errors.close(this, declined, null);
      } else {
        close(Status.RESOURCE_EXHAUSTED.withDescription("opledger: " + why), new Metadata());
      }
    }

    /** The relay asks for a message once the one before has gone on to the upstream. */
    @Override
    public void request(int messages) {
      release();
      super.request(messages);
    }

    @Override
    public synchronized void setCompression(String name) {
      if (!closed) {
        super.setCompression(name);
      }
    }

    @Override
    public synchronized void sendHeaders(Metadata headers) {
      if (!closed) {
        super.sendHeaders(headers);
      }
    }

    @Override
    public synchronized void sendMessage(Frame response) {
      if (!closed) {
        super.sendMessage(response);
      }
    }

    @Override
    public synchronized void close(Status status, Metadata trailers) {
      if (!closed) {
        closed = true;
        super.close(status, trailers);
      }
    }
  }
}
