package dev.opledger.it.support;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.GetAccountRequest;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;

/** Calls the demo's bank with plain headers and no retries. Thread-safe. */
public record BankClient(Channel channel) {
  /** A response, and whether it was marked as a replay. */
  public record Answer<R>(R response, boolean replayed) {}

  public Answer<TransferResponse> transfer(String key, String from, String to, long amount) {
    return transfer(
        key, TransferRequest.newBuilder().setFrom(from).setTo(to).setAmount(amount).build());
  }

  public Answer<TransferResponse> transfer(String key, TransferRequest request) {
    AtomicReference<Metadata> trailers = new AtomicReference<>();
    return answer(stub(key, trailers).transfer(request), trailers);
  }

  public Answer<PayoutResponse> payout(String key, String memo, int providerDelayMillis) {
    AtomicReference<Metadata> trailers = new AtomicReference<>();
    PayoutRequest request =
        PayoutRequest.newBuilder()
            .setPayee("carol")
            .setAmount(5)
            .setMemo(memo)
            .setProviderDelayMillis(providerDelayMillis)
            .build();
    return answer(stub(key, trailers).payout(request), trailers);
  }

  public long balance(String account) {
    return stub().getAccount(GetAccountRequest.newBuilder().setName(account).build()).getBalance();
  }

  private BankGrpc.BankBlockingStub stub() {
    return BankGrpc.newBlockingStub(channel).withDeadlineAfter(1, TimeUnit.MINUTES);
  }

  private BankGrpc.BankBlockingStub stub(String key, AtomicReference<Metadata> trailers) {
    Metadata headers = new Metadata();
    headers.put(header("idempotency-key"), key);
    return stub()
        .withInterceptors(
            MetadataUtils.newAttachHeadersInterceptor(headers),
            MetadataUtils.newCaptureMetadataInterceptor(new AtomicReference<>(), trailers));
  }

  private static <R> Answer<R> answer(R response, AtomicReference<Metadata> trailers) {
    return new Answer<>(response, "true".equals(trailers.get().get(header("idempotent-replayed"))));
  }

  private static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }
}
