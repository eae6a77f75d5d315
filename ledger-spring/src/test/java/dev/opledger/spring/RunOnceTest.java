package dev.opledger.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Purchases;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.ShopGrpc;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.core.task.AsyncTaskExecutor;
import org.springframework.dao.DataIntegrityViolationException;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** The {@link Ledger} bean, as a listener or a job uses it. */
class RunOnceTest {
  private final Shop shop = Shop.jpa();
  private final Order order = shop.order(ShopGrpc.getPlainMethod());

  private Result run(Ledger ledger, Effect effect, Runnable work) {
    return ledger.runOnce(
        Command.of(effect, "billing", "jobs.Invoices/Send", order.name, null),
        attempt -> {
          work.run();
          return new byte[0];
        });
  }

  private Result run(Runnable work) {
    return run(shop.bean(Ledger.class), Effect.TRANSACTIONAL, work);
  }

  @Test
  void jobHasAHandlersTransactionRules() {
    List<Long> rowsAfterCommit = new CopyOnWriteArrayList<>();
    Runnable job =
        () -> {
          order.save();
          shop.context.publishEvent(
              new Work.Event(() -> {}, () -> rowsAfterCommit.add(order.rows()), () -> {}));
        };
    // The application's executor, whose threads are virtual where Java has them.
    Supplier<Result> send =
        () ->
            shop.context
                .getBean("applicationTaskExecutor", AsyncTaskExecutor.class)
                .submitCompletable(() -> run(job))
                .join();

    shop.relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REQUEST_LOST);
    assertThat(send.get()).isInstanceOf(Result.Retry.class);
    assertThat(order.rows()).isZero();
    assertThat(send.get()).isInstanceOf(Result.Applied.class);
    assertThat(send.get()).isInstanceOf(Result.Applied.class);
    assertThat(rowsAfterCommit).containsExactly(1L);
  }

  /** As Spring's "open in view" does round each web request. */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void sharesNoConnectionWithAnEntityManagerThatIsOpenOnTheThread(boolean usedBefore) {
    EntityManagerFactory factory = shop.bean(EntityManagerFactory.class);
    try (EntityManager open = factory.createEntityManager()) {
      TransactionSynchronizationManager.bindResource(factory, new EntityManagerHolder(open));
      if (usedBefore) {
        shop.bean(Purchases.class).count();
      }
      assertThat(run(order::save)).isInstanceOf(Result.Applied.class);
      new TransactionTemplate(shop.bean(PlatformTransactionManager.class))
          .executeWithoutResult(
              later -> {
                order.insert();
                later.setRollbackOnly();
              });
    } finally {
      TransactionSynchronizationManager.unbindResource(factory);
    }

    assertThat(order.rows()).isOne();
  }

  @Test
  void failedFlushIsNotApplied() {
    assertThat(run(() -> order.save().amount = -1))
        .isInstanceOfSatisfying(
            Result.Retry.class,
            retry -> assertThat(retry.cause()).isInstanceOf(DataIntegrityViolationException.class));
  }

  @ParameterizedTest
  @EnumSource(Effect.class)
  void isRefusedInAnOpenTransaction(Effect effect) {
    assertThatThrownBy(
            () ->
                shop.bean(Work.class)
                    .required(() -> run(shop.bean(Ledger.class), effect, order::save)))
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("runOnce for jobs.Invoices/Send was called in a transaction");
    assertThat(order.rows()).isZero();
  }

  @ParameterizedTest
  @EnumSource(Effect.class)
  void runsInAListenerOfATransactionThatHasEnded(Effect effect) {
    for (Shop app : List.of(shop, Shop.jdbc())) {
      for (boolean inAttempt : List.of(true, false)) {
        Order receipt = app.order(ShopGrpc.getPlainMethod());
        CompletableFuture<Result> result = new CompletableFuture<>();
        Supplier<Result> send =
            () ->
                app.bean(Ledger.class)
                    .runOnce(
                        Command.of(effect, "billing", "jobs.Receipts/Send", receipt.name, null),
                        attempt -> {
                          app.bean(Work.class).required(receipt::insert);
                          return new byte[0];
                        });
        Runnable listener = () -> result.completeAsync(send, Runnable::run);
        Runnable publish =
            () -> app.context.publishEvent(new Work.Event(() -> {}, listener, () -> {}));

        if (inAttempt) {
          assertThat(app.order(ShopGrpc.getPlainMethod()).does(publish).result()).isEqualTo("OK");
        } else {
          app.bean(Work.class).required(publish);
        }

        assertThat(result.join()).isInstanceOf(Result.Applied.class);
        assertThat(receipt.rows()).isOne();
      }
    }
  }

  @ParameterizedTest
  @EnumSource(Effect.class)
  void underlyingLedgerCommitsApartFromAnOpenTransaction(Effect effect) {
    new TransactionTemplate(shop.bean(PlatformTransactionManager.class))
        .executeWithoutResult(
            outer -> {
              assertThat(run(shop.bean(PostgresLedger.class), effect, order::save))
                  .isInstanceOf(Result.Applied.class);
              outer.setRollbackOnly();
            });

    assertThat(order.rows()).isOne();
  }

  @Test
  void jobThatOutlivesItsTimeoutWritesNothing() {
    Command command =
        Command.of(Effect.TRANSACTIONAL, "billing", "jobs.Invoices/Slow", order.name, null)
            .withTimeout(Duration.ofSeconds(1));
    String released =
        "SELECT count(*) FROM opledger.operation WHERE method = ? AND state = 'RELEASED'";

    Result result =
        shop.bean(Ledger.class)
            .runOnce(
                command,
                attempt -> {
                  Waiting.until(() -> shop.database.queryLong(released, command.method()) == 1);
                  order.save();
                  return new byte[0];
                });

    assertThat(result).isInstanceOf(Result.Retry.class);
    assertThat(order.rows()).isZero();
  }
}
