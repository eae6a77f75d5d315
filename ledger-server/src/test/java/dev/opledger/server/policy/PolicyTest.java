package dev.opledger.server.policy;

import static dev.opledger.server.policy.Shop.detail;
import static dev.opledger.server.policy.Shop.exchange;
import static dev.opledger.server.policy.Shop.field;
import static dev.opledger.server.policy.Shop.item;
import static dev.opledger.server.policy.Shop.labels;
import static dev.opledger.server.policy.Shop.meta;
import static dev.opledger.server.policy.Shop.send;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.TestUpstream.describing;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Release;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.proxy.Calls;
import dev.opledger.server.proxy.TestUpstream;
import io.grpc.Status;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Each key of the policy file, through a proxy in front of an upstream with reflection. */
@Tag(Slow.TAG)
class PolicyTest {
  private static final String POLICY =
      """
      methods:
        - match: shop.Shop/Ignoring
          ignore-fields: [meta.request_id, meta.process]
        - match: [shop.Shop/ByField, shop.Shop/Watch, late.Shop/ByField]
          key-field: meta.request_id
        - match: late.Shop/Ignoring
          ignore-fields: meta
        - match: late.Shop/Mistyped
          key-field: order_id
        - match: shop.Shop/Strict
          require-key: true
          key-field: meta.request_id
          not-applied-codes: RESOURCE_EXHAUSTED
        - match: shop.Shop/Skipped
          skip: true
        - match: shop.Shop/Brief
          timeout: 2s
        - match: shop.Shop/Secret
          store-response: false
          retention: 30d
        - match: shop.Shop/Atomic
          effect: transactional
      """;
  private static final String[] METHODS = {
    "Plain", "Ignoring", "ByField", "Watch", "Strict", "Skipped", "Brief", "Secret", "Atomic"
  };
  private static final String PLAIN = "shop.Shop/Plain";
  private static final String IGNORING = "shop.Shop/Ignoring";
  private static final String BY_FIELD = "shop.Shop/ByField";
  private static final String NO_HEADER = "";
  private static final ByteString TEA = item("tea");

  @AutoClose private static final TestDatabase database = TestDatabase.create();

  @AutoClose
  private static final TestUpstream upstream =
      new TestUpstream()
          .start(describing(Shop.schema("shop", METHODS)), ProtoReflectionServiceV1.newInstance());

  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(database, upstream.address(), Shop.policy(POLICY)).start();

  private final String key = newKey();

  @BeforeEach
  void forgetCalls() {
    upstream.behave(call -> call.answer(TEA.toByteArray()));
    upstream.calls().clear();
  }

  @Test
  void theStartLogsEachMethodsPolicyAndWarnsOfARuleWithNoMethod() {
    assertThat(proxy.output())
        .contains("shop.Shop/Plain: effect external, require-key false (no rule)")
        .contains("shop.Shop/Atomic: effect transactional, require-key true (rule at line 21)")
        .containsPattern("WARN.*line 6: late.Shop/Ignoring matches no method");
  }

  @Test
  void aFieldThatTheUpstreamLacksStopsTheStart() {
    String mistyped = Shop.policy("methods:\n- match: shop.Shop/Plain\n  ignore-fields: meat");
    try (ServerProcess other = Calls.proxy(database, upstream.address(), mistyped).launch()) {
      assertThat(other.awaitExit()).isNotZero();
      assertThat(other.output()).contains("line 3: ignore-fields has meat");
    }
  }

  @Test
  void aDeepFileIsRefusedInOneLineAndReloadingGoesOn(@TempDir Path directory) throws IOException {
    String deep = "methods: " + "[".repeat(5000) + "]".repeat(5000);
    String refusal = "line 1: this is nested more than 16 deep";
    Path file = Files.writeString(directory.resolve("policy.yaml"), deep);
    ServerProcess.Builder command = Calls.proxy(database, upstream.address(), "--policy=" + file);
    try (ServerProcess refused = command.launch()) {
      assertThat(refused.awaitExit()).isEqualTo(1);
      assertThat(refused.output()).contains(refusal).hasLineCount(1);
    }

    Files.writeString(file, "methods: []");
    try (ServerProcess own = command.start()) {
      Files.writeString(file, deep);
      Waiting.until(() -> own.output().contains(refusal));
      assertThat(send(own, PLAIN, NO_HEADER, TEA)).isEqualTo("OK");

      Files.writeString(file, "methods: [{match: shop.Shop/Plain, require-key: true}]");
      Waiting.until(() -> own.output().contains("Reloaded --policy"));
      assertThat(send(own, PLAIN, NO_HEADER, TEA)).isEqualTo("KEY_MISSING");
      assertThat(own.output().lines().filter(line -> line.contains(refusal))).hasSize(1);
    }
  }

  @Test
  void aRetryWithAFreshRequestIdAndProcessNameIsReplayed() {
    assertThat(send(proxy, IGNORING, key, TEA, meta("r1", "p1"))).isEqualTo("OK");
    assertThat(send(proxy, IGNORING, key, TEA, meta("r2", "p2"))).isEqualTo("replayed");
    assertThat(send(proxy, IGNORING, key, item("rum"), meta("r1", "p1"))).isEqualTo("KEY_REUSED");
    assertThat(upstream.calls()).hasSize(1);

    assertThat(send(proxy, PLAIN, key, TEA, meta("r1", "p1"))).isEqualTo("OK");
    assertThat(send(proxy, PLAIN, key, TEA, meta("r2", "p2"))).isEqualTo("KEY_REUSED");
  }

  @Test
  void anAnyOfAKnownTypeIsComparedByItsMeaning() {
    assertThat(send(proxy, PLAIN, key, detail("shop.Order", labels("b", "c", "a"), TEA)))
        .isEqualTo("OK");
    assertThat(send(proxy, PLAIN, key, detail("shop.Order", labels("c", "a", "b"), TEA)))
        .isEqualTo("replayed");
    assertThat(send(proxy, PLAIN, key, detail("shop.Order", TEA, labels("a", "b", "c"))))
        .isEqualTo("replayed");
    assertThat(send(proxy, PLAIN, key, detail("shop.Order", TEA, labels("a", "b"))))
        .isEqualTo("KEY_REUSED");
  }

  /** The request's bytes, its canonical form and its lenient form all differ. */
  @Test
  void whatTheReleaseTakesForTheSameRequestStillMatchesInBothDirections() {
    ByteString rest = meta("r1", "p1").concat(detail("shop.Order", labels("y", "x")));
    try (TestDatabase old = TestDatabase.create();
        ServerProcess release = Calls.proxy(old, upstream.address()).jar(Release.jar()).start();
        ServerProcess upgraded =
            Calls.proxy(old, upstream.address(), Shop.policy(POLICY)).start()) {
      for (String method : List.of(PLAIN, IGNORING)) {
        for (ServerProcess first : List.of(release, upgraded)) {
          ServerProcess second = first == release ? upgraded : release;
          String shared = newKey();

          assertThat(send(first, method, shared, labels("b", "c", "a"), rest)).isEqualTo("OK");
          assertThat(send(second, method, shared, labels("b", "c", "a"), rest))
              .isEqualTo("replayed");
          assertThat(send(second, method, shared, rest, labels("c", "a", "b")))
              .isEqualTo("replayed");
          assertThat(send(second, method, shared, labels("b"), rest)).isEqualTo("KEY_REUSED");
        }
      }
    }
  }

  @Test
  void theKeyIsTakenFromItsFieldAndElseFromTheHeader() {
    assertThat(send(proxy, BY_FIELD, NO_HEADER, meta(key, "p"))).isEqualTo("OK");
    assertThat(send(proxy, BY_FIELD, NO_HEADER, meta(key, "p"))).isEqualTo("replayed");
    assertThat(send(proxy, BY_FIELD, newKey(), meta(key, "p"))).isEqualTo("replayed");
    assertThat(send(proxy, BY_FIELD, key, TEA)).isEqualTo("KEY_REUSED");
    assertThat(send(proxy, BY_FIELD, NO_HEADER, meta("tschüss", "p"))).isEqualTo("KEY_INVALID");
    assertThat(send(proxy, BY_FIELD, NO_HEADER, meta(key, "p").substring(0, 9)))
        .isEqualTo("KEY_INVALID");
    assertThat(send(proxy, "shop.Shop/Strict", NO_HEADER, TEA)).isEqualTo("KEY_MISSING");
    assertThat(upstream.calls()).hasSize(1);
  }

  @Test
  void aRequestTooLargeToParseIsStillKeyedByItsField() {
    ByteString many = ByteString.copyFrom(Collections.nCopies(100_001, field(3)));

    assertThat(send(proxy, BY_FIELD, NO_HEADER, many, meta(key, "p"))).isEqualTo("OK");
    assertThat(send(proxy, BY_FIELD, NO_HEADER, many, meta(key, "p"))).isEqualTo("replayed");
  }

  @Test
  void anEmptyKeyFieldAStreamAndASkippedMethodPassThrough() {
    for (int i = 0; i < 2; i++) {
      assertThat(exchange(proxy, BY_FIELD, NO_HEADER, TEA).message()).isEqualTo(TEA.toByteArray());
      assertThat(send(proxy, "shop.Shop/Watch", NO_HEADER, meta(key, "p"))).isEqualTo("OK");
      assertThat(send(proxy, "shop.Shop/Skipped", key, TEA)).isEqualTo("OK");
    }
    assertThat(upstream.calls()).hasSize(6);
  }

  @Test
  void aRuleThatLacksItsDescriptorsRunsNothingUntilTheyCome() {
    Exchange<byte[]> refused = exchange(proxy, "late.Shop/ByField", NO_HEADER, meta(key, "p"));
    assertThat(refused.verdict()).isEqualTo("LEDGER_UNAVAILABLE");
    assertThat(refused.status().getDescription()).contains("key-field", "--descriptor-set");
    assertThat(send(proxy, "late.Shop/ByField", key, TEA)).isEqualTo("LEDGER_UNAVAILABLE");
    assertThat(send(proxy, "late.Shop/Ignoring", key, TEA)).isEqualTo("LEDGER_UNAVAILABLE");
    assertThat(upstream.calls()).isEmpty();
    assertThat(send(proxy, "late.Shop/Ignoring", NO_HEADER, TEA)).isEqualTo("OK");

    // The last refusal's look at reflection may be over; a method not yet asked for causes another.
    upstream.gain(describing(Shop.schema("late", "ByField", "Ignoring", "Mistyped")));
    assertThat(send(proxy, "late.Shop/Mistyped", key, TEA)).isEqualTo("LEDGER_UNAVAILABLE");
    Waiting.until(() -> proxy.output().contains("line 9: key-field order_id is not one string"));

    assertThat(send(proxy, "late.Shop/ByField", NO_HEADER, meta(key, "p"))).isEqualTo("OK");
    assertThat(send(proxy, "late.Shop/ByField", NO_HEADER, meta(key, "p"))).isEqualTo("replayed");
    assertThat(send(proxy, "late.Shop/Mistyped", key, TEA)).isEqualTo("LEDGER_UNAVAILABLE");
    assertThat(upstream.calls()).hasSize(2);
  }

  @Test
  void notAppliedCodesHoldForTheirRuleAlone() {
    upstream.behave(call -> call.fail(Status.RESOURCE_EXHAUSTED));

    assertThat(send(proxy, "shop.Shop/Strict", key, TEA)).isEqualTo("RESOURCE_EXHAUSTED");
    assertThat(stored("state")).isEqualTo("RELEASED");
    assertThat(send(proxy, PLAIN, key, TEA)).isEqualTo("COMPLETION_UNKNOWN");
  }

  @Test
  void theRulesTimeoutEndsTheAttempt() {
    upstream.behave(call -> {});

    assertThat(send(proxy, "shop.Shop/Brief", key, TEA)).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(stored("deadline - claim_time <= interval '2 s'")).isEqualTo("t");
  }

  @Test
  void aResponseThatIsNotToBeStoredIsSentOnceAndItsKeyKeptForTheRulesRetention() {
    assertThat(exchange(proxy, "shop.Shop/Secret", key, TEA).message())
        .isEqualTo(TEA.toByteArray());
    assertThat(send(proxy, "shop.Shop/Secret", key, TEA)).isEqualTo("APPLIED_WITHOUT_RESPONSE");
    assertThat(stored("position('tea' IN outcome)")).isEqualTo("0");
    assertThat(stored("round(extract(epoch FROM expire_time - complete_time) / 86400)"))
        .isEqualTo("30");
  }

  @Test
  void aTransactionalMethodNeedsAKeyAndIsReleasedByAFailure() {
    upstream.behave(call -> call.fail(Status.INTERNAL));

    assertThat(send(proxy, "shop.Shop/Atomic", NO_HEADER, TEA)).isEqualTo("KEY_MISSING");
    assertThat(send(proxy, "shop.Shop/Atomic", key, TEA)).isEqualTo("INTERNAL");
    assertThat(stored("effect || ' ' || state")).isEqualTo("TRANSACTIONAL RELEASED");
  }

  @Test
  void aKeyInAFieldMeetsTheLimitsOfAKeyedCall() {
    String[] flags = {Shop.policy(POLICY), "--max-open-calls=1"};
    try (ServerProcess narrow = Calls.proxy(database, upstream.address(), flags).start()) {
      upstream.behave(call -> {});
      var open =
          Exchange.send(narrow.channel(), Calls.method(PLAIN), Exchange.keyed(), new byte[0]);
      Waiting.until(
          () -> upstream.calls().size() == 1 && !upstream.calls().get(0).requests().isEmpty());

      assertThat(send(narrow, BY_FIELD, key, TEA)).isEqualTo("OVERLOADED");
      assertThat(send(narrow, BY_FIELD, NO_HEADER, meta(key, "p"))).isEqualTo("OVERLOADED");
      assertThat(send(narrow, PLAIN, NO_HEADER, TEA)).isEqualTo("RESOURCE_EXHAUSTED");
      upstream.calls().get(0).echo();
      assertThat(open.join().verdict()).isEqualTo("OK");
    }
  }

  private String stored(String expression) {
    return database.queryString(
        "SELECT " + expression + " FROM opledger.operation WHERE key_hash = sha256(?::text::bytea)",
        key);
  }
}
