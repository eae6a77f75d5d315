package dev.opledger.spring;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.SlimShop;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Channel;
import io.grpc.ManagedChannel;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** A real process, whose class path has none of the starter's optional libraries. */
@Tag(Slow.TAG)
class SigtermTest {
  private static final String OPTIONAL =
      ".*(security|health|actuator|micrometer-(core|metrics|tracing|jakarta)|boot-micrometer|brave|jpa|hibernate|spring-orm|spring-data|boot-data|jooq|flyway).*";
  private static final int CLIENTS = 16;

  @Test
  @Timeout(300)
  void sigtermUnderLoadLeavesNoUnknown() throws Exception {
    try (TestDatabase database = TestDatabase.create()) {
      database.execute("CREATE TABLE orders (name text)");
      Process process = start(database);
      ExecutorService clients = Executors.newFixedThreadPool(CLIENTS);
      ManagedChannel channel = null;
      try {
        channel = Shop.channelTo(portOf(process));
        Map<String, String> results = new ConcurrentHashMap<>();
        for (int i = 0; i < CLIENTS; i++) {
          clients.execute(load(channel, results));
        }
        Waiting.until(() -> results.size() > 3 * CLIENTS);

        process.toHandle().destroy();
        assertThat(process.waitFor()).isEqualTo(128 + 15);
        clients.shutdown();
        Waiting.until(clients::isTerminated);

        assertThat(results.values()).noneMatch(result -> result.startsWith("UNKNOWN"));
        results.values().removeIf(result -> !result.equals("OK"));
        assertThat(database.queryStrings("SELECT name FROM orders"))
            .containsExactlyInAnyOrderElementsOf(results.keySet());
        assertThat(database.queryStrings("SELECT DISTINCT state FROM opledger.operation"))
            .containsExactly("COMMITTED");
      } finally {
        process.destroyForcibly();
        clients.shutdownNow();
        if (channel != null) {
          channel.shutdownNow();
        }
      }
    }
  }

  /** Sends new orders until one fails. */
  private static Runnable load(Channel channel, Map<String, String> results) {
    return () -> {
      String result;
      do {
        String name = UUID.randomUUID().toString();
        Request request = Request.newBuilder().setName(name).build();
        result =
            Order.resultOf(
                Exchange.send(channel, ShopGrpc.getExternalMethod(), Exchange.keyed(name), request)
                    .join());
        results.put(name, result);
      } while (result.equals("OK"));
    };
  }

  private static Process start(TestDatabase database) throws IOException {
    String classPath =
        Stream.of(System.getProperty("java.class.path").split(File.pathSeparator, -1))
            .filter(entry -> !new File(entry).getName().matches(OPTIONAL))
            .collect(Collectors.joining(File.pathSeparator));
    return new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-XX:TieredStopAtLevel=1",
            "-cp",
            classPath,
            SlimShop.class.getName(),
            "--opledger.caller=single",
            "--spring.threads.virtual.enabled=true",
            "--spring.grpc.server.address=127.0.0.1",
            "--spring.grpc.server.port=0",
            "--spring.datasource.url=" + database.url())
        .redirectErrorStream(true)
        .start();
  }

  private static int portOf(Process process) throws IOException {
    BufferedReader output = process.inputReader(UTF_8);
    for (String line = output.readLine(); line != null; line = output.readLine()) {
      if (line.startsWith("port ")) {
        Future<?> unused =
            CompletableFuture.runAsync(() -> output.lines().forEach(System.out::println));
        return Integer.parseInt(line.substring("port ".length()));
      }
      System.out.println(line);
    }
    throw new AssertionError("the application did not start");
  }
}
