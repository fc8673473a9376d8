-- Bringing a copy up to date. The log holds keys, not rows, so a change can be replayed at any later time, in any
-- order, and twice. In every snapshot, a copy's row equals its table's unless the log has its key.

CREATE OR REPLACE FUNCTION distid_state.widening_check_at_once(copy regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names pg_catalog.text := (SELECT string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ')
                   FROM pg_constraint WHERE conrelid = copy AND condeferrable);
BEGIN
    IF names IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s IMMEDIATE', names);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.widening_check_at_once IS 'Internal: keeps a copy''s deferrable constraints from failing a commit';

CREATE OR REPLACE FUNCTION distid_state.widening_replay(top oid, floor xid8, batch bigint, most bigint, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    -- A table's changes wait in the log until its copy has all rows and the index on its key.
    waiting pg_catalog.text := format('FROM %s log WHERE xid >= $1 AND source = ANY ($2)', distid_state.widening_name(top, 'log'));
    sources pg_catalog.oid[];
    backlog bigint;
    ceiling pg_catalog.xid8;
    is_whole boolean;
    statement pg_catalog.text;
BEGIN
    EXECUTE format('SELECT array_agg(source) FROM %s WHERE phase = ''replay''', distid_state.widening_name(top, 'work')) INTO sources;
    EXECUTE format('SELECT count(*) FROM (SELECT %s LIMIT $3) counted', waiting) INTO backlog USING floor, sources, most + 1;
    PERFORM distid_state.widening_gauge(top, 'reply', 2 * backlog);
    IF backlog > most THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT xid %s ORDER BY xid OFFSET $3 LIMIT 1', waiting) INTO ceiling USING floor, sources, greatest(batch, backlog / 16) - 1;
    LOOP
        is_whole := ceiling IS NULL;
        ceiling := coalesce(ceiling, '9223372036854775807');
        BEGIN
            FOR statement IN EXECUTE format(
                'SELECT statement FROM %s WHERE phase = ''replay'' AND source = ANY (ARRAY(SELECT DISTINCT source %s AND xid <= $3))',
                distid_state.widening_name(top, 'work'), waiting) USING floor, sources, ceiling
            LOOP
                PERFORM distid_state.widening_execute(statement, path, floor, ceiling);
            END LOOP;
            EXIT;
        -- A row may hold a value that another has given up since. The whole log at once cannot meet that.
        EXCEPTION WHEN unique_violation OR exclusion_violation THEN
            IF is_whole THEN
                RAISE;
            END IF;
            ceiling := NULL;
        END;
    END LOOP;
    PERFORM distid_state.widening_gauge(top, 'reply', 2 * backlog + is_whole::int);
    EXECUTE format('SELECT count(*) %s', waiting) INTO backlog USING floor, sources;
    PERFORM distid_state.widening_gauge(top, 'replayed', greatest(distid_state.widening_gauge(top, 'logged') - backlog, 0));
END
$$;
COMMENT ON FUNCTION distid_state.widening_replay IS
    'Internal: replays a batch of the log, or nothing if it has over `most` keys; runs as the tables'' owner';

CREATE OR REPLACE FUNCTION distid_state.widening_replay_all(
    job distid_state.job, batch bigint, most bigint, OUT backlog bigint, OUT is_whole boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    top pg_catalog.regclass;
    reply bigint;
BEGIN
    SELECT 0, true INTO backlog, is_whole;
    FOREACH top IN ARRAY job.tops LOOP
        PERFORM distid_state.widening_hold(job, top);
        PERFORM distid_state.run_as(distid_state.owner_of(top), format(
            'SELECT distid_state.widening_replay(%s, %L, %s, %s, %L)', top::oid, job.floor, batch, most, job.path));
        reply := distid_state.widening_gauge(top, 'reply');
        SELECT backlog + reply / 2, is_whole AND reply % 2 = 1 INTO backlog, is_whole;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.widening_replay_all IS 'Internal: how many keys a step''s logs had, and whether all of them are now replayed';

CREATE OR REPLACE FUNCTION distid_state.widening_catch_up(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began pg_catalog.timestamptz := clock_timestamp();
    horizon pg_catalog.xid8 := pg_snapshot_xmin(pg_current_snapshot());
    round pg_catalog.record;
BEGIN
    PERFORM distid_state.widening_set_phase(top, 'replay') FROM unnest(job.tops) top;
    BEGIN
        -- A batch that does not gain on the writers is followed by one of twice the size.
        round := distid_state.widening_replay_all(job, greatest(job.batch, job.backlog / 16) << job.setbacks, 1e18::bigint);
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR integrity_constraint_violation THEN
        IF job.failures > 2 THEN
            RAISE;
        END IF;
        SELECT job.failures + 1, true, false INTO job.failures, job.is_stale, job.has_more;
        RETURN job;
    END;
    job.failures := CASE WHEN job.is_whole THEN 0 ELSE job.failures END;
    job.floor := CASE WHEN round.is_whole AND job.is_whole THEN horizon ELSE job.floor END;
    job.has_more := NOT round.is_whole OR job.is_whole AND round.backlog > 100 AND clock_timestamp() - began > job.max_lock / 4;
    job.owes_pause := NOT round.is_whole;
    job.setbacks := CASE WHEN round.backlog >= job.least_backlog THEN job.setbacks + 1 ELSE 0 END;
    job.least_backlog := least(job.least_backlog, round.backlog);
    PERFORM distid_state.widening_gauge(top, 'remaining', CASE WHEN NOT job.has_more THEN 1 WHEN round.backlog < job.backlog
        THEN 1 + 1000 * extract(epoch FROM clock_timestamp() - began + job.pause) * round.backlog / (job.backlog - round.backlog) ELSE 0 END::bigint)
    FROM unnest(job.tops) top WHERE job.is_whole;
    job.backlog := round.backlog;
    IF job.has_more AND job.setbacks >= 12 THEN
        PERFORM distid_state.widening_refuse('55000',
            format('The replay cannot catch up with the writes to %s: %s changes are waiting.', array_to_string(job.tops, ', '), round.backlog),
            'Run this statement again when there are fewer writes, or with a longer max_lock. The copy is kept.');
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_catch_up IS 'Internal: replays a batch, and judges whether the rest fits under a short lock';
