package dev.opledger.grpc.internal.admin;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.State;
import java.util.HexFormat;
import java.util.UUID;

/**
 * A transactional operation and its steps, written straight into the table so that a test can put
 * them into any states and hold any write open. No sweep touches them: their owner has a lease.
 */
public record StoredOrder(TestDatabase database, String key, String caller) {
  public static final String METHOD = "shop.Shop/PlaceOrder";

  /** Claims a new key. */
  public static StoredOrder claim(TestDatabase database, String caller) {
    StoredOrder order = new StoredOrder(database, UUID.randomUUID().toString(), caller);
    database.execute(
        "INSERT INTO opledger.lease VALUES (7, now() + interval '1 day') ON CONFLICT DO NOTHING;"
            + order.insert(METHOD, "'TRANSACTIONAL', NULL, 3600000"));
    return order;
  }

  public String id() {
    return Identity.of(key, caller, METHOD).id().text();
  }

  public String id(String step) {
    return Identity.of(key, caller, METHOD + "#" + step).id().text();
  }

  Command command() {
    return Command.of(Effect.TRANSACTIONAL, caller, METHOD, key, new byte[0]);
  }

  /** Adds a step, and takes it to this state as its owner would. */
  public StoredOrder step(String name, State state) {
    database.execute(claiming(name) + (state == State.IN_PROGRESS ? "" : ending(name, state)));
    return this;
  }

  public StoredOrder end(State state) {
    database.execute(ending(state));
    return this;
  }

  /** The statements of a step's claim. */
  String claiming(String step) {
    return "SELECT FROM opledger.operation WHERE %s FOR SHARE;".formatted(row(METHOD))
        + insert(METHOD + "#" + step, "'EXTERNAL', '" + METHOD + "', 3153600000000");
  }

  /** The statement with which a retry claims the released operation. */
  String claimingAgain() {
    return """
    UPDATE opledger.operation SET state = 'IN_PROGRESS', attempt = attempt + 1,
      owner_call = owner_call + 1, complete_time = NULL, expire_time = NULL, cause = NULL
    WHERE state = 'RELEASED' AND %s;
    """
        .formatted(row(METHOD));
  }

  String ending(State state) {
    return update(METHOD, state);
  }

  String ending(String step, State state) {
    return update(METHOD + "#" + step, state);
  }

  /** The key is in every text that a handler could have left, so that a test can search for it. */
  private String update(String method, State state) {
    Outcome outcome =
        state == State.COMMITTED ? Outcome.success(key.getBytes(UTF_8)) : Outcome.refusal(key);
    boolean settled = state == State.COMMITTED || state == State.REJECTED;
    return """
    UPDATE opledger.operation SET state = '%s', outcome = %s, cause = '%s', outcome_reference = '%3$s',
      owner_ended = true, complete_time = %4$s,
      expire_time = (%4$s AT TIME ZONE 'UTC' + retention_millis * interval '1 millisecond')
        AT TIME ZONE 'UTC'
    WHERE %5$s;
    """
        .formatted(
            state,
            settled ? "'\\x" + HexFormat.of().formatHex(outcome.encode()) + "'" : "NULL",
            key,
            state == State.COMPLETION_UNKNOWN ? "NULL::timestamptz" : "now()",
            row(method));
  }

  private String insert(String method, String kind) {
    return """
    INSERT INTO opledger.operation (effect, parent_method, retention_millis, key_hash, caller, method,
      request_digest, state, claim_time, deadline, lease_millis,
      owner_instance, owner_call, owner_sending)
    VALUES (%s, sha256('%s'), sha256('%s'), '%s',
      sha256(''), 'IN_PROGRESS', clock_timestamp(), now() + interval '1 day', 1, 7, 1, 1);
    """
        .formatted(kind, key, caller, method);
  }

  private String row(String method) {
    return "key_hash = sha256('%s') AND caller = sha256('%s') AND method = '%s'"
        .formatted(key, caller, method);
  }
}
