package dev.opledger.spring;

import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.shop.JdbcShop;
import dev.opledger.spring.shop.JpaShop;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Purchase;
import dev.opledger.spring.shop.Purchases;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.ShopService;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.micrometer.core.instrument.MeterRegistry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.flyway.autoconfigure.FlywayAutoConfiguration;
import org.springframework.boot.flyway.autoconfigure.FlywayConfigurationCustomizer;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.health.registry.HealthContributorRegistry;
import org.springframework.context.annotation.Bean;

/** Starting, running for long, and stopping. */
@Tag(Slow.TAG)
class LifecycleTest {
  /** Stands for a migration file that holds the output of {@code opledger schema}. */
  static class LedgerTablesInFlyway {
    @Bean
    FlywayConfigurationCustomizer ledgerTables() throws IOException {
      Path folder = Files.createDirectories(scratch.resolve("migrations"));
      Files.writeString(folder.resolve("V2__ledger.sql"), PostgresLedger.ddl("ledger"));
      return flyway -> flyway.locations("classpath:db/migration", "filesystem:" + folder);
    }
  }

  /** A bean that handlers use, and that Spring destroys before the ledger's own. */
  static class Client implements DisposableBean {
    private volatile boolean closed;

    Client(@SuppressWarnings("unused") Ledger ledger) {}

    @Override
    public void destroy() {
      closed = true;
    }
  }

  @TempDir static Path scratch;

  @ImportAutoConfiguration(FlywayAutoConfiguration.class)
  static class WithFlyway {}

  @Test
  void startsAfterFlywayWithNoJpaToWaitFor() {
    try (TestDatabase database = TestDatabase.create();
        Shop shop =
            new Shop(
                database,
                List.of(JdbcShop.class, WithFlyway.class, LedgerTablesInFlyway.class),
                "opledger.schema=ledger",
                "opledger.schema-mode=check")) {
      assertThat(newWork(shop.bean(Ledger.class))).isInstanceOf(Result.Applied.class);
    }
  }

  @Test
  void attemptsFinishAfterTheServerHasStoppedAndBeforeTheOtherBeansDo() {
    try (TestDatabase database = TestDatabase.create();
        Shop shop =
            new Shop(
                database,
                List.of(JpaShop.class, LedgerTablesInFlyway.class, Client.class),
                "opledger.schema=ledger",
                "opledger.schema-mode=check",
                // The server gives up on its calls at once, so only the ledger waits for them.
                "spring.grpc.server.shutdown.grace-period=0s")) {
      Ledger ledger = shop.bean(Ledger.class);
      Purchases purchases = shop.bean(Purchases.class);
      Work work = shop.bean(Work.class);
      Client client = shop.bean(Client.class);
      CompletableFuture<Void> draining = new CompletableFuture<>();
      List<Order> orders = new ArrayList<>();
      for (int i = 0; i < 30; i++) {
        Order order =
            shop.order(i % 3 == 0 ? ShopGrpc.getPlainMethod() : ShopGrpc.getExternalMethod());
        boolean handsOver = i % 3 == 1;
        order.handledBy(
            replies -> {
              draining.join();
              assertThat(client.closed).isFalse();
              Runnable rest =
                  () -> {
                    purchases.save(new Purchase(order.name));
                    order.answer(replies);
                  };
              if (handsOver) {
                work.later(rest);
              } else {
                rest.run();
              }
            });
        orders.add(order);
        Future<?> unused = order.start();
      }
      Waiting.until(() -> orders.stream().allMatch(order -> order.runs() == 1));

      CompletableFuture<Void> closed = CompletableFuture.runAsync(shop.context::close);
      try {
        Waiting.until(() -> newWork(ledger) instanceof Result.Retry);
      } finally {
        draining.complete(null);
      }
      closed.join();

      assertThat(
              database.queryStrings(
                  "SELECT state FROM ledger.operation WHERE method LIKE 'test.%'"))
          .hasSize(30)
          .containsOnly("COMMITTED");
      assertThat(database.queryLong("SELECT count(*) FROM orders")).isEqualTo(30);
    }
  }

  private static Result newWork(Ledger ledger) {
    return ledger.runOnce(
        Command.of(Effect.EXTERNAL, "job", "jobs.Jobs/Run", UUID.randomUUID().toString(), null),
        attempt -> new byte[0]);
  }

  @Test
  void contextThatWasStoppedServesAgain() {
    try (Shop shop = Shop.with(List.of())) {
      shop.context.stop();
      shop.context.start();

      assertThat(newWork(shop.bean(Ledger.class))).isInstanceOf(Result.Applied.class);
    }
  }

  @Test
  void rotatingThePoolsPasswordRotatesTheLedgers() {
    TestDatabase database = Shop.jpa().database;
    database.execute("CREATE ROLE rotated LOGIN SUPERUSER PASSWORD 'old'");
    try (Shop shop =
        Shop.with(
            List.of(ShopService.class),
            "opledger.caller=single",
            "spring.datasource.username=rotated",
            "spring.datasource.password=old")) {
      database.execute("ALTER ROLE rotated PASSWORD 'new'");
      shop.bean(HikariDataSource.class).getHikariConfigMXBean().setPassword("new");
      shop.relay.dropConnections();

      Order order = shop.order(ShopGrpc.getPlainMethod());
      order.does(order::insert);
      Waiting.until(() -> order.result().startsWith("OK"));
      assertThat(order.rows()).isOne();
    }
  }

  @Test
  void lazyConnectionsAndNoAutoCommitStillJoin() {
    try (Shop shop =
        Shop.with(
            List.of(ShopService.class),
            "opledger.caller=single",
            "spring.main.lazy-initialization=true",
            "spring.datasource.connection-fetch=lazy",
            "spring.datasource.hikari.auto-commit=false")) {
      Order order = shop.order(ShopGrpc.getAnnotatedMethod());
      order.does(order::insert);

      shop.relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REQUEST_LOST);
      assertThat(order.result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
      assertThat(order.result()).isEqualTo("OK");
      assertThat(order.rows()).isOne();
    }
  }

  @Test
  void actuatorHasTheLedgersHealthAndMetrics() {
    Shop shop = Shop.jpa();
    shop.order(ShopGrpc.getPlainMethod()).does(() -> {}).send();
    MeterRegistry meters = shop.bean(MeterRegistry.class);
    HealthIndicator health =
        (HealthIndicator) shop.bean(HealthContributorRegistry.class).getContributor("opledger");

    Waiting.until(() -> health.health().getStatus().getCode().equals("UP"));
    assertThat(meters.get("opledger.calls").tag("method", "test.shop.Shop/Plain").meters())
        .isNotEmpty();
    assertThat(meters.get("hikaricp.connections.max").gauges()).hasSize(1);
  }
}
