package dev.opledger.harness.shop;

import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.server.Main;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;

/**
 * The Python, Node or Django example behind two proxies. One proxy calls the shop directly, and so
 * sees its connections break or close. The other calls it through the {@link Mesh}.
 */
record ProxiedShop(ServerSlot server, Mesh mesh, List<ServerSlot> proxies) {
  /** The shop's role. In the ledger it has the two rights that the manual gives it. */
  static final String ROLE = "shop";

  static ProxiedShop start(Site site, Protocol protocol, Path example, long seed)
      throws IOException, InterruptedException {
    ServerSlot server = startShop(site, example);
    Mesh mesh = site.own(protocol.startMesh(server, seed));
    List<ServerSlot> proxies =
        List.of(
            startProxy(site, "direct-proxy", example, protocol.upstreamFlags(server.port())),
            startProxy(site, "meshed-proxy", example, protocol.upstreamFlags(mesh.port())));
    site.database.execute("GRANT USAGE ON SCHEMA opledger TO " + ROLE);
    site.database.execute(
        "GRANT EXECUTE ON FUNCTION " + protocol.completionFunction() + " TO " + ROLE);
    site.watchOrders(
        "orders",
        "customer AS key, quantity || ' ' || item AS goods, total_cents AS detail, NULL AS charge");
    Gate.install(site.database);
    return new ProxiedShop(server, mesh, proxies);
  }

  private static ServerSlot startShop(Site site, Path example)
      throws IOException, InterruptedException {
    ProcessBuilder install = new ProcessBuilder(example.resolve("install").toString());
    if (install.inheritIO().start().waitFor() != 0) {
      throw new IllegalStateException("Could not install what " + example + " needs");
    }
    TestDatabase database = site.database;
    String password = UUID.randomUUID().toString();
    database.execute("CREATE ROLE %s LOGIN PASSWORD '%s'".formatted(ROLE, password));
    database.execute("GRANT CREATE ON SCHEMA public TO " + ROLE);
    String url =
        "postgres://%s:%s@%s:%s/%s"
            .formatted(ROLE, password, database.host(), database.port(), database.name());
    int port = Ports.lasting();
    ProcessBuilder command = new ProcessBuilder(example.resolve("start").toString());
    command.environment().put("DATABASE_URL", url);
    command.environment().put("SHOP_LISTEN", "127.0.0.1:" + port);
    return site.start("shop", command, port, "is ready");
  }

  private static ServerSlot startProxy(
      Site site, String name, Path example, List<String> upstreamFlags) throws IOException {
    int port = Ports.lasting();
    ProcessBuilder command =
        ServerSlot.java(
            "-Xmx256m",
            "-cp",
            System.getProperty("java.class.path"),
            Main.class.getName(),
            "serve",
            "--listen=127.0.0.1:" + port,
            "--admin-listen=127.0.0.1:0",
            "--policy=" + example.resolve("policy.yaml"),
            "--caller=single",
            "--db=" + site.database.url(),
            "--lease=2s",
            "--timeout=8s",
            "--db-timeout=2s",
            "--wait=500ms");
    command.command().addAll(upstreamFlags);
    return site.start(name, command, port, "opledger is ready");
  }
}
