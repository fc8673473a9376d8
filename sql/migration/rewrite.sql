-- ALTER COLUMN TYPE does more than rewrite a table. It prints the table's indexes and checks and reads
-- them back, under the session's settings. And it locks the far end of each foreign key, even if the
-- caller could not lock that in advance.

CREATE OR REPLACE FUNCTION distid_state.migration_rewrite(
    owner regrole, statement text, path text, unlocked regclass []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience text := current_setting('lock_timeout');
    allowed interval := current_setting('deadlock_timeout')::interval / 4;
BEGIN
    -- Whoever holds such a table may be waiting for ours. Then we must give up, and not they: at once
    -- if they wait already, and otherwise before they would look for a deadlock.
    IF unlocked <> '{}' THEN
        PERFORM distid_state.migration_await_holders(unlocked, 'ACCESS EXCLUSIVE', clock_timestamp() + allowed);
        PERFORM distid_state.migration_wait_until(clock_timestamp() + allowed);
    END IF;
    PERFORM distid_state.migration_run_as(owner, statement, path);
    PERFORM set_config('lock_timeout', patience, true);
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
          OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = ANY (family) AND contype = 'c')
          OR EXISTS (SELECT FROM pg_index WHERE indrelid = ANY (family) AND coalesce(indexprs, indpred) IS NOT NULL)
        THEN format('SELECT distid_state.migration_rewrite(%L, %L, pg_catalog.current_setting(''search_path''), %L)',
                    relowner::regrole, statement, unlocked)
        ELSE distid_state.migration_as_owner(rel, statement) END
    FROM pg_class, LATERAL (
        SELECT ARRAY(SELECT distid_state.migration_family(rel)),
               ARRAY(SELECT id FROM unnest(needed) id WHERE NOT distid_state.migration_may_lock(id))
    ) tables (family, unlocked)
    WHERE oid = rel
$$;
COMMENT ON FUNCTION distid_state.migration_rewriting IS
    'Internal: an ALTER COLUMN TYPE statement, wrapped in migration_rewrite if its table needs that';
