package dev.opledger.internal.decision;

import dev.opledger.internal.decision.Ending.Kind;
import dev.opledger.internal.decision.Facts.Declaration;
import dev.opledger.internal.decision.Facts.Mode;
import dev.opledger.internal.decision.Facts.Origin;
import dev.opledger.internal.decision.Facts.Report;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.TransactionUse;
import java.util.EnumSet;
import java.util.Set;

/** Turns the words in the tests' tables into facts, and decisions back into words. */
final class Case {
  static final Outcome RECEIPT = Outcome.success(new byte[] {1});

  private Case() {}

  /** Unless words say otherwise, the handler has written, and ends in time in its callback. */
  static Facts facts(Mode mode, Kind kind, String words) {
    Origin origin = Origin.DURING_CALLBACK;
    TransactionUse use =
        mode == Mode.TRANSACTIONAL ? TransactionUse.WRITTEN : TransactionUse.UNUSED;
    Set<Declaration> declared = EnumSet.noneOf(Declaration.class);
    Set<State> steps = EnumSet.noneOf(State.class);
    Set<String> given = words == null ? Set.of() : Set.of(words.split(" +"));
    for (String word : given) {
      switch (word) {
        case "after-callback" -> origin = Origin.AFTER_CALLBACK;
        case "no-attempt" -> origin = Origin.WITHOUT_ATTEMPT;
        case "unused" -> use = TransactionUse.UNUSED;
        case "read" -> use = TransactionUse.READ;
        case "declared" -> declared.add(Declaration.NOT_APPLIED);
        case "keep" -> declared.add(Declaration.KEEP_WRITES_ON_REFUSAL);
        case "undone" -> declared.add(Declaration.STEPS_UNDONE);
        case "step-applied", "skipped" -> steps.add(State.COMMITTED);
        case "step-refused" -> steps.add(State.REJECTED);
        case "step-running" -> steps.add(State.IN_PROGRESS);
        case "step-unknown" -> steps.add(State.COMPLETION_UNKNOWN);
        case "overdue", "too-large", "doomed", "dropped" -> {}
        default -> throw new IllegalArgumentException(word);
      }
    }
    return new Facts(
        mode,
        new Report(
            given.contains("dropped") ? Ending.RESPONSE_DROPPED : ending(kind),
            origin,
            declared,
            ""),
        given.contains("overdue"),
        !given.contains("too-large"),
        use,
        new StepFacts(steps, given.contains("skipped"), given.contains("doomed") ? "doom" : null));
  }

  static Ending ending(Kind kind) {
    return kind == Kind.SUCCESS
        ? Ending.success(RECEIPT)
        : Ending.error(kind, "X", Outcome.refusal("no"), new Ending.Signs(false, false, false));
  }

  /** Such as "RECORD RELEASED own". */
  static String words(Plan plan) {
    return plan.write() + " " + plan.to() + " " + words(plan.answer());
  }

  static String words(Answer answer) {
    if (answer instanceof Answer.Declined declined) {
      return declined.reason().name();
    }
    return answer instanceof Answer.Replayed ? "replay" : "own";
  }

  static String tidy(String cell) {
    return cell.replaceAll(" +", " ").replaceAll("\\bUNKNOWN", "COMPLETION_UNKNOWN");
  }
}
