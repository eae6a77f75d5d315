package dev.opledger.server.cli;

import dev.opledger.server.http.HttpProxy;
import dev.opledger.server.options.InstanceOptions;
import dev.opledger.server.proxy.Proxy;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.runtime.Application;
import dev.opledger.server.runtime.GrpcApplication;
import dev.opledger.server.runtime.GrpcPort;
import dev.opledger.server.runtime.Instance;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;

@Command(
    name = "serve",
    description =
        "Serves the Operations service. With --upstream it is also a proxy for that service.")
public final class ServeCommand implements Callable<Integer> {
  @Mixin public InstanceOptions options = new InstanceOptions();
  @Mixin public ProxyOptions proxy = new ProxyOptions();

  @Override
  public Integer call() throws InterruptedException {
    ProxySettings settings = proxy.settings(options);
    new Instance(options, application(settings)).run();
    return ExitCode.OK;
  }

  private Application application(@Nullable ProxySettings settings) {
    if (settings == null) {
      return (GrpcApplication) (server, ledger) -> GrpcPort.addReflection(server);
    }
    boolean embeddedDatabase = options.database.url == null;
    return settings.httpService() == null
        ? new Proxy(settings, embeddedDatabase)
        : new HttpProxy(settings, embeddedDatabase);
  }
}
