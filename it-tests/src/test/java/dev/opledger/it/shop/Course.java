package dev.opledger.it.shop;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Trip;
import dev.opledger.it.shop.Provider.Does;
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

  /** Returns a new key that is ready for that call. */
  String prepare(Site site, Audit audit) {
    String key = this + "-" + UUID.randomUUID();
    switch (this) {
      case FIRST_CALL -> {}
      case DECLINED -> site.provider.decline(key);
      case UNCLEAR_CHARGE -> site.provider.answerNext(key, Does.CHARGE_AND_FAIL);
      case SECOND_CHARGE -> {
        site.provider.answerNext(key, Does.FAIL);
        assertThat(audit.call(key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
        audit.operator.settle(key);
      }
      case RESUMED -> {
        site.relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REQUEST_LOST);
        assertThat(audit.call(key).verdict()).isEqualTo("IN_PROGRESS");
      }
      case REPLAY -> assertThat(audit.call(key).verdict()).isEqualTo("OK");
    }
    return key;
  }
}
