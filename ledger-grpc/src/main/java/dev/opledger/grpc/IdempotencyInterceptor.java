package dev.opledger.grpc;

import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Message;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.grpc.internal.call.KeyedCall;
import dev.opledger.grpc.internal.call.ProtectedMethod;
import dev.opledger.grpc.internal.digest.CanonicalEncoding;
import dev.opledger.grpc.internal.digest.LabelFields;
import dev.opledger.grpc.internal.digest.RequestReader;
import dev.opledger.internal.Engine;
import dev.opledger.internal.call.Admission;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.Overrides;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.StatusException;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Runs each unary call that has an {@code idempotency-key} header once, and replays its answer to
 * every duplicate. Thread-safe; one serves any number of services.
 *
 * <p>A method that the builder was not told about is {@link Effect#EXTERNAL}, and its calls without
 * a key pass through. Reflection, health and {@code NO_SIDE_EFFECTS} methods always pass through.
 *
 * <p>Authentication must run before this interceptor, because a replay goes no further. A keyed
 * call's handler, and any interceptor behind this one, runs on gRPC's thread once the request is
 * complete, so thread-locals and {@code Context} values are as they are with no ledger. That thread
 * waits for the ledger's database first, but never for another call. The client's cancellation and
 * deadline do not stop it, and the ledger's timeout is its deadline. It may answer from any thread.
 * The answer is sent once it is stored.
 */
public final class IdempotencyInterceptor implements ServerInterceptor {
  private final Admission admission;
  private final ProtectedMethod standard;
  private final Map<String, ProtectedMethod> methods = new HashMap<>();

  private IdempotencyInterceptor(Builder builder) {
    this.admission = builder.engine.admission();
    this.standard = builder.toMethod(new Builder.Draft());
    builder.drafts.forEach((name, draft) -> methods.put(name, builder.toMethod(draft)));
  }

  /**
   * Begins to describe an interceptor.
   *
   * @throws IllegalArgumentException if the ledger did not come from {@code PostgresLedger.builder}
   */
  public static Builder builder(Ledger ledger, CallerResolver callers) {
    return new Builder(Engine.of(ledger), Objects.requireNonNull(callers, "callers"));
  }

  @Override
  public <ReqT, RespT> ServerCall.Listener<ReqT> interceptCall(
      ServerCall<ReqT, RespT> call, Metadata headers, ServerCallHandler<ReqT, RespT> next) {
    ProtectedMethod method =
        methods.getOrDefault(call.getMethodDescriptor().getFullMethodName(), standard);
    return KeyedCall.intercept(admission, method, call, headers, next);
  }

  /**
   * Says how each method is treated. Not thread-safe. Every method but {@link #skip} throws {@link
   * IllegalArgumentException} for a method that is not unary or that always passes through.
   */
  public static final class Builder {
    private final Engine engine;
    private final CallerResolver callers;
    private final Map<String, Draft> drafts = new HashMap<>();
    private Function<Throwable, @Nullable StatusException> exceptionMapper =
        ProtectedMethod.NO_MAPPING;

    private static final class Draft {
      boolean skipped;
      Effect effect = Effect.EXTERNAL;
      boolean keyRequired;
      Set<Status.Code> notApplied = Set.of();
      String keyField = "";
      Set<String> ignoredFields = Set.of();
      LabelFields labelFields = LabelFields.NONE;
      Overrides overrides = Overrides.NONE;
    }

    private Builder(Engine engine, CallerResolver callers) {
      this.engine = engine;
      this.callers = callers;
    }

    /**
     * Declares that all of a method's effects go through the ledger's transactional data source. It
     * then requires a key.
     *
     * @throws IllegalStateException if the ledger was given no data source for transactions
     */
    public Builder transactional(MethodDescriptor<?, ?> method) {
      engine.requireSupport(Effect.TRANSACTIONAL);
      draft(method).effect = Effect.TRANSACTIONAL;
      return requireKey(method);
    }

    /** Refuses a method's calls that have no key, with {@code KEY_MISSING}. */
    public Builder requireKey(MethodDescriptor<?, ?> method) {
      draft(method).keyRequired = true;
      return this;
    }

    /** Lets a method's calls pass through, key or not. */
    public Builder skip(MethodDescriptor<?, ?> method) {
      if (drafts.computeIfAbsent(method.getFullMethodName(), name -> skipped()).skipped) {
        return this;
      }
      throw new IllegalArgumentException(method.getFullMethodName() + " is already protected");
    }

    /**
     * Names the codes with which a method fails only when it has had no effect, so that its key may
     * run again. Beware of a handler that acts and then passes on a dependency's status.
     *
     * @throws IllegalArgumentException if one is {@code OK}
     */
    public Builder notAppliedCodes(MethodDescriptor<?, ?> method, Status.Code... codes) {
      Set<Status.Code> set = Set.copyOf(List.of(codes));
      if (set.contains(Status.Code.OK)) {
        throw new IllegalArgumentException("OK cannot mean that a call was not applied");
      }
      draft(method).notApplied = set;
      return this;
    }

    /**
     * Takes a method's key from a string field of its request, such as {@code request_id} or {@code
     * meta.request_id}. The header is used only when the field is empty.
     *
     * @throws IllegalArgumentException if the request has no such field
     */
    public Builder keyField(MethodDescriptor<? extends Message, ?> method, String path) {
      RequestReader.checkKeyField(requestType(method), path);
      draft(method).keyField = path;
      return this;
    }

    /**
     * Names request fields, such as a client's timestamp, in which a retry may differ from the
     * first call. After this list changes, a retry that differs from its first call may get {@code
     * KEY_REUSED}.
     *
     * @throws IllegalArgumentException if the request has no such field
     */
    public Builder ignoreFields(MethodDescriptor<? extends Message, ?> method, String... paths) {
      Set<String> set = Set.copyOf(List.of(paths));
      CanonicalEncoding.checkPaths(requestType(method), set);
      draft(method).ignoredFields = set;
      return this;
    }

    /**
     * Names up to 8 request fields, such as {@code payee} and {@code price.units}, that operators
     * see as each operation's labels. They are stored as text, cut to 256 characters, and never
     * logged.
     *
     * @throws IllegalArgumentException if there are more, or the request has no such field outside
     *     its lists and maps
     */
    public Builder labelFields(MethodDescriptor<? extends Message, ?> method, String... paths) {
      draft(method).labelFields = LabelFields.of(requestType(method), Set.copyOf(List.of(paths)));
      return this;
    }

    /**
     * Gives a method a timeout of its own, in place of the ledger's.
     *
     * @throws IllegalArgumentException unless it is from 100 milliseconds to 7 days
     */
    public Builder timeout(MethodDescriptor<?, ?> method, Duration timeout) {
      Draft draft = draft(method);
      draft.overrides = draft.overrides.withTimeout(timeout);
      return this;
    }

    /**
     * Gives a method a retention of its own, in place of the ledger's.
     *
     * @throws IllegalArgumentException unless it is from 100 milliseconds to 100 years
     */
    public Builder retention(MethodDescriptor<?, ?> method, Duration retention) {
      Draft draft = draft(method);
      draft.overrides = draft.overrides.withRetention(retention);
      return this;
    }

    /**
     * Has an exception of a keyed call's handler count as if the handler had answered with the
     * status and trailers that {@code mapper} gives for it. If that is null or OK, the exception is
     * a failure that says nothing about the effect, as it is with no mapper.
     */
    public Builder exceptionMapper(Function<Throwable, @Nullable StatusException> mapper) {
      this.exceptionMapper = Objects.requireNonNull(mapper, "mapper");
      return this;
    }

    /** Returns the interceptor. Later changes to this builder do not affect it. */
    public IdempotencyInterceptor build() {
      return new IdempotencyInterceptor(this);
    }

    private ProtectedMethod toMethod(Draft draft) {
      return new ProtectedMethod(
          new MethodPolicy(
              draft.effect,
              /* upstream= */ false,
              draft.overrides,
              draft.skipped,
              draft.keyRequired,
              ProtectedMethod.numbersOf(draft.notApplied),
              /* route= */ ""),
          callers,
          new RequestReader(draft.keyField, draft.ignoredFields, draft.labelFields),
          exceptionMapper);
    }

    private Draft draft(MethodDescriptor<?, ?> method) {
      String name = method.getFullMethodName();
      if (method.getType() != MethodDescriptor.MethodType.UNARY) {
        throw new IllegalArgumentException(name + " is not unary, so it cannot be protected");
      }
      Draft draft = drafts.computeIfAbsent(name, unused -> new Draft());
      if (draft.skipped || KeyedCall.alwaysPassesThrough(method)) {
        throw new IllegalArgumentException(name + " passes through, so it cannot be protected");
      }
      return draft;
    }

    private static Draft skipped() {
      Draft draft = new Draft();
      draft.skipped = true;
      return draft;
    }

    private static Descriptor requestType(MethodDescriptor<?, ?> method) {
      if (method.getRequestMarshaller() instanceof MethodDescriptor.PrototypeMarshaller<?> typed
          && typed.getMessagePrototype() instanceof Message prototype) {
        return prototype.getDescriptorForType();
      }
      throw new IllegalArgumentException(
          method.getFullMethodName() + " has no protobuf descriptor for its request");
    }
  }
}
