-- Brings opledger's tables to format ${version}. Safe to run while instances serve, and to repeat.
-- It is one statement, so that it is atomic whoever runs it, in a transaction or not.
DO $upgrade$
DECLARE
  own_lock_timeout CONSTANT text := current_setting('lock_timeout');
  own_messages CONSTANT text := current_setting('client_min_messages');
  give_up_time CONSTANT timestamptz := clock_timestamp() + interval '300 seconds';
  distributed CONSTANT boolean := to_regclass('${schema}.two_phase_commit') IS NOT NULL;
  stored integer;
  handover text;
BEGIN
  -- Each IF EXISTS would otherwise tell of what it skips.
  SET LOCAL client_min_messages = warning;
  IF distributed THEN
    SET LOCAL citus.enable_unsafe_triggers = on;
    SET LOCAL citus.multi_shard_modify_mode = sequential;
    -- So that the workers, too, wait only briefly for their locks.
    SET LOCAL citus.propagate_set_commands = local;
  END IF;
  LOOP
    -- A try that fails gives up all its locks, so calls go on and instances can start.
    BEGIN
      -- No call waits behind these locks. Waiting for the tables' makes autovacuum yield.
      SET LOCAL lock_timeout = '3s';
      PERFORM ${take turn};
      stored := (${stored version});
      EXIT WHEN stored >= ${version};
      LOCK TABLE ${schema}.operation, ${schema}.event IN SHARE UPDATE EXCLUSIVE MODE;
      -- Calls do wait behind the locks that follow.
      SET LOCAL lock_timeout = '50ms';

      -- Functions and triggers hold no data, so today's take the place of those of any format.
      DROP TRIGGER IF EXISTS guard_update ON ${schema}.operation;
      DROP TRIGGER IF EXISTS guard_insert ON ${schema}.operation;
      DROP TRIGGER IF EXISTS keep_history ON ${schema}.operation;
      DROP TRIGGER IF EXISTS keep_unfinished ON ${schema}.operation;

${migrations}
${functions}
      -- A function that is replaced keeps its owner, and a new one belongs to whoever runs this.
      -- These must have one owner, since no other role may execute the body that they share.
      FOR handover IN
        SELECT format('ALTER FUNCTION %s OWNER TO %s', added.oid::regprocedure, kept.proowner::regrole)
        FROM pg_proc kept JOIN pg_proc added USING (pronamespace)
        WHERE kept.oid = '${schema}.complete(text, bytea)'::regprocedure
          AND added.proname IN ('complete_http', 'store_completion') AND added.proowner <> kept.proowner
      LOOP
        EXECUTE handover;
      END LOOP;
      IF distributed THEN
        ALTER FUNCTION ${schema}.record_event() SET citus.allow_nested_distributed_execution = on;
      END IF;

      DELETE FROM ${schema}.schema_version;
      INSERT INTO ${schema}.schema_version (version) VALUES (${version});
      EXIT;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
      IF clock_timestamp() >= give_up_time THEN
        RAISE lock_not_available USING MESSAGE = format(
          'the upgrade changed nothing, because the tables stayed in use for 5 minutes; '
          'try again when no backup or long transaction holds them (process ids now: %s)',
          (SELECT string_agg(DISTINCT pid::text, ', ')
            FROM pg_locks JOIN pg_class c ON c.oid = relation
            WHERE c.relnamespace = '${schema}'::regnamespace AND pid <> pg_backend_pid()
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())));
      END IF;
      PERFORM pg_sleep(0.5);
    END;
  END LOOP;
  PERFORM set_config('lock_timeout', own_lock_timeout, true);
  PERFORM set_config('client_min_messages', own_messages, true);
END
$upgrade$;
