package dev.opledger.spring.bank;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.spring.wallet.Wallet;
import dev.opledger.spring.wallet.Wallets;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.hibernate.cfg.MultiTenancySettings;
import org.hibernate.context.spi.CurrentTenantIdentifierResolver;
import org.hibernate.engine.jdbc.connections.spi.AbstractDataSourceBasedMultiTenantConnectionProviderImpl;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.hibernate.autoconfigure.HibernateJpaAutoConfiguration;
import org.springframework.boot.hibernate.autoconfigure.HibernatePropertiesCustomizer;
import org.springframework.boot.persistence.autoconfigure.EntityScan;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.data.jpa.repository.config.EnableJpaRepositories;
import org.springframework.jdbc.datasource.ConnectionProxy;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.datasource.LazyConnectionDataSourceProxy;
import org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** How an application reaches its database. The schema {@code replica} stands for a stale copy. */
public enum Setup {
  /** Hibernate's {@code @TenantId}. */
  TENANT_COLUMN(WithJpa.class),
  /** Hibernate sets the tenant's schema on a connection, and resets it after the commit. */
  SCHEMA_PROVIDER(WithJpa.class, SchemaProvider.class),
  /** The data source sets the tenant's schema on each connection that it lends. */
  SCHEMA_WRAPPER(SchemaWrapper.class),
  /** It resets the schema too, under a JPA that knows of no tenant. */
  RESETTING_WRAPPER(WithWallets.class, ResettingWrapper.class),
  /** A pool for each tenant. */
  ROUTING(Routing.class),
  /** A routing data source sends read-only transactions to a replica. */
  ROUTED_REPLICA(WithJpa.class, RoutedReplica.class),
  /** A lazy data source does that. */
  LAZY_REPLICA(LazyReplica.class);

  /** How many connections of {@link #RESETTING_WRAPPER} have not been reset. */
  public static final AtomicInteger OPEN_WRAPPERS = new AtomicInteger();

  @SuppressWarnings("ImmutableEnumChecker")
  final List<Class<?>> beans;

  Setup(Class<?>... beans) {
    this.beans = List.of(beans);
  }

  @ImportAutoConfiguration(HibernateJpaAutoConfiguration.class)
  @EntityScan(basePackageClasses = Account.class)
  @EnableJpaRepositories(basePackageClasses = Accounts.class)
  static class WithJpa {
    @Bean
    HibernatePropertiesCustomizer tenants() {
      return settings ->
          settings.put(
              MultiTenancySettings.MULTI_TENANT_IDENTIFIER_RESOLVER,
              new CurrentTenantIdentifierResolver<String>() {
                @Override
                public String resolveCurrentTenantIdentifier() {
                  return Tenant.current();
                }

                @Override
                public boolean validateExistingCurrentSessions() {
                  return false;
                }
              });
    }
  }

  @ImportAutoConfiguration(HibernateJpaAutoConfiguration.class)
  @EntityScan(basePackageClasses = Wallet.class)
  @EnableJpaRepositories(basePackageClasses = Wallets.class)
  static class WithWallets {}

  static class SchemaProvider {
    @Bean
    HibernatePropertiesCustomizer schemas(DataSource source) {
      return settings ->
          settings.put(
              MultiTenancySettings.MULTI_TENANT_CONNECTION_PROVIDER,
              new AbstractDataSourceBasedMultiTenantConnectionProviderImpl<String>() {
                @Override
                protected DataSource selectAnyDataSource() {
                  return source;
                }

                @Override
                protected DataSource selectDataSource(String tenant) {
                  return source;
                }

                @Override
                public Connection getConnection(String tenant) throws SQLException {
                  Connection connection = source.getConnection();
                  connection.setSchema(tenant);
                  return connection;
                }

                @Override
                public void releaseConnection(String tenant, Connection connection)
                    throws SQLException {
                  try (connection) {
                    connection.setSchema(Tenant.NONE);
                  }
                }
              });
    }
  }

  /** Makes pools that are not beans. */
  abstract static class Pools implements DisposableBean {
    private final List<HikariDataSource> made = new ArrayList<>();
    @Autowired Environment environment;

    HikariDataSource pool(String schema) {
      HikariDataSource pool = new HikariDataSource();
      pool.setJdbcUrl(environment.getProperty("spring.datasource.url"));
      pool.setUsername(environment.getProperty("spring.datasource.username"));
      pool.setPassword(environment.getProperty("spring.datasource.password"));
      pool.setMinimumIdle(0);
      pool.setSchema(schema);
      pool.setReadOnly(schema.equals("replica"));
      made.add(pool);
      return pool;
    }

    DataSource routing(Supplier<String> route) {
      AbstractRoutingDataSource routing =
          new AbstractRoutingDataSource() {
            @Override
            protected Object determineCurrentLookupKey() {
              return route.get();
            }
          };
      routing.setTargetDataSources(
          Map.of("a", pool("a"), "b", pool("b"), "replica", pool("replica")));
      routing.setDefaultTargetDataSource(pool(Tenant.NONE));
      routing.initialize();
      return routing;
    }

    @Override
    public void destroy() {
      made.forEach(HikariDataSource::close);
    }
  }

  static class SchemaWrapper extends Pools {
    @Bean
    DataSource dataSource() {
      return new DelegatingDataSource(pool(Tenant.NONE)) {
        @Override
        public Connection getConnection() throws SQLException {
          Connection connection = super.getConnection();
          connection.setSchema(Tenant.current());
          return connection;
        }
      };
    }
  }

  static class ResettingWrapper extends Pools {
    @Bean
    DataSource dataSource() {
      return new DelegatingDataSource(pool(Tenant.NONE)) {
        @Override
        public Connection getConnection() throws SQLException {
          Connection connection = super.getConnection();
          connection.setSchema(Tenant.current());
          OPEN_WRAPPERS.incrementAndGet();
          return resetOnClose(connection);
        }
      };
    }

    private static Connection resetOnClose(Connection target) {
      return (Connection)
          Proxy.newProxyInstance(
              Setup.class.getClassLoader(),
              new Class<?>[] {ConnectionProxy.class},
              (proxy, method, arguments) -> {
                if (method.getName().equals("getTargetConnection")) {
                  return target;
                } else if (method.getName().equals("equals")) {
                  return proxy == arguments[0];
                } else if (method.getName().equals("close") && !target.isClosed()) {
                  target.setSchema(Tenant.NONE);
                  OPEN_WRAPPERS.decrementAndGet();
                }
                return AopUtils.invokeJoinpointUsingReflection(
                    target, method, Objects.requireNonNullElse(arguments, new Object[0]));
              });
    }
  }

  static class Routing extends Pools {
    @Bean
    DataSource dataSource() {
      return routing(Tenant::current);
    }
  }

  static class RoutedReplica extends Pools {
    @Bean
    DataSource dataSource() {
      return new LazyConnectionDataSourceProxy(
          routing(
              () ->
                  TransactionSynchronizationManager.isCurrentTransactionReadOnly()
                      ? "replica"
                      : Tenant.NONE));
    }
  }

  static class LazyReplica extends Pools {
    @Bean
    DataSource dataSource() {
      LazyConnectionDataSourceProxy lazy = new LazyConnectionDataSourceProxy(routing(() -> ""));
      lazy.setReadOnlyDataSource(pool("replica"));
      return lazy;
    }
  }
}
