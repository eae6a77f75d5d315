package dev.opledger.server.policy;

import dev.opledger.http.internal.route.RoutePattern;
import java.util.List;

/** HTTP requests as people name them. */
record RoutePatterns(List<RoutePattern> routes) implements Patterns {
  @Override
  public List<String> typed() {
    return routes.stream().map(RoutePattern::toString).toList();
  }

  @Override
  public boolean cover(String other) {
    RoutePattern pattern = new RoutePattern(other, /* narrow= */ true);
    return routes.stream().anyMatch(route -> route.covers(pattern));
  }

  @Override
  public boolean match(String verb, List<String> path) {
    return routes.stream().anyMatch(route -> route.matches(verb, path));
  }
}
