package dev.opledger.harness.chaos;

import dev.opledger.fixtures.Waiting;
import dev.opledger.harness.chaos.Backends.Pause;
import dev.opledger.harness.chaos.Key.Answer;
import dev.opledger.harness.chaos.Key.Route;
import dev.opledger.harness.chaos.Key.Transport;
import dev.opledger.harness.chaos.Requests.Request;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Brings in new keys at a steady pace, and records every answer. While too many clients are waiting
 * it holds new keys back, and catches up afterwards: on a slow machine the retries would otherwise
 * take all of the processor, and the faults would find nothing to hit.
 *
 * <p>Most clients retry, each time at another instance, until the answer is final. Some race a
 * duplicate, and some ask again much later. Others take their first answer at its word and never
 * come back, because a retry would cover up a wrong "not applied".
 */
final class Clients implements AutoCloseable {
  static final int USUAL_RATE = 110;

  /** A call costs Citus five times as much, and instances must catch up between outages. */
  static final int CITUS_RATE = 30;

  private static final int WARM_UP_WAVES = 15;
  private static final int WAVE_KEYS = 40;
  private static final List<Route> WARM_UP =
      List.of(Route.TRANSFER, Route.PAYOUT, Route.PROXIED, Route.COMPLETED, Route.ORDER);

  private static final int BURST_PERIOD_KEYS = 5_000;
  private static final int BURST_START_KEYS = 300;
  static final int BURST_KEYS = 32;
  private static final int MAX_WAITING = 200;
  private static final long MAX_BACKOFF_MILLIS = 2_000;
  private static final long MAX_PATIENCE_MILLIS = 30_000;
  private static final int UNKNOWN_ANSWERS_BEFORE_GIVING_UP = 3;

  private final Deployment deployment;
  private final Requests requests = new Requests();
  private final Queue<Key> keys = new ConcurrentLinkedQueue<>();
  private final AtomicInteger notBegun = new AtomicInteger();
  private final AtomicInteger brought = new AtomicInteger();
  private final Set<Client> waiting = ConcurrentHashMap.newKeySet();
  private final ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();

  Clients(Deployment deployment) {
    this.deployment = deployment;
  }

  List<Key> keys() {
    return List.copyOf(keys);
  }

  int count() {
    return brought.get();
  }

  /** The keys whose clients still want an answer. */
  List<Key> waiting() {
    return waiting.stream().map(client -> client.key).distinct().toList();
  }

  /** Sends keys without faults. Cold processes cannot carry the rate, and starve the provider. */
  void warmUp() {
    SplittableRandom random = new SplittableRandom(0);
    for (int n = 1; n <= WARM_UP_WAVES * WAVE_KEYS; n++) {
      Route route = n % WAVE_KEYS == 1 ? Route.LARGE_RESPONSE : WARM_UP.get(n % WARM_UP.size());
      bring(newKey("warm-up-" + n, route, random), random.split());
      if (n % WAVE_KEYS == 0) {
        Waiting.until(() -> keys.stream().noneMatch(key -> key.answers().isEmpty()));
      }
    }
  }

  void bringKeys(SplittableRandom random, int perSecond, BooleanSupplier running)
      throws InterruptedException {
    long start = System.nanoTime();
    for (long n = 1; running.getAsBoolean(); n++) {
      TimeUnit.NANOSECONDS.sleep(start + n * 1_000_000_000 / perSecond - System.nanoTime());
      while (waiting.size() - notBegun.get() >= MAX_WAITING && running.getAsBoolean()) {
        Thread.sleep(10);
      }
      bring(newKey("key-" + n, chooseRoute(n, perSecond, random), random), random.split());
    }
  }

  /** One key in three goes over HTTP, so the HTTP proxy gets as many as each gRPC proxy. */
  private static Key newKey(String text, Route route, SplittableRandom random) {
    boolean http = route.isServedOverHttp() && random.nextInt(3) == 0;
    return new Key(text, route, http ? Transport.HTTP : Transport.GRPC);
  }

  private void bring(Key key, SplittableRandom random) {
    keys.add(key);
    brought.incrementAndGet();
    Pause pause = key.route() == Route.TRANSFER ? choosePause(random) : null;
    Request request = requests.of(key, pause, random);
    int node = random.nextInt(deployment.serving(key).size());
    // A paused handler may be frozen, and then needs a rival; a paused commit may be cut.
    boolean raced = pause == Pause.IN_HANDLER || random.nextInt(100) < 10;
    boolean retries = raced || random.nextInt(100) >= (pause == null ? 20 : 50);
    new Client(key, request, retries, node, random.split()).beginAfter(0);
    if (raced) {
      new Client(key, request, true, node + 1, random.split()).beginAfter(random.nextInt(3));
    }
    if (retries && random.nextInt(100) < 10) {
      new Client(key, request, true, node + 1, random.split()).beginAfter(random.nextInt(10_000));
    }
  }

  /**
   * Now and then come more large responses at once than a proxy has room for. A higher rate brings
   * no more of them a second, since one costs as much as a hundred other calls. Nor does it bring
   * more late successes: their method would be limited, and its clients would hold up all.
   */
  private static Route chooseRoute(long n, int perSecond, SplittableRandom random) {
    int thinning = Math.max(1, perSecond / USUAL_RATE);
    if (Math.floorMod(n - BURST_START_KEYS, BURST_PERIOD_KEYS * thinning) < BURST_KEYS) {
      return n % 8 == 0 ? Route.OVERSIZED_RESPONSE : Route.LARGE_RESPONSE;
    }
    int share = random.nextInt(1_000);
    for (Route route : Route.values()) {
      share -= perThousand(route);
      if (share < 0) {
        boolean thinned = route.isLarge() || route == Route.LATE_SUCCESS;
        return thinned && random.nextInt(thinning) > 0 ? Route.PROXIED : route;
      }
    }
    throw new IllegalStateException("The shares do not add up");
  }

  private static int perThousand(Route route) {
    return switch (route) {
      case TRANSFER -> 342;
      case EMPTY_COMPLETION -> 30;
      case COMPLETED -> 120;
      case PAYOUT -> 140;
      // With fewer, a proxy that never paused would stay under the mark of a flood.
      case PROXIED -> 180;
      case LARGE_RESPONSE -> 6;
      case OVERSIZED_RESPONSE -> 2;
      case MISBEHAVING -> 50;
      case ESCAPING -> 6;
      case LATE_SUCCESS -> 24;
      case CONSUMED -> 20;
      case ORDER -> 80;
    };
  }

  private static @Nullable Pause choosePause(SplittableRandom random) {
    int share = random.nextInt(100);
    if (share < 7) {
      return share < 3 ? Pause.IN_HANDLER : Pause.BEFORE_COMMIT_RECORD;
    }
    return share < 9 ? Pause.AFTER_COMMIT_RECORD : null;
  }

  /** One sender of one key, with one call at a time. */
  private final class Client {
    private final Key key;
    private final Request request;
    private final boolean retries;
    private final SplittableRandom random;
    private int turn;
    private int unknowns;
    private long backoffMillis = 50;
    private long patienceMillis;

    Client(Key key, Request request, boolean retries, int turn, SplittableRandom random) {
      this.key = key;
      this.request = request;
      this.retries = retries;
      this.turn = turn;
      this.random = random;
      this.patienceMillis = retries ? random.nextLong(500, 3_000) : MAX_PATIENCE_MILLIS;
      waiting.add(this);
    }

    void beginAfter(long millis) {
      notBegun.incrementAndGet();
      var unused = timer.schedule(notBegun::decrementAndGet, millis, TimeUnit.MILLISECONDS);
      callAfter(millis);
    }

    private void callAfter(long millis) {
      var unused = timer.schedule(this::call, millis, TimeUnit.MILLISECONDS);
    }

    private void call() {
      List<Node> nodes = deployment.serving(key);
      var unused =
          request.send(nodes.get(turn++ % nodes.size()), patienceMillis).thenAccept(this::hear);
    }

    private void hear(Answer answer) {
      key.answers().add(answer);
      boolean done =
          switch (answer.verdict()) {
            case Answer.OK, Answer.REFUSED, Answer.WITHOUT_RESPONSE -> true;
            // Only an operator may settle an external unknown. A transfer must settle by itself.
            case Answer.UNKNOWN ->
                !key.route().settlesByItself() && ++unknowns == UNKNOWN_ANSWERS_BEFORE_GIVING_UP;
            default -> false;
          };
      if (done || !retries) {
        waiting.remove(this);
      } else {
        patienceMillis = Math.min(MAX_PATIENCE_MILLIS, patienceMillis + 1_000);
        backoffMillis = Math.min(MAX_BACKOFF_MILLIS, 2 * backoffMillis);
        callAfter(random.nextLong(backoffMillis / 2, backoffMillis));
      }
    }
  }

  @Override
  public void close() {
    timer.shutdownNow();
    requests.close();
  }
}
