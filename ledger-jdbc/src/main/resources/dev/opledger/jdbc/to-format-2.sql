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
