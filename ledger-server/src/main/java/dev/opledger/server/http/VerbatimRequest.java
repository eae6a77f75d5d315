package dev.opledger.server.http;

import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.server.startup.HostPort;
import java.net.URI;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.transport.HttpConversation;
import org.eclipse.jetty.client.transport.HttpRequest;
import org.jspecify.annotations.Nullable;

/** A request whose target is as the client wrote it. Jetty's own would parse it as a URI first. */
final class VerbatimRequest extends HttpRequest {
  private final RequestHead head;

  VerbatimRequest(HttpClient client, HostPort upstream, boolean tls, RequestHead head) {
    super(
        client, new HttpConversation(), URI.create(tls ? "https://upstream/" : "http://upstream/"));
    // A URI cannot have a host with an underscore, as containers often do.
    host(upstream.host());
    port(upstream.port());
    this.head = head;
  }

  @Override
  public String getPath() {
    return head.path();
  }

  @Override
  public @Nullable String getQuery() {
    return head.query().isEmpty() ? null : head.query();
  }
}
