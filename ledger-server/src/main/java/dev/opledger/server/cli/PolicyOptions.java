package dev.opledger.server.cli;

import dev.opledger.server.policy.Patterns;
import dev.opledger.server.policy.Policy;
import dev.opledger.server.policy.Protocol;
import dev.opledger.server.startup.StartupException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Help.Visibility;
import picocli.CommandLine.Option;

/** The flags that say how the proxy treats each method. */
final class PolicyOptions {
  @Option(
      names = "--policy",
      paramLabel = "FILE",
      description =
          "A YAML file of rules for each method. The flags give what a rule leaves out.%n"
              + "  Default: none")
  @Nullable Path file;

  @Option(
      names = "--require-key",
      paramLabel = "PATTERN",
      split = ",",
      showDefaultValue = Visibility.NEVER,
      description =
          "Methods that refuse a call with no key, such as pkg.Service/Method, pkg.Service/*,"
              + " 'POST /orders/*' or *.%n  Default: none")
  List<String> requireKey = new ArrayList<>();

  @Option(
      names = "--skip",
      paramLabel = "PATTERN",
      split = ",",
      showDefaultValue = Visibility.NEVER,
      description =
          "Methods that pass through, key or not. It wins over --require-key.%n  Default: none")
  List<String> skip = new ArrayList<>();

  @Option(
      names = "--not-applied-codes",
      paramLabel = "CODE",
      split = ",",
      showDefaultValue = Visibility.NEVER,
      description =
          "Status codes that the upstream sends only when a call had no effect, so that its key"
              + " may run again.%n  Default: none")
  List<String> notAppliedCodes = new ArrayList<>();

  boolean isGiven() {
    return file != null || !Stream.of(requireKey, skip, notAppliedCodes).allMatch(List::isEmpty);
  }

  /** Throws {@link StartupException} for a mistake. */
  Policy read(Protocol protocol) {
    return Policy.read(
        file,
        new Policy.Flags(
            protocol,
            patterns(protocol, "--require-key", requireKey, /* skips= */ false),
            patterns(protocol, "--skip", skip, /* skips= */ true),
            codes(protocol)));
  }

  private Set<Integer> codes(Protocol protocol) {
    try {
      return Set.copyOf(notAppliedCodes.stream().map(protocol::code).toList());
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use --not-applied-codes", e);
    }
  }

  private static Patterns patterns(
      Protocol protocol, String flag, List<String> typed, boolean skips) {
    try {
      return protocol.ofFlag(typed, skips);
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use " + flag, e);
    }
  }
}
