package dev.opledger.server.proxy;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.util.Objects.requireNonNull;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.server.runtime.MemoryBudget;
import dev.opledger.server.runtime.PortLimits;
import dev.opledger.server.transport.UpstreamSockets;
import io.grpc.ClientStreamTracer;
import io.grpc.InternalMetadata;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Counts an upstream's answer in the {@link MemoryBudget} as it arrives, and stops the upstream
 * when the budget says so. An answer is heard on the socket's thread.
 */
final class AnswerMeter extends ClientStreamTracer {
  private static final Logger log = LoggerFactory.getLogger(AnswerMeter.class);

  /** With one more frame of 16 KiB this is under half the first window, where gRPC refills it. */
  private static final int UNASKED_BYTES = 16_000;

  private static final int KEPT_HEADER_BYTES = 4 << 10;
  private static final Set<String> NEEDED_HEADERS =
      Set.of("content-type", InflatingListener.ENCODING.name());

  private final MemoryBudget.Account account;
  private final String method;
  private final int windowBytes;
  private volatile UpstreamSockets.@Nullable Stream stream;

  // Of the message that is arriving.
  private long arrivedBytes;
  private long askedBytes = UNASKED_BYTES;

  AnswerMeter(MemoryBudget.Account account, String method, int windowBytes) {
    this.account = account;
    this.method = method;
    this.windowBytes = windowBytes;
  }

  /** gRPC looks at the headers only after this. */
  @Override
  public void inboundHeaders(Metadata headers) {
    stream = UpstreamSockets.answering();
    if (!account.hasRoomForHeaders(PortLimits.sizeOf(headers))) {
      log.warn("Left out the long response headers of a call to {}: memory is short", method);
      ExecutableApi.dropMetadata(headers, longestHeaders(headers)::contains);
    }
    InflatingListener.postpone(headers);
    account.addMetadata(PortLimits.sizeOf(headers));
  }

  /** Asks for room one window ahead. The window grows with the message, to spare short ones. */
  @Override
  public void inboundWireSize(long bytes) {
    arrivedBytes += bytes;
    if (arrivedBytes > askedBytes) {
      UpstreamSockets.Stream answer = requireNonNull(stream);
      int window = (int) Math.min(windowBytes, 4 * arrivedBytes);
      long more = arrivedBytes + window - askedBytes;
      askedBytes += more;
      answer.closeWindow();
      account.whenRoomFor(more, () -> answer.openWindow(window));
    }
  }

  @Override
  public void inboundMessageRead(int index, long wireBytes, long plainBytes) {
    // A stream gets its whole window with its second message, or back after a large one.
    if (index == 1 || askedBytes > UNASKED_BYTES) {
      requireNonNull(stream).openWindow(windowBytes);
    }
    arrivedBytes = 0;
    askedBytes = UNASKED_BYTES;
    account.responseArrived(wireBytes);
  }

  @Override
  public void inboundTrailers(Metadata trailers) {
    stream = UpstreamSockets.answering();
    end(PortLimits.sizeOf(trailers));
  }

  /** gRPC has taken the status message out of the trailers. */
  @Override
  public void streamClosed(Status status) {
    if (stream != null && status.getDescription() != null) {
      end(status.getDescription().length());
    }
  }

  /** The names without which the others fit in {@link #KEPT_HEADER_BYTES}. */
  private static Set<String> longestHeaders(Metadata headers) {
    Map<String, Integer> sizes = new HashMap<>();
    byte[][] namesAndValues = InternalMetadata.serialize(headers);
    for (int i = 0; i < namesAndValues.length; i += 2) {
      String name = new String(namesAndValues[i], US_ASCII);
      int bytes = PortLimits.BYTES_PER_HEADER + name.length() + namesAndValues[i + 1].length;
      sizes.merge(name, bytes, Integer::sum);
    }
    Set<String> names = new HashSet<>();
    long total = 0;
    for (var header : sizes.entrySet().stream().sorted(Map.Entry.comparingByValue()).toList()) {
      total += header.getValue();
      if (total > KEPT_HEADER_BYTES && !NEEDED_HEADERS.contains(header.getKey())) {
        names.add(header.getKey());
      }
    }
    return names;
  }

  private void end(long metadataBytes) {
    UpstreamSockets.Stream answer = requireNonNull(stream);
    account.addMetadata(metadataBytes);
    if (account.answerEnded(answer::resumeConnection)) {
      answer.pauseConnection();
    }
  }
}
