package dev.opledger.spring.internal.rpc;

import dev.opledger.spring.Idempotent;
import io.grpc.MethodDescriptor;
import io.grpc.ServerMethodDefinition;
import io.grpc.ServerServiceDefinition;
import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;

/** A Java method that carries {@link Idempotent}, and the bean that has it. */
record AnnotatedMethod(Class<?> type, Method method, Idempotent settings) {
  static List<AnnotatedMethod> in(Class<?> beanType) {
    Class<?> type = ClassUtils.getUserClass(beanType);
    if (!AnnotationUtils.isCandidateClass(type, Idempotent.class)) {
      return List.of();
    }
    MethodIntrospector.MetadataLookup<Idempotent> lookup =
        method -> AnnotatedElementUtils.findMergedAnnotation(method, Idempotent.class);
    return MethodIntrospector.selectMethods(type, lookup).entrySet().stream()
        .map(found -> new AnnotatedMethod(type, found.getKey(), found.getValue()))
        .toList();
  }

  /** The unary RPC that this method implements. */
  ServerMethodDefinition<?, ?> rpcIn(ServerServiceDefinition service) {
    for (ServerMethodDefinition<?, ?> rpc : service.getMethods()) {
      MethodDescriptor<?, ?> descriptor = rpc.getMethodDescriptor();
      if (!javaName(descriptor).equals(method.getName().replace("_", ""))) {
        continue;
      }
      if (descriptor.getType() != MethodDescriptor.MethodType.UNARY) {
        throw mistake(
            descriptor.getFullMethodName()
                + " is a stream, and only unary methods can be protected");
      }
      if (hasSignatureOf(descriptor)) {
        return rpc;
      }
    }
    throw mistake("it is not an RPC of " + service.getServiceDescriptor().getName());
  }

  boolean has(Class<? extends Annotation> annotation) {
    return AnnotatedElementUtils.hasAnnotation(method, annotation)
        || AnnotatedElementUtils.hasAnnotation(type, annotation);
  }

  IllegalStateException mistake(String what) {
    return new IllegalStateException("@Idempotent on " + this + ": " + what + ".");
  }

  @Override
  public String toString() {
    return type.getName() + "." + method.getName();
  }

  /** The second parameter is a {@code StreamObserver}, or a suspend function's continuation. */
  private boolean hasSignatureOf(MethodDescriptor<?, ?> rpc) {
    Class<?>[] parameters = method.getParameterTypes();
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
