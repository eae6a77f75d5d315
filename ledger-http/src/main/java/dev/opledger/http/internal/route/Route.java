package dev.opledger.http.internal.route;

import dev.opledger.http.internal.digest.JsonFields;
import dev.opledger.internal.decision.HttpStatuses;
import dev.opledger.internal.model.MethodPolicy;
import java.util.Comparator;
import java.util.List;
import java.util.function.Function;

/** How the ledger treats some requests. */
public record Route(MethodPolicy policy, JsonFields fields) {
  private static final Comparator<Route> STRICTNESS =
      Comparator.<Route, Boolean>comparing(route -> !route.policy.skipped())
          .thenComparing(route -> route.policy.keyRequired())
          .thenComparing(Route::hasKeyField)
          .thenComparing(route -> !route.name().isEmpty());

  /**
   * Of the routes of a path's readings, the one that protects most, so that no spelling dodges it.
   */
  public static Route strictest(String path, Function<List<String>, Route> routeOfReading) {
    List<List<String>> readings = PathReadings.of(path);
    return readings.size() == 1
        ? routeOfReading.apply(readings.get(0))
        : readings.stream().map(routeOfReading).max(STRICTNESS).orElseThrow();
  }

  /**
   * Returns the status, or throws {@link IllegalArgumentException} if it cannot mean "no effect".
   */
  public static int checkNotApplied(int status) {
    if (status < 300 || status > 599 || HttpStatuses.isSuccess(status)) {
      throw new IllegalArgumentException("'" + status + "' is not an error status such as 429");
    }
    return status;
  }

  /** Its patterns, or empty for the requests that none matches. */
  public String name() {
    return policy.route();
  }

  public boolean hasKeyField() {
    return !fields.key().isEmpty();
  }

  /** Whether the request goes to its handler unread, as if there were no ledger. */
  public boolean letsThrough(String verb, boolean hasKeyHeader) {
    return RoutePattern.passesThrough(verb) || policy.letsThrough(hasKeyHeader || hasKeyField());
  }
}
