package dev.opledger.server.tls;

import static dev.opledger.server.tls.Issued.PKCS1;
import static dev.opledger.server.tls.Issued.PKCS8;
import static dev.opledger.server.tls.Issued.SEC1;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.Main;
import dev.opledger.server.options.PortOptions;
import dev.opledger.server.proxy.Calls;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.telemetry.StandardError;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Server;
import io.grpc.TlsChannelCredentials;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import picocli.CommandLine;

/** Keys in the forms that openssl writes, and files as people save them. */
@Tag(Slow.TAG)
class KeyFilesTest {
  @TempDir private Path directory;

  @ParameterizedTest
  @CsvSource({
    PKCS1 + ",BEGIN RSA PRIVATE KEY",
    "genrsa,BEGIN PRIVATE KEY",
    SEC1 + ",BEGIN EC PARAMETERS",
    "ecparam -genkey -noout -name secp384r1,BEGIN EC PRIVATE KEY",
    PKCS8 + ",BEGIN PRIVATE KEY"
  })
  void aKeyServesInEachForm(String command, String label) throws IOException {
    Issued own = Issued.selfSigned(directory, "own", command);

    assertThat(own.keyText()).contains(label);
    assertServes(own, own);
  }

  @ParameterizedTest
  @CsvSource({PKCS1, SEC1, PKCS8})
  void opsUsesAKeyInEachForm(String command) throws IOException {
    Issued own = Issued.selfSigned(directory, "own", command);

    // The server has no service, and can say so only after both certificates were accepted.
    assertThat(opsWith(own, own)).contains("UNIMPLEMENTED");
  }

  @Test
  void opsNamesAKeyThatIsNotItsCertificates() throws IOException {
    Issued own = Issued.authority(directory, "own");
    Issued other = Issued.authority(directory, "other");

    assertThat(opsWith(new Issued(own.certificate(), other.key()), own))
        .contains("--admin-key", "is not the key of")
        .hasLineCount(1);
  }

  @Test
  void oneFileMayHoldBothWithCommentsAndWindowsMarks() throws IOException {
    Issued own = Issued.selfSigned(directory, "own", SEC1);
    String text = "\uFEFF" + own.keyText() + "\n# Zürich\n" + own.certificateText().indent(2);
    Path both = Files.writeString(directory.resolve("both"), text.replace("\n", " \r\n"));

    assertServes(new Issued(both, both), own);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        PKCS1 + "|" + PKCS1,
        SEC1 + "|" + SEC1,
        PKCS8 + "|" + PKCS8,
        SEC1 + "|" + PKCS1,
        PKCS1 + "|" + PKCS8,
        SEC1 + "|ecparam -genkey -name secp384r1"
      })
  void anotherCertificatesKeyIsRefused(String ownCommand, String otherCommand) {
    Issued own = Issued.selfSigned(directory, "own", ownCommand);
    Issued other = Issued.selfSigned(directory, "other", otherCommand);

    assertRefused(new Issued(own.certificate(), other.key()), "is not the key of");
  }

  @ParameterizedTest
  @CsvSource({"genrsa -traditional", "genrsa"})
  void anEncryptedKeyIsNamedAsOne(String command) {
    Path key = Issued.key(directory, "locked", command + " -aes128 -passout pass:secret");

    assertRefused(new Issued(Issued.authority(directory, "own").certificate(), key), "encrypted");
  }

  @Test
  void noCertificateOfAJoinedBundleIsLost() throws IOException {
    String first = Issued.authority(directory, "first").certificateText().strip();
    String second = Issued.authority(directory, "second").certificateText().replace('\n', ' ');
    String third =
        Issued.authority(directory, "third").certificateText().replace("CERT", "TRUSTED CERT");
    String other = "-----BEGIN DH PARAMETERS-----\nAAAA\n-----END DH PARAMETERS-----";
    Path bundle = Files.writeString(directory.resolve("bundle"), first + second + other + third);

    assertThat(Authorities.read("--ca", bundle).certificates())
        .map(certificate -> certificate.getSubjectX500Principal().getName())
        .containsExactly("CN=first", "CN=second", "CN=third");
  }

  @ParameterizedTest
  @CsvSource({"CERTIFICATE", "PRIVATE KEY", "RSA PRIVATE KEY"})
  void deepDerIsRefused(String label) throws IOException {
    String sequences = "0\u0080".repeat(50_000);
    String body = Base64.getMimeEncoder().encodeToString(sequences.getBytes(ISO_8859_1));
    Path deep =
        Files.writeString(
            directory.resolve("deep"),
            "-----BEGIN %s-----\n%s\n-----END %s-----\n".formatted(label, body, label));
    Path certificate =
        label.equals("CERTIFICATE") ? deep : Issued.authority(directory, "own").certificate();

    assertRefused(new Issued(certificate, deep), "damaged");
  }

  @Test
  void aKindOfKeyThatTlsCannotUseIsRefused() {
    assertRefused(Issued.selfSigned(directory, "own", "genpkey -algorithm ed25519"), "RSA or EC");
  }

  @Test
  void aShortRsaKeyIsRefused() {
    Issued own =
        Issued.selfSigned(directory, "own", "genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:512");

    assertRefused(own, "under 1024 bits");
  }

  @Test
  void aKeyThatManyPeersRefuseGetsAWarning() throws IOException {
    Issued own = Issued.selfSigned(directory, "own", "ecparam -genkey -name secp521r1");

    assertThat(
            StandardError.during(
                () -> assertThat(Unchecked.get(() -> opsWith(own, own))).contains("UNAVAILABLE")))
        .contains("--tls-cert " + own.certificate() + " has a P-521 key");
  }

  @Test
  void aMismatchStopsTheStartInOneLine() throws IOException {
    Issued own = Issued.authority(directory, "own");
    Issued other = Issued.authority(directory, "other");
    try (TestDatabase database = TestDatabase.create();
        NamingUpstream upstream = new NamingUpstream(own, own);
        ServerProcess process =
            Calls.proxy(
                    database,
                    upstream.address(),
                    "--upstream-cert=" + own.certificate(),
                    "--upstream-key=" + other.key())
                .launch()) {
      Waiting.until(() -> !process.isAlive() || process.isReady());

      assertThat(process.output()).contains("--upstream-key", "is not the key of").hasLineCount(1);
      assertThat(process.awaitExit()).isEqualTo(1);
    }
  }

  private static void assertRefused(Issued files, String message) {
    assertThatExceptionOfType(StartupException.class)
        .isThrownBy(() -> ports(files).serviceServer())
        .withMessageContaining(message);
  }

  private static void assertServes(Issued files, Issued trusted) throws IOException {
    Server server = ports(files).serviceServer().build().start();
    ManagedChannel channel =
        Grpc.newChannelBuilderForAddress(
                "127.0.0.1",
                server.getPort(),
                TlsChannelCredentials.newBuilder()
                    .trustManager(trusted.certificate().toFile())
                    .build())
            .build();
    try {
      Exchange<byte[]> answer =
          Exchange.send(channel, Calls.method("a.B/C"), Exchange.keyed(), new byte[0]).join();
      assertThat(answer.verdict()).isEqualTo("UNIMPLEMENTED");
    } finally {
      channel.shutdownNow();
      server.shutdownNow();
    }
  }

  /** Returns the errors of {@code opledger ops} at a port that shows and trusts {@code host}. */
  private static String opsWith(Issued files, Issued host) throws IOException {
    PortOptions ports = ports(host);
    ports.tlsClientCa = host.certificate();
    Server server = ports.serviceServer().build().start();
    try {
      String[] arguments = {
        "ops",
        "stats",
        "--admin=127.0.0.1:" + server.getPort(),
        "--admin-ca=" + host.certificate(),
        "--admin-cert=" + files.certificate(),
        "--admin-key=" + files.key()
      };
      StringWriter errors = new StringWriter();
      Main.commandLine(arguments).setErr(new PrintWriter(errors)).execute(arguments);
      return errors.toString();
    } finally {
      server.shutdownNow();
    }
  }

  private static PortOptions ports(Issued files) {
    PortOptions ports = new PortOptions();
    new CommandLine(ports)
        .registerConverter(HostPort.class, HostPort::parse)
        .parseArgs(
            "--listen=127.0.0.1:0",
            "--tls-cert=" + files.certificate(),
            "--tls-key=" + files.key());
    return ports;
  }
}
