package dev.opledger.spring.shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.Exchange;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.stub.StreamObserver;
import java.util.Base64;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.springframework.jdbc.core.simple.JdbcClient;

/** One operation: what its handler does, how it is sent, and what came of it. */
public final class Order {
  public final String name;
  private final Shop shop;
  private final Channel channel;
  private final MethodDescriptor<Request, Reply> method;
  private final AtomicInteger runs = new AtomicInteger();
  private final Metadata extra = new Metadata();
  private String login = "alice:secret";

  Order(Shop shop, Channel channel, MethodDescriptor<Request, Reply> method) {
    this(shop, channel, method, UUID.randomUUID().toString());
  }

  private Order(Shop shop, Channel channel, MethodDescriptor<Request, Reply> method, String name) {
    this.name = name;
    this.shop = shop;
    this.channel = channel;
    this.method = method;
  }

  /** The handler does this and then answers. */
  public Order does(Runnable work) {
    return handledBy(
        replies -> {
          work.run();
          answer(replies);
        });
  }

  public Order handledBy(Consumer<StreamObserver<Reply>> handler) {
    ShopService.SCRIPTS.put(
        name,
        replies -> {
          runs.incrementAndGet();
          handler.accept(replies);
        });
    return this;
  }

  public void answer(StreamObserver<Reply> replies) {
    replies.onNext(Reply.newBuilder().setText("run " + runs).build());
    replies.onCompleted();
  }

  /** Later calls log in with {@code user:password}, or not at all if that is empty. */
  public Order as(String newLogin) {
    login = newLogin;
    return this;
  }

  /** The same call, to another application on the same database. */
  public Order sentTo(Shop other) {
    return new Order(other, other.channel, method, name);
  }

  /** Later calls have this header. */
  public Order with(String header, String value) {
    extra.discardAll(header(header));
    extra.put(header(header), value);
    return this;
  }

  public Request.Builder request() {
    return Request.newBuilder().setName(name);
  }

  public CompletableFuture<Exchange<Reply>> start(Metadata headers, Request.Builder request) {
    if (!login.isEmpty()) {
      headers.put(
          header("authorization"),
          "Basic " + Base64.getEncoder().encodeToString(login.getBytes(UTF_8)));
    }
    headers.merge(extra);
    return Exchange.send(channel, method, headers, request.build());
  }

  public CompletableFuture<Exchange<Reply>> start() {
    return start(Exchange.keyed(name), request());
  }

  public Exchange<Reply> send() {
    return start().join();
  }

  /** Sends it, and words the answer, as in "OK", "OK replayed" or "UNAVAILABLE NOT_APPLIED". */
  public String result() {
    return resultOf(send());
  }

  public static String resultOf(Exchange<?> answer) {
    String reason = answer.trailers().get(header("opledger-reason"));
    return answer.status().getCode()
        + (reason == null ? "" : " " + reason)
        + (answer.trailers().containsKey(header("idempotent-replayed")) ? " replayed" : "");
  }

  public static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  /** Writes this order's row with JPA, which does not flush it yet. */
  public Purchase save() {
    return shop.bean(Purchases.class).save(new Purchase(name));
  }

  /** Writes this order's row with {@code JdbcClient}. */
  public void insert() {
    shop.bean(JdbcClient.class).sql("INSERT INTO orders (name) VALUES (?)").param(name).update();
  }

  /** How many rows are committed. */
  public long rows() {
    return shop.database.queryLong("SELECT count(*) FROM orders WHERE name = ?", name);
  }

  public int runs() {
    return runs.get();
  }
}
