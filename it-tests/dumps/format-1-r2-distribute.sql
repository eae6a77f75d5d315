-- Distributes opledger's tables by key hash. Run it with psql on the coordinator, outside a
-- transaction. Safe to run while instances serve, and to repeat. No instance of the first release
-- may be running.
DO $citus$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
    RAISE EXCEPTION 'this database has no extension citus';
  END IF;
  IF NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0) THEN
    RAISE EXCEPTION 'Citus does not know its coordinator: call citus_set_coordinator_host first';
  END IF;
  IF to_regclass('"opledger".two_phase_commit') IS NULL THEN
    IF EXISTS (SELECT FROM pg_dist_partition
      WHERE logicalrelid IN ('"opledger".operation'::regclass, '"opledger".event'::regclass))
    THEN
      RAISE EXCEPTION 'Citus holds the tables already: call undistribute_table on them first';
    END IF;
    -- pg_settings leaves out a setting that this role may not read, where current_setting fails.
    IF EXISTS (SELECT FROM "opledger".operation) AND (current_setting('wal_level') <> 'logical'
      OR (SELECT setting FROM pg_settings WHERE name = 'output_plugin_libraries') !~ '\mcitus\M')
    THEN
      RAISE EXCEPTION 'moving operations while calls go on needs wal_level = logical, and citus '
        'among the output_plugin_libraries if the server has that setting';
    END IF;
    SET LOCAL citus.multi_shard_modify_mode = sequential;

    -- Where it has written to one worker only, Citus commits there first and here afterwards, so a
    -- crash could part an outcome from a handler's write to a table on the coordinator. A statement
    -- on this table, which is always empty, has Citus commit everything together. That the table
    -- exists is also the sign, for instances and functions, that the ledger is distributed.
    CREATE TABLE "opledger".two_phase_commit (unused boolean PRIMARY KEY);
    PERFORM citus_add_local_table_to_metadata('"opledger".two_phase_commit');
    CREATE FUNCTION "opledger".commit_in_two_phases() RETURNS void LANGUAGE plpgsql
    SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    BEGIN
      DELETE FROM "opledger".two_phase_commit;
    END
    $$;
    GRANT EXECUTE ON FUNCTION "opledger".commit_in_two_phases() TO PUBLIC;

    -- The first release cannot use distributed tables, and does not start on a version above 1.
    INSERT INTO "opledger".schema_version (version) VALUES (1001);
  END IF;
  -- Refuses a Citus cluster on which a promise could not be kept.
  DECLARE
    placed CONSTANT boolean := EXISTS (
      SELECT FROM pg_dist_partition WHERE logicalrelid = to_regclass('"opledger".operation'));
    marked CONSTANT boolean := to_regclass('"opledger".two_phase_commit') IS NOT NULL;
    with_standbys text;
  BEGIN
    IF (placed OR marked) AND NOT citus_is_coordinator() THEN
      RAISE EXCEPTION 'this server is a worker, and the ledger must connect to the coordinator';
    ELSIF placed AND NOT marked THEN
      RAISE EXCEPTION 'its tables were not distributed by `opledger schema --citus`, so an outcome '
        'could commit without its effect; undistribute them, and apply what that command prints';
    ELSIF marked THEN
      IF current_setting('citus.recover_2pc_interval') IN ('-1', '0') THEN
        RAISE EXCEPTION 'citus.recover_2pc_interval is off, so after a crash a prepared transaction '
          'would hold its key for ever; set it to a few seconds';
      END IF;
      -- A worker that is down is passed over, since the keys of the others can still be served.
      SELECT string_agg(nodename || ':' || nodeport, ', ') INTO with_standbys
      FROM run_command_on_workers('SHOW synchronous_standby_names') WHERE success AND result <> '';
      IF with_standbys IS NOT NULL THEN
        RAISE EXCEPTION 'synchronous_standby_names is set on the worker %, and Citus does not tell '
          'when a worker stops waiting for its standby, so the ledger could not prove that an '
          'outcome is replicated; use synchronous standbys only on the coordinator', with_standbys;
      END IF;
    ELSIF EXISTS (SELECT FROM pg_dist_partition) THEN
      RAISE WARNING 'This database has Citus tables, and the ledger is not distributed. If a '
        'TRANSACTIONAL handler writes to one of them, a crash can part its effect from its outcome. '
        'Apply what `opledger schema --citus` prints';
    END IF;
  END;
END
$citus$;

-- An instance learns of the change when it renews its lease.
SELECT pg_sleep_until(max(expire_time)) AS instances_told FROM "opledger".lease
WHERE to_regclass('"opledger".two_phase_commit') IS NOT NULL;

SET citus.enable_unsafe_triggers = on;
SET citus.shard_replication_factor = 1;

-- Everything that calls must wait for. It asks for its locks briefly and often, and reads no
-- operation.
DO $citus$
DECLARE
  own_lock_timeout CONSTANT text := current_setting('lock_timeout');
BEGIN
  IF to_regclass('"opledger".two_phase_commit') IS NULL OR EXISTS (
    SELECT FROM pg_dist_partition WHERE logicalrelid = '"opledger".operation'::regclass)
  THEN
    RETURN;
  END IF;
  SET LOCAL citus.multi_shard_modify_mode = sequential;
  FOR try IN 1..600 LOOP
    BEGIN
      -- No call waits behind this lock, and waiting for it makes autovacuum yield.
      PERFORM set_config('lock_timeout', '3s', true);
      LOCK TABLE "opledger".operation, "opledger".event IN SHARE UPDATE EXCLUSIVE MODE;
      PERFORM set_config('lock_timeout', '50ms', true);

      -- Citus cannot find a shard by a column whose type is a domain.
      ALTER TABLE "opledger".event ALTER key_hash TYPE bytea;
      PERFORM create_distributed_table('"opledger".event', 'key_hash', colocate_with => 'none');
      PERFORM truncate_local_data_after_distributing_table('"opledger".event');
      -- While the operations are being copied, their history is on the workers already.
      ALTER FUNCTION "opledger".record_event() SET citus.allow_nested_distributed_execution = on;
      -- Any change to a function has open sessions compile it again, for the new type.
      ALTER FUNCTION "opledger".mark_unfinished() VOLATILE;

      ALTER TABLE "opledger".operation ALTER key_hash TYPE bytea;
      IF EXISTS (SELECT FROM "opledger".operation) THEN
        PERFORM citus_add_local_table_to_metadata('"opledger".operation');
      ELSE
        PERFORM create_distributed_table(
          '"opledger".operation', 'key_hash', colocate_with => '"opledger".event');
        PERFORM truncate_local_data_after_distributing_table('"opledger".operation');
      END IF;
      EXIT;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
      IF try = 600 THEN
        RAISE EXCEPTION 'no table was moved, because they stayed in use for too long; try again '
          'when no backup or long transaction holds them';
      END IF;
      PERFORM pg_sleep(0.5);
    END;
  END LOOP;
  PERFORM set_config('lock_timeout', own_lock_timeout, true);
END
$citus$;

-- A ledger that holds operations is copied while calls go on.
SELECT create_distributed_table_concurrently(
  '"opledger".operation', 'key_hash', colocate_with => '"opledger".event') AS operations_moved
WHERE to_regclass('"opledger".two_phase_commit') IS NOT NULL AND EXISTS (
  SELECT FROM pg_dist_partition
  WHERE logicalrelid = '"opledger".operation'::regclass AND partmethod <> 'h');

RESET citus.enable_unsafe_triggers;
RESET citus.shard_replication_factor;
