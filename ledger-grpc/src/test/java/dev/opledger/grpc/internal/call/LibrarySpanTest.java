package dev.opledger.grpc.internal.call;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.TestBank;
import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.sdk.OpenTelemetrySdk;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.export.SimpleSpanProcessor;
import io.opentelemetry.sdk.trace.export.SpanExporter;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class LibrarySpanTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();
  @AutoClose private final TestBank bank = TestBank.on(database).start();

  @AfterEach
  void forgetTheGlobalInstance() {
    GlobalOpenTelemetry.resetForTest();
  }

  @Test
  void aHandlerRunsInTheSpanOnceTheApplicationHasSetUpTracing() {
    List<SpanContext> seen = new CopyOnWriteArrayList<>();
    bank.onPayout =
        (request, call) -> {
          seen.add(Span.current().getSpanContext());
          TestBank.answer(call, TestBank.payoutReceipt());
        };

    SdkTracerProvider tracers =
        SdkTracerProvider.builder()
            .addSpanProcessor(SimpleSpanProcessor.create(SpanExporter.composite()))
            .build();

    assertThat(bank.payout("before").join().verdict()).isEqualTo("OK");
    try (OpenTelemetrySdk unused =
        OpenTelemetrySdk.builder().setTracerProvider(tracers).buildAndRegisterGlobal()) {
      assertThat(bank.payout("after").join().verdict()).isEqualTo("OK");
    }

    assertThat(seen).extracting(SpanContext::isValid).containsExactly(false, true);
  }
}
