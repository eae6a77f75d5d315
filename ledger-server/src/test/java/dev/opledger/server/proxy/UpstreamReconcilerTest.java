package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.v1.ResolveOperationRequest.Finding.APPLIED;
import static dev.opledger.v1.ResolveOperationRequest.Finding.NOT_APPLIED;
import static dev.opledger.v1.ResolveOperationRequest.Finding.REJECTED;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.recovery.Table;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.ReconcileRequest;
import dev.opledger.v1.ReconcileResponse;
import dev.opledger.v1.ReconcilerGrpc;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The upstream stays up and has no reflection, so only its answers tell the proxy of a change. */
@Tag(Slow.TAG)
class UpstreamReconcilerTest {
  private static final PayoutResponse RECEIPT =
      PayoutResponse.newBuilder().setPayoutId("p-1").build();

  private static final Queue<ReconcileRequest> questions = new ConcurrentLinkedQueue<>();

  /** By operation id. Any other question fails. */
  private static final Map<String, ReconcileResponse> answers = new ConcurrentHashMap<>();

  private static volatile boolean paying;
  private static Table table;
  private static Server upstream;
  private static ServerProcess proxy;
  private static Channel channel;

  @BeforeAll
  static void start(@TempDir Path directory) throws IOException {
    table = new Table();
    upstream =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .addService(new Payouts())
            .addService(new Books())
            .build()
            .start();
    Path policy =
        Files.writeString(
            directory.resolve("policy.yaml"),
            """
            methods:
              - match: opledger.demo.v1.Bank/Transfer
                require-key: true
              - match: opledger.demo.v1.Bank/*
                reconcile: true
            """);
    proxy =
        ServerProcess.start(
            "serve",
            "--pause-after=0",
            "--db=" + table.database.url(),
            "--upstream=127.0.0.1:" + upstream.getPort(),
            "--caller=single",
            "--policy=" + policy);
    channel = proxy.channel();
  }

  @AfterAll
  static void stop() {
    proxy.close();
    upstream.shutdownNow();
    table.close();
  }

  @Test
  void unknownsOfABadDeployAreSettledWithinAMinuteOfTheFix() {
    // Neither is the upstream's to settle: one has another rule, and the others are a library's.
    table.add(1, "opledger.demo.v1.Bank/Transfer", State.COMPLETION_UNKNOWN);
    table.add(1, "opledger.demo.v1.Bank/Payout#charge", State.COMPLETION_UNKNOWN);
    table.add(1, "nightly-job", State.COMPLETION_UNKNOWN);
    paying = false;
    List<String> ids =
        IntStream.range(0, 5).boxed().flatMap(wave -> unknowns(100 * wave, 100).stream()).toList();
    // The outage has lasted so long that each pause is the longest.
    String payouts = "method = 'opledger.demo.v1.Bank/Payout'";
    table.database.execute(
        "UPDATE opledger.operation SET reconcile_count = 20, reconcile_time = NULL WHERE "
            + payouts);
    Waiting.until(() -> table.count(payouts + " AND reconcile_count = 20") == 0);

    paying = true;
    for (int i = 0; i < ids.size(); i++) {
      ReconcileResponse.Builder answer = ReconcileResponse.newBuilder().setEvidence("the books");
      switch (i % 3) {
        case 0 ->
            answer
                .setFinding(APPLIED)
                .setResponse(RECEIPT.toByteString())
                .setOutcomeReference("payouts/1");
        case 1 -> answer.setFinding(NOT_APPLIED);
        default -> answer.setFinding(REJECTED).setMessage("the offer has ended");
      }
      answers.put(ids.get(i), answer.build());
    }

    // Half a minute passes.
    table.database.execute(
        "UPDATE opledger.operation SET reconcile_time = NULL WHERE reconcile_time <= now() + interval '30 s' AND "
            + payouts);

    Waiting.until(() -> table.count("actor LIKE 'reconciler%'") == 500);
    assertThat(pay("k0").join().message()).isEqualTo(RECEIPT);
    assertThat(pay("k1").join().message()).isEqualTo(PayoutResponse.getDefaultInstance());
    assertThat(pay("k2").join().status().getDescription()).isEqualTo("the offer has ended");
    Operation applied = operation(ids.get(0));
    assertThat(applied.getOutcomeReference()).isEqualTo("payouts/1");
    assertThat(applied.getHistory(1).getDetail()).isEqualTo("the books");
    assertThat(questions)
        .allMatch(question -> question.getMethod().equals("opledger.demo.v1.Bank/Payout"))
        .filteredOn(question -> question.getOperationId().equals(ids.get(0)))
        .extracting(ReconcileRequest::getClaimTime)
        .containsOnly(applied.getClaimTime());
  }

  @Test
  void anAnswerThatIsNoClearFindingSettlesNothing() {
    ReconcileResponse notApplied =
        ReconcileResponse.newBuilder().setFinding(NOT_APPLIED).setEvidence("the books").build();
    List<ReconcileResponse> unclear =
        List.of(
            notApplied.toBuilder().clearFinding().build(),
            notApplied.toBuilder().setFindingValue(17).build(),
            notApplied.toBuilder().setEvidence(" ").build(),
            notApplied.toBuilder().setResponse(RECEIPT.toByteString()).build(),
            notApplied.toBuilder().setFinding(REJECTED).setOutcomeReference("payouts/1").build());
    paying = false;
    List<String> ids = unknowns(1000, unclear.size());
    for (int i = 0; i < ids.size(); i++) {
      answers.put(ids.get(i), unclear.get(i));
    }
    questions.clear();

    // An operation is asked about again only after the answer before has been dealt with.
    Waiting.until(() -> ids.stream().allMatch(id -> timesAsked(id) >= 2));

    assertThat(ids).allMatch(id -> operation(id).getState() == Operation.State.COMPLETION_UNKNOWN);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "opledger.v1.Reconciler/Reconcile",
        "OPLEDGER.v1.reconciler/reconcile",
        ".opledger.v1.Reconciler/Reconcile"
      })
  void aClientCannotReachTheUpstreamsReconciler(String path) {
    var method = ReconcilerGrpc.getReconcileMethod().toBuilder().setFullMethodName(path).build();
    ReconcileRequest request = ReconcileRequest.newBuilder().setOperationId("mine").build();

    for (Metadata headers : List.of(new Metadata(), keyed("k"))) {
      Status status = Exchange.send(channel, method, headers, request).join().status();
      assertThat(status.getCode()).isEqualTo(Status.Code.UNIMPLEMENTED);
    }

    assertThat(timesAsked("mine")).isZero();
    // The upstream would say UNIMPLEMENTED to the other spellings too, but only after a claim.
    assertThat(table.count("method ILIKE '%reconcile'")).isZero();
  }

  private static long timesAsked(String id) {
    return questions.stream().filter(question -> question.getOperationId().equals(id)).count();
  }

  private static List<String> unknowns(int first, int count) {
    var calls = IntStream.range(first, first + count).mapToObj(i -> pay("k" + i)).toList();
    List<Exchange<PayoutResponse>> ends = calls.stream().map(CompletableFuture::join).toList();
    assertThat(ends).extracting(Exchange::verdict).containsOnly("COMPLETION_UNKNOWN");
    return ends.stream().map(Exchange::operationId).toList();
  }

  private static CompletableFuture<Exchange<PayoutResponse>> pay(String key) {
    return Exchange.send(
        channel, BankGrpc.getPayoutMethod(), keyed(key), PayoutRequest.getDefaultInstance());
  }

  private static Operation operation(String id) {
    return OperationsGrpc.newBlockingStub(proxy.adminChannel())
        .getOperation(GetOperationRequest.newBuilder().setId(id).build());
  }

  private static <T> void answer(StreamObserver<T> observer, T response) {
    if (response == null) {
      observer.onError(Status.INTERNAL.asRuntimeException());
    } else {
      observer.onNext(response);
      observer.onCompleted();
    }
  }

  private static final class Payouts extends BankGrpc.BankImplBase {
    @Override
    public void payout(PayoutRequest request, StreamObserver<PayoutResponse> observer) {
      answer(observer, paying ? PayoutResponse.getDefaultInstance() : null);
    }
  }

  private static final class Books extends ReconcilerGrpc.ReconcilerImplBase {
    @Override
    public void reconcile(ReconcileRequest request, StreamObserver<ReconcileResponse> observer) {
      ReconcileResponse known = answers.get(request.getOperationId());
      questions.add(request);
      answer(observer, known);
    }
  }
}
