package dev.opledger.server.ops;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.newKey;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonParser;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.server.proxy.Calls;
import dev.opledger.server.proxy.TestUpstream;
import io.grpc.Channel;
import io.grpc.Status;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** An operator can tell whose unknown it is, and can erase that again. */
@Tag(Slow.TAG)
class LabelsTest {
  private static final String POLICY =
      "methods: [{match: '*/Payout', label-fields: [Payee, amount, memo]}]";

  @AutoClose private static final TestDatabase database = TestDatabase.forStore();

  @AutoClose
  private static final TestUpstream upstream =
      new TestUpstream()
          .start(
              TestUpstream.describing(PayoutRequest.getDescriptor().getFile()),
              ProtoReflectionServiceV1.newInstance());

  @AutoClose private static ServerProcess proxy;
  private static Channel channel;

  private final String user = "user-" + newKey();
  private final String payee = "payee-" + newKey();

  @BeforeAll
  static void start(@TempDir Path folder) throws IOException {
    proxy =
        Calls.proxy(
                database,
                upstream.address(),
                "--policy=" + Files.writeString(folder.resolve("policy.yaml"), POLICY),
                "--caller=header:x-user",
                "--access-log",
                "--metrics-listen=127.0.0.1:0")
            .start();
    channel = proxy.channel();
  }

  @Test
  void labelsAreShownAndFilteredButNeverLogged() {
    upstream.behave(call -> call.fail(Status.INTERNAL));
    String five = payout("a", 5, "").join().operationId();
    String seven = payout("b", 7, "rent\n\u001b[2J\" amount=1").join().operationId();

    assertThat(ops("list", "--label", "Payee=" + payee).output())
        .contains(five, seven, "Payee=" + payee + " amount=5");
    assertThat(ops("list", "--label", "Payee=" + payee, "--label", "amount=7").output())
        .contains(seven)
        .doesNotContain(five);
    assertThat(ops("list", "--label", "Payee=" + payee.substring(0, 12)).output()).isEmpty();
    assertThat(ops("get", seven).output()).contains("amount=7 memo=\"rent  [2J\\\" amount=1\"");
    assertThat(ops("list", "--label", "amount").failure(2)).contains("NAME=VALUE");
    assertThat(proxy.output() + Calls.metrics(proxy)).doesNotContain(payee);
  }

  @Test
  void erasureTakesLabelsAndTheUpstreamsWordsInEveryState() {
    upstream.behave(call -> call.answer(new byte[0]));
    payout("committed", 1, "").join();
    upstream.behave(
        call -> call.fail(Status.INTERNAL.withDescription("card: " + payee + " is blocked")));
    String unknown = payout("unknown", 1, "").join().operationId();
    findNotApplied(payout("released", 1, "").join().operationId(), "nothing there");
    upstream.behave(call -> {});
    String runningKey = newKey();
    var running = payout(runningKey, 1, "");
    TestUpstream.Call held = upstream.awaitCallWith(runningKey);
    assertThat(rowsWithPayee()).isEqualTo(6);

    Ops erasure = ops("redact", "--caller", user, "--reason", "request 4711");

    assertThat(erasure.failure(4)).contains("redact again");
    assertThat(erasure.out()).contains("Redacted: 1  Unsettled: 3");
    assertThat(rowsWithPayee()).isZero();
    assertThat(ops("get", unknown).output())
        .contains("the handler ended with INTERNAL (redacted: request 4711)");
    assertThat(payout("unknown", 1, "").join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    held.answer(new byte[0]);
    assertThat(running.join().verdict()).isEqualTo("OK");
    findNotApplied(unknown, "nothing there");
  }

  @Test
  void redactingACallerThatMatchesNothingFailsAndSaysHowToSpellOne() {
    upstream.behave(call -> call.answer(new byte[0]));
    payout("k", 1, "").join();

    assertThat(ops("redact", "--caller", user + "x", "--reason", "r").failure(4))
        .contains("the issuer, a space and the subject");
    assertThat(ops("redact", "--caller", user, "--reason", "r").output()).contains("Redacted: 1");
    assertThat(ops("redact", "--caller", user, "--reason", "r").output()).contains("Redacted: 0");
  }

  @Test
  void findingGoesToTheAuditLogWithItsActorAndEvidence() {
    upstream.behave(call -> call.fail(Status.INTERNAL));
    String id = payout("k", 1, "").join().operationId();

    findNotApplied(id, "ticket 12:\nvoided\" by=\"ben");

    assertThat(proxy.output())
        .containsPattern(
            "audit - Finding: operation="
                + id
                + " .* state=RELEASED by=\"anonymous\" evidence=\"ticket 12: voided' by='ben\"");
  }

  private CompletableFuture<Exchange<PayoutResponse>> payout(String key, long amount, String memo) {
    PayoutRequest request =
        PayoutRequest.newBuilder().setPayee(payee).setAmount(amount).setMemo(memo).build();
    return Exchange.send(
        channel, BankGrpc.getPayoutMethod(), Calls.with(keyed(key), "x-user", user), request);
  }

  private static void findNotApplied(String id, String evidence) {
    String etag =
        JsonParser.parseString(ops("get", id, "--json").output())
            .getAsJsonObject()
            .get("etag")
            .getAsString();
    ops("resolve", id, "--etag", etag, "--finding", "not-applied", "--evidence", evidence).output();
  }

  private long rowsWithPayee() {
    return Stream.of("operation", "event")
        .flatMap(table -> database.queryRows("SELECT * FROM opledger." + table).stream())
        .filter(row -> row.toString().contains(payee))
        .count();
  }

  private static Ops ops(String... arguments) {
    return Ops.run(proxy.adminPort(), arguments);
  }
}
