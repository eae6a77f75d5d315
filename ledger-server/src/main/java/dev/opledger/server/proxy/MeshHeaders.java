package dev.opledger.server.proxy;

import dev.opledger.grpc.internal.ExecutableApi;
import io.grpc.Metadata;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** Keeps a service mesh between the proxy and its upstream from sending a keyed call twice. */
final class MeshHeaders {
  /**
   * With these a client has Envoy or Linkerd retry, hedge, or give up on a call that is running.
   */
  private static final Predicate<String> STEERING =
      Pattern.compile(
              "x-envoy-(?:max-retries|retry-.*|retriable-.*|hedge-.*|upstream-(?:rq|stream)-.*)|l5d-(?:retry-.*|timeout|response-timeout)")
          .asMatchPredicate();

  /** It takes precedence over the number of retries in Envoy's route. */
  private static final Metadata.Key<String> MAX_RETRIES =
      Metadata.Key.of("x-envoy-max-retries", Metadata.ASCII_STRING_MARSHALLER);

  private MeshHeaders() {}

  static void forbidRetries(Metadata headers) {
    ExecutableApi.dropMetadata(headers, STEERING);
    headers.put(MAX_RETRIES, "0");
  }
}
