package dev.opledger.server;

import dev.opledger.server.proxy.ProxySettings;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;

@Command(
    name = "serve",
    description =
        "Serves the Operations service. With --upstream it is also a proxy for that service.")
final class ServeCommand implements Callable<Integer> {
  @Mixin InstanceOptions options = new InstanceOptions();
  @Mixin ProxyOptions proxy = new ProxyOptions();

  @Override
  public Integer call() throws InterruptedException {
    ProxySettings settings = proxy.settings(options.ports);
    Application application =
        settings == null
            ? (server, ledger) -> GrpcPort.addReflection(server)
            : new ProxyApplication(settings, options.database.url == null);
    new Instance(options, application).run();
    return ExitCode.OK;
  }
}
