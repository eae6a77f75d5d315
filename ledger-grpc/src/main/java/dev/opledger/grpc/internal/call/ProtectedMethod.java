package dev.opledger.grpc.internal.call;

import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.internal.digest.RequestReader;
import dev.opledger.internal.model.MethodPolicy;
import io.grpc.Status;
import io.grpc.StatusException;
import java.util.Collection;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * One method's policy, and how to read its gRPC calls.
 *
 * @param exceptionMapper gives the status that a handler's exception stands for, or null
 */
public record ProtectedMethod(
    MethodPolicy policy,
    CallerResolver callers,
    RequestReader requests,
    Function<Throwable, @Nullable StatusException> exceptionMapper) {

  public static final Function<Throwable, @Nullable StatusException> NO_MAPPING = thrown -> null;

  /** Codes as a policy holds them. */
  public static Set<Integer> numbersOf(Collection<Status.Code> codes) {
    return codes.stream().map(Status.Code::value).collect(Collectors.toUnmodifiableSet());
  }
}
