package dev.opledger.server.demo;

import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import io.grpc.Status;
import io.grpc.StatusException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import javax.sql.DataSource;

/** The bank's tables. Plain JDBC that knows nothing of keys or retries. Thread-safe. */
public final class Accounts {
  private static final String NUMERIC_VALUE_OUT_OF_RANGE = "22003";

  private final DataSource pool;
  private final DataSource transactional;

  /** Reads go to {@code pool}; transfers go to the ledger's {@code transactional} source. */
  public Accounts(DataSource pool, DataSource transactional) {
    this.pool = pool;
    this.transactional = transactional;
  }

  /** Creates the tables and the two accounts unless they exist. Instances may race to do so. */
  public void createIfMissing() throws SQLException {
    try (Connection connection = pool.getConnection();
        Statement statement = connection.createStatement()) {
      statement.execute(
          """
          DO $$ BEGIN
            PERFORM pg_advisory_xact_lock(hashtext('opledger demo bank'));
            IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'bank' AND tablename = 'account') THEN
              CREATE SCHEMA IF NOT EXISTS bank;
              CREATE TABLE bank.account (name text PRIMARY KEY, balance bigint NOT NULL);
              CREATE TABLE bank.transfer (
                id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                from_account text NOT NULL,
                to_account   text NOT NULL,
                amount       bigint NOT NULL,
                memo         text NOT NULL,
                labels       jsonb NOT NULL,
                created_at   timestamptz NOT NULL DEFAULT now()
              );
              INSERT INTO bank.account VALUES ('alice', 1000000), ('bob', 1000000);
            END IF;
          END $$
          """);
    }
  }

  long balance(String name) throws SQLException, StatusException {
    try (Connection connection = pool.getConnection();
        PreparedStatement select =
            connection.prepareStatement("SELECT balance FROM bank.account WHERE name = ?")) {
      select.setString(1, name);
      return balanceOf(select);
    }
  }

  /** Moves the money. The ledger rolls back whatever a refusal leaves half done. */
  TransferResponse transfer(TransferRequest request) throws SQLException, StatusException {
    try (Connection connection = transactional.getConnection()) {
      // Rows are locked in name order, so transfers in opposite directions cannot deadlock.
      long fromBalance;
      if (request.getFrom().compareTo(request.getTo()) < 0) {
        fromBalance = add(connection, request.getFrom(), -request.getAmount());
        add(connection, request.getTo(), request.getAmount());
      } else {
        add(connection, request.getTo(), request.getAmount());
        fromBalance = add(connection, request.getFrom(), -request.getAmount());
      }
      if (fromBalance < 0) {
        throw tooLittleMoney();
      }
      return TransferResponse.newBuilder()
          .setTransferId(insertTransfer(connection, request))
          .setFromBalance(fromBalance)
          .build();
    } catch (SQLException e) {
      if (NUMERIC_VALUE_OUT_OF_RANGE.equals(e.getSQLState())) {
        throw tooLittleMoney();
      }
      throw e;
    }
  }

  private static long add(Connection connection, String name, long amount)
      throws SQLException, StatusException {
    try (PreparedStatement update =
        connection.prepareStatement(
            "UPDATE bank.account SET balance = balance + ? WHERE name = ? RETURNING balance")) {
      update.setLong(1, amount);
      update.setString(2, name);
      return balanceOf(update);
    }
  }

  private static long balanceOf(PreparedStatement statement) throws SQLException, StatusException {
    try (ResultSet row = statement.executeQuery()) {
      if (!row.next()) {
        throw Status.NOT_FOUND.withDescription("No such account; try alice or bob.").asException();
      }
      return row.getLong(1);
    }
  }

  private static long insertTransfer(Connection connection, TransferRequest request)
      throws SQLException {
    try (PreparedStatement insert =
        connection.prepareStatement(
            """
            INSERT INTO bank.transfer (from_account, to_account, amount, memo, labels)
            VALUES (?, ?, ?, ?, jsonb_object(?::text[], ?::text[])) RETURNING id
            """)) {
      insert.setString(1, request.getFrom());
      insert.setString(2, request.getTo());
      insert.setLong(3, request.getAmount());
      insert.setString(4, request.getMemo());
      insert.setObject(5, request.getLabelsMap().keySet().toArray(String[]::new));
      insert.setObject(6, request.getLabelsMap().values().toArray(String[]::new));
      try (ResultSet row = insert.executeQuery()) {
        row.next();
        return row.getLong(1);
      }
    }
  }

  private static StatusException tooLittleMoney() {
    return Status.FAILED_PRECONDITION
        .withDescription("The account holds too little money.")
        .asException();
  }
}
