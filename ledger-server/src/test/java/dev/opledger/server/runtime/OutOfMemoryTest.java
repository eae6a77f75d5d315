package dev.opledger.server.runtime;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Int32Value;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A process that has run out of memory ends, so that it is started again. */
@Tag(Slow.TAG)
class OutOfMemoryTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final BulkUpstream upstream = new BulkUpstream();

  /** Each leaves no room for a single response, which the limits always let in. */
  @ParameterizedTest
  @CsvSource({"24m, 256m", "256m, 3m"})
  void onOrOffTheHeap(String heap, String direct) {
    try (ServerProcess proxy =
        ServerProcess.builder(
                "serve",
                "--db=" + database.url(),
                "--upstream=" + upstream.address(),
                "--caller=single")
            .heap(heap)
            .jvmFlags(
                "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:MaxDirectMemorySize=" + direct)
            .start()) {
      var unused =
          Exchange.send(
              proxy.channel(),
              BulkUpstream.newMethod(),
              Exchange.keyed(heap),
              Int32Value.of(BulkUpstream.LARGEST));

      Waiting.until(() -> !proxy.isAlive());
      assertThat(proxy.awaitExit()).isEqualTo(3);
      assertThat(proxy.output()).contains("opledger: out of memory");
    }
  }
}
