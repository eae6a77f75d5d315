package dev.opledger.harness.chaos;

import static dev.opledger.internal.model.State.COMMITTED;
import static dev.opledger.internal.model.State.COMPLETION_UNKNOWN;
import static dev.opledger.internal.model.State.IN_PROGRESS;
import static dev.opledger.internal.model.State.REJECTED;
import static dev.opledger.internal.model.State.RELEASED;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.harness.chaos.Checker.Rule;
import dev.opledger.harness.chaos.Checker.Violation;
import dev.opledger.harness.chaos.Evidence.Effect;
import dev.opledger.harness.chaos.Evidence.Mark;
import dev.opledger.harness.chaos.Evidence.Row;
import dev.opledger.harness.chaos.Fault.Kind;
import dev.opledger.harness.chaos.Key.Answer;
import dev.opledger.harness.chaos.Key.Route;
import dev.opledger.harness.chaos.library.LibraryServer;
import dev.opledger.internal.model.State;
import java.time.Instant;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** A run without violations means something only if each rule can be broken. */
class CheckerTest {
  private static final Instant CLAIMED = Instant.parse("2026-01-01T00:00:00Z");

  private Key key = new Key("key-1", Route.PAYOUT);
  private final List<Effect> effects = new ArrayList<>();
  private final List<Effect> charges = new ArrayList<>();
  private final Map<String, Row> steps = new HashMap<>();
  private final Set<String> started = new HashSet<>();
  private final Set<Mark> marks = EnumSet.noneOf(Mark.class);

  @Test
  void retriesThatEndInOneEffectBreakNothing() {
    told("NOT_APPLIED", Answer.NONE, Answer.UNKNOWN, "IN_PROGRESS");
    receipts("7", "7");
    effect("7", CLAIMED.plusMillis(1));
    assertThat(broken(COMMITTED)).isEmpty();
  }

  @Test
  void secondEffectAndSecondReceiptAreFound() {
    receipts("7", "8");
    effect("7", null);
    effect("8", null);
    assertThat(broken(COMMITTED)).containsExactly(Rule.AT_MOST_ONE_EFFECT, Rule.ONE_OUTCOME);
  }

  @Test
  void acknowledgedEffectThatIsGoneIsFound() {
    receipts("7");
    assertThat(broken(RELEASED)).containsExactly(Rule.OK_HAS_ITS_EFFECT);
    effect("8", null);
    assertThat(broken(COMMITTED)).containsExactly(Rule.OK_HAS_ITS_EFFECT);
  }

  @Test
  void effectBehindNotAppliedIsFound() {
    told("NOT_APPLIED", "LEDGER_UNAVAILABLE");
    effect("7", null);
    assertThat(broken(COMMITTED)).containsExactly(Rule.NO_MEANS_NO);
  }

  @Test
  void laterRetryDoesNotCoverUpAWrongNotApplied() {
    told("NOT_APPLIED");
    effect("7", CLAIMED.plusMillis(1));
    long later = CLAIMED.plusSeconds(1).toEpochMilli();
    key.answers().add(new Answer(later, later, "demo-2", Answer.OK, "7"));
    assertThat(broken(COMMITTED)).containsExactly(Rule.NO_MEANS_NO);
  }

  @Test
  void effectBehindRefusalIsFound() {
    told(Answer.NONE, Answer.REFUSED);
    effect("7", null);
    assertThat(broken(REJECTED)).containsExactly(Rule.NO_MEANS_NO, Rule.LEDGER_AGREES);
  }

  @Test
  void effectOfAnEarlierAttemptIsFound() {
    receipts("7");
    effect("7", CLAIMED.minusMillis(1));
    assertThat(broken(COMMITTED)).containsExactly(Rule.RELEASED_STAYS_RELEASED);
  }

  @Test
  void attemptThatNeverEndsAndNeedlessErrorAreFound() {
    told("KEY_REUSED");
    assertThat(broken(IN_PROGRESS)).containsExactly(Rule.SETTLES, Rule.FAIR_ANSWER);
  }

  @Test
  void clientThatNeverGetsItsAnswerAndWrongBalanceAreFound() {
    Checker checker =
        new Checker(
            new Evidence(
                Map.of(), Map.of(), Set.of(), Set.of(), Map.of(), Map.of(), List.of("alice")),
            List.of());
    assertThat(checker.check(List.of(key), List.of(key)))
        .extracting(Violation::rule)
        .containsExactly(Rule.SETTLES, Rule.MONEY_ADDS_UP);
  }

  @Test
  void unknownThatNeverStartedIsExcusedOnlyByLosingItsOwnInstanceJustThen() {
    told(Answer.UNKNOWN);
    assertThat(broken(COMPLETION_UNKNOWN, fault(Kind.KILL_INSTANCE, "owner", 1))).isEmpty();
    assertThat(broken(COMPLETION_UNKNOWN, fault(Kind.PROMOTION, "", 1))).isEmpty();
    assertThat(
            broken(
                COMPLETION_UNKNOWN,
                fault(Kind.KILL_INSTANCE, "other", 1),
                fault(Kind.KILL_INSTANCE, "owner", 60),
                fault(Kind.FREEZE_INSTANCE, "owner", -60),
                fault(Kind.BLACK_HOLE, "owner", 1),
                fault(Kind.IMMEDIATE_SHUTDOWN, "", 1)))
        .containsExactly(Rule.ONLY_TRUE_UNKNOWNS);
  }

  @Test
  void unknownWhoseCallReachedTheProviderNeedsNoExcuse() {
    told(Answer.UNKNOWN);
    assertThat(broken(COMPLETION_UNKNOWN)).containsExactly(Rule.ONLY_TRUE_UNKNOWNS);
    started.add(Key.shortHashOf(key.text()));
    assertThat(broken(COMPLETION_UNKNOWN)).isEmpty();
  }

  @Test
  void refusalThatIsNotStoredIsFound() {
    told(Answer.REFUSED);
    assertThat(broken(REJECTED)).isEmpty();
    assertThat(broken(RELEASED)).containsExactly(Rule.LEDGER_AGREES);
  }

  @Test
  void onlyAHandlerThatThrowsMayGiveInternal() {
    told(Answer.THREW);
    assertThat(broken(RELEASED)).containsExactly(Rule.FAIR_ANSWER);
    use(Route.MISBEHAVING);
    assertThat(broken(RELEASED)).isEmpty();
  }

  @Test
  void responseIsLeftOutIfItIsOverTheLimit() {
    use(Route.OVERSIZED_RESPONSE);
    told(Answer.WITHOUT_RESPONSE);
    assertThat(broken(RELEASED)).containsExactly(Rule.OK_HAS_ITS_EFFECT);
    effect("7", null);
    receipts("7");
    assertThat(broken(COMMITTED)).isEmpty();
    receipts("7");
    assertThat(broken(COMMITTED)).containsExactly(Rule.LARGE_RESPONSE_IS_STORED);
    use(Route.LARGE_RESPONSE);
    assertThat(broken(COMMITTED)).containsExactly(Rule.LARGE_RESPONSE_IS_STORED);
  }

  @Test
  void largeResponseMayBeDroppedOnlyLateAndForEveryone() {
    use(Route.LARGE_RESPONSE);
    effect("7", null);
    long late = CLAIMED.plus(Node.TIMEOUT).toEpochMilli();
    Answer dropped = new Answer(0, late, "proxy-1", Answer.WITHOUT_RESPONSE, "");
    key.answers().add(dropped);
    assertThat(broken(COMMITTED)).isEmpty();
    receipts("7");
    assertThat(broken(COMMITTED)).containsExactly(Rule.LARGE_RESPONSE_IS_STORED);

    key.answers().retainAll(List.of(dropped));
    told(Answer.WITHOUT_RESPONSE);
    assertThat(broken(COMMITTED)).containsExactly(Rule.LARGE_RESPONSE_IS_STORED);
  }

  @Test
  void commitOfADoomedAttemptIsFound() {
    use(Route.MISBEHAVING);
    told(Answer.NONE);
    effect(LibraryServer.DOOMED + "7", CLAIMED);
    assertThat(broken(COMMITTED)).containsExactly(Rule.DOOMED_STAYS_UNDONE);
    assertThat(broken(COMPLETION_UNKNOWN)).containsExactly(Rule.SETTLES, Rule.DOOMED_STAYS_UNDONE);
  }

  @Test
  void escapeThatIsAnsweredEitherWayIsFound() {
    use(Route.ESCAPING);
    effect("7", CLAIMED);
    told(Answer.NOT_APPLIED);
    assertThat(broken(COMPLETION_UNKNOWN)).containsExactly(Rule.NO_MEANS_NO);
    receipts("7");
    assertThat(broken(COMPLETION_UNKNOWN)).containsExactly(Rule.ESCAPE_STAYS_UNKNOWN);
  }

  @Test
  void escapeRunsAgainOnlyAfterASweepOrALostClaim() {
    use(Route.ESCAPING);
    effect("7", CLAIMED);
    told(Answer.UNKNOWN);
    assertThat(broken(COMPLETION_UNKNOWN)).isEmpty();
    assertThat(broken(RELEASED)).containsExactly(Rule.ESCAPE_STAYS_UNKNOWN);
    effect("8", CLAIMED.plusSeconds(1));
    assertThat(
            broken(
                COMPLETION_UNKNOWN,
                fault(Kind.FAST_SHUTDOWN, "", 1),
                fault(Kind.PROMOTION, "", 60)))
        .containsExactly(Rule.ESCAPE_STAYS_UNKNOWN);
    assertThat(broken(COMPLETION_UNKNOWN, fault(Kind.PROMOTION, "", 1))).isEmpty();
    marks.add(Mark.WAS_SWEPT);
    assertThat(broken(COMPLETION_UNKNOWN)).isEmpty();
  }

  @Test
  void lateSuccessIsLostOnlyWithItsInstance() {
    use(Route.LATE_SUCCESS);
    told(Answer.UNKNOWN);
    effect("7", CLAIMED);
    assertThat(broken(COMMITTED)).isEmpty();
    assertThat(broken(COMPLETION_UNKNOWN, fault(Kind.KILL_INSTANCE, "owner", 9))).isEmpty();
    assertThat(
            broken(
                COMPLETION_UNKNOWN,
                fault(Kind.KILL_INSTANCE, "other", 9),
                fault(Kind.KILL_INSTANCE, "owner", 600),
                fault(Kind.FREEZE_INSTANCE, "owner", 9)))
        .containsExactly(Rule.LATE_SUCCESS_IS_STORED);
  }

  @Test
  void orderWithoutItsChargeAndSecondChargeAreFound() {
    use(Route.ORDER);
    receipts("a/7");
    effect("a/7", CLAIMED);
    assertThat(broken(COMMITTED)).containsExactly(Rule.ONE_CHARGE);
    charge("a");
    assertThat(broken(COMMITTED)).isEmpty();
    charge("b");
    assertThat(broken(COMMITTED)).containsExactly(Rule.ONE_CHARGE);
  }

  @Test
  void chargeWithNoOrderMustBeUnfinished() {
    use(Route.ORDER);
    charge("a");
    told("IN_PROGRESS");
    assertThat(broken(RELEASED)).containsExactly(Rule.CHARGE_ALONE_IS_UNFINISHED);
    marks.add(Mark.UNFINISHED);
    assertThat(broken(RELEASED)).isEmpty();
  }

  @Test
  void noToSomebodyWhoWasChargedIsFound() {
    use(Route.ORDER);
    marks.add(Mark.UNFINISHED);
    charge("a");
    told(Answer.NOT_APPLIED);
    assertThat(broken(RELEASED)).containsExactly(Rule.CHARGED_IS_NOT_DENIED);
    told("IN_PROGRESS");
    long later = CLAIMED.plusSeconds(1).toEpochMilli();
    key.answers().add(new Answer(later, later, "library-2", "LEDGER_UNAVAILABLE", ""));
    assertThat(broken(RELEASED)).isEmpty();
    key.answers().add(new Answer(later, later, "library-2", Answer.NOT_APPLIED, ""));
    assertThat(broken(RELEASED)).containsExactly(Rule.CHARGED_IS_NOT_DENIED);
    assertThat(broken(RELEASED, new Fault(Kind.PROMOTION, 0, later, "", ""))).isEmpty();
    key.answers().clear();
    told(Answer.REFUSED);
    assertThat(broken(REJECTED)).containsExactly(Rule.CHARGED_IS_NOT_DENIED);
  }

  @Test
  void stepThatNeverEndsOrIsFalselyUnknownIsFound() {
    use(Route.ORDER);
    told(Answer.UNKNOWN);
    steps.put(Key.hashOf(key.text()), new Row(IN_PROGRESS, "owner", CLAIMED, Set.of()));
    assertThat(broken(RELEASED)).containsExactly(Rule.SETTLES);
    steps.put(Key.hashOf(key.text()), new Row(COMPLETION_UNKNOWN, "owner", CLAIMED, Set.of()));
    assertThat(broken(RELEASED)).containsExactly(Rule.ONLY_TRUE_UNKNOWNS);
  }

  @Test
  void instanceThatNeverReachesItsSecondHostIsFound() {
    long limit = Node.TIME_TO_FAIL_OVER.toMillis();
    assertThat(broken(RELEASED, new Fault(Kind.SILENT_HOST, 0, limit, "owner", ""))).isEmpty();
    assertThat(broken(RELEASED, new Fault(Kind.SILENT_HOST, 0, limit + 1, "owner", "")))
        .containsExactly(Rule.FINDS_SECOND_HOST);
  }

  @Test
  void floodOfUnknownsIsFoundUnlessSomethingExplainsIt() {
    assertThat(brokenByUnknowns(Route.PROXIED, 5, 0, false)).containsExactly(Rule.NO_FLOOD);
    assertThat(brokenByUnknowns(Route.PROXIED, 60, 0, true)).isEmpty();
    assertThat(brokenByUnknowns(Route.PROXIED, 60, 0, false, fault(Kind.KILL_INSTANCE, "owner", 1)))
        .isEmpty();
  }

  @Test
  void outageExcusesCallsThatWereRunningButNotThoseThatAPauseWouldHaveStopped() {
    long start = CLAIMED.toEpochMilli();
    Fault outage = new Fault(Kind.PROVIDER_OUTAGE, start, start + 10_000, "", "");

    assertThat(brokenByUnknowns(Route.PROXIED, 90, 0, false, outage)).isEmpty();
    assertThat(brokenByUnknowns(Route.PROXIED, 35, 100, false, outage)).isEmpty();
    assertThat(brokenByUnknowns(Route.PROXIED, 36, 100, false, outage))
        .containsExactly(Rule.NO_FLOOD);
    assertThat(brokenByUnknowns(Route.PROXIED, 20, 1_000, false, outage))
        .as("after its end")
        .containsExactly(Rule.NO_FLOOD);
  }

  @Test
  void oneBurstOfLargeResponsesIsNoFlood() {
    assertThat(brokenByUnknowns(Route.LARGE_RESPONSE, 32, 0, false)).isEmpty();
    assertThat(brokenByUnknowns(Route.LARGE_RESPONSE, 40, 0, false)).containsExactly(Rule.NO_FLOOD);
  }

  /** Each key's caller is told 10 ms after its claim. Only those with large responses were paid. */
  private static List<Rule> brokenByUnknowns(
      Route route, int count, int millisApart, boolean scripted, Fault... faults) {
    List<Key> keys = IntStream.range(0, count).mapToObj(n -> new Key("key-" + n, route)).toList();
    Set<String> texts = keys.stream().map(Key::text).collect(Collectors.toSet());
    Map<String, Row> rows = new HashMap<>();
    Map<String, List<Effect>> paid = new HashMap<>();
    for (Key each : keys) {
      Instant claimed = CLAIMED.plusMillis((long) millisApart * rows.size());
      rows.put(Key.hashOf(each.text()), new Row(COMPLETION_UNKNOWN, "owner", claimed, Set.of()));
      each.answers().add(new Answer(0, claimed.toEpochMilli() + 10, "proxy-1", Answer.UNKNOWN, ""));
      if (route == Route.LARGE_RESPONSE) {
        paid.put(each.text(), List.of(new Effect(each.text(), "7", null)));
      }
    }
    Evidence evidence =
        new Evidence(
            paid,
            Map.of(),
            texts.stream().map(Key::shortHashOf).collect(Collectors.toSet()),
            scripted ? texts : Set.of(),
            rows,
            Map.of(),
            List.of());
    return new Checker(evidence, List.of(faults))
        .check(keys, List.of()).stream().map(Violation::rule).toList();
  }

  private void use(Route route) {
    key = new Key(key.text(), route, key.transport(), key.answers());
  }

  private void charge(String id) {
    charges.add(new Effect(key.text(), id, CLAIMED));
  }

  private void told(String... verdicts) {
    for (String verdict : verdicts) {
      key.answers().add(new Answer(0, 0, "demo-1", verdict, ""));
    }
  }

  private void receipts(String... receipts) {
    for (String receipt : receipts) {
      key.answers().add(new Answer(0, 0, "demo-1", Answer.OK, receipt));
    }
  }

  private void effect(String id, Instant began) {
    effects.add(new Effect(key.text(), id, began));
  }

  private static Fault fault(Kind kind, String instance, int secondsAfterClaim) {
    long millis = CLAIMED.plusSeconds(secondsAfterClaim).toEpochMilli();
    return new Fault(kind, millis, millis, instance, "");
  }

  private List<Rule> broken(State state, Fault... faults) {
    Evidence evidence =
        new Evidence(
            Map.of(key.text(), effects),
            Map.of(key.text(), charges),
            started,
            Set.of(),
            Map.of(Key.hashOf(key.text()), new Row(state, "owner", CLAIMED, marks)),
            steps,
            List.of());
    return new Checker(evidence, List.of(faults))
        .check(List.of(key), List.of()).stream().map(Violation::rule).toList();
  }
}
