package dev.opledger.jdbc.internal.connection;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.postgresql.PGProperty;
import org.postgresql.ssl.DefaultJavaSSLFactory;

/**
 * Turns a URL's parameters into the driver's, so that a connection is never less safe than libpq
 * would make it. The driver ignores what it does not know. So a parameter that bears on safety is
 * translated or refused by name, and so is anything that looks like one. No message quotes a value.
 */
public final class UrlParameters {
  private static final String MODE = "sslmode";
  private static final String AUTHORITIES = "sslrootcert";

  /** libpq's names for what the driver also does. */
  private static final Map<String, String> DRIVER_NAMES =
      Map.of(
          "application_name", "ApplicationName",
          "channel_binding", "channelBinding",
          "connect_timeout", "connectTimeout",
          "gssencmode", "gssEncMode",
          "krbsrvname", "kerberosServerName",
          "require_auth", "requireAuth",
          "sslnegotiation", "sslNegotiation",
          "target_session_attrs", "targetServerType");

  /** What the driver cannot do, each with the values that ask no more than it does anyway. */
  private static final Map<String, List<String>> UNSUPPORTED =
      Map.ofEntries(
          Map.entry("hostaddr", List.of()),
          Map.entry("min_protocol_version", List.of("3.0")),
          Map.entry("oauth_client_id", List.of()),
          Map.entry("oauth_client_secret", List.of()),
          Map.entry("oauth_issuer", List.of()),
          Map.entry("oauth_scope", List.of()),
          Map.entry("requirepeer", List.of()),
          Map.entry("scram_client_key", List.of()),
          Map.entry("scram_server_key", List.of()),
          Map.entry("ssl_min_protocol_version", List.of("TLSv1", "TLSv1.1", "TLSv1.2")),
          Map.entry("sslcertmode", List.of("allow")),
          Map.entry("sslcrl", List.of()),
          Map.entry("sslcrldir", List.of()),
          Map.entry("sslsni", List.of("1")));

  /** libpq's TLS and GSS parameters without which a connection is no less safe. */
  private static final Set<String> HARMLESS =
      Set.of(
          "ssl_max_protocol_version",
          "max_protocol_version",
          "gssdelegation",
          "sslcompression",
          "sslkeylogfile");

  /** What the driver reads though it does not list them. */
  private static final Set<String> ADDRESS = Set.of("host", "port", "dbname");

  /**
   * An unknown parameter asks for safety if its name has one of these words, or its value is one.
   */
  private static final Pattern SAFETY_NAME =
      Pattern.compile("(?i)ssl|tls|gss|require|binding|oauth|_auth|rootcert|scram");

  private static final Pattern SAFETY_VALUE = Pattern.compile("(?i)require|verify-(ca|full)");

  /** The variables from which libpq takes a safety parameter that the URL leaves out. */
  private static final Map<String, String> VARIABLES =
      Map.ofEntries(
          Map.entry("PGCHANNELBINDING", "channel_binding"),
          Map.entry("PGGSSENCMODE", "gssencmode"),
          Map.entry("PGHOSTADDR", "hostaddr"),
          Map.entry("PGMINPROTOCOLVERSION", "min_protocol_version"),
          Map.entry("PGREQUIREAUTH", "require_auth"),
          Map.entry("PGREQUIRESSL", "requiressl"),
          Map.entry("PGSERVICE", "service"),
          Map.entry("PGSSLCERTMODE", "sslcertmode"),
          Map.entry("PGSSLCRL", "sslcrl"),
          Map.entry("PGSSLCRLDIR", "sslcrldir"),
          Map.entry("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
          Map.entry("PGSSLMODE", MODE),
          Map.entry("PGSSLROOTCERT", AUTHORITIES),
          Map.entry("PGSSLSNI", "sslsni"));

  private static final Pattern RUN_TOGETHER =
      Pattern.compile("(?i)[?;,\\s](ssl[a-z_]*|require_?auth|channel_?binding|gssencmode)=");
  private static final Set<String> WEAK_MODES = Set.of("", "disable", "allow", "prefer");

  private final Map<String, String> values = new LinkedHashMap<>();
  private final Map<String, String> variableOf = new LinkedHashMap<>();
  private final List<String> warnings = new ArrayList<>();

  private UrlParameters() {}

  /** Those of a JDBC URL. Throws {@link IllegalArgumentException} for one that is refused. */
  public static UrlParameters ofJdbc(Map<String, String> given) {
    UrlParameters parameters = new UrlParameters();
    parameters.translate(given);
    parameters.settleTls();
    return parameters;
  }

  /** Those of a libpq URL, with what psql would add from its environment and home directory. */
  public static UrlParameters ofLibpq(Map<String, String> given, Map<String, String> environment) {
    UrlParameters parameters = new UrlParameters();
    Map<String, String> all = new LinkedHashMap<>(given);
    VARIABLES.forEach(
        (variable, name) -> {
          String value = environment.getOrDefault(variable, "");
          boolean inUrl =
              given.containsKey(name) || given.containsKey(DRIVER_NAMES.getOrDefault(name, name));
          if (!value.isEmpty() && !inUrl) {
            all.put(name, value);
            parameters.variableOf.put(name, variable);
          }
        });
    if (all.containsKey("service")) {
      throw parameters.refusal("service", "is not supported; put its settings in the URL");
    }
    // To psql this is sslmode=require. The driver would also want a file of authorities.
    if ("true".equals(all.get("ssl")) && !"system".equals(all.get(AUTHORITIES))) {
      all.remove("ssl");
      all.put("requiressl", "1");
    }
    parameters.translate(all);
    parameters.addDefaultFiles(
        Path.of(environment.getOrDefault("HOME", System.getProperty("user.home")), ".postgresql"));
    parameters.settleTls();
    return parameters;
  }

  /** For the driver. Unknown ones stay, since a socket factory or a plugin may read them. */
  public Map<String, String> values() {
    return values;
  }

  /** A sentence for each parameter that has no effect. */
  public List<String> warnings() {
    return warnings;
  }

  private void translate(Map<String, String> given) {
    given.forEach(this::add);
    if ("1".equals(given.get("requiressl")) && WEAK_MODES.contains(mode())) {
      values.put(MODE, "require");
    }
  }

  private void add(String name, String value) {
    Matcher another = RUN_TOGETHER.matcher(value);
    if (!name.endsWith("password") && another.find()) {
      throw refusal(another.group(1), "is inside the value of " + name + "; put & before it");
    }
    List<String> met = UNSUPPORTED.get(name);
    String driverName = DRIVER_NAMES.get(name);
    if (met != null) {
      if (!value.isEmpty() && met.stream().noneMatch(value::equalsIgnoreCase)) {
        String but = met.isEmpty() ? "" : ", except as " + String.join(" or ", met);
        throw refusal(name, "is not supported by the JDBC driver" + but);
      }
    } else if (driverName != null) {
      addTranslated(name, driverName, value);
    } else if (name.equals("load_balance_hosts")) {
      values.put("loadBalanceHosts", Boolean.toString(value.equals("random")));
    } else if (!name.equals("requiressl") && !(name.equals(AUTHORITIES) && value.isEmpty())) {
      if (PGProperty.forName(name) == null && !ADDRESS.contains(name)) {
        noteUnknown(name, value);
      }
      values.put(name, value);
    }
  }

  private void addTranslated(String name, String driverName, String value) {
    // libpq prefers GSS only if it has a ticket; the driver would try it without one.
    if (value.isEmpty() || (name.equals("gssencmode") && value.equals("prefer"))) {
      return;
    }
    if (PGProperty.forName(driverName) == null) {
      throw refusal(name, "needs a newer JDBC driver");
    }
    values.put(driverName, name.equals("target_session_attrs") ? primary(value) : value);
  }

  private static String primary(String sessionKind) {
    return sessionKind.equals("read-write") ? "primary" : sessionKind;
  }

  private void noteUnknown(String name, String value) {
    boolean asksForSafety =
        SAFETY_NAME.matcher(name).find() || SAFETY_VALUE.matcher(value).matches();
    if (asksForSafety && !HARMLESS.contains(name) && !value.equalsIgnoreCase("false")) {
      throw refusal(
          name,
          "is not known; ask for safety with sslmode, sslrootcert, require_auth, channel_binding or gssencmode");
    }
    // What has no value may be the tail of a password with an & in it.
    warnings.add(
        (value.isEmpty() ? "A parameter with no value" : "The parameter " + name)
            + " in the database URL is not one that the JDBC driver reads");
  }

  private void addDefaultFiles(Path directory) {
    if (WEAK_MODES.contains(mode())) {
      return;
    }
    Path authorities = directory.resolve("root.crt");
    if (Files.exists(authorities)) {
      values.putIfAbsent(AUTHORITIES, authorities.toString());
    }
    Path revoked = directory.resolve("root.crl");
    if (Files.exists(revoked) && values.containsKey(AUTHORITIES)) {
      throw new IllegalArgumentException(
          "psql would check the revocation list " + revoked + ", and the JDBC driver cannot");
    }
  }

  private void settleTls() {
    String authorities = values.get(AUTHORITIES);
    if ("system".equals(authorities)) {
      trustTheJdksAuthorities();
    } else if (authorities != null && mode().equals("require") && new File(authorities).exists()) {
      values.put(MODE, "verify-ca");
    } else if (authorities != null && !mode().startsWith("verify-")) {
      warnings.add(
          "The database's certificate is not checked: "
              + (mode().equals("require")
                  ? "the file that sslrootcert names does not exist"
                  : "sslrootcert needs sslmode=verify-full"));
    }
    if ("direct".equals(values.get("sslNegotiation")) && WEAK_MODES.contains(mode())) {
      throw refusal("sslnegotiation", "is direct, which needs sslmode=require or stronger");
    }
  }

  private void trustTheJdksAuthorities() {
    if (!mode().isEmpty() && !mode().equals("verify-full")) {
      throw refusal(MODE, "must be verify-full with sslrootcert=system");
    }
    for (String name : List.of("sslcert", "sslkey", "sslfactory")) {
      if (values.containsKey(name)) {
        throw refusal(name, "does not work with sslrootcert=system; name a file of authorities");
      }
    }
    values.remove(AUTHORITIES);
    values.put(MODE, "verify-full");
    values.put("sslfactory", DefaultJavaSSLFactory.class.getName());
  }

  /** Empty if none was asked for. To the driver, {@code ssl} alone means {@code verify-full}. */
  private String mode() {
    boolean ssl = values.getOrDefault("ssl", "false").matches("(?i)|true");
    return values.getOrDefault(MODE, ssl ? "verify-full" : "").toLowerCase(Locale.ROOT);
  }

  private IllegalArgumentException refusal(String name, String problem) {
    String variable = variableOf.get(name);
    return new IllegalArgumentException(
        variable == null
            ? "the database URL's parameter " + name + " " + problem
            : name + ", which the variable " + variable + " sets, " + problem);
  }
}
