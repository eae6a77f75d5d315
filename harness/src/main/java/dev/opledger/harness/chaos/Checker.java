package dev.opledger.harness.chaos;

import static java.util.Objects.requireNonNull;

import dev.opledger.harness.chaos.Evidence.Effect;
import dev.opledger.harness.chaos.Evidence.Mark;
import dev.opledger.harness.chaos.Evidence.Row;
import dev.opledger.harness.chaos.Fault.Kind;
import dev.opledger.harness.chaos.Key.Answer;
import dev.opledger.harness.chaos.Key.Route;
import dev.opledger.harness.chaos.library.LibraryServer;
import dev.opledger.internal.model.State;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Holds every answer against the evidence. */
final class Checker {
  private static final Set<String> NO_EFFECT =
      Set.of(
          Answer.NOT_APPLIED,
          "LEDGER_UNAVAILABLE",
          "OVERLOADED",
          Provider.DECLINED.getCode().name(),
          Answer.THREW);
  private static final Set<String> OTHER_FAIR_ANSWERS =
      Set.of(
          Answer.OK,
          Answer.REFUSED,
          Answer.UNKNOWN,
          Answer.NONE,
          "IN_PROGRESS",
          Answer.WITHOUT_RESPONSE);
  private static final Set<Route> MAY_THROW =
      EnumSet.of(
          Route.MISBEHAVING, Route.ESCAPING, Route.ORDER, Route.COMPLETED, Route.EMPTY_COMPLETION);
  private static final Set<Kind> LOST_CLAIMS =
      EnumSet.of(
          Kind.IMMEDIATE_SHUTDOWN,
          Kind.PROMOTION,
          Kind.KILL_WORKER,
          Kind.KILL_COORDINATOR_AFTER_PREPARE,
          Kind.KILL_COORDINATOR_AFTER_DECISION);

  /** Longer than any outages in a row can keep an owner from storing its result. */
  private static final Duration TIME_TO_STORE = Node.TIME_TO_FAIL_OVER;

  private static final Set<Kind> LOST_INSTANCE =
      EnumSet.of(Kind.KILL_INSTANCE, Kind.FREEZE_INSTANCE);

  enum Rule {
    AT_MOST_ONE_EFFECT("a key had more than one effect"),
    OK_HAS_ITS_EFFECT("a key was answered OK, but the effect on its receipt is not there"),
    ONE_OUTCOME("a key was given two different outcomes"),
    NO_MEANS_NO(
        "a key had an effect, though it was refused or each call that could have caused it was told no"),
    RELEASED_STAYS_RELEASED("an attempt that had been released took effect"),
    LEDGER_AGREES("the ledger's row disagrees with the effect"),
    SETTLES("a key did not come to rest by itself after the faults had stopped"),
    ONLY_TRUE_UNKNOWNS("an unknown's handler never started, with no lost instance or promotion"),
    NO_FLOOD("there is a flood of unknowns that no scripted handler or kill explains"),
    FAIR_ANSWER("a well-formed call got an answer that no fault explains"),
    LARGE_RESPONSE_IS_STORED(
        "a response within the stored limit was not stored, or one over it was"),
    DOOMED_STAYS_UNDONE("an attempt committed, though it threw or tried to end its transaction"),
    ESCAPE_STAYS_UNKNOWN("a handler ended its transaction, and the key did not stay unknown"),
    LATE_SUCCESS_IS_STORED("a success after the timeout was not stored, though its instance lived"),
    ONE_CHARGE("a key was charged twice, or has an order without its charge"),
    CHARGED_IS_NOT_DENIED(
        "somebody who had been charged was refused, or told that nothing happened"),
    CHARGE_ALONE_IS_UNFINISHED("a charge has no order, and its operation is not unfinished"),
    FINDS_SECOND_HOST("an instance did not serve again while its first host was silent"),
    MONEY_ADDS_UP("an account's balance is not the sum of its transfers");

    private final String breach;

    Rule(String breach) {
      this.breach = breach;
    }

    /** Whether work that is still under way can mend a breach. */
    boolean mayMend() {
      return this == SETTLES
          || this == ONLY_TRUE_UNKNOWNS
          || this == ESCAPE_STAYS_UNKNOWN
          || this == LATE_SUCCESS_IS_STORED
          || this == CHARGE_ALONE_IS_UNFINISHED;
    }

    String breach() {
      return breach;
    }
  }

  record Violation(Rule rule, String detail) {}

  private final Evidence evidence;
  private final List<Fault> faults;

  Checker(Evidence evidence, List<Fault> faults) {
    this.evidence = evidence;
    this.faults = faults;
  }

  /** Checks all {@code keys}, of which some may be {@code stillWaiting} for a final answer. */
  List<Violation> check(List<Key> keys, List<Key> stillWaiting) {
    List<Violation> violations = new ArrayList<>();
    for (Key key : keys) {
      Row row = evidence.rowOf(key);
      for (Rule rule : Rule.values()) {
        if (breaks(rule, key, evidence.effectsOf(key), row)) {
          violations.add(new Violation(rule, describe(key)));
        }
      }
    }
    stillWaiting.forEach(key -> violations.add(new Violation(Rule.SETTLES, describe(key))));
    evidence
        .wrongBalances()
        .forEach(account -> violations.add(new Violation(Rule.MONEY_ADDS_UP, account)));
    faults.stream()
        .filter(fault -> fault.kind() == Kind.SILENT_HOST)
        .filter(
            fault -> fault.endMillis() - fault.startMillis() > Node.TIME_TO_FAIL_OVER.toMillis())
        .forEach(fault -> violations.add(new Violation(Rule.FINDS_SECOND_HOST, fault.toString())));
    Unexplained unexplained = unexplained(keys);
    if (unexplained.isFlood()) {
      String detail =
          unexplained.keys().size() + " keys, such as " + describe(unexplained.keys().get(0));
      violations.add(new Violation(Rule.NO_FLOOD, detail));
    }
    return violations;
  }

  /** A proxy drops a large response only near its timeout, and then gives it to nobody. */
  private static boolean mayHaveBeenDropped(Key key, @Nullable Row row) {
    if (key.route() != Route.LARGE_RESPONSE || row == null || key.verdicts().contains(Answer.OK)) {
      return false;
    }
    long earliest = row.claimed().plus(Node.TIMEOUT.dividedBy(2)).toEpochMilli();
    return key.answers().stream()
        .filter(answer -> answer.verdict().equals(Answer.WITHOUT_RESPONSE))
        .allMatch(answer -> answer.heardMillis() > earliest);
  }

  Unexplained unexplained(List<Key> keys) {
    List<Key> unknown =
        keys.stream()
            .filter(key -> !evidence.scripted().contains(key.text()))
            .filter(
                key -> evidence.unknownOf(key).filter(row -> excuseFor(row).isEmpty()).isPresent())
            .toList();
    List<Fault> outages =
        faults.stream().filter(fault -> fault.kind() == Kind.PROVIDER_OUTAGE).toList();
    return new Unexplained(unknown, keys.size(), outages, evidence);
  }

  private boolean breaks(Rule rule, Key key, List<Effect> effects, @Nullable Row row) {
    List<String> verdicts = key.verdicts();
    List<String> receipts =
        key.answers().stream()
            .filter(answer -> answer.verdict().equals(Answer.OK))
            .map(Answer::receipt)
            .distinct()
            .toList();
    boolean refused = verdicts.contains(Answer.REFUSED);
    State state = row == null ? State.RELEASED : row.state();
    boolean withoutResponse = verdicts.contains(Answer.WITHOUT_RESPONSE);
    // The ledger promises such a key no more than ESCAPE_STAYS_UNKNOWN and NO_MEANS_NO do.
    boolean escapes = key.route() == Route.ESCAPING;
    List<Effect> charges = evidence.chargesOf(key);
    Row step = key.route() == Route.ORDER ? evidence.stepOf(key) : null;
    return switch (rule) {
      case AT_MOST_ONE_EFFECT -> !escapes && effects.size() > 1;
      case OK_HAS_ITS_EFFECT ->
          !receipts.stream().allMatch(receipt -> names(receipt, effects))
              || (withoutResponse && effects.isEmpty());
      case ONE_OUTCOME -> receipts.size() + (refused ? 1 : 0) > 1;
      case NO_MEANS_NO -> effects.stream().anyMatch(effect -> refused || wasDenied(effect, key));
      // A transaction that began before the last claim belongs to an attempt before the last.
      case RELEASED_STAYS_RELEASED ->
          !escapes
              && row != null
              && effects.stream()
                  .anyMatch(done -> done.began() != null && done.began().isBefore(row.claimed()));
      case LEDGER_AGREES ->
          (refused && state != State.REJECTED)
              || switch (state) {
                case COMMITTED -> effects.isEmpty();
                case REJECTED, RELEASED -> !escapes && !effects.isEmpty();
                case IN_PROGRESS, COMPLETION_UNKNOWN -> false;
              };
      case SETTLES ->
          state == State.IN_PROGRESS
              || (step != null && step.state() == State.IN_PROGRESS)
              || (row != null
                  && state == State.COMPLETION_UNKNOWN
                  && (key.route().settlesByItself()
                      || key.route() == Route.ORDER
                      || isCompletionLeftOpen(key, row)));
      case ONLY_TRUE_UNKNOWNS -> isFalseUnknown(key, row) || isFalseUnknown(key, step);
      case FAIR_ANSWER ->
          !verdicts.stream().allMatch(v -> NO_EFFECT.contains(v) || OTHER_FAIR_ANSWERS.contains(v))
              || (verdicts.contains(Answer.THREW) && !MAY_THROW.contains(key.route()));
      case LARGE_RESPONSE_IS_STORED ->
          key.route() == Route.OVERSIZED_RESPONSE
              ? Collections.frequency(verdicts, Answer.OK) > 1
              : withoutResponse && !mayHaveBeenDropped(key, row);
      case DOOMED_STAYS_UNDONE ->
          effects.stream().anyMatch(effect -> effect.id().startsWith(LibraryServer.DOOMED));
      case ESCAPE_STAYS_UNKNOWN ->
          escapes && (!receipts.isEmpty() || escapeWasMissed(key, effects, row));
      case LATE_SUCCESS_IS_STORED ->
          key.route() == Route.LATE_SUCCESS
              && row != null
              && state == State.COMPLETION_UNKNOWN
              && !effects.isEmpty()
              && !wasKilledBeforeStoring(row);
      case ONE_CHARGE ->
          key.route() == Route.ORDER
              && (charges.size() > 1
                  || !effects.stream().allMatch(order -> isPaid(order, charges)));
      case CHARGED_IS_NOT_DENIED ->
          charges.stream()
              .anyMatch(charge -> refused || wasDenied(charge, key) || wasDeniedLater(charge, key));
      case CHARGE_ALONE_IS_UNFINISHED ->
          !charges.isEmpty()
              && effects.isEmpty()
              && (row == null || !row.marks().contains(Mark.UNFINISHED));
      case FINDS_SECOND_HOST, MONEY_ADDS_UP, NO_FLOOD -> false;
    };
  }

  /** Only an old primary can take a completion, let its upstream answer OK, and lose it. */
  private boolean isCompletionLeftOpen(Key key, Row row) {
    long claimed = row.claimed().toEpochMilli();
    return key.route() == Route.COMPLETED
        && during(claimed, claimed + Node.TIMEOUT.toMillis())
            .noneMatch(fault -> fault.kind() == Kind.PROMOTION);
  }

  private boolean isFalseUnknown(Key key, @Nullable Row row) {
    return row != null
        && row.state() == State.COMPLETION_UNKNOWN
        && !evidence.hasStarted(key)
        && excuseFor(row).isEmpty();
  }

  /**
   * Only its owner can know of an escape. If the attempt is swept first, or its unflushed claim is
   * lost with the database, the key runs again.
   */
  private boolean escapeWasMissed(Key key, List<Effect> escapes, @Nullable Row row) {
    if (escapes.isEmpty()
        || (escapes.size() == 1 && row != null && row.state() == State.COMPLETION_UNKNOWN)
        || (row != null && row.marks().contains(Mark.WAS_SWEPT))) {
      return false;
    }
    long firstSent = key.answers().stream().mapToLong(Answer::sentMillis).min().orElse(0);
    long lastEscape = requireNonNull(escapes.get(escapes.size() - 1).began()).toEpochMilli();
    return during(firstSent, lastEscape + Node.TIMEOUT.toMillis())
        .noneMatch(fault -> LOST_CLAIMS.contains(fault.kind()));
  }

  private boolean wasKilledBeforeStoring(Row row) {
    long claimed = row.claimed().toEpochMilli();
    return during(claimed, claimed + Node.TIMEOUT.plus(TIME_TO_STORE).toMillis())
        .anyMatch(
            fault -> fault.kind() == Kind.KILL_INSTANCE && fault.instance().equals(row.instance()));
  }

  /** An old primary that still takes writes cannot know of a charge that the new one holds. */
  private boolean wasDeniedLater(Effect charge, Key key) {
    long charged = requireNonNull(charge.began()).toEpochMilli();
    long knownFrom =
        during(charged, charged)
            .filter(fault -> fault.kind() == Kind.PROMOTION)
            .mapToLong(Fault::endMillis)
            .max()
            .orElse(charged);
    return key.answers().stream()
        .filter(answer -> answer.sentMillis() > knownFrom)
        .map(Answer::verdict)
        .anyMatch(verdict -> verdict.equals(Answer.NOT_APPLIED) || verdict.equals(Answer.THREW));
  }

  private static boolean isPaid(Effect order, List<Effect> charges) {
    return charges.stream().anyMatch(charge -> order.id().startsWith(charge.id() + "/"));
  }

  private Stream<Fault> during(long fromMillis, long toMillis) {
    return faults.stream()
        .filter(fault -> fault.startMillis() <= toMillis && fromMillis <= fault.endMillis());
  }

  /**
   * The fault that explains an unknown whose handler never started: its own instance was killed or
   * frozen, or the standby was promoted, within that attempt's timeout.
   */
  Optional<Kind> excuseFor(Row row) {
    long claimed = row.claimed().toEpochMilli();
    return faults.stream()
        .filter(
            fault ->
                fault.kind() == Kind.PROMOTION
                    || (LOST_INSTANCE.contains(fault.kind())
                        && fault.instance().equals(row.instance())))
        .filter(fault -> fault.startMillis() <= claimed + Node.TIMEOUT.toMillis())
        // A claim that had been sent can land after its sender has died.
        .filter(fault -> claimed <= fault.endMillis() + Node.LEASE.toMillis())
        .map(Fault::kind)
        .sorted()
        .findFirst();
  }

  /** A retry sent after a transfer began cannot have caused it, and so cannot excuse it. */
  private static boolean wasDenied(Effect effect, Key key) {
    long began = effect.began() == null ? Long.MAX_VALUE : effect.began().toEpochMilli();
    return key.answers().stream()
        .filter(answer -> answer.sentMillis() <= began)
        .allMatch(answer -> NO_EFFECT.contains(answer.verdict()));
  }

  private static boolean names(String receipt, List<Effect> effects) {
    String id = receipt.split(" ", -1)[0];
    return effects.stream().anyMatch(effect -> effect.id().equals(id));
  }

  private String describe(Key key) {
    return "%s (%s, %s) was told %s; effects %s; %s%s"
        .formatted(
            key.text(),
            key.route(),
            key.transport(),
            key.verdicts(),
            evidence.effectsOf(key),
            evidence.rowOf(key),
            key.route() == Route.ORDER
                ? "; charges " + evidence.chargesOf(key) + "; " + evidence.stepOf(key)
                : "");
  }
}
