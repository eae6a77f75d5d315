package dev.opledger.spring.internal.rpc;

import dev.opledger.Attempt;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.StatusException;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.grpc.server.exception.CompositeGrpcExceptionHandler;
import org.springframework.grpc.server.exception.GrpcExceptionHandler;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Stands between the ledger and a handler, so that the ledger stores the ending that Spring would
 * have made of it: with the application's exception handlers applied, and its transaction ended.
 */
final class HandlerEndings implements ServerInterceptor {
  private final GrpcExceptionHandler handlers;
  private final SpringTransactions transactions;

  HandlerEndings(List<GrpcExceptionHandler> handlers, SpringTransactions transactions) {
    this.transactions = transactions;
    this.handlers =
        new CompositeGrpcExceptionHandler(handlers.toArray(GrpcExceptionHandler[]::new));
  }

  /** The status that Spring gRPC would send for an exception, or null if it has none for it. */
  @Nullable StatusException statusOf(Throwable thrown) {
    if (Attempt.isActive()) {
      transactions.noteFailure(Attempt.current(), thrown);
    }
    StatusException mapped = handlers.handleException(thrown);
    if (mapped != null) {
      return mapped;
    }
    Status carried = Status.fromThrowable(thrown);
    return carried.getCode() == Status.Code.UNKNOWN
        ? null
        : carried.asException(Status.trailersFromThrowable(thrown));
  }

  @Override
  public <Q, R> ServerCall.Listener<Q> interceptCall(
      ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
    return next.startCall(Attempt.isActive() ? new Call<>(call, Attempt.current()) : call, headers);
  }

  private final class Call<Q, R> extends SimpleForwardingServerCall<Q, R> {
    private final Attempt attempt;

    Call(ServerCall<Q, R> call, Attempt attempt) {
      super(call);
      this.attempt = attempt;
    }

    @Override
    public void close(Status status, Metadata trailers) {
      if (status.isOk()) {
        transactions.noteSuccess(attempt);
      } else {
        transactions.noteFailure(attempt, status.getCause());
      }
      // This is what onError makes of an exception that carries no status.
      Throwable cause = status.getCode() == Status.Code.UNKNOWN ? status.getCause() : null;
      StatusException mapped = cause == null ? null : handlers.handleException(cause);
      if (mapped != null && !mapped.getStatus().isOk()) {
        if (mapped.getTrailers() != null) {
          trailers.merge(mapped.getTrailers());
        }
        super.close(mapped.getStatus(), trailers);
      } else if (status.isOk() && transactions.isOpenApartFrom(attempt)) {
        closeAfterTransaction(status, trailers);
      } else {
        super.close(status, trailers);
      }
    }

    /** The ledger would store the success, though this transaction's writes could yet fail. */
    private void closeAfterTransaction(Status ok, Metadata trailers) {
      TransactionSynchronizationManager.registerSynchronization(
          new TransactionSynchronization() {
            @Override
            public void afterCompletion(int result) {
              Status lost =
                  Status.UNKNOWN.withDescription(
                      "The handler succeeded, but its transaction did not commit.");
              delegate().close(result == STATUS_COMMITTED ? ok : lost, trailers);
            }
          });
    }
  }
}
