package dev.opledger.internal.decision;

import java.sql.SQLException;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Recognises the exceptions of a transaction that lost a race, and that a retry can win. */
final class Conflicts {
  private static final int MAX_CAUSES = 16;

  /** A serialization failure and a deadlock. */
  private static final Set<String> STATES = Set.of("40001", "40P01");

  /** By name, since the ledger depends on none of these libraries. */
  private static final Set<String> OPTIMISTIC_LOCKS =
      Set.of(
          "jakarta.persistence.OptimisticLockException",
          "javax.persistence.OptimisticLockException",
          "org.hibernate.StaleStateException",
          "org.hibernate.dialect.lock.OptimisticEntityLockException",
          "org.jooq.exception.DataChangedException",
          "org.springframework.dao.OptimisticLockingFailureException");

  private Conflicts() {}

  static boolean isBehind(@Nullable Throwable failure) {
    Throwable cause = failure;
    for (int depth = 0; cause != null && depth < MAX_CAUSES; depth++, cause = cause.getCause()) {
      if (cause instanceof SQLException sql && STATES.contains(String.valueOf(sql.getSQLState()))) {
        return true;
      }
      for (Class<?> type = cause.getClass(); type != null; type = type.getSuperclass()) {
        if (OPTIMISTIC_LOCKS.contains(type.getName())) {
          return true;
        }
      }
    }
    return false;
  }
}
