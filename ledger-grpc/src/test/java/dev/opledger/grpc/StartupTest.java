package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.LedgerException;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;
import java.util.logging.StreamHandler;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class StartupTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();

  @Test
  void instancesThatStartTogetherMigrateOnce() throws Exception {
    database.execute(
        "ALTER DATABASE "
            + database.name()
            + " SET default_transaction_isolation = 'serializable'");
    int instances = 6;
    CyclicBarrier together = new CyclicBarrier(instances);
    Callable<Boolean> start =
        () -> {
          together.await();
          try (PostgresLedger ledger = PostgresLedger.builder(database.url()).start()) {
            return ledger.isHealthy();
          }
        };

    ExecutorService threads = Executors.newFixedThreadPool(instances);
    try {
      for (Future<Boolean> started : threads.invokeAll(Collections.nCopies(instances, start))) {
        assertThat(started.get()).isTrue();
      }
    } finally {
      threads.shutdown();
    }

    assertThat(database.queryStrings("SELECT version FROM opledger.schema_version"))
        .containsExactly("2");
  }

  @Test
  void newerSchemaIsRefused() {
    PostgresLedger.builder(database.url()).start().close();
    database.execute("UPDATE opledger.schema_version SET version = 99");

    assertThatThrownBy(() -> PostgresLedger.builder(database.url()).start())
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining("format version 99, newer than");
  }

  @Test
  void poolOnAnotherDatabaseIsRefused() {
    try (TestDatabase other = TestDatabase.create()) {
      assertThatThrownBy(
              () -> PostgresLedger.builder(database.url()).transactions(other.pool(1)).start())
          .isInstanceOf(LedgerException.class)
          .hasMessageContaining("different databases");
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "jdbc:postgresql://127.0.0.1:1?user=ann&password=hunter2",
        "jdbc:postgresql://ann:hunter2@127.0.0.1:1/db",
        "jdbc:postgresql://127.0.0.1:hunter2/x@127.0.0.1",
        "jdbc:postgresql://127.0.0.1:1/a/b?password=hunter2"
      })
  void mistypedUrlIsRefusedAndItsPasswordIsNotLogged(String url) {
    ByteArrayOutputStream logged = new ByteArrayOutputStream();
    StreamHandler handler = new StreamHandler(logged, new SimpleFormatter());
    Logger driver = Logger.getLogger("org.postgresql");
    driver.addHandler(handler);
    try {
      assertThatThrownBy(() -> PostgresLedger.builder(url).start())
          .hasMessageContaining("not of the form")
          .hasMessageNotContaining("hunter2");
    } finally {
      driver.removeHandler(handler);
      handler.close();
    }

    assertThat(logged.toString(StandardCharsets.UTF_8)).doesNotContain("hunter2");
  }

  @ParameterizedTest
  @CsvSource({"20s, 20s", "1h, 1min"})
  void sessionsOwnTimeLimitIsLoweredAndNeverRaised(String own, String inHandler) {
    String limit =
        database.queryString(
            "SELECT max(name) FROM pg_settings WHERE name IN (?, ?)",
            "statement_timeout",
            "transaction_timeout");
    try (TestBank bank =
        TestBank.on(database)
            .pool(pool -> pool.setConnectionInitSql("SET " + limit + " = '" + own + "'"))
            .start()) {
      bank.onTransfer =
          (request, call) -> {
            bank.execute("INSERT INTO debit (memo) VALUES (current_setting('" + limit + "'))");
            TestBank.answer(call, TransferResponse.getDefaultInstance());
          };

      bank.transfer("k").join();
    }

    assertThat(
            database.queryLong(
                "SELECT count(*) FROM debit WHERE memo::interval <= ?::interval", inHandler))
        .isOne();
  }

  @Test
  void schemaMayHaveAnyPlainNameAndNoOther() {
    try (TestBank bank = TestBank.on(database).ledger(ledger -> ledger.schema("User")).start()) {
      assertThat(bank.transfer("k").join().verdict()).isEqualTo("OK");
    }

    assertThat(database.queryLong("SELECT count(*) FROM \"user\".operation")).isOne();
    assertThatThrownBy(() -> PostgresLedger.builder(database.url()).schema("a\"; DROP TABLE debit"))
        .isInstanceOf(IllegalArgumentException.class);
  }
}
