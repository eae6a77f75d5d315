-- Distributes opledger's tables by key hash. Run it with psql on the coordinator, outside a
-- transaction. Safe to run while instances serve, and to repeat.
DO $citus$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
    RAISE EXCEPTION 'this database has no extension citus';
  END IF;
  IF NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0) THEN
    RAISE EXCEPTION 'Citus does not know its coordinator: call citus_set_coordinator_host first';
  END IF;
  IF to_regclass('${schema}.two_phase_commit') IS NULL THEN
    IF EXISTS (SELECT FROM pg_dist_partition
      WHERE logicalrelid IN ('${schema}.operation'::regclass, '${schema}.event'::regclass))
    THEN
      RAISE EXCEPTION 'Citus holds the tables already: call undistribute_table on them first';
    END IF;
    -- pg_settings leaves out a setting that this role may not read, where current_setting fails.
    IF EXISTS (SELECT FROM ${schema}.operation) AND (current_setting('wal_level') <> 'logical'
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
    CREATE TABLE ${schema}.two_phase_commit (unused boolean PRIMARY KEY);
    PERFORM citus_add_local_table_to_metadata('${schema}.two_phase_commit');
    CREATE FUNCTION ${schema}.commit_in_two_phases() RETURNS void LANGUAGE plpgsql
    SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    BEGIN
      DELETE FROM ${schema}.two_phase_commit;
    END
    $$;
    GRANT EXECUTE ON FUNCTION ${schema}.commit_in_two_phases() TO PUBLIC;
  END IF;
${check}END
$citus$;

-- An instance learns of the change when it renews its lease.
SELECT pg_sleep_until(max(expire_time)) AS instances_told FROM ${schema}.lease
WHERE to_regclass('${schema}.two_phase_commit') IS NOT NULL;

SET citus.enable_unsafe_triggers = on;
SET citus.shard_replication_factor = 1;

-- Everything that calls must wait for. It asks for its locks briefly and often, and reads no
-- operation.
DO $citus$
DECLARE
  own_lock_timeout CONSTANT text := current_setting('lock_timeout');
BEGIN
  IF to_regclass('${schema}.two_phase_commit') IS NULL OR EXISTS (
    SELECT FROM pg_dist_partition WHERE logicalrelid = '${schema}.operation'::regclass)
  THEN
    RETURN;
  END IF;
  SET LOCAL citus.multi_shard_modify_mode = sequential;
  FOR try IN 1..600 LOOP
    BEGIN
      -- No call waits behind this lock, and waiting for it makes autovacuum yield.
      PERFORM set_config('lock_timeout', '3s', true);
      LOCK TABLE ${schema}.operation, ${schema}.event IN SHARE UPDATE EXCLUSIVE MODE;
      PERFORM set_config('lock_timeout', '50ms', true);

      -- Citus cannot find a shard by a column whose type is a domain.
      ALTER TABLE ${schema}.event ALTER key_hash TYPE bytea;
      PERFORM create_distributed_table('${schema}.event', 'key_hash', colocate_with => 'none');
      PERFORM truncate_local_data_after_distributing_table('${schema}.event');
      -- While the operations are being copied, their history is on the workers already.
      ALTER FUNCTION ${schema}.record_event() SET citus.allow_nested_distributed_execution = on;
      -- Any change to a function has open sessions compile it again, for the new type.
      ALTER FUNCTION ${schema}.mark_unfinished() VOLATILE;

      ALTER TABLE ${schema}.operation ALTER key_hash TYPE bytea;
      IF EXISTS (SELECT FROM ${schema}.operation) THEN
        PERFORM citus_add_local_table_to_metadata('${schema}.operation');
      ELSE
        PERFORM create_distributed_table(
          '${schema}.operation', 'key_hash', colocate_with => '${schema}.event');
        PERFORM truncate_local_data_after_distributing_table('${schema}.operation');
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
  '${schema}.operation', 'key_hash', colocate_with => '${schema}.event') AS operations_moved
WHERE to_regclass('${schema}.two_phase_commit') IS NOT NULL AND EXISTS (
  SELECT FROM pg_dist_partition
  WHERE logicalrelid = '${schema}.operation'::regclass AND partmethod <> 'h');

RESET citus.enable_unsafe_triggers;
RESET citus.shard_replication_factor;
