package dev.opledger.server.http;

import dev.opledger.http.internal.call.ForwardedRequest;
import dev.opledger.http.internal.digest.JsonFields;
import dev.opledger.http.internal.route.PathReadings;
import dev.opledger.http.internal.route.Route;
import dev.opledger.server.policy.MethodSettings;
import dev.opledger.server.policy.Policy;
import dev.opledger.server.policy.PolicyReview;
import java.util.List;
import java.util.Set;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The policy in force, by a request's verb and path. Thread-safe. */
final class HttpRoutes {
  private static final Logger log = LoggerFactory.getLogger(HttpRoutes.class);

  private volatile Policy policy;

  HttpRoutes(Policy policy) {
    this.policy = policy;
    PolicyReview.doubtfulCodes(policy).forEach(log::warn);
  }

  void followPolicy() {
    policy.follow(
        next -> {
          PolicyReview.newDoubtfulCodes(policy, next).forEach(log::warn);
          policy = next;
        });
  }

  Route of(String verb, String path) {
    Policy current = policy;
    return Route.strictest(path, reading -> toRoute(current.of(verb, reading)));
  }

  /** What each reading of the path has. */
  List<MethodSettings> settingsOf(String verb, String path) {
    Policy current = policy;
    return PathReadings.of(path).stream().map(reading -> current.of(verb, reading)).toList();
  }

  boolean reconcilesAny() {
    return policy.reconcilesAny();
  }

  private static Route toRoute(MethodSettings settings) {
    return new ForwardedRequest.Rule(
            settings.rule(),
            settings.skipped(),
            settings.keyRequired(),
            settings.effect(),
            settings.notAppliedCodes(),
            new JsonFields(
                settings.keyField(),
                Set.copyOf(settings.ignoredFields()),
                Set.copyOf(settings.labelFields())),
            settings.timeout(),
            settings.retention(),
            settings.storesResponse())
        .toRoute();
  }
}
