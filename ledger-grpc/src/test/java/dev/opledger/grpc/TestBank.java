package dev.opledger.grpc;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Attempt;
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
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;

/**
 * One ledger instance in this JVM, behind real gRPC on loopback, whose handlers a test can replace.
 * {@code Transfer} is transactional and adds a row to the table {@code debit}; {@code Payout} is
 * external. The caller is the header {@code caller}, or else "tester".
 */
public final class TestBank implements AutoCloseable {
  public static final Metadata.Key<String> CALLER = Headers.ascii("caller");

  /** A unary handler. What it throws reaches the ledger as an unchecked exception. */
  public interface Handler<Q, T> {
    void handle(Q request, ServerCall<Q, T> call) throws Exception;
  }

  /** How to start an instance. */
  public static final class Builder {
    private final TestDatabase database;
    private String ledgerUrl;
    private Consumer<PostgresLedger.Builder> ledger = builder -> {};
    private Consumer<IdempotencyInterceptor.Builder> interceptor = builder -> {};
    private Consumer<HikariConfig> pool = config -> {};

    private Builder(TestDatabase database) {
      this.database = database;
      this.ledgerUrl = database.url();
    }

    /** Sets the URL of the ledger's own pool. That of the handlers' is set with {@link #pool}. */
    public Builder ledgerUrl(String url) {
      ledgerUrl = url;
      return this;
    }

    public Builder ledger(Consumer<PostgresLedger.Builder> settings) {
      ledger = settings;
      return this;
    }

    public Builder interceptor(Consumer<IdempotencyInterceptor.Builder> settings) {
      interceptor = settings;
      return this;
    }

    public Builder pool(Consumer<HikariConfig> settings) {
      pool = settings;
      return this;
    }

    public TestBank start() {
      return Unchecked.get(() -> new TestBank(this));
    }
  }

  /** How many times a handler has started. */
  public final AtomicInteger starts = new AtomicInteger();

  public volatile Handler<TransferRequest, TransferResponse> onTransfer =
      (request, call) -> answer(call, debit(request));
  public volatile Handler<PayoutRequest, PayoutResponse> onPayout =
      (request, call) -> answer(call, payoutReceipt());

  private final TestDatabase database;
  private final HikariDataSource pool;
  private final PostgresLedger ledger;
  private final Server server;
  private final ManagedChannel channel;

  private TestBank(Builder builder) throws Exception {
    database = builder.database;
    database.execute("CREATE TABLE IF NOT EXISTS debit (id bigserial PRIMARY KEY, memo text)");
    database.distribute("debit", "id");
    pool = database.pool(smallPool().andThen(builder.pool));
    PostgresLedger.Builder ledgerBuilder =
        PostgresLedger.builder(builder.ledgerUrl).transactions(pool);
    builder.ledger.accept(ledgerBuilder);
    ledger = ledgerBuilder.start();
    CallerResolver callers =
        (call, headers) ->
            headers.containsKey(CALLER)
                ? CallerResolver.fromTrustedHeader(CALLER.name()).resolve(call, headers)
                : Optional.of("tester");
    IdempotencyInterceptor.Builder interceptor =
        IdempotencyInterceptor.builder(ledger, callers).transactional(BankGrpc.getTransferMethod());
    builder.interceptor.accept(interceptor);
    ServerServiceDefinition service =
        ServerServiceDefinition.builder(BankGrpc.SERVICE_NAME)
            .addMethod(
                BankGrpc.getTransferMethod(),
                (call, headers) -> listen(call, (request, on) -> onTransfer.handle(request, on)))
            .addMethod(
                BankGrpc.getPayoutMethod(),
                (call, headers) -> listen(call, (request, on) -> onPayout.handle(request, on)))
            .build();
    server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .addService(ServerInterceptors.intercept(service, interceptor.build()))
            .build()
            .start();
    channel =
        Grpc.newChannelBuilderForAddress("127.0.0.1", port(), InsecureChannelCredentials.create())
            .disableRetry()
            .build();
  }

  public static Builder on(TestDatabase database) {
    return new Builder(database);
  }

  public PostgresLedger ledger() {
    return ledger;
  }

  public int port() {
    return server.getPort();
  }

  public ManagedChannel channel() {
    return channel;
  }

  /** Sends a transfer whose memo is its key. */
  public CompletableFuture<Exchange<TransferResponse>> transfer(String key) {
    return transfer(Exchange.keyed(key), TransferRequest.newBuilder().setMemo(key).build());
  }

  public CompletableFuture<Exchange<TransferResponse>> transfer(
      Metadata headers, TransferRequest request) {
    return Exchange.send(channel, BankGrpc.getTransferMethod(), headers, request);
  }

  /** Sends a payout whose memo is its key. */
  public CompletableFuture<Exchange<PayoutResponse>> payout(String key) {
    PayoutRequest request = PayoutRequest.newBuilder().setMemo(key).build();
    return Exchange.send(channel, BankGrpc.getPayoutMethod(), Exchange.keyed(key), request);
  }

  /** For handlers: the attempt's connection. */
  public Connection connection() throws SQLException {
    return ledger.transactionalDataSource().getConnection();
  }

  /** For handlers: runs SQL in the attempt's transaction. */
  public void execute(String sql) throws SQLException {
    try (Connection connection = connection();
        PreparedStatement statement = connection.prepareStatement(sql)) {
      statement.execute();
    }
  }

  /** For handlers: makes the transactional effect and returns its receipt. */
  public TransferResponse debit(TransferRequest request) throws SQLException {
    try (Connection connection = connection();
        PreparedStatement insert =
            connection.prepareStatement("INSERT INTO debit (memo) VALUES (?) RETURNING id")) {
      insert.setString(1, request.getMemo());
      try (ResultSet row = insert.executeQuery()) {
        row.next();
        Attempt.current().setOutcomeReference("debits/" + row.getLong(1));
        return TransferResponse.newBuilder().setTransferId(row.getLong(1)).build();
      }
    }
  }

  /** For handlers: a receipt that no other run has. */
  public static PayoutResponse payoutReceipt() {
    return PayoutResponse.newBuilder().setPayoutId(UUID.randomUUID().toString()).build();
  }

  /** For handlers: answers OK. */
  public static <T> void answer(ServerCall<?, T> call, T response) {
    call.sendHeaders(new Metadata());
    call.sendMessage(response);
    call.close(Status.OK, new Metadata());
  }

  /** How many connections of the handlers' pool are lent out. */
  public int borrowedConnections() {
    return pool.getHikariPoolMXBean().getActiveConnections();
  }

  /** The ids of the committed debits. */
  public List<Long> debits() {
    return database.queryStrings("SELECT id FROM debit ORDER BY id").stream()
        .map(Long::valueOf)
        .toList();
  }

  /** The state of each operation that has this key. */
  public List<String> states(String key) {
    return database.queryStrings(
        "SELECT state FROM opledger.operation WHERE key_hash = sha256(convert_to(?, 'UTF8'))", key);
  }

  @Override
  public void close() {
    channel.shutdownNow();
    server.shutdownNow();
    ledger.close();
    pool.close();
  }

  private static Consumer<HikariConfig> smallPool() {
    return config -> {
      config.setMaximumPoolSize(8);
      config.setMinimumIdle(0);
    };
  }

  private <Q, T> ServerCall.Listener<Q> listen(ServerCall<Q, T> call, Handler<Q, T> handler) {
    call.request(1);
    return new ServerCall.Listener<>() {
      @Override
      public void onMessage(Q request) {
        starts.incrementAndGet();
        Unchecked.run(() -> handler.handle(request, call));
      }
    };
  }
}
