package dev.opledger.harness.bench;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.jdbc.PostgresLedger;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import javax.sql.DataSource;
import org.eclipse.jetty.ee11.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.util.component.LifeCycle;

/** Two Jetty servers with default settings, whose one servlet makes the teller's transfer. */
final class HttpContenders {
  private static final String ROUTE = "POST " + TransferJson.PATH;

  /** Returns the response's body. */
  private interface Handler {
    byte[] handle(HttpServletRequest request, byte[] body) throws SQLException;
  }

  private HttpContenders() {}

  static Contender filter(Contender.Site site) {
    HikariDataSource pool = site.pool(Contender.LEDGER_CONNECTIONS);
    PostgresLedger ledger = PostgresLedger.builder(site.url()).transactions(pool).start();
    DataSource transactional = ledger.transactionalDataSource();
    ServletContextHandler context =
        contextOf(
            (request, body) -> {
              try (Connection connection = transactional.getConnection()) {
                return transfer(site, connection, body);
              }
            });
    context.addFilter(
        IdempotencyFilter.builder(ledger, "bank", HttpCallerResolver.singleCaller())
            .transactional(ROUTE)
            .build(),
        "/*",
        EnumSet.of(DispatcherType.REQUEST));
    return serving(context, ledger, pool);
  }

  /**
   * As in {@link Textbook}, the claim commits by itself and the outcome with the transfer. It
   * hashes the body's bytes, and stores the response's.
   */
  static Contender textbook(Contender.Site site) {
    site.database().execute(Textbook.DDL);
    HikariDataSource pool = site.pool(0);
    Handler handler =
        (request, body) -> {
          Textbook.Entry entry =
              new Textbook.Entry(request.getHeader(Call.KEY_HEADER.name()), ROUTE, body);
          try (Connection connection = pool.getConnection()) {
            if (!entry.claim(connection)) {
              return entry.storedResponse(connection);
            }
            connection.setAutoCommit(false);
            byte[] response = transfer(site, connection, body);
            entry.complete(connection, response);
            connection.commit();
            return response;
          }
        };
    return serving(contextOf(handler), pool);
  }

  private static byte[] transfer(Contender.Site site, Connection connection, byte[] body)
      throws SQLException {
    return TransferJson.write(site.teller().transfer(connection, TransferJson.readRequest(body)));
  }

  private static ServletContextHandler contextOf(Handler handler) {
    ServletContextHandler context = new ServletContextHandler();
    context.addServlet(
        new HttpServlet() {
          private static final long serialVersionUID = 1;

          @Override
          protected void doPost(HttpServletRequest request, HttpServletResponse response)
              throws IOException {
            byte[] body = request.getInputStream().readNBytes(request.getContentLength());
            byte[] answer = Unchecked.get(() -> handler.handle(request, body));
            response.setContentType(TransferJson.MEDIA_TYPE);
            response.setContentLength(answer.length);
            response.getOutputStream().write(answer);
          }
        },
        TransferJson.PATH);
    return context;
  }

  private static Contender serving(ServletContextHandler context, AutoCloseable... owned) {
    Server server = new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
    server.setHandler(context);
    LifeCycle.start(server);
    List<AutoCloseable> all = new ArrayList<>(List.of(owned));
    all.add(0, server::stop);
    int port = server.getURI().getPort();
    return new Contender(port, new HttpTransport(port), all);
  }
}
