package dev.opledger.internal.model;

import org.jspecify.annotations.Nullable;

/**
 * What binds a key to its request: up to three digests of it, of which any one may match. So a
 * retry still matches after the knowledge of the schema, or the list of ignored fields, has
 * changed. docs/formats.md says what each is taken over.
 *
 * @param alternate null where it equals the primary
 * @param lenient null where it equals either other.
 */
public record RequestDigest(Hash primary, @Nullable Hash alternate, @Nullable Hash lenient) {
  public static RequestDigest of(Hash only) {
    return new RequestDigest(only, null, null);
  }

  public static RequestDigest ofAll(Hash primary, Hash alternate, Hash lenient) {
    return new RequestDigest(
        primary,
        alternate.equals(primary) ? null : alternate,
        lenient.equals(primary) || lenient.equals(alternate) ? null : lenient);
  }

  public boolean matches(RequestDigest other) {
    return other.has(primary) || other.has(alternate) || other.has(lenient);
  }

  private boolean has(@Nullable Hash hash) {
    return hash != null && (hash.equals(primary) || hash.equals(alternate) || hash.equals(lenient));
  }
}
