package dev.opledger.http;

import static java.util.Objects.requireNonNull;

import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.http.internal.call.HttpService;
import dev.opledger.http.internal.digest.JsonFields;
import dev.opledger.http.internal.route.Route;
import dev.opledger.http.internal.route.RoutePattern;
import dev.opledger.http.internal.servlet.ServletDoor;
import dev.opledger.internal.Engine;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.Overrides;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Text;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Runs each request that has an {@code Idempotency-Key} header once, and replays its response to
 * every duplicate. Thread-safe.
 *
 * <p>A route that the builder was not told about is {@link Effect#EXTERNAL}, and its requests
 * without a key pass through. GET, HEAD and OPTIONS always pass through.
 *
 * <p>Authentication must run before this filter, because a replay goes no further. The handler runs
 * on the container's thread, once the body has been read and the key claimed. Its response is held
 * in memory until the outcome is stored. For asynchronous servlets, register the filter as
 * supporting them, and for {@link DispatcherType#ASYNC} as well as {@code REQUEST}.
 */
public final class IdempotencyFilter implements Filter {
  private final ServletDoor door;

  private IdempotencyFilter(ServletDoor door) {
    this.door = door;
  }

  /**
   * Begins to describe a filter.
   *
   * @param service the name to which keys belong. Every instance of the service needs the same one,
   *     and under a new name a retry would run again.
   * @throws IllegalArgumentException if the ledger did not come from {@code
   *     PostgresLedger.builder}, or the name is not 1 to 128 letters, digits, dots, {@code _} or
   *     {@code -}
   */
  public static Builder builder(Ledger ledger, String service, HttpCallerResolver callers) {
    return new Builder(ledger, service, requireNonNull(callers, "callers"));
  }

  @Override
  public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
      throws IOException, ServletException {
    Exchange exchange =
        open((HttpServletRequest) request, (HttpServletResponse) response).orElse(null);
    if (exchange != null) {
      exchange.run(() -> chain.doFilter(exchange.request(), exchange.response()));
    }
  }

  /**
   * The first half of {@link #doFilter}, for a framework that calls the ledger itself. It checks
   * the key and the caller, and reads the body.
   *
   * @return nothing if the request has been refused, and the response says why
   */
  public Optional<Exchange> open(HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    return door.open(request, response);
  }

  /**
   * Says how each route is treated. Not thread-safe.
   *
   * <p>A route is a verb and a path, such as {@code POST /orders}, a path alone for every verb, or
   * {@code *}. A star or <code>{id}</code> stands for one segment, and a last {@code /*} for the
   * path and everything below it. Of the routes that match a request, the one that was named first
   * applies, with its settings alone. Every method throws {@link IllegalArgumentException} for a
   * route that is malformed, or that an earlier one hides.
   */
  public static final class Builder {
    private static final int DEFAULT_REQUEST_BYTES = 4 << 20;

    private final Engine engine;
    private final HttpService service;
    private final HttpCallerResolver callers;
    private final Map<RoutePattern, Draft> drafts = new LinkedHashMap<>();
    private ExceptionMapper exceptions = (thrown, request, response) -> false;
    private int maxRequestBytes = DEFAULT_REQUEST_BYTES;

    private static final class Draft {
      String name = "";
      boolean skipped;
      Effect effect = Effect.EXTERNAL;
      boolean keyRequired;
      Set<Integer> notApplied = Set.of();
      String keyField = "";
      Set<String> ignoredFields = Set.of();
      Set<String> labelFields = Set.of();
      Overrides overrides = Overrides.NONE;

      Route toRoute() {
        return new Route(
            new MethodPolicy(
                effect, /* upstream= */ false, overrides, skipped, keyRequired, notApplied, name),
            new JsonFields(keyField, ignoredFields, labelFields));
      }
    }

    private Builder(Ledger ledger, String service, HttpCallerResolver callers) {
      this.engine = Engine.of(ledger);
      this.service = new HttpService(ledger, service);
      this.callers = callers;
    }

    /**
     * Declares that all of a route's effects go through the ledger's transactional data source. It
     * then requires a key.
     *
     * @throws IllegalStateException if the ledger was given no data source for transactions
     */
    public Builder transactional(String route) {
      engine.requireSupport(Effect.TRANSACTIONAL);
      draft(route).effect = Effect.TRANSACTIONAL;
      return requireKey(route);
    }

    /** Refuses a route's requests that have no key, with {@code KEY_MISSING}. */
    public Builder requireKey(String route) {
      draft(route).keyRequired = true;
      return this;
    }

    /**
     * Lets a route's requests pass through, key or not. Here {@code /a/*} leaves out {@code /a}.
     */
    public Builder skip(String route) {
      draft(route, /* skipped= */ true);
      return this;
    }

    /**
     * Names the statuses with which a route fails only when it has had no effect, so that its key
     * may run again. Beware of a handler that acts and then passes on a dependency's status.
     *
     * @throws IllegalArgumentException if one is a success
     */
    public Builder notAppliedCodes(String route, int... statuses) {
      draft(route).notApplied =
          IntStream.of(statuses)
              .mapToObj(Route::checkNotApplied)
              .collect(Collectors.toUnmodifiableSet());
      return this;
    }

    /**
     * Takes a route's key from a member of its JSON body, such as {@code meta.request_id}. The
     * header is used only when that is missing or empty.
     */
    public Builder keyField(String route, String path) {
      draft(route).keyField = JsonFields.checkPath(path);
      return this;
    }

    /** Names members of a JSON body, such as a client's timestamp, in which a retry may differ. */
    public Builder ignoreFields(String route, String... paths) {
      draft(route).ignoredFields = checked(paths);
      return this;
    }

    /**
     * Names up to 7 members of a JSON body, outside its arrays, that operators see as labels beside
     * the verb and the path. They are stored as text, cut to 256 characters, and never logged.
     */
    public Builder labelFields(String route, String... paths) {
      JsonFields.checkLabels(checked(paths));
      draft(route).labelFields = checked(paths);
      return this;
    }

    /**
     * Gives a route a timeout of its own, in place of the ledger's.
     *
     * @throws IllegalArgumentException unless it is from 100 milliseconds to 7 days
     */
    public Builder timeout(String route, Duration timeout) {
      Draft draft = draft(route);
      draft.overrides = draft.overrides.withTimeout(timeout);
      return this;
    }

    /**
     * Gives a route a retention of its own, in place of the ledger's.
     *
     * @throws IllegalArgumentException unless it is from 100 milliseconds to 100 years
     */
    public Builder retention(String route, Duration retention) {
      Draft draft = draft(route);
      draft.overrides = draft.overrides.withRetention(retention);
      return this;
    }

    /**
     * Names a route for logs and metrics, in place of its pattern. After a run of unknowns each
     * name is paused by itself.
     */
    public Builder name(String route, String name) {
      draft(route).name = Text.clean(name);
      return this;
    }

    /** Has a handler's exceptions count as the answers that {@code mapper} writes for them. */
    public Builder exceptionMapper(ExceptionMapper mapper) {
      this.exceptions = requireNonNull(mapper, "mapper");
      return this;
    }

    /**
     * Sets the largest body that is read into memory; by default 4 MiB. A larger one gets 413.
     * Parts that the container reads have its limits instead.
     *
     * @throws IllegalArgumentException unless it is from 1 byte to 1 GiB
     */
    public Builder maxRequestBytes(int bytes) {
      this.maxRequestBytes = Settings.checkRange("limit on requests", bytes, 1, 1 << 30);
      return this;
    }

    /** Returns the filter. Later changes to this builder do not affect it. */
    public IdempotencyFilter build() {
      Map<RoutePattern, Route> routes = new LinkedHashMap<>();
      drafts.forEach((pattern, draft) -> routes.put(pattern, draft.toRoute()));
      return new IdempotencyFilter(
          new ServletDoor(
              service, callers, exceptions, routes, new Draft().toRoute(), maxRequestBytes));
    }

    private Draft draft(String route) {
      return draft(route, /* skipped= */ false);
    }

    private Draft draft(String route, boolean skipped) {
      RoutePattern pattern = new RoutePattern(route, /* narrow= */ skipped);
      Draft known = drafts.get(pattern);
      if (known != null && known.skipped == skipped) {
        return known;
      }
      for (RoutePattern earlier : drafts.keySet()) {
        if (earlier.covers(pattern)) {
          throw new IllegalArgumentException(
              "%s can never apply, since %s was named before it and takes all its requests"
                  .formatted(pattern, earlier));
        }
      }
      Draft draft = new Draft();
      draft.name = pattern.toString();
      draft.skipped = skipped;
      drafts.put(pattern, draft);
      return draft;
    }

    private static Set<String> checked(String... paths) {
      return Stream.of(paths).map(JsonFields::checkPath).collect(Collectors.toUnmodifiableSet());
    }
  }
}
