-- Taking several strong locks beside a running application. Whoever waits for such a lock makes all
-- later statements wait too, and whoever waits while holding one can deadlock. So the locks are
-- taken in short tries, each of which gets them all or gives them all back.

CREATE OR REPLACE FUNCTION distid_state.lock_holders(rels regclass [], lock_mode text)
RETURNS TABLE (holder text, pid int)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Autovacuum is left out: it gives way to whoever waits for it.
    SELECT DISTINCT virtualtransaction, pid FROM pg_locks
    WHERE relation = ANY (rels) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND mode NOT IN ('ShareUpdateExclusiveLock', 'SIReadLock')
      AND (lock_mode = 'ACCESS EXCLUSIVE' OR mode NOT IN ('AccessShareLock', 'RowShareLock'))
$$;
COMMENT ON FUNCTION distid_state.lock_holders IS
    'Internal: the transactions that are in the way of a lock';

CREATE OR REPLACE FUNCTION distid_state.await_holders(
    rels regclass [], lock_mode text, deadline timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holders pg_catalog.text[];
    pids int[];
    pause pg_catalog.float8 := 0.002;
    report_at pg_catalog.timestamptz := clock_timestamp() + interval '5 s';
BEGIN
    -- Watches from outside the lock's queue, until those who hold a lock now have ended.
    LOOP
        SELECT array_agg(holder), array_agg(pid) INTO holders, pids
        FROM distid_state.lock_holders(rels, lock_mode)
        WHERE holders IS NULL OR holder = ANY (holders);
        EXIT WHEN holders IS NULL;
        -- PostgreSQL cannot see this wait, and so would miss a deadlock through it.
        IF pg_backend_pid() IN (
            WITH RECURSIVE awaited (pid) AS (
                SELECT unnest(pids) UNION SELECT unnest(pg_blocking_pids(pid)) FROM awaited)
            TABLE awaited
        ) THEN
            RAISE deadlock_detected USING
                MESSAGE = 'a transaction that the migration waits for is waiting for this one',
                DETAIL = format('Processes %s hold locks on %s.', pids, rels),
                HINT = 'Roll back, and run the migration first in its transaction.';
        END IF;
        EXIT WHEN clock_timestamp() >= deadline;
        IF clock_timestamp() > report_at THEN
            RAISE INFO 'waiting for the transactions of processes % to end', pids;
            report_at := clock_timestamp() + interval '1 min';
        END IF;
        PERFORM pg_sleep(pause);
        pause := least(pause * 1.5, 0.1);
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.await_holders IS
    'Internal: waits for the present holders of locks, and makes nobody else wait';

CREATE OR REPLACE FUNCTION distid_state.lock_statements(
    rels regclass [], lock_mode text, parents_last boolean) RETURNS TABLE (rel regclass, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Some transactions write a parent and then its child. Others write the child, whose foreign key
    -- then reads the parent. No order of full locks lets both kinds end. This one does: stop writes
    -- to the parents, lock the children, and only then lock the parents.
    RETURN QUERY
    WITH given AS (
        SELECT oid::regclass AS id, relkind, relowner, place, parents_last AND oid IN (
                   SELECT confrelid FROM pg_constraint WHERE conrelid = ANY (rels) AND conrelid <> confrelid
               ) AS is_parent
        FROM unnest(rels) WITH ORDINALITY listed (oid, place) JOIN pg_class USING (oid)
    )
    SELECT id, command FROM (
        SELECT 1, place, id, format('LOCK TABLE ONLY %s IN SHARE ROW EXCLUSIVE MODE', id)
        FROM given WHERE is_parent
        UNION ALL
        -- LOCK TABLE refuses some relations, and on a view locks all that the view reads. Giving a
        -- relation to its own owner locks just that one, and changes nothing.
        SELECT 2 + is_parent::int, place, id, CASE WHEN relkind IN ('r', 'p')
            THEN format('LOCK TABLE ONLY %s IN %s MODE', id, lock_mode)
            ELSE format('ALTER TABLE %s OWNER TO %s', id, relowner::regrole) END
        FROM given
    ) commands (phase, place, id, command)
    ORDER BY phase, place;
END
$$;
COMMENT ON FUNCTION distid_state.lock_statements IS
    'Internal: the statements of one try to lock some relations';

CREATE OR REPLACE FUNCTION distid_state.may_lock(rel regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_has_role(relowner, 'USAGE')
        OR relkind IN ('r', 'p') AND has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE')
    FROM pg_class WHERE oid = rel
$$;
COMMENT ON FUNCTION distid_state.may_lock IS
    'Internal: whether the caller may lock a relation in advance';

CREATE OR REPLACE FUNCTION distid_state.unlockable(rels regclass []) RETURNS regclass []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT id FROM unnest(rels) id WHERE NOT distid_state.may_lock(id))
$$;
COMMENT ON FUNCTION distid_state.unlockable IS
    'Internal: the relations that take_locks leaves to the statements that need them';

CREATE OR REPLACE FUNCTION distid_state.blame_unlockable(unlocked regclass []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF unlocked <> '{}' THEN
        RAISE lock_not_available USING
            MESSAGE = 'a table of another owner is in use, and the migration may not lock it in advance',
            DETAIL = format('Foreign keys join %s to the columns to widen.', array_to_string(unlocked, ', ')),
            HINT = format('Run it again, or have the owner run GRANT UPDATE ON %s TO %I first.',
                          array_to_string(unlocked, ', '), current_user);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.blame_unlockable IS
    'Internal: after a wait for a lock has failed, raises an error that names such relations, if there are any';

CREATE OR REPLACE FUNCTION distid_state.take_locks(
    rels regclass [], max_lock interval DEFAULT '500ms', lock_mode text DEFAULT 'ACCESS EXCLUSIVE')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience pg_catalog.text := current_setting('lock_timeout');
    deadline pg_catalog.timestamptz := clock_timestamp() + nullif(patience::interval, '0');
    deadlock_check interval := current_setting('deadlock_timeout');
    awaited pg_catalog.regclass[] := rels;
    tries bigint := 0;
    started pg_catalog.timestamptz;
    allowed interval;
    rel pg_catalog.regclass;
    statement pg_catalog.text;
BEGIN
    -- Another role's table at the far end of a foreign key is left to the statement that needs it.
    rels := ARRAY(SELECT id FROM unnest(rels) id WHERE distid_state.may_lock(id));
    LOOP
        PERFORM distid_state.await_holders(awaited, lock_mode, deadline);
        tries := tries + 1;
        -- 10, 20, 10, 40, 10, 20, 10, 80 ms and so on: most tries are cheap, and some outlast slow
        -- transactions. All end before a statement that waits for us would look for a deadlock.
        allowed := least((tries & -tries) * interval '10ms', max_lock / 2, deadlock_check / 2);
        started := NULL;
        BEGIN
            -- This weak lock stops no read or write. Waiting for it is what ends an autovacuum.
            PERFORM distid_state.wait_until(
                least(clock_timestamp() + 2 * deadlock_check, deadline));
            FOR rel IN SELECT oid FROM pg_class WHERE oid = ANY (rels) AND relkind = 'r' ORDER BY oid LOOP
                EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', rel);
            END LOOP;

            -- A transaction that reads a parent and then writes its child needs the plain order.
            FOR rel, statement IN
                SELECT * FROM distid_state.lock_statements(rels, lock_mode, random() < 0.5)
            LOOP
                started := coalesce(started, clock_timestamp());
                PERFORM distid_state.wait_until(started + allowed);
                EXECUTE statement;
            END LOOP;
            -- Making a view, rule or policy again will read its other tables. Printing it locks those now.
            PERFORM pg_get_ruledef(rule.oid) FROM pg_rewrite rule WHERE ev_class = ANY (rels) AND EXISTS (
                SELECT FROM pg_depend WHERE (classid, objid, refclassid) = (rule.tableoid, rule.oid, 'pg_class'::regclass)
                  AND refobjid <> ALL (rels));
            PERFORM pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid) FROM pg_policy WHERE polrelid = ANY (rels);
            PERFORM set_config('lock_timeout', patience, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE lock_not_available USING
                    MESSAGE = format('could not lock %s within lock_timeout', rel),
                    DETAIL = format('Processes that hold a lock on it: %s.', ARRAY(
                        SELECT pid FROM distid_state.lock_holders(ARRAY[rel], lock_mode))),
                    HINT = 'Run it again when they have ended, or raise lock_timeout.';
            END IF;
        END;
        -- The application may take this one before the others, so the next try does too.
        rels := rel || array_remove(rels, rel);
        PERFORM pg_sleep_for(2 * (clock_timestamp() - started));
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.take_locks IS
    'Internal: locks all the relations in short tries, until lock_timeout if that is set';

CREATE OR REPLACE FUNCTION distid_state.wait_until(moment timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('lock_timeout', least(greatest(
        extract(epoch FROM moment - clock_timestamp()) * 1000, 1), 2147483647)::int::text, true);
END
$$;
COMMENT ON FUNCTION distid_state.wait_until IS
    'Internal: sets this transaction''s lock_timeout to the time that is left until a moment';
