package dev.opledger.grpc;

import static dev.opledger.grpc.IdempotencyClientInterceptor.keyOf;
import static dev.opledger.grpc.IdempotencyClientInterceptor.withKey;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.BankGrpc.BankBlockingStub;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.CuttableLink;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.model.Identity;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.CallOptions;
import io.grpc.ClientStreamTracer;
import io.grpc.ConnectivityState;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Which failures the client interceptor lets gRPC retry, against servers with and with no ledger.
 */
@Tag(Slow.TAG)
class ClientRetriesTest {
  private static final TransferRequest TRANSFER = TransferRequest.getDefaultInstance();

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static PostgresLedger ledger;

  private final IdempotencyClientInterceptor client =
      IdempotencyClientInterceptor.forMethods(
          BankGrpc.getTransferMethod(), BankGrpc.getPayoutMethod());
  @AutoClose private final Bank plain = new Bank(false);
  @AutoClose private final Bank ledgered = new Bank(true);

  ClientRetriesTest() throws IOException {}

  @BeforeAll
  static void startLedger() {
    ledger = PostgresLedger.builder(database.url()).start();
  }

  @ParameterizedTest
  @EnumSource(names = {"UNAVAILABLE", "ABORTED", "RESOURCE_EXHAUSTED"})
  void errorOfAServerWithNoLedgerIsNotRetried(Status.Code code) {
    plain.failNext(5, code.toStatus().withDescription("its own"), new Metadata());

    Throwable failure = catchThrowable(plain::transfer);

    assertThat(plain.runs).hasValue(1);
    assertThat(failure).hasMessage(code + ": its own");
    assertThat(keyOf(failure)).isPresent();
    assertThat(Status.trailersFromThrowable(failure).get(Headers.PUSHBACK)).isNull();
  }

  @Test
  void serverWithNoLedgerCannotAskForARetry() {
    plain.failNext(5, Status.INTERNAL, trailer(Headers.PUSHBACK, "1"));

    Throwable failure = catchThrowable(plain::transfer);

    assertThat(plain.runs).hasValue(1);
    assertThat(Status.trailersFromThrowable(failure).getAll(Headers.PUSHBACK)).containsExactly("1");
  }

  @Test
  void failureThatCameThroughTheLedgerIsRetriedOnTheFirstCall() {
    ledgered.failNext(2, Status.RESOURCE_EXHAUSTED, new Metadata());

    ledgered.transfer();

    assertThat(ledgered.runs).hasValue(3);
  }

  @Test
  void ledgerIsKnownByAKeyThatItTookFromTheRequest() {
    ledgered.failNext(2, Status.RESOURCE_EXHAUSTED, new Metadata());

    ledgered.stub().transfer(TransferRequest.newBuilder().setMemo("invoice-7").build());

    assertThat(ledgered.runs).hasValue(3);
  }

  @Test
  void ledgersRefusalThatNamesNoOperationIsRetriedOnTheFirstCallButProvesNothing() {
    ledgered.refuseNextInFront(1, trailer(Headers.REASON, "LEDGER_UNAVAILABLE"));
    ledgered.refuseNextInFront(4, new Metadata());

    assertThat(catchThrowable(ledgered::transfer)).hasMessageStartingWith("UNAVAILABLE");

    assertThat(ledgered.arrivals).hasValue(2);
  }

  @Test
  void errorFromInFrontOfALedgerThatHasAnsweredIsRetried() {
    ledgered.transfer();
    ledgered.refuseNextInFront(4, new Metadata());

    ledgered.transfer();

    assertThat(ledgered.arrivals).hasValue(1 + 5);
    assertThat(ledgered.runs).hasValue(2);
  }

  @Test
  void ledgersAnswerCountsForTheRestOfItsOwnCall() {
    ledgered.script.add(
        answer -> {
          ledgered.refuseNextInFront(1, new Metadata());
          answer.onError(Status.RESOURCE_EXHAUSTED.asException());
        });

    ledgered.transfer();

    assertThat(ledgered.arrivals).hasValue(3);
  }

  @Test
  void ledgerOnOneMethodSaysNothingOfAnother() {
    ledgered.transfer();
    ledgered.hasLedger = false;
    ledgered.failNext(5, Status.UNAVAILABLE, new Metadata());

    assertThat(catchThrowable(() -> ledgered.stub().payout(PayoutRequest.getDefaultInstance())))
        .hasMessage("UNAVAILABLE");

    assertThat(ledgered.runs).hasValue(1 + 1);
  }

  @Test
  void ledgerOnOneChannelSaysNothingOfAnother() {
    ledgered.transfer();
    plain.failNext(5, Status.UNAVAILABLE, new Metadata());

    assertThat(catchThrowable(plain::transfer)).hasMessage("UNAVAILABLE");

    assertThat(plain.runs).hasValue(1);
  }

  @Test
  void ledgerUnderOneAuthoritySaysNothingOfAnother() {
    ledgered.transfer();
    ledgered.hasLedger = false;
    ledgered.failNext(5, Status.UNAVAILABLE, new Metadata());
    CallOptions elsewhere = CallOptions.DEFAULT.withAuthority("other");

    assertThat(catchThrowable(() -> ledgered.transfer(elsewhere))).hasMessage("UNAVAILABLE");

    assertThat(ledgered.runs).hasValue(1 + 1);
  }

  @Test
  void anotherKeysErrorThatAServerPassesOnIsNotRetried() {
    plain.failNext(5, Status.UNAVAILABLE, notApplied("its own key"));

    assertThat(catchThrowable(plain::transfer)).hasMessage("UNAVAILABLE");

    assertThat(plain.runs).hasValue(1);
  }

  @Test
  void errorThatAServerRethrowsFromThisInterceptorIsNotRetriedThoughItHandedOnTheKey() {
    ledgered.failNext(5, Status.RESOURCE_EXHAUSTED, new Metadata());
    Throwable downstream =
        catchThrowable(() -> withKey(ledgered.stub(), "handed on").transfer(TRANSFER));
    plain.failNext(5, Status.fromThrowable(downstream), Status.trailersFromThrowable(downstream));

    assertThat(catchThrowable(() -> withKey(plain.stub(), "handed on").transfer(TRANSFER)))
        .hasMessage("RESOURCE_EXHAUSTED");

    assertThat(plain.runs).hasValue(1);
  }

  @Test
  void serverThatSucceededWithNoLedgerIsNotBelievedWhenItPassesOnALedgersErrors() {
    plain.transfer();
    plain.failNext(10, Status.UNAVAILABLE, notApplied("shared"));

    for (int i = 0; i < 2; i++) {
      assertThat(catchThrowable(() -> withKey(plain.stub(), "shared").transfer(TRANSFER)))
          .hasMessage("UNAVAILABLE");
    }

    assertThat(plain.runs).hasValue(1 + 2);
  }

  @Test
  void successWithNoLedgerEndsTheRetriesAndOneWithALedgerBringsThemBack() {
    ledgered.transfer();
    ledgered.hasLedger = false;
    ledgered.transfer();
    ledgered.failNext(1, Status.UNAVAILABLE, new Metadata());
    assertThat(catchThrowable(ledgered::transfer)).hasMessage("UNAVAILABLE");

    ledgered.hasLedger = true;
    ledgered.transfer();
    ledgered.refuseNextInFront(1, new Metadata());
    ledgered.transfer();

    assertThat(ledgered.arrivals).hasValue(4 + 2);
  }

  @Test
  void callThatEndsWithNoLedgersErrorIsTheLastToBeRetriedForOne() {
    ledgered.transfer();
    ledgered.hasLedger = false;
    ledgered.failNext(10, Status.UNAVAILABLE, new Metadata());
    assertThat(catchThrowable(ledgered::transfer)).hasMessage("UNAVAILABLE");
    ledgered.runs.set(0);

    assertThat(catchThrowable(ledgered::transfer)).hasMessage("UNAVAILABLE");

    assertThat(ledgered.runs).hasValue(1);
  }

  @Test
  void lostConnectionToALedgerIsRetriedOnTheFirstCallAndOnLaterOnes() {
    for (int calls = 1; calls <= 2; calls++) {
      ledgered.loseNextAnswer.set(true);

      ledgered.transfer();

      assertThat(ledgered.runs).hasValue(calls);
      assertThat(ledgered.arrivals).hasValueGreaterThanOrEqualTo(2 * calls);
    }
  }

  @Test
  void lostConnectionToAServerThatSucceededWithNoLedgerIsNotRetried() {
    plain.transfer();
    plain.loseNextAnswer.set(true);

    Throwable failure = catchThrowable(plain::transfer);

    assertThat(plain.runs).hasValue(1 + 1);
    assertThat(Status.fromThrowable(failure).getCode()).isEqualTo(Status.Code.UNAVAILABLE);
    assertThat(keyOf(failure)).isPresent();
  }

  @Test
  void requestThatNeverLeftIsRetriedEvenWithNoLedger() throws IOException {
    plain.transfer();
    plain.link.close();
    Waiting.until(() -> plain.channel.getState(true) == ConnectivityState.TRANSIENT_FAILURE);
    AtomicInteger sendings = new AtomicInteger();

    Throwable failure = catchThrowable(() -> plain.transfer(counting(sendings)));

    assertThat(failure).hasMessageStartingWith("UNAVAILABLE");
    assertThat(sendings).hasValue(5);
  }

  private static CallOptions counting(AtomicInteger sendings) {
    return CallOptions.DEFAULT.withStreamTracerFactory(
        new ClientStreamTracer.Factory() {
          @Override
          public ClientStreamTracer newClientStreamTracer(
              ClientStreamTracer.StreamInfo info, Metadata headers) {
            sendings.incrementAndGet();
            return new ClientStreamTracer() {};
          }
        });
  }

  private static Metadata notApplied(String key) {
    Metadata trailers = trailer(Headers.REASON, "NOT_APPLIED");
    trailers.put(Headers.OPERATION_ID, Identity.of(key, "shop", "pay.Pay/Charge").id().text());
    return trailers;
  }

  private static Metadata trailer(Metadata.Key<String> name, String value) {
    Metadata trailers = new Metadata();
    trailers.put(name, value);
    return trailers;
  }

  private static Metadata copyOf(Metadata trailers) {
    Metadata copy = new Metadata();
    copy.merge(trailers);
    return copy;
  }

  /** A server whose handlers follow a script and then succeed, and a channel to it. */
  private final class Bank extends BankGrpc.BankImplBase implements AutoCloseable {
    final AtomicInteger arrivals = new AtomicInteger();
    final AtomicInteger runs = new AtomicInteger();
    final Queue<Consumer<StreamObserver<?>>> script = new ConcurrentLinkedQueue<>();
    final AtomicBoolean loseNextAnswer = new AtomicBoolean();
    final CuttableLink link;
    final ManagedChannel channel;
    volatile boolean hasLedger;

    private final Queue<Metadata> refusals = new ConcurrentLinkedQueue<>();
    private final Server server;

    Bank(boolean hasLedger) throws IOException {
      this.hasLedger = hasLedger;
      server =
          NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
              .addService(this)
              .intercept(new Front())
              .build()
              .start();
      link = new CuttableLink(server.getPort());
      channel =
          Grpc.newChannelBuilderForAddress(
                  "127.0.0.1", link.port(), InsecureChannelCredentials.create())
              // Two servers can go by one name, so the name must not be what tells them apart.
              .overrideAuthority("bank")
              .intercept(client)
              .defaultServiceConfig(withShortPauses(client.serviceConfig()))
              .build();
    }

    BankBlockingStub stub() {
      return BankGrpc.newBlockingStub(channel).withDeadlineAfter(1, TimeUnit.MINUTES);
    }

    void transfer() {
      transfer(CallOptions.DEFAULT);
    }

    void transfer(CallOptions options) {
      ClientCalls.blockingUnaryCall(
          channel,
          BankGrpc.getTransferMethod(),
          options.withDeadlineAfter(1, TimeUnit.MINUTES),
          TRANSFER);
    }

    void failNext(int times, Status status, Metadata trailers) {
      for (int i = 0; i < times; i++) {
        script.add(answer -> answer.onError(status.asException(copyOf(trailers))));
      }
    }

    /** Answers UNAVAILABLE before the ledger sees the call, as a mesh would. */
    void refuseNextInFront(int times, Metadata trailers) {
      for (int i = 0; i < times; i++) {
        refusals.add(copyOf(trailers));
      }
    }

    @Override
    public void transfer(TransferRequest request, StreamObserver<TransferResponse> answer) {
      run(answer, TransferResponse.getDefaultInstance());
    }

    @Override
    public void payout(PayoutRequest request, StreamObserver<PayoutResponse> answer) {
      run(answer, PayoutResponse.getDefaultInstance());
    }

    private <T> void run(StreamObserver<T> answer, T response) {
      runs.incrementAndGet();
      if (loseNextAnswer.getAndSet(false)) {
        link.cut();
      }
      Consumer<StreamObserver<?>> scripted = script.poll();
      if (scripted != null) {
        scripted.accept(answer);
        return;
      }
      answer.onNext(response);
      answer.onCompleted();
    }

    @Override
    public void close() throws IOException {
      channel.shutdownNow();
      link.close();
      server.shutdownNow();
    }

    private final class Front implements ServerInterceptor {
      private final ServerInterceptor protector =
          IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
              .notAppliedCodes(BankGrpc.getTransferMethod(), Status.Code.RESOURCE_EXHAUSTED)
              .keyField(BankGrpc.getTransferMethod(), "memo")
              .build();

      @Override
      public <Q, R> ServerCall.Listener<Q> interceptCall(
          ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
        arrivals.incrementAndGet();
        Metadata refusal = refusals.poll();
        if (refusal != null) {
          call.close(Status.UNAVAILABLE, refusal);
          return new ServerCall.Listener<>() {};
        }
        return hasLedger
            ? protector.interceptCall(call, headers, next)
            : next.startCall(call, headers);
      }
    }
  }

  @SuppressWarnings("unchecked") // A service config is JSON, held as maps and lists.
  private static Map<String, ?> withShortPauses(Map<String, ?> config) {
    Map<String, ?> method = ((List<Map<String, ?>>) config.get("methodConfig")).get(0);
    ((Map<String, Object>) method.get("retryPolicy")).put("initialBackoff", "0.02s");
    return config;
  }
}
