package dev.opledger.server.jwt;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import com.google.common.primitives.Bytes;
import com.nimbusds.jose.jwk.Curve;
import com.nimbusds.jose.jwk.ECKey;
import com.nimbusds.jose.jwk.JWK;
import com.nimbusds.jose.jwk.JWKSet;
import com.nimbusds.jose.jwk.OctetKeyPair;
import com.nimbusds.jose.jwk.RSAKey;
import com.nimbusds.jose.jwk.gen.ECKeyGenerator;
import com.nimbusds.jose.jwk.gen.RSAKeyGenerator;
import com.nimbusds.jose.util.Base64URL;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.telemetry.StandardError;
import io.grpc.Metadata;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.PrivateKey;
import java.security.Signature;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Which tokens name a caller. They are written as text, so no library tidies them first. */
class TokenChecksTest {
  private static final RSAKey KEY = rsa(2048);
  private static final String RS256 = "{'alg':'RS256'}";
  private static final String CLAIMS = "{'iss':'issuer','aud':'shop','sub':'ann','exp':9999999999}";

  @TempDir private Path directory;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "'typ':'JWT'",
        "'typ':'application/jwt'",
        "'typ':'Application/JWT'",
        "'typ':'at+jwt'",
        "'typ':'application/at+jwt'",
        "'x5t#S256':'47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU'"
      })
  void aHeaderThatIssuersWriteIsAccepted(String member) throws Exception {
    assertThat(caller(callers(KEY), signed("{'alg':'RS256'," + member + "}", CLAIMS, KEY)))
        .contains("issuer ann");
  }

  @ParameterizedTest
  @ValueSource(ints = {512, 1024})
  void aShortRsaKeyNamesNobody(int bits) throws Exception {
    RSAKey weak = rsa(bits);
    JwtCallers callers = callers(weak, KEY);

    assertThat(caller(callers, signed(RS256, CLAIMS, weak))).isEmpty();
    assertThat(caller(callers, signed(RS256, CLAIMS, KEY))).contains("issuer ann");
  }

  @Test
  void leadingZerosDoNotMakeAKeyLonger() throws Exception {
    RSAKey weak = rsa(512);
    byte[] padded = Bytes.concat(new byte[192], weak.getModulus().decode());
    RSAKey published =
        new RSAKey.Builder(Base64URL.encode(padded), weak.getPublicExponent()).build();

    assertThat(caller(callers(published, KEY), signed(RS256, CLAIMS, weak))).isEmpty();
  }

  @Test
  void aHeaderThatIsNoObjectIsRefused() throws Exception {
    assertThat(caller(callers(KEY), signed("null", CLAIMS, KEY))).isEmpty();
  }

  @Test
  void aSetOfOnlyShortKeysStopsTheStart() {
    assertThatExceptionOfType(StartupException.class)
        .isThrownBy(() -> callers(rsa(512)))
        .withMessageContaining("2048 bits");
  }

  @Test
  void aTokenWithNoKeyIdFindsItsKeyBehindOthers() throws Exception {
    ECKey own = new ECKeyGenerator(Curve.P_256).generate();
    JwtCallers callers =
        callers(
            new OctetKeyPair.Builder(Curve.Ed25519, Base64URL.encode("damaged")).build(),
            new ECKeyGenerator(Curve.P_384).generate(),
            new ECKeyGenerator(Curve.P_256).generate(),
            own);
    String token =
        signed("{'alg':'ES256'}", CLAIMS, "SHA256withECDSAinP1363Format", own.toPrivateKey());

    assertThat(caller(callers, token)).contains("issuer ann");
  }

  @Test
  void anUnknownCriticalHeaderIsRefusedWithEitherKindOfKey() throws Exception {
    KeyPair pair = KeyPairGenerator.getInstance("Ed25519").generateKeyPair();
    byte[] point = Arrays.copyOfRange(pair.getPublic().getEncoded(), 12, 44);
    JwtCallers callers =
        callers(KEY, new OctetKeyPair.Builder(Curve.Ed25519, Base64URL.encode(point)).build());
    String critical = ",'crit':['x'],'x':1}";

    assertThat(caller(callers, signed("{'alg':'EdDSA'}", CLAIMS, "Ed25519", pair.getPrivate())))
        .contains("issuer ann");
    assertThat(
            caller(
                callers, signed("{'alg':'EdDSA'" + critical, CLAIMS, "Ed25519", pair.getPrivate())))
        .isEmpty();
    assertThat(caller(callers, signed("{'alg':'RS256'" + critical, CLAIMS, KEY))).isEmpty();
  }

  @Test
  void theIssuersClockMayBeHalfAMinuteAhead() throws Exception {
    String claims = CLAIMS.replace("}", ",'nbf':" + (Instant.now().getEpochSecond() + 30) + "}");

    assertThat(caller(callers(KEY), signed(RS256, claims, KEY))).contains("issuer ann");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "'RS256'|'RS256','typ':'s3cret+jwt'|its type",
        "'RS256'|'RS256','kid':'s3cret'|no matching key",
        "'RS256'|'s3cret'|Another algorithm",
        "'RS256'|'RS512'|Invalid signature",
        "'issuer'|'s3cret'|iss claim",
        "'shop'|'s3cret'|claim aud",
        "'shop'|['s3cret',1]|aud",
        "9999999999|null|no expiry",
        "9999999999|'s3cret'|exp",
        "9999999999|9999999999,'nbf':9999999998|before use time",
        "'ann'|['s3cret']|sub",
        "'ann'|'ann' s3cret|JSON"
      })
  void aRefusalSaysWhyAndQuotesNothing(String good, String bad, String reason) throws Exception {
    JwtCallers callers = callers(KEY);
    String token = signed(RS256.replace(good, bad), CLAIMS.replace(good, bad), KEY);

    assertThat(StandardError.during(() -> assertThat(caller(callers, token)).isEmpty()))
        .contains("Refused a token because", reason)
        .doesNotContain("s3cret");
  }

  @Test
  void deepJsonIsRefusedInATokenAndInAKeySet() throws Exception {
    String deep = ",'deep':" + "[".repeat(5000) + "]".repeat(5000) + "}";
    Path keys =
        Files.writeString(directory.resolve("deep"), ("{'keys':[]" + deep).replace('\'', '"'));

    assertThat(caller(callers(KEY), signed(RS256.replace("}", deep), CLAIMS, KEY))).isEmpty();
    assertThat(caller(callers(KEY), signed(RS256, CLAIMS.replace("}", deep), KEY))).isEmpty();
    assertThatExceptionOfType(StartupException.class)
        .isThrownBy(() -> callers(keys))
        .withMessageContaining("Cannot read --jwks");
  }

  private JwtCallers callers(JWK... keys) throws Exception {
    return callers(
        Files.writeString(directory.resolve("keys"), new JWKSet(List.of(keys)).toString()));
  }

  private static JwtCallers callers(Path keys) {
    return new JwtCallers(keys.toString(), new JwtCallers.Claims("issuer", "shop", "aud", "sub"));
  }

  private static Optional<String> caller(JwtCallers callers, String token) {
    Metadata headers = new Metadata();
    headers.put(Headers.ascii("authorization"), "Bearer " + token);
    return callers.nameOf(ExecutableApi.credentialsOf(null, headers));
  }

  private static String signed(String header, String claims, RSAKey key) throws Exception {
    return signed(header, claims, "SHA256withRSA", key.toPrivateKey());
  }

  private static String signed(String header, String claims, String algorithm, PrivateKey key)
      throws Exception {
    String input =
        Base64URL.encode(header.replace('\'', '"'))
            + "."
            + Base64URL.encode(claims.replace('\'', '"'));
    Signature signature = Signature.getInstance(algorithm);
    signature.initSign(key);
    signature.update(input.getBytes(UTF_8));
    return input + "." + Base64URL.encode(signature.sign());
  }

  private static RSAKey rsa(int bits) {
    return Unchecked.get(() -> new RSAKeyGenerator(bits, /* allowWeakKeys= */ true).generate());
  }
}
