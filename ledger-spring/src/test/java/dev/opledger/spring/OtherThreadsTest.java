package dev.opledger.spring;

import static dev.opledger.fixtures.Relay.Fault.REQUEST_LOST;
import static dev.opledger.fixtures.Trip.Kind.HANDLER_COMMIT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Context;
import io.grpc.Status;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** A transactional handler that hands its work to another thread, with JPA and without it. */
@ParameterizedClass(name = "JPA: {0}")
@ValueSource(booleans = {true, false})
@Tag(Slow.TAG)
class OtherThreadsTest {
  private final Shop shop;
  private final Work service;
  private final Order order;
  private final Runnable write;

  OtherThreadsTest(boolean jpa) {
    shop = jpa ? Shop.jpa() : Shop.jdbc();
    service = shop.bean(Work.class);
    order = shop.order(ShopGrpc.getPlainMethod());
    write = jpa ? order::save : order::insert;
  }

  private static CompletableFuture<Void> elsewhere(Runnable work) {
    return CompletableFuture.runAsync(work, task -> new Thread(task).start());
  }

  /** As a coroutine does. */
  private static CompletableFuture<Void> carrying(Runnable work) {
    return elsewhere(Context.current().wrap(work));
  }

  @ParameterizedTest(name = "in a transaction: {0}")
  @ValueSource(booleans = {false, true})
  void workThatCarriesTheContextWritesOnceThoughItFailsOnce(boolean inTransaction) {
    order.handledBy(
        replies -> {
          Future<?> unused =
              carrying(
                  () -> {
                    if (inTransaction) {
                      service.required(write);
                    } else {
                      order.insert();
                    }
                    if (order.runs() == 1) {
                      replies.onError(Status.UNAVAILABLE.asException());
                    } else {
                      order.answer(replies);
                    }
                  });
        });

    assertThat(order.result()).isEqualTo("UNAVAILABLE");
    assertThat(order.result()).isEqualTo("OK");
    assertThat(order.rows()).isOne();
  }

  @Test
  void failureOnAPlainExecutorIsUnknownSinceItsWritesStand() {
    order.handledBy(
        replies -> {
          Future<?> unused =
              elsewhere(
                  () -> {
                    service.required(write);
                    replies.onError(Status.UNAVAILABLE.asException());
                  });
        });

    assertThat(List.of(order.result(), order.result())).containsOnly("UNKNOWN COMPLETION_UNKNOWN");
    assertThat(order.rows()).isOne();
  }

  @ParameterizedTest(name = "carrying the context: {0}")
  @ValueSource(booleans = {false, true})
  void successInsideAnotherThreadsTransactionWaitsForItsCommit(boolean carries) {
    order.handledBy(
        replies -> {
          Runnable work =
              () -> {
                write.run();
                order.answer(replies);
                TransactionSynchronizationManager.registerSynchronization(
                    new TransactionSynchronization() {
                      @Override
                      public void beforeCommit(boolean readOnly) {
                        throw new IllegalStateException("the commit fails");
                      }
                    });
              };
          Runnable transaction = () -> service.required(work);
          Future<?> unused = carries ? carrying(transaction) : elsewhere(transaction);
        });

    assertThat(List.of(order.result(), order.result()))
        .containsOnly(carries ? "INTERNAL" : "UNKNOWN COMPLETION_UNKNOWN");
    assertThat(order.rows()).isZero();
  }

  @ParameterizedTest(name = "carrying the context: {0}")
  @ValueSource(booleans = {false, true})
  void successInsideAnotherThreadsTransactionComesWithItsRow(boolean carries) {
    order.handledBy(
        replies -> {
          Runnable transaction =
              () ->
                  service.required(
                      () -> {
                        order.answer(replies);
                        write.run();
                      });
          Future<?> unused = carries ? carrying(transaction) : elsewhere(transaction);
        });

    assertThat(order.result()).isEqualTo("OK");
    assertThat(order.rows()).isOne();
  }

  @Test
  void listenersOfAJoinedTransactionHearOfTheRealCommit() {
    List<String> heard = new CopyOnWriteArrayList<>();
    Runnable work =
        () -> {
          write.run();
          shop.context.publishEvent(
              new Work.Event(
                  () -> {},
                  () -> heard.add("commit, rows: " + order.rows()),
                  () -> heard.add("rollback, rows: " + order.rows())));
        };
    order.does(() -> carrying(() -> service.required(work)).join());

    shop.relay.cutNext(HANDLER_COMMIT, REQUEST_LOST);
    assertThat(order.result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
    Waiting.until(() -> heard.size() == 1);
    assertThat(order.result()).isEqualTo("OK");
    Waiting.until(() -> heard.size() == 2);
    assertThat(heard).containsExactly("rollback, rows: 0", "commit, rows: 1");
  }

  @Test
  void rollbackOfAJoinedTransactionStoresNoSuccess() {
    Runnable work =
        () -> {
          order.insert();
          Work.refuse();
        };
    order.does(() -> assertThatThrownBy(carrying(() -> service.required(work))::join));

    assertThat(order.result()).isEqualTo("INTERNAL");
    assertThat(order.rows()).isZero();
  }

  @Test
  void requiresNewIsApartOnAThreadThatCarriesTheContext() {
    order.does(
        () -> {
          carrying(() -> service.requiresNew(write)).join();
          carrying(() -> service.required(() -> service.requiresNew(write))).join();
          Work.refuse();
        });

    assertThat(order.result()).isEqualTo("NOT_FOUND");
    assertThat(order.rows()).isEqualTo(2);
  }

  @ParameterizedTest(name = "committed: {0}")
  @ValueSource(booleans = {true, false})
  void workThatOutlivesTheAttemptWritesOnlyAfterACommit(boolean commits) {
    CompletableFuture<Void> answered = new CompletableFuture<>();
    CompletableFuture<CompletableFuture<Void>> late = new CompletableFuture<>();
    order.does(
        () -> {
          late.complete(
              carrying(
                  () -> {
                    answered.join();
                    service.required(write);
                  }));
          if (!commits) {
            Work.refuse();
          }
        });

    assertThat(order.result()).isEqualTo(commits ? "OK" : "NOT_FOUND");
    answered.complete(null);

    assertThat(late.join().handle((nothing, failure) -> failure == null))
        .succeedsWithin(Duration.ofMinutes(1))
        .isEqualTo(commits);
    assertThat(order.rows()).isEqualTo(commits ? 1 : 0);
  }
}
