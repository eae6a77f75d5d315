package dev.opledger.server.proxy;

import dev.opledger.fixtures.Exchange;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;

/** A call that the test drives message by message. It counts its responses and keeps none. */
final class OpenCall extends ClientCall.Listener<byte[]> {
  final ClientCall<byte[], byte[]> call;
  final AtomicLong messages = new AtomicLong();
  final AtomicLong bytes = new AtomicLong();
  final CompletableFuture<Exchange<byte[]>> end = new CompletableFuture<>();

  private OpenCall(ClientCall<byte[], byte[]> call) {
    this.call = call;
  }

  /** Starts a call that reads nothing until it is told to. */
  static OpenCall start(
      Channel channel, MethodDescriptor<byte[], byte[]> method, Metadata headers) {
    OpenCall open =
        new OpenCall(
            channel.newCall(method, CallOptions.DEFAULT.withDeadlineAfter(Duration.ofMinutes(5))));
    open.call.start(open, headers);
    return open;
  }

  OpenCall send(byte[]... requests) {
    for (byte[] request : requests) {
      call.sendMessage(request);
    }
    return this;
  }

  /** Sends no more, and reads to the end. */
  Exchange<byte[]> finish() {
    call.halfClose();
    call.request(Integer.MAX_VALUE);
    return end.join();
  }

  @Override
  public void onMessage(byte[] response) {
    bytes.addAndGet(response.length);
    messages.incrementAndGet();
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    end.complete(new Exchange<>(status, null, null, trailers));
  }
}
