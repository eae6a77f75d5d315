package dev.opledger.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Outcome;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.HexFormat;
import java.util.List;
import java.util.UUID;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.NullSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What {@code opledger.complete_http} stores and refuses, for a role with no other right. */
class CompleteHttpTest {
  private static final String COMPLETE_HTTP = "opledger.complete_http(text, integer, jsonb, bytea)";
  private static final byte[] BODY = {0, (byte) 0xff, 'o', 'k'};
  private static final byte[] NO_RESPONSE = Outcome.success(null).encode();

  @AutoClose private static final TestDatabase shared = TestDatabase.forStore();

  private final Identity identity = Identity.of(UUID.randomUUID().toString(), "ada", "shop/http");
  private final String attempt = attempt(1024);
  private TestDatabase database = shared;

  @BeforeAll
  static void createTables() {
    PostgresLedger.builder(shared.url()).start().close();
    createUpstream(shared, COMPLETE_HTTP);
  }

  @BeforeEach
  void claim() {
    database.execute(
        """
        INSERT INTO opledger.operation (state, effect, claim_time, deadline, lease_millis, retention_millis,
          owner_instance, owner_call, owner_sending, key_hash, caller, method, request_digest)
        VALUES ('IN_PROGRESS', 'TRANSACTIONAL', now(), now() + interval '10 minutes', 600000, 3600000,
          -7, 8, 9, ?, ?, ?, sha256(''))
        """,
        identity.keyHash().bytes(),
        identity.caller().bytes(),
        identity.method());
  }

  @Test
  void statusComesFirstAndThenTheHeadersAsGiven() throws SQLException {
    complete(attempt, 201, "{\"X-Name\": \"Zoë €\"}", BODY);

    List<Outcome.Entry> headers = List.of(entry(":status", "201"), entry("X-Name", "Zoë €"));
    assertThat(stored()).isEqualTo(new Outcome(0, "", headers, List.of(), BODY).encode());
    assertThat(column("state")).isEqualTo("COMMITTED");
  }

  @Test
  void arraysAndNumbersAreStoredButNotNullsOrCookies() throws SQLException {
    complete(
        attempt,
        200,
        """
        {"a": ["z", null, 2, "z"], "b": 1.50, "c": null, "d": [], "e": "", "!#$%&'*+-.^_`|~09AZ": "\\\\x",
         "Set-Cookie": "s=1", "set-cookie": ["t=2"], "SET-COOKIE": "u=3", "Connection": "close"}
        """,
        BODY);

    assertThat(storedHeaders())
        .containsExactly(
            ":status=200",
            "a=z",
            "a=2",
            "a=z",
            "b=1.50",
            "e=",
            "Connection=close",
            "!#$%&'*+-.^_`|~09AZ=\\x");
  }

  @ParameterizedTest
  @ValueSource(ints = {200, 299, 301, 302, 303})
  void successNeedsNoHeaders(int status) throws SQLException {
    complete(attempt, status, null, BODY);

    assertThat(storedHeaders()).containsExactly(":status=" + status);
    assertThat(Outcome.decode(stored()).body()).isEqualTo(BODY);
  }

  @ParameterizedTest
  @NullSource
  @ValueSource(ints = {-200, 0, 199, 300, 304, 307, 404, 500})
  void otherStatusIsRefused(Integer status) {
    assertRefused(
        "OL002", "must be that of a success", () -> complete(attempt, status, null, BODY));
  }

  @ParameterizedTest
  @NullSource
  @ValueSource(strings = {"", " "})
  void absentAttemptDoesNothingWhateverTheOtherArguments(String absent) throws SQLException {
    complete(absent, 500, "[true]", null);

    assertThat(column("state")).isEqualTo("IN_PROGRESS");
  }

  @Test
  void attemptOfAGrpcMethodIsRefused() {
    String grpc = attempt.replace("shop/http", "secret.Shop/Pay");

    assertRefused("OL002", "of an HTTP request", () -> complete(grpc, 200, null, BODY));
  }

  /** Services answer an error of class 22, such as a failed cast, with a final refusal. */
  @ParameterizedTest
  @CsvSource({
    "0, 2",
    "1, abcd",
    "1, gggggggggggggggggggggggggggggggggggggggggggggggggggggggggggggggg",
    "2, abc",
    "2, 0000000000000000000000000000000g00000000000000000000000000000000",
    "3, secret",
    "3, ''",
    "4, 8-",
    "5, -9",
    "6, ''",
    "6, -",
    "6, 1e3",
    "6, 99999999999999999999",
    "7, a b/http",
    "7, shop/http:shop/http"
  })
  void attemptWithAMalformedPartIsRefused(int index, String part) {
    String[] parts = attempt.split(":", -1);
    parts[index] = part;

    assertRefused(
        "OL002", "not the value of", () -> complete(String.join(":", parts), 200, null, BODY));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          ["secret"]                      | must be a JSON object
          "secret"                        | must be a JSON object
          null                            | must be a JSON object
          {"secret": true}                | must be a string
          {"a": {"secret": "b"}}          | must be a string
          {"a": ["b", ["secret"]]}        | must be a string
          {"": "secret"}                  | not an HTTP token
          {"a secret": "b"}               | not an HTTP token
          {"secreté": "b"}                | not an HTTP token
          {":status": "500"}              | not an HTTP token
          {"secret\\n": []}               | not an HTTP token
          {"a": "secret\\rb"}             | line break
          {"a": ["b", "\\nsecret"]}       | line break
          {"set-cookie": "secret\\r\\nb"} | line break
          """)
  void malformedHeadersAreRefused(String headers, String why) {
    assertRefused("OL002", why, () -> complete(attempt, 200, headers, BODY));
  }

  @ParameterizedTest
  @ValueSource(ints = {204, 205, 301, 302, 303})
  void nullBodyIsEmptyWhereTheStatusNeedsNone(int status) throws SQLException {
    complete(attempt, status, "{\"Location\": \"/7\"}", null);

    assertThat(storedHeaders()).containsExactly(":status=" + status, "Location=/7");
    assertThat(Outcome.decode(stored()).body()).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"200, , 1024", "206, , 1024", "200, 5, 4", "200, 0, -1", "204, , -1"})
  void successWithNoBodyToStoreHasNoHeadersEither(int status, Integer bytes, int maxBytes)
      throws SQLException {
    complete(attempt(maxBytes), status, "{\"a\": \"b\"}", bytes == null ? null : new byte[bytes]);

    assertThat(stored()).isEqualTo(NO_RESPONSE);
  }

  @Test
  void responseAtBothLimitsIsStoredAndCookiesDoNotCount() throws SQLException {
    String headers = "{\"a\": \"%s\", \"Set-Cookie\": \"%s\"}";

    complete(
        attempt(BODY.length),
        200,
        headers.formatted("é".repeat(4090) + "x", "c".repeat(9000)),
        BODY);

    assertThat(Outcome.decode(stored()).metadataBytes()).isEqualTo(8192);
    assertThat(Outcome.decode(stored()).body()).isEqualTo(BODY);
  }

  @ParameterizedTest
  @ValueSource(strings = {"{\"a\": \"%sxx\"}", "{\"a\": \"%sx\", \"b\": \"\"}"})
  void headersOneByteOverTheLimitLeaveNoResponse(String headers) throws SQLException {
    complete(attempt, 200, headers.formatted("é".repeat(4090)), BODY);

    assertThat(stored()).isEqualTo(NO_RESPONSE);
  }

  @ParameterizedTest
  @ValueSource(strings = {":7:8:9:", ":-7:9:9:", ":-7:8:10:", ":-7:99999999999999999999:9:"})
  void attemptWithAnotherTokenIsFencedOut(String token) {
    String other = attempt.replace(":-7:8:9:", token);

    assertRefused("OL001", "no longer owns", () -> complete(other, 200, null, BODY));
  }

  @Test
  void secondDeliveryIsFencedOut() throws SQLException {
    complete(attempt, 200, null, BODY);

    assertRefused("OL001", "no longer owns", () -> complete(attempt, 201, null, BODY));
    assertThat(storedHeaders()).containsExactly(":status=200");
  }

  @Test
  void emptyCompletionStoresNoSuccessAndLeavesNoRoomForAnother() throws SQLException {
    try (Connection connection = connectAsUpstream()) {
      complete(connection, attempt, 200, null, BODY);
      connection.commit();
    }

    assertThat(column("concat_ws(' ', state, effect, completion, outcome)"))
        .isEqualTo("IN_PROGRESS EXTERNAL EMPTY");
    assertRefused("OL001", "no longer owns", () -> complete(attempt, 200, null, BODY));
  }

  /** The attempt has ten minutes left. */
  @ParameterizedTest
  @CsvSource({"0, 300, 600", "1h, 300, 600", "2min, 120, 120"})
  void transactionIsFlushedAndBoundedUnlessItsOwnLimitIsStricter(
      String own, int minSeconds, int maxSeconds) throws SQLException {
    try (Connection connection = connectAsUpstream();
        Statement statement = connection.createStatement()) {
      boolean boundsTransactions = connection.getMetaData().getDatabaseMajorVersion() >= 17;
      String bound = boundsTransactions ? "transaction_timeout" : "statement_timeout";
      statement.execute("SET synchronous_commit = off; SET %s = '%s'".formatted(bound, own));

      complete(connection, attempt, 200, null, BODY);

      String settings =
          "SELECT extract(epoch FROM current_setting('%s')::interval), current_setting('synchronous_commit')";
      try (ResultSet row = statement.executeQuery(settings.formatted(bound))) {
        assertThat(row.next()).isTrue();
        assertThat(row.getInt(1)).isBetween(minSeconds, maxSeconds);
        assertThat(row.getString(2)).isEqualTo("on");
      }
    }
  }

  @Test
  void grantGivesNoOtherFunctionAndPublicHasNone() {
    String allowed =
        """
        SELECT proname FROM pg_proc WHERE proname IN ('complete', 'complete_http', 'store_completion')
          AND has_function_privilege(?, oid, 'EXECUTE')
        """;

    assertThat(database.queryStrings(allowed, upstream(database))).containsExactly("complete_http");
    assertThat(database.queryStrings(allowed, "public")).isEmpty();
    assertThat(
            database.queryStrings(
                "SELECT proname FROM pg_proc WHERE proname LIKE 'complete%' AND prosecdef AND 'search_path=pg_catalog, pg_temp' = ANY (proconfig)"))
        .containsExactlyInAnyOrder("complete", "complete_http");
  }

  @Test
  void upgradeAddsItAndKeepsCompleteWorkingThoughAnotherRoleOwnsThat()
      throws IOException, SQLException {
    try (TestDatabase old = TestDatabase.create()) {
      database = old;
      old.execute(
          "CREATE ROLE %1$s_owner; GRANT CREATE ON DATABASE %1$s TO %1$s_owner; SET ROLE %1$s_owner;"
                  .formatted(old.name())
              + Files.readString(Path.of("../it-tests/dumps/format-1-r2.sql")));
      createUpstream(old, "opledger.complete(text, bytea)");

      PostgresLedger.builder(old.url()).start().close();

      assertThat(
              old.queryStrings(
                  "SELECT proowner::regrole FROM pg_proc WHERE proname IN ('complete', 'complete_http', 'store_completion')"))
          .hasSize(3)
          .containsOnly(old.name() + "_owner");
      claim();
      try (Connection connection = connectAsUpstream();
          Statement statement = connection.createStatement()) {
        statement.execute("SELECT opledger.complete('%s', '')".formatted(attempt));
        connection.rollback();
      }
      assertRefused("42501", "complete_http", () -> complete(attempt, 200, null, BODY));
      old.execute("GRANT EXECUTE ON FUNCTION %s TO %s".formatted(COMPLETE_HTTP, upstream(old)));
      complete(attempt, 200, null, BODY);
      assertThat(storedHeaders()).containsExactly(":status=200");
    }
  }

  private static void createUpstream(TestDatabase database, String function) {
    database.execute(
        """
        CREATE ROLE %1$s; CREATE TABLE public.orders (id int); GRANT INSERT ON public.orders TO %1$s;
        GRANT USAGE ON SCHEMA opledger TO %1$s; GRANT EXECUTE ON FUNCTION %2$s TO %1$s
        """
            .formatted(upstream(database), function));
  }

  private static String upstream(TestDatabase database) {
    return database.name() + "_shop";
  }

  private String attempt(int maxBytes) {
    return "1:%s:%s:-7:8:9:%d:shop/http".formatted(identity.keyHash(), identity.caller(), maxBytes);
  }

  private Connection connectAsUpstream() throws SQLException {
    Connection connection = database.connect();
    try (Statement statement = connection.createStatement()) {
      statement.execute("SET ROLE " + upstream(database));
    }
    connection.setAutoCommit(false);
    return connection;
  }

  /** Saves an order, completes and commits. */
  private void complete(String attempt, Integer status, String headers, byte[] body)
      throws SQLException {
    try (Connection connection = connectAsUpstream();
        Statement statement = connection.createStatement()) {
      statement.execute("INSERT INTO public.orders VALUES (1)");
      complete(connection, attempt, status, headers, body);
      connection.commit();
    }
  }

  private static void complete(
      Connection connection, String attempt, Integer status, String headers, byte[] body)
      throws SQLException {
    try (PreparedStatement statement =
        connection.prepareStatement("SELECT opledger.complete_http(?, ?, ?::jsonb, ?)")) {
      statement.setString(1, attempt);
      statement.setObject(2, status);
      statement.setString(3, headers);
      statement.setBytes(4, body);
      statement.execute();
    }
  }

  /** The tests put the word "secret" into their arguments, which no message may quote. */
  private static void assertRefused(String sqlState, String why, ThrowingCallable call) {
    assertThatThrownBy(call)
        .hasMessageContaining(why)
        .hasMessageNotContaining("secret")
        .isInstanceOfSatisfying(
            SQLException.class, e -> assertThat(e.getSQLState()).isEqualTo(sqlState));
  }

  private String column(String expression) {
    return database.queryString(
        "SELECT " + expression + " FROM opledger.operation WHERE key_hash = ?",
        (Object) identity.keyHash().bytes());
  }

  private byte[] stored() {
    return HexFormat.of().parseHex(column("encode(outcome, 'hex')"));
  }

  private List<String> storedHeaders() {
    return Outcome.decode(stored()).headers().stream()
        .map(entry -> entry.name() + "=" + new String(entry.value(), UTF_8))
        .toList();
  }

  private static Outcome.Entry entry(String name, String value) {
    return new Outcome.Entry(name, value.getBytes(UTF_8));
  }
}
