package dev.opledger.server.runtime;

import static java.util.Objects.requireNonNull;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.server.startup.OutOfMemory;
import io.grpc.Context;
import io.grpc.Context.CancellableContext;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.Status;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/** A call within a port's limits, which one thread may end while another is answering it. */
final class AdmittedCall<ReqT, RespT> extends SimpleForwardingServerCall<ReqT, RespT>
    implements MemoryBudget.Client {

  private final ExecutableApi ledger;
  private final CancellableContext stream;
  private final boolean keyed;
  private final OpenCalls<AdmittedCall<?, ?>> places;
  private volatile MemoryBudget.@Nullable Account account;
  private volatile boolean answering;
  private volatile boolean closed;

  // Guarded by this, so that a call is either refused or run, and never both.
  private boolean requestArrived;
  private boolean refused;

  AdmittedCall(
      ServerCall<ReqT, RespT> call,
      boolean keyed,
      CancellableContext stream,
      OpenCalls<AdmittedCall<?, ?>> places,
      ExecutableApi ledger) {
    super(call);
    this.stream = stream;
    this.keyed = keyed;
    this.places = places;
    this.ledger = ledger;
  }

  /** Takes a place and an account for as long as the client is there. False if it is refused. */
  boolean enter(@Nullable Object caller, MemoryBudget budget, long headerBytes) {
    MemoryBudget.Account opened =
        budget.open(getMethodDescriptor().getFullMethodName(), caller, headerBytes, this);
    if (opened == null) {
      refuse(MemoryBudget.NO_ROOM, false);
      return false;
    }
    account = opened;
    AdmittedCall<?, ?> loser = places.enter(this, caller);
    // A call's context is cancelled however the call ends.
    Context.current()
        .addListener(
            ended -> {
              places.leave(this, caller);
              opened.clientGone();
            },
            Runnable::run);
    if (loser != null) {
      loser.refuse(OpenCalls.NO_PLACE, false);
    }
    return !isRefused();
  }

  /** Hands the call to {@code next}, which hears no more of its request once it is refused. */
  ServerCall.Listener<ReqT> start(Metadata headers, ServerCallHandler<ReqT, RespT> next) {
    return new SimpleForwardingServerCallListener<>(next.startCall(this, headers)) {
      @Override
      public void onMessage(ReqT request) {
        // A keyed call runs nothing until its client has closed its side.
        if (keyed ? !isRefused() : tryCommitToRun()) {
          super.onMessage(request);
        }
      }

      @Override
      public void onHalfClose() {
        if (tryCommitToRun()) {
          super.onHalfClose();
        }
      }
    };
  }

  MemoryBudget.Account account() {
    return requireNonNull(account);
  }

  /** Counts request bytes that have arrived, or refuses the call. */
  void addRequest(long bytes) {
    if (!account().tryAddRequest(bytes)) {
      refuse(MemoryBudget.NO_ROOM, !keyed);
    }
  }

  /** From now on the call does not make way for others. False if it already has. */
  private synchronized boolean tryCommitToRun() {
    if (!requestArrived && !refused) {
      requestArrived = true;
      places.requestArrived(this);
      account().requestArrived();
    }
    return !refused;
  }

  private synchronized boolean isRefused() {
    return refused;
  }

  @Override
  public void refuseStalledRequest() {
    refuse(MemoryBudget.NO_ROOM, false);
  }

  /** {@code evenIfRunning} is for a stream with no key, one of whose later requests is refused. */
  private void refuse(String why, boolean evenIfRunning) {
    synchronized (this) {
      if (refused || (requestArrived && !evenIfRunning)) {
        return;
      }
      refused = true;
    }
    if (keyed) {
      ledger.refuseAsOverloaded(this, why);
    } else {
      close(Status.RESOURCE_EXHAUSTED.withDescription("opledger: " + why), new Metadata());
    }
    // Tells the client to drop what it has not sent. Neither end of grpc-java does so when a call
    // is closed in mid-request, so the rest of its message would last as long as the connection.
    // But a reset would overtake responses that flow control is holding back, and the status too.
    if (!answering) {
      resetStream();
    }
  }

  @Override
  public void cutOff() {
    if (closed || !isReady()) {
      resetStream();
    }
  }

  /** A timeout is the one cause for which a context resets its stream. */
  private void resetStream() {
    stream.cancel(new TimeoutException("the call is over the server's limits"));
  }

  /** The relay asks for a message once the one before has gone on to the upstream. */
  @Override
  public void request(int messages) {
    account().requestPassedOn();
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
      answering = true;
      tryCommitToRun();
      super.sendHeaders(headers);
    }
  }

  @Override
  public synchronized void sendMessage(RespT response) {
    if (!closed) {
      try {
        super.sendMessage(response);
      } catch (OutOfMemoryError e) {
        OutOfMemory.exitIfCauseOf(e);
      }
      account().sent();
    }
  }

  @Override
  public synchronized void close(Status status, Metadata trailers) {
    if (!closed) {
      closed = true;
      super.close(status, trailers);
      MemoryBudget.Account admitted = account;
      if (admitted != null) {
        admitted.sent();
      }
    }
  }
}
