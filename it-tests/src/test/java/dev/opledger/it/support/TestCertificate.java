package dev.opledger.it.support;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.Base64;

/** A self-signed certificate for 127.0.0.1 and its key, as PEM files. It is its own authority. */
public record TestCertificate(Path certificate, Path key) {
  private static final String PASSWORD = "throwaway";

  /** Makes one with the subject {@code CN=name}, using the JDK's keytool. */
  public static TestCertificate create(Path directory, String name) {
    return create(directory, name, "CN=" + name, "ip:127.0.0.1,dns:localhost");
  }

  /** Makes one with any subject and alternative names, as keytool writes them. */
  public static TestCertificate create(Path directory, String name, String subject, String names) {
    return Unchecked.get(
        () -> {
          Path store = directory.resolve(name + ".p12");
          Process keytool =
              new ProcessBuilder(
                      Path.of(System.getProperty("java.home"), "bin", "keytool").toString(),
                      "-J-XX:TieredStopAtLevel=1",
                      "-genkeypair",
                      "-keyalg",
                      "EC",
                      "-alias",
                      name,
                      "-dname",
                      subject,
                      "-ext",
                      "san=" + names,
                      "-keystore",
                      store.toString(),
                      "-storepass",
                      PASSWORD)
                  .redirectOutput(ProcessBuilder.Redirect.DISCARD)
                  .start();
          if (keytool.waitFor() != 0) {
            throw new IOException("keytool ended with code " + keytool.exitValue());
          }
          KeyStore keys = KeyStore.getInstance(store.toFile(), PASSWORD.toCharArray());
          return new TestCertificate(
              pem(
                  directory.resolve(name + ".crt"),
                  "CERTIFICATE",
                  keys.getCertificate(name).getEncoded()),
              pem(
                  directory.resolve(name + ".key"),
                  "PRIVATE KEY",
                  keys.getKey(name, PASSWORD.toCharArray()).getEncoded()));
        });
  }

  private static Path pem(Path file, String type, byte[] der) throws IOException {
    String body = Base64.getMimeEncoder().encodeToString(der);
    return Files.writeString(
        file, "-----BEGIN %s-----\n%s\n-----END %s-----\n".formatted(type, body, type));
  }
}
