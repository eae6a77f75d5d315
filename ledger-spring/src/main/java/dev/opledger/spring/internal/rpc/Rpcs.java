package dev.opledger.spring.internal.rpc;

import dev.opledger.spring.internal.annotated.AnnotatedMethod;
import io.grpc.MethodDescriptor;
import io.grpc.ServerMethodDefinition;
import io.grpc.ServerServiceDefinition;
import java.util.Arrays;
import java.util.stream.Collectors;
import org.springframework.util.StringUtils;

/** Finds the RPC of a Java method. */
final class Rpcs {
  private Rpcs() {}

  /** The unary RPC that a method implements. */
  static ServerMethodDefinition<?, ?> of(
      AnnotatedMethod annotated, ServerServiceDefinition service) {
    for (ServerMethodDefinition<?, ?> rpc : service.getMethods()) {
      MethodDescriptor<?, ?> descriptor = rpc.getMethodDescriptor();
      if (!javaName(descriptor).equals(annotated.method().getName().replace("_", ""))) {
        continue;
      }
      if (descriptor.getType() != MethodDescriptor.MethodType.UNARY) {
        throw annotated.mistake(
            descriptor.getFullMethodName()
                + " is a stream, and only unary methods can be protected");
      }
      if (hasSignatureOf(annotated, descriptor)) {
        return rpc;
      }
    }
    throw annotated.mistake("it is not an RPC of " + service.getServiceDescriptor().getName());
  }

  /** The second parameter is a {@code StreamObserver}, or a suspend function's continuation. */
  private static boolean hasSignatureOf(AnnotatedMethod annotated, MethodDescriptor<?, ?> rpc) {
    Class<?>[] parameters = annotated.method().getParameterTypes();
    return parameters.length == 2
        && (!(rpc.getRequestMarshaller() instanceof MethodDescriptor.ReflectableMarshaller<?> typed)
            || typed.getMessageClass() == parameters[0]);
  }

  /** As gRPC's generator names it, without the underscore that it adds to a Java keyword. */
  private static String javaName(MethodDescriptor<?, ?> rpc) {
    String[] words = String.valueOf(rpc.getBareMethodName()).split("_", -1);
    return StringUtils.uncapitalize(
        Arrays.stream(words).map(StringUtils::capitalize).collect(Collectors.joining()));
  }
}
