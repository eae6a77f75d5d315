package dev.opledger.server.tls;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.tls.Issued.PKCS1;
import static dev.opledger.server.tls.Issued.PKCS8;
import static dev.opledger.server.tls.Issued.SEC1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.DescriptorProtos.FileDescriptorSet;
import com.google.protobuf.TextFormat;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.proxy.Calls;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.ClientCalls;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.regex.Pattern;
import javax.net.ssl.SSLSession;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * One proxy has its files replaced while calls keep coming, on old connections and new ones. None
 * of those may fail, and {@link Waiting} gives each change one minute.
 */
@Tag(Slow.TAG)
class RotationTest {
  private static final String PAY = "shop.Till/Pay";
  private static final String REFUND = "shop.Till/Refund";
  private static final String HEALTH = "grpc.health.v1.Health/Check";
  private static final String SCHEMA =
      """
      file {
        name: "till.proto" package: "shop" syntax: "proto3"
        message_type { name: "Order" field { number: 1 name: "id" type: TYPE_STRING } }
        service { name: "Till" method { name: "Refund" input_type: "Order" output_type: "Order" } }
      }
      """;

  @TempDir private static Path directory;
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static NamingUpstream upstream;
  @AutoClose private static ServerProcess proxy;
  private static Issued authority;
  private static Issued client;
  private static Path mount;

  private final Queue<ManagedChannel> channels = new ConcurrentLinkedQueue<>();
  private final Load load = new Load();

  @BeforeAll
  static void start() throws IOException {
    authority = Issued.authority(directory, "authority");
    client = authority.issue("client", PKCS8);
    upstream = new NamingUpstream(authority.issue("upstream", PKCS8), authority);
    Issued own = authority.issue("proxy", SEC1);
    Map<String, String> files =
        Map.of(
            "tls-cert", own.certificateText(),
            "tls-key", own.keyText(),
            "tls-client-ca", authority.certificateText(),
            "admin-client-ca", authority.certificateText(),
            "upstream-cert", own.certificateText(),
            "upstream-key", own.keyText(),
            "upstream-ca", authority.certificateText(),
            "policy", "methods: []");
    mount = Files.createDirectory(directory.resolve("mount"));
    Files.createSymbolicLink(mount.resolve("..data"), Files.createTempDirectory(mount, ".."));
    List<String> flags = new ArrayList<>();
    for (String flag : files.keySet()) {
      Path link = Files.createSymbolicLink(mount.resolve(flag), Path.of("..data", flag));
      overwrite(flag, files.get(flag));
      flags.add("--" + flag + "=" + link);
    }
    byte[] schema = TextFormat.parse(SCHEMA, FileDescriptorSet.class).toByteArray();
    flags.add("--descriptor-set=" + Files.write(directory.resolve("schema"), schema));
    proxy = Calls.proxy(database, upstream.address(), flags.toArray(String[]::new)).start();
  }

  @BeforeEach
  void startLoad() {
    Channel lasting = connect(proxy.port(), client);
    load.repeat(() -> send(lasting, PAY, keyed(newKey())).verdict());
    load.repeat(() -> send(lasting, PAY, keyed()).verdict());
    load.repeat(() -> sendOnce(proxy.port(), client, PAY));
    load.repeat(() -> sendOnce(proxy.adminPort(), client, HEALTH));
    load.awaitRound();
  }

  @AfterEach
  void noCallFailed() throws InterruptedException {
    try {
      load.close();
    } finally {
      channels.forEach(ManagedChannel::shutdownNow);
    }
  }

  @Test
  void aCertificateIsServedOnceItIsWholeAndHasItsKey() throws Exception {
    List<String> before = servedNames();
    Issued next = authority.issue("next", PKCS1);
    String chain = next.certificateText() + authority.certificateText();

    refused("tls-cert", chain.substring(0, chain.length() - 100), "is cut short");
    refused("tls-cert", chain, "is not the key of");
    assertThat(servedNames()).isEqualTo(before);

    overwrite("tls-key", next.keyText());
    Waiting.until(() -> servedNames().equals(List.of("CN=next", "CN=next")));
  }

  @Test
  void aSwappedLinkIsFollowedThoughItsFilesAreOlderButNotToAnExpiredCertificate() throws Exception {
    List<String> before = servedNames();
    Issued expired = authority.issue("expired", SEC1, "IP:127.0.0.1", -1);
    swap(Map.of("tls-cert", expired.certificateText(), "tls-key", expired.keyText()));
    awaitLog(0, "--tls-cert .*expired");
    assertThat(servedNames()).isEqualTo(before);

    Issued swapped = authority.issue("swapped", SEC1);
    swap(Map.of("tls-cert", swapped.certificateText(), "tls-key", swapped.keyText()));
    Waiting.until(() -> servedNames().equals(List.of("CN=swapped", "CN=swapped")));
  }

  @Test
  void eachPortTakesOnAndDropsAnAuthority() throws Exception {
    Issued shops = Issued.authority(directory, "shops");
    Issued operators = Issued.authority(directory, "operators");
    Issued shop = shops.issue("shop", PKCS8);
    Issued operator = operators.issue("operator", PKCS8);
    assertThat(sendOnce(proxy.port(), shop, HEALTH)).isEqualTo("UNAVAILABLE");

    overwrite("tls-client-ca", authority.certificateText() + shops.certificateText());
    overwrite("admin-client-ca", authority.certificateText() + operators.certificateText());
    Waiting.until(() -> sendOnce(proxy.port(), shop, HEALTH).equals("OK"));
    Waiting.until(() -> sendOnce(proxy.adminPort(), operator, HEALTH).equals("OK"));
    assertThat(sendOnce(proxy.adminPort(), shop, HEALTH)).isEqualTo("UNAVAILABLE");

    refused("tls-client-ca", "", "holds no certificate");
    // These keep their TLS sessions, and offer to resume them.
    List<ManagedChannel> returning =
        List.of(connect(proxy.port(), shop), connect(proxy.adminPort(), operator));
    for (ManagedChannel channel : returning) {
      assertThat(send(channel, HEALTH, keyed()).verdict()).isEqualTo("OK");
    }

    overwrite("tls-client-ca", authority.certificateText());
    overwrite("admin-client-ca", authority.certificateText());
    Waiting.until(() -> !sendOnce(proxy.port(), shop, HEALTH).equals("OK"));
    Waiting.until(() -> !sendOnce(proxy.adminPort(), operator, HEALTH).equals("OK"));
    for (ManagedChannel channel : returning) {
      channel.enterIdle();
      assertThat(send(channel, HEALTH, keyed()).verdict()).isEqualTo("UNAVAILABLE");
    }
  }

  @Test
  void theUpstreamIsShownANewCertificateOnBothConnections() throws Exception {
    Issued renewed = authority.issue("renewed", PKCS1);
    refused("upstream-key", renewed.keyText(), "is not the key of");
    overwrite("upstream-cert", renewed.certificateText());

    awaitUpstreamNames("renewed to .*");
  }

  @Test
  void theUpstreamsNewAuthorityIsUsedOnceItWorksAndItsNameIsStillChecked() throws Exception {
    Issued successor = Issued.authority(directory, "successor");
    upstream.show(successor.issue("stranger", PKCS8, "DNS:stranger.example", 2));
    int logged = proxy.output().length();
    overwrite("upstream-ca", authority.certificateText() + successor.certificateText());
    awaitLog(logged, "open connections stay.*127.0.0.1");
    load.awaitRound();
    awaitUpstreamNames(".* to upstream");

    upstream.show(successor.issue("moved", PKCS8));
    awaitUpstreamNames(".* to moved");
  }

  @Test
  void aPolicyAppliesOnceItIsValidAndFitsTheUpstream() throws Exception {
    Channel channel = connect(proxy.port(), client);
    String key = newKey();
    assertThat(send(channel, REFUND, keyed(key)).verdict()).isEqualTo("OK");
    String rule = "methods:\n- match: shop.Till/Refund\n  require-key: true\n";

    overwrite("policy", rule);
    Waiting.until(() -> send(channel, REFUND, keyed()).verdict().equals("KEY_MISSING"));
    awaitLog(0, "Refund: effect external, require-key true");

    refused("policy", rule.substring(0, rule.length() - 3), "line 3");
    refused("policy", rule + "  key-field: idd\n", "line 4: key-field idd");
    assertThat(send(channel, REFUND, keyed()).verdict()).isEqualTo("KEY_MISSING");
    assertThat(send(channel, REFUND, keyed(key)).replayed()).isTrue();
  }

  private static void overwrite(String flag, String text) throws IOException {
    Files.writeString(mount.resolve(flag), text);
  }

  /** Does what Kubernetes does to a mounted secret. */
  private static void swap(Map<String, String> changes) throws IOException {
    Path next = Files.createTempDirectory(mount, "..");
    try (var files = Files.list(mount.resolve("..data"))) {
      for (Path file : files.toList()) {
        String name = file.getFileName().toString();
        Files.writeString(next.resolve(name), changes.getOrDefault(name, Files.readString(file)));
        Files.setLastModifiedTime(next.resolve(name), FileTime.fromMillis(0));
      }
    }
    Path link = Files.createSymbolicLink(mount.resolve("..data_tmp"), next);
    Files.move(link, mount.resolve("..data"), ATOMIC_MOVE);
  }

  private void refused(String flag, String text, String why) throws IOException {
    int logged = proxy.output().length();
    overwrite(flag, text);
    awaitLog(logged, "--" + flag + ".*" + why);
    load.awaitRound();
  }

  private static void awaitLog(int from, String pattern) {
    Waiting.until(() -> Pattern.compile(pattern).matcher(proxy.output()).find(from));
  }

  private void awaitUpstreamNames(String pattern) {
    Channel channel = connect(proxy.port(), client);
    Waiting.until(() -> textOf(send(channel, PAY, keyed())).matches(pattern));
    Waiting.until(() -> textOf(send(channel, PAY, keyed(newKey()))).matches(pattern));
  }

  private static String textOf(Exchange<byte[]> answer) {
    assertThat(answer.verdict()).isEqualTo("OK");
    return new String(answer.message(), UTF_8);
  }

  /** The subject that a new connection to each port is shown. */
  private List<String> servedNames() throws IOException {
    List<String> names = new ArrayList<>();
    for (int port : List.of(proxy.port(), proxy.adminPort())) {
      ManagedChannel channel = connect(port, client);
      ClientCall<byte[], byte[]> call = channel.newCall(Calls.method(HEALTH), CallOptions.DEFAULT);
      ClientCalls.blockingUnaryCall(call, new byte[0]);
      SSLSession session = call.getAttributes().get(Grpc.TRANSPORT_ATTR_SSL_SESSION);
      names.add(session.getPeerPrincipal().getName());
      channel.shutdownNow();
    }
    return names;
  }

  private String sendOnce(int port, Issued own, String method) {
    ManagedChannel channel = connect(port, own);
    try {
      return send(channel, method, keyed(newKey())).verdict();
    } finally {
      channel.shutdownNow();
    }
  }

  private static Exchange<byte[]> send(Channel channel, String method, Metadata headers) {
    return Exchange.send(channel, Calls.method(method), headers, new byte[0]).join();
  }

  private ManagedChannel connect(int port, Issued own) {
    TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
    Unchecked.run(
        () ->
            tls.trustManager(authority.certificate().toFile())
                .keyManager(own.certificate().toFile(), own.key().toFile()));
    ManagedChannel channel =
        Grpc.newChannelBuilderForAddress("127.0.0.1", port, tls.build()).build();
    channels.add(channel);
    return channel;
  }
}
