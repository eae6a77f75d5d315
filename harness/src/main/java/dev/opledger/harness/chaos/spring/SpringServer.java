package dev.opledger.harness.chaos.spring;

import static java.util.Objects.requireNonNull;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Effect;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.spring.Idempotent;
import io.grpc.Status;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.StreamObserver;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.Id;
import jakarta.persistence.LockModeType;
import jakarta.persistence.Table;
import java.time.Duration;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.grpc.server.lifecycle.GrpcServerLifecycle;

/**
 * Serves the demo's transfer with JPA. It takes the flags that the chaos run gives the executable,
 * and says that it is ready in the same words.
 */
@EnableAutoConfiguration
public class SpringServer {
  public static void main(String[] arguments) {
    // The variables that it is given are meant for the executable.
    StandardEnvironment environment = new StandardEnvironment();
    environment
        .getPropertySources()
        .remove(StandardEnvironment.SYSTEM_ENVIRONMENT_PROPERTY_SOURCE_NAME);
    ConfigurableApplicationContext context =
        new SpringApplicationBuilder(SpringServer.class, Bank.class)
            .web(WebApplicationType.NONE)
            .environment(environment)
            .properties(
                "spring.main.banner-mode=off",
                "spring.grpc.server.address=127.0.0.1",
                "spring.grpc.server.port=0",
                "opledger.caller=single")
            .run(
                Stream.of(arguments)
                    .map(flag -> flag.replace("--", "--opledger."))
                    .toArray(String[]::new));
    int port = context.getBean(GrpcServerLifecycle.class).getPort();
    System.out.println("  Service  127.0.0.1:" + port + "\nopledger is ready");
  }

  @Bean
  HikariDataSource pool(@Value("${opledger.db}") String url) {
    HikariDataSource pool = new HikariDataSource();
    pool.setDataSource(DatabaseUrl.parse(url).dataSource(Duration.ofSeconds(9)));
    pool.setMinimumIdle(1);
    pool.setConnectionTimeout(5_000);
    pool.setValidationTimeout(500);
    return pool;
  }

  @Entity(name = "Account")
  @Table(schema = "bank", name = "account")
  static class Account {
    @Id String name = "";
    long balance;
  }

  /** The balances are flushed only after it has answered. */
  static class Bank extends BankGrpc.BankImplBase {
    private final EntityManager entities;

    Bank(EntityManager entities) {
      this.entities = entities;
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @Override
    public void transfer(TransferRequest request, StreamObserver<TransferResponse> responses) {
      // Without a handler, an answer after the timeout would throw.
      ((ServerCallStreamObserver<TransferResponse>) responses).setOnCancelHandler(() -> {});
      // Rows are locked in name order, as the demo does.
      Stream.of(request.getFrom(), request.getTo()).sorted().forEach(this::lock);
      Account from = requireNonNull(lock(request.getFrom()));
      Account to = lock(request.getTo());
      if (to == null) {
        responses.onError(Status.NOT_FOUND.asException());
        return;
      }
      long id = insert(request);
      from.balance -= request.getAmount();
      to.balance += request.getAmount();
      responses.onNext(
          TransferResponse.newBuilder().setTransferId(id).setFromBalance(from.balance).build());
      responses.onCompleted();
    }

    private @Nullable Account lock(String name) {
      return entities.find(Account.class, name, LockModeType.PESSIMISTIC_WRITE);
    }

    private long insert(TransferRequest request) {
      String sql =
          """
          INSERT INTO bank.transfer (from_account, to_account, amount, memo, labels)
          VALUES (?, ?, ?, ?, jsonb_strip_nulls(jsonb_build_object('pause', nullif(?, ''))))
          RETURNING id
          """;
      return (Long)
          entities
              .createNativeQuery(sql)
              .setParameter(1, request.getFrom())
              .setParameter(2, request.getTo())
              .setParameter(3, request.getAmount())
              .setParameter(4, request.getMemo())
              .setParameter(5, request.getLabelsOrDefault("pause", ""))
              .getSingleResult();
    }
  }
}
