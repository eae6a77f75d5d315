package dev.opledger.spring.internal.rpc;

import com.google.protobuf.Message;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.spring.Idempotent;
import dev.opledger.spring.internal.BeanProxies;
import dev.opledger.spring.internal.Durations;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import io.grpc.BindableService;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerMethodDefinition;
import io.grpc.ServerServiceDefinition;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.aopalliance.intercept.MethodInterceptor;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.grpc.server.exception.GrpcExceptionHandler;
import org.springframework.grpc.server.service.GrpcServiceConfigurer;
import org.springframework.grpc.server.service.GrpcServiceSpec;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.annotation.AnnotationTransactionAttributeSource;
import org.springframework.transaction.interceptor.TransactionAttribute;

/**
 * Puts the ledger before each annotated method of a service, and behind all of the application's
 * interceptors. So whatever those check, they check for a replay too.
 */
public final class ServiceProtector implements SmartInitializingSingleton {
  private static final Logger log = LoggerFactory.getLogger(ServiceProtector.class);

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

  /** Looks for annotations that protect nothing. */
  @Override
  public void afterSingletonsInstantiated() {
    for (String name : beans.getBeanNamesForType(Object.class, true, false)) {
      Class<?> type =
          beans.containsSingleton(name) && beans.getSingleton(name) instanceof Advised proxy
              ? proxy.getTargetClass()
              : beans.getType(name, false);
      for (AnnotatedMethod method :
          type == null ? List.<AnnotatedMethod>of() : AnnotatedMethod.in(type)) {
        if (!BindableService.class.isAssignableFrom(method.type())) {
          throw method.mistake(
              "it is not an RPC, since its bean is not a gRPC service. Other code can use Ledger.runOnce");
        }
        if (!served.contains(method.method())) {
          log.warn("@Idempotent on {} protects nothing: no Spring gRPC server serves it", method);
        }
      }
    }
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
      ServerMethodDefinition<?, ?> rpc = method.rpcIn(plain);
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
        IdempotencyInterceptor.builder(ledger, new Callers(beans, caller, transactions::tenant))
            .exceptionMapper(endings::statusOf);
    if (method.settings().value() == Effect.TRANSACTIONAL) {
      builder.transactional(descriptor);
      checkTransactional(method);
    }
    apply(method.settings(), descriptor, builder);
    ServerCallHandler<Q, R> handler =
        behind(builder.build(), behind(endings, rpc.getServerCallHandler()));
    return rpc.withServerCallHandler(
        Callers.HAS_SECURITY ? behind(new SpringSecurity(beans, bean, method), handler) : handler);
  }

  private void checkTransactional(AnnotatedMethod method) {
    if (method.has(Async.class)) {
      throw new IllegalArgumentException(
          "@Async would move its writes out of the attempt's transaction");
    }
    AnnotationTransactionAttributeSource attributes =
        new AnnotationTransactionAttributeSource(false);
    attributes.setEmbeddedValueResolver(beans::resolveEmbeddedValue);
    TransactionAttribute attribute =
        attributes.getTransactionAttribute(method.method(), method.type());
    if (attribute != null) {
      transactions.check(attribute);
    }
  }

  @SuppressWarnings("unchecked") // The builder refuses a request that is not a protobuf message.
  private void apply(
      Idempotent settings, MethodDescriptor<?, ?> rpc, IdempotencyInterceptor.Builder builder) {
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
    if (!settings.timeout().isEmpty()) {
      builder.timeout(rpc, duration("timeout", settings.timeout()));
    }
    if (!settings.retention().isEmpty()) {
      builder.retention(rpc, duration("retention", settings.retention()));
    }
  }

  private Duration duration(String setting, String text) {
    return Durations.parse(setting, String.valueOf(beans.resolveEmbeddedValue(text)));
  }

  private static <Q, R> ServerCallHandler<Q, R> behind(
      ServerInterceptor interceptor, ServerCallHandler<Q, R> next) {
    return (call, headers) -> interceptor.interceptCall(call, headers, next);
  }
}
