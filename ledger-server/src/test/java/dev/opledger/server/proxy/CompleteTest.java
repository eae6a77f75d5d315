package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.SERVING;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Outcome;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.Operation;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Upstreams that store their own success with {@code opledger.complete}, rightly and wrongly. */
@Tag(Slow.TAG)
class CompleteTest {
  private static final String POLICY =
      """
      methods:
        - match: shop.Till/Pay
          effect: transactional
        - match: shop.Till/Quick
          effect: transactional
          timeout: 3s
        - match: shop.Till/Secret
          effect: transactional
          store-response: false
      """;
  private static final MethodDescriptor<byte[], byte[]> EXTERNAL = Calls.method("shop.Till/Other");
  private static final byte[] RECEIPT = "a receipt".getBytes(UTF_8);

  @AutoClose private static final TestDatabase database = TestDatabase.forStore();
  @AutoClose private static final TestUpstream upstream = new TestUpstream().start();
  @AutoClose private static ServerProcess proxy;
  private static Channel channel;
  private static Channel admin;
  private static String role;

  private final String key = newKey();
  private final List<SQLException> errors = new CopyOnWriteArrayList<>();

  /** What an upstream does for a call, in a transaction that has saved its order. */
  private interface Script {
    void run(Connection transaction, TestUpstream.Call call) throws Exception;
  }

  @BeforeAll
  static void start(@TempDir Path folder) throws IOException {
    Path policy = Files.writeString(folder.resolve("policy.yaml"), POLICY);
    proxy =
        Calls.proxy(
                database, upstream.address(), "--policy=" + policy, "--metrics-listen=127.0.0.1:0")
            .start();
    channel = proxy.channel();
    admin = proxy.adminChannel();
    role = database.name() + "_shop";
    database.execute(
        """
        CREATE ROLE %1$s; CREATE TABLE public.orders (key text); GRANT INSERT ON orders TO %1$s;
        GRANT USAGE ON SCHEMA opledger TO %1$s;
        GRANT EXECUTE ON FUNCTION opledger.complete(text, bytea) TO %1$s
        """
            .formatted(role));
    Calls.awaitHealth(channel, SERVING);
  }

  @Test
  void completedCallGetsItsOwnAnswerAndDuplicatesTheStoredResponse() {
    behave(
        (transaction, call) -> {
          completeAndCommit(transaction, call);
          call.server().sendHeaders(Calls.with(new Metadata(), "x-till", "7"));
          call.server().sendMessage(RECEIPT);
          call.server().close(Status.OK, new Metadata());
        });

    Exchange<byte[]> first = pay(channel, key);
    Exchange<byte[]> second = pay(channel, key);

    assertThat(first.headers().get(Headers.ascii("x-till"))).isEqualTo("7");
    assertThat(first.replayed()).isFalse();
    assertThat(second.replayed()).isTrue();
    assertThat(second.message()).isEqualTo(first.message()).isEqualTo(RECEIPT);
    assertThat(orders()).isOne();
  }

  @ParameterizedTest
  @CsvSource({"Pay, INTERNAL", "Pay, NOT_FOUND", "Other, INTERNAL", "Other, NOT_FOUND"})
  void errorAfterTheCommitIsAnsweredWithTheStoredResponse(String method, Status.Code code) {
    behave(
        (transaction, call) -> {
          completeAndCommit(transaction, call);
          call.fail(code.toStatus());
        });

    assertThat(send(Calls.method("shop.Till/" + method)).message()).isEqualTo(RECEIPT);

    assertThat(proxy.output()).doesNotContain("contradicts");
  }

  @Test
  void streamThatBreaksOffAfterTheCommitIsNotPassedOffAsWhole() {
    behave(
        (transaction, call) -> {
          completeAndCommit(transaction, call);
          call.server().sendHeaders(new Metadata());
          call.server().sendMessage(RECEIPT);
          call.server().sendMessage(RECEIPT);
          call.fail(Status.INTERNAL);
        });

    OpenCall first = OpenCall.start(channel, PAY, keyed(key)).send(ORDER);

    assertThat(first.finish().verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
    assertThat(first.messages).hasValue(2);
  }

  @ParameterizedTest
  @CsvSource({
    "RESOURCE_EXHAUSTED, RELEASED",
    "INTERNAL, RELEASED",
    "ABORTED, RELEASED",
    "NOT_FOUND, REJECTED"
  })
  void errorBeforeTheCommitFencesTheUpstreamOut(Status.Code code, Operation.State state) {
    CompletableFuture<Void> answered = new CompletableFuture<>();
    behave(
        (transaction, call) -> {
          call.fail(code.toStatus());
          answered.join();
          completeAndCommit(transaction, call);
        });

    Exchange<byte[]> answer = pay(channel, key);
    answered.complete(null);

    assertThat(answer.verdict()).isEqualTo(code.name());
    assertThat(Calls.operation(admin, answer).getState()).isEqualTo(state);
    assertThat(awaitError().getSQLState()).isEqualTo("OL001");
    assertThat(orders()).isZero();
  }

  @Test
  void secondDeliveryOfOneAttemptRollsBack() {
    behave(
        (transaction, call) -> {
          completeAndCommit(transaction, call);
          saveOrder(transaction);
          completeAndCommit(transaction, call);
        });

    assertThat(pay(channel, key).message()).isEqualTo(RECEIPT);
    assertThat(awaitError().getSQLState()).isEqualTo("OL001");
    assertThat(orders()).isOne();
  }

  @Test
  void upstreamThatNeverCompletesIsUnknownAndIsNotCalledAgain() {
    behave(
        (transaction, call) -> {
          transaction.commit();
          call.answer(RECEIPT);
        });

    Exchange<byte[]> first = pay(channel, key);

    assertThat(List.of(first, pay(channel, key)))
        .extracting(Exchange::verdict)
        .containsOnly("COMPLETION_UNKNOWN");
    assertThat(orders()).isOne();
    assertThat(proxy.output().lines())
        .anyMatch(
            line ->
                line.contains("ERROR")
                    && line.contains(first.operationId())
                    && line.contains("must run opledger.complete"));
    assertThat(uncompleted("transactional", "Pay")).isPositive();
  }

  @Test
  void upstreamThatNeverCompletesIsUnknownEvenIfItsAttemptWasReleasedMeanwhile() {
    behave(
        (transaction, call) -> {
          transaction.commit();
          database.execute(
              "UPDATE opledger.operation SET state = 'RELEASED', cause = 'swept', complete_time = now(), expire_time = 'tomorrow' WHERE key_hash = sha256(convert_to(?, 'UTF8'))",
              key);
          call.answer(RECEIPT);
        });

    assertThat(List.of(pay(channel, key), pay(channel, key)))
        .extracting(Exchange::verdict)
        .containsOnly("COMPLETION_UNKNOWN");
    assertThat(orders()).isOne();
  }

  @Test
  void upstreamThatAnswersBeforeItCompletesIsSettledByItsLateCommit() {
    CompletableFuture<Void> answered = new CompletableFuture<>();
    behave(
        (transaction, call) -> {
          call.answer(RECEIPT);
          answered.join();
          completeAndCommit(transaction, call);
        });

    Exchange<byte[]> first = pay(channel, key);
    assertThat(first.verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertMayStillAct(first);
    answered.complete(null);

    Waiting.until(() -> orders() == 1);
    assertThat(pay(channel, key).message()).isEqualTo(RECEIPT);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void answerBetweenCompleteAndCommitIsOkOnlyIfTheCommitFollows(boolean commits) {
    behave(
        (transaction, call) -> {
          complete(transaction, call.headers().get(Headers.ATTEMPT));
          call.answer(RECEIPT);
          awaitWriteThatMeetsTheLock();
          if (commits) {
            transaction.commit();
          }
        });

    assertThat(pay(channel, key).verdict()).isEqualTo(commits ? "OK" : "COMPLETION_UNKNOWN");
    assertThat(orders()).isEqualTo(commits ? 1 : 0);
  }

  @Test
  void completingOnAnotherConnectionStoresNoSuccessOverWritesThatRollBack() {
    behave(
        (transaction, call) -> {
          try (Connection other = database.connect()) {
            complete(other, call.headers().get(Headers.ATTEMPT));
          }
          call.fail(Status.INTERNAL);
        });

    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(orders()).isZero();
  }

  @ParameterizedTest
  @CsvSource({"OK, OK", "INTERNAL, COMPLETION_UNKNOWN", "ABORTED, ABORTED", "NOT_FOUND, NOT_FOUND"})
  void upstreamInAutocommitRunsOnceAndIsJudgedAsAnExternalOne(Status.Code code, String verdict) {
    double before = counted("empty_completions", "transactional", "Pay");
    behave(
        (transaction, call) -> {
          transaction.setAutoCommit(true);
          complete(transaction, call.headers().get(Headers.ATTEMPT));
          end(call, code);
        });

    List<Exchange<byte[]>> answers =
        List.of(pay(channel, key), pay(channel, key), pay(channel, key));

    assertThat(orders()).isOne();
    assertThat(answers).extracting(Exchange::verdict).containsOnly(verdict);
    assertThat(counted("empty_completions", "transactional", "Pay")).isEqualTo(before + 1);
  }

  @ParameterizedTest
  @CsvSource({"Pay, transactional", "Other, external"})
  void transactionWithNothingToWriteSucceedsAndIsCountedApart(String method, String effect) {
    double uncompleted = uncompleted(effect, method);
    double empty = counted("empty_completions", effect, method);
    behave(
        (transaction, call) -> {
          transaction.rollback();
          behaveWell(transaction, call);
        });

    assertThat(send(Calls.method("shop.Till/" + method)).verdict()).isEqualTo("OK");

    assertThat(send(Calls.method("shop.Till/" + method)).message()).isEqualTo(RECEIPT);
    assertThat(counted("empty_completions", effect, method)).isEqualTo(empty + 1);
    assertThat(uncompleted(effect, method)).isEqualTo(uncompleted);
  }

  @ParameterizedTest
  @CsvSource({"OK, true, OK", "INTERNAL, true, COMPLETION_UNKNOWN", "INTERNAL, false, INTERNAL"})
  void emptyCompletionThatIsStillCommittingIsWaitedFor(
      Status.Code code, boolean commits, String verdict) {
    behave(
        (transaction, call) -> {
          transaction.rollback();
          complete(transaction, call.headers().get(Headers.ATTEMPT));
          end(call, code);
          awaitWriteThatMeetsTheLock();
          if (commits) {
            transaction.commit();
          }
        });

    assertThat(pay(channel, key).verdict()).isEqualTo(verdict);
  }

  @Test
  void emptyCompletionIsFencedAndIsForgottenByTheNextAttempt() throws SQLException {
    behave(
        (transaction, call) -> {
          transaction.rollback();
          completeAndCommit(transaction, call);
          String id = call.headers().get(Headers.OPERATION_ID);
          call.server()
              .close(Status.INTERNAL, Calls.with(new Metadata(), "opledger-not-applied", id));
        });
    assertThat(pay(channel, key).verdict()).isEqualTo("INTERNAL");
    try (Connection late = connectAsUpstream()) {
      assertThatThrownBy(() -> completeAndCommit(late, upstream.awaitCallWith(key)))
          .hasMessageContaining("no longer owns");
    }

    behave((transaction, call) -> call.fail(Status.INTERNAL));
    assertThat(pay(channel, key).verdict()).isEqualTo("INTERNAL");
  }

  /** The first delivery writes only after the statement, as an ORM that flushes at commit does. */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void secondDeliveryAfterAnEmptyCompletionRollsBack(boolean writesFirst) {
    behave(
        (transaction, call) -> {
          transaction.rollback();
          String attempt = call.headers().get(Headers.ATTEMPT);
          complete(transaction, attempt);
          saveOrder(transaction);
          transaction.commit();
          try {
            if (writesFirst) {
              saveOrder(transaction);
            }
            complete(transaction, attempt);
            saveOrder(transaction);
            transaction.commit();
          } catch (SQLException e) {
            errors.add(e);
          }
          call.answer(RECEIPT);
        });

    assertThat(pay(channel, key).verdict()).isEqualTo("OK");
    assertThat(orders()).isOne();
    assertThat(awaitError().getSQLState()).isEqualTo("OL001");
  }

  @Test
  void externalUpstreamThatAnswersFirstStillCommits() {
    CompletableFuture<Void> answered = new CompletableFuture<>();
    behave(
        (transaction, call) -> {
          call.answer(RECEIPT);
          answered.join();
          completeAndCommit(transaction, call);
        });

    assertThat(send(EXTERNAL).verdict()).isEqualTo("OK");
    answered.complete(null);

    Waiting.until(() -> orders() == 1 || !errors.isEmpty());
    assertThat(errors).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"Other, false", "Pay, false", "Pay, true"})
  void deliveryAfterAnOkThatHadACompletionRollsBack(String method, boolean empty)
      throws SQLException {
    behave(
        (transaction, call) -> {
          transaction.setAutoCommit(empty);
          complete(transaction, call.headers().get(Headers.ATTEMPT));
          transaction.setAutoCommit(true);
          call.answer(RECEIPT);
        });
    assertThat(send(Calls.method("shop.Till/" + method)).verdict()).isEqualTo("OK");

    try (Connection second = connectAsUpstream()) {
      saveOrder(second);
      assertThatThrownBy(() -> completeAndCommit(second, upstream.awaitCallWith(key)))
          .hasMessageContaining("no longer owns");
    }
  }

  @Test
  void completingInAnotherDatabaseIsAnErrorThatSaysWhatToChange() {
    try (TestDatabase elsewhere = TestDatabase.forStore()) {
      PostgresLedger.builder(elsewhere.url()).start().close();
      behave(
          (transaction, call) -> {
            try (Connection other = elsewhere.connect()) {
              other.setAutoCommit(false);
              execute(other, "CREATE TABLE orders ()");
              completeAndCommit(other, call);
            }
          });

      assertThat(pay(channel, key).verdict()).isEqualTo("INTERNAL");
      assertThat(awaitError().getMessage()).contains("the schema that the proxy uses");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT 1", "SELECT pg_sleep(600)"})
  void upstreamThatFreezesAfterCompletingLosesItsKeyAtTheTimeoutAndDelaysNoOther(String last) {
    MethodDescriptor<byte[], byte[]> quick = Calls.method("shop.Till/Quick");
    CompletableFuture<Void> completed = new CompletableFuture<>();
    CompletableFuture<Void> thawed = new CompletableFuture<>();
    behave(
        (transaction, call) -> {
          complete(transaction, call.headers().get(Headers.ATTEMPT));
          completed.complete(null);
          execute(transaction, last);
          thawed.join();
        });
    var frozen = Exchange.send(channel, quick, keyed(key), ORDER);
    Waiting.until(completed::isDone);
    behave(this::behaveWell);

    try {
      assertThat(pay(channel, key).verdict()).as("another operation").isEqualTo("OK");
      assertThat(frozen.join().verdict()).isIn("NOT_APPLIED", "INTERNAL");
      assertThat(send(quick).verdict()).isEqualTo("OK");
      assertThat(orders()).isEqualTo(2);
    } finally {
      thawed.complete(null);
    }
  }

  @Test
  void responseIsNotStoredWhereThePolicySaysSo() {
    MethodDescriptor<byte[], byte[]> secret = Calls.method("shop.Till/Secret");
    behave(this::behaveWell);

    assertThat(send(secret).message()).isEqualTo(RECEIPT);
    assertThat(send(secret).verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
  }

  @Test
  void externalSuccessIsCountedOnlyIfItCameWithNoCompletion() {
    behave(this::behaveWell);
    double before = uncompleted("external", "Other");
    assertThat(send(EXTERNAL).replayed()).isFalse();
    assertThat(uncompleted("external", "Other")).isEqualTo(before);

    upstream.behave(TestUpstream.Call::echo);
    Exchange.send(channel, EXTERNAL, keyed(newKey()), ORDER).join();

    assertThat(uncompleted("external", "Other")).isEqualTo(before + 1);
  }

  @Test
  void operatorsSeeTheUpstreamsErrorButTheLogAndTheCallerDoNot() {
    upstream.behave(call -> call.fail(Status.INTERNAL.withDescription("card 4111\nis blocked")));

    Exchange<byte[]> answer = send(EXTERNAL);

    assertThat(Calls.operation(admin, answer).toString())
        .contains("INTERNAL: card 4111 is blocked");
    assertThat(answer.status().getDescription() + proxy.output()).doesNotContain("card 4111");
  }

  @Test
  void upstreamsOwnDeadlineIsNotTheEndOfItsHandler() {
    upstream.behave(call -> call.fail(Status.DEADLINE_EXCEEDED));

    assertMayStillAct(send(EXTERNAL));
  }

  @Test
  void headerThatIsAbsentDoesNothingAndOneThatIsMalformedIsAnError() throws SQLException {
    try (Connection connection = database.connect()) {
      complete(connection, null);
      complete(connection, "");
      assertThatThrownBy(() -> complete(connection, "1:2:3"))
          .hasMessageContaining("not the value of an opledger-attempt header");
    }
  }

  /** Services answer class 22 with INVALID_ARGUMENT, which would be stored as a final refusal. */
  @Test
  void malformedHeaderIsNotReportedAsBadDataOfTheRequest() throws SQLException {
    try (Connection connection = database.connect()) {
      assertThatThrownBy(() -> complete(connection, "[\"1:2:3\"]"))
          .isInstanceOfSatisfying(
              SQLException.class, e -> assertThat(e.getSQLState()).isEqualTo("OL002"));
    }
  }

  @Test
  void headerOfVersionOneIsUnderstood() throws SQLException {
    Identity identity = Identity.of(key, "ada", "old.Shop/Pay");
    database.execute(
        """
        INSERT INTO opledger.operation (state, effect, claim_time, deadline, lease_millis, retention_millis,
          owner_instance, owner_call, owner_sending, key_hash, caller, method, request_digest, cause)
        VALUES ('COMPLETION_UNKNOWN', 'EXTERNAL', now(), now(), 1, 3600000, -7, 8, 9, ?, ?, ?, sha256(''), 'lost')
        """,
        identity.keyHash().bytes(),
        identity.caller().bytes(),
        identity.method());

    try (Connection connection = connectAsUpstream()) {
      saveOrder(connection);
      complete(
          connection,
          "1:%s:%s:-7:8:9:1024:old.Shop/Pay".formatted(identity.keyHash(), identity.caller()));
      connection.commit();
    }

    assertThat(
            database.queryString(
                "SELECT encode(outcome, 'hex') FROM opledger.operation WHERE method = 'old.Shop/Pay'"))
        .isEqualTo(HexFormat.of().formatHex(Outcome.success(RECEIPT).encode()));
  }

  @Test
  void upstreamsRoleCanOnlyCompleteTheAttemptThatItWasHanded() throws SQLException {
    upstream.behave(call -> {});
    String otherKey = newKey();
    var running =
        List.of(
            Exchange.send(channel, PAY, keyed(key), ORDER),
            Exchange.send(channel, PAY, keyed(otherKey), ORDER));
    List<TestUpstream.Call> calls =
        List.of(upstream.awaitCallWith(key), upstream.awaitCallWith(otherKey));
    String[] header = calls.get(0).headers().get(Headers.ATTEMPT).split(":", -1);
    List<String> denied =
        new ArrayList<>(
            database.queryStrings(
                "SELECT format('%s FROM opledger.%I', verb, tablename) FROM pg_tables, unnest('{SELECT,DELETE}'::text[]) verb WHERE schemaname = 'opledger'"));
    denied.add("SELECT opledger.commit_attempt('', '', '', 0, 0, 0, '', '')");
    denied.add("CREATE TABLE opledger.mine ()");

    try (Connection connection = connectAsUpstream()) {
      for (String sql : denied) {
        assertThatThrownBy(() -> execute(connection, sql))
            .as(sql)
            .hasMessageContaining("permission denied");
        connection.rollback();
      }
      // It knows the other call's key, and guesses that its token is close to this one's.
      header[1] = Identity.hashKey(otherKey).hex();
      long own = Long.parseLong(header[4]);
      for (long guess = own - 2; guess <= own + 2; guess++) {
        header[4] = Long.toString(guess);
        saveOrder(connection);
        assertThatThrownBy(() -> complete(connection, String.join(":", header)))
            .hasMessageContaining("no longer owns");
        connection.rollback();
      }
    }
    assertThat(
            database.queryString(
                "SELECT has_function_privilege('public', 'opledger.complete(text, bytea)', 'EXECUTE')"))
        .isEqualTo("f");
    calls.forEach(call -> call.fail(Status.INTERNAL));
    running.forEach(CompletableFuture::join);
  }

  private void behave(Script script) {
    upstream.behave(
        call -> {
          try (Connection transaction = connectAsUpstream()) {
            saveOrder(transaction);
            script.run(transaction, call);
          } catch (SQLException e) {
            errors.add(e);
            call.fail(Status.INTERNAL);
          } catch (Exception e) {
            throw new IllegalStateException(e);
          }
        });
  }

  private void behaveWell(Connection transaction, TestUpstream.Call call) throws SQLException {
    completeAndCommit(transaction, call);
    call.answer(RECEIPT);
  }

  private static Connection connectAsUpstream() throws SQLException {
    Connection connection = database.connect();
    execute(connection, "SET ROLE " + role);
    connection.setAutoCommit(false);
    return connection;
  }

  private void saveOrder(Connection transaction) throws SQLException {
    execute(transaction, "INSERT INTO orders VALUES ('" + key + "')");
  }

  private static void completeAndCommit(Connection transaction, TestUpstream.Call call)
      throws SQLException {
    complete(transaction, call.headers().get(Headers.ATTEMPT));
    transaction.commit();
  }

  private static void complete(Connection connection, String header) throws SQLException {
    try (PreparedStatement statement =
        connection.prepareStatement("SELECT opledger.complete(?, ?)")) {
      statement.setString(1, header);
      statement.setBytes(2, RECEIPT);
      statement.execute();
    }
  }

  private static void execute(Connection connection, String sql) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }

  private Exchange<byte[]> send(MethodDescriptor<byte[], byte[]> method) {
    return Exchange.send(channel, method, keyed(key), ORDER).join();
  }

  private long orders() {
    return database.queryLong("SELECT count(*) FROM orders WHERE key = ?", key);
  }

  private SQLException awaitError() {
    Waiting.until(() -> !errors.isEmpty());
    return errors.get(0);
  }

  private static void assertMayStillAct(Exchange<?> unknown) {
    assertThatThrownBy(() -> Calls.findNotApplied(admin, unknown))
        .hasMessageContaining("may still act");
  }

  private static void end(TestUpstream.Call call, Status.Code code) {
    if (code == Status.Code.OK) {
      call.answer(RECEIPT);
    } else {
      call.fail(code.toStatus());
    }
  }

  /** The proxy's write waits only briefly for a lock, so it shows as one that is sent again. */
  private static void awaitWriteThatMeetsTheLock() {
    String writes = "opledger_database_seconds_count{kind=\"outcome\"}";
    double before = metric(writes);
    Waiting.until(() -> metric(writes) >= before + 2);
  }

  private static double uncompleted(String effect, String method) {
    return counted("uncompleted_successes", effect, method);
  }

  private static double counted(String what, String effect, String method) {
    return metric(
        "opledger_%s_total{effect=\"%s\",method=\"shop.Till/%s\"}".formatted(what, effect, method));
  }

  private static double metric(String series) {
    return Calls.metrics(proxy)
        .lines()
        .filter(line -> line.startsWith(series))
        .mapToDouble(line -> Double.parseDouble(line.substring(series.length())))
        .sum();
  }
}
