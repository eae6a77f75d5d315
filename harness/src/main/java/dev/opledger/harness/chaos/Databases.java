package dev.opledger.harness.chaos;

import dev.opledger.fixtures.TestDatabase;
import java.util.List;

/** The servers that hold the ledger. One thread injects faults; any may ask for the primary. */
sealed interface Databases extends AutoCloseable permits ReplicatedServers, CitusServers {
  /** The database that instances connect to. */
  TestDatabase primary();

  /** That database on each worker of Citus. */
  List<TestDatabase> workers();

  /** The two ports of an instance's URL, in order. */
  List<Integer> ports();

  /** Stops the primary, and starts it again. */
  void shutDown(boolean immediately, long downMillis) throws InterruptedException;

  @Override
  void close();
}
