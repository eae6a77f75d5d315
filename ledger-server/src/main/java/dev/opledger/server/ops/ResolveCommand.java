package dev.opledger.server.ops;

import com.google.protobuf.ByteString;
import dev.opledger.v1.Operation;
import dev.opledger.v1.ResolveOperationRequest;
import dev.opledger.v1.ResolveOperationRequest.Finding;
import java.nio.file.Path;
import java.util.Base64;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.ParentCommand;

@Command(
    name = "resolve",
    description = "Records a finding about one operation, or a file of findings.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class ResolveCommand implements Callable<Integer> {
  @ParentCommand OpsCommand ops;

  @Parameters(paramLabel = "ID", arity = "0..1", description = "The operation's id.")
  @Nullable String id;

  @Option(
      names = "--etag",
      paramLabel = "ETAG",
      description = "Of the attempt that you investigated.")
  @Nullable String etag;

  @Option(
      names = "--finding",
      paramLabel = "FINDING",
      converter = FlagValues.FindingName.class,
      description =
          "applied; not-applied, which lets the key run again; or rejected. The last two mean that the effect did not happen and no longer can.")
  @Nullable Finding finding;

  @Option(
      names = "--evidence",
      paramLabel = "TEXT",
      description = "What you checked. It is kept in the history.")
  @Nullable String evidence;

  @Option(
      names = "--outcome-reference",
      paramLabel = "TEXT",
      description = "With applied: the name of what was made.")
  @Nullable String outcomeReference;

  @Option(
      names = "--response",
      paramLabel = "JSON",
      description = "With applied: what retries get.")
  @Nullable String response;

  @Option(
      names = "--response-bytes",
      paramLabel = "BASE64",
      description = "The same, for a step or a method whose descriptor is not known.")
  @Nullable String responseBytes;

  @Option(
      names = "--message",
      paramLabel = "TEXT",
      description = "With rejected: what retries are told.")
  @Nullable String message;

  @Option(
      names = "--http-status",
      paramLabel = "STATUS",
      description = "For an HTTP operation: what retries get, in place of 200 or 400.")
  @Nullable Integer httpStatus;

  @Option(
      names = "--from",
      paramLabel = "FILE",
      description = "In place of all the above: one ResolveOperationRequest in JSON on each line.")
  @Nullable Path from;

  @Option(names = "--dry-run", description = "Checks the findings and changes nothing.")
  boolean dryRun;

  @Override
  public Integer call() {
    return ops.run(this::resolve);
  }

  private int resolve(AdminClient admin, Terminal terminal) {
    if (from != null) {
      if (Stream.of(
              id,
              etag,
              finding,
              evidence,
              outcomeReference,
              response,
              responseBytes,
              message,
              httpStatus)
          .anyMatch(Objects::nonNull)) {
        throw Failure.malformed(
            "With --from, each line gives its own id, etag, finding and evidence");
      }
      return new BulkResolution(admin, terminal).run(FindingsFile.read(from), dryRun);
    }
    Operation operation = admin.call().resolveOperation(request());
    terminal.line(
        dryRun
            ? "The finding would be accepted. Nothing was changed."
            : operation.getId() + " is " + ListCommand.state(operation));
    return ExitCode.OK;
  }

  private ResolveOperationRequest request() {
    if (id == null || etag == null || finding == null || evidence == null) {
      throw Failure.malformed("Give an id with --etag, --finding and --evidence, or --from FILE");
    }
    if (response != null && responseBytes != null) {
      throw Failure.malformed("Give either --response or --response-bytes");
    }
    var request =
        ResolveOperationRequest.newBuilder()
            .setId(id)
            .setEtag(etag)
            .setFinding(finding)
            .setEvidence(evidence)
            .setValidateOnly(dryRun);
    Optional.ofNullable(outcomeReference).ifPresent(request::setOutcomeReference);
    Optional.ofNullable(httpStatus).ifPresent(request::setHttpStatus);
    Optional.ofNullable(message).ifPresent(request::setMessage);
    try {
      if (response != null) {
        StrictJson.merge(response, request.getResponseBuilder());
      } else if (responseBytes != null) {
        // The base64 program breaks its output into lines.
        request.setResponseBytes(
            ByteString.copyFrom(Base64.getDecoder().decode(responseBytes.replaceAll("\\s", ""))));
      }
    } catch (IllegalArgumentException e) {
      throw Failure.malformed(
          (response == null ? "--response-bytes: " : "--response: ") + e.getMessage());
    }
    return request.build();
  }
}
