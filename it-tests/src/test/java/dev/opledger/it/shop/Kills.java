package dev.opledger.it.shop;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.it.shop.ShopProcess.Told;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.awaitility.Awaitility;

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
  private record Point(Course course, Predicate<Trip> trip, String before, String after) {
    Point(Course course, Predicate<Trip> trip, String state) {
      this(course, trip, state, state);
    }
  }

  private static final Predicate<Trip> PROVIDER = null;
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

  private final Site site;
  private final Audit audit;
  private final Map<String, CompletableFuture<Told>> interrupted = new LinkedHashMap<>();

  Kills(Site site, Audit audit) {
    this.site = site;
    this.audit = audit;
  }

  /** Kills the running shop, just after each held request or just before. */
  void kill(boolean after) {
    List<String> keys = POINTS.stream().map(point -> point.course().prepare(site, audit)).toList();
    List<Consumer<Boolean>> held = new ArrayList<>();
    for (int i = 0; i < keys.size(); i++) {
      held.add(hold(POINTS.get(i), keys.get(i)));
    }
    assertThat(keys).as("held calls").noneMatch(key -> interrupted.get(key).isDone());

    site.shop().kill();
    held.forEach(request -> request.accept(after));
    site.relay.dropConnections();

    // The server may still be working on a request whose sender has died.
    Awaitility.await()
        .atMost(Duration.ofMinutes(1))
        .untilAsserted(() -> checkWhatIsLeft(keys, after));
  }

  /** Makes sure that each call really died at its point. */
  private void checkWhatIsLeft(List<String> keys, boolean after) {
    for (int i = 0; i < keys.size(); i++) {
      Point point = POINTS.get(i);
      assertThat(stepState(keys.get(i)))
          .as("the step at point %d", i)
          .isEqualTo(after ? point.after() : point.before());
      assertThat(site.orders(keys.get(i)))
          .as("orders at point %d", i)
          .hasSize(after && COMMIT.equals(point.trip()) ? 1 : 0);
    }
  }

  /**
   * Has the running shop finish every call that a kill interrupted. Returns how many those were.
   */
  int recover() {
    interrupted.forEach((key, call) -> audit.check(key, call.join()));
    // "Not applied" is refused until a dead owner's deadline has passed. This saves the wait.
    site.query(
        """
        UPDATE opledger.operation SET deadline = now() - interval '1 hour'
        WHERE state = 'COMPLETION_UNKNOWN' RETURNING method
        """);
    interrupted.keySet().forEach(audit::finish);
    return interrupted.size();
  }

  /** Starts a call, and waits until it is at its point. The result may let its request go on. */
  private Consumer<Boolean> hold(Point point, String key) {
    if (point.trip() == PROVIDER) {
      Provider.Hold hold = site.provider.holdNext(key);
      interrupted.put(key, site.shop().placeOrder(key));
      hold.await();
      return hold::end;
    }
    Cut cut = site.relay.cutNext(point.trip(), Fault.REQUEST_HELD);
    interrupted.put(key, site.shop().placeOrder(key));
    cut.await();
    return goesOn -> {
      if (goesOn) {
        cut.deliver();
      }
    };
  }

  private String stepState(String key) {
    return site
        .query(
            "SELECT state FROM opledger.operation WHERE method LIKE '%#charge' AND" + Site.BY_KEY,
            key)
        .stream()
        .findFirst()
        .orElse("none");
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
