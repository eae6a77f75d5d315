package dev.opledger.it.proxy;

import static dev.opledger.it.proxy.Calls.ORDER;
import static dev.opledger.it.proxy.Calls.PAY;
import static dev.opledger.it.proxy.Calls.pay;
import static dev.opledger.it.support.Exchange.keyed;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.it.support.Exchange;
import dev.opledger.it.support.ServerProcess;
import dev.opledger.it.support.Waiting;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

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
