-- Watching a widening, and slowing it down.

CREATE OR REPLACE FUNCTION distid_state.widening_phases() RETURNS TABLE (code bigint, tasks text [], phase text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    VALUES (0::bigint, '{create, constrain, capture}'::text[], 'preparing'), (1, '{rows}', 'copying rows'),
           (2, '{index, identify, attach, analyze}', 'building indexes'), (3, '{replay}', 'replaying changes'),
           (4, '{lag}', 'waiting for replicas'), (5, '{ready}', 'ready to swap'), (6, '{swap}', 'swapping')
$$;
COMMENT ON FUNCTION distid_state.widening_phases IS 'Internal: what the gauge "phase" means';

CREATE OR REPLACE FUNCTION distid_state.widening_set_phase(top oid, task text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.widening_gauge(top, 'phase', code) FROM distid_state.widening_phases() WHERE task = ANY (tasks);
END
$$;
COMMENT ON FUNCTION distid_state.widening_set_phase IS 'Internal: notes what a step is doing';

CREATE OR REPLACE FUNCTION distid_state.row_estimate(top regclass) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid), 0)), 0)::bigint
    FROM distid_state.tree(top) rel JOIN pg_class ON oid = rel WHERE relkind = 'r'
$$;
COMMENT ON FUNCTION distid_state.row_estimate IS 'Internal: about how many rows a tree has; takes no lock';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_progress() RETURNS TABLE (
    tbl regclass, phase text, rows_done bigint, rows_total bigint, backlog bigint, started_at timestamptz, remaining interval)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    FOR tbl IN
        SELECT top.oid FROM pg_class gauge JOIN pg_class top ON top.oid::text = substring(gauge.relname FROM '[0-9]+')
        WHERE gauge.relname ~ '^distid_[0-9]+_phase$' AND CASE gauge.relkind WHEN 'S' THEN has_sequence_privilege(gauge.oid, 'SELECT') END
          AND (gauge.relnamespace, gauge.relowner) = (top.relnamespace, top.relowner) ORDER BY 1
    LOOP
        BEGIN
            SELECT CASE WHEN is_running OR code = 5 THEN phases.phase ELSE 'stopped' END, done, CASE WHEN code IN (0, 1, 4) THEN greatest(done, distid_state.row_estimate(tbl)) ELSE done END,
                   greatest(distid_state.widening_gauge(tbl, 'logged') - distid_state.widening_gauge(tbl, 'replayed'), 0),
                   to_timestamp(distid_state.widening_gauge(tbl, 'started_at')),
                   CASE WHEN is_running AND code < 4 THEN (nullif(distid_state.widening_gauge(tbl, 'remaining'), 0) - 1) * interval '1 ms' END
            INTO STRICT phase, rows_done, rows_total, backlog, started_at, remaining
            FROM distid_state.widening_phases() phases, distid_state.widening_gauge(tbl, 'rows_done') done, LATERAL (
                SELECT EXISTS (SELECT FROM pg_stat_get_activity(distid_state.widening_gauge(tbl, 'pid')::int)
                               WHERE coalesce(state IN ('active', 'disabled'), true))) runner (is_running)
            WHERE code = (SELECT distid_state.widening_gauge(tbl, 'phase'));
            RETURN NEXT;
        -- It was swapped or cancelled just now.
        EXCEPTION WHEN no_data_found OR internal_error OR undefined_table OR lock_not_available THEN NULL;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_progress() IS 'How far the copy of each table that is being widened has come';

CREATE OR REPLACE FUNCTION distid_state.widening_report(job distid_state.job, news text) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' AS $$
BEGIN
    IF clock_timestamp() >= job.report_at THEN
        RAISE NOTICE 'widening %: %', array_to_string(job.columns, ', '), coalesce(news, (
            SELECT string_agg(concat(phase, ', ', rows_done, ' of ', rows_total, ' rows, ', backlog, ' changes to replay',
                                     ', about ' || date_trunc('second', remaining) || ' left'), '; ')
            FROM @extschema@.key_widening_progress() WHERE tbl = ANY (job.tops)), 'preparing');
        job.report_at := clock_timestamp() + interval '10 s';
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_report IS 'Internal: raises a notice, if one is due';

CREATE OR REPLACE FUNCTION distid_state.widening_brake(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    laggards pg_catalog.text;
BEGIN
    PERFORM pg_sleep_for(job.pause) WHERE job.owes_pause;
    job.owes_pause := false;
    SELECT string_agg(format('%s, which is %s behind', who, pg_size_pretty(lag)), ', and ') INTO laggards FROM (
        SELECT format('standby "%s" (process %s)', application_name, pid), replay_lsn FROM pg_stat_replication
        UNION ALL
        SELECT format('slot %s', slot_name), coalesce(confirmed_flush_lsn, restart_lsn) FROM pg_replication_slots WHERE active
    ) readers (who, place), pg_wal_lsn_diff(pg_current_wal_insert_lsn(), place) lag WHERE lag > job.max_lag_mb * 1048576::numeric
      AND (job.is_braking OR EXISTS (SELECT FROM unnest(job.tops) top WHERE distid_state.widening_gauge(top, 'runner') = job.runner));
    IF laggards IS NOT NULL THEN
        -- It says so at once, and a backlog that grows meanwhile is no setback.
        SELECT CASE WHEN job.is_braking THEN job.report_at ELSE clock_timestamp() END, NULL INTO job.report_at, job.least_backlog;
        PERFORM distid_state.widening_hold(job, top), distid_state.widening_set_phase(top, 'lag')
        FROM unnest(job.tops) top WHERE distid_state.widening_gauge(top, 'runner') IS NOT NULL OR job.is_braking;
        PERFORM pg_sleep(0.2);
    END IF;
    job.is_braking := laggards IS NOT NULL;
    RETURN distid_state.widening_report(job, 'waiting for ' || laggards);
END
$$;
COMMENT ON FUNCTION distid_state.widening_brake IS 'Internal: sleeps for the pause, and for a moment if a replica lags';

CREATE OR REPLACE PROCEDURE distid_state.widening_rest(INOUT job distid_state.job)
LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        job := distid_state.widening_brake(job);
        EXIT WHEN NOT job.is_braking;
        COMMIT;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_rest IS 'Internal: waits before the next batch, for as long as it must';
