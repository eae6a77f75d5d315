package dev.opledger.internal.report;

import dev.opledger.internal.model.OperationId;
import io.opentelemetry.api.GlobalOpenTelemetry;
import java.util.Map;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The span of one keyed call. This class stands for no span, and loads without OpenTelemetry, which
 * is an optional dependency.
 */
public class CallSpan {
  public static final CallSpan NONE = new CallSpan();

  private static final boolean HAS_API = hasApi();
  private static final Pattern TRACEPARENT =
      Pattern.compile("[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}");

  /** A request's text headers. */
  public interface TextHeaders {
    Iterable<String> names();

    @Nullable String get(String name);

    void replace(String name, String value);
  }

  CallSpan() {}

  /** Starts a span if the application traces, and makes it the parent that the headers name. */
  public static CallSpan start(
      String name, Supplier<Map<String, String>> attributes, TextHeaders headers) {
    return HAS_API ? OpenTelemetrySpan.startIfTraced(name, attributes, headers) : NONE;
  }

  /** The trace that a {@code traceparent} header names, or empty. */
  public static String traceId(@Nullable String traceparent) {
    if (traceparent == null) {
      return "";
    }
    Matcher matcher = TRACEPARENT.matcher(traceparent);
    return matcher.lookingAt() ? matcher.group(1) : "";
  }

  public void name(OperationId id) {}

  /** Runs a task with this span as the current one. */
  public void runInside(Runnable task) {
    task.run();
  }

  /**
   * Ends the span, unless it has ended.
   *
   * @param statusAttribute what the transport's conventions call its status
   * @param serversFault whether they count that status as an error
   * @param result how the ledger answered, or null if it did not
   */
  public void end(
      String statusAttribute, int status, boolean serversFault, @Nullable String result) {}

  /** An API older than 1.57 fails to link as a missing one does, and must not fail any call. */
  private static boolean hasApi() {
    try {
      var unused = GlobalOpenTelemetry.isSet();
      return true;
    } catch (LinkageError missing) {
      return false;
    }
  }
}
