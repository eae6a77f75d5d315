package dev.opledger.http.internal.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.internal.model.Text;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.Locale;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Percent-escapes in a path. {@link URLDecoder} would read a plus as a space, and refuse a stray
 * percent sign.
 */
public final class Percent {
  private static final Pattern ESCAPE = Pattern.compile("%(\\p{XDigit}{2})");

  private static final Pattern NOT_ASCII = Pattern.compile("[^\\x00-\\x7f]+");

  private Percent() {}

  /** Escapes what a client should have: the characters outside ASCII. */
  public static String escapeNonAscii(String text) {
    return Text.isPrintableAscii(text)
        ? text
        : NOT_ASCII.matcher(text).replaceAll(found -> URLEncoder.encode(found.group(), UTF_8));
  }

  /** Decodes the escapes whose byte, as one character, is wanted. The others get capital digits. */
  public static String decode(String text, Predicate<String> wanted) {
    if (text.indexOf('%') < 0) {
      return text;
    }
    return ESCAPE
        .matcher(text)
        .replaceAll(
            escape -> {
              String plain = Character.toString(Integer.parseInt(escape.group(1), 16));
              return Matcher.quoteReplacement(
                  wanted.test(plain) ? plain : escape.group().toUpperCase(Locale.ROOT));
            });
  }
}
