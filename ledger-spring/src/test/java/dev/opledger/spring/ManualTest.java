package dev.opledger.spring;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.Codec;
import dev.opledger.Effect;
import dev.opledger.Finding;
import dev.opledger.Reconciler;
import dev.opledger.RejectedException;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.v1.Basket;
import dev.opledger.spring.shop.v1.CheckoutGrpc;
import dev.opledger.spring.shop.v1.Receipt;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Bean;
import org.springframework.grpc.server.service.GrpcService;
import org.springframework.jdbc.core.simple.JdbcClient;

/** The code that docs/spring.md quotes. */
@Tag(Slow.TAG)
class ManualTest {
  /** A provider that takes the money, and then hangs up. */
  static class Provider {
    final List<String> charged = new CopyOnWriteArrayList<>();

    String charge(String reference, long amount) throws IOException {
      charged.add(reference);
      throw new IOException("no answer to a charge of " + amount);
    }

    Optional<String> findCharge(String reference) {
      return charged.contains(reference) ? Optional.of("ch_1") : Optional.empty();
    }
  }

  static class Orders {
    private final JdbcClient jdbc;

    Orders(JdbcClient jdbc) {
      this.jdbc = jdbc;
    }

    void save(String item) {
      jdbc.sql("INSERT INTO orders (name) VALUES (?)").param(item).update();
    }
  }

  @GrpcService
  static class FreeCheckout extends CheckoutGrpc.CheckoutImplBase {
    @Autowired Orders orders;

    @Idempotent(Effect.TRANSACTIONAL)
    @Override
    public void placeOrder(Basket basket, StreamObserver<Receipt> responses) {
      orders.save(basket.getItem());
      responses.onNext(Receipt.getDefaultInstance());
      responses.onCompleted();
    }
  }

  @GrpcService
  static class PaidCheckout extends CheckoutGrpc.CheckoutImplBase {
    @Autowired Orders orders;
    @Autowired Provider provider;

    @Idempotent(Effect.TRANSACTIONAL)
    @Override
    public void placeOrder(Basket basket, StreamObserver<Receipt> responses) {
      String chargeId;
      try {
        chargeId =
            Attempt.current()
                .step(
                    "charge",
                    basket.getAmount() + " EUR",
                    Codec.text(),
                    step -> provider.charge(step.operationId(), basket.getAmount()));
      } catch (RejectedException declined) {
        throw Status.FAILED_PRECONDITION
            .withDescription(declined.getMessage())
            .asRuntimeException();
      }
      orders.save(basket.getItem());
      responses.onNext(Receipt.newBuilder().setChargeId(chargeId).build());
      responses.onCompleted();
    }
  }

  static class Reconcilers {
    @Bean
    @Reconciles("test.shop.Checkout/PlaceOrder#charge")
    Reconciler charges(Provider provider) {
      return id ->
          provider
              .findCharge(id)
              .map(
                  charge ->
                      Finding.applied("the provider has it").withResponse(charge.getBytes(UTF_8)));
    }
  }

  private final String item = UUID.randomUUID().toString();

  @Test
  void orderIsSavedOnce() {
    try (Shop shop =
        Shop.with(List.of(FreeCheckout.class, Orders.class), "opledger.caller=single")) {
      assertThat(Order.resultOf(place(shop))).isEqualTo("OK");
      assertThat(Order.resultOf(place(shop))).isEqualTo("OK replayed");
      assertThat(rows(shop)).isOne();
    }
  }

  @Test
  void chargeThatWasNotAnsweredIsFoundAndItsOrderIsFinished() {
    List<Class<?>> beans =
        List.of(PaidCheckout.class, Orders.class, Provider.class, Reconcilers.class);
    try (Shop shop = Shop.with(beans, "opledger.caller=single")) {
      assertThat(Order.resultOf(place(shop))).isEqualTo("UNKNOWN COMPLETION_UNKNOWN");
      Waiting.until(() -> place(shop).status().isOk());

      assertThat(place(shop).message().getChargeId()).isEqualTo("ch_1");
      assertThat(shop.bean(Provider.class).charged).hasSize(1);
      assertThat(rows(shop)).isOne();
    }
  }

  private Exchange<Receipt> place(Shop shop) {
    Basket basket = Basket.newBuilder().setItem(item).setAmount(5).build();
    return Exchange.send(
            shop.channel, CheckoutGrpc.getPlaceOrderMethod(), Exchange.keyed(item), basket)
        .join();
  }

  private long rows(Shop shop) {
    return shop.database.queryLong("SELECT count(*) FROM orders WHERE name = ?", item);
  }
}
