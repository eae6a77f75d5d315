package dev.opledger.it.manual;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Finding;
import dev.opledger.Ledger;
import dev.opledger.Reconciler;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.grpc.OperationsService;
import dev.opledger.grpc.TestBank;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.BindableService;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerBuilder;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.Status;
import io.grpc.inprocess.InProcessChannelBuilder;
import io.grpc.inprocess.InProcessServerBuilder;
import io.grpc.stub.StreamObserver;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.io.IOException;
import java.net.ConnectException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Runs the manual's examples of the library that examples/library-shop does not hold. */
class LibraryExamplesTest {
  private static final Context.Key<String> USER = Context.key("user");

  private final Deque<AutoCloseable> open = new ArrayDeque<>();
  private final TestDatabase database = closeAtEnd(TestDatabase.create());
  private final TestBank bank = closeAtEnd(TestBank.on(database).start());
  private final Ledger ledger = bank.ledger();
  private final String address = InProcessServerBuilder.generateName();
  private final ServerInterceptor authentication = new EveryoneIsAda();
  private Provider provider;

  private interface Provider {
    String pay(String operationId, PayoutRequest request) throws IOException;
  }

  private final class Payouts extends BankGrpc.BankImplBase {
    @Override
    public void payout(PayoutRequest request, StreamObserver<PayoutResponse> responses) {
      Attempt attempt = Attempt.current();
      try {
        String id = provider.pay(attempt.operationId(), request);
        responses.onNext(PayoutResponse.newBuilder().setPayoutId(id).build());
        responses.onCompleted();
      } catch (ConnectException neverSent) {
        attempt.declareNotApplied(); // The key may run again.
        responses.onError(Status.UNAVAILABLE.asException());
      } catch (IOException perhapsPaid) {
        responses.onError(Status.UNAVAILABLE.asException()); // The client gets COMPLETION_UNKNOWN.
      }
    }
  }

  @Test
  void anExternalMethodRunsAgainOnlyIfItWasNeverSent() throws Exception {
    ManagedChannel channel = servePayouts();

    provider =
        (id, request) -> {
          throw new ConnectException();
        };
    assertThat(payout(channel, "a").verdict()).isEqualTo("UNAVAILABLE");
    provider =
        (id, request) -> {
          throw new IOException();
        };
    assertThat(payout(channel, "b").verdict()).isEqualTo("COMPLETION_UNKNOWN");
    provider = (id, request) -> id;

    assertThat(payout(channel, "a").verdict()).isEqualTo("OK");
    assertThat(payout(channel, "b").verdict()).isEqualTo("COMPLETION_UNKNOWN");
  }

  @Test
  void aWrappedTaskWritesInTheAttemptsTransaction() {
    ExecutorService executor = Executors.newSingleThreadExecutor();
    open.push(executor::shutdownNow);
    bank.onTransfer =
        (request, call) -> {
          Future<TransferResponse> receipt =
              executor.submit(Attempt.current().wrap(() -> bank.debit(request)));
          TestBank.answer(call, receipt.get());
        };

    assertThat(bank.transfer("a").join().verdict()).isEqualTo("OK");
    assertThat(bank.debits()).hasSize(1);
  }

  private record Delivery(String id, String text, List<String> replies) {
    byte[] body() {
      return text.getBytes(UTF_8);
    }

    void acknowledge() {
      replies.add("acknowledged");
    }

    void redeliverLater() {
      replies.add("redelivered");
    }

    void deadLetter() {
      replies.add("dead");
    }
  }

  private void consume(Delivery delivery) {
    Command command =
        Command.of(
            Effect.TRANSACTIONAL, "billing", "bank.Consumer/Debit", delivery.id(), delivery.body());
    Result result = ledger.runOnce(command, attempt -> debit(delivery.body()));
    if (result instanceof Result.Applied) {
      delivery.acknowledge();
    } else if (result instanceof Result.Retry || result instanceof Result.Unknown) {
      delivery.redeliverLater();
    } else {
      delivery.deadLetter(); // Rejected or KeyReused
    }
  }

  private byte[] debit(byte[] body) throws Exception {
    String memo = new String(body, UTF_8);
    byte[] receipt = bank.debit(TransferRequest.newBuilder().setMemo(memo).build()).toByteArray();
    return switch (memo) {
      case "too much" -> throw new RejectedException("too little money");
      case "unlucky" -> throw new IOException();
      default -> receipt;
    };
  }

  @Test
  void aConsumerDebitsOnceForEachMessageAndIsCounted() {
    MeterRegistry registry = new SimpleMeterRegistry();
    bindMetrics(bank.ledger(), registry);
    List<String> replies = new ArrayList<>();

    consume(new Delivery("m1", "rent", replies));
    consume(new Delivery("m1", "rent", replies));
    consume(new Delivery("m1", "wages", replies));
    consume(new Delivery("m2", "too much", replies));
    consume(new Delivery("m3", "unlucky", replies));

    assertThat(replies)
        .containsExactly("acknowledged", "acknowledged", "dead", "dead", "redelivered");
    assertThat(bank.debits()).hasSize(1);
    Waiting.until(() -> registry.find("opledger.calls").tag("result", "replayed").meter() != null);
  }

  private static void bindMetrics(PostgresLedger ledger, MeterRegistry registry) {
    new LedgerMetrics(ledger).bindTo(registry);
  }

  @Test
  void theReconcilerSettlesAPayoutThatIsInTheLog(@TempDir Path directory) throws Exception {
    Path payoutLog = Files.createFile(directory.resolve("payouts.log"));
    bank.onPayout =
        (request, call) -> {
          Files.writeString(payoutLog, Attempt.current().operationId() + "\tcarol\t5\t\n");
          call.close(Status.INTERNAL, new Metadata());
        };
    Exchange<PayoutResponse> unknown = bank.payout("a").join();
    assertThat(unknown.verdict()).isEqualTo("COMPLETION_UNKNOWN");
    PostgresLedger.Builder builder =
        PostgresLedger.builder(database.url()).lease(Duration.ofSeconds(1));

    Reconciler reconciler =
        id -> {
          if (Files.readAllLines(payoutLog).stream().noneMatch(line -> line.startsWith(id))) {
            return Optional.empty(); // Still unknown: the line may yet be written.
          }
          byte[] response = PayoutResponse.newBuilder().setPayoutId(id).build().toByteArray();
          return Optional.of(Finding.applied("payouts.log has this id").withResponse(response));
        };
    builder.reconciler("opledger.demo.v1.Bank/Payout", reconciler);
    closeAtEnd(builder.start());

    Waiting.until(() -> bank.states("a").equals(List.of("COMMITTED")));
    assertThat(bank.payout("a").join().message().getPayoutId()).isEqualTo(unknown.operationId());
  }

  @Test
  void theMountedOperationsServiceShowsAResponseAsJson() throws Exception {
    ServerBuilder<?> adminServer = InProcessServerBuilder.forName(address);
    OperationsService operations =
        OperationsService.builder(ledger)
            .services(BankGrpc.getServiceDescriptor())
            .actor(USER::get)
            .build();
    adminServer.addService(ServerInterceptors.intercept(operations, authentication));
    String id = bank.transfer("a").join().operationId();

    assertThat(
            OperationsGrpc.newBlockingStub(start(adminServer))
                .getOperation(GetOperationRequest.newBuilder().setId(id).build())
                .getOutcome()
                .hasResponse())
        .isTrue();
  }

  @AfterEach
  void stop() throws Exception {
    while (!open.isEmpty()) {
      open.pop().close();
    }
  }

  private ManagedChannel servePayouts() throws IOException {
    ServerBuilder<?> server = InProcessServerBuilder.forName(address);
    BindableService service = new Payouts();
    ServerInterceptor idempotency =
        IdempotencyInterceptor.builder(ledger, CallerResolver.fromContext(USER))
            .requireKey(BankGrpc.getPayoutMethod())
            .build();
    // gRPC runs the last interceptor first.
    server.addService(ServerInterceptors.intercept(service, idempotency, authentication));
    return start(server);
  }

  private ManagedChannel start(ServerBuilder<?> builder) throws IOException {
    Server server = builder.build().start();
    open.push(server::shutdownNow);
    ManagedChannel channel = InProcessChannelBuilder.forName(address).build();
    open.push(channel::shutdownNow);
    return channel;
  }

  private static Exchange<PayoutResponse> payout(ManagedChannel channel, String key) {
    PayoutRequest request = PayoutRequest.getDefaultInstance();
    return Exchange.send(channel, BankGrpc.getPayoutMethod(), Exchange.keyed(key), request).join();
  }

  private <T extends AutoCloseable> T closeAtEnd(T resource) {
    open.push(resource);
    return resource;
  }

  private static final class EveryoneIsAda implements ServerInterceptor {
    @Override
    public <Q, T> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, T> call, Metadata headers, ServerCallHandler<Q, T> next) {
      return Contexts.interceptCall(Context.current().withValue(USER, "ada"), call, headers, next);
    }
  }
}
