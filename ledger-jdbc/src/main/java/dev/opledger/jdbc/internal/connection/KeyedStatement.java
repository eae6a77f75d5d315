package dev.opledger.jdbc.internal.connection;

import dev.opledger.jdbc.internal.connection.Database.Query;
import java.util.List;
import java.util.regex.Pattern;

/**
 * A statement, its parameters, and the key hashes of all the rows that it may touch. With no keys
 * it may touch any.
 *
 * <p>In the statement, {@code ${among o}} is a condition on the table {@code o}. On one server it
 * is always true. On Citus it names the keys, so that only their shards are asked. If each table
 * has one and the keys share a shard, Citus hands the whole statement to that worker. Only then can
 * it lock the rows that it selects, or use {@code ctid}.
 */
@SuppressWarnings("ArrayRecordComponent") // It is sent once, and never compared.
public record KeyedStatement(Query query, byte[][] keys, List<Object> parameters) {
  static final Pattern AMONG = Pattern.compile("\\$\\{among (\\w+)}");
}
