package dev.opledger.server;

import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;

@Command(
    name = "serve",
    description = "Serves the Operations service, to inspect and settle a ledger.")
final class ServeCommand implements Callable<Integer> {
  @Mixin InstanceOptions options = new InstanceOptions();

  @Override
  public Integer call() throws InterruptedException {
    new Instance(options, (server, ledger) -> GrpcPort.addReflection(server)).run();
    return ExitCode.OK;
  }
}
