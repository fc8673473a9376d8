-- The copy of a tree of tables: the same columns in the same order, but for the widened types. Its
-- indexes, checks and defaults are built beforehand. exchange.sql gives it all the rest.

CREATE OR REPLACE FUNCTION distid_state.copy_name(top oid, rel oid, OUT bare name, OUT qualified text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    bare := format('distid_%s_%s', top, rel);
    qualified := (SELECT format('%s.%s', relnamespace::regnamespace, bare) FROM pg_class WHERE oid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.copy_name IS 'Internal: the name of the copy of a table or an index';

CREATE OR REPLACE FUNCTION distid_state.strip(copy regclass, is_secure boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    -- Row security also outlasts a later GRANT, but would stop the dumps of a role that reads all tables.
    is_secure := coalesce(is_secure, NOT EXISTS (
        SELECT FROM pg_roles WHERE rolcanlogin AND NOT (rolsuper OR rolbypassrls) AND pg_has_role(oid, 'pg_read_all_data', 'MEMBER')));
    -- Default privileges, event triggers and GRANT ON ALL TABLES reach a copy as they reach any table.
    FOREACH statement IN ARRAY ARRAY(
        SELECT (distid_state.definition(classid, objid, 0)).removal FROM (
            SELECT DISTINCT classid, objid FROM pg_depend WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, copy, 'a')
              AND classid = ANY ('{pg_trigger, pg_policy, pg_rewrite, pg_publication_rel}'::regclass[])) strays
        WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE (tableoid, oid) = (classid, objid) AND (tgname = 'distid_widening' OR tgparentid <> 0))
        UNION ALL
        SELECT DISTINCT format('REVOKE ALL ON TABLE %s FROM %s CASCADE', copy, distid_state.role_name(grantee))
        FROM (SELECT relacl FROM pg_class WHERE oid = copy UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = copy) lists (acl),
             aclexplode(nullif(acl, '{}')) WHERE grantee <> distid_state.owner_of(copy)
        UNION ALL
        SELECT format('ALTER TABLE ONLY %s %s', copy, action) FROM pg_class, unnest(ARRAY[
            CASE WHEN relrowsecurity <> is_secure THEN CASE WHEN is_secure THEN 'ENABLE' ELSE 'DISABLE' END || ' ROW LEVEL SECURITY' END,
            CASE WHEN relforcerowsecurity THEN 'NO FORCE ROW LEVEL SECURITY' END,
            CASE WHEN relreplident <> 'd' THEN 'REPLICA IDENTITY DEFAULT' END]) action
        WHERE oid = copy AND action IS NOT NULL)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.strip IS
    'Internal: takes from a copy all that others have given it; row security then hides its rows, as `is_secure` says or where it does no harm';

CREATE OR REPLACE FUNCTION distid_state.column_definitions(columns distid_state.key_column [], rels regclass [])
RETURNS TABLE (rel regclass, num smallint, att name, is_local boolean, declared text, generation text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT attrelid, attnum, attname, attislocal,
           CASE WHEN is_narrow THEN distid_state.wide_type(atttypid) ELSE concat(
               format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, typcollation)::regcollation) END,
           CASE WHEN attgenerated <> '' THEN format(
               ' GENERATED ALWAYS AS (%s) %s', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)),
               CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END
    FROM pg_attribute JOIN pg_type type ON type.oid = atttypid LEFT JOIN unnest(columns) ON (rel, num) = (attrelid, attnum)
    WHERE attrelid = ANY (rels) AND attnum > 0
$$;
COMMENT ON FUNCTION distid_state.column_definitions IS 'Internal: the columns of some tables, as their copies have them';

CREATE OR REPLACE FUNCTION distid_state.inheriting(columns distid_state.key_column [], top regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Only ADD COLUMN on a parent can put an inherited column after a child's own. So the tables start empty, and
    -- the columns are added in an order that suits them all.
    WITH RECURSIVE defined AS MATERIALIZED (
        SELECT *, lag(att) OVER (PARTITION BY rel ORDER BY num) AS previous
        FROM distid_state.column_definitions(columns, ARRAY(SELECT distid_state.tree(top)))
    ),
    parents AS MATERIALIZED (
        SELECT child.rel, att, child.is_local, parent.rel AS parent, row_number() OVER (PARTITION BY child.rel, att ORDER BY inhseqno) AS turn
        FROM defined child JOIN defined parent USING (att) JOIN pg_inherits ON (inhrelid, inhparent) = (child.rel, parent.rel)
    ),
    -- The table whose ADD COLUMN brings the column.
    origins (rel, att, origin) AS (
        SELECT rel, att, rel FROM defined WHERE is_local
        UNION
        SELECT parents.rel, att, origin FROM origins JOIN parents USING (att) WHERE parent = origins.rel AND turn = 1 AND NOT is_local
    ),
    orders (first_rel, first_att, next_rel, next_att) AS MATERIALIZED (
        SELECT first.origin, first.att, next.origin, next.att
        FROM (SELECT rel, previous, rel, att FROM defined UNION ALL SELECT rel, att, parent, att FROM parents) pairs (a, b, c, d)
        JOIN origins first ON (first.rel, first.att) = (a, b) JOIN origins next ON (next.rel, next.att) = (c, d)
        WHERE (first.origin, first.att) <> (next.origin, next.att) GROUP BY 1, 2, 3, 4
    ),
    depths (rel, att, depth) AS (
        SELECT rel, att, 0 FROM defined WHERE is_local
        UNION
        SELECT next_rel, next_att, depth + 1 FROM depths JOIN orders ON (first_rel, first_att) = (rel, att) WHERE depth < 3200
    )
    SELECT string_agg(format('ALTER TABLE %s ADD COLUMN %I %s%s', qualified, att, declared, generation), '; ' ORDER BY depth, rel)
    FROM (SELECT rel, att, max(depth) AS depth FROM depths GROUP BY rel, att) deepest
    JOIN defined USING (rel, att), distid_state.copy_name(top, rel)
$$;
COMMENT ON FUNCTION distid_state.inheriting IS 'Internal: the statements that give the copy of an inheritance tree its columns';

CREATE OR REPLACE FUNCTION distid_state.require_columns(source regclass, copy regclass) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.refuse(format('cannot copy %s', source), ARRAY[(
        '0A000', format('No statements are known that give a copy of %s its columns, in their order and as inherited.', source),
        format('Take it out of its tree with ALTER TABLE %s NO INHERIT until you are done.', source))::distid_state.finding])
    FROM (SELECT array_agg((attname, attislocal, attinhcount, pg_get_expr(adbin, adrelid) IS NULL) ORDER BY attnum)::text
          FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) AND attgenerated <> ''
          WHERE attrelid IN (source, copy) AND attnum > 0 AND NOT attisdropped GROUP BY attrelid) lists (list)
    HAVING count(DISTINCT list) > 1
$$;
COMMENT ON FUNCTION distid_state.require_columns IS 'Internal: raises an error unless a copy has the columns of its table';

CREATE OR REPLACE FUNCTION distid_state.require_stored(source regclass, stored numeric, computed numeric) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF stored <> computed THEN
        PERFORM distid_state.refuse(format('cannot copy %s', source), ARRAY[distid_state.stale_values(source)]);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_stored IS 'Internal: raises an error if a copy has computed other values than were stored';

CREATE OR REPLACE FUNCTION distid_state.insertion(top regclass, source regclass, has_ctid boolean, steps text, found text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- PostgreSQL computes the generated columns anew, so a sum over the rows shows whether they came out the same.
    SELECT CASE WHEN bool_or(attgenerated = 's') THEN format(
        'WITH %1$s found AS (SELECT %2$s%3$s FROM ONLY %4$s source %5$s), '
        'made AS (INSERT INTO %6$s (%7$s%8$s) SELECT %7$s%8$s FROM found RETURNING %2$s) '
        'SELECT distid_state.require_stored(%4$L, (%9$s found), (%9$s made)) FROM (SELECT count(*) FROM made) counted',
        steps || ',', string_agg(quote_ident(attname), ', ' ORDER BY attnum), CASE WHEN has_ctid THEN ', ctid AS distid_ctid' END,
        source, found, qualified, string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (WHERE attgenerated = ''),
        CASE WHEN has_ctid THEN ', distid_ctid' END,
        format('SELECT sum(hashtextextended(ROW(%s)::text, 0)) FROM', string_agg(quote_ident(attname), ', ' ORDER BY attnum)))
    ELSE concat('WITH ' || steps || ' ', format(
        'INSERT INTO %s (%s) SELECT %s FROM ONLY %s source %s', qualified,
        concat_ws(', ', string_agg(quote_ident(attname), ', ' ORDER BY attnum), CASE WHEN has_ctid THEN 'distid_ctid' END),
        concat_ws(', ', string_agg(quote_ident(attname), ', ' ORDER BY attnum), CASE WHEN has_ctid THEN 'ctid' END), source, found)) END
    FROM distid_state.copy_name(top, source)
    LEFT JOIN pg_attribute ON attrelid = source AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v' GROUP BY qualified
$$;
COMMENT ON FUNCTION distid_state.insertion IS
    'Internal: the statement that copies the rows for which the clause `found` holds, after the WITH queries `steps`';

CREATE OR REPLACE FUNCTION distid_state.copy_tasks(change distid_state.change, top regclass, has_ctid boolean)
RETURNS TABLE (place bigint [], source regclass, phase text, statement text, undo text, weight float8)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3 SET timezone = 'UTC' SET bytea_output = hex
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
    WITH tables AS MATERIALIZED (
        SELECT rel, qualified AS copy, relkind, relpersistence, relowner, relispartition, pg_get_expr(relpartbound, rel) AS bound,
               distid_state.tree_level(rel) AS level, pg_table_size(rel) AS size,
               (SELECT string_agg((distid_state.copy_name(top, inhparent)).qualified, ', ' ORDER BY inhseqno)
                FROM pg_inherits WHERE inhrelid = rel) AS parents,
               bool_and(relkind = 'r') OVER () AND count(*) OVER () > 1 AS inherits, nullif(bool_or(relrowsecurity) OVER (), false) AS is_secure
        FROM distid_state.tree(top) rel JOIN pg_class ON oid = rel, distid_state.copy_name(top, rel)
    ),
    lists AS (
        SELECT rel, string_agg(format('%I %s%s', att, declared, generation), ', ' ORDER BY num) AS list
        FROM distid_state.column_definitions(change.columns, ARRAY(SELECT rel FROM tables)) GROUP BY rel
    ),
    creations AS (
        SELECT tables.*, concat(
                   preamble, 'CREATE ', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'TABLE ', copy, ' (',
                   CASE WHEN NOT inherits THEN concat_ws(', ', list, CASE WHEN has_ctid THEN 'distid_ctid tid NOT NULL' END) END, ')',
                   CASE WHEN inherits THEN ' INHERITS (' || parents || ')' END, ' PARTITION BY ' || pg_get_partkeydef(rel), method, options,
                   '; SET LOCAL default_tablespace = ''''; ', format('SELECT distid_state.strip(%L, %L)', copy, is_secure),
                   CASE WHEN distid_state.conceals() THEN format('; SELECT distid_state.conceal(%L, true)', copy) END) AS creation,
               (SELECT string_agg(setting, '; ') FROM (
                    SELECT distid_state.column_settings(rel, copy)
                    UNION ALL
                    -- With no columns, it had no TOAST table to take its options.
                    SELECT format('ALTER TABLE %s SET%s', copy, substr(options, 6)) WHERE inherits AND options IS NOT NULL
                ) listed (setting)) AS settings
        FROM tables LEFT JOIN lists USING (rel), distid_state.storage_of(rel)
    ),
    parts AS (
        SELECT tables.*, catalog, object, kind, contype, conname, conislocal, coalesce(nullif(conindid, 0), object) AS built, attname
        FROM unnest(change.dependants) JOIN tables USING (rel)
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object)
        LEFT JOIN (pg_attrdef def JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)) ON (def.tableoid, def.oid) = (catalog, object)
        WHERE is_carried AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'i'))
    )
    -- A partition is built by itself and attached last. So one can be added, or started again, without the others.
    SELECT ARRAY[10, level, rel::oid::bigint], rel, 'create', concat_ws('; ', creation, settings),
           CASE relkind WHEN 'r' THEN format('DROP TABLE IF EXISTS %s', copy) END, 0::float8
    FROM creations WHERE NOT inherits
    UNION ALL
    SELECT '{10}', top, 'create', concat_ws(
               '; ', string_agg(creation, '; ' ORDER BY level, rel), distid_state.inheriting(change.columns, top),
               string_agg(format('SELECT distid_state.require_columns(%L, %L)', rel, copy), '; ' ORDER BY rel),
               string_agg(format('ALTER TABLE %s ADD COLUMN distid_ctid tid NOT NULL', copy), '; ' ORDER BY rel) FILTER (WHERE has_ctid AND level = 0),
               string_agg(settings, '; ' ORDER BY rel)), NULL, 0
    FROM creations WHERE inherits HAVING count(*) > 0
    UNION ALL
    SELECT ARRAY[20, -level, object::bigint], rel, 'constrain', distid_state.part_creation(catalog, object, copy),
           CASE WHEN contype IS NULL THEN format('ALTER TABLE ONLY %s ALTER COLUMN %I DROP DEFAULT', copy, attname)
                ELSE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', copy, conname) END, 0
    FROM parts WHERE kind = 'default value' OR contype IN ('c', 'n') AND (conislocal OR relispartition)
    UNION ALL
    SELECT ARRAY[40, rel::oid::bigint], rel, 'rows', distid_state.insertion(top, rel, has_ctid, NULL, ''), NULL, size
    FROM tables WHERE relkind = 'r'
    UNION ALL
    -- Of two like indexes, a parent's adopts the older.
    SELECT ARRAY[60, -level, (NOT class.relispartition)::int, built::bigint], rel, 'index', distid_state.part_creation(catalog, object, copy, bare),
           CASE WHEN contype IS NULL THEN format('DROP INDEX IF EXISTS %s', qualified)
                ELSE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', copy, bare) END, pg_relation_size(built)
    FROM parts JOIN pg_class class ON class.oid = built, distid_state.copy_name(top, built) WHERE kind = 'index' OR contype IN ('p', 'u', 'x')
    UNION ALL
    SELECT ARRAY[70, level, (bound = 'DEFAULT')::int, rel::oid::bigint], rel, 'attach',
           format('ALTER TABLE %s ATTACH PARTITION %s %s', parents, copy, bound), NULL, size / 10
    FROM tables WHERE relispartition
    UNION ALL
    SELECT ARRAY[80, rel::oid::bigint], rel, 'analyze', format('ANALYZE %s', copy), '', 0 FROM tables WHERE level = 0 OR inherits
$$;
COMMENT ON FUNCTION distid_state.copy_tasks IS
    'Internal: how to build the copy of a tree; with `has_ctid`, each row also keeps its place in the old table';

CREATE OR REPLACE FUNCTION distid_state.task_text(source regclass, phase text, statement text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT distid_state.make_again(%L, %L%s)',
                  coalesce((SELECT distid_state.object_label(tableoid, oid, 0) FROM pg_class
                            WHERE oid = substring(statement FROM '(?:INDEX|CONSTRAINT) distid_[0-9]+_([0-9]+) ')::oid),
                           concat('constraint ' || substring(statement FROM ' ADD CONSTRAINT ("[^"]+"|[^ ]+)') || ' on ', 'table ', source)),
                  statement, CASE WHEN phase NOT IN ('scaffold', 'create', 'constrain') THEN ', pg_catalog.current_setting(''search_path'')' END)
$$;
COMMENT ON FUNCTION distid_state.task_text IS 'Internal: a task as a statement that names its object if it fails';

CREATE OR REPLACE FUNCTION distid_state.copying(change distid_state.change, has_rows boolean) RETURNS distid_state.action []
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT (distid_state.owner_of(top), distid_state.task_text(source, phase, statement),
                format('No further lock. ALTER TABLE cannot widen %s, so this %s.', top, CASE phase
                    WHEN 'rows' THEN format('rewrites it into a copy (%s)', pg_size_pretty(weight::bigint))
                    ELSE 'builds its copy' END))::distid_state.action
        FROM unnest(change.tops) top, distid_state.copy_tasks(change, top, has_ctid => false)
        WHERE has_rows OR phase NOT IN ('rows', 'analyze') ORDER BY top, place)
$$;
COMMENT ON FUNCTION distid_state.copying IS 'Internal: the actions that build a change''s copies in one transaction';
