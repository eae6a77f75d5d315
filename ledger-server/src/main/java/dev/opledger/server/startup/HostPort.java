package dev.opledger.server.startup;

import dev.opledger.grpc.Addresses;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import picocli.CommandLine.TypeConversionException;

/** A flag value of the form {@code HOST:PORT}. An IPv6 host keeps its brackets. */
public record HostPort(String host, int port) {
  /** Reads a flag's value as {@link Addresses} does. */
  public static HostPort parse(String text) {
    try {
      InetSocketAddress address = Addresses.parse(text);
      return new HostPort(address.getHostString(), address.getPort());
    } catch (IllegalArgumentException e) {
      throw new TypeConversionException(e.getMessage());
    }
  }

  /** Whether this is a host, with or without a port. */
  public static boolean isAuthority(String text) {
    String address = text.matches(".*:[0-9]+") ? text : text + ":1";
    try {
      Addresses.parse(address);
      return !address.startsWith(":");
    } catch (IllegalArgumentException e) {
      return false;
    }
  }

  public InetSocketAddress resolve(String flag) {
    InetSocketAddress address = new InetSocketAddress(host, port);
    if (address.isUnresolved()) {
      throw new StartupException("Cannot listen on " + this + " (" + flag + "): unknown host");
    }
    return address;
  }

  /** Fails if the port is taken now. Nothing can connect meanwhile, since this never listens. */
  public void requireFree(String flag) {
    try (Socket socket = new Socket()) {
      socket.setReuseAddress(true);
      socket.bind(resolve(flag));
    } catch (IOException e) {
      throw cannotListen(flag, e);
    }
  }

  /** Whether a call to this address would arrive at this process's own {@code listener}. */
  public boolean reaches(HostPort listener) {
    if (port != listener.port) {
      return false;
    }
    InetAddress called = new InetSocketAddress(host, port).getAddress();
    InetAddress bound = new InetSocketAddress(listener.host, port).getAddress();
    return called != null
        && bound != null
        && (called.equals(bound)
            || (bound.isAnyLocalAddress() && called.isLoopbackAddress())
            || (called.isAnyLocalAddress() && bound.isLoopbackAddress()));
  }

  public StartupException cannotListen(String flag, Throwable cause) {
    return new StartupException("Cannot listen on " + this + " (" + flag + ")", cause);
  }

  public HostPort withPort(int boundPort) {
    return new HostPort(host, boundPort);
  }

  @Override
  public String toString() {
    return host + ":" + port;
  }
}
