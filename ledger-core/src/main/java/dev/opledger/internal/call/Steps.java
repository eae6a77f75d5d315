package dev.opledger.internal.call;

import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.StepException;
import dev.opledger.internal.decision.StepFacts;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Token;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Runs one attempt's steps, and keeps track of the states of its operation's. Thread-safe. */
final class Steps {
  private static final Pattern NAME = Pattern.compile("[A-Za-z0-9_-]{1,64}");
  private static final int MAX_STEPS = 1000;

  private enum Phase {
    IDLE,
    RUNNING,
    CLOSED
  }

  private final Call call;
  private final Token token;

  /** By method. A step that this attempt is running is {@code IN_PROGRESS}. */
  private final Map<String, State> states;

  private final Set<String> asked = new HashSet<>();
  private Phase phase = Phase.IDLE;
  private @Nullable String doom;

  Steps(Call call, Token token, Map<String, State> found) {
    this.call = call;
    this.token = token;
    this.states = new HashMap<>(found);
  }

  byte[] run(String name, String input, Ledger.Block block, long remainingNanos)
      throws RejectedException {
    if (!NAME.matcher(name).matches()) {
      throw new IllegalArgumentException("a step's name is 1 to 64 letters, digits, _ or -");
    }
    if (input.isEmpty()) {
      throw new IllegalArgumentException(
          "the input of step "
              + name
              + " is empty: name what it is asked to do, such as the amount");
    }
    String method = call.submission.identity().method() + '#' + name;
    // Operators name a step by its method, so that must be within the limit on methods.
    String unused = Identity.methodName(method);
    State before = begin(name, method);
    Result result = null;
    try {
      Duration timeout = Duration.ofNanos(Math.max(0, remainingNanos));
      result = new BlockRun(block).runStep(call, token, method, input, timeout);
    } finally {
      end(method, stateAfter(result, before), doomAfter(name, result));
    }
    if (result instanceof Result.Applied applied) {
      String noResult = "step " + name + " was applied, but has no stored result";
      return applied.response().orElseThrow(() -> new StepException(noResult, true, null));
    }
    if (result instanceof Result.Rejected rejected) {
      throw new RejectedException(rejected.message());
    }
    throw new StepException(String.valueOf(doomAfter(name, result)), false, causeOf(result));
  }

  private synchronized State begin(String name, String method) {
    if (doom != null) {
      throw new StepException("step " + name + " was not run, because " + doom, false, null);
    }
    if (states.size() >= MAX_STEPS && !states.containsKey(method)) {
      throw new IllegalStateException(
          "step " + name + " cannot run: an operation has at most 1,000 steps");
    }
    if (phase != Phase.IDLE || !asked.add(method)) {
      throw new IllegalStateException(
          "step %s cannot run: steps run one at a time, each name once, before the attempt ends"
              .formatted(name));
    }
    State before = states.getOrDefault(method, State.RELEASED);
    // It may be an applied step under a new name, or build on a charge that was refunded.
    if (before == State.RELEASED && hasSkipped()) {
      states.put(method, State.COMPLETION_UNKNOWN);
      doom = "step " + name + " came before a step that an earlier attempt applied";
      throw new StepException(doom, false, null);
    }
    phase = Phase.RUNNING;
    states.put(method, State.IN_PROGRESS);
    return before;
  }

  private synchronized void end(String method, State state, @Nullable String why) {
    states.put(method, state);
    if (phase == Phase.RUNNING) {
      phase = Phase.IDLE;
      doom = why;
    }
  }

  /** {@code result} is null if the block threw an {@link Error}. */
  private static State stateAfter(@Nullable Result result, State before) {
    if (result instanceof Result.Applied) {
      return State.COMMITTED;
    } else if (result instanceof Result.Rejected) {
      return State.REJECTED;
    } else if (result instanceof Result.Retry retry) {
      return retry.reason() == Reason.IN_PROGRESS ? State.IN_PROGRESS : before;
    }
    // After another input too: nobody knows whether what this attempt wanted has happened.
    return State.COMPLETION_UNKNOWN;
  }

  /** Why the attempt can store no outcome after this result of a step, or null if it can. */
  private static @Nullable String doomAfter(String name, @Nullable Result result) {
    if (result instanceof Result.Applied || result instanceof Result.Rejected) {
      return null;
    } else if (result instanceof Result.Retry) {
      return "step " + name + " could not run";
    } else if (result instanceof Result.KeyReused) {
      return "step " + name + " was begun by an earlier attempt with another input";
    }
    return "step " + name + " may or may not have been applied";
  }

  private static @Nullable Throwable causeOf(Result result) {
    if (result instanceof Result.Unknown unknown) {
      return unknown.cause();
    }
    return result instanceof Result.Retry retry ? retry.cause() : null;
  }

  /** Lets no further step begin. */
  synchronized StepFacts close() {
    if (phase == Phase.RUNNING) {
      doom = "the attempt ended during a step";
    }
    phase = Phase.CLOSED;
    return facts();
  }

  synchronized StepFacts facts() {
    if (states.isEmpty()) {
      return StepFacts.NONE;
    }
    return new StepFacts(Set.copyOf(states.values()), hasSkipped(), doom);
  }

  private boolean hasSkipped() {
    return states.entrySet().stream()
        .anyMatch(step -> step.getValue() == State.COMMITTED && !asked.contains(step.getKey()));
  }
}
