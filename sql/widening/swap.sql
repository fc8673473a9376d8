-- The swap. A snapshot that is older than a replay sees the copy without it, so a REPEATABLE READ transaction
-- that outlives the swap would find old rows or none. Therefore, after a last replay, each writer mirrors its changes
-- into the copy in its own transaction. Once all older snapshots have ended, any snapshot sees the same rows in both.

CREATE OR REPLACE FUNCTION distid_state.widening_settle(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    top pg_catalog.regclass;
BEGIN
    job.attempts := job.attempts + 1;
    IF job.attempts > 30 THEN
        PERFORM distid_state.widening_give_up(job, '55000',
            format('In 30 tries, the writers of %s left no moment at which every snapshot saw the same rows in its copy.', array_to_string(job.tops, ', ')),
            'Run this statement again when nothing alters the table, or writes over 50000 of its rows at once. The copy is kept.');
    END IF;
    job.awaited := NULL;
    job.deadline := clock_timestamp() + nullif(current_setting('lock_timeout')::interval, '0');
    FOREACH top IN ARRAY job.tops LOOP
        PERFORM distid_state.widening_hold(job, top), distid_state.widening_set_phase(top, 'swap');
    END LOOP;
    PERFORM distid_state.take_locks(ARRAY(SELECT distid_state.widening_name(tbl, 'log')::regclass FROM unnest(job.tops) tbl), job.max_lock, 'EXCLUSIVE');
    BEGIN
        PERFORM distid_state.wait_until(clock_timestamp() + distid_state.widening_patience(job));
        job.has_more := (distid_state.widening_replay_all(job, 1e18::bigint, greatest(1000, 2 * job.backlog) * job.attempts)).is_whole;
    EXCEPTION WHEN lock_not_available OR syntax_error_or_access_rule_violation OR integrity_constraint_violation THEN
        job.has_more := false;
    END;
    job.is_stale := NOT job.has_more;
    job.missed := (SELECT sum(distid_state.widening_gauge(tbl, 'missed')) FROM unnest(job.tops) tbl);
    PERFORM distid_state.widening_gauge(tbl, 'mirrors', pg_current_xact_id()::text::bigint)
    FROM unnest(job.tops) tbl WHERE job.has_more AND distid_state.widening_gauge(tbl, 'mirrors') = 0;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_settle IS 'Internal: empties the log while writers wait, and starts the mirror';

CREATE OR REPLACE FUNCTION distid_state.widening_give_up(job distid_state.job, code text, problem text, remedy text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_gauge(top, 'mirrors', 0) FROM unnest(job.tops) top;
    SELECT distid_state.widening_refuse(code, problem, remedy)
$$;
COMMENT ON FUNCTION distid_state.widening_give_up IS 'Internal: stops the mirror, and raises an error';

CREATE OR REPLACE FUNCTION distid_state.widening_patience(job distid_state.job) RETURNS interval
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Whoever waits for us looks for a deadlock after deadlock_timeout, and would be its victim. We give up first.
    SELECT least(job.max_lock / 2, current_setting('deadlock_timeout')::interval / 4)
$$;
COMMENT ON FUNCTION distid_state.widening_patience IS 'Internal: how long a step may wait for more locks while it holds some';

CREATE OR REPLACE FUNCTION distid_state.widening_await(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pids int[];
BEGIN
    -- A snapshot is known by its transaction and its xmin. One that is taken anew may have the same, which costs only time.
    SELECT array_agg(snapshot), array_agg(pid) INTO job.awaited, pids FROM (
        SELECT pid, concat(virtualxid, ' ', backend_xmin) AS snapshot
        FROM pg_stat_get_activity(NULL) JOIN pg_locks USING (pid)
        WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND pid <> pg_backend_pid()
          AND usesysid IS NOT NULL AND backend_xmin IS NOT NULL AND locktype = 'virtualxid' AND mode = 'ExclusiveLock'
          AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
    ) present WHERE job.awaited IS NULL OR snapshot = ANY (job.awaited);
    job.has_more := pids IS NOT NULL;
    IF job.has_more THEN
        PERFORM distid_state.widening_hold(job, top) FROM unnest(job.tops) top;
        IF clock_timestamp() > job.deadline THEN
            PERFORM distid_state.widening_give_up(job, '55P03',
                format('Processes %s have kept snapshots that are older than the copy for all of lock_timeout.', pids),
                'Run it again when their transactions have ended, or raise lock_timeout.');
        END IF;
        job := distid_state.widening_report(job, format('waiting for the transactions of processes %s to end', pids));
        PERFORM pg_sleep(0.01);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_await IS 'Internal: waits a moment if a snapshot from before the last replay is left';

CREATE OR REPLACE FUNCTION distid_state.widening_watched(job distid_state.job) RETURNS oid []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tables AS (SELECT top, distid_state.tree(top) AS rel FROM unnest(job.tops) top),
    objects (id) AS (
        SELECT rel::oid FROM tables
        UNION
        SELECT to_regclass(qualified) FROM tables, distid_state.copy_name(top, rel)
        UNION
        SELECT seq FROM tables, distid_state.owned_sequences(rel)
        UNION
        SELECT object FROM distid_state.dependency_walk(ARRAY(SELECT rel FROM tables), ARRAY(SELECT 0 FROM tables), true)
        UNION
        SELECT unnest(ARRAY[to_regclass(prefix || 'log')::oid, to_regproc(prefix || 'capture')::oid])
        FROM unnest(job.tops) top, distid_state.widening_name(top, '') prefix
    )
    SELECT ARRAY(TABLE objects UNION SELECT reltype FROM objects JOIN pg_class ON oid = id WHERE reltype <> 0)
$$;
COMMENT ON FUNCTION distid_state.widening_watched IS 'Internal: the objects that must not change between the last review and the lock';

CREATE OR REPLACE FUNCTION distid_state.widening_exchange(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watched pg_catalog.oid[] := distid_state.widening_watched(job);
    stamp pg_catalog.text := distid_state.catalog_stamp(watched);
    change distid_state.change := distid_state.widening_change(job);
    durability pg_catalog.text := current_setting('synchronous_commit');
    actions distid_state.action[];
    is_locked boolean := false;
BEGIN
    job.attempts := job.attempts + job.in_place::int;
    IF job.attempts > 30 THEN
        PERFORM distid_state.widening_refuse('55000',
            format('In each of 30 tries, %s or a dependant was altered just before the lock.', array_to_string(job.tops, ', ')),
            'Run this statement again when nothing alters them.');
    END IF;
    IF job.in_place AND (SELECT sum(pg_total_relation_size(rel)) FROM unnest(job.tops) top, distid_state.tree(top) rel JOIN pg_class ON oid = rel
                         WHERE relpersistence <> 't') > 4 * distid_state.widening_small() THEN
        PERFORM distid_state.widening_out_of_order(format('%s has grown too large to be altered under a lock.', array_to_string(job.tops, ', ')));
    END IF;
    BEGIN
        IF EXISTS (SELECT FROM distid_state.widening_filled_views(change)) OR EXISTS (
            SELECT FROM unnest(change.tops) top WHERE NOT distid_state.widening_is_ready(change, top))
        THEN
            RETURN job;
        END IF;
        -- Working these out takes weak locks, with which we must not wait for strong ones.
        actions := ARRAY(
            SELECT (owner, removal, NULL)::distid_state.action FROM unnest(change.tops) top, distid_state.widening_remains(top, is_swap => true)
        ) || distid_state.change_actions(change, '{}');
        job.afterwards := ARRAY(SELECT distid_state.analyzing(change));
        RAISE SQLSTATE 'DI000';
    EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
    END;
    BEGIN
        PERFORM distid_state.take_locks(ARRAY(
            SELECT rel FROM unnest(change.locked || ARRAY(SELECT unnest(locked) FROM unnest(change.tops) top, distid_state.widening_remains(top, true)))
            WITH ORDINALITY listed (rel, place) GROUP BY rel ORDER BY min(place)), job.max_lock);
        is_locked := true;
        IF distid_state.catalog_stamp(watched) <> stamp THEN
            RAISE SQLSTATE 'DI000';
        END IF;
        -- What could not be mirrored calls for another replay, and another wait.
        IF NOT job.in_place AND NOT ((distid_state.widening_replay_all(job, 1, 0)).backlog = 0
            AND job.missed = (SELECT sum(distid_state.widening_gauge(top, 'missed')) FROM unnest(job.tops) top)) THEN
            RAISE SQLSTATE 'DI000';
        END IF;
        PERFORM set_config('synchronous_commit', durability, true);
        PERFORM distid_state.perform(actions, job.path, clock_timestamp() + distid_state.widening_patience(job));
        job.is_needed := false;
    EXCEPTION
        WHEN SQLSTATE 'DI000' THEN NULL;
        WHEN lock_not_available OR deadlock_detected THEN
            IF NOT is_locked OR job.attempts >= 10 THEN
                PERFORM distid_state.blame_unlockable(distid_state.unlockable(change.locked)) WHERE is_locked;
                RAISE;
            END IF;
    END;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_exchange IS 'Internal: one try to put the copies in the places of their tables';

CREATE OR REPLACE PROCEDURE distid_state.widening_swap(
    columns text [], after text DEFAULT NULL, rehearse text [] DEFAULT '{}', in_place boolean DEFAULT false,
    max_lock interval DEFAULT '500ms', batch int DEFAULT 10000, max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
LANGUAGE plpgsql AS $$
DECLARE
    job distid_state.job := distid_state.widening_job(
        columns, after, in_place, true, max_lock, batch, max_lag_mb, pause, pg_catalog.current_setting('search_path'));
BEGIN
    CALL distid_state.widening_rehearse(job, rehearse);
    WHILE job.is_needed LOOP
        IF NOT job.in_place THEN
            CALL distid_state.widening_build(job);
        END IF;
        WHILE distid_state.widening_park(job) LOOP
            COMMIT;
        END LOOP;
        COMMIT;
        IF NOT job.in_place THEN
            job := distid_state.widening_settle(job);
            COMMIT;
            WHILE job.has_more LOOP
                job := distid_state.widening_await(job);
                COMMIT;
            END LOOP;
        END IF;
        IF NOT job.is_stale THEN
            job := distid_state.widening_exchange(job);
            COMMIT;
        END IF;
    END LOOP;
    PERFORM distid_state.perform(job.afterwards, job.path);
END
$$;
COMMENT ON PROCEDURE distid_state.widening_swap IS 'Internal: a step of key_widening_plan, in which columns become bigint';

CREATE OR REPLACE FUNCTION distid_state.widening_try(job distid_state.job, unit text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change distid_state.change := distid_state.widening_unit(distid_state.widening_columns(unit::text[]));
    actions distid_state.action[];
BEGIN
    IF change.columns = '{}' OR EXISTS (SELECT FROM unnest(change.tops) top, distid_state.widening_remains(top)) THEN
        RETURN;
    END IF;
    PERFORM distid_state.refuse(format('cannot widen %s', array_to_string(unit::text[], ', ')), distid_state.change_blockers(change));
    -- The copies are empty here, so no foreign key could hold.
    change.dependants := ARRAY(
        SELECT CASE WHEN contype = 'f' THEN (catalog, 0, 1, '', label, rel, owner, true, false, removal, removal_place, NULL, place)::distid_state.dependant
                    ELSE dependant END
        FROM unnest(change.dependants) dependant LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object));
    FOR try IN 1..10 LOOP
        BEGIN
            PERFORM distid_state.perform(distid_state.copying(change, has_rows => false), job.path);
            IF change.tops = '{}' OR EXISTS (SELECT FROM unnest(change.dependants) WHERE creation IS NOT NULL) THEN
                BEGIN
                    actions := distid_state.change_actions(change, '{}');
                    RAISE SQLSTATE 'DI000';
                EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
                END;
                PERFORM distid_state.take_locks(change.locked, job.max_lock);
                BEGIN
                    PERFORM distid_state.perform(actions, job.path, clock_timestamp() + distid_state.widening_patience(job));
                EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                    RAISE SQLSTATE 'DI002';
                END;
            END IF;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN RETURN; WHEN SQLSTATE 'DI002' THEN NULL;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.widening_try IS 'Internal: swaps in empty copies and rolls back, to raise any error that the real swap would';

CREATE OR REPLACE PROCEDURE distid_state.widening_rehearse(job distid_state.job, units text [])
LANGUAGE plpgsql AS $$
DECLARE
    unit pg_catalog.text;
BEGIN
    COMMIT;
    FOREACH unit IN ARRAY coalesce(units, '{}') LOOP
        PERFORM distid_state.widening_try(job, unit);
        COMMIT;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_rehearse IS 'Internal: tries all swaps of a plan before anything changes';
