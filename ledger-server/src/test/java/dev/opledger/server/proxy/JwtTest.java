package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.with;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Named.named;

import com.nimbusds.jose.JWSAlgorithm;
import com.nimbusds.jose.JWSHeader;
import com.nimbusds.jose.JWSSigner;
import com.nimbusds.jose.crypto.ECDSASigner;
import com.nimbusds.jose.crypto.MACSigner;
import com.nimbusds.jose.crypto.RSASSASigner;
import com.nimbusds.jose.jwk.Curve;
import com.nimbusds.jose.jwk.ECKey;
import com.nimbusds.jose.jwk.JWKSet;
import com.nimbusds.jose.jwk.OctetKeyPair;
import com.nimbusds.jose.jwk.RSAKey;
import com.nimbusds.jose.jwk.gen.ECKeyGenerator;
import com.nimbusds.jose.jwk.gen.RSAKeyGenerator;
import com.nimbusds.jose.util.Base64URL;
import com.nimbusds.jwt.JWTClaimsSet;
import com.nimbusds.jwt.PlainJWT;
import com.nimbusds.jwt.SignedJWT;
import com.sun.net.httpserver.HttpServer;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Channel;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.Signature;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** With {@code --caller jwt}, a replay is only for whoever holds a valid token of that subject. */
@Tag(Slow.TAG)
class JwtTest {
  private static final String ISSUER = "urn:test:issuer";
  private static final ECKey SIGNING_KEY = ecKey("first");
  private static final KeyPair ED25519_KEY = ed25519Key();

  @AutoClose
  private static final KeyServer keyServer =
      new KeyServer(new JWKSet(List.of(SIGNING_KEY, jwkOf(ED25519_KEY))));

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final TestUpstream upstream = new TestUpstream().start();

  @AutoClose private static final ServerProcess proxy = proxyWith();

  private static final Channel channel = proxy.channel();

  private final String key = newKey();

  @BeforeEach
  void echo() {
    upstream.behave(TestUpstream.Call::echo);
  }

  @Test
  void twoSubjectsWithOneKeyNeverSeeEachOthersAnswer() {
    CallersTest.assertKeptApart(
        upstream, () -> pay(signed(ann())), () -> pay(signed(ann().subject("ben"))));
  }

  @Test
  void aRefreshedTokenIsTheSameCaller() {
    pay(signed(ann()));

    assertThat(pay(signed(ann().expirationTime(inSeconds(7200)))).replayed()).isTrue();
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void operatorsFindACallerByIssuerAndSubject() {
    pay(signed(ann()));
    ListOperationsRequest request =
        ListOperationsRequest.newBuilder()
            .setIdempotencyKey(key)
            .setCaller(ISSUER + " ann")
            .build();

    assertThat(
            OperationsGrpc.newBlockingStub(proxy.adminChannel())
                .listOperations(request)
                .getOperationsList())
        .hasSize(1);
  }

  @Test
  void aRotatedKeyIsPickedUpAndTheCallerStaysTheSame() throws Exception {
    pay(signed(ann()));
    RSAKey next = new RSAKeyGenerator(2048).keyID("next").generate();
    String token = sign(ann(), JWSAlgorithm.RS256, "next", new RSASSASigner(next));
    keyServer.published = new JWKSet(List.of(SIGNING_KEY, jwkOf(ED25519_KEY), next));

    Waiting.until(() -> pay(token).replayed());
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  static List<Named<String>> badTokens() throws Exception {
    MACSigner publicKeyAsSecret = new MACSigner(SIGNING_KEY.toPublicKey().getEncoded());
    return List.of(
        named("just expired", signed(ann().expirationTime(inSeconds(-2)))),
        named("never expiring", signed(ann().expirationTime(null))),
        named("not valid yet", signed(ann().notBeforeTime(inSeconds(1800)))),
        named("unsigned", new PlainJWT(ann().build()).serialize()),
        named("signature cut off", signed(ann()).replaceFirst("[^.]*$", "")),
        named(
            "signed by another key",
            sign(ann(), JWSAlgorithm.ES256, "first", new ECDSASigner(ecKey("first")))),
        named("signed with HMAC", sign(ann(), JWSAlgorithm.HS256, "first", publicKeyAsSecret)),
        named("wrong audience", signed(ann().audience("other"))),
        named("no audience", signed(ann().audience((String) null))),
        named("wrong issuer", signed(ann().issuer("urn:test:other"))),
        named("no subject", signed(ann().subject(null))),
        named("not a token", "ann"));
  }

  @ParameterizedTest
  @MethodSource("badTokens")
  void aBadTokenIsRefusedAndReplaysNothing(String token) {
    assertThat(pay(signed(ann())).message()).isEqualTo(ORDER);

    Exchange<byte[]> refused = pay(token);
    assertThat(refused.verdict()).isEqualTo("CALLER_UNKNOWN");
    assertThat(refused.message()).isNull();
    assertThat(refused.operationId()).isNull();
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"EdDSA", "Ed25519"})
  void aTokenSignedWithEd25519IsTheSameCaller(String algorithm) throws Exception {
    pay(signed(ann()));

    assertThat(pay(signEd25519(ann(), algorithm, ED25519_KEY)).replayed()).isTrue();
    assertThat(pay(signEd25519(ann(), algorithm, ed25519Key())).verdict())
        .isEqualTo("CALLER_UNKNOWN");
  }

  @Test
  void aTokenOfTenKilobytesIsPassedOn() {
    String token = signed(ann().claim("groups", "g".repeat(7_700)));

    assertThat(token).hasSizeGreaterThan(10 * 1024);
    assertThat(pay(token).message()).isEqualTo(ORDER);
    assertThat(pay(signed(ann())).replayed()).isTrue();
  }

  @Test
  void aTokenThatIsTooLargeForTheUpstreamMakesNoUnknown() {
    assertThat(pay(signed(ann().claim("groups", "g".repeat(11_000)))).verdict())
        .isEqualTo("NOT_APPLIED");
    assertThat(pay(signed(ann())).message()).isEqualTo(ORDER);
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void theLogSaysWhyOnceAndQuotesNothing() {
    JWTClaimsSet.Builder claims = ann().subject("s3cret-subject").audience("s3cret-audience");
    try (ServerProcess own = proxyWith()) {
      long start = System.nanoTime();
      for (int i = 0; i < 50; i++) {
        pay(own, signed(claims));
      }
      long allowed = 2 + Duration.ofNanos(System.nanoTime() - start).toSeconds() / 10;
      pay(own, signed(ann().expirationTime(inSeconds(-2))));

      Waiting.until(() -> own.output().contains("Refused a token because it has expired"));
      assertThat(own.output().lines().filter(line -> line.contains("claim aud does not hold")))
          .hasSizeBetween(1, (int) allowed);
      assertThat(own.output()).doesNotContain("s3cret");
    }
  }

  @Test
  void otherClaimsCanNameTheClientAndTheCaller() {
    Function<Object, JWTClaimsSet.Builder> ofTenant =
        id ->
            ann()
                .subject(newKey())
                .audience((String) null)
                .claim("client_id", "shop")
                .claim("tenant", id);
    try (ServerProcess own =
        proxyWith("--jwt-audience-claim=client_id", "--jwt-caller-claim=tenant")) {
      CallersTest.assertKeptApart(
          upstream,
          () -> pay(own, signed(ofTenant.apply("north"))),
          () -> pay(own, signed(ofTenant.apply(7))));

      assertThat(
              List.of(
                  ofTenant.apply(null),
                  ofTenant.apply(1e30),
                  ofTenant.apply(List.of("north")),
                  ofTenant.apply("north").claim("client_id", "other").audience("shop")))
          .allMatch(claims -> pay(own, signed(claims)).verdict().equals("CALLER_UNKNOWN"));
    }
  }

  @Test
  void onlyAKeyedCallNeedsAToken() {
    assertThat(Calls.pay(channel, key).verdict()).isEqualTo("CALLER_UNKNOWN");
    assertThat(Calls.pay(channel, keyed()).message()).isEqualTo(ORDER);
  }

  private Exchange<byte[]> pay(String token) {
    return pay(proxy, token);
  }

  private Exchange<byte[]> pay(ServerProcess through, String token) {
    return Calls.pay(through.channel(), with(keyed(key), "authorization", "Bearer " + token));
  }

  private static ServerProcess proxyWith(String... more) {
    Stream<String> usual =
        Stream.of(
            "--caller=jwt",
            "--jwks=" + keyServer.url(),
            "--jwt-issuer=" + ISSUER,
            "--jwt-audience=shop");
    String[] flags = Stream.concat(usual, Stream.of(more)).toArray(String[]::new);
    return Calls.proxy(database, upstream.address(), flags).start();
  }

  private static JWTClaimsSet.Builder ann() {
    return new JWTClaimsSet.Builder()
        .issuer(ISSUER)
        .subject("ann")
        .audience("shop")
        .jwtID(newKey())
        .expirationTime(inSeconds(3600));
  }

  private static Date inSeconds(long seconds) {
    return Date.from(Instant.now().plusSeconds(seconds));
  }

  private static String signed(JWTClaimsSet.Builder claims) {
    return Unchecked.get(
        () -> sign(claims, JWSAlgorithm.ES256, "first", new ECDSASigner(SIGNING_KEY)));
  }

  private static String sign(
      JWTClaimsSet.Builder claims, JWSAlgorithm algorithm, String keyId, JWSSigner signer)
      throws Exception {
    SignedJWT token =
        new SignedJWT(new JWSHeader.Builder(algorithm).keyID(keyId).build(), claims.build());
    token.sign(signer);
    return token.serialize();
  }

  private static String signEd25519(JWTClaimsSet.Builder claims, String algorithm, KeyPair pair)
      throws Exception {
    JWSHeader header =
        new JWSHeader.Builder(JWSAlgorithm.parse(algorithm)).keyID("edwards").build();
    byte[] input = new SignedJWT(header, claims.build()).getSigningInput();
    Signature signature = Signature.getInstance("Ed25519");
    signature.initSign(pair.getPrivate());
    signature.update(input);
    return new String(input, UTF_8) + "." + Base64URL.encode(signature.sign());
  }

  private static KeyPair ed25519Key() {
    return Unchecked.get(() -> KeyPairGenerator.getInstance("Ed25519").generateKeyPair());
  }

  private static OctetKeyPair jwkOf(KeyPair pair) {
    byte[] encoded = pair.getPublic().getEncoded();
    byte[] point = Arrays.copyOfRange(encoded, encoded.length - 32, encoded.length);
    return new OctetKeyPair.Builder(Curve.Ed25519, Base64URL.encode(point))
        .keyID("edwards")
        .build();
  }

  private static ECKey ecKey(String id) {
    return Unchecked.get(() -> new ECKeyGenerator(Curve.P_256).keyID(id).generate());
  }

  /** Publishes the public half of a key set, on loopback. */
  private static final class KeyServer implements AutoCloseable {
    private final HttpServer server =
        Unchecked.get(
            () -> HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0));
    private volatile JWKSet published;

    KeyServer(JWKSet first) {
      published = first;
      server.createContext(
          "/keys",
          exchange -> {
            try (exchange) {
              byte[] body = published.toString().getBytes(UTF_8);
              exchange.sendResponseHeaders(200, body.length);
              exchange.getResponseBody().write(body);
            }
          });
      server.start();
    }

    String url() {
      return "http://127.0.0.1:" + server.getAddress().getPort() + "/keys";
    }

    @Override
    public void close() {
      server.stop(0);
    }
  }
}
