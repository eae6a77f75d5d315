-- Format 1 comes in two forms. Only one has the first three columns, and only the other the constraint.
ALTER TABLE ${schema}.schema_version DROP COLUMN IF EXISTS revision;
ALTER TABLE ${schema}.operation ADD COLUMN IF NOT EXISTS parent_method text COLLATE "C";
ALTER TABLE ${schema}.operation ADD COLUMN IF NOT EXISTS lenient_digest bytea;
ALTER TABLE ${schema}.operation ADD COLUMN IF NOT EXISTS redact_time timestamptz;
ALTER TABLE ${schema}.operation ADD COLUMN IF NOT EXISTS scope bytea;
ALTER TABLE ${schema}.operation ADD COLUMN IF NOT EXISTS labels text;
ALTER TABLE ${schema}.operation ADD COLUMN IF NOT EXISTS completion text;
ALTER TABLE ${schema}.operation DROP CONSTRAINT IF EXISTS state_matches_columns;
DROP TRIGGER IF EXISTS settled_is_final ON ${schema}.operation;
DROP FUNCTION IF EXISTS ${schema}.is_consistent, ${schema}.refuse_change;
-- Stops ANALYZE from sampling what a redaction erases. Giving a column the type that it has reads no
-- row, and drops the samples that were taken. Citus takes no such setting for a distributed table.
DECLARE
  erased record;
BEGIN
  FOR erased IN
    SELECT attrelid::regclass AS owner, attname, atttypid::regtype AS type FROM pg_attribute
    WHERE NOT distributed AND attname IN ('outcome', 'outcome_reference', 'cause', 'labels', 'detail')
      AND attrelid IN ('${schema}.operation'::regclass, '${schema}.event'::regclass)
  LOOP
    BEGIN
      EXECUTE format('ALTER TABLE %s ALTER %2$I TYPE %3$s, ALTER %2$I SET STATISTICS 0',
        erased.owner, erased.attname, erased.type);
    EXCEPTION WHEN feature_not_supported THEN
      -- Sampling goes on, or the samples of today would stay for ever.
      RAISE WARNING 'a view or trigger uses %.%, so run ANALYZE after each redaction', erased.owner, erased.attname;
    END;
  END LOOP;
END;
