package dev.opledger.harness.shop;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toMap;

import com.google.protobuf.ByteString;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.harness.shop.Audit.Order;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** The database of a shop and its ledger. It also owns all else that a run starts. */
final class Site implements AutoCloseable {
  final TestCluster cluster = TestCluster.create();
  final TestDatabase database = cluster.createDatabase();

  /** It has no pool, since the faults end connections. */
  private final JdbcClient reader = JdbcClient.create(new DriverManagerDataSource(database.url()));

  private final Deque<AutoCloseable> owned = new ArrayDeque<>(List.of(cluster));
  private final Path logs;

  Site(Path logs) {
    this.logs = logs;
    // Keeps crash recovery short.
    cluster.set("max_wal_size", "64MB");
    cluster.cheapenLogins();
  }

  /** Has a resource closed with the site, the newest first. */
  <T extends AutoCloseable> T own(T resource) {
    owned.push(resource);
    return resource;
  }

  /** Starts a server, whose output goes to {@code NAME.log}. */
  ServerSlot start(String name, ProcessBuilder command, int port, String readyText)
      throws IOException {
    ServerSlot server = own(new ServerSlot(command, port, readyText, logs.resolve(name + ".log")));
    server.start();
    return server;
  }

  /**
   * Has a shop's table note when each order is written, and gives it the view that {@link #orders}
   * reads.
   *
   * @param columns expressions for the view's {@code key}, {@code goods}, {@code detail} and {@code
   *     charge}, which are parts of an {@link Order}
   */
  void watchOrders(String table, String columns) {
    database.execute(
        """
        ALTER TABLE %1$s ADD written_millis bigint
          DEFAULT floor(extract(epoch FROM clock_timestamp()) * 1000);
        CREATE VIEW public.audited_order AS SELECT id, written_millis, %2$s FROM %1$s
        """
            .formatted(table, columns));
  }

  /** The shop's orders, by key. */
  Map<String, List<Order>> orders() {
    return reader
        .sql("SELECT * FROM public.audited_order ORDER BY id")
        .query(
            (row, number) ->
                new Order(
                    row.getString("key"),
                    row.getString("goods"),
                    row.getLong("written_millis"),
                    new Receipt(row.getLong("id"), row.getString("detail")),
                    row.getString("charge")))
        .list()
        .stream()
        .collect(groupingBy(Order::key));
  }

  /** The receipts that the ledger would replay, by {@link Purchase#keyHash}. */
  Map<String, Receipt> storedReceipts(Protocol protocol) {
    return reader
        .sql(
            """
            SELECT encode(key_hash, 'hex'), outcome FROM opledger.operation
            WHERE state = 'COMMITTED' AND method = ?
            """)
        .param(protocol.method())
        .query(
            (row, number) ->
                Map.entry(
                    row.getString(1), protocol.storedReceipt(ByteString.copyFrom(row.getBytes(2)))))
        .list()
        .stream()
        .collect(toMap(Map.Entry::getKey, Map.Entry::getValue));
  }

  /** The states of a purchase's operation and of its step, for the methods like a pattern. */
  List<String> states(Purchase purchase, String methodPattern) {
    return database.queryStrings(
        "SELECT state FROM opledger.operation WHERE key_hash = decode(?, 'hex') AND method LIKE ?",
        purchase.keyHash(),
        methodPattern);
  }

  /** The key hashes that are unknown, or ever were: a trigger records each change to that state. */
  List<String> everUnknown() {
    return database.queryStrings(
        """
        SELECT encode(key_hash, 'hex') FROM opledger.event WHERE state = 'COMPLETION_UNKNOWN'
        UNION
        SELECT encode(key_hash, 'hex') FROM opledger.operation WHERE state = 'COMPLETION_UNKNOWN'
        """);
  }

  @Override
  public void close() {
    owned.forEach(resource -> Unchecked.run(resource::close));
  }
}
