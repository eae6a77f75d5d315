package dev.opledger.server;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine.TypeConversionException;

/**
 * A database address in JDBC's form or libpq's. Both are taken apart here, because the driver logs
 * a URL that it cannot read, password and all. No error quotes the URL, and {@link #toString()}
 * holds no credentials.
 */
final class DatabaseUrl {
  private static final Pattern FORM =
      Pattern.compile(
          "(?i)(?<jdbc>jdbc:)?postgres(?:ql)?://(?:(?<user>[^:?]*)(?::(?<password>[^?]*))?@)?"
              + "(?<hosts>[^/?@]*)(?:/(?<database>[^/?@]*))?(?:\\?(?<query>.*))?");
  private static final Pattern HOST =
      Pattern.compile("(?:\\[[0-9a-fA-F:.]+]|[\\w.-]+)(?::(?<port>[0-9]{1,5}))?");
  private static final Map<String, String> LIBPQ_NAMES =
      Map.of(
          "application_name", "ApplicationName",
          "channel_binding", "channelBinding",
          "connect_timeout", "connectTimeout",
          "target_session_attrs", "targetServerType");

  private final String hosts;
  private final String database;
  private final Map<String, String> parameters;

  private DatabaseUrl(String hosts, String database, Map<String, String> parameters) {
    this.hosts = hosts;
    this.database = database;
    this.parameters = parameters;
  }

  static DatabaseUrl parse(String text) {
    if (text.isBlank()) {
      throw new TypeConversionException(
          "it is empty; give a URL, or leave it unset for the embedded database");
    }
    Matcher url = FORM.matcher(text.strip());
    if (!url.matches()) {
      throw invalid("it is not a PostgreSQL URL");
    }
    String hosts = url.group("hosts").isEmpty() ? "localhost" : url.group("hosts");
    for (String host : hosts.split(",", -1)) {
      checkHost(host);
    }
    boolean plusIsSpace = url.group("jdbc") != null;
    Map<String, String> parameters = new LinkedHashMap<>();
    for (String name : new String[] {"user", "password"}) {
      if (url.group(name) != null && !url.group(name).isEmpty()) {
        parameters.put(name, decode(url.group(name), false));
      }
    }
    if (url.group("query") != null) {
      readQuery(url.group("query"), plusIsSpace, parameters);
    }
    // A list of hosts names a primary and its standbys, and only the primary is of use.
    parameters.computeIfPresent(
        "targetServerType", (name, type) -> type.replace("read-write", "primary"));
    if (hosts.contains(",")) {
      parameters.putIfAbsent("targetServerType", "primary");
    }
    String database = url.group("database") == null ? "" : url.group("database");
    return new DatabaseUrl(hosts, decode(database, plusIsSpace), parameters);
  }

  /** Hides what looks like a URL's password in a message. */
  static String hidePasswords(String message) {
    return message
        .replaceAll("(://[^:/\\s]*:).*@", "$1***@")
        .replaceAll("(?i)(password=)[^&\\s]*", "$1***");
  }

  /** Returns the URL for the driver, with its credentials. */
  String jdbcUrl() {
    return "jdbc:postgresql://"
        + hosts
        + "/"
        + URLEncoder.encode(database, UTF_8)
        + parameters.entrySet().stream()
            .map(entry -> entry.getKey() + "=" + URLEncoder.encode(entry.getValue(), UTF_8))
            .collect(joining("&", parameters.isEmpty() ? "" : "?", ""));
  }

  @Override
  public String toString() {
    return hosts + "/" + database;
  }

  private static void checkHost(String text) {
    Matcher host = HOST.matcher(text);
    if (!host.matches()) {
      throw invalid("a host or port is malformed");
    }
    int port = host.group("port") == null ? 5432 : Integer.parseInt(host.group("port"));
    if (port < 1 || port > 65_535) {
      throw invalid("a port is out of range");
    }
  }

  private static void readQuery(String query, boolean plusIsSpace, Map<String, String> parameters) {
    for (String pair : query.split("&", -1)) {
      String[] parts = pair.split("=", 2);
      if (!parts[0].matches("[\\w.]*")) {
        throw invalid("a parameter is malformed");
      }
      if (!parts[0].isEmpty()) {
        parameters.put(
            LIBPQ_NAMES.getOrDefault(parts[0], parts[0]),
            parts.length == 1 ? "" : decode(parts[1], plusIsSpace));
      }
    }
  }

  private static String decode(String text, boolean plusIsSpace) {
    try {
      return URLDecoder.decode(plusIsSpace ? text : text.replace("+", "%2B"), UTF_8);
    } catch (IllegalArgumentException quotesTheText) {
      throw invalid("a percent sign is not followed by two hex digits");
    }
  }

  private static TypeConversionException invalid(String problem) {
    return new TypeConversionException(
        problem
            + ". Write postgres://USER@HOST:PORT/DATABASE or jdbc:postgresql://HOST:PORT/DATABASE,"
            + " and percent-encode any punctuation in a password");
  }
}
