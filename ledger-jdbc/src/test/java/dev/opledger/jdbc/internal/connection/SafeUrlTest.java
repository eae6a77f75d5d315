package dev.opledger.jdbc.internal.connection;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.LedgerException;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.jdbc.PostgresLedger;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A URL is never less safe here than in psql. The server speaks TLS, and trusts one role. */
@Tag(Slow.TAG)
class SafeUrlTest {
  @TempDir private static Path directory;
  @AutoClose private static TestCluster cluster;
  private static TestDatabase database;
  private static Path ownCa;
  private static Path otherCa;

  @BeforeAll
  static void startTlsServer() throws Exception {
    cluster = TestCluster.create();
    database = cluster.createDatabase();
    TestCertificate own = TestCertificate.create(directory, "own", "CN=own", "ip:127.0.0.1");
    ownCa = own.certificate();
    otherCa = TestCertificate.create(directory, "other").certificate();
    Path data = Path.of(database.queryString("SHOW data_directory"));
    Files.writeString(
        data.resolve("pg_hba.conf"),
        "host all trusted 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n");
    database.execute("CREATE ROLE trusted LOGIN SUPERUSER");
    cluster.serveTls(own);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "sslmode=require",
        "sslmode=require&sslrootcert=OWN_CA",
        "sslmode=verify-full&sslrootcert=OWN_CA&ssl_min_protocol_version=TLSv1.2&sslsni=1",
        "sslmode=require&channel_binding=require&require_auth=scram-sha-256&gssencmode=prefer",
        "sslmode=require&sslrootcert=&require_auth=&sslcrl=&sslcertmode=allow",
        "sslmode=disable&requiressl=1",
        "sslmode=disable&ssl=true",
        "ssl=true",
        "ssl=true&sslrootcert=OWN_CA",
        "user=trusted&require_auth=none&keepalives=1&pgbouncer=true&useSSL=false&gssdelegation=0"
      })
  void safeUrlConnectsOverTls(String query) {
    try (PostgresLedger ledger = start(libpq(query + "&application_name=safe"))) {
      assertThat(ledger.isHealthy()).isTrue();
      assertThat(
              database.queryString(
                  "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
                      + " WHERE application_name = 'safe'"))
          .isEqualTo("t");
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "sslmode=require&sslrootcert=OTHER_CA|SSL error",
        "sslmode=REQUIRE&sslrootcert=OTHER_CA|SSL error",
        "requiressl=1&sslrootcert=OTHER_CA|SSL error",
        "ssl=true&sslrootcert=OTHER_CA|SSL error",
        "sslrootcert=system|SSL error",
        "user=trusted&require_auth=scram-sha-256|requireAuth",
        "require_auth=!scram-sha-256|requireAuth",
        "user=trusted&sslmode=require&channel_binding=require|Channel binding",
        "gssencmode=require|GSS"
      })
  void serverThatFallsShortIsRefusedInEitherForm(String query, String cause) {
    assertThatThrownBy(() -> start(libpq(query)).close())
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining(cause);
    assertThatThrownBy(() -> PostgresLedger.builder(jdbc(query)).start().close())
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining(cause);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "sslmdoe=verify-full|sslmdoe",
        "slsmode=verify-full|slsmode",
        "SSLMODE=verify-full|SSLMODE",
        "sslMode=verify-full|sslMode",
        "ssl_mode=verify-full|ssl_mode",
        "ssl-mode=VERIFY_IDENTITY|ssl-mode",
        "sslmode=require&sslrootcrt=hunter2|sslrootcrt",
        "useSSL=true|useSSL",
        "requre_auth=scram-sha-256|requre_auth",
        "slrootcert=hunter2|slrootcert",
        "socketFactory=a.Plugin&useSSL=true|useSSL",
        "oauth_audience=hunter2|oauth_audience",
        "tls=true|tls",
        "requireauth=scram-sha-256|requireauth",
        "require_ath=scram-sha-256|require_ath",
        "chanel_binding=require|chanel_binding",
        "gssencmod=require|gssencmod",
        "application_name=a?sslmode=verify-full|sslmode",
        "sslmode=verify-full&sslcrl=hunter2|sslcrl",
        "sslmode=verify-full&sslcrldir=hunter2|sslcrldir",
        "ssl_min_protocol_version=TLSv1.3|ssl_min_protocol_version",
        "min_protocol_version=3.2|min_protocol_version",
        "sslcertmode=require|sslcertmode",
        "sslcertmode=disable|sslcertmode",
        "sslsni=0|sslsni",
        "sslnegotiation=direct|sslnegotiation",
        "hostaddr=127.0.0.1|hostaddr",
        "requirepeer=postgres|requirepeer",
        "scram_server_key=hunter2|scram_server_key",
        "oauth_client_secret=hunter2|oauth_client_secret",
        "sslmode=require&sslrootcert=system|sslrootcert=system",
        "sslrootcert=system&sslcert=hunter2|sslcert"
      })
  void whatCannotBeHonouredIsRefusedByNameInEitherForm(String query, String name) {
    assertThatThrownBy(() -> DatabaseUrl.parse(libpq(query)))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining(name)
        .hasMessageNotContaining("hunter2");
    assertThatThrownBy(() -> PostgresLedger.builder(jdbc(query)).start().close())
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining(name)
        .hasMessageNotContaining("hunter2");
  }

  @Test
  void serviceFileIsRefusedSinceItsSettingsWouldGoUnchecked() {
    assertThatThrownBy(() -> DatabaseUrl.parse(libpq("service=pay")))
        .hasMessageContaining("service");
  }

  @Test
  void systemMeansTheJdksAuthoritiesAndTheHostsName() throws Exception {
    SSLContext before = SSLContext.getDefault();
    SSLContext.setDefault(trusting(ownCa));
    try {
      start(libpq("sslrootcert=system")).close();
      start(libpq("sslmode=verify-full&sslrootcert=system")).close();

      String byAnotherName = libpq("sslrootcert=system").replace("127.0.0.1", "localhost");
      assertThatThrownBy(() -> start(byAnotherName).close())
          .hasMessageContaining("localhost could not be verified");
    } finally {
      SSLContext.setDefault(before);
    }
  }

  private static PostgresLedger start(String libpqUrl) {
    return PostgresLedger.builder(DatabaseUrl.parse(libpqUrl).jdbcUrl()).start();
  }

  private static String libpq(String query) {
    return jdbc(query).replace("jdbc:postgresql:", "postgres:");
  }

  private static String jdbc(String query) {
    return database.url()
        + "&"
        + query.replace("OWN_CA", ownCa.toString()).replace("OTHER_CA", otherCa.toString());
  }

  private static SSLContext trusting(Path authority) throws Exception {
    KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
    store.load(null, null);
    try (InputStream in = Files.newInputStream(authority)) {
      store.setCertificateEntry(
          "ca", CertificateFactory.getInstance("X.509").generateCertificate(in));
    }
    TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
    trust.init(store);
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(null, trust.getTrustManagers(), null);
    return context;
  }
}
