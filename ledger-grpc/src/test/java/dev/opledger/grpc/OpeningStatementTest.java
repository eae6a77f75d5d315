package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.demo.v1.TransferResponse;
import java.io.StringReader;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** However a handler begins, its first statement works as in plain JDBC, under the time limit. */
class OpeningStatementTest extends SharedBank {
  private static final String INSERT =
      """
      INSERT INTO debit (memo) VALUES (? || ' limited: ' || (coalesce(
        current_setting('transaction_timeout', true), current_setting('statement_timeout')) <> '0'))
      """;

  interface Opening {
    void on(Connection connection) throws SQLException;
  }

  static List<Named<Opening>> openings() {
    return List.of(
        Named.of("executeUpdate", c -> assertThat(insert(c, "").executeUpdate()).isOne()),
        Named.of("executeLargeUpdate", c -> assertThat(insert(c, "").executeLargeUpdate()).isOne()),
        Named.of("executeQuery", c -> assertOneRow(insert(c, "RETURNING id").executeQuery())),
        Named.of(
            "execute, with a count",
            c -> {
              PreparedStatement insert = insert(c, "-- a comment at the end");
              assertThat(insert.execute()).isFalse();
              assertThat(insert.getUpdateCount()).isOne();
              assertThat(insert.getMoreResults()).isFalse();
              assertThat(insert.getUpdateCount()).isEqualTo(-1);
            }),
        Named.of(
            "execute, with rows",
            c -> {
              PreparedStatement insert = insert(c, "RETURNING id");
              assertThat(insert.execute()).isTrue();
              assertOneRow(insert.getResultSet());
            }),
        Named.of(
            "a batch",
            c -> {
              PreparedStatement insert = insert(c, "");
              insert.addBatch();
              assertThat(insert.executeBatch()).containsExactly(1);
            }),
        Named.of(
            "a stream",
            c -> {
              PreparedStatement insert = c.prepareStatement(INSERT);
              insert.setCharacterStream(1, new StringReader("rent"));
              assertThat(insert.executeUpdate()).isOne();
            }),
        Named.of(
            "generated keys",
            c -> {
              PreparedStatement insert =
                  c.prepareStatement(INSERT, Statement.RETURN_GENERATED_KEYS);
              insert.setString(1, "rent");
              assertThat(insert.executeUpdate()).isOne();
              assertOneRow(insert.getGeneratedKeys());
            }),
        Named.of(
            "a row limit",
            c -> {
              PreparedStatement many = c.prepareStatement("SELECT generate_series(1, 5)");
              many.setMaxRows(1);
              assertOneRow(many.executeQuery());
              insert(c, "").executeUpdate();
            }),
        Named.of(
            "a second execution",
            c -> {
              PreparedStatement select = c.prepareStatement("SELECT WHERE ? = 2");
              select.setInt(1, 1);
              assertThat(select.executeQuery().next()).isFalse();
              select.setInt(1, 2);
              assertThat(select.execute()).isTrue();
              assertOneRow(select.getResultSet());
              insert(c, "").executeUpdate();
            }),
        Named.of(
            "a statement prepared first and never run",
            c -> {
              c.prepareStatement("SELECT").close();
              insert(c, "").executeUpdate();
            }),
        Named.of(
            "a missing parameter",
            c -> {
              assertThatThrownBy(c.prepareStatement(INSERT)::executeUpdate)
                  .hasMessageContaining("parameter 1");
              insert(c, "").executeUpdate();
            }),
        Named.of(
            "a savepoint that is rolled back to",
            c -> {
              PreparedStatement select = c.prepareStatement("SELECT");
              Savepoint start = c.setSavepoint();
              select.execute();
              c.rollback(start);
              insert(c, "").executeUpdate();
            }),
        Named.of(
            "a plain statement", c -> c.createStatement().execute(INSERT.replace("?", "'rent'"))));
  }

  @ParameterizedTest
  @MethodSource("openings")
  void firstStatementRunsOnceUnderTheTimeLimit(Opening opening) {
    assertThat(verdictOf(opening)).isEqualTo("OK");

    assertThat(database.queryStrings("SELECT memo FROM debit"))
        .containsExactly("rent limited: true");
  }

  @Test
  void failedFirstStatementKeepsItsOwnErrorAndLeavesMetadataReadable() {
    String verdict =
        verdictOf(
            c -> {
              assertThatThrownBy(c.prepareStatement("SELECT 1 / 0")::execute)
                  .extracting(thrown -> ((SQLException) thrown).getSQLState())
                  .isEqualTo("22012");
              assertThat(c.getMetaData().getDatabaseProductName()).isEqualTo("PostgreSQL");
            });

    assertThat(verdict).isEqualTo("NOT_APPLIED");
  }

  private String verdictOf(Opening opening) {
    CompletableFuture<Boolean> checked = new CompletableFuture<>();
    bank.onTransfer =
        (request, call) -> {
          try (Connection connection = bank.connection()) {
            opening.on(connection);
            checked.complete(true);
          } catch (SQLException | AssertionError e) {
            checked.completeExceptionally(e);
          }
          TestBank.answer(call, TransferResponse.getDefaultInstance());
        };
    String verdict = bank.transfer(key).join().verdict();
    assertThat(checked.getNow(false)).isTrue();
    return verdict;
  }

  private static PreparedStatement insert(Connection connection, String suffix)
      throws SQLException {
    PreparedStatement insert = connection.prepareStatement(INSERT + suffix);
    insert.setString(1, "rent");
    return insert;
  }

  private static void assertOneRow(ResultSet rows) throws SQLException {
    assertThat(List.of(rows.next(), rows.next())).containsExactly(true, false);
  }
}
