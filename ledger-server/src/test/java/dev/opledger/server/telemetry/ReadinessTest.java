package dev.opledger.server.telemetry;

import static dev.opledger.fixtures.Exchange.keyed;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.proxy.Calls;
import dev.opledger.server.proxy.TestUpstream;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Channel;
import io.grpc.StatusRuntimeException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Readiness tells of what calls need, and of nothing else. */
@Tag(Slow.TAG)
class ReadinessTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();
  @AutoClose private final TestUpstream upstream = new TestUpstream().start();

  @Test
  void databaseCanBeLeftOut() throws Exception {
    try (Relay relay = Relay.to(database.port());
        ServerProcess proxy =
            Calls.proxy(
                    database.atPort(relay.port()),
                    upstream.address(),
                    "--metrics-listen=127.0.0.1:0",
                    "--lease=2s")
                .start()) {
      int port = proxy.metricsPort();
      relay.blackHole();
      Waiting.until(() -> Page.get(port, "/readyz").status() == 503);

      assertThat(Page.get(port, "/readyz?exclude=database").status()).isEqualTo(200);
      assertThat(Page.get(port, "/readyz?exclude=databse").status()).isEqualTo(400);

      upstream.stop();
      Waiting.until(() -> Page.get(port, "/readyz?exclude=database").status() == 503);
    }
  }

  /** A row policy stands in for a large table: it slows each reading of the one stored row. */
  @Test
  void slowSearchesStarveNeitherTheProbeNorThePurge() throws Exception {
    String role = database.name() + "_app";
    database.execute(PostgresLedger.ddl("opledger"));
    database.execute(
        """
        CREATE ROLE %1$s LOGIN PASSWORD '%1$s';
        GRANT USAGE ON SCHEMA opledger TO %1$s; GRANT ALL ON ALL TABLES IN SCHEMA opledger TO %1$s;
        ALTER TABLE opledger.operation ENABLE ROW LEVEL SECURITY;
        CREATE POLICY slow ON opledger.operation
          USING (current_query() NOT LIKE '%%pages%%' OR pg_sleep(0.9) IS NOT NULL)
        """
            .formatted(role));
    ExecutorService operators = Executors.newCachedThreadPool();
    try (ServerProcess proxy =
        Calls.proxy(
                database.as(role),
                upstream.address(),
                "--metrics-listen=127.0.0.1:0",
                "--db-timeout=1s")
            .start()) {
      Channel channel = proxy.channel();
      Waiting.until(
          () ->
              Exchange.send(channel, Calls.method("a.B/C"), keyed("k"), new byte[0])
                  .join()
                  .status()
                  .isOk());
      var admin = OperationsGrpc.newBlockingStub(proxy.adminChannel());
      AtomicInteger searches = new AtomicInteger();
      for (int i = 0; i < 6; i++) {
        operators.execute(
            () -> {
              while (!operators.isShutdown()) {
                try {
                  admin.listOperations(ListOperationsRequest.getDefaultInstance());
                } catch (StatusRuntimeException e) {
                  // A search that gets no turn in time is refused.
                }
                searches.incrementAndGet();
              }
            });
      }
      Waiting.until(() -> database.sessions("wait_event = 'PgSleep'") > 0);
      database.execute("INSERT INTO opledger.lease VALUES (1, now() - interval '1 day')");

      Waiting.until(
          () -> {
            assertThat(Page.get(proxy.metricsPort(), "/readyz").status()).isEqualTo(200);
            return searches.get() > 36;
          });
      assertThat(database.queryLong("SELECT count(*) FROM opledger.lease WHERE instance = 1"))
          .isZero();
    } finally {
      operators.shutdownNow();
    }
  }
}
