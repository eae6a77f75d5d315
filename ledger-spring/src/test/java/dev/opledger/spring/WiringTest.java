package dev.opledger.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Effect;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.ShopService;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.BindableService;
import io.grpc.ServerServiceDefinition;
import io.grpc.stub.ServerCalls;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import javax.sql.DataSource;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.AbstractDataSource;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionTemplate;

/** Applications whose beans are not the usual ones. */
@Tag(Slow.TAG)
class WiringTest {
  /** Shaped as Kotlin compiles a suspend function: a continuation in place of an observer. */
  static class Suspending implements BindableService {
    @Idempotent(Effect.TRANSACTIONAL)
    public Object plain(Request request, Consumer<Reply> continuation) {
      continuation.accept(Reply.newBuilder().setText(request.getName()).build());
      return "suspended";
    }

    @Override
    public ServerServiceDefinition bindService() {
      return ServerServiceDefinition.builder(ShopGrpc.SERVICE_NAME)
          .addMethod(
              ShopGrpc.getPlainMethod(),
              ServerCalls.asyncUnaryCall(
                  (request, replies) ->
                      plain(
                          request,
                          reply -> {
                            replies.onNext(reply);
                            replies.onCompleted();
                          })))
          .build();
    }
  }

  static class ByClass {
    final TransactionTemplate template;

    ByClass(DataSourceTransactionManager transactionManager) {
      template = new TransactionTemplate(transactionManager);
    }
  }

  static class TemplateByClass {
    @Bean
    TransactionTemplate serializable(DataSourceTransactionManager manager) {
      TransactionTemplate template = new TransactionTemplate(manager);
      template.setIsolationLevel(TransactionDefinition.ISOLATION_SERIALIZABLE);
      return template;
    }
  }

  static class TwoManagers {
    @Bean
    @Primary
    DataSourceTransactionManager first(DataSource source) {
      return new DataSourceTransactionManager(source);
    }

    @Bean
    @Qualifier("reports")
    DataSourceTransactionManager second() {
      return new DataSourceTransactionManager(new Opaque().dataSource());
    }
  }

  record ReportsByClass(@Qualifier("reports") DataSourceTransactionManager manager) {}

  record ReportsByInterface(@Qualifier("reports") PlatformTransactionManager manager) {}

  static class Opaque {
    @Bean
    DataSource dataSource() {
      return new AbstractDataSource() {
        @Override
        public Connection getConnection() throws SQLException {
          return Shop.jpa().database.connect();
        }

        @Override
        public Connection getConnection(String user, String password) throws SQLException {
          return getConnection();
        }
      };
    }
  }

  static class NoDefaultRoute {
    @Bean
    DataSource dataSource() {
      AbstractRoutingDataSource routing =
          new AbstractRoutingDataSource() {
            @Override
            protected Object determineCurrentLookupKey() {
              return null;
            }
          };
      routing.setTargetDataSources(Map.of());
      return routing;
    }
  }

  @Test
  void methodThatTakesAContinuationIsProtected() {
    try (Shop shop = Shop.with(List.of(Suspending.class), "opledger.caller=single")) {
      Order order = shop.order(ShopGrpc.getPlainMethod());

      assertThat(List.of(order.result(), order.result())).containsExactly("OK", "OK replayed");
    }
  }

  @Test
  void managerThatIsInjectedByItsClassJoinsTheAttempt() {
    try (Shop shop =
        Shop.with(
            List.of(ByClass.class, TemplateByClass.class, ShopService.class),
            "opledger.caller=single")) {
      TransactionTemplate template = shop.bean(ByClass.class).template;
      Order order = shop.order(ShopGrpc.getPlainMethod());
      order.does(
          () ->
              template.executeWithoutResult(
                  status -> {
                    order.insert();
                    if (order.runs() == 1) {
                      status.setRollbackOnly();
                    }
                  }));

      assertThat(order.result()).isEqualTo("INTERNAL");
      shop.relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REQUEST_LOST);
      assertThat(order.result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
      assertThat(order.result()).isEqualTo("OK");
      assertThat(order.rows()).isOne();

      JdbcClient.StatementSpec show = shop.bean(JdbcClient.class).sql("SHOW transaction_isolation");
      CompletableFuture<Object> level = new CompletableFuture<>();
      shop.order(ShopGrpc.getPlainMethod())
          .does(
              () ->
                  level.complete(
                      shop.bean(TransactionTemplate.class)
                          .execute(status -> show.query().singleValue())))
          .send();
      assertThat(level).isCompletedWithValue("serializable");
    }
  }

  @Test
  void beanThatAsksForASecondManagerGetsThatOneOrTheStartSaysWhy() {
    try (Shop shop = Shop.with(List.of(TwoManagers.class, ReportsByInterface.class))) {
      assertThat(shop.bean(ReportsByInterface.class).manager())
          .isSameAs(shop.context.getBean("second"));
    }
    assertThatThrownBy(() -> Shop.with(List.of(TwoManagers.class, ReportsByClass.class)).close())
        .hasStackTraceContaining("ask for a PlatformTransactionManager");
  }

  @Test
  void dataSourceThatHidesHowItConnectsFailsTheStartAndNamesTheProperty() {
    assertThatThrownBy(() -> Shop.with(List.of(Opaque.class)).close())
        .hasMessageContaining("Set opledger.db");
  }

  @Test
  void dataSourceWithNoDefaultRouteFailsTheStartAndSaysSo() {
    assertThatThrownBy(() -> Shop.with(List.of(NoDefaultRoute.class)).close())
        .hasMessageContaining("Give the routing data source a default target");
  }
}
