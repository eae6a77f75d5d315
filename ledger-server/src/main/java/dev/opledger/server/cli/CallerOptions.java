package dev.opledger.server.cli;

import static java.util.Objects.requireNonNullElse;

import dev.opledger.internal.caller.CallerKind;
import dev.opledger.server.callers.ApiKeyCallers;
import dev.opledger.server.callers.CallerList;
import dev.opledger.server.callers.SingleCaller;
import dev.opledger.server.jwt.JwtCallers;
import dev.opledger.server.options.PortOptions;
import dev.opledger.server.startup.StartupException;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags that say how the proxy knows a keyed call's caller. */
final class CallerOptions {
  private static final String CALLERS = "jwt, mtls, header:NAME, api-key, single or anyone";

  @Option(
      names = "--caller",
      paramLabel = "KIND",
      description =
          "How a keyed call's caller is known: "
              + CALLERS
              + ". A list, such as jwt,header:x-merchant, takes all of them together.%n  Default: none; --upstream requires it")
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
  CallerKind resolver(PortOptions ports) {
    if (caller == null) {
      throw new StartupException(
          "--upstream needs --caller, so that no caller gets another's answer: " + CALLERS);
    }
    List<String> kinds = kinds();
    if (!usesTokens()) {
      if (jwks != null || jwtIssuer != null || jwtAudience != null) {
        throw new StartupException("--jwks, --jwt-issuer and --jwt-audience need --caller jwt");
      }
      if (jwtAudienceClaim != null || jwtCallerClaim != null) {
        throw new StartupException("--jwt-audience-claim and --jwt-caller-claim need --caller jwt");
      }
    }
    if (kinds.contains("mtls") && ports.tlsClientCa == null) {
      throw new StartupException("--caller mtls needs --tls-cert, --tls-key and --tls-client-ca");
    }
    if (kinds.size() == 1) {
      return resolver(kinds.get(0));
    }
    if (kinds.contains("single") || kinds.contains("anyone")) {
      throw new StartupException(
          "--caller single and anyone name no part of a list; use one alone");
    }
    if (usesTokens() && kinds.contains("api-key")) {
      throw new StartupException(
          "--caller jwt and api-key both read authorization; use one of them");
    }
    return new CallerList(kinds.stream().collect(Collectors.toMap(kind -> kind, this::resolver)));
  }

  boolean usesTokens() {
    return kinds().contains("jwt");
  }

  /** In the one spelling that goes into a list's names. */
  private List<String> kinds() {
    return Stream.of(requireNonNullElse(caller, "").split(",", -1))
        .map(kind -> kind.strip().toLowerCase(Locale.ROOT).replaceFirst(":\\s+", ":"))
        .distinct()
        .toList();
  }

  private CallerKind resolver(String kind) {
    try {
      return switch (kind) {
        case "jwt" -> tokens();
        case "api-key" -> new ApiKeyCallers();
        case "single" -> new SingleCaller();
        case "anyone" -> CallerKind.SINGLE;
        default -> CallerKind.parse(kind);
      };
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use --caller (" + CALLERS + ")", e);
    }
  }

  private JwtCallers tokens() {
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
}
