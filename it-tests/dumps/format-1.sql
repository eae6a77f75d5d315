CREATE SCHEMA IF NOT EXISTS "opledger";

CREATE TABLE "opledger".schema_version (
  version integer PRIMARY KEY,
  apply_time timestamptz NOT NULL DEFAULT now()
);

CREATE DOMAIN "opledger".hash AS bytea CHECK (octet_length(VALUE) = 32);

CREATE TYPE "opledger".state AS ENUM
  ('IN_PROGRESS', 'COMMITTED', 'REJECTED', 'RELEASED', 'COMPLETION_UNKNOWN');

CREATE TYPE "opledger".effect AS ENUM ('TRANSACTIONAL', 'EXTERNAL');

-- Fixed-width columns come first, widest first, so that a row has no padding.
CREATE TABLE "opledger".operation (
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
  state "opledger".state NOT NULL,
  effect "opledger".effect NOT NULL,
  -- Whether the owner has reported that its handler is over.
  owner_ended boolean NOT NULL DEFAULT false,
  key_hash "opledger".hash NOT NULL,
  caller "opledger".hash NOT NULL,
  method text COLLATE "C" NOT NULL,
  request_digest "opledger".hash NOT NULL,
  alternate_digest "opledger".hash,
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
CREATE FUNCTION "opledger".is_consistent(o "opledger".operation) RETURNS boolean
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

ALTER TABLE "opledger".operation
  ADD CONSTRAINT state_matches_columns CHECK ("opledger".is_consistent(operation));

-- Serves the sweep, the unknown list, the stats and, merged over the states, every listing.
CREATE INDEX operation_by_state ON "opledger".operation (state, claim_time);

CREATE INDEX operation_by_expiry ON "opledger".operation (expire_time)
  WHERE expire_time IS NOT NULL;

CREATE TABLE "opledger".event (
  id bigint GENERATED ALWAYS AS IDENTITY,
  event_time timestamptz NOT NULL DEFAULT clock_timestamp(),
  attempt integer NOT NULL,
  state "opledger".state NOT NULL,
  key_hash "opledger".hash NOT NULL,
  caller "opledger".hash NOT NULL,
  method text COLLATE "C" NOT NULL,
  actor text NOT NULL,
  detail text NOT NULL,
  PRIMARY KEY (key_hash, caller, method, id)
);

CREATE TABLE "opledger".lease (
  instance bigint PRIMARY KEY,
  expire_time timestamptz NOT NULL
);

-- Written beside a read, so that the read's commit waits for the synchronous standbys.
CREATE TABLE "opledger".flush_marker (
  slot integer PRIMARY KEY
);

CREATE FUNCTION "opledger".refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION 'a % operation cannot be changed', OLD.state
    USING ERRCODE = 'integrity_constraint_violation';
END
$$;

-- The check constraint alone would accept a reset to IN_PROGRESS. A BEFORE trigger would refuse no
-- more, and would lock the row in a WAL record of its own on every update.
CREATE TRIGGER settled_is_final AFTER UPDATE ON "opledger".operation
  FOR EACH ROW WHEN (OLD.outcome IS NOT NULL)
  EXECUTE FUNCTION "opledger".refuse_change();

CREATE FUNCTION "opledger".record_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO "opledger".event (key_hash, caller, method, attempt, state, actor, detail)
  VALUES (
    NEW.key_hash, NEW.caller, NEW.method, NEW.attempt, NEW.state,
    coalesce(NEW.actor, 'instance ' || to_hex(NEW.owner_instance)),
    coalesce(NEW.cause, 'claimed again'));
  RETURN NULL;
END
$$;

-- Only the plain path, from a claim to its owner's outcome, has no cause on either side.
CREATE TRIGGER keep_history AFTER UPDATE OF cause ON "opledger".operation
  FOR EACH ROW WHEN (OLD.cause IS NOT NULL OR NEW.cause IS NOT NULL)
  EXECUTE FUNCTION "opledger".record_event();

-- The last statement of a TRANSACTIONAL attempt, sent together with its COMMIT. A bare UPDATE that
-- matched no row would let that COMMIT through, so this raises an error instead.
CREATE FUNCTION "opledger".commit_attempt(
  p_key_hash bytea, p_caller bytea, p_method text,
  p_instance bigint, p_call bigint, p_sending integer,
  p_outcome bytea, p_reference text
) RETURNS void LANGUAGE plpgsql
-- A plan made while the table was empty must still use the primary key when it is full.
SET enable_seqscan = off AS $$
DECLARE
  unused text;
BEGIN
  UPDATE "opledger".operation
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

INSERT INTO "opledger".schema_version (version) VALUES (1);

-- The rows.
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":1,"event_time":"2026-12-25T21:37:19.390991+00:00","attempt":1,"state":"RELEASED","key_hash":"\\\\xd29eae1372c396247daf62745d10c3513eb46f9f232b4527e0f5298e5dca5cd0","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","actor":"instance 698ee2df2b9dfb26","detail":"the handler ended with UNAVAILABLE"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":2,"event_time":"2026-12-25T21:37:19.402948+00:00","attempt":1,"state":"COMPLETION_UNKNOWN","key_hash":"\\\\xb23a6a8439c0dde5515893e7c90c1e3233b8616e634470f20dc4928bcf3609bc","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Payout","actor":"instance 698ee2df2b9dfb26","detail":"the handler ended with INTERNAL"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":3,"event_time":"2026-12-25T21:37:19.43011+00:00","attempt":1,"state":"COMPLETION_UNKNOWN","key_hash":"\\\\xbcc649cfdb8cc557053da67df7e7fcb740dcf7f721cebe1f2082597ad0d5e7d8","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Refund","actor":"instance 698ee2df2b9dfb26","detail":"the handler threw java.lang.IllegalStateException"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":4,"event_time":"2026-12-25T21:37:19.503033+00:00","attempt":1,"state":"COMMITTED","key_hash":"\\\\xbcc649cfdb8cc557053da67df7e7fcb740dcf7f721cebe1f2082597ad0d5e7d8","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Refund","actor":"reconciler on instance 698ee2df2b9dfb26","detail":"the bank has it"}');
INSERT INTO opledger.lease OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.lease,
  '{"instance":7606266268812704550,"expire_time":"2026-12-25T21:37:22.482947+00:00"}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.328496+00:00","deadline":"2026-12-25T21:38:19.327149+00:00","complete_time":"2026-12-25T21:37:19.349962+00:00","expire_time":"2126-12-01T21:37:19.349962+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":1,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"TRANSACTIONAL","owner_ended":true,"key_hash":"\\\\xcc962289af2873dd6dad32931554372a7d2d2de5bd5859c8265eb58b5197a88e","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\x0b3ffd97702a7197dff5c44c5abe5add050c943f6c5ed7c8557a088ebd8115a0","alternate_digest":null,"trace_id":null,"outcome":"\\\\x01000000000000000001000000046e6f74650000000668656164657200000001000000046e6f746500000007747261696c657200000002082a","outcome_reference":null,"cause":null,"actor":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.365642+00:00","deadline":"2026-12-25T21:38:19.365162+00:00","complete_time":"2026-12-25T21:37:19.377008+00:00","expire_time":"2126-12-01T21:37:19.377008+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":2,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"REJECTED","effect":"TRANSACTIONAL","owner_ended":true,"key_hash":"\\\\x20cd938a2ea64f612b3523bc9219130c6fc66cd09b394ea38437488c0b8898b2","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\xfafb38e36c30e6e43944b019ecf322feff1b169bf685ef9493c4e78760952fa3","alternate_digest":null,"trace_id":null,"outcome":"\\\\x0109000000197a6fc3ab2068617320746f6f206c6974746c65206d6f6e6579ffffffff00000001000000046e6f74650000000772656675736564ffffffff","outcome_reference":null,"cause":null,"actor":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.389158+00:00","deadline":"2026-12-25T21:38:19.388756+00:00","complete_time":"2026-12-25T21:37:19.389983+00:00","expire_time":"2126-12-01T21:37:19.389983+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":3,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"RELEASED","effect":"TRANSACTIONAL","owner_ended":true,"key_hash":"\\\\xd29eae1372c396247daf62745d10c3513eb46f9f232b4527e0f5298e5dca5cd0","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\xdc1fe190e5fc387c8fa5a21688697953d8a143b026bd4279cf4f42c92b5db995","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":"the handler ended with UNAVAILABLE","actor":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.397926+00:00","deadline":"2026-12-25T21:38:19.397566+00:00","complete_time":null,"expire_time":null,"reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":4,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMPLETION_UNKNOWN","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\xb23a6a8439c0dde5515893e7c90c1e3233b8616e634470f20dc4928bcf3609bc","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Payout","request_digest":"\\\\x2bd2615177ba581a9a94d188f60eed0bca274f447d28e60899fee7bd72a45ea4","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":"the handler ended with INTERNAL","actor":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.424056+00:00","deadline":"2026-12-25T21:38:19.423387+00:00","complete_time":"2026-12-25T21:37:19.4257+00:00","expire_time":"2126-12-01T21:37:19.4257+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":5,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\xca0df2c95aa144c1d0ff2ff3c8f967fdc1de9ef0c4120b3726416701b519d619","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Debit","request_digest":"\\\\x0e9fd1596c4b1dfca8ddcd36c567f11da43cf17968a5b912f0e67c5198f643f1","alternate_digest":null,"trace_id":null,"outcome":"\\\\x01000000000000000000000000000000000772656365697074","outcome_reference":null,"cause":null,"actor":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.428296+00:00","deadline":"2026-12-25T21:38:19.427961+00:00","complete_time":"2026-12-25T21:37:19.502151+00:00","expire_time":"2126-12-01T21:37:19.502151+00:00","reconcile_time":"2026-12-25T21:38:22.490503+00:00","retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":6,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\xbcc649cfdb8cc557053da67df7e7fcb740dcf7f721cebe1f2082597ad0d5e7d8","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Refund","request_digest":"\\\\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","alternate_digest":null,"trace_id":null,"outcome":"\\\\x0100000000000000000000000000ffffffff","outcome_reference":null,"cause":"the bank has it","actor":"reconciler on instance 698ee2df2b9dfb26"}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.531037+00:00","deadline":"2026-12-25T21:38:19.530506+00:00","complete_time":null,"expire_time":null,"reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":8,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"IN_PROGRESS","effect":"EXTERNAL","owner_ended":false,"key_hash":"\\\\x6df8e34d8642b3fd9ca5b0a7814e42dc512615205d919e926a2caa642c7696b4","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Payout","request_digest":"\\\\x134b6e2f49e7703e9107f45f5deb8848a5943a0a652675d1fcdc5bb25aa8622a","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":null,"actor":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-25T21:37:19.531172+00:00","deadline":"2026-12-25T21:38:19.530506+00:00","complete_time":null,"expire_time":null,"reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":7606266268812704550,"owner_call":7,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"IN_PROGRESS","effect":"TRANSACTIONAL","owner_ended":false,"key_hash":"\\\\x726360659aaa1da2121e24a722f9ffc4c0647e6dd564f88498ea067208d59c2e","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\x3cb1f194563e167cb8206976b5790f6d9ddf639a29657b25ccf6764d685087be","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":null,"actor":null}');
SELECT setval('opledger.event_id_seq', 4);
