package dev.opledger.harness.bench;

import dev.opledger.Effect;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.spring.Idempotent;
import dev.opledger.spring.autoconfigure.LedgerAutoConfiguration;
import io.grpc.BindableService;
import io.grpc.stub.StreamObserver;
import java.sql.Connection;
import javax.sql.DataSource;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.grpc.server.lifecycle.GrpcServerLifecycle;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.transaction.support.TransactionTemplate;

/** Two Spring Boot applications with default settings, round the same {@link JpaTeller}. */
final class SpringContenders {
  private SpringContenders() {}

  static Contender starter(Contender.Site site) {
    return start(site, WithStarter.class, site.connections() - Contender.LEDGER_CONNECTIONS);
  }

  static Contender textbook(Contender.Site site) {
    site.database().execute(Textbook.DDL);
    return start(site, WithTextbook.class, site.connections());
  }

  private static Contender start(Contender.Site site, Class<?> application, int connections) {
    ConfigurableApplicationContext context =
        new SpringApplicationBuilder(application, JpaTeller.class)
            .web(WebApplicationType.NONE)
            .registerShutdownHook(false)
            .properties(
                "spring.main.banner-mode=off",
                "logging.level.root=warn",
                "spring.grpc.server.address=127.0.0.1",
                "spring.grpc.server.port=0",
                "spring.datasource.url=" + site.url(),
                "spring.datasource.hikari.maximum-pool-size=" + connections,
                "opledger.caller=single")
            .run();
    return new Contender(context.getBean(GrpcServerLifecycle.class).getPort(), context);
  }

  @EnableAutoConfiguration
  static class WithStarter {
    @Bean
    ProtectedBank bank(JpaTeller teller) {
      return new ProtectedBank(teller);
    }
  }

  static class ProtectedBank extends BankGrpc.BankImplBase {
    private final JpaTeller teller;

    ProtectedBank(JpaTeller teller) {
      this.teller = teller;
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @Override
    public void transfer(TransferRequest request, StreamObserver<TransferResponse> responses) {
      Endpoint.answer(teller::transfer, request, responses);
    }
  }

  /** As in {@link Textbook}, the claim commits by itself and the outcome with the transfer. */
  @EnableAutoConfiguration(exclude = LedgerAutoConfiguration.class)
  static class WithTextbook {
    @Bean
    BindableService bank(JpaTeller teller, DataSource pool, TransactionTemplate transactions) {
      Endpoint.Handler<TransferRequest, TransferResponse> transfer =
          request -> {
            Textbook.Entry entry = new Textbook.Entry(BankGrpc.getTransferMethod(), request);
            try (Connection connection = pool.getConnection()) {
              if (!entry.claim(connection)) {
                return entry.replay(connection, TransferResponse.parser());
              }
            }
            return transactions.execute(
                status -> {
                  TransferResponse response = teller.transfer(request);
                  Unchecked.run(
                      () -> entry.complete(DataSourceUtils.getConnection(pool), response));
                  return response;
                });
          };
      return () -> new Endpoint(transfer, Endpoint.unimplemented()).withHeader(Call.KEY_HEADER);
    }
  }
}
