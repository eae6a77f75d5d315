-- One row, which says what format the tables have.
CREATE TABLE ${schema}.schema_version (
  version integer PRIMARY KEY,
  apply_time timestamptz NOT NULL DEFAULT now()
);

INSERT INTO ${schema}.schema_version (version) VALUES (${version});

CREATE DOMAIN ${schema}.hash AS bytea CHECK (octet_length(VALUE) = 32);

CREATE TYPE ${schema}.state AS ENUM
  ('IN_PROGRESS', 'COMMITTED', 'REJECTED', 'RELEASED', 'COMPLETION_UNKNOWN');

CREATE TYPE ${schema}.effect AS ENUM ('TRANSACTIONAL', 'EXTERNAL');

-- The fixed-width columns that every row has come first, widest first, so that they need no padding.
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
  -- For a step, the method of the operation that it belongs to.
  parent_method text COLLATE "C",
  -- Not of the domain hash: a migration cannot add such a column without rewriting the table.
  lenient_digest bytea,
  redact_time timestamptz,
  -- The hash of where the caller's name holds, such as a tenant. NULL stands for anywhere.
  scope bytea,
  -- What the application shows of the request: a line of name=value for each label.
  labels text,
  -- EMPTY: the upstream ran complete in a transaction that had written nothing.
  -- NONE: the owner stored a success, and the upstream had not run complete at all.
  completion text,
  PRIMARY KEY (key_hash, caller, method)
) WITH (
  -- Every call leaves one dead entry among the IN_PROGRESS ones, which the sweep walks.
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_threshold = 100000
);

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

-- ANALYZE would copy values of these columns into pg_stats, where a redaction cannot erase them.
ALTER TABLE ${schema}.operation ALTER outcome SET STATISTICS 0, ALTER outcome_reference SET STATISTICS 0,
  ALTER cause SET STATISTICS 0, ALTER labels SET STATISTICS 0;
ALTER TABLE ${schema}.event ALTER detail SET STATISTICS 0;

CREATE TABLE ${schema}.lease (
  instance bigint PRIMARY KEY,
  expire_time timestamptz NOT NULL
);

-- Written beside a read, so that the read's commit waits for the synchronous standbys.
CREATE TABLE ${schema}.flush_marker (
  slot integer PRIMARY KEY
);
