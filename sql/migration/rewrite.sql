-- ALTER COLUMN TYPE does more than rewrite a table. It prints the table's indexes and checks and reads
-- them back, under the session's settings. And it locks the far end of each foreign key, even if the
-- caller could not lock that in advance.

CREATE OR REPLACE FUNCTION distid_state.migration_run_exactly(owner regrole, statement text, path text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET array_nulls = on SET xmloption = content AS $$
BEGIN
    PERFORM distid_state.migration_run_as(owner, statement, path);
END
$$;
COMMENT ON FUNCTION distid_state.migration_run_exactly IS
    'Internal: migration_run_as, under settings with which a printed constant reads back the same';

CREATE OR REPLACE FUNCTION distid_state.migration_settings_are_exact() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT current_setting('datestyle') LIKE 'ISO%' AND current_setting('intervalstyle') = 'postgres'
       AND current_setting('extra_float_digits')::int > 0 AND current_setting('standard_conforming_strings')::boolean
       AND current_setting('array_nulls')::boolean AND current_setting('xmloption') = 'content'
$$;
COMMENT ON FUNCTION distid_state.migration_settings_are_exact IS
    'Internal: whether this session prints and reads values as migration_run_exactly does';

CREATE OR REPLACE FUNCTION distid_state.migration_computed_indexes(rel regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT indexrelid::regclass FROM pg_index
    WHERE indrelid IN (SELECT distid_state.migration_family(rel)) AND coalesce(indexprs, indpred) IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.migration_computed_indexes IS
    'Internal: the expression and partial indexes of a table and its children';

CREATE OR REPLACE FUNCTION distid_state.migration_rewrite(
    rel regclass, statement text, path text, unlocked regclass []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = rel);
    patience text := current_setting('lock_timeout');
    allowed interval := current_setting('deadlock_timeout')::interval / 4;
BEGIN
    -- Whoever holds such a table may be waiting for ours. Then we must give up, and not they: at once
    -- if they wait already, and otherwise before they would look for a deadlock.
    IF unlocked <> '{}' THEN
        PERFORM distid_state.migration_await_holders(unlocked, 'ACCESS EXCLUSIVE', clock_timestamp() + allowed);
        PERFORM distid_state.migration_wait_until(clock_timestamp() + allowed);
    END IF;
    PERFORM distid_state.migration_run_exactly(owner, statement, path);
    PERFORM set_config('lock_timeout', patience, true);
    -- An expression such as weight::text must index what the application's own settings compute.
    FOR statement IN
        SELECT format('REINDEX INDEX %s', id) FROM distid_state.migration_computed_indexes(rel) id
        JOIN pg_class ON oid = id JOIN pg_index ON indexrelid = id
        WHERE relkind = 'i' AND indisvalid AND NOT distid_state.migration_settings_are_exact()
    LOOP
        PERFORM distid_state.migration_run_as(owner, statement, path);
    END LOOP;
EXCEPTION WHEN deadlock_detected OR lock_not_available THEN
    IF unlocked = '{}' THEN
        RAISE;
    END IF;
    RAISE lock_not_available USING
        MESSAGE = 'a table of another owner is in use, and the migration may not lock it in advance',
        DETAIL = format('Foreign keys join %s to the columns to widen.', array_to_string(unlocked, ', ')),
        HINT = format('Run it again, or have the owner run GRANT UPDATE ON %s TO %I first.',
                      array_to_string(unlocked, ', '), current_user);
END
$$;
COMMENT ON FUNCTION distid_state.migration_rewrite IS
    'Internal: runs ALTER COLUMN TYPE so that it changes no constant, and causes no deadlock';

CREATE OR REPLACE FUNCTION distid_state.migration_rewriting(rel regclass, statement text, needed regclass [])
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN unlocked <> '{}'
          OR EXISTS (SELECT FROM distid_state.migration_computed_indexes(rel))
          OR EXISTS (SELECT FROM pg_constraint
                     WHERE conrelid IN (SELECT distid_state.migration_family(rel)) AND contype = 'c')
        THEN format('SELECT distid_state.migration_rewrite(%L, %L, pg_catalog.current_setting(''search_path''), %L)',
                    rel, statement, unlocked)
        ELSE distid_state.migration_as_owner(rel, statement) END
    FROM (SELECT ARRAY(SELECT id FROM unnest(needed) id WHERE NOT distid_state.migration_may_lock(id))) tables (unlocked)
$$;
COMMENT ON FUNCTION distid_state.migration_rewriting IS
    'Internal: an ALTER COLUMN TYPE statement, wrapped in migration_rewrite if its table needs that';
