package dev.opledger.server.http;

import dev.opledger.http.internal.call.HttpService;
import dev.opledger.http.internal.call.KeyedRequest;
import dev.opledger.http.internal.route.Route;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Problems;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.runtime.HttpLimits;
import dev.opledger.server.startup.Daemons;
import dev.opledger.server.telemetry.AccessLog;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.util.Callback;
import org.jspecify.annotations.Nullable;

/** Admits each request, and has the ledger take it or passes it through. */
final class ProxyHandler extends Handler.Abstract {
  final ProxySettings settings;
  final HttpUpstream upstream;

  /** Apart from the port's, so that a wait for a token's key never holds up an answer. */
  final Executor answerThreads =
      Executors.newFixedThreadPool(
          Math.max(4, Runtime.getRuntime().availableProcessors()), Daemons.named("answer"));

  private final HttpService service;
  private final HttpRoutes routes;
  private final HttpLimits limits;
  private final boolean accessLog;

  ProxyHandler(
      ProxySettings settings,
      HttpService service,
      HttpRoutes routes,
      HttpUpstream upstream,
      boolean accessLog) {
    this.settings = settings;
    this.service = service;
    this.routes = routes;
    this.upstream = upstream;
    this.limits = new HttpLimits(settings.limits().openCalls(), settings.limits().bufferedBytes());
    this.accessLog = accessLog;
  }

  @Override
  public boolean handle(Request request, Response response, Callback callback) {
    ClientSide client = new ClientSide(request, response, callback);
    if (accessLog) {
      logAtEnd(client);
    }
    if (request.getMethod().equalsIgnoreCase("CONNECT")
        || request.getHeaders().contains("Upgrade", "websocket")) {
      client.send(
          Problems.of(501, "The proxy carries no WebSocket or tunnel. Route these past it."));
    } else if (request.getHttpURI().getPathQuery().indexOf('\uFFFD') >= 0) {
      // Jetty has put this in place of the client's bytes.
      client.send(Problems.of(400, "The request was not run: its path or query is not UTF-8."));
    } else if (HttpReconciler.isReachedBy(client.head)) {
      client.send(Problems.of(404, "Only the proxy may call this path."));
    } else {
      admit(client);
    }
    return true;
  }

  private void admit(ClientSide client) {
    RequestHead head = client.head;
    Route route = routes.of(head.verb(), head.path());
    boolean keyed = !route.letsThrough(head.verb(), head.headers().get(HeaderMap.KEY) != null);
    HttpLimits.Place place =
        limits.enter(new Limited(client, keyed), route.name(), keyed, head.headers().bytes());
    if (place == null) {
      return;
    }
    Future<?> unused = client.ended.thenRun(place::leave);
    if (keyed) {
      KeyedRequest request =
          new KeyedRequest(service, route, head, () -> settings.callers().nameOf(client));
      new KeyedForward(this, client, place, request).start();
    } else if (place.tryCommitToRun()) {
      passThrough(client, client.hasBody() ? client.request : null);
    }
  }

  void passThrough(ClientSide client, Content.@Nullable Source body) {
    client.addForwardingHeaders();
    Sending.start(
        upstream,
        client.head,
        body,
        /* timeout= */ null,
        new Sending.Listener() {
          @Override
          public void onResponse(int status, HeaderMap headers, Content.Source content) {
            client.relay(status, headers, content);
          }

          @Override
          public void onNoResponse(boolean mayHaveLeft, String why) {
            client.send(Problems.of(502, "opledger: " + why + "."));
          }
        });
  }

  private void logAtEnd(ClientSide client) {
    long startNanos = System.nanoTime();
    String trace = KeyedRequest.traceId(client.head.headers());
    Future<?> unused =
        client.ended.thenRun(
            () -> {
              HeaderMap sent = client.responseHeaders();
              AccessLog.write(
                  service.method(),
                  Integer.toString(client.status()),
                  KeyedRequest.resultOf(sent),
                  sent.get(HeaderMap.OPERATION_ID),
                  trace,
                  startNanos);
            });
  }

  private final class Limited implements HttpLimits.Client {
    private final ClientSide client;
    private final boolean keyed;

    Limited(ClientSide client, boolean keyed) {
      this.client = client;
      this.keyed = keyed;
    }

    @Override
    public void refuse(String why) {
      client.send(keyed ? service.overloaded(why) : Problems.of(503, "opledger: " + why + "."));
    }

    @Override
    public void cutOff() {
      client.cutOff();
    }

    /** A request that names no caller counts against the host that it came from. */
    @Override
    public Object caller() {
      return settings
          .callers()
          .nameOf(client)
          .orElseGet(() -> Request.getRemoteAddr(client.request));
    }
  }
}
