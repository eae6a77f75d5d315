package dev.opledger.server.runtime;

import com.google.protobuf.BytesValue;
import com.google.protobuf.Int32Value;
import dev.opledger.fixtures.Exchange;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.concurrent.CompletableFuture;

/** A call to a {@link BulkUpstream} that does not read its response until it is told to. */
final class UnreadCall extends ClientCall.Listener<BytesValue> {
  final ClientCall<Int32Value, BytesValue> call;
  final CompletableFuture<Boolean> begun = new CompletableFuture<>();
  final CompletableFuture<String> verdict = new CompletableFuture<>();

  UnreadCall(
      Channel channel,
      MethodDescriptor<Int32Value, BytesValue> method,
      Metadata headers,
      int bytes) {
    call = channel.newCall(method, CallOptions.DEFAULT);
    call.start(this, headers);
    call.sendMessage(Int32Value.of(bytes));
    call.halfClose();
  }

  @Override
  public void onHeaders(Metadata headers) {
    begun.complete(true);
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    begun.complete(true);
    verdict.complete(new Exchange<>(status, null, null, trailers).verdict());
  }
}
