package dev.opledger.http.internal.digest;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.opledger.internal.model.Hash;
import java.net.URLDecoder;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;

/** Queries and form bodies. */
public final class Forms {
  private static final int MAX_PAIRS = 50_000;
  private static final Pattern AMPERSAND = Pattern.compile("&");
  private static final Hash EMPTY = new Digester().finish();

  private Forms() {}

  /**
   * The values of each name, in their order. A name with no equals sign has an empty one.
   *
   * @throws IllegalArgumentException if an escape is malformed
   */
  public static Map<String, List<String>> parse(String form, Charset charset) {
    Map<String, List<String>> values = new LinkedHashMap<>();
    for (String pair : AMPERSAND.split(form, -1)) {
      if (!pair.isEmpty()) {
        String[] parts = pair.split("=", 2);
        values
            .computeIfAbsent(URLDecoder.decode(parts[0], charset), name -> new ArrayList<>(1))
            .add(parts.length == 1 ? "" : URLDecoder.decode(parts[1], charset));
      }
    }
    return values;
  }

  /** Ignores the order of names, but not that of one name's values. Each character is one byte. */
  static Hash digest(String form) throws OverLimitException {
    if (form.isEmpty()) {
      return EMPTY;
    }
    if (form.chars().filter(each -> each == '&').count() >= MAX_PAIRS) {
      throw new OverLimitException("its form has more than 50,000 fields");
    }
    Digester out = new Digester();
    try {
      new TreeMap<>(parse(form, ISO_8859_1))
          .forEach((name, values) -> values.forEach(value -> out.tag('p').text(name).text(value)));
    } catch (IllegalArgumentException malformed) {
      out.tag('b').text(form);
    }
    return out.finish();
  }
}
