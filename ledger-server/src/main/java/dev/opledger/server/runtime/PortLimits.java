package dev.opledger.server.runtime;

import static java.util.Objects.requireNonNull;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.internal.caller.CallerKind;
import dev.opledger.server.startup.Daemons;
import io.grpc.Context;
import io.grpc.Context.CancellableContext;
import io.grpc.Grpc;
import io.grpc.InternalMetadata;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerStreamTracer;
import io.grpc.health.v1.HealthGrpc;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetSocketAddress;
import java.util.Optional;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Puts the service port's calls within its limits on threads, open calls and memory. Thread-safe.
 *
 * <p>The engine counts a request once it is whole, but a flood of large ones fills memory while
 * they are all still arriving. So the {@link MemoryBudget} is told of bytes as the transport reads
 * them. A keyed call is submitted only after its last byte, so one refused here has run nothing.
 */
public final class PortLimits {
  private static final Context.Key<Meter> METER = Context.key("opledger-meter");

  /** Each may be inflating or parsing a message, so their number bounds memory too. */
  private static final int THREADS = Math.max(4, Runtime.getRuntime().availableProcessors());

  /** A call that waits for a thread holds up to a window of bytes that nobody has counted. */
  private static final int MAX_WAITING_TASKS = 256;

  private static final int MAX_HEALTH_CHECKS = 128;
  private static final int MAX_HEALTH_WATCHES = 1024;

  private static final int MAX_HEALTH_BYTES = 1 << 20;

  /** What HTTP/2 adds to the size of each header, for the objects that hold it. */
  public static final int BYTES_PER_HEADER = 32;

  private final ExecutableApi ledger;
  private final CallerKind callers;
  private final OpenCalls<AdmittedCall<?, ?>> calls;

  private final Budgets budgets;

  /** Takes over the server's executor and flow control. Its handlers must not block. */
  public PortLimits(
      NettyServerBuilder server,
      ExecutableApi ledger,
      CallerKind callers,
      int maxCalls,
      long maxBytes,
      int windowBytes) {
    this.ledger = ledger;
    this.callers = callers;
    this.calls = new OpenCalls<>(maxCalls);
    this.budgets = new Budgets(maxBytes);
    server
        .executor(
            new ThreadPoolExecutor(
                THREADS,
                THREADS,
                0,
                TimeUnit.SECONDS,
                new LinkedBlockingQueue<>(MAX_WAITING_TASKS),
                Daemons.named("request"),
                // The transport's thread then stops reading, and TCP slows the clients down.
                new ThreadPoolExecutor.CallerRunsPolicy()))
        .flowControlWindow(windowBytes)
        .intercept(new HealthCalls())
        .addStreamTracerFactory(
            new ServerStreamTracer.Factory() {
              @Override
              public ServerStreamTracer newServerStreamTracer(String method, Metadata headers) {
                return new Meter();
              }
            });
  }

  /** Starts a call within the limits. {@code keyed} says whether the ledger will take it. */
  public <ReqT, RespT> ServerCall.Listener<ReqT> admit(
      ServerCall<ReqT, RespT> call,
      Metadata headers,
      boolean keyed,
      ServerCallHandler<ReqT, RespT> next) {
    return admit(calls, budgets.of(keyed), call, headers, keyed, next);
  }

  /** The account of the call in whose context this runs. */
  public static MemoryBudget.Account account() {
    return requireNonNull(METER.get().call).account();
  }

  /** The memory that headers or trailers take. gRPC's public methods would copy every value. */
  public static long sizeOf(Metadata metadata) {
    long bytes = (long) BYTES_PER_HEADER * InternalMetadata.headerCount(metadata);
    for (byte[] nameOrValue : InternalMetadata.serialize(metadata)) {
      bytes += nameOrValue.length;
    }
    return bytes;
  }

  private <ReqT, RespT> ServerCall.Listener<ReqT> admit(
      OpenCalls<AdmittedCall<?, ?>> places,
      MemoryBudget budget,
      ServerCall<ReqT, RespT> call,
      Metadata headers,
      boolean keyed,
      ServerCallHandler<ReqT, RespT> next) {
    Meter meter = METER.get();
    // Finding the caller can mean checking a signature, so it is done only when room is short.
    Object caller = places.isBusy() || budget.isBusy() ? callerOf(call, headers) : null;
    AdmittedCall<ReqT, RespT> admitted =
        new AdmittedCall<>(call, keyed, requireNonNull(meter.stream), places, ledger);
    if (!admitted.enter(caller, budget, sizeOf(headers))) {
      return new ServerCall.Listener<>() {};
    }
    meter.call = admitted;
    return admitted.start(headers, next);
  }

  /** A call that names no caller counts against the host that it came from. */
  private @Nullable Object callerOf(ServerCall<?, ?> call, Metadata headers) {
    Optional<String> named = callers.nameOf(ExecutableApi.credentialsOf(call, headers));
    if (named.isPresent()) {
      return named.get();
    }
    return call.getAttributes().get(Grpc.TRANSPORT_ATTR_REMOTE_ADDR)
            instanceof InetSocketAddress peer
        ? peer.getAddress()
        : null;
  }

  /** Gives probes places of their own, which neither other calls nor watches can use up. */
  private final class HealthCalls implements ServerInterceptor {
    private final OpenCalls<AdmittedCall<?, ?>> checks = new OpenCalls<>(MAX_HEALTH_CHECKS);
    private final OpenCalls<AdmittedCall<?, ?>> watches = new OpenCalls<>(MAX_HEALTH_WATCHES);
    private final MemoryBudget budget =
        new MemoryBudget(MAX_HEALTH_BYTES, MAX_HEALTH_BYTES, System::nanoTime);

    @Override
    public <ReqT, RespT> ServerCall.Listener<ReqT> interceptCall(
        ServerCall<ReqT, RespT> call, Metadata headers, ServerCallHandler<ReqT, RespT> next) {
      MethodDescriptor<ReqT, RespT> method = call.getMethodDescriptor();
      if (!HealthGrpc.SERVICE_NAME.equals(method.getServiceName())) {
        return next.startCall(call, headers);
      }
      boolean check = method.getType().serverSendsOneMessage();
      return admit(check ? checks : watches, budget, call, headers, false, next);
    }
  }

  /** Counts a message's bytes as they arrive, and what it grows by if it is inflated. */
  private static final class Meter extends ServerStreamTracer {
    private volatile @Nullable AdmittedCall<?, ?> call;
    private volatile @Nullable CancellableContext stream;
    private long wireBytes;
    private long plainBytes;

    @Override
    public Context filterContext(Context context) {
      CancellableContext parent = context.withValue(METER, this).withCancellation();
      stream = parent;
      return parent;
    }

    @Override
    public void inboundWireSize(long read) {
      count(read, 0);
    }

    @Override
    public void inboundUncompressedSize(long read) {
      count(0, read);
    }

    private void count(long wire, long plain) {
      long more;
      synchronized (this) {
        long before = Math.max(wireBytes, plainBytes);
        wireBytes += wire;
        plainBytes += plain;
        more = Math.max(wireBytes, plainBytes) - before;
      }
      AdmittedCall<?, ?> admitted = call;
      if (admitted != null && more > 0) {
        admitted.addRequest(more);
      }
    }
  }
}
