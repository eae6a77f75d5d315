package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ClientInterceptors;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.health.v1.HealthGrpc;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.apache.commons.io.IOUtils;

/** Starts proxies and calls them, with messages as plain bytes. */
public final class Calls {
  static final MethodDescriptor<byte[], byte[]> PAY = method("shop.Till/Pay");
  static final byte[] ORDER = "one order".getBytes(UTF_8);

  private Calls() {}

  /** A proxy with a single caller, unless the flags name another kind. */
  public static ServerProcess.Builder proxy(
      TestDatabase database, String upstream, String... flags) {
    List<String> arguments =
        new ArrayList<>(List.of("serve", "--db", database.url(), "--upstream", upstream));
    arguments.addAll(List.of(flags));
    return ServerProcess.builder(arguments.toArray(String[]::new))
        .environment("OPLEDGER_CALLER", "single");
  }

  public static MethodDescriptor<byte[], byte[]> method(String name) {
    MethodDescriptor.Marshaller<byte[]> bytes =
        new MethodDescriptor.Marshaller<>() {
          @Override
          public InputStream stream(byte[] message) {
            return new ByteArrayInputStream(message);
          }

          @Override
          public byte[] parse(InputStream in) {
            return Unchecked.get(in::readAllBytes);
          }
        };
    return MethodDescriptor.newBuilder(bytes, bytes)
        .setFullMethodName(name)
        .setType(MethodDescriptor.MethodType.UNKNOWN)
        .build();
  }

  public static String newKey() {
    return UUID.randomUUID().toString();
  }

  public static Metadata with(Metadata headers, String name, String value) {
    headers.put(Headers.ascii(name), value);
    return headers;
  }

  static Exchange<byte[]> pay(Channel channel, String key) {
    return pay(channel, keyed(key));
  }

  static Exchange<byte[]> pay(Channel channel, Metadata headers) {
    return Exchange.send(channel, PAY, headers, ORDER).join();
  }

  /** The same channel, with its requests compressed. */
  static Channel gzip(Channel channel) {
    return ClientInterceptors.intercept(
        channel,
        new ClientInterceptor() {
          @Override
          public <Q, T> ClientCall<Q, T> interceptCall(
              MethodDescriptor<Q, T> method, CallOptions options, Channel next) {
            return next.newCall(method, options.withCompression("gzip"));
          }
        });
  }

  static Operation operation(Channel admin, Exchange<?> answer) {
    return OperationsGrpc.newBlockingStub(admin)
        .getOperation(GetOperationRequest.newBuilder().setId(answer.operationId()).build());
  }

  static ServingStatus health(Channel channel, String service) {
    return HealthGrpc.newBlockingStub(channel)
        .check(HealthCheckRequest.newBuilder().setService(service).build())
        .getStatus();
  }

  static void awaitHealth(Channel channel, ServingStatus wanted) {
    Waiting.until(() -> health(channel, "") == wanted);
  }

  public static String metrics(ServerProcess proxy) {
    URI page = URI.create("http://127.0.0.1:" + proxy.metricsPort() + "/metrics");
    return Unchecked.get(() -> IOUtils.toString(page, UTF_8));
  }

  static Operation findNotApplied(Channel admin, Exchange<?> unknown) {
    return OperationsGrpc.newBlockingStub(admin)
        .resolveOperation(
            ResolveOperationRequest.newBuilder()
                .setId(unknown.operationId())
                .setEtag(operation(admin, unknown).getEtag())
                .setFinding(ResolveOperationRequest.Finding.NOT_APPLIED)
                .setEvidence("no trace")
                .build());
  }
}
