package dev.opledger.harness.chaos;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.harness.chaos.library.HttpBank;
import dev.opledger.http.internal.wire.HeaderMap;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.StreamObserver;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.sql.SQLException;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.zip.CRC32;

/**
 * The service behind the proxies, over gRPC and over HTTP. It pays each time that it is asked, and
 * completes each transfer.
 */
final class Provider extends BankGrpc.BankImplBase implements ServerInterceptor, AutoCloseable {
  /** This payee's first call is declared not applied, so that the key is released and reclaimed. */
  static final String DECLINED_ONCE = "declined once";

  /** This payee is paid and the call then fails: a true unknown. */
  static final String PAID_THEN_FAILED = "paid, then failed";

  /** This payee's first call has its effect, and its HTTP connection then closes with no answer. */
  static final String HUNG_UP_ON = "hung up on";

  /** This payee's response is longer by as many bytes as it is paid. */
  static final String PADDED = "padded";

  static final Status DECLINED = Status.ABORTED;

  /** It prints a stack trace for each large response that a proxy stops reading. */
  private static final Logger TRANSPORT_LOG =
      Logger.getLogger("io.grpc.netty.shaded.io.grpc.netty.NettyServerHandler");

  private static final Context.Key<String> ATTEMPT = Context.key("attempt");
  private static final Context.Key<String> OPERATION_ID = Context.key("operation id");

  private final Queue<Evidence.Effect> paid = new ConcurrentLinkedQueue<>();
  private final Set<String> declined = ConcurrentHashMap.newKeySet();
  private final Set<String> reached = ConcurrentHashMap.newKeySet();
  private final Set<String> failedOnPurpose = ConcurrentHashMap.newKeySet();
  private final CompletingBank bank;
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final Server server;
  private final HttpBank http;
  private volatile boolean failing;

  Provider(CompletingBank bank) throws IOException {
    this.bank = bank;
    TRANSPORT_LOG.setLevel(Level.SEVERE);
    server =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .directExecutor()
            .addService(this)
            .addService(ProtoReflectionServiceV1.newInstance())
            .intercept(this)
            .build()
            .start();
    http =
        new HttpBank(
            this::filter,
            (request, sent, responses) ->
                transfer(request, sent.getHeader(HeaderMap.ATTEMPT), Key.Transport.HTTP, responses),
            (request, sent, responses) ->
                payout(request, sent.getHeader(HeaderMap.OPERATION_ID), responses));
  }

  /** Stands for a response that is too large to keep, and changes with any byte of it. */
  static String fingerprint(PayoutResponse response) {
    CRC32 sum = new CRC32();
    sum.update(response.toByteArray());
    return response.getSerializedSize() + "-bytes-" + Long.toHexString(sum.getValue());
  }

  int port() {
    return server.getPort();
  }

  int httpPort() {
    return http.port();
  }

  List<Evidence.Effect> paid() {
    return List.copyOf(paid);
  }

  /** The short hashes of the keys whose calls came, even if they were cancelled before they ran. */
  Set<String> reached() {
    return Set.copyOf(reached);
  }

  /** The keys whose requests asked it to pay and then fail, and for which it did. */
  Set<String> failedOnPurpose() {
    return Set.copyOf(failedOnPurpose);
  }

  /** Fails each keyed call before it runs, which a proxy has no way of knowing. */
  void failFor(long millis) throws InterruptedException {
    failing = true;
    Thread.sleep(millis);
    failing = false;
  }

  @Override
  public <Q, R> ServerCall.Listener<Q> interceptCall(
      ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
    String operationId = headers.get(Headers.OPERATION_ID);
    if (operationId != null) {
      reached.add(Key.shortHashIn(operationId));
      if (failing) {
        call.close(Status.INTERNAL, new Metadata());
        return new ServerCall.Listener<>() {};
      }
    }
    Context context =
        Context.current()
            .withValues(OPERATION_ID, operationId, ATTEMPT, headers.get(Headers.ATTEMPT));
    return Contexts.interceptCall(context, call, headers, next);
  }

  /** What {@link #interceptCall} does, over HTTP. An outage hangs up on half of its calls. */
  private void filter(ServletRequest request, ServletResponse response, FilterChain chain)
      throws IOException, ServletException {
    String operationId = ((HttpServletRequest) request).getHeader(HeaderMap.OPERATION_ID);
    reached.add(Key.shortHashIn(operationId));
    if (!failing) {
      chain.doFilter(request, response);
    } else if (operationId.hashCode() % 2 == 0) {
      HttpBank.hangUp(request);
    } else {
      ((HttpServletResponse) response).setStatus(HttpServletResponse.SC_INTERNAL_SERVER_ERROR);
    }
  }

  @Override
  public void transfer(TransferRequest request, StreamObserver<TransferResponse> responses) {
    ((ServerCallStreamObserver<TransferResponse>) responses).setOnCancelHandler(() -> {});
    String attempt = ATTEMPT.get();
    threads.execute(() -> transfer(request, attempt, Key.Transport.GRPC, responses));
  }

  private void transfer(
      TransferRequest request,
      String attempt,
      Key.Transport transport,
      StreamObserver<TransferResponse> responses) {
    try {
      TransferResponse response = bank.transfer(request, attempt, transport);
      if (request.getTo().equals(PAID_THEN_FAILED)) {
        failedOnPurpose.add(request.getMemo());
        responses.onError(Status.INTERNAL.asException());
      } else if (request.getTo().equals(HUNG_UP_ON)) {
        responses.onError(HttpBank.HANG_UP.asException());
      } else {
        responses.onNext(response);
        responses.onCompleted();
      }
    } catch (SQLException e) {
      responses.onError(Status.INTERNAL.asException());
    }
  }

  @Override
  public void payout(PayoutRequest request, StreamObserver<PayoutResponse> responses) {
    // Without a handler, answering a proxy that has been killed would throw.
    ((ServerCallStreamObserver<PayoutResponse>) responses).setOnCancelHandler(() -> {});
    payout(request, OPERATION_ID.get(), responses);
  }

  private void payout(
      PayoutRequest request, String operationId, StreamObserver<PayoutResponse> responses) {
    if (request.getPayee().equals(DECLINED_ONCE) && declined.add(request.getMemo())) {
      Metadata trailers = new Metadata();
      trailers.put(Headers.NOT_APPLIED, operationId);
      responses.onError(DECLINED.asException(trailers));
      return;
    }
    String id = UUID.randomUUID().toString();
    boolean padded = request.getPayee().equals(PADDED);
    // The padding repeats, so that the database can compress it and a long run fits on a disk.
    int repeats = padded ? 2 + (int) request.getAmount() / id.length() : 1;
    PayoutResponse response = PayoutResponse.newBuilder().setPayoutId(id.repeat(repeats)).build();
    paid.add(new Evidence.Effect(request.getMemo(), padded ? fingerprint(response) : id, null));
    if (request.getPayee().equals(PAID_THEN_FAILED)) {
      failedOnPurpose.add(request.getMemo());
      responses.onError(Status.UNAVAILABLE.asException());
      return;
    }
    if (request.getPayee().equals(HUNG_UP_ON) && failedOnPurpose.add(request.getMemo())) {
      responses.onError(HttpBank.HANG_UP.asException());
      return;
    }
    CompletableFuture.delayedExecutor(
            request.getProviderDelayMillis(), TimeUnit.MILLISECONDS, Runnable::run)
        .execute(
            () -> {
              responses.onNext(response);
              responses.onCompleted();
            });
  }

  @Override
  public void close() {
    server.shutdownNow();
    http.close();
    threads.shutdownNow();
    bank.close();
  }
}
