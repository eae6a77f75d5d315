package dev.opledger.spring.internal.rpc;

import com.google.protobuf.Message;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.spring.Idempotent;
import dev.opledger.spring.internal.BeanProxies;
import dev.opledger.spring.internal.annotated.AnnotatedMethod;
import dev.opledger.spring.internal.annotated.SignedIn;
import dev.opledger.spring.internal.annotated.StrayAnnotations;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerMethodDefinition;
import io.grpc.ServerServiceDefinition;
import java.lang.reflect.Method;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.aopalliance.intercept.MethodInterceptor;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.grpc.server.exception.GrpcExceptionHandler;
import org.springframework.grpc.server.service.GrpcServiceConfigurer;
import org.springframework.grpc.server.service.GrpcServiceSpec;

/**
 * Puts the ledger before each annotated method of a service, and behind all of the application's
 * interceptors. So whatever those check, they check for a replay too.
 */
public final class ServiceProtector implements StrayAnnotations.Protector {

  private final ConfigurableListableBeanFactory beans;
  private final Ledger ledger;
  private final SpringTransactions transactions;
  private final @Nullable String caller;
  private final Set<Method> served = ConcurrentHashMap.newKeySet();

  /** {@code caller} is the value of {@code opledger.caller}. */
  public ServiceProtector(
      ConfigurableListableBeanFactory beans,
      Ledger ledger,
      SpringTransactions transactions,
      @Nullable String caller) {
    this.beans = beans;
    this.ledger = ledger;
    this.transactions = transactions;
    this.caller = caller;
  }

  /** Has Spring gRPC pass each service through the protector before it adds any interceptor. */
  public static BeanPostProcessor installer(ObjectProvider<ServiceProtector> protector) {
    MethodInterceptor advice =
        call -> {
          if (call.getArguments()[0] instanceof GrpcServiceSpec spec) {
            call.getArguments()[0] = protector.getObject().protect(spec);
          }
          return call.proceed();
        };
    return new BeanPostProcessor() {
      @Override
      public Object postProcessAfterInitialization(Object bean, String name) {
        return bean instanceof GrpcServiceConfigurer
            ? BeanProxies.advise(bean, "configure", advice)
            : bean;
      }
    };
  }

  @Override
  public boolean protects(AnnotatedMethod method) {
    return served.contains(method.method());
  }

  private GrpcServiceSpec protect(GrpcServiceSpec spec) {
    List<AnnotatedMethod> methods =
        AnnotatedMethod.in(AopProxyUtils.ultimateTargetClass(spec.service()));
    if (methods.isEmpty()) {
      return spec;
    }
    ServerServiceDefinition plain = spec.service().bindService();
    Map<String, ServerMethodDefinition<?, ?>> rpcs = new LinkedHashMap<>();
    plain.getMethods().forEach(rpc -> rpcs.put(rpc.getMethodDescriptor().getFullMethodName(), rpc));
    for (AnnotatedMethod method : methods) {
      ServerMethodDefinition<?, ?> rpc = Rpcs.of(method, plain);
      try {
        rpcs.put(
            rpc.getMethodDescriptor().getFullMethodName(), protect(spec.service(), method, rpc));
      } catch (IllegalArgumentException e) {
        throw method.mistake(String.valueOf(e.getMessage()));
      }
      served.add(method.method());
    }
    ServerServiceDefinition.Builder service =
        ServerServiceDefinition.builder(plain.getServiceDescriptor());
    rpcs.values().forEach(service::addMethod);
    return new GrpcServiceSpec(service::build, spec.serviceInfo());
  }

  private <Q, R> ServerMethodDefinition<Q, R> protect(
      Object bean, AnnotatedMethod method, ServerMethodDefinition<Q, R> rpc) {
    MethodDescriptor<Q, R> descriptor = rpc.getMethodDescriptor();
    HandlerEndings endings =
        new HandlerEndings(
            beans.getBeanProvider(GrpcExceptionHandler.class).orderedStream().toList(),
            transactions);
    IdempotencyInterceptor.Builder builder =
        IdempotencyInterceptor.builder(ledger, new Callers(beans, caller, transactions))
            .exceptionMapper(endings::statusOf);
    if (method.settings().value() == Effect.TRANSACTIONAL) {
      builder.transactional(descriptor);
      method.checkTransactional(beans, transactions);
    }
    apply(method, descriptor, builder);
    ServerCallHandler<Q, R> handler =
        behind(builder.build(), behind(endings, rpc.getServerCallHandler()));
    return rpc.withServerCallHandler(
        SignedIn.HAS_SECURITY ? behind(new SpringSecurity(beans, bean, method), handler) : handler);
  }

  @SuppressWarnings("unchecked") // The builder refuses a request that is not a protobuf message.
  private void apply(
      AnnotatedMethod method, MethodDescriptor<?, ?> rpc, IdempotencyInterceptor.Builder builder) {
    Idempotent settings = method.settings();
    if (settings.notAppliedStatuses().length > 0) {
      throw new IllegalArgumentException("notAppliedStatuses is for HTTP; use notAppliedCodes");
    }
    // Also when there are none, since this refuses a method that would pass through unprotected.
    builder.notAppliedCodes(rpc, settings.notAppliedCodes());
    if (settings.requireKey()) {
      builder.requireKey(rpc);
    }
    if (!settings.keyField().isEmpty()) {
      builder.keyField((MethodDescriptor<? extends Message, ?>) rpc, settings.keyField());
    }
    if (settings.ignoreFields().length > 0) {
      builder.ignoreFields((MethodDescriptor<? extends Message, ?>) rpc, settings.ignoreFields());
    }
    if (settings.labelFields().length > 0) {
      builder.labelFields((MethodDescriptor<? extends Message, ?>) rpc, settings.labelFields());
    }
    method.timeout(beans).ifPresent(time -> builder.timeout(rpc, time));
    method.retention(beans).ifPresent(time -> builder.retention(rpc, time));
  }

  private static <Q, R> ServerCallHandler<Q, R> behind(
      ServerInterceptor interceptor, ServerCallHandler<Q, R> next) {
    return (call, headers) -> interceptor.interceptCall(call, headers, next);
  }
}
