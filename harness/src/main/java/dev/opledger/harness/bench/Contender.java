package dev.opledger.harness.bench;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.BindableService;
import io.grpc.Server;
import io.grpc.ServerServiceDefinition;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.List;
import java.util.function.Function;
import javax.sql.DataSource;

/** One way to serve the teller, on a server of its own with default settings. */
final class Contender implements AutoCloseable {
  /** What {@link PostgresLedger} may open besides the application's pool. */
  static final int LEDGER_CONNECTIONS = 8;

  /**
   * What every contender is given.
   *
   * @param url how it reaches the database
   * @param connections how many it may hold in all
   */
  record Site(TestDatabase database, String url, Teller teller, int connections) {
    Site(TestDatabase database, Teller teller, int connections) {
      this(database, database.url(), teller, connections);
    }

    Site remote() {
      return new Site(database, url + "&" + RemoteSockets.PARAMETER, teller, connections);
    }

    HikariDataSource pool(int spared) {
      return database.pool(
          config -> {
            config.setJdbcUrl(url);
            config.setMaximumPoolSize(connections - spared);
          });
    }
  }

  /** Ends the transaction that holds a transfer. */
  private interface Commit {
    void run(Connection connection, TransferRequest request, TransferResponse response)
        throws SQLException;
  }

  private final int port;
  private final Load load;
  private final List<AutoCloseable> owned;

  Contender(int port, AutoCloseable... owned) {
    this(port, new GrpcTransport(port), List.of(owned));
  }

  Contender(int port, Transport transport, List<AutoCloseable> owned) {
    this.port = port;
    this.load = new Load(transport);
    this.owned = owned;
  }

  private static Contender serving(ServerServiceDefinition service, AutoCloseable... owned) {
    Server server =
        Unchecked.get(
            NettyServerBuilder.forAddress(
                        new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
                    .addService(service)
                    .addService(ProtoReflectionServiceV1.newInstance())
                    .build()
                ::start);
    return new Contender(server.getPort(), server::shutdownNow, () -> closeAll(List.of(owned)));
  }

  static Contender bare(Site site) {
    HikariDataSource pool = site.pool(0);
    Endpoint endpoint =
        committing(site, pool, (connection, request, response) -> connection.commit());
    return serving(endpoint.bindService(), pool);
  }

  /** It cannot replay, but nothing that can does less: one insert, sent together with COMMIT. */
  static Contender floor(Site site) {
    site.database().execute(Textbook.DDL.replace("textbook", "floor"));
    HikariDataSource pool = site.pool(0);
    return serving(
        committing(site, pool, Textbook::insertOutcomeAndCommit).withHeader(Call.KEY_HEADER), pool);
  }

  static Contender textbook(Site site) {
    site.database().execute(Textbook.DDL);
    HikariDataSource pool = site.pool(0);
    Textbook textbook = new Textbook(pool, site.teller());
    return serving(
        new Endpoint(textbook::transfer, textbook::payout).withHeader(Call.KEY_HEADER), pool);
  }

  static Contender dbos(Site site) {
    HikariDataSource pool = site.pool(0);
    DbosTransfers dbos = new DbosTransfers(pool, site.teller());
    return serving(
        new Endpoint(dbos::transfer, Endpoint.unimplemented()).withHeader(Call.KEY_HEADER),
        dbos,
        pool);
  }

  static Contender opledger(Site site, String schema) {
    return ledger(site, schema, Contender.class.getClassLoader());
  }

  /** The release's libraries, in a schema that they create: they may not know today's tables. */
  static Contender release(Site site, Path build) {
    // The driver looks there for the release's socket factory, and new threads inherit it.
    Thread thread = Thread.currentThread();
    ClassLoader own = thread.getContextClassLoader();
    thread.setContextClassLoader(new ReleaseLoader(build));
    try {
      return ledger(site, "released", thread.getContextClassLoader());
    } finally {
      thread.setContextClassLoader(own);
    }
  }

  private static Contender ledger(Site site, String schema, ClassLoader libraries) {
    HikariDataSource pool = site.pool(LEDGER_CONNECTIONS);
    Function<DataSource, BindableService> endpoint =
        transactional ->
            new Endpoint(
                request -> {
                  try (Connection connection = transactional.getConnection()) {
                    return site.teller().transfer(connection, request);
                  }
                },
                site.teller()::payout);
    Object service =
        Unchecked.get(
            () ->
                libraries
                    .loadClass(ProtectedService.class.getName())
                    .getConstructors()[0]
                    .newInstance(site.url(), schema, pool, endpoint));
    return serving(((BindableService) service).bindService(), (AutoCloseable) service, pool);
  }

  /** What the proxy stands in front of. Its transfer completes the proxy's attempt. */
  static Contender upstream(Site site) {
    HikariDataSource pool = site.pool(LEDGER_CONNECTIONS);
    Commit complete =
        (connection, request, response) -> {
          try (PreparedStatement statement =
              connection.prepareStatement("SELECT opledger.complete(?, ?)")) {
            statement.setString(1, Endpoint.HEADER.get());
            statement.setBytes(2, response.toByteArray());
            statement.execute();
          }
          connection.commit();
        };
    return serving(
        committing(site, pool, complete).withHeader(Call.header("opledger-attempt")), pool);
  }

  private static Endpoint committing(Site site, DataSource pool, Commit commit) {
    return new Endpoint(
        request -> {
          try (Connection connection = pool.getConnection()) {
            connection.setAutoCommit(false);
            TransferResponse response = site.teller().transfer(connection, request);
            commit.run(connection, request, response);
            return response;
          }
        },
        site.teller()::payout);
  }

  int port() {
    return port;
  }

  Load load() {
    return load;
  }

  @Override
  public void close() {
    load.close();
    closeAll(owned);
  }

  private static void closeAll(List<AutoCloseable> resources) {
    resources.forEach(resource -> Unchecked.run(resource::close));
  }
}
