package dev.opledger.it.format;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Channel;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** One running {@code opledger demo}. Each call's key is also its memo, to count effects by. */
record Demo(String name, ServerProcess process, Channel service, Channel admin)
    implements AutoCloseable {

  static Demo of(String name, ServerProcess ready) {
    return new Demo(name, ready, ready.channel(), ready.adminChannel());
  }

  CompletableFuture<Exchange<TransferResponse>> transfer(String key, long amount) {
    TransferRequest request =
        TransferRequest.newBuilder()
            .setFrom("alice")
            .setTo("bob")
            .setAmount(amount)
            .setMemo(key)
            .putLabels("batch", "7")
            .putLabels("channel", "web")
            .build();
    return Exchange.send(service, BankGrpc.getTransferMethod(), Exchange.keyed(key), request);
  }

  CompletableFuture<Exchange<PayoutResponse>> payout(String key, long amount, int delayMillis) {
    PayoutRequest request =
        PayoutRequest.newBuilder()
            .setPayee("carol")
            .setAmount(amount)
            .setMemo(key)
            .setProviderDelayMillis(delayMillis)
            .build();
    return Exchange.send(service, BankGrpc.getPayoutMethod(), Exchange.keyed(key), request);
  }

  OperationsGrpc.OperationsBlockingStub operations() {
    return OperationsGrpc.newBlockingStub(admin).withDeadlineAfter(Duration.ofMinutes(1));
  }

  Operation operation(String id) {
    return operations().getOperation(GetOperationRequest.newBuilder().setId(id).build());
  }

  @Override
  public void close() {
    process.close();
  }

  @Override
  public String toString() {
    return name;
  }
}
