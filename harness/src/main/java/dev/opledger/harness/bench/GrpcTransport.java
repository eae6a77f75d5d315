package dev.opledger.harness.bench;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** All clients share one connection. */
final class GrpcTransport implements Transport {
  private final ManagedChannel channel;

  GrpcTransport(int port) {
    channel =
        Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
            .directExecutor()
            .disableRetry()
            .build();
  }

  @Override
  public <Q, R> void send(Call<Q, R> call, Consumer<R> answered, Consumer<String> failed) {
    Metadata headers = new Metadata();
    headers.put(Call.KEY_HEADER, call.key());
    ClientCall<Q, R> rpc = channel.newCall(call.method(), CallOptions.DEFAULT);
    rpc.start(
        new ClientCall.Listener<>() {
          private @Nullable R answer;

          @Override
          public void onMessage(R message) {
            answer = message;
          }

          @Override
          public void onClose(Status status, Metadata trailers) {
            if (status.isOk() && answer != null) {
              answered.accept(answer);
            } else {
              failed.accept(status.toString());
            }
          }
        },
        headers);
    rpc.request(2);
    rpc.sendMessage(call.request());
    rpc.halfClose();
  }

  @Override
  public void close() {
    channel.shutdownNow();
  }
}
