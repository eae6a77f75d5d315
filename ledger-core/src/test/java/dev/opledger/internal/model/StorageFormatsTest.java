package dev.opledger.internal.model;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Pins docs/internals/formats.md. The vectors come from Python's hashlib and struct, not from this
 * code. If one changes, rows that are already stored can no longer be found or replayed.
 */
class StorageFormatsTest {
  private static final HexFormat HEX = HexFormat.of();

  @ParameterizedTest
  @ValueSource(strings = {"rent-2026-03", "  rent-2026-03 ", " \"rent-2026-03\" "})
  void keyHash(String key) {
    assertThat(Identity.hashKey(key).hex())
        .isEqualTo("f93ea005bcf79e9cf71b1736a87c6713ac87ac8b70f8b64ea839e6f126c22e94");
  }

  @Test
  void keyHashKeepsCaseAndWhatIsInsideTheQuotes() {
    assertThat(Identity.hashKey("\"\" A\"\"").hex())
        .isEqualTo("2cb7a961f7f104b8b9c6aa642df43fb411766b875fbfa38f599848b798d6e4e4");
  }

  @Test
  void callerFingerprint() {
    assertThat(Identity.fingerprint("alice").hex())
        .isEqualTo("2bd806c97f0e00af1a1fc3328fa763a9269723c8db8fac4f93af71db186d6e90");
    assertThat(Identity.fingerprint("zoë").hex())
        .isEqualTo("2752b88686847fa5c86f47b94ce652b7b3f22a91c37617d451a4db9afa431450");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "opledger.demo.v1.Bank/Transfer",
        "/opledger.demo.v1.Bank/Transfer",
        "opledger.demo.v1.Bank.Transfer"
      })
  void operationId(String method) {
    assertThat(Identity.of("rent-2026-03", "alice", method).id().text())
        .isEqualTo("op1_f93ea005bcf7dc63065a626b3fbcf19ec3cf6accc3b3");
  }

  @Test
  void etag() {
    assertThat(new Token(0xabcL, 255, 11).etag()).isEqualTo("0000000000000abc-ff-11");
    assertThat(new Token(-1L, 1, 0).etag()).isEqualTo("ffffffffffffffff-1-0");
  }

  @Test
  void storedSuccess() {
    List<Outcome.Entry> headers = List.of(new Outcome.Entry("a", HEX.parseHex("31")));
    List<Outcome.Entry> trailers = List.of(new Outcome.Entry("t-bin", HEX.parseHex("00ff")));

    assertStoredAs(
        new Outcome(0, "", headers, trailers, HEX.parseHex("082a")),
        "01000000000000000001000000016100000001310000000100000005742d62696e0000000200ff00000002082a");
  }

  @Test
  void storedTrailersOnlyRefusal() {
    assertStoredAs(
        new Outcome(9, "né", null, List.of(), null), "0109000000036ec3a9ffffffff00000000ffffffff");
  }

  @Test
  void anEmptyResponseIsNotAnAbsentOne() {
    assertStoredAs(Outcome.success(new byte[0]), "010000000000000000000000000000000000");
    assertStoredAs(Outcome.success(null), "0100000000000000000000000000ffffffff");
  }

  @Test
  void anOutcomeOfALaterVersionIsRefused() {
    byte[] stored = Outcome.success(null).encode();
    stored[0] = 2;

    assertThatIllegalArgumentException().isThrownBy(() -> Outcome.decode(stored));
  }

  private static void assertStoredAs(Outcome outcome, String hex) {
    assertThat(HEX.formatHex(outcome.encode())).isEqualTo(hex);
    assertThat(Outcome.decode(HEX.parseHex(hex))).usingRecursiveComparison().isEqualTo(outcome);
  }
}
