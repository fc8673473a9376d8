-- After the swap. It brings checks and foreign keys back NOT VALID, and materialized views empty.
-- The catalogs cannot tell those from ones that were so before, so the swap leaves a list of tasks
-- in the key's comment, and the last step puts the old comment back. The table's owner can write
-- that list, so nothing in it is ever run as SQL.

CREATE OR REPLACE FUNCTION distid_state.widening_is_postponed(con pg_constraint) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Before PostgreSQL 18 a partitioned table takes no NOT VALID foreign key. So its partitions
    -- get theirs first, and it adopts them once they are valid.
    SELECT con.contype = 'f' AND con.convalidated AND EXISTS (
        SELECT FROM distid_state.migration_family(con.conrelid) member JOIN pg_class ON oid = member
        WHERE relispartition AND relkind = 'r' AND member <> con.conrelid)
$$;
COMMENT ON FUNCTION distid_state.widening_is_postponed IS
    'Internal: whether a constraint is made again only after the swap';

CREATE OR REPLACE FUNCTION distid_state.widening_tasks(tbl regclass, col name) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT jsonb_strip_nulls(jsonb_agg(jsonb_build_object(
        'action', action, 'rel', rel::text, 'name', name, 'definition', definition, 'remark', remark)
        ORDER BY place, rel::text, name))
    FROM (
        SELECT CASE WHEN con IS NULL THEN ARRAY[2, place] ELSE ARRAY[1, -distid_state.migration_level(rel)] END,
               CASE WHEN con IS NULL THEN 'refresh' WHEN is_postponed THEN 'adopt' ELSE 'validate' END,
               rel, conname,
               CASE WHEN is_postponed THEN pg_get_constraintdef(object) END,
               CASE WHEN is_postponed THEN obj_description(object, 'pg_constraint') END
        FROM distid_state.migration_dependants(tbl, col, online => true)
        JOIN pg_class class ON class.oid = rel
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object),
        distid_state.widening_is_postponed(con) is_postponed
        WHERE kind = 'materialized view' AND relispopulated
           OR convalidated AND (contype IN ('c', 'n') OR contype = 'f' AND (relkind = 'r' OR is_postponed))
        UNION
        SELECT ARRAY[3], 'analyze', rel, NULL, NULL, NULL FROM distid_state.widening_columns(tbl, col) WHERE is_root
    ) tasks (place, action, rel, name, definition, remark)
$$;
COMMENT ON FUNCTION distid_state.widening_tasks IS
    'Internal: what the swap will leave to do';

CREATE OR REPLACE FUNCTION distid_state.widening_saving(tbl regclass, col name) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('COMMENT ON COLUMN %s.%I IS %L', tbl, col, 'distid: run the rest of key_widening_plan '
                  || jsonb_build_object('comment', col_description(tbl, attnum), 'tasks', tasks)::text)
    FROM pg_attribute, distid_state.widening_tasks(tbl, col) tasks
    WHERE (attrelid, attname) = (tbl, col) AND tasks IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.widening_saving IS
    'Internal: the statement that saves what the swap leaves to do';

CREATE OR REPLACE FUNCTION distid_state.widening_saved(tbl regclass, col name) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT substring(col_description(tbl, attnum) FROM '^distid: run the rest of key_widening_plan ([{].*)')::jsonb
    FROM pg_attribute WHERE (attrelid, attname) = (tbl, col)
$$;
COMMENT ON FUNCTION distid_state.widening_saved IS
    'Internal: what the swap has saved; null before it, and after the last step';

CREATE OR REPLACE FUNCTION distid_state.widening_late_steps(tasks jsonb, is_swapped boolean, max_lock interval)
RETURNS TABLE (statement text, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT CASE action
               WHEN 'validate' THEN distid_state.migration_as_owner(
                   class.oid, format('ALTER TABLE %s VALIDATE CONSTRAINT %I', class.oid::regclass, name))
               WHEN 'refresh' THEN format('REFRESH MATERIALIZED VIEW %s', class.oid::regclass)
               ELSE format('SELECT distid_state.widening_adopt(%L, %L, %L, %L, %L)',
                           class.oid::regclass, name, definition, remark, max_lock) END,
           CASE action
               WHEN 'validate' THEN 'Reads the table; reads and writes go on. New rows are checked since the swap.'
               WHEN 'refresh' THEN 'Fills the materialized view, which cannot be read until then.'
               ELSE 'A short lock. Gives the partitioned table the foreign key that its partitions have.' END
    FROM ROWS FROM (jsonb_to_recordset(tasks) AS (action text, rel text, name name, definition text, remark text))
        WITH ORDINALITY task
    JOIN pg_class class ON class.oid = to_regclass(rel)
    LEFT JOIN pg_constraint con ON (conrelid, conname) = (class.oid, name)
    WHERE action <> 'analyze' AND (NOT is_swapped OR CASE action
        WHEN 'validate' THEN NOT convalidated WHEN 'refresh' THEN NOT relispopulated ELSE con.oid IS NULL END)
    ORDER BY action = 'refresh' DESC, ordinality
$$;
COMMENT ON FUNCTION distid_state.widening_late_steps IS
    'Internal: the steps between the swap and the last one that are still to do';

CREATE OR REPLACE FUNCTION distid_state.widening_adopt(
    rel regclass, key_name name, definition text, remark text, max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    family regclass[] := ARRAY(SELECT distid_state.migration_family(rel));
    target regclass;
    is_valid boolean;
BEGIN
    IF EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conname) = (rel, key_name)) THEN
        RETURN;
    END IF;
    SELECT min(confrelid), bool_and(convalidated) INTO target, is_valid FROM pg_constraint
    WHERE conrelid = ANY (family) AND contype = 'f'
      AND pg_get_constraintdef(oid) IN (definition, definition || ' NOT VALID');
    IF is_valid IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the partitions of %s are not ready for foreign key %I', rel, key_name),
            DETAIL = format('They have no validated %s.', definition),
            HINT = 'Ask key_widening_plan again, and run its statements in order.';
    END IF;
    PERFORM distid_state.widening_lock(family || ARRAY(SELECT distid_state.migration_family(target)), max_lock);
    EXECUTE distid_state.migration_as_owner(
        rel, format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, key_name, definition));
    EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', key_name, rel, remark);
END
$$;
COMMENT ON FUNCTION distid_state.widening_adopt IS
    'Internal: a step of a widening; gives a partitioned table the foreign key of its partitions';

CREATE OR REPLACE FUNCTION distid_state.widening_finish(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.migration_run(ARRAY(SELECT distid_state.widening_last_statements(tbl, col)));
END
$$;
COMMENT ON FUNCTION distid_state.widening_finish IS
    'Internal: the last step of a widening';

CREATE OR REPLACE FUNCTION distid_state.widening_last_statements(tbl regclass, col name) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    saved jsonb := distid_state.widening_saved(tbl, col);
    missing text := (
        SELECT statement FROM distid_state.widening_late_steps(saved -> 'tasks', true, '500ms') LIMIT 1);
BEGIN
    IF missing IS NOT NULL THEN
        PERFORM distid_state.widening_out_of_order(tbl, col, format('This is still to do: %s', missing));
    ELSIF distid_state.widening_is_needed(tbl, col) THEN
        PERFORM distid_state.widening_out_of_order(tbl, col, 'The columns are not swapped yet.');
    END IF;
    RETURN QUERY SELECT 'ANALYZE ' || to_regclass(rel)
    FROM jsonb_to_recordset(saved -> 'tasks') task (action text, rel text)
    WHERE action = 'analyze' AND to_regclass(rel) IS NOT NULL;
    RETURN QUERY SELECT format('COMMENT ON COLUMN %s.%I IS %L', tbl, col, saved ->> 'comment')
    WHERE saved IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_last_statements IS
    'Internal: the statements that end a widening, or an error if more than they are left';
