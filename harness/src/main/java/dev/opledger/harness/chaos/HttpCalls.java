package dev.opledger.harness.chaos;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import dev.opledger.harness.chaos.Key.Answer;
import dev.opledger.harness.chaos.Requests.Request;
import dev.opledger.harness.chaos.library.HttpBank;
import dev.opledger.http.internal.wire.HeaderMap;
import java.util.OptionalInt;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.eclipse.jetty.client.CompletableResponseListener;
import org.eclipse.jetty.client.ContentResponse;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.StringRequestContent;
import org.eclipse.jetty.util.component.LifeCycle;

/**
 * Sends requests over HTTP, and puts their answers in gRPC's words. The client is Jetty's: the
 * JDK's can send a request again by itself, and the checker must know of every call. Thread-safe.
 */
final class HttpCalls implements AutoCloseable {
  /** More than the clients that may be waiting, so that no request waits for a connection. */
  private static final int MAX_CONNECTIONS = 1_000;

  private final HttpClient client = new HttpClient();

  HttpCalls() {
    client.setMaxConnectionsPerDestination(MAX_CONNECTIONS);
    client.setFollowRedirects(false);
    LifeCycle.start(client);
  }

  <R extends Message> Request request(
      Key key, String path, Message message, R prototype, Function<R, String> words) {
    String json = HttpBank.toJson(message);
    return (node, patienceMillis) -> {
      long sentMillis = System.currentTimeMillis();
      return post(node.httpPort(), key, path, json, patienceMillis)
          .handle(
              (seen, failure) -> {
                long heardMillis = System.currentTimeMillis();
                String verdict = seen == null ? Answer.NONE : verdictOf(seen);
                if (seen == null || !verdict.equals(Answer.OK)) {
                  return new Answer(sentMillis, heardMillis, node.name(), verdict, "");
                }
                if (!seen.getHeaders().contains(HeaderMap.REPLAYED)) {
                  node.served(sentMillis);
                }
                String receipt = receiptIn(seen, prototype, words);
                return new Answer(sentMillis, heardMillis, node.name(), verdict, receipt);
              });
    };
  }

  private CompletableFuture<ContentResponse> post(
      OptionalInt port, Key key, String path, String json, long patienceMillis) {
    if (port.isEmpty()) {
      return CompletableFuture.failedFuture(new IllegalStateException("the node is down"));
    }
    return new CompletableResponseListener(
            client
                .POST("http://127.0.0.1:" + port.getAsInt() + path)
                .headers(headers -> headers.put(HeaderMap.KEY, key.text()))
                .body(new StringRequestContent(HttpBank.MEDIA_TYPE, json))
                .timeout(patienceMillis, TimeUnit.MILLISECONDS))
        .send();
  }

  /** An answer that went round the ledger, such as a container's error page, is not a fair one. */
  private static String verdictOf(ContentResponse seen) {
    String reason = seen.getHeaders().get(HeaderMap.REASON);
    if (reason != null) {
      return reason;
    }
    return seen.getHeaders().contains(HeaderMap.OPERATION_ID)
        ? HttpBank.codeOf(seen.getStatus())
        : "HTTP " + seen.getStatus() + " with no operation id";
  }

  /** A body that is not a receipt names no effect, which the checker then reports. */
  private static <R extends Message> String receiptIn(
      ContentResponse seen, R prototype, Function<R, String> words) {
    try {
      return HttpBank.MEDIA_TYPE.equals(seen.getMediaType())
          ? words.apply(HttpBank.fromJson(seen.getContentAsString(), prototype))
          : "mistyped";
    } catch (InvalidProtocolBufferException e) {
      return "unreadable";
    }
  }

  @Override
  public void close() {
    LifeCycle.stop(client);
  }
}
