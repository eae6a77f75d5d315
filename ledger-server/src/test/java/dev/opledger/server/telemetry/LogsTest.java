package dev.opledger.server.telemetry;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import java.io.IOException;
import java.util.List;
import java.util.logging.Logger;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.slf4j.LoggerFactory;

/** The two formats, in a JVM whose own encoding is ASCII. */
@Tag(Slow.TAG)
class LogsTest {
  private static final String TIME = "\\d{4}-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\d";

  static final class Program {
    public static void main(String[] arguments) {
      Logs.includeJdkLog();
      var log = LoggerFactory.getLogger("dev.opledger.Sample");
      if (arguments[0].equals("json")) {
        Logs.useJson();
      }
      log.debug("hidden");
      LoggerFactory.getLogger("com.zaxxer.hikari.pool.PoolBase").warn("hidden");
      Logger.getLogger("io.grpc.internal.TransportFrameUtil").warning("hidden");
      log.info("by=\"{}\" count={} level={}", "zoë \"x\"=1", 7L, "own");
      Logger.getLogger("io.grpc.Other").warning("from the JDK {}");
      log.error("operation={} failed", "op-1", new IOException("two\nlines"));
    }
  }

  @Test
  void aTextLineHasTheTimeTheLevelAndTheLoggersLastName() {
    List<String> lines = output("text");

    assertThat(lines.subList(0, 3)).allMatch(line -> line.matches(TIME + "\\.\\d{3}Z .*"));
    assertThat(lines.subList(0, 3))
        .map(line -> line.split(" ", 2)[1])
        .containsExactly(
            "INFO Sample - by=\"zoë \"x\"=1\" count=7 level=own",
            "WARN Other - from the JDK {}",
            "ERROR Sample - operation=op-1 failed");
    assertThat(lines.get(3)).isEqualTo("java.io.IOException: two");
  }

  @Test
  void aJsonLineHasTheManualsFieldsAndThoseOfItsPattern() {
    List<JsonObject> lines =
        output("json").stream()
            .map(line -> JsonParser.parseString(line).getAsJsonObject())
            .toList();

    assertThat(lines)
        .allMatch(line -> line.remove("time").getAsString().matches(TIME + "(\\.\\d{3})?Z"));
    assertThat(lines.get(2).remove("exception").getAsString())
        .startsWith("java.io.IOException: two\nlines\n\tat ");
    assertThat(lines)
        .map(JsonObject::toString)
        .containsExactly(
            """
            {"level":"INFO","logger":"dev.opledger.Sample","message":"by=\\"zoë \\"x\\"=1\\" count=7 level=own","by":"zoë \\"x\\"=1","count":7}\
            """,
            """
            {"level":"WARN","logger":"io.grpc.Other","message":"from the JDK {}"}\
            """,
            """
            {"level":"ERROR","logger":"dev.opledger.Sample","message":"operation=op-1 failed","operation":"op-1"}\
            """);
  }

  private static List<String> output(String format) {
    try (ServerProcess program =
        ServerProcess.builder(format)
            .mainClass(Program.class)
            .environment("LC_ALL", "C")
            .environment("TZ", "UTC")
            .launch()) {
      assertThat(program.awaitExit()).as(program::output).isZero();
      return program.output().lines().toList();
    }
  }
}
