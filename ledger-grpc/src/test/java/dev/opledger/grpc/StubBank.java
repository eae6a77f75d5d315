package dev.opledger.grpc;

import dev.opledger.Effect;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import javax.sql.DataSource;

/**
 * A server as a team would write it: generated stubs, a fixed pool of 16 threads, and an
 * interceptor of its own outside the ledger's. {@code Transfer} is transactional and {@code Payout}
 * external. Both run {@link #handler}. All calls have one caller.
 */
final class StubBank implements AutoCloseable {
  static final String THREAD_NAME = "bank-server";
  static final Metadata.Key<String> TENANT_HEADER = Headers.ascii("tenant");

  /** The outer interceptor sets this to the call's tenant, only while it runs onHalfClose. */
  static final ThreadLocal<String> TENANT = new ThreadLocal<>();

  static final Context.Key<String> CONTEXT_TENANT = Context.key("tenant");

  /** What it throws reaches the ledger inside an unchecked exception. */
  interface Handler {
    void handle(Responder responder) throws Exception;
  }

  /** Answers one call, from any thread. */
  static final class Responder {
    private final StreamObserver<?> observer;
    private final Runnable sendResponse;

    private <T> Responder(StreamObserver<T> observer, T response) {
      this.observer = observer;
      this.sendResponse = () -> observer.onNext(response);
    }

    void succeed() {
      sendResponse.run();
      observer.onCompleted();
    }

    void fail(Status status) {
      observer.onError(status.asException());
    }
  }

  final AtomicInteger starts = new AtomicInteger();

  /** How many calls have been through onHalfClose, and have given their thread back. */
  final AtomicInteger returns = new AtomicInteger();

  /** The outer interceptor makes each call's context from gRPC's with this. */
  volatile UnaryOperator<Context> outerContext = UnaryOperator.identity();

  final PostgresLedger ledger;
  volatile Handler handler = Responder::succeed;

  private final TestDatabase database;
  private final ExecutorService threads =
      Executors.newFixedThreadPool(16, task -> new Thread(task, THREAD_NAME));
  private final Server server;
  private final ManagedChannel channel;

  StubBank(TestDatabase database) {
    this(database, settings -> {});
  }

  StubBank(TestDatabase database, Consumer<PostgresLedger.Builder> settings) {
    this(database, settings, CallerResolver.singleCaller());
  }

  StubBank(
      TestDatabase database, Consumer<PostgresLedger.Builder> settings, CallerResolver callers) {
    this.database = database;
    database.execute("CREATE TABLE IF NOT EXISTS public.entry (memo text)");
    PostgresLedger.Builder builder =
        PostgresLedger.builder(database.url()).transactions(pool(database, "public"));
    settings.accept(builder);
    ledger = builder.start();
    ServerInterceptor protector =
        IdempotencyInterceptor.builder(ledger, callers)
            .transactional(BankGrpc.getTransferMethod())
            .build();
    server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .executor(threads)
            .addService(ServerInterceptors.intercept(new Service(), protector, new Tenancy()))
            .build();
    Unchecked.run(server::start);
    channel =
        Grpc.newChannelBuilderForAddress(
                "127.0.0.1", server.getPort(), InsecureChannelCredentials.create())
            .disableRetry()
            .build();
  }

  static DataSource pool(TestDatabase database, String schema) {
    return database.pool(
        config -> {
          config.setSchema(schema);
          config.setMaximumPoolSize(4);
          config.setMinimumIdle(0);
        });
  }

  CompletableFuture<? extends Exchange<?>> transfer(String key) {
    return call(Effect.TRANSACTIONAL, key, null);
  }

  /** Calls the method that has this effect. A null tenant sends no header. */
  CompletableFuture<? extends Exchange<?>> call(Effect effect, String key, String tenant) {
    Metadata headers = Exchange.keyed(key);
    if (tenant != null) {
      headers.put(TENANT_HEADER, tenant);
    }
    return effect == Effect.TRANSACTIONAL
        ? Exchange.send(
            channel, BankGrpc.getTransferMethod(), headers, TransferRequest.getDefaultInstance())
        : Exchange.send(
            channel, BankGrpc.getPayoutMethod(), headers, PayoutRequest.getDefaultInstance());
  }

  /** Runs SQL as the application does, through the ledger's data source. */
  void execute(String sql) throws SQLException {
    try (Connection connection = ledger.dataSource().getConnection();
        Statement statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }

  void write(String memo) throws SQLException {
    execute("INSERT INTO entry VALUES ('" + memo + "')");
  }

  /** How many entries with this memo are committed. */
  long entries(String memo) {
    return database.queryLong("SELECT count(*) FROM public.entry WHERE memo = ?", memo);
  }

  String state(String key) {
    return database.queryString(
        "SELECT state FROM opledger.operation WHERE key_hash = sha256(convert_to(?, 'UTF8'))", key);
  }

  @Override
  public void close() {
    channel.shutdownNow();
    server.shutdownNow();
    ledger.close();
    threads.shutdownNow();
  }

  private final class Service extends BankGrpc.BankImplBase {
    @Override
    public void transfer(TransferRequest request, StreamObserver<TransferResponse> observer) {
      int run = starts.incrementAndGet();
      run(new Responder(observer, TransferResponse.newBuilder().setTransferId(run).build()));
    }

    @Override
    public void payout(PayoutRequest request, StreamObserver<PayoutResponse> observer) {
      String run = "run " + starts.incrementAndGet();
      run(new Responder(observer, PayoutResponse.newBuilder().setPayoutId(run).build()));
    }

    private void run(Responder responder) {
      Unchecked.run(() -> handler.handle(responder));
    }
  }

  private final class Tenancy implements ServerInterceptor {
    @Override
    public <Q, R> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
      String tenant = headers.get(TENANT_HEADER);
      Context context = outerContext.apply(Context.current()).withValue(CONTEXT_TENANT, tenant);
      return new SimpleForwardingServerCallListener<>(
          Contexts.interceptCall(context, call, headers, next)) {
        @Override
        public void onHalfClose() {
          TENANT.set(tenant);
          try {
            super.onHalfClose();
          } finally {
            TENANT.remove();
            returns.incrementAndGet();
          }
        }
      };
    }
  }
}
