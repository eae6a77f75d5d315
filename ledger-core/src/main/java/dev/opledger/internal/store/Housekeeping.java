package dev.opledger.internal.store;

import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Operation;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * The store's background work. Methods block, within a bound, and throw {@code LedgerException} if
 * the database cannot be used.
 */
public interface Housekeeping {
  /** Extends this instance's lease. Never waits for another user's connection. */
  void renewLease();

  void dropLease();

  /** Moves on at most {@code limit} attempts whose lease has lapsed or whose timeout has passed. */
  List<Operation> sweep(int limit);

  /** Adds a row as a claim would and takes it back. No other operation's lock can hold it up. */
  void probe();

  /**
   * Deletes expired operations with their steps: at most {@code limit}, whose outcomes come to at
   * most {@code maxBytes} unless the first alone is larger. An unfinished operation is kept, and so
   * is one with a step that is running or unknown.
   */
  Purged purge(int limit, long maxBytes);

  /** The methods that have unknowns, and for each whether any is due for a question. */
  Map<String, Boolean> methodsWithUnknowns();

  /** The unknowns that are due for a question: those never asked about, then the most overdue. */
  List<Identity> dueForReconciling(String method, int limit);

  /** Takes an unknown if it is still due, hiding it from others for {@code hold}. */
  Optional<Operation> takeForReconciling(Identity identity, Duration hold);

  /** Makes an unknown due again after a pause that doubles from {@code first} up to {@code max}. */
  void postponeReconciling(Operation operation, Duration first, Duration max);

  /**
   * What one batch of the purge did.
   *
   * @param operations how many it deleted, steps included
   * @param more whether another batch would probably find work
   */
  record Purged(int operations, boolean more) {}
}
