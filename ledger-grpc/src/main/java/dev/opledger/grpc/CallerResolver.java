package dev.opledger.grpc;

import dev.opledger.grpc.internal.wire.CallCredentials;
import dev.opledger.internal.caller.CallerKind;
import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import java.util.Optional;

/**
 * Names the caller of a keyed call. Two callers may use one key and never see each other's outcome.
 *
 * <p>The name must be authenticated, because a replay never reaches the handler or any interceptor
 * behind the ledger. It must be stable: a user or service id, never a token, so that a refreshed
 * token is the same caller. Only its hash is stored.
 *
 * <p>Called on gRPC's threads, in the call's {@code Context}, and concurrently.
 */
@FunctionalInterface
public interface CallerResolver {
  /** Returns the caller. Nothing, an empty name or an exception gives {@code CALLER_UNKNOWN}. */
  Optional<String> resolve(ServerCall<?, ?> call, Metadata headers);

  /**
   * Returns where the caller's name holds, such as a tenant or the token's issuer, if the name
   * alone is not unique. The first claim binds the key to it, and the same name and key in another
   * scope or in none get {@code KEY_REUSED}. A key that was first sent with none matches any, so a
   * scope can be added while retries are under way, where a longer name would run them again. Only
   * its hash is stored. An exception gives {@code CALLER_UNKNOWN}.
   */
  default Optional<String> scope(ServerCall<?, ?> call, Metadata headers) {
    return Optional.empty();
  }

  /**
   * The verified client certificate's first URI name, such as a SPIFFE id; else its subject, in RFC
   * 2253 form. Where the subject has no common name, the first DNS name is taken before it.
   */
  static CallerResolver fromMutualTls() {
    return of(CallerKind.MUTUAL_TLS);
  }

  /** The value that an authenticating interceptor, run before the ledger, put in the context. */
  static CallerResolver fromContext(Context.Key<String> key) {
    return (call, headers) -> Optional.ofNullable(key.get());
  }

  /**
   * The value of a header that appears exactly once. Use it only behind a gateway that
   * authenticates the client and overwrites the header.
   *
   * @throws IllegalArgumentException if {@code name} is not the name of a text header
   */
  static CallerResolver fromTrustedHeader(String name) {
    return of(CallerKind.header(name));
  }

  /** One caller, named {@code single}: whoever knows a key and its request gets its outcome. */
  static CallerResolver singleCaller() {
    return of(CallerKind.SINGLE);
  }

  /**
   * The resolver that a setting names, in any letter case: {@code single}, {@code mtls} or {@code
   * header:NAME}.
   *
   * @throws IllegalArgumentException for any other text, or a header that cannot name a caller
   */
  static CallerResolver parse(String setting) {
    return of(CallerKind.parse(setting));
  }

  private static CallerResolver of(CallerKind kind) {
    return (call, headers) -> kind.nameOf(new CallCredentials(call, headers));
  }
}
