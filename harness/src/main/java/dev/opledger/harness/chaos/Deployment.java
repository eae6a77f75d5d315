package dev.opledger.harness.chaos;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.harness.chaos.library.HttpBank;
import dev.opledger.harness.chaos.library.LibraryServer;
import dev.opledger.harness.chaos.spring.SpringServer;
import dev.opledger.server.Main;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/**
 * Everything that runs on one ledger: a demo, two applications on the library, one on the Spring
 * starter, two gRPC proxies, one HTTP proxy, and the provider. A second HTTP proxy would be one
 * more cold JVM for two cores to carry. Races between instances over HTTP are left to the filter,
 * which both applications on the library have.
 */
final class Deployment implements AutoCloseable {
  static final int ACCOUNTS = 1_000;
  static final long OPENING_BALANCE = 1_000_000_000;

  private static final String POLICY = "methods: [{match: '*/Transfer', effect: transactional}]";
  private static final String HTTP_POLICY =
      "methods: [{match: 'POST " + HttpBank.TRANSFERS + "', effect: transactional}]";

  private final Databases databases;
  private final Provider provider;
  private final Node demo;
  private final List<Node> libraries;
  private final Node spring;
  private final List<Node> proxies;
  private final Node httpProxy;

  /** Logs, and the files that the handlers share, go to {@code directory}. */
  Deployment(Databases databases, Path directory) throws IOException {
    this.databases = databases;
    provider = new Provider(new CompletingBank(databases));
    demo = new Node("demo-1", databases, directory, Main.class, "demo");
    libraries =
        Stream.of("library-1", "library-2")
            .map(name -> new Node(name, databases, directory, LibraryServer.class))
            .toList();
    spring = new Node("spring-1", databases, directory, SpringServer.class);
    String[] serve = {
      "serve",
      "--upstream=127.0.0.1:" + provider.port(),
      "--caller=single",
      "--policy=" + Files.writeString(directory.resolve("policy.yaml"), POLICY)
    };
    proxies =
        Stream.of("proxy-1", "proxy-2")
            .map(name -> new Node(name, databases, directory, Main.class, serve))
            .toList();
    httpProxy =
        new Node(
            "httpproxy-1",
            databases,
            directory,
            Main.class,
            "serve",
            "--upstream=http://127.0.0.1:" + provider.httpPort(),
            "--service=provider",
            "--caller=single",
            "--policy=" + Files.writeString(directory.resolve("http-policy.yaml"), HTTP_POLICY));
    for (Node node : nodes()) {
      node.start();
    }
    TestDatabase database = databases.primary();
    database.execute(
        "INSERT INTO bank.account SELECT 'account-' || n, ? FROM generate_series(1, ?) n",
        OPENING_BALANCE,
        ACCOUNTS);
    database.execute(LibraryServer.TABLE);
    // The entries stay on the coordinator of Citus, so that handlers write to both kinds of table.
    database.distribute("bank.account", "name");
    database.distribute("bank.transfer", "id");
    Backends.installPauses(database);
    if (databases.workers().isEmpty()) {
      Backends.installWarnings(database);
    }
  }

  Databases databases() {
    return databases;
  }

  Provider provider() {
    return provider;
  }

  List<Node> nodes() {
    return Stream.of(List.of(demo), libraries, List.of(spring), proxies, List.of(httpProxy))
        .flatMap(List::stream)
        .toList();
  }

  List<Node> serving(Key key) {
    if (key.transport() == Key.Transport.HTTP) {
      return key.route().isProxied() ? List.of(httpProxy) : libraries;
    }
    return serving(key.route());
  }

  /** Over gRPC. */
  List<Node> serving(Key.Route route) {
    return switch (route) {
      case TRANSFER ->
          Stream.of(List.of(demo), libraries, List.of(spring)).flatMap(List::stream).toList();
      case PAYOUT -> Stream.concat(Stream.of(demo), libraries.stream()).toList();
      case COMPLETED, EMPTY_COMPLETION, PROXIED, LARGE_RESPONSE, OVERSIZED_RESPONSE -> proxies;
      case MISBEHAVING, ESCAPING, LATE_SUCCESS, CONSUMED, ORDER -> libraries;
    };
  }

  Node node(String name) {
    return nodes().stream().filter(node -> node.name().equals(name)).findFirst().orElseThrow();
  }

  @Override
  public void close() throws IOException {
    for (Node node : nodes()) {
      node.close();
    }
    provider.close();
  }
}
