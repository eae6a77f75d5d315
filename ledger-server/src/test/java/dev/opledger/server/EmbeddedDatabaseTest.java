package dev.opledger.server;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.BankClient.Answer;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.postgres.EmbeddedPostgres;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag(Slow.TAG)
class EmbeddedDatabaseTest {
  private static Path dataDirectory;

  @BeforeAll
  static void chooseAnAwkwardDirectory(@TempDir Path parent) throws Exception {
    Files.setPosixFilePermissions(parent, PosixFilePermissions.fromString("rwx------"));
    dataDirectory = parent.resolve("../" + parent.getFileName() + "/./someone's data dir");
  }

  @Test
  void sameCallGivesOneDebitAndAReplayAlsoAfterAKill() throws Exception {
    ServerProcess.Builder demo = ServerProcess.builder("demo").dataDirectory(dataDirectory);
    try (ServerProcess first = demo.start()) {
      BankClient bank = new BankClient(first.channel());
      Answer<TransferResponse> answer = bank.transfer("rent", "alice", "bob", 100);
      Answer<TransferResponse> replay = new Answer<>(answer.response(), true);
      assertThat(answer.replayed()).isFalse();
      assertThat(bank.transfer("rent", "alice", "bob", 100)).isEqualTo(replay);

      first.kill();
      assertThat(pidFile()).as("the server that was left running").exists();

      try (ServerProcess second = demo.start()) {
        bank = new BankClient(second.channel());
        assertThat(bank.transfer("rent", "alice", "bob", 100)).isEqualTo(replay);
        assertThat(bank.balance("alice")).isEqualTo(999_900);

        second.terminate();
        second.awaitExit();
        assertThat(pidFile()).doesNotExist();
        assertThat(first.output() + second.output())
            .doesNotContain(Files.readString(dataDirectory.resolve("postgres/password")).strip());
      }
    }
  }

  @Test
  void serverIsDurableLoopbackOnlyAndAsksForAPrivatePassword() throws Exception {
    try (EmbeddedPostgres postgres = EmbeddedPostgres.start(dataDirectory)) {
      String url = postgres.jdbcUrl();
      assertThat(setting(url, "fsync")).isEqualTo("on");
      assertThat(setting(url, "synchronous_commit")).isEqualTo("on");
      assertThat(setting(url, "listen_addresses")).isEqualTo("127.0.0.1");
      assertThat(setting(url, "unix_socket_directories")).isEmpty();
      assertThatThrownBy(() -> setting(url + "wrong", "fsync"))
          .hasMessageContaining("password authentication failed");
      assertThat(Files.getPosixFilePermissions(dataDirectory.resolve("postgres/password")))
          .isEqualTo(PosixFilePermissions.fromString("rw-------"));
    }
  }

  @Test
  void directoryInUseIsRefusedAndItsServerLeftAlone() throws Exception {
    try (EmbeddedPostgres postgres = EmbeddedPostgres.start(dataDirectory);
        ServerProcess second =
            ServerProcess.builder("demo").dataDirectory(dataDirectory).launch()) {
      assertThat(second.awaitExit()).isEqualTo(1);
      assertThat(second.output()).hasLineCount(1).contains("another opledger is using it");
      assertThat(setting(postgres.jdbcUrl(), "fsync")).isEqualTo("on");
    }
  }

  @Test
  void processThatReusesAnOldServersIdIsLeftAlone() throws Exception {
    String lock;
    try (EmbeddedPostgres unused = EmbeddedPostgres.start(dataDirectory)) {
      lock = Files.readString(pidFile());
    }
    Process bystander = new ProcessBuilder("cat").start();
    try {
      Files.writeString(pidFile(), lock.replaceFirst("\\d+", Long.toString(bystander.pid())));
      try (EmbeddedPostgres postgres = EmbeddedPostgres.start(dataDirectory)) {
        assertThat(setting(postgres.jdbcUrl(), "fsync")).isEqualTo("on");
      }
      assertThat(bystander.isAlive()).isTrue();
    } finally {
      bystander.destroy();
    }
  }

  private static Path pidFile() {
    return dataDirectory.resolve("postgres/data/postmaster.pid");
  }

  private static String setting(String url, String name) throws SQLException {
    try (Connection connection = DriverManager.getConnection(url);
        ResultSet row = connection.createStatement().executeQuery("SHOW " + name)) {
      row.next();
      return row.getString(1);
    }
  }
}
