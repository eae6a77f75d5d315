package dev.opledger.server.demo;

import java.io.IOException;
import java.nio.file.Path;
import java.sql.SQLException;
import javax.sql.DataSource;

/** The demo's bank, for a test to serve in its own JVM. */
final class DemoBank {
  private DemoBank() {}

  /** Its payout log is in {@code directory}. */
  static BankService create(DataSource pool, DataSource transactional, Path directory)
      throws IOException, SQLException {
    Accounts accounts = new Accounts(pool, transactional);
    accounts.createIfMissing();
    return new BankService(accounts, new PayoutLog(directory));
  }
}
