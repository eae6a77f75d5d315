package dev.opledger.server.ops;

import dev.opledger.v1.RedactOperationsRequest;
import dev.opledger.v1.RedactOperationsResponse;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.ParentCommand;

@Command(name = "redact", description = "Erases what operations stored. Their keys stay taken.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class RedactCommand implements Callable<Integer> {
  /** Finding a caller's operations reads the whole ledger's index. */
  private static final Duration TIMEOUT = Duration.ofHours(1);

  private static final List<List<String>> SPELLINGS =
      List.of(
          List.of("jwt", "the issuer, a space and the subject, as in 'https://id.example.com ann'"),
          List.of(
              "mtls",
              "the certificate's first URI name, or else its subject, as in 'CN=ann,O=Shop'"),
          List.of("header:NAME", "the header's value"),
          List.of("api-key", "the whole value of authorization, as in 'Bearer KEY'"),
          List.of("single, anyone", "the word 'single'"),
          List.of(
              "a list",
              "KIND=NAME for each in alphabetical order, with commas between; in a NAME, % is %25 and a comma is %2C"),
          List.of("Spring Security", "the authenticated name"));

  @ParentCommand OpsCommand ops;

  @Parameters(paramLabel = "ID", arity = "0..1", description = "One operation, with its steps.")
  @Nullable String id;

  @Option(
      names = "--caller",
      paramLabel = "NAME",
      converter = FlagValues.NotEmpty.class,
      description = "Every operation of the caller with this exact name, in place of an id.")
  @Nullable String caller;

  @Option(
      names = "--reason",
      paramLabel = "TEXT",
      required = true,
      description = "Why. It is kept in the history.")
  String reason;

  @Override
  public Integer call() {
    return ops.run(this::redact);
  }

  private int redact(AdminClient admin, Terminal terminal) {
    var request = RedactOperationsRequest.newBuilder().setReason(reason);
    if (id != null && caller == null) {
      request.setId(id);
    } else if (id == null && caller != null) {
      request.setCaller(caller);
    } else {
      throw Failure.malformed("Give either an id or --caller");
    }
    RedactOperationsResponse done;
    try {
      done = admin.call(TIMEOUT).redactOperations(request.build());
    } catch (StatusRuntimeException e) {
      if (caller == null || e.getStatus().getCode() != Status.Code.NOT_FOUND) {
        throw e;
      }
      terminal.problem("No stored operation has this caller. Each kind is spelt in its own way:");
      SPELLINGS.forEach(kind -> terminal.note("  %-16s %s".formatted(kind.get(0), kind.get(1))));
      return OpsCommand.REFUSED;
    }
    terminal.line("Redacted: %s  Unsettled: %s".formatted(done.getRedacted(), done.getUnsettled()));
    if (done.getUnsettled() > 0) {
      terminal.problem(
          "What is unsettled lost only its labels and error text; settle it and redact again");
      return OpsCommand.REFUSED;
    }

    if (done.getRedacted() == 0) {
      terminal.note("It was redacted before.");
    }
    return ExitCode.OK;
  }
}
