-- What depends on the columns to widen, however indirectly. Both migrations drop these objects,
-- change the columns, and make the objects again, all in one transaction.

CREATE OR REPLACE FUNCTION distid_state.migration_level(rel regclass) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(max(distid_state.migration_level(inhparent)) + 1, 0)
            FROM pg_inherits WHERE inhrelid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.migration_level IS
    'Internal: how many levels of parents a table has';

CREATE OR REPLACE FUNCTION distid_state.migration_dependency_walk(tbl regclass, col name, online boolean)
RETURNS TABLE (catalog oid, object oid, part int, depth int)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE narrow AS (
        SELECT rel, num FROM distid_state.migration_columns(tbl, col) WHERE is_narrow
    ),
    walk (catalog, object, part, depth) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, num::int, 0 FROM narrow
        UNION
        -- PL/pgSQL keeps plans for each trigger. If its function cannot be altered, which is what
        -- migration_recompilations does, a new trigger discards them.
        SELECT trigger.tableoid, trigger.oid, 0, 1
        FROM pg_trigger trigger JOIN pg_proc proc ON proc.oid = tgfoid
        WHERE tgrelid IN (SELECT rel FROM narrow) AND NOT pg_has_role(proowner, 'USAGE')
          AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
          AND has_function_privilege(tgfoid, 'EXECUTE')
        UNION
        SELECT next.*, depth + 1
        FROM walk, LATERAL (
            -- A view stands for its rule, and a generated column for its expression.
            SELECT CASE WHEN coalesce(ev_class, attrelid) IS NULL THEN classid ELSE 'pg_class'::regclass END,
                   coalesce(ev_class, attrelid, objid), coalesce(attnum, objsubid)
            FROM pg_depend
            LEFT JOIN pg_rewrite rule ON (rule.tableoid, rule.oid, rulename) = (classid, objid, '_RETURN')
            LEFT JOIN pg_attrdef def ON (def.tableoid, def.oid) = (classid, objid)
            LEFT JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
            WHERE (refclassid, refobjid) = (catalog, object) AND part IN (0, refobjsubid)
              AND NOT (classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i')  -- TOAST tables
              AND (depth > 0 OR CASE classid::regclass
                  -- ALTER TABLE rebuilds indexes and constraints, but forgets the names and
                  -- settings of partitions' indexes, and statistics targets. The column keeps its
                  -- default and sequence.
                  WHEN 'pg_class'::regclass THEN (
                      SELECT relkind = 'I' OR relkind = 'i' AND (online OR EXISTS (
                          SELECT FROM pg_attribute WHERE attrelid = objid AND attstattarget >= 0))
                      FROM pg_class WHERE oid = objid)
                  WHEN 'pg_constraint'::regclass THEN (
                      SELECT online AND contype <> 'n' OR contype IN ('p', 'u') AND relkind = 'p'
                      FROM pg_constraint con JOIN pg_class class ON class.oid = conrelid WHERE con.oid = objid)
                  WHEN 'pg_attrdef'::regclass THEN adnum <> part
                  ELSE true END)
            OFFSET 0
        ) next (catalog, object, part)
        -- Views can be made to read each other in a circle.
        WHERE (next.catalog, next.object, next.part) <> (walk.catalog, walk.object, walk.part) AND depth < 200
    )
    SELECT catalog, object, part, max(depth) FROM walk
    -- Row types and the triggers of foreign keys come and go with what they serve.
    WHERE depth > 0 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, objsubid, deptype) = (catalog, object, 0, 'i')
          AND NOT (classid = 'pg_class'::regclass AND refclassid = 'pg_constraint'::regclass))
    GROUP BY catalog, object, part
$$;
COMMENT ON FUNCTION distid_state.migration_dependency_walk IS
    'Internal: each dependant of the columns to widen, and its longest distance from them';

CREATE OR REPLACE FUNCTION distid_state.migration_dependants(tbl regclass, col name, online boolean)
RETURNS TABLE (
    catalog oid,
    object oid,
    part int,
    kind text,
    label text,
    rel regclass,
    owner regrole,
    creator regrole,  -- null for the caller
    is_known boolean,
    removal text,
    removal_place int,
    creation text,
    place int)  -- in the order of creation
LANGUAGE plpgsql ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT catalog, object, part, type, distid_state.migration_describe(catalog, object, part),
           rel, coalesce(owner, relowner::regrole),
           -- Publishing a table takes the rights of two owners, and can call nobody's function.
           CASE WHEN type <> 'publication relation' THEN coalesce(owner, relowner::regrole) END,
           is_known, removal,
           row_number() OVER (ORDER BY is_foreign_key DESC, depth DESC, level, identity)::int,
           creation,
           -- A foreign key needs whole indexes, and that of a parent adopts those of its partitions.
           row_number() OVER (ORDER BY is_foreign_key, CASE WHEN is_foreign_key THEN -level ELSE depth END,
                                       -- Foreign keys act in the order in which they were made.
                                       level, part, CASE WHEN is_foreign_key THEN object END, identity)::int
    FROM distid_state.migration_dependency_walk(tbl, col, online)
    CROSS JOIN pg_identify_object(catalog, object, part)
    CROSS JOIN distid_state.migration_definition(catalog, object, part)
    CROSS JOIN distid_state.migration_level(rel) level
    LEFT JOIN pg_class class ON class.oid = rel,
    LATERAL (SELECT EXISTS (SELECT FROM pg_constraint WHERE (tableoid, oid, contype) = (catalog, object, 'f')))
        sort (is_foreign_key)
    WHERE obj_description(object, catalog::regclass::name) IS DISTINCT FROM distid_state.widening_mark();
    -- Printing a view locks its tables. Two migrations that kept those locks would wait for each other.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION distid_state.migration_dependants IS
    'Internal: the objects that a migration drops and makes again';

CREATE OR REPLACE FUNCTION distid_state.migration_dependant_blockers(tbl regclass, col name, online boolean)
RETURNS TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online))
    SELECT '2BP01', format('The migration cannot make %s again, which depends on a column to widen.', label),
           format('Drop %s first, and create it again afterwards.', label)
    FROM dependants WHERE NOT is_known
    UNION
    SELECT '2BP01', format('Made again, %s would compare values by another operator.', label),
           'For types such as citext, write = in place of JOIN USING, IS DISTINCT FROM, NULLIF, CASE x WHEN '
           'and comparisons of rows. Or drop it first, and create it again afterwards.'
    FROM dependants WHERE distid_state.migration_hides_operator(catalog, object, part, creation)
    UNION
    SELECT '42501', format('The migration makes %s again, which belongs to role %s.', label, needed),
           format('Run it as a role that is also a member of %s.', needed)
    FROM dependants LEFT JOIN pg_statistic_ext stats ON (stats.tableoid, stats.oid) = (catalog, object),
         unnest(ARRAY[owner, stxowner::regrole]) needed
    WHERE is_known AND NOT pg_has_role(needed, 'USAGE')
    UNION
    SELECT '42501', format('Role %s may not create objects in schema %s, so it cannot make %s again.',
                           owner, schema, label),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first, and revoke it afterwards.', schema, owner)
    FROM dependants LEFT JOIN pg_class class ON class.oid = rel, pg_identify_object(catalog, object, part)
    WHERE is_known AND NOT has_schema_privilege(owner, schema::regnamespace, 'CREATE')
      AND (kind IN ('view', 'materialized view', 'function', 'procedure', 'statistics object')
           OR kind = 'index' AND NOT (online AND relkind = 'r'))
    UNION
    SELECT blocker.* FROM dependants
    LEFT JOIN pg_rewrite rule ON (catalog, ev_class, rulename) = ('pg_class'::regclass, object, '_RETURN')
    JOIN pg_depend ON (classid, objid) = (coalesce(rule.tableoid, catalog), coalesce(rule.oid, object))
    LEFT JOIN pg_class named ON (named.tableoid, named.oid) = (refclassid, refobjid),
         distid_state.migration_schema_blockers(refobjid, pg_get_userbyid(creator), refclassid) blocker
    WHERE creation IS NOT NULL AND creator IS NOT NULL
      -- A definition also depends on what it does not name, such as the operators of an ORDER BY.
      AND (relkind NOT IN ('i', 'I') OR refclassid = ANY ('{pg_proc, pg_operator, pg_type, pg_collation}'::regclass [])
           AND creation ~ (E'\\W' || regexp_replace((pg_identify_object(refclassid, refobjid, 0)).schema || '.',
                                                  E'\\W', E'\\\\\\&', 'g')))
$$;
COMMENT ON FUNCTION distid_state.migration_dependant_blockers IS
    'Internal: the dependants that a migration could not make again';

CREATE OR REPLACE FUNCTION distid_state.migration_recompilations(rels regclass []) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- An open connection keeps the types that a PL/pgSQL function saw in NEW, records and %TYPE,
    -- and fails when they change. Any ALTER makes it compile the function again.
    WITH changed AS (
        SELECT array_agg(reltype) AS row_types,
               '(^|[^[:alnum:]_])(' || string_agg(regexp_replace(relname, E'\\W', E'\\\\\\&', 'g'), '|')
                   || ')($|[^[:alnum:]_])' AS names
        FROM pg_class WHERE oid = ANY (rels) AND relkind <> 'S'
    )
    SELECT format('ALTER ROUTINE %s %s', proc.oid::regprocedure, action)
    -- Only the first takes a lock. Without it, two migrations that share a function fail with XX000.
    FROM changed, pg_proc proc, unnest(ARRAY[
        'OWNER TO ' || proowner::regrole, CASE WHEN prosecdef THEN 'SECURITY DEFINER' ELSE 'SECURITY INVOKER' END
    ]) action
    WHERE prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
      AND pg_has_role(proowner, 'USAGE')
      AND pronamespace::regnamespace::text !~ '^(distid_state$|pg_temp_)'
      AND obj_description(proc.oid, 'pg_proc') IS DISTINCT FROM distid_state.widening_mark()
      AND (proc.oid IN (SELECT tgfoid FROM pg_trigger WHERE tgrelid = ANY (rels))
           OR (proargtypes::oid[] && row_types OR prosrc ~* names) AND NOT EXISTS (
               SELECT FROM pg_depend WHERE (classid, objid, deptype) = (proc.tableoid, proc.oid, 'e')))
    ORDER BY 1
$$;
COMMENT ON FUNCTION distid_state.migration_recompilations IS
    'Internal: statements that change nothing, but make open connections forget the old types';
