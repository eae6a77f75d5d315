package dev.opledger.server.runtime;

import static java.util.Objects.requireNonNull;

import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** Puts the requests of an HTTP port within its limits on open calls and memory. Thread-safe. */
public final class HttpLimits {
  /** How the limits end a request. */
  public interface Client {
    /** Answers a request that has run nothing, and never will. */
    void refuse(String why);

    /** Drops what the client has not read. */
    void cutOff();

    /** Who shares the limits fairly with others. Asked only when room is short. */
    Object caller();
  }

  private final OpenCalls<Place> places;
  private final Budgets budgets;

  public HttpLimits(int maxCalls, long maxBytes) {
    this.places = new OpenCalls<>(maxCalls);
    this.budgets = new Budgets(maxBytes);
  }

  /**
   * Returns null if it has refused the request. Answers on one {@code route} are expected to be
   * alike.
   */
  public @Nullable Place enter(Client client, String route, boolean keyed, long headerBytes) {
    MemoryBudget budget = budgets.of(keyed);
    Place place = new Place(client, places.isBusy() || budget.isBusy() ? client.caller() : null);
    place.account = budget.open(route, place.caller, headerBytes, place);
    if (place.account == null) {
      client.refuse(MemoryBudget.NO_ROOM);
      return null;
    }
    Place loser = places.enter(place, place.caller);
    if (loser != null) {
      loser.refuse(OpenCalls.NO_PLACE);
    }
    return place;
  }

  /**
   * One request's place and account, until it {@linkplain #leave leaves}. It may be refused
   * meanwhile.
   */
  public final class Place implements MemoryBudget.Client {
    private final Client client;
    private final @Nullable Object caller;

    /** A request is either refused or run, and never both. */
    private final AtomicBoolean decided = new AtomicBoolean();

    private volatile MemoryBudget.@Nullable Account account;

    private Place(Client client, @Nullable Object caller) {
      this.client = client;
      this.caller = caller;
    }

    public MemoryBudget.Account account() {
      return requireNonNull(account);
    }

    /** Counts bytes of its body that have arrived. False if it has been refused. */
    public boolean addRequest(long bytes) {
      if (!account().tryAddRequest(bytes)) {
        refuse(MemoryBudget.NO_ROOM);
      }
      return !decided.get();
    }

    /** From now on it does not make way for others. False if it already has. */
    public boolean tryCommitToRun() {
      if (decided.getAndSet(true)) {
        return false;
      }
      places.requestArrived(this);
      account().requestArrived();
      return true;
    }

    /** Its answer is now the client's to read. */
    public void sent() {
      account().sent();
    }

    public void leave() {
      places.leave(this, caller);
      account().clientGone();
    }

    @Override
    public void refuseStalledRequest() {
      refuse(MemoryBudget.NO_ROOM);
    }

    @Override
    public void cutOff() {
      client.cutOff();
    }

    private void refuse(String why) {
      if (!decided.getAndSet(true)) {
        client.refuse(why);
      }
    }
  }
}
