package dev.opledger.harness.shop;

import com.google.protobuf.ByteString;
import dev.opledger.harness.shop.HttpProtocol.Reply;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.eclipse.jetty.http.HttpFields;
import org.eclipse.jetty.http.HttpHeader;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.GracefulHandler;
import org.eclipse.jetty.util.Callback;
import org.eclipse.jetty.util.component.LifeCycle;

/** Reports a failure as 503, and a call over the rate limit as 429. */
final class HttpMesh extends Mesh {
  private static final Reply RESET = Reply.empty(503);
  private static final Reply OVER_THE_LIMIT = Reply.empty(429);

  private final HttpProtocol http;
  private final ServerSlot shop;
  private final Server server =
      new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
  private final GracefulHandler entrance = new GracefulHandler(new Relaying());

  HttpMesh(HttpProtocol http, ServerSlot shop, long seed) {
    super(seed);
    this.http = http;
    this.shop = shop;
    server.setHandler(entrance);
    LifeCycle.start(server);
  }

  @Override
  int port() {
    return server.getURI().getPort();
  }

  @Override
  void refuseNewCalls() {
    var unused = entrance.shutdown();
  }

  @Override
  boolean hasOpenCalls() {
    return entrance.getCurrentRequestCount() > 0;
  }

  private final class Relaying extends Handler.Abstract {
    @Override
    public boolean handle(Request request, Response response, Callback done) throws IOException {
      ByteString body = ByteString.copyFrom(Content.Source.asByteBuffer(request));
      // A delivery can come after this request has ended.
      HttpFields headers = HttpFields.build(request.getHeaders()).asImmutable();
      var unused =
          relay(
                  () -> http.post(shop, headers, body).exceptionally(broken -> RESET),
                  RESET,
                  OVER_THE_LIMIT)
              .thenAccept(reply -> answer(reply, response, done));
      return true;
    }
  }

  private static void answer(Reply reply, Response response, Callback done) {
    response.setStatus(reply.status());
    response.getHeaders().put(HttpHeader.CONTENT_TYPE, reply.headers().get("Content-Type"));
    response.write(true, reply.body().asReadOnlyByteBuffer(), done);
  }

  @Override
  public void close() {
    LifeCycle.stop(server);
  }
}
