package com.example.shop;

import dev.opledger.Attempt;
import dev.opledger.Codec;
import dev.opledger.RejectedException;
import jakarta.persistence.EntityManager;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.stereotype.Service;

/** Charges a card and saves an order, in the transaction of the gRPC method or REST endpoint. */
@Service
class Checkout {
  record Placed(long orderId, String chargeId) {}

  static class NoSuchItem extends RuntimeException {
    NoSuchItem() {
      super("There is no such item.");
    }
  }

  static class CardDeclined extends RuntimeException {
    CardDeclined() {
      super("The card was declined.");
    }
  }

  private final EntityManager entities;
  private final PaymentProvider provider;
  private final ApplicationEventPublisher events;

  Checkout(EntityManager entities, PaymentProvider provider, ApplicationEventPublisher events) {
    this.entities = entities;
    this.provider = provider;
    this.events = events;
  }

  Placed placeOrder(String item, String card) {
    Product product = entities.find(Product.class, item);
    if (product == null) {
      throw new NoSuchItem();
    }
    String customer = SecurityContextHolder.getContext().getAuthentication().getName();
    String chargeId = charge(card, product.cents());
    Purchase purchase = new Purchase(customer, item, card, chargeId);
    entities.persist(purchase);
    events.publishEvent(new Receipts.OrderPlaced(purchase.id()));
    return new Placed(purchase.id(), chargeId);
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
      throw new CardDeclined();
    }
  }
}
