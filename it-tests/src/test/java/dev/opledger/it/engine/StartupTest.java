package dev.opledger.it.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.LedgerException;
import dev.opledger.it.support.TestBank;
import dev.opledger.it.support.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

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
        .containsExactly("1");
  }

  @Test
  void newerSchemaIsRefused() {
    PostgresLedger.builder(database.url()).start().close();
    database.execute("INSERT INTO opledger.schema_version (version) VALUES (99)");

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
