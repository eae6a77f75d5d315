package dev.opledger.server.jwt;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.nimbusds.jose.JWSAlgorithm;
import com.nimbusds.jose.JWSHeader;
import com.nimbusds.jose.crypto.ECDSASigner;
import com.nimbusds.jose.jwk.Curve;
import com.nimbusds.jose.jwk.ECKey;
import com.nimbusds.jose.jwk.JWKSet;
import com.nimbusds.jose.jwk.gen.ECKeyGenerator;
import com.nimbusds.jwt.JWTClaimsSet;
import com.nimbusds.jwt.SignedJWT;
import com.sun.net.httpserver.HttpServer;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Metadata;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Instant;
import java.util.Date;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** How {@code --jwks} is fetched, from an issuer that answers once and then stalls. */
class KeySetTest {
  private final Semaphore answers = new Semaphore(1);
  private final Semaphore fetches = new Semaphore(0);
  private ECKey key;
  private HttpServer issuer;

  @BeforeEach
  void startIssuer() throws Exception {
    key = new ECKeyGenerator(Curve.P_256).keyID("known").generate();
    byte[] body = new JWKSet(key).toString().getBytes(UTF_8);
    issuer = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    issuer.createContext(
        "/",
        exchange -> {
          try (exchange) {
            fetches.release();
            answers.acquireUninterruptibly();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
          }
        });
    issuer.start();
  }

  @AfterEach
  void stopIssuer() {
    answers.release();
    issuer.stop(0);
  }

  @Test
  void plainHttpIsRefusedBeyondLoopback() {
    assertThatThrownBy(() -> callersAt("0.0.0.0")).hasMessageContaining("needs https");
    assertThat(fetches.availablePermits()).isZero();
  }

  @Test
  void aStalledFetchHoldsUpOnlyTheCallThatBeganIt() throws Exception {
    JwtCallers callers = callersAt("127.0.0.1");
    Metadata known = token("known");
    Metadata unknown = token("unknown");
    assertThat(callers.nameOf(ExecutableApi.credentialsOf(null, known))).contains("issuer ann");
    var first =
        CompletableFuture.supplyAsync(
            () -> callers.nameOf(ExecutableApi.credentialsOf(null, unknown)));
    assertThat(fetches.tryAcquire(2, 1, TimeUnit.MINUTES)).isTrue();

    assertThat(callers.nameOf(ExecutableApi.credentialsOf(null, unknown))).isEmpty();
    assertThat(callers.nameOf(ExecutableApi.credentialsOf(null, known))).contains("issuer ann");
    assertThat(first).isNotDone();
  }

  private JwtCallers callersAt(String host) {
    return new JwtCallers(
        "http://" + host + ":" + issuer.getAddress().getPort(),
        new JwtCallers.Claims("issuer", "shop", "aud", "sub"));
  }

  private Metadata token(String keyId) throws Exception {
    SignedJWT token =
        new SignedJWT(
            new JWSHeader.Builder(JWSAlgorithm.ES256).keyID(keyId).build(),
            new JWTClaimsSet.Builder()
                .issuer("issuer")
                .audience("shop")
                .subject("ann")
                .expirationTime(Date.from(Instant.now().plusSeconds(3600)))
                .build());
    token.sign(new ECDSASigner(key));
    Metadata headers = new Metadata();
    headers.put(Headers.ascii("authorization"), "Bearer " + token.serialize());
    return headers;
  }
}
