package dev.opledger.server.cli;

import static java.util.Objects.requireNonNullElse;

import dev.opledger.grpc.CallerResolver;
import dev.opledger.server.jwt.JwtCallers;
import dev.opledger.server.options.PortOptions;
import dev.opledger.server.startup.StartupException;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags that say how the proxy knows a keyed call's caller. */
final class CallerOptions {
  private static final String CALLERS = "header:NAME, mtls, jwt or single";

  @Option(
      names = "--caller",
      paramLabel = "KIND",
      description =
          "How a keyed call's caller is known: "
              + CALLERS
              + ".%n  Default: none; --upstream requires it")
  @Nullable String caller;

  @Option(
      names = "--jwks",
      paramLabel = "FILE_OR_URL",
      description = "The keys that sign tokens, for --caller jwt.%n  Default: none")
  @Nullable String jwks;

  @Option(
      names = "--jwt-issuer",
      paramLabel = "ISSUER",
      description = "The issuer that a token must name.%n  Default: none")
  @Nullable String jwtIssuer;

  @Option(
      names = "--jwt-audience",
      paramLabel = "AUDIENCE",
      description = "The audience that a token must name.%n  Default: none")
  @Nullable String jwtAudience;

  @Option(
      names = "--jwt-audience-claim",
      paramLabel = "CLAIM",
      description = "The claim that holds --jwt-audience, such as client_id.%n  Default: aud")
  @Nullable String jwtAudienceClaim;

  @Option(
      names = "--jwt-caller-claim",
      paramLabel = "CLAIM",
      description = "The claim that names the caller.%n  Default: sub")
  @Nullable String jwtCallerClaim;

  /** Throws {@link StartupException} for a mistake. */
  CallerResolver resolver(PortOptions ports) {
    if (caller == null) {
      throw new StartupException(
          "--upstream needs --caller, so that no caller gets another's answer: " + CALLERS);
    }
    String kind = caller.strip();
    if (kind.equalsIgnoreCase("jwt")) {
      if (jwks == null || jwtIssuer == null || jwtAudience == null) {
        throw new StartupException("--caller jwt needs --jwks, --jwt-issuer and --jwt-audience");
      }
      return new JwtCallers(
          jwks,
          new JwtCallers.Claims(
              jwtIssuer,
              jwtAudience,
              requireNonNullElse(jwtAudienceClaim, "aud"),
              requireNonNullElse(jwtCallerClaim, "sub")));
    }
    if (jwks != null || jwtIssuer != null || jwtAudience != null) {
      throw new StartupException("--jwks, --jwt-issuer and --jwt-audience need --caller jwt");
    }
    if (jwtAudienceClaim != null || jwtCallerClaim != null) {
      throw new StartupException("--jwt-audience-claim and --jwt-caller-claim need --caller jwt");
    }
    if (kind.equalsIgnoreCase("mtls") && ports.tlsClientCa == null) {
      throw new StartupException("--caller mtls needs --tls-cert, --tls-key and --tls-client-ca");
    }
    try {
      return CallerResolver.parse(kind);
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use --caller (" + CALLERS + ")", e);
    }
  }
}
