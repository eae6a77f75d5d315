package dev.opledger.it.http;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.spring.Idempotent;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.servlet.DispatcherServlet;

/** A controller's new threads get its request exactly if the application has asked for that. */
class InheritedRequestTest {
  @RestController
  static class Spawning {
    @Idempotent(Effect.EXTERNAL)
    @PostMapping("/pay")
    CompletableFuture<Boolean> pay() {
      return CompletableFuture.supplyAsync(
          () -> RequestContextHolder.getRequestAttributes() != null,
          task -> new Thread(task).start());
    }
  }

  static class Dispatcher {
    @Bean
    DispatcherServlet dispatcherServlet(@Value("${inherit}") boolean inherit) {
      DispatcherServlet dispatcher = new DispatcherServlet();
      dispatcher.setThreadContextInheritable(inherit);
      return dispatcher;
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"false", "true"})
  void followsTheDispatchersSetting(String inherit) {
    try (TestDatabase database = TestDatabase.create();
        SpringApp app =
            new SpringApp(
                database,
                List.of(Spawning.class, Dispatcher.class),
                "opledger.caller=single",
                "inherit=" + inherit)) {
      assertThat(new Ask(app.port(), "/pay").send().body()).isEqualTo(inherit);
    }
  }
}
