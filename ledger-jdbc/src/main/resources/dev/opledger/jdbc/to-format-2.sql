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
IF NOT distributed THEN
  ALTER TABLE ${schema}.operation ALTER labels SET STATISTICS 0;
  BEGIN
    ALTER TABLE ${schema}.operation ALTER outcome TYPE bytea, ALTER outcome SET STATISTICS 0,
      ALTER outcome_reference TYPE text, ALTER outcome_reference SET STATISTICS 0,
      ALTER cause TYPE text, ALTER cause SET STATISTICS 0;
    ALTER TABLE ${schema}.event ALTER detail TYPE text, ALTER detail SET STATISTICS 0;
  EXCEPTION WHEN feature_not_supported THEN
    -- A view uses one of them. Sampling goes on, or the samples of today would stay for ever.
  END;
END IF;
