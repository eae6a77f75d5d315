package dev.opledger.internal.model;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * What binds a key to its request: up to three digests of it, of which any one may match. So a
 * retry still matches after the knowledge of the schema, or the list of ignored fields, has
 * changed. docs/internals/formats.md says what each is taken over.
 *
 * @param alternate null where it equals the primary
 * @param lenient null where it equals either other
 * @param scope the hash of where the caller's name holds, such as a tenant, or null for anywhere
 */
public record RequestDigest(
    Hash primary, @Nullable Hash alternate, @Nullable Hash lenient, @Nullable Hash scope) {
  public static RequestDigest of(Hash only) {
    return new RequestDigest(only, null, null, null);
  }

  public static RequestDigest ofAll(Hash primary, Hash alternate, Hash lenient) {
    return new RequestDigest(
        primary,
        alternate.equals(primary) ? null : alternate,
        lenient.equals(primary) || lenient.equals(alternate) ? null : lenient,
        null);
  }

  public RequestDigest within(Optional<String> name) {
    return name.isEmpty()
        ? this
        : new RequestDigest(primary, alternate, lenient, Hash.sha256(name.get().getBytes(UTF_8)));
  }

  /** Whether a key that is bound to this digest may be sent with the other. */
  public boolean matches(RequestDigest sent) {
    return (scope == null || scope.equals(sent.scope))
        && (sent.has(primary) || sent.has(alternate) || sent.has(lenient));
  }

  private boolean has(@Nullable Hash hash) {
    return hash != null && (hash.equals(primary) || hash.equals(alternate) || hash.equals(lenient));
  }
}
