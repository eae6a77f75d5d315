package dev.opledger.server;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import com.google.protobuf.DescriptorProtos.FileDescriptorSet;
import dev.opledger.server.cli.ServeCommand;
import dev.opledger.server.proxy.Proxy;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.startup.StartupException;
import dev.opledger.v1.Operation;
import io.grpc.Status;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import picocli.CommandLine;

/** A mistake in the proxy's flags is named before anything starts or connects. */
class ProxyFlagsTest {
  private static final String UPSTREAM = "--upstream 127.0.0.1:9 ";
  private static final String PROXY = UPSTREAM + "--caller single ";
  private static final String JWT = UPSTREAM + "--caller jwt --jwt-issuer i --jwt-audience a ";

  @TempDir private Path directory;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        UPSTREAM + "|--upstream needs --caller",
        "--caller single|need --upstream",
        "--service shop|need --upstream",
        "--caller single --upstream http://127.0.0.1:9|needs --service",
        "--caller single --upstream 127.0.0.1:9 --service shop|is for an HTTP upstream",
        "--caller single --upstream http://127.0.0.1:9 --service a/b|--service",
        "--caller single --upstream http://127.0.0.1:9 --service a --upstream-tls|https://",
        "--caller single --upstream http://127.0.0.1:9 --service a --descriptor-set f|gRPC upstream",
        "--caller single --upstream http://127.0.0.1:9 --service a --require-key a.B/C|--require-key",
        "--caller single --upstream http://127.0.0.1:9 --service a --not-applied-codes 200|--not-applied-codes",
        "--not-applied-codes ABORTED|need --upstream",
        "--caller single --upstream 127.0.0.1:0|other than 0",
        "--caller single --upstream localhost:50051|own address",
        "--caller single --upstream 127.0.0.1:7 --listen :7|own address",
        "--caller single --upstream 127.0.0.1:50052|own address",
        "--upstream-authority pay.example|need --upstream",
        "--caller single --upstream pay_service.invalid:9 --upstream-tls|--upstream-authority",
        PROXY + "--upstream-authority https://pay.example|not NAME or NAME:PORT",
        UPSTREAM + "--caller cookie|api-key, single or anyone): 'cookie' is no kind",
        UPSTREAM + "--caller single,header:x-user|no part of a list",
        UPSTREAM + "--caller api-key,|is no kind of caller",
        UPSTREAM + "--caller api-key,mtls|--tls-client-ca",
        UPSTREAM + "--caller jwt,api-key|both read authorization",
        UPSTREAM + "--caller header:|needs the name of a text header",
        UPSTREAM + "--caller header:user-bin|needs the name of a text header",
        UPSTREAM + "--caller header:Authorization|once its token is refreshed",
        UPSTREAM + "--caller header:opledger-user|those are dropped",
        UPSTREAM + "--caller mtls|--tls-client-ca",
        JWT + "|needs --jwks",
        JWT + "--jwks FILE.missing|Cannot read --jwks",
        JWT + "--jwks FILE|Cannot read --jwks",
        PROXY + "--jwks FILE|need --caller jwt",
        PROXY + "--not-applied-codes OK|not an error code",
        PROXY + "--require-key a.B/C/D|Cannot use --require-key",
        PROXY + "--admin-listen :0 --tls-client-ca FILE|--admin-token-file or --admin-client-ca",
        PROXY + "--max-open-calls 0|at least 1",
        PROXY + "--upstream-cert FILE|need each other",
        PROXY + "--upstream-ca FILE|TLS files",
        PROXY + "--descriptor-set FILE|not a binary FileDescriptorSet",
        PROXY + "--descriptor-set FILE.missing|no such file"
      })
  void mistakeIsNamed(String flags, String message) throws Exception {
    Path junk = Files.writeString(directory.resolve("junk"), "syntax = \"proto3\";");

    assertRefused(flags.replace("FILE", junk.toString()), message);
  }

  @Test
  void descriptorSetWithoutItsImportsSaysHowToMakeOne() throws Exception {
    FileDescriptorSet set =
        FileDescriptorSet.newBuilder()
            .addFile(Operation.getDescriptor().getFile().toProto())
            .build();
    Path file = Files.write(directory.resolve("set"), set.toByteArray());

    assertRefused(PROXY + "--descriptor-set " + file, "--include_imports");
  }

  @Test
  void keySetOfSharedSecretsIsRefused() throws Exception {
    Path file =
        Files.writeString(directory.resolve("keys"), "{\"keys\":[{\"kty\":\"oct\",\"k\":\"AA\"}]}");

    assertRefused(JWT + "--jwks " + file, "no RSA or EC key");
  }

  @ParameterizedTest
  @ValueSource(strings = {"RESOURCE_EXHAUSTED", "ResourceExhausted", "resource-exhausted", "8"})
  void statusCodeIsReadInAnyLibrarysSpelling(String code) {
    assertThat(settings(PROXY + "--not-applied-codes " + code).policy().flags().notAppliedCodes())
        .containsExactly(Status.Code.RESOURCE_EXHAUSTED.value());
  }

  @ParameterizedTest
  @ValueSource(strings = {":0 --admin-client-ca ca", ":0 --admin-token-file tokens", "127.0.0.1:0"})
  void adminPortThatClientsCannotUseIsAccepted(String admin) {
    assertThat(settings(PROXY + "--tls-client-ca clients --admin-listen " + admin)).isNotNull();
  }

  /** Building a proxy looks up no name and opens no connection. */
  @ParameterizedTest
  @ValueSource(strings = {"[::1]:9", "localhost:9"})
  void upstreamMayBeANameOrAnIpv6Address(String address) {
    try (Proxy proxy = new Proxy(settings("--caller single --upstream " + address), false)) {
      assertThat(proxy.isHealthy()).isFalse();
    }
  }

  private static void assertRefused(String flags, String message) {
    assertThatExceptionOfType(StartupException.class)
        .isThrownBy(() -> new Proxy(settings(flags), false).close())
        .withMessageContaining(message);
  }

  private static ProxySettings settings(String flags) {
    CommandLine main = Main.commandLine();
    main.parseArgs(("serve " + flags).split(" +"));
    ServeCommand command = main.getSubcommands().get("serve").getCommand();
    return command.proxy.settings(command.options);
  }
}
