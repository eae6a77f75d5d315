package dev.opledger.it.support;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A loopback TCP relay whose open connections can be cut. It goes on accepting new ones. */
public final class CuttableLink implements AutoCloseable {
  private final ServerSocket listener = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
  private final Set<Socket> sockets = ConcurrentHashMap.newKeySet();
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private volatile int targetPort;

  public CuttableLink(int firstTargetPort) throws IOException {
    targetPort = firstTargetPort;
    Callable<Void> accept =
        () -> {
          while (true) {
            Socket client = listener.accept();
            Socket server = new Socket(InetAddress.getLoopbackAddress(), targetPort);
            sockets.addAll(List.of(client, server));
            pump(client, server);
            pump(server, client);
          }
        };
    var unused = threads.submit(accept);
  }

  public int port() {
    return listener.getLocalPort();
  }

  /** Sends later connections to another port. */
  public void retarget(int port) {
    targetPort = port;
  }

  public void cut() {
    for (Socket socket : List.copyOf(sockets)) {
      try {
        socket.close();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  private void pump(Socket from, Socket to) {
    var unused = threads.submit(() -> from.getInputStream().transferTo(to.getOutputStream()));
  }

  @Override
  public void close() throws IOException {
    listener.close();
    cut();
    threads.shutdownNow();
  }
}
