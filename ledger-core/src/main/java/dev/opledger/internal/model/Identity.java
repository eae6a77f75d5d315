package dev.opledger.internal.model;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Comparator;

/** What names an operation: the primary key of its row. */
public record Identity(Hash keyHash, Hash caller, String method) implements Comparable<Identity> {
  private static final int MAX_LENGTH = 255;
  private static final String HTTP = "/http";
  private static final Comparator<Identity> ORDER =
      Comparator.comparing(Identity::keyHash)
          .thenComparing(Identity::caller)
          .thenComparing(Identity::method);

  /**
   * Builds an identity from what a client or a person wrote.
   *
   * @throws IllegalArgumentException naming the part that is malformed, without quoting it
   */
  public static Identity of(String key, String principal, String method) {
    return new Identity(hashKey(key), fingerprint(principal), methodName(method));
  }

  /** Hashes a key, less its outer spaces and one pair of outer double quotes. */
  public static Hash hashKey(String key) {
    int start = 0;
    int end = key.length();
    while (start < end && key.charAt(start) == ' ') {
      start++;
    }
    while (start < end && key.charAt(end - 1) == ' ') {
      end--;
    }
    if (end - start >= 2 && key.charAt(start) == '"' && key.charAt(end - 1) == '"') {
      start++;
      end--;
    }
    return Hash.sha256(requirePrintable("key", key.substring(start, end)).getBytes(UTF_8));
  }

  /** Hashes a principal. */
  public static Hash fingerprint(String principal) {
    if (principal.isEmpty()) {
      throw new IllegalArgumentException("the caller is empty");
    }
    return Hash.sha256(principal.getBytes(UTF_8));
  }

  /** Turns {@code /pkg.Service/Method} and {@code pkg.Service.Method} into the stored spelling. */
  public static String methodName(String typed) {
    String name = typed.strip();
    name = requirePrintable("method", name.startsWith("/") ? name.substring(1) : name);
    int dot = name.lastIndexOf('.');
    return name.indexOf('/') >= 0 || dot < 0
        ? name
        : name.substring(0, dot) + '/' + name.substring(dot + 1);
  }

  /** The method of all of a service's HTTP operations. Throws {@link IllegalArgumentException}. */
  public static String httpMethod(String service) {
    String name = service.strip();
    if (!name.matches("[A-Za-z0-9_.-]{1,128}")) {
      throw new IllegalArgumentException(
          "a service's name is 1 to 128 letters, digits, dots, _ or -");
    }
    return name + HTTP;
  }

  public boolean isHttp() {
    return method.endsWith(HTTP);
  }

  public OperationId id() {
    return OperationId.of(this);
  }

  @Override
  public int compareTo(Identity other) {
    return ORDER.compare(this, other);
  }

  private static String requirePrintable(String what, String text) {
    if (text.isEmpty() || text.length() > MAX_LENGTH) {
      throw new IllegalArgumentException(
          "the " + what + " has " + text.length() + " characters, not 1 to " + MAX_LENGTH);
    }
    for (int i = 0; i < text.length(); i++) {
      if (text.charAt(i) < ' ' || text.charAt(i) > '~') {
        throw new IllegalArgumentException(
            "character " + (i + 1) + " of the " + what + " is not printable ASCII");
      }
    }
    return text;
  }
}
