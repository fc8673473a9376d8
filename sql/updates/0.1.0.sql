-- What an update from 0.1.0 runs first. The steps of the later releases follow.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Tags go to the database's owner, who can then restore them. They work under either owner, so the
-- update neither queues behind traffic nor fails for them: it tries to lock them all a few times.
-- The same attempt locks the status views. Waiting for those later would make a reader that needs a tag the
-- victim of a deadlock.
-- There must be no GRANT on a tag here, which later dumps would take for part of the extension.
DO $$
DECLARE
    own_timeout text := current_setting('lock_timeout');
    give_up_at timestamptz := clock_timestamp() + interval '3 s';
    -- The other half of the lock table is for the rest of the update, and for other sessions.
    room bigint := current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::int / 2;
    deadline timestamptz;
    relation regclass;
    command text;
    tags bigint;
BEGIN
    LOOP
        BEGIN
            deadline := clock_timestamp() + least(current_setting('deadlock_timeout')::interval, '1 s') / 4;
            FOR relation, command, tags IN
                SELECT c.oid, 'OWNER TO pg_database_owner', count(*) OVER ()
                FROM pg_class c
                JOIN pg_namespace n ON n.oid = c.relnamespace
                JOIN pg_roles r ON r.oid = c.relowner
                WHERE n.nspname IN ('distid_tags', 'distid_global_tags') AND c.relkind = 'S' AND r.rolsuper
                    AND NOT EXISTS (
                        SELECT FROM pg_depend d
                        WHERE (d.classid, d.objid, d.refclassid) = (c.tableoid, c.oid, c.tableoid))
                UNION ALL
                SELECT c.oid, 'SET SCHEMA ' || c.relnamespace::regnamespace, 0
                FROM pg_extension e JOIN pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = (e.tableoid, e.oid, 'e')
                JOIN pg_class c ON (c.tableoid, c.oid, c.relkind) = (d.classid, d.objid, 'v')
                WHERE e.extname = 'distid'
                ORDER BY 3 DESC
            LOOP
                IF tags > room THEN
                    RAISE out_of_memory;
                END IF;
                PERFORM set_config(
                    'lock_timeout', greatest(extract(epoch FROM deadline - clock_timestamp()) * 1000, 1)::int::text, true);
                EXECUTE format('ALTER TABLE %s %s', relation, command);
            END LOOP;
            PERFORM set_config('lock_timeout', own_timeout, true);
            RETURN;
        EXCEPTION
            WHEN lock_not_available OR deadlock_detected THEN
                EXIT WHEN clock_timestamp() > give_up_at;
                PERFORM pg_sleep(0.1);
            WHEN out_of_memory THEN
                EXIT;
        END;
    END LOOP;
    RAISE WARNING USING
        MESSAGE = 'the tags were not handed over to the database''s owner',
        DETAIL = 'A transaction is using one, or there are too many to lock at once. '
            'They work as before, but only a superuser can restore them.',
        HINT = 'Later, run SELECT segment_grant(tag, ''pg_database_owner'') for each tag.';
END
$$;

DROP FUNCTION distid_state.seize_tag(text, boolean);
