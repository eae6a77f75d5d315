package dev.opledger.it.shop;

import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import javax.sql.DataSource;

/** What outlasts the shop's processes: the database, the relay in front of it and the provider. */
final class Site implements AutoCloseable {
  static final String BY_KEY = " key_hash = sha256(convert_to(?, 'UTF8'))";

  final Provider provider = new Provider();

  private final TestDatabase database = TestDatabase.create();
  final Relay relay = Relay.to(database.port());

  private final DataSource observer = database.pool(1);
  private final List<ShopProcess> runs = new ArrayList<>();
  private final Path jar;

  Site(Path jar) throws IOException {
    this.jar = jar;
  }

  /** Starts the shop. Its output goes to a folder beside its jar. */
  void startShop() throws IOException {
    Path folder = Files.createDirectories(jar.resolveSibling("sweep"));
    Path log = folder.resolve("shop-" + (runs.size() + 1) + ".log");
    // The role is named as the ledger's schema is, which would otherwise become Flyway's default.
    String url = database.atPort(relay.port()).url() + "&currentSchema=public";
    runs.add(new ShopProcess(jar, log, url, provider.url()));
  }

  ShopProcess shop() {
    return runs.get(runs.size() - 1);
  }

  /** A key's orders, each as its id and its charge's id. */
  List<String> orders(String key) {
    return query("SELECT id || ' ' || charge_id FROM purchase WHERE card = ?", key);
  }

  /** The order of each receipt that any process has sent. */
  List<String> receipts() {
    Pattern sent = Pattern.compile("Sent the receipt for order (\\d+)\\.");
    return runs.stream()
        .flatMap(run -> sent.matcher(run.output()).results())
        .map(line -> line.group(1))
        .toList();
  }

  /** Waits until neither a key's operation nor its step is running. */
  void awaitRest(String key) {
    Waiting.until(
        () ->
            !query("SELECT state FROM opledger.operation WHERE" + BY_KEY, key)
                .contains("IN_PROGRESS"));
  }

  /** Returns a statement's first column. */
  List<String> query(String sql, String... parameters) {
    return Unchecked.get(
        () -> {
          try (Connection connection = observer.getConnection();
              PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < parameters.length; i++) {
              statement.setString(i + 1, parameters[i]);
            }
            List<String> column = new ArrayList<>();
            for (ResultSet rows = statement.executeQuery(); rows.next(); ) {
              column.add(rows.getString(1));
            }
            return column;
          }
        });
  }

  @Override
  public void close() {
    runs.forEach(ShopProcess::close);
    relay.close();
    provider.close();
    database.close();
  }
}
