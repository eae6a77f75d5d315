package dev.opledger.harness.bench;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** Loads the libraries of a release beside today's. Both share gRPC, the driver and the pool. */
final class ReleaseLoader extends URLClassLoader {
  private static final String SERVICE = ProtectedService.class.getName();

  /** {@code build} is a folder that {@code it-tests/build-release} has made. */
  ReleaseLoader(Path build) {
    super(new URL[0], ReleaseLoader.class.getClassLoader());
    for (String library : List.of("ledger-core", "ledger-jdbc", "ledger-grpc")) {
      try (Stream<Path> files = Files.list(build.resolve(library + "/target"))) {
        Path jar =
            files.filter(file -> file.toString().matches(".*\\d\\.jar")).findAny().orElseThrow();
        addURL(jar.toUri().toURL());
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
    addURL(ProtectedService.class.getProtectionDomain().getCodeSource().getLocation());
  }

  @Override
  protected synchronized Class<?> loadClass(String name, boolean resolve)
      throws ClassNotFoundException {
    if (!name.equals(SERVICE)
        && !name.matches("dev\\.opledger\\.(?!(harness|fixtures|demo|v1)\\.).*")) {
      return super.loadClass(name, resolve);
    }
    Class<?> loaded = findLoadedClass(name);
    return loaded == null ? findClass(name) : loaded;
  }

  @Override
  public URL getResource(String name) {
    return name.startsWith("dev/opledger/") ? findResource(name) : super.getResource(name);
  }
}
