package dev.opledger.spring.internal.rpc;

import dev.opledger.spring.internal.annotated.AnnotatedMethod;
import dev.opledger.spring.internal.annotated.MethodSecurity;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import java.util.stream.Stream;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.grpc.server.security.AuthenticationProcessInterceptor;
import org.springframework.grpc.server.security.SecurityContextServerInterceptor;

/** Applies {@link MethodSecurity} to a gRPC call. It needs Spring Security on the class path. */
final class SpringSecurity implements ServerInterceptor {
  private final Object bean;
  private final MethodSecurity rules;

  SpringSecurity(ListableBeanFactory beans, Object bean, AnnotatedMethod annotated) {
    this.bean = bean;
    this.rules = new MethodSecurity(beans, annotated);
  }

  static boolean authenticatesCalls(ListableBeanFactory beans) {
    return Stream.of(AuthenticationProcessInterceptor.class, SecurityContextServerInterceptor.class)
        .anyMatch(type -> beans.getBeanNamesForType(type).length > 0);
  }

  @Override
  public <Q, R> ServerCall.Listener<Q> interceptCall(
      ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
    return new SimpleForwardingServerCallListener<>(next.startCall(call, headers)) {
      @Override
      public void onMessage(Q request) {
        // There is no observer yet.
        rules.check(bean, request, null);
        super.onMessage(request);
      }
    };
  }
}
