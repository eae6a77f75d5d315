package dev.opledger.http.internal.digest;

import dev.opledger.internal.model.Labels;
import java.util.HashSet;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * The members of a JSON body that a route names, as paths with dots.
 *
 * @param key where the idempotency key is, or empty for nowhere
 * @param ignored in which a retry may differ. Such a path passes through arrays.
 * @param labels which are also the labels' names
 */
public record JsonFields(String key, Set<String> ignored, Set<String> labels) {
  public static final JsonFields NONE = new JsonFields("", Set.of(), Set.of());

  /** The label that every operation has. */
  public static final String REQUEST_LABEL = "request";

  private static final Pattern PATH = Pattern.compile("[\\w-]++(\\.[\\w-]++)*+");

  public JsonFields {
    checkLabels(labels);
  }

  /** Returns the path, or throws {@link IllegalArgumentException}. */
  public static String checkPath(String path) {
    return checkPath(path, PATH);
  }

  /** The same for a stricter form, such as protobuf's. */
  public static String checkPath(String path, Pattern form) {
    if (!form.matcher(path).matches()) {
      throw new IllegalArgumentException(
          "'" + path + "' is not a field such as request_id or meta.sent_time");
    }
    return path;
  }

  /** Throws {@link IllegalArgumentException} unless one operation can have these labels. */
  public static void checkLabels(Set<String> paths) {
    Set<String> names = new HashSet<>(paths);
    if (!names.add(REQUEST_LABEL)) {
      throw new IllegalArgumentException("the label 'request' has the verb and the path already");
    }
    Labels.checkNames(names);
  }
}
