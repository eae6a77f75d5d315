package dev.opledger.harness.shop;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.harness.shop.Purchase.Answer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.awaitility.Awaitility;
import org.jspecify.annotations.Nullable;

/**
 * Kills the shop with one call held at each point of a step. A held request is then dropped, which
 * is a death just before it, or carried out, which is a death just after.
 */
final class Kills {
  /**
   * Where a call is held, and its step's state after a death before and after that request.
   *
   * @param trip null for the request to the provider
   */
  private record Point(Course course, @Nullable Predicate<Trip> trip, String before, String after) {
    Point(Course course, @Nullable Predicate<Trip> trip, String state) {
      this(course, trip, state, state);
    }
  }

  /**
   * A call that waits at its point.
   *
   * @param end lets its request go on if it is given true, and otherwise drops it
   */
  private record HeldCall(
      Point point, Purchase purchase, CompletableFuture<Answer> answer, Consumer<Boolean> end) {}

  private static final @Nullable Predicate<Trip> PROVIDER = null;
  private static final Predicate<Trip> LOOKUP = mentioning("from product");
  private static final Predicate<Trip> INSERT = mentioning("insert into purchase");
  private static final Predicate<Trip> COMMIT = mentioning(".commit_attempt(");
  private static final Predicate<Trip> ROLLBACK = running("ROLLBACK");

  /**
   * The ledger sends each kind of write through one queue, which a held write blocks. So those
   * three come last, and a step's other outcomes are caught between the requests on either side.
   */
  private static final List<Point> POINTS =
      List.of(
          new Point(Course.FIRST_CALL, LOOKUP, "none"),
          new Point(Course.FIRST_CALL, PROVIDER, "IN_PROGRESS"),
          new Point(Course.FIRST_CALL, INSERT, "COMMITTED"),
          new Point(Course.FIRST_CALL, COMMIT, "COMMITTED"),
          new Point(Course.DECLINED, PROVIDER, "IN_PROGRESS"),
          new Point(Course.DECLINED, ROLLBACK, "REJECTED"),
          new Point(Course.UNCLEAR_CHARGE, PROVIDER, "IN_PROGRESS"),
          new Point(Course.UNCLEAR_CHARGE, ROLLBACK, "COMPLETION_UNKNOWN"),
          new Point(Course.SECOND_CHARGE, PROVIDER, "IN_PROGRESS"),
          new Point(Course.RESUMED, LOOKUP, "COMMITTED"),
          new Point(Course.RESUMED, COMMIT, "COMMITTED"),
          new Point(Course.FIRST_CALL, ofStep(Kind.TRANSITION), "IN_PROGRESS", "COMMITTED"),
          new Point(Course.SECOND_CHARGE, ofStep(Kind.RECLAIM), "RELEASED", "IN_PROGRESS"),
          new Point(Course.FIRST_CALL, ofStep(Kind.CLAIM), "none", "IN_PROGRESS"));

  private final SpringShop shop;
  private final Customer customer;
  private final List<HeldCall> interrupted = new ArrayList<>();

  Kills(SpringShop shop, Customer customer) {
    this.shop = shop;
    this.customer = customer;
  }

  /** Kills the running shop, just after each held request or just before. */
  void kill(boolean after) {
    List<Purchase> purchases =
        POINTS.stream().map(point -> point.course().prepare(shop, customer)).toList();
    List<HeldCall> held = new ArrayList<>();
    for (int i = 0; i < POINTS.size(); i++) {
      held.add(hold(POINTS.get(i), purchases.get(i)));
    }
    assertThat(held).as("held calls").noneMatch(call -> call.answer().isDone());

    shop.server.kill();
    held.forEach(call -> call.end().accept(after));
    shop.relay.dropConnections();
    interrupted.addAll(held);

    // The server may still be working on a request whose sender has died.
    Awaitility.await()
        .atMost(Duration.ofMinutes(1))
        .untilAsserted(() -> held.forEach(call -> checkWhatIsLeft(call, after)));
  }

  /** Makes sure that a call really died at its point. */
  private void checkWhatIsLeft(HeldCall call, boolean after) {
    Point point = call.point();
    List<String> step = shop.site.states(call.purchase(), "%#charge");
    assertThat(step.isEmpty() ? "none" : step.get(0))
        .as("the step at point %s", POINTS.indexOf(point))
        .isEqualTo(after ? point.after() : point.before());
    assertThat(shop.orders(call.purchase()))
        .as("orders at point %s", POINTS.indexOf(point))
        .hasSize(after && COMMIT.equals(point.trip()) ? 1 : 0);
  }

  /**
   * Has the running shop finish every call that a kill interrupted. Returns how many those were.
   */
  int recover() {
    interrupted.forEach(call -> customer.check(call.purchase(), call.answer().join()));
    // "Not applied" is refused until a dead owner's deadline has passed. This saves the wait.
    shop.site.database.execute(
        """
        UPDATE opledger.operation SET deadline = now() - interval '1 hour'
        WHERE state = 'COMPLETION_UNKNOWN'
        """);
    interrupted.forEach(call -> customer.finish(call.purchase()));
    return interrupted.size();
  }

  /** Starts a call, and waits until it is at its point. */
  private HeldCall hold(Point point, Purchase purchase) {
    if (point.trip() == null) {
      Provider.Hold hold = shop.provider.holdNext(purchase.key());
      CompletableFuture<Answer> answer = shop.placeOrder(purchase);
      hold.await();
      return new HeldCall(point, purchase, answer, hold::end);
    }
    Cut cut = shop.relay.cutNext(point.trip(), Fault.REQUEST_HELD);
    CompletableFuture<Answer> answer = shop.placeOrder(purchase);
    cut.await();
    return new HeldCall(
        point,
        purchase,
        answer,
        goesOn -> {
          if (goesOn) {
            cut.deliver();
          }
        });
  }

  private static Predicate<Trip> mentioning(String text) {
    return trip -> trip.mentions(text);
  }

  private static Predicate<Trip> running(String statement) {
    return trip -> trip.statements().contains(statement);
  }

  private static Predicate<Trip> ofStep(Kind kind) {
    return trip ->
        trip.kind() == kind && new String(trip.request().bytes(), ISO_8859_1).contains("#charge");
  }
}
