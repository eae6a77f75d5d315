package dev.opledger.harness.chaos;

import dev.opledger.harness.chaos.Key.Route;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;

/**
 * The keys that are left unknown, though no script asked for that and no instance was lost.
 *
 * @param keysSent in the whole run
 * @param outages of the provider
 */
record Unexplained(List<Key> keys, int keysSent, long outages) {
  private static final Set<Route> BURSTING =
      EnumSet.of(Route.LARGE_RESPONSE, Route.OVERSIZED_RESPONSE);

  /**
   * What one outage may cost one proxy: the run that pauses it, its running calls and its trials. A
   * slow answer to an earlier call can end the pause, and then it takes another run.
   */
  private static final int UNKNOWNS_FOR_AN_OUTAGE = 40;

  /** A broken session can make a true unknown, as between an empty completion and its write. */
  private static final int KEYS_FOR_AN_UNKNOWN = 1_000;

  boolean isFlood() {
    return keys.size() > floodMark();
  }

  /**
   * Allows for one burst of large responses. A proxy that has seen none admits them all, and those
   * that it has no room for can wait at the upstream until their timeout.
   */
  long floodMark() {
    long large = keys.stream().filter(key -> BURSTING.contains(key.route())).count();
    return outages * Deployment.PROXIES.size() * UNKNOWNS_FOR_AN_OUTAGE
        + Math.min(large, Clients.BURST_KEYS)
        + 1
        + keysSent / KEYS_FOR_AN_UNKNOWN;
  }
}
