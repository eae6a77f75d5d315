package dev.opledger.it.http;

import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import dev.opledger.Effect;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.spring.Idempotent;
import dev.opledger.spring.internal.annotated.StrayAnnotations;
import io.grpc.Status;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.boot.web.context.reactive.AnnotationConfigReactiveWebApplicationContext;
import org.springframework.security.access.prepost.PostAuthorize;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;

/** An annotation that cannot keep its promise fails the start, and says why. */
class ControllerMistakesTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  @RestController
  static class Good {
    @Idempotent(Effect.EXTERNAL)
    @PostMapping
    void pay() {}
  }

  @RestController
  static class Read {
    @Idempotent(Effect.EXTERNAL)
    @GetMapping
    void pay() {}
  }

  @RestController
  static class AnyVerb {
    @Idempotent(Effect.TRANSACTIONAL)
    @RequestMapping
    void pay() {}
  }

  @RestController
  static class Later {
    @Idempotent(Effect.TRANSACTIONAL)
    @PostMapping
    CompletableFuture<String> pay() {
      return new CompletableFuture<>();
    }
  }

  @RestController
  static class CheckedAfter {
    @Idempotent(Effect.EXTERNAL)
    @PostAuthorize("returnObject == authentication.name")
    @PostMapping
    String pay() {
      return "";
    }
  }

  @RestController
  static class GrpcCodes {
    @Idempotent(value = Effect.EXTERNAL, notAppliedCodes = Status.Code.ABORTED)
    @PostMapping
    void pay() {}
  }

  static Stream<Arguments> mistakes() {
    String caller = "opledger.caller=single";
    return Stream.of(
        arguments(Read.class, List.of(caller), "pass through"),
        arguments(AnyVerb.class, List.of(caller), "a GET would run it"),
        arguments(Later.class, List.of(caller), "answers after it has returned"),
        arguments(CheckedAfter.class, List.of(caller), "use @PreAuthorize"),
        arguments(GrpcCodes.class, List.of(caller), "use notAppliedStatuses"),
        arguments(Good.class, List.of(), "nothing says who the caller is"),
        arguments(
            Good.class,
            List.of(caller, "spring.application.name=My shop"),
            "set opledger.service"));
  }

  @ParameterizedTest
  @MethodSource("mistakes")
  void startFails(Class<?> controller, List<String> properties, String why) {
    assertThatThrownBy(
            () ->
                new SpringApp(database, List.of(controller), properties.toArray(String[]::new))
                    .close())
        .hasMessageContaining("@Idempotent on " + controller.getName() + ".pay")
        .hasMessageContaining(why);
  }

  @Test
  void webFluxFailsTheStart() {
    try (var context = new AnnotationConfigReactiveWebApplicationContext()) {
      context.register(Good.class, StrayAnnotations.class);

      assertThatThrownBy(context::refresh).hasMessageContaining("WebFlux is not supported");
    }
  }
}
