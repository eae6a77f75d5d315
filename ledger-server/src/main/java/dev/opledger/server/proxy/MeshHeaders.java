package dev.opledger.server.proxy;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.http.internal.wire.HeaderMap;
import io.grpc.Metadata;
import java.util.Locale;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** Keeps a service mesh between the proxy and its upstream from sending a keyed call twice. */
public final class MeshHeaders {
  /**
   * With these a client has Envoy or Linkerd retry, hedge, or give up on a call that is running.
   */
  private static final Predicate<String> STEERING =
      Pattern.compile(
              "x-envoy-(?:max-retries|retry-.*|retriable-.*|hedge-.*|upstream-(?:rq|stream)-.*)|l5d-(?:retry-.*|timeout|response-timeout)")
          .asMatchPredicate();

  /** It takes precedence over the number of retries in Envoy's route. */
  private static final String MAX_RETRIES = "x-envoy-max-retries";

  private MeshHeaders() {}

  static void forbidRetries(Metadata headers) {
    ExecutableApi.dropMetadata(headers, STEERING);
    headers.put(Metadata.Key.of(MAX_RETRIES, Metadata.ASCII_STRING_MARSHALLER), "0");
  }

  public static void forbidRetries(HeaderMap headers) {
    headers.removeIf(name -> STEERING.test(name.toLowerCase(Locale.ROOT)));
    headers.add(MAX_RETRIES, "0");
  }
}
