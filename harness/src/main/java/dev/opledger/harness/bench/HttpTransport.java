package dev.opledger.harness.bench;

import dev.opledger.demo.v1.TransferRequest;
import java.util.function.Consumer;
import org.eclipse.jetty.client.BytesRequestContent;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.Result;
import org.eclipse.jetty.client.RetainingResponseListener;
import org.eclipse.jetty.util.component.LifeCycle;

/** Each client keeps an HTTP/1.1 connection open. It sends only transfers. */
final class HttpTransport implements Transport {
  private final HttpClient client = new HttpClient();
  private final int port;

  HttpTransport(int port) {
    this.port = port;
    client.setMaxConnectionsPerDestination(Load.CLIENTS);
    LifeCycle.start(client);
    client.getContentDecoderFactories().clear();
  }

  @Override
  public <Q, R> void send(Call<Q, R> call, Consumer<R> answered, Consumer<String> failed) {
    byte[] body = TransferJson.write((TransferRequest) call.request());
    client
        .newRequest("127.0.0.1", port)
        .method("POST")
        .path(TransferJson.PATH)
        .headers(headers -> headers.put(Call.KEY_HEADER.name(), call.key()))
        .body(new BytesRequestContent(TransferJson.MEDIA_TYPE, body))
        .send(
            new RetainingResponseListener() {
              @Override
              public void onComplete(Result result) {
                if (result.isFailed() || result.getResponse().getStatus() != 200) {
                  failed.accept(result.toString());
                  return;
                }
                @SuppressWarnings("unchecked") // Its request was a transfer's.
                R answer = (R) TransferJson.readResponse(getContent());
                answered.accept(answer);
              }
            });
  }

  @Override
  public void close() {
    LifeCycle.stop(client);
  }
}
