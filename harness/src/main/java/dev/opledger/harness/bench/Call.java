package dev.opledger.harness.bench;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;

/**
 * One request. Its memo repeats its key, so that an effect can be traced to it.
 *
 * @param onAnswer sees the response, and throws if it is wrong
 */
record Call<Q, R>(MethodDescriptor<Q, R> method, String key, Q request, Consumer<R> onAnswer) {
  static final Metadata.Key<String> KEY_HEADER = header("idempotency-key");

  static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  /** Returns a transfer between two random accounts, under a random key. */
  static Call<TransferRequest, TransferResponse> transfer() {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    int from = random.nextInt(Teller.ACCOUNTS);
    int to = (from + random.nextInt(1, Teller.ACCOUNTS)) % Teller.ACCOUNTS;
    String key = randomKey();
    TransferRequest request =
        TransferRequest.newBuilder()
            .setFrom(Teller.ACCOUNT_PREFIX + from)
            .setTo(Teller.ACCOUNT_PREFIX + to)
            .setAmount(random.nextInt(1, 100))
            .setMemo(key)
            .build();
    return new Call<>(BankGrpc.getTransferMethod(), key, request, answer -> {});
  }

  /** Returns a call of the handler that does nothing, under a random key. */
  static Call<PayoutRequest, PayoutResponse> payout() {
    String key = randomKey();
    PayoutRequest request =
        PayoutRequest.newBuilder().setPayee("carol").setAmount(5).setMemo(key).build();
    return new Call<>(BankGrpc.getPayoutMethod(), key, request, answer -> {});
  }

  /** Returns this call, which once answered hands over a duplicate that expects the same answer. */
  Call<Q, R> thenDuplicate(Consumer<Call<Q, R>> duplicates) {
    return new Call<>(method, key, request, first -> duplicates.accept(expecting(first)));
  }

  private Call<Q, R> expecting(R first) {
    return new Call<>(
        method,
        key,
        request,
        answer -> {
          if (!answer.equals(first)) {
            throw new IllegalStateException("a duplicate got another answer than the first call");
          }
        });
  }

  private static String randomKey() {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    return new UUID(random.nextLong(), random.nextLong()).toString();
  }
}
