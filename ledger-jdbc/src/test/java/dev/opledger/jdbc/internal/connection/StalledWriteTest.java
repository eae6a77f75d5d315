package dev.opledger.jdbc.internal.connection;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** One TLS connection goes silent while an outcome too large for its buffers is being written. */
@Tag(Slow.TAG)
class StalledWriteTest {
  private static final int RESPONSE_BYTES = 8 << 20;
  private static final int STALL_AFTER_BYTES = 256 << 10;

  @AutoClose private final TestCluster cluster = TestCluster.create();
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final List<Socket> sockets = new CopyOnWriteArrayList<>();
  private final AtomicReference<Socket> stalled = new AtomicReference<>();

  @AfterEach
  void hangUp() throws IOException {
    for (Socket socket : sockets) {
      socket.close();
    }
    threads.shutdownNow();
  }

  @Test
  void itsOutcomeAndLaterOnesAreStoredOverAnotherConnection(@TempDir Path directory)
      throws IOException {
    TestDatabase database = cluster.createDatabase();
    cluster.serveTls(TestCertificate.create(directory, "database"));
    try (ServerSocket link = listen();
        PostgresLedger ledger =
            PostgresLedger.builder(database.atPort(link.getLocalPort()).url() + "&sslmode=require")
                .databaseTimeout(Duration.ofSeconds(3))
                .timeout(Duration.ofSeconds(20))
                .maxStoredResponseBytes(RESPONSE_BYTES)
                .start()) {
      ledger.runOnce(command("large"), attempt -> new byte[RESPONSE_BYTES]);
      ledger.runOnce(command("small"), attempt -> new byte[1]);

      assertThat(stalled.get()).isNotNull();
      String stored = "SELECT count(*) FROM opledger.operation WHERE state = 'COMMITTED'";
      Waiting.until(() -> database.queryLong(stored) == 2);
    }
  }

  private static Command command(String key) {
    return Command.of(Effect.EXTERNAL, "alice", "a.B/C", key, new byte[0]);
  }

  /** The server writes the files, so that it owns them. */
  private ServerSocket listen() throws IOException {
    ServerSocket link = new ServerSocket(0, 16, InetAddress.getLoopbackAddress());
    threads.execute(() -> accept(link));
    return link;
  }

  private void accept(ServerSocket link) {
    try {
      while (true) {
        Socket client = link.accept();
        Socket server = new Socket(InetAddress.getLoopbackAddress(), cluster.port());
        sockets.addAll(List.of(client, server));
        threads.execute(() -> carry(client, server));
        threads.execute(() -> carry(server, client));
      }
    } catch (IOException closed) {
      // The test is over.
    }
  }

  private void carry(Socket from, Socket to) {
    byte[] buffer = new byte[16 << 10];
    long carried = 0;
    try {
      from.setReceiveBufferSize(64 << 10);
      while (carried < STALL_AFTER_BYTES || !stalled.compareAndSet(null, from)) {
        int count = from.getInputStream().read(buffer);
        // The server gives up on the stalled session, and passing that on would end the write.
        if (to.equals(stalled.get())) {
          return;
        }
        if (count < 0) {
          to.close();
          return;
        }
        to.getOutputStream().write(buffer, 0, count);
        carried += count;
      }
    } catch (IOException closed) {
      // The other direction ends by itself.
    }
  }
}
