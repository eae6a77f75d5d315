package dev.opledger.server.demo;

import static dev.opledger.grpc.IdempotencyClientInterceptor.withKey;
import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.Reason;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.BankGrpc.BankBlockingStub;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.CuttableLink;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyClientInterceptor;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.grpc.LedgerError;
import dev.opledger.grpc.internal.admin.Rig;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import javax.sql.DataSource;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A client with the helper and the shipped service config, which makes one call and no more. */
@Tag(Slow.TAG)
class RetryingClientTest {
  private static final TransferRequest TRANSFER =
      TransferRequest.newBuilder().setFrom("alice").setTo("bob").setAmount(100).build();
  private static final TransferResponse RECEIPT =
      TransferResponse.newBuilder().setTransferId(1).setFromBalance(999_900).build();

  private final List<String> keys = new CopyOnWriteArrayList<>();
  private final List<String> reasons = new CopyOnWriteArrayList<>();
  private final AtomicBoolean loseNextResponse = new AtomicBoolean();
  private volatile CuttableLink link;
  @TempDir private Path directory;

  @Test
  void aLostResponseIsFetchedByTheRetry() throws Exception {
    try (Rig rig = new Rig()) {
      BankBlockingStub bank = connect(rig, Duration.ofMinutes(1));
      loseNextResponse.set(true);

      assertThat(bank.transfer(TRANSFER)).isEqualTo(RECEIPT);
      assertOneDebitAfterRetries(rig);
    }
  }

  @Test
  void aSlowFirstAttemptIsWaitedFor() throws Exception {
    try (Rig rig = new Rig()) {
      BankBlockingStub bank = connect(rig, Duration.ofMinutes(1));
      Future<TransferResponse> receipt;
      try (Connection lock = rig.database.connect()) {
        receipt = transferUntilItWaitsFor(lock, rig, bank);
        link.cut();
        eventually().until(() -> reasons.contains("IN_PROGRESS"));
      }

      assertThat(receipt.get()).isEqualTo(RECEIPT);
      assertOneDebitAfterRetries(rig);
    }
  }

  @Test
  void aDatabaseRestartInMidTransferIsRiddenOut() throws Exception {
    try (TestCluster cluster = TestCluster.create();
        Rig rig = new Rig(cluster.createDatabase())) {
      BankBlockingStub bank = connect(rig, Duration.ofMinutes(1));
      Future<TransferResponse> receipt;
      try (Connection lock = rig.database.connect()) {
        receipt = transferUntilItWaitsFor(lock, rig, bank);
        // A clean stop could end the lock's session first, and let the transfer through.
        cluster.stopImmediately();
        cluster.start();
      }

      assertThat(receipt.get().getFromBalance()).isEqualTo(RECEIPT.getFromBalance());
      assertOneDebitAfterRetries(rig);
    }
  }

  @Test
  void completionUnknownIsNotRetriedAndItsKeyFetchesTheLateResult() throws Exception {
    try (Rig rig = new Rig()) {
      BankBlockingStub bank = connect(rig, Duration.ofSeconds(2));
      PayoutRequest slow =
          PayoutRequest.newBuilder()
              .setPayee("carol")
              .setAmount(5)
              .setProviderDelayMillis(4_000)
              .build();

      Throwable failure = catchThrowable(() -> bank.payout(slow));

      LedgerError error = LedgerError.from(failure).orElseThrow();
      assertThat(error.reason()).isEqualTo(Reason.COMPLETION_UNKNOWN);
      assertThat(keys).hasSize(1);
      BankBlockingStub again =
          withKey(bank, IdempotencyClientInterceptor.keyOf(failure).orElseThrow());
      eventually()
          .ignoreException(StatusRuntimeException.class)
          .until(() -> again.payout(slow).getPayoutId(), error.operationId().orElseThrow()::equals);
      assertThat(Files.readAllLines(directory.resolve("payouts.log"))).hasSize(1);
    }
  }

  private void assertOneDebitAfterRetries(Rig rig) {
    assertThat(keys).hasSizeGreaterThan(1).containsOnly(keys.get(0));
    assertThat(rig.database.queryLong("SELECT count(*) FROM bank.transfer")).isEqualTo(1);
    assertThat(rig.database.queryLong("SELECT balance FROM bank.account WHERE name = 'alice'"))
        .isEqualTo(RECEIPT.getFromBalance());
  }

  private static Future<TransferResponse> transferUntilItWaitsFor(
      Connection lock, Rig rig, BankBlockingStub bank) throws SQLException {
    lock.setAutoCommit(false);
    try (Statement statement = lock.createStatement()) {
      statement.execute("LOCK bank.account");
    }
    Future<TransferResponse> receipt = rig.threads.submit(() -> bank.transfer(TRANSFER));
    String waiting =
        "SELECT count(*) FROM pg_locks WHERE relation = 'bank.account'::regclass AND NOT granted";
    eventually().until(() -> rig.database.queryLong(waiting) == 1);
    return receipt;
  }

  private BankBlockingStub connect(Rig rig, Duration timeout) throws Exception {
    DataSource pool = rig.database.pool(2);
    PostgresLedger ledger =
        rig.ledger(
            builder ->
                builder.transactions(pool).timeout(timeout).duplicateWait(Duration.ofMillis(500)));
    Server server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .addService(DemoBank.create(pool, ledger.transactionalDataSource(), directory))
            .intercept(
                IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
                    .transactional(BankGrpc.getTransferMethod())
                    .build())
            .intercept(new Witness())
            .build()
            .start();
    rig.closeAtEnd(server::shutdownNow);
    link = new CuttableLink(server.getPort());
    rig.closeAtEnd(link);
    ManagedChannel channel =
        IdempotencyClientInterceptor.forMethods(
                BankGrpc.getTransferMethod(), BankGrpc.getPayoutMethod())
            .configure(
                Grpc.newChannelBuilderForAddress(
                    "127.0.0.1", link.port(), InsecureChannelCredentials.create()))
            .build();
    rig.closeAtEnd(channel::shutdownNow);
    return BankGrpc.newBlockingStub(channel).withDeadlineAfter(2, TimeUnit.MINUTES);
  }

  /** Notes what arrives and what is answered, and cuts the link under a response when told to. */
  private final class Witness implements ServerInterceptor {
    @Override
    public <Q, R> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
      keys.add(headers.get(Headers.KEY));
      return next.startCall(
          new SimpleForwardingServerCall<>(call) {
            @Override
            public void sendHeaders(Metadata responseHeaders) {
              if (loseNextResponse.getAndSet(false)) {
                link.cut();
              }
              super.sendHeaders(responseHeaders);
            }

            @Override
            public void close(Status status, Metadata trailers) {
              reasons.add(String.valueOf(trailers.get(Headers.REASON)));
              super.close(status, trailers);
            }
          },
          headers);
    }
  }
}
