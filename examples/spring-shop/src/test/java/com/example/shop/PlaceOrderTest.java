package com.example.shop;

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
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.grpc.server.lifecycle.GrpcServerLifecycle;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

@SpringBootTest(properties = {"spring.grpc.server.port=0", "shop.password=secret"})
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

  @Autowired JdbcClient jdbc;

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
