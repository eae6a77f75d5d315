package dev.opledger.server.ops;

import com.google.common.base.Throwables;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.ListOperationsResponse;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;
import picocli.CommandLine.ExitCode;

/** The {@code Operations} service, with deadlines and paging. */
final class AdminClient implements AutoCloseable {
  private static final Duration CALL_TIMEOUT = Duration.ofMinutes(1);
  private static final int PAGE_SIZE = 500;

  private final ManagedChannel channel;

  AdminClient(ManagedChannel channel) {
    this.channel = channel;
  }

  /** Returns a stub for one call. */
  OperationsBlockingStub call() {
    return call(CALL_TIMEOUT);
  }

  OperationsBlockingStub call(Duration timeout) {
    return OperationsGrpc.newBlockingStub(channel).withDeadlineAfter(timeout);
  }

  /** Hands over each page that is not empty, until there are no more or the limit is reached. */
  void list(ListOperationsRequest.Builder filter, long limit, Consumer<List<Operation>> pages) {
    long left = limit;
    String token = "";
    do {
      filter.setPageSize((int) Math.min(left, PAGE_SIZE)).setPageToken(token);
      ListOperationsResponse page = call().listOperations(filter.build());
      if (page.getOperationsCount() > 0) {
        pages.accept(page.getOperationsList());
      }
      left -= page.getOperationsCount();
      token = page.getNextPageToken();
    } while (!token.isEmpty() && left > 0);
  }

  static String describe(StatusRuntimeException failure) {
    Status status = failure.getStatus();
    String text =
        status.getCode() + (status.getDescription() == null ? "" : ": " + status.getDescription());
    if (status.getCause() == null) {
      return text;
    }
    // Netty adds lines about its pipeline, and a dump of the bytes that were not TLS.
    return (text.lines().findFirst().orElseThrow()
            + ": "
            + Throwables.getRootCause(failure).getMessage())
        .replaceFirst(": \\p{XDigit}{16,}$", "");
  }

  static int exitCode(StatusRuntimeException failure) {
    return switch (failure.getStatus().getCode()) {
      case INVALID_ARGUMENT -> ExitCode.USAGE;
      case NOT_FOUND, ABORTED, FAILED_PRECONDITION -> OpsCommand.REFUSED;
      default -> ExitCode.SOFTWARE;
    };
  }

  @Override
  public void close() {
    channel.shutdownNow();
  }
}
