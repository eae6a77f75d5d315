package dev.opledger.spring.shop;

import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import java.util.ArrayList;
import java.util.List;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.grpc.server.lifecycle.GrpcServerLifecycle;

/** A running application with a client, and the database as seen from outside. */
public final class Shop implements AutoCloseable {
  private static Shop sharedJpa;
  private static Shop sharedJdbc;

  public final TestDatabase database;
  public final Relay relay;
  public final ConfigurableApplicationContext context;
  public final ManagedChannel channel;

  /** Later properties replace earlier ones. */
  public Shop(TestDatabase database, List<Class<?>> sources, String... properties) {
    this.database = database;
    this.relay = Relay.to(database.port());
    try {
      this.context =
          new SpringApplicationBuilder(sources.toArray(Class<?>[]::new))
              .registerShutdownHook(false)
              .properties(
                  "spring.main.banner-mode=off",
                  "spring.main.web-application-type=none",
                  "spring.threads.virtual.enabled=true",
                  "spring.grpc.server.address=127.0.0.1",
                  "spring.grpc.server.port=0",
                  "spring.jpa.hibernate.ddl-auto=validate",
                  "spring.datasource.url=jdbc:postgresql://%s:%s/%s"
                      .formatted(database.host(), relay.port(), database.name()),
                  "spring.datasource.username=" + database.user(),
                  "spring.datasource.password=" + database.password(),
                  "spring.datasource.hikari.minimum-idle=1")
              .properties(properties)
              .run();
    } catch (RuntimeException e) {
      relay.close();
      throw e;
    }
    this.channel =
        channelTo(
            context.getBeanProvider(GrpcServerLifecycle.class).stream()
                .mapToInt(GrpcServerLifecycle::getPort)
                .findAny()
                .orElse(1));
  }

  /** The whole application, which every test in the JVM shares. */
  public static synchronized Shop jpa() {
    if (sharedJpa == null) {
      sharedJpa = new Shop(TestDatabase.create(), List.of(JpaShop.class));
    }
    return sharedJpa;
  }

  /** The same service with Spring's JDBC transaction manager, on the same database. */
  public static synchronized Shop jdbc() {
    if (sharedJdbc == null) {
      sharedJdbc = with(List.of(ShopService.class), "opledger.caller=single");
    }
    return sharedJdbc;
  }

  /** Starts a small application of these beans, on the shared database. */
  public static Shop with(List<Class<?>> beans, String... properties) {
    List<Class<?>> sources = new ArrayList<>(beans);
    sources.add(JdbcShop.class);
    return new Shop(jpa().database, sources, properties);
  }

  public static ManagedChannel channelTo(int port) {
    return Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
        .build();
  }

  public <T> T bean(Class<T> type) {
    return context.getBean(type);
  }

  /** Begins an order with a name and a key of its own. */
  public Order order(MethodDescriptor<Request, Reply> method) {
    return new Order(this, channel, method);
  }

  @Override
  public void close() {
    context.close();
    channel.shutdownNow();
    relay.close();
  }
}
