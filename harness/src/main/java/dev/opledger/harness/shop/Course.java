package dev.opledger.harness.shop;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Trip;
import dev.opledger.harness.shop.Provider.Does;
import java.util.UUID;

/**
 * What has happened to a key before the call that meets the fault, and what the provider will do.
 */
enum Course {
  FIRST_CALL,
  DECLINED,
  /** The provider charges the card and then answers with an error. */
  UNCLEAR_CHARGE,
  /** An earlier charge failed, and a finding says so. */
  SECOND_CHARGE,
  /** An earlier attempt charged the card and lost its commit. */
  RESUMED,
  REPLAY;

  /** Returns a new purchase that is ready for that call. */
  Purchase prepare(SpringShop shop, Customer customer) {
    String key = this + "-" + UUID.randomUUID();
    Purchase purchase = GrpcProtocol.purchaseByCard(key, this == DECLINED);
    switch (this) {
      case FIRST_CALL -> {}
      case DECLINED -> shop.provider.decline(key);
      case UNCLEAR_CHARGE -> shop.provider.answerNext(key, Does.CHARGE_AND_FAIL);
      case SECOND_CHARGE -> {
        shop.provider.answerNext(key, Does.FAIL);
        assertThat(customer.call(purchase).verdict()).isEqualTo("COMPLETION_UNKNOWN");
        shop.operator.settle(key);
      }
      case RESUMED -> {
        shop.relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REQUEST_LOST);
        assertThat(customer.call(purchase).verdict()).isEqualTo("IN_PROGRESS");
      }
      case REPLAY -> assertThat(customer.call(purchase).verdict()).isEqualTo("OK");
    }
    return purchase;
  }
}
