package dev.opledger.spring.autoconfigure;

import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.internal.Durations;
import dev.opledger.spring.internal.transaction.Routes;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.context.properties.bind.Name;
import org.springframework.util.unit.DataSize;

/**
 * The {@code opledger.*} properties.
 *
 * @param caller Who the caller is: single, mtls or header:NAME. A CallerResolver or
 *     HttpCallerResolver bean comes first. The default is Spring Security's authenticated name.
 * @param service Name to which the keys of HTTP requests belong. The default is
 *     spring.application.name. Under a new name a retry would run again.
 * @param maxRequestBytes Largest body of a keyed HTTP request that is read into memory.
 * @param dataSource Bean name of the data source, where there are several and none is primary.
 * @param transactionManager Bean name of that data source's transaction manager, where there are
 *     several and none is primary.
 * @param db Database URL, with credentials, for the ledger's own connections. The default is to
 *     connect as the data source does.
 * @param schema Schema of the ledger's tables.
 * @param schemaMode Whether to create and upgrade the tables, or only check them.
 * @param lease How long a silent instance keeps its attempts.
 * @param timeout How long an attempt may run, counted from its claim.
 * @param duplicateWait How long a duplicate waits for a running call's outcome.
 * @param retention How long a finished operation is kept. A retry after that runs again.
 * @param dbTimeout How long a call waits for each of the ledger's own database steps.
 * @param maxStoredResponseBytes Largest response that is stored.
 * @param maxStoredMetadataBytes Most headers, trailers and status text stored for one answer.
 * @param maxCalls How many keyed calls may be running or waiting.
 * @param maxBufferedBytes How many request bytes those calls may hold.
 * @param pauseAfter How many attempts of a method may end unknown in a row before it is paused. 0
 *     turns pauses off.
 * @param adminListen HOST:PORT on which to serve Operations. It is off by default.
 * @param adminTokenFile File of operators' bearer tokens, with NAME TOKEN or NAME TOKEN read-only
 *     on each line. It is read at the start.
 * @param adminSslBundle SSL bundle for the Operations port. If it has a trust store, operators need
 *     a client certificate.
 */
@ConfigurationProperties(prefix = "opledger", ignoreUnknownFields = false)
record LedgerProperties(
    @Nullable String caller,
    @Nullable String service,
    @DefaultValue("4MB") DataSize maxRequestBytes,
    @Nullable String dataSource,
    @Nullable String transactionManager,
    @Nullable String db,
    @DefaultValue("opledger") String schema,
    @DefaultValue("migrate") SchemaMode schemaMode,
    @DefaultValue("10s") String lease,
    @DefaultValue("60s") String timeout,
    @Name("wait") @DefaultValue("5s") String duplicateWait,
    @DefaultValue("24h") String retention,
    @DefaultValue("5s") String dbTimeout,
    @DefaultValue("4MB") DataSize maxStoredResponseBytes,
    @DefaultValue("8KB") DataSize maxStoredMetadataBytes,
    @DefaultValue("1024") int maxCalls,
    @DefaultValue("32MB") DataSize maxBufferedBytes,
    @DefaultValue("10") int pauseAfter,
    @Nullable String adminListen,
    @Nullable String adminTokenFile,
    @Nullable String adminSslBundle) {

  enum SchemaMode {
    MIGRATE,
    CHECK
  }

  PostgresLedger.Builder newBuilder(DataSource pool) {
    if (Routes.current(pool) == null) {
      throw new IllegalStateException(
          "opledger checks the DataSource at the start, when there is no tenant, and it has no route then. Give the routing data source a default target.");
    }
    return (db == null
            ? PostgresLedger.builder(new UnpooledConnections(pool))
            : PostgresLedger.builder(DatabaseUrl.parse(db).jdbcUrl()))
        .transactions(pool)
        .schema(schema)
        .migrate(schemaMode == SchemaMode.MIGRATE)
        .lease(Durations.parse("opledger.lease", lease))
        .timeout(Durations.parse("opledger.timeout", timeout))
        .duplicateWait(Durations.parse("opledger.wait", duplicateWait))
        .retention(Durations.parse("opledger.retention", retention))
        .databaseTimeout(Durations.parse("opledger.db-timeout", dbTimeout))
        .maxStoredResponseBytes(Math.toIntExact(maxStoredResponseBytes.toBytes()))
        .maxStoredMetadataBytes(Math.toIntExact(maxStoredMetadataBytes.toBytes()))
        .maxCalls(maxCalls)
        .pauseAfter(pauseAfter)
        .maxBufferedBytes(maxBufferedBytes.toBytes());
  }

  /** Leaves out the URL, which can hold a password. */
  @Override
  public String toString() {
    return "opledger properties";
  }
}
