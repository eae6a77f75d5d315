package dev.opledger.harness.shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import dev.opledger.fixtures.Waiting;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** The payment provider. It never recognises a repeat, and its log is the truth about money. */
final class Provider implements AutoCloseable {
  /** What it does with a request. */
  enum Does {
    CHARGE(200),
    DECLINE(402),
    FAIL(500),
    CHARGE_AND_FAIL(500);

    final int status;

    Does(int status) {
      this.status = status;
    }
  }

  record Entry(String id, String reference, String card, Does did) {
    boolean charged() {
      return did == Does.CHARGE || did == Does.CHARGE_AND_FAIL;
    }
  }

  /** A request that waits. Completing {@code goesOn} with false drops it unread. */
  record Hold(
      CompletableFuture<Boolean> reached,
      CompletableFuture<Boolean> goesOn,
      CompletableFuture<Boolean> over) {
    void await() {
      Waiting.until(reached::isDone);
    }

    void end(boolean carriedOut) {
      goesOn.complete(carriedOut);
      Waiting.until(over::isDone);
    }
  }

  private final List<Entry> log = new CopyOnWriteArrayList<>();
  private final Map<String, Does> firstAnswers = new ConcurrentHashMap<>();
  private final Map<String, Hold> holds = new ConcurrentHashMap<>();
  private final Set<String> badCards = ConcurrentHashMap.newKeySet();
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final HttpServer server;

  Provider() throws IOException {
    server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    server.createContext("/charges", this::serve);
    server.setExecutor(threads);
    server.start();
  }

  String url() {
    return "http://127.0.0.1:" + server.getAddress().getPort();
  }

  void answerNext(String card, Does does) {
    firstAnswers.put(card, does);
  }

  void decline(String card) {
    badCards.add(card);
  }

  Hold holdNext(String card) {
    Hold hold =
        new Hold(new CompletableFuture<>(), new CompletableFuture<>(), new CompletableFuture<>());
    holds.put(card, hold);
    return hold;
  }

  /** The ids of a card's charges. */
  List<String> charges(String card) {
    return log.stream().filter(e -> e.card().equals(card) && e.charged()).map(Entry::id).toList();
  }

  /** All that it did under a reference, as an operator would ask it. */
  List<Entry> lookUp(String reference) {
    return log.stream().filter(entry -> entry.reference().equals(reference)).toList();
  }

  private void serve(HttpExchange exchange) throws IOException {
    String[] form = new String(exchange.getRequestBody().readAllBytes(), UTF_8).split("[=&]", -1);
    String card = form[3];
    Hold hold = holds.remove(card);
    try (exchange) {
      if (hold != null) {
        hold.reached().complete(true);
        if (!hold.goesOn().join()) {
          return;
        }
      }
      Does does =
          badCards.contains(card)
              ? Does.DECLINE
              : Objects.requireNonNullElse(firstAnswers.remove(card), Does.CHARGE);
      Entry entry = new Entry("charge-" + UUID.randomUUID(), form[1], card, does);
      log.add(entry);
      exchange.sendResponseHeaders(does.status, entry.id().length());
      exchange.getResponseBody().write(entry.id().getBytes(UTF_8));
    } finally {
      if (hold != null) {
        hold.over().complete(true);
      }
    }
  }

  @Override
  public void close() {
    server.stop(0);
    threads.shutdownNow();
  }
}
