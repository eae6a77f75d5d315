package dev.opledger.server.tls;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.Unchecked;
import dev.opledger.server.proxy.Calls;
import io.grpc.Grpc;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCredentials;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.TlsServerCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.util.AdvancedTlsX509KeyManager;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import javax.net.ssl.SSLSession;

/** An upstream with mutual TLS. It answers with the names on its connection: "CLIENT to SERVER". */
final class NamingUpstream implements AutoCloseable {
  private final AdvancedTlsX509KeyManager keys = new AdvancedTlsX509KeyManager();
  private final Server server;

  NamingUpstream(Issued own, Issued clients) throws IOException {
    show(own);
    ServerCredentials credentials =
        TlsServerCredentials.newBuilder()
            .keyManager(keys)
            .trustManager(clients.certificate().toFile())
            .clientAuth(TlsServerCredentials.ClientAuth.REQUIRE)
            .build();
    server =
        NettyServerBuilder.forAddress(
                new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), credentials)
            .addService(
                ServerServiceDefinition.builder("shop.Till")
                    .addMethod(Calls.method("shop.Till/Pay"), NamingUpstream::answer)
                    .addMethod(Calls.method("shop.Till/Refund"), NamingUpstream::answer)
                    .build())
            .build()
            .start();
  }

  /** Changes the certificate that new connections are shown. */
  void show(Issued own) {
    Unchecked.run(
        () -> keys.updateIdentityCredentials(own.certificate().toFile(), own.key().toFile()));
  }

  String address() {
    return "127.0.0.1:" + server.getPort();
  }

  private static ServerCall.Listener<byte[]> answer(
      ServerCall<byte[], byte[]> call, Metadata headers) {
    SSLSession tls = call.getAttributes().get(Grpc.TRANSPORT_ATTR_SSL_SESSION);
    String names = Unchecked.get(tls::getPeerPrincipal) + " to " + tls.getLocalPrincipal();
    call.request(1);
    return new ServerCall.Listener<>() {
      @Override
      public void onHalfClose() {
        call.sendHeaders(new Metadata());
        call.sendMessage(names.replace("CN=", "").getBytes(UTF_8));
        call.close(Status.OK, new Metadata());
      }
    };
  }

  @Override
  public void close() {
    server.shutdownNow();
  }
}
