package dev.opledger.server.proxy;

import com.google.common.base.Throwables;
import dev.opledger.server.startup.Daemons;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.tls.RotatingTls;
import dev.opledger.server.transport.AnyHostName;
import dev.opledger.server.transport.Deflate;
import dev.opledger.server.transport.UpstreamSockets;
import io.grpc.CallOptions;
import io.grpc.ChannelCredentials;
import io.grpc.ConnectivityState;
import io.grpc.DecompressorRegistry;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.health.v1.HealthGrpc;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.stub.ClientCalls;
import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The channels to the upstream, and the one thread that looks after them. The thread's health
 * checks also keep an idle connection alive and find a dead one before a keyed call is lost on it.
 *
 * <p>Keyed calls have a connection of their own. Behind long streams that use up the upstream's
 * limit for one connection, they would never leave.
 */
final class Upstream implements AutoCloseable {
  private static final Logger log = LoggerFactory.getLogger(Upstream.class);
  private static final int MAX_ANSWER_METADATA_BYTES = 1 << 20;
  private static final int MAX_KEPT_BYTES = 16 << 20;
  private static final long CHECK_TIMEOUT_MILLIS = 5_000;
  private static final long PERIOD_UP_MILLIS = 5_000;
  private static final long PERIOD_DOWN_MILLIS = 500;
  private static final long MIN_PERIOD_MILLIS = 100;

  final ScheduledThreadPoolExecutor timers =
      new ScheduledThreadPoolExecutor(1, Daemons.named("connect"));

  /** Room for the requests that calls with no key keep, in case they must be sent again. */
  final Semaphore keptBytes = new Semaphore(MAX_KEPT_BYTES);

  /** Where answers are inflated and handed on. */
  final Executor callbacks;

  private final ManagedChannel keyed;
  private final ManagedChannel passing;
  private final UpstreamMethods methods;
  private final ProxySettings settings;
  private final Thread keeper = new Thread(this::keep, "opledger-upstream");
  private final Semaphore news = new Semaphore(0);
  private volatile @Nullable Boolean serving;
  private volatile boolean keyedCheckFailed;

  // Which change of the TLS files the connections have, and which was last found not to work.
  private int tlsInUse;
  private int tlsRefused;

  Upstream(ProxySettings settings, UpstreamMethods methods, Executor callbacks) {
    this.methods = methods;
    this.settings = settings;
    this.callbacks = callbacks;
    timers.setRemoveOnCancelPolicy(true);
    UpstreamSockets sockets = new UpstreamSockets(limits().windowBytes());
    try {
      // To close a silent connection under keyed calls would make unknowns of those that can still
      // end.
      this.keyed =
          sockets.applyTo(builder(settings, callbacks), /* closeWhenSilent= */ false).build();
      this.passing =
          sockets.applyTo(builder(settings, callbacks), /* closeWhenSilent= */ true).build();
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use --upstream", e);
    }
  }

  private static NettyChannelBuilder builder(ProxySettings settings, Executor callbacks) {
    HostPort address = settings.upstream();
    RotatingTls tls = settings.upstreamTls();
    ChannelCredentials credentials =
        tls == null ? InsecureChannelCredentials.create() : tls.channelCredentials();
    return AnyHostName.channel(address.host(), address.port(), credentials)
        .overrideAuthority(settings.upstreamAuthority())
        // Only UpstreamCall may send a call again. A service config from DNS could retry or hedge.
        .disableRetry()
        .disableServiceConfigLookUp()
        .decompressorRegistry(
            DecompressorRegistry.getDefaultInstance()
                .with(new Deflate(), /* advertised= */ false)
                .with(InflatingListener.POSTPONED, /* advertised= */ false))
        .maxInboundMessageSize(settings.limits().relayedBytes())
        .maxInboundMetadataSize(MAX_ANSWER_METADATA_BYTES)
        .executor(callbacks);
  }

  /** Looks once before it returns, so that a running upstream is known from the first call. */
  void start() {
    look();
    follow(keyed);
    follow(passing);
    keeper.setDaemon(true);
    keeper.start();
  }

  ManagedChannel keyedChannel() {
    return keyed;
  }

  ManagedChannel passingChannel() {
    return passing;
  }

  ProxySettings.Limits limits() {
    return settings.limits();
  }

  boolean isServing() {
    return Boolean.TRUE.equals(serving);
  }

  /** Whether the latest health check failed on the connection of keyed calls. */
  boolean isKnownToBeDown() {
    return keyedCheckFailed;
  }

  void lookSoon() {
    news.release();
  }

  private void follow(ManagedChannel channel) {
    channel.notifyWhenStateChanged(
        channel.getState(false),
        () -> {
          follow(channel);
          // The next connection may be to a new version.
          methods.invalidate();
          lookSoon();
        });
  }

  private void keep() {
    try {
      while (!keyed.isShutdown()) {
        Thread.sleep(MIN_PERIOD_MILLIS);
        long period = isServing() ? PERIOD_UP_MILLIS : PERIOD_DOWN_MILLIS;
        if (news.tryAcquire(period, TimeUnit.MILLISECONDS)) {
          news.drainPermits();
        }
        look();
      }
    } catch (InterruptedException closing) {
      Thread.currentThread().interrupt();
    }
  }

  private void look() {
    try {
      String problem = confirmedCheck(keyed);
      keyedCheckFailed = problem != null;
      String passingProblem = check(passing);
      if (keyed.getState(false) == ConnectivityState.READY) {
        methods.refreshIfDue(keyed);
      }
      report(problem == null ? passingProblem : problem);
      if (isServing()) {
        reconnectIfTlsChanged();
      }
    } catch (RuntimeException e) {
      log.error("Could not look at the upstream", e);
    }
  }

  /**
   * A connection keeps the certificates that it began with, and these could last for months. They
   * are given up only once a trial shows that new ones can be made.
   */
  private void reconnectIfTlsChanged() {
    RotatingTls tls = settings.upstreamTls();
    int latest = tls == null ? tlsInUse : tls.changes();
    if (latest == tlsInUse) {
      return;
    }
    ManagedChannel trial = builder(settings, Runnable::run).build();
    String problem;
    try {
      problem = check(trial);
    } finally {
      trial.shutdownNow();
    }
    if (problem == null) {
      tlsInUse = latest;
      // Running calls end on the old connections.
      keyed.enterIdle();
      passing.enterIdle();
      log.info("Connecting to the upstream again, with the new TLS files");
    } else if (latest != tlsRefused) {
      tlsRefused = latest;
      log.warn("The upstream's open connections stay, as the new TLS files fail: {}", problem);
    }
  }

  /** A failure stops keyed calls, and a quick one may be no more than a connection that ended. */
  private static @Nullable String confirmedCheck(ManagedChannel channel) {
    long startNanos = System.nanoTime();
    String problem = check(channel);
    long tookMillis = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNanos);
    return problem != null && tookMillis < CHECK_TIMEOUT_MILLIS / 2 ? check(channel) : problem;
  }

  /** Returns why the upstream is not serving, or null if it is. */
  private static @Nullable String check(ManagedChannel channel) {
    SingleSend send = new SingleSend();
    CallOptions options =
        CallOptions.DEFAULT.withDeadlineAfter(CHECK_TIMEOUT_MILLIS, TimeUnit.MILLISECONDS);
    try {
      ServingStatus status =
          ClientCalls.blockingUnaryCall(
                  channel,
                  HealthGrpc.getCheckMethod(),
                  send.watch(options),
                  HealthCheckRequest.getDefaultInstance())
              .getStatus();
      return status == ServingStatus.NOT_SERVING ? "its health is NOT_SERVING" : null;
    } catch (StatusRuntimeException e) {
      Status.Code code = e.getStatus().getCode();
      ConnectivityState state = channel.getState(false);
      if (state == ConnectivityState.TRANSIENT_FAILURE) {
        // gRPC would let its pause grow to two minutes, and refuse calls all that time.
        channel.resetConnectBackoff();
      } else if (state == ConnectivityState.READY && code == Status.Code.DEADLINE_EXCEEDED) {
        // New calls get a new connection; running ones keep the silent one.
        channel.enterIdle();
        if (send.foundConnection() && !send.hasLeft()) {
          // It waited at the upstream's stream limit, which is no sign of trouble.
          return null;
        }
      } else if (state == ConnectivityState.READY && code != Status.Code.UNAVAILABLE) {
        // It has no health service, or not one for us, but it answers.
        return null;
      }
      return String.valueOf(Throwables.getRootCause(e).getMessage());
    }
  }

  private void report(@Nullable String problem) {
    Boolean before = serving;
    serving = problem == null;
    if (keyed.isShutdown() || (before != null && before == (problem == null))) {
      return;
    }
    if (problem == null) {
      log.info("The upstream is serving");
    } else {
      log.warn("The upstream is not serving: {}", problem);
    }
  }

  @Override
  public void close() {
    keyed.shutdownNow();
    passing.shutdownNow();
    keeper.interrupt();
  }
}
