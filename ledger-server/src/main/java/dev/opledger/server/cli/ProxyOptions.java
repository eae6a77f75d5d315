package dev.opledger.server.cli;

import com.google.common.math.IntMath;
import dev.opledger.http.internal.call.HttpService;
import dev.opledger.internal.caller.CallerKind;
import dev.opledger.server.jwt.JwtCallers;
import dev.opledger.server.options.InstanceOptions;
import dev.opledger.server.options.PortOptions;
import dev.opledger.server.options.Quantities;
import dev.opledger.server.policy.Protocol;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.tls.Authorities;
import dev.opledger.server.tls.Identity;
import dev.opledger.server.tls.RotatingTls;
import java.nio.file.Path;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Help.Visibility;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** The flags that make {@code serve} a proxy. */
public final class ProxyOptions {
  @Option(
      names = "--upstream",
      paramLabel = "ADDRESS",
      converter = UpstreamAddress.Parser.class,
      description =
          "The service to stand in front of: HOST:PORT for gRPC, or http://HOST:PORT or https://HOST:PORT.%n  Default: none, and no proxy")
  @Nullable UpstreamAddress target;

  @Option(
      names = "--service",
      paramLabel = "NAME",
      description =
          "The name to which an HTTP upstream's keys belong. Under a new name a retry would run again.%n  Default: none; an HTTP upstream requires it")
  @Nullable String service;

  @Mixin CallerOptions callers = new CallerOptions();

  @Option(
      names = "--upstream-tls",
      // Without these, the flag would turn OPLEDGER_UPSTREAM_TLS=true into false.
      arity = "0..1",
      fallbackValue = "true",
      paramLabel = "true|false",
      defaultValue = "false",
      showDefaultValue = Visibility.ALWAYS,
      description = "Calls the upstream over TLS. Each of the next three flags implies it.")
  boolean upstreamTls;

  @Option(
      names = "--upstream-ca",
      paramLabel = "FILE",
      description = "The authorities of the upstream's certificate, in PEM.%n  Default: the JDK's")
  @Nullable Path upstreamCa;

  @Option(
      names = "--upstream-cert",
      paramLabel = "FILE",
      description = "The certificate chain shown to the upstream, in PEM.%n  Default: none")
  @Nullable Path upstreamCert;

  @Option(
      names = "--upstream-key",
      paramLabel = "FILE",
      description = "Its private key, in unencrypted PEM.%n  Default: none")
  @Nullable Path upstreamKey;

  @Option(
      names = "--upstream-authority",
      paramLabel = "NAME",
      description =
          "The name that the upstream's certificate must have, also sent as :authority."
              + " Over HTTP it replaces the client's Host only if it is given.%n"
              + "  Default: --upstream")
  @Nullable String upstreamAuthority;

  @Option(
      names = "--descriptor-set",
      paramLabel = "FILE",
      description =
          "The upstream's FileDescriptorSet, with its imports.%n"
              + "  Default: the upstream's reflection")
  @Nullable Path descriptorSet;

  @Mixin PolicyOptions policy = new PolicyOptions();

  @Option(
      names = "--max-request-bytes",
      paramLabel = "SIZE",
      defaultValue = "4MiB",
      converter = Quantities.Bytes.class,
      description = "The largest request message, or body of a keyed HTTP request.")
  int maxRequestBytes;

  @Option(
      names = "--max-relayed-bytes",
      paramLabel = "SIZE",
      defaultValue = "16MiB",
      converter = Quantities.Bytes.class,
      description =
          "The largest response message, or body of a keyed HTTP response, that is taken from the upstream.")
  int maxRelayedBytes;

  @Option(
      names = "--max-header-bytes",
      paramLabel = "SIZE",
      defaultValue = "8KiB",
      converter = Quantities.Bytes.class,
      description = "The most request headers on one call; --caller jwt adds 16KiB for the token.")
  int maxHeaderBytes;

  @Option(
      names = "--max-open-calls",
      paramLabel = "N",
      defaultValue = "2048",
      description =
          "How many calls may be open, keyed or not; more get RESOURCE_EXHAUSTED, 429 or 503.")
  int maxOpenCalls;

  @Option(
      names = "--window-bytes",
      paramLabel = "SIZE",
      defaultValue = "256KiB",
      converter = Quantities.Bytes.class,
      description = "The HTTP/2 flow-control window towards clients and the upstream.")
  int windowBytes;

  /** Returns null if no proxy is asked for. Throws {@link StartupException} for a mistake. */
  public @Nullable ProxySettings settings(InstanceOptions options) {
    PortOptions ports = options.ports;
    if (target == null) {
      if (Stream.of(
                  callers.caller,
                  callers.jwks,
                  service,
                  descriptorSet,
                  upstreamCa,
                  upstreamCert,
                  upstreamAuthority)
              .anyMatch(Objects::nonNull)
          || policy.isGiven()) {
        throw new StartupException(
            "The proxy's flags, such as --caller, need --upstream HOST:PORT");
      }
      return null;
    }
    HostPort upstream = target.address();
    boolean tls = target.https() || usesTls();
    if (upstream.port() == 0) {
      throw new StartupException("--upstream needs a port other than 0");
    }

    if (upstream.reaches(ports.listen) || upstream.reaches(ports.adminListen)) {
      throw new StartupException(
          "--upstream "
              + upstream
              + " is the proxy's own address; change --listen or --admin-listen");
    }
    ports.requireOperatorsApartFromClients();
    CallerKind resolver = callers.resolver(ports);
    int tokenBytes = callers.usesTokens() ? JwtCallers.TOKEN_BYTES : 0;
    return new ProxySettings(
        upstream,
        httpService(target),
        upstreamAuthority != null,
        authority(upstream, tls),
        tls ? upstreamTls(target.protocol()) : null,
        resolver,
        descriptorSet,
        policy.read(target.protocol()),
        new ProxySettings.Limits(
            positive("--max-request-bytes", maxRequestBytes),
            positive("--max-relayed-bytes", maxRelayedBytes),
            IntMath.saturatedAdd(positive("--max-header-bytes", maxHeaderBytes), tokenBytes),
            positive("--window-bytes", windowBytes),
            positive("--max-open-calls", maxOpenCalls),
            options.ledger.maxBufferedBytes));
  }

  private @Nullable String httpService(UpstreamAddress upstream) {
    if (upstream.protocol() == Protocol.GRPC) {
      if (service != null) {
        throw new StartupException(
            "--service is for an HTTP upstream, such as http://" + upstream.address());
      }
      return null;
    }
    if (service == null) {
      throw new StartupException(
          "An HTTP upstream needs --service NAME, to which its keys belong. For gRPC, write --upstream "
              + upstream.address());
    } else if (descriptorSet != null) {
      throw new StartupException("--descriptor-set is for a gRPC upstream");
    } else if (usesTls() && !upstream.https()) {
      throw new StartupException(
          "The upstream's TLS flags need --upstream https://" + upstream.address());
    }
    try {
      var unused = HttpService.methodOf(service);
      return service;
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use --service", e);
    }
  }

  private String authority(HostPort dialled, boolean tls) {
    if (upstreamAuthority == null) {
      if (tls && dialled.host().contains("_")) {
        throw new StartupException(
            "A certificate cannot be checked against a host with an underscore; give the name that"
                + " it has as --upstream-authority");
      }
      return dialled.toString();
    }
    if (!HostPort.isAuthority(upstreamAuthority.strip())) {
      throw new StartupException(
          "--upstream-authority is not NAME or NAME:PORT, such as pay.example.com");
    }
    return upstreamAuthority.strip();
  }

  private boolean usesTls() {
    return upstreamTls || upstreamCa != null || upstreamCert != null || upstreamKey != null;
  }

  private RotatingTls upstreamTls(Protocol protocol) {
    if ((upstreamCert == null) != (upstreamKey == null)) {
      throw new StartupException("--upstream-cert and --upstream-key need each other");
    }
    try {
      return RotatingTls.client(
          protocol == Protocol.GRPC ? RotatingTls.Use.GRPC : RotatingTls.Use.HTTP,
          upstreamCert == null || upstreamKey == null
              ? null
              : Identity.watch("--upstream", upstreamCert, upstreamKey),
          upstreamCa == null ? null : Authorities.watch("--upstream-ca", upstreamCa));
    } catch (StartupException e) {
      throw new StartupException("Cannot use the upstream's TLS files", e);
    }
  }

  private static int positive(String flag, int value) {
    if (value < 1) {
      throw new StartupException(flag + " must be at least 1");
    }
    return value;
  }
}
