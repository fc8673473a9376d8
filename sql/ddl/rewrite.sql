-- ALTER COLUMN TYPE does more than rewrite a table. It prints the table's indexes and checks and reads
-- them back, under the session's settings. And it locks the far end of each foreign key, even if the
-- caller could not lock that in advance.

CREATE OR REPLACE FUNCTION distid_state.printed_parts(rel regclass)
RETURNS TABLE (built regclass, printed text)  -- `built` is null unless it is an index with rows
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    WITH family AS (SELECT distid_state.family(rel))
    SELECT CASE WHEN relkind = 'i' AND indisvalid THEN indexrelid END, pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid IN (TABLE family) AND coalesce(indexprs, indpred) IS NOT NULL
    UNION ALL
    SELECT NULL, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid IN (TABLE family) AND contype = 'c'
$$;
COMMENT ON FUNCTION distid_state.printed_parts IS
    'Internal: the checks, and the expression and partial indexes, of a table and its children';

CREATE OR REPLACE FUNCTION distid_state.retype_exactly(
    rel regclass, statement text, path text, printed text [], misreads boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET array_nulls = on SET xmloption = content AS $$
BEGIN
    IF NOT misreads AND printed @> ARRAY(SELECT own.printed FROM distid_state.printed_parts(rel) own) THEN
        RETURN false;
    END IF;
    PERFORM distid_state.run_as(distid_state.owner_of(rel), statement, path);
    RETURN true;
END
$$;
COMMENT ON FUNCTION distid_state.retype_exactly IS
    'Internal: runs ALTER COLUMN TYPE under settings that keep constants exact, unless the caller''s own do that';

CREATE OR REPLACE FUNCTION distid_state.retype(
    rel regclass, statement text, path text, unlocked regclass []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience pg_catalog.text := current_setting('lock_timeout');
    allowed interval := current_setting('deadlock_timeout')::interval / 4;
    printed pg_catalog.text[] := ARRAY(SELECT own.printed FROM distid_state.printed_parts(rel) own);
    misreads boolean := printed::text ~ 'NULL[,}]' AND NOT current_setting('array_nulls')::boolean
                     OR printed::text ~ '::xml' AND current_setting('xmloption') <> 'content';
BEGIN
    -- Whoever holds such a table may be waiting for ours. Then we must give up, and not they: at once
    -- if they wait already, and otherwise before they would look for a deadlock.
    IF unlocked <> '{}' THEN
        PERFORM distid_state.await_holders(unlocked, 'ACCESS EXCLUSIVE', clock_timestamp() + allowed);
        PERFORM distid_state.wait_until(clock_timestamp() + allowed);
    END IF;
    IF distid_state.retype_exactly(rel, statement, path, printed, misreads) THEN
        -- An index on weight::text, say, must hold what the application's own settings compute.
        PERFORM distid_state.execute_under(format('REINDEX INDEX %s', built), path)
        FROM unnest(ARRAY(SELECT built FROM distid_state.printed_parts(rel))) built WHERE built IS NOT NULL;
    ELSE
        PERFORM distid_state.run_as(distid_state.owner_of(rel), statement, path);
    END IF;
    PERFORM set_config('lock_timeout', patience, true);
EXCEPTION WHEN deadlock_detected OR lock_not_available THEN
    PERFORM distid_state.blame_unlockable(unlocked);
    RAISE;
END
$$;
COMMENT ON FUNCTION distid_state.retype IS
    'Internal: runs ALTER COLUMN TYPE so that it changes no constant, and causes no deadlock';

CREATE OR REPLACE FUNCTION distid_state.retyping(rel regclass, statement text, unlocked regclass [], OUT actor regrole, OUT wrapped text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN is_plain THEN distid_state.owner_of(rel) END,
           CASE WHEN is_plain THEN statement ELSE format(
               'SELECT distid_state.retype(%L, %L, pg_catalog.current_setting(''search_path''), %L)', rel, statement, unlocked) END
    FROM (SELECT unlocked = '{}' AND NOT EXISTS (SELECT FROM distid_state.printed_parts(rel))) tables (is_plain)
$$;
COMMENT ON FUNCTION distid_state.retyping IS
    'Internal: an ALTER COLUMN TYPE statement, wrapped in retype if its table needs that';
