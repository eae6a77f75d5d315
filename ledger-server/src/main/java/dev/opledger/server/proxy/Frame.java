package dev.opledger.server.proxy;

import io.grpc.KnownLength;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;

/** One message of any type, and whether its sender compressed it. */
final class Frame {
  private static final MethodDescriptor.Marshaller<Frame> MARSHALLER = new Marshaller();

  final byte[] bytes;
  final boolean compressed;

  private Frame(byte[] bytes, boolean compressed) {
    this.bytes = bytes;
    this.compressed = compressed;
  }

  static MethodDescriptor.Builder<Frame, Frame> method(String name, MethodType type) {
    return MethodDescriptor.newBuilder(MARSHALLER, MARSHALLER)
        .setFullMethodName(name)
        .setType(type);
  }

  private static final class Marshaller implements MethodDescriptor.Marshaller<Frame> {
    @Override
    public InputStream stream(Frame frame) {
      return new ByteArrayInputStream(frame.bytes);
    }

    @Override
    public Frame parse(InputStream in) {
      try {
        // Only a stream that is being inflated does not know its length.
        if (!(in instanceof KnownLength || in instanceof ByteArrayInputStream)) {
          return new Frame(in.readAllBytes(), true);
        }
        byte[] bytes = new byte[in.available()];
        in.readNBytes(bytes, 0, bytes.length);
        return new Frame(bytes, false);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
