package dev.opledger.jdbc.internal.connection;

import dev.opledger.jdbc.internal.connection.Database.Query;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A ledger whose operations Citus distributes by key hash. Local tables accept these forms too, so
 * an instance can change to them before the tables move.
 */
final class Citus implements Dialect {
  private static final Pattern SLOT = Pattern.compile("\\?|" + KeyedStatement.AMONG.pattern());

  private static final List<String> ON_THE_COORDINATOR =
      List.of(
          Preamble.HEAR_WARNINGS,
          // Citus needs the keys to find their shards.
          new Setting("plan_cache_mode", "force_custom_plan").asExpression(),
          // One connection to each worker, so that what a statement locks there is held to its
          // commit.
          new Setting("citus.multi_shard_modify_mode", "sequential").asExpression(),
          // Or all batches that share a shard would take turns. The lock timeout ends a deadlock.
          new Setting("citus.enable_deadlock_prevention", "off").asExpression());

  /** While the table is still a local one, all keys fall into one group. */
  private static final Query SHARDS =
      new Query(
          "shards",
          false,
          """
          SELECT array_agg(key) FROM unnest(?::bytea[]) key
          GROUP BY (SELECT get_shard_id_for_distribution_column(logicalrelid, key)
            FROM pg_dist_partition WHERE logicalrelid = '${schema}.operation'::regclass)
          """);

  private final Preamble preamble;

  Citus(Preamble preamble) {
    this.preamble = preamble;
  }

  /** The first of them has Citus repeat the others on its workers. */
  @Override
  public List<String> set(List<Setting> settings) {
    return Stream.concat(
            Stream.of(new Setting("citus.propagate_set_commands", "local")), settings.stream())
        .map(Setting::asStatement)
        .toList();
  }

  /** Only SET reaches the workers. */
  @Override
  public List<String> setCheaply(List<Setting> settings) {
    return set(settings);
  }

  /** Arrays would cost a new connection for each shard. */
  @Override
  public boolean prefersValues(int rows) {
    return true;
  }

  /** Citus locks what a statement selects only if the statement is about one shard. */
  @Override
  public <T> List<List<T>> divide(List<T> batch, Predicate<T> locksOthers) {
    List<T> together = batch.stream().filter(locksOthers.negate()).toList();
    return Stream.concat(Stream.of(together), batch.stream().filter(locksOthers).map(List::of))
        .filter(group -> !group.isEmpty())
        .toList();
  }

  @Override
  public List<byte[][]> shards(Supplier<List<byte[]>> keys, Database database) {
    Object[] all = {keys.get().toArray(byte[][]::new)};
    return database.runInBackground(SHARDS, row -> (byte[][]) row.getArray(1).getArray(), all);
  }

  /** Leases are on the coordinator, so they do not show that a worker is down. */
  @Override
  public boolean hasPartialOutages() {
    return true;
  }

  @Override
  public Request request(List<KeyedStatement> statements, Lane lane) {
    Query first = statements.get(0).query();
    List<Setting> everywhere = new ArrayList<>(preamble.settings(first, lane));
    List<String> here = new ArrayList<>(ON_THE_COORDINATOR);
    if (first.flush()) {
      everywhere.add(new Setting("synchronous_commit", "on"));
      // The coordinator goes back to its own value, which may ask for more.
      here.add(Setting.expression("synchronous_commit", "NULL"));
      here.add(Preamble.FLUSH);
    }
    List<String> settings = new ArrayList<>(set(everywhere));
    settings.add(Setting.query(here));
    List<Object> parameters = new ArrayList<>();
    statements.forEach(statement -> addParameters(statement, parameters));
    return new Request(
        preamble.transaction(settings, statements.stream().map(Citus::text).toList()),
        1 + settings.size(),
        parameters);
  }

  /** Names the statement's keys, so that only their shards are asked. */
  private static String text(KeyedStatement statement) {
    return KeyedStatement.AMONG
        .matcher(statement.query().sql())
        .replaceAll(statement.keys().length > 0 ? "$1.key_hash = ANY (?::bytea[])" : "true");
  }

  private static void addParameters(KeyedStatement statement, List<Object> all) {
    Iterator<Object> own = statement.parameters().iterator();
    for (Matcher slot = SLOT.matcher(statement.query().sql()); slot.find(); ) {
      if (slot.group(1) == null) {
        all.add(own.next());
      } else if (statement.keys().length > 0) {
        all.add(statement.keys());
      }
    }
  }
}
