package dev.opledger.server.ops;

import dev.opledger.v1.Operation;
import dev.opledger.v1.ResolveOperationRequest.Finding;
import java.util.List;
import java.util.Map;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads the values of filters and findings. */
final class FlagValues {
  private FlagValues() {}

  /** An empty filter, as from a shell variable that is not set, would match everything. */
  static final class NotEmpty implements ITypeConverter<String> {
    @Override
    public String convert(String text) {
      if (text.isEmpty()) {
        throw new TypeConversionException("it is empty");
      }
      return text;
    }
  }

  static final class Label implements ITypeConverter<Map.Entry<String, String>> {
    @Override
    public Map.Entry<String, String> convert(String text) {
      String[] parts = text.split("=", 2);
      if (parts.length < 2 || parts[0].isBlank()) {
        throw new TypeConversionException("it is not NAME=VALUE");
      }
      return Map.entry(parts[0].strip(), parts[1]);
    }
  }

  static final class StateName implements ITypeConverter<Operation.State> {
    @Override
    public Operation.State convert(String text) {
      return text.strip().equalsIgnoreCase("unknown")
          ? Operation.State.COMPLETION_UNKNOWN
          : oneOf(text, Operation.State.values());
    }
  }

  static final class FindingName implements ITypeConverter<Finding> {
    @Override
    public Finding convert(String text) {
      return oneOf(text, Finding.values());
    }
  }

  /** Leaves out the first and last values of a protobuf enum, which stand for none. */
  private static <E extends Enum<E>> E oneOf(String text, E[] values) {
    List<E> real = List.of(values).subList(1, values.length - 1);
    String name = text.strip().replace('-', '_');
    return real.stream()
        .filter(value -> value.name().equalsIgnoreCase(name))
        .findFirst()
        .orElseThrow(() -> new TypeConversionException("'" + text + "' is not one of " + real));
  }
}
