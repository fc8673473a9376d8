-- A job is one run of a step. The procedures commit, so they cannot pin search_path: they hold no operator, and
-- leave all thinking to functions that take the job and return it.

CREATE OR REPLACE FUNCTION distid_state.widening_refuse(code text, problem text, remedy text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.refuse('the widening cannot go on', ARRAY[(code, problem, remedy)::distid_state.finding])
$$;
COMMENT ON FUNCTION distid_state.widening_refuse IS 'Internal: raises the error that stops a step';

CREATE OR REPLACE FUNCTION distid_state.widening_out_of_order(problem text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_refuse('55000', problem, 'Ask key_widening_plan again, and run its statements in order.')
$$;
COMMENT ON FUNCTION distid_state.widening_out_of_order IS 'Internal: raises the error for a step that needs another before it';

CREATE OR REPLACE FUNCTION distid_state.widening_check_limits(max_lock interval, batch int, max_lag_mb int, pause interval) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres_verbose' AS $$
BEGIN
    PERFORM distid_state.refuse('an argument is out of range', ARRAY(
        SELECT ('22023', format('%s was read as %s.', name, coalesce(ltrim(given, '@ '), 'NULL')), format('Give %s %s.', name, allowed))::distid_state.finding
        FROM (VALUES
            ('max_lock', max_lock::text, max_lock BETWEEN '10ms' AND '1 min', 'from ''10ms'' to ''1 min'', with its unit'),
            ('batch', batch::text, batch BETWEEN 1 AND 1000000, 'from 1 to 1000000 rows'),
            ('max_lag_mb', max_lag_mb::text, max_lag_mb >= 1, 'as 1 or more'),
            ('pause', pause::text, pause BETWEEN '0' AND '10s', 'from ''0'' to ''10s'', with its unit')
        ) limits (name, given, is_fine, allowed) WHERE is_fine IS NOT TRUE));
END
$$;
COMMENT ON FUNCTION distid_state.widening_check_limits IS 'Internal: raises an error for an argument that is out of range';

CREATE OR REPLACE FUNCTION distid_state.labelled_columns(labels text []) RETURNS distid_state.key_column []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT DISTINCT facts
        FROM unnest(labels) label, parse_ident(label) parts,
             LATERAL (SELECT (SELECT string_agg(quote_ident(part), '.') FROM unnest(trim_array(parts, 1)) part)::regclass) named (tbl),
             distid_state.column_name(tbl, parts[cardinality(parts)]::name) col, distid_state.family(tbl) member,
             distid_state.column_facts(member, col, false) facts)
$$;
COMMENT ON FUNCTION distid_state.labelled_columns IS 'Internal: the columns that a step names, in all their tables';

CREATE OR REPLACE FUNCTION distid_state.widening_columns(labels text []) RETURNS distid_state.key_column []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT facts FROM unnest(distid_state.labelled_columns(labels)) facts WHERE is_narrow)
$$;
COMMENT ON FUNCTION distid_state.widening_columns IS 'Internal: those of the named columns that are still narrow';

CREATE OR REPLACE FUNCTION distid_state.widening_job(
    columns text [], after text, in_place boolean, is_swap boolean, max_lock interval, batch int, max_lag_mb int, pause interval, path text)
RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job distid_state.job;
BEGIN
    PERFORM distid_state.widening_check_limits(max_lock, batch, max_lag_mb, pause);
    PERFORM distid_state.require_read_committed('each step of a widening');
    IF distid_state.widening_columns(array_remove(ARRAY[after], NULL)) <> '{}' THEN
        PERFORM distid_state.widening_out_of_order(format('Column %s is not widened yet.', after));
    END IF;
    SELECT columns, max_lock, batch, max_lag_mb, pause, coalesce(in_place, false), is_swap, 'pg_catalog, ' || coalesce(nullif(path, ''), 'pg_temp'),
           pg_current_xact_id()::text::bigint, array_agg(DISTINCT distid_state.tree_top(rel)), count(*) > 0,
           false, false, false, 0, 0, 0, clock_timestamp() + interval '10 s', 0, 0, '0'
    INTO job FROM unnest(distid_state.widening_columns(columns)) WHERE is_root;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_job IS 'Internal: starts a step';

CREATE OR REPLACE FUNCTION distid_state.widening_rivals(columns distid_state.key_column [], tops regclass [])
RETURNS distid_state.finding []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT DISTINCT ('55006', format('Table %s has a copy in which %I is widened, for another key.', top, own.attname),
                         'Finish or cancel that widening first.')::distid_state.finding
        FROM unnest(tops) top CROSS JOIN distid_state.copy_name(top, top) JOIN pg_class class ON relname = bare
        JOIN pg_attribute copy ON copy.attrelid = class.oid AND copy.atttypid IN ('int8'::regtype, 'int8[]'::regtype)
        JOIN pg_attribute own ON (own.attrelid, own.attname) = (top, copy.attname) AND own.atttypid <> copy.atttypid
        WHERE (top, own.attname) NOT IN (SELECT rel, att FROM unnest(columns)))
$$;
COMMENT ON FUNCTION distid_state.widening_rivals IS 'Internal: the copies of some trees that serve other columns';

CREATE OR REPLACE FUNCTION distid_state.widening_change(job distid_state.job) RETURNS distid_state.change
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change distid_state.change := distid_state.change_of(distid_state.widening_columns(job.columns), true, NOT job.in_place);
BEGIN
    IF change.columns = '{}' THEN
        PERFORM distid_state.widening_refuse('55006', 'Another session has widened these columns meanwhile.', 'Ask key_widening_plan for what is left.');
    ELSIF change.tops <> (CASE WHEN job.in_place THEN '{}' ELSE job.tops END) THEN
        PERFORM distid_state.widening_out_of_order(format('The tree or the columns of %s have changed.', array_to_string(job.tops, ', ')));
    END IF;
    PERFORM distid_state.refuse(format('cannot widen %s', array_to_string(job.columns, ', ')),
                                distid_state.widening_rivals(change.columns, job.tops) || distid_state.change_blockers(change));
    RETURN change;
END
$$;
COMMENT ON FUNCTION distid_state.widening_change IS 'Internal: a step''s change as things stand now, or an error if it is blocked';

CREATE OR REPLACE FUNCTION distid_state.widening_hold(job distid_state.job, top regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A transaction of the copy need not wait for the disk: after a crash, `work` has lost it too.
    SET LOCAL synchronous_commit = off;
    BEGIN
        EXECUTE format('LOCK TABLE %s IN EXCLUSIVE MODE', coalesce(distid_state.widening_name(top, 'work'), 'distid_state.gone'));
    EXCEPTION WHEN undefined_table THEN NULL;
    END;
    IF distid_state.widening_gauge(top, 'runner') IS DISTINCT FROM job.runner THEN
        PERFORM distid_state.widening_refuse('55006', format('Another session has cancelled or taken over the widening of %s.', array_to_string(job.columns, ', ')),
            'Ask key_widening_plan for what is left.');
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.widening_hold IS 'Internal: keeps other steps from a copy until this transaction ends';
