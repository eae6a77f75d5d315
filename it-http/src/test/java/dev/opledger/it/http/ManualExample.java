package dev.opledger.it.http;

import dev.opledger.Ledger;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.ServletContext;
import java.util.EnumSet;

/** The manual's example of the filter, which {@link FilterTest} runs. */
final class ManualExample {
  private ManualExample() {}

  static void protect(ServletContext context, Ledger ledger) {
    IdempotencyFilter filter =
        IdempotencyFilter.builder(ledger, "shop", HttpCallerResolver.fromUserPrincipal())
            .transactional("POST /orders")
            .requireKey("POST /payouts/*")
            .notAppliedCodes("POST /payouts/*", 401, 429)
            .build();
    var registration = context.addFilter("opledger", filter);
    registration.setAsyncSupported(true);
    registration.addMappingForUrlPatterns(
        EnumSet.of(DispatcherType.REQUEST, DispatcherType.ASYNC), true, "/*");
  }
}
