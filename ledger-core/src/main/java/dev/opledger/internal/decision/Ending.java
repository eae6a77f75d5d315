package dev.opledger.internal.decision;

import dev.opledger.Reason;
import dev.opledger.internal.model.Outcome;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * How a handler ended, in words that suit any transport.
 *
 * @param outcome what would be stored; null unless it is a success or a refusal
 * @param cause fit for a log line: it holds no user's data
 * @param upstreamMessage an upstream's own words about a failure, for operators; otherwise empty
 * @param threw whether it is an exception, which takes the place of any answer
 */
public record Ending(
    Kind kind, @Nullable Outcome outcome, String cause, String upstreamMessage, boolean threw) {

  /** The rows of the table in {@link Plans}. */
  public enum Kind {
    SUCCESS,
    /** A "no" that a retry would get too, such as INVALID_ARGUMENT. */
    FINAL_REFUSAL,
    /** A "no" that a retry may not get, such as ABORTED or UNAUTHENTICATED. */
    TEMPORARY_REFUSAL,
    /** Any other status, or an exception. It says nothing about the effect. */
    FAILURE,
    /** A failure over a conflict that a retry can win, such as a deadlock. */
    CONFLICT,
    /** A failure that is another ledger's word that its own operation has run or may have. */
    PASSED_ON,
    /** A failure that an upstream's library sends by itself, while its handler goes on. */
    CUT_SHORT,
    /** A failure that is declared, or known by its status, to have had no effect. */
    NOT_APPLIED,
    /** No answer came, as at the timeout. The work may be going on. */
    UNANSWERED,
    /** The work provably never began. */
    NEVER_STARTED
  }

  /**
   * What is known of a handler's error besides its status.
   *
   * @param declaredNotApplied its metadata names this very operation as not applied
   * @param passedOn it is another ledger's word that its own operation has run or may have
   * @param notAppliedCode the method's policy lists its status as one with no effect
   */
  public record Signs(boolean declaredNotApplied, boolean passedOn, boolean notAppliedCode) {
    /** Another ledger's answers whose status looks definite although work has run or is running. */
    public static final Set<Reason> UNSETTLING =
        Set.of(Reason.IN_PROGRESS, Reason.COMPLETION_UNKNOWN, Reason.APPLIED_WITHOUT_RESPONSE);
  }

  public static final Ending TIMED_OUT =
      of(Kind.UNANSWERED, "the handler did not end within the ledger's timeout");

  /** A success whose response was read and dropped, for want of memory. */
  public static final Ending RESPONSE_DROPPED =
      new Ending(Kind.SUCCESS, Outcome.success(null), "its response was dropped", "", false);

  /** An ending with no outcome. */
  public static Ending of(Kind kind, String cause) {
    return new Ending(kind, null, cause, "", false);
  }

  public static Ending success(Outcome outcome) {
    return new Ending(Kind.SUCCESS, outcome, "the handler succeeded", "", false);
  }

  public static Ending finalRefusal(Outcome outcome) {
    return new Ending(Kind.FINAL_REFUSAL, outcome, "the handler refused", "", false);
  }

  /** The ending of an exception that stands for no status. */
  public static Ending exception(Throwable thrown) {
    return of(Kind.FAILURE, "the handler threw " + thrown.getClass().getName()).causedBy(thrown);
  }

  /**
   * The ending of a handler that answered with an error.
   *
   * @param byStatus what the status means where no sign says otherwise
   * @param status its name, for the log
   */
  public static Ending error(Kind byStatus, String status, Outcome outcome, Signs signs) {
    String cause = "the handler ended with " + status;
    if (signs.declaredNotApplied()) {
      return of(Kind.NOT_APPLIED, cause + ", declared as not applied");
    }
    if (signs.passedOn()) {
      Kind kind = byStatus == Kind.CUT_SHORT ? byStatus : Kind.PASSED_ON;
      return of(kind, cause + ", passed on from another ledger");
    }
    if (signs.notAppliedCode()) {
      return of(Kind.NOT_APPLIED, cause + ", a not-applied code");
    }
    return new Ending(byStatus, isRefusal(byStatus) ? outcome : null, cause, "", false);
  }

  /** Turns a failure into a conflict, if that is what lies behind it. */
  public Ending causedBy(@Nullable Throwable failure) {
    return kind == Kind.FAILURE && Conflicts.isBehind(failure)
        ? new Ending(Kind.CONFLICT, null, cause + ", over a conflict", upstreamMessage, threw)
        : this;
  }

  public Ending withUpstreamMessage(String message) {
    return new Ending(kind, outcome, cause, message, threw);
  }

  public Ending asThrown() {
    return new Ending(kind, outcome, cause, upstreamMessage, true);
  }

  /** The same exception or answer, taken for another kind, with no outcome. */
  public Ending takenFor(Kind other, String why) {
    return new Ending(other, null, why, "", threw);
  }

  public boolean isSuccess() {
    return kind == Kind.SUCCESS;
  }

  public boolean isRefusal() {
    return isRefusal(kind);
  }

  static boolean isRefusal(Kind kind) {
    return kind == Kind.FINAL_REFUSAL || kind == Kind.TEMPORARY_REFUSAL;
  }
}
