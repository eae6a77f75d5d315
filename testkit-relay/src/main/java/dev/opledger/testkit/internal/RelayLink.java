package dev.opledger.testkit.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * One connection through a {@link PostgresRelay}, with a thread for each direction. A request is
 * gathered up to its Sync or simple Query, and its reply ends with ReadyForQuery.
 */
final class RelayLink {
  private static final Set<Integer> ENCRYPTION_REQUESTS = Set.of(80877103, 80877104);
  private static final int HEADER_BYTES = 5;

  private final PostgresRelay relay;
  private final Socket client;
  private final Socket server = new Socket();

  /** A prepared statement sends its text only once. */
  private final Map<String, String> prepared = new HashMap<>();

  /** Starts at one, for the ReadyForQuery that ends the log-in. */
  private final AtomicInteger repliesDue = new AtomicInteger(1);

  private volatile @Nullable Interference cut;
  private volatile boolean muted;

  RelayLink(PostgresRelay relay, Socket client) {
    this.relay = relay;
    this.client = client;
  }

  void carryRequests() {
    try {
      client.setTcpNoDelay(true);
      server.setTcpNoDelay(true);
      DataInputStream in = new DataInputStream(new BufferedInputStream(client.getInputStream()));
      relay.awaitPassage();
      server.connect(relay.target());
      PostgresRelay.spawn(this::carryReplies);
      send(startup(in));
      while (!muted) {
        carryRequest(in);
      }
    } catch (IOException ended) {
      relay.awaitPassage();
      close();
    }
  }

  private byte[] startup(DataInputStream in) throws IOException {
    while (true) {
      int length = in.readInt();
      ByteBuffer packet = ByteBuffer.allocate(length).putInt(length);
      in.readFully(packet.array(), Integer.BYTES, length - Integer.BYTES);
      if (!ENCRYPTION_REQUESTS.contains(packet.getInt())) {
        return packet.array();
      }
      client.getOutputStream().write('N');
    }
  }

  private void carryRequest(DataInputStream in) throws IOException {
    ByteArrayOutputStream request = new ByteArrayOutputStream();
    List<String> statements = new ArrayList<>();
    int replies = 0;
    boolean whole = false;
    while (!whole) {
      ByteBuffer message = readMessage(in);
      request.write(message.array(), message.arrayOffset(), message.limit());
      switch (message.get(0)) {
        case 'P' -> prepared.put(text(message), text(message));
        case 'B' -> {
          text(message);
          statements.add(prepared.getOrDefault(text(message), ""));
        }
        case 'Q' -> {
          String sql = text(message);
          statements.add(sql);
          replies++;
          // The driver sends its own BEGIN ahead of a statement without waiting for the reply.
          whole = !sql.equals("BEGIN") || in.available() == 0;
        }
        case 'S' -> {
          replies++;
          whole = true;
        }
        case 'D', 'E', 'C' -> {}
        default -> whole = true;
      }
    }
    relay.awaitPassage();
    repliesDue.addAndGet(replies);
    byte[] bytes = request.toByteArray();
    Interference taken = replies == 0 ? null : relay.inspect(new RoundTrip(statements, bytes));
    if (taken != null) {
      inject(taken);
    }
    send(bytes);
  }

  private void inject(Interference taken) throws IOException {
    cut = taken;
    muted = taken.kind() != Interference.Kind.REQUEST_HELD;
    if (taken.kind() == Interference.Kind.REQUEST_LOST) {
      throw new IOException("the request is lost");
    }
    if (taken.kind() == Interference.Kind.REQUEST_LATE) {
      client.close();
    }
    if (taken.kind() != Interference.Kind.REPLY_LOST && !server.isClosed()) {
      taken.released().join();
    }
  }

  private void send(byte[] bytes) throws IOException {
    relay.awaitPassage();
    server.getOutputStream().write(bytes);
  }

  private void carryReplies() {
    try {
      DataInputStream in = new DataInputStream(new BufferedInputStream(server.getInputStream()));
      OutputStream out = new BufferedOutputStream(client.getOutputStream());
      while (true) {
        byte[] message = readMessage(in).array();
        relay.awaitPassage();
        boolean last = message[0] == 'Z' && repliesDue.decrementAndGet() == 0;
        Interference pending = cut;
        if (last && pending != null) {
          pending.answered().complete(true);
        }
        if (!muted) {
          out.write(message);
          if (in.available() == 0) {
            out.flush();
          }
        } else if (last) {
          break;
        }
      }
    } catch (IOException ended) {
      relay.awaitPassage();
    }
    close();
  }

  void close() {
    PostgresRelay.close(client);
    PostgresRelay.close(server);
    relay.forget(this);
    Interference pending = cut;
    if (pending != null) {
      pending.released().complete(true);
      pending.answered().complete(true);
    }
  }

  /** Returns a whole message, positioned at its body. */
  private static ByteBuffer readMessage(DataInputStream in) throws IOException {
    byte type = in.readByte();
    int length = in.readInt();
    ByteBuffer message = ByteBuffer.allocate(1 + length).put(type).putInt(length);
    in.readFully(message.array(), HEADER_BYTES, length - Integer.BYTES);
    return message;
  }

  private static String text(ByteBuffer message) {
    int start = message.position();
    int end = start;
    while (message.get(end) != 0) {
      end++;
    }
    message.position(end + 1);
    return new String(message.array(), message.arrayOffset() + start, end - start, UTF_8);
  }
}
