package dev.opledger.server.tls;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.Unchecked;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A certificate for 127.0.0.1 and its key, made by the {@code openssl} program. */
record Issued(Path certificate, Path key) {
  static final String PKCS8 = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256";
  static final String PKCS1 = "genrsa -traditional";
  static final String SEC1 = "ecparam -genkey -name prime256v1";

  /** Makes one that signs itself, with a key from this openssl command. */
  static Issued selfSigned(Path directory, String name, String keyCommand) {
    key(directory, name, keyCommand);
    openssl(
        directory,
        "req -x509 -key %1$s.key -subj /CN=%1$s -addext subjectAltName=IP:127.0.0.1 -out %1$s.crt"
            .formatted(name));
    return new Issued(directory.resolve(name + ".crt"), directory.resolve(name + ".key"));
  }

  static Path key(Path directory, String name, String command) {
    openssl(directory, command + " -out " + name + ".key");
    return directory.resolve(name + ".key");
  }

  static Issued authority(Path directory, String name) {
    return selfSigned(directory, name, PKCS8);
  }

  Issued issue(String name, String keyCommand) {
    return issue(name, keyCommand, "IP:127.0.0.1", 2);
  }

  Issued issue(String name, String keyCommand, String address, int days) {
    Path directory = key.getParent();
    key(directory, name, keyCommand);
    openssl(
        directory,
        "req -new -key %1$s.key -subj /CN=%1$s -addext subjectAltName=%2$s -out %1$s.csr"
            .formatted(name, address));
    openssl(
        directory,
        "x509 -req -in %1$s.csr -copy_extensions copy -CA %2$s -CAkey %3$s -days %4$s -out %1$s.crt"
            .formatted(name, certificate.getFileName(), key.getFileName(), days));
    return new Issued(directory.resolve(name + ".crt"), directory.resolve(name + ".key"));
  }

  String certificateText() {
    return Unchecked.get(() -> Files.readString(certificate));
  }

  String keyText() {
    return Unchecked.get(() -> Files.readString(key));
  }

  private static void openssl(Path directory, String arguments) {
    List<String> command = new ArrayList<>(List.of("openssl"));
    command.addAll(List.of(arguments.split(" ")));
    Unchecked.run(
        () -> {
          Process process =
              new ProcessBuilder(command)
                  .directory(directory.toFile())
                  .redirectErrorStream(true)
                  .start();
          String output = new String(process.getInputStream().readAllBytes(), UTF_8);
          if (process.waitFor() != 0) {
            throw new IOException(command + " failed: " + output);
          }
        });
  }
}
