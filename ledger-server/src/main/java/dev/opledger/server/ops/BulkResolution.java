package dev.opledger.server.ops;

import dev.opledger.server.ops.FindingsFile.Line;
import io.grpc.StatusRuntimeException;
import java.util.ArrayList;
import java.util.List;
import picocli.CommandLine.ExitCode;

/**
 * Has the server check every finding of a file, and only then records those that passed.
 *
 * <p>A malformed line stops everything, since whatever wrote it may have got the others wrong too.
 * A refusal stops only its own line: the ledger moves on while people investigate, and a second run
 * must get past an operation that the first one released and a client has since retried.
 */
final class BulkResolution {
  private static final int PROGRESS_LINES = 100;

  private final AdminClient admin;
  private final Terminal terminal;
  private int malformed;

  BulkResolution(AdminClient admin, Terminal terminal) {
    this.admin = admin;
    this.terminal = terminal;
  }

  /** Returns the exit code. */
  int run(FindingsFile file, boolean dryRun) {
    file.mistakes().forEach(terminal::note);
    requireWellFormed(file.mistakes().size());
    List<Line> accepted = send(file.findings(), true);
    requireWellFormed(malformed);
    if (!dryRun) {
      accepted = send(accepted, false);
    }
    int refused = file.findings().size() - accepted.size();
    terminal.line(
        (dryRun
                ? "Would be recorded: %s  Refused: %s  Nothing was changed."
                : "Recorded: %s  Refused: %s")
            .formatted(accepted.size(), refused));
    return refused == 0 ? ExitCode.OK : OpsCommand.REFUSED;
  }

  private static void requireWellFormed(int malformedLines) {
    if (malformedLines > 0) {
      throw Failure.malformed("Nothing was changed. Malformed lines: " + malformedLines);
    }
  }

  /** Returns the lines that the server accepted. */
  private List<Line> send(List<Line> lines, boolean checkOnly) {
    List<Line> accepted = new ArrayList<>();
    int sent = 0;
    for (Line line : lines) {
      try {
        admin
            .call()
            .resolveOperation(line.request().toBuilder().setValidateOnly(checkOnly).build());
        accepted.add(line);
      } catch (StatusRuntimeException e) {
        String problem = "line " + line.number() + ": " + AdminClient.describe(e);
        int exitCode = AdminClient.exitCode(e);
        if (exitCode == ExitCode.SOFTWARE) {
          throw Failure.failed(
              checkOnly
                  ? "Nothing was changed. Stopped at " + problem
                  : "Recorded %s; it is safe to run this again. Stopped at %s"
                      .formatted(accepted.size(), problem));
        }
        if (exitCode == ExitCode.USAGE) {
          malformed++;
        }
        terminal.note(problem);
      }
      if (++sent % PROGRESS_LINES == 0) {
        terminal.note("%s %s of %s".formatted(checkOnly ? "Checked" : "Sent", sent, lines.size()));
      }
    }
    return accepted;
  }
}
