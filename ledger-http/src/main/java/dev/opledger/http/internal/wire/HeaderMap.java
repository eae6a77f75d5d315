package dev.opledger.http.internal.wire;

import dev.opledger.internal.report.CallSpan;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** HTTP headers, by name in any letter case. A character stands for one byte. Not thread-safe. */
public final class HeaderMap implements CallSpan.TextHeaders {
  public static final String KEY = "Idempotency-Key";
  public static final String REPLAYED = "Idempotent-Replayed";
  public static final String OPERATION_ID = "Opledger-Operation-Id";
  public static final String REASON = "Opledger-Reason";
  public static final String NOT_APPLIED = "Opledger-Not-Applied";
  public static final String ATTEMPT = "Opledger-Attempt";
  public static final String CONTENT_TYPE = "Content-Type";
  public static final String CONTENT_LENGTH = "Content-Length";
  public static final String SET_COOKIE = "Set-Cookie";

  private static final String PREFIX = "opledger-";
  private static final Set<String> HOP_BY_HOP =
      Set.of(
          "connection",
          "keep-alive",
          "proxy-authenticate",
          "proxy-authorization",
          "proxy-connection",
          "te",
          "trailer",
          "transfer-encoding",
          "upgrade");

  private final Map<String, List<String>> values = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

  /** Whether only the ledger may send it. Some servers read {@code _} in a name as {@code -}. */
  public static boolean isLedgers(String name) {
    String plain = name.replace('_', '-');
    return plain.regionMatches(true, 0, PREFIX, 0, PREFIX.length())
        || plain.equalsIgnoreCase(REPLAYED);
  }

  public HeaderMap copy() {
    HeaderMap copy = new HeaderMap();
    forEach(copy::add);
    return copy;
  }

  @Override
  public Set<String> names() {
    return values.keySet();
  }

  public List<String> all(String name) {
    return values.getOrDefault(name, List.of());
  }

  @Override
  public @Nullable String get(String name) {
    List<String> all = values.get(name);
    return all == null ? null : all.get(0);
  }

  /** The items of a header whose values are lists with commas, in lower case. */
  public List<String> items(String name) {
    List<String> items = new ArrayList<>();
    for (String value : all(name)) {
      for (String item : value.split(",", -1)) {
        items.add(item.strip().toLowerCase(Locale.ROOT));
      }
    }
    return items;
  }

  public void add(String name, String value) {
    values.computeIfAbsent(name, unused -> new ArrayList<>(1)).add(value);
  }

  @Override
  public void replace(String name, String value) {
    remove(name);
    add(name, value);
  }

  public void remove(String name) {
    values.remove(name);
  }

  public void removeIf(Predicate<String> names) {
    values.keySet().removeIf(names);
  }

  /** Removes what belongs to one connection. */
  public void removeHopByHop() {
    items("Connection").forEach(this::remove);
    removeIf(name -> HOP_BY_HOP.contains(name.toLowerCase(Locale.ROOT)));
  }

  /** The size of the names and values. */
  public long bytes() {
    return values.entrySet().stream()
        .mapToLong(
            header ->
                header.getValue().stream()
                    .mapToLong(value -> header.getKey().length() + value.length())
                    .sum())
        .sum();
  }

  public void forEach(BiConsumer<String, String> header) {
    values.forEach((name, all) -> all.forEach(value -> header.accept(name, value)));
  }
}
