package dev.opledger.harness.chaos.library;

import com.google.common.collect.ImmutableBiMap;
import com.google.common.io.CharStreams;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import com.google.protobuf.util.JsonFormat;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.eclipse.jetty.ee11.servlet.ServletContextHandler;
import org.eclipse.jetty.ee11.servlet.ServletContextRequest;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.util.component.LifeCycle;

/**
 * Serves a bank's two methods in JSON, on Jetty and behind a filter. The handlers are those of the
 * gRPC service, so that the same checks hold for both.
 */
public final class HttpBank implements AutoCloseable {
  public static final String TRANSFERS = "/transfers";
  public static final String PAYOUTS = "/payouts";
  public static final String MEDIA_TYPE = "application/json";

  /** A handler that ends with this closes the connection without an answer. */
  public static final Status HANG_UP = Status.CANCELLED;

  /** The ledger takes each of these statuses as it takes its code. */
  private static final ImmutableBiMap<Status.Code, Integer> STATUSES =
      ImmutableBiMap.of(
          Status.Code.OK, 200,
          Status.Code.NOT_FOUND, 404,
          Status.Code.ABORTED, 409,
          Status.Code.INTERNAL, 500,
          Status.Code.UNAVAILABLE, 503);

  /** It is called on the container's thread, and may answer on any. */
  public interface Handler<Q, R> {
    void handle(Q request, HttpServletRequest http, StreamObserver<R> responses);
  }

  private final Server server =
      new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));

  public HttpBank(
      Filter filter,
      Handler<TransferRequest, TransferResponse> transfer,
      Handler<PayoutRequest, PayoutResponse> payout) {
    ServletContextHandler context = new ServletContextHandler();
    context.addFilter(filter, "/*", EnumSet.of(DispatcherType.REQUEST));
    context.addServlet(servlet(TransferRequest.getDefaultInstance(), transfer), TRANSFERS);
    context.addServlet(servlet(PayoutRequest.getDefaultInstance(), payout), PAYOUTS);
    server.setHandler(context);
    LifeCycle.start(server);
  }

  public int port() {
    return server.getURI().getPort();
  }

  /** The name of the code with which a handler gave this status. */
  public static String codeOf(int status) {
    Status.Code code = STATUSES.inverse().get(status);
    return code == null ? "HTTP " + status : code.name();
  }

  /** Closes the request's connection without an answer. */
  public static void hangUp(ServletRequest request) {
    ServletContextRequest.getServletContextRequest(request)
        .getConnectionMetaData()
        .getConnection()
        .getEndPoint()
        .close();
  }

  public static String toJson(Message message) {
    try {
      return JsonFormat.printer().omittingInsignificantWhitespace().print(message);
    } catch (InvalidProtocolBufferException e) {
      throw new IllegalArgumentException(e);
    }
  }

  @SuppressWarnings("unchecked") // A message's builder builds its own type.
  public static <M extends Message> M fromJson(String json, M prototype)
      throws InvalidProtocolBufferException {
    Message.Builder builder = prototype.newBuilderForType();
    JsonFormat.parser().merge(json, builder);
    return (M) builder.build();
  }

  private static <Q extends Message, R extends Message> HttpServlet servlet(
      Q prototype, Handler<Q, R> handler) {
    return new HttpServlet() {
      private static final long serialVersionUID = 1;

      @Override
      protected void doPost(HttpServletRequest request, HttpServletResponse response)
          throws IOException {
        Q message = fromJson(CharStreams.toString(request.getReader()), prototype);
        Answer<R> answer = new Answer<>();
        handler.handle(message, request, answer);
        try {
          String json = toJson(answer.message.join());
          response.setContentType(MEDIA_TYPE);
          response.getWriter().print(json);
        } catch (CompletionException failure) {
          fail(failure, request, response);
        }
      }
    };
  }

  private static void fail(
      Throwable failure, HttpServletRequest request, HttpServletResponse response) {
    Status.Code code = Status.fromThrowable(failure).getCode();
    if (code == HANG_UP.getCode()) {
      hangUp(request);
      return;
    }
    response.setStatus(STATUSES.getOrDefault(code, HttpServletResponse.SC_BAD_REQUEST));
    Metadata trailers = Status.trailersFromThrowable(failure);
    if (trailers != null && trailers.containsKey(Headers.NOT_APPLIED)) {
      response.setHeader(Headers.NOT_APPLIED.name(), trailers.get(Headers.NOT_APPLIED));
    }
  }

  private static final class Answer<R> implements StreamObserver<R> {
    final CompletableFuture<R> message = new CompletableFuture<>();

    @Override
    public void onNext(R response) {
      message.complete(response);
    }

    @Override
    public void onError(Throwable failure) {
      message.completeExceptionally(failure);
    }

    @Override
    public void onCompleted() {}
  }

  @Override
  public void close() {
    LifeCycle.stop(server);
  }
}
