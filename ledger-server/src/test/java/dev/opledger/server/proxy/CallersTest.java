package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static dev.opledger.server.proxy.Calls.with;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.TlsServerCredentials;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Callers known by a trusted header or by their certificate, and TLS on both sides. */
@Tag(Slow.TAG)
class CallersTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  private final String key = newKey();
  private final List<ManagedChannel> channels = new ArrayList<>();

  @AfterEach
  void closeChannels() {
    channels.forEach(ManagedChannel::shutdownNow);
  }

  @Test
  void aTrustedHeaderKeepsCallersApartAndMustAppearOnce() {
    try (TestUpstream upstream = new TestUpstream().start();
        ServerProcess proxy =
            Calls.proxy(database, upstream.address(), "--caller", "header:X-User").start()) {
      Channel channel = proxy.channel();
      assertKeptApart(
          upstream,
          () -> pay(channel, with(keyed(key), "x-user", "ann")),
          () -> pay(channel, with(keyed(key), "x-user", "ben")));

      assertThat(pay(channel, key).verdict()).isEqualTo("CALLER_UNKNOWN");
      assertThat(pay(channel, with(with(keyed(key), "x-user", "ann"), "x-user", "ben")).verdict())
          .isEqualTo("CALLER_UNKNOWN");
      assertThat(upstream.callsWith(key)).hasSize(2);
    }
  }

  @Test
  void aListKeepsCallersApartByEachPartInAnyOrderAndSpelling() {
    try (TestUpstream upstream = new TestUpstream().start();
        ServerProcess one =
            Calls.proxy(database, upstream.address(), "--caller=api-key,header:x-shop").start();
        ServerProcess other =
            Calls.proxy(database, upstream.address(), "--caller= Header: X-Shop , API-KEY")
                .start()) {
      Channel channel = one.channel();
      BiFunction<String, String, Metadata> as =
          (secret, shop) ->
              with(with(keyed(key), "authorization", "Bearer " + secret), "x-shop", shop);

      assertKeptApart(
          upstream,
          () -> pay(channel, as.apply("s1", "a")),
          () -> pay(channel, as.apply("s1", "b")));

      assertThat(pay(other.channel(), as.apply("s1", "a")).replayed()).isTrue();
      assertThat(pay(channel, as.apply("s2", "a")).replayed()).isFalse();
      assertThat(pay(channel, with(keyed(key), "x-shop", "a")).verdict())
          .isEqualTo("CALLER_UNKNOWN");
    }
  }

  @Test
  void certificatesKeepCallersApartWithMutualTlsOnBothSides(@TempDir Path directory)
      throws Exception {
    TestCertificate server = TestCertificate.create(directory, "server");
    TestCertificate ann = TestCertificate.create(directory, "ann");
    TestCertificate ben = TestCertificate.create(directory, "ben");
    Path clients =
        Files.writeString(
            directory.resolve("clients.crt"),
            Files.readString(ann.certificate()) + Files.readString(ben.certificate()));
    try (TestUpstream upstream = upstreamWith(server, server).start();
        ServerProcess proxy =
            Calls.proxy(
                    database,
                    upstream.address(),
                    "--caller=mtls",
                    "--tls-cert=" + server.certificate(),
                    "--tls-key=" + server.key(),
                    "--tls-client-ca=" + clients,
                    "--upstream-ca=" + server.certificate(),
                    "--upstream-cert=" + server.certificate(),
                    "--upstream-key=" + server.key())
                .start()) {
      Channel asAnn = connect(proxy, server, ann);
      Channel asBen = connect(proxy, server, ben);
      assertKeptApart(upstream, () -> pay(asAnn, key), () -> pay(asBen, key));

      assertThat(pay(connect(proxy, server, server), key).verdict()).isEqualTo("UNAVAILABLE");
      assertThat(upstream.callsWith(key)).hasSize(2);
    }

    try (TestUpstream untrusted = new TestUpstream(tls(ann).build()).start();
        ServerProcess proxy =
            Calls.proxy(database, untrusted.address())
                .environment("OPLEDGER_UPSTREAM_TLS", "true")
                .start()) {
      assertThat(pay(proxy.channel(), key).verdict()).isEqualTo("NOT_APPLIED");
      assertThat(untrusted.calls()).isEmpty();
      assertThat(proxy.output()).contains("The upstream is not serving", "certification path");
    }
  }

  /** Both use one key and one request, and each is answered by a call of its own, for good. */
  static void assertKeptApart(
      TestUpstream upstream, Supplier<Exchange<byte[]>> one, Supplier<Exchange<byte[]>> other) {
    upstream.behave(call -> call.answer(new byte[] {1}));
    assertThat(one.get().message()).containsExactly(1);
    upstream.behave(call -> call.answer(new byte[] {2}));
    assertThat(other.get().message()).containsExactly(2);

    upstream.behave(call -> call.answer(new byte[] {3}));
    assertThat(one.get().message()).containsExactly(1);
    assertThat(other.get().message()).containsExactly(2);
  }

  private static TestUpstream upstreamWith(TestCertificate own, TestCertificate client)
      throws IOException {
    return new TestUpstream(
        tls(own)
            .trustManager(client.certificate().toFile())
            .clientAuth(TlsServerCredentials.ClientAuth.REQUIRE)
            .build());
  }

  private static TlsServerCredentials.Builder tls(TestCertificate own) throws IOException {
    return TlsServerCredentials.newBuilder()
        .keyManager(own.certificate().toFile(), own.key().toFile());
  }

  private Channel connect(ServerProcess proxy, TestCertificate trusted, TestCertificate own)
      throws IOException {
    ManagedChannel channel =
        Grpc.newChannelBuilderForAddress(
                "127.0.0.1",
                proxy.port(),
                TlsChannelCredentials.newBuilder()
                    .trustManager(trusted.certificate().toFile())
                    .keyManager(own.certificate().toFile(), own.key().toFile())
                    .build())
            .build();
    channels.add(channel);
    return channel;
  }
}
