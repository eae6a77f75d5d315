package dev.opledger.internal.report;

import dev.opledger.internal.model.OperationId;
import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.OpenTelemetry;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanBuilder;
import io.opentelemetry.api.trace.SpanKind;
import io.opentelemetry.api.trace.StatusCode;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.Scope;
import io.opentelemetry.context.propagation.TextMapGetter;
import io.opentelemetry.context.propagation.TextMapPropagator;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A keyed call's span in the global OpenTelemetry. It holds the method, the operation id and how
 * the call ended. It holds no status message or exception, since those can quote a request.
 * Thread-safe.
 */
final class OpenTelemetrySpan extends CallSpan {
  private final Span span;
  private final AtomicBoolean ended = new AtomicBoolean();

  private OpenTelemetrySpan(Span span) {
    this.span = span;
  }

  static CallSpan startIfTraced(
      String name, Supplier<Map<String, String>> attributes, TextHeaders headers) {
    if (!GlobalOpenTelemetry.isSet()) {
      return NONE;
    }
    OpenTelemetry telemetry = GlobalOpenTelemetry.get();
    TextMapPropagator propagator = telemetry.getPropagators().getTextMapPropagator();
    // An application that traces its own server has made the client's child already.
    boolean nested = Span.current().getSpanContext().isValid();
    SpanBuilder builder =
        telemetry
            .getTracer("dev.opledger")
            .spanBuilder(name)
            .setParent(
                nested
                    ? Context.current()
                    : propagator.extract(Context.root(), headers, new HeaderReader()))
            .setSpanKind(nested ? SpanKind.INTERNAL : SpanKind.SERVER);
    attributes.get().forEach(builder::setAttribute);
    Span span = builder.startSpan();
    if (!span.getSpanContext().isValid()) {
      return NONE;
    }
    propagator.inject(
        Context.root().with(span),
        headers,
        (unused, header, value) -> headers.replace(header, value));
    return new OpenTelemetrySpan(span);
  }

  @Override
  public void name(OperationId id) {
    span.setAttribute("opledger.operation_id", id.text());
  }

  @Override
  public void runInside(Runnable task) {
    try (Scope unused = span.makeCurrent()) {
      task.run();
    }
  }

  @Override
  public void end(
      String statusAttribute, int status, boolean serversFault, @Nullable String result) {
    if (ended.getAndSet(true)) {
      return;
    }
    span.setAttribute(statusAttribute, status);
    if (result != null) {
      span.setAttribute("opledger.result", result);
    }
    if (serversFault) {
      span.setStatus(StatusCode.ERROR);
    }
    span.end();
  }

  private static final class HeaderReader implements TextMapGetter<TextHeaders> {
    @Override
    public Iterable<String> keys(TextHeaders headers) {
      return headers.names();
    }

    @Override
    public @Nullable String get(@Nullable TextHeaders headers, String name) {
      return headers == null ? null : headers.get(name);
    }
  }
}
