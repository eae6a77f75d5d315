package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.Engine;
import dev.opledger.it.http.bank.Bank;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.autoconfigure.LedgerAutoConfiguration;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.http.ResponseEntity;

/** The test of the starter is the same MVC application without it. */
class SameControllerTest {
  @AutoClose private static TestDatabase database;
  @AutoClose private static SpringApp with;
  @AutoClose private static SpringApp without;

  @BeforeAll
  static void start() {
    database = TestDatabase.create();
    database.execute(Bank.TABLES);
    with =
        new SpringApp(
            database,
            List.of(Bank.class),
            SpringApp.WITH_EVERYTHING,
            "spring.datasource.hikari.maximum-pool-size=3",
            "server.http2.enabled=true");
    without =
        new SpringApp(
            database,
            List.of(Bank.class),
            SpringApp.WITH_EVERYTHING + LedgerAutoConfiguration.class.getName());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      # path         | body          | status | retry        | rows
      /debit         | {"cents":30}  | 201    | 201 replayed | 70, receipt at 70
      /debit         | {"cents":300} | 422    | 422 replayed | 100
      /debit         | {"cents":     | 400    | 400          | 100
      /debit         | {"cents":13}  | 403    | 403          | 100
      /fail/declined |               | 402    | 402 replayed | 99, tried
      /fail/status   |               | 404    | 404 replayed | 100, tried
      /fail/redirect |               | 302    | 302 replayed | 100, tried
      /fail/denied   |               | 403    | 403          | 100, tried
      /fail/broken   |               | 500    | 500          | 100, tried
      /pin           |               | 402    | 402 replayed | 89
      /form          | cents=30      | 302    | 302 replayed | 70
      /injected      | cents=30      | 402    | 402 replayed | 100
      /upload        | --b           | 202    | 202 replayed | 100, scan
      /later/ready   |               | 200    | 200 replayed | 100, ready
      /later/paid    |               | 200    | 200 replayed | 100, paid
      /later/status  |               | 410    | 410 replayed | 100, status
      /later/denied  |               | 403    | 403 replayed | 100, denied
      """)
  void firstCallIsAsWithNoStarterAndItsReplayIsTheSame(
      String path, String body, int status, String retry, String rows) {
    Ask plain = ask(without, path, body);
    Ask ask = ask(with, path, body);
    Got expected = plain.send();
    Got first = ask.send();

    assertThat(first.status()).isEqualTo(status);
    assertThat(comparable(first, ask)).isEqualTo(comparable(expected, plain));
    assertThat(rowsOf(plain)).isEqualTo(rows);
    Waiting.until(() -> rowsOf(ask).equals(rows));

    Got again = ask.send();
    assertThat(again.verdict()).isEqualTo(retry);
    if (retry.endsWith("replayed")) {
      assertThat(again.stored()).isEqualTo(first.stored());
      assertThat(rowsOf(ask)).isEqualTo(rows);
    }
  }

  @Test
  void methodWithNoTransactionOfItsOwnSavesAndShowsTheNewVersion() {
    Ask ask = ask(with, "/bare", null);

    assertThat(ask.send().json().get("version").getAsInt()).isOne();
    assertThat(rowsOf(ask)).isEqualTo("90");
  }

  @Test
  void rollbackOnlyMarkStoresNoSuccess() {
    Ask ask = ask(with, "/fail/marked", null);

    assertThat(ask.send().verdict()).isEqualTo("500");
    assertThat(rowsOf(ask)).isEqualTo("100, tried");
  }

  @ParameterizedTest
  @ValueSource(strings = {"/later/never", "/later/never400"})
  void asynchronousTimeoutIsUnknownWhateverItIsMappedTo(String path) {
    assertThat(ask(with, path, null).send().verdict()).isEqualTo("500 COMPLETION_UNKNOWN");
  }

  @Test
  void resultThatCannotBeWrittenIsNoRefusal() {
    Ask external = ask(with, "/pay", null).header("Accept", "application/xml");
    Ask transactional = ask(with, "/bare", null).header("Accept", "application/xml");

    assertThat(external.send().verdict()).isEqualTo("208 APPLIED_WITHOUT_RESPONSE");
    assertThat(rowsOf(external)).isEqualTo("100, paid");
    assertThat(transactional.send().verdict()).isEqualTo("406");
    assertThat(rowsOf(transactional)).isEqualTo("100");
    assertThat(transactional.header("Accept", null).send().verdict()).isEqualTo("200");
  }

  @Test
  void partsOfAnyMultipartTypeAreCompared() {
    String parts =
        "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.txt\"\r\n\r\n%s\r\n--b--\r\n";
    Ask ask =
        ask(with, "/upload", null).body("multipart/mixed; boundary=b", parts.formatted("one"));

    assertThat(ask.send().verdict()).isEqualTo("202");
    assertThat(ask.chunked().send().verdict()).isEqualTo("202 replayed");
    assertThat(ask.body(parts.formatted("two")).send().verdict()).isEqualTo("422 KEY_REUSED");
  }

  @Test
  void resultThatComesAfterAnHttp2ClientHasLeftIsNoUnknown() throws Exception {
    assertThat(retryAfterAnHttp2ClientHasLeft(new Bank.Debit(1)))
        .isIn("208 APPLIED_WITHOUT_RESPONSE", "200 replayed");
  }

  @ParameterizedTest
  @CsvSource({"409, IN_PROGRESS", "208, APPLIED_WITHOUT_RESPONSE"})
  void anotherLedgersAnswerAfterAnHttp2ClientHasLeftIsUnknown(int status, String reason)
      throws Exception {
    assertThat(
            retryAfterAnHttp2ClientHasLeft(
                ResponseEntity.status(status).header("Opledger-Reason", reason).build()))
        .isEqualTo("500 COMPLETION_UNKNOWN");
  }

  @Test
  void blankAnswerToATimeoutAfterAnHttp2ClientHasLeftIsUnknown() throws Exception {
    assertThat(leaveOverHttp2("/later/blank").send().verdict()).isEqualTo("500 COMPLETION_UNKNOWN");
  }

  private static String retryAfterAnHttp2ClientHasLeft(Object result) throws Exception {
    Ask ask = leaveOverHttp2("/later/pending");
    // Nothing tells when the container has noticed. If it has not yet, the result is stored whole.
    Thread.sleep(500);
    Bank.PENDING.get(ask.id).setResult(result);
    return ask.send().verdict();
  }

  private static Ask leaveOverHttp2(String path) throws Exception {
    Ask ask = ask(with, path, null);
    String url = "http://127.0.0.1:%s/%s%s".formatted(with.port(), ask.id, path);
    Process client =
        new ProcessBuilder(
                "curl",
                "--silent",
                "--noproxy",
                "*",
                "--http2-prior-knowledge",
                "-X",
                "POST",
                "-H",
                "Host: shop.example",
                "-H",
                "Idempotency-Key: " + ask.id,
                "-H",
                "Authorization: " + basic(ask.id),
                url)
            .start();
    Waiting.until(() -> Bank.PENDING.containsKey(ask.id));
    client.destroyForcibly().waitFor();
    return ask;
  }

  @Test
  void authenticationInterceptorsAndMethodSecurityHoldForAReplay() {
    Ask ask = ask(with, "/debit", "{\"cents\":30}");
    assertThat(ask.send().verdict()).isEqualTo("201");

    assertThat(ask.header("X-Blocked", "yes").send().verdict()).isEqualTo("451");
    Bank.SUSPENDED.add(ask.id);
    assertThat(ask.header("X-Blocked", null).send().verdict()).isEqualTo("403");
    Bank.SUSPENDED.remove(ask.id);
    assertThat(ask.send().verdict()).isEqualTo("201 replayed");
    assertThat(ask.header("Authorization", null).send().verdict()).isEqualTo("401");
    assertThat(ask.header("Authorization", basic("ben")).send().verdict()).isEqualTo("201");
  }

  /** The pool has 3 connections, and each request loads its account before it claims. */
  @Test
  void waitingDuplicatesHoldNoConnection() throws SQLException {
    Ask ask = ask(with, "/debit", "{\"cents\":30}");
    List<CompletableFuture<Got>> race;
    try (Connection blocker = database.connect()) {
      blocker.setAutoCommit(false);
      blocker
          .createStatement()
          .execute("SELECT FROM account WHERE name = '" + ask.id + "' FOR UPDATE");
      race = Stream.generate(ask::sendLater).limit(8).toList();
      Waiting.until(
          () -> Engine.of(with.bean(PostgresLedger.class)).callsInFlight() == race.size());
    }

    assertThat(race.stream().map(answer -> answer.join().verdict()))
        .containsOnlyOnce("201")
        .isSubsetOf("201", "201 replayed", "409 IN_PROGRESS");
    Waiting.until(() -> rowsOf(ask).equals("70, receipt at 70"));
  }

  private static Ask ask(SpringApp app, String path, String body) {
    Ask ask = new Ask(app.port(), "").body(requireNonNullElse(body, ""));
    database.execute("INSERT INTO account (name, cents) VALUES (?, 100)", ask.id);
    database.execute("INSERT INTO account_notes VALUES (?, 'a note')", ask.id);
    if (path.equals("/form") || path.equals("/injected")) {
      ask.header("Content-Type", "application/x-www-form-urlencoded");
    } else if (path.equals("/upload")) {
      ask.body(
          "multipart/form-data; boundary=b",
          "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.txt\"\r\n\r\nscan\r\n--b--\r\n");
    }
    return ask.target("/" + ask.id + path).header("Authorization", basic(ask.id));
  }

  private static String basic(String user) {
    return "Basic " + Base64.getEncoder().encodeToString((user + ":pw").getBytes(UTF_8));
  }

  private static Got comparable(Got answer, Ask ask) {
    return new Got(
        answer.status(),
        answer.plain().headers(),
        answer.body().replace(ask.id, "NAME").replaceAll("\"timestamp\":\"[^\"]+\"", "TIME"));
  }

  private static String rowsOf(Ask ask) {
    return String.join(
        ", ",
        database.queryStrings(
            "SELECT cents::text FROM account WHERE name = ? UNION ALL SELECT what FROM audit WHERE name = ?",
            ask.id,
            ask.id));
  }
}
