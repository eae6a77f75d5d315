package dev.opledger.it.http;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.tls.Authorities;
import dev.opledger.server.tls.Identity;
import dev.opledger.server.tls.RotatingTls;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.function.Function;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLServerSocket;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** TLS on both sides of the HTTP proxy. */
@Tag(Slow.TAG)
class ProxyTlsTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @TempDir static Path files;

  private static TestCertificate certificate(String name, String names) {
    return TestCertificate.create(files, name, "CN=" + name, names);
  }

  @Test
  void certificatesNameTheCallerAndAFailedHandshakeIsNotApplied() throws Exception {
    TestCertificate own = certificate("proxy", "ip:127.0.0.1");
    TestCertificate ann = certificate("ann", "uri:spiffe://shop/ann");
    TestCertificate shop = certificate("shop", "dns:shop.internal");
    TestCertificate misnamed = certificate("misnamed", "dns:other.internal");
    TestCertificate stranger = certificate("stranger", "dns:shop.internal");
    Path trusted =
        Files.writeString(
            files.resolve("trusted.pem"),
            Files.readString(shop.certificate()) + Files.readString(misnamed.certificate()));
    int port = Ports.lasting();
    try (ServerProcess proxy =
        ServerProcess.start(
            "serve",
            "--db=" + database.url(),
            "--service=shop",
            "--caller=mtls",
            "--timeout=4s",
            "--tls-cert=" + own.certificate(),
            "--tls-key=" + own.key(),
            "--tls-client-ca=" + ann.certificate(),
            "--upstream=https://127.0.0.1:" + port,
            "--upstream-authority=shop.internal",
            "--upstream-ca=" + trusted,
            "--upstream-cert=" + own.certificate(),
            "--upstream-key=" + own.key())) {
      Ask ask = new Ask(proxy.port(), "/pay");
      Function<SSLContext, Got> send =
          client ->
              ask.sendOn(
                  Unchecked.get(
                      () -> client.getSocketFactory().createSocket("127.0.0.1", proxy.port())),
                  ask.bytes());
      SSLContext asAnn = context(ann, own);

      for (TestCertificate wrong : List.of(misnamed, stranger)) {
        try (RawUpstream upstream = upstream(port, wrong, own)) {
          assertThat(send.apply(asAnn).verdict()).isEqualTo("503 NOT_APPLIED");
          assertThat(upstream.calls).isEmpty();
        }
      }
      try (ServerSocket silent = new ServerSocket(port, 50, InetAddress.getLoopbackAddress())) {
        assertThat(send.apply(asAnn).verdict()).as("at %s", silent).isEqualTo("503 NOT_APPLIED");
      }
      try (RawUpstream upstream = upstream(port, shop, own)) {
        assertThat(send.apply(asAnn).verdict()).isEqualTo("201");
        assertThat(upstream.calls.get(0).headers())
            .containsEntry("host", "shop.internal")
            .containsEntry("x-forwarded-proto", "https");
        assertThat(
                database.queryLong(
                    "SELECT count(*) FROM opledger.operation WHERE caller = sha256('spiffe://shop/ann')"))
            .isOne();
        assertThatThrownBy(() -> send.apply(context(stranger, own)))
            .isInstanceOf(UncheckedIOException.class);

        upstream.script = call -> call.socket().close();
        ask.key("another");
        assertThat(send.apply(asAnn).verdict()).isEqualTo("500 COMPLETION_UNKNOWN");
      }

      TestCertificate next = certificate("next", "ip:127.0.0.1");
      Files.copy(next.certificate(), own.certificate(), StandardCopyOption.REPLACE_EXISTING);
      Files.copy(next.key(), own.key(), StandardCopyOption.REPLACE_EXISTING);
      SSLContext trustingNext = context(ann, next);
      Waiting.until(() -> catchThrowable(() -> send.apply(trustingNext)) == null);
    }
  }

  private static RawUpstream upstream(int port, TestCertificate own, TestCertificate client)
      throws IOException {
    SSLServerSocket listener =
        (SSLServerSocket)
            context(own, client)
                .getServerSocketFactory()
                .createServerSocket(port, 50, InetAddress.getLoopbackAddress());
    listener.setNeedClientAuth(true);
    return new RawUpstream(listener);
  }

  private static SSLContext context(TestCertificate own, TestCertificate trusted) {
    Identity identity = Identity.read("--test", own.certificate(), own.key());
    Authorities authorities = Authorities.read("--test", trusted.certificate());
    return RotatingTls.client(RotatingTls.Use.HTTP, () -> identity, () -> authorities).jdkContext();
  }
}
