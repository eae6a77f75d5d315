package dev.opledger.grpc;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import com.google.gson.reflect.TypeToken;
import io.grpc.MethodDescriptor;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.io.UncheckedIOException;
import java.util.Collection;
import java.util.List;
import java.util.Map;

/** The shipped service config, with its placeholder replaced by real method names. */
final class RetryServiceConfig {
  private static final String RESOURCE = "retry-service-config.json";

  private RetryServiceConfig() {}

  static Map<String, ?> forMethods(Collection<String> fullMethodNames) {
    List<Map<String, String>> names =
        fullMethodNames.stream().map(RetryServiceConfig::name).toList();
    Gson gson = new Gson();
    JsonElement config = read();
    config
        .getAsJsonObject()
        .getAsJsonArray("methodConfig")
        .get(0)
        .getAsJsonObject()
        .add("name", gson.toJsonTree(names));
    return gson.fromJson(config, new TypeToken<Map<String, Object>>() {});
  }

  private static Map<String, String> name(String fullMethodName) {
    return Map.of(
        "service", requireNonNull(MethodDescriptor.extractFullServiceName(fullMethodName)),
        "method", requireNonNull(MethodDescriptor.extractBareMethodName(fullMethodName)));
  }

  private static JsonElement read() {
    try (Reader reader =
        new InputStreamReader(
            requireNonNull(RetryServiceConfig.class.getResourceAsStream(RESOURCE), RESOURCE),
            UTF_8)) {
      return JsonParser.parseReader(reader);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
