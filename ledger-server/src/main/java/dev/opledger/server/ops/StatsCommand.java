package dev.opledger.server.ops;

import com.google.protobuf.Timestamp;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.Stats;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.regex.Pattern;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.ParentCommand;

@Command(name = "stats", description = "Shows what waits for an operator, by method and cause.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class StatsCommand implements Callable<Integer> {
  /** Ids, addresses, times and amounts. A short number, such as HTTP's 503, tells causes apart. */
  private static final Pattern PARTICULAR =
      Pattern.compile("\\b(?=[\\w.:-]*\\d)\\w[\\w.:-]{2,}\\w");

  private record Kind(String state, String method, String cause) {}

  private record Group(long count, Timestamp oldest, Timestamp newest, String cause) {}

  @ParentCommand OpsCommand ops;

  private final Map<Kind, Group> groups = new LinkedHashMap<>();

  @Override
  public Integer call() {
    return ops.run(this::show);
  }

  private int show(AdminClient admin, Terminal terminal) {
    Stats stats = admin.call().getStats(GetStatsRequest.getDefaultInstance());
    admin.list(
        ListOperationsRequest.newBuilder().setState(Operation.State.COMPLETION_UNKNOWN),
        Long.MAX_VALUE,
        page -> page.forEach(this::add));
    admin.list(
        ListOperationsRequest.newBuilder().setUnfinished(true),
        Long.MAX_VALUE,
        page -> page.forEach(this::add));
    terminal.line(
        "Unknown: %s  Unfinished: %s  In progress: %s  Live instances: %s"
            .formatted(
                stats.getCompletionUnknown(),
                stats.getUnfinished(),
                stats.getInProgress(),
                stats.getLiveInstances()));
    if (!groups.isEmpty()) {
      List<List<String>> rows = new ArrayList<>();
      rows.add(List.of("COUNT", "STATE", "OLDEST", "NEWEST", "METHOD", "CAUSE"));
      groups.entrySet().stream()
          .sorted(Comparator.comparingLong(entry -> -entry.getValue().count()))
          .forEach(entry -> rows.add(row(entry.getKey(), entry.getValue())));
      terminal.line("");
      terminal.table(rows);
    }
    return ExitCode.OK;
  }

  /** Relies on a listing's order, which is newest first. */
  private void add(Operation operation) {
    String cause = operation.getCause();
    Timestamp time = operation.getClaimTime();
    Kind kind =
        new Kind(
            operation.getUnfinished() ? "unfinished" : "unknown",
            operation.getMethod(),
            PARTICULAR.matcher(cause).replaceAll("*"));
    groups.merge(
        kind,
        new Group(1, time, time, cause),
        (group, one) ->
            new Group(
                group.count() + 1,
                time,
                group.newest(),
                group.cause().equals(cause) ? cause : kind.cause()));
  }

  private static List<String> row(Kind kind, Group group) {
    return List.of(
        Long.toString(group.count()),
        kind.state(),
        Times.age(group.oldest()),
        Times.age(group.newest()),
        kind.method(),
        group.cause());
  }
}
