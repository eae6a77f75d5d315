package dev.opledger.server.options;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@code --db} with a URL in psql's form. */
@Tag(Slow.TAG)
class DatabaseOptionsTest {
  @Test
  void psqlsEnvironmentAndDefaultAuthorityCount(@TempDir Path home) throws Exception {
    Path otherCa = TestCertificate.create(home, "other").certificate();
    Files.copy(otherCa, Files.createDirectory(home.resolve(".postgresql")).resolve("root.crt"));
    try (TestCluster cluster = TestCluster.create()) {
      cluster.serveTls(TestCertificate.create(home, "own"));
      try (ServerProcess server =
          ServerProcess.builder("serve", "--db", libpq(cluster.admin(), "application_name=env"))
              .environment("PGSSLMODE", "require")
              .environment("HOME", home.toString())
              .launch()) {
        assertThatThrownBy(server::awaitReady).hasMessageContaining("PKIX");
      }
    }
  }

  @Test
  void otherUnknownParameterIsNamedOnceInAWarning() {
    try (TestDatabase database = TestDatabase.create();
        ServerProcess server =
            ServerProcess.start(
                "serve", "--db", libpq(database, "pool_max_conns=hunter2&connect_timeout=9"))) {
      assertThat(server.output().lines().filter(line -> line.contains("WARN")))
          .singleElement()
          .asString()
          .contains("pool_max_conns")
          .doesNotContain("hunter2");
    }
  }

  private static String libpq(TestDatabase database, String query) {
    return database.url().replace("jdbc:postgresql:", "postgres:") + "&" + query;
  }
}
