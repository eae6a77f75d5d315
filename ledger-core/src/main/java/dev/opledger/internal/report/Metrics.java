package dev.opledger.internal.report;

import dev.opledger.Effect;
import dev.opledger.internal.model.State;

/** What the ledger counts. Methods are called from any thread, and must not block. */
public interface Metrics {
  Metrics NONE = new Metrics() {};

  /** A keyed call was answered: {@code executed}, {@code replayed}, or a reason in lower case. */
  default void call(String method, String result) {}

  /** A keyed call was answered or cancelled, this long after it was admitted. */
  default void callTook(String method, long nanos) {}

  /** A handler, which for the proxy is the upstream, ended this long after its claim. */
  default void handlerTook(String method, long nanos) {}

  /** One of the ledger's own round trips to the database ended. */
  default void roundTrip(String kind, long nanos) {}

  /** An ambiguous commit turned out {@code applied}, {@code not_applied} or {@code superseded}. */
  default void ambiguousCommit(String settledAs) {}

  /** The sweep moved an abandoned attempt to {@code state}. */
  default void swept(State state) {}

  default void purged(int operations) {}

  /** An owner's late result contradicted a finding. */
  default void contradiction() {}

  /** A transactional handler succeeded without using the attempt's connection. */
  default void unusedTransaction(String method) {}

  /** An upstream answered OK and had not run {@code opledger.complete}. */
  default void uncompletedSuccess(String method, Effect effect) {}

  /** An upstream ran {@code opledger.complete} in a transaction that had written nothing. */
  default void emptyCompletion(String method, Effect effect) {}

  /** A method was paused, for one caller or for all. */
  default void paused(String method) {}

  /** A method is known to exist, which one that a proxy's client names need not. */
  default void exists(String method) {}
}
