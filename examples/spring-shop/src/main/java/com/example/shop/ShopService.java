package com.example.shop;

import com.example.shop.api.Order;
import com.example.shop.api.PlaceOrderRequest;
import com.example.shop.api.ShopGrpc;
import dev.opledger.Attempt;
import dev.opledger.Codec;
import dev.opledger.Effect;
import dev.opledger.RejectedException;
import dev.opledger.spring.Idempotent;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import jakarta.persistence.EntityManager;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.grpc.server.service.GrpcService;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.transaction.annotation.Transactional;

@GrpcService
class ShopService extends ShopGrpc.ShopImplBase {
  private final EntityManager entities;
  private final PaymentProvider provider;
  private final ApplicationEventPublisher events;

  ShopService(EntityManager entities, PaymentProvider provider, ApplicationEventPublisher events) {
    this.entities = entities;
    this.provider = provider;
    this.events = events;
  }

  @Idempotent(Effect.TRANSACTIONAL)
  @Transactional
  @Override
  public void placeOrder(PlaceOrderRequest request, StreamObserver<Order> responses) {
    Product product = entities.find(Product.class, request.getItem());
    if (product == null) {
      throw Status.NOT_FOUND.withDescription("There is no such item.").asRuntimeException();
    }
    String customer = SecurityContextHolder.getContext().getAuthentication().getName();
    String chargeId = charge(request.getCard(), product.cents());
    Purchase purchase = new Purchase(customer, request.getItem(), request.getCard(), chargeId);
    entities.persist(purchase);
    events.publishEvent(new Receipts.OrderPlaced(purchase.id()));
    responses.onNext(Order.newBuilder().setOrderId(purchase.id()).setChargeId(chargeId).build());
    responses.onCompleted();
  }

  private String charge(String card, long cents) {
    try {
      return Attempt.current()
          .step(
              "charge",
              cents + " cents",
              Codec.text(),
              step ->
                  provider
                      .charge(step.operationId(), card, cents)
                      .orElseThrow(() -> new RejectedException("declined")));
    } catch (RejectedException e) {
      throw declined();
    }
  }

  private static RuntimeException declined() {
    return Status.FAILED_PRECONDITION
        .withDescription("The card was declined.")
        .asRuntimeException();
  }
}
