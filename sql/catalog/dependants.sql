-- What depends on some columns or whole relations, however indirectly. These are given as pairs of a
-- relation and a column's number, or 0 for all of it.

CREATE OR REPLACE FUNCTION distid_state.dependency_walk(rels regclass [], nums int [], online boolean)
RETURNS TABLE (catalog oid, object oid, part int, depth int, is_tied boolean, roots regclass [])
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- An object is tied if it uses a function, type, view or sequence that is made again.
    WITH RECURSIVE given AS (SELECT * FROM unnest(rels, nums) given (rel, num)),
    walk (catalog, object, part, depth, is_tied, root) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, num, 0, false, rel FROM given
        UNION
        -- PL/pgSQL keeps plans for each trigger. If its function cannot be altered, which is what
        -- recompilations does, a new trigger discards them.
        SELECT trigger.tableoid, trigger.oid, 0, 1, false, rel
        FROM given JOIN pg_trigger trigger ON tgrelid = rel JOIN pg_proc proc ON proc.oid = tgfoid
        WHERE NOT pg_has_role(proowner, 'USAGE') AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
          AND has_function_privilege(tgfoid, 'EXECUTE')
        UNION
        -- PostgreSQL records no dependency for the tables in a constant of type regclass[].
        SELECT CASE WHEN ev_class IS NULL THEN catalog ELSE 'pg_class'::regclass END, coalesce(ev_class, object), 0, 1, true, rel
        FROM distid_state.untracked_names(in_arrays => true)
        LEFT JOIN pg_rewrite rule ON (rule.tableoid, rule.oid, rulename) = (catalog, object, '_RETURN')
        JOIN (given JOIN pg_class class ON class.oid = rel) ON num = 0 AND distid_state.mentions(source, relname)
        WHERE 0 = ANY (nums)
        UNION
        SELECT next.*, depth + 1, catalog IN ('pg_proc'::regclass, 'pg_type'::regclass) OR EXISTS (
                   SELECT FROM pg_class WHERE (tableoid, oid) = (catalog, object) AND relkind IN ('v', 'm', 'S') AND depth > 0), root
        FROM walk, LATERAL (
            -- A view stands for its rule, and a generated column for its expression.
            SELECT CASE WHEN coalesce(ev_class, attrelid) IS NULL THEN classid ELSE 'pg_class'::regclass END,
                   coalesce(ev_class, attrelid, objid), CASE WHEN relkind IN ('v', 'm') THEN 0 ELSE coalesce(attnum, objsubid) END
            FROM pg_depend
            LEFT JOIN pg_class class ON (class.tableoid, class.oid) = (classid, objid)
            LEFT JOIN pg_rewrite rule ON (rule.tableoid, rule.oid, rulename) = (classid, objid, '_RETURN')
            LEFT JOIN pg_attrdef def ON (def.tableoid, def.oid) = (classid, objid)
            LEFT JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
            WHERE (refclassid, refobjid) = (catalog, object) AND part IN (0, refobjsubid)
              -- Not TOAST tables, children, partition keys or owned sequences.
              AND (refclassid = classid AND (relkind IN ('t', 'r', 'p') OR relkind = 'S' AND deptype = 'a' AND depth = 0)) IS NOT TRUE
              AND (depth > 0 OR part = 0 OR CASE classid::regclass
                  -- ALTER TABLE rebuilds indexes and constraints, but forgets the names and settings of
                  -- partitions' indexes, and statistics targets. The column keeps its default and sequence.
                  WHEN 'pg_class'::regclass THEN relkind = 'I' OR relkind = 'i' AND EXISTS (
                      SELECT FROM pg_attribute WHERE attrelid = objid AND attstattarget >= 0)
                  WHEN 'pg_constraint'::regclass THEN (
                      SELECT online AND contype = 'f' OR contype IN ('p', 'u') AND relkind = 'p'
                      FROM pg_constraint con JOIN pg_class class ON class.oid = conrelid WHERE con.oid = objid)
                  WHEN 'pg_attrdef'::regclass THEN adnum <> part
                  ELSE true END)
            OFFSET 0
        ) next (next_catalog, next_object, next_part)
        -- Views can be made to read each other in a circle.
        WHERE (next_catalog, next_object, next_part) <> (catalog, object, part) AND depth < 200
    )
    SELECT catalog, object, part, max(depth), bool_or(is_tied), array_agg(DISTINCT root) FROM walk
    -- Row types, the sequences of identities and the triggers of foreign keys come and go with what they serve.
    WHERE depth > 0 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, objsubid, deptype) = (catalog, object, 0, 'i') AND part = 0
          AND NOT (classid = 'pg_class'::regclass AND refclassid = 'pg_constraint'::regclass))
      AND NOT EXISTS (SELECT FROM pg_trigger WHERE (tableoid, oid, tgname) = (catalog, object, 'distid_widening'))
    GROUP BY catalog, object, part
$$;
COMMENT ON FUNCTION distid_state.dependency_walk IS 'Internal: each dependant, its longest distance, and the given relations that it hangs on';

CREATE OR REPLACE FUNCTION distid_state.dependants(rels regclass [], nums int [], online boolean)
RETURNS distid_state.dependant []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    found_all distid_state.dependant[];
BEGIN
    WITH whole AS (SELECT rel AS member FROM unnest(rels, nums) given (rel, num) WHERE num = 0)
    SELECT array_agg(dependant ORDER BY (dependant).place) INTO found_all FROM (
        SELECT (catalog, object, part, type, distid_state.object_label(catalog, object, part), rel, owner,
                CASE WHEN is_carried THEN is_known OR type = 'table column' ELSE is_known AND NOT (is_own AND type = 'index') END, is_carried,
                -- The rest of a table's own parts go with it.
                CASE WHEN NOT is_inherited AND NOT is_carried AND (NOT is_own OR is_bound OR is_foreign_key) THEN removal END,
                row_number() OVER (ORDER BY is_foreign_key DESC, depth DESC, level, identity),
                CASE WHEN NOT is_inherited AND NOT is_carried THEN creation END,
                -- A parent's index or constraint adopts those of its children, which so keep their names.
                -- Foreign keys need whole indexes, and act in the order in which they were made.
                row_number() OVER (
                    ORDER BY is_foreign_key,
                             CASE WHEN is_foreign_key OR is_adopted AND NOT is_tied THEN 0 ELSE depth END,
                             CASE WHEN is_adopted THEN -level ELSE level END, object, part)
               )::distid_state.dependant
        FROM distid_state.dependency_walk(rels, nums, online)
        CROSS JOIN pg_identify_object(catalog, object, part)
        CROSS JOIN distid_state.definition(catalog, object, part)
        CROSS JOIN distid_state.tree_level(rel) level
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object),
        LATERAL (
            SELECT coalesce(contype = 'f', false), type IN ('index', 'table constraint'), coalesce(rel IN (TABLE whole), false),
                   -- It names a table itself, which on the copy would be the old one.
                   is_tied OR creation ~ '::regclass|[.][*]' AND (type <> 'default value' AND creation ~ '[.][*]' OR EXISTS (
                       SELECT FROM whole WHERE strpos(creation, replace(member::text, '''', '''''') || '''::regclass') > 0))
        ) sorts (is_foreign_key, is_adopted, is_own, is_bound),
        LATERAL (
            SELECT is_own AND (type = 'publication relation' OR is_bound IS FALSE AND (
                type IN ('index', 'default value', 'table column')
                OR coalesce(contype IN ('p', 'u', 'x') OR contype IN ('c', 'n') AND convalidated, false)))
        ) carried (is_carried)
    ) listed (dependant);
    -- Printing a view locks its tables. Two migrations that kept those locks would wait for each other.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN coalesce(found_all, '{}');
END
$$;
COMMENT ON FUNCTION distid_state.dependants IS 'Internal: the objects that must be made again, in that order';

CREATE OR REPLACE FUNCTION distid_state.recompilations(rels regclass []) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- An open connection keeps the types that a PL/pgSQL function saw in NEW, records and %TYPE,
    -- and fails when they change. Any ALTER makes it compile the function again.
    WITH changed AS (
        SELECT array_agg(reltype) AS row_types,
               '(^|[^[:alnum:]_])(' || string_agg(regexp_replace(relname, E'\\W', E'\\\\\\&', 'g'), '|')
                   || ')($|[^[:alnum:]_])' AS names
        FROM pg_class WHERE oid = ANY (rels) AND relkind <> 'S'
    )
    SELECT format('ALTER ROUTINE %s %s', func, action)
    -- Only the first takes a lock. Without it, two migrations that share a function fail with XX000.
    FROM changed, distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func, unnest(ARRAY[
        'OWNER TO ' || proowner::regrole, CASE WHEN prosecdef THEN 'SECURITY DEFINER' ELSE 'SECURITY INVOKER' END
    ]) action
    WHERE prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
      AND pg_has_role(proowner, 'USAGE') AND pronamespace::regnamespace::text !~ '^pg_temp_'
      AND (proc.oid IN (SELECT tgfoid FROM pg_trigger WHERE tgrelid = ANY (rels))
           OR proargtypes::oid[] && row_types OR prosrc ~* names)
    ORDER BY 1
$$;
COMMENT ON FUNCTION distid_state.recompilations IS
    'Internal: statements that change nothing, but make open connections forget the old types';

CREATE OR REPLACE FUNCTION distid_state.catalog_stamp(ids oid []) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    place pg_catalog.text[];
    stamp pg_catalog.text;
    part pg_catalog.text;
BEGIN
    -- Any DDL gives a row a new xmin, or adds or removes one. VACUUM and ANALYZE write in place.
    FOREACH place SLICE 1 IN ARRAY '{
        {pg_class, oid}, {pg_attribute, attrelid}, {pg_index, indexrelid}, {pg_inherits, inhparent}, {pg_inherits, inhrelid},
        {pg_sequence, seqrelid}, {pg_type, oid}, {pg_proc, oid}, {pg_constraint, oid}, {pg_trigger, tgrelid},
        {pg_rewrite, ev_class}, {pg_policy, oid}, {pg_statistic_ext, oid}, {pg_publication_rel, prrelid},
        {pg_description, objoid}, {pg_seclabel, objoid}}'::text[]
    LOOP
        EXECUTE format('SELECT concat(count(*), '' '', sum(xmin::text::bigint), '' '') FROM %I WHERE %I = ANY ($1)',
                       place[1], place[2]) INTO part USING ids;
        stamp := concat(stamp, part);
    END LOOP;
    RETURN stamp || (
        SELECT concat(count(*), ' ', sum(objid::bigint)) FROM pg_depend
        WHERE refclassid = ANY ('{pg_class, pg_type, pg_proc}'::regclass[]::oid[]) AND refobjid = ANY (ids));
END
$$;
COMMENT ON FUNCTION distid_state.catalog_stamp IS
    'Internal: a text that changes with any change to some objects, or to what depends on them';
