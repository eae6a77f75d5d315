package dev.opledger.server.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.util.JsonFormat;
import dev.opledger.Finding;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.http.internal.digest.JsonFields;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Percent;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.server.policy.MethodSettings;
import dev.opledger.server.proxy.ReconcilerMessages;
import dev.opledger.v1.ReconcileResponse;
import dev.opledger.v1.ReconcilerGrpc;
import java.io.IOException;
import java.time.Instant;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.regex.Pattern;
import org.eclipse.jetty.io.Content;
import org.jspecify.annotations.Nullable;

/** Posts the messages of {@code opledger.v1.Reconciler} to the upstream, in JSON. Thread-safe. */
final class HttpReconciler implements ExecutableApi.UpstreamQuestion {
  private static final String PATH = "/" + ReconcilerGrpc.SERVICE_NAME + "/Reconcile";
  private static final Pattern SERVICE = Pattern.compile("(?is)opledger.{1,4}v1.{1,4}reconciler");
  private static final int MAX_ANSWER_BYTES = 8 << 20;
  private static final int MAX_DECODINGS = 3;

  /** A label of this length may have been cut. */
  private static final int LONGEST_LABEL = 256;

  private final HttpUpstream upstream;
  private final HttpRoutes routes;
  private final String authority;
  private final ReconcilerMessages messages = new ReconcilerMessages();

  HttpReconciler(HttpUpstream upstream, HttpRoutes routes, String authority) {
    this.upstream = upstream;
    this.routes = routes;
    this.authority = authority;
  }

  /**
   * Whether any server could take a client's request for a question. An answer can hold any
   * caller's response, and a question can void a payment. A route that is a regular expression
   * takes any character for a dot, and some servers take a path from a header.
   */
  static boolean isReachedBy(RequestHead head) {
    return names(head.path())
        || head.headers().names().stream()
            .filter(
                name ->
                    name.toLowerCase(Locale.ROOT).matches("x.(original|rewrite|forwarded).ur[il]"))
            .flatMap(name -> head.headers().all(name).stream())
            .anyMatch(HttpReconciler::names);
  }

  private static boolean names(String path) {
    String plain = path;
    for (int times = 0; times < MAX_DECODINGS; times++) {
      plain = Percent.decode(plain, any -> true);
    }
    return SERVICE.matcher(plain).find();
  }

  @Override
  public Optional<Finding> ask(
      String operationId, String method, Instant claimTime, Map<String, String> labels) {
    String label = labels.getOrDefault(JsonFields.REQUEST_LABEL, "");
    String[] verbAndPath = label.split(" ", 2);
    // An upstream that is asked about another route's operation would find that it was not applied.
    if (verbAndPath.length < 2 || label.length() >= LONGEST_LABEL) {
      return Optional.empty();
    }
    List<MethodSettings> rules = routes.settingsOf(verbAndPath[0], verbAndPath[1]);
    if (!rules.stream().allMatch(MethodSettings::reconciled)) {
      return Optional.empty();
    }
    ReconcileResponse.Builder answer = ReconcileResponse.newBuilder();
    try {
      String question =
          JsonFormat.printer()
              .print(ReconcilerMessages.question(operationId, method, claimTime, labels));
      JsonFormat.parser().merge(post(question), answer);
    } catch (InvalidProtocolBufferException mayQuoteIt) {
      messages.warn(method, "its answer is not a ReconcileResponse in JSON");
      return Optional.empty();
    } catch (ExecutionException e) {
      messages.warn(method, String.valueOf(requireNonNull(e.getCause()).getMessage()));
      return Optional.empty();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return Optional.empty();
    }
    return messages.findingIn(
        answer.build(), method, rules.stream().allMatch(MethodSettings::storesResponse));
  }

  private String post(String json) throws ExecutionException, InterruptedException {
    HeaderMap headers = new HeaderMap();
    headers.add(HeaderMap.CONTENT_TYPE, "application/json");
    Question question = new Question();
    Sending.start(
        upstream,
        new RequestHead("POST", authority, PATH, "", headers),
        ClientSide.inSlices(json.getBytes(UTF_8)),
        ReconcilerMessages.DEADLINE,
        question);
    return question.answer.get();
  }

  private static final class Question implements Sending.Listener, WholeBody.Listener {
    final CompletableFuture<String> answer = new CompletableFuture<>();

    @Override
    public void onResponse(int status, HeaderMap headers, Content.Source body) {
      if (status != 200) {
        fail("POST " + PATH + " ended with " + status);
      }
      new WholeBody(body, MAX_ANSWER_BYTES, this).run();
    }

    @Override
    public void onNoResponse(boolean mayHaveLeft, String why) {
      fail(why);
    }

    @Override
    public boolean mayReadOn(int addedBytes, int totalBytes, Runnable resume) {
      return true;
    }

    @Override
    public void onBody(byte @Nullable [] body) {
      if (body == null) {
        fail("its answer is over 8 MiB");
      } else {
        answer.complete(new String(body, UTF_8));
      }
    }

    @Override
    public void onBroken(Throwable failure) {
      fail("its answer broke off");
    }

    private void fail(String why) {
      answer.completeExceptionally(new IOException(why));
    }
  }
}
