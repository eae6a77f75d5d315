package dev.opledger.postgres;

import java.io.Closeable;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;

/**
 * A durable PostgreSQL server under a data directory, for one process at a time. Not thread-safe.
 */
public final class EmbeddedPostgres implements Closeable {
  private final FileChannel lock;
  private final PostgresCluster cluster;
  private final String jdbcUrl;

  private EmbeddedPostgres(FileChannel lock, PostgresCluster cluster, String jdbcUrl) {
    this.lock = lock;
    this.cluster = cluster;
    this.jdbcUrl = jdbcUrl;
  }

  /**
   * Starts the server in {@code dataDirectory/postgres}, creating it on first use and taking over
   * from a server that a killed process left running.
   *
   * @throws IOException if a live process uses the directory, or the server does not start
   */
  public static EmbeddedPostgres start(Path dataDirectory) throws IOException {
    Path home = Files.createDirectories(dataDirectory.resolve("postgres"));
    Files.setPosixFilePermissions(home, PosixFilePermissions.fromString("rwx------"));
    // The operating system drops this lock when its holder dies, however it dies.
    FileChannel lock =
        FileChannel.open(home.resolve("lock"), StandardOpenOption.CREATE, StandardOpenOption.WRITE);
    try {
      if (lock.tryLock() == null) {
        throw new IOException(
            "another opledger is using it; stop that one, choose another --data-dir, or let both"
                + " share a database with --db");
      }
      PostgresCluster cluster = new PostgresCluster(BundledBinaries.unpack(home), home);
      cluster.createIfMissing();
      cluster.stop();
      int port = PostgresCluster.freePort();
      String jdbcUrl =
          "jdbc:postgresql://%s:%s/postgres?user=%s&password=%s"
              .formatted(PostgresCluster.HOST, port, PostgresCluster.USER, cluster.password());
      cluster.start(port);
      return new EmbeddedPostgres(lock, cluster, jdbcUrl);
    } catch (IOException | RuntimeException e) {
      lock.close();
      throw e;
    }
  }

  /** Returns the JDBC URL. It holds the password, so it must not be printed. */
  public String jdbcUrl() {
    return jdbcUrl;
  }

  /** Stops the server and frees the directory. The data stays. */
  @Override
  public void close() throws IOException {
    try (lock) {
      cluster.stop();
    }
  }
}
