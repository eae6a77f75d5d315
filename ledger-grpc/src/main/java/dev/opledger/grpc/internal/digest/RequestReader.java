package dev.opledger.grpc.internal.digest;

import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import com.google.protobuf.TypeRegistry;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.RequestDigest;
import io.grpc.KnownLength;
import io.grpc.MethodDescriptor;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** Reads requests by their protobuf descriptor, and those that have none by their bytes. */
public class RequestReader {
  final List<String> keyPath;
  final Set<String> ignoredFields;
  final LabelFields labelFields;

  /** For each request type, those of its file and of that file's imports. */
  private final Map<Descriptor, TypeRegistry> knownTypes = new ConcurrentHashMap<>();

  /** A request's digest and labels, and its size for the limit on buffered bytes. */
  public record Summary(RequestDigest digest, Labels labels, int bytes) {}

  /** {@code keyField} is a dotted path, or empty for none. */
  public RequestReader(String keyField, Set<String> ignoredFields, LabelFields labelFields) {
    this.labelFields = labelFields;
    this.keyPath = keyField.isEmpty() ? List.of() : split(keyField);
    this.ignoredFields = ignoredFields;
  }

  /** Throws {@link IllegalArgumentException} unless the path leads to one string. */
  public static void checkKeyField(Descriptor request, String path) {
    FieldDescriptor field = singularField(request, path);
    if (field == null || field.getType() != FieldDescriptor.Type.STRING) {
      throw new IllegalArgumentException(
          request.getFullName() + " has no singular string field " + path);
    }
  }

  /** Null if there is no such field, or if the path leads to or through a list or a map. */
  static @Nullable FieldDescriptor singularField(Descriptor request, String path) {
    Descriptor type = request;
    FieldDescriptor field = null;
    for (String name : split(path)) {
      field = type == null ? null : type.findFieldByName(name);
      if (field == null || field.isRepeated()) {
        return null;
      }
      type = field.getType() == FieldDescriptor.Type.MESSAGE ? field.getMessageType() : null;
    }
    return field;
  }

  /** Throws {@link IllegalArgumentException} for a request that cannot be digested. */
  public <T> Summary summarize(T request, MethodDescriptor.Marshaller<T> marshaller) {
    if (request instanceof Message message) {
      return new Summary(digest(message), labelFields.read(message), message.getSerializedSize());
    }
    byte[] bytes = serialize(request, marshaller);
    return new Summary(RequestDigest.of(Hash.sha256(bytes)), Labels.NONE, bytes.length);
  }

  /**
   * A stored row may have only the first digest, so no rule but the ignored fields may change it.
   */
  private RequestDigest digest(Message message) {
    CanonicalEncoding.Digest canonical = CanonicalEncoding.digest(message, ignoredFields);
    Hash whole =
        ignoredFields.isEmpty() ? canonical.hash() : CanonicalEncoding.sha256(message, Set.of());
    Hash lenient = canonical.hash();
    if (canonical.holdsAny()) {
      TypeRegistry known =
          knownTypes.computeIfAbsent(
              message.getDescriptorForType(), type -> TypeRegistry.newBuilder().add(type).build());
      lenient = CanonicalEncoding.lenientSha256(message, ignoredFields, known);
    }
    return RequestDigest.ofAll(canonical.hash(), whole, lenient);
  }

  /** Whether a request can carry its own key. */
  public boolean hasKeyField() {
    return !keyPath.isEmpty();
  }

  /**
   * The key in a request, or an empty string. Throws {@link IllegalArgumentException} if the
   * request cannot be read.
   */
  public String keyOf(Object request) {
    Object value = request;
    for (String name : keyPath) {
      Message message = (Message) value;
      value = message.getField(message.getDescriptorForType().findFieldByName(name));
    }
    return hasKeyField() ? (String) value : "";
  }

  private static List<String> split(String path) {
    return List.of(path.split("\\.", -1));
  }

  public static <T> byte[] serialize(T message, MethodDescriptor.Marshaller<T> marshaller) {
    try (InputStream in = marshaller.stream(message)) {
      // gRPC's own streams know their length, and reading just that spares a large buffer.
      return in instanceof KnownLength ? in.readNBytes(in.available()) : in.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
