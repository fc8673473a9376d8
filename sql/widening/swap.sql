-- The swap: in one short transaction, each shadow takes the place of its column. Nothing here may
-- read a table's rows. What must do so is left to finish.sql.

CREATE OR REPLACE FUNCTION distid_state.widening_identity(rel regclass, att name, seq regclass)
RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- An identity cannot move to another column, so its sequence is made again under its name.
    RETURN QUERY
    SELECT concat(
        format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %s '
               'INCREMENT %s CACHE %s', rel, att, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
               seq, seqstart, seqincrement, seqcache),
        ' MINVALUE ' || coalesce(nullif(seqmin, -type_max - 1), -9223372036854775808),
        ' MAXVALUE ' || nullif(seqmax, type_max), CASE WHEN seqcycle THEN ' CYCLE' END,
        CASE WHEN seqmax = type_max THEN ' MAXVALUE 9223372036854775807' END, ')')
    FROM pg_sequence, pg_attribute,
         LATERAL (SELECT CASE seqtypid WHEN 'int2'::regtype THEN 32767 ELSE 2147483647 END) limits (type_max)
    WHERE seqrelid = seq AND (attrelid, attname) = (rel, att);
    RETURN QUERY
    SELECT format('ALTER SEQUENCE %s SET %s', seq, CASE relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END)
    FROM pg_class WHERE oid = seq AND relpersistence <> 't';
    RETURN QUERY EXECUTE format('SELECT format($1, $2, last_value, is_called) FROM %s', seq)
        USING 'SELECT setval(%L, %s, %L)', seq;
    RETURN QUERY SELECT distid_state.migration_properties('pg_class'::regclass, seq, 0);
END
$$;
COMMENT ON FUNCTION distid_state.widening_identity IS
    'Internal: the statements that give a swapped column its identity back, at the same position';

CREATE OR REPLACE FUNCTION distid_state.widening_sequences(tbl regclass, col name) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT seq FROM distid_state.migration_sequences(tbl, col) JOIN pg_sequence ON seqrelid = seq
    WHERE identity_of IS NULL AND seqtypid <> 'int8'::regtype
$$;
COMMENT ON FUNCTION distid_state.widening_sequences IS
    'Internal: the narrow sequences that feed a key';

CREATE OR REPLACE FUNCTION distid_state.widening_not_nulls(rel regclass, att name) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int < 180000 THEN
        RETURN QUERY SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET NOT NULL', rel, att)
        FROM pg_attribute WHERE (attrelid, attname) = (rel, att) AND attnotnull;
        RETURN;
    END IF;
    -- From 18 on it is a constraint with a name, which a child may just inherit.
    RETURN QUERY
    WITH named AS (
        SELECT con.* FROM pg_constraint con JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
        WHERE contype = 'n' AND attname = att
          AND conrelid IN (SELECT rel UNION SELECT inhparent FROM pg_inherits WHERE inhrelid = rel)
    )
    SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, conname, pg_get_constraintdef(oid))
    FROM named
    WHERE conrelid = rel AND (conislocal OR conname NOT IN (SELECT conname FROM named WHERE conrelid <> rel));
END
$$;
COMMENT ON FUNCTION distid_state.widening_not_nulls IS
    'Internal: the statement that makes a swapped column NOT NULL, if the old one was';

CREATE OR REPLACE FUNCTION distid_state.widening_column_statements(tbl regclass, col name, rehearsal boolean)
RETURNS TABLE (place int [], statement text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    owned AS (
        SELECT columns.*, objid::regclass AS seq, deptype = 'i' AS is_identity FROM columns
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    )
    SELECT ARRAY[1], format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, rel, shadow) FROM owned WHERE NOT is_identity
    UNION ALL
    SELECT ARRAY[1], format('ALTER SEQUENCE %s AS bigint', seq) FROM distid_state.widening_sequences(tbl, col) seq
    UNION ALL
    SELECT ARRAY[2, level], distid_state.migration_as_owner(rel, format('ALTER TABLE %s DROP COLUMN %I', rel, att))
    FROM columns WHERE is_local
    UNION ALL
    SELECT ARRAY[3], format('ALTER TABLE %s RENAME COLUMN %I TO %I', rel, shadow, att) FROM columns WHERE is_root
    UNION ALL
    SELECT ARRAY[4, -level], distid_state.migration_as_owner(rel, statement)
    FROM columns, distid_state.widening_not_nulls(rel, att) statement WHERE NOT rehearsal
    UNION ALL
    SELECT ARRAY[5], distid_state.migration_properties(con.tableoid, con.oid, 0)
    FROM columns JOIN pg_constraint con ON (conrelid, contype, conkey[1]) = (rel, 'n', num) WHERE NOT rehearsal
    UNION ALL
    SELECT ARRAY[5], format('ALTER TABLE %s DROP CONSTRAINT %I', rel, check_name)
    FROM distid_state.widening_checks(tbl, col) WHERE is_not_null
    UNION ALL
    SELECT ARRAY[6, ordinality::int], statement
    FROM owned, distid_state.widening_identity(rel, att, seq) WITH ORDINALITY statements (statement)
    WHERE is_identity AND NOT rehearsal
    UNION ALL
    SELECT ARRAY[7], distid_state.migration_creation(
        relowner, format('the default of %s.%I', columns.rel, att), creation)
    FROM columns JOIN pg_class class ON class.oid = rel
    JOIN pg_attrdef def ON (adrelid, adnum) = (rel, num),
    distid_state.migration_definition(def.tableoid, def.oid, 0)
    UNION ALL
    SELECT ARRAY[7], format('COMMENT ON COLUMN %s.%I IS NULL', rel, att) FROM columns
    UNION ALL
    SELECT ARRAY[8, ordinality::int], statement FROM columns,
        distid_state.migration_properties('pg_class'::regclass, rel, num) WITH ORDINALITY statements (statement)
$$;
COMMENT ON FUNCTION distid_state.widening_column_statements IS
    'Internal: the statements that put the shadows in the place of their columns';

CREATE OR REPLACE FUNCTION distid_state.widening_swap_statements(tbl regclass, col name, rehearsal boolean)
RETURNS TABLE (statement text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH replacements AS (SELECT * FROM distid_state.widening_indexes(tbl, col)),
    dependants AS (
        SELECT dependant.*, con,
               contype, convalidated, replacement, original,
               contype = 'f' AND distid_state.widening_is_postponed(con) AS is_postponed,
               -- A rehearsal has no replacements, and so no keys.
               rehearsal AND (kind = 'index' AND relkind <> 'm' OR contype <> 'c') AS is_skipped
        FROM distid_state.migration_dependants(tbl, col, online => true) dependant
        LEFT JOIN pg_class class ON class.oid = rel
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object)
        LEFT JOIN replacements
            ON original = CASE WHEN kind = 'index' THEN object WHEN contype <> 'f' THEN conindid END
    ),
    remade AS (SELECT * FROM dependants WHERE is_skipped IS NOT TRUE AND is_postponed IS NOT TRUE)
    SELECT statement FROM (
        SELECT ARRAY[1, ordinality::int], statement
        FROM distid_state.widening_trigger_removals(tbl, col) WITH ORDINALITY statements (statement)
        UNION ALL
        -- Replacements whose index has been dropped since.
        SELECT DISTINCT ARRAY[1], format('DROP INDEX %s', objid::regclass)
        FROM distid_state.widening_columns(tbl, col)
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, shadow_num)
        JOIN pg_index ON (classid, objid) = ('pg_class'::regclass, indexrelid)
        WHERE objid::regclass::text NOT IN (SELECT replacement FROM replacements)
        UNION ALL
        SELECT ARRAY[2, removal_place], removal FROM dependants
        UNION ALL
        SELECT 3 || place, statement FROM distid_state.widening_column_statements(tbl, col, rehearsal)
        UNION ALL
        SELECT ARRAY[4, place], CASE
            WHEN replacement IS NULL THEN distid_state.migration_creation(creator, label, creation || CASE
                WHEN convalidated AND (contype IN ('c', 'n') OR contype = 'f' AND relkind = 'r')
                THEN ' NOT VALID' ELSE '' END)
            WHEN kind = 'index'
            THEN format('ALTER INDEX %s RENAME TO %I', replacement, (parse_ident(original::text))[2])
            ELSE format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s USING INDEX %I%s', rel, (con).conname,
                        CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END,
                        (parse_ident(replacement))[2], distid_state.migration_deferral(con)) END
        FROM remade LEFT JOIN pg_class class ON class.oid = rel WHERE creation IS NOT NULL
        UNION ALL
        SELECT ARRAY[4, place, ordinality::int], statement
        FROM remade, distid_state.migration_properties(catalog, object, part) WITH ORDINALITY statements (statement)
        UNION ALL
        -- In place of an index, a rehearsal parses its expressions.
        SELECT ARRAY[4, 0], distid_state.migration_creation(owner, label, format('SELECT %s FROM ONLY %s LIMIT 0',
                   concat_ws(', ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid)), rel))
        FROM dependants JOIN pg_index ON indexrelid = object
        WHERE is_skipped AND kind = 'index' AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
        UNION ALL
        SELECT ARRAY[6], distid_state.migration_recompilations(ARRAY(
            SELECT rel FROM dependants UNION SELECT rel FROM distid_state.widening_columns(tbl, col)))
        WHERE NOT rehearsal
        UNION ALL
        SELECT ARRAY[7], distid_state.widening_saving(tbl, col) WHERE NOT rehearsal
    ) statements (place, statement)
    WHERE statement IS NOT NULL
    ORDER BY place, statement
$$;
COMMENT ON FUNCTION distid_state.widening_swap_statements IS
    'Internal: the statements of the swap, or those of them that work before the shadows are filled';

CREATE OR REPLACE FUNCTION distid_state.widening_swap(tbl regclass, col name, max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    is_locked boolean;
    statement text;
    rels regclass[];
    deadline timestamptz;
BEGIN
    -- Checked once to spare the application a stall in vain, and again because it waited.
    FOREACH is_locked IN ARRAY ARRAY[false, true] LOOP
        IF is_locked THEN
            rels := distid_state.migration_relations(tbl, col, online => true);
            deadline := distid_state.widening_lock(rels, max_lock);
        END IF;
        PERFORM distid_state.widening_check(tbl, col);
        IF NOT distid_state.widening_is_needed(tbl, col) THEN
            RETURN;
        END IF;
        SELECT steps.statement INTO statement
        FROM distid_state.widening_early_steps(tbl, col, max_lock, 10000) steps;
        IF FOUND THEN
            PERFORM distid_state.widening_out_of_order(tbl, col, format('This is still to do: %s', statement));
        END IF;
    END LOOP;
    PERFORM distid_state.widening_run(
        ARRAY(SELECT distid_state.widening_swap_statements(tbl, col, rehearsal => false)), rels, deadline);
END
$$;
COMMENT ON FUNCTION distid_state.widening_swap IS
    'Internal: the step of a widening that makes the shadows the real columns';
