package dev.opledger.grpc.internal.digest;

import com.google.protobuf.ByteString;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.EnumValueDescriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import com.google.protobuf.TextFormat;
import dev.opledger.internal.model.Labels;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * The fields of a request that become its operation's labels.
 *
 * @param paths by the label's name, the dotted path of a field that is not in a list or a map
 */
public record LabelFields(Map<String, String> paths) {
  public static final LabelFields NONE = new LabelFields(Map.of());

  /** Labels that are named after their paths. Throws {@link IllegalArgumentException}. */
  public static LabelFields of(Descriptor request, Set<String> paths) {
    Labels.checkNames(paths);
    for (String path : paths) {
      if (RequestReader.singularField(request, path) == null) {
        throw new IllegalArgumentException(
            request.getFullName() + " has no singular field " + path);
      }
    }
    return new LabelFields(paths.stream().collect(Collectors.toMap(path -> path, path -> path)));
  }

  /** A field that is not set, or is empty, gives no label. */
  Labels read(Message request) {
    if (paths.isEmpty()) {
      return Labels.NONE;
    }
    Map<String, String> values = new HashMap<>();
    paths.forEach((name, path) -> values.put(name, textAt(request, path)));
    values.values().removeIf(String::isEmpty);
    return Labels.of(values);
  }

  private static String textAt(Message holder, String path) {
    String[] firstAndRest = path.split("\\.", 2);
    FieldDescriptor field = holder.getDescriptorForType().findFieldByName(firstAndRest[0]);
    if (field.hasPresence() && !holder.hasField(field)) {
      return "";
    }
    Object value = holder.getField(field);
    if (firstAndRest.length > 1) {
      return textAt((Message) value, firstAndRest[1]);
    }
    return switch (field.getType()) {
      case UINT32, FIXED32 -> Integer.toUnsignedString((Integer) value);
      case UINT64, FIXED64 -> Long.toUnsignedString((Long) value);
      case ENUM -> ((EnumValueDescriptor) value).getName();
      case BYTES -> HexFormat.of().formatHex(((ByteString) value).toByteArray());
      case MESSAGE, GROUP ->
          TextFormat.printer().escapingNonAscii(false).shortDebugString((Message) value);
      default -> value.toString();
    };
  }
}
