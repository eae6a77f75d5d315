package dev.opledger.server.ops;

import com.google.protobuf.Timestamp;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParentCommand;

@Command(name = "list", description = "Lists the operations that match every filter, newest first.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class ListCommand implements Callable<Integer> {
  @ParentCommand OpsCommand ops;

  @Option(
      names = "--state",
      paramLabel = "STATE",
      converter = FlagValues.StateName.class,
      description = "unknown, in-progress, committed, rejected or released.")
  Operation.@Nullable State state;

  @Option(
      names = "--key",
      paramLabel = "KEY",
      converter = FlagValues.NotEmpty.class,
      description = "The key as the client sent it.")
  @Nullable String key;

  @Option(
      names = "--caller",
      paramLabel = "NAME",
      converter = FlagValues.NotEmpty.class,
      description = "The caller's exact name.")
  @Nullable String caller;

  @Option(
      names = "--method",
      paramLabel = "METHOD",
      converter = FlagValues.NotEmpty.class,
      description = "A whole name, as in pkg.Service/Method.")
  @Nullable String method;

  @Option(
      names = "--since",
      paramLabel = "TIME",
      converter = Times.Converter.class,
      description = "Claimed at or after this: 1h for an hour ago, or 2026-03-01T09:00:00Z.")
  @Nullable Timestamp since;

  @Option(
      names = "--until",
      paramLabel = "TIME",
      converter = Times.Converter.class,
      description = "Claimed before this.")
  @Nullable Timestamp until;

  @Option(
      names = "--parent",
      paramLabel = "ID",
      converter = FlagValues.NotEmpty.class,
      description = "Only the steps of this operation.")
  @Nullable String parent;

  @Option(
      names = "--label",
      paramLabel = "NAME=VALUE",
      converter = FlagValues.Label.class,
      description = "Only operations with this label. It may be given again, for another name.")
  List<Map.Entry<String, String>> labels = new ArrayList<>();

  @Option(names = "--unfinished", description = "Only unfinished operations.")
  boolean unfinished;

  @Option(names = "--limit", paramLabel = "N", description = "Stops after this many.")
  @Nullable Long limit;

  @Option(names = "--json", description = "Prints one Operation in JSON on each line.")
  boolean json;

  private boolean found;

  @Override
  public Integer call() {
    return ops.run(this::list);
  }

  private int list(AdminClient admin, Terminal terminal) {
    if (limit != null && limit < 1) {
      throw Failure.malformed("--limit must be at least 1");
    }
    admin.list(
        filter(),
        limit == null ? Long.MAX_VALUE : limit,
        page -> {
          found = true;
          if (json) {
            page.forEach(operation -> terminal.line(Terminal.json(operation)));
          } else {
            terminal.table(rows(page));
          }
        });
    if (!found) {
      terminal.note("No operation matches.");
    }
    return ExitCode.OK;
  }

  private ListOperationsRequest.Builder filter() {
    var filter = ListOperationsRequest.newBuilder().setUnfinished(unfinished);
    Optional.ofNullable(state).ifPresent(filter::setState);
    Optional.ofNullable(key).ifPresent(filter::setIdempotencyKey);
    Optional.ofNullable(caller).ifPresent(filter::setCaller);
    Optional.ofNullable(method).ifPresent(filter::setMethod);
    Optional.ofNullable(since).ifPresent(filter::setStartTime);
    Optional.ofNullable(until).ifPresent(filter::setEndTime);
    Optional.ofNullable(parent).ifPresent(filter::setParentId);
    for (Map.Entry<String, String> label : labels) {
      if (!filter.getLabelsOrDefault(label.getKey(), label.getValue()).equals(label.getValue())) {
        throw Failure.malformed(
            "--label has two values for " + label.getKey() + ", and an operation has one");
      }
      filter.putLabels(label.getKey(), label.getValue());
    }
    return filter;
  }

  static List<List<String>> rows(List<Operation> operations) {
    List<List<String>> rows = new ArrayList<>();
    rows.add(List.of("ID", "STATE", "CLAIMED", "METHOD", "LABELS", "CAUSE"));
    for (Operation operation : operations) {
      rows.add(
          List.of(
              operation.getId(),
              state(operation),
              Times.show(operation.getClaimTime()),
              operation.getMethod(),
              labels(operation),
              operation.getCause()));
    }
    return rows;
  }

  static String labels(Operation operation) {
    return new TreeMap<>(operation.getLabelsMap())
        .entrySet().stream()
            .map(label -> label.getKey() + "=" + quotedIfUnclear(label.getValue()))
            .collect(Collectors.joining(" "));
  }

  /** A client wrote the value, and must not be able to make it look like another label. */
  private static String quotedIfUnclear(String value) {
    return value.matches("[\\w.,:/@+-]+")
        ? value
        : '"' + value.replace("\\", "\\\\").replace("\"", "\\\"") + '"';
  }

  static String state(Operation operation) {
    return operation.getState() + (operation.getUnfinished() ? " (unfinished)" : "");
  }
}
