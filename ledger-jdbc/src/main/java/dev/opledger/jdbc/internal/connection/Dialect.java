package dev.opledger.jdbc.internal.connection;

import java.util.List;
import java.util.function.Predicate;
import java.util.function.Supplier;

/**
 * All that the ledger does in one way on {@link OneServer} and in another on {@link Citus}. No
 * other class asks which it is.
 */
public sealed interface Dialect permits OneServer, Citus {
  /** Statements that make these settings wherever the transaction runs, and take no snapshot. */
  List<String> set(List<Setting> settings);

  /** The same at less cost, where a snapshot does no harm. */
  List<String> setCheaply(List<Setting> settings);

  /** Whether a batch of this size is better inserted from rows of values than from arrays. */
  boolean prefersValues(int rows);

  /**
   * Divides a batch into the groups that can each be one statement.
   *
   * @param locksOthers whether an item has the statement lock a row that it only selects
   */
  <T> List<List<T>> divide(List<T> batch, Predicate<T> locksOthers);

  /**
   * Divides keys into the groups that a statement may lock together. An empty group stands for all
   * keys, and spares {@code keys} the question.
   */
  List<byte[][]> shards(Supplier<List<byte[]>> keys, Database database);

  /** Whether some operations can be out of reach while leases are being renewed. */
  boolean hasPartialOutages();

  /** Puts statements into one of the ledger's own transactions, with the settings of the first. */
  Request request(List<KeyedStatement> statements, Lane lane);

  /**
   * A whole transaction, from BEGIN to COMMIT.
   *
   * @param skippedResults how many results come before those of the statements
   */
  record Request(String sql, int skippedResults, List<Object> parameters) {}
}
