package dev.opledger.grpc.internal.digest;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import com.google.protobuf.ByteString;
import com.google.protobuf.DescriptorProtos.DescriptorProto;
import com.google.protobuf.DescriptorProtos.SourceCodeInfo.Location;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Message;
import com.google.protobuf.TypeRegistry;
import dev.opledger.grpc.testing.Sample;
import dev.opledger.internal.model.RequestDigest;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A request that would cost too much to parse is compared by its bytes, and keeps its key. */
class RawRequestReaderTest {
  private static final byte START_OF_GROUP = 0x7b;

  @ParameterizedTest
  @CsvSource({"100000, true", "100001, false"})
  void messagesAreCounted(int count, boolean parsed) {
    var children = Collections.nCopies(count, DescriptorProto.getDefaultInstance());

    assertThat(isParsed(DescriptorProto.newBuilder().addAllNestedType(children).build()))
        .isEqualTo(parsed);
  }

  @ParameterizedTest
  @CsvSource({"99999, true", "100000, false"})
  void packedNumbersAreCounted(int count, boolean parsed) {
    assertThat(isParsed(Location.newBuilder().addAllPath(Collections.nCopies(count, 1)).build()))
        .isEqualTo(parsed);
  }

  @ParameterizedTest
  @CsvSource({"100, true", "101, false"})
  void nestingIsLimited(int depth, boolean parsed) {
    DescriptorProto message = DescriptorProto.getDefaultInstance();
    for (int i = 0; i < depth; i++) {
      message = DescriptorProto.newBuilder().addNestedType(message).build();
    }

    assertThat(isParsed(message)).isEqualTo(parsed);
  }

  @Test
  void endlessNestingDoesNotOverflowTheStack() {
    byte[] request = new byte[1 << 20];
    Arrays.fill(request, START_OF_GROUP);

    assertThat(isParsed(DescriptorProto.getDescriptor(), request)).isFalse();
  }

  /** A proto2 parser reads both of these Latin-1 letters as one replacement character. */
  @Test
  void textsThatAreNotUtf8AreToldApart() {
    Descriptor type = DescriptorProto.getDescriptor();
    RequestDigest first = digest(type, new byte[] {0x0a, 2, 'M', (byte) 0xfc});

    assertThat(first.matches(digest(type, new byte[] {0x0a, 2, 'M', (byte) 0xf6}))).isFalse();
    assertThat(first.matches(digest(type, new byte[] {0x0a, 2, 'M', (byte) 0xfc}))).isTrue();
    assertThat(isParsed(DescriptorProto.newBuilder().setName("Mü").build())).isTrue();
  }

  /** Messages that follow one another on the wire are merged. */
  @ParameterizedTest
  @ValueSource(strings = {"text", "name", "child.text", "child.name"})
  void theKeyIsWhatAParserFindsInItsField(String path) throws IOException {
    int keys = 0;
    for (int seed = 0; seed < 500; seed++) {
      RandomMessages random = new RandomMessages(seed);
      ByteString sent =
          random.shuffled(random.sample(10)).concat(random.shuffled(random.sample(10)));
      String key =
          new RequestReader(path, Set.of(), LabelFields.NONE).keyOf(Sample.parseFrom(sent));
      keys += key.isEmpty() ? 0 : 1;

      assertThat(reader(Sample.getDescriptor(), path).keyOf(sent.toByteArray()))
          .as("seed %d", seed)
          .isEqualTo(key);
    }
    assertThat(keys).isPositive();
  }

  @Test
  void aRequestThatCannotBeReadIsNotTakenForOneWithNoKey() {
    byte[] endless = new byte[1 << 20];
    Arrays.fill(endless, START_OF_GROUP);
    RequestReader reader = reader(Sample.getDescriptor(), "child.text");

    for (byte[] request : List.of(endless, new byte[] {0x22, 9, 0x12, 1, 'k'}, new byte[] {0x7c})) {
      assertThatIllegalArgumentException().isThrownBy(() -> reader.keyOf(request));
    }
  }

  /** Pads the first tag to two bytes, so that the canonical digest differs from the plain one. */
  private static boolean isParsed(Message request) {
    byte[] minimal = request.toByteArray();
    ByteBuffer padded = ByteBuffer.allocate(minimal.length + 1);
    padded.put((byte) (minimal[0] | 0x80)).put((byte) 0).put(minimal, 1, minimal.length - 1);
    return isParsed(request.getDescriptorForType(), padded.array());
  }

  private static boolean isParsed(Descriptor type, byte[] request) {
    return !digest(type, request).equals(digest(null, request));
  }

  private static RequestDigest digest(Descriptor type, byte[] request) {
    return reader(type, "").summarize(request, null).digest();
  }

  private static RequestReader reader(Descriptor type, String keyField) {
    return new RawRequestReader(
        byte[].class::cast,
        type,
        TypeRegistry.getEmptyTypeRegistry(),
        keyField,
        Set.of(),
        LabelFields.NONE);
  }
}
