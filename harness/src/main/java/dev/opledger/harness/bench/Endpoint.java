package dev.opledger.harness.bench;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.sql.SQLException;

/** The gRPC service of every contender, which differ only in what they put around the teller. */
final class Endpoint extends BankGrpc.BankImplBase {
  /** The header's value, in a service made by {@link #withHeader}. */
  static final Context.Key<String> HEADER = Context.key("header");

  interface Handler<Q, R> {
    R handle(Q request) throws SQLException;
  }

  private final Handler<TransferRequest, TransferResponse> transfer;
  private final Handler<PayoutRequest, PayoutResponse> payout;

  Endpoint(
      Handler<TransferRequest, TransferResponse> transfer,
      Handler<PayoutRequest, PayoutResponse> payout) {
    this.transfer = transfer;
    this.payout = payout;
  }

  static <Q, R> Handler<Q, R> unimplemented() {
    return request -> {
      throw Status.UNIMPLEMENTED.asRuntimeException();
    };
  }

  ServerServiceDefinition withHeader(Metadata.Key<String> name) {
    return ServerInterceptors.intercept(
        this,
        new ServerInterceptor() {
          @Override
          public <Q, R> ServerCall.Listener<Q> interceptCall(
              ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
            Context keyed = Context.current().withValue(HEADER, headers.get(name));
            return Contexts.interceptCall(keyed, call, headers, next);
          }
        });
  }

  @Override
  public void transfer(TransferRequest request, StreamObserver<TransferResponse> responses) {
    answer(transfer, request, responses);
  }

  @Override
  public void payout(PayoutRequest request, StreamObserver<PayoutResponse> responses) {
    answer(payout, request, responses);
  }

  static <Q, R> void answer(Handler<Q, R> handler, Q request, StreamObserver<R> responses) {
    try {
      responses.onNext(handler.handle(request));
      responses.onCompleted();
    } catch (SQLException e) {
      responses.onError(Status.INTERNAL.withDescription(e.toString()).asException());
    } catch (RuntimeException e) {
      responses.onError(Status.fromThrowable(e).augmentDescription(e.toString()).asException());
    }
  }
}
