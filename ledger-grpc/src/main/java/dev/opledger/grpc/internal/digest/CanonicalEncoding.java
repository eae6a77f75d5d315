package dev.opledger.grpc.internal.digest;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.EnumValueDescriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import com.google.protobuf.TypeRegistry;
import com.google.protobuf.UnknownFieldSet;
import com.google.protobuf.WireFormat;
import dev.opledger.internal.model.Hash;
import java.nio.ByteBuffer;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Version 1 of the canonical encoding of a request, a storage format that docs/internals/formats.md
 * specifies.
 *
 * <p>The encoding is the protobuf wire format with every freedom taken out, and has no prefix. Most
 * clients already send exactly these bytes, so the digest is usually the plain SHA-256 of what was
 * sent, and an instance that knows a field, one that holds it as unknown and one with no descriptor
 * at all agree. For the same reason the payload of a {@code google.protobuf.Any} stays opaque:
 * unpacking it would make the digest depend on which types an instance happens to know. So that is
 * left to the <em>lenient</em> encoding, whose digest is stored beside this one.
 *
 * <p>The static methods are thread-safe.
 */
public final class CanonicalEncoding {
  /** Protobuf's own parsing limit, so whatever was parsed with default settings fits. */
  static final int MAX_DEPTH = 100;

  private static final int MAP_KEY = 1;
  private static final int MAP_VALUE = 2;

  private final WireBuffer out = new WireBuffer();
  private final @Nullable AnyPayloads payloads;
  private int depth;
  private boolean holdsAny;

  /** The SHA-256 of a canonical encoding, and whether that holds an {@code Any}. */
  record Digest(Hash hash, boolean holdsAny) {}

  /** With no {@code payloads}, that of an {@code Any} stays opaque. */
  private CanonicalEncoding(@Nullable AnyPayloads payloads, int depth) {
    this.payloads = payloads;
    this.depth = depth;
  }

  /**
   * Returns the SHA-256 of the message's canonical encoding.
   *
   * @param ignoredFields dotted paths of fields to leave out, such as {@code meta.sent_time}; a
   *     path through a repeated field or a map applies to each element or value
   * @throws IllegalArgumentException if the message is nested more than 100 deep
   */
  static Hash sha256(Message message, Set<String> ignoredFields) {
    return Hash.sha256(encode(message, ignoredFields));
  }

  static Digest digest(Message message, Set<String> ignoredFields) {
    CanonicalEncoding encoding = new CanonicalEncoding(null, 0);
    Hash hash = Hash.sha256(encoding.write(message, ignoredFields));
    return new Digest(hash, encoding.holdsAny);
  }

  /** As {@link #sha256}, with the payload of each {@code Any} of a known type canonical too. */
  static Hash lenientSha256(Message message, Set<String> ignoredFields, TypeRegistry known) {
    return Hash.sha256(
        new CanonicalEncoding(new AnyPayloads(known), 0).write(message, ignoredFields));
  }

  /**
   * Checks that each dotted path names a field of the type.
   *
   * @throws IllegalArgumentException naming a path that does not
   */
  public static void checkPaths(Descriptor type, Set<String> paths) {
    for (String path : paths) {
      checkPath(type, path, path);
    }
  }

  private static void checkPath(Descriptor type, String rest, String path) {
    int dot = rest.indexOf('.');
    String name = dot < 0 ? rest : rest.substring(0, dot);
    FieldDescriptor field = type.findFieldByName(name);
    if (field == null) {
      List<String> names = type.getFields().stream().map(FieldDescriptor::getName).toList();
      throw new IllegalArgumentException(
          "Field path \"%s\" does not exist: %s has no field \"%s\"; it has %s"
              .formatted(path, type.getFullName(), name, names));
    }
    if (dot < 0) {
      return;
    }
    FieldDescriptor element =
        field.isMapField() ? field.getMessageType().findFieldByNumber(MAP_VALUE) : field;
    if (element.getJavaType() != FieldDescriptor.JavaType.MESSAGE) {
      throw new IllegalArgumentException(
          "Field path \"%s\" does not exist: %s holds no message"
              .formatted(path, field.getFullName()));
    }
    checkPath(element.getMessageType(), rest.substring(dot + 1), path);
  }

  static ByteBuffer encode(Message message, Set<String> ignoredFields) {
    return new CanonicalEncoding(null, 0).write(message, ignoredFields);
  }

  private ByteBuffer write(Message message, Set<String> ignored) {
    writeFields(message, ignored);
    return out.contents();
  }

  private Message withCanonicalPayload(Message any) {
    holdsAny = true;
    Message payload = payloads == null ? null : payloads.parse(any);
    if (payload == null || depth == MAX_DEPTH) {
      return any;
    }
    try {
      ByteBuffer canonical = new CanonicalEncoding(payloads, depth + 1).write(payload, Set.of());
      FieldDescriptor value = any.getDescriptorForType().findFieldByNumber(AnyPayloads.VALUE);
      return any.toBuilder().setField(value, ByteString.copyFrom(canonical)).buildPartial();
    } catch (IllegalArgumentException nestedTooDeeply) {
      return any;
    }
  }

  private void writeFields(Message given, Set<String> ignored) {
    Message message =
        AnyPayloads.isAny(given.getDescriptorForType()) ? withCanonicalPayload(given) : given;
    NavigableMap<Integer, UnknownFieldSet.Field> unknown =
        new TreeMap<>(message.getUnknownFields().asMap());
    // getAllFields() promises number order, extensions included.
    for (Map.Entry<FieldDescriptor, Object> entry : message.getAllFields().entrySet()) {
      FieldDescriptor field = entry.getKey();
      while (!unknown.isEmpty() && unknown.firstKey() < field.getNumber()) {
        Map.Entry<Integer, UnknownFieldSet.Field> first = unknown.pollFirstEntry();
        writeUnknown(first.getKey(), first.getValue());
      }
      if (ignored.isEmpty() || field.isExtension()) {
        writeField(field, entry.getValue(), Set.of());
      } else if (!ignored.contains(field.getName())) {
        writeField(field, entry.getValue(), pathsBelow(field.getName(), ignored));
      }
    }
    unknown.forEach(this::writeUnknown);
  }

  private void writeField(FieldDescriptor field, Object value, Set<String> ignored) {
    if (field.isMapField()) {
      writeMap(field, (List<?>) value, ignored);
    } else if (field.isPacked()) {
      int mark = out.open(field.getNumber());
      for (Object element : (List<?>) value) {
        writeScalar(field, element);
      }
      out.close(mark);
    } else if (field.isRepeated()) {
      for (Object element : (List<?>) value) {
        writeTagged(field, element, ignored);
      }
    } else if (field.hasPresence() || !value.equals(field.getDefaultValue())) {
      writeTagged(field, value, ignored);
    }
  }

  private void writeMap(FieldDescriptor field, List<?> entries, Set<String> ignored) {
    FieldDescriptor key = field.getMessageType().findFieldByNumber(MAP_KEY);
    FieldDescriptor value = field.getMessageType().findFieldByNumber(MAP_VALUE);
    // A DynamicMessage keeps duplicate keys, where generated code keeps the last.
    Map<Object, Message> sorted = new TreeMap<>(keyOrder(key));
    for (Object element : entries) {
      Message entry = (Message) element;
      Object entryKey = entry.getField(key);
      sorted.put(entryKey instanceof String text ? ByteString.copyFromUtf8(text) : entryKey, entry);
    }
    for (Message entry : sorted.values()) {
      int mark = out.open(field.getNumber());
      writeTagged(key, entry.getField(key), Set.of());
      writeTagged(value, entry.getField(value), ignored);
      entry.getUnknownFields().asMap().forEach(this::writeUnknown);
      out.close(mark);
    }
  }

  private static Comparator<Object> keyOrder(FieldDescriptor key) {
    return switch (key.getType()) {
      case STRING ->
          Comparator.comparing(
              ByteString.class::cast, ByteString.unsignedLexicographicalComparator());
      case BOOL -> Comparator.comparing(Boolean.class::cast);
      case UINT32, FIXED32 -> Comparator.comparing(Integer.class::cast, Integer::compareUnsigned);
      case UINT64, FIXED64 -> Comparator.comparing(Long.class::cast, Long::compareUnsigned);
      default -> Comparator.comparingLong(number -> ((Number) number).longValue());
    };
  }

  private void writeTagged(FieldDescriptor field, Object value, Set<String> ignored) {
    int number = field.getNumber();
    switch (field.getType()) {
      case MESSAGE -> {
        int mark = out.open(number);
        nested(() -> writeFields((Message) value, ignored));
        out.close(mark);
      }
      case GROUP -> writeGroup(number, () -> writeFields((Message) value, ignored));
      default -> {
        out.tag(number, field.getLiteType().getWireType());
        writeScalar(field, value);
      }
    }
  }

  private void writeScalar(FieldDescriptor field, Object value) {
    switch (field.getType()) {
      case INT32, INT64, UINT64 -> out.varint(((Number) value).longValue());
      case UINT32 -> out.varint(Integer.toUnsignedLong((Integer) value));
      case SINT32, SINT64 ->
          out.varint(CodedOutputStream.encodeZigZag64(((Number) value).longValue()));
      case BOOL -> out.varint((Boolean) value ? 1 : 0);
      case ENUM -> out.varint(((EnumValueDescriptor) value).getNumber());
      case FIXED32, SFIXED32 -> out.fixed32((Integer) value);
      case FIXED64, SFIXED64 -> out.fixed64((Long) value);
      // Not the raw bits: every NaN becomes the same one, as it does in Message.equals.
      case FLOAT -> out.fixed32(Float.floatToIntBits((Float) value));
      case DOUBLE -> out.fixed64(Double.doubleToLongBits((Double) value));
      case STRING -> out.delimited(ByteString.copyFromUtf8((String) value));
      case BYTES -> out.delimited((ByteString) value);
      case MESSAGE, GROUP -> throw new AssertionError(field.getFullName() + " is not a scalar");
    }
  }

  private void writeUnknown(int number, UnknownFieldSet.Field field) {
    for (long value : field.getVarintList()) {
      out.tag(number, WireFormat.WIRETYPE_VARINT);
      out.varint(value);
    }
    for (int value : field.getFixed32List()) {
      out.tag(number, WireFormat.WIRETYPE_FIXED32);
      out.fixed32(value);
    }
    for (long value : field.getFixed64List()) {
      out.tag(number, WireFormat.WIRETYPE_FIXED64);
      out.fixed64(value);
    }
    for (ByteString value : field.getLengthDelimitedList()) {
      out.tag(number, WireFormat.WIRETYPE_LENGTH_DELIMITED);
      out.delimited(value);
    }
    for (UnknownFieldSet group : field.getGroupList()) {
      writeGroup(number, () -> group.asMap().forEach(this::writeUnknown));
    }
  }

  private void writeGroup(int number, Runnable fields) {
    out.tag(number, WireFormat.WIRETYPE_START_GROUP);
    nested(fields);
    out.tag(number, WireFormat.WIRETYPE_END_GROUP);
  }

  private void nested(Runnable fields) {
    if (++depth > MAX_DEPTH) {
      throw new IllegalArgumentException(
          "The request is nested more than " + MAX_DEPTH + " messages deep");
    }
    fields.run();
    depth--;
  }

  private static Set<String> pathsBelow(String name, Set<String> paths) {
    Set<String> below = new HashSet<>();
    for (String path : paths) {
      if (path.startsWith(name) && path.startsWith(".", name.length())) {
        below.add(path.substring(name.length() + 1));
      }
    }
    return below;
  }
}
