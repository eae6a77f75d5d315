package dev.opledger.server;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The host's locale, time zone and other variables change nothing. */
@Tag(Slow.TAG)
class HostTest {
  private static final String QUICK = "-XX:TieredStopAtLevel=1";

  @ParameterizedTest
  @ValueSource(strings = {"ar_EG", "fa_IR", "tr_TR", "th_TH_TH", "hi_IN"})
  void anyLocalePrintsTheSameSqlAndStarts(String locale) {
    String[] parts = (locale + "_").split("_", -1);
    String[] flags = {
      QUICK,
      "-Duser.language=" + parts[0],
      "-Duser.country=" + parts[1],
      "-Duser.variant=" + parts[2]
    };
    try (ServerProcess schema = ServerProcess.builder("schema").jvmFlags(flags).launch()) {
      assertThat(schema.awaitExit()).isZero();
      assertThat(schema.output()).isEqualTo(PostgresLedger.ddl("opledger").strip() + "\n");
    }
    try (TestDatabase database = TestDatabase.create();
        ServerProcess demo =
            ServerProcess.builder("demo", "--schema-mode=migrate", "--db", database.url())
                .jvmFlags(flags)
                .start()) {
      demo.terminate();
      demo.awaitExit();

      assertThat(demo.output()).matches("\\p{ASCII}+");
      assertThat(loggedTime(demo, "Stopping").toInstant())
          .isBetween(Instant.now().minus(Duration.ofMinutes(10)), Instant.now());
    }
  }

  /** Java knows this name, and PostgreSQL does not. */
  @Test
  void aTimeZoneThatTheDatabaseLacksStopsNothing() {
    try (TestDatabase database = TestDatabase.create();
        ServerProcess demo =
            ServerProcess.builder("demo", "--db", database.url())
                .jvmFlags(QUICK, "-Duser.timezone=IST")
                .start()) {
      demo.terminate();
      demo.awaitExit();

      assertThat(database.queryString("SELECT count(*) FROM pg_timezone_names WHERE name = 'IST'"))
          .isEqualTo("0");
      assertThat(loggedTime(demo, "Stopping").getOffset().getTotalSeconds()).isZero();
    }
  }

  @Test
  void aVariableThatSetsNoFlagIsNamedWithoutItsValue() {
    List<String> mistaken = List.of("DB_PASSWORD", "PORT", "REASON", "RETENSION");
    String links = "SERVICE_HOST SERVICE_PORT SERVICE_PORT_GRPC PORT_50051_TCP PORT_50051_TCP_ADDR";
    String flagsOfOtherCommands = "ADMIN TOKEN_FILE BANK_POOL_SIZE";
    try (TestDatabase database = TestDatabase.create()) {
      ServerProcess.Builder builder =
          ServerProcess.builder("serve", "--db", database.url())
              .environment("OPLEDGER_LOG_FORMAT", "json")
              .environment("OPLEDGER_ADMIN_PORT", "tcp://127.0.0.1:50052");
      mistaken.forEach(name -> builder.environment("OPLEDGER_" + name, "hunter2"));
      for (String name : links.split(" ", -1)) {
        builder.environment("OPLEDGER_" + name, "1").environment("OPLEDGER_ADMIN_" + name, "1");
      }
      for (String name : flagsOfOtherCommands.split(" ", -1)) {
        builder.environment("OPLEDGER_" + name, "1");
      }
      try (ServerProcess server = builder.start()) {
        assertThat(server.output().lines().filter(line -> line.contains("\"level\":\"WARN\"")))
            .map(line -> line.replaceFirst(".*The variable OPLEDGER_(\\w+) sets no flag.*", "$1"))
            .containsExactlyElementsOf(mistaken);
        assertThat(server.output()).doesNotContain("hunter2");
      }
    }
  }

  private static OffsetDateTime loggedTime(ServerProcess process, String message) {
    String line =
        process.output().lines().filter(each -> each.contains(message)).findAny().orElseThrow();
    return OffsetDateTime.parse(line.substring(0, line.indexOf(' ')));
  }
}
