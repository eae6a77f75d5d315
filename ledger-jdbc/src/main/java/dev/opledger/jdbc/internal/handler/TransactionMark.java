package dev.opledger.jdbc.internal.handler;

import dev.opledger.jdbc.internal.connection.Failures;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.TransactionState;

/**
 * Tells the transaction that an attempt began from any later one on its connection, so that a
 * commit or rollback that gets past the guard is noticed. Thread-safe.
 *
 * <p>The mark is a local setting, which lasts exactly as long as its transaction. It turns {@code
 * default_transaction_read_only} round. That setting does nothing to a transaction that has begun,
 * and the server tells the driver of each change to it. So looking for the mark costs no round
 * trip, and works when the connection is lost or must be cut. Where nothing is told, as before
 * PostgreSQL 14, only a connection with no transaction is noticed, and {@link #CONDITION} stops an
 * outcome in a later one.
 *
 * <p>A failed statement takes the mark away too. That is innocent if the mark was there when the
 * statement started, which is why the guard looks before and after each call.
 */
final class TransactionMark {
  static final String SETTING = "default_transaction_read_only";
  static final String ENDED = "the handler ended the transaction that the ledger began";

  /**
   * An SQL condition on {@link #value} that is true in the marked transaction, and an error in any
   * other. Plain SQL cannot raise one, so a cast fails.
   */
  static final String CONDITION =
      "CASE current_setting('%s') WHEN ? THEN 'true' ELSE '%s' END::boolean"
          .formatted(SETTING, ENDED);

  private static final String FAILED_CAST = "22P02";

  /** It only ever moves down this list. */
  private enum State {
    /** The handler has not reached the server. */
    NOT_PLACED,
    PLACED,
    /** If the transaction is found to have failed, it is taken for the marked one. */
    MAY_HAVE_FAILED,
    /** The marked transaction is over, and the ledger did not end it. */
    ESCAPED
  }

  final String value;

  private final BaseConnection driver;
  private volatile State state = State.NOT_PLACED;
  private boolean reported;

  TransactionMark(BaseConnection driver) {
    this.driver = driver;
    this.value = "on".equals(driver.getParameterStatus(SETTING)) ? "off" : "on";
  }

  /** The server has given {@link #SETTING} this mark's {@link #value}. */
  synchronized void placed() {
    if (state == State.NOT_PLACED) {
      reported = value.equals(driver.getParameterStatus(SETTING));
      state = reported ? State.PLACED : State.MAY_HAVE_FAILED;
    }
  }

  boolean isPlaced() {
    return state != State.NOT_PLACED;
  }

  /** The handler has an object, such as a {@code Blob}, that reaches the server unguarded. */
  synchronized void allowUnseenFailures() {
    if (state == State.PLACED) {
      state = State.MAY_HAVE_FAILED;
    }
  }

  /**
   * Looks for the mark, while no guarded call is running.
   *
   * @param afterCall whether such a call has just returned
   */
  synchronized void check(boolean afterCall) {
    if (state == State.NOT_PLACED || state == State.ESCAPED || isPresent()) {
      return;
    }
    boolean innocent =
        (afterCall || state == State.MAY_HAVE_FAILED)
            && driver.getTransactionState() == TransactionState.FAILED;
    state = innocent ? State.MAY_HAVE_FAILED : State.ESCAPED;
  }

  /**
   * Notes a commit that failed on {@link #CONDITION}. The server's error quotes the cast's text.
   */
  synchronized void check(Exception commitFailure) {
    if (FAILED_CAST.equals(Failures.stateOf(commitFailure))
        && String.valueOf(commitFailure.getMessage()).contains(ENDED)) {
      state = State.ESCAPED;
    }
  }

  boolean hasEscaped() {
    return state == State.ESCAPED;
  }

  private boolean isPresent() {
    return reported
        ? value.equals(driver.getParameterStatus(SETTING))
        : driver.getTransactionState() == TransactionState.OPEN;
  }
}
