package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Requests.invalid;

import com.google.protobuf.Descriptors.Descriptor;
import dev.opledger.Finding;
import dev.opledger.LedgerException;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.recovery.Findings;
import dev.opledger.internal.recovery.Findings.Refusal;
import dev.opledger.internal.store.Inspection;
import dev.opledger.internal.store.Inspection.Detail;
import dev.opledger.internal.store.Inspection.Filter;
import dev.opledger.internal.store.Inspection.Position;
import dev.opledger.internal.store.Inspection.Redacted;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.ListOperationsResponse;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.RedactOperationsRequest;
import dev.opledger.v1.RedactOperationsResponse;
import dev.opledger.v1.ResolveOperationRequest;
import dev.opledger.v1.Stats;
import io.grpc.Context;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.StreamObserver;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Checks what operators send and passes it to the engine. Thread-safe; its calls block. */
public final class OperationsHandler extends OperationsGrpc.OperationsImplBase {
  private static final Logger log = LoggerFactory.getLogger("dev.opledger.audit");
  private static final int DEFAULT_PAGE_SIZE = 50;
  private static final int MAX_PAGE_SIZE = 500;

  private final Inspection inspection;
  private final Findings findings;
  private final Function<String, Optional<Descriptor>> responseTypes;
  private final Supplier<String> actor;

  /** Takes a lookup from a method's stored name to the type of its response. */
  public OperationsHandler(
      Inspection inspection,
      Findings findings,
      Function<String, Optional<Descriptor>> responseTypes,
      Supplier<String> actor) {
    this.inspection = inspection;
    this.findings = findings;
    this.responseTypes = responseTypes;
    this.actor = actor;
  }

  @Override
  public void getOperation(GetOperationRequest request, StreamObserver<Operation> observer) {
    answer(observer, () -> get(Requests.id(request.getId())));
  }

  @Override
  public void listOperations(
      ListOperationsRequest request, StreamObserver<ListOperationsResponse> observer) {
    answer(observer, () -> list(request));
  }

  @Override
  public void resolveOperation(
      ResolveOperationRequest request, StreamObserver<Operation> observer) {
    answer(observer, () -> show(resolve(request)));
  }

  @Override
  public void redactOperations(
      RedactOperationsRequest request, StreamObserver<RedactOperationsResponse> observer) {
    answer(observer, () -> redact(request));
  }

  @Override
  public void getStats(GetStatsRequest request, StreamObserver<Stats> observer) {
    answer(observer, () -> OperationProtos.stats(inspection.stats()));
  }

  private Operation get(OperationId id) {
    Detail detail = find(id);
    if (detail.outcome() != null && detail.outcome().body() != null) {
      log.info("Response read: operation={} by=\"{}\"", id, reader());
    }
    return show(detail);
  }

  /** Reading needs no name, so a supplier that refuses whoever may not write must not stop it. */
  private String reader() {
    try {
      return Text.clean(Objects.requireNonNullElse(actor.get(), ""));
    } catch (RuntimeException unnamed) {
      return "";
    }
  }

  private Detail find(OperationId id) {
    String absent = "there is no operation " + id + "; it was never claimed, or has been purged";
    return inspection.find(id).orElseThrow(() -> error(Status.NOT_FOUND, absent));
  }

  private Operation show(Detail detail) {
    return OperationProtos.detail(detail, () -> responseType(detail));
  }

  private Optional<ResponseForm> responseType(Detail detail) {
    Identity identity = detail.operation().identity();
    // What a step stores is its handler's business, and is not the method's response.
    if (detail.operation().parent() != null) {
      return Optional.empty();
    }
    return responseTypes
        .apply(identity.method())
        .<ResponseForm>map(ResponseForm.Message::new)
        .or(() -> identity.isHttp() ? Optional.of(ResponseForm.HTTP) : Optional.empty());
  }

  private ListOperationsResponse list(ListOperationsRequest request) {
    Filter filter = Requests.filter(request);
    Position after =
        Requests.ifGiven(
            "page_token", request.getPageToken(), token -> PageToken.decode(token, filter));
    if (request.getPageSize() < 0) {
      throw invalid("page_size", "it is negative");
    }
    int size =
        request.getPageSize() == 0
            ? DEFAULT_PAGE_SIZE
            : Math.min(request.getPageSize(), MAX_PAGE_SIZE);

    // One row more than the page tells whether there is a next page.
    var found = inspection.list(filter, after, size + 1);
    ListOperationsResponse.Builder page = ListOperationsResponse.newBuilder();
    found.stream().limit(size).map(OperationProtos::summary).forEach(page::addOperations);
    if (found.size() > size) {
      var last = found.get(size - 1);
      page.setNextPageToken(
          PageToken.encode(new Position(last.claimTime(), last.identity()), filter));
    }
    return page.build();
  }

  private Detail resolve(ResolveOperationRequest request) {
    String name = actorOf("a finding");
    OperationId id = Requests.id(request.getId());
    if (request.getEtag().isBlank()) {
      throw invalid("etag", "it is required; copy it from the operation that you investigated");
    }
    Finding finding = Requests.finding(request, () -> responseType(find(id)));
    try {
      return request.getValidateOnly()
          ? findings.check(id, request.getEtag(), finding)
          : findings.resolve(id, request.getEtag(), finding, name);
    } catch (Refusal refusal) {
      String why = refusal.getMessage();
      throw switch (refusal.kind()) {
        case NOT_FOUND -> error(Status.NOT_FOUND, why);
        case STALE_ETAG -> error(Status.ABORTED, why);
        case NOT_UNKNOWN, MAY_STILL_ACT, STEP_OPEN -> error(Status.FAILED_PRECONDITION, why);
        case NOT_HTTP -> invalid("http_status", why);
        case RESPONSE_TOO_LARGE -> invalid(Requests.answerField(request), why);
      };
    }
  }

  private RedactOperationsResponse redact(RedactOperationsRequest request) {
    String name = Text.clean(actorOf("a redaction"));
    String reason = Requests.reason(request);
    String field;
    Object target;
    Redacted done;
    if (request.hasId()) {
      OperationId id = Requests.id(request.getId());
      field = "operation";
      target = id;
      done = inspection.redact(find(id).operation().identity(), reason, name);
    } else if (request.hasCaller()) {
      Hash caller = Requests.checked("caller", () -> Identity.fingerprint(request.getCaller()));
      field = "caller_fingerprint";
      target = caller.hex();
      done = inspection.redact(caller, reason, name, Context.current()::isCancelled);
    } else {
      throw invalid("id", "either it or caller is required");
    }
    // In a JSON log, only a name that is in the pattern becomes a field.
    log.info(
        "Redaction: " + field + "={} redacted={} unsettled={} by=\"{}\"",
        target,
        done.changed(),
        done.unsettled(),
        name);
    if (done.matched() == 0) {
      // Otherwise a misspelt name would pass for an erasure.
      throw error(
          Status.NOT_FOUND,
          "no stored operation has this caller; give the exact name that the ledger knows it by");
    }
    return RedactOperationsResponse.newBuilder()
        .setRedacted(done.changed())
        .setUnsettled(done.unsettled())
        .build();
  }

  private String actorOf(String change) {
    String name = actor.get();
    if (name == null || name.isBlank()) {
      throw error(Status.UNAUTHENTICATED, change + " needs the name of whoever makes it");
    }
    return name;
  }

  private static StatusRuntimeException error(Status status, @Nullable String description) {
    return status.withDescription(description).asRuntimeException();
  }

  private static <T> void answer(StreamObserver<T> observer, Supplier<T> work) {
    T response;
    try {
      response = work.get();
    } catch (StatusRuntimeException e) {
      observer.onError(e);
      return;
    } catch (LedgerException e) {
      observer.onError(error(Status.UNAVAILABLE, e.getMessage() + " (safe to send again)"));
      return;
    }
    observer.onNext(response);
    observer.onCompleted();
  }
}
