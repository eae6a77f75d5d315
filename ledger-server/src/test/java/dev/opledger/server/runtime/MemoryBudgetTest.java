package dev.opledger.server.runtime;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** The budget's rules, on a clock that the test moves. */
class MemoryBudgetTest {
  private static final int MIB = 1 << 20;
  private static final int LIMIT = 32 * MIB;
  private static final Duration TIMEOUT = Duration.ofSeconds(60);

  private long nanos;
  private int methods;
  private String method = "a.B/C";
  private final MemoryBudget budget = new MemoryBudget(LIMIT, LIMIT, () -> nanos);

  @Test
  void requestsOverTheLimitAreRefusedButSmallOnesNever() {
    assertThat(new Call("ann").account.tryAddRequest(LIMIT)).isTrue();

    assertThat(new Call("ann").account.tryAddRequest(MIB)).isFalse();
    assertThat(new Call("ann", MIB).account).as("a call with large headers").isNull();
    assertThat(new Call("ann").account.tryAddRequest(MemoryBudget.FREE_BYTES)).isTrue();
    assertThat(new Call("bob").account.tryAddRequest(MIB)).isTrue();
  }

  @Test
  void aLoneRequestOfAnySizePassesAndLeavesSmallCallsIn() {
    assertThat(new Call("ann").account.tryAddRequest(4 * LIMIT)).isTrue();

    assertThat(new Call("ann").account).isNotNull();
  }

  @Test
  void overTheLimitResponsesAreReadOneAtATimeAndOldestFirst() {
    Call older = running();
    Call younger = running();
    Call whole = running().answer(2 * LIMIT);
    younger.ask(LIMIT);
    older.ask(LIMIT);
    assertThat(List.of(older.reads, younger.reads)).containsExactly(0, 0);

    whole.finish();
    older.ask(MIB);
    assertThat(List.of(older.reads, younger.reads)).containsExactly(2, 0);

    older.account.responseArrived(MIB);
    assertThat(younger.reads).isOne();
  }

  @Test
  void responsesThatWouldWaitPastTheirTimeoutAreReadAndDroppedOneAtATime() {
    running().answer(2 * LIMIT);
    Call first = running().ask(MIB);
    Call second = running().ask(MIB);
    pass(Duration.ofSeconds(39));
    assertThat(List.of(first.reads, second.reads)).containsExactly(0, 0);

    pass(Duration.ofSeconds(2));
    assertThat(first.answer(MIB).account.mustDropResponse()).isTrue();
    assertThat(List.of(first.reads, second.reads)).containsExactly(1, 0);

    first.account.responsePassedOn();
    assertThat(second.reads).isOne();
  }

  @Test
  void aSlowMethodsResponseWaitsTwoThirdsOfTheTimeThatItHasLeft() {
    running().answer(2 * LIMIT);
    Call slow = running();
    pass(Duration.ofSeconds(45));
    slow.ask(MIB);

    pass(Duration.ofSeconds(9));
    assertThat(slow.reads).isZero();
    pass(Duration.ofSeconds(2));
    assertThat(slow.reads).isOne();
  }

  @Test
  void aLateResponseIsKeptIfRoomHasComeFreeWhileItWasRead() {
    Call stored = running().answer(2 * LIMIT);
    Call late = running().ask(MIB);
    pass(Duration.ofSeconds(41));
    assertThat(late.reads).isOne();

    stored.finish();

    assertThat(late.answer(MIB).account.mustDropResponse()).isFalse();
  }

  @Test
  void aResponseThatStopsHalfwayLosesItsTurn() {
    running().ask(2 * LIMIT - 2 * MIB);
    Call next = running().ask(MIB);
    assertThat(next.reads).isZero();

    pass(Duration.ofMillis(1_001));
    assertThat(next.reads).isOne();
  }

  @Test
  void anAnswerCountsUntilItsClientAndItsWorkAreBothDone() {
    Call next = running();
    Call unstored = running().answer(2 * LIMIT);
    next.ask(MIB);

    unstored.account.clientGone();
    assertThat(next.reads).isZero();
    unstored.account.workDone();
    assertThat(next.reads).isOne();
  }

  @Test
  void callsAreRefusedOnceTheirLikelyAnswersFillTheLimitButOtherCallersAndMethodsAreNot() {
    answerRecently(call -> call.answer(MIB));

    assertThat(admitted()).isEqualTo(32);
    assertThat(new Call("bob").account).isNotNull();
    method = "a.B/Small";
    assertThat(new Call("ann").account).isNotNull();
  }

  @Test
  void anAnswerThatGrowsByInflatingOrByTrailersCountsOnce() {
    answerRecently(call -> call.answer(1000).answer(MIB).endWithTrailers(MIB));

    assertThat(admitted()).isEqualTo(16);
  }

  @Test
  void shortErrorsDoNotMakeItForgetButShortResponsesDo() {
    answerRecently(call -> call.answer(MIB));
    answerRecently(call -> call.endWithTrailers(100));
    assertThat(admitted()).isEqualTo(32);

    answerRecently(call -> call.answer(100));
    assertThat(admitted()).isEqualTo(1000);
  }

  @Test
  void compressedAnswersKeepTheirRoomUntilTheyAreInflated() {
    answerRecently(call -> call.answer(MIB));
    open(32).forEach(call -> call.answer(1000).endWithTrailers(100));

    assertThat(admitted()).isZero();
  }

  @Test
  void answersThatOverlapAverageLikeAnswersInARow() {
    List<Call> calls = open(100);
    calls.forEach(call -> call.answer(1000).endWithTrailers(0));
    calls.forEach(call -> call.answer(4 * MIB).finish());

    assertThat(admitted()).isEqualTo(8);
  }

  /** Refused calls teach nothing, so it would stay shut out. */
  @Test
  void aMethodWithAnswersOverTheLimitStillGetsInBesideOthers() {
    answerRecently(call -> call.answer(2 * LIMIT));
    String large = method;
    running().answer(MIB);
    method = large;

    assertThat(admitted()).isOne();
  }

  @Test
  void replaysAndStreamsKeepNoRoomOnceTheyHaveBeenSent() {
    answerRecently(call -> call.answer(MIB));
    open(32).forEach(replay -> replay.account.sent());

    assertThat(admitted()).isEqualTo(32);
  }

  @Test
  void streamsThatTheirClientsEndLeaveNoExpectation() {
    open(100).forEach(watch -> watch.answer(MIB).finish());

    assertThat(admitted()).isEqualTo(1000);
  }

  @Test
  void aSilentCallMakesWayOnlyForWhatItHolds() {
    answerRecently(call -> call.answer(MIB));
    Call upload = running();
    assertThat(upload.account.tryAddRequest(LIMIT)).isTrue();
    method = "a.B/C";
    List<Call> silent = open(32);
    pass(Duration.ofSeconds(2));

    assertThat(running().account.tryAddRequest(MIB)).isFalse();
    assertThat(silent).noneMatch(call -> call.refused);

    method = "a.B/C";
    assertThat(admitted()).isZero();
    pass(Duration.ZERO);
    assertThat(silent).allMatch(call -> call.refused);
  }

  private List<Call> open(int calls) {
    return Stream.generate(() -> new Call("ann")).limit(calls).toList();
  }

  private void answerRecently(UnaryOperator<Call> answer) {
    for (int i = 0; i < 100; i++) {
      answer.apply(new Call("ann")).endWithTrailers(0).finish();
    }
  }

  /** How many of 1,000 calls at once are let in. */
  private int admitted() {
    List<Call> calls = open(1000).stream().filter(call -> call.account != null).toList();
    calls.forEach(Call::finish);
    return calls.size();
  }

  @Test
  void finishedAnswersPauseTheConnectionUntilSomeAreGone() {
    Call first = running();
    Call second = running();
    assertThat(first.endWithTrailers(2 * LIMIT).paused).isFalse();
    assertThat(second.endWithTrailers(MIB).paused).isTrue();
    assertThat(new Call("bob").account).isNull();

    first.finish();
    assertThat(second.paused).isFalse();
    assertThat(new Call("bob").account).isNotNull();
  }

  /** Flow control holds back the next response, and calls with small answers can go on. */
  @Test
  void responsesAloneNeverPauseTheConnection() {
    List<Call> calls = Stream.generate(this::running).limit(65).toList();
    calls.forEach(call -> call.answer(MIB).endWithTrailers(100));

    assertThat(calls).noneMatch(call -> call.paused);
    assertThat(running().account).isNotNull();
  }

  /** Only the connection can bring what would free them. */
  @Test
  void unfinishedAnswersNeverPauseTheConnection() {
    Call small = running();
    running().answer(3 * LIMIT);

    assertThat(small.endWithTrailers(100).paused).isFalse();
  }

  @Test
  void aResponseThatNeedsThePausedConnectionGivesItsTurnToOneThatDoesNot() {
    Call halfRead = running();
    Call compressed = running();
    Call withoutTrailers = running();
    halfRead.ask(2 * LIMIT);
    withoutTrailers.answer(LIMIT);
    compressed.ask(MIB).endWithTrailers(2 * LIMIT);
    assertThat(List.of(compressed.paused, compressed.reads)).containsExactly(true, 0);

    pass(Duration.ZERO);
    assertThat(compressed.reads).isOne();
  }

  @Test
  void readersAreCutOffAfterTenSecondsOnlyIfOthersWaitAndOnlyDownToHalf() {
    List<Call> readers = Stream.generate(() -> unread(LIMIT / 2)).limit(4).toList();
    pass(Duration.ofSeconds(30));
    assertThat(readers).noneMatch(reader -> reader.cutOff);

    Call waiting = running().ask(MIB);
    pass(Duration.ZERO);
    assertThat(readers)
        .extracting(reader -> reader.cutOff)
        .containsExactly(true, true, true, false);
    assertThat(waiting.reads).isOne();
  }

  @Test
  void readersAreHurriedOnceAResponseIsLate() {
    assertThat(cutsOffAFreshReaderAfter(Duration.ofSeconds(21), LIMIT + MIB)).isTrue();
  }

  @Test
  void readersAreNotHurriedBeforeThat() {
    assertThat(cutsOffAFreshReaderAfter(Duration.ofSeconds(19), LIMIT + MIB)).isFalse();
  }

  @Test
  void readersAreNotHurriedForAWaitThatIsMostlyTheDatabases() {
    assertThat(cutsOffAFreshReaderAfter(Duration.ofSeconds(21), LIMIT - MIB)).isFalse();
  }

  /** Twice the limit is held while a response waits, and then a part of it is sent. */
  private boolean cutsOffAFreshReaderAfter(Duration wait, int unreadBytes) {
    Call waiting = running();
    Call reader = running().answer(unreadBytes);
    running().answer(2 * LIMIT - unreadBytes);
    waiting.ask(MIB);
    pass(wait);
    reader.account.sent();
    pass(Duration.ofMillis(201));
    return reader.cutOff;
  }

  private void pass(Duration time) {
    nanos += time.toNanos();
    budget.sweep();
  }

  private Call running() {
    // A method of its own, so that nothing is expected of it.
    method = "a.B/M" + ++methods;
    Call call = new Call("ann");
    call.account.requestArrived();
    call.account.workStarted(TIMEOUT);
    return call;
  }

  private Call unread(int bytes) {
    Call call = running().answer(bytes);
    call.account.sent();
    return call;
  }

  private final class Call implements MemoryBudget.Client {
    final MemoryBudget.Account account;
    int reads;
    boolean paused;
    boolean cutOff;
    boolean refused;

    Call(String caller) {
      this(caller, 0);
    }

    Call(String caller, int headerBytes) {
      account = budget.open(method, caller, headerBytes, this);
    }

    Call ask(int bytes) {
      account.whenRoomFor(bytes, () -> reads++);
      return this;
    }

    Call answer(int bytes) {
      account.responseArrived(bytes);
      return this;
    }

    Call endWithTrailers(int bytes) {
      account.addMetadata(bytes);
      paused = account.answerEnded(() -> paused = false);
      return this;
    }

    void finish() {
      account.answerComplete();
      account.clientGone();
      account.workDone();
    }

    @Override
    public void refuseStalledRequest() {
      refused = true;
      finish();
    }

    @Override
    public void cutOff() {
      cutOff = true;
      finish();
    }
  }
}
