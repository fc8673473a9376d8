-- A swap makes a materialized view again, and cannot fill it under the lock. So one with rows is parked first: a stand-in
-- with the same rows takes its place. A plain view keeps the query, and is made again like any other. The stand-in reads
-- that view through a function's text, so it depends on nothing and can still be refreshed. The last step builds the real one
-- beside it, and replaces the stand-in.

CREATE OR REPLACE FUNCTION distid_state.widening_filled_views(change distid_state.change) RETURNS SETOF regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel FROM unnest(change.dependants) JOIN pg_class class ON class.oid = rel
    WHERE kind = 'materialized view' AND relispopulated ORDER BY place DESC
$$;
COMMENT ON FUNCTION distid_state.widening_filled_views IS 'Internal: the materialized views with rows that a change would empty, outermost first';

CREATE OR REPLACE FUNCTION distid_state.widening_view_actions(
    view regclass, query text, OUT building distid_state.action [], OUT locked regclass [], OUT replacing distid_state.action [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    actor pg_catalog.regrole := distid_state.owner_of(view);
    label pg_catalog.text := distid_state.object_label('pg_class'::regclass, view, 0);
    copy pg_catalog.text := (distid_state.copy_name(view, view)).qualified;
    dependants distid_state.dependant[] := distid_state.dependants(ARRAY[view], '{0}', true);
BEGIN
    building := ARRAY(
        SELECT (actor, statement, NULL)::distid_state.action FROM (
            SELECT 1, format('SELECT distid_state.make_again(%L, %L)', label,
                             concat(preamble, 'CREATE MATERIALIZED VIEW ', copy, (
                                 SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                                 FROM pg_attribute WHERE attrelid = view AND attnum > 0), method, options, ' AS ', query, ' WITH NO DATA'))
            FROM distid_state.storage_of(view)
            UNION ALL
            SELECT 2, format('REFRESH MATERIALIZED VIEW %1$s; ANALYZE %1$s', copy) FROM pg_class WHERE oid = view AND relispopulated
            UNION ALL
            SELECT 3, distid_state.task_text(view, 'index', distid_state.part_creation(catalog, object, copy, bare))
            FROM unnest(dependants), distid_state.copy_name(view, object) WHERE is_carried
        ) statements (place, statement) ORDER BY place);
    locked := ARRAY(SELECT rel FROM unnest(dependants) WHERE rel <> view GROUP BY rel ORDER BY min(place) DESC) || view;
    replacing := ARRAY(
        SELECT (runner, statement, NULL)::distid_state.action FROM (
            SELECT ARRAY[1, removal_place], NULL::regrole, removal FROM unnest(dependants) WHERE removal IS NOT NULL
            UNION ALL
            SELECT '{2}', NULL, format('DROP MATERIALIZED VIEW %s', view)
            UNION ALL
            SELECT '{3}', NULL, format('ALTER TABLE %s RENAME TO %I', qualified, relname)
            FROM pg_class, distid_state.copy_name(view, oid) WHERE oid = view OR oid IN (SELECT object FROM unnest(dependants) WHERE is_carried)
            UNION ALL
            SELECT ARRAY[4, ordinality::int], own.actor, statement FROM distid_state.properties('pg_class'::regclass, view, actor) WITH ORDINALITY own
            UNION ALL
            SELECT 5 || place, own.actor, statement FROM distid_state.remaking(dependants) own
            UNION ALL
            -- One that was made over a stand-in meanwhile.
            SELECT ARRAY[6, place], owner, format('REFRESH MATERIALIZED VIEW %s', rel)
            FROM unnest(dependants) JOIN pg_class class ON class.oid = rel WHERE kind = 'materialized view' AND relispopulated
            UNION ALL
            SELECT '{7}', NULL, distid_state.recompilations(locked)
        ) statements (place, runner, statement) ORDER BY place);
END
$$;
COMMENT ON FUNCTION distid_state.widening_view_actions IS 'Internal: how to build a materialized view with another query, and put it in the place of one';

CREATE OR REPLACE FUNCTION distid_state.widening_replace_view(view regclass, query text, max_lock interval, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    steps pg_catalog.record := distid_state.widening_view_actions(view, query);
    present pg_catalog.record;
BEGIN
    PERFORM distid_state.perform(steps.building, path);
    PERFORM distid_state.take_locks(steps.locked, max_lock);
    present := distid_state.widening_view_actions(view, query);
    IF present.building <> steps.building THEN
        PERFORM distid_state.widening_refuse('55006', format('Materialized view %s has changed meanwhile.', view), 'Run this statement again.');
    END IF;
    PERFORM distid_state.perform(present.replacing, path);
END
$$;
COMMENT ON FUNCTION distid_state.widening_replace_view IS 'Internal: gives a materialized view another query; its readers wait only briefly';

CREATE OR REPLACE FUNCTION distid_state.widening_query(view regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
    SELECT rtrim(pg_get_viewdef(view), ';')
$$;
COMMENT ON FUNCTION distid_state.widening_query IS 'Internal: a view''s query, printed so that it reads back the same';

CREATE OR REPLACE FUNCTION distid_state.widening_park(job distid_state.job) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view pg_catalog.regclass;
    owner pg_catalog.regrole;
    holder pg_catalog.text;  -- names both the plain view and the function
    holding pg_catalog.text := 'CREATE OR REPLACE FUNCTION %s() RETURNS SETOF record LANGUAGE sql STABLE AS %L';
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE relkind = 'm') THEN
        view := (SELECT distid_state.widening_filled_views(distid_state.widening_change(job)) LIMIT 1);
    END IF;
    IF view IS NOT NULL THEN
        SELECT distid_state.owner_of(view), distid_state.widening_name(view, 'query') INTO owner, holder;
        PERFORM distid_state.run_as(owner, concat_ws(
            '; ', format('SELECT distid_state.make_again(%L, %L)', 'materialized view ' || view,
                         format('CREATE VIEW %s AS %s', holder, distid_state.widening_query(view))),
            format(holding, holder, 'TABLE ' || view), distid_state.closing('TABLE ' || holder, owner), distid_state.closing('FUNCTION ' || holder, owner)));
        PERFORM distid_state.widening_replace_view(view, (
            SELECT format('SELECT * FROM %s() parked (%s)', holder, string_agg(format('%I %s', att, declared), ', ' ORDER BY num))
            FROM distid_state.column_definitions('{}', ARRAY[view])), job.max_lock, job.path);
        PERFORM distid_state.run_as(owner, format(holding, holder, 'TABLE ' || holder));
    END IF;
    RETURN view IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_park IS 'Internal: parks the next materialized view that a swap would empty, if there is one';

CREATE OR REPLACE FUNCTION distid_state.widening_parked() RETURNS TABLE (holder regproc, view regclass)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT proc.oid, ev_class FROM pg_proc proc
    LEFT JOIN (pg_depend JOIN pg_rewrite rule ON (classid, objid) = (rule.tableoid, rule.oid))
        ON (refclassid, refobjid) = (proc.tableoid, proc.oid) AND distid_state.owner_of(ev_class) = proowner
    WHERE proname ~ '^distid_[0-9]+_query$' AND pg_has_role(proowner, 'USAGE')
$$;
COMMENT ON FUNCTION distid_state.widening_parked IS 'Internal: the stand-ins that the caller owns, with the holders of their queries';

CREATE OR REPLACE FUNCTION distid_state.widening_unpark(holder regproc, max_lock interval, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view pg_catalog.regclass := (SELECT parked.view FROM distid_state.widening_parked() parked WHERE parked.holder = widening_unpark.holder LIMIT 1);
BEGIN
    PERFORM distid_state.widening_replace_view(view, distid_state.widening_query(holder::text::regclass), max_lock, path) WHERE view IS NOT NULL;
    PERFORM distid_state.run_as(proowner, format('DROP FUNCTION %1$s; DROP VIEW IF EXISTS %1$s', holder)) FROM pg_proc WHERE oid = holder;
END
$$;
COMMENT ON FUNCTION distid_state.widening_unpark IS 'Internal: replaces a stand-in by its real materialized view';
