package dev.opledger.spring;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Reconciler;
import dev.opledger.fixtures.Slow;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.ShopService;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.context.annotation.Bean;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.datasource.SimpleDriverDataSource;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;

/** A mistake fails the start, with a message that says where it is. */
@Tag(Slow.TAG)
class MistakesTest {
  static class OnAStream extends ShopGrpc.ShopImplBase {
    @Idempotent(EXTERNAL)
    @Override
    public void watch(Request request, StreamObserver<Reply> replies) {}
  }

  static class OnAReadOnlyRpc extends ShopGrpc.ShopImplBase {
    @Idempotent(EXTERNAL)
    @Override
    public void look(Request request, StreamObserver<Reply> replies) {}
  }

  static class OnAnOverload extends ShopGrpc.ShopImplBase {
    @Idempotent(EXTERNAL)
    void plain(String request, StreamObserver<Reply> replies) {}
  }

  static class OnAnotherBean {
    @Idempotent(TRANSACTIONAL)
    public void plain() {}
  }

  static class WithNoSuchField extends ShopGrpc.ShopImplBase {
    @Idempotent(value = EXTERNAL, keyField = "nonsense")
    @Override
    public void plain(Request request, StreamObserver<Reply> replies) {}
  }

  @Transactional(readOnly = true)
  static class ReadOnly extends ShopGrpc.ShopImplBase {
    @Idempotent(TRANSACTIONAL)
    @Override
    public void plain(Request request, StreamObserver<Reply> replies) {}
  }

  static class RequiresNew extends ShopGrpc.ShopImplBase {
    @Idempotent(TRANSACTIONAL)
    @Transactional(propagation = Propagation.REQUIRES_NEW)
    @Override
    public void plain(Request request, StreamObserver<Reply> replies) {}
  }

  static class OtherManager extends ShopGrpc.ShopImplBase {
    @Idempotent(TRANSACTIONAL)
    @Transactional("reports")
    @Override
    public void plain(Request request, StreamObserver<Reply> replies) {}
  }

  static class OnAnotherThread extends ShopGrpc.ShopImplBase {
    @Idempotent(TRANSACTIONAL)
    @Async
    @Override
    public void plain(Request request, StreamObserver<Reply> replies) {}
  }

  static class UnnamedReconciler {
    @Bean
    Reconciler provider() {
      return id -> Optional.empty();
    }
  }

  static class TwoReconcilers {
    @Bean
    @Reconciles({"test.shop.Shop/Plain", "/test.shop.Shop/Plain"})
    Reconciler provider() {
      return id -> Optional.empty();
    }
  }

  static class TwoDataSources {
    @Bean
    DataSource reports() {
      return new DriverManagerDataSource(Shop.jpa().database.url());
    }

    @Bean
    DataSource orders() {
      return new SimpleDriverDataSource(new org.postgresql.Driver(), Shop.jpa().database.url());
    }

    @Bean
    JdbcClient jdbc(@Qualifier("orders") DataSource orders) {
      return JdbcClient.create(orders);
    }

    @Bean
    PlatformTransactionManager manager(@Qualifier("orders") DataSource orders) {
      return new JdbcTransactionManager(orders);
    }
  }

  static Stream<Arguments> mistakes() {
    return Stream.of(
        Arguments.of(OnAStream.class, "OnAStream.watch: test.shop.Shop/Watch is a stream"),
        Arguments.of(OnAReadOnlyRpc.class, "OnAReadOnlyRpc.look: test.shop.Shop/Look passes"),
        Arguments.of(OnAnOverload.class, "OnAnOverload.plain: it is not an RPC"),
        Arguments.of(OnAnotherBean.class, "OnAnotherBean.plain: it is not an RPC"),
        Arguments.of(WithNoSuchField.class, "WithNoSuchField.plain: "),
        Arguments.of(ReadOnly.class, "ReadOnly.plain: its @Transactional is read-only"),
        Arguments.of(RequiresNew.class, "RequiresNew.plain: the propagation"),
        Arguments.of(OtherManager.class, "OtherManager.plain: its @Transactional names"),
        Arguments.of(OnAnotherThread.class, "OnAnotherThread.plain: @Async"),
        Arguments.of(UnnamedReconciler.class, "bean 'provider' needs @Reconciles"),
        Arguments.of(TwoReconcilers.class, "is the second for /test.shop.Shop/Plain"),
        Arguments.of(TwoDataSources.class, "Set opledger.data-source to one of ["));
  }

  @ParameterizedTest(name = "{1}")
  @MethodSource("mistakes")
  void inABean(Class<?> bean, String message) {
    assertThatThrownBy(() -> Shop.with(List.of(bean), "opledger.caller=single").close())
        .hasMessageContaining(message);
  }

  @ParameterizedTest(name = "{1}")
  @CsvSource(
      delimiter = '|',
      value = {
        "opledger.wait=1s | ShopService.* nothing says who the caller is",
        "opledger.retention=3600 | opledger.retention must be a time with its unit",
        "opledger.retension=30d | opledger.retension",
        "opledger.caller=jwt | opledger.caller .single, mtls or header:NAME.: 'jwt' is no kind",
        "opledger.data-source=typo | Set opledger.data-source to one of .dataSource"
      })
  void inAProperty(String property, String pattern) {
    assertThatThrownBy(() -> Shop.with(List.of(ShopService.class), property).close())
        .satisfies(
            e ->
                assertThat(e + " " + NestedExceptionUtils.getRootCause(e))
                    .containsPattern(pattern));
  }

  @Test
  void chosenDataSourceMustBeTheTransactionManagers() {
    List<Class<?>> beans = List.of(ShopService.class, TwoDataSources.class);
    assertThatThrownBy(() -> Shop.with(beans, "opledger.data-source=reports").close())
        .hasMessageContaining("'manager' does not manage opledger's data source");

    try (Shop shop = Shop.with(beans, "opledger.data-source=orders", "opledger.caller=single")) {
      Order order = shop.order(ShopGrpc.getPlainMethod());
      order.does(
          () -> {
            order.insert();
            throw Status.NOT_FOUND.asRuntimeException();
          });
      assertThat(order.result()).isEqualTo("NOT_FOUND");
      assertThat(order.rows()).isZero();
    }
  }
}
