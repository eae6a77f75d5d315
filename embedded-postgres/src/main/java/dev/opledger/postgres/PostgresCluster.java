package dev.opledger.postgres;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.SecureRandom;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import org.apache.commons.io.FileUtils;

/**
 * One PostgreSQL cluster in a directory, which holds {@code data}, {@code password} and {@code
 * server.log}. The server listens on loopback only and asks for the password. Its durability
 * settings are PostgreSQL's own: {@code fsync} and {@code synchronous_commit} are on.
 *
 * <p>The server runs in a session of its own, so Ctrl-C reaches the JVM alone, which can then store
 * its last outcomes. It also outlives a killed JVM; {@link #stop} finds it again.
 *
 * <p>Not thread-safe, and the caller keeps other processes out of the directory.
 */
public final class PostgresCluster {
  /** The superuser. */
  public static final String USER = "opledger";

  /** The only address that the server listens on. */
  public static final String HOST = "127.0.0.1";

  private final PostgresPrograms programs;
  private final Path directory;

  /** Names a cluster in an existing {@code directory}, run by the programs in {@code bin}. */
  public PostgresCluster(Path bin, Path directory) throws IOException {
    this.programs = new PostgresPrograms(bin.toAbsolutePath());
    this.directory = directory.toRealPath();
  }

  /** Returns a loopback port that was free just now. */
  public static int freePort() throws IOException {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }

  /** Returns PostgreSQL's own data directory. */
  public Path data() {
    return directory.resolve("data");
  }

  /** Returns the file that the server logs to. */
  public Path log() {
    return directory.resolve("server.log");
  }

  /** Returns the superuser's password, which needs no escaping in a URL. */
  public String password() throws IOException {
    return Files.readString(directory.resolve("password")).strip();
  }

  /** Creates the cluster and its password unless it exists. An interrupted creation is redone. */
  public void createIfMissing() throws IOException {
    if (Files.isDirectory(data())) {
      return;
    }
    writePassword();
    Path partial = directory.resolve("data.partial");
    FileUtils.deleteDirectory(partial.toFile());
    programs.own(Files.createDirectory(partial));
    programs.run(
        directory,
        "initdb",
        "--pgdata=" + partial,
        "--username=" + USER,
        "--pwfile=password",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--locale=C");
    Files.move(partial, data(), StandardCopyOption.ATOMIC_MOVE);
  }

  private void writePassword() throws IOException {
    byte[] secret = new byte[24];
    new SecureRandom().nextBytes(secret);
    Path file = directory.resolve("password");
    Files.deleteIfExists(file);
    Files.createFile(
        file, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")));
    Files.writeString(file, HexFormat.of().formatHex(secret) + "\n", StandardOpenOption.SYNC);
  }

  /** Starts the server, and returns once it accepts connections. */
  public void start(int port) throws IOException {
    if (lockHolder().isEmpty()) {
      // After a reboot the old process id may belong to anything, and PostgreSQL would refuse to
      // start. Its shared-memory interlock still guards against backends that have survived.
      Files.deleteIfExists(pidFile());
    }
    programs.own(data());
    Files.setPosixFilePermissions(data(), PosixFilePermissions.fromString("rwx------"));
    try {
      control(
          "start",
          "--log=" + log().getFileName(),
          "--options=-p " + port + " -h " + HOST + " -c unix_socket_directories=");
    } catch (IOException e) {
      throw new IOException(startFailure().orElse(e.getMessage()) + " (see " + log() + ")", e);
    }
  }

  private Optional<String> startFailure() throws IOException {
    if (!Files.exists(log())) {
      return Optional.empty();
    }
    return new String(Files.readAllBytes(log()), UTF_8)
        .lines()
        .filter(line -> line.contains("FATAL:") || line.contains("PANIC:"))
        .reduce((earlier, later) -> later);
  }

  /** Stops the server cleanly if it is running, whichever process started it. */
  public void stop() throws IOException {
    if (server().isPresent()) {
      control("stop", "--mode=fast");
    }
  }

  /** Runs {@code pg_ctl} on this cluster and waits for the action to finish. */
  public void control(String action, String... options) throws IOException {
    String[] arguments = new String[options.length + 3];
    arguments[0] = action;
    arguments[1] = "--pgdata=" + data();
    arguments[2] = "--timeout=" + PostgresPrograms.TIMEOUT_SECONDS;
    System.arraycopy(options, 0, arguments, 3, options.length);
    programs.run(directory, "pg_ctl", arguments);
  }

  /** Returns the server's main process, if it is running. */
  public Optional<ProcessHandle> server() throws IOException {
    return lockHolder()
        .filter(
            process ->
                process
                    .info()
                    .arguments()
                    .map(List::of)
                    .orElse(List.of())
                    .contains(data().toString()));
  }

  /** Returns the process that the lock file names, if that is a PostgreSQL server. */
  private Optional<ProcessHandle> lockHolder() throws IOException {
    String lock;
    try {
      lock = new String(Files.readAllBytes(pidFile()), UTF_8);
    } catch (NoSuchFileException e) {
      return Optional.empty();
    }
    return lock.lines()
        .findFirst()
        .filter(line -> line.matches("[0-9]{1,10}"))
        .flatMap(line -> ProcessHandle.of(Long.parseLong(line)))
        .filter(process -> process.info().command().orElse("").contains("/postgres"));
  }

  private Path pidFile() {
    return data().resolve("postmaster.pid");
  }
}
