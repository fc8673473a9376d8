-- Adding the shadow columns, and taking them away again.

CREATE OR REPLACE FUNCTION distid_state.widening_checks(tbl regclass, col name) RETURNS
    TABLE (rel regclass, check_name name, expression text, is_not_null boolean, is_valid boolean)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- One check makes a write fail rather than let a shadow differ. With the other, SET NOT NULL
    -- reads no rows. is_valid is null until a check is added.
    SELECT rel, check_name, expression, is_not_null, con.convalidated
    FROM distid_state.widening_columns(tbl, col)
    JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    CROSS JOIN LATERAL (VALUES
        (distid_state.widening_name(att || '_equal'), format('%I IS NOT DISTINCT FROM %I', shadow, att), false),
        (distid_state.widening_name(att || '_given'), format('%I IS NOT NULL', shadow), true)
    ) checks (check_name, expression, is_not_null)
    LEFT JOIN pg_constraint con ON (conrelid, conname) = (rel, check_name) AND shadow_num = ANY (conkey)
    WHERE has_rows AND (NOT is_not_null OR attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE (conrelid, contype, conkey[1], convalidated) = (rel, 'n', num, false)))
$$;
COMMENT ON FUNCTION distid_state.widening_checks IS
    'Internal: the check constraints that a widening needs, and how far each has come';

CREATE OR REPLACE FUNCTION distid_state.widening_triggers(rel regclass, shadow_num smallint) RETURNS
    SETOF pg_trigger
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM pg_trigger trigger
    -- The function is dropped with the trigger, so it must bear the mark too: only its owner can write that.
    WHERE tgrelid = rel AND obj_description(oid, 'pg_trigger') = distid_state.widening_mark()
      AND obj_description(tgfoid, 'pg_proc') = distid_state.widening_mark() AND EXISTS (
        SELECT FROM pg_depend
        WHERE (classid, objid, refobjid, refobjsubid) = (trigger.tableoid, oid, rel, shadow_num))
$$;
COMMENT ON FUNCTION distid_state.widening_triggers IS
    'Internal: the trigger that keeps a shadow column, if it is there';

CREATE OR REPLACE FUNCTION distid_state.widening_additions(tbl regclass, col name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    mark (remark) AS (SELECT distid_state.widening_mark()),
    unkept AS (
        SELECT columns.*, relowner::regrole AS owner,
               format('%s.%I()', relnamespace::regnamespace,
                      distid_state.widening_name(format('%s_%s', rel::oid, num))) AS function,
               -- Triggers fire in the order of their names, and this one must see the final value.
               concat((SELECT max(tgname) FROM pg_trigger WHERE tgrelid = rel AND tgname >= '~'
                         AND obj_description(oid, 'pg_trigger') IS DISTINCT FROM remark),
                      '~distid_', num) AS trigger
        FROM mark, columns JOIN pg_class class ON class.oid = rel
        WHERE has_rows AND NOT EXISTS (SELECT FROM distid_state.widening_triggers(rel, shadow_num))
    )
    SELECT statement FROM (
        -- Children first: a column that a child declares itself stays its own.
        SELECT ARRAY[1, -level, num], format('ALTER TABLE %s ADD COLUMN %I bigint', rel, shadow)
        FROM columns WHERE is_local AND shadow_num IS NULL
        UNION ALL
        SELECT ARRAY[2], format('COMMENT ON COLUMN %s.%I IS %L', rel, shadow, remark)
        FROM mark, columns WHERE shadow_num IS NULL
        UNION ALL
        SELECT ARRAY[3, ordinality::int], statement FROM mark, unkept, unnest(ARRAY[
            format('CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L', function,
                   format('BEGIN NEW."%s" := NEW."%s"; RETURN NEW; END',
                          replace(shadow, '"', '""'), replace(att, '"', '""'))),
            format('COMMENT ON FUNCTION %s IS %L', function, remark),
            format('CREATE TRIGGER %1$I BEFORE INSERT OR UPDATE ON %2$s FOR EACH ROW '
                   'WHEN (NEW.%3$I IS DISTINCT FROM NEW.%4$I) EXECUTE FUNCTION %5$s',
                   trigger, rel, shadow, att, function),
            format('COMMENT ON TRIGGER %I ON %s IS %L', trigger, rel, remark),
            -- Also under logical replication and session_replication_role.
            distid_state.migration_firing(rel, 'TRIGGER', trigger::name, 'A'),
            format('ALTER FUNCTION %s OWNER TO %s', function, owner)
        ]) WITH ORDINALITY statements (statement)
        UNION ALL
        SELECT ARRAY[4, ordinality::int], statement
        FROM mark, distid_state.widening_checks(tbl, col), unnest(ARRAY[
            format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (%s) NO INHERIT NOT VALID', rel, check_name, expression),
            format('COMMENT ON CONSTRAINT %I ON %s IS %L', check_name, rel, remark)
        ]) WITH ORDINALITY statements (statement)
        WHERE is_valid IS NULL
    ) statements (place, statement)
    ORDER BY place, statement
$$;
COMMENT ON FUNCTION distid_state.widening_additions IS
    'Internal: the statements that add the shadows, triggers and checks that are still missing';

CREATE OR REPLACE FUNCTION distid_state.widening_trigger_removals(tbl regclass, col name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT unnest(ARRAY[format('DROP TRIGGER %I ON %s', tgname, rel),
                        format('DROP FUNCTION %s', tgfoid::regprocedure)])
    FROM distid_state.widening_columns(tbl, col), distid_state.widening_triggers(rel, shadow_num)
$$;
COMMENT ON FUNCTION distid_state.widening_trigger_removals IS
    'Internal: the statements that drop the triggers of the shadows';

CREATE OR REPLACE FUNCTION distid_state.widening_prepare(tbl regclass, col name, max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    rels regclass[];
    deadline timestamptz;
BEGIN
    PERFORM distid_state.widening_check(tbl, col);
    IF NOT EXISTS (SELECT FROM distid_state.widening_additions(tbl, col)) THEN
        RETURN;
    END IF;
    rels := distid_state.migration_relations(tbl, col, online => true);
    deadline := distid_state.widening_lock(rels, max_lock);
    PERFORM distid_state.widening_run(ARRAY(SELECT distid_state.widening_additions(tbl, col)), rels, deadline);

    -- A rehearsal of the swap, so that what would stop it is found before any row is written.
    BEGIN
        PERFORM distid_state.widening_run(
            ARRAY(SELECT distid_state.widening_swap_statements(tbl, col, rehearsal => true)), rels, deadline);
        RAISE SQLSTATE 'DI000';
    -- A view that groups by a primary key ends it early, since that key has no index yet.
    EXCEPTION WHEN SQLSTATE 'DI000' OR grouping_error THEN NULL;
    END;
END
$$;
COMMENT ON FUNCTION distid_state.widening_prepare IS
    'Internal: the first step of a widening; adds the shadow columns';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_cancel(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rels regclass[];
    statement text;
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    rels := ARRAY(SELECT rel FROM distid_state.widening_columns(tbl, col) WHERE shadow_num IS NOT NULL
                  GROUP BY rel ORDER BY min(level), rel <> tbl, rel);
    IF rels <> '{}' THEN
        PERFORM distid_state.migration_check_isolation('key_widening_cancel');
        PERFORM distid_state.migration_lock(rels);
    END IF;
    IF distid_state.widening_saved(tbl, col) IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the widening of %s.%I can no longer be cancelled', tbl, col),
            DETAIL = 'Its columns have been swapped, and are bigint.',
            HINT = 'Run the rest of key_widening_plan.';
    END IF;
    -- A shadow takes its checks and indexes with it.
    FOREACH statement IN ARRAY ARRAY(SELECT distid_state.widening_trigger_removals(tbl, col)) || ARRAY(
        SELECT distid_state.migration_as_owner(rel, format('ALTER TABLE %s DROP COLUMN %I', rel, shadow))
        FROM distid_state.widening_columns(tbl, col) JOIN pg_attribute ON (attrelid, attnum) = (rel, shadow_num)
        WHERE attislocal ORDER BY level)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_cancel(regclass, name) IS
    'Before the swap, removes all that the statements of key_widening_plan have added';
