package dev.opledger.server.policy;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.http.internal.digest.JsonFields;
import dev.opledger.http.internal.route.Route;
import dev.opledger.http.internal.route.RoutePattern;
import io.grpc.Status;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * How patterns, codes and fields are written for each kind of upstream. Every method that reads
 * text throws {@link IllegalArgumentException} for text that it cannot use.
 */
public enum Protocol {
  GRPC("pkg.Service/Method") {
    private static final Pattern FIELD_PATH = Pattern.compile("[A-Za-z_]\\w*(\\.[A-Za-z_]\\w*)*");

    @Override
    public Patterns ofFlag(List<String> typed, boolean skips) {
      // Each errs towards protection: some servers take a path in any letter case.
      return new MethodPatterns(typed, /* exactCase= */ skips);
    }

    @Override
    Patterns ofRule(List<String> typed, boolean skips) {
      typed.forEach(MethodPatterns::wellFormed);
      return MethodPatterns.ofRule(typed, skips);
    }

    @Override
    public int code(String typed) {
      return StatusCodes.parse(typed).value();
    }

    @Override
    String nameOf(int code) {
      return Status.fromCodeValue(code).getCode().name();
    }

    @Override
    boolean isDoubtful(int code) {
      return StatusCodes.DOUBTFUL.contains(Status.fromCodeValue(code).getCode());
    }

    @Override
    String fieldPath(String typed) {
      return JsonFields.checkPath(typed, FIELD_PATH);
    }

    @Override
    void checkLabels(Set<String> paths) {
      ExecutableApi.checkLabelNames(paths);
    }
  },

  HTTP("POST /orders") {
    @Override
    public Patterns ofFlag(List<String> typed, boolean skips) {
      return new RoutePatterns(typed.stream().map(text -> new RoutePattern(text, skips)).toList());
    }

    @Override
    Patterns ofRule(List<String> typed, boolean skips) {
      return ofFlag(typed, skips);
    }

    @Override
    public int code(String typed) {
      if (!typed.strip().matches("[0-9]{3}")) {
        throw new IllegalArgumentException("'" + typed + "' is not an error status such as 429");
      }
      return Route.checkNotApplied(Integer.parseInt(typed.strip()));
    }

    @Override
    String nameOf(int code) {
      return Integer.toString(code);
    }

    @Override
    boolean isDoubtful(int code) {
      return code >= 500;
    }

    @Override
    String fieldPath(String typed) {
      return JsonFields.checkPath(typed);
    }

    @Override
    void checkLabels(Set<String> paths) {
      JsonFields.checkLabels(paths);
    }
  };

  final String samplePattern;

  Protocol(String samplePattern) {
    this.samplePattern = samplePattern;
  }

  /** {@code skips} says that the patterns take protection away, and so are read narrowly. */
  public abstract Patterns ofFlag(List<String> typed, boolean skips);

  abstract Patterns ofRule(List<String> typed, boolean skips);

  /** The number of an error's code. */
  public abstract int code(String typed);

  abstract String nameOf(int code);

  /** Whether a balancer, a mesh or the upstream's own library may send it after the effect. */
  abstract boolean isDoubtful(int code);

  abstract String fieldPath(String typed);

  abstract void checkLabels(Set<String> paths);
}
