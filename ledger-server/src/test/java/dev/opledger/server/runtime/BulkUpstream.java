package dev.opledger.server.runtime;

import com.google.protobuf.ByteString;
import com.google.protobuf.BytesValue;
import com.google.protobuf.Int32Value;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.HandlerRegistry;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerMethodDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.ProtoUtils;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A service on loopback that answers with as many bytes as it is asked for, and counts its runs.
 */
final class BulkUpstream implements AutoCloseable {
  static final int MIB = 1 << 20;

  /** With its field's tag and length, this still fits the limits of the ledger and the client. */
  static final int LARGEST = 4 * MIB - 8;

  static final String PADDING = "x".repeat(256 << 10);

  /** Twice as long, since a proxy holds a status message once and a trailer twice. */
  static final String LONG_MESSAGE = PADDING.repeat(2);

  static final Metadata.Key<String> PADDING_KEY = Headers.ascii("x-padding");

  static final Metadata.Key<String> RECEIPT = Headers.ascii("x-receipt");

  private static final ByteString NOISE = noise();
  private static final ByteString ZEROS = ByteString.copyFrom(new byte[LARGEST]);

  /** How often each key has run. */
  final Map<String, Integer> runs = new ConcurrentHashMap<>();

  /** The latest attempt header of each key. */
  final Map<String, String> attempts = new ConcurrentHashMap<>();

  /** Calls are answered once this is complete. */
  volatile CompletableFuture<Boolean> gate = CompletableFuture.completedFuture(true);

  volatile boolean compressing;

  /** Where answers carry {@link #PADDING}, or null for nowhere. */
  volatile Padded padded;

  enum Padded {
    HEADERS,
    /** As many bytes, but in 256 headers. */
    SHORT_HEADERS,
    TRAILERS,
    STATUS_MESSAGE
  }

  private final Server server;

  BulkUpstream() {
    HandlerRegistry anyMethod =
        new HandlerRegistry() {
          @Override
          public ServerMethodDefinition<?, ?> lookupMethod(String name, String authority) {
            return name.startsWith("grpc.")
                ? null
                : ServerMethodDefinition.create(method(name), BulkUpstream.this::serve);
          }
        };
    InetSocketAddress address = new InetSocketAddress(InetAddress.getLoopbackAddress(), 0);
    server =
        Unchecked.get(
            () ->
                NettyServerBuilder.forAddress(address)
                    .maxInboundMetadataSize(MIB)
                    .fallbackHandlerRegistry(anyMethod)
                    .build()
                    .start());
  }

  static MethodDescriptor<Int32Value, BytesValue> newMethod() {
    return method("shop.Reports/Make" + UUID.randomUUID());
  }

  private static MethodDescriptor<Int32Value, BytesValue> method(String name) {
    return MethodDescriptor.newBuilder(
            ProtoUtils.marshaller(Int32Value.getDefaultInstance()),
            ProtoUtils.marshaller(BytesValue.getDefaultInstance()))
        .setFullMethodName(name)
        .setType(MethodDescriptor.MethodType.UNKNOWN)
        .build();
  }

  String address() {
    return "127.0.0.1:" + server.getPort();
  }

  ByteString response(int bytes) {
    return (compressing ? ZEROS : NOISE).substring(0, bytes);
  }

  private ServerCall.Listener<Int32Value> serve(
      ServerCall<Int32Value, BytesValue> call, Metadata headers) {
    call.request(1);
    return new ServerCall.Listener<>() {
      @Override
      public void onMessage(Int32Value size) {
        CompletableFuture<Boolean> opened = gate;
        String key = String.valueOf(headers.get(Headers.KEY));
        attempts.put(key, String.valueOf(headers.get(Headers.ATTEMPT)));
        runs.merge(key, 1, Integer::sum);
        var unused = opened.thenRun(() -> answer(call, size.getValue()));
      }
    };
  }

  private void answer(ServerCall<Int32Value, BytesValue> call, int bytes) {
    if (padded == Padded.STATUS_MESSAGE) {
      call.close(Status.FAILED_PRECONDITION.withDescription(LONG_MESSAGE), new Metadata());
      return;
    }
    call.setCompression(compressing ? "gzip" : "identity");
    Metadata headers = new Metadata();
    for (int n = 0; padded == Padded.SHORT_HEADERS && n < 256; n++) {
      headers.put(Headers.ascii("x-part-" + n), PADDING.substring(0, 1000));
    }
    headers.put(RECEIPT, "1");
    call.sendHeaders(paddedIf(padded == Padded.HEADERS, headers));
    call.sendMessage(BytesValue.of(response(bytes)));
    call.close(Status.OK, paddedIf(padded == Padded.TRAILERS, new Metadata()));
  }

  static Metadata paddedIf(boolean wanted, Metadata metadata) {
    if (wanted) {
      metadata.put(PADDING_KEY, PADDING);
    }
    return metadata;
  }

  private static ByteString noise() {
    byte[] bytes = new byte[LARGEST];
    new Random(1).nextBytes(bytes);
    return ByteString.copyFrom(bytes);
  }

  @Override
  public void close() {
    server.shutdownNow();
  }
}
