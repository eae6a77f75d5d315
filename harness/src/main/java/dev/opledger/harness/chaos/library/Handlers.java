package dev.opledger.harness.chaos.library;

import dev.opledger.Attempt;
import dev.opledger.Codec;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Reason;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.harness.chaos.library.Journal.Deed;
import dev.opledger.harness.chaos.library.Script.Method;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.postgresql.PGConnection;
import org.postgresql.core.BaseConnection;

/**
 * Does what each request's {@link Script} says. The request's memo is its key, and an even amount
 * makes a handler commit where an odd one makes it roll back.
 */
final class Handlers {
  private final PostgresLedger ledger;
  private final LeakyPool pool;
  private final Journal journal;

  Handlers(PostgresLedger ledger, LeakyPool pool, Journal journal) {
    this.ledger = ledger;
    this.pool = pool;
    this.journal = journal;
  }

  /** {@code TRANSACTIONAL}. */
  void write(PayoutRequest request, StreamObserver<PayoutResponse> responses)
      throws IOException, SQLException {
    Script script = Script.of(request);
    String id = newId();
    if (script == Script.ANSWER_THEN_WRITE) {
      began(request);
      answer(responses, id);
      save(request, id);
    } else if (script == Script.END_THROUGH_LEAKED_CONNECTION) {
      escape(request, id);
      answer(responses, id);
    } else if (Attempt.current().number() == 1) {
      doom(request, responses, LibraryServer.DOOMED + id);
    } else {
      save(request, id);
      answer(responses, id);
    }
  }

  private void escape(PayoutRequest request, String id) throws IOException, SQLException {
    save(request, LibraryServer.ESCAPING + id);
    began(request);
    end(pool.leak(), request);
    // After its timeout the ledger has given the attempt up, and is no longer looking.
    if (!Context.current().getDeadline().isExpired()) {
      journal.add(Deed.ESCAPED, request.getMemo(), id);
    }
  }

  private void doom(PayoutRequest request, StreamObserver<PayoutResponse> responses, String id)
      throws IOException, SQLException {
    save(request, id);
    began(request);
    Connection connection = ledger.transactionalDataSource().getConnection();
    switch (Script.of(request)) {
      case ANSWER_THEN_THROW -> {
        answer(responses, id);
        throw new IOException("the flush failed");
      }
      case THROW_WITH_COPY_OPEN -> {
        connection.unwrap(PGConnection.class).getCopyAPI().copyIn("COPY bank.entry FROM STDIN");
        throw new IOException("the rows could not be read");
      }
      case END_THROUGH_UNWRAP -> tryToEnd(connection.unwrap(Connection.class), request);
      case END_THROUGH_DRIVER_CLASS -> tryToEnd(connection.unwrap(BaseConnection.class), request);
      case END_THROUGH_METADATA ->
          tryToEnd(connection.getMetaData().getSchemas().getStatement().getConnection(), request);
      case END_THROUGH_ARRAY -> {
        Statement behind =
            connection.createArrayOf("text", new String[] {id}).getResultSet().getStatement();
        tryToEnd(behind.getConnection(), request);
      }
      case END_THROUGH_ESCAPE_SYNTAX -> tryToEnd(connection, request);
      default -> throw new IllegalArgumentException(request.getPayee());
    }
    answer(responses, id);
  }

  private static void tryToEnd(Connection connection, PayoutRequest request) {
    try {
      end(connection, request);
    } catch (SQLException refused) {
      // The worst handler takes no notice, and answers OK.
    }
  }

  private static void end(Connection connection, PayoutRequest request) throws SQLException {
    boolean commits = request.getAmount() % 2 == 0;
    if (Script.of(request) == Script.END_THROUGH_ESCAPE_SYNTAX) {
      connection.createStatement().execute(commits ? "{oj commit}" : "{oj rollback}");
    } else if (commits) {
      connection.commit();
    } else {
      connection.rollback();
    }
  }

  /** {@code EXTERNAL}. It pays at once, and may say so only after its timeout. */
  void payLate(PayoutRequest request, StreamObserver<PayoutResponse> responses)
      throws IOException, InterruptedException {
    began(request);
    String id = record(Deed.PAID, request);
    if (Script.of(request) == Script.SUCCEED_AFTER_TIMEOUT) {
      long left = Context.current().getDeadline().timeRemaining(TimeUnit.MILLISECONDS);
      Thread.sleep(Math.max(0, left) + 1 + request.getProviderDelayMillis());
    }
    answer(responses, id);
  }

  /** A message consumer on {@code runOnce}, whose result goes back as the interceptor's would. */
  void consume(PayoutRequest request, StreamObserver<PayoutResponse> responses) {
    String method = Method.CONSUME.descriptor().getFullMethodName();
    Result result =
        ledger.runOnce(
            Command.of(Effect.EXTERNAL, "chaos", method, request.getMemo(), request.toByteArray()),
            attempt -> {
              if (attempt.number() == 1) {
                began(request);
                attempt.declareNotApplied();
                throw new RejectedException("not now");
              }
              return record(Deed.PAID, request).getBytes(StandardCharsets.UTF_8);
            });
    if (result instanceof Result.Applied applied) {
      answer(responses, new String(applied.response().orElseThrow(), StandardCharsets.UTF_8));
    } else if (result instanceof Result.Rejected) {
      refuse(responses);
    } else {
      Reason reason =
          result instanceof Result.Retry retry
              ? retry.reason()
              : result instanceof Result.Unknown ? Reason.COMPLETION_UNKNOWN : Reason.KEY_REUSED;
      Metadata trailers = new Metadata();
      trailers.put(Headers.REASON, reason.name());
      responses.onError(Status.UNAVAILABLE.asException(trailers));
    }
  }

  /** {@code TRANSACTIONAL}, with a step. An order's id starts with that of its charge. */
  void order(PayoutRequest request, StreamObserver<PayoutResponse> responses)
      throws IOException, InterruptedException, SQLException {
    Attempt attempt = Attempt.current();
    Script script = attempt.number() == 1 ? Script.of(request) : Script.CHARGE_THEN_SAVE;
    String charge;
    try {
      charge =
          attempt.step(
              "charge", request.getAmount() + " cents", Codec.text(), step -> charge(request));
    } catch (RejectedException declined) {
      refuse(responses);
      return;
    }
    Thread.sleep(request.getProviderDelayMillis());
    String id = charge + "/" + newId();
    save(request, id);
    switch (script) {
      case CHARGE_THEN_THROW -> throw new IOException("the save failed");
      case CHARGE_THEN_REFUSE -> refuse(responses);
      default -> answer(responses, id);
    }
  }

  private String charge(PayoutRequest request) throws IOException, RejectedException {
    began(request);
    if (Script.of(request) == Script.CHARGE_IS_DECLINED) {
      throw new RejectedException("the card is declined");
    }
    String id = record(Deed.CHARGED, request);
    if (Script.of(request) == Script.CHARGE_IS_NOT_ANSWERED) {
      throw new IOException("the provider hung up");
    }
    return id;
  }

  private void save(PayoutRequest request, String id) throws SQLException {
    try (Connection connection = ledger.transactionalDataSource().getConnection();
        PreparedStatement insert =
            connection.prepareStatement("INSERT INTO bank.entry VALUES (?, ?)")) {
      insert.setString(1, id);
      insert.setString(2, request.getMemo());
      insert.execute();
    }
  }

  private void began(PayoutRequest request) throws IOException {
    journal.add(Deed.BEGAN, request.getMemo(), request.getPayee());
  }

  private String record(Deed deed, PayoutRequest request) throws IOException {
    String id = newId();
    journal.add(deed, request.getMemo(), id);
    return id;
  }

  private static String newId() {
    return UUID.randomUUID().toString();
  }

  private static void answer(StreamObserver<PayoutResponse> responses, String id) {
    responses.onNext(PayoutResponse.newBuilder().setPayoutId(id).build());
    responses.onCompleted();
  }

  private static void refuse(StreamObserver<PayoutResponse> responses) {
    responses.onError(Status.NOT_FOUND.asException());
  }
}
