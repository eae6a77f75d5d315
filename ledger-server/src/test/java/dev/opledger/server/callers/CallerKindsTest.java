package dev.opledger.server.callers;

import static dev.opledger.server.proxy.Calls.with;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.internal.caller.CallerKind;
import io.grpc.Metadata;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CallerKindsTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "Bearer sk_live_4eC39Hq",
        "sk_live_4eC39Hq",
        "Token token=9f8e",
        "ApiKey aWQ6a2V5==",
        "Bearer SG.abc.def"
      })
  void apiKeyIsItsOwnName(String value) {
    assertThat(apiKey(value)).contains(value);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "Bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln",
        "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.",
        "JWT eyJhbGciOiJkaXIifQ..aXY.Y2lwaGVy.dGFn",
        "Bearer v4.public.eyJkYXRhIjoi",
        "AWS4-HMAC-SHA256 Credential=AKID/20260101, SignedHeaders=host, Signature=ab12",
        "AWS AKID:frJIUN8DYpKDtOLCwo",
        "Digest username=\"ann\", response=\"6629\"",
        "OAuth oauth_token=\"a\", oauth_signature=\"b\"",
        "HMAC-SHA256 id:c2ln",
        "Negotiate YIIFzw",
        "Basic YW5uOnNlY3JldA==",
        "basic   YW5uOnNlY3JldA==",
        "Bearer ",
        ""
      })
  void credentialThatChangesOrCanBeGuessedNamesNobody(String value) {
    assertThat(apiKey(value)).isEmpty();
  }

  /** If this form changes, stored keys stop matching their caller. */
  @Test
  void listNamesItsCallerInOneFormThatNoOtherValuesGive() {
    assertThat(list("x", "y")).contains("header:a=x,header:b=y");
    assertThat(list("x,header:b=y", "50%")).contains("header:a=x%2Cheader:b=y,header:b=50%25");
    assertThat(list("x", "")).isEmpty();
  }

  private static Optional<String> apiKey(String value) {
    return new ApiKeyCallers()
        .nameOf(ExecutableApi.credentialsOf(null, with(new Metadata(), "authorization", value)));
  }

  private static Optional<String> list(String a, String b) {
    return new CallerList(
            Map.of(
                "header:b", CallerKind.parse("header:b"), "header:a", CallerKind.parse("header:a")))
        .nameOf(ExecutableApi.credentialsOf(null, with(with(new Metadata(), "a", a), "b", b)));
  }
}
