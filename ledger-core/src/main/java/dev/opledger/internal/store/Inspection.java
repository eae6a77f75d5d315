package dev.opledger.internal.store;

import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.State;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * What operators read and write. Methods block, within a bound, and throw {@code LedgerException}
 * if the database cannot be used.
 */
public interface Inspection {
  Optional<Detail> find(OperationId id);

  /** Lists operations newest first, starting after {@code after}. */
  List<Operation> list(Filter filter, @Nullable Position after, int limit);

  Stats stats();

  /**
   * Settles the attempt that {@code operation} shows, if it is still unknown or unfinished: with an
   * outcome, or as {@code RELEASED} without one. Go through {@code Findings}.
   *
   * @return false if the row has changed, if the attempt may still act and the outcome is not a
   *     success, or if there is an outcome and a step is running or unknown
   */
  boolean settle(
      Operation operation,
      @Nullable Outcome outcome,
      String reference,
      String evidence,
      String actor);

  /**
   * Redacts an operation and its steps. One that is not settled loses only its labels and its
   * upstream's error text.
   */
  Redacted redact(Identity identity, String reason, String actor);

  /**
   * Redacts all of a caller's operations. It takes time in proportion to the whole ledger, and what
   * it has done stays done if it fails or is cancelled.
   */
  Redacted redact(Hash caller, String reason, String actor, BooleanSupplier cancelled);

  /**
   * An operation with its outcome and its history, oldest event first.
   *
   * @param openStep one of its steps that is running or unknown, if there is any
   */
  record Detail(
      Operation operation,
      @Nullable Outcome outcome,
      List<Event> history,
      @Nullable Identity openStep) {}

  /** One line of the history. */
  record Event(Instant time, int attempt, State state, String actor, String detail) {}

  /**
   * The parts that are present must all match.
   *
   * @param start the earliest claim time
   * @param end the first claim time that is too late
   * @param unfinished whether only unfinished operations match
   * @param labels those that an operation must have
   */
  record Filter(
      @Nullable Hash keyHash,
      @Nullable Hash caller,
      @Nullable String method,
      @Nullable State state,
      @Nullable Instant start,
      @Nullable Instant end,
      @Nullable OperationId parent,
      boolean unfinished,
      Labels labels) {
    public static final Filter ALL =
        new Filter(null, null, null, null, null, null, null, false, Labels.NONE);
  }

  /** A place in a listing: that of the last operation seen. Times have microsecond precision. */
  record Position(Instant claimTime, Identity identity) {}

  /** The size and age of what is unsettled. An unknown's age counts from its claim. */
  record Stats(
      long inProgress,
      long completionUnknown,
      @Nullable Instant oldestUnknown,
      int liveInstances,
      long unfinished) {}

  /**
   * What a redaction did.
   *
   * @param matched the operations that it found
   * @param changed those that are settled, and were not redacted before
   * @param unsettled those that must be redacted again once they are settled
   */
  record Redacted(long matched, long changed, long unsettled) {
    public static final Redacted NOTHING = new Redacted(0, 0, 0);

    public Redacted plus(Redacted other) {
      return new Redacted(
          matched + other.matched, changed + other.changed, unsettled + other.unsettled);
    }
  }
}
