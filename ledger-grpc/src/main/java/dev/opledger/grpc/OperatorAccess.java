package dev.opledger.grpc;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import dev.opledger.grpc.TokenFile.Token;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import java.security.MessageDigest;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Decides who may call {@link OperationsService}, and names each operator for its history.
 * Thread-safe.
 *
 * <pre>{@code
 * adminServer.addService(
 *     ServerInterceptors.intercept(
 *         OperationsService.builder(ledger).actor(OperatorAccess::operator).build(),
 *         OperatorAccess.byToken(() -> tokens)));
 * }</pre>
 */
public final class OperatorAccess implements ServerInterceptor {
  private static final Context.Key<String> OPERATOR =
      Context.keyWithDefault("opledger-operator", "");
  private static final Metadata.Key<String> AUTHORIZATION = Headers.ascii("authorization");
  private static final Pattern BEARER = Pattern.compile("(?i) *bearer +(\\S+) *");

  private final @Nullable Supplier<List<Token>> tokens;

  private OperatorAccess(@Nullable Supplier<List<Token>> tokens) {
    this.tokens = tokens;
  }

  /**
   * Requires the header {@code authorization: Bearer TOKEN}, and names the operator after the
   * token. A read-only token may call only the methods that are marked as having no side effects.
   *
   * @param tokens is asked at each call, on gRPC's threads
   */
  public static OperatorAccess byToken(Supplier<List<Token>> tokens) {
    return new OperatorAccess(requireNonNull(tokens, "tokens"));
  }

  /**
   * Refuses nobody, so use it only on a port that requires a client certificate or that only
   * operators can reach. An operator has the certificate's name, or else {@code anonymous}.
   */
  public static OperatorAccess forAnyoneConnected() {
    return new OperatorAccess(null);
  }

  /** Returns who made the current call, or an empty name if it has not passed this interceptor. */
  public static String operator() {
    return OPERATOR.get();
  }

  @Override
  public <Q, R> ServerCall.Listener<Q> interceptCall(
      ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
    String name;
    if (tokens == null) {
      name = CallerResolver.fromMutualTls().resolve(call, headers).orElse("anonymous");
    } else {
      Optional<Token> token = presented(tokens.get(), headers);
      if (token.isEmpty()) {
        return refuse(
            call,
            Status.UNAUTHENTICATED,
            "Send an operator's token in the header 'authorization: Bearer TOKEN'.");
      }
      if (token.get().readOnly() && !call.getMethodDescriptor().isSafe()) {
        return refuse(call, Status.PERMISSION_DENIED, "This token is read-only.");
      }
      name = token.get().name();
    }
    return Contexts.interceptCall(Context.current().withValue(OPERATOR, name), call, headers, next);
  }

  private static <Q> ServerCall.Listener<Q> refuse(
      ServerCall<Q, ?> call, Status status, String why) {
    call.close(status.withDescription(why), new Metadata());
    return new ServerCall.Listener<>() {};
  }

  private static Optional<Token> presented(List<Token> tokens, Metadata headers) {
    Matcher bearer = BEARER.matcher(requireNonNullElse(headers.get(AUTHORIZATION), ""));
    if (!bearer.matches()) {
      return Optional.empty();
    }
    byte[] secret = bearer.group(1).getBytes(UTF_8);
    // The time of each comparison depends on the length of its first argument alone.
    return tokens.stream()
        .filter(token -> MessageDigest.isEqual(secret, token.secret().getBytes(UTF_8)))
        .findFirst();
  }
}
