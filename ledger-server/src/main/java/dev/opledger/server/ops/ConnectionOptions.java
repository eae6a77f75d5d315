package dev.opledger.server.ops;

import dev.opledger.grpc.TokenFile;
import dev.opledger.grpc.TokenFile.Token;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.ReloadedFile;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.tls.Authorities;
import dev.opledger.server.tls.Identity;
import dev.opledger.server.tls.RotatingTls;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.stub.MetadataUtils;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;
import picocli.CommandLine.ScopeType;

/**
 * How to reach the admin port. No flag shares a name with one of a server's, so the variables in a
 * server's container do not change what this command does.
 */
@SuppressWarnings("NullAway.Init") // picocli sets the fields that have a default.
final class ConnectionOptions {
  @Option(
      names = "--admin",
      paramLabel = "HOST:PORT",
      defaultValue = "127.0.0.1:50052",
      scope = ScopeType.INHERIT,
      description = "The admin port of any instance.")
  HostPort address;

  @Option(
      names = "--token-file",
      paramLabel = "FILE",
      scope = ScopeType.INHERIT,
      description = "Holds your token, alone or as its line of --admin-token-file.")
  @Nullable Path tokenFile;

  @Option(
      names = "--admin-tls",
      scope = ScopeType.INHERIT,
      description = "Uses TLS, trusting the JDK's authorities. The next three imply it.")
  boolean tls;

  @Option(
      names = "--admin-ca",
      paramLabel = "FILE",
      scope = ScopeType.INHERIT,
      description = "The authorities to trust instead, in PEM.")
  @Nullable Path ca;

  @Option(
      names = "--admin-cert",
      paramLabel = "FILE",
      scope = ScopeType.INHERIT,
      description = "Your certificate chain for mutual TLS, in PEM.")
  @Nullable Path cert;

  @Option(
      names = "--admin-key",
      paramLabel = "FILE",
      scope = ScopeType.INHERIT,
      description = "Its private key, in PEM.")
  @Nullable Path key;

  @Option(
      names = "--admin-authority",
      paramLabel = "HOST",
      scope = ScopeType.INHERIT,
      description = "The name in the server's certificate, if you reach it through a tunnel.")
  @Nullable String authority;

  AdminClient open() {
    Metadata headers = new Metadata();
    try {
      if (tokenFile != null) {
        headers.put(
            Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER),
            "Bearer " + token(tokenFile));
      }
      ManagedChannelBuilder<?> channel =
          Grpc.newChannelBuilderForAddress(address.host(), address.port(), credentials())
              .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
              // The server's own settings bound a stored response.
              .maxInboundMessageSize(Integer.MAX_VALUE);
      if (authority != null) {
        channel.overrideAuthority(authority);
      }
      return new AdminClient(channel.build());
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use the --admin flags", e);
    }
  }

  /** Returns what to add to a failure that these flags may have caused. */
  String advice(Status status) {
    if (status.getCode() == Status.Code.UNAUTHENTICATED) {
      return tokenFile == null
          ? " Give it with --token-file."
          : " That of --token-file was refused.";
    }
    if (status.getCode() == Status.Code.UNIMPLEMENTED) {
      return "; is " + address + " (--admin) the admin port of an instance?";
    }
    // What the server itself says arrives with no cause.
    if (status.getCause() != null || String.valueOf(status.getDescription()).contains("closed")) {
      return "; is "
          + address
          + " (--admin) an admin port "
          + (usesTls() ? "with" : "without")
          + " TLS?";
    }
    return "";
  }

  private static String token(Path file) {
    String source = "--token-file " + file;
    List<Token> tokens =
        TokenFile.parse(source, new ReloadedFile.Source("--token-file", file).read());
    if (tokens.size() > 1) {
      throw new StartupException(source + " holds " + tokens.size() + " tokens; keep only yours");
    }
    return tokens.get(0).secret();
  }

  private boolean usesTls() {
    return tls || ca != null || cert != null || key != null;
  }

  private ChannelCredentials credentials() {
    if (!usesTls()) {
      return InsecureChannelCredentials.create();
    }
    if ((cert == null) != (key == null)) {
      throw Failure.malformed("Mutual TLS needs both --admin-cert and --admin-key");
    }
    Identity own = cert == null || key == null ? null : Identity.read("--admin", cert, key);
    Authorities trusted = ca == null ? null : Authorities.read("--admin-ca", ca);
    return RotatingTls.client(
            RotatingTls.Use.GRPC,
            own == null ? null : () -> own,
            trusted == null ? null : () -> trusted)
        .channelCredentials();
  }
}
