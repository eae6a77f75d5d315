package dev.opledger.server.callers;

import com.google.common.util.concurrent.RateLimiter;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tells the operator, now and then, why calls name no caller. Thread-safe. */
final class RefusalLog {
  private static final Logger log = LoggerFactory.getLogger(RefusalLog.class);
  private static final double LINES_PER_SECOND = 0.1;

  private final RateLimiter limit = RateLimiter.create(LINES_PER_SECOND);

  /** Returns the resolver's answer for such a call. */
  Optional<String> refuse(String why) {
    if (limit.tryAcquire()) {
      log.warn("Refusing keyed calls with CALLER_UNKNOWN: {}", why);
    }
    return Optional.empty();
  }
}
