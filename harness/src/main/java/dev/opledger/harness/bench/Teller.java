package dev.opledger.harness.bench;

import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.TestDatabase;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.springframework.jdbc.core.simple.JdbcClient;

/** The two handlers that every contender shares, and the audit of their effects. */
final class Teller {
  /** So many that two running transfers rarely meet on a row. */
  static final int ACCOUNTS = 100_000;

  static final String ACCOUNT_PREFIX = "account-";

  private final JdbcClient books;
  private final Tally.Counter payouts = new Tally.Counter();
  private long auditedId;

  /** Opens the accounts, in the demo's tables if it has made them. */
  Teller(TestDatabase database) {
    this.books =
        JdbcClient.create(
            database.pool(
                config -> {
                  config.setMaximumPoolSize(1);
                  config.addDataSourceProperty("prepareThreshold", "0");
                }));
    database.execute(
        """
        CREATE SCHEMA IF NOT EXISTS bank;
        CREATE TABLE IF NOT EXISTS bank.account (name text PRIMARY KEY, balance bigint NOT NULL);
        CREATE TABLE IF NOT EXISTS bank.transfer (
          id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
          from_account text NOT NULL, to_account text NOT NULL,
          amount bigint NOT NULL, memo text NOT NULL);
        ALTER TABLE bank.account SET (fillfactor = 80)
        """);
    database.execute(
        "INSERT INTO bank.account SELECT ? || n, 1000000000 FROM generate_series(0, ? - 1) n",
        ACCOUNT_PREFIX,
        ACCOUNTS);
    database.execute("VACUUM ANALYZE bank.account");
  }

  /** Two updates and an insert, in the caller's transaction. Thread-safe. */
  TransferResponse transfer(Connection connection, TransferRequest request) throws SQLException {
    long fromBalance;
    // Rows are locked in name order, so that transfers cannot deadlock.
    if (request.getFrom().compareTo(request.getTo()) < 0) {
      fromBalance = add(connection, request.getFrom(), -request.getAmount());
      add(connection, request.getTo(), request.getAmount());
    } else {
      add(connection, request.getTo(), request.getAmount());
      fromBalance = add(connection, request.getFrom(), -request.getAmount());
    }
    try (PreparedStatement insert =
        connection.prepareStatement(
            """
            INSERT INTO bank.transfer (from_account, to_account, amount, memo)
            VALUES (?, ?, ?, ?) RETURNING id
            """)) {
      insert.setString(1, request.getFrom());
      insert.setString(2, request.getTo());
      insert.setLong(3, request.getAmount());
      insert.setString(4, request.getMemo());
      return TransferResponse.newBuilder()
          .setTransferId(number(insert))
          .setFromBalance(fromBalance)
          .build();
    }
  }

  /** Does nothing but count that it ran. Thread-safe. */
  PayoutResponse payout(PayoutRequest request) {
    payouts.add(request.getMemo());
    return PayoutResponse.newBuilder().setPayoutId(request.getMemo()).build();
  }

  /** Throws unless the effects since the last audit are those keys. No call may be running. */
  void audit(Tally keys) {
    Tally transfers =
        books
            .sql(
                "SELECT count(*), max(id), "
                    + Tally.CHECKSUM_SQL
                    + " FROM bank.transfer WHERE id > ?")
            .param(auditedId)
            .query(
                (row, number) -> {
                  auditedId = Math.max(auditedId, row.getLong(2));
                  return new Tally(row.getLong(1), row.getLong(3));
                })
            .single();
    Tally effects = transfers.plus(payouts.take());
    if (!effects.equals(keys)) {
      throw new IllegalStateException("the effects are " + effects + " but the keys " + keys);
    }
  }

  private static long add(Connection connection, String name, long amount) throws SQLException {
    try (PreparedStatement update =
        connection.prepareStatement(
            "UPDATE bank.account SET balance = balance + ? WHERE name = ? RETURNING balance")) {
      update.setLong(1, amount);
      update.setString(2, name);
      return number(update);
    }
  }

  private static long number(PreparedStatement statement) throws SQLException {
    try (ResultSet row = statement.executeQuery()) {
      row.next();
      return row.getLong(1);
    }
  }
}
