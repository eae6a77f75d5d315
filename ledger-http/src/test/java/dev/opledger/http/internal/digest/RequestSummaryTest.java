package dev.opledger.http.internal.digest;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.RequestDigest;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * The digest is a storage format. The known values come from another program, written from
 * docs/internals/formats.md.
 */
class RequestSummaryTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      application/json                  | {"b": "é", "a": [1.50, 100, true, null]} | a047a2b7741c69de9c91b94b2947d908e0035a47a60e8fcf2ff1996810b1af95
      application/x-www-form-urlencoded | c&a=2                                    | 185a01de1b76d6e087fa2c1a208c4fe45eac56614e74529317632a470f8f73e7
      multipart/form-data; boundary=x   | --x~Content-Disposition: form-data; name="a"~~1~--x--~ | c06cda5c8989f7dcb5e6edc96d965e69b2bf8c5b3ffa94fe0da429a510729b91
      text/plain                        | hello                                    | b2477f592c77af8a05407270b082a72c983b30a32713cd2d55742f40f137f3f9
      """)
  void digestHasItsKnownValue(String type, String body, String digest) throws OverLimitException {
    assertThat(of(type, body.replace("~", "\r\n"), JsonFields.NONE).digest())
        .isEqualTo(RequestDigest.of(Hash.fromBytes(HexFormat.of().parseHex(digest))));
  }

  @ParameterizedTest
  @ValueSource(strings = {"application/json", "application/x-www-form-urlencoded", "text/plain"})
  void newRuleDoesNotRefuseARetry(String type) throws OverLimitException {
    String body = "{\"id\":7,\"sent\":1}";
    RequestSummary before = of(type, body, JsonFields.NONE);
    RequestSummary after = of(type, body, new JsonFields("id", Set.of("sent"), Set.of()));

    assertThat(before.digest().matches(after.digest())).isTrue();
    assertThat(after.digest().matches(before.digest())).isTrue();
    assertThat(after.fieldKey()).isEqualTo("7");
  }

  @Test
  void memberWithADotInItsNameIsNoPath() throws OverLimitException {
    JsonFields fields = new JsonFields("a.b", Set.of("a.c"), Set.of());
    RequestSummary first = of("application/json", "{\"a.b\":\"k\",\"a.c\":1}", fields);

    assertThat(first.fieldKey()).isEmpty();
    assertThat(
            first
                .digest()
                .matches(of("application/json", "{\"a.b\":\"k\",\"a.c\":2}", fields).digest()))
        .isFalse();
  }

  @Test
  void multipartThatBreaksOffIsComparedByItsBytes() throws OverLimitException {
    String type = "multipart/form-data; boundary=x";
    String body = "--x\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1";

    assertThat(of(type, body, JsonFields.NONE).digest())
        .isEqualTo(of("text/plain", body, JsonFields.NONE).digest());
  }

  /** Bodies of the characters that the parsers care about, under each type. */
  @Test
  void anyBodyGetsADigestOfItsOwn() throws OverLimitException {
    Random random = new Random(1);
    List<String> pieces =
        List.of(
            "{",
            "}",
            "[",
            "]",
            "\"",
            ":",
            ",",
            "1",
            "e9999999999",
            "-",
            "\\u",
            "%",
            "=",
            "--x",
            "--",
            "\r\n",
            "a: b",
            "\0",
            "é");
    for (String type :
        List.of(
            "application/json",
            "application/x-www-form-urlencoded",
            "multipart/mixed; boundary=x",
            "multipart/mixed")) {
      for (int n = 0; n < 2_000; n++) {
        String body =
            random
                .ints(random.nextInt(12), 0, pieces.size())
                .mapToObj(pieces::get)
                .collect(Collectors.joining());

        assertThat(of(type, body + "#", JsonFields.NONE).digest())
            .as(body)
            .isNotEqualTo(of(type, "", JsonFields.NONE).digest());
        assertThat(of(type, body, JsonFields.NONE).digest())
            .as(body)
            .isEqualTo(of(type, body, JsonFields.NONE).digest());
      }
    }
  }

  private static RequestSummary of(String type, String body, JsonFields fields)
      throws OverLimitException {
    HeaderMap headers = new HeaderMap();
    headers.add("content-type", type);
    return RequestSummary.of(
        new RequestHead("POST", "Shop.Example", "/%6frders/", "b=x+y&a=1", headers),
        body.getBytes(UTF_8),
        fields);
  }
}
