package dev.opledger.server.demo;

import static dev.opledger.grpc.IdempotencyClientInterceptor.withKey;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.Reason;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.BankGrpc.BankBlockingStub;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.grpc.LedgerError;
import dev.opledger.grpc.internal.admin.Rig;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.ListOperationsRequest;
import io.grpc.ServerInterceptors;
import java.nio.file.Path;
import java.util.Map;
import javax.sql.DataSource;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A key taken from the request, and fields left out of the digest. */
class RequestFieldsTest {
  private static final TransferRequest TRANSFER =
      TransferRequest.newBuilder().setFrom("alice").setTo("bob").setAmount(100).build();

  @AutoClose private final Rig rig = new Rig();
  @TempDir private Path directory;
  private final DataSource pool = rig.database.pool(2);
  private final PostgresLedger ledger = rig.ledger(builder -> builder.transactions(pool));
  private final IdempotencyInterceptor.Builder interceptor =
      IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
          .transactional(BankGrpc.getTransferMethod());

  @Test
  void aRequestFieldIsTheKeyAndTheHeaderItsFallback() throws Exception {
    BankBlockingStub bank = serve(interceptor.keyField(BankGrpc.getTransferMethod(), "memo"));
    TransferRequest keyed = TRANSFER.toBuilder().setMemo("rent").build();

    TransferResponse first = bank.transfer(keyed);

    assertThat(bank.transfer(keyed)).isEqualTo(first);
    assertThat(withKey(bank, "generated").transfer(keyed)).isEqualTo(first);
    assertThat(reason(() -> bank.transfer(keyed.toBuilder().setAmount(1).build())))
        .isEqualTo(Reason.KEY_REUSED);
    assertThat(reason(() -> bank.transfer(keyed.toBuilder().setMemo("loyer d'été").build())))
        .isEqualTo(Reason.KEY_INVALID);
    assertThat(reason(() -> bank.transfer(TRANSFER))).isEqualTo(Reason.KEY_MISSING);
    assertThat(transfers()).isEqualTo(1);
    ListOperationsRequest byKey =
        ListOperationsRequest.newBuilder().setIdempotencyKey("rent").build();
    assertThat(rig.operator(ledger, "olga").listOperations(byKey).getOperationsList()).hasSize(1);

    assertThat(withKey(bank, "k").transfer(TRANSFER))
        .isEqualTo(withKey(bank, "k").transfer(TRANSFER));
    assertThat(transfers()).isEqualTo(2);
  }

  @Test
  void aRetryMayDifferInIgnoredFieldsOnly() throws Exception {
    BankBlockingStub bank =
        withKey(
            serve(interceptor.ignoreFields(BankGrpc.getTransferMethod(), "memo", "labels")), "k");

    TransferResponse first = bank.transfer(TRANSFER.toBuilder().setMemo("sent at 9:00").build());

    assertThat(bank.transfer(TRANSFER.toBuilder().putLabels("try", "2").build())).isEqualTo(first);
    assertThat(reason(() -> bank.transfer(TRANSFER.toBuilder().setAmount(1).build())))
        .isEqualTo(Reason.KEY_REUSED);
    assertThat(rig.database.queryStrings("SELECT memo FROM bank.transfer"))
        .containsExactly("sent at 9:00");
  }

  @Test
  void labelFieldsThatAreSetBecomeLabels() throws Exception {
    withKey(
            serve(interceptor.labelFields(BankGrpc.getTransferMethod(), "to", "amount", "memo")),
            "k")
        .transfer(TRANSFER);

    var listed =
        rig.operator(ledger, "olga")
            .listOperations(ListOperationsRequest.newBuilder().putLabels("to", "bob").build());

    assertThat(listed.getOperations(0).getLabelsMap())
        .isEqualTo(Map.of("to", "bob", "amount", "100"));
  }

  @Test
  void aFieldThatDoesNotFitIsRefusedWhenTheInterceptorIsBuilt() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> interceptor.labelFields(BankGrpc.getTransferMethod(), "labels"))
        .withMessageContaining("no singular field labels");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> interceptor.ignoreFields(BankGrpc.getTransferMethod(), "sent_time"))
        .withMessageContaining("sent_time");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> interceptor.keyField(BankGrpc.getTransferMethod(), "amount"))
        .withMessageContaining("amount");
  }

  private BankBlockingStub serve(IdempotencyInterceptor.Builder builder) throws Exception {
    BankService bank = DemoBank.create(pool, ledger.transactionalDataSource(), directory);
    return BankGrpc.newBlockingStub(rig.serve(ServerInterceptors.intercept(bank, builder.build())));
  }

  private long transfers() {
    return rig.database.queryLong("SELECT count(*) FROM bank.transfer");
  }

  private static Reason reason(ThrowingCallable call) {
    return LedgerError.from(catchThrowable(call)).orElseThrow().reason();
  }
}
