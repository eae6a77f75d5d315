package dev.opledger.grpc.internal.digest;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Any;
import com.google.protobuf.ByteString;
import com.google.protobuf.TypeRegistry;
import dev.opledger.grpc.testing.Sample;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.RequestDigest;
import java.io.IOException;
import java.util.Collections;
import java.util.HexFormat;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The digests that the library and the proxy store beside the canonical one. */
class LenientDigestTest {
  private static final String SAMPLE = "x/opledger.test.Sample";
  private static final ByteString IN_ORDER = bytes("0801 120161");
  private static final ByteString REVERSED = bytes("120161 0801");

  /**
   * The vector of docs/internals/formats.md: the type is x/google.protobuf.Duration, and 1 s 2 ns.
   */
  @Test
  void theThreeDigestsOfOneRequestAreFixed() {
    String url = "0a1a782f676f6f676c652e70726f746f6275662e4475726174696f6e";
    String sent = "faffffff0f22" + url + "120410020801 120161 0807";
    String canonical = "0807 120161 faffffff0f22" + url + "120410020801";
    String lenient = "0807 faffffff0f22" + url + "120408011002";

    assertThat(proxy(bytes(sent), "text"))
        .isEqualTo(new RequestDigest(hash(canonical), hash(sent), hash(lenient), null));
    assertThat(hash(lenient).bytes())
        .asHexString()
        .isEqualToIgnoringCase("fcc31219cf5395a76a531325879806db9dcdb8e9d9acab8127719d0de35dba7a");
  }

  @Test
  void equalPayloadsMatchAndOthersDoNot() throws IOException {
    for (int seed = 0; seed < 200; seed++) {
      RandomMessages random = new RandomMessages(seed);
      Sample payload = random.sample(10);
      Sample first = holding(SAMPLE, random.shuffled(payload));
      Sample retry = holding(SAMPLE, random.shuffled(payload));
      Sample other =
          holding(
              SAMPLE, payload.toBuilder().setAmount(~payload.getAmount()).build().toByteString());

      assertThat(library(first).matches(library(retry))).as("seed %d", seed).isTrue();
      assertThat(proxy(first.toByteString()).matches(library(retry))).as("seed %d", seed).isTrue();
      assertThat(library(first).matches(library(other))).as("seed %d", seed).isFalse();
    }
  }

  @Test
  void thePrimaryDigestLeavesThePayloadOpaque() {
    Sample request = holding(SAMPLE, REVERSED).toBuilder().setText("now").build();

    assertThat(library(request).primary()).isEqualTo(Hash.sha256(request.toByteArray()));
    assertThat(library(request, "text").primary())
        .isEqualTo(Hash.sha256(holding(SAMPLE, REVERSED).toByteArray()));
  }

  @Test
  void theSameRequestMatchesWhateverFieldsAreIgnored() {
    Sample request = Sample.newBuilder().setAmount(5).setText("now").setFlag(true).build();

    assertThat(library(request).matches(library(request, "text"))).isTrue();
    assertThat(library(request, "flag").matches(library(request, "text"))).isTrue();
    assertThat(proxy(request.toByteString(), "flag").matches(proxy(request.toByteString(), "text")))
        .isTrue();
  }

  @Test
  void aPayloadThatCannotBeParsedCountsByteForByte() {
    ByteString junk = bytes("ff");

    assertThat(match(holding("x/other.Type", IN_ORDER), holding("x/other.Type", REVERSED)))
        .isFalse();
    assertThat(
            match(holding(SAMPLE, IN_ORDER.concat(junk)), holding(SAMPLE, REVERSED.concat(junk))))
        .isFalse();
  }

  @ParameterizedTest
  @CsvSource({"9998, 0, true", "9999, 0, false", "0, 1000000, true", "0, 1048576, false"})
  void theWorkIsBounded(int values, int size, boolean parsed) {
    ByteString bulk =
        Sample.newBuilder()
            .addAllWords(Collections.nCopies(values, ""))
            .setBlob(ByteString.copyFrom(new byte[size]))
            .build()
            .toByteString();

    assertThat(
            match(holding(SAMPLE, IN_ORDER.concat(bulk)), holding(SAMPLE, REVERSED.concat(bulk))))
        .isEqualTo(parsed);
  }

  @ParameterizedTest
  @CsvSource({"50, true", "51, false", "2000, false"})
  void nestedPayloadsAreParsedDownToTheDepthLimit(int levels, boolean parsed) {
    assertThat(match(nested(levels, IN_ORDER), nested(levels, REVERSED))).isEqualTo(parsed);
  }

  private static Sample nested(int levels, ByteString innermost) {
    Sample request = holding(SAMPLE, innermost);
    for (int level = 1; level < levels; level++) {
      request = holding(SAMPLE, request.toByteString());
    }
    return request;
  }

  private static boolean match(Sample first, Sample retry) {
    return library(first).matches(library(retry));
  }

  private static Sample holding(String url, ByteString payload) {
    return Sample.newBuilder().setAny(Any.newBuilder().setTypeUrl(url).setValue(payload)).build();
  }

  private static RequestDigest library(Sample request, String... ignored) {
    return new RequestReader("", Set.of(ignored), LabelFields.NONE)
        .summarize(request, null)
        .digest();
  }

  private static RequestDigest proxy(ByteString request, String... ignored) {
    TypeRegistry known = TypeRegistry.newBuilder().add(Sample.getDescriptor()).build();
    return new RawRequestReader(
            byte[].class::cast,
            Sample.getDescriptor(),
            known,
            "",
            Set.of(ignored),
            LabelFields.NONE)
        .summarize(request.toByteArray(), null)
        .digest();
  }

  private static Hash hash(String hex) {
    return Hash.sha256(bytes(hex).toByteArray());
  }

  private static ByteString bytes(String hex) {
    return ByteString.copyFrom(HexFormat.of().parseHex(hex.replace(" ", "")));
  }
}
