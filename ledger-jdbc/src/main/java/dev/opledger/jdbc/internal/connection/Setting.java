package dev.opledger.jdbc.internal.connection;

import java.util.List;

/** One of the server's settings, with its value until the end of a transaction. */
public record Setting(String name, Object value) {
  String asStatement() {
    return "SET LOCAL " + name + " = " + value;
  }

  String asExpression() {
    return expression(name, "'" + value + "'");
  }

  /** An expression that sets {@code name} to what the expression {@code value} gives. */
  static String expression(String name, String value) {
    return "set_config('" + name + "', " + value + ", true)";
  }

  /** One result column costs the server half as much as one for each expression. */
  static String query(List<String> expressions) {
    return "SELECT num_nulls(" + String.join(", ", expressions) + ")";
  }
}
