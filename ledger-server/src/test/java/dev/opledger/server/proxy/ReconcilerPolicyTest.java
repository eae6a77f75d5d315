package dev.opledger.server.proxy;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import com.google.protobuf.DescriptorProtos.DescriptorProto;
import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.DescriptorProtos.FileDescriptorSet;
import com.google.protobuf.DescriptorProtos.MethodDescriptorProto;
import com.google.protobuf.DescriptorProtos.ServiceDescriptorProto;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.recovery.Table;
import dev.opledger.v1.ReconcileRequest;
import dev.opledger.v1.ReconcileResponse;
import dev.opledger.v1.ReconcilerGrpc;
import dev.opledger.v1.ResolveOperationRequest.Finding;
import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What the policy means for questions to an upstream that shares its ledger with others. */
@Tag(Slow.TAG)
class ReconcilerPolicyTest {
  private static final String POLICY =
      """
      methods:
        - match: cards.Cards/*
          store-response: false
          reconcile: true
        - match: '*'
          reconcile: true
      """;

  private static final Set<String> askedAbout = ConcurrentHashMap.newKeySet();

  @AutoClose private static final Table table = new Table();

  @AutoClose("shutdownNow")
  private static Server upstream;

  @AutoClose private static ServerProcess proxy;

  @BeforeAll
  static void start(@TempDir Path directory) throws IOException {
    upstream =
        NettyServerBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .addService(new Books())
            .build()
            .start();
    proxy =
        ServerProcess.start(
            "serve",
            "--db=" + table.database.url(),
            "--upstream=127.0.0.1:" + upstream.getPort(),
            "--caller=single",
            "--descriptor-set=" + Files.write(directory.resolve("depot.pb"), depot()),
            "--policy=" + Files.writeString(directory.resolve("policy.yaml"), POLICY));
  }

  @Test
  void theUpstreamIsNotAskedAboutAnotherServicesUnknowns() {
    table.add(1, "pay.Payouts/Send", State.COMPLETION_UNKNOWN);
    table.add(1, "Depot/Ship", State.COMPLETION_UNKNOWN);
    awaitSettled("Depot/Ship");
    // It takes a second round of questions, so the first is over.
    table.add(1, "Depot/Recall", State.COMPLETION_UNKNOWN);
    awaitSettled("Depot/Recall");

    assertThat(askedAbout).doesNotContain("pay.Payouts/Send");
    assertThat(proxy.output()).contains("not asked about the unknowns of pay.Payouts/Send");
  }

  @Test
  void aFindingsResponseIsStoredOnlyWhereThePolicyAllowsIt() {
    table.add(1, "cards.Cards/Issue", State.COMPLETION_UNKNOWN);
    table.add(1, "Depot/Label", State.COMPLETION_UNKNOWN);
    awaitSettled("cards.Cards/Issue");
    awaitSettled("Depot/Label");

    String holdsResponse = "position('a receipt' IN outcome) > 0 AND method = ";
    assertThat(table.count(holdsResponse + "'Depot/Label'")).isOne();
    assertThat(table.count(holdsResponse + "'cards.Cards/Issue'")).isZero();
  }

  private static void awaitSettled(String method) {
    Waiting.until(() -> table.count("state = 'COMMITTED' AND method = '" + method + "'") == 1);
  }

  private static byte[] depot() {
    MethodDescriptorProto.Builder ship =
        MethodDescriptorProto.newBuilder()
            .setName("Ship")
            .setInputType(".Parcel")
            .setOutputType(".Parcel");
    FileDescriptorProto.Builder file =
        FileDescriptorProto.newBuilder()
            .setName("depot.proto")
            .addMessageType(DescriptorProto.newBuilder().setName("Parcel"))
            .addService(ServiceDescriptorProto.newBuilder().setName("Depot").addMethod(ship));
    return FileDescriptorSet.newBuilder().addFile(file).build().toByteArray();
  }

  private static final class Books extends ReconcilerGrpc.ReconcilerImplBase {
    @Override
    public void reconcile(ReconcileRequest request, StreamObserver<ReconcileResponse> observer) {
      askedAbout.add(request.getMethod());
      observer.onNext(
          ReconcileResponse.newBuilder()
              .setFinding(Finding.APPLIED)
              .setEvidence("the books")
              .setResponse(ByteString.copyFromUtf8("a receipt"))
              .build());
      observer.onCompleted();
    }
  }
}
