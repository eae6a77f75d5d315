package dev.opledger.server.ops;

import dev.opledger.v1.Event;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.Outcome;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.ParentCommand;

@Command(name = "get", description = "Shows one operation with its outcome, steps and history.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class GetCommand implements Callable<Integer> {
  @ParentCommand OpsCommand ops;

  @Parameters(paramLabel = "ID", description = "The operation's id.")
  String id;

  @Option(
      names = "--json",
      description = "Prints the Operation in JSON on one line, and then each step on its own.")
  boolean json;

  @Override
  public Integer call() {
    return ops.run(this::show);
  }

  private int show(AdminClient admin, Terminal terminal) {
    Operation operation =
        admin.call().getOperation(GetOperationRequest.newBuilder().setId(id).build());
    List<Operation> steps = new ArrayList<>();
    admin.list(
        ListOperationsRequest.newBuilder().setParentId(operation.getId()),
        Long.MAX_VALUE,
        steps::addAll);
    if (json) {
      terminal.line(Terminal.json(operation));
      steps.forEach(step -> terminal.line(Terminal.json(step)));
      return ExitCode.OK;
    }
    terminal.table(fields(operation));
    if (!steps.isEmpty()) {
      terminal.line("");
      terminal.line("Steps");
      terminal.table(ListCommand.rows(steps));
    }
    if (operation.getHistoryCount() > 0) {
      terminal.line("");
      terminal.line("History");
      terminal.table(history(operation));
    }
    return ExitCode.OK;
  }

  private static List<List<String>> fields(Operation operation) {
    Outcome outcome = operation.getOutcome();
    return Stream.of(
            List.of("Id", operation.getId()),
            List.of("Etag", operation.getEtag()),
            List.of("Method", operation.getMethod()),
            List.of("Step of", operation.getParentId()),
            List.of("Labels", ListCommand.labels(operation)),
            List.of("State", ListCommand.state(operation)),
            List.of("Cause", operation.getCause()),
            List.of("Effect", operation.getEffect().name()),
            List.of("Attempt", Integer.toString(operation.getAttempt())),
            List.of("Claimed", Times.show(operation.getClaimTime())),
            List.of("Completed", Times.show(operation.getCompleteTime())),
            List.of(
                "Expires", operation.getUnfinished() ? "" : Times.show(operation.getExpireTime())),
            List.of("Key hash", operation.getKeyHash()),
            List.of("Caller hash", operation.getCallerFingerprint()),
            List.of("Trace", operation.getTraceId()),
            List.of("Reference", operation.getOutcomeReference()),
            List.of(
                "Outcome",
                outcome.getHttpStatus() == 0
                    ? outcome.getCode()
                    : "HTTP " + outcome.getHttpStatus()),
            List.of("Message", outcome.getMessage()),
            List.of("Response", outcome.hasResponse() ? Terminal.json(outcome.getResponse()) : ""),
            List.of(
                "Response in base64",
                Base64.getEncoder().encodeToString(outcome.getResponseBytes().toByteArray())))
        .filter(field -> !field.get(1).isEmpty())
        .toList();
  }

  private static List<List<String>> history(Operation operation) {
    List<List<String>> rows = new ArrayList<>();
    rows.add(List.of("TIME", "ATTEMPT", "STATE", "BY", "DETAIL"));
    for (Event event : operation.getHistoryList()) {
      rows.add(
          List.of(
              Times.show(event.getTime()),
              Integer.toString(event.getAttempt()),
              event.getState().name(),
              event.getActor(),
              event.getDetail()));
    }
    return rows;
  }
}
