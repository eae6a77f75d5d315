package dev.opledger.server.runtime;

import com.google.common.cache.CacheBuilder;
import java.util.Map;

/** The moving average of each method's answers, in bytes. Its user provides the locking. */
final class AnswerSizes {
  /** Clients can make up methods. */
  private static final int MAX_METHODS = 4096;

  /** Each answer makes up one part in this many of the average. */
  private static final int PARTS = 8;

  private final Map<String, Long> averages =
      CacheBuilder.newBuilder().maximumSize(MAX_METHODS).<String, Long>build().asMap();

  long of(String method) {
    return averages.getOrDefault(method, 0L);
  }

  void add(String method, long bytes) {
    long average = of(method);
    averages.put(method, average + (bytes - average) / PARTS);
  }
}
