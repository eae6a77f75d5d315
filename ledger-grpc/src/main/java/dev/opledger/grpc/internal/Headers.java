package dev.opledger.grpc.internal;

import io.grpc.Metadata;

/** The metadata that the ledger reads and writes. */
public final class Headers {
  public static final Metadata.Key<String> KEY = ascii("idempotency-key");
  public static final Metadata.Key<String> REPLAYED = ascii("idempotent-replayed");
  public static final Metadata.Key<String> OPERATION_ID = ascii("opledger-operation-id");
  public static final Metadata.Key<String> REASON = ascii("opledger-reason");
  public static final Metadata.Key<String> NOT_APPLIED = ascii("opledger-not-applied");
  static final Metadata.Key<String> PUSHBACK = ascii("grpc-retry-pushback-ms");
  static final Metadata.Key<String> TRACEPARENT = ascii("traceparent");

  private Headers() {}

  /** The key of a text header. */
  public static Metadata.Key<String> ascii(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }
}
