package dev.opledger.harness.bench;

import dev.dbos.transact.DBOS;
import dev.dbos.transact.config.DBOSConfig;
import dev.dbos.transact.context.WorkflowOptions;
import dev.dbos.transact.txstep.JdbcStepFactory;
import dev.dbos.transact.workflow.Workflow;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import java.sql.SQLException;
import javax.sql.DataSource;

/**
 * The transfer as a DBOS Transact workflow of one transactional step, whose id is the key. It runs
 * on the calling thread, with no queue. Public because DBOS calls it by reflection. Thread-safe.
 */
public final class DbosTransfers implements AutoCloseable {
  /** DBOS stores arguments and results as JSON, so they are not protobuf messages. */
  public record Receipt(long transferId, long fromBalance) {}

  /** What DBOS makes a proxy of. */
  public interface Transfers {
    Receipt transfer(String from, String to, long amount, String memo) throws SQLException;
  }

  /** The workflow. */
  public static final class OneStep implements Transfers {
    private final JdbcStepFactory steps;
    private final Teller teller;

    private OneStep(JdbcStepFactory steps, Teller teller) {
      this.steps = steps;
      this.teller = teller;
    }

    @Override
    @Workflow
    public Receipt transfer(String from, String to, long amount, String memo) throws SQLException {
      TransferRequest request =
          TransferRequest.newBuilder()
              .setFrom(from)
              .setTo(to)
              .setAmount(amount)
              .setMemo(memo)
              .build();
      return steps.txStep(
          connection -> {
            TransferResponse response = teller.transfer(connection, request);
            return new Receipt(response.getTransferId(), response.getFromBalance());
          },
          "transfer");
    }
  }

  private final DBOS dbos;
  private final Transfers proxy;

  DbosTransfers(DataSource pool, Teller teller) {
    // Only this variable or a Conductor key makes DBOS connect to anything but the database.
    if (System.getenv("DBOS__CLOUD") != null) {
      throw new IllegalStateException("unset DBOS__CLOUD, or DBOS may connect to its cloud");
    }
    // Nothing here waits for a notification, and listening would take one of its connections.
    dbos = new DBOS(DBOSConfig.defaults("bench").withDataSource(pool).withUseListenNotify(false));
    proxy =
        dbos.registerProxy(Transfers.class, new OneStep(new JdbcStepFactory(dbos, pool), teller));
    dbos.launch();
  }

  TransferResponse transfer(TransferRequest request) throws SQLException {
    try (var unused = new WorkflowOptions(Endpoint.HEADER.get()).setContext()) {
      Receipt receipt =
          proxy.transfer(
              request.getFrom(), request.getTo(), request.getAmount(), request.getMemo());
      return TransferResponse.newBuilder()
          .setTransferId(receipt.transferId())
          .setFromBalance(receipt.fromBalance())
          .build();
    }
  }

  @Override
  public void close() {
    dbos.close();
  }
}
