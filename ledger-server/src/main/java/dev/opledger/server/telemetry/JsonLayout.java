package dev.opledger.server.telemetry;

import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.classic.spi.ThrowableProxyUtil;
import ch.qos.logback.core.LayoutBase;
import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Names the fields of a JSON log line. Each {@code name={}} in a message's pattern also becomes a
 * field. Patterns are the program's own, so no logged text can add a field.
 */
final class JsonLayout extends LayoutBase<ILoggingEvent> {
  private static final Pattern PLACEHOLDER = Pattern.compile("(?:(\\w+)=\"?)?\\{}");

  @Override
  public String doLayout(ILoggingEvent event) {
    JsonObject entry = new JsonObject();
    entry.addProperty("time", Instant.ofEpochMilli(event.getTimeStamp()).toString());
    entry.addProperty("level", event.getLevel().toString());
    entry.addProperty("logger", event.getLoggerName());
    entry.addProperty("message", String.valueOf(event.getFormattedMessage()));
    Object[] arguments = event.getArgumentArray();
    Matcher placeholder = PLACEHOLDER.matcher(String.valueOf(event.getMessage()));
    for (int i = 0; arguments != null && i < arguments.length && placeholder.find(); i++) {
      String field = placeholder.group(1);
      if (field == null || entry.has(field)) {
        continue;
      }
      if (arguments[i] instanceof Long number) {
        entry.addProperty(field, number);
      } else {
        entry.addProperty(field, String.valueOf(arguments[i]));
      }
    }
    if (event.getThrowableProxy() != null) {
      entry.addProperty("exception", ThrowableProxyUtil.asString(event.getThrowableProxy()));
    }
    return entry + "\n";
  }
}
