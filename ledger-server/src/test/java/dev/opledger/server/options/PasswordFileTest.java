package dev.opledger.server.options;

import static java.nio.charset.StandardCharsets.UTF_16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.server.startup.Resources;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import picocli.CommandLine;

/** {@code --db-password-file}, as people save it and as it is replaced. */
@Tag(Slow.TAG)
class PasswordFileTest {
  private static final int CLIENTS = 8;

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  private static final String ROLE = "filed_" + database.name();
  private static final String URL =
      "postgres://%s@%s:%s/%s".formatted(ROLE, database.host(), database.port(), database.name());

  @TempDir private Path directory;
  private Path file;

  @BeforeAll
  static void createRole() {
    database.execute("CREATE ROLE " + ROLE + " LOGIN SUPERUSER");
  }

  @BeforeEach
  void begin() {
    file = directory.resolve("password");
    setOnServer("first-secret");
  }

  @Test
  void rotationUnderLoadFailsNoCallAndABadFileLeavesTheOldPassword() throws IOException {
    Files.writeString(file, "first-secret\n");
    try (ServerProcess demo =
        ServerProcess.start("demo", "--db", URL, "--db-password-file", file.toString())) {
      BankClient bank = new BankClient(demo.channel());

      rotateUnderLoad(bank);
      requireCallsOnNewConnections(bank);

      Files.writeString(file, "");
      requireCallsOnNewConnections(bank);
      assertThat(demo.output()).containsOnlyOnce("the last database password stays: it is empty");

      Files.writeString(file, "wrong-secret");
      requireCallsOnNewConnections(bank);
      assertThat(demo.output()).contains("refused the new password").doesNotContain("-secret");
    }
  }

  /** The load grows after the rotation, so that both pools must open connections. */
  private void rotateUnderLoad(BankClient bank) throws IOException {
    AtomicBoolean running = new AtomicBoolean(true);
    AtomicInteger answered = new AtomicInteger();
    Runnable client =
        () -> {
          while (running.get()) {
            callBothMethods(bank);
            answered.incrementAndGet();
          }
        };
    ExecutorService threads = Executors.newCachedThreadPool();
    try {
      CompletableFuture<Void> early = CompletableFuture.runAsync(client, threads);
      Waiting.until(() -> early.isDone() || answered.get() >= 5);

      setOnServer("second-secret");
      Files.writeString(file, "\uFEFFsecond-secret\r\n");
      String rotatedAt = database.queryString("SELECT now()");
      List<CompletableFuture<Void>> late =
          Stream.generate(() -> CompletableFuture.runAsync(client, threads))
              .limit(CLIENTS - 1)
              .toList();
      String newer =
          "SELECT count(*) FROM pg_stat_activity WHERE usename = ? AND backend_start > ?::timestamptz";
      Waiting.until(() -> early.isDone() || database.queryLong(newer, ROLE, rotatedAt) >= 3);

      running.set(false);
      early.join();
      late.forEach(CompletableFuture::join);
    } finally {
      running.set(false);
      threads.shutdown();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"%s", "%s\n", "%s\r\n", "\uFEFF%s\r\n", "\n%s\n \n"})
  void lineEndsAndAByteOrderMarkDoNotMatter(String saved) throws IOException {
    setOnServer("pä ss#&");
    Files.writeString(file, saved.replace("%s", "pä ss#&"));

    assertThat(open("--db", URL + "?password=stale")).startsWith("jdbc:postgresql://");
  }

  @Test
  void fileThatCannotBeUsedStopsTheStartAndSaysWhy() throws IOException {
    assertThatThrownBy(() -> open("--db", URL)).hasMessageContaining("no such file");
    Files.writeString(file, "first-secret\nsecond-secret\n");
    assertThatThrownBy(() -> open("--db", URL))
        .hasMessageContaining("more than one line")
        .hasMessageNotContaining("-secret");
    Files.writeString(file, "first-secret", UTF_16);
    assertThatThrownBy(() -> open("--db", URL)).hasMessageContaining("not UTF-8");
    Files.writeString(file, "first-secret \n");
    assertThatThrownBy(() -> open("--db", URL)).hasMessageContaining("ends with a space");
    assertThatThrownBy(() -> open("--db", URL.replace(ROLE + "@", "")))
        .hasMessageContaining("needs --db with a user");
    assertThatThrownBy(() -> open()).hasMessageContaining("needs --db with a user");
  }

  private String open(String... flags) {
    DatabaseOptions options = new DatabaseOptions();
    new CommandLine(options)
        .registerConverter(DatabaseUrl.class, DatabaseOptions::parseUrl)
        .parseArgs(
            Stream.concat(Stream.of(flags), Stream.of("--db-password-file=" + file))
                .toArray(String[]::new));
    return options.open(new Resources());
  }

  private static void requireCallsOnNewConnections(BankClient bank) {
    List<String> ended =
        database.queryStrings(
            "SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = ?", ROLE);
    Waiting.until(
        () ->
            Collections.disjoint(ended, database.queryStrings("SELECT pid FROM pg_stat_activity")));
    Waiting.until(
        () -> {
          try {
            callBothMethods(bank);
            return true;
          } catch (StatusRuntimeException onAnEndedSession) {
            return false;
          }
        });
  }

  private static void callBothMethods(BankClient bank) {
    bank.transfer(UUID.randomUUID().toString(), "alice", "bob", 1);
    bank.transfer(UUID.randomUUID().toString(), "bob", "alice", 1);
    bank.payout(UUID.randomUUID().toString(), "rent", 0);
  }

  private static void setOnServer(String password) {
    database.execute("ALTER ROLE " + ROLE + " PASSWORD '" + password + "'");
  }
}
