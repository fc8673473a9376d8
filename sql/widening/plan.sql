-- Widening a key while the application runs: the plan. Its steps add shadow columns (shadows.sql),
-- fill them (fill.sql), index them (indexes.sql), swap them in (swap.sql) and validate (finish.sql).
-- Each step checks that those before it are done, so a script that goes on after an error does no harm.

CREATE OR REPLACE FUNCTION distid_state.widening_is_needed(tbl regclass, col name) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_saved(tbl, col) IS NULL AND (
        EXISTS (SELECT FROM distid_state.migration_columns(tbl, col) WHERE is_narrow)
        OR EXISTS (SELECT FROM distid_state.widening_sequences(tbl, col)))
$$;
COMMENT ON FUNCTION distid_state.widening_is_needed IS
    'Internal: whether a key''s swap is still to come';

CREATE OR REPLACE FUNCTION distid_state.widening_early_steps(tbl regclass, col name, max_lock interval, batch int)
RETURNS TABLE (statement text, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH replacements AS (SELECT * FROM distid_state.widening_indexes(tbl, col) WHERE is_valid IS NOT TRUE)
    SELECT statement, note FROM (
        SELECT 1, '', format('SELECT distid_state.widening_prepare(%L, %L, %L)', tbl, col, max_lock),
               format('A short lock. Adds a bigint shadow, and a trigger that keeps it, to %s. Rehearses the '
                      'swap, and changes nothing if that fails.',
                      (SELECT string_agg(format('%s.%I', rel, att), ', ' ORDER BY rel <> tbl, rel::text, num)
                       FROM distid_state.widening_columns(tbl, col) WHERE is_root))
        WHERE EXISTS (SELECT FROM distid_state.widening_additions(tbl, col))
        UNION ALL
        SELECT DISTINCT 2, rel::text,
               format('CALL distid_state.widening_fill(%L, %L, %L, %L, %s)', tbl, col, rel, max_lock, batch),
               concat('Writes every row again, in batches that commit. ', (
                   SELECT CASE WHEN count(*) = 0 THEN 'Reads and writes go on.'
                               ELSE format('To keep %s from firing, each batch makes %s wait.',
                                           string_agg(format('%s %I', lower(kind), object), ', '),
                                           CASE WHEN bool_or(kind = 'RULE') THEN 'reads and writes'
                                                ELSE 'writes' END) END
                   FROM distid_state.widening_reactions(rel)))
        FROM distid_state.widening_checks(tbl, col) WHERE is_valid IS NOT TRUE
        UNION ALL
        SELECT 3, replacement, format('DROP INDEX CONCURRENTLY %s', replacement),
               'An interrupted build left it invalid.'
        FROM replacements WHERE NOT is_valid
        UNION ALL
        SELECT 4 + is_deferrable::int, original::text, creation,
               format('Reads and writes go on. Waits for older transactions. Will replace %s.', original)
        FROM replacements
    ) steps (phase, subject, statement, note)
    ORDER BY phase, subject
$$;
COMMENT ON FUNCTION distid_state.widening_early_steps IS
    'Internal: the steps before the swap that are still to do';

CREATE OR REPLACE FUNCTION distid_state.widening_warnings(tbl regclass, col name) RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    tables (names) AS (SELECT string_agg(DISTINCT rel::text, ', ') FROM columns WHERE is_root HAVING count(*) > 0),
    dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online => true))
    SELECT warning FROM (
        SELECT DISTINCT 1, concat(
            format('Before the first statement, on each subscriber of publication %I: set binary = false and '
                   'widen %s.%I', publication, rel, att),
            CASE WHEN sends_shadow THEN format(', then run ALTER TABLE %s ADD COLUMN %I bigint. Drop that column '
                   'once the subscriber has passed the swap. Without it, replication stops until it is added',
                   rel, shadow) END, '.')
        FROM distid_state.widening_published(tbl, col)
        UNION ALL
        SELECT 2, format(warning, names) FROM tables, unnest(ARRAY[
            'A widened column becomes the last of its table (%s), and until the swap its shadow shows in '
            'SELECT *. INSERT and COPY without a column list, and results read by position, then go wrong: '
            'name the columns first, in functions too.',
            'A prepared statement that returns a widened column, or * of %s, fails with "cached plan must not '
            'change result type" (0A000) until the client prepares it again. Others keep their int '
            'parameters, so recycle connections before keys pass 2147483647. Clients must read the column as '
            'a 64-bit integer.',
            'Until the last step, change nothing else in the definitions of %s. They need room for a second '
            'copy of their rows and indexes. A REPEATABLE READ write, or one of two upserts of the same new '
            'key at once, may fail and need a retry.']) warning
        UNION ALL
        SELECT 3, format('Materialized view %s cannot be read from the swap until its REFRESH ends. '
                         'Its readers fail with 55000 or wait meanwhile, and its present rows are lost. '
                         'If it refreshes quickly, run the swap and the REFRESH in one transaction: the '
                         'application then waits for both. Otherwise let the application read a copy, made '
                         'with CREATE TABLE AS, until the last step.', rel)
        FROM dependants JOIN pg_class class ON class.oid = rel WHERE kind = 'materialized view' AND relispopulated
        UNION ALL
        SELECT 3, format('Deferrable key %s is checked at once, row by row, from the build of its new index '
                         'until the swap.', original)
        FROM distid_state.widening_indexes(tbl, col) WHERE is_deferrable
        UNION ALL
        SELECT DISTINCT 3, format('Check %I of %s is NOT VALID. The fill stops at a row that breaks it.',
                                  conname, rel)
        FROM columns JOIN pg_constraint con ON conrelid = rel
        WHERE contype IN ('c', 'n') AND NOT convalidated AND conislocal
          AND obj_description(con.oid, 'pg_constraint') IS DISTINCT FROM distid_state.widening_mark()
        UNION ALL
        SELECT 3, format('The default of %s, %s, stays narrow. Remove its cast after the swap.', label, old_default)
        FROM distid_state.migration_columns(tbl, col) WHERE is_key AND old_default ~ '[)]::(integer|smallint)$'
        UNION ALL
        -- PostgreSQL adds such a cast by itself to a smallint, as in id % 8.
        SELECT DISTINCT 3, format('A cast of %I to %s stays in %s, and fails for larger keys. Remove it after '
                                  'the swap.', att, narrow_type, label)
        FROM dependants, columns, unnest(ARRAY['integer', 'smallint']) narrow_type
        WHERE strpos(creation, format('%I)::%s', att, narrow_type)) > 0
        UNION ALL
        SELECT 4, format('%s %s', problem, remedy) FROM distid_state.migration_narrow_uses(tbl, col)
    ) warnings (place, warning)
    ORDER BY place, warning
$$;
COMMENT ON FUNCTION distid_state.widening_warnings IS
    'Internal: what to know before an online widening';

CREATE OR REPLACE FUNCTION distid_state.widening_steps(tbl regclass, col name, max_lock interval, batch int)
RETURNS TABLE (statement text, note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tasks jsonb := distid_state.widening_saved(tbl, col) -> 'tasks';
    is_swapped boolean := tasks IS NOT NULL;
BEGIN
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    RETURN QUERY SELECT NULL, format('Blocked: %s %s', problem, remedy)
    FROM distid_state.widening_blockers(tbl, col);
    IF FOUND THEN
        RETURN;
    ELSIF distid_state.widening_is_needed(tbl, col) THEN
        RETURN QUERY SELECT NULL, 'Warning: ' || distid_state.widening_warnings(tbl, col);
        RETURN QUERY SELECT * FROM distid_state.widening_early_steps(tbl, col, max_lock, batch);
        RETURN QUERY SELECT format('SELECT distid_state.widening_swap(%L, %L, %L)', tbl, col, max_lock), concat(
            'A short lock. The swap: the key, its references and its sequence become bigint, and ',
            'key_widening_cancel no longer works.',
            ' Makes again: ' || string_agg(label, ', ' ORDER BY place) || '.')
        FROM distid_state.migration_dependants(tbl, col, online => true)
        WHERE creation IS NOT NULL AND kind NOT IN ('index', 'table constraint');
        tasks := distid_state.widening_tasks(tbl, col);
    ELSIF NOT is_swapped THEN
        RETURN QUERY SELECT NULL, format('Nothing to do: %s.%I and its references are bigint.', tbl, col);
    END IF;
    RETURN QUERY SELECT * FROM distid_state.widening_late_steps(tasks, is_swapped, max_lock);
    RETURN QUERY SELECT format('SELECT distid_state.widening_finish(%L, %L)', tbl, col),
        'Reads and writes go on. Analyzes the tables, and ends the widening.' WHERE tasks IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_steps IS
    'Internal: the rows of key_widening_plan';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_plan(
    tbl regclass, col name, max_lock interval DEFAULT '500ms', batch int DEFAULT 10000)
RETURNS TABLE (step int, statement text, note text)
LANGUAGE plpgsql ROWS 20 SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    IF (max_lock BETWEEN '10ms' AND '1 hour' AND batch BETWEEN 1 AND 1000000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_lock or batch is out of range',
            DETAIL = format('max_lock is %L and batch is %L.', max_lock, batch),
            HINT = 'Give max_lock from ''10ms'' to ''1 hour'', with its unit, and batch from 1 to 1000000 rows.';
    END IF;
    RETURN QUERY SELECT ordinality::int, steps.statement, steps.note
    FROM distid_state.widening_steps(tbl, col, max_lock, batch) WITH ORDINALITY steps;
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_plan(regclass, name, interval, int) IS
    'The statements that are left to widen a key and its references to bigint online; changes nothing';
