package dev.opledger.server.policy;

import static dev.opledger.server.policy.Policies.NO_FLAGS;
import static dev.opledger.server.policy.Policies.rules;
import static io.grpc.Status.Code.ABORTED;
import static io.grpc.Status.Code.RESOURCE_EXHAUSTED;
import static io.grpc.Status.Code.UNAUTHENTICATED;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import dev.opledger.Effect;
import dev.opledger.server.startup.StartupException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class PolicyFileTest {
  @TempDir private Path directory;

  @Test
  void theManualsExampleMeansTheSameHoweverItIsSaved() throws IOException {
    String text =
        Files.readString(Path.of("../docs/reference/policy.md")).split("```(yaml\n)?", -1)[1];
    for (byte[] file :
        List.of(
            text.getBytes(UTF_8),
            ("\uFEFF" + text.replace("\n", "\r\n\r\n")).getBytes(UTF_8),
            text.getBytes(UTF_16),
            text.toUpperCase(Locale.ROOT).getBytes(UTF_8),
            text.toLowerCase(Locale.ROOT).getBytes(UTF_8))) {
      Policy policy = read(file);

      assertThat(policy.of("shop.Shop/PlaceOrder").effect()).isEqualTo(Effect.TRANSACTIONAL);
      assertThat(policy.of("shop.Shop/PlaceOrder").keyRequired()).isTrue();
      assertThat(policy.of("pay.Status/Get").skipped()).isTrue();
      assertThat(policy.of("pay.Payouts/Send"))
          .usingRecursiveComparison()
          .withEqualsForType(String::equalsIgnoreCase, String.class)
          .isEqualTo(
              new MethodSettings(
                  "pay.Payouts/*",
                  /* skipped= */ false,
                  Effect.EXTERNAL,
                  /* keyRequired= */ true,
                  "request_id",
                  List.of("meta.sent_time"),
                  List.of("payee", "amount"),
                  Set.of(RESOURCE_EXHAUSTED.value(), UNAUTHENTICATED.value()),
                  Duration.ofSeconds(20),
                  Duration.ofDays(30),
                  /* storesResponse= */ false,
                  /* reconciled= */ true));
      assertThat(policy.of("shop.Shop/Cancel")).isEqualTo(Policy.read(null, NO_FLAGS).of("a.B/C"));
    }
  }

  @Test
  void onlyTheFirstRuleAppliesAndTheFlagsGiveTheRest() {
    Policy policy =
        Policies.read(
            directory,
            rules(
                "- match: [a.B/One, a.B/GetOne]; timeout: 1s; - match: a.B/*; retention: 1d;"
                    + " require-key: false; skip: false; not-applied-codes: []"),
            Policies.flags(List.of("*"), List.of("*Get*"), ABORTED));

    MethodSettings first = policy.of("a.B/One");
    assertThat(first.timeout()).hasSeconds(1);
    assertThat(first.retention()).isNull();
    assertThat(first.keyRequired()).isTrue();
    assertThat(first.notAppliedCodes()).containsExactly(ABORTED.value());
    assertThat(policy.of("a.B/GetOne").skipped()).isTrue();
    MethodSettings second = policy.of("a.B/GetTwo");
    assertThat(second.keyRequired()).isFalse();
    assertThat(second.skipped()).isFalse();
    assertThat(second.notAppliedCodes()).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(strings = {"a.B/Pay", "/a.B/Pay", "a.B.Pay", "A.b/PAY", "a.B", "x.Y/Z, a.B/Pay"})
  void aMethodMayBeSpelledInAnyWay(String pattern) {
    assertThat(read(rules("- match: " + pattern + "; skip: True")).of("a.B/Pay").skipped())
        .isTrue();
  }

  @ParameterizedTest
  @CsvSource({"GetAccount, true", "BatchGet, true", "batch_get, true", "SetBudget, false"})
  void aSkipInAnyCaseDoesNotReachIntoAnotherWord(String method, boolean skipped) {
    Policy policy = read(rules("- match: '*get*'; skip: true"));

    assertThat(policy.of("a.B/" + method).skipped()).isEqualTo(skipped);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "- match: a.B/C; require_key: true|3|unknown key 'require_key'",
        "- match: a.B/C; skip: true; skip: false|4|already given at line 3",
        "- match: a.B/C; effect: transactionl|3|not transactional or external",
        "- match: a.B/C; effect:|3|effect has no value",
        "- match: a.B/C; effect: [external]|3|needs a plain value",
        "- match: a.B/C; reconcile: maybe|3|not true or false",
        "- match: a.B/C; timeout: 20|3|not a duration",
        "- match: a.B/C; timeout: 0s|3|not between 100ms and 7d",
        "- match: a.B/C; label-fields: [a, b, c, d, e, f, g, h, i]|3|at most 8 labels",
        "- match: a.B/C; retention: 99999d|3|not between",
        "- match: a.B/C; key-field: meta..id|3|not a field",
        "- match: a.B/C; not-applied-codes: [ABORTED,; OK]|4|'OK' is not an error code",
        "- match: a.B/C; - skip: true|3|a rule needs match",
        "- match: []|2|a rule needs match",
        "- a.B/C|2|expected 'match:'",
        "- match:a.B/C|2|a space after the colon",
        "match: a.B/C|2|needs a list of rules",
        "- match: a.B/C/D|2|not a pattern",
        "- match: .a.B.C|2|not a pattern",
        "- match: a.B./C|2|not a pattern",
        "- match: *|2|in quotes",
        "- match: *Get*|2|in quotes",
        "- match: a.B/C; \tskip: true|3|not valid YAML",
        "- match: a.B/C; skip: true; effect: transactional|4|contradicts skip: true at line 3",
        "- match: a.B/C; require-key: true; skip: true|3|contradicts skip",
        "- match: a.B/C; reconcile: true; skip: true|3|contradicts skip",
        "- match: a.B/C; effect: transactional; require-key: false|4|contradicts effect",
        "- match: a.B/C; - match: a.B/D; - match: [a.B.D, /a.B/C]|4|taken at line 2 and 3"
      })
  void aMistakeIsRefusedWithItsLine(String lines, int line, String message) {
    assertRefused(rules(lines), "policy.yaml, line " + line + ": ", message);
  }

  @ParameterizedTest
  @ValueSource(strings = {"[", "{a: ", "- ", "? "})
  void deepNestingIsRefusedWithItsLine(String level) {
    assertRefused(
        ("methods:\n  " + level.repeat(5000)).getBytes(UTF_8),
        "line 2",
        "nested more than 16 deep");
  }

  @Test
  void anAliasMayShareAValueBetweenRules() {
    Policy policy =
        read(
            rules(
                "- match: a.B/C; ignore-fields: &same [x, y]; - match: a.B/D; ignore-fields: *same"));

    assertThat(policy.of("a.B/D").ignoredFields()).containsExactly("x", "y");
  }

  @Test
  @Timeout(value = 30, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
  void aliasesWithNoEndOrAHugeOneAreRefusedWithTheirLine() {
    String manyFields = "&a '" + "x,".repeat(5000) + "x'";

    assertRefused(rules("- &a {!!merge <<: *a}"), "line 2", "aliases written out");
    assertRefused(rules("- match: &a [*a]"), "line 2", "aliases written out");
    assertRefused(
        rules("- match: a.B/C; ignore-fields: [" + manyFields + ", *a".repeat(400) + "]"),
        "line 3",
        "aliases written out");
  }

  @Test
  void aPathOrPatternOfThousandsOfPartsIsRefusedWithItsLine() {
    assertRefused(
        rules("- match: a.B/C; key-field: " + "a.".repeat(5000) + "a"), "line 3", "over 1000");
    assertRefused(rules("- match: a.B/" + "a*".repeat(5000)), "line 2", "over 1000");
  }

  @Test
  void aFileThatHoldsNoPolicyIsRefused() {
    assertRefused("# nothing\n".getBytes(UTF_8), "line 1", "empty");
    assertRefused("method: []".getBytes(UTF_8), "line 1", "unknown key 'method'");
    assertRefused("methods: []\n---\nmethods: []".getBytes(UTF_8), "line 2", "single document");
    assertRefused("# für\nmethods: []".getBytes(ISO_8859_1), "not UTF-8");
    assertThatExceptionOfType(StartupException.class)
        .isThrownBy(() -> Policy.read(directory.resolve("none"), NO_FLAGS))
        .withMessageContaining("no such file");
  }

  @ParameterizedTest
  @CsvSource({
    "*, a.B/C",
    "*, a.B",
    "*, a.*",
    "*/*, *",
    "a.B/*, a.B/C",
    "a.B/*, A.b.c",
    "a.B/*, a.B",
    "a.B/*, a.B.*",
    "a.B, /a.B/*",
    "a.B/C, a.B.C",
    "a.B.C, a.B/C",
    "a.*, a.v1.B/C*",
    "*Get*, a.B/GetAll*",
    "a.B/Get*, a.B.GetOne"
  })
  void aRuleBehindAWiderOneIsRefused(String first, String second) {
    assertRefused(two(first, second), "line 3", "can never match");
  }

  @ParameterizedTest
  @CsvSource({
    "a.B/C, a.B/*, a.B/D",
    "a.B/C, a.B, a.B/D",
    "a.B/*, a.*, a.C/D",
    "a.B/*, *, c.D/E",
    "a.*, *, D/E",
    "*Status, a.PaymentStatus, a.PaymentStatus/Refund",
    "a.B/Get*, a.B/*Get, a.B/BatchGet",
    "a.B/C, 'a.B/C,a.B/D', a.B/D"
  })
  void aRuleThatCanStillMatchIsKept(String first, String second, String method) {
    assertThat(read(two(first, second)).of(method).reconciled()).isTrue();
  }

  private static byte[] two(String first, String second) {
    return rules("- match: '%s'; - match: '%s'; reconcile: true".formatted(first, second));
  }

  private Policy read(byte[] file) {
    return Policies.read(directory, file, NO_FLAGS);
  }

  private void assertRefused(byte[] file, String... message) {
    assertThatExceptionOfType(StartupException.class)
        .isThrownBy(() -> read(file))
        .withMessageContainingAll(message)
        .withMessageNotContaining("\n");
  }
}
