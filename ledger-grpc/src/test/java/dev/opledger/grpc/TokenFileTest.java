package dev.opledger.grpc;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.grpc.TokenFile.Token;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TokenFileTest {
  @Test
  void aBadFileKeepsOnlyTheTokensWhoseLinesAreUnchanged() {
    List<Token> before = TokenFile.parse("f", "ana s1\nben s2\ncy s3\ndi s4".getBytes(UTF_8));
    String bad = "\uFEFFana  s1\r\n#ben s2\ncy s3 read-only\ned s5\nthis line is wrong";

    assertThat(TokenFile.stillIn(before, bad.getBytes(UTF_8)))
        .containsExactly(new Token("ana", "s1", false));
    assertThat(TokenFile.stillIn(before, new byte[0])).isEmpty();
  }

  @Test
  void bareNamedAndReadOnlyTokensShareAFile() {
    String file = "\uFEFF# On call\r\ns1\r\n\r\n zoë\ts2 \r\nben s3  READ-ONLY";

    assertThat(TokenFile.parse("f", file.getBytes(UTF_8)))
        .containsExactly(
            new Token("admin", "s1", false),
            new Token("zoë", "s2", false),
            new Token("ben", "s3", true));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "secret read-only",
        "secret readonly",
        "secret READ_ONLY",
        "ben read-only secret",
        "ben secret readonly",
        "ben s1 read-only"
      })
  void aLineThatCouldGiveMoreRightsThanWereMeantIsRefusedUnquoted(String line) {
    assertThatThrownBy(() -> TokenFile.parse("f", ("ana s1\n" + line).getBytes(UTF_8)))
        .hasMessageStartingWith("Line 2 of f")
        .hasMessageNotContaining("secret");
  }
}
