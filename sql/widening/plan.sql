-- key_widening_plan and key_widening_plan_all.

CREATE OR REPLACE FUNCTION distid_state.widening_steps(
    key distid_state.survey, units distid_state.change [], skipped text [], max_lock interval, options text)
RETURNS TABLE (statement text, note text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH listed AS MATERIALIZED (
        SELECT ordinality AS turn, unit.*, labels, lag(labels[1]) OVER (ORDER BY ordinality) AS after,
               EXISTS (SELECT FROM pg_class WHERE relname ~ '^distid_[0-9]+_')
                   AND EXISTS (SELECT FROM unnest(tops) top, distid_state.widening_remains(top)) AS is_begun
        FROM unnest(units) WITH ORDINALITY unit,
             LATERAL (SELECT ARRAY(SELECT label FROM unnest(columns) WHERE is_root ORDER BY label)) own (labels)
    ),
    steps AS (
        SELECT turn, part, step, labels, after, tops = '{}' AS in_place, note FROM listed, LATERAL (
            SELECT 1, 'copy', format('Reads and writes go on. Logs the changes of %s, builds its wide copy (%s), and replays the log.',
                                     array_to_string(tops, ', '), (SELECT pg_size_pretty(sum(pg_total_relation_size(rel))) FROM unnest(copied) rel))
            WHERE CASE WHEN is_begun THEN EXISTS (
                SELECT FROM unnest(tops) top WHERE NOT distid_state.widening_is_ready(units[turn], top)) ELSE tops <> '{}' END
            UNION ALL
            SELECT 2, 'swap', concat(
                CASE tops WHEN '{}' THEN 'A short lock, under which ALTER TABLE rewrites this small table.'
                          ELSE 'Waits for older snapshots, and then takes a short lock. The copy takes the place of the table.' END,
                ' Makes again: ' || (SELECT string_agg(label, ', ' ORDER BY place) FROM unnest(dependants)
                                     WHERE creation IS NOT NULL AND kind NOT IN ('index', 'table constraint')) || '.')
        ) parts (part, step, note)
    )
    SELECT statement, note FROM (
        SELECT turn, part, concat(
                   format('CALL distid_state.widening_%s(%L', step, labels), ', after => ' || quote_literal(after),
                   CASE WHEN in_place THEN ', in_place => true' END, ', rehearse => ' || quote_literal(rehearsed), options, ')'),
               concat(CASE WHEN rehearsed IS NOT NULL THEN 'First rehearses each swap under a short lock, and changes nothing if one fails. ' END, note)
        FROM (SELECT *, CASE WHEN row_number() OVER (ORDER BY turn, part) = 1 THEN (
                  SELECT array_agg(labels::text ORDER BY turn) FROM listed HAVING NOT bool_or(is_begun)) END AS rehearsed FROM steps) numbered
        UNION ALL
        SELECT NULL, NULL, concat(
                   format('CALL distid_state.widening_finish(%L', ARRAY(SELECT label FROM unnest(key.columns) WHERE is_key AND is_root)),
                   (SELECT ', after => ' || quote_literal(labels[1]) FROM listed ORDER BY turn DESC LIMIT 1),
                   ', skipped => ' || quote_literal(nullif(skipped, '{}')), ', max_lock => ' || quote_literal(nullif(max_lock, '500ms')), ')'),
               'Reads and writes go on. Widens the sequences, validates the constraints that were made again, and computes the materialized views.'
        WHERE units <> '{}' OR EXISTS (SELECT FROM distid_state.widening_sequences(key)) OR distid_state.widening_leftovers(max_lock) <> '{}'
    ) ordered (turn, part, statement, note) ORDER BY turn, part
$$;
COMMENT ON FUNCTION distid_state.widening_steps IS 'Internal: the statements that are left';

CREATE OR REPLACE FUNCTION distid_state.widening_rows(
    key distid_state.survey, max_lock interval, batch int, max_lag_mb int, pause interval, by_name text [], skipped text [])
RETURNS TABLE (statement text, note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' SET quote_all_identifiers = off AS $$
DECLARE
    blockers distid_state.finding[] := ARRAY(SELECT finding FROM distid_state.key_blockers(key) finding ORDER BY problem);
    sequences pg_catalog.regclass[] := ARRAY(SELECT seq FROM distid_state.widening_sequences(key) WHERE blockers = '{}');
    units distid_state.change[];
    work pg_catalog.record;
BEGIN
    PERFORM distid_state.widening_check_limits(max_lock, batch, max_lag_mb, pause);
    IF blockers = '{}' AND (sequences <> '{}' OR EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow)) THEN
        blockers := ARRAY(SELECT distid_state.citus_blockers(key, 'widen'));
    END IF;
    IF blockers = '{}' THEN
        work := distid_state.widening_units(key);
        units := work.units;
        blockers := distid_state.widening_rivals(key.columns, ARRAY(SELECT unnest(tops) FROM unnest(units))) || work.blockers || ARRAY(
            SELECT ('42501', format('The change alters %s, which belongs to role %s.', seq, owner),
                    format('Run it as a role that is also a member of %s.', owner))::distid_state.finding
            FROM unnest(sequences) seq, distid_state.owner_of(seq) owner WHERE NOT pg_has_role(owner, 'USAGE'));
    END IF;
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    RETURN QUERY SELECT NULL, format('Blocked: %s %s', problem, remedy) FROM unnest(blockers);
    RETURN QUERY SELECT NULL, 'Estimate: ' || distid_state.widening_estimate(units) WHERE blockers = '{}' AND units <> '{}';
    RETURN QUERY SELECT NULL, format('By name: These columns have no foreign key, but are named or filled like references, and are widened too: %s. '
                                     'To leave one out, name it in skip.', array_to_string(by_name, ', ')) WHERE by_name <> '{}';
    RETURN QUERY SELECT NULL, format('Warning: Column %s is skipped, but has a foreign key to a key that is not. It will fail for larger keys.', label)
    FROM unnest(skipped) label;
    IF blockers = '{}' THEN
        RETURN QUERY SELECT NULL, 'Warning: ' || distid_state.widening_warnings(key, units, max_lock) WHERE units <> '{}';
        RETURN QUERY SELECT * FROM distid_state.widening_steps(key, units, skipped, max_lock, concat(
            ', max_lock => ' || quote_literal(nullif(max_lock, '500ms')), ', batch => ' || nullif(batch, 10000),
            ', max_lag_mb => ' || nullif(max_lag_mb, 1024), ', pause => ' || quote_literal(nullif(pause, '0'))));
        RETURN QUERY SELECT NULL, format('Nothing to do: %s references are bigint.',
                                         coalesce(key.tbl || '.' || quote_ident(key.col) || ' and its', 'all keys and their')) WHERE NOT FOUND;
    END IF;
    RAISE SQLSTATE 'DI000';  -- Gives back all locks, in case the caller's transaction stays open while the statements run.
EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_rows IS 'Internal: the rows of a plan';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_plan(
    tbl regclass, col name, max_lock interval DEFAULT '500ms', batch int DEFAULT 10000,
    max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql ROWS 20 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT ordinality::int, statement, note
    FROM distid_state.widening_rows(distid_state.survey_of(tbl, col), max_lock, batch, max_lag_mb, pause, '{}', '{}') WITH ORDINALITY
$$;
COMMENT ON FUNCTION @extschema@.key_widening_plan(regclass, name, interval, int, int, interval) IS
    'The statements that are left to widen a key and its references to bigint online; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.widening_all(
    also text [], skip text [], schemas name [], max_lock interval, batch int, max_lag_mb int, pause interval)
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT distid_state.widening_check_limits(max_lock, batch, max_lag_mb, pause);
    SELECT ordinality::int, statement, note
    FROM distid_state.listed_columns('skip', skip, schemas) skipped_columns (skipped),
         distid_state.database_survey(
             ARRAY(SELECT DISTINCT own FROM distid_state.database_keys('{sequence, tag, snowflake}', skipped)),
             distid_state.listed_columns('also', also, schemas), skipped),
         distid_state.widening_rows(key, max_lock, batch, max_lag_mb, pause, by_name, left_out) WITH ORDINALITY
$$;
COMMENT ON FUNCTION distid_state.widening_all IS 'Internal: key_widening_plan_all, with the schemas of the caller''s search_path';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_plan_all(
    also text [] DEFAULT '{}', skip text [] DEFAULT '{}', max_lock interval DEFAULT '500ms', batch int DEFAULT 10000,
    max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql AS $$
    SELECT * FROM distid_state.widening_all(also, skip, pg_catalog.current_schemas(false), max_lock, batch, max_lag_mb, pause)
$$;
COMMENT ON FUNCTION @extschema@.key_widening_plan_all(text [], text [], interval, int, int, interval) IS
    'The statements that are left to widen all keys, and all columns that hold one, copying each table once; changes nothing';
