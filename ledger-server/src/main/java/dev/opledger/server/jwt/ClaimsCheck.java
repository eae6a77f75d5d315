package dev.opledger.server.jwt;

import com.nimbusds.jose.proc.SecurityContext;
import com.nimbusds.jwt.JWTClaimsSet;
import com.nimbusds.jwt.proc.BadJWTException;
import com.nimbusds.jwt.proc.DefaultJWTClaimsVerifier;
import java.time.Instant;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Nimbus's check of a token's issuer and times, with two more. The audience may be in any claim.
 * And the minute that Nimbus allows for another clock does not extend the expiry.
 */
final class ClaimsCheck extends DefaultJWTClaimsVerifier<SecurityContext> {
  private final JwtCallers.Claims wanted;

  ClaimsCheck(JwtCallers.Claims wanted) {
    super(new JWTClaimsSet.Builder().issuer(wanted.issuer()).build(), Set.of());
    this.wanted = wanted;
  }

  @Override
  public void verify(JWTClaimsSet claims, @Nullable SecurityContext context)
      throws BadJWTException {
    if (claims.getExpirationTime() == null) {
      throw new Refusal("it has no expiry");
    }
    if (!claims.getExpirationTime().toInstant().isAfter(Instant.now())) {
      throw new Refusal("it has expired");
    }
    super.verify(claims, context);
    Object audience = claims.getClaim(wanted.audienceClaim());
    if (!wanted.audience().equals(audience)
        && !(audience instanceof List<?> several && several.contains(wanted.audience()))) {
      throw new Refusal("its claim " + wanted.audienceClaim() + " does not hold --jwt-audience");
    }
  }
}
