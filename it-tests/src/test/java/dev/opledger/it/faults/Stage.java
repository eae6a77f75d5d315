package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.grpc.TestBank;
import dev.opledger.internal.Engine;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.store.Storage;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.jdbc.internal.connection.OwnConnections;
import dev.opledger.jdbc.internal.schema.Schema;
import dev.opledger.jdbc.internal.store.PostgresStore;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Predicate;

/**
 * A database, a relay in front of it, and instances on either side of the relay. Their leases are
 * so long that none of them ever sweeps, so whatever gets settled was settled by its owner, or by
 * {@link #abandon}. Their time limits are long too, unless a test shortens them.
 */
final class Stage implements AutoCloseable {
  static final String BY_KEY = " WHERE key_hash = sha256(convert_to(?, 'UTF8'))";

  private static final Duration PATIENCE = Duration.ofSeconds(50);

  final TestDatabase database;
  final Relay relay;

  private final Connection observer;
  private final Deque<AutoCloseable> opened = new ArrayDeque<>();
  private Storage storage;

  Stage() {
    this(TestDatabase.forStore());
  }

  Stage(TestDatabase database) {
    this.database = closeAtEnd(database);
    this.relay = closeAtEnd(Relay.to(database.port()));
    this.observer = closeAtEnd(Unchecked.get(database::connect));
  }

  /** Starts an instance whose connections all pass the relay. */
  Teller behindRelay() {
    return behindRelay(ledger -> {});
  }

  Teller behindRelay(Consumer<PostgresLedger.Builder> settings) {
    return at(database.atPort(relay.port()).url(), settings);
  }

  /** Starts an instance that the relay's faults do not touch. */
  Teller direct() {
    return at(database.url(), ledger -> {});
  }

  Teller at(String url, Consumer<PostgresLedger.Builder> settings) {
    Consumer<PostgresLedger.Builder> patient =
        ledger ->
            ledger.lease(Duration.ofHours(1)).databaseTimeout(PATIENCE).duplicateWait(PATIENCE);
    return closeAtEnd(
        new Teller(
            TestBank.on(database)
                .ledgerUrl(url)
                .pool(pool -> pool.setJdbcUrl(url))
                .ledger(patient.andThen(settings))));
  }

  /** Loses every request of a kind, until the returned action is run. */
  Runnable loseEvery(Kind kind) {
    AtomicBoolean losing = new AtomicBoolean(true);
    loseNext(trip -> losing.get() && trip.kind() == kind);
    return closeAtEnd(new Outage(losing))::close;
  }

  private record Outage(AtomicBoolean losing) implements AutoCloseable {
    @Override
    public void close() {
      losing.set(false);
    }
  }

  private void loseNext(Predicate<Trip> wanted) {
    var unused = relay.cutNext(wanted, Fault.REQUEST_LOST).hit().thenRun(() -> loseNext(wanted));
  }

  /** Moves a running attempt's deadline into the past. Its owner does not notice. */
  void expire(String key) {
    database.execute(
        "UPDATE opledger.operation SET deadline = now() - interval '2 hours'" + BY_KEY, key);
  }

  /** Has the sweep take a running attempt from its owner, and returns what it left. */
  Operation abandon(String key) {
    expire(key);
    List<Operation> swept = storage().housekeeping().sweep(100);
    assertThat(swept).hasSize(1);
    return swept.get(0);
  }

  /** Writes the finding that an unknown attempt had no effect, and returns whether it matched. */
  boolean findNotApplied(Operation unknown) {
    return storage().inspection().settle(unknown, null, "", "not in the provider's log", "olga");
  }

  /** The store's own statements, with no engine that would run them unasked. */
  Storage storage() {
    if (storage == null) {
      Settings settings = Engine.of(direct().bank.ledger()).settings();
      Schema schema = new Schema("opledger");
      storage =
          closeAtEnd(
                  new PostgresStore(
                      OwnConnections.from(
                          database.url(), new Properties(), null, settings.databaseTimeout()),
                      schema,
                      false,
                      null,
                      settings,
                      new Workers()))
              .storage();
      storage.housekeeping().renewLease();
    }
    return storage;
  }

  /** The state of a key's operation, or "none". */
  String state(String key) {
    return query("SELECT state FROM opledger.operation" + BY_KEY, key).stream()
        .findFirst()
        .orElse("none");
  }

  /** The receipts of a key's committed debits and of the payouts that these instances made. */
  List<String> effects(String key, Teller... tellers) {
    List<String> receipts = query("SELECT id FROM debit WHERE memo = ?", key);
    for (Teller teller : tellers) {
      receipts.addAll(teller.payouts(key));
    }
    return receipts;
  }

  /** Returns a query's first column. Unlike {@link TestDatabase}, it keeps its connection. */
  List<String> query(String sql, String... parameters) {
    return Unchecked.get(
        () -> {
          try (PreparedStatement statement = observer.prepareStatement(sql)) {
            for (int i = 0; i < parameters.length; i++) {
              statement.setString(i + 1, parameters[i]);
            }
            List<String> values = new ArrayList<>();
            ResultSet rows = statement.executeQuery();
            while (rows.next()) {
              values.add(rows.getString(1));
            }
            return values;
          }
        });
  }

  <T extends AutoCloseable> T closeAtEnd(T resource) {
    opened.push(resource);
    return resource;
  }

  @Override
  public void close() {
    // A test that failed may have left a request held, which an instance would wait for.
    relay.heal();
    relay.dropConnections();
    opened.forEach(resource -> Unchecked.run(resource::close));
  }
}
