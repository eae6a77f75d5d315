package dev.opledger.server.proxy;

import com.google.protobuf.Descriptors.FileDescriptor;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.postgres.PostgresCluster;
import io.grpc.BindableService;
import io.grpc.Context;
import io.grpc.Grpc;
import io.grpc.HandlerRegistry;
import io.grpc.InsecureChannelCredentials;
import io.grpc.InsecureServerCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerCredentials;
import io.grpc.ServerMethodDefinition;
import io.grpc.ServerServiceDefinition;
import io.grpc.ServiceDescriptor;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.netty.shaded.io.netty.channel.Channel;
import io.grpc.netty.shaded.io.netty.channel.ChannelHandlerContext;
import io.grpc.netty.shaded.io.netty.channel.EventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.MultiThreadIoEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.nio.NioIoHandler;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioServerSocketChannel;
import io.grpc.protobuf.ProtoFileDescriptorSupplier;
import io.grpc.protobuf.services.HealthStatusManager;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * A gRPC server on loopback that knows nothing of keys: it runs every call that reaches it, to any
 * method, and remembers it. It can stop and start again on its port.
 */
public final class TestUpstream implements AutoCloseable {
  /** One call, from the moment that its headers arrived. */
  public record Call(
      ServerCall<byte[], byte[]> server, Metadata headers, List<byte[]> requests, Context context) {
    public void answer(byte[]... responses) {
      server.sendHeaders(new Metadata());
      for (byte[] response : responses) {
        server.sendMessage(response);
      }
      server.close(Status.OK, new Metadata());
    }

    public void echo() {
      answer(requests.get(0));
    }

    public void fail(Status status) {
      server.close(status, new Metadata());
    }
  }

  final HealthStatusManager health = new HealthStatusManager();

  private final int port = Unchecked.get(PostgresCluster::freePort);
  private final List<Call> calls = new CopyOnWriteArrayList<>();
  private final Map<String, ServerCallHandler<byte[], byte[]>> handlers = new ConcurrentHashMap<>();
  private final List<ServerServiceDefinition> gained = new CopyOnWriteArrayList<>();
  private final ServerCredentials credentials;
  private final ManagedChannel direct =
      Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
          .build();
  private volatile Consumer<Call> behaviour = Call::echo;
  private volatile Server server;

  private final EventLoopGroup loop = new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory());
  private final Queue<Channel> sockets = new ConcurrentLinkedQueue<>();

  public TestUpstream() {
    this(InsecureServerCredentials.create());
  }

  TestUpstream(ServerCredentials credentials) {
    this.credentials = credentials;
  }

  /** Makes reflection tell of a file's first service. Its calls are handled like any other. */
  public static BindableService describing(FileDescriptor file) {
    ProtoFileDescriptorSupplier schema = () -> file;
    ServiceDescriptor service =
        ServiceDescriptor.newBuilder(file.getServices().get(0).getFullName())
            .setSchemaDescriptor(schema)
            .build();
    return () -> ServerServiceDefinition.builder(service).build();
  }

  public TestUpstream start(BindableService... services) {
    NettyServerBuilder builder =
        NettyServerBuilder.forAddress(
                new InetSocketAddress(InetAddress.getLoopbackAddress(), port), credentials)
            .channelFactory(Listener::new)
            .bossEventLoopGroup(loop)
            .workerEventLoopGroup(loop)
            .maxInboundMessageSize(32 << 20)
            .maxInboundMetadataSize(12 << 10)
            .addService(health.getHealthService())
            .fallbackHandlerRegistry(new AnyMethod());
    for (BindableService service : services) {
      builder.addService(service);
    }
    server = Unchecked.get(() -> builder.build().start());
    return this;
  }

  /** Adds a service to its reflection while it runs. */
  public void gain(BindableService service) {
    gained.add(service.bindService());
  }

  /** Ends as a killed process does: its sockets close, with no GOAWAY and no reset of a stream. */
  public void stop() {
    if (server != null) {
      // The listener comes first. Closing from the head of a pipeline goes past gRPC's handler.
      for (Channel socket = sockets.poll(); socket != null; socket = sockets.poll()) {
        ChannelHandlerContext head = socket.pipeline().firstContext();
        if (head != null) {
          Unchecked.run(() -> head.close().get());
        }
      }
      Unchecked.run(() -> server.shutdownNow().awaitTermination(1, TimeUnit.MINUTES));
      // NIO frees a closed listener's port at its next select, which precedes any scheduled task.
      Unchecked.run(() -> loop.schedule(() -> {}, 1, TimeUnit.MILLISECONDS).get());
      server = null;
    }
  }

  /** Sends GOAWAY, and lets the open calls go on. */
  void stopAccepting() {
    server.shutdown();
  }

  int port() {
    return port;
  }

  public String address() {
    return "127.0.0.1:" + port;
  }

  ManagedChannel direct() {
    return direct;
  }

  /** Sets what is done with a call once its requests are complete. At first it is an echo. */
  public void behave(Consumer<Call> next) {
    behaviour = next;
  }

  /** Gives one method a handler of its own, whose calls are not remembered. */
  void handle(String method, ServerCallHandler<byte[], byte[]> handler) {
    handlers.put(method, handler);
  }

  public List<Call> calls() {
    return calls;
  }

  public List<Call> callsWith(String key) {
    return calls.stream().filter(call -> key.equals(call.headers.get(Headers.KEY))).toList();
  }

  public Call awaitCallWith(String key) {
    Waiting.until(() -> callsWith(key).stream().anyMatch(call -> !call.requests.isEmpty()));
    return callsWith(key).get(0);
  }

  @Override
  public void close() {
    direct.shutdownNow();
    stop();
    Unchecked.run(() -> loop.shutdownGracefully(0, 0, TimeUnit.SECONDS).get());
  }

  private ServerCall.Listener<byte[]> remember(ServerCall<byte[], byte[]> call, Metadata headers) {
    Call seen = new Call(call, headers, new CopyOnWriteArrayList<>(), Context.current());
    Consumer<Call> whenComplete = behaviour;
    calls.add(seen);
    call.request(Integer.MAX_VALUE);
    return new ServerCall.Listener<>() {
      @Override
      public void onMessage(byte[] request) {
        seen.requests.add(request);
      }

      @Override
      public void onHalfClose() {
        whenComplete.accept(seen);
      }
    };
  }

  private final class Listener extends NioServerSocketChannel {
    Listener() {
      sockets.add(this);
    }

    @Override
    protected int doReadMessages(List<Object> accepted) throws Exception {
      int count = super.doReadMessages(accepted);
      if (count > 0) {
        sockets.add((Channel) accepted.get(accepted.size() - 1));
      }
      return count;
    }
  }

  private final class AnyMethod extends HandlerRegistry {
    @Override
    public List<ServerServiceDefinition> getServices() {
      return List.copyOf(gained);
    }

    @Override
    public ServerMethodDefinition<?, ?> lookupMethod(String name, String authority) {
      return name.startsWith("grpc.")
          ? null
          : ServerMethodDefinition.create(
              Calls.method(name), handlers.getOrDefault(name, TestUpstream.this::remember));
    }
  }
}
