package dev.opledger.harness.bench;

import com.google.common.hash.Hashing;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import com.google.protobuf.Parser;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Arrays;
import javax.sql.DataSource;

/**
 * Idempotency as a careful team writes it by itself: one prepared statement each for the claim, the
 * read on conflict and the outcome. It pays for no expiry index, lease or recovery. Thread-safe.
 */
final class Textbook {
  static final String DDL =
      """
      CREATE SCHEMA IF NOT EXISTS textbook;
      CREATE TABLE IF NOT EXISTS textbook.idempotency (
        key text NOT NULL, caller text NOT NULL, method text NOT NULL,
        request_hash bytea NOT NULL, response bytea,
        create_time timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (key, caller, method))
      """;

  private static final String CLAIM =
      """
      INSERT INTO textbook.idempotency (request_hash, key, caller, method) VALUES (?, ?, ?, ?)
      ON CONFLICT DO NOTHING
      """;
  private static final String READ =
      """
      SELECT request_hash, response FROM textbook.idempotency
      WHERE key = ? AND caller = ? AND method = ?
      """;
  private static final String COMPLETE =
      "UPDATE textbook.idempotency SET response = ? WHERE key = ? AND caller = ? AND method = ?";
  private static final String INSERT_OUTCOME =
      """
      INSERT INTO floor.idempotency (request_hash, response, key, caller, method)
      VALUES (?, ?, ?, ?, ?);COMMIT
      """;

  private final DataSource pool;
  private final Teller teller;

  Textbook(DataSource pool, Teller teller) {
    this.pool = pool;
    this.teller = teller;
  }

  /** The claim commits by itself; the outcome commits with the transfer. */
  TransferResponse transfer(TransferRequest request) throws SQLException {
    Entry entry = new Entry(BankGrpc.getTransferMethod(), request);
    try (Connection connection = pool.getConnection()) {
      if (!entry.claim(connection)) {
        return entry.replay(connection, TransferResponse.parser());
      }
      connection.setAutoCommit(false);
      TransferResponse response = teller.transfer(connection, request);
      entry.complete(connection, response);
      connection.commit();
      return response;
    }
  }

  /** No connection is held while the outside system is called. */
  PayoutResponse payout(PayoutRequest request) throws SQLException {
    Entry entry = new Entry(BankGrpc.getPayoutMethod(), request);
    try (Connection connection = pool.getConnection()) {
      if (!entry.claim(connection)) {
        return entry.replay(connection, PayoutResponse.parser());
      }
    }
    PayoutResponse response = teller.payout(request);
    try (Connection connection = pool.getConnection()) {
      entry.complete(connection, response);
    }
    return response;
  }

  /** All that the contender {@code floor} does, in a table like this one. */
  static void insertOutcomeAndCommit(
      Connection connection, TransferRequest request, TransferResponse response)
      throws SQLException {
    Entry entry = new Entry(BankGrpc.getTransferMethod(), request);
    try (PreparedStatement statement = connection.prepareStatement(INSERT_OUTCOME)) {
      statement.setBytes(1, entry.requestHash);
      statement.setBytes(2, response.toByteArray());
      entry.identify(statement, 3);
      statement.execute();
    }
  }

  /** The current call's row. */
  static final class Entry {
    private final String key;
    private final String method;
    private final byte[] requestHash;

    Entry(MethodDescriptor<?, ?> method, Message request) {
      this(Endpoint.HEADER.get(), method.getFullMethodName(), request.toByteArray());
    }

    Entry(String key, String method, byte[] request) {
      this.key = key;
      this.method = method;
      this.requestHash = Hashing.sha256().hashBytes(request).asBytes();
    }

    boolean claim(Connection connection) throws SQLException {
      return write(connection, CLAIM, requestHash) == 1;
    }

    void complete(Connection connection, Message response) throws SQLException {
      complete(connection, response.toByteArray());
    }

    void complete(Connection connection, byte[] response) throws SQLException {
      write(connection, COMPLETE, response);
    }

    <R> R replay(Connection connection, Parser<R> parser) throws SQLException {
      try {
        return parser.parseFrom(storedResponse(connection));
      } catch (InvalidProtocolBufferException e) {
        throw new IllegalStateException(e);
      }
    }

    byte[] storedResponse(Connection connection) throws SQLException {
      try (PreparedStatement read = connection.prepareStatement(READ)) {
        identify(read, 1);
        try (ResultSet row = read.executeQuery()) {
          row.next();
          if (!Arrays.equals(row.getBytes(1), requestHash)) {
            throw Status.INVALID_ARGUMENT.withDescription("key reused").asRuntimeException();
          }
          byte[] response = row.getBytes(2);
          if (response == null) {
            throw Status.ABORTED.withDescription("in progress").asRuntimeException();
          }
          return response;
        }
      }
    }

    private int write(Connection connection, String sql, byte[] value) throws SQLException {
      try (PreparedStatement statement = connection.prepareStatement(sql)) {
        statement.setBytes(1, value);
        identify(statement, 2);
        return statement.executeUpdate();
      }
    }

    private void identify(PreparedStatement statement, int first) throws SQLException {
      statement.setString(first, key);
      statement.setString(first + 1, "single");
      statement.setString(first + 2, method);
    }
  }
}
