package dev.opledger.server.proxy;

import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Just enough of an HTTP/2 server, on loopback, to end a call in ways that a gRPC server cannot be
 * asked to. It counts the calls that begin with {@link Calls#ORDER}, and calls any other
 * unimplemented.
 */
final class RawUpstream implements AutoCloseable {
  static final int INTERNAL_ERROR = 2;
  static final int REFUSED_STREAM = 7;
  static final int CANCEL = 8;
  static final int MAX_STREAMS = 4;

  private static final int DATA = 0;
  private static final int HEADERS = 1;
  private static final int RST_STREAM = 3;
  private static final int SETTINGS = 4;
  private static final int GOAWAY = 7;
  private static final int WINDOW_UPDATE = 8;
  private static final short MAX_CONCURRENT_STREAMS = 3;
  private static final int ACK = 1;
  private static final int END_HEADERS = 4;
  private static final int END_STREAM_AND_HEADERS = 5;
  private static final int PREFACE_BYTES = 24;
  private static final int MESSAGE_PREFIX_BYTES = 5;

  interface Ending {
    void end(Stream stream) throws IOException;
  }

  record Stream(Socket socket, int id) {
    void reset(int code) throws IOException {
      write(RST_STREAM, 0, id, ByteBuffer.allocate(4).putInt(code).array());
    }

    /** Says which stream was the last that may have been processed, and sends no more. */
    void goAway(int lastId) throws IOException {
      write(GOAWAY, 0, 0, ByteBuffer.allocate(8).putInt(lastId).array());
      socket.shutdownOutput();
    }

    /** Ends with these header names and values, which are short and so need no HPACK tables. */
    void answer(String... namesAndValues) throws IOException {
      headers(END_STREAM_AND_HEADERS, namesAndValues);
    }

    /** Begins a gRPC answer whose messages have this encoding. */
    void begin(String encoding) throws IOException {
      headers(
          END_HEADERS,
          ":status",
          "200",
          "content-type",
          "application/grpc",
          "grpc-encoding",
          encoding);
    }

    void data(byte[] bytes) throws IOException {
      write(DATA, 0, id, bytes);
    }

    private void headers(int flags, String... namesAndValues) throws IOException {
      ByteBuffer block = ByteBuffer.allocate(1024);
      for (int i = 0; i < namesAndValues.length; i++) {
        if (i % 2 == 0) {
          block.put((byte) 0);
        }
        block.put((byte) namesAndValues[i].length());
        namesAndValues[i].chars().forEach(letter -> block.put((byte) letter));
      }
      write(HEADERS, flags, id, Arrays.copyOf(block.array(), block.position()));
    }

    private void write(int type, int flags, int stream, byte[] payload) throws IOException {
      ByteBuffer frame = ByteBuffer.allocate(9 + payload.length);
      frame.putInt(payload.length << 8 | type).put((byte) flags).putInt(stream).put(payload);
      socket.getOutputStream().write(frame.array());
    }
  }

  final AtomicInteger orders = new AtomicInteger();
  volatile Ending ending = Stream::answer;

  /** Whether new connections are accepted and then never spoken to. */
  volatile boolean mute;

  /** Whether new connections are closed at once. */
  volatile boolean closing;

  private final ServerSocket listener;
  private final List<Socket> sockets = new CopyOnWriteArrayList<>();
  private final ExecutorService threads = Executors.newCachedThreadPool();

  RawUpstream() throws IOException {
    listener = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
    Callable<Void> accept =
        () -> {
          while (true) {
            Socket socket = listener.accept();
            sockets.add(socket);
            socket.setTcpNoDelay(true);
            if (closing) {
              socket.close();
            } else if (!mute) {
              var unused = threads.submit(() -> serve(socket));
            }
          }
        };
    var unused = threads.submit(accept);
  }

  String address() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  int connections() {
    return sockets.size();
  }

  void dropConnections() throws IOException {
    for (Socket socket : sockets) {
      socket.close();
    }
  }

  private Void serve(Socket socket) throws IOException {
    DataInputStream in = new DataInputStream(socket.getInputStream());
    in.skipNBytes(PREFACE_BYTES);
    byte[] limit =
        ByteBuffer.allocate(6).putShort(MAX_CONCURRENT_STREAMS).putInt(MAX_STREAMS).array();
    new Stream(socket, 0).write(SETTINGS, 0, 0, limit);
    Set<Integer> begun = new HashSet<>();
    while (true) {
      int lengthAndType = in.readInt();
      int flags = in.readByte();
      Stream stream = new Stream(socket, in.readInt());
      byte[] payload = in.readNBytes(lengthAndType >>> 8);
      int type = lengthAndType & 0xff;
      if (type == SETTINGS && flags != ACK) {
        stream.write(SETTINGS, ACK, 0, new byte[0]);
      } else if (type == DATA && payload.length >= MESSAGE_PREFIX_BYTES) {
        stream.write(WINDOW_UPDATE, 0, 0, ByteBuffer.allocate(4).putInt(payload.length).array());
        if (!begun.add(stream.id())) {
          continue;
        }
        byte[] message =
            Arrays.copyOfRange(
                payload, MESSAGE_PREFIX_BYTES, MESSAGE_PREFIX_BYTES + Calls.ORDER.length);
        if (Arrays.equals(message, Calls.ORDER)) {
          orders.incrementAndGet();
          ending.end(stream);
        } else {
          stream.answer(":status", "200", "content-type", "application/grpc", "grpc-status", "12");
        }
      }
    }
  }

  @Override
  public void close() throws IOException {
    listener.close();
    dropConnections();
    threads.shutdownNow();
  }
}
