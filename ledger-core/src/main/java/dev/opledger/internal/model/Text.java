package dev.opledger.internal.model;

import java.util.function.IntPredicate;
import java.util.regex.Pattern;

/** Makes users' text fit for a column and for one log line. */
public final class Text {
  private static final int MAX_LENGTH = 1024;
  private static final Pattern CONTROL = Pattern.compile("[\\p{Cc}\\p{Cs}\\p{Zl}\\p{Zp}]");

  private Text() {}

  /** One line of at most 1,024 characters. */
  public static String clean(String text) {
    return clean(text, MAX_LENGTH);
  }

  static String clean(String text, int maxLength) {
    return oneLine(text.length() > maxLength ? text.substring(0, maxLength) : text);
  }

  /** Turns control characters, which include the NUL that PostgreSQL cannot store, into spaces. */
  public static String oneLine(String text) {
    return isPrintableAscii(text) ? text : CONTROL.matcher(text).replaceAll(" ");
  }

  public static boolean isPrintableAscii(String text) {
    return consistsOf(text, each -> each >= ' ' && each <= '~');
  }

  /** For text that every call has, since this costs far less than a pattern or a stream. */
  public static boolean consistsOf(String text, IntPredicate allowed) {
    for (int i = 0; i < text.length(); i++) {
      if (!allowed.test(text.charAt(i))) {
        return false;
      }
    }
    return true;
  }

  /** A stand-in to log for users' exceptions: the same types and frames, but no messages. */
  public static Throwable redacted(Throwable thrown) {
    return redacted(thrown, 8);
  }

  private static Throwable redacted(Throwable thrown, int depth) {
    Throwable cause = thrown.getCause();
    Throwable copy =
        new Throwable(
            thrown.getClass().getName(),
            cause == null || depth == 0 ? null : redacted(cause, depth - 1));
    copy.setStackTrace(thrown.getStackTrace());
    return copy;
  }
}
