package dev.opledger.server.cli;

import static java.util.Objects.requireNonNull;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.grpc.OperationsService;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.internal.caller.CallerKind;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.demo.Accounts;
import dev.opledger.server.demo.BankService;
import dev.opledger.server.demo.HandlerThreads;
import dev.opledger.server.demo.ParsedRequests;
import dev.opledger.server.demo.PayoutLog;
import dev.opledger.server.options.InstanceOptions;
import dev.opledger.server.options.PortOptions;
import dev.opledger.server.runtime.GrpcApplication;
import dev.opledger.server.runtime.GrpcPort;
import dev.opledger.server.runtime.Instance;
import dev.opledger.server.runtime.PortLimits;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.Resources;
import dev.opledger.server.startup.StartupException;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.io.IOException;
import java.sql.SQLException;
import java.util.concurrent.Callable;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    name = "demo",
    description = "Serves a sample bank behind the ledger, and prints calls to try.")
public final class DemoCommand implements Callable<Integer>, GrpcApplication {
  private static final int POOL_TIMEOUT_MILLIS = 5_000;
  private static final long VALIDATION_TIMEOUT_MILLIS = 500;
  private static final int WINDOW_BYTES = 256 << 10;

  @Mixin InstanceOptions options = new InstanceOptions();

  @Option(
      names = "--bank-pool-size",
      paramLabel = "N",
      defaultValue = "16",
      description = "How many connections the bank's own pool holds.")
  int poolSize;

  private @Nullable DataSource pool;

  @Override
  public Integer call() throws InterruptedException {
    if (poolSize < 1) {
      throw new StartupException("--bank-pool-size must be at least 1");
    }
    new Instance(options, this).run();
    return ExitCode.OK;
  }

  @Override
  public void prepare(String jdbcUrl, PostgresLedger.Builder ledger, Resources resources) {
    HikariConfig config = new HikariConfig();
    config.setPoolName("bank");
    config.setDataSource(
        options.database.connections(jdbcUrl, options.ledger.timeout.plusSeconds(1)));
    config.setMaximumPoolSize(poolSize);
    config.setMinimumIdle(1);
    config.setConnectionTimeout(POOL_TIMEOUT_MILLIS);
    config.setValidationTimeout(VALIDATION_TIMEOUT_MILLIS);
    config.setTransactionIsolation("TRANSACTION_READ_COMMITTED");
    pool = resources.add(new HikariDataSource(config));
    ledger.transactions(pool);
  }

  @Override
  public void mount(NettyServerBuilder server, PostgresLedger ledger) {
    ServerInterceptor idempotency =
        IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
            .transactional(BankGrpc.getTransferMethod())
            .requireKey(BankGrpc.getPayoutMethod())
            .labelFields(BankGrpc.getPayoutMethod(), "payee", "amount")
            .build();
    PortLimits portLimits =
        new PortLimits(
            server,
            new ExecutableApi(ledger),
            CallerKind.SINGLE,
            2 * options.ledger.maxCalls,
            options.ledger.maxBufferedBytes,
            WINDOW_BYTES);
    ServerInterceptor limits =
        new ServerInterceptor() {
          @Override
          public <ReqT, RespT> ServerCall.Listener<ReqT> interceptCall(
              ServerCall<ReqT, RespT> call, Metadata headers, ServerCallHandler<ReqT, RespT> next) {
            return portLimits.admit(call, headers, !call.getMethodDescriptor().isSafe(), next);
          }
        };
    ServerServiceDefinition bank =
        ServerInterceptors.intercept(openBank(ledger), idempotency, new HandlerThreads());
    server.addService(ServerInterceptors.intercept(ParsedRequests.only(bank), limits));
    GrpcPort.addReflection(server);
  }

  private BankService openBank(PostgresLedger ledger) {
    try {
      Accounts accounts = new Accounts(requireNonNull(pool), ledger.transactionalDataSource());
      accounts.createIfMissing();
      return new BankService(accounts, new PayoutLog(options.database.dataDirectory));
    } catch (SQLException e) {
      throw new StartupException("Cannot create the bank's tables", e);
    } catch (IOException e) {
      throw new StartupException("Cannot open the payout log in --data-dir", e);
    }
  }

  @Override
  public void describeTo(OperationsService.Builder operations) {
    operations.services(BankGrpc.getServiceDescriptor());
  }

  @Override
  public String greeting(HostPort service, HostPort admin) {
    PortOptions ports = options.ports;
    String tls = ports.tlsCert == null ? "-plaintext" : "-cacert \"$CA\"";
    String certificate = " -cert \"$CERT\" -key \"$KEY\"";
    String serviceFlags = tls + (ports.tlsClientCa == null ? "" : certificate);
    String adminFlags =
        tls
            + (ports.adminUsesMutualTls() ? certificate : "")
            + (ports.adminTokenFile == null ? "" : " -H \"authorization: Bearer $TOKEN\"");
    return """

        Run this twice. The second answer is a replay, and alice pays once:
          grpcurl %1$s -H 'idempotency-key: rent-1' -d '{"from":"alice","to":"bob","amount":100}' %2$s opledger.demo.v1.Bank/Transfer
          grpcurl %1$s -d '{"name":"alice"}' %2$s opledger.demo.v1.Bank/GetAccount

        Start a slow payout, kill -9 %5$s within 10 s, and start the demo again. The retry never pays twice:
          grpcurl %1$s -H 'idempotency-key: wages-1' -d '{"payee":"carol","amount":5,"provider_delay_millis":10000}' %2$s opledger.demo.v1.Bank/Payout

        See what the ledger knows:
          grpcurl %3$s %4$s opledger.v1.Operations/ListOperations

        """
        .formatted(serviceFlags, service, adminFlags, admin, ProcessHandle.current().pid());
  }
}
