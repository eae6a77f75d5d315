package dev.opledger.server.runtime;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** One demo takes every kind of overload in turn, and must serve after each. */
@Tag(Slow.TAG)
@Tag(Slow.LOAD)
class DemoOverloadTest {
  private static TestDatabase database;
  private static ServerProcess demo;
  private static Channel channel;

  @BeforeAll
  static void start() {
    database = TestDatabase.create();
    demo = Load.start(database, "demo");
    channel = demo.channel();
    // Every transfer holds alice's row for 10 ms, so no machine sustains more than 100 a second.
    database.execute(
        """
        CREATE FUNCTION bank.slow() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NULL; END';
        CREATE TRIGGER slow AFTER INSERT ON bank.transfer EXECUTE FUNCTION bank.slow()
        """);
  }

  @AfterEach
  void unrelatedKeysRecoverAtOnce() {
    Load.assertServing(demo);
  }

  @AfterAll
  static void stop() {
    demo.close();
    database.close();
  }

  @Test
  void tenTimesTheSustainableLoadIsShedAndEveryAnswerIsTrue() throws InterruptedException {
    Map<String, CompletableFuture<String>> calls = new HashMap<>();
    AtomicBoolean shed = new AtomicBoolean();
    long start = System.nanoTime();
    // One call a millisecond for five seconds, or for longer on a machine that is slow to send.
    for (long n = 0; n < 5_000 || (!shed.get() && n < 30_000); n++) {
      TimeUnit.NANOSECONDS.sleep(start + n * 1_000_000 - System.nanoTime());
      String key = "load-" + n;
      CompletableFuture<String> verdict = transfer(key);
      calls.put(key, verdict);
      var unused = verdict.thenAccept(told -> shed.compareAndSet(false, told.equals("OVERLOADED")));
    }

    Map<String, Long> answers = Load.count(calls.values());
    System.out.println("Ten times the load: " + answers);
    // An admitted transfer that waits too long for the bank's pool is not applied.
    assertThat(answers.keySet())
        .contains("OK", "OVERLOADED")
        .isSubsetOf("OK", "OVERLOADED", "NOT_APPLIED");
    assertThat(transfersLike("load-%"))
        .containsExactlyInAnyOrderElementsOf(
            calls.keySet().stream().filter(key -> calls.get(key).join().equals("OK")).toList());
    assertThat(transfer("after the load").join()).isEqualTo("OK");
  }

  @Test
  void tenThousandDuplicatesOfOneSlowKeyRunItOnceAndSpareOtherKeys() throws SQLException {
    CompletableFuture<String> first;
    try (Connection blocker = database.connect();
        Statement statement = blocker.createStatement()) {
      statement.execute("BEGIN; SELECT FROM bank.account FOR UPDATE");
      first = transfer("slow");
      String running = "SELECT count(*) FROM opledger.operation WHERE state = 'IN_PROGRESS'";
      Waiting.until(() -> database.queryLong(running) == 1);

      List<CompletableFuture<String>> duplicates = new ArrayList<>();
      for (int n = 0; n < 10_000; n++) {
        duplicates.add(transfer("slow"));
      }
      Map<String, Long> answers = Load.count(duplicates);
      System.out.println("Duplicates: " + answers);
      assertThat(answers.keySet()).contains("IN_PROGRESS").isSubsetOf("IN_PROGRESS", "OVERLOADED");
      Load.assertServing(demo);
      assertThat(first).isNotDone();
    }

    assertThat(first.join()).isEqualTo("OK");
    assertThat(new BankClient(channel).transfer("slow", request("slow")).replayed()).isTrue();
    assertThat(transfersLike("slow")).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"identity", "gzip"})
  void floodOfLargeRequestsIsShedAndNoRefusedOneRuns(String compression)
      throws IOException, InterruptedException {
    long acknowledged = Load.floodWithLargePayouts(demo, compression, compression);

    try (Stream<String> paid = Files.lines(demo.dataDirectory().resolve("payouts.log"))) {
      assertThat(paid.filter(line -> line.contains("\t" + compression + "\t")).count())
          .isEqualTo(acknowledged);
    }
  }

  @Test
  void deeplyNestedRequestIsRefusedAndLeavesItsKeyFree() {
    // The start and the end of a group in field 15, which the request does not declare.
    int depth = 1_000_000;
    byte[] nested = new byte[2 * depth];
    Arrays.fill(nested, 0, depth, (byte) (15 << 3 | 3));
    Arrays.fill(nested, depth, 2 * depth, (byte) (15 << 3 | 4));
    MethodDescriptor<InputStream, ?> raw =
        BankGrpc.getTransferMethod().toBuilder(
                new Verbatim(), BankGrpc.getTransferMethod().getResponseMarshaller())
            .build();

    Exchange<?> refusal =
        Exchange.send(channel, raw, Exchange.keyed("nested"), new ByteArrayInputStream(nested))
            .join();

    assertThat(refusal.verdict()).isEqualTo("INVALID_ARGUMENT");
    assertThat(refusal.status().getDescription()).contains("too many levels of nesting");
    assertThat(refusal.operationId()).isNull();
    assertThat(transfer("nested").join()).isEqualTo("OK");
  }

  private static CompletableFuture<String> transfer(String key) {
    return Load.send(channel, BankGrpc.getTransferMethod(), key, request(key));
  }

  private static TransferRequest request(String memo) {
    return TransferRequest.newBuilder()
        .setFrom("alice")
        .setTo("bob")
        .setAmount(1)
        .setMemo(memo)
        .build();
  }

  private static List<String> transfersLike(String memo) {
    return database.queryStrings("SELECT memo FROM bank.transfer WHERE memo LIKE ?", memo);
  }

  private static final class Verbatim implements MethodDescriptor.Marshaller<InputStream> {
    @Override
    public InputStream stream(InputStream bytes) {
      return bytes;
    }

    @Override
    public InputStream parse(InputStream bytes) {
      return bytes;
    }
  }
}
