package dev.opledger.harness.chaos.library;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.harness.chaos.library.Script.Method;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.demo.Accounts;
import dev.opledger.server.demo.BankService;
import dev.opledger.server.demo.PayoutLog;
import io.grpc.Server;
import io.grpc.ServerCallHandler;
import io.grpc.ServerServiceDefinition;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/**
 * Serves the {@link Script}s, and the demo's bank so as to save a process. The bank is behind the
 * servlet filter too. It takes the flags that the chaos run gives the executable, and says that it
 * is ready in the same words.
 */
public final class LibraryServer {
  /** Starts the id of each row that an attempt wrote before it did what must roll it back. */
  public static final String DOOMED = "doomed-";

  /** Starts the id of each row of a handler that escapes. The journal tells what became of it. */
  public static final String ESCAPING = "escaping-";

  /** The table that the transactional handlers write to. */
  public static final String TABLE =
      "CREATE TABLE bank.entry (id text, memo text, created_at timestamptz DEFAULT now())";

  private interface Handler {
    void handle(PayoutRequest request, StreamObserver<PayoutResponse> responses) throws Exception;
  }

  private LibraryServer() {}

  public static void main(String[] arguments) {
    System.exit(
        new CommandLine(CommandLine.getCommandMethods(LibraryServer.class, "serve").get(0))
            .registerConverter(
                Duration.class, text -> Duration.ofMillis(Long.parseLong(text.replace("ms", ""))))
            .execute(arguments));
  }

  @Command
  static void serve(
      @Option(names = "--db") String url,
      @Option(names = "--data-dir", defaultValue = "${env:OPLEDGER_DATA_DIR}") Path directory,
      @Option(names = "--lease") Duration lease,
      @Option(names = "--timeout") Duration timeout,
      @Option(names = "--db-timeout") Duration databaseTimeout,
      @Option(names = "--wait") Duration duplicateWait)
      throws IOException, InterruptedException {
    DatabaseUrl database = DatabaseUrl.parse(url);
    LeakyPool pool = new LeakyPool(database.dataSource(timeout.plusSeconds(1)));
    PostgresLedger ledger =
        PostgresLedger.builder(database.jdbcUrl())
            .transactions(pool)
            .lease(lease)
            .timeout(timeout)
            .databaseTimeout(databaseTimeout)
            .duplicateWait(duplicateWait)
            .start();
    Handlers handlers = new Handlers(ledger, pool, new Journal(directory));
    Accounts accounts = new Accounts(pool, ledger.transactionalDataSource());
    BankService bank = new BankService(accounts, new PayoutLog(directory));
    HttpBank http =
        new HttpBank(
            IdempotencyFilter.builder(ledger, "library", HttpCallerResolver.singleCaller())
                .transactional("POST " + HttpBank.TRANSFERS)
                .build(),
            (request, unused, responses) -> bank.transfer(request, responses),
            (request, unused, responses) -> bank.payout(request, responses));
    Server server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .addService(bank)
            .addService(
                ServerServiceDefinition.builder(Method.SERVICE)
                    .addMethod(Method.WRITE.descriptor(), unary(handlers::write))
                    .addMethod(Method.PAY.descriptor(), unary(handlers::payLate))
                    .addMethod(Method.CONSUME.descriptor(), unary(handlers::consume))
                    .addMethod(Method.ORDER.descriptor(), unary(handlers::order))
                    .build())
            .intercept(
                IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
                    .transactional(BankGrpc.getTransferMethod())
                    .transactional(Method.WRITE.descriptor())
                    .transactional(Method.ORDER.descriptor())
                    .skip(Method.CONSUME.descriptor())
                    .build())
            .build()
            .start();
    System.out.println("  Filter   127.0.0.1:" + http.port());
    System.out.println("  Service  127.0.0.1:" + server.getPort() + "\nopledger is ready");
    server.awaitTermination();
  }

  private static ServerCallHandler<PayoutRequest, PayoutResponse> unary(Handler handler) {
    return ServerCalls.asyncUnaryCall(
        (request, responses) -> {
          // Without a handler, an answer after the timeout would throw.
          ((ServerCallStreamObserver<PayoutResponse>) responses).setOnCancelHandler(() -> {});
          try {
            handler.handle(request, responses);
          } catch (Exception e) {
            throw new IllegalStateException(e);
          }
        });
  }
}
