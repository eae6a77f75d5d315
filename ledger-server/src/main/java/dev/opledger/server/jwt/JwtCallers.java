package dev.opledger.server.jwt;

import com.google.common.util.concurrent.RateLimiter;
import com.nimbusds.jose.JOSEException;
import com.nimbusds.jose.JOSEObjectType;
import com.nimbusds.jose.JWSHeader;
import com.nimbusds.jose.JWSVerifier;
import com.nimbusds.jose.KeySourceException;
import com.nimbusds.jose.crypto.factories.DefaultJWSVerifierFactory;
import com.nimbusds.jose.proc.BadJOSEException;
import com.nimbusds.jose.proc.SecurityContext;
import com.nimbusds.jwt.JWTClaimsSet;
import com.nimbusds.jwt.SignedJWT;
import com.nimbusds.jwt.proc.DefaultJWTProcessor;
import dev.opledger.internal.caller.CallerKind;
import dev.opledger.internal.caller.Credentials;
import dev.opledger.server.startup.StartupException;
import java.security.Key;
import java.security.interfaces.EdECPublicKey;
import java.text.ParseException;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Names the caller by the issuer and one more claim of a verified bearer token. Thread-safe. */
public final class JwtCallers implements CallerKind {
  /** The room that a call's headers get for the token. */
  public static final int TOKEN_BYTES = 16 * 1024;

  private static final Logger log = LoggerFactory.getLogger(JwtCallers.class);
  private static final CallerKind AUTHORIZATION = CallerKind.header("authorization");
  private static final String BEARER = "Bearer ";
  private static final Pattern TYPES = Pattern.compile("(?i)(application/)?(at\\+)?jwt");
  private static final double LOG_LINES_PER_SECOND = 0.1;

  /** What a token must say, and the claim that names its caller. */
  public record Claims(String issuer, String audience, String audienceClaim, String callerClaim) {}

  private final DefaultJWTProcessor<SecurityContext> processor = new DefaultJWTProcessor<>();
  private final Claims wanted;

  // One for each reason, so that a flood of one does not hide another.
  private final Map<String, RateLimiter> logLimits = new ConcurrentHashMap<>();

  /** Throws {@link StartupException} if the key set cannot be used. */
  public JwtCallers(String keySet, Claims wanted) {
    this.wanted = wanted;
    processor.setJWSTypeVerifier((type, context) -> checkType(type));
    processor.setJWSKeySelector(new SigningKeys(keySet));
    processor.setJWSVerifierFactory(
        new DefaultJWSVerifierFactory() {
          @Override
          public JWSVerifier createJWSVerifier(JWSHeader header, Key key) throws JOSEException {
            return key instanceof EdECPublicKey edwards
                ? new Ed25519Signatures(edwards)
                : super.createJWSVerifier(header, key);
          }
        });
    processor.setJWTClaimsSetVerifier(new ClaimsCheck(wanted));
  }

  @Override
  public Optional<String> nameOf(Credentials call) {
    return AUTHORIZATION.nameOf(call).flatMap(this::verify);
  }

  private Optional<String> verify(String authorization) {
    try {
      JWTClaimsSet claims = processor.process(tokenIn(authorization), null);
      return Optional.of(wanted.issuer() + " " + callerIn(claims));
    } catch (Refusal e) {
      logRefusal(String.valueOf(e.getMessage()), "");
    } catch (BadJOSEException e) {
      logRefusal("of this check: " + e.getMessage(), "");
    } catch (KeySourceException e) {
      logRefusal("--jwks cannot be read: ", String.valueOf(e.getMessage()));
    } catch (JOSEException e) {
      logRefusal("its signature cannot be checked", "");
    }
    return Optional.empty();
  }

  private static SignedJWT tokenIn(String authorization) throws Refusal {
    if (!authorization.regionMatches(true, 0, BEARER, 0, BEARER.length())) {
      throw new Refusal("the header is not 'authorization: Bearer TOKEN'");
    }
    try {
      return SignedJWT.parse(authorization.substring(BEARER.length()).strip());
    } catch (ParseException | RuntimeException mayQuoteTheToken) {
      throw new Refusal("it is not a signed JWT");
    }
  }

  /** Nimbus's own check would quote the type, which anyone can choose, in its message. */
  private static void checkType(@Nullable JOSEObjectType type) throws Refusal {
    if (type != null && !TYPES.matcher(type.getType()).matches()) {
      throw new Refusal("its type is neither JWT nor at+jwt");
    }
  }

  private String callerIn(JWTClaimsSet claims) throws Refusal {
    Object caller = claims.getClaim(wanted.callerClaim());
    // Not any number: one that was read as a double may have lost the digits that tell two apart.
    if (caller instanceof Long || (caller instanceof String name && !name.isEmpty())) {
      return caller.toString();
    }
    throw new Refusal("its claim " + wanted.callerClaim() + " names no caller");
  }

  private void logRefusal(String reason, String detail) {
    if (logLimits
        .computeIfAbsent(reason, unused -> RateLimiter.create(LOG_LINES_PER_SECOND))
        .tryAcquire()) {
      log.warn("Refused a token because {}{}", reason, detail);
    }
  }
}
