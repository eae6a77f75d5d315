package dev.opledger.it.compat;

import com.google.protobuf.Any;
import com.google.rpc.ErrorInfo;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.StreamObserver;
import io.grpc.testing.integration.Messages.SimpleRequest;
import io.grpc.testing.integration.Messages.SimpleResponse;
import io.grpc.testing.integration.Messages.StreamingOutputCallRequest;
import io.grpc.testing.integration.TestServiceGrpc;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * What a client and an upstream see of an executable that runs as a proxy, over calls that provoke
 * every reason, and the metrics that those calls leave. Header names are spelled out here, since
 * the working tree's constants would follow a rename.
 */
final class CallFacts {
  private static final int MAX_CALLS = 8;
  private static final String TRACE_ID = "0123456789abcdef0123456789abcdef";
  private static final SimpleRequest REQUEST = SimpleRequest.getDefaultInstance();

  private final List<String> facts = new ArrayList<>();
  private final ScriptedUpstream upstream;
  private final Channel proxy;

  private CallFacts(ScriptedUpstream upstream, Channel proxy) {
    this.upstream = upstream;
    this.proxy = proxy;
  }

  static List<String> of(Path jar) throws IOException {
    ScriptedUpstream upstream = new ScriptedUpstream();
    String address = upstream.start();
    try (TestDatabase database = TestDatabase.create();
        Relay toDatabase = Relay.to(database.port());
        ServerProcess process =
            ServerProcess.builder(
                    "serve",
                    "--db=" + database.atPort(toDatabase.port()).url(),
                    "--upstream=" + address,
                    "--caller=header:x-user",
                    "--require-key=grpc.testing.TestService/UnaryCall",
                    "--metrics-listen=127.0.0.1:0",
                    "--wait=100ms",
                    "--max-calls=" + MAX_CALLS,
                    "--max-stored-response-bytes=1KiB")
                .jar(jar)
                .start()) {
      CallFacts calls = new CallFacts(upstream, process.channel());
      calls.succeedAndReplay(process.adminChannel());
      calls.makeMistakes();
      calls.failInTheUpstream();
      calls.overlap();
      calls.loseTheUpstream();
      toDatabase.close();
      calls.note("a call with no database", calls.call("no database"));
      calls.facts.addAll(MetricFacts.scrape(process.metricsPort()));
      return calls.facts;
    } finally {
      upstream.stop();
    }
  }

  private void succeedAndReplay(Channel admin) {
    Metadata traced = headers("first");
    traced.put(header("traceparent"), "00-" + TRACE_ID + "-0123456789abcdef-01");
    note("a first call", send(traced, REQUEST).join());
    noteNames("the upstream: gets the header ", upstream.lastHeaders());
    note("a retry", call("first"));
    OperationsGrpc.newBlockingStub(admin)
        .withDeadlineAfter(Duration.ofMinutes(1))
        .listOperations(ListOperationsRequest.getDefaultInstance())
        .getOperationsList()
        .forEach(stored -> facts.add("a traceparent header: is kept as " + stored.getTraceId()));
  }

  private void makeMistakes() {
    Metadata noKey = headers("unused");
    noKey.discardAll(header("idempotency-key"));
    note("a call with no key", send(noKey, REQUEST).join());
    Metadata noCaller = headers("anonymous");
    noCaller.discardAll(header("x-user"));
    note("a call with no caller", send(noCaller, REQUEST).join());
    note("a key of 255 characters", call("k".repeat(255)));
    note("a key of 256 characters", call("k".repeat(256)));
    SimpleRequest other = SimpleRequest.newBuilder().setResponseSize(1).build();
    note("another request under a used key", send(headers("first"), other).join());
    note(
        "a stream with a key",
        Exchange.send(
                proxy,
                TestServiceGrpc.getStreamingOutputCallMethod(),
                headers("stream"),
                StreamingOutputCallRequest.getDefaultInstance())
            .join());
  }

  private void failInTheUpstream() {
    upstream.onNextCall(call -> call.onError(Status.FAILED_PRECONDITION.asException()));
    noteCallAndRetry("a refusal");
    upstream.onNextCall(call -> call.onError(Status.INTERNAL.asException()));
    noteCallAndRetry("an unexplained failure");
    upstream.onNextCall(call -> ScriptedUpstream.answer(call, "x".repeat(2048)));
    noteCallAndRetry("a response too large to store");
    upstream.onNextCall(
        call -> {
          Metadata proof = new Metadata();
          String id = upstream.lastHeaders().get(header("opledger-operation-id"));
          proof.put(header("opledger-not-applied"), String.valueOf(id));
          call.onError(Status.INTERNAL.asException(proof));
        });
    noteCallAndRetry("a failure marked opledger-not-applied");
  }

  /** Keeps calls open in the upstream until the proxy answers one by itself. */
  private void overlap() {
    List<Runnable> endings = new ArrayList<>();
    for (int i = 0; i <= MAX_CALLS; i++) {
      CompletableFuture<StreamObserver<SimpleResponse>> held = new CompletableFuture<>();
      upstream.onNextCall(held::complete);
      CompletableFuture<Exchange<SimpleResponse>> answer = send(headers("held " + i), REQUEST);
      CompletableFuture.anyOf(held, answer).join();
      if (!held.isDone()) {
        note("a call past --max-calls", answer.join());
        break;
      }
      endings.add(
          () -> {
            ScriptedUpstream.answer(held.join(), "late");
            answer.join();
          });
      if (i == 0) {
        note("a duplicate of a running call", call("held 0"));
      }
    }
    endings.forEach(Runnable::run);
  }

  private void loseTheUpstream() {
    upstream.stop();
    // Until the proxy sees its connection close, it cannot know that a call was never sent.
    Exchange<?> answer = call("no upstream");
    for (int i = 0; i < 20 && answer.status().getCode() == Status.Code.UNKNOWN; i++) {
      answer = call("no upstream " + i);
    }
    note("a call with no upstream", answer);
  }

  private void noteCallAndRetry(String situation) {
    note(situation, call(situation));
    note("the retry of " + situation, call(situation));
  }

  private void note(String situation, Exchange<?> answer) {
    String subject = situation + ": ";
    Metadata trailers = answer.trailers();
    facts.add(
        "%sgets status %s, reason %s, replayed %s"
            .formatted(
                subject,
                answer.status().getCode(),
                trailers.get(header("opledger-reason")),
                trailers.get(header("idempotent-replayed"))));
    noteNames(subject + "gets the trailer ", trailers);
    if (answer.headers() == null) {
      facts.add(subject + "gets no headers, so gRPC may retry it");
    } else {
      noteNames(subject + "gets the header ", answer.headers());
    }
    String pushback = trailers.get(header("grpc-retry-pushback-ms"));
    if (pushback != null) {
      facts.add(subject + (pushback.startsWith("-") ? "is told not to retry" : "is told to wait"));
    }
    for (Any detail :
        StatusProto.fromStatusAndTrailers(answer.status(), trailers).getDetailsList()) {
      facts.add(subject + "gets the detail " + detail.getTypeUrl());
      if (detail.is(ErrorInfo.class)) {
        ErrorInfo info = Unchecked.get(() -> detail.unpack(ErrorInfo.class));
        facts.add(subject + "gets ErrorInfo " + info.getDomain() + "/" + info.getReason());
        info.getMetadataMap()
            .keySet()
            .forEach(name -> facts.add(subject + "gets ErrorInfo with " + name));
      }
    }
  }

  private void noteNames(String prefix, Metadata metadata) {
    metadata.keys().stream()
        .filter(name -> !name.matches("content-type|user-agent|grpc-(accept-)?encoding"))
        .forEach(name -> facts.add(prefix + name));
  }

  private Exchange<SimpleResponse> call(String key) {
    return send(headers(key), REQUEST).join();
  }

  private CompletableFuture<Exchange<SimpleResponse>> send(Metadata sent, SimpleRequest request) {
    return Exchange.send(proxy, TestServiceGrpc.getUnaryCallMethod(), sent, request);
  }

  private static Metadata headers(String key) {
    Metadata headers = new Metadata();
    headers.put(header("idempotency-key"), key);
    headers.put(header("x-user"), "alice");
    return headers;
  }

  private static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }
}
