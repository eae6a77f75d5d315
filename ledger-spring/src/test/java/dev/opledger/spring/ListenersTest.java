package dev.opledger.spring;

import static dev.opledger.fixtures.Relay.Fault.REPLY_LOST;
import static dev.opledger.fixtures.Relay.Fault.REQUEST_HELD;
import static dev.opledger.fixtures.Relay.Fault.REQUEST_LOST;
import static dev.opledger.fixtures.Trip.Kind.HANDLER_COMMIT;
import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Waiting;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Status;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Spring's transaction listeners hear of the ledger's real commit, with JPA and without it. */
@ParameterizedClass(name = "JPA: {0}")
@ValueSource(booleans = {true, false})
@Tag(Slow.TAG)
class ListenersTest {
  private final Shop shop;
  private final Order order;
  private final List<String> heard = new CopyOnWriteArrayList<>();
  private final Semaphore completions = new Semaphore(0);

  ListenersTest(boolean jpa) {
    shop = jpa ? Shop.jpa() : Shop.jdbc();
    order = shop.order(ShopGrpc.getAnnotatedMethod());
  }

  @Test
  void afterCommitRunsOnceAfterTheRealCommitAndNotOnARollbackOrAReplay() {
    order.does(this::writeAndListen);

    shop.relay.cutNext(HANDLER_COMMIT, REQUEST_LOST);
    assertThat(resultAndListeners()).isEqualTo("UNAVAILABLE NOT_APPLIED");
    assertThat(heard).containsExactly("before commit, rows: 0", "after rollback, rows: 0");

    heard.clear();
    shop.relay.cutNext(HANDLER_COMMIT, REPLY_LOST);
    assertThat(resultAndListeners()).isEqualTo("OK");
    assertThat(order.result()).isEqualTo("OK replayed");
    assertThat(heard)
        .containsExactly("before commit, rows: 0", "afterCommit, rows: 1", "after commit, rows: 1");
  }

  @Test
  void refusalRunsOnlyRollbackListeners() {
    order.does(
        () -> {
          writeAndListen();
          throw Status.NOT_FOUND.asRuntimeException();
        });

    assertThat(resultAndListeners()).isEqualTo("NOT_FOUND");
    assertThat(heard).containsExactly("after rollback, rows: 0");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void listenersHearOfAnAttemptThatNeverUsedTheDatabase(boolean succeeds) {
    Order idle = shop.order(ShopGrpc.getPlainMethod());
    idle.does(
        () -> {
          listen();
          if (!succeeds) {
            Work.refuse();
          }
        });

    assertThat(idle.result()).isEqualTo(succeeds ? "OK" : "NOT_FOUND");
    Waiting.until(completions::tryAcquire);
    assertThat(heard)
        .map(what -> what.replace(", rows: 0", ""))
        .isEqualTo(
            succeeds
                ? List.of("before commit", "afterCommit", "after commit")
                : List.of("after rollback"));
  }

  @Test
  void unknownCommitRunsNeitherCommitNorRollbackListeners() {
    order.does(this::writeAndListen);
    shop.relay.cutNext(HANDLER_COMMIT, REPLY_LOST);
    List<Relay.Cut> fences =
        Stream.generate(() -> shop.relay.cutNext(Trip.Kind.TRANSITION, REQUEST_HELD))
            .limit(10)
            .toList();

    try {
      assertThat(resultAndListeners()).isEqualTo("UNKNOWN COMPLETION_UNKNOWN");
    } finally {
      fences.forEach(Relay.Cut::cancel);
      fences.forEach(Relay.Cut::release);
    }
    assertThat(heard).containsExactly("before commit, rows: 0");
    assertThat(order.rows()).isOne();
    Waiting.until(() -> order.result().equals("OK replayed"));
  }

  @Test
  void exceptionAfterTheCommitChangesNothing() {
    order.does(
        () -> {
          writeAndListen();
          TransactionSynchronizationManager.registerSynchronization(
              new TransactionSynchronization() {
                @Override
                public void afterCommit() {
                  throw Status.NOT_FOUND.asRuntimeException();
                }
              });
          shop.context.publishEvent(new Work.Event(() -> {}, ListenersTest::fail, () -> {}));
        });

    assertThat(resultAndListeners()).isEqualTo("OK");
    assertThat(order.result()).isEqualTo("OK replayed");
    assertThat(heard).contains("after commit, rows: 1");
  }

  @Test
  void listenerAfterTheCommitCanStillUseTheDatabase() {
    Order note = shop.order(ShopGrpc.getPlainMethod());
    Runnable listener =
        () -> {
          heard.add(
              "read "
                  + shop.bean(JdbcClient.class)
                      .sql("SELECT name FROM orders WHERE name = ?")
                      .param(order.name)
                      .query()
                      .listOfRows()
                      .size());
          shop.bean(Work.class).requiresNew(note::insert);
        };
    order.does(
        () -> {
          writeAndListen();
          shop.context.publishEvent(new Work.Event(() -> {}, listener, () -> {}));
        });

    assertThat(resultAndListeners()).isEqualTo("OK");
    Waiting.until(() -> note.rows() == 1);
    assertThat(heard).contains("read 1");
    Waiting.until(
        () -> shop.bean(HikariDataSource.class).getHikariPoolMXBean().getActiveConnections() == 0);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void rollbackListenerFindsTheAttemptsLocksFree(boolean failsBeforeCommit) {
    String lock = "SELECT pg_try_advisory_xact_lock(42)";
    CompletableFuture<String> free = new CompletableFuture<>();
    order.does(
        () -> {
          order.insert();
          shop.bean(JdbcClient.class).sql(lock).query().singleValue();
          shop.context.publishEvent(
              new Work.Event(
                  ListenersTest::fail,
                  () -> {},
                  () -> free.complete(shop.database.queryString(lock))));
          if (!failsBeforeCommit) {
            fail();
          }
        });

    assertThat(order.result()).isEqualTo("INTERNAL");
    assertThat(free).succeedsWithin(Duration.ofMinutes(1)).isEqualTo("t");
    assertThat(order.rows()).isZero();
  }

  private void writeAndListen() {
    order.insert();
    listen();
  }

  private void listen() {
    shop.context.publishEvent(
        new Work.Event(hear("before commit"), hear("after commit"), hear("after rollback")));
    TransactionSynchronizationManager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public void afterCommit() {
            hear("afterCommit").run();
          }

          @Override
          public void afterCompletion(int status) {
            completions.release();
          }
        });
  }

  private Runnable hear(String what) {
    return () -> heard.add(what + ", rows: " + order.rows());
  }

  /** The caller may be answered before the listeners have run. */
  private String resultAndListeners() {
    String result = order.result();
    Waiting.until(completions::tryAcquire);
    return result;
  }

  private static void fail() {
    throw new IllegalStateException("a bug");
  }
}
