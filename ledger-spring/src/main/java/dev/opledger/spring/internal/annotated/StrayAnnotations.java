package dev.opledger.spring.internal.annotated;

import io.grpc.BindableService;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.web.context.reactive.ReactiveWebApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;

/** Looks, at the start, for annotations that protect nothing. */
public final class StrayAnnotations implements SmartInitializingSingleton {
  private static final Logger log = LoggerFactory.getLogger(StrayAnnotations.class);

  /** A bean that puts the ledger before the methods of one kind of server. */
  public interface Protector {
    boolean protects(AnnotatedMethod method);
  }

  private final ConfigurableApplicationContext context;

  public StrayAnnotations(ConfigurableApplicationContext context) {
    this.context = context;
  }

  @Override
  public void afterSingletonsInstantiated() {
    ConfigurableListableBeanFactory beans = context.getBeanFactory();
    for (AnnotatedMethod method : AnnotatedMethod.all(beans)) {
      boolean web = method.isWebHandler();
      if (web && context instanceof ReactiveWebApplicationContext) {
        throw method.mistake(
            "WebFlux is not supported, since an attempt needs its handler's thread. Use Spring MVC, or put the proxy before this service");
      } else if (!web && !BindableService.class.isAssignableFrom(method.type())) {
        throw method.mistake(
            "it is not an RPC, since its bean is not a gRPC service, and it has no request mapping. Other code can use Ledger.runOnce");
      } else if (beans.getBeanProvider(Protector.class).stream()
          .noneMatch(each -> each.protects(method))) {
        log.warn(
            "@Idempotent on {} protects nothing: no Spring {} server serves it",
            method,
            web ? "MVC" : "gRPC");
      }
    }
  }
}
