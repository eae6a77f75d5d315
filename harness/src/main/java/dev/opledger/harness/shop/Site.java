package dev.opledger.harness.shop;

import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;

/**
 * Everything that runs: a database, the shop, and two proxies. One proxy calls the shop directly,
 * and so sees its connections break and its GOAWAYs. The other calls it through the {@link Mesh}.
 */
final class Site implements AutoCloseable {
  /** The shop's role. In the ledger it has the two rights that the manual gives it. */
  static final String ROLE = "shop";

  final TestCluster cluster = TestCluster.create();
  final TestDatabase database = cluster.createDatabase();
  final ShopProcess shop;
  final Mesh mesh;
  final List<ProxyProcess> proxies;

  Site(Path example, Path logs, long seed) throws IOException, InterruptedException {
    String password = UUID.randomUUID().toString();
    database.execute("CREATE ROLE %s LOGIN PASSWORD '%s'".formatted(ROLE, password));
    String url =
        "postgres://%s:%s@%s:%d/%s"
            .formatted(ROLE, password, database.host(), database.port(), database.name());
    shop = new ShopProcess(example, url, logs.resolve("shop.log"));
    mesh = new Mesh(shop.port(), seed);
    Path policy = example.resolve("policy.yaml");
    proxies =
        List.of(
            new ProxyProcess(policy, shop.port(), database, logs.resolve("direct-proxy.log")),
            new ProxyProcess(policy, mesh.port(), database, logs.resolve("meshed-proxy.log")));
  }

  void start() throws IOException {
    // Keeps crash recovery short.
    cluster.set("max_wal_size", "64MB");
    database.execute("GRANT CREATE ON SCHEMA public TO " + ROLE);
    shop.start();
    for (ProxyProcess proxy : proxies) {
      proxy.start();
    }
    database.execute("GRANT USAGE ON SCHEMA opledger TO " + ROLE);
    database.execute("GRANT EXECUTE ON FUNCTION opledger.complete(text, bytea) TO " + ROLE);
    database.execute(
        "ALTER TABLE orders ADD written_millis bigint DEFAULT floor(extract(epoch FROM clock_timestamp()) * 1000)");
    Gate.install(database);
  }

  /** The operations that are unknown, or ever were: a trigger records each change to that state. */
  List<String> everUnknown() {
    return database.queryStrings(
        """
        SELECT encode(key_hash, 'hex') FROM opledger.event WHERE state = 'COMPLETION_UNKNOWN'
        UNION
        SELECT encode(key_hash, 'hex') FROM opledger.operation WHERE state = 'COMPLETION_UNKNOWN'
        """);
  }

  @Override
  public void close() throws IOException {
    for (ProxyProcess proxy : proxies) {
      proxy.close();
    }
    mesh.close();
    shop.close();
    cluster.close();
  }
}
