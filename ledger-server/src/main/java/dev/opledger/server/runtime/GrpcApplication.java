package dev.opledger.server.runtime;

import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.options.InstanceOptions;
import dev.opledger.server.telemetry.AccessLog;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.util.function.Function;

/** An application whose port speaks gRPC. */
public interface GrpcApplication extends Application {
  /** Adds the services, their interceptor and reflection. Health is added for it. */
  void mount(NettyServerBuilder server, PostgresLedger ledger);

  @Override
  default Function<Health, ServicePort> mount(InstanceOptions options, PostgresLedger ledger) {
    NettyServerBuilder server = options.ports.serviceServer();
    mount(server, ledger);
    if (options.logs.accessLog) {
      server.intercept(new AccessLog());
    }
    return health -> new GrpcPort(server, health, "--listen", options.ports.listen);
  }
}
