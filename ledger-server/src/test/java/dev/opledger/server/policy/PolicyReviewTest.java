package dev.opledger.server.policy;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Api;
import com.google.protobuf.Empty;
import com.google.protobuf.Struct;
import dev.opledger.server.policy.PolicyReview.Method;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PolicyReviewTest {
  private static final Map<String, Method> METHODS =
      Map.of(
          "a.B/Put", new Method(Api.getDescriptor(), true),
          "a.B/Tag", new Method(Struct.getDescriptor(), true),
          "a.B/Watch", new Method(Empty.getDescriptor(), false),
          "a.C/Get", new Method(Empty.getDescriptor(), true));

  @TempDir private Path directory;

  @Test
  void everyKnownMethodHasItsLine() {
    PolicyReview review =
        review(
            "- match: a.B/Put; effect: transactional; key-field: name; timeout: 90s; retention: 30d");

    assertThat(review.summary())
        .containsExactly(
            "a.B/Put: effect transactional, require-key true, key-field name, timeout 1m30s,"
                + " retention 30d (rule at line 2)",
            "a.B/Tag: effect external, require-key false (no rule)",
            "a.B/Watch: passes through, as a stream or a method with no side effects",
            "a.C/Get: skip, so unprotected (--skip)");
    assertThat(review.warnings()).isEmpty();
    assertThat(review.errors()).isEmpty();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "- match: [a.B/Put, a.B/Tpyo]|line 2: a.B/Tpyo matches no method",
        "- match: a.B/Put; - match: a.B/P*|line 3: earlier rules take every known method",
        "- match: a.B/Watch; require-key: true|line 2: this rule has no effect",
        "- match: a.C/Get; effect: transactional|line 2: this rule has no effect"
      })
  void aRuleWithNoEffectIsWarnedOf(String rules, String warning) {
    assertThat(review(rules).warnings()).singleElement().asString().contains(warning);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "- match: a.B/Put; key-field: nmae|line 3: key-field nmae is not one string",
        "- match: a.B/Put; key-field: source_context|not one string",
        "- match: a.B/Put; key-field: methods.name|not one string",
        "- match: a.B/*; key-field: name|in the request of a.B/Tag, which has [fields]",
        "- match: a.B/*; ignore-fields: [version, name.x]|line 3: ignore-fields has name.x",
        "- match: a.B/*; label-fields: [version, payee]|line 3: label-fields has payee, which is in no",
        "- match: a.B/Put; label-fields: methods.name|line 3: label-fields has methods.name, which is a list"
      })
  void aFieldThatIsNotThereIsAnError(String rules, String error) {
    assertThat(review(rules).errors()).singleElement().asString().contains(error);
  }

  @Test
  void fieldsAreFoundInAnySpelling() {
    Policy policy =
        policy(
            "- match: a.B/*; key-field: SourceContext.FILE_NAME;"
                + " ignore-fields: [Methods.requestTypeUrl, elsewhere]; label-fields: [SourceContext, elsewhere]");

    assertThat(RequestFields.find(policy.of("a.B/Put"), Api.getDescriptor()))
        .contains(
            new RequestFields(
                "source_context.file_name",
                Set.of("methods.request_type_url"),
                Map.of("SourceContext", "source_context")));
  }

  @Test
  void aCodeThatProvesNothingIsWarnedOfWithItsLine() {
    assertThat(PolicyReview.doubtfulCodes(policy("- match: a.B; not-applied-codes: [14, ABORTED]")))
        .singleElement()
        .asString()
        .contains("line 3: not-applied-codes has UNAVAILABLE");
  }

  private PolicyReview review(String rules) {
    return new PolicyReview(policy(rules), METHODS);
  }

  private Policy policy(String rules) {
    return Policies.read(
        directory, Policies.rules(rules), Policies.flags(List.of(), List.of("a.C")));
  }
}
