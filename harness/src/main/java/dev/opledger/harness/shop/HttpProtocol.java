package dev.opledger.harness.shop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.protobuf.ByteString;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.eclipse.jetty.client.BytesRequestContent;
import org.eclipse.jetty.client.CompletableResponseListener;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.http.HttpFields;
import org.eclipse.jetty.util.component.LifeCycle;

/**
 * {@code POST /orders} in JSON. The client is Jetty's, since the JDK's can send a request again by
 * itself, and the audit must know of every call.
 */
final class HttpProtocol implements Protocol, AutoCloseable {
  private static final Duration PATIENCE = Duration.ofMinutes(2);
  private static final String JSON = "application/json";
  private static final int CREATED = 201;
  private static final Pattern RECEIPT =
      Pattern.compile("\\{\"order_id\": (\\d+), \"total_cents\": (\\d+)}");

  /** A version, a code and an empty message come first in a stored success. */
  private static final int BYTES_BEFORE_HEADERS = 6;

  record Reply(int status, HttpFields headers, ByteString body) {
    static Reply empty(int status) {
      return new Reply(status, HttpFields.EMPTY, ByteString.EMPTY);
    }
  }

  private final HttpClient client = new HttpClient();

  HttpProtocol() {
    client.setFollowRedirects(false);
    client.setIdleTimeout(PATIENCE.toMillis());
    client.setUserAgentField(null);
    LifeCycle.start(client);
    client.getContentDecoderFactories().clear();
  }

  @Override
  public List<String> upstreamFlags(int port) {
    return List.of("--upstream=http://127.0.0.1:" + port, "--service=shop");
  }

  @Override
  public String completionFunction() {
    return "opledger.complete_http(text, integer, jsonb, bytea)";
  }

  @Override
  public String method() {
    return "shop/http";
  }

  @Override
  public Purchase purchase(String key, String item, int quantity) {
    String json =
        "{\"customer\": \"%s\", \"item\": \"%s\", \"quantity\": %s}".formatted(key, item, quantity);
    return Purchase.ofItems(key, item, quantity, ByteString.copyFromUtf8(json), "HTTP 404");
  }

  @Override
  public CompletableFuture<Answer> send(ServerSlot proxy, Purchase purchase) {
    long sentMillis = System.currentTimeMillis();
    HttpFields headers =
        HttpFields.build().add("Content-Type", JSON).add("Idempotency-Key", purchase.key());
    return post(proxy, headers, purchase.request())
        .thenApply(reply -> answer(sentMillis, reply))
        .exceptionally(broken -> Answer.of(sentMillis, Answer.NONE, null, false, false))
        .thenApply(purchase::hear);
  }

  /** The future fails if no whole reply comes. */
  CompletableFuture<Reply> post(ServerSlot server, HttpFields headers, ByteString body) {
    Request request =
        client
            .POST("http://127.0.0.1:" + server.port() + "/orders")
            .headers(fields -> fields.add(headers))
            .body(new BytesRequestContent(body.toByteArray()))
            .timeout(PATIENCE.toMillis(), MILLISECONDS);
    return new CompletableResponseListener(request)
        .send()
        .thenApply(
            seen ->
                new Reply(
                    seen.getStatus(), seen.getHeaders(), ByteString.copyFrom(seen.getContent())));
  }

  @Override
  public Receipt storedReceipt(ByteString outcome) {
    ByteBuffer rest = outcome.substring(BYTES_BEFORE_HEADERS).asReadOnlyByteBuffer();
    HttpFields.Mutable headers = HttpFields.build();
    for (int left = rest.getInt(); left > 0; left--) {
      headers.add(blob(rest), blob(rest));
    }
    int unusedTrailerCount = rest.getInt();
    int status = (int) headers.getLongField(":status");
    return receipt(new Reply(status, headers, ByteString.copyFromUtf8(blob(rest))));
  }

  @Override
  public Mesh startMesh(ServerSlot shop, long seed) {
    return new HttpMesh(this, shop, seed);
  }

  private static Answer answer(long sentMillis, Reply reply) {
    HttpFields headers = reply.headers();
    String status = reply.status() == CREATED ? "OK" : "HTTP " + reply.status();
    return Answer.of(
        sentMillis,
        requireNonNullElse(headers.get("Opledger-Reason"), status),
        reply.status() / 100 == 2 ? receipt(reply) : null,
        headers.contains("Opledger-Operation-Id"),
        headers.contains("Idempotent-Replayed", "true"));
  }

  /** A success with another status, type or body than the shop's gives a receipt of no order. */
  private static Receipt receipt(Reply reply) {
    String body = reply.body().toStringUtf8();
    String type = reply.headers().get("Content-Type");
    Matcher receipt = RECEIPT.matcher(body);
    return reply.status() == CREATED && JSON.equals(type) && receipt.matches()
        ? new Receipt(Long.parseLong(receipt.group(1)), receipt.group(2))
        : new Receipt(0, reply.status() + " " + type + " " + body);
  }

  /** An absent blob reads as empty. */
  private static String blob(ByteBuffer rest) {
    byte[] bytes = new byte[Math.max(0, rest.getInt())];
    rest.get(bytes);
    return new String(bytes, UTF_8);
  }

  @Override
  public void close() {
    LifeCycle.stop(client);
  }
}
