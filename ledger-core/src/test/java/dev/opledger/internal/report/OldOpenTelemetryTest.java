package dev.opledger.internal.report;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** An application without OpenTelemetry's API, or with one before 1.57, has calls and no spans. */
class OldOpenTelemetryTest {
  @TempDir private Path classes;

  public static final class StartsNoSpan implements BooleanSupplier {
    @Override
    public boolean getAsBoolean() {
      return CallSpan.start("a.Service/Method", Map::of, null) == CallSpan.NONE;
    }
  }

  @Test
  void aMissingApiMakesNoSpan() throws Exception {
    assertThat(startsNoSpan()).isTrue();
  }

  @Test
  void anApiThatCannotSayWhetherItIsSetMakesNoSpan() throws Exception {
    Path source =
        Files.writeString(
            classes.resolve("GlobalOpenTelemetry.java"),
            "package io.opentelemetry.api; public final class GlobalOpenTelemetry {}");
    String[] arguments = {"-proc:none", "-d", classes.toString(), source.toString()};
    assertThat(ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments)).isZero();

    assertThat(startsNoSpan()).isTrue();
  }

  /** Runs with {@link #classes} in place of OpenTelemetry's jars. */
  private boolean startsNoSpan() throws Exception {
    List<URL> path = new ArrayList<>(List.of(classes.toUri().toURL()));
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator, -1)) {
      if (!entry.contains("opentelemetry-")) {
        path.add(Path.of(entry).toUri().toURL());
      }
    }
    try (URLClassLoader loader =
        new URLClassLoader(path.toArray(URL[]::new), ClassLoader.getPlatformClassLoader())) {
      Class<?> check = loader.loadClass(StartsNoSpan.class.getName());
      return ((BooleanSupplier) check.getConstructor().newInstance()).getAsBoolean();
    }
  }
}
