package dev.opledger.grpc.internal.wire;

import dev.opledger.internal.report.CallSpan;
import io.grpc.Metadata;
import java.util.Locale;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The metadata that the ledger reads and writes. */
public final class Headers {
  public static final Metadata.Key<String> KEY = ascii("idempotency-key");
  public static final Metadata.Key<String> REPLAYED = ascii("idempotent-replayed");
  public static final Metadata.Key<String> OPERATION_ID = ascii("opledger-operation-id");
  public static final Metadata.Key<String> REASON = ascii("opledger-reason");
  public static final Metadata.Key<String> NOT_APPLIED = ascii("opledger-not-applied");
  public static final Metadata.Key<String> ATTEMPT = ascii("opledger-attempt");
  public static final Metadata.Key<String> PUSHBACK = ascii("grpc-retry-pushback-ms");
  public static final Metadata.Key<String> TRACEPARENT = ascii("traceparent");

  private static final String LEDGER_PREFIX = "opledger-";
  private static final Pattern VALID_NAME = Pattern.compile("[a-z0-9_.-]+");

  private Headers() {}

  /** The key of a text header. */
  public static Metadata.Key<String> ascii(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  /** The trace that a call's headers name, or empty. */
  public static String traceId(Metadata headers) {
    return CallSpan.traceId(headers.get(TRACEPARENT));
  }

  /** How the ledger answered, in the words of its metrics, or null if it did not. */
  public static @Nullable String resultOf(Metadata trailers) {
    String reason = trailers.get(REASON);
    if (reason != null) {
      return reason.toLowerCase(Locale.ROOT);
    }
    if (trailers.containsKey(REPLAYED)) {
      return "replayed";
    }
    return trailers.containsKey(OPERATION_ID) ? "executed" : null;
  }

  /** Whether {@link Metadata.Key} accepts this name. A foreign peer can send others. */
  public static boolean isValid(String name) {
    return VALID_NAME.matcher(name).matches();
  }

  /** Removes what only the ledger may say, so that no client or handler can pass for it. */
  public static void dropLedgerMetadata(Metadata metadata) {
    drop(metadata, name -> name.startsWith(LEDGER_PREFIX) || name.equals(REPLAYED.name()));
  }

  /** Removes the headers with these names, but for those that are not {@link #isValid valid}. */
  public static void drop(Metadata metadata, Predicate<String> names) {
    for (String name : metadata.keys()) {
      if (names.test(name) && isValid(name)) {
        Metadata.Key<?> key = isBinary(name) ? binary(name) : ascii(name);
        metadata.discardAll(key);
      }
    }
  }

  public static boolean isBinary(String name) {
    return name.endsWith(Metadata.BINARY_HEADER_SUFFIX);
  }

  public static Metadata.Key<byte[]> binary(String name) {
    return Metadata.Key.of(name, Metadata.BINARY_BYTE_MARSHALLER);
  }
}
