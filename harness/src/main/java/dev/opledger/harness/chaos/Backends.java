package dev.opledger.harness.chaos;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;

/**
 * Takes aim at the primary's sessions. A transfer's request can ask for a {@link Pause}, and its
 * session then shows the pause and the key in {@code application_name}. Not thread-safe.
 */
final class Backends implements AutoCloseable {
  /** The label of a transfer that names its pause. */
  static final String PAUSE_LABEL = "pause";

  static final long POLL_MILLIS = 15;
  static final long AIM_NANOS = TimeUnit.SECONDS.toNanos(2);

  enum Pause {
    /** The handler holds its locks, and has not sent COMMIT. */
    IN_HANDLER,
    /** Inside COMMIT. Ending the session now rolls it back; cutting its connection does not. */
    BEFORE_COMMIT_RECORD,
    /** Inside COMMIT, and too late to roll back. */
    AFTER_COMMIT_RECORD
  }

  /** A session of a node. Its key is empty unless it is in a pause. */
  record Backend(int pid, String node, String key) {}

  private static final String SESSIONS =
      "SELECT pid || ' ' || application_name FROM pg_stat_activity"
          + " WHERE application_name LIKE ? ORDER BY query_start DESC NULLS LAST";

  /** A worker's session is named with a number whose last ten digits are its coordinator's pid. */
  private static final long PIDS_FOR_EACH_SERVER = 10_000_000_000L;

  private final Databases databases;
  private final Map<Integer, Connection> connections = new HashMap<>();

  Backends(Databases databases) {
    this.databases = databases;
  }

  static void installPauses(TestDatabase database) {
    database.execute(
        """
        SET citus.enable_unsafe_triggers = on;
        SET citus.multi_shard_modify_mode = sequential;
        CREATE FUNCTION bank.pause() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
          PERFORM set_config('application_name',
            concat_ws(' ', current_setting('application_name'), NEW.labels ->> 'pause', NEW.memo),
            true);
          IF NEW.labels ->> 'pause' = 'AFTER_COMMIT_RECORD' THEN
            PERFORM set_config('commit_delay', '50000', true),
              set_config('commit_siblings', '0', true);
          ELSE
            PERFORM pg_sleep(0.25);
          END IF;
          RETURN NULL;
        END
        $$;
        CREATE TRIGGER in_handler AFTER INSERT ON bank.transfer FOR EACH ROW
          WHEN (NEW.labels ->> 'pause' = 'IN_HANDLER') EXECUTE FUNCTION bank.pause();
        CREATE CONSTRAINT TRIGGER in_commit AFTER INSERT ON bank.transfer
          DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
          WHEN (NEW.labels ->> 'pause' <> 'IN_HANDLER') EXECUTE FUNCTION bank.pause();
        """);
  }

  /**
   * From now on every write of the ledger and of the handlers draws a warning, and so does its
   * commit. It has the words and the code of the one about a standby, which must still count.
   */
  static void installWarnings(TestDatabase database) {
    database.execute(
        """
        CREATE FUNCTION bank.warn() RETURNS trigger LANGUAGE plpgsql
        SET log_min_messages = error AS $$
        BEGIN
          RAISE WARNING 'canceling wait for synchronous replication due to user request';
          RETURN NULL;
        END
        $$
        """);
    for (String table :
        List.of(
            "opledger.operation",
            "opledger.lease",
            "opledger.flush_marker",
            "bank.transfer",
            "bank.entry")) {
      database.execute(
          """
          CREATE TRIGGER warn_in_statement AFTER INSERT OR UPDATE OR DELETE ON %1$s
            FOR EACH STATEMENT EXECUTE FUNCTION bank.warn();
          CREATE CONSTRAINT TRIGGER warn_in_commit AFTER INSERT OR UPDATE ON %1$s
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION bank.warn();
          """
              .formatted(table));
    }
  }

  /** Waits a short while for a session to be in this pause. */
  Optional<Backend> awaitOneIn(Pause pause) throws InterruptedException {
    long end = System.nanoTime() + AIM_NANOS;
    List<Backend> found = List.of();
    while (found.isEmpty() && end - System.nanoTime() > 0) {
      Thread.sleep(POLL_MILLIS);
      String pattern = "% " + pause + " %";
      found = databases.workers().isEmpty() ? named(pattern) : pausedOnWorkers(pattern);
    }
    return found.stream().findFirst();
  }

  /** The coordinator's sessions whose work on a worker has this name. */
  private List<Backend> pausedOnWorkers(String pattern) {
    List<Backend> found = new ArrayList<>();
    for (TestDatabase worker : databases.workers()) {
      for (String line : query(worker, SESSIONS, pattern)) {
        String[] word = line.split(" ", -1);
        long pid = Long.parseLong(word[2].substring("gpid=".length())) % PIDS_FOR_EACH_SERVER;
        all().stream()
            .filter(backend -> backend.pid() == pid)
            .forEach(backend -> found.add(new Backend(backend.pid(), backend.node(), word[4])));
      }
    }
    return found;
  }

  /** The sessions of all nodes, the latest to be used first. */
  List<Backend> all() {
    return named("%-_%").stream().filter(backend -> backend.node().matches("[a-z]+-\\d")).toList();
  }

  /** Whether the session was there to be ended. */
  boolean terminate(Backend backend) {
    return query(databases.primary(), "SELECT pg_terminate_backend(?)::text", backend.pid())
        .contains("true");
  }

  private List<Backend> named(String pattern) {
    return query(databases.primary(), SESSIONS, pattern).stream()
        .map(line -> line.split(" ", -1))
        .map(
            word -> new Backend(Integer.parseInt(word[0]), word[1], word.length > 3 ? word[3] : ""))
        .toList();
  }

  /** Finds nothing while the database is down, and follows the primary when it moves. */
  private List<String> query(TestDatabase server, String sql, Object parameter) {
    try {
      Connection connection = connections.get(server.port());
      if (connection == null) {
        connection = server.connect();
        connections.put(server.port(), connection);
      }
      try (PreparedStatement statement = connection.prepareStatement(sql)) {
        statement.setObject(1, parameter);
        List<String> values = new ArrayList<>();
        for (ResultSet row = statement.executeQuery(); row.next(); ) {
          values.add(row.getString(1));
        }
        return values;
      }
    } catch (SQLException down) {
      close();
      return List.of();
    }
  }

  @Override
  public void close() {
    connections.values().forEach(connection -> Unchecked.run(connection::close));
    connections.clear();
  }
}
