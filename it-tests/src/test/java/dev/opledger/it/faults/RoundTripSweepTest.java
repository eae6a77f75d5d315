package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Told;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Cuts the database connection at every round trip of a call in turn, in every way, and checks the
 * promises after each. The round trips are discovered by running the call, through the gRPC
 * interceptor and through the servlet filter.
 *
 * <p>{@code -Dopledger.sweep.cuts=2} also cuts every round trip of the recovery from each cut.
 */
@Tag(Slow.TAG)
class RoundTripSweepTest {
  private static final int CUTS_PER_CALL = Integer.getInteger("opledger.sweep.cuts", 1);

  /** How an earlier call with the same key ended, if there was one, and how this one's would. */
  enum Course {
    FIRST_CALL(null, Ends.APPLIED),
    REFUSAL(null, Ends.REFUSED),
    RECLAIM(Ends.WITHOUT_EFFECT, Ends.APPLIED),
    RECLAIM_AND_RELEASE(Ends.WITHOUT_EFFECT, Ends.WITHOUT_EFFECT),
    REPLAY(Ends.APPLIED, Ends.APPLIED);

    final Ends earlier;
    final Ends ends;

    Course(Ends earlier, Ends ends) {
      this.earlier = earlier;
      this.ends = ends;
    }
  }

  private enum Mishap {
    REQUEST_LOST(Fault.REQUEST_LOST),
    REPLY_LOST(Fault.REPLY_LOST),
    ARRIVES_AFTER_THE_ANSWER(Fault.REQUEST_LATE),
    /** While the retry's handler runs, or after the retry if that is a replay. */
    ARRIVES_DURING_THE_RETRY(Fault.REQUEST_LATE);

    final Fault fault;

    Mishap(Fault fault) {
      this.fault = fault;
    }
  }

  enum Transport {
    GRPC,
    HTTP
  }

  record Method(Transport transport, Effect effect) {
    Told call(String key) {
      return (transport == Transport.GRPC ? teller.send(effect, key) : http.send(effect, key))
          .join();
    }
  }

  private record Step(int trip, Mishap mishap) {}

  @AutoClose private static final Stage stage = new Stage();
  private static final Teller teller = stage.behindRelay();
  private static final HttpBank http = stage.closeAtEnd(teller.overHttp());

  static Stream<Arguments> calls() {
    return Stream.of(Transport.values())
        .flatMap(
            transport -> Stream.of(Effect.values()).map(effect -> new Method(transport, effect)))
        .flatMap(method -> Stream.of(Course.values()).map(course -> Arguments.of(method, course)));
  }

  @ParameterizedTest
  @MethodSource("calls")
  void promisesHoldWhicheverRoundTripIsCut(Method method, Course course) {
    List<Trip> plain = run(method, course, List.of());
    // If the relay took the ledger's statements for upkeep, they would never be cut.
    assertThat(plain).hasSizeGreaterThan(1);
    assertThat(plain.get(0).kind()).isEqualTo(Kind.CLAIM);
    assertThat(plain.get(plain.size() - 1).kind())
        .isIn(Kind.HANDLER_COMMIT, Kind.TRANSITION, Kind.READ);

    int runs = cutEach(method, course, List.of());

    assertThat(runs).isGreaterThanOrEqualTo(2 * Mishap.values().length);
    System.out.printf("%s %s: %d runs over %s%n", method, course, runs, plain);
  }

  /**
   * Extends a plan by a cut of each later round trip, and returns how many runs that took. It goes
   * on until a call ends before its cut, because a slow handler makes one more round trip.
   */
  private static int cutEach(Method method, Course course, List<Step> plan) {
    if (plan.size() == CUTS_PER_CALL) {
      return 0;
    }
    int runs = 0;
    for (Mishap mishap : Mishap.values()) {
      for (int trip = plan.isEmpty() ? 0 : plan.get(plan.size() - 1).trip() + 1; ; trip++) {
        List<Step> longer = new ArrayList<>(plan);
        longer.add(new Step(trip, mishap));
        if (run(method, course, longer).size() <= trip) {
          break;
        }
        runs += 1 + cutEach(method, course, longer);
      }
    }
    return runs;
  }

  /** Makes one call under a plan of cuts, checks it and its retries, and returns its trips. */
  private static List<Trip> run(Method method, Course course, List<Step> plan) {
    String key = UUID.randomUUID().toString();
    teller.beforeAnswering = () -> {};
    if (course.earlier != null) {
      teller.ends = course.earlier;
      assertThat(method.call(key).verdict()).isEqualTo(course.earlier.verdict());
      teller.awaitIdle();
    }
    List<Trip> trips = new CopyOnWriteArrayList<>();
    Cut counter =
        stage.relay.cutNext(trip -> trip.servesACall() && !trips.add(trip), Fault.REQUEST_HELD);
    Map<Step, Cut> cuts = new LinkedHashMap<>();
    for (Step step : plan) {
      Predicate<Trip> wanted = trip -> trip.servesACall() && trips.size() == step.trip() + 1;
      cuts.put(step, stage.relay.cutNext(wanted, step.mishap().fault));
    }

    teller.ends = course.ends;
    teller.bank.starts.set(0);
    Told told = method.call(key);
    teller.awaitIdle();
    counter.cancel();
    String what = "%s in %s".formatted(plan, trips);
    cuts.entrySet().removeIf(cut -> cut.getValue().cancel());
    assertThat(cuts)
        .as(what)
        .hasSize((int) plan.stream().filter(step -> step.trip() < trips.size()).count());

    deliver(cuts, Mishap.ARRIVES_AFTER_THE_ANSWER);
    checkAnswer(method, course, key, told, what);
    checkRetry(method, key, told, () -> deliver(cuts, Mishap.ARRIVES_DURING_THE_RETRY), what);
    return trips;
  }

  private static void checkAnswer(
      Method method, Course course, String key, Told told, String what) {
    boolean replay = course == Course.REPLAY;
    // Only a handler's own transaction can be lost with its connection. The ledger repeats the
    // rest.
    if (method.effect() == Effect.EXTERNAL || replay) {
      assertThat(told.verdict()).as(what).isEqualTo(course.ends.verdict());
    } else {
      assertThat(told.verdict()).as(what).isIn(course.ends.verdict(), "NOT_APPLIED");
    }
    assertThat(told.replayed()).as(what).isEqualTo(replay);
    assertThat(teller.bank.starts).as(what).hasValue(replay ? 0 : 1);
    assertThat(stage.effects(key, teller)).as(what).isEqualTo(receipts(told));
    assertThat(stage.state(key)).as(what).isEqualTo(stateAfter(told));
  }

  /** The retry's handler would succeed, so it shows any outcome that was told but not kept. */
  private static void checkRetry(
      Method method, String key, Told told, Runnable lateRequests, String what) {
    teller.ends = Ends.APPLIED;
    teller.beforeAnswering = lateRequests::run;
    Told retry = method.call(key);
    lateRequests.run();

    if (stateAfter(told).equals("RELEASED")) {
      assertThat(retry.verdict()).as(what).isEqualTo("OK");
      assertThat(retry.replayed()).as(what).isFalse();
    } else {
      assertThat(retry).as(what).isEqualTo(told.asReplay());
    }
    assertThat(method.call(key)).as(what).isEqualTo(retry.asReplay());
    assertThat(stage.effects(key, teller)).as(what).isEqualTo(receipts(retry));
    teller.awaitIdle();
  }

  private static void deliver(Map<Step, Cut> cuts, Mishap due) {
    cuts.forEach(
        (step, cut) -> {
          if (step.mishap() == due) {
            cut.deliver();
          }
        });
  }

  private static List<String> receipts(Told told) {
    return Stream.ofNullable(told.receipt()).toList();
  }

  private static String stateAfter(Told told) {
    return switch (told.verdict()) {
      case "OK" -> "COMMITTED";
      case "FAILED_PRECONDITION" -> "REJECTED";
      default -> "RELEASED";
    };
  }
}
