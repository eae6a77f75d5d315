package com.example.shop;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import javax.sql.DataSource;
import org.jdbi.v3.core.Jdbi;
import org.springframework.jdbc.core.JdbcTemplate;

/** The shop's table, written in three styles, none of which knows about the ledger. */
interface Orders {
  /** No unique constraint: only the ledger stands between a retry and a second order. */
  String TABLE = "CREATE TABLE orders (id bigserial PRIMARY KEY, item text NOT NULL)";

  String INSERT = "INSERT INTO orders (item) VALUES (?) RETURNING id";

  /** Adds an order and returns its id. */
  long add(String item) throws SQLException;

  static Orders withJdbc(DataSource dataSource) {
    return item -> {
      try (Connection connection = dataSource.getConnection();
          PreparedStatement insert = connection.prepareStatement(INSERT)) {
        insert.setString(1, item);
        try (ResultSet row = insert.executeQuery()) {
          row.next();
          return row.getLong(1);
        }
      }
    };
  }

  static Orders withJdbi(DataSource dataSource) {
    Jdbi jdbi = Jdbi.create(dataSource);
    return item ->
        jdbi.inTransaction(handle -> handle.select(INSERT, item).mapTo(long.class).one());
  }

  static Orders withJdbcTemplate(DataSource dataSource) {
    JdbcTemplate template = new JdbcTemplate(dataSource);
    return item -> template.queryForObject(INSERT, Long.class, item);
  }
}
