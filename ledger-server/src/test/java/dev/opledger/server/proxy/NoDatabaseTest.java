package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.pay;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag(Slow.TAG)
class NoDatabaseTest {
  @Test
  void theEmbeddedDatabaseSaysItsLimitAndKeepsACallThatAShutdownOverlaps(@TempDir Path directory) {
    try (TestUpstream upstream = new TestUpstream().start()) {
      ServerProcess.Builder command =
          ServerProcess.builder("serve", "--upstream", upstream.address(), "--caller", "single")
              .dataDirectory(directory);
      upstream.behave(call -> {});
      try (ServerProcess proxy = command.start()) {
        assertThat(proxy.output()).contains("The embedded database serves this instance only");
        CompletableFuture<Exchange<byte[]>> first =
            Exchange.send(proxy.channel(), PAY, keyed("order-1"), ORDER);
        TestUpstream.Call running = upstream.awaitCallWith("order-1");

        proxy.terminate();
        Waiting.until(() -> proxy.output().contains("Stopping"));
        running.echo();
        assertThat(first.join().message()).isEqualTo(ORDER);
        proxy.awaitExit();
      }
      try (ServerProcess restarted = command.start()) {
        assertThat(pay(restarted.channel(), "order-1").replayed()).isTrue();
        assertThat(upstream.calls()).hasSize(1);
      }
    }
  }
}
