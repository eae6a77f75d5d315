package dev.opledger.testkit;

import dev.opledger.Result;
import dev.opledger.TypedResult;
import dev.opledger.jdbc.DatabaseUrl;
import java.time.Duration;
import java.util.Objects;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.jspecify.annotations.Nullable;
import org.postgresql.Driver;
import org.postgresql.PGProperty;

/**
 * A loopback port in front of a test's PostgreSQL, on which the commits of {@code TRANSACTIONAL}
 * attempts go wrong on demand. Point the application's pool at {@link #jdbcUrl()}. It needs no
 * right that the application lacks, and no test framework. The server must accept connections
 * without TLS. Thread-safe.
 *
 * <pre>{@code
 * database.assertOnce(key -> placeOrder(key), key -> countOrders(key));
 * }</pre>
 */
public final class FaultyDatabase implements AutoCloseable {
  private static final Duration PATIENCE = Duration.ofSeconds(30);
  private static final Duration PAUSE = Duration.ofMillis(100);
  private static final int TRIES_TO_REACH_A_COMMIT = 3;

  /** Sends a request to the application. */
  @FunctionalInterface
  public interface Call {
    /**
     * Sends the request with this idempotency key, the same request for the same key, and waits for
     * the answer. It has failed if it throws, or returns a {@link Result} or {@link TypedResult}
     * that is not applied. Any other value is ignored.
     */
    @Nullable Object send(String key) throws Exception;
  }

  /** Counts one kind of effect, such as orders or charges. */
  @FunctionalInterface
  public interface Count {
    /** Returns how often the effect has happened for the request that has this key. */
    long of(String key) throws Exception;
  }

  private final CommitRelay relay;
  private final String jdbcUrl;

  private FaultyDatabase(String url, Properties login) {
    String direct = DatabaseUrl.parse(url).jdbcUrl();
    Properties parsed = Objects.requireNonNull(Driver.parseURL(direct, null));
    String host = Objects.requireNonNull(PGProperty.PG_HOST.getOrDefault(parsed));
    if (host.contains(",")) {
      throw new IllegalArgumentException("the URL names several hosts: give only the primary");
    }
    if (parsed.getProperty("sslmode", "").matches("(?i)require|verify-.*")
        || (!parsed.containsKey("sslmode")
            && parsed.getProperty("ssl", "false").matches("(?i)|true"))) {
      throw new IllegalArgumentException(
          "the URL requires TLS, but the test kit has to read the traffic to find a commit");
    }
    relay =
        new CommitRelay(
            direct,
            login,
            host,
            Integer.parseInt(Objects.requireNonNull(PGProperty.PG_PORT.getOrDefault(parsed))));
    relay.start();
    String address = relay.address().getHostAddress();
    jdbcUrl =
        direct.replaceFirst(
            "//[^/]*",
            "//" + (address.contains(":") ? "[" + address + "]" : address) + ":" + relay.port());
  }

  /**
   * Starts one for the database at a JDBC or {@code postgres://} URL that holds the credentials.
   *
   * @throws IllegalArgumentException if the URL is malformed, names several hosts or requires TLS
   */
  public static FaultyDatabase inFrontOf(String url) {
    return new FaultyDatabase(url, new Properties());
  }

  /**
   * Like {@link #inFrontOf(String)}, for a URL without credentials. {@link Fault#OWNER_LOST} uses
   * these to update the ledger's table. They do not become part of {@link #jdbcUrl()}.
   */
  public static FaultyDatabase inFrontOf(String url, String user, String password) {
    Properties login = new Properties();
    login.setProperty("user", user);
    login.setProperty("password", password);
    return new FaultyDatabase(url, login);
  }

  /** The URL that was given, in JDBC's form and with this port as its address. */
  public String jdbcUrl() {
    return jdbcUrl;
  }

  /**
   * Brings a fault on the next commit of a {@code TRANSACTIONAL} attempt, whatever its key.
   *
   * @return completes when the fault strikes, before the application can notice it, and fails if it
   *     could not be brought about. Cancel it to withdraw the fault.
   */
  public CompletableFuture<Fault> failNextCommit(Fault fault) {
    return relay.failNext(fault, commit -> true);
  }

  /**
   * Checks that a request has each of its effects exactly once, under every {@link Fault}. For each
   * it makes up a key, sends the request into the fault, and sends it again until it succeeds, for
   * up to 30 seconds. It then sends one more duplicate, and counts.
   *
   * @throws AssertionError if a count is not 1, the request does not succeed, or no commit for its
   *     key passes this port
   */
  public void assertOnce(Call call, Count... effects) {
    if (effects.length == 0) {
      throw new IllegalArgumentException("give at least one effect to count");
    }
    for (Fault fault : Fault.values()) {
      String key = UUID.randomUUID().toString();
      try {
        sendInto(fault, call, key);
        sendUntilApplied(fault, call, key);
        sendUntilApplied(fault, call, key);
        for (int i = 0; i < effects.length; i++) {
          requireOnce(fault, i + 1, effects[i].of(key));
        }
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new AssertionError("The check under " + fault + " was interrupted.", e);
      } catch (Exception e) {
        throw new AssertionError("An effect could not be counted after " + fault + ".", e);
      }
    }
  }

  /** Closes the port, and breaks the connections that go through it. */
  @Override
  public void close() {
    relay.close();
  }

  private void sendInto(Fault fault, Call call, String key) throws InterruptedException {
    CompletableFuture<Fault> struck = relay.failNext(fault, commit -> commit.isAbout(key));
    try {
      Exception failure = null;
      for (int i = 0; i < TRIES_TO_REACH_A_COMMIT && !struck.isDone(); i++) {
        failure = failureOf(call, key);
      }
      if (struck.getNow(null) == null) {
        throw new AssertionError(
            failure != null
                ? "The request fails before its commit, with no fault."
                : "The request succeeded, but no commit for its key came by. Check that it carries"
                    + " the key, that its method is TRANSACTIONAL, and that the application's pool"
                    + " uses jdbcUrl().",
            failure);
      }
    } catch (CompletionException e) {
      throw new AssertionError(
          fault + " could not be brought about. It needs the application's database credentials.",
          e.getCause());
    } finally {
      struck.cancel(false);
    }
  }

  private static void sendUntilApplied(Fault fault, Call call, String key)
      throws InterruptedException {
    long start = System.nanoTime();
    for (Exception failure; (failure = failureOf(call, key)) != null; ) {
      if (System.nanoTime() - start > PATIENCE.toNanos()) {
        throw new AssertionError("After " + fault + ", no retry succeeded.", failure);
      }
      Thread.sleep(PAUSE.toMillis());
    }
  }

  private static @Nullable Exception failureOf(Call call, String key) throws InterruptedException {
    try {
      Object answer = call.send(key);
      Object result = answer instanceof TypedResult<?> typed ? typed.result() : answer;
      return result instanceof Result && !(result instanceof Result.Applied)
          ? new IllegalStateException(result.toString())
          : null;
    } catch (InterruptedException e) {
      throw e;
    } catch (Exception e) {
      return e;
    }
  }

  private static void requireOnce(Fault fault, int effect, long count) {
    if (count != 1) {
      String hint =
          count > 1
              ? " It outlived a rollback: a write must use the attempt's connection, and an outside"
                  + " call must be a step."
              : "";
      throw new AssertionError(
          "After %s and a retry, effect %s happened %s times, not once.%s"
              .formatted(fault, effect, count, hint));
    }
  }
}
