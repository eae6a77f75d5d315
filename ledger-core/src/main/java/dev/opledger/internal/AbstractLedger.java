package dev.opledger.internal;

import dev.opledger.Command;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.internal.call.BlockRun;

/** The base of every real {@link Ledger}. It keeps the engine out of the public API. */
public abstract class AbstractLedger implements Ledger {
  final Engine engine;

  protected AbstractLedger(Engine engine) {
    this.engine = engine;
  }

  @Override
  public Result runOnce(Command command, Block block) {
    engine.requireSupport(command.effect());
    return new BlockRun(block).runCommand(engine.admission(), command);
  }
}
