package com.example.shop;

import com.example.shop.v1.ShopGrpc;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.Server;
import io.grpc.ServerBuilder;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import java.io.IOException;
import javax.sql.DataSource;

/** A running shop. The manual quotes its set-up. */
record ShopServer(Server server, PostgresLedger ledger) implements AutoCloseable {
  /** Builds the service, whichever way it writes. */
  interface Shop {
    ShopService on(DataSource dataSource);
  }

  static ShopServer start(ServerBuilder<?> server, String jdbcUrl, DataSource pool, Shop shop)
      throws IOException {
    PostgresLedger ledger = PostgresLedger.builder(jdbcUrl).transactions(pool).start();
    ServerInterceptor idempotency =
        IdempotencyInterceptor.builder(ledger, CallerResolver.fromTrustedHeader("x-user"))
            .transactional(ShopGrpc.getPlaceOrderMethod())
            .build();
    DataSource dataSource = ledger.dataSource(); // for the whole application, in place of the pool
    server.addService(ServerInterceptors.intercept(shop.on(dataSource), idempotency));
    return new ShopServer(server.build().start(), ledger);
  }

  @Override
  public void close() {
    server.shutdown();
    ledger.close();
  }
}
