package dev.opledger.jdbc.internal.connection;

import dev.opledger.jdbc.internal.connection.Database.Query;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.function.Predicate;
import java.util.function.Supplier;

/** A ledger whose tables are all on the server that it connects to. Any batch is one statement. */
final class OneServer implements Dialect {
  private static final List<byte[][]> ALL_KEYS = List.<byte[][]>of(new byte[0][]);

  private final Preamble preamble;
  private final ConcurrentMap<Use, String> texts = new ConcurrentHashMap<>();

  private record Use(Query query, Lane lane) {}

  OneServer(Preamble preamble) {
    this.preamble = preamble;
  }

  @Override
  public List<String> set(List<Setting> settings) {
    return settings.stream().map(Setting::asStatement).toList();
  }

  @Override
  public List<String> setCheaply(List<Setting> settings) {
    return List.of(Setting.query(settings.stream().map(Setting::asExpression).toList()));
  }

  /** For a lone row, the arrays would cost the server half as much again. */
  @Override
  public boolean prefersValues(int rows) {
    return rows == 1;
  }

  @Override
  public <T> List<List<T>> divide(List<T> batch, Predicate<T> locksOthers) {
    return List.of(batch);
  }

  @Override
  public List<byte[][]> shards(Supplier<List<byte[]>> keys, Database database) {
    return ALL_KEYS;
  }

  @Override
  public boolean hasPartialOutages() {
    return false;
  }

  @Override
  public Request request(List<KeyedStatement> statements, Lane lane) {
    KeyedStatement only = statements.get(0);
    String sql =
        texts.computeIfAbsent(new Use(only.query(), lane), use -> text(use.query(), use.lane()));
    return new Request(sql, 2, only.parameters());
  }

  private String text(Query query, Lane lane) {
    List<String> settings = new ArrayList<>();
    if (query.flush()) {
      settings.add(Preamble.FLUSH);
      settings.add(Preamble.HEAR_WARNINGS);
    }
    preamble.settings(query, lane).forEach(one -> settings.add(one.asExpression()));
    if (query.planned()) {
      String mode = lane == Lane.BACKGROUND ? "force_custom_plan" : "force_generic_plan";
      settings.add(new Setting("plan_cache_mode", mode).asExpression());
    }
    return preamble.transaction(
        List.of(Setting.query(settings)),
        List.of(KeyedStatement.AMONG.matcher(query.sql()).replaceAll("true")));
  }
}
