package dev.opledger.server.proxy;

import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import io.grpc.TlsServerCredentials;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * The name that the proxy dials, and the name that it asks for. Its own hosts file has the first.
 */
@Tag(Slow.TAG)
class UpstreamNameTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @TempDir private Path directory;

  @Test
  void aHostWithAnUnderscoreIsFoundOnceItExists() throws IOException {
    Path hosts = Files.writeString(directory.resolve("hosts"), "127.0.0.1 localhost\n");
    try (TestUpstream upstream = new TestUpstream().start();
        ServerProcess proxy = start(upstream, hosts)) {
      Channel channel = proxy.channel();
      assertThat(pay(channel, newKey()).verdict()).isEqualTo("NOT_APPLIED");

      Files.writeString(hosts, "127.0.0.1 localhost pay_service\n");
      Waiting.until(() -> pay(channel, newKey()).verdict().equals("OK"));
      assertThat(upstream.calls().get(0).server().getAuthority()).startsWith("pay_service:");
    }
  }

  @Test
  void theCertificateIsCheckedAgainstTheAuthorityThatIsNamed() throws IOException {
    Path hosts = Files.writeString(directory.resolve("hosts"), "127.0.0.1 localhost pay_service\n");
    TestCertificate tls = TestCertificate.create(directory, "pay", "CN=pay", "dns:pay.example");
    String ca = "--upstream-ca=" + tls.certificate();
    try (TestUpstream upstream =
            new TestUpstream(
                    TlsServerCredentials.create(tls.certificate().toFile(), tls.key().toFile()))
                .start();
        ServerProcess right = start(upstream, hosts, ca, "--upstream-authority=pay.example");
        ServerProcess wrong = start(upstream, hosts, ca, "--upstream-authority=shop.example:443")) {
      assertThat(pay(wrong.channel(), newKey()).verdict()).isEqualTo("NOT_APPLIED");
      assertThat(wrong.output()).contains("shop.example");

      assertThat(pay(right.channel(), newKey()).message()).isEqualTo(ORDER);
      assertThat(upstream.calls())
          .singleElement()
          .extracting(call -> call.server().getAuthority())
          .isEqualTo("pay.example");
    }
  }

  private static ServerProcess start(TestUpstream upstream, Path hosts, String... flags) {
    return Calls.proxy(database, upstream.address().replace("127.0.0.1", "pay_service"), flags)
        .jvmFlags(
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Djdk.net.hosts.file=" + hosts,
            "-Dsun.net.inetaddr.negative.ttl=0")
        .start();
  }
}
