package dev.opledger.harness.chaos;

import static java.util.stream.Collectors.groupingBy;

import dev.opledger.harness.chaos.Evidence.Row;
import dev.opledger.harness.chaos.Key.Answer;
import dev.opledger.harness.chaos.Key.Route;
import java.util.List;

/**
 * The keys that are left unknown, though no script asked for that and no instance was lost.
 *
 * @param keysSent in the whole run
 * @param outages of the provider
 */
record Unexplained(List<Key> keys, int keysSent, List<Fault> outages, Evidence evidence) {
  /** Three runs of ten, since successes from the outage's first moment can end a run. */
  private static final int UNKNOWNS_BEFORE_A_PAUSE = 30;

  private static final int TRIALS_IN_AN_OUTAGE = 4;

  /** A broken session can make a true unknown, as between an empty completion and its write. */
  private static final int KEYS_FOR_AN_UNKNOWN = 1_000;

  boolean isFlood() {
    return keys.size() > floodMark();
  }

  /** Allows for one burst of large responses, which a starved provider cannot send in time. */
  long floodMark() {
    long timedOut =
        keys.stream()
            .filter(key -> key.route().isLarge() && !evidence.effectsOf(key).isEmpty())
            .count();
    return outages.stream().mapToLong(this::allowedIn).sum()
        + Math.min(timedOut, Clients.BURST_KEYS)
        + 1
        + keysSent / KEYS_FOR_AN_UNKNOWN;
  }

  private long allowedIn(Fault outage) {
    long from = outage.startMillis() - Node.TIMEOUT.toMillis();
    return keys.stream()
        .filter(key -> key.route() == Route.PROXIED || key.route().isLarge())
        .filter(key -> evidence.effectsOf(key).isEmpty())
        .filter(key -> from <= claimedMillis(key) && claimedMillis(key) <= outage.endMillis())
        .collect(groupingBy(key -> rowOf(key).instance()))
        .values()
        .stream()
        .mapToLong(failed -> claimedBeforeThePause(failed) + TRIALS_IN_AN_OUTAGE)
        .sum();
  }

  /**
   * A pause cannot save calls that are running, and a slow machine has many. So what is judged is
   * what one proxy went on to claim, once it had told enough callers to have paused.
   */
  private long claimedBeforeThePause(List<Key> failed) {
    long pausedMillis =
        failed.stream()
            .flatMapToLong(
                key ->
                    key.answers().stream()
                        .filter(answer -> answer.verdict().equals(Answer.UNKNOWN))
                        .mapToLong(Answer::heardMillis)
                        .limit(1))
            .sorted()
            .skip(UNKNOWNS_BEFORE_A_PAUSE - 1)
            .findFirst()
            .orElse(Long.MAX_VALUE);
    return failed.stream().filter(key -> claimedMillis(key) <= pausedMillis).count();
  }

  private long claimedMillis(Key key) {
    return rowOf(key).claimed().toEpochMilli();
  }

  private Row rowOf(Key key) {
    return evidence.unknownOf(key).orElseThrow();
  }
}
