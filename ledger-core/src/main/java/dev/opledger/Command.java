package dev.opledger;

import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.Overrides;
import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * What {@link Ledger#runOnce} is asked to do. Immutable. {@link #toString} shows neither caller nor
 * key.
 */
public final class Command {
  private final Effect effect;
  private final String caller;
  private final String method;
  private final String key;
  private final byte[] request;
  private final @Nullable String scope;
  private final Overrides overrides;
  private final Labels labels;

  private Command(
      Effect effect,
      String caller,
      String method,
      String key,
      byte[] request,
      @Nullable String scope,
      Overrides overrides,
      Labels labels) {
    this.effect = Objects.requireNonNull(effect, "effect");
    this.caller = caller;
    this.method = Identity.of(key, caller, method).method();
    this.key = key;
    this.request = request;
    this.scope = scope;
    this.overrides = overrides;
    this.labels = labels;
  }

  /**
   * Describes one operation.
   *
   * @param effect where the block's effect happens
   * @param caller a stable name for whoever chose the key, such as the producing service
   * @param method the kind of work, such as {@code orders.Consumer/Charge}
   * @param key 1 to 255 printable ASCII characters, such as a message id
   * @param request bytes that every duplicate must repeat; only their digest is stored. Null, as
   *     for a Kafka tombstone, counts as empty.
   * @throws IllegalArgumentException if the caller is empty, or the method or key is malformed
   */
  public static Command of(
      Effect effect, String caller, String method, String key, byte @Nullable [] request) {
    byte[] copy = request == null ? new byte[0] : request.clone();
    return new Command(effect, caller, method, key, copy, null, Overrides.NONE, Labels.NONE);
  }

  /**
   * Describes one operation whose request is a value. The codec must give equal requests the same
   * bytes, or a retry gets {@link Result.KeyReused}.
   */
  public static <T> Command of(
      Effect effect,
      String caller,
      String method,
      String key,
      Codec<T> codec,
      @Nullable T request) {
    return of(effect, caller, method, key, request == null ? null : codec.encode(request));
  }

  /**
   * Returns this command with a timeout of its own, in place of the ledger's.
   *
   * @throws IllegalArgumentException unless it is from 100 milliseconds to 7 days
   */
  public Command withTimeout(Duration timeout) {
    return new Command(
        effect, caller, method, key, request, scope, overrides.withTimeout(timeout), labels);
  }

  /**
   * Returns this command with a retention of its own, in place of the ledger's.
   *
   * @throws IllegalArgumentException unless it is from 100 milliseconds to 100 years
   */
  public Command withRetention(Duration retention) {
    return new Command(
        effect, caller, method, key, request, scope, overrides.withRetention(retention), labels);
  }

  /**
   * Returns this command within a scope, such as a tenant, where the caller's name alone is not
   * unique. The first claim binds the key to it, and the same caller and key in another scope or in
   * none get {@link Result.KeyReused}. A key that was first sent with none matches any. Only its
   * hash is stored.
   */
  public Command withScope(String scope) {
    Objects.requireNonNull(scope, "scope");
    return new Command(effect, caller, method, key, request, scope, overrides, labels);
  }

  /**
   * Returns this command with a label, such as a customer or an amount, by which operators can tell
   * whose operation it is. It is stored as text and never logged. The value is cut to 256
   * characters, and control characters become spaces.
   *
   * @param name 1 to 128 letters, digits, dots, {@code _} or {@code -}
   * @throws IllegalArgumentException if the name is malformed, or this would be a ninth label
   */
  public Command withLabel(String name, String value) {
    return new Command(
        effect, caller, method, key, request, scope, overrides, labels.with(name, value));
  }

  /** The command's labels, by name. */
  public Map<String, String> labels() {
    return labels.values();
  }

  /** The command's scope, if it has one. */
  public Optional<String> scope() {
    return Optional.ofNullable(scope);
  }

  /** The command's own timeout, if it has one. */
  public Optional<Duration> timeout() {
    return Optional.ofNullable(overrides.timeout());
  }

  /** The command's own retention, if it has one. */
  public Optional<Duration> retention() {
    return Optional.ofNullable(overrides.retention());
  }

  /** Where the block's effect happens. */
  public Effect effect() {
    return effect;
  }

  /** Whoever chose the key. */
  public String caller() {
    return caller;
  }

  /** The kind of work, as operators will see it. */
  public String method() {
    return method;
  }

  /** The idempotency key. */
  public String key() {
    return key;
  }

  /** A copy of the request. */
  public byte[] request() {
    return request.clone();
  }

  @Override
  public String toString() {
    return effect + " " + method;
  }
}
