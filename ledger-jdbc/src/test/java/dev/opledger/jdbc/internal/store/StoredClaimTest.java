package dev.opledger.jdbc.internal.store;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Effect;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.Engine;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.report.Metrics;
import dev.opledger.internal.store.Store.Match;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.jdbc.internal.connection.Committer;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Failures;
import dev.opledger.jdbc.internal.connection.Lane;
import dev.opledger.jdbc.internal.connection.OwnConnections;
import dev.opledger.jdbc.internal.schema.Schema;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What each form of claim stores, and what {@code commit_attempt} makes of it. The tests send the
 * statements themselves, so that they decide what is in a batch.
 */
class StoredClaimTest {
  private static final Duration MINUTE = Duration.ofMinutes(1);
  private static final String ORDER = "shop.Shop/PlaceOrder";
  private static final AtomicLong CALLS = new AtomicLong();

  @AutoClose private static final TestDatabase tables = TestDatabase.forStore();
  @AutoClose private static final Committer committer = new Committer(MINUTE);
  @AutoClose private static Database database;
  private static ClaimStatements claims;

  @BeforeAll
  static void connect() {
    Settings settings;
    try (PostgresLedger ledger = PostgresLedger.builder(tables.url()).start()) {
      settings = Engine.of(ledger).settings();
    }
    database =
        new Database(
            OwnConnections.from(tables.url(), new Properties(), null, MINUTE),
            new Schema("opledger"),
            (int) tables.queryLong("SELECT current_setting('server_version_num')::int / 10000"),
            MINUTE,
            committer,
            () -> Metrics.NONE);
    if (tables.isOnCitus()) {
      database.markDistributed();
    }
    claims = new ClaimStatements(database, settings);
  }

  @Test
  void loneClaimStoresItsScopeOrNone() {
    insertAndReadBack(order("acme"));
    insertAndReadBack(order(null));
  }

  /** The values come from sha256sum. If one changes, stored keys stop matching their scope. */
  @ParameterizedTest
  @CsvSource({
    "acme, 822b33ad87c148a0a20a5ba7cd5ebcaa68d36a18e7aad165554903f52ca82757",
    "zoë, 2752b88686847fa5c86f47b94ce652b7b3f22a91c37617d451a4db9afa431450"
  })
  void scopeIsStoredAsTheSha256OfItsUtf8(String scope, String hex) {
    Claim claim = order(scope);
    insertAndReadBack(claim);

    assertThat(
            tables.queryString(
                "SELECT encode(scope, 'hex') FROM opledger.operation WHERE key_hash = ?",
                claim.identity().keyHash().bytes()))
        .isEqualTo(hex);
  }

  @Test
  void batchStoresEachClaimsOwnScope() {
    insertAndReadBack(order(null), order("acme"), order("globex"), order(null));
    insertAndReadBack(order(null), order(null));
  }

  @Test
  void batchWithAStepStoresEachClaimsOwnScopeAndDigest() {
    Claim parent = order("acme");
    insertAndReadBack(parent);

    insertAndReadBack(order("globex"), step(parent, "1000 EUR"), order(null));
  }

  @Test
  void releasedRowTakesAScopeOnlyIfItHasNone() {
    Claim gains = order(null);
    Claim staysOpen = order(null);
    Claim keepsFromOther = order("acme");
    Claim keepsFromNone = order("acme");
    insertAndReadBack(gains, staysOpen, keepsFromOther, keepsFromNone);
    release(gains, staysOpen, keepsFromOther, keepsFromNone);

    replace(
        again(gains, digest("request", "globex")),
        again(staysOpen, digest("request", null)),
        again(keepsFromOther, digest("request", "globex")),
        again(keepsFromNone, digest("request", null)));

    assertThat(read(gains).digest()).isEqualTo(digest("request", "globex"));
    assertThat(read(staysOpen).digest()).isEqualTo(digest("request", null));
    assertThat(read(keepsFromOther).digest()).isEqualTo(digest("request", "acme"));
    assertThat(read(keepsFromNone).digest()).isEqualTo(digest("request", "acme"));
  }

  @Test
  void releasedStepTakesTheNewDigestWhileAnOperationInItsBatchKeepsTheFirst() {
    Claim parent = order(null);
    Claim other = order(null);
    Claim step = step(parent, "1000 EUR");
    insertAndReadBack(parent, other);
    insertAndReadBack(step);
    release(step, other);

    replace(again(step, digest("1200 EUR", null)), again(other, digest("changed", null)));

    assertThat(read(step).digest()).isEqualTo(digest("1200 EUR", null));
    assertThat(read(other).digest()).isEqualTo(other.digest());
  }

  @Test
  void claimThatLosesChangesNeitherDigestNorScope() {
    Claim parent = order(null);
    Claim step = step(parent, "1000 EUR");
    insertAndReadBack(parent);
    insertAndReadBack(step);

    Claim ofARunningStep = again(step, digest("1200 EUR", "acme"));

    assertThat(Failures.valueOf(claims.replace(Lane.CALLS, List.of(ofARunningStep))))
        .containsExactly(false);
    assertThat(read(step).digest()).isEqualTo(step.digest());
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 3, 9, 10, 16})
  void committedAttemptGetsTheStateThatItsStatusCodeSays(int code) {
    Claim claim = order("acme");
    insertAndReadBack(claim);
    Outcome outcome = new Outcome(code, "", null, List.of(), null);

    commit(claim, outcome);

    Row row = read(claim);
    assertThat(row.state()).isEqualTo(code == 0 ? State.COMMITTED : State.REJECTED);
    assertThat(outcome.sameAs(row.outcome())).isTrue();
    assertThatThrownBy(() -> commit(claim, Outcome.success(null)))
        .hasMessageContaining("no longer owns");
  }

  @Test
  void committedRefusalLeavesWhatAnyOwnersRefusalDoes() {
    Claim committed = retryOfAnUnfinishedOrder();
    Claim plain = retryOfAnUnfinishedOrder();

    commit(committed, Outcome.refusal("wrong PIN"));
    apply(settle(plain, State.REJECTED, Outcome.refusal("wrong PIN")));

    assertThat(traces(committed))
        .isEqualTo(traces(plain))
        .containsExactly("REJECTED t 01:00:00", "RELEASED failed", "IN_PROGRESS claimed again");
  }

  private static Claim retryOfAnUnfinishedOrder() {
    Claim first = order(null);
    Claim step = step(first, "1000 EUR");
    insertAndReadBack(first);
    insertAndReadBack(step);
    apply(settle(step, State.COMMITTED, Outcome.success(null)));
    release(first);
    Claim retry = again(first, first.digest());
    replace(retry);
    return retry;
  }

  /** The row's bookkeeping, and then its history. */
  private static List<String> traces(Claim claim) {
    byte[] key = claim.identity().keyHash().bytes();
    return tables.queryStrings(
        """
        SELECT concat_ws(' ', state, owner_ended, expire_time - complete_time, cause, actor), 0 AS id
        FROM opledger.operation WHERE key_hash = ? AND parent_method IS NULL
        UNION ALL SELECT concat_ws(' ', state, detail), id FROM opledger.event WHERE key_hash = ?
        ORDER BY id
        """,
        key,
        key);
  }

  private static void insertAndReadBack(Claim... batch) {
    assertThat(Failures.valueOf(claims.insert(Lane.CALLS, List.of(batch)))).containsOnly(true);
    for (Claim claim : batch) {
      assertThat(read(claim).digest()).isEqualTo(claim.digest());
    }
  }

  private static void replace(Claim... batch) {
    assertThat(Failures.valueOf(claims.replace(Lane.CALLS, List.of(batch)))).containsOnly(true);
  }

  private static void release(Claim... batch) {
    for (Claim claim : batch) {
      apply(
          new Transition(
              claim.identity(),
              claim.token(),
              State.RELEASED,
              null,
              "",
              "failed",
              "",
              true,
              false));
    }
  }

  private static Transition settle(Claim claim, State state, Outcome outcome) {
    return new Transition(claim.identity(), claim.token(), state, outcome, "", "", "", true, false);
  }

  private static void apply(Transition write) {
    assertThat(
            Failures.valueOf(
                new TransitionStatements(database, 1).apply(Lane.CALLS, List.of(write))))
        .containsExactly(Match.EXPECTED);
  }

  private static void commit(Claim claim, Outcome outcome) {
    tables.execute(
        "SELECT opledger.commit_attempt(?, ?, ?, ?, ?, ?, ?, '')",
        claim.identity().keyHash().bytes(),
        claim.identity().caller().bytes(),
        claim.identity().method(),
        claim.token().instance(),
        claim.token().call(),
        claim.token().sending(),
        outcome.encode());
  }

  private static Row read(Claim claim) {
    return Failures.valueOf(new ReadStatement(database).read(Lane.CALLS, List.of(claim.identity())))
        .get(0)
        .row();
  }

  private static Claim order(String scope) {
    Identity identity = Identity.of(UUID.randomUUID().toString(), "alice", ORDER);
    return claim(identity, digest("request", scope), null, null);
  }

  private static Claim step(Claim parent, String input) {
    Identity of = parent.identity();
    return claim(
        new Identity(of.keyHash(), of.caller(), ORDER + "#charge"),
        digest(input, null),
        null,
        new Claim.Parent(ORDER, parent.token()));
  }

  private static Claim again(Claim first, RequestDigest digest) {
    return claim(first.identity(), digest, first.token(), first.parent());
  }

  private static Claim claim(
      Identity identity, RequestDigest digest, Token replaces, Claim.Parent parent) {
    return new Claim(
        identity,
        new Token(1, CALLS.incrementAndGet(), 1),
        parent == null ? Effect.TRANSACTIONAL : Effect.EXTERNAL,
        digest,
        Labels.NONE,
        "",
        MINUTE,
        Duration.ofHours(1),
        replaces,
        parent);
  }

  private static RequestDigest digest(String text, String scope) {
    return RequestDigest.of(Hash.sha256(text.getBytes(UTF_8))).within(Optional.ofNullable(scope));
  }
}
