package dev.opledger.it.support;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import org.junit.jupiter.api.Test;

/** The fault tests mean something only if their databases are durable and really replicate. */
class TestClusterTest {
  @Test
  void sharedDatabasesAreDurableAndApart() {
    try (TestDatabase one = TestDatabase.create();
        TestDatabase other = TestDatabase.create()) {
      one.execute("CREATE TABLE t (n int)");

      assertThat(one.queryString("SHOW fsync")).isEqualTo("on");
      assertThat(one.queryString("SHOW synchronous_commit")).isEqualTo("on");
      assertThat(other.queryString("SELECT to_regclass('t')")).isNull();
    }
  }

  @Test
  void commitsSurviveACrashAndAFailover() {
    try (TestCluster primary = TestCluster.create()) {
      TestDatabase database = primary.createDatabase();
      database.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
      primary.stopImmediately();
      assertThatThrownBy(() -> database.execute("SELECT 1")).hasMessageContaining("refused");
      primary.start();

      try (TestCluster standby = primary.standby()) {
        primary.set("synchronous_standby_names", TestCluster.STANDBY_NAME);
        await()
            .until(
                () -> database.queryString("SELECT sync_state FROM pg_stat_replication"),
                "sync"::equals);
        database.execute("INSERT INTO t VALUES (?)", 2);
        primary.stopImmediately();
        standby.promote();

        TestDatabase promoted = database.atPort(standby.port());
        promoted.execute("INSERT INTO t VALUES (3)");
        assertThat(promoted.queryStrings("SELECT n FROM t ORDER BY n"))
            .containsExactly("1", "2", "3");
      }
    }
  }
}
