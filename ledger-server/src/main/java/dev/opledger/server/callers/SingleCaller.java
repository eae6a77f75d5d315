package dev.opledger.server.callers;

import dev.opledger.grpc.CallerResolver;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import java.util.List;
import java.util.Optional;

/** One caller for all calls that bring no credentials. Thread-safe. */
public final class SingleCaller implements CallerResolver {
  private static final List<Metadata.Key<String>> CREDENTIALS =
      List.of(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER),
          Metadata.Key.of("cookie", Metadata.ASCII_STRING_MARSHALLER));
  private static final CallerResolver ANYONE = CallerResolver.singleCaller();

  private final RefusalLog refusals = new RefusalLog();

  @Override
  public Optional<String> resolve(ServerCall<?, ?> call, Metadata headers) {
    if (CREDENTIALS.stream().noneMatch(headers::containsKey)) {
      return ANYONE.resolve(call, headers);
    }
    return refusals.refuse(
        "a call has authorization or cookie, and under --caller single its replay would skip the"
            + " upstream's check of them. Use --caller jwt, api-key, mtls or header:NAME, or"
            + " anyone if all clients may see each other's answers");
  }
}
