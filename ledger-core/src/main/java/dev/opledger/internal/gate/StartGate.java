package dev.opledger.internal.gate;

import dev.opledger.Reason;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.report.Metrics;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.OptionalLong;
import java.util.TreeMap;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Says whether an attempt may start: not while its method or its caller has a {@link Pause}, trials
 * aside, and not above its method's {@link ConcurrencyLimit}. Thread-safe.
 */
public final class StartGate {
  private static final Logger log = LoggerFactory.getLogger(StartGate.class);

  /** Through the proxy, clients choose the method names. */
  private static final int MAX_REMEMBERED = 10_000;

  private static final Declined PAUSED =
      new Declined(
          Reason.NOT_APPLIED,
          "this method is paused, because its latest attempts ended without a definite result");
  private static final Declined OVERLOADED =
      new Declined(
          Reason.OVERLOADED, "this method's attempts time out when more of them run at once");

  /** Whom a pause is for. With no caller it is for all. */
  private record Subject(String method, @Nullable Hash caller) {
    boolean covers(Identity identity) {
      return method.equals(identity.method())
          && (caller == null || caller.equals(identity.caller()));
    }

    String describe() {
      return caller == null ? "all" : caller.hex();
    }
  }

  private final int pauseAfter;
  private final LongSupplier clock;
  private final Supplier<Metrics> metrics;
  private final Map<Subject, Pause> pauses = new Recent<>();
  private final Map<String, ConcurrencyLimit> limits = new Recent<>();

  /** By serial number. */
  private final NavigableMap<Long, Identity> running = new TreeMap<>();

  private long started;

  /** {@code pauseAfter} is the length of a run that pauses, or 0 for no pauses. */
  public StartGate(int pauseAfter, LongSupplier clock, Supplier<Metrics> metrics) {
    this.pauseAfter = pauseAfter;
    this.clock = clock;
    this.metrics = metrics;
  }

  /**
   * Why an attempt would be refused now, or null if it would not. It takes no place, but does put
   * the caller in line for a trial.
   */
  public synchronized @Nullable Declined refusal(Identity identity) {
    long now = clock.getAsLong();
    List<Pause> begun = pausesOf(identity);
    ConcurrencyLimit limit = limits.get(identity.method());
    Declined refusal;
    if (begun.isEmpty()) {
      refusal = limit != null && limit.isFull() ? OVERLOADED : null;
    } else {
      Pause own = pauses.get(new Subject(identity.method(), identity.caller()));
      Pause.Asker asker = new Pause.Asker(identity.caller(), own == null ? 0 : own.latestUnknown());
      // A trial is not limited, or those that hang would keep the next ones out.
      refusal = begun.stream().anyMatch(pause -> pause.holdsBack(asker, now)) ? PAUSED : null;
    }
    // An overload often brings a pause too, and the calls will still be there when that ends.
    if (refusal != null && limit != null) {
      limit.markNeeded(now);
    }
    return refusal;
  }

  /** Asks for an attempt's start. Whatever the answer, the ticket must be ended. */
  public synchronized Ticket enter(Identity identity, Duration timeout) {
    long now = clock.getAsLong();
    Declined refusal = refusal(identity);
    if (refusal != null) {
      return new Ticket(identity, 0, refusal, null);
    }
    ConcurrencyLimit limit =
        limits.computeIfAbsent(identity.method(), unused -> ConcurrencyLimit.none());
    if (limit.liftIfUnneeded(now, timeout.toNanos())) {
      log.info("No longer limiting the attempts of method={}", identity.method());
    }
    List<Pause> trialOf = pausesOf(identity);
    trialOf.forEach(pause -> pause.startTrial(now));
    running.put(++started, identity);
    return new Ticket(
        identity, started, null, new Place(limit, limit.start(now, timeout.toNanos()), trialOf));
  }

  /** How many methods, and callers of a method, are paused. */
  public synchronized long paused() {
    long now = clock.getAsLong();
    return pauses.values().stream().filter(pause -> pause.isFelt(now)).count();
  }

  private record Place(ConcurrencyLimit limit, ConcurrencyLimit.Start start, List<Pause> trialOf) {}

  /** One attempt's passage through the gate. */
  public final class Ticket {
    private final Identity identity;
    private final long serial;
    private final @Nullable Declined refusal;
    private @Nullable Place place;

    private Ticket(
        Identity identity, long serial, @Nullable Declined refusal, @Nullable Place place) {
      this.identity = identity;
      this.serial = serial;
      this.refusal = refusal;
      this.place = place;
    }

    /** Null if the attempt may start. */
    public @Nullable Declined refusal() {
      return refusal;
    }

    /** Only the first end counts, but a definite result that comes late still ends a pause. */
    public void end(Lesson lesson) {
      synchronized (StartGate.this) {
        Place held = place;
        place = null;
        if (held != null) {
          leave(identity, serial, held, lesson);
        }
        if (lesson == Lesson.DEFINITE && !pauses.isEmpty()) {
          subjectsOf(identity).forEach(subject -> resume(subject, serial));
        }
      }
    }
  }

  private void leave(Identity identity, long serial, Place place, Lesson lesson) {
    long now = clock.getAsLong();
    String method = identity.method();
    ConcurrencyLimit limit = place.limit();
    limit.leave();
    running.remove(serial);
    switch (lesson) {
      case DEFINITE -> limit.finish(place.start(), now);
      case UNKNOWN, TIMED_OUT -> countUnknown(identity, serial, now);
      case NEVER_STARTED -> place.trialOf().forEach(pause -> pause.cancelTrial(now));
      case NOTHING -> {}
    }
    if (lesson == Lesson.TIMED_OUT
        && limit.timeOut(place.start())
        && limits.replace(method, limit, limit.afterOverload(now))) {
      log.warn(
          "Limiting the attempts of method={}: they timed out with running={} at once",
          method,
          (long) place.start().running());
    } else if (limit.holdsNothing()) {
      limits.remove(method, limit);
    }
  }

  private void countUnknown(Identity identity, long serial, long now) {
    if (pauseAfter == 0) {
      return;
    }
    for (Subject subject : subjectsOf(identity)) {
      Pause pause = pauses.computeIfAbsent(subject, unused -> new Pause(identity.caller()));
      pause.addUnknown(identity.caller(), serial);
      if (!pause.hasBegun()
          && (subject.caller() != null || pause.spansCallers())
          && pause.reaches(
              pauseAfter,
              firstOf(subject, running.descendingMap().tailMap(serial)).orElse(0),
              firstOf(subject, running.tailMap(serial)).orElse(Long.MAX_VALUE))) {
        pause.begin(now);
        metrics.get().paused(subject.method());
        log.warn(
            "Paused method={} caller_fingerprint={} after unknowns={} in a row. Trial calls will"
                + " show when it works again",
            subject.method(),
            subject.describe(),
            (long) pauseAfter);
      }
    }
  }

  private static OptionalLong firstOf(Subject subject, Map<Long, Identity> attempts) {
    return attempts.entrySet().stream()
        .filter(attempt -> subject.covers(attempt.getValue()))
        .mapToLong(Map.Entry::getKey)
        .findFirst();
  }

  private void resume(Subject subject, long definite) {
    Pause pause = pauses.get(subject);
    if (pause == null || !pause.addDefinite(definite)) {
      return;
    }
    pauses.remove(subject);
    if (pause.hasBegun()) {
      log.info("Resumed method={} caller_fingerprint={}", subject.method(), subject.describe());
    }
  }

  private List<Pause> pausesOf(Identity identity) {
    return pauses.isEmpty()
        ? List.of()
        : subjectsOf(identity).stream()
            .flatMap(subject -> Stream.ofNullable(pauses.get(subject)))
            .filter(Pause::hasBegun)
            .toList();
  }

  private static List<Subject> subjectsOf(Identity identity) {
    return List.of(
        new Subject(identity.method(), null), new Subject(identity.method(), identity.caller()));
  }

  /** Forgets what was used longest ago. */
  private static final class Recent<K, V> extends LinkedHashMap<K, V> {
    private static final long serialVersionUID = 1L;

    Recent() {
      super(16, 0.75f, /* accessOrder= */ true);
    }

    @Override
    protected boolean removeEldestEntry(Map.Entry<K, V> eldest) {
      return size() > MAX_REMEMBERED;
    }
  }
}
