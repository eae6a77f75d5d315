package dev.opledger.server.policy;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.Status;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Policies for tests. */
final class Policies {
  static final Policy.Flags NO_FLAGS = flags(List.of(), List.of());

  private Policies() {}

  static Policy.Flags flags(List<String> requireKey, List<String> skip, Status.Code... codes) {
    return new Policy.Flags(
        Protocol.GRPC,
        new MethodPatterns(requireKey, false),
        new MethodPatterns(skip, true),
        Stream.of(codes).map(Status.Code::value).collect(Collectors.toSet()));
  }

  /** A file whose line 1 is {@code methods:}. A semicolon starts a new line, and "-" a rule. */
  static byte[] rules(String lines) {
    StringBuilder text = new StringBuilder("methods:\n");
    for (String line : lines.split("; ", -1)) {
      text.append(line.startsWith("-") ? "  " : "    ").append(line).append('\n');
    }
    return text.toString().getBytes(UTF_8);
  }

  static Policy read(Path directory, byte[] file, Policy.Flags flags) {
    try {
      return Policy.read(Files.write(directory.resolve("policy.yaml"), file), flags);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
