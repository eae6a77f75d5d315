package dev.opledger.server.policy;

import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The fields that a rule names, found in one request type and spelled as that type spells them.
 *
 * @param keyField a dotted path, or empty for none
 * @param labels by each label's name, the path of its field
 */
public record RequestFields(String keyField, Set<String> ignored, Map<String, String> labels) {
  public static final RequestFields NONE = new RequestFields("", Set.of(), Map.of());

  /**
   * Empty if a field that identifies requests is named and the type is not known, or if it lacks
   * the key field. It may lack any other, since a rule can match methods with several types.
   */
  public static Optional<RequestFields> find(MethodSettings settings, @Nullable Descriptor type) {
    if (type == null) {
      return Optional.of(NONE)
          .filter(none -> settings.keyField().isEmpty() && settings.ignoredFields().isEmpty());
    }
    Map<String, String> labels = new HashMap<>();
    for (String typed : settings.labelFields()) {
      singularPath(type, typed).ifPresent(path -> labels.put(typed, spell(path)));
    }
    Set<String> ignored =
        settings.ignoredFields().stream()
            .flatMap(typed -> path(type, typed).stream())
            .map(RequestFields::spell)
            .collect(Collectors.toUnmodifiableSet());
    if (settings.keyField().isEmpty()) {
      return Optional.of(new RequestFields("", ignored, labels));
    }
    return singularPath(type, settings.keyField())
        .filter(path -> path.get(path.size() - 1).getType() == FieldDescriptor.Type.STRING)
        .map(path -> new RequestFields(spell(path), ignored, labels));
  }

  /** A path that leads to one value. */
  static Optional<List<FieldDescriptor>> singularPath(Descriptor request, String typed) {
    return path(request, typed)
        .filter(
            path ->
                path.stream()
                    .noneMatch(
                        field ->
                            field.isRepeated() || field.getType() == FieldDescriptor.Type.GROUP));
  }

  /** A path goes through a repeated field to its elements, and through a map to its values. */
  static Optional<List<FieldDescriptor>> path(Descriptor request, String typed) {
    List<FieldDescriptor> path = new ArrayList<>();
    List<FieldDescriptor> choice = request.getFields();
    for (String name : typed.split("\\.", -1)) {
      Optional<FieldDescriptor> found = named(name, choice);
      if (found.isEmpty()) {
        return Optional.empty();
      }
      FieldDescriptor field = found.get();
      path.add(field);
      FieldDescriptor element =
          field.isMapField() ? field.getMessageType().findFieldByNumber(2) : field;
      boolean holdsMessage = element.getJavaType() == FieldDescriptor.JavaType.MESSAGE;
      choice = holdsMessage ? element.getMessageType().getFields() : List.of();
    }
    return Optional.of(path);
  }

  /** Case and underscores count only between two fields: Node's reflection says requestId. */
  private static Optional<FieldDescriptor> named(String name, List<FieldDescriptor> choice) {
    String letters = name.replace("_", "");
    List<FieldDescriptor> alike =
        choice.stream()
            .filter(field -> field.getName().replace("_", "").equalsIgnoreCase(letters))
            .toList();
    return alike.stream()
        .filter(field -> alike.size() == 1 || field.getName().equals(name))
        .findFirst();
  }

  private static String spell(List<FieldDescriptor> path) {
    return path.stream().map(FieldDescriptor::getName).collect(Collectors.joining("."));
  }
}
