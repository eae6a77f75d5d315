package dev.opledger.it.manual;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.Codec;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.TypedResult;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.BankGrpc.BankBlockingStub;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.IdempotencyClientInterceptor;
import dev.opledger.grpc.TestBank;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Runs the manual's examples that are about an attempt or its steps. */
class AttemptExamplesTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  private final String key = UUID.randomUUID().toString();
  private final Provider provider = new Provider();
  private final List<String> log = new CopyOnWriteArrayList<>();
  private final List<String> audited = new CopyOnWriteArrayList<>();
  private final long amount = 5;
  private boolean inStock = true;
  private boolean diskFull;
  @AutoClose private final TestBank bank = TestBank.on(database).ledger(this::configure).start();

  private final class Provider {
    String charge(String operationId, long cents) {
      log.add("charged " + cents);
      return "charge-" + operationId;
    }

    String refund(String operationId, String chargeId) {
      log.add("refunded");
      return operationId + " for " + chargeId;
    }
  }

  private void configure(PostgresLedger.Builder builder) {
    builder.wrapAttempts(
        method ->
            (attempt, stages) -> {
              stages.runHandler();
              audit(method, stages.finish()); // APPLIED, NOT_APPLIED or UNKNOWN
            });
    builder.exceptionListener((attempt, thrown) -> report(attempt.operationId(), thrown));
  }

  private void audit(String method, Completion completion) {
    audited.add(method + " " + completion);
  }

  private void countWrongPin(String card) throws SQLException {
    bank.debit(TransferRequest.newBuilder().setMemo(card).build());
  }

  private void report(String operationId, Throwable thrown) {
    log.add(thrown.getMessage() + " in " + operationId.substring(0, 3));
  }

  private String placeOrder() throws Exception {
    Attempt attempt = Attempt.current();
    String chargeId =
        attempt.step(
            "charge",
            amount + " EUR",
            Codec.text(),
            step -> provider.charge(step.operationId(), amount));
    if (!inStock) {
      attempt.step(
          "refund", chargeId, Codec.text(), step -> provider.refund(step.operationId(), chargeId));
      attempt.declareStepsUndone();
      throw new RejectedException("sold out");
    }
    String orderId = saveOrder(chargeId);
    attempt.afterCommit(() -> notifyCustomer(orderId));
    return orderId;
  }

  private String saveOrder(String chargeId) throws Exception {
    if (diskFull) {
      throw new IOException("disk full");
    }
    return "order "
        + bank.debit(TransferRequest.newBuilder().setMemo(chargeId).build()).getTransferId();
  }

  private void notifyCustomer(String orderId) {
    log.add("notified of " + orderId);
  }

  private TypedResult<String> order(String item) {
    Ledger ledger = bank.ledger();
    Command command =
        Command.of(Effect.TRANSACTIONAL, "shop", "shop.Jobs/Order", key, Codec.text(), item)
            .withRetention(Duration.ofDays(30));
    TypedResult<String> order = ledger.runOnce(command, Codec.text(), attempt -> placeOrder());
    return order;
  }

  @Test
  void aRetryAfterAFailedSaveChargesOnceAndNotifiesOnce() {
    diskFull = true;
    assertThat(order("tea").result()).isInstanceOf(Result.Retry.class);
    diskFull = false;

    String orderId = order("tea").value().orElseThrow();

    assertThat(order("tea").value()).contains(orderId);
    assertThat(log).containsExactly("charged 5", "disk full in op1", "notified of " + orderId);
    assertThat(audited)
        .containsExactly(
            "shop.Jobs/Order#charge APPLIED",
            "shop.Jobs/Order NOT_APPLIED",
            "shop.Jobs/Order APPLIED");
  }

  @Test
  void aWrongPinIsCountedOnce() {
    String card = "4111";
    Command command = Command.of(Effect.TRANSACTIONAL, "atm", "bank.Cards/Check", key, null);
    Ledger.Block check =
        attempt -> {
          countWrongPin(card);
          attempt.keepWritesOnRefusal();
          throw new RejectedException("wrong PIN");
        };

    assertThat(bank.ledger().runOnce(command, check)).isInstanceOf(Result.Rejected.class);
    assertThat(bank.ledger().runOnce(command, check)).isInstanceOf(Result.Rejected.class);

    assertThat(bank.debits()).hasSize(1);
  }

  @Test
  void anOperationIdIsAKeyForTheNextServiceThatTwoCallersCannotShare() {
    BankBlockingStub next = BankGrpc.newBlockingStub(bank.channel());
    TransferRequest request = TransferRequest.getDefaultInstance();
    Ledger.Block forward =
        attempt -> {
          String nextKey = Attempt.current().operationId();
          TransferResponse receipt =
              IdempotencyClientInterceptor.withKey(next, nextKey).transfer(request);
          return receipt.toByteArray();
        };

    for (String caller : List.of("ann", "ben")) {
      Command command = Command.of(Effect.EXTERNAL, caller, "shop.Jobs/Pay", key, null);
      String id = bank.ledger().runOnce(command, forward).operationId();
      // A reconciler would ask in this way.
      IdempotencyClientInterceptor.withKey(next, id).transfer(request);
    }

    assertThat(bank.debits()).hasSize(2);
  }

  @Test
  void aRefusalAfterARefundIsStored() {
    inStock = false;
    order("tea");

    assertThat(order("tea").result())
        .isInstanceOfSatisfying(
            Result.Rejected.class, again -> assertThat(again.replayed()).isTrue());
    assertThat(log).containsExactly("charged 5", "refunded");
  }
}
