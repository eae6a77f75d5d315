package dev.opledger.harness.chaos;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.harness.chaos.library.HttpBank;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.concurrent.atomic.AtomicLong;
import org.postgresql.ds.PGSimpleDataSource;

/**
 * The provider's transactional method: one entry, and {@code opledger.complete} or {@code
 * complete_http}. Thread-safe.
 */
final class CompletingBank implements AutoCloseable {
  /**
   * This payer's entry commits by itself. It follows the completion, which is therefore empty: an
   * entry that came first would be repeated after a crash between the two, and nobody could help
   * it.
   */
  static final String IN_AUTOCOMMIT = "in autocommit";

  private static final String COMPLETE = "SELECT opledger.complete(?, ?)";
  private static final String COMPLETE_HTTP =
      """
      SELECT opledger.complete_http(?, 200, '{"Content-Type": "application/json"}', ?)
      """;

  private final HikariDataSource pool = new HikariDataSource();
  private final AtomicLong ids = new AtomicLong();

  CompletingBank(Databases databases) {
    pool.setDataSource(
        new PGSimpleDataSource() {
          private static final long serialVersionUID = 1;

          @Override
          public Connection getConnection() throws SQLException {
            return databases.primary().connect();
          }
        });
    pool.setMaximumPoolSize(8);
    pool.setMinimumIdle(1);
    pool.setConnectionTimeout(2_000);
    pool.setInitializationFailTimeout(-1);
    pool.setAutoCommit(false);
  }

  TransferResponse transfer(TransferRequest request, String attempt, Key.Transport transport)
      throws SQLException {
    boolean http = transport == Key.Transport.HTTP;
    TransferResponse response =
        TransferResponse.newBuilder().setTransferId(ids.incrementAndGet()).build();
    try (Connection connection = pool.getConnection();
        PreparedStatement write =
            connection.prepareStatement("INSERT INTO bank.entry VALUES (?, ?)");
        PreparedStatement complete = connection.prepareStatement(http ? COMPLETE_HTTP : COMPLETE)) {
      write.setString(1, Long.toString(response.getTransferId()));
      write.setString(2, request.getMemo());
      complete.setString(1, attempt);
      complete.setBytes(
          2, http ? HttpBank.toJson(response).getBytes(UTF_8) : response.toByteArray());
      if (request.getFrom().equals(IN_AUTOCOMMIT)) {
        complete.execute();
        connection.commit();
        write.execute();
      } else {
        write.execute();
        complete.execute();
      }
      connection.commit();
    }
    return response;
  }

  @Override
  public void close() {
    pool.close();
  }
}
