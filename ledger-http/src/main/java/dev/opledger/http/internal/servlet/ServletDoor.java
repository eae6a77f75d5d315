package dev.opledger.http.internal.servlet;

import dev.opledger.Effect;
import dev.opledger.http.ExceptionMapper;
import dev.opledger.http.Exchange;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.internal.call.HttpService;
import dev.opledger.http.internal.call.KeyedRequest;
import dev.opledger.http.internal.call.RefusedException;
import dev.opledger.http.internal.route.PathReadings;
import dev.opledger.http.internal.route.Route;
import dev.opledger.http.internal.route.RoutePattern;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.RequestHead;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Says of each request that reaches the filter whether the ledger takes it. Thread-safe. */
public final class ServletDoor {
  /** Has the request's {@link ServletExchange}, or a mark that it passes through. */
  private static final String ATTRIBUTE = ServletDoor.class.getName();

  final HttpCallerResolver callers;
  final ExceptionMapper exceptions;
  private final HttpService service;
  private final Map<RoutePattern, Route> routes;
  private final Route standard;
  private final int maxRequestBytes;

  /** The first of the routes that matches applies. */
  public ServletDoor(
      HttpService service,
      HttpCallerResolver callers,
      ExceptionMapper exceptions,
      Map<RoutePattern, Route> routes,
      Route standard,
      int maxRequestBytes) {
    this.service = service;
    this.callers = callers;
    this.exceptions = exceptions;
    this.routes = routes;
    this.standard = standard;
    this.maxRequestBytes = maxRequestBytes;
  }

  /** Returns nothing if it has answered the request. */
  public Optional<Exchange> open(HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    DispatcherType dispatch = request.getDispatcherType();
    Object earlier = request.getAttribute(ATTRIBUTE);
    if (earlier instanceof ServletExchange keyed
        && dispatch == DispatcherType.ASYNC
        && keyed.awaitsDispatchTo(this)) {
      return Optional.of(keyed.resumed(request, response));
    }
    if (RoutePattern.passesThrough(request.getMethod()) && earlier == null) {
      return passing(HeadRequest.withoutLedgerHeaders(request), response);
    }
    if (dispatch == DispatcherType.ERROR || dispatch == DispatcherType.INCLUDE || equals(earlier)) {
      return passing(request, response);
    }
    Route route = routeOf(request);
    if (earlier instanceof ServletExchange keyed && keyed.isRunning()) {
      if (route.policy().effect() == Effect.TRANSACTIONAL
          && keyed.effect() != Effect.TRANSACTIONAL) {
        throw new IllegalStateException(
            "A TRANSACTIONAL route was reached inside an EXTERNAL attempt. Protect each request in one place: skip this route in the outer filter.");
      }
      return passing(request, response);
    }
    if (route.letsThrough(request.getMethod(), request.getHeader(HeaderMap.KEY) != null)) {
      return passing(HeadRequest.withoutLedgerHeaders(request), response);
    }
    RequestHead head = HeadRequest.headOf(request);
    KeyedRequest keyed = new KeyedRequest(service, route, head, () -> callers.resolve(request));
    try {
      keyed.begin();
      RequestBody body = RequestBody.read(request, keyed, maxRequestBytes);
      if (!keyed.read(body.summary())) {
        request.setAttribute(ATTRIBUTE, this);
        return passing(new BufferedRequest(request, head, body.unread()), response);
      }
      ServletExchange exchange = new ServletExchange(this, keyed, body, request, response);
      request.setAttribute(ATTRIBUTE, exchange);
      return Optional.of(exchange);
    } catch (RefusedException e) {
      new ClientResponse(response).send(e.reply(), List.of());
      return Optional.empty();
    }
  }

  /** A pattern may have the application's context path before it, or not. */
  private Route routeOf(HttpServletRequest request) {
    if (routes.isEmpty()) {
      return standard;
    }
    String verb = request.getMethod();
    int context = PathReadings.of(request.getContextPath()).get(0).size();
    return Route.strictest(
        request.getRequestURI(),
        path -> {
          List<String> within = path.subList(Math.min(context, path.size()), path.size());
          for (Map.Entry<RoutePattern, Route> route : routes.entrySet()) {
            if (route.getKey().matches(verb, within) || route.getKey().matches(verb, path)) {
              return route.getValue();
            }
          }
          return standard;
        });
  }

  private static Optional<Exchange> passing(
      HttpServletRequest request, HttpServletResponse response) {
    return Optional.of(new Passing(request, response));
  }

  private record Passing(HttpServletRequest request, HttpServletResponse response)
      implements Exchange {
    @Override
    public boolean isKeyed() {
      return false;
    }

    @Override
    public void run(Handler handler) throws IOException, ServletException {
      handler.handle();
    }
  }
}
