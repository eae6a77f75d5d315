package dev.opledger.server.ops;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.server.Main;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.List;
import java.util.stream.Stream;

/** One run of {@code opledger ops} in this JVM, which is much quicker than a process for each. */
public record Ops(int exitCode, String out, String err) {
  public static Ops run(int adminPort, String... arguments) {
    String[] all =
        Stream.concat(Stream.of("ops", "--admin", "127.0.0.1:" + adminPort), Stream.of(arguments))
            .toArray(String[]::new);
    StringWriter out = new StringWriter();
    StringWriter err = new StringWriter();
    int exitCode =
        Main.commandLine(all)
            .setOut(new PrintWriter(out))
            .setErr(new PrintWriter(err))
            .execute(all);
    return new Ops(exitCode, out.toString(), err.toString());
  }

  /** Returns the standard output of a run that must have succeeded. */
  public String output() {
    assertThat(exitCode).as(err).isZero();
    return out;
  }

  List<String> lines() {
    return output().lines().toList();
  }

  /** Returns the standard error of a run that must have ended with this code. */
  String failure(int expectedCode) {
    assertThat(exitCode).as(out + err).isEqualTo(expectedCode);
    assertThat(err).doesNotContain("Exception", "\tat ");
    return err;
  }
}
