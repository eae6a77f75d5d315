package dev.opledger.server.proxy;

import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.pay;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.CuttableLink;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import io.grpc.Metadata;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Connections on which nothing more will ever come are given up. */
@Tag(Slow.TAG)
class SilentUpstreamTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();
  @AutoClose private final TestUpstream upstream = new TestUpstream().start();

  @Test
  void hopThatAcceptsAndSaysNothingDoesNotKeepTheProxyDown() throws Exception {
    try (ServerSocket mute = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
        CuttableLink hop = new CuttableLink(upstream.port());
        ServerProcess proxy = Calls.proxy(database, "127.0.0.1:" + hop.port()).start()) {
      Channel channel = proxy.channel();
      hop.retarget(mute.getLocalPort());
      hop.cut();
      mute.setSoTimeout(60_000);

      try (Socket unused = mute.accept()) {
        hop.retarget(upstream.port());

        Waiting.until(() -> pay(channel, "k").status().isOk());
        Waiting.until(() -> pay(channel, new Metadata()).status().isOk());
      }
    }
  }

  /** The upstream has gRPC's default limit on pings, and the living stream is quiet for as long. */
  @Test
  void streamEndsWhenItsConnectionIsDeadAndNotWhenItIsOnlyQuiet() throws Exception {
    upstream.behave(call -> {});
    try (CuttableLink dying = new CuttableLink(upstream.port());
        CuttableLink living = new CuttableLink(upstream.port());
        ServerProcess first = Calls.proxy(database, "127.0.0.1:" + living.port()).start();
        ServerProcess second = Calls.proxy(database, "127.0.0.1:" + dying.port()).start()) {
      var quiet = Exchange.send(first.channel(), PAY, new Metadata(), ORDER);
      Waiting.until(() -> upstream.calls().size() == 1);
      var dead = Exchange.send(second.channel(), PAY, new Metadata(), ORDER);
      Waiting.until(() -> upstream.calls().size() == 2);
      // After a GOAWAY no health check keeps the old connections busy.
      upstream.stopAccepting();

      dying.silence();

      Waiting.until(dead::isDone);
      assertThat(dead.join().verdict()).isEqualTo("UNAVAILABLE");
      upstream.calls().get(0).echo();
      assertThat(quiet.join().message()).isEqualTo(ORDER);
    }
  }
}
