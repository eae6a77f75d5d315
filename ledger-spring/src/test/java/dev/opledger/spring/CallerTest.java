package dev.opledger.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.spring.shop.JpaShop;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.ShopService;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.micrometer.tracing.Tracer;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.slf4j.MDC;
import org.springframework.context.annotation.Bean;
import org.springframework.security.core.context.SecurityContextHolder;

/** Who may have a replay, and what a handler knows of its call. */
class CallerTest {
  private final Shop shop = Shop.jpa();
  private final String user = UUID.randomUUID().toString();

  @Test
  void handlerAndItsListenersHaveTheSecurityContextTheMdcAndTheTrace() {
    String traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
    List<String> seen = new CopyOnWriteArrayList<>();
    Runnable look =
        () ->
            seen.add(
                String.join(
                    " ",
                    SecurityContextHolder.getContext().getAuthentication().getName(),
                    shop.bean(Tracer.class).currentSpan().context().traceId(),
                    MDC.get("traceId"),
                    MDC.get("thread").replaceAll("\\[.*", "")));
    Order order = shop.order(ShopGrpc.getPlainMethod()).as("bob:secret");
    order.does(
        () -> {
          look.run();
          Work.step(look);
          shop.context.publishEvent(new Work.Event(look, look, () -> {}));
        });
    Metadata headers = Exchange.keyed(order.name);
    headers.put(Order.header("traceparent"), "00-" + traceId + "-00f067aa0ba902b7-01");

    assertThat(Order.resultOf(order.start(headers, order.request()).join())).isEqualTo("OK");

    Waiting.until(() -> seen.size() == 4);
    String thread = Runtime.version().feature() >= 21 ? "VirtualThread" : "Thread";
    assertThat(seen).containsOnly(String.join(" ", "bob", traceId, traceId, thread));
  }

  @Test
  void handlerRunsOnItsInterceptorsThreadWhichIsVirtualWhereJavaHasThem() {
    List<String> seen = new CopyOnWriteArrayList<>();
    Runnable look =
        () ->
            seen.add(
                JpaShop.INTERCEPTED.get()
                    + " "
                    + Thread.currentThread().toString().replaceAll("\\[.*", ""));

    shop.order(ShopGrpc.getPlainMethod()).does(look).send();
    shop.order(ShopGrpc.getExternalMethod()).does(look).send();

    String expected = Runtime.version().feature() >= 21 ? "true VirtualThread" : "true Thread";
    assertThat(seen).containsExactly(expected, expected);
  }

  @Test
  void eachUserHasAnOutcomeOfTheirOwn() {
    Order order = shop.order(ShopGrpc.getPlainMethod()).does(() -> {});

    assertThat(order.as("alice:secret").send().message().getText()).isEqualTo("run 1");
    assertThat(order.as("bob:secret").send().message().getText()).isEqualTo("run 2");
    assertThat(order.as("alice:secret").send().message().getText()).isEqualTo("run 1");
  }

  @Test
  void sameNameFromAnotherIssuerGetsNoReplay() {
    Order order = shop.order(ShopGrpc.getAnnotatedMethod()).does(() -> {}).as("");

    assertThat(Stream.of("staff", "customers", "staff"))
        .map(issuer -> order.with("authorization", "Bearer " + issuer + ".alice").result())
        .containsExactly("OK", "INVALID_ARGUMENT KEY_REUSED", "OK replayed");
    assertThat(order.runs()).isOne();
  }

  @Test
  void keyThatWasStoredWithNoIssuerReplaysUnderAny() {
    Order order = shop.order(ShopGrpc.getAnnotatedMethod()).does(() -> {});
    assertThat(order.as("alice:secret").result()).isEqualTo("OK");

    assertThat(order.as("").with("authorization", "Bearer staff.alice").result())
        .isEqualTo("OK replayed");
  }

  @Test
  void replayNeedsAuthentication() {
    Order order = shop.order(ShopGrpc.getExternalMethod()).does(() -> {});
    assertThat(order.result()).isEqualTo("OK");

    assertThat(order.as("alice:wrong").result()).isEqualTo("UNAUTHENTICATED");
    assertThat(order.as("").result()).isEqualTo("UNAUTHENTICATED CALLER_UNKNOWN");
  }

  @Test
  void replayNeedsWhatSpringGrpcsRuleAsks() {
    replayNeeds("BUYER", ShopGrpc.getPlainMethod());
  }

  @Test
  void replayNeedsWhatPreAuthorizeAsks() {
    replayNeeds("MANAGER", ShopGrpc.getGuardedMethod());
  }

  private void replayNeeds(String role, MethodDescriptor<Request, Reply> method) {
    Order order = shop.order(method).does(() -> {}).as(user + ":secret");
    List<String> results = new ArrayList<>();
    for (String held : List.of("GUEST", role, "GUEST", role)) {
      JpaShop.ROLES.put(user, held);
      results.add(order.result());
    }

    assertThat(results)
        .containsExactly("PERMISSION_DENIED", "OK", "PERMISSION_DENIED", "OK replayed");
  }

  @Test
  void preAuthorizeSeesTheRequest() {
    JpaShop.ROLES.put(user, "MANAGER");
    Order order = shop.order(ShopGrpc.getGuardedMethod()).does(() -> {}).as(user + ":secret");

    Exchange<Reply> denied =
        order.start(Exchange.keyed(order.name), order.request().setSentTime(1)).join();

    assertThat(Order.resultOf(denied)).isEqualTo("PERMISSION_DENIED");
    assertThat(order.result()).isEqualTo("OK");
  }

  @Test
  void propertyNamesTheCallerUnlessThereIsABean() {
    String property = "opledger.caller=Header: X-Tenant";
    try (Shop app = Shop.with(List.of(ShopService.class), property)) {
      assertThat(resultsOfTenants(app)).containsExactly("OK", "OK", "OK replayed");
    }
    try (Shop app = Shop.with(List.of(ShopService.class, OneCaller.class), property)) {
      assertThat(resultsOfTenants(app)).containsExactly("OK", "OK replayed", "OK replayed");
    }
  }

  @ParameterizedTest
  @CsvSource({
    "header:Authorization, once its token is refreshed",
    "header:opledger-user, those are dropped"
  })
  void headerThatCannotNameACallerFailsTheStart(String caller, String reason) {
    assertThatThrownBy(
            () -> Shop.with(List.of(ShopService.class), "opledger.caller=" + caller).close())
        .rootCause()
        .hasMessageContainingAll("opledger.caller", reason);
  }

  static class OneCaller {
    @Bean
    CallerResolver callers() {
      return CallerResolver.singleCaller();
    }
  }

  private static List<String> resultsOfTenants(Shop app) {
    Order order = app.order(ShopGrpc.getPlainMethod()).does(() -> {});
    List<String> results = new ArrayList<>();
    for (String tenant : List.of("a", "b", "a")) {
      Metadata headers = Exchange.keyed(order.name);
      headers.put(Order.header("x-tenant"), tenant);
      results.add(Order.resultOf(order.start(headers, order.request()).join()));
    }
    return results;
  }
}
