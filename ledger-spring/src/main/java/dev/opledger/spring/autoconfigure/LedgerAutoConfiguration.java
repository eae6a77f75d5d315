package dev.opledger.spring.autoconfigure;

import dev.opledger.Ledger;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.LedgerCustomizer;
import dev.opledger.spring.internal.Durations;
import dev.opledger.spring.internal.admin.OperationsPort;
import dev.opledger.spring.internal.annotated.StrayAnnotations;
import dev.opledger.spring.internal.mvc.ControllerFilters;
import dev.opledger.spring.internal.mvc.ControllerProtector;
import dev.opledger.spring.internal.rpc.ServiceProtector;
import dev.opledger.spring.internal.transaction.DataSourceRouter;
import dev.opledger.spring.internal.transaction.LockAdvisor;
import dev.opledger.spring.internal.transaction.NoRollbackAdvisor;
import dev.opledger.spring.internal.transaction.RunningAttempts;
import dev.opledger.spring.internal.transaction.SpringLedger;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import dev.opledger.spring.internal.transaction.TransactionManagerRouter;
import io.grpc.BindableService;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.Objects;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.health.autoconfigure.contributor.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.sql.init.dependency.DatabaseInitializationDependencyConfigurer;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.Primary;
import org.springframework.context.annotation.Role;
import org.springframework.core.env.Environment;
import org.springframework.grpc.server.service.GrpcServiceConfigurer;
import org.springframework.web.servlet.DispatcherServlet;

/** Starts a ledger on the application's database, and protects the annotated methods with it. */
@AutoConfiguration
@EnableConfigurationProperties(LedgerProperties.class)
@Import(DatabaseInitializationDependencyConfigurer.class)
public final class LedgerAutoConfiguration {
  LedgerAutoConfiguration() {}

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static RunningAttempts opledgerRunningAttempts() {
    return new RunningAttempts();
  }

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static DataSourceRouter opledgerDataSourceRouter(
      ConfigurableListableBeanFactory beans, RunningAttempts attempts, Environment environment) {
    // A post-processor is made before the properties' bean can be.
    return new DataSourceRouter(beans, attempts, environment.getProperty("opledger.data-source"));
  }

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static TransactionManagerRouter opledgerTransactionManagerRouter(
      ConfigurableListableBeanFactory beans, RunningAttempts attempts, Environment environment) {
    return new TransactionManagerRouter(
        beans, attempts, environment.getProperty("opledger.transaction-manager"));
  }

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static NoRollbackAdvisor opledgerNoRollbackAdvisor(RunningAttempts attempts) {
    return new NoRollbackAdvisor(attempts);
  }

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static LockAdvisor opledgerLockAdvisor(RunningAttempts attempts) {
    return new LockAdvisor(attempts);
  }

  @Bean
  SpringTransactions opledgerTransactions(
      RunningAttempts attempts,
      DataSourceRouter router,
      TransactionManagerRouter managers,
      LedgerProperties properties) {
    return new SpringTransactions(
        attempts, router, managers, Durations.parse("opledger.timeout", properties.timeout()));
  }

  @Bean
  ReconcilerBeans opledgerReconcilers(ListableBeanFactory beans) {
    return new ReconcilerBeans(beans);
  }

  @Bean
  @DependsOnDatabaseInitialization
  PostgresLedger opledgerPostgresLedger(
      LedgerProperties properties,
      DataSourceRouter router,
      SpringTransactions transactions,
      ObjectProvider<LedgerCustomizer> customizers) {
    transactions.checkManager();
    PostgresLedger.Builder builder = properties.newBuilder(router.pool());
    customizers.orderedStream().forEach(customizer -> customizer.customize(builder));
    // Innermost, so that the other wrappers' thread-locals are there for the commit's listeners.
    PostgresLedger ledger = builder.wrapAttempts(transactions).start();
    router.routeTo(ledger);
    return ledger;
  }

  @Bean
  @Primary
  Ledger opledgerLedger(PostgresLedger ledger, SpringTransactions transactions) {
    return new SpringLedger(ledger, transactions);
  }

  @Bean
  StrayAnnotations opledgerStrayAnnotations(ConfigurableApplicationContext context) {
    return new StrayAnnotations(context);
  }

  @Bean
  LedgerShutdown opledgerShutdown(PostgresLedger ledger, ConfigurableApplicationContext context) {
    return new LedgerShutdown(ledger, context);
  }

  @Bean
  @ConditionalOnProperty("opledger.admin-listen")
  OperationsPort opledgerOperationsPort(
      PostgresLedger ledger,
      LedgerProperties properties,
      ObjectProvider<BindableService> services,
      ObjectProvider<SslBundles> bundles) {
    String bundle = properties.adminSslBundle();
    return new OperationsPort(
        ledger,
        services.stream(),
        Objects.requireNonNull(properties.adminListen()),
        properties.adminTokenFile(),
        bundle == null ? null : bundles.getObject().getBundle(bundle));
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(GrpcServiceConfigurer.class)
  static class GrpcConfiguration {
    @Bean
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static BeanPostProcessor opledgerServiceInstaller(ObjectProvider<ServiceProtector> protector) {
      return ServiceProtector.installer(protector);
    }

    @Bean
    ServiceProtector opledgerServiceProtector(
        ConfigurableListableBeanFactory beans,
        PostgresLedger ledger,
        SpringTransactions transactions,
        LedgerProperties properties) {
      return new ServiceProtector(beans, ledger, transactions, properties.caller());
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(DispatcherServlet.class)
  @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
  static class MvcConfiguration {
    @Bean
    ControllerProtector opledgerControllerProtector(
        ConfigurableApplicationContext context,
        PostgresLedger ledger,
        SpringTransactions transactions,
        LedgerProperties properties) {
      String service = properties.service();
      return new ControllerProtector(
          context,
          new ControllerFilters(
              context.getBeanFactory(),
              ledger,
              transactions,
              service == null
                  ? context.getEnvironment().getProperty("spring.application.name")
                  : service,
              properties.caller(),
              Math.toIntExact(properties.maxRequestBytes().toBytes())),
          transactions);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(HealthIndicator.class)
  static class HealthConfiguration {
    @Bean
    @ConditionalOnEnabledHealthIndicator("opledger")
    @ConditionalOnMissingBean(name = "opledgerHealthIndicator")
    HealthIndicator opledgerHealthIndicator(PostgresLedger ledger) {
      return () -> (ledger.isHealthy() ? Health.up() : Health.down()).build();
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(MeterBinder.class)
  static class MetricsConfiguration {
    @Bean
    @ConditionalOnMissingBean
    LedgerMetrics opledgerMetrics(PostgresLedger ledger) {
      return new LedgerMetrics(ledger);
    }
  }
}
