package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.Unchecked;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;

/** An upstream that does on each connection exactly what a test says, down to the byte. */
final class RawUpstream implements AutoCloseable {
  /** A request's first line and headers, and its connection. Its body has not been read. */
  record Call(String line, Map<String, String> headers, Socket socket) {
    String body() throws IOException {
      return new String(
          socket
              .getInputStream()
              .readNBytes(Integer.parseInt(headers.getOrDefault("content-length", "0"))),
          UTF_8);
    }

    void write(String text) throws IOException {
      socket.getOutputStream().write(text.getBytes(UTF_8));
    }

    void answer(int status, String headerLines, String body) throws IOException {
      write(
          "HTTP/1.1 %d X\r\n%sContent-Length: %d\r\n\r\n%s"
              .formatted(status, headerLines, body.getBytes(UTF_8).length, body));
    }
  }

  interface Script {
    void run(Call call) throws Exception;
  }

  static final Script CREATED = call -> call.answer(201, "", call.body());

  final List<Call> calls = new CopyOnWriteArrayList<>();
  volatile Script script = CREATED;

  private final ServerSocket listener;
  private final Thread acceptor;
  private final Set<Socket> sockets = ConcurrentHashMap.newKeySet();

  RawUpstream(int port) {
    this(Unchecked.get(() -> new ServerSocket(port, 1024, InetAddress.getLoopbackAddress())));
  }

  RawUpstream(ServerSocket listener) {
    this.listener = listener;
    this.acceptor =
        inBackground(
            () -> {
              while (true) {
                Socket socket = listener.accept();
                sockets.add(socket);
                inBackground(() -> serve(socket));
              }
            });
  }

  int port() {
    return listener.getLocalPort();
  }

  List<Call> callsOf(Ask ask) {
    return calls.stream().filter(call -> ask.id.equals(call.headers().get("x-case"))).toList();
  }

  private void serve(Socket socket) throws Exception {
    try (socket) {
      socket.setTcpNoDelay(true);
      while (true) {
        String first = Got.line(socket.getInputStream());
        Map<String, String> headers = new TreeMap<>();
        for (String line = Got.line(socket.getInputStream());
            !line.isEmpty();
            line = Got.line(socket.getInputStream())) {
          String[] header = line.split(":", 2);
          headers.merge(
              header[0].toLowerCase(Locale.ROOT), header[1].strip(), (a, b) -> a + ", " + b);
        }
        Call call = new Call(first, headers, socket);
        calls.add(call);
        script.run(call);
      }
    } finally {
      sockets.remove(socket);
    }
  }

  private interface Task {
    void run() throws Exception;
  }

  private static Thread inBackground(Task task) {
    Thread thread =
        new Thread(
            () -> {
              try {
                task.run();
              } catch (Exception closed) {
                // Every connection ends like this.
              }
            });
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  @Override
  public void close() throws IOException {
    listener.close();
    // The port is free only once the thread has left its accept.
    Unchecked.run(acceptor::join);
    for (Socket socket : sockets) {
      socket.close();
    }
  }
}
