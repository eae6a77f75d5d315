package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertFails;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Duration;
import com.google.protobuf.Timestamp;
import com.google.protobuf.util.Durations;
import com.google.protobuf.util.Timestamps;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.ListOperationsResponse;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import io.grpc.Status.Code;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

class TimeFilterTest {
  @AutoClose private static final Rig rig = new Rig();
  private static OperationsBlockingStub olga;

  /** Five operations, oldest first. */
  private static List<Operation> all;

  @BeforeAll
  static void start() {
    PostgresLedger ledger = rig.ledger();
    olga = rig.operator(ledger, "olga");
    all =
        IntStream.range(0, 5)
            .mapToObj(
                i ->
                    i % 2 == 0
                        ? unknown(ledger, "k" + i)
                        : succeed(ledger, "k" + i, "p").operationId())
            .map(id -> get(olga, id))
            .toList();
  }

  @Test
  void theStartIsIncludedAndTheEndIsNot() {
    assertLists(between(time(1), time(4)), 3, 2, 1);
    assertLists(between(time(2), time(2)));
    assertLists(ListOperationsRequest.newBuilder().setStartTime(time(3)), 4, 3);
    assertLists(ListOperationsRequest.newBuilder().setEndTime(time(2)), 1, 0);
    assertLists(between(Timestamps.MIN_VALUE, Timestamps.MAX_VALUE), 4, 3, 2, 1, 0);
  }

  @Test
  void aNanosecondCounts() {
    Duration one = Durations.fromNanos(1);
    assertLists(between(Timestamps.add(time(1), one), Timestamps.add(time(3), one)), 3, 2);
  }

  @Test
  void theOtherFiltersStillApply() {
    assertLists(between(time(1), time(4)).setState(Operation.State.COMMITTED), 3, 1);
    assertLists(between(time(1), time(4)).setIdempotencyKey("k2"), 2);
    assertLists(between(time(1), time(4)).setIdempotencyKey("k4"));
  }

  @Test
  void aPageTokenBelongsToItsTimes() {
    String token =
        olga.listOperations(between(time(1), time(4)).setPageSize(1).build()).getNextPageToken();

    assertInvalid("page_token", between(time(0), time(4)).setPageToken(token));
  }

  @Test
  void impossibleTimesAreNamed() {
    assertInvalid("end_time", between(time(2), time(1)));
    assertInvalid("start_time", between(Timestamp.newBuilder().setNanos(-1).build(), time(1)));
    // Milliseconds given as seconds.
    assertInvalid(
        "end_time",
        between(time(1), Timestamp.newBuilder().setSeconds(1_800_000_000_000L).build()));
  }

  private static Timestamp time(int index) {
    return all.get(index).getClaimTime();
  }

  private static ListOperationsRequest.Builder between(Timestamp start, Timestamp end) {
    return ListOperationsRequest.newBuilder().setStartTime(start).setEndTime(end);
  }

  private static void assertLists(ListOperationsRequest.Builder request, int... expected) {
    List<String> listed = new ArrayList<>();
    do {
      ListOperationsResponse page = olga.listOperations(request.setPageSize(2).build());
      page.getOperationsList().forEach(operation -> listed.add(operation.getId()));
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    assertThat(listed)
        .isEqualTo(Arrays.stream(expected).mapToObj(i -> all.get(i).getId()).toList());
  }

  private static void assertInvalid(String field, ListOperationsRequest.Builder request) {
    assertThat(assertFails(Code.INVALID_ARGUMENT, () -> olga.listOperations(request.build())))
        .startsWith(field + ": ");
  }
}
