package dev.opledger.it.faults;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Handled;
import dev.opledger.it.faults.Teller.Told;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.eclipse.jetty.client.CompletableResponseListener;
import org.eclipse.jetty.client.ContentResponse;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.client.StringRequestContent;
import org.eclipse.jetty.ee11.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.util.component.LifeCycle;

/**
 * A handler behind the servlet filter, with one path for each effect. Its client is Jetty's, which
 * never sends a request again by itself.
 */
final class HttpBank implements AutoCloseable {
  interface Handler {
    Handled handle(Effect effect, String key) throws Exception;
  }

  private final Server server =
      new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
  private final HttpClient client = new HttpClient();

  HttpBank(Ledger ledger, Handler handler) {
    ServletContextHandler context = new ServletContextHandler();
    context.addFilter(
        IdempotencyFilter.builder(ledger, "bank", HttpCallerResolver.singleCaller())
            .transactional("POST /" + Effect.TRANSACTIONAL)
            .build(),
        "/*",
        EnumSet.of(DispatcherType.REQUEST));
    for (Effect effect : Effect.values()) {
      context.addServlet(servlet(effect, handler), "/" + effect);
    }
    server.setHandler(context);
    LifeCycle.start(server);
    LifeCycle.start(client);
  }

  private static HttpServlet servlet(Effect effect, Handler handler) {
    return new HttpServlet() {
      private static final long serialVersionUID = 1;

      @Override
      protected void doPost(HttpServletRequest request, HttpServletResponse response)
          throws IOException {
        String key = new String(request.getInputStream().readAllBytes(), UTF_8);
        Handled handled = Unchecked.get(() -> handler.handle(effect, key));
        response.setStatus(handled.ends().httpStatus);
        if (handled.ends() == Ends.APPLIED) {
          response.getWriter().print(handled.receipt());
        }
      }
    };
  }

  /** The request's body is its key. */
  CompletableFuture<Told> send(Effect effect, String key) {
    Request request =
        client
            .POST(server.getURI().resolve("/" + effect))
            .headers(headers -> headers.put("Idempotency-Key", key))
            .body(new StringRequestContent(key))
            .timeout(2, TimeUnit.MINUTES);
    return new CompletableResponseListener(request).send().thenApply(HttpBank::told);
  }

  private static Told told(ContentResponse response) {
    String reason = response.getHeaders().get("Opledger-Reason");
    String own =
        Stream.of(Ends.values())
            .filter(ends -> ends.httpStatus == response.getStatus())
            .map(Ends::verdict)
            .findFirst()
            .orElse("HTTP " + response.getStatus());
    return new Told(
        reason == null ? own : reason,
        response.getStatus() == Ends.APPLIED.httpStatus ? response.getContentAsString() : null,
        response.getHeaders().contains("Idempotent-Replayed", "true"));
  }

  @Override
  public void close() {
    LifeCycle.stop(client);
    LifeCycle.stop(server);
  }
}
