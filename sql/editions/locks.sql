-- Before an update changes anything, it takes each lock that the application could be holding.
--
-- A session looks for a deadlock once, after waiting for deadlock_timeout, and is itself the victim. So
-- only the first lock is waited for. The others must come in well under that time, or all are let
-- go, and the next attempt starts with the one that was missing.
DO $$
DECLARE
    -- Set where the portable edition changes hands, which locks its sequences too.
    everything boolean := current_setting('distid_script.changes_hands', true) = 'on';
    keys_stay_readable boolean := everything IS NOT TRUE AND to_regclass('distid_state.first_key') IS NOT NULL;
    own_timeout text := current_setting('lock_timeout');
    patience interval := coalesce(nullif(own_timeout::interval, '0'), '5 s');
    began timestamptz := clock_timestamp();
    give_up_at timestamptz := began + coalesce(nullif(own_timeout::interval, '0'), '1 min');
    deadline timestamptz;
    first oid := to_regclass('distid_state.mark');
    relation record;
BEGIN
    LOOP
        BEGIN
            deadline := NULL;
            FOR relation IN
                SELECT c.oid, c.oid::regclass::text AS name, c.relkind, n.nspname
                FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                WHERE CASE c.relkind
                    WHEN 'v' THEN c.oid IN (SELECT to_regclass(name) FROM unnest(@public_views@) name)
                        OR (c.tableoid, c.oid) IN (
                            SELECT classid, objid FROM pg_depend JOIN pg_extension e ON (e.tableoid, e.oid) = (refclassid, refobjid)
                            WHERE (extname, deptype) = ('distid', 'e'))
                        OR (c.tableoid, c.oid)::text = ANY (nullif(current_setting('distid_script.ours', true), '')::text[])
                    WHEN 'r' THEN (n.nspname, c.relname) = ('distid_state', 'public_id_keys')
                    WHEN 'S' THEN everything AND n.nspname IN ('distid_state', 'distid_tags', 'distid_global_tags') END
                ORDER BY c.oid = first DESC, c.oid
            LOOP
                PERFORM set_config('lock_timeout', greatest(
                    extract(epoch FROM coalesce(deadline - clock_timestamp(), patience)) * 1000, 1)::int::text, true);
                -- LOCK takes no sequence, and with a view it takes the catalogs under it. This ALTER changes nothing.
                EXECUTE format(CASE WHEN relation.relkind = 'r' AND keys_stay_readable
                    THEN 'LOCK %s IN SHARE ROW EXCLUSIVE MODE' ELSE 'ALTER TABLE %s SET SCHEMA %I' END,
                    relation.name, relation.nspname);
                -- Mostly short, since a session that waits for us will not let go.
                deadline := coalesce(deadline, clock_timestamp()
                    + least(current_setting('deadlock_timeout')::interval, '1 s') / 4 * random() ^ 8);
            END LOOP;
            PERFORM set_config('lock_timeout', own_timeout, true);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF deadline IS NULL OR clock_timestamp() >= give_up_at THEN
                RAISE lock_not_available USING
                    MESSAGE = format('cannot update distid while %s is in use', relation.name),
                    DETAIL = format('It was not free within %s s.', round(extract(epoch FROM clock_timestamp() - began), 1)),
                    HINT = 'Try again once the open transactions have ended, or raise lock_timeout.';
            END IF;
            first := relation.oid;
            PERFORM pg_sleep(random() / 100);
        END;
    END LOOP;
END
$$;
