package dev.opledger.it.faults;

import dev.opledger.Attempt;
import dev.opledger.Effect;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.TestBank;
import dev.opledger.internal.Engine;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.Status;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;

/**
 * Drives a {@link TestBank} in the same way for both effects. A transactional call is a transfer
 * and an external one is a payout. Handlers end as the test says, and their effects can be counted.
 */
final class Teller implements AutoCloseable {
  /** How a handler ends, and the verdict that its caller then gets. */
  enum Ends {
    APPLIED(Status.Code.OK, 201),
    REFUSED(Status.Code.FAILED_PRECONDITION, 402),
    WITHOUT_EFFECT(Status.Code.ABORTED, 409);

    final int httpStatus;
    private final Status.Code code;

    Ends(Status.Code code, int httpStatus) {
      this.httpStatus = httpStatus;
      this.code = code;
    }

    String verdict() {
      return code.name();
    }
  }

  /** What a handler has to answer. Only one that ends {@code APPLIED} sends its receipt. */
  record Handled(Ends ends, String receipt) {}

  /** What a caller was told. The receipt is null unless the verdict is OK. */
  record Told(String verdict, String receipt, boolean replayed) {
    Told asReplay() {
      return new Told(verdict, receipt, true);
    }
  }

  /** Holds a handler between its work and its answer. */
  static final class Pause {
    private final CompletableFuture<Void> reached = new CompletableFuture<>();
    private final CompletableFuture<Void> resumed = new CompletableFuture<>();

    void awaitReached() {
      Waiting.until(reached::isDone);
    }

    void resume() {
      resumed.complete(null);
    }
  }

  private static final Set<String> DEFINITE = Set.of("OK", "FAILED_PRECONDITION");

  final TestBank bank;
  volatile Ends ends = Ends.APPLIED;
  volatile Unchecked.Action beforeAnswering = () -> {};

  private final Map<String, List<String>> payouts = new ConcurrentHashMap<>();
  private final Map<String, Pause> pauses = new ConcurrentHashMap<>();

  Teller(TestBank.Builder builder) {
    bank = builder.start();
    bank.onTransfer =
        (request, call) ->
            answer(
                call,
                handle(Effect.TRANSACTIONAL, request.getMemo()),
                id -> TransferResponse.newBuilder().setTransferId(Long.parseLong(id)).build());
    bank.onPayout =
        (request, call) ->
            answer(
                call,
                handle(Effect.EXTERNAL, request.getMemo()),
                id -> PayoutResponse.newBuilder().setPayoutId(id).build());
  }

  /** Serves the same handlers on the same ledger through the servlet filter. */
  HttpBank overHttp() {
    return new HttpBank(
        bank.ledger(),
        (effect, key) -> {
          bank.starts.incrementAndGet();
          return handle(effect, key);
        });
  }

  CompletableFuture<Told> send(Effect effect, String key) {
    return effect == Effect.TRANSACTIONAL
        ? bank.transfer(key).thenApply(seen -> told(seen, m -> Long.toString(m.getTransferId())))
        : bank.payout(key).thenApply(seen -> told(seen, PayoutResponse::getPayoutId));
  }

  Told call(Effect effect, String key) {
    return send(effect, key).join();
  }

  /** Sends the same key until it gets a success or a final refusal. */
  Told retry(Effect effect, String key) {
    AtomicReference<Told> last = new AtomicReference<>();
    Waiting.until(
        () -> {
          last.set(call(effect, key));
          return DEFINITE.contains(last.get().verdict());
        });
    return last.get();
  }

  /** Pauses this key's handlers from now on. */
  Pause pause(String key) {
    Pause pause = new Pause();
    pauses.put(key, pause);
    return pause;
  }

  /** The receipts of the payouts that this instance has made for a key. */
  List<String> payouts(String key) {
    return payouts.computeIfAbsent(key, unused -> new CopyOnWriteArrayList<>());
  }

  int callsInFlight() {
    return Engine.of(bank.ledger()).callsInFlight();
  }

  /** Waits until nothing more is being done for any call, not even in the background. */
  void awaitIdle() {
    Waiting.until(() -> callsInFlight() == 0);
  }

  @Override
  public void close() {
    pauses.values().forEach(Pause::resume);
    bank.close();
  }

  private Handled handle(Effect effect, String key) throws Exception {
    Ends ending = ends;
    String receipt;
    if (effect == Effect.TRANSACTIONAL) {
      TransferRequest request = TransferRequest.newBuilder().setMemo(key).build();
      receipt = Long.toString(bank.debit(request).getTransferId());
    } else {
      receipt = TestBank.payoutReceipt().getPayoutId();
      if (ending == Ends.APPLIED) {
        payouts(key).add(receipt);
      }
    }
    beforeAnswering.run();
    Pause pause = pauses.get(key);
    if (pause != null) {
      pause.reached.complete(null);
      pause.resumed.join();
    }
    if (ending == Ends.WITHOUT_EFFECT) {
      Attempt.current().declareNotApplied();
    }
    return new Handled(ending, receipt);
  }

  private static <T> void answer(
      ServerCall<?, T> call, Handled handled, Function<String, T> response) {
    if (handled.ends() == Ends.APPLIED) {
      TestBank.answer(call, response.apply(handled.receipt()));
    } else {
      call.close(handled.ends().code.toStatus(), new Metadata());
    }
  }

  private static <T> Told told(Exchange<T> seen, Function<T, String> receipt) {
    return new Told(
        seen.verdict(),
        seen.message() == null ? null : receipt.apply(seen.message()),
        seen.replayed());
  }
}
