package dev.opledger.server.proxy;

import dev.opledger.internal.caller.CallerKind;
import dev.opledger.server.policy.Policy;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.tls.RotatingTls;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * What the flags of {@code serve} ask of the proxy.
 *
 * @param httpService the name to which an HTTP upstream's keys belong, or null for gRPC
 * @param authorityIsGiven whether a flag gave {@code upstreamAuthority}
 * @param upstreamAuthority the name that its certificate must have, which calls also carry
 * @param upstreamTls null for plaintext
 * @param descriptorSet null to ask the upstream's reflection
 * @param policy the one at the start; {@code UpstreamMethods} has the one in force
 */
public record ProxySettings(
    HostPort upstream,
    @Nullable String httpService,
    boolean authorityIsGiven,
    String upstreamAuthority,
    @Nullable RotatingTls upstreamTls,
    CallerKind callers,
    @Nullable Path descriptorSet,
    Policy policy,
    Limits limits) {

  /** The limits on every call, keyed or not. */
  public record Limits(
      int requestBytes,
      int relayedBytes,
      int headerBytes,
      int windowBytes,
      int openCalls,
      int bufferedBytes) {}
}
