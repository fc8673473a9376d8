-- key_widening_plan. A foreign key may join an int to a bigint, so each tree of tables is a unit that is copied and
-- swapped by itself: the references first, and the key's own tree last.

CREATE OR REPLACE FUNCTION distid_state.widening_small() RETURNS bigint
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 2::bigint << 20
$$;
COMMENT ON FUNCTION distid_state.widening_small IS 'Internal: the bytes that ALTER TABLE may rewrite under a short lock';

CREATE OR REPLACE FUNCTION distid_state.widening_unit(columns distid_state.key_column []) RETURNS distid_state.change
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    copying distid_state.change := distid_state.change_of(columns, true, true);
    altering distid_state.change;
BEGIN
    -- ALTER TABLE keeps the OID, so less can block it. But it shows older snapshots an empty table.
    IF (SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class WHERE oid = ANY (copying.copied) AND relpersistence <> 't')
       <= distid_state.widening_small() AND distid_state.change_blockers(copying) <> '{}'
       AND NOT EXISTS (SELECT FROM unnest(copying.tops) top, distid_state.widening_remains(top))
    THEN
        altering := distid_state.change_of(columns, true, false);
    END IF;
    RETURN CASE WHEN altering.tops = '{}' THEN altering ELSE copying END;
END
$$;
COMMENT ON FUNCTION distid_state.widening_unit IS 'Internal: the change for a unit: a copy, unless that is blocked and the unit is small';

CREATE OR REPLACE FUNCTION distid_state.widening_units(key distid_state.survey) RETURNS distid_state.change []
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH narrow AS MATERIALIZED (SELECT own, own.* FROM unnest(key.columns) own WHERE is_narrow),
    members AS MATERIALIZED (
        SELECT top, distid_state.tree(top) AS rel FROM (SELECT DISTINCT distid_state.tree_top(rel) FROM narrow WHERE is_root) tops (top)
    ),
    -- Foreign keys act in the order in which they were made, and the swaps make them again.
    trees AS MATERIALIZED (
        SELECT top, array_agg(own) AS columns, bool_or(is_key) AS has_key, distid_state.widening_unit(array_agg(own)) AS unit,
               min((SELECT min(oid::bigint) FROM pg_constraint WHERE conrelid = rel AND contype = 'f' AND num = ANY (conkey))) AS turn
        FROM narrow JOIN members USING (rel) GROUP BY top
    ),
    -- An array, a recursive query or a temporal foreign key needs one type on both sides, so the trees that it joins are swapped together.
    joined AS (
        SELECT unnest(array_agg(top)) AS top FROM trees, unnest((unit).dependants)
        WHERE creation ~ 'RECURSIVE|ARRAY[[(]|array_|, PERIOD ' GROUP BY catalog, object HAVING count(*) > 1
    ),
    groups (place, unit) AS (
        SELECT ARRAY[has_key::int * 2, turn, top::oid::bigint], unit FROM trees WHERE top NOT IN (TABLE joined)
        UNION ALL
        SELECT ARRAY[1 + 2 * bool_or(has_key)::int], distid_state.widening_unit(array_agg(own))
        FROM trees, unnest(columns) own WHERE top IN (TABLE joined) HAVING count(*) > 0
    )
    SELECT ARRAY(SELECT unit FROM groups ORDER BY place)
$$;
COMMENT ON FUNCTION distid_state.widening_units IS 'Internal: the changes that widen a key and its references, in order';

CREATE OR REPLACE FUNCTION distid_state.widening_steps(
    key distid_state.survey, units distid_state.change [], max_lock interval, options text)
RETURNS TABLE (statement text, note text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH listed AS MATERIALIZED (
        SELECT ordinality AS turn, unit.*, labels, lag(labels[1]) OVER (ORDER BY ordinality) AS after,
               EXISTS (SELECT FROM unnest(tops) top, distid_state.widening_remains(top)) AS is_begun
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
        SELECT NULL, NULL, format('CALL distid_state.widening_finish(%L, %L%s)', key.tbl, key.col,
                                  ', max_lock => ' || quote_literal(nullif(max_lock, '500ms'))),
               'Reads and writes go on. Widens the sequence, validates the constraints that were made again, and computes the materialized views.'
        WHERE units <> '{}' OR EXISTS (SELECT FROM distid_state.widening_sequences(key)) OR distid_state.widening_leftovers(key, max_lock) <> '{}'
    ) ordered (turn, part, statement, note) ORDER BY turn, part
$$;
COMMENT ON FUNCTION distid_state.widening_steps IS 'Internal: the statements that are left';

CREATE OR REPLACE FUNCTION distid_state.widening_rows(
    key distid_state.survey, max_lock interval, options text) RETURNS TABLE (statement text, note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    blockers distid_state.finding[] := ARRAY(SELECT finding FROM distid_state.key_blockers(key) finding ORDER BY problem);
    units distid_state.change[];
BEGIN
    IF blockers = '{}' AND EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow UNION ALL SELECT FROM distid_state.widening_sequences(key)) THEN
        blockers := ARRAY(SELECT distid_state.citus_blockers(key, 'widen'));
    END IF;
    IF blockers = '{}' THEN
        units := distid_state.widening_units(key);
        blockers := ARRAY(
            SELECT DISTINCT finding FROM unnest(units) unit, unnest(distid_state.widening_rivals(unit.columns, unit.tops) || distid_state.change_blockers(unit)) finding
            UNION
            SELECT ('42501', format('The change alters %s, which belongs to role %s.', seq, owner),
                    format('Run it as a role that is also a member of %s.', owner))::distid_state.finding
            FROM distid_state.widening_sequences(key), distid_state.owner_of(seq) owner WHERE NOT pg_has_role(owner, 'USAGE'));
    END IF;
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    RETURN QUERY SELECT NULL, format('Blocked: %s %s', problem, remedy) FROM unnest(blockers);
    IF FOUND THEN
        RETURN;
    ELSIF units <> '{}' THEN
        RETURN QUERY SELECT NULL, 'Estimate: ' || distid_state.widening_estimate(units);
        RETURN QUERY SELECT NULL, 'Warning: ' || distid_state.widening_warnings(key, units, max_lock);
    END IF;
    RETURN QUERY SELECT * FROM distid_state.widening_steps(key, units, max_lock, options);
    IF NOT FOUND THEN
        RETURN QUERY SELECT NULL, format('Nothing to do: %s.%I and its references are bigint.', key.tbl, key.col);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.widening_rows IS 'Internal: the rows of key_widening_plan';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_plan(
    tbl regclass, col name, max_lock interval DEFAULT '500ms', batch int DEFAULT 10000,
    max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
RETURNS TABLE (step int, statement text, note text)
LANGUAGE plpgsql ROWS 20 SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' SET quote_all_identifiers = off AS $$
BEGIN
    PERFORM distid_state.widening_check_limits(max_lock, batch, max_lag_mb, pause);
    RETURN QUERY SELECT ordinality::int, steps.statement, steps.note
    FROM distid_state.widening_rows(distid_state.survey_of(tbl, col), max_lock, concat(
        ', max_lock => ' || quote_literal(nullif(max_lock, '500ms')), ', batch => ' || nullif(batch, 10000),
        ', max_lag_mb => ' || nullif(max_lag_mb, 1024), ', pause => ' || quote_literal(nullif(pause, '0')))) WITH ORDINALITY steps;
    RAISE SQLSTATE 'DI000';  -- Gives back all locks, in case the caller's transaction stays open while the statements run.
EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_plan(regclass, name, interval, int, int, interval) IS
    'The statements that are left to widen a key and its references to bigint online; changes nothing';
