package dev.opledger.server.proxy;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import io.grpc.testing.integration.AbstractInteropTest;
import io.grpc.testing.integration.TestServiceImpl;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** gRPC's own interop cases, with the proxy between their client and their server. */
@Timeout(120)
@Tag(Slow.TAG)
class InteropTest {
  private static final List<String> keysRun = new CopyOnWriteArrayList<>();

  @AutoClose("shutdownNow")
  private static final ScheduledExecutorService timers = Executors.newScheduledThreadPool(2);

  @AutoClose private static final TestDatabase database = TestDatabase.create();

  @AutoClose
  private static final TestUpstream upstream =
      new TestUpstream()
          .start(
              ProtoReflectionServiceV1.newInstance(),
              () ->
                  ServerInterceptors.intercept(
                      ServerInterceptors.intercept(
                          new TestServiceImpl(timers), TestServiceImpl.interceptors()),
                      new KeyRecorder()));

  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(database, upstream.address(), "--max-request-bytes", "16MiB").start();

  @ParameterizedTest
  @ValueSource(
      strings = {
        "emptyUnary",
        "largeUnary",
        "veryLargeRequest",
        "veryLargeResponse",
        "clientCompressedUnary",
        "serverCompressedUnary",
        "clientStreaming",
        "clientCompressedStreaming",
        "serverStreaming",
        "serverCompressedStreaming",
        "serverStreamingShouldBeFlowControlled",
        "pingPong",
        "emptyStream",
        "fullDuplexCallShouldSucceed",
        "halfDuplexCallShouldSucceed",
        "customMetadata",
        "exchangeMetadataUnaryCall",
        "exchangeMetadataStreamingCall",
        "statusCodeAndMessage",
        "specialStatusMessage",
        "unimplementedMethod",
        "unimplementedService",
        "cancelAfterBegin",
        "cancelAfterFirstResponse",
        "deadlineNotExceeded",
        "timeoutOnSleepingServer",
        "gracefulShutdown"
      })
  void passesThrough(String name) throws Exception {
    new Cases(proxy, null).run(name);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "emptyUnary",
        "largeUnary",
        "veryLargeRequest",
        "clientCompressedUnary",
        "serverCompressedUnary",
        "customMetadata",
        "exchangeMetadataUnaryCall",
        "unimplementedMethod"
      })
  void passesWithAKeyFirstAndReplayed(String name) throws Exception {
    Cases first = new Cases(proxy, name);
    first.run(name);
    new Cases(proxy, name).run(name);

    assertThat(keysRun)
        .filteredOn(key -> key.startsWith(name))
        .isNotEmpty()
        .hasSize(first.keys.get());
  }

  /**
   * These cases ask for UNKNOWN, which does not say whether a call had an effect. A keyed call gets
   * that status as it is only where the operator has said that it had none, and then runs again.
   */
  @Test
  void statusCasesPassWithAKeyWhereUnknownMeansNotApplied() throws Exception {
    try (ServerProcess lenient =
        Calls.proxy(database, upstream.address(), "--not-applied-codes", "UNKNOWN").start()) {
      for (String name : List.of("statusCodeAndMessage", "specialStatusMessage")) {
        new Cases(lenient, name).run(name);
        new Cases(lenient, name).run(name);

        assertThat(keysRun).filteredOn(key -> key.startsWith(name)).hasSize(2);
      }
    }
  }

  private static final class Cases extends AbstractInteropTest implements ClientInterceptor {
    private final String keyPrefix;
    private final int port;
    private final AtomicInteger keys = new AtomicInteger();

    /** With a prefix, the nth unary call of a case has the same key in every run. */
    Cases(ServerProcess through, String keyPrefix) {
      this.keyPrefix = keyPrefix;
      this.port = through.port();
    }

    void run(String name) throws Exception {
      setUp();
      try {
        // Their argument asks to probe for a check that the Java server does not make.
        switch (name) {
          case "clientCompressedUnary" -> clientCompressedUnary(false);
          case "clientCompressedStreaming" -> clientCompressedStreaming(false);
          default -> AbstractInteropTest.class.getMethod(name).invoke(this);
        }
      } finally {
        tearDown();
      }
    }

    @Override
    protected ManagedChannelBuilder<?> createChannelBuilder() {
      return Grpc.newChannelBuilderForAddress(
              "127.0.0.1", port, InsecureChannelCredentials.create())
          .maxInboundMessageSize(MAX_MESSAGE_SIZE)
          .intercept(this);
    }

    @Override
    protected boolean metricsExpected() {
      return false;
    }

    @Override
    protected int operationTimeoutMillis() {
      return 60_000;
    }

    @Override
    public <Q, T> ClientCall<Q, T> interceptCall(
        MethodDescriptor<Q, T> method, CallOptions options, Channel next) {
      return new SimpleForwardingClientCall<>(next.newCall(method, options)) {
        @Override
        public void start(Listener<T> listener, Metadata headers) {
          if (keyPrefix != null && method.getType() == MethodDescriptor.MethodType.UNARY) {
            headers.put(Headers.KEY, keyPrefix + "-" + keys.incrementAndGet());
          }
          super.start(listener, headers);
        }
      };
    }
  }

  private static final class KeyRecorder implements ServerInterceptor {
    @Override
    public <Q, T> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, T> call, Metadata headers, ServerCallHandler<Q, T> next) {
      if (headers.containsKey(Headers.KEY)) {
        keysRun.add(headers.get(Headers.KEY));
      }
      return next.startCall(call, headers);
    }
  }
}
