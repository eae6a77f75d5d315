package dev.opledger.harness.chaos;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.concurrent.atomic.AtomicLong;
import org.postgresql.ds.PGSimpleDataSource;

/** The provider's transactional method: one entry, and {@code opledger.complete}. Thread-safe. */
final class CompletingBank implements AutoCloseable {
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

  TransferResponse transfer(TransferRequest request, String attempt) throws SQLException {
    TransferResponse response =
        TransferResponse.newBuilder().setTransferId(ids.incrementAndGet()).build();
    try (Connection connection = pool.getConnection();
        PreparedStatement write =
            connection.prepareStatement(
                "INSERT INTO bank.entry VALUES (?, ?); SELECT opledger.complete(?, ?)")) {
      write.setString(1, Long.toString(response.getTransferId()));
      write.setString(2, request.getMemo());
      write.setString(3, attempt);
      write.setBytes(4, response.toByteArray());
      write.execute();
      connection.commit();
    }
    return response;
  }

  @Override
  public void close() {
    pool.close();
  }
}
