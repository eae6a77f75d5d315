package dev.opledger.spring.internal.admin;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.grpc.OperationsService;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.ShopService;
import dev.opledger.spring.shop.v1.ShopGrpc;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.RedactOperationsRequest;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class OperationsPortTest {
  private static final String LISTEN = "opledger.admin-listen=127.0.0.1:0";

  @TempDir Path folder;

  @Test
  void isOffByDefaultAndNeverOnTheApplicationsPort() {
    assertThat(Shop.jpa().context.getBeansOfType(OperationsPort.class)).isEmpty();
    assertThat(Shop.jpa().context.getBeansOfType(OperationsService.class)).isEmpty();
  }

  @Test
  void portWithNoProtectionFailsTheStart() {
    assertThatThrownBy(() -> Shop.with(List.of(), LISTEN).close())
        .hasMessageContaining("opledger.admin-listen needs opledger.admin-token-file");
  }

  @Test
  void servesThoseWhoHaveAToken() throws IOException {
    Path tokens =
        Files.writeString(folder.resolve("tokens"), "\uFEFF# on call\r\n\r\n ann\tt0ken \r\nother");
    try (Shop shop =
        Shop.with(
            List.of(ShopService.class),
            LISTEN,
            "opledger.caller=single",
            "opledger.admin-token-file=" + tokens)) {
      String id = newOperation(shop);
      ChannelCredentials plain = InsecureChannelCredentials.create();

      assertThat(get(shop, plain, "bearer t0ken", id).message().toString())
          .contains("run 1", "COMMITTED");
      assertThat(Stream.of("Bearer other", "", "Bearer ann", "Basic t0ken", "t0ken"))
          .map(header -> get(shop, plain, header, id).status().getCode().name())
          .containsExactly(
              "OK", "UNAUTHENTICATED", "UNAUTHENTICATED", "UNAUTHENTICATED", "UNAUTHENTICATED");
    }
  }

  @Test
  void readOnlyTokenMayLookButNotChange() throws IOException {
    Path tokens =
        Files.writeString(folder.resolve("tokens"), "ann t0ken\nboard l00k Read-Only\r\n");
    try (Shop shop = Shop.with(List.of(), LISTEN, "opledger.admin-token-file=" + tokens)) {
      assertThat(codesOfEachKindOfCall(shop, "Bearer l00k"))
          .containsExactly("OK", "PERMISSION_DENIED", "PERMISSION_DENIED");
      assertThat(codesOfEachKindOfCall(shop, "Bearer t0ken"))
          .containsExactly("OK", "INVALID_ARGUMENT", "INVALID_ARGUMENT");
      assertThat(codesOfEachKindOfCall(shop, "Bearer Read-Only")).containsOnly("UNAUTHENTICATED");
    }
  }

  /** The requests are empty, which only a listing accepts. */
  private static List<String> codesOfEachKindOfCall(Shop shop, String authorization) {
    ChannelCredentials plain = InsecureChannelCredentials.create();
    return Stream.of(
            send(
                shop,
                plain,
                authorization,
                OperationsGrpc.getListOperationsMethod(),
                ListOperationsRequest.getDefaultInstance()),
            send(
                shop,
                plain,
                authorization,
                OperationsGrpc.getResolveOperationMethod(),
                ResolveOperationRequest.getDefaultInstance()),
            send(
                shop,
                plain,
                authorization,
                OperationsGrpc.getRedactOperationsMethod(),
                RedactOperationsRequest.getDefaultInstance()))
        .map(answer -> answer.status().getCode().name())
        .toList();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "# none",
        "ann my s3cret",
        "ann s3cret\nbob s3cret",
        "ann s3cret\u00e9",
        "s3cret read-only",
        "s3cret READ-ONLY",
        "s3cret readonly",
        "s3cret READ_ONLY",
        "read-only",
        "ann s3cret read-only x"
      })
  void badTokenFileIsNamedAndNotQuoted(String text) throws IOException {
    Path tokens = Files.writeString(folder.resolve("tokens"), text);

    assertThatThrownBy(() -> port("127.0.0.1:0", tokens))
        .hasMessageContaining("opledger.admin-token-file " + tokens)
        .hasMessageNotContaining("s3cret");
  }

  @ParameterizedTest
  @ValueSource(strings = {"50052", "::1:50052", "http://localhost:50052", "localhost:65536"})
  void addressThatTheExecutableRefusesIsRefused(String listen) throws IOException {
    Path tokens = Files.writeString(folder.resolve("tokens"), "t0ken");

    assertThatThrownBy(() -> port(listen, tokens))
        .hasMessageContainingAll("opledger.admin-listen", "'" + listen + "' is not HOST:PORT");
  }

  @Test
  void everyInterfaceMustBeAskedForByName() throws IOException {
    Path tokens = Files.writeString(folder.resolve("tokens"), "t0ken");

    assertThatThrownBy(() -> port(":0", tokens)).hasMessageContaining("give it a host");
  }

  private static OperationsPort port(String listen, Path tokens) {
    return new OperationsPort(
        Shop.jpa().bean(PostgresLedger.class), Stream.empty(), listen, tokens.toString(), null);
  }

  @Test
  void servesThoseWhoHaveACertificate() throws IOException {
    TestCertificate ours = TestCertificate.create(folder, "operator");
    String bundle = "spring.ssl.bundle.pem.admin.";
    try (Shop shop =
        Shop.with(
            List.of(ShopService.class),
            LISTEN,
            "opledger.caller=single",
            "opledger.admin-ssl-bundle=admin",
            bundle + "keystore.certificate=" + ours.certificate().toUri(),
            bundle + "keystore.private-key=" + ours.key().toUri(),
            bundle + "truststore.certificate=" + ours.certificate().toUri())) {
      String id = newOperation(shop);
      TlsChannelCredentials.Builder tls =
          TlsChannelCredentials.newBuilder().trustManager(ours.certificate().toFile());

      assertThat(get(shop, tls.build(), "", id).status().getCode())
          .isEqualTo(Status.Code.UNAVAILABLE);
      tls.keyManager(ours.certificate().toFile(), ours.key().toFile());
      assertThat(get(shop, tls.build(), "", id).status().getCode()).isEqualTo(Status.Code.OK);
    }
  }

  private static String newOperation(Shop shop) {
    return shop.order(ShopGrpc.getPlainMethod())
        .does(() -> {})
        .send()
        .trailers()
        .get(Order.header("opledger-operation-id"));
  }

  private static Exchange<?> get(
      Shop shop, ChannelCredentials credentials, String authorization, String id) {
    return send(
        shop,
        credentials,
        authorization,
        OperationsGrpc.getGetOperationMethod(),
        GetOperationRequest.newBuilder().setId(id).build());
  }

  private static <Q> Exchange<?> send(
      Shop shop,
      ChannelCredentials credentials,
      String authorization,
      MethodDescriptor<Q, ?> method,
      Q request) {
    ManagedChannel channel =
        Grpc.newChannelBuilderForAddress(
                "127.0.0.1", shop.bean(OperationsPort.class).port(), credentials)
            .build();
    Metadata headers = new Metadata();
    headers.put(Order.header("authorization"), authorization);
    try {
      return Exchange.send(channel, method, headers, request).join();
    } finally {
      channel.shutdownNow();
    }
  }
}
