package dev.opledger.server.ops;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Manual;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/** Runs the {@code sh} blocks of a page in one directory, with {@code opledger} on the path. */
public final class ManualShell {
  private final String page;
  private final Path directory;
  private final Map<String, String> variables = new HashMap<>();
  private final Set<String> blocksRun = new HashSet<>();

  public ManualShell(String page, Path directory, Path... programs) throws IOException {
    this.page = page;
    this.directory = directory;
    Path bin = Files.createDirectory(directory.resolve("bin"));
    for (Path program : programs) {
      Files.createSymbolicLink(bin.resolve(program.getFileName()), program.toRealPath());
    }
    String launcher =
        """
        #!/bin/sh
        exec "$JAVA_HOME/bin/java" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \\
          --enable-native-access=ALL-UNNAMED dev.opledger.server.Main "$@"
        """;
    assertThat(Files.writeString(bin.resolve("opledger"), launcher).toFile().setExecutable(true))
        .isTrue();
    set("PATH", bin + File.pathSeparator + System.getenv("PATH"));
    set("JAVA_HOME", System.getProperty("java.home"));
    set("CLASSPATH", System.getProperty("java.class.path"));
  }

  public void set(String variable, String value) {
    variables.put(variable, value);
  }

  /** Runs the one block that holds the marker, and returns both of its outputs. */
  public String run(String marker) throws Exception {
    return finish(start(marker));
  }

  /** The same, for a block that must exit with 0. */
  public String succeed(String marker) throws Exception {
    Process process = start(marker);
    String output = finish(process);
    assertThat(process.exitValue()).as(output).isZero();
    return output;
  }

  public Process start(String marker) throws IOException {
    String block = Manual.block(page, "sh", marker);
    blocksRun.add(block);
    ProcessBuilder shell =
        new ProcessBuilder("sh", "-uc", block)
            .directory(directory.toFile())
            .redirectErrorStream(true);
    shell
        .environment()
        .keySet()
        .removeIf(name -> name.matches("OPLEDGER_.*|.*JAVA_(TOOL_)?OPTIONS"));
    shell.environment().putAll(variables);
    return shell.start();
  }

  public static String finish(Process process) throws Exception {
    assertThat(process.waitFor(3, TimeUnit.MINUTES)).isTrue();
    return new String(process.getInputStream().readAllBytes(), UTF_8);
  }

  public void assertEveryBlockRan() {
    assertThat(blocksRun).containsExactlyInAnyOrderElementsOf(Manual.blocks(page, "sh"));
  }
}
