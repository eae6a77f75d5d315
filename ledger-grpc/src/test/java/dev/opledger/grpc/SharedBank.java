package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import java.util.UUID;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInstance;

/** One bank for a whole test class. Each test gets a fresh key, plain handlers and no debits. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class SharedBank {
  TestDatabase database;
  TestBank bank;
  String key;

  TestBank.Builder configure(TestBank.Builder builder) {
    return builder;
  }

  @BeforeAll
  void startBank() {
    database = TestDatabase.forStore();
    bank = configure(TestBank.on(database)).start();
  }

  @AfterAll
  void stopBank() {
    bank.close();
    database.close();
  }

  @BeforeEach
  void reset() {
    key = UUID.randomUUID().toString();
    bank.starts.set(0);
    database.execute("DELETE FROM debit");
    usePlainHandlers();
  }

  void usePlainHandlers() {
    bank.onTransfer = (request, call) -> TestBank.answer(call, bank.debit(request));
    bank.onPayout = (request, call) -> TestBank.answer(call, TestBank.payoutReceipt());
  }

  /** The attempt left nothing behind, and the same key now debits once. */
  void assertReleasedAndRetryDebitsOnce() {
    assertThat(bank.debits()).isEmpty();
    assertThat(bank.states(key)).containsExactly("RELEASED");
    usePlainHandlers();
    Exchange<TransferResponse> retry = bank.transfer(key).join();
    assertThat(retry.verdict()).isEqualTo("OK");
    assertThat(bank.debits()).containsExactly(retry.message().getTransferId());
  }
}
