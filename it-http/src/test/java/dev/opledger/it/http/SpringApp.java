package dev.opledger.it.http;

import dev.opledger.fixtures.TestDatabase;
import java.util.List;
import java.util.stream.Stream;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.web.server.context.WebServerApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;

/**
 * A Spring MVC application with the starter, and with no Spring gRPC. It has JPA and Security only
 * if asked.
 */
final class SpringApp implements AutoCloseable {
  static final String WITH_EVERYTHING = "spring.autoconfigure.exclude=";

  private static final String PLAIN =
      WITH_EVERYTHING
          + String.join(
              ",",
              "org.springframework.boot.hibernate.autoconfigure.HibernateJpaAutoConfiguration",
              "org.springframework.boot.data.jpa.autoconfigure.DataJpaRepositoriesAutoConfiguration",
              "org.springframework.boot.security.autoconfigure.SecurityAutoConfiguration",
              "org.springframework.boot.security.autoconfigure.UserDetailsServiceAutoConfiguration",
              "org.springframework.boot.security.autoconfigure.web.servlet.ServletWebSecurityAutoConfiguration",
              "org.springframework.boot.security.autoconfigure.web.servlet.SecurityFilterAutoConfiguration");

  @EnableAutoConfiguration
  static class Boot {}

  private final ConfigurableApplicationContext context;

  SpringApp(TestDatabase database, List<Class<?>> beans, String... properties) {
    this.context =
        new SpringApplicationBuilder(
                Stream.concat(beans.stream(), Stream.of(Boot.class)).toArray(Class<?>[]::new))
            .registerShutdownHook(false)
            .properties(
                PLAIN,
                "spring.main.banner-mode=off",
                "spring.application.name=shop",
                "server.address=127.0.0.1",
                "server.port=0",
                "server.tomcat.max-swallow-size=-1",
                "spring.datasource.url=jdbc:postgresql://%s:%s/%s"
                    .formatted(database.host(), database.port(), database.name()),
                "spring.datasource.username=" + database.user(),
                "spring.datasource.password=" + database.password(),
                "spring.datasource.hikari.minimum-idle=1")
            .properties(properties)
            .run();
  }

  int port() {
    return ((WebServerApplicationContext) context).getWebServer().getPort();
  }

  <T> T bean(Class<T> type) {
    return context.getBean(type);
  }

  @Override
  public void close() {
    context.close();
  }
}
