package dev.opledger.internal.gate;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Reason;
import dev.opledger.internal.gate.StartGate.Ticket;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.report.Metrics;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.PriorityQueue;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.LongUnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The gate under a clock that the test moves, in milliseconds. */
class StartGateTest {
  private static final String PAY = "a.B/Pay";
  private static final Duration TIMEOUT = Duration.ofSeconds(6);

  private long now;
  private StartGate gate = gate(10);

  @Test
  void runOfOneCallerPausesOnlyThatCallerAndMethod() {
    for (int i = 0; i < 10; i++) {
      end("ann", Lesson.UNKNOWN);
      end("ben", Lesson.DEFINITE);
    }

    assertThat(refusal("ann")).isEqualTo(Reason.NOT_APPLIED);
    assertThat(refusal("ben")).isNull();
    assertThat(gate.refusal(Identity.of("k", "ann", "a.B/Other"))).isNull();
    assertThat(gate.paused()).isOne();
  }

  @Test
  void loneCallersRunDoesNotPauseTheMethod() {
    endTimes(10, "ann", Lesson.UNKNOWN);

    assertThat(refusal("ben")).isNull();
  }

  @Test
  void runThatSpansCallersPausesTheMethodUntilADefiniteEnding() {
    endTimes(9, "ann", Lesson.UNKNOWN);
    end("ben", Lesson.TIMED_OUT);
    assertThat(refusal("cy")).isEqualTo(Reason.NOT_APPLIED);

    now += 1000;
    Ticket trial = enter("cy");
    assertThat(refusal("cy")).as("beside the trial").isEqualTo(Reason.NOT_APPLIED);
    trial.end(Lesson.DEFINITE);

    assertThat(refusal("ann")).isNull();
    assertThat(gate.paused()).isZero();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void busyCallersThatGoOnFailingDoNotTakeEveryTrial(int busy) {
    long outageEnd = 10_000;
    end("ben", Lesson.UNKNOWN);
    for (; now < outageEnd + 30_000; now += 10) {
      gate.enter(identity("ann" + now / 10 % busy), TIMEOUT).end(Lesson.UNKNOWN);
      if (now % 1000 == 500) {
        Ticket ben = gate.enter(identity("ben"), TIMEOUT);
        ben.end(now < outageEnd || ben.refusal() != null ? Lesson.UNKNOWN : Lesson.DEFINITE);
      }
    }

    assertThat(refusal("ben")).isNull();
  }

  @Test
  void trialDoesNotWaitLongForACallerThatHasGone() {
    endTimes(9, "ann", Lesson.UNKNOWN);
    end("ben", Lesson.UNKNOWN);
    assertThat(refusal("cy")).isNotNull();

    now += 5000;

    assertThat(refusal("ben")).isNull();
  }

  @Test
  void definiteEndingBreaksARunAndOtherNewsDoesNot() {
    endTimes(9, "ann", Lesson.UNKNOWN);
    end("ann", Lesson.DEFINITE);
    endTimes(9, "ann", Lesson.UNKNOWN);
    endTimes(20, "ann", Lesson.NOTHING);
    endTimes(20, "ann", Lesson.NEVER_STARTED);
    assertThat(refusal("ann")).isNull();

    end("ann", Lesson.UNKNOWN);
    assertThat(refusal("ann")).isEqualTo(Reason.NOT_APPLIED);
  }

  @Test
  void lateResultEndsAPause() {
    endTimes(9, "ann", Lesson.UNKNOWN);
    Ticket late = enter("ann");
    late.end(Lesson.TIMED_OUT);
    assertThat(refusal("ann")).isNotNull();

    late.end(Lesson.DEFINITE);
    assertThat(refusal("ann")).isNull();
  }

  @Test
  void slowSuccessesFromBeforeAnOutageEndNeitherTheRunNorThePause() {
    List<Ticket> slow = Stream.generate(() -> enter("ann")).limit(30).toList();

    int unknowns = 0;
    for (Ticket earlier : slow) {
      Ticket call = gate.enter(identity("ann"), TIMEOUT);
      unknowns += call.refusal() == null ? 1 : 0;
      call.end(Lesson.UNKNOWN);
      earlier.end(Lesson.DEFINITE);
    }

    assertThat(unknowns).isEqualTo(10);
    assertThat(refusal("ann")).isEqualTo(Reason.NOT_APPLIED);
  }

  @Test
  void callThatTimesOutFromBeforeAnOutageDoesNotLetSlowSuccessesEndThePause() {
    List<Ticket> hung = List.of(enter("ann"), enter("ann"));
    Ticket slow = enter("ann");
    hung.get(0).end(Lesson.TIMED_OUT);
    endTimes(9, "ann", Lesson.UNKNOWN);
    hung.get(1).end(Lesson.TIMED_OUT);

    slow.end(Lesson.DEFINITE);

    assertThat(refusal("ann")).isEqualTo(Reason.NOT_APPLIED);
  }

  @Test
  void runWithAGapPausesOnceTheGapHasFailedToo() {
    Ticket slow = enter("ann");
    endTimes(5, "ann", Lesson.UNKNOWN);
    Ticket gap = enter("ann");
    endTimes(4, "ann", Lesson.UNKNOWN);
    slow.end(Lesson.DEFINITE);
    end("ann", Lesson.UNKNOWN);
    assertThat(refusal("ann")).isNull();

    gap.end(Lesson.UNKNOWN);

    assertThat(refusal("ann")).isEqualTo(Reason.NOT_APPLIED);
  }

  /** Calls that take 5 s come every 10 ms, and from the tenth second on they all fail. */
  @ParameterizedTest
  @CsvSource({"5, 0, 15", "200, 0, 50", "1000, 0, 130", "200, 5, 80"})
  void outageOfASlowMethodPausesItThoughFailuresOverlapOrHang(
      int failsWithinMillis, int percentHung, int mostUnknowns) {
    SplittableRandom random = new SplittableRandom(1);
    int unknowns = 0;
    for (; now < 20_000; now += 10) {
      while (!running.isEmpty() && running.peek().end() <= now) {
        Sent call = running.remove();
        call.ticket().end(call.start() < 10_000 ? Lesson.DEFINITE : Lesson.UNKNOWN);
      }
      Ticket ticket = gate.enter(identity("ann"), TIMEOUT);
      if (ticket.refusal() == null) {
        long failure = random.nextInt(100) < percentHung ? 6000 : random.nextInt(failsWithinMillis);
        running.add(new Sent(now, now + (now < 10_000 ? 5000 : failure), false, ticket));
        unknowns += now < 10_000 ? 0 : 1;
      }
    }

    assertThat(unknowns).isBetween(10, mostUnknowns);
  }

  @Test
  void anotherCallersRunningCallsAreNoGapInARun() {
    Ticket slow = enter("ann");
    for (int i = 0; i < 9; i++) {
      end("ann", Lesson.UNKNOWN);
      enter("ben");
    }
    slow.end(Lesson.DEFINITE);
    end("ann", Lesson.UNKNOWN);

    assertThat(refusal("ann")).isEqualTo(Reason.NOT_APPLIED);
    assertThat(refusal("ben")).isNull();
  }

  /** Here 200 calls fail before the first success that started after the first failure. */
  @Test
  void quickFailuresAmongSlowSuccessesPauseNothing() {
    SplittableRandom random = new SplittableRandom(1);
    Deque<Ticket> slow = new ArrayDeque<>();
    Stream.generate(() -> enter("ann")).limit(2000).forEach(slow::add);

    for (int i = 0; i < 20_000; i++) {
      if (random.nextInt(10) == 0) {
        end("ann", Lesson.UNKNOWN);
      } else {
        slow.add(enter("ann"));
        slow.remove().end(Lesson.DEFINITE);
      }
    }

    assertThat(gate.paused()).isZero();
  }

  @Test
  void trialsThatHangGrowRareButStayUnderThirtySecondsApart() {
    endTimes(10, "ann", Lesson.UNKNOWN);
    List<Long> trials = new ArrayList<>();
    for (; now <= 120_000; now += 100) {
      if (gate.enter(identity("ann"), TIMEOUT).refusal() == null) {
        trials.add(now / 1000);
      }
    }

    assertThat(trials).containsExactly(1L, 3L, 7L, 15L, 31L, 56L, 81L, 106L);
  }

  @Test
  void trialThatNeverLeftCostsNoWait() {
    endTimes(10, "ann", Lesson.UNKNOWN);
    now += 1000;

    endTimes(50, "ann", Lesson.NEVER_STARTED);

    assertThat(refusal("ann")).isNull();
  }

  @Test
  void pauseOfACallerThatHasGoneStopsBeingReported() {
    endTimes(10, "ann", Lesson.UNKNOWN);
    now += Duration.ofMinutes(6).toMillis();

    assertThat(gate.paused()).isZero();
  }

  @Test
  void zeroTurnsPausesOff() {
    gate = gate(0);
    endTimes(100, "ann", Lesson.UNKNOWN);

    assertThat(refusal("ann")).isNull();
  }

  @ParameterizedTest
  @CsvSource({
    "10, 100, 10, 0",
    "10, 100, 0, 0",
    "2, 500, 10, 0",
    "200, 1000, 10, 0",
    "10, 100, 10, 40",
    "2, 500, 10, 80"
  })
  void threefoldOverloadOfAQueueStopsTimingOutAndKeepsItBusy(
      int workers, int millis, int pauseAfter, int percentQuick) {
    gate = gate(pauseAfter);
    SplittableRandom random = new SplittableRandom(1);
    PriorityQueue<Long> freeAt = new PriorityQueue<>(Collections.nCopies(workers, 0L));
    double capacity = workers * 1000.0 / millis;

    List<Sent> calls =
        offer(
            3 * capacity * 100 / (100 - percentQuick),
            600_000,
            start -> {
              if (random.nextInt(100) < percentQuick) {
                return start;
              }
              long end = Math.max(start, freeAt.remove()) + millis;
              freeAt.add(end);
              return end;
            });

    long firstTimeout =
        calls.stream().filter(Sent::timedOut).findFirst().orElseThrow().start()
            + TIMEOUT.toMillis();
    List<Sent> later =
        calls.stream()
            .filter(call -> call.start() > firstTimeout && call.end() > call.start())
            .toList();
    assertThat(later.stream().filter(Sent::timedOut).count()).isLessThan(10);
    assertThat((double) later.size()).isGreaterThan(0.9 * 600 * capacity);
  }

  @Test
  void callThatHangsNowAndThenLimitsNothing() {
    SplittableRandom random = new SplittableRandom(1);

    List<Sent> calls =
        offer(
            100,
            60_000,
            start -> start + (random.nextInt(50) == 0 ? 60_000 : random.nextInt(4000)));

    assertThat(calls).hasSize(6000).anyMatch(Sent::timedOut);
  }

  @Test
  void slowMethodGetsAllItsRoomBackAfterAnOutage() {
    offer(20, 20_000, start -> start + 60_000);
    offer(20, 300_000, start -> start + 4800);

    assertThat(offer(20, 10_000, start -> start + 4800)).hasSize(200);
  }

  @ParameterizedTest
  @CsvSource({"3300, 1", "3600, 1", "3600, 10", "3600, 40", "4800, 1", "4800, 30", "4800, 80"})
  void quickAnswersAmongSlowOnesDoNotKeepAMethodLimited(int millis, int percentQuick) {
    SplittableRandom random = new SplittableRandom(1);
    LongUnaryOperator work = start -> start + (random.nextInt(100) < percentQuick ? 5 : millis);
    offer(20, 10_000, start -> start + 60_000);
    offer(20, 300_000, work);

    assertThat(offer(20, 10_000, work)).hasSize(200);
  }

  @ParameterizedTest
  @ValueSource(ints = {3300, 3600, 4800})
  void spellOfQuickAnswersDoesNotKeepASlowMethodLimited(int millis) {
    gate = gate(0);
    offer(20, 7_000, start -> start + 60_000);
    offer(20, 10_000, start -> start + (start < 14_500 ? 5 : millis));
    offer(20, 300_000, start -> start + millis);

    assertThat(offer(20, 10_000, start -> start + millis)).hasSize(200);
  }

  @Test
  void limitIsLiftedOnceItIsNotNeeded() {
    gate = gate(0);
    Stream.generate(() -> enter("ann"))
        .limit(20)
        .toList()
        .forEach(one -> one.end(Lesson.TIMED_OUT));
    List<Ticket> admitted = List.of(enter("ann"), enter("ann"));
    assertThat(refusal("ben")).isEqualTo(Reason.OVERLOADED);
    admitted.forEach(one -> one.end(Lesson.DEFINITE));

    now += TIMEOUT.toMillis() + 1;

    assertThat(Stream.generate(() -> enter("ann")).limit(500)).hasSize(500);
  }

  private record Sent(long start, long end, boolean timedOut, Ticket ticket) {}

  private final PriorityQueue<Sent> running =
      new PriorityQueue<>(Comparator.comparingLong(Sent::end));

  /** Returns the calls that were started. {@code work} gives the end of one from its start. */
  private List<Sent> offer(double perSecond, long millis, LongUnaryOperator work) {
    List<Sent> started = new ArrayList<>();
    long begin = now;
    for (long offered = 0; now < begin + millis; now++) {
      while (!running.isEmpty() && running.peek().end() <= now) {
        Sent call = running.remove();
        call.ticket().end(call.timedOut() ? Lesson.TIMED_OUT : Lesson.DEFINITE);
      }
      for (; offered * 1000.0 / perSecond <= now - begin; offered++) {
        Ticket ticket = gate.enter(identity("ann"), TIMEOUT);
        if (ticket.refusal() == null) {
          long end = work.applyAsLong(now);
          long deadline = now + TIMEOUT.toMillis();
          Sent call = new Sent(now, Math.min(end, deadline), end > deadline, ticket);
          running.add(call);
          started.add(call);
        }
      }
    }
    return started;
  }

  private StartGate gate(int pauseAfter) {
    return new StartGate(pauseAfter, () -> TimeUnit.MILLISECONDS.toNanos(now), () -> Metrics.NONE);
  }

  private Ticket enter(String caller) {
    Ticket ticket = gate.enter(identity(caller), TIMEOUT);
    assertThat(ticket.refusal()).isNull();
    return ticket;
  }

  private void end(String caller, Lesson lesson) {
    enter(caller).end(lesson);
  }

  private void endTimes(int times, String caller, Lesson lesson) {
    for (int i = 0; i < times; i++) {
      end(caller, lesson);
    }
  }

  private Reason refusal(String caller) {
    var refusal = gate.refusal(identity(caller));
    return refusal == null ? null : refusal.reason();
  }

  private static Identity identity(String caller) {
    return Identity.of("k", caller, PAY);
  }
}
