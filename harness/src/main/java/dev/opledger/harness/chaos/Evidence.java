package dev.opledger.harness.chaos;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toUnmodifiableSet;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.harness.chaos.library.Journal;
import dev.opledger.harness.chaos.library.LibraryServer;
import dev.opledger.harness.chaos.library.Script;
import dev.opledger.internal.model.State;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What really happened, read once everything has come to rest.
 *
 * @param effects by key, from the bank's tables, the payout log, the journal and the provider
 * @param charges by key, from the journal
 * @param started the short hashes of the keys whose handlers or steps began, effect or not
 * @param scripted the keys whose handlers or steps did, as asked, what leaves an unknown
 * @param rows the ledger's, by key hash
 * @param steps the rows of the charges, by key hash
 * @param wrongBalances the accounts whose balance is not the sum of their transfers
 */
record Evidence(
    Map<String, List<Effect>> effects,
    Map<String, List<Effect>> charges,
    Set<String> started,
    Set<String> scripted,
    Map<String, Row> rows,
    Map<String, Row> steps,
    List<String> wrongBalances) {

  /**
   * A row, a payment, or a handler's ending of the ledger's transaction.
   *
   * @param began for a row, when its transaction began; null if the time is not recorded
   */
  record Effect(String key, String id, @Nullable Instant began) {}

  /** What else the ledger says of an operation, now or in its history. */
  enum Mark {
    WAS_UNKNOWN,
    WAS_SWEPT,
    UNFINISHED
  }

  /** An operation's last state, with the instance and the claim time of its last attempt. */
  record Row(State state, String instance, Instant claimed, Set<Mark> marks) {}

  List<Effect> effectsOf(Key key) {
    return effects.getOrDefault(key.text(), List.of());
  }

  List<Effect> chargesOf(Key key) {
    return charges.getOrDefault(key.text(), List.of());
  }

  boolean hasStarted(Key key) {
    return !effectsOf(key).isEmpty() || started.contains(Key.shortHashOf(key.text()));
  }

  /** Null if no claim of this key landed. */
  @Nullable Row rowOf(Key key) {
    return rows.get(Key.hashOf(key.text()));
  }

  /** Null if no claim of a step of this key landed. */
  @Nullable Row stepOf(Key key) {
    return steps.get(Key.hashOf(key.text()));
  }

  /** The row of the key or of its step, whichever is unknown. */
  Optional<Row> unknownOf(Key key) {
    return Stream.of(rowOf(key), stepOf(key))
        .filter(row -> row != null && row.state() == State.COMPLETION_UNKNOWN)
        .findFirst();
  }

  static Evidence read(Deployment deployment, Path directory) throws IOException {
    TestDatabase database = deployment.databases().primary();
    List<Effect> effects = new ArrayList<>(deployment.provider().paid());
    List<Effect> charges = new ArrayList<>();
    Set<String> started = new HashSet<>(deployment.provider().reached());
    Set<String> scripted = new HashSet<>(deployment.provider().failedOnPurpose());
    for (String line : Files.readAllLines(directory.resolve("payouts.log"))) {
      String[] columns = line.split("\t", -1);
      effects.add(new Effect(columns[3], columns[0], null));
    }
    for (Journal.Line line : new Journal(directory).read()) {
      Effect effect = new Effect(line.key(), line.id(), line.time());
      switch (line.deed()) {
        case PAID, ESCAPED -> effects.add(effect);
        case CHARGED -> charges.add(effect);
        case BEGAN -> {
          started.add(Key.shortHashOf(line.key()));
          if (Script.valueOf(line.id()).leavesUnknown()) {
            scripted.add(line.key());
          }
        }
      }
    }
    String written =
        """
        SELECT memo, id, (extract(epoch FROM created_at) * 1e6)::bigint AS began
        FROM (SELECT memo, id::text, created_at FROM bank.transfer
          UNION ALL SELECT memo, id, created_at FROM bank.entry WHERE id NOT LIKE ?) written
        """;
    for (Map<String, String> row : database.queryRows(written, LibraryServer.ESCAPING + "%")) {
      effects.add(new Effect(text(row, "memo"), text(row, "id"), time(row, "began")));
    }
    return new Evidence(
        effects.stream().collect(groupingBy(Effect::key)),
        charges.stream().collect(groupingBy(Effect::key)),
        started,
        scripted,
        readRows(database, false),
        readRows(database, true),
        readWrongBalances(database));
  }

  private static Map<String, Row> readRows(TestDatabase database, boolean steps) {
    String sql =
        """
        SELECT encode(key_hash, 'hex') AS hash, state, to_hex(owner_instance) AS instance,
          (extract(epoch FROM claim_time) * 1e6)::bigint AS claimed,
          concat(
            CASE WHEN was_unknown THEN 'WAS_UNKNOWN ' END,
            CASE WHEN was_swept THEN 'WAS_SWEPT ' END,
            CASE WHEN expire_time >= '9999-01-01 00:00Z' THEN 'UNFINISHED' END) AS marks
        FROM opledger.operation LEFT JOIN (
          SELECT key_hash, method, bool_or(state = 'COMPLETION_UNKNOWN') AS was_unknown,
            bool_or(detail ~ 'timeout passed with no result|lease lapsed') AS was_swept
          FROM opledger.event GROUP BY key_hash, method) history USING (key_hash, method)
        WHERE (parent_method IS NOT NULL) = ?
        """;
    Map<String, Row> rows = new HashMap<>();
    for (Map<String, String> row : database.queryRows(sql, steps)) {
      rows.put(
          text(row, "hash"),
          new Row(
              State.valueOf(text(row, "state")),
              text(row, "instance"),
              time(row, "claimed"),
              Stream.of(Mark.values())
                  .filter(mark -> text(row, "marks").contains(mark.name()))
                  .collect(toUnmodifiableSet())));
    }
    return rows;
  }

  private static List<String> readWrongBalances(TestDatabase database) {
    return database.queryStrings(
        """
        SELECT name FROM bank.account LEFT JOIN (
          SELECT name, sum(amount) AS moved FROM (
            SELECT to_account AS name, amount FROM bank.transfer
            UNION ALL SELECT from_account, -amount FROM bank.transfer) legs
          GROUP BY name) sums USING (name)
        WHERE name LIKE 'account-%' AND balance <> ? + coalesce(moved, 0)
        """,
        Deployment.OPENING_BALANCE);
  }

  private static String text(Map<String, String> row, String column) {
    return requireNonNull(row.get(column), column);
  }

  /** Reads a column of microseconds since the epoch. */
  private static Instant time(Map<String, String> row, String column) {
    return Instant.EPOCH.plus(Long.parseLong(text(row, column)), ChronoUnit.MICROS);
  }
}
