package com.example.shop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.example.shop.api.Order;
import com.example.shop.api.PlaceOrderRequest;
import com.example.shop.api.ShopGrpc;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.testkit.FaultyDatabase;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.Base64;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.test.web.server.LocalServerPort;
import org.springframework.grpc.server.lifecycle.GrpcServerLifecycle;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

@SpringBootTest(
    webEnvironment = SpringBootTest.WebEnvironment.RANDOM_PORT,
    properties = {"spring.grpc.server.port=0", "shop.password=secret"})
@DirtiesContext
class PlaceOrderTest {
  static final PretendProvider provider = new PretendProvider();
  static final TestDatabase postgres = TestDatabase.create();

  static final FaultyDatabase database = FaultyDatabase.inFrontOf(postgres.url());

  @DynamicPropertySource
  static void connect(DynamicPropertyRegistry properties) {
    properties.add("spring.datasource.url", database::jdbcUrl);
    properties.add("shop.provider-url", provider::url);
  }

  final HttpClient http = HttpClient.newHttpClient();

  @Autowired JdbcClient jdbc;
  @LocalServerPort int webPort;

  @AutoClose("shutdownNow")
  ManagedChannel channel;

  @BeforeEach
  void dial(@Autowired GrpcServerLifecycle server) {
    channel =
        Grpc.newChannelBuilder("127.0.0.1:" + server.getPort(), InsecureChannelCredentials.create())
            .build();
  }

  @Test
  void aRetryNeitherOrdersNorChargesTwice() {
    database.assertOnce(this::placeOrder, this::countOrders, provider::countCharges);
  }

  @Test
  void aRestRetryNeitherOrdersNorChargesTwice() {
    database.assertOnce(this::postOrder, this::countOrders, provider::countCharges);
  }

  @Test
  void aRestAnswerIsReplayedOnlyToItsOwnCustomer() throws Exception {
    HttpResponse<String> first = post("ann:secret", "shared", "tea", "visa");
    HttpResponse<String> again = post("ann:secret", "shared", "tea", "visa");

    assertThat(summary(first)).isEqualTo("201");
    assertThat(summary(again)).isEqualTo("201 replayed");
    assertThat(again.body()).contains("chargeId").isEqualTo(first.body());
    assertThat(summary(post("ann:wrong", "shared", "tea", "visa"))).isEqualTo("401");
    assertThat(summary(post("bob:secret", "shared", "tea", "visa"))).isEqualTo("201");
    assertThat(countOrders("visa")).isEqualTo(2);
  }

  @Test
  void aRestRefusalIsReplayed() throws Exception {
    assertThat(summary(post("ann:secret", "poor", "tea", "declined"))).isEqualTo("402");
    assertThat(summary(post("ann:secret", "poor", "tea", "declined"))).isEqualTo("402 replayed");
    assertThat(summary(post("ann:secret", "hungry", "soup", "amex"))).isEqualTo("404");
    assertThat(summary(post("ann:secret", "hungry", "soup", "amex"))).isEqualTo("404 replayed");
  }

  @Test
  void aMalformedRestOrderDoesNotUseUpItsKey() throws Exception {
    assertThat(summary(post("ann:secret", "hasty", "tea", ""))).isEqualTo("400");
    assertThat(summary(post("ann:secret", "hasty", "tea", "debit"))).isEqualTo("201");
  }

  /** The key doubles as the card, so that the order and the charge can be found by it. */
  private Order placeOrder(String key) {
    Metadata headers = new Metadata();
    headers.put(header("idempotency-key"), key);
    headers.put(header("authorization"), "Basic YW5uOnNlY3JldA=="); // ann:secret
    return ShopGrpc.newBlockingStub(channel)
        .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers))
        .withDeadlineAfter(1, TimeUnit.MINUTES)
        .placeOrder(PlaceOrderRequest.newBuilder().setItem("tea").setCard(key).build());
  }

  /** The test kit takes only an exception for a failure. */
  private String postOrder(String key) throws Exception {
    HttpResponse<String> response = post("ann:secret", key, "tea", key);
    if (response.statusCode() != 201) {
      throw new IOException(response.statusCode() + " " + response.body());
    }
    return response.body();
  }

  private HttpResponse<String> post(String login, String key, String item, String card)
      throws Exception {
    String basket = "{\"item\": \"%s\", \"card\": \"%s\"}".formatted(item, card);
    String credentials = Base64.getEncoder().encodeToString(login.getBytes(UTF_8));
    HttpRequest request =
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + webPort + "/orders"))
            .timeout(Duration.ofMinutes(1))
            .header("Authorization", "Basic " + credentials)
            .header("Idempotency-Key", key)
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(basket))
            .build();
    return http.send(request, HttpResponse.BodyHandlers.ofString());
  }

  private static String summary(HttpResponse<?> response) {
    boolean replayed = response.headers().firstValue("Idempotent-Replayed").isPresent();
    return response.statusCode() + (replayed ? " replayed" : "");
  }

  private long countOrders(String card) {
    return jdbc.sql("SELECT count(*) FROM purchase WHERE card = ?")
        .param(card)
        .query(Long.class)
        .single();
  }

  private static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }
}
