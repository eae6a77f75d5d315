CREATE TABLE ${schema}.schema_version (
  version integer PRIMARY KEY,
  apply_time timestamptz NOT NULL DEFAULT now()
);

CREATE DOMAIN ${schema}.hash AS bytea CHECK (octet_length(VALUE) = 32);

CREATE TYPE ${schema}.state AS ENUM
  ('IN_PROGRESS', 'COMMITTED', 'REJECTED', 'RELEASED', 'COMPLETION_UNKNOWN');

CREATE TYPE ${schema}.effect AS ENUM ('TRANSACTIONAL', 'EXTERNAL');

-- Fixed-width columns come first, widest first, so that a row has no padding.
CREATE TABLE ${schema}.operation (
  claim_time timestamptz NOT NULL,
  deadline timestamptz NOT NULL,
  complete_time timestamptz,
  expire_time timestamptz,
  -- When a reconciler may next be asked.
  reconcile_time timestamptz,
  -- The owner's settings, so that an instance with other settings treats the row rightly.
  retention_millis bigint NOT NULL,
  lease_millis bigint NOT NULL,
  -- The owner's token.
  owner_instance bigint NOT NULL,
  owner_call bigint NOT NULL,
  owner_sending integer NOT NULL,
  attempt integer NOT NULL DEFAULT 1,
  reconcile_count integer,
  state ${schema}.state NOT NULL,
  effect ${schema}.effect NOT NULL,
  -- Whether the owner has reported that its handler is over.
  owner_ended boolean NOT NULL DEFAULT false,
  key_hash ${schema}.hash NOT NULL,
  caller ${schema}.hash NOT NULL,
  method text COLLATE "C" NOT NULL,
  request_digest ${schema}.hash NOT NULL,
  alternate_digest ${schema}.hash,
  trace_id text,
  outcome bytea,
  outcome_reference text,
  -- Why the row is released or unknown, or what settled an unknown.
  cause text,
  -- Who made the last change, unless the owner did.
  actor text,
  PRIMARY KEY (key_hash, caller, method)
) WITH (
  -- Every call leaves one dead entry among the IN_PROGRESS ones, which the sweep walks.
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_threshold = 100000
);

-- The server parses a constraint's expression again for every statement, and keeps a function
-- compiled. Written out in the constraint, this would be a third of the cost of storing an outcome.
CREATE FUNCTION ${schema}.is_consistent(o ${schema}.operation) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  IF o.outcome IS NOT NULL THEN
    RETURN o.state IN ('COMMITTED', 'REJECTED') AND num_nulls(o.complete_time, o.expire_time) = 0;
  ELSIF o.state = 'IN_PROGRESS' THEN
    RETURN num_nonnulls(o.complete_time, o.expire_time, o.cause) = 0;
  ELSIF o.state = 'RELEASED' THEN
    RETURN num_nulls(o.complete_time, o.expire_time, o.cause) = 0;
  END IF;
  RETURN o.state = 'COMPLETION_UNKNOWN' AND o.effect = 'EXTERNAL' AND o.cause IS NOT NULL
    AND num_nonnulls(o.complete_time, o.expire_time) = 0;
END
$$;

ALTER TABLE ${schema}.operation
  ADD CONSTRAINT state_matches_columns CHECK (${schema}.is_consistent(operation));

-- Serves the sweep, the unknown list, the stats and, merged over the states, every listing.
CREATE INDEX operation_by_state ON ${schema}.operation (state, claim_time);

CREATE INDEX operation_by_expiry ON ${schema}.operation (expire_time)
  WHERE expire_time IS NOT NULL;

CREATE TABLE ${schema}.event (
  id bigint GENERATED ALWAYS AS IDENTITY,
  event_time timestamptz NOT NULL DEFAULT clock_timestamp(),
  attempt integer NOT NULL,
  state ${schema}.state NOT NULL,
  key_hash ${schema}.hash NOT NULL,
  caller ${schema}.hash NOT NULL,
  method text COLLATE "C" NOT NULL,
  actor text NOT NULL,
  detail text NOT NULL,
  PRIMARY KEY (key_hash, caller, method, id)
);

CREATE TABLE ${schema}.lease (
  instance bigint PRIMARY KEY,
  expire_time timestamptz NOT NULL
);

-- Written beside a read, so that the read's commit waits for the synchronous standbys.
CREATE TABLE ${schema}.flush_marker (
  slot integer PRIMARY KEY
);

CREATE FUNCTION ${schema}.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION 'a % operation cannot be changed', OLD.state
    USING ERRCODE = 'integrity_constraint_violation';
END
$$;

-- The check constraint alone would accept a reset to IN_PROGRESS. A BEFORE trigger would refuse no
-- more, and would lock the row in a WAL record of its own on every update.
CREATE TRIGGER settled_is_final AFTER UPDATE ON ${schema}.operation
  FOR EACH ROW WHEN (OLD.outcome IS NOT NULL)
  EXECUTE FUNCTION ${schema}.refuse_change();

CREATE FUNCTION ${schema}.record_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO ${schema}.event (key_hash, caller, method, attempt, state, actor, detail)
  VALUES (
    NEW.key_hash, NEW.caller, NEW.method, NEW.attempt, NEW.state,
    coalesce(NEW.actor, 'instance ' || to_hex(NEW.owner_instance)),
    coalesce(NEW.cause, 'claimed again'));
  RETURN NULL;
END
$$;

-- Only the plain path, from a claim to its owner's outcome, has no cause on either side.
CREATE TRIGGER keep_history AFTER UPDATE OF cause ON ${schema}.operation
  FOR EACH ROW WHEN (OLD.cause IS NOT NULL OR NEW.cause IS NOT NULL)
  EXECUTE FUNCTION ${schema}.record_event();

-- The last statement of a TRANSACTIONAL attempt, sent together with its COMMIT. A bare UPDATE that
-- matched no row would let that COMMIT through, so this raises an error instead.
CREATE FUNCTION ${schema}.commit_attempt(
  p_key_hash bytea, p_caller bytea, p_method text,
  p_instance bigint, p_call bigint, p_sending integer,
  p_outcome bytea, p_reference text
) RETURNS void LANGUAGE plpgsql
-- A plan made while the table was empty must still use the primary key when it is full.
SET enable_seqscan = off AS $$
DECLARE
  unused text;
BEGIN
  UPDATE ${schema}.operation
  SET state = 'COMMITTED', outcome = p_outcome, outcome_reference = nullif(p_reference, ''),
    owner_ended = true, complete_time = statement_timestamp(),
    expire_time = statement_timestamp() + retention_millis * interval '1 millisecond'
  WHERE key_hash = p_key_hash AND caller = p_caller AND method = p_method
    AND owner_instance = p_instance AND owner_call = p_call AND owner_sending = p_sending
    -- IS TRUE keeps the planner from choosing the index on state.
    AND (state = 'IN_PROGRESS') IS TRUE;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'this attempt no longer owns its operation' USING ERRCODE = 'OL001';
  END IF;
  -- Whatever the application's session prefers, an outcome is flushed and replicated, and the
  -- server's warning that it stopped waiting for a standby is heard.
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    unused := set_config('synchronous_commit', 'on', true);
  END IF;
  IF current_setting('client_min_messages') = 'error' THEN
    unused := set_config('client_min_messages', 'warning', true);
  END IF;
END
$$;
