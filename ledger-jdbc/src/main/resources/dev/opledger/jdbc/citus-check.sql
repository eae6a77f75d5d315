  -- Refuses a Citus cluster on which a promise could not be kept.
  DECLARE
    placed CONSTANT boolean := EXISTS (
      SELECT FROM pg_dist_partition WHERE logicalrelid = to_regclass('${schema}.operation'));
    marked CONSTANT boolean := to_regclass('${schema}.two_phase_commit') IS NOT NULL;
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
      RAISE WARNING 'This database has Citus tables, and the ledger is not distributed. A '
        'TRANSACTIONAL attempt that writes to one of them will be refused, since a crash could part '
        'its effect from its outcome. Apply what `opledger schema --citus` prints';
    END IF;
  END;
