package dev.opledger.spring;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.Finding;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.spring.shop.JpaShop;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.ShopService;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What is stored of a handler's ending, and the annotation's settings. */
@Tag(Slow.TAG)
class EndingsTest {
  private final Shop shop = Shop.jpa();

  static Stream<Arguments> refusals() {
    return Stream.of(
            ShopGrpc.getPlainMethod(),
            ShopGrpc.getAnnotatedMethod(),
            ShopGrpc.getExternalAnnotatedMethod())
        .flatMap(method -> Stream.of(Arguments.of(method, true), Arguments.of(method, false)));
  }

  @ParameterizedTest(name = "[{index}] thrown: {1}")
  @MethodSource("refusals")
  void mappedExceptionIsAStoredRefusal(MethodDescriptor<Request, Reply> method, boolean thrown) {
    Order order = shop.order(method);
    order.handledBy(
        replies -> {
          if (thrown) {
            order.insert();
            throw new JpaShop.SoldOut();
          }
          replies.onError(new JpaShop.SoldOut());
        });

    List<Exchange<Reply>> answers = List.of(order.send(), order.send());

    assertThat(answers)
        .map(Order::resultOf)
        .containsExactly("FAILED_PRECONDITION", "FAILED_PRECONDITION replayed");
    for (Exchange<Reply> answer : answers) {
      assertThat(answer.status().getDescription()).isEqualTo("sold out");
      assertThat(answer.trailers().getAll(JpaShop.Statuses.HINT)).containsExactly("tomorrow");
    }
    assertThat(order.runs()).isOne();
    assertThat(order.rows()).isZero();
  }

  @Test
  void unmappedExceptionIsNotStoredAndReachesTheCustomizersListener() {
    RuntimeException bug = new IllegalStateException("a bug");
    Order order =
        shop.order(ShopGrpc.getPlainMethod())
            .does(
                () -> {
                  throw bug;
                });

    assertThat(order.result()).isEqualTo("INTERNAL");
    assertThat(JpaShop.THROWN).contains(bug);
    assertThat(order.does(order::save).result()).isEqualTo("OK");
  }

  @Test
  void externalSuccessIsStoredOnlyOnceItsOwnTransactionHasCommitted() {
    Order good = shop.order(ShopGrpc.getExternalAnnotatedMethod());
    assertThat(good.does(good::save).result()).isEqualTo("OK");
    assertThat(good.rows()).isOne();

    Order bad = shop.order(ShopGrpc.getExternalAnnotatedMethod());
    bad.does(() -> bad.save().amount = -1);
    assertThat(bad.result()).isEqualTo("UNKNOWN COMPLETION_UNKNOWN");
    assertThat(bad.result()).isEqualTo("UNKNOWN COMPLETION_UNKNOWN");
    assertThat(bad.runs()).isOne();
  }

  @Test
  void propertySetsHowManyUnknownsPauseAMethod() {
    try (Shop wary =
        Shop.with(List.of(ShopService.class), "opledger.caller=single", "opledger.pause-after=2")) {
      Supplier<String> failedCall =
          () ->
              wary.order(ShopGrpc.getExternalMethod())
                  .handledBy(replies -> replies.onError(Status.UNAVAILABLE.asException()))
                  .result();

      // A trial may pass between any two calls, but a default run of 10 would need more of them.
      assertThat(Stream.generate(failedCall).limit(10))
          .startsWith("UNKNOWN COMPLETION_UNKNOWN", "UNKNOWN COMPLETION_UNKNOWN")
          .contains("UNAVAILABLE NOT_APPLIED");
    }
  }

  @Test
  void externalHandlerMayAnswerFromAnotherThread() {
    Work work = shop.bean(Work.class);
    Order order = shop.order(ShopGrpc.getExternalMethod());
    order.handledBy(
        replies ->
            work.later(
                () ->
                    work.required(
                        () -> {
                          order.save().amount = -1;
                          order.answer(replies);
                        })));
    assertThat(order.result()).isEqualTo("UNKNOWN COMPLETION_UNKNOWN");

    Order good = shop.order(ShopGrpc.getExternalMethod());
    good.handledBy(replies -> work.later(() -> good.answer(replies)));
    assertThat(good.result()).isEqualTo("OK");
    assertThat(good.result()).isEqualTo("OK replayed");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void reconcilerBeanSettlesAnUnknown(boolean inStep) {
    Order order = shop.order(inStep ? ShopGrpc.getPlainMethod() : ShopGrpc.getExternalMethod());
    AtomicInteger charges = new AtomicInteger();
    Runnable charge =
        () -> {
          if (charges.incrementAndGet() == 1) {
            JpaShop.FINDINGS.put(Attempt.current().operationId(), Finding.notApplied("voided"));
            throw new IllegalStateException("the provider hung up");
          }
        };
    order.does(inStep ? () -> Work.step(charge) : charge);

    assertThat(order.result()).isEqualTo("UNKNOWN COMPLETION_UNKNOWN");
    Waiting.until(() -> order.result().equals("OK"));
    assertThat(charges).hasValue(2);
  }

  @Test
  void methodWithNoAnnotationIsLeftAloneThoughTheCallHasAKey() {
    Order order = shop.order(ShopGrpc.getUnprotectedMethod());
    order.does(order::save);

    assertThat(order.send().trailers().keys()).noneMatch(name -> name.startsWith("opledger"));
    assertThat(order.result()).isEqualTo("OK");
    assertThat(order.rows()).isEqualTo(2);
  }

  @Test
  void keyIsOptionalOnlyForAnExternalMethodThatDoesNotRequireIt() {
    assertThat(
            Stream.of(
                ShopGrpc.getExternalMethod(), ShopGrpc.getPlainMethod(), ShopGrpc.getTunedMethod()))
        .map(method -> shop.order(method).does(() -> {}))
        .map(order -> Order.resultOf(order.start(new Metadata(), order.request()).join()))
        .containsExactly("OK", "INVALID_ARGUMENT KEY_MISSING", "INVALID_ARGUMENT KEY_MISSING");
  }

  @Test
  void annotationCarriesTheMethodsSettings() {
    Order order = shop.order(ShopGrpc.getTunedMethod());
    Function<Integer, String> sendAt =
        time ->
            Order.resultOf(
                order
                    .start(
                        new Metadata(), order.request().setRequestId(order.name).setSentTime(time))
                    .join());
    CompletableFuture<Long> minutesLeft = new CompletableFuture<>();

    order.handledBy(replies -> replies.onError(Status.RESOURCE_EXHAUSTED.asException()));
    assertThat(sendAt.apply(1)).isEqualTo("RESOURCE_EXHAUSTED");
    order.does(
        () ->
            minutesLeft.complete(Context.current().getDeadline().timeRemaining(TimeUnit.MINUTES)));
    assertThat(sendAt.apply(2)).isEqualTo("OK");
    assertThat(sendAt.apply(3)).isEqualTo("OK replayed");

    assertThat(minutesLeft.join()).isBetween(110L, 120L);
    assertThat(
            shop.database.queryString(
                "SELECT labels FROM opledger.operation WHERE method LIKE '%/Tuned'"))
        .isEqualTo("sent_time=2");
    assertThat(
            shop.database.queryString(
                "SELECT expire_time > now() + '29 days' FROM opledger.operation WHERE method LIKE '%/Tuned'"))
        .isEqualTo("t");
  }
}
