package dev.opledger.it.support;

import java.util.List;

/**
 * One request to PostgreSQL, as a {@link Relay} sees it.
 *
 * @param statements the text of each statement that it runs, prepared ones included
 */
public record Trip(List<String> statements) {
  /** What a round trip is for. All but {@link #OTHER} end in COMMIT. */
  public enum Kind {
    CLAIM("ON CONFLICT (key_hash, caller, method)"),
    RECLAIM("attempt = o.attempt + 1"),
    READ("AS k(key_hash"),
    /** An owner's write on the ledger's own pool: an outcome, a release, a fence or an unknown. */
    TRANSITION("AS t(key_hash"),
    /** A transactional handler's outcome and COMMIT. */
    HANDLER_COMMIT(".commit_attempt("),
    SWEEP("WITH judged"),
    /** Any other transaction of the ledger's own: leases, the purge, operators' requests. */
    BACKGROUND("BEGIN ISOLATION LEVEL READ COMMITTED"),
    /** A handler's statements, a rollback, a pool's checks. */
    OTHER("");

    private final String mark;

    Kind(String mark) {
      this.mark = mark;
    }
  }

  public Kind kind() {
    if (commits()) {
      for (Kind kind : Kind.values()) {
        if (mentions(kind.mark)) {
          return kind;
        }
      }
    }
    return Kind.OTHER;
  }

  public boolean commits() {
    return statements.stream().anyMatch(sql -> sql.strip().equals("COMMIT"));
  }

  public boolean mentions(String text) {
    return statements.stream().anyMatch(sql -> sql.contains(text));
  }

  @Override
  public String toString() {
    return kind() == Kind.OTHER ? statements.toString() : kind().name();
  }
}
