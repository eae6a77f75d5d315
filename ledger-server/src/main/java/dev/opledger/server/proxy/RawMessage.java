package dev.opledger.server.proxy;

import io.grpc.KnownLength;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import org.jspecify.annotations.Nullable;

/** One message of any type, and whether its sender compressed it. */
final class RawMessage {
  static final Status CORRUPT = Status.INTERNAL.withDescription("Corrupt compressed message");

  private static final Marshaller REQUESTS = new RequestMarshaller();
  private static final Marshaller RESPONSES = new Marshaller();

  /** A response is still compressed until it has passed through {@link InflatingListener}. */
  final byte[] bytes;

  final boolean compressed;

  /** Why a request could not be inflated. It then has no bytes, and must go no further. */
  final @Nullable Status unreadable;

  private RawMessage(byte[] bytes, boolean compressed, @Nullable Status unreadable) {
    this.unreadable = unreadable;
    this.bytes = bytes;
    this.compressed = compressed;
  }

  static RawMessage inflated(byte[] bytes) {
    return new RawMessage(bytes, true, null);
  }

  static MethodDescriptor.Builder<RawMessage, RawMessage> method(String name, MethodType type) {
    return MethodDescriptor.newBuilder(REQUESTS, RESPONSES).setFullMethodName(name).setType(type);
  }

  private static class Marshaller implements MethodDescriptor.Marshaller<RawMessage> {
    @Override
    public InputStream stream(RawMessage message) {
      return new ByteArrayInputStream(message.bytes) {
        /** The ledger reads a response in order to store it, which need not hold it twice. */
        @Override
        public synchronized byte[] readAllBytes() {
          byte[] all = pos == 0 ? buf : super.readAllBytes();
          pos = count;
          return all;
        }
      };
    }

    @Override
    public RawMessage parse(InputStream in) {
      try {
        // Only the stream of a compressed message does not know its length.
        if (!(in instanceof KnownLength)) {
          return new RawMessage(in.readAllBytes(), true, null);
        }
        byte[] bytes = new byte[in.available()];
        in.readNBytes(bytes, 0, bytes.length);
        return new RawMessage(bytes, false, null);
      } catch (IOException e) {
        throw CORRUPT.withCause(e).asRuntimeException();
      }
    }
  }

  /**
   * gRPC would answer an exception with UNKNOWN, which tells a client that its call may have run.
   */
  private static final class RequestMarshaller extends Marshaller {
    @Override
    public RawMessage parse(InputStream in) {
      try {
        return super.parse(in);
      } catch (StatusRuntimeException e) {
        return new RawMessage(new byte[0], true, e.getStatus());
      }
    }
  }
}
