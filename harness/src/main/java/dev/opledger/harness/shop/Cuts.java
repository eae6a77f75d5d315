package dev.opledger.harness.shop;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.harness.shop.Purchase.Answer;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Cuts the database connection at each round trip of a call in turn, as found by running it. */
final class Cuts {
  private static final List<Fault> FAULTS =
      List.of(Fault.REQUEST_LOST, Fault.REPLY_LOST, Fault.REQUEST_LATE);

  private final SpringShop shop;
  private final Customer customer;

  Cuts(SpringShop shop, Customer customer) {
    this.shop = shop;
    this.customer = customer;
  }

  /** Returns what was done, for the report. */
  String sweep(Course course) {
    int runs = 0;
    List<Trip> plain = List.of();
    for (Fault fault : FAULTS) {
      // It goes on until a call ends before its cut, because a slow handler makes one more trip.
      for (int position = 0; ; position++) {
        plain = run(course, fault, position);
        if (plain.size() <= position) {
          break;
        }
        runs++;
      }
    }
    assertThat(plain).as("round trips of %s", course).hasSizeGreaterThan(1);
    assertThat(plain.get(0).kind()).isEqualTo(Kind.CLAIM);
    return "%s: %s cuts over %s".formatted(course, runs, plain.stream().map(Cuts::name).toList());
  }

  /** Makes one call and finishes its key. Returns its round trips up to the cut. */
  private List<Trip> run(Course course, Fault fault, int position) {
    Purchase purchase = course.prepare(shop, customer);
    List<Trip> trips = new CopyOnWriteArrayList<>();
    Cut cut =
        shop.relay.cutNext(
            trip -> serves(purchase.key(), trip) && trips.add(trip) && trips.size() > position,
            fault);
    Answer answer = shop.placeOrder(purchase).join();
    if (!cut.cancel() && fault == Fault.REQUEST_LATE) {
      cut.deliver();
    }
    try {
      customer.check(purchase, answer);
      customer.finish(purchase);
    } catch (AssertionError e) {
      throw new AssertionError("%s at the last of %s".formatted(fault, trips), e);
    }
    return trips;
  }

  /** The ledger's statements name the key. The handler's do not, but only one call is running. */
  private static boolean serves(String key, Trip trip) {
    return trip.request().isAbout(key) || (trip.kind() == Kind.OTHER && !trip.isPoolChore());
  }

  private static String name(Trip trip) {
    return trip.kind() == Kind.OTHER
        ? trip.statements().get(trip.statements().size() - 1).strip().split("\\s", 2)[0]
        : trip.kind().name();
  }
}
