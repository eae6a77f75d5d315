package dev.opledger.internal.model;

import java.time.Duration;
import java.util.Objects;

/** A ledger's times and limits. {@code PostgresLedger.Builder} explains each. */
public record Settings(
    Duration lease,
    Duration timeout,
    Duration duplicateWait,
    Duration retention,
    Duration databaseTimeout,
    int maxStoredResponseBytes,
    int maxStoredMetadataBytes,
    int maxCalls,
    long maxBufferedBytes,
    int pauseAfter) {

  public static final Duration MAX_TIME = Duration.ofDays(7);
  public static final Duration MAX_RETENTION = Duration.ofDays(36_500);
  private static final Duration MIN_TIME = Duration.ofMillis(100);

  /** As the limit on stored responses, lets not even an empty one through. */
  private static final int STORE_NONE = -1;

  public Settings with(Overrides overrides) {
    return overrides.equals(Overrides.NONE)
        ? this
        : new Settings(
            lease,
            Objects.requireNonNullElse(overrides.timeout(), timeout),
            duplicateWait,
            Objects.requireNonNullElse(overrides.retention(), retention),
            databaseTimeout,
            overrides.storeResponse() ? maxStoredResponseBytes : STORE_NONE,
            maxStoredMetadataBytes,
            maxCalls,
            maxBufferedBytes,
            pauseAfter);
  }

  public boolean canStore(Outcome outcome) {
    return (outcome.body() == null || outcome.bodyBytes() <= maxStoredResponseBytes)
        && outcome.metadataBytes() <= maxStoredMetadataBytes;
  }

  public static Duration checkTime(String name, Duration time) {
    return checkRange(name, time, MIN_TIME, MAX_TIME);
  }

  public static Duration checkRetention(Duration retention) {
    return checkRange("retention", retention, MIN_TIME, MAX_RETENTION);
  }

  /** Returns the value, or throws {@link IllegalArgumentException} with the setting's name. */
  public static <T extends Comparable<T>> T checkRange(String name, T value, T min, T max) {
    if (value.compareTo(min) < 0 || value.compareTo(max) > 0) {
      throw new IllegalArgumentException(
          "the %s must be from %s to %s, not %s"
              .formatted(name, show(min), show(max), show(value)));
    }
    return value;
  }

  private static String show(Object value) {
    if (value instanceof Duration time) {
      return time.toDays() > 0 ? time.toDays() + "d" : time.toMillis() + "ms";
    }
    return value.toString();
  }
}
