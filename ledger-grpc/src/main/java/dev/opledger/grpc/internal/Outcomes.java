package dev.opledger.grpc.internal;

import static java.nio.charset.StandardCharsets.US_ASCII;

import dev.opledger.internal.Outcome;
import dev.opledger.internal.Outcome.Entry;
import io.grpc.KnownLength;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Converts between a gRPC answer and the outcome that is stored for it. */
final class Outcomes {
  private static final String LEDGER_PREFIX = "opledger-";

  /** The names that {@link Metadata.Key} accepts. A foreign peer can send others. */
  private static final Pattern VALID_NAME = Pattern.compile("[a-z0-9_.-]+");

  /** These, like all that start with "grpc-" but the error details, belong to one exchange. */
  private static final Set<String> NOT_STORED =
      Set.of(
          "content-type",
          "content-length",
          "content-encoding",
          "accept-encoding",
          "te",
          "trailer",
          "connection",
          "date",
          "set-cookie");

  private Outcomes() {}

  /** Removes what only the ledger may say, so that no client or handler can pass for it. */
  static void dropLedgerMetadata(Metadata metadata) {
    for (String name : metadata.keys()) {
      boolean reserved = name.startsWith(LEDGER_PREFIX) || name.equals(Headers.REPLAYED.name());
      if (reserved && VALID_NAME.matcher(name).matches()) {
        Metadata.Key<?> key = isBinary(name) ? binary(name) : Headers.ascii(name);
        metadata.discardAll(key);
      }
    }
  }

  static Outcome of(
      Status status, @Nullable Metadata headers, Metadata trailers, byte @Nullable [] body) {
    return new Outcome(
        status.getCode().value(),
        Objects.requireNonNullElse(status.getDescription(), ""),
        headers == null ? null : toEntries(headers),
        toEntries(trailers),
        body);
  }

  static Status statusOf(Outcome outcome) {
    Status status = Status.fromCodeValue(outcome.code());
    return outcome.message().isEmpty() ? status : status.withDescription(outcome.message());
  }

  static <T> byte[] serialize(T message, MethodDescriptor.Marshaller<T> marshaller) {
    try (InputStream in = marshaller.stream(message)) {
      // gRPC's own streams know their length, and reading just that spares a large buffer.
      return in instanceof KnownLength ? in.readNBytes(in.available()) : in.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static Metadata toMetadata(List<Entry> entries) {
    Metadata metadata = new Metadata();
    for (Entry entry : entries) {
      if (isBinary(entry.name())) {
        metadata.put(binary(entry.name()), entry.value());
      } else {
        metadata.put(Headers.ascii(entry.name()), new String(entry.value(), US_ASCII));
      }
    }
    return metadata;
  }

  private static List<Entry> toEntries(Metadata metadata) {
    List<Entry> entries = new ArrayList<>();
    for (String name : new TreeSet<>(metadata.keys())) {
      if (!isStored(name)) {
        continue;
      }
      if (isBinary(name)) {
        Objects.requireNonNull(metadata.getAll(binary(name)))
            .forEach(value -> entries.add(new Entry(name, value)));
      } else {
        Objects.requireNonNull(metadata.getAll(Headers.ascii(name)))
            .forEach(value -> entries.add(new Entry(name, value.getBytes(US_ASCII))));
      }
    }
    return entries;
  }

  private static boolean isStored(String name) {
    return name.equals(Errors.DETAILS.name())
        || (!name.startsWith("grpc-")
            && !NOT_STORED.contains(name)
            && VALID_NAME.matcher(name).matches());
  }

  private static boolean isBinary(String name) {
    return name.endsWith(Metadata.BINARY_HEADER_SUFFIX);
  }

  private static Metadata.Key<byte[]> binary(String name) {
    return Metadata.Key.of(name, Metadata.BINARY_BYTE_MARSHALLER);
  }
}
