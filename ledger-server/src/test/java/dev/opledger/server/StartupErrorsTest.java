package dev.opledger.server;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.postgres.PostgresCluster;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Whatever stops a start is told in one line, with a non-zero exit and no password. */
@Tag(Slow.TAG)
class StartupErrorsTest {
  private static final String SECRET = "hunter2";

  @AutoClose private static final TestDatabase database = TestDatabase.create();

  @ParameterizedTest
  @ValueSource(strings = {"--listen", "--admin-listen", "--metrics-listen"})
  void portInUse(String flag) throws Exception {
    try (ServerSocket taken = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      String address = "127.0.0.1:" + taken.getLocalPort();
      assertThat(failure(1, "demo", "--db", database.url(), flag, address))
          .contains(address, "(" + flag + ")", "in use");
    }
  }

  /** Each port is free when it is checked, so this fails only after the ledger has started. */
  @Test
  void onePortForTwoFlags() throws Exception {
    String address = "127.0.0.1:" + PostgresCluster.freePort();
    assertThat(
            failure(
                1, "serve", "--db", database.url(), "--listen", address, "--admin-listen", address))
        .contains(address, "(--listen)", "in use");
  }

  @Test
  void unreachableDatabase() throws Exception {
    String address = "127.0.0.1:" + PostgresCluster.freePort();
    assertThat(failure(1, "serve", "--db", "postgres://app:" + SECRET + "@" + address + "/pay"))
        .contains("Cannot connect to the database " + address, "refused");
  }

  @Test
  void wrongPassword() {
    String url = database.url().replace("password=", "password=" + SECRET);
    assertThat(failure(1, "demo", "--db", url)).contains("password authentication failed");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "demo --lease 10|is not a duration",
        "demo --bd=postgres://app:hunter2@localhost/pay|Unknown flag --bd",
        "demo --password hunter2|Unknown flag --password",
        "demo postgres://app:hunter2@localhost/pay|not preceded by its flag",
        "demo --db postgres://app:hunter2@localhost:x/pay|a host or port is malformed",
        "demo --listen postgres://app:hunter2@localhost/pay|is not HOST:PORT",
        "dmeo|Unknown command 'dmeo'"
      })
  void badFlag(String arguments, String message) {
    assertThat(failure(2, arguments.split(" "))).contains(message, "--help");
  }

  @Test
  void badVariableIsNamed() {
    assertThat(failure(2, ServerProcess.builder("serve").environment("OPLEDGER_LEASE", "soon")))
        .contains("'soon' is not a duration", "OPLEDGER_LEASE");
  }

  @ParameterizedTest
  @ValueSource(strings = {"", " "})
  void blankDatabaseVariableDoesNotStartTheEmbeddedOne(String blank) {
    assertThat(failure(2, ServerProcess.builder("serve").environment("OPLEDGER_DB", blank)))
        .contains("it is empty", "OPLEDGER_DB");
  }

  @Test
  void blankDatabaseFlagDoesNotEither() {
    assertThat(failure(2, "serve", "--db", "")).contains("--db", "it is empty");
  }

  @Test
  void settingThatTheLedgerRefuses() {
    assertThat(failure(1, "serve", "--db", database.url(), "--lease", "0s")).contains("lease");
  }

  @Test
  void adminPortBeyondLoopbackNeedsProtection() {
    assertThat(failure(1, "serve", "--db", database.url(), "--admin-listen", "0.0.0.0:0"))
        .contains("needs --admin-token-file");
  }

  @Test
  void emptyTokenFileDoesNotLeaveTheAdminPortOpen(@TempDir Path directory) throws Exception {
    String empty = Files.writeString(directory.resolve("tokens"), "\n").toString();
    assertThat(failure(1, "serve", "--db", database.url(), "--admin-token-file", empty))
        .contains("holds no token");
  }

  @Test
  void fileThatIsNoCertificate(@TempDir Path directory) throws Exception {
    String junk = Files.writeString(directory.resolve("junk"), SECRET).toString();
    assertThat(failure(1, "serve", "--db", database.url(), "--tls-cert", junk, "--tls-key", junk))
        .contains("--tls-cert");
  }

  @Test
  void helpDoesNotShowAPasswordFromTheEnvironment() {
    try (ServerProcess help =
        ServerProcess.builder("demo", "--help")
            .environment("OPLEDGER_DB", database.url())
            .launch()) {
      assertThat(help.awaitExit()).isZero();
      assertThat(help.output()).contains("--db").doesNotContain("password=");
    }
  }

  private static String failure(int exitCode, String... arguments) {
    return failure(exitCode, ServerProcess.builder(arguments));
  }

  private static String failure(int exitCode, ServerProcess.Builder command) {
    try (ServerProcess process = command.launch()) {
      int actual = process.awaitExit();
      assertThat(process.output())
          .hasLineCount(1)
          .startsWith("opledger: ")
          .doesNotContain(SECRET, "password=" + database.password(), "Exception");
      assertThat(actual).isEqualTo(exitCode);
      return process.output();
    }
  }
}
