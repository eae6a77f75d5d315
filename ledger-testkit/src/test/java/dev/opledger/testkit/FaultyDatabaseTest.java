package dev.opledger.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The application runs as a role that is no superuser, with the ledger in a schema of its own. */
class FaultyDatabaseTest {
  private static final String ROLE = "kit_shop";
  private static final String PASSWORD = "p@ss word&";

  private static TestDatabase postgres;
  private static FaultyDatabase database;
  private static HikariDataSource pool;
  private static PostgresLedger ledger;

  @BeforeAll
  static void start() {
    postgres = TestDatabase.create();
    postgres.execute(
        """
        CREATE ROLE %1$s LOGIN PASSWORD '%2$s';
        GRANT CREATE ON DATABASE %3$s TO %1$s;
        CREATE TABLE orders (note text);
        GRANT ALL ON orders TO %1$s
        """
            .formatted(ROLE, PASSWORD, postgres.name()));
    database = FaultyDatabase.inFrontOf(bareUrl(), ROLE, PASSWORD);
    pool = poolOn(database);
    ledger = ledgerOn(pool);
  }

  @AfterAll
  static void stop() {
    ledger.close();
    pool.close();
    database.close();
    postgres.close();
  }

  @Test
  void aHandlerThatWritesInTheAttemptsTransactionPasses() {
    List<Result> results = new ArrayList<>();

    database.assertOnce(
        key -> {
          results.add(placeOrder(ledger, ledger.dataSource(), key));
          return results.get(results.size() - 1);
        },
        key -> countOrders(key));

    assertThat(results).filteredOn(Result.Retry.class::isInstance).hasSize(2);
  }

  @Test
  void aHandlerThatWritesThroughThePoolIsCaught() {
    assertThatThrownBy(
            () ->
                database.assertOnce(key -> placeOrder(ledger, pool, key), key -> countOrders(key)))
        .isInstanceOf(AssertionError.class)
        .hasMessageContaining("After COMMIT_NOT_LANDED and a retry, effect 1 happened 2 times");
  }

  @Test
  void anOutsideCallIsCaughtUnlessItIsAStep() {
    List<String> charges = new CopyOnWriteArrayList<>();
    FaultyDatabase.Count charged = key -> charges.stream().filter(key::equals).count();
    Function<String, Ledger.Block> charge =
        key ->
            attempt -> {
              charges.add(key);
              return new byte[0];
            };

    database.assertOnce(
        key ->
            ledger.runOnce(
                command(key), attempt -> attempt.step("charge", "10 EUR", charge.apply(key))),
        charged);
    assertThatThrownBy(
            () ->
                database.assertOnce(
                    key -> ledger.runOnce(command(key), charge.apply(key)), key -> 1, charged))
        .hasMessageContaining("effect 2 happened 2 times");
  }

  @Test
  void anEffectThatNeverHappensIsCaught() {
    assertThatThrownBy(
            () ->
                database.assertOnce(
                    key -> ledger.runOnce(command(key), attempt -> new byte[0]),
                    key -> countOrders(key)))
        .hasMessageContaining("happened 0 times");
  }

  @ParameterizedTest
  @CsvSource({
    "COMMIT_LANDED, 1, COMMITTED, ",
    "COMMIT_NOT_LANDED, 0, RELEASED, ",
    "OWNER_LOST, 0, RELEASED, test kit"
  })
  void eachFaultDoesWhatItSaysToOneCommit(Fault fault, int orders, String state, String actor) {
    String key = "one-" + fault;
    CompletableFuture<Fault> struck = database.failNextCommit(fault);

    Result first = placeOrder(ledger, ledger.dataSource(), key);

    assertThat(struck).isCompletedWithValue(fault);
    assertThat(first).isInstanceOf(orders == 1 ? Result.Applied.class : Result.Retry.class);
    assertThat(countOrders(key)).isEqualTo(orders);
    assertThat(
            postgres.queryRows(
                "SELECT state, actor FROM keys.operation WHERE key_hash = sha256(?)",
                (Object) key.getBytes(UTF_8)))
        .singleElement()
        .satisfies(row -> assertThat(row.values()).containsExactly(state, actor));
    assertThat(placeOrder(ledger, ledger.dataSource(), key)).isInstanceOf(Result.Applied.class);
    assertThat(countOrders(key)).isEqualTo(1);
  }

  @Test
  void aWithdrawnFaultDoesNotStrike() {
    database.failNextCommit(Fault.COMMIT_NOT_LANDED).cancel(false);

    assertThat(placeOrder(ledger, ledger.dataSource(), "spared"))
        .isInstanceOf(Result.Applied.class);
  }

  @Test
  void aRequestThatMeetsNoFaultDoesNotPass() {
    assertThatThrownBy(
            () ->
                database.assertOnce(
                    key -> placeOrder(ledger, ledger.dataSource(), "another-" + key), key -> 1))
        .hasMessageContaining("no commit for its key came by");
  }

  @Test
  void aRequestThatAlwaysFailsIsReportedWithItsCause() {
    IOException refused = new IOException("not logged in");

    assertThatThrownBy(
            () ->
                database.assertOnce(
                    key -> {
                      throw refused;
                    },
                    key -> 1))
        .hasMessageContaining("fails before its commit")
        .hasCause(refused);
  }

  @Test
  void missingCredentialsAreNamed() {
    try (FaultyDatabase anonymous = FaultyDatabase.inFrontOf(bareUrl());
        HikariDataSource itsPool = poolOn(anonymous);
        PostgresLedger other = ledgerOn(itsPool)) {
      assertThatThrownBy(
              () ->
                  anonymous.assertOnce(
                      key -> placeOrder(other, other.dataSource(), key), key -> countOrders(key)))
          .hasMessageContaining("OWNER_LOST could not be brought about")
          .hasMessageContaining("credentials");
    }
  }

  @Test
  void aLibpqUrlKeepsItsCredentials() throws SQLException {
    String url =
        " postgres://%s:p%%40ss%%20word%%26@%s:%d/%s\r\n"
            .formatted(ROLE, postgres.host(), postgres.port(), postgres.name());

    try (FaultyDatabase other = FaultyDatabase.inFrontOf(url);
        Connection connection = DriverManager.getConnection(other.jdbcUrl())) {
      assertThat(other.jdbcUrl()).doesNotContain(":" + postgres.port() + "/");
      assertThat(connection.getMetaData().getUserName()).isEqualTo(ROLE);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "jdbc:postgresql://%s/shop?sslmode=require | requires TLS",
        "jdbc:postgresql://%s/shop?ssl=true | requires TLS",
        "jdbc:postgresql://%1$s,%1$s/shop | several hosts",
        "jdbc:tc:postgresql://%s/shop | not a PostgreSQL URL"
      })
  void aUrlThatCannotWorkIsRefusedWithItsCause(String url, String cause) {
    assertThatThrownBy(
            () -> FaultyDatabase.inFrontOf(url.formatted(postgres.host() + ":" + postgres.port())))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining(cause);
  }

  private static String bareUrl() {
    return postgres.url().replaceFirst("\\?.*", "");
  }

  private static HikariDataSource poolOn(FaultyDatabase database) {
    HikariDataSource pool = new HikariDataSource();
    pool.setJdbcUrl(database.jdbcUrl());
    pool.setUsername(ROLE);
    pool.setPassword(PASSWORD);
    pool.setMaximumPoolSize(2);
    return pool;
  }

  private static PostgresLedger ledgerOn(HikariDataSource pool) {
    return PostgresLedger.builder(pool.getJdbcUrl())
        .credentials(ROLE, PASSWORD)
        .schema("keys")
        .databaseTimeout(Duration.ofSeconds(50))
        .lease(Duration.ofHours(1))
        .transactions(pool)
        .start();
  }

  private static Command command(String key) {
    return Command.of(Effect.TRANSACTIONAL, "test", "shop.Shop/PlaceOrder", key, null);
  }

  private static Result placeOrder(Ledger ledger, DataSource source, String key) {
    return ledger.runOnce(
        command(key),
        attempt -> {
          try (Connection connection = source.getConnection();
              PreparedStatement insert =
                  connection.prepareStatement("INSERT INTO orders VALUES (?)")) {
            insert.setString(1, key);
            insert.execute();
          }
          return new byte[0];
        });
  }

  private static long countOrders(String key) {
    return postgres.queryLong("SELECT count(*) FROM orders WHERE note = ?", key);
  }
}
