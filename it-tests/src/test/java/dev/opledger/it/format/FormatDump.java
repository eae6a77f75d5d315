package dev.opledger.it.format;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Finding;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.TestBank;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.Engine;
import dev.opledger.internal.model.Identity;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.Metadata;
import io.grpc.Status;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CountDownLatch;

/**
 * Leaves an operation in every state, and writes the ledger's schema and rows as one SQL script.
 * Only for a format that is not yet released: a released dump is never written again.
 */
public final class FormatDump {
  private static final String ROWS_FOLLOW = "\n-- The rows.\n";
  static final Metadata.Key<String> NOTE = Headers.ascii("note");
  static final Command MESSAGE =
      Command.of(Effect.EXTERNAL, "billing", "bank.Consumer/Debit", "m1", "rent".getBytes(UTF_8));
  static final Command ORDER =
      Command.of(Effect.TRANSACTIONAL, "alice", "shop.Shop/PlaceOrder", "unfinished", new byte[0]);
  static final TransferRequest RENT =
      TransferRequest.newBuilder()
          .setFrom("alice")
          .setTo("zoë")
          .setAmount(300)
          .putLabels("b", "2")
          .putLabels("a", "1")
          .build();

  private FormatDump() {}

  public static void main(String[] arguments) throws Exception {
    if (arguments.length != 1) {
      System.err.println("usage: FormatDump FILE");
      System.exit(2);
    }
    TestDatabase database = TestDatabase.create();
    TestBank bank = TestBank.on(database).ledger(FormatDump::configure).start();
    finishSome(bank);
    leaveOneUnfinishedAndOneRedacted(bank);
    leaveTwoRunning(bank);
    Files.writeString(Path.of(arguments[0]), dump(database));
    // Closing the ledger would wait for the two that are running.
    System.exit(0);
  }

  private static void configure(PostgresLedger.Builder ledger) {
    ledger
        .retention(Duration.ofDays(36_500))
        .lease(Duration.ofSeconds(3))
        .reconciler("bank.Consumer/Refund", id -> Optional.of(Finding.applied("the bank has it")));
  }

  private static void finishSome(TestBank bank) {
    bank.onTransfer =
        (request, call) -> {
          call.sendHeaders(note("header"));
          call.sendMessage(TransferResponse.newBuilder().setTransferId(42).build());
          call.close(Status.OK, note("trailer"));
        };
    bank.transfer(Exchange.keyed("committed"), RENT).join();
    Status refusal = Status.FAILED_PRECONDITION.withDescription("zoë has too little money");
    bank.onTransfer = (request, call) -> call.close(refusal, note("refused"));
    bank.transfer("rejected").join();
    bank.onTransfer = (request, call) -> call.close(Status.UNAVAILABLE, new Metadata());
    bank.transfer("released").join();
    bank.onPayout = (request, call) -> call.close(Status.INTERNAL, new Metadata());
    bank.payout("unknown").join();
    bank.ledger().runOnce(MESSAGE, attempt -> "receipt".getBytes(UTF_8));
    bank.ledger()
        .runOnce(
            refund(),
            attempt -> {
              throw new IllegalStateException();
            });
    Waiting.until(() -> bank.states("found").equals(List.of("COMMITTED")));
  }

  private static void leaveOneUnfinishedAndOneRedacted(TestBank bank) {
    bank.ledger()
        .runOnce(
            ORDER,
            attempt -> {
              attempt.step("charge", "10 EUR", step -> "ch_1".getBytes(UTF_8));
              throw new IllegalStateException();
            });
    bank.ledger().runOnce(erased(), attempt -> "private".getBytes(UTF_8));
    Engine.of(bank.ledger())
        .inspection()
        .redact(Identity.of("erased", "billing", "bank.Consumer/Debit"), "asked", "olga");
  }

  static Command erased() {
    return Command.of(Effect.EXTERNAL, "billing", "bank.Consumer/Debit", "erased", new byte[0]);
  }

  static Command refund() {
    return Command.of(Effect.EXTERNAL, "billing", "bank.Consumer/Refund", "found", new byte[0]);
  }

  private static void leaveTwoRunning(TestBank bank) throws InterruptedException {
    CountDownLatch running = new CountDownLatch(2);
    bank.onTransfer = (request, call) -> running.countDown();
    bank.onPayout = (request, call) -> running.countDown();
    var unusedTransfer = bank.transfer("running-transfer");
    var unusedPayout = bank.payout("running-payout");
    running.await();
  }

  private static Metadata note(String text) {
    Metadata metadata = new Metadata();
    metadata.put(NOTE, text);
    return metadata;
  }

  private static String dump(TestDatabase database) {
    StringBuilder script = new StringBuilder(PostgresLedger.ddl("opledger")).append(ROWS_FOLLOW);
    for (String table :
        database.queryStrings(
            """
            SELECT 'opledger.' || tablename FROM pg_tables
            WHERE schemaname = 'opledger' AND tablename <> 'schema_version' ORDER BY 1
            """)) {
      for (String row :
          database.queryStrings("SELECT quote_literal(row_to_json(t)) FROM " + table + " t")) {
        script.append(
            "INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::%s,\n  %s);\n"
                .formatted(table, table, row));
      }
    }
    database
        .queryStrings(
            """
            SELECT format(E'SELECT setval(''opledger.%s'', %s);\\n', sequencename, last_value)
            FROM pg_sequences WHERE schemaname = 'opledger' AND last_value IS NOT NULL
            """)
        .forEach(script::append);
    return script.toString();
  }
}
