package dev.opledger.spring;

import static dev.opledger.fixtures.Relay.Fault.REPLY_LOST;
import static dev.opledger.fixtures.Relay.Fault.REQUEST_LOST;
import static dev.opledger.fixtures.Trip.Kind.HANDLER_COMMIT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Attempt;
import dev.opledger.fixtures.Exchange;
import dev.opledger.spring.shop.JpaShop;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Purchase;
import dev.opledger.spring.shop.Purchases;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.Ticket;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.ShopGrpc;
import jakarta.persistence.EntityManager;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.jooq.DSLContext;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.transaction.interceptor.TransactionAspectSupport;

/** Which writes are in the attempt's transaction, and which are apart. */
class JoiningTest {
  private final Shop shop = Shop.jpa();
  private final Work work = shop.bean(Work.class);

  static Stream<Arguments> ways() {
    return Stream.of("JPA", "JdbcClient", "jOOQ", "plain JDBC", "JdbcClient with no JPA")
        .flatMap(
            library ->
                Stream.of("nowhere", "on the method", "below it")
                    .map(annotation -> Arguments.of(library, annotation)));
  }

  @ParameterizedTest(name = "{0}, @Transactional {1}")
  @MethodSource("ways")
  void writesCommitOnlyTogetherWithTheOutcome(String library, String annotation) {
    Shop app = library.endsWith("no JPA") ? Shop.jdbc() : shop;
    Order order =
        app.order(
            annotation.equals("on the method")
                ? ShopGrpc.getAnnotatedMethod()
                : ShopGrpc.getPlainMethod());
    Runnable write =
        switch (library) {
          case "JPA" -> order::save;
          case "jOOQ" ->
              () ->
                  app.bean(DSLContext.class)
                      .execute("INSERT INTO orders (name) VALUES (?)", order.name);
          case "plain JDBC" -> () -> insertThroughThePool(order);
          default -> order::insert;
        };
    order.does(annotation.equals("below it") ? () -> app.bean(Work.class).required(write) : write);

    app.relay.cutNext(HANDLER_COMMIT, REQUEST_LOST);
    assertThat(order.result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
    assertThat(order.rows()).isZero();

    app.relay.cutNext(HANDLER_COMMIT, REPLY_LOST);
    assertThat(order.result()).isEqualTo("OK");
    assertThat(order.result()).isEqualTo("OK replayed");
    assertThat(order.rows()).isOne();
    assertThat(order.runs()).isEqualTo(2);
  }

  private void insertThroughThePool(Order order) {
    try (Connection connection = shop.bean(HikariDataSource.class).getConnection();
        Statement statement = connection.createStatement()) {
      statement.execute("INSERT INTO orders (name) VALUES ('" + order.name + "')");
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    }
  }

  @Test
  void changesMadeAfterSavingAreFlushedBeforeTheOutcome() {
    Order order = shop.order(ShopGrpc.getPlainMethod());
    order.handledBy(
        replies -> {
          Purchase purchase = order.save();
          order.answer(replies);
          purchase.amount = 7;
        });

    assertThat(order.result()).isEqualTo("OK");
    assertThat(shop.database.queryLong("SELECT amount FROM orders WHERE name = ?", order.name))
        .isEqualTo(7);
  }

  @Test
  void failedFlushStoresNoSuccessAndCountsAsItsMappedStatus() {
    Order order = shop.order(ShopGrpc.getAnnotatedMethod());
    order.does(() -> order.save().amount = -1);

    Exchange<Reply> answer = order.send();

    assertThat(Order.resultOf(answer)).isEqualTo("OUT_OF_RANGE");
    assertThat(answer.message()).isNull();
    assertThat(order.result()).isEqualTo("OUT_OF_RANGE replayed");
    assertThat(order.rows()).isZero();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void rollbackOnlyMarkStoresNoSuccess(boolean jpa) {
    Shop app = jpa ? shop : Shop.jdbc();
    Order order = app.order(ShopGrpc.getAnnotatedMethod());
    order.does(
        () -> {
          order.insert();
          TransactionAspectSupport.currentTransactionStatus().setRollbackOnly();
        });
    assertThat(order.result()).isEqualTo("INTERNAL");

    order.does(
        () -> {
          order.insert();
          assertThatThrownBy(() -> app.bean(Work.class).required(JoiningTest::refuse));
        });
    assertThat(order.result()).isEqualTo("INTERNAL");
    assertThat(order.rows()).isZero();

    assertThat(order.does(order::insert).result()).isEqualTo("OK");
    assertThat(order.rows()).isOne();
  }

  @ParameterizedTest
  @ValueSource(strings = {"REQUIRES_NEW", "NOT_SUPPORTED", "step"})
  void workThatIsApartSeesNothingOfTheAttemptAndOutlivesItsRollback(String how) {
    Order order = shop.order(ShopGrpc.getPlainMethod());
    Order audit = shop.order(ShopGrpc.getPlainMethod());
    AtomicReference<List<Purchase>> seen = new AtomicReference<>();
    Runnable apart =
        () -> {
          seen.set(shop.bean(Purchases.class).findByName(order.name));
          audit.save();
          audit.insert();
        };
    order.does(
        () -> {
          order.insert();
          switch (how) {
            case "REQUIRES_NEW" -> work.requiresNew(apart);
            case "NOT_SUPPORTED" -> work.notSupported(apart);
            default -> Work.step(apart);
          }
          order.insert();
          throw new IllegalStateException("a bug");
        });

    assertThat(order.result()).isEqualTo(how.equals("step") ? "ABORTED IN_PROGRESS" : "INTERNAL");
    assertThat(seen.get()).isEmpty();
    assertThat(audit.rows()).isEqualTo(2);
    assertThat(order.rows()).isZero();
  }

  @Test
  void stepRunsOnceThoughItsParentRunsTwice() {
    Order order = shop.order(ShopGrpc.getAnnotatedMethod());
    AtomicInteger charges = new AtomicInteger();
    order.does(
        () -> {
          order.save();
          Work.step(charges::incrementAndGet);
          order.save();
        });

    shop.relay.cutNext(HANDLER_COMMIT, REQUEST_LOST);
    assertThat(order.result()).isEqualTo("ABORTED IN_PROGRESS");
    assertThat(order.result()).isEqualTo("OK");
    assertThat(charges).hasValue(1);
    assertThat(order.rows()).isEqualTo(2);
  }

  @Test
  void tableGeneratorTakesItsIdsApart() {
    Order order = shop.order(ShopGrpc.getPlainMethod());
    order.does(() -> shop.bean(EntityManager.class).persist(new Ticket()));

    assertThat(order.result()).isEqualTo("OK");
    assertThat(shop.database.queryLong("SELECT count(*) FROM ticket")).isOne();
  }

  @Test
  void isolationOfTheMethodOrOfOneBelowItIsTheAttempts() {
    List<String> levels = new CopyOnWriteArrayList<>();
    Runnable look =
        () ->
            levels.add(
                shop.bean(JdbcClient.class)
                    .sql("SHOW transaction_isolation")
                    .query(String.class)
                    .single());

    shop.order(ShopGrpc.getSerializableMethod()).does(look).send();
    shop.order(ShopGrpc.getSerializableMethod()).does(() -> work.repeatableRead(look)).send();
    shop.order(ShopGrpc.getPlainMethod()).does(() -> work.repeatableRead(look)).send();
    shop.order(ShopGrpc.getPlainMethod()).does(look).send();

    assertThat(levels)
        .containsExactly("serializable", "serializable", "repeatable read", "read committed");
  }

  @Test
  void isolationThatComesTooLateFailsTheAttempt() {
    Order order = shop.order(ShopGrpc.getPlainMethod());
    order.does(
        () -> {
          order.insert();
          work.repeatableRead(() -> {});
        });

    assertThat(order.result()).isEqualTo("INTERNAL");
    assertThat(order.rows()).isZero();
  }

  @Test
  void transactionWaitsForAnAnswerFromAnotherThreadWhoseWritesJoinIt() {
    Order order = shop.order(ShopGrpc.getPlainMethod());
    order.handledBy(
        replies -> {
          order.save();
          Runnable rest =
              () -> {
                order.insert();
                order.answer(replies);
              };
          work.later(Attempt.current().wrap(rest));
        });

    shop.relay.cutNext(HANDLER_COMMIT, REQUEST_LOST);
    assertThat(order.result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
    assertThat(order.rows()).isZero();
    assertThat(order.result()).isEqualTo("OK");
    assertThat(order.rows()).isEqualTo(2);
  }

  @Test
  void secondTransactionOnAWrappedThreadCommitsOnlyWithTheOutcome() {
    Order order = shop.order(ShopGrpc.getPlainMethod());
    order.handledBy(
        replies -> {
          Runnable rest =
              () -> {
                order.save();
                order.answer(replies);
              };
          work.later(Attempt.current().wrap(rest));
        });

    shop.relay.cutNext(HANDLER_COMMIT, REQUEST_LOST);
    assertThat(order.result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
    assertThat(order.rows()).isZero();
    assertThat(order.result()).isEqualTo("OK");
    assertThat(order.rows()).isOne();
  }

  private static void refuse() {
    throw new JpaShop.SoldOut();
  }
}
