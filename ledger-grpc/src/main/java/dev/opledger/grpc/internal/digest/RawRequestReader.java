package dev.opledger.grpc.internal.digest;

import com.google.protobuf.CodedInputStream;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Descriptors.OneofDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.Message;
import com.google.protobuf.TypeRegistry;
import com.google.protobuf.WireFormat;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.RequestDigest;
import io.grpc.MethodDescriptor;
import java.io.IOException;
import java.util.Set;
import java.util.concurrent.Semaphore;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Reads requests that are held as bytes, in bounded memory. A request that does not parse, or would
 * cost too much to, is compared by its bytes alone: whether it is valid is for the upstream to say.
 */
public final class RawRequestReader extends RequestReader {
  private static final int MAX_VALUES = 100_000;
  private static final int HEAP_BYTES_PER_VALUE = 300;
  private static final int PARSING_HEAP_BYTES = 32 << 20;
  private static final Semaphore parsingHeap = new Semaphore(PARSING_HEAP_BYTES);

  private final Function<Object, byte[]> bytesOf;
  private final @Nullable Descriptor type;
  private final TypeRegistry knownTypes;

  /** With no type there can be no key field, and no field is ignored or a label. */
  public RawRequestReader(
      Function<Object, byte[]> bytesOf,
      @Nullable Descriptor type,
      TypeRegistry knownTypes,
      String keyField,
      Set<String> ignoredFields,
      LabelFields labelFields) {
    super(keyField, ignoredFields, labelFields);
    this.bytesOf = bytesOf;
    this.type = type;
    this.knownTypes = knownTypes;
  }

  @Override
  public <T> Summary summarize(T request, MethodDescriptor.Marshaller<T> marshaller) {
    byte[] bytes = bytesOf.apply(request);
    Hash plain = Hash.sha256(bytes);
    Summary parsed = type == null ? null : parse(bytes, type, plain);
    return parsed == null
        ? new Summary(RequestDigest.of(plain), Labels.NONE, bytes.length)
        : parsed;
  }

  /** A stored row may have only the first two digests, so no rule may change them. */
  private @Nullable Summary parse(byte[] bytes, Descriptor type, Hash plain) {
    try {
      long values = ValueCount.of(CodedInputStream.newInstance(bytes), type, MAX_VALUES);
      if (values > MAX_VALUES) {
        return null;
      }
      int heap =
          (int) Math.min(PARSING_HEAP_BYTES, 4L * bytes.length + values * HEAP_BYTES_PER_VALUE);
      parsingHeap.acquireUninterruptibly(heap);
      try {
        Message message = DynamicMessage.newBuilder(type).mergeFrom(bytes).buildPartial();
        CanonicalEncoding.Digest canonical = CanonicalEncoding.digest(message, Set.of());
        Hash lenient =
            canonical.holdsAny() || !ignoredFields.isEmpty()
                ? CanonicalEncoding.lenientSha256(message, ignoredFields, knownTypes)
                : canonical.hash();
        return new Summary(
            RequestDigest.ofAll(canonical.hash(), plain, lenient),
            labelFields.read(message),
            bytes.length);
      } finally {
        parsingHeap.release(heap);
      }
    } catch (IOException | RuntimeException notOfThisType) {
      return null;
    }
  }

  /** Builds no message, since a request that is too large to parse must not lose its key. */
  @Override
  public String keyOf(Object request) {
    if (type == null || !hasKeyField()) {
      return "";
    }
    try {
      return scan(CodedInputStream.newInstance(bytesOf.apply(request)), type, 0, "");
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "the request is not a valid " + type.getFullName() + ", so its key cannot be read", e);
    }
  }

  /**
   * Finds what a parser would: the last value wins, a message that comes twice is merged, and
   * another member of a oneof clears it.
   */
  private String scan(CodedInputStream in, Descriptor holder, int level, String before)
      throws IOException {
    FieldDescriptor wanted = holder.findFieldByName(keyPath.get(level));
    int wantedTag = wanted.getNumber() << 3 | WireFormat.WIRETYPE_LENGTH_DELIMITED;
    String key = before;
    for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
      if (tag != wantedTag) {
        key = displaces(tag, wanted) ? "" : key;
        if (!in.skipField(tag)) {
          throw new IOException("a group ends that never began");
        }
      } else if (level == keyPath.size() - 1) {
        key = in.readString();
      } else {
        int outer = in.pushLimit(in.readRawVarint32());
        key = scan(in, wanted.getMessageType(), level + 1, key);
        in.popLimit(outer);
      }
    }
    return key;
  }

  private static boolean displaces(int tag, FieldDescriptor wanted) {
    OneofDescriptor choice = wanted.getContainingOneof();
    FieldDescriptor other =
        wanted.getContainingType().findFieldByNumber(WireFormat.getTagFieldNumber(tag));
    return choice != null
        && other != null
        && choice.equals(other.getContainingOneof())
        && other.getLiteType().getWireType() == WireFormat.getTagWireType(tag);
  }
}
