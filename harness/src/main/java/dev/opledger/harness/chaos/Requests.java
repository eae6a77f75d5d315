package dev.opledger.harness.chaos;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.harness.chaos.Backends.Pause;
import dev.opledger.harness.chaos.Key.Answer;
import dev.opledger.harness.chaos.Key.Transport;
import dev.opledger.harness.chaos.library.HttpBank;
import dev.opledger.harness.chaos.library.Script;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import java.util.EnumSet;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Makes up the request of a key. */
final class Requests implements AutoCloseable {
  private static final int MIB = 1 << 20;

  /** Leaves room for the rest of the message. */
  private static final int MAX_STORED_PADDING = 4 * MIB - 1024;

  private static final List<Script> MISBEHAVIOURS =
      List.copyOf(EnumSet.range(Script.ANSWER_THEN_WRITE, Script.THROW_WITH_COPY_OPEN));

  /** Sends a key's request once. */
  interface Request {
    CompletableFuture<Answer> send(Node node, long patienceMillis);
  }

  private final HttpCalls http = new HttpCalls();

  /** Only a transfer can have a {@code pause}. */
  Request of(Key key, @Nullable Pause pause, SplittableRandom random) {
    return switch (key.route()) {
      case TRANSFER, COMPLETED -> transfer(key, pause, random);
      case EMPTY_COMPLETION -> emptyCompletion(key, random);
      case PAYOUT, PROXIED -> payout(key, random);
      case LARGE_RESPONSE -> padded(key, random.nextInt(MIB, MAX_STORED_PADDING));
      case OVERSIZED_RESPONSE -> padded(key, random.nextInt(4 * MIB, 6 * MIB));
      case MISBEHAVING ->
          scripted(key, MISBEHAVIOURS.get(random.nextInt(MISBEHAVIOURS.size())), random);
      case ESCAPING -> scripted(key, Script.END_THROUGH_LEAKED_CONNECTION, random);
      // A method whose every call timed out would rightly be held back as overloaded.
      case LATE_SUCCESS ->
          scripted(
              key,
              random.nextInt(4) == 0 ? Script.SUCCEED_AFTER_TIMEOUT : Script.SUCCEED_IN_TIME,
              random);
      case CONSUMED -> scripted(key, Script.DECLARE_NOT_APPLIED_THEN_REFUSE, random);
      case ORDER -> scripted(key, chooseOrder(random), random);
    };
  }

  private static Script chooseOrder(SplittableRandom random) {
    int share = random.nextInt(100);
    if (share < 20) {
      return share < 15 ? Script.CHARGE_THEN_THROW : Script.CHARGE_THEN_REFUSE;
    } else if (share < 27) {
      return share < 25 ? Script.CHARGE_IS_DECLINED : Script.CHARGE_IS_NOT_ANSWERED;
    }
    return Script.CHARGE_THEN_SAVE;
  }

  private static Request scripted(Key key, Script script, SplittableRandom random) {
    PayoutRequest request =
        PayoutRequest.newBuilder()
            .setPayee(script.name())
            .setAmount(random.nextInt(2))
            .setMemo(key.text())
            .setProviderDelayMillis(random.nextInt(4) == 0 ? random.nextInt(1_000) : 0)
            .build();
    return overGrpc(key, script.method(), request, receipt -> receipt.getPayoutId());
  }

  private static Request padded(Key key, int bytes) {
    PayoutRequest request =
        PayoutRequest.newBuilder()
            .setPayee(Provider.PADDED)
            .setAmount(bytes)
            .setMemo(key.text())
            .build();
    return overGrpc(key, BankGrpc.getPayoutMethod(), request, Provider::fingerprint);
  }

  private Request transfer(Key key, @Nullable Pause pause, SplittableRandom random) {
    int from = random.nextInt(1, Deployment.ACCOUNTS);
    // A transfer to an account that does not exist is refused after its debit.
    String to = random.nextInt(100) < 2 ? "nobody" : "account-" + (from + 1);
    TransferRequest.Builder request =
        TransferRequest.newBuilder()
            .setFrom("account-" + from)
            .setTo(to)
            .setAmount(random.nextInt(1, 100))
            .setMemo(key.text());
    if (pause != null) {
      request.putLabels(Backends.PAUSE_LABEL, pause.name());
    }
    if (hangsUp(key, random)) {
      request.setTo(Provider.HUNG_UP_ON);
    }
    return transfer(
        key,
        request.build(),
        receipt -> receipt.getTransferId() + " leaving " + receipt.getFromBalance());
  }

  private Request transfer(
      Key key, TransferRequest request, Function<TransferResponse, String> words) {
    return key.transport() == Transport.HTTP
        ? http.request(
            key, HttpBank.TRANSFERS, request, TransferResponse.getDefaultInstance(), words)
        : overGrpc(key, BankGrpc.getTransferMethod(), request, words);
  }

  private Request emptyCompletion(Key key, SplittableRandom random) {
    TransferRequest request =
        TransferRequest.newBuilder()
            .setFrom(CompletingBank.IN_AUTOCOMMIT)
            .setTo(random.nextInt(10) == 0 ? Provider.PAID_THEN_FAILED : "eve")
            .setMemo(key.text())
            .build();
    return transfer(key, request, receipt -> Long.toString(receipt.getTransferId()));
  }

  private Request payout(Key key, SplittableRandom random) {
    int share = random.nextInt(1_000);
    String payee =
        share < 2 ? Provider.PAID_THEN_FAILED : share < 100 ? Provider.DECLINED_ONCE : "eve";
    PayoutRequest request =
        PayoutRequest.newBuilder()
            .setPayee(hangsUp(key, random) ? Provider.HUNG_UP_ON : payee)
            .setAmount(1)
            .setMemo(key.text())
            .setProviderDelayMillis(random.nextInt(10) == 0 ? random.nextInt(1_000) : 0)
            .build();
    return key.transport() == Transport.HTTP
        ? http.request(
            key,
            HttpBank.PAYOUTS,
            request,
            PayoutResponse.getDefaultInstance(),
            PayoutResponse::getPayoutId)
        : overGrpc(key, BankGrpc.getPayoutMethod(), request, PayoutResponse::getPayoutId);
  }

  private static boolean hangsUp(Key key, SplittableRandom random) {
    return key.transport() == Transport.HTTP && key.route().isProxied() && random.nextInt(100) < 3;
  }

  private static <Q, R> Request overGrpc(
      Key key, MethodDescriptor<Q, R> method, Q message, Function<R, String> words) {
    return (node, patienceMillis) -> {
      Channel channel = node.channel();
      long sentMillis = System.currentTimeMillis();
      return Exchange.send(channel, method, Exchange.keyed(key.text()), message)
          .orTimeout(patienceMillis, TimeUnit.MILLISECONDS)
          .handle(
              (seen, timeout) -> {
                if (seen != null && seen.status().isOk() && !seen.replayed()) {
                  node.served(sentMillis);
                }
                long heardMillis = System.currentTimeMillis();
                if (seen == null || (seen.operationId() == null && isTransportFailure(seen))) {
                  return new Answer(sentMillis, heardMillis, node.name(), Answer.NONE, "");
                }
                String receipt = seen.message() == null ? "" : words.apply(seen.message());
                return new Answer(sentMillis, heardMillis, node.name(), seen.verdict(), receipt);
              });
    };
  }

  /** The client's own library makes up these endings, and they have no trailers. */
  private static boolean isTransportFailure(Exchange<?> seen) {
    return !seen.status().isOk() && seen.trailers().keys().isEmpty();
  }

  @Override
  public void close() {
    http.close();
  }
}
