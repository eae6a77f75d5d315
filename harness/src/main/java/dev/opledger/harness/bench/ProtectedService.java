package dev.opledger.harness.bench;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.BindableService;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import java.util.function.Function;
import javax.sql.DataSource;

/**
 * A service behind the library with its default settings. It uses only what the release has, since
 * {@link ReleaseLoader} loads it a second time against that.
 */
public final class ProtectedService implements BindableService, AutoCloseable {
  private final PostgresLedger ledger;
  private final BindableService service;

  public ProtectedService(
      String url, String schema, DataSource pool, Function<DataSource, BindableService> service) {
    this.ledger = PostgresLedger.builder(url).schema(schema).transactions(pool).start();
    this.service = service.apply(ledger.transactionalDataSource());
  }

  @Override
  public ServerServiceDefinition bindService() {
    return ServerInterceptors.intercept(
        service,
        IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
            .transactional(BankGrpc.getTransferMethod())
            .build());
  }

  @Override
  public void close() {
    ledger.close();
  }
}
