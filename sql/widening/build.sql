-- Working through a recipe, one short transaction at a time.

CREATE OR REPLACE FUNCTION distid_state.widening_record(top oid, source oid, phase text, statement text, undo text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Rows past the present end of a table will be in the log.
    EXECUTE format('INSERT INTO %s SELECT $1, $2, $3, $4, $5, $6, $7, ''(0,0)'', $8, 0', distid_state.widening_name(top, 'work'))
    USING nextval(distid_state.widening_name(top, 'turn')), source, phase, statement, undo,
          CASE phase WHEN 'capture' THEN distid_state.widening_version(top, source) END, path,
          CASE phase WHEN 'capture' THEN format('(%s,0)', pg_relation_size(source) / current_setting('block_size')::int)::tid END;
END
$$;
COMMENT ON FUNCTION distid_state.widening_record IS 'Internal: notes that a task is done; runs as the tables'' owner';

CREATE OR REPLACE FUNCTION distid_state.widening_batch(top oid, source regclass, statement text, batch int, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    work pg_catalog.text := distid_state.widening_name(top, 'work');
    place pg_catalog.tid;
    last_place pg_catalog.tid;
    next_place pg_catalog.tid;
    copied bigint;
BEGIN
    EXECUTE format('SELECT place, last_place FROM %s WHERE (source, phase) = ($1, ''capture'')', work) INTO STRICT place, last_place USING source::oid;
    EXECUTE format('SELECT ctid FROM ONLY %s WHERE ctid > $1 AND ctid < $2 OFFSET $3 LIMIT 1', source)
    INTO next_place USING place, last_place, batch - 1;
    copied := batch;
    IF next_place IS NULL THEN
        next_place := last_place;
        EXECUTE format('SELECT count(*) FROM ONLY %s WHERE ctid > $1 AND ctid < $2', source) INTO copied USING place, last_place;
    END IF;
    -- A table that is small now may grow, and the planner must stay free to read a small log whole.
    SET LOCAL enable_seqscan = on;
    PERFORM distid_state.widening_execute(statement, path, place, next_place);
    EXECUTE format('UPDATE %s SET place = $2, copied = copied + $3 WHERE (source, phase) = ($1, ''capture'')', work) USING source::oid, next_place, copied;
    PERFORM distid_state.widening_gauge(top, 'rows_done', distid_state.widening_gauge(top, 'rows_done') + copied);
    -- The share of the table that is copied, in millionths.
    PERFORM distid_state.widening_gauge(top, 'reply', CASE WHEN next_place = last_place THEN 1000000
        ELSE floor(999999 * ((next_place::text::point)[0] + (next_place::text::point)[1] / 2048) / (last_place::text::point)[0]) END::bigint);
    PERFORM distid_state.widening_record(top, source, 'rows', statement, NULL, path) WHERE next_place = last_place;
END
$$;
COMMENT ON FUNCTION distid_state.widening_batch IS 'Internal: copies the next rows of a table; runs as its owner';

CREATE OR REPLACE FUNCTION distid_state.widening_execute(statement text, path text, low anyelement, high anyelement) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement USING low, high;
END
$$;
COMMENT ON FUNCTION distid_state.widening_execute IS 'Internal: runs a statement for a range, under a search_path';

CREATE OR REPLACE FUNCTION distid_state.widening_do(job distid_state.job, task distid_state.task) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began pg_catalog.timestamptz := clock_timestamp();
    statement pg_catalog.text := format('SELECT distid_state.widening_record(%s, %s, %L, %L, %L, %L)',
                             task.top, task.source, task.phase, task.statement, task.undo, job.path);
    share pg_catalog.float8 := 1;
BEGIN
    IF task.phase <> 'scaffold' THEN
        PERFORM distid_state.widening_hold(job, task.top);
        PERFORM distid_state.widening_set_phase(task.top, task.phase);
    END IF;
    BEGIN
        IF task.phase = 'rows' THEN
            statement := format('SELECT distid_state.widening_batch(%s, %s, %L, %s, %L)', task.top, task.source, task.statement, job.batch, job.path);
        ELSIF task.phase <> 'replay' THEN
            PERFORM distid_state.take_locks(ARRAY[task.source::regclass], job.max_lock, 'SHARE ROW EXCLUSIVE') WHERE task.phase = 'capture';
            statement := concat(distid_state.task_text(task.source, task.phase, task.statement), '; ', statement);
        END IF;
        PERFORM distid_state.run_as(distid_state.owner_of(task.top), statement, job.path);
        job.failures := 0;
    -- A table may have changed under the task. If the task fails again after a review, that was not it.
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR integrity_constraint_violation OR dependent_objects_still_exist THEN
        IF job.failures > 0 OR task.phase = 'scaffold' THEN
            RAISE;
        END IF;
        job.failures := 1;
        job.is_stale := true;
    END;
    IF task.phase = 'scaffold' THEN
        PERFORM distid_state.widening_gauge(task.top, 'runner', job.runner), distid_state.widening_gauge(task.top, 'pid', pg_backend_pid());
        PERFORM distid_state.widening_gauge(task.top, 'started_at', extract(epoch FROM began)::bigint);
    ELSIF task.phase = 'rows' AND NOT job.is_stale THEN
        share := distid_state.widening_gauge(task.top, 'reply') / 1e6;
    END IF;
    job.has_more := share < 1;
    job.owes_pause := task.phase = 'rows';
    job.seconds_done := job.seconds_done + CASE WHEN task.weight > 0 THEN extract(epoch FROM clock_timestamp() - began + CASE WHEN job.owes_pause THEN job.pause ELSE '0' END) ELSE 0 END;
    PERFORM distid_state.widening_gauge(task.top, 'remaining', 1 + (
        1000 * job.seconds_done * (task.weight_left - share * task.weight) / nullif(job.weight_done + share * task.weight, 0))::bigint);
    job.weight_done := job.weight_done + CASE WHEN job.has_more THEN 0 ELSE task.weight END;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_do IS 'Internal: does a task, or one batch of it';

CREATE OR REPLACE PROCEDURE distid_state.widening_build(INOUT job distid_state.job)
LANGUAGE plpgsql AS $$
DECLARE
    tasks distid_state.task[];
    task distid_state.task;
BEGIN
    LOOP
        tasks := distid_state.widening_review(job);
        job := distid_state.widening_restart(job, tasks);
        COMMIT;
        -- An index that comes late needs rows that are all of one moment.
        WHILE job.has_more LOOP
            CALL distid_state.widening_rest(job);
            job := distid_state.widening_catch_up(job);
            COMMIT;
        END LOOP;
        EXIT WHEN tasks[1] IS NULL AND NOT job.is_stale;
        FOREACH task IN ARRAY tasks LOOP
            job.has_more := true;
            WHILE job.has_more AND NOT job.is_stale LOOP
                CALL distid_state.widening_rest(job);
                job := distid_state.widening_do(job, task);
                COMMIT;
            END LOOP;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_build IS 'Internal: makes a step''s copies whole and nearly current';

CREATE OR REPLACE FUNCTION distid_state.widening_restart(job distid_state.job, tasks distid_state.task []) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    job.reviews := job.reviews + 1;
    job.is_stale := false;
    job.has_more := NOT EXISTS (SELECT FROM unnest(tasks) WHERE phase = 'scaffold');
    job.floor := CASE WHEN tasks = '{}' AND job.is_whole THEN job.floor ELSE '0' END;
    job.is_whole := tasks = '{}';
    job.least_backlog := NULL;
    job.setbacks := 0;
    PERFORM distid_state.widening_gauge(top, 'rows_done', (distid_state.ask(top, format(
        'SELECT coalesce(sum(copied), 0) FROM %s', distid_state.widening_name(top, 'work')))).result::bigint)
    FROM unnest(job.tops) top WHERE job.has_more;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_restart IS 'Internal: readies a job for the tasks of a review';

CREATE OR REPLACE PROCEDURE distid_state.widening_copy(
    columns text [], after text DEFAULT NULL, rehearse text [] DEFAULT '{}',
    max_lock interval DEFAULT '500ms', batch int DEFAULT 10000, max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
LANGUAGE plpgsql AS $$
DECLARE
    job distid_state.job := distid_state.widening_job(
        columns, after, false, false, max_lock, batch, max_lag_mb, pause, pg_catalog.current_setting('search_path'));
BEGIN
    CALL distid_state.widening_rehearse(job, rehearse);
    IF job.is_needed THEN
        CALL distid_state.widening_build(job);
        PERFORM distid_state.widening_set_phase(top, 'ready') FROM pg_catalog.unnest(job.tops) top;
    END IF;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_copy IS 'Internal: a step of key_widening_plan, which builds the wide copy of a table';
