package dev.opledger.server.jwt;

import com.google.common.net.InetAddresses;
import com.nimbusds.jose.JOSEException;
import com.nimbusds.jose.JWSAlgorithm;
import com.nimbusds.jose.JWSHeader;
import com.nimbusds.jose.KeySourceException;
import com.nimbusds.jose.jwk.Curve;
import com.nimbusds.jose.jwk.ECKey;
import com.nimbusds.jose.jwk.JWK;
import com.nimbusds.jose.jwk.JWKMatcher;
import com.nimbusds.jose.jwk.JWKSelector;
import com.nimbusds.jose.jwk.KeyType;
import com.nimbusds.jose.jwk.KeyUse;
import com.nimbusds.jose.jwk.OctetKeyPair;
import com.nimbusds.jose.jwk.RSAKey;
import com.nimbusds.jose.jwk.source.JWKSource;
import com.nimbusds.jose.jwk.source.JWKSourceBuilder;
import com.nimbusds.jose.jwk.source.RateLimitReachedException;
import com.nimbusds.jose.proc.JWSKeySelector;
import com.nimbusds.jose.proc.SecurityContext;
import com.nimbusds.jose.util.DefaultResourceRetriever;
import dev.opledger.server.startup.StartupException;
import java.io.IOException;
import java.net.MalformedURLException;
import java.net.URI;
import java.nio.file.Path;
import java.security.PublicKey;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The key set of {@code --jwks}, from which it picks the keys that may have signed a token.
 * Thread-safe. A token whose key is not in the cached set has the set read again, which is how a
 * rotation is noticed.
 */
final class SigningKeys implements JWSKeySelector<SecurityContext> {
  private static final int FETCH_TIMEOUT_MILLIS = 3_000;
  private static final int MAX_KEY_SET_BYTES = 1 << 20;
  private static final Duration MIN_FETCH_INTERVAL = Duration.ofSeconds(5);
  private static final Duration MAX_OUTAGE = Duration.ofHours(1);

  /** As RFC 7518 requires. Whoever can factor a shorter key can be any caller. */
  private static final int MIN_RSA_BITS = 2048;

  private final JWKSource<SecurityContext> keys;

  /**
   * Reads the key set from a file, an {@code https} URL, or an {@code http} URL on loopback.
   *
   * @throws StartupException if it cannot be read or has no usable key
   */
  SigningKeys(String keySet) {
    try {
      URI location =
          keySet.matches("(?i)(https?|file):.*") ? URI.create(keySet) : Path.of(keySet).toUri();
      if ("http".equalsIgnoreCase(location.getScheme()) && !isLoopback(location.getHost())) {
        throw new StartupException(
            "--jwks needs https beyond loopback: whoever can alter the keys can be any caller");
      }
      keys =
          JWKSourceBuilder.create(
                  location.toURL(),
                  new DefaultResourceRetriever(
                      FETCH_TIMEOUT_MILLIS, FETCH_TIMEOUT_MILLIS, MAX_KEY_SET_BYTES))
              // Tokens are verified on the port's few threads, so none waits for another's fetch.
              .cache(JWKSourceBuilder.DEFAULT_CACHE_TIME_TO_LIVE, 0)
              .refreshAheadCache(JWKSourceBuilder.DEFAULT_REFRESH_AHEAD_TIME, true)
              .rateLimited(MIN_FETCH_INTERVAL.toMillis())
              .outageTolerant(MAX_OUTAGE.toMillis())
              .build();
      if (usable(new JWKMatcher.Builder()).isEmpty()) {
        throw new StartupException(
            "--jwks holds no RSA or EC key, and no Ed25519 key. An RSA key needs "
                + MIN_RSA_BITS
                + " bits or more");
      }
    } catch (KeySourceException | MalformedURLException | IllegalArgumentException e) {
      throw new StartupException("Cannot read --jwks", e);
    }
  }

  private static boolean isLoopback(@Nullable String host) {
    return host != null
        && (host.equalsIgnoreCase("localhost")
            || (InetAddresses.isUriInetAddress(host)
                && InetAddresses.forUriString(host).isLoopbackAddress()));
  }

  /**
   * Nimbus's own selector would also ask that the key has the token's {@code x5t#S256}, which many
   * key sets leave out, and would drop Ed25519 keys.
   */
  @Override
  public List<PublicKey> selectJWSKeys(JWSHeader header, @Nullable SecurityContext context)
      throws KeySourceException {
    JWSAlgorithm algorithm = header.getAlgorithm();
    // No HMAC: with it, whoever can verify a token can also make one.
    if (!JWSAlgorithm.Family.SIGNATURE.contains(algorithm)) {
      return List.of();
    }
    try {
      return usable(
          new JWKMatcher.Builder()
              .keyType(KeyType.forAlgorithm(algorithm))
              .curves(Curve.forJWSAlgorithm(algorithm))
              .keyID(header.getKeyID())
              .keyUses(KeyUse.SIGNATURE, null)
              .algorithms(algorithm, null));
    } catch (RateLimitReachedException justRead) {
      return List.of();
    }
  }

  private List<PublicKey> usable(JWKMatcher.Builder wanted) throws KeySourceException {
    List<PublicKey> found = new ArrayList<>();
    for (JWK key : keys.get(new JWKSelector(wanted.build()), null)) {
      try {
        if (key instanceof RSAKey rsa
            && rsa.getModulus().decodeToBigInteger().bitLength() >= MIN_RSA_BITS) {
          found.add(rsa.toPublicKey());
        } else if (key instanceof ECKey ec) {
          found.add(ec.toPublicKey());
        } else if (key instanceof OctetKeyPair pair && pair.getCurve().equals(Curve.Ed25519)) {
          found.add(Ed25519Signatures.publicKey(pair));
        }
      } catch (JOSEException | IOException unusable) {
        // One key that Java cannot use must not take the set's others with it.
      }
    }
    return found;
  }
}
