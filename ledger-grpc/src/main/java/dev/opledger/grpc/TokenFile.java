package dev.opledger.grpc;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toSet;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Reads a file of operators' bearer tokens, for {@link OperatorAccess}. Each line is {@code TOKEN},
 * {@code NAME TOKEN} or {@code NAME TOKEN read-only}, and {@code #} starts a comment line.
 */
public final class TokenFile {
  private static final Logger log = LoggerFactory.getLogger(TokenFile.class);
  private static final Pattern READ_ONLY = Pattern.compile("(?i)read[-_]?only");

  // The name is tried first, so the first two words mean the same with or without a third.
  private static final Pattern LINE =
      Pattern.compile("(?:(\\S+)\\s+)?([!-~]+)(\\s+(?i:read-only))?");

  /** One line of the file. Its {@code toString} leaves out the secret. */
  public record Token(String name, String secret, boolean readOnly) {
    @Override
    public String toString() {
      return name;
    }
  }

  private TokenFile() {}

  /**
   * Returns at least one token. A token with no name is named {@code admin}.
   *
   * @param source what messages call the file. None of them quotes its content
   * @throws IllegalArgumentException if there is no token, or a line is malformed or repeats one
   */
  public static List<Token> parse(String source, byte[] content) {
    List<String> lines;
    try {
      lines = UTF_8.newDecoder().decode(ByteBuffer.wrap(content)).toString().lines().toList();
    } catch (CharacterCodingException e) {
      throw new IllegalArgumentException(source + " is not UTF-8 text", e);
    }
    Map<String, Token> bySecret = new LinkedHashMap<>();
    for (int i = 0; i < lines.size(); i++) {
      String text = plain(lines.get(i));
      if (text.isEmpty() || text.startsWith("#")) {
        continue;
      }
      String where = "Line " + (i + 1) + " of " + source;
      Token token = token(where, text);
      if (bySecret.put(token.secret(), token) != null) {
        throw new IllegalArgumentException(
            where + " repeats a token, which would then have two names");
      }
    }
    if (bySecret.isEmpty()) {
      throw new IllegalArgumentException(source + " holds no token");
    }
    return List.copyOf(bySecret.values());
  }

  /**
   * Returns those of the tokens that a line of the content still gives, whatever its other lines
   * are. Use it when {@link #parse} refuses a replacement, so that taking a token out of the file
   * always revokes it.
   */
  public static List<Token> stillIn(List<Token> tokens, byte[] content) {
    Set<Token> given =
        new String(content, UTF_8)
            .lines()
            .map(TokenFile::plain)
            .filter(text -> !text.startsWith("#"))
            .map(LINE::matcher)
            .filter(Matcher::matches)
            .map(TokenFile::tokenOf)
            .collect(toSet());
    return tokens.stream().filter(given::contains).toList();
  }

  private static String plain(String line) {
    return line.replace("\uFEFF", "").strip();
  }

  private static Token tokenOf(Matcher line) {
    return new Token(
        line.group(1) == null ? "admin" : line.group(1), line.group(2), line.group(3) != null);
  }

  private static Token token(String where, String text) {
    Matcher line = LINE.matcher(text);
    if (!line.matches()) {
      throw new IllegalArgumentException(
          where + " is not TOKEN or NAME TOKEN or NAME TOKEN read-only, with an ASCII token");
    }
    Token token = tokenOf(line);
    // Otherwise "TOKEN read-only", however it is spelt, would give every right to whoever sends
    // that word.
    if (READ_ONLY.matcher(token.secret()).matches()) {
      throw new IllegalArgumentException(where + " needs both a name and a token before read-only");
    }
    if (!token.readOnly() && READ_ONLY.matcher(token.name()).matches()) {
      log.warn("{} is named read-only but has every right; write NAME TOKEN read-only", where);
    }
    return token;
  }
}
