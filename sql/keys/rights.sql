-- The rights that a change takes: the caller's, and those of the owners, who run most of its statements.

CREATE OR REPLACE FUNCTION distid_state.schema_blockers(
    object oid, actor name, catalog regclass DEFAULT 'pg_catalog.pg_class') RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT '42501', format('Role %I needs %s, but may not use its schema.', actor, identity),
           format('Have the schema''s owner run GRANT USAGE ON SCHEMA %s TO %I first.', schema, actor)
    FROM pg_identify_object(catalog, object, 0)
    WHERE CASE WHEN schema !~ '^pg_temp' THEN NOT has_schema_privilege(actor, schema::regnamespace, 'USAGE') END
$$;
COMMENT ON FUNCTION distid_state.schema_blockers IS 'Internal: why a role cannot name an object';

CREATE OR REPLACE FUNCTION distid_state.rights_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH narrow AS (SELECT * FROM unnest(change.columns) WHERE is_narrow),
    dependants AS (SELECT * FROM unnest(change.dependants) WHERE is_known AND NOT is_carried),
    tables AS MATERIALIZED (
        SELECT rel, relkind, relnamespace, relowner::regrole AS owner, rel = ANY (change.copied) AS is_copied
        FROM (SELECT rel FROM narrow UNION SELECT unnest(change.copied)) rels JOIN pg_class ON oid = rel
    ),
    foreign_keys AS MATERIALIZED (
        SELECT *, distid_state.owner_of(conrelid) AS owner FROM pg_constraint WHERE contype = 'f' AND oid IN (
            SELECT object FROM dependants WHERE kind = 'table constraint'
            UNION
            SELECT objid FROM narrow JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
            WHERE classid = 'pg_constraint'::regclass)
    ),
    -- Each row is an object that a role's statement names.
    named (actor, catalog, object) AS (
        SELECT quote_ident(current_user)::regrole, 'pg_class'::regclass::oid, unnest(change.locked)::oid
        UNION
        SELECT owner, 'pg_class'::regclass, rel FROM tables WHERE is_copied OR rel IN (SELECT rel FROM narrow WHERE is_root)
        UNION
        SELECT owner, refclassid, refobjid FROM tables JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, rel)
        WHERE is_copied AND objsubid > 0
        UNION
        SELECT owner, refclassid, refobjid FROM dependants
        LEFT JOIN pg_rewrite rule ON (catalog, ev_class, rulename) = ('pg_class'::regclass, object, '_RETURN')
        JOIN pg_depend ON (classid, objid) = (coalesce(rule.tableoid, catalog), coalesce(rule.oid, object))
        LEFT JOIN pg_class class ON (class.tableoid, class.oid) = (refclassid, refobjid)
        WHERE creation IS NOT NULL AND kind <> 'publication relation'
          -- A definition also depends on what it does not name, such as the operators of an ORDER BY.
          AND (relkind NOT IN ('i', 'I') OR refclassid = ANY ('{pg_proc, pg_operator, pg_type, pg_collation}'::regclass [])
               AND creation ~ (E'\\W' || regexp_replace((pg_identify_object(refclassid, refobjid, 0)).schema || '.', E'\\W', E'\\\\\\&', 'g')))
        UNION
        -- A rewrite checks a foreign key again by a query that names both ends, if the owner may read them.
        -- It names each referencing partition, but no referenced one.
        SELECT tables.owner, 'pg_class'::regclass, id FROM tables JOIN pg_roles role ON role.oid = tables.owner
        JOIN foreign_keys fk ON rel IN (conrelid, confrelid), LATERAL (VALUES (conrelid, conkey), (confrelid, confkey)) ends (id, nums)
        JOIN pg_class other ON other.oid = id
        WHERE NOT change.is_online AND NOT is_copied AND convalidated AND (id <> conrelid OR other.relkind <> 'p')
          AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = fk.conparentid AND confrelid <> fk.confrelid)
          AND (SELECT bool_and(has_column_privilege(rolname, id, n, 'SELECT')) FROM unnest(nums) n)
          AND (NOT other.relrowsecurity OR rolbypassrls OR pg_has_role(rolname, other.relowner, 'USAGE'))
    )
    SELECT '42501', format('The change %s, which belongs to role %s.', what, owner), format('Run it as a role that is also a member of %s.', owner)
    FROM (
        SELECT 'alters ' || rel, owner FROM tables
        UNION
        SELECT 'alters ' || rel, distid_state.owner_of(rel) FROM unnest(change.columns) WHERE is_key
        UNION
        SELECT format('makes %s again', label), unnest(ARRAY[owner, stxowner::regrole])
        FROM dependants LEFT JOIN pg_statistic_ext stats ON (stats.tableoid, stats.oid) = (catalog, object)
    ) owned (what, owner) WHERE NOT pg_has_role(owner, 'USAGE')
    UNION
    SELECT blocker.* FROM named, distid_state.schema_blockers(object, pg_get_userbyid(actor), catalog) blocker
    UNION
    SELECT '42501', format('Role %s may not create objects in schema %s, so it cannot make %s again.', owner, schema, label),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first, and revoke it afterwards.', schema, owner)
    FROM (
        SELECT owner, schema, label FROM dependants, pg_identify_object(catalog, object, part)
        WHERE kind IN ('view', 'materialized view', 'function', 'procedure', 'statistics object', 'index', 'type')
        UNION
        SELECT owner, relnamespace::regnamespace::text, 'table ' || rel FROM tables WHERE is_copied
    ) made WHERE CASE WHEN schema !~ '^pg_temp' THEN NOT has_schema_privilege(owner, schema::regnamespace, 'CREATE') END
    UNION
    -- One statement changes a whole hierarchy, so one owner's functions would run as the other.
    SELECT '42501', format('Table %s has another owner than its parent %s.', rel, inhparent::regclass),
           format('Run ALTER TABLE %s OWNER TO %s first.', rel, parent.relowner::regrole)
    FROM tables JOIN pg_inherits ON inhrelid = rel JOIN pg_class parent ON parent.oid = inhparent WHERE owner <> parent.relowner
    UNION
    SELECT '42501', format('Role %s has no SELECT privilege on %s, which the copy needs.', owner, rel),
           format('Run GRANT SELECT ON %s TO %s first, and revoke it afterwards.', rel, owner)
    FROM tables WHERE is_copied AND relkind = 'r' AND NOT has_table_privilege(owner, rel, 'SELECT')
    UNION
    SELECT '42501', format('Role %s may not reference %s, so it cannot make a foreign key of %s again.', owner, confrelid::regclass, conrelid::regclass),
           format('Run GRANT REFERENCES ON %s TO %s first.', confrelid::regclass, owner)
    FROM foreign_keys, unnest(confkey) num
    WHERE conparentid = 0 AND NOT has_column_privilege(owner, confrelid, num, 'REFERENCES')
      AND (conrelid IN (SELECT rel FROM tables) OR oid IN (SELECT object FROM dependants))
    UNION
    SELECT '42501', format('Row security hides rows of %s, which must all be copied or checked.', id::regclass),
           format('Until the last step, give role %I BYPASSRLS. Or run ALTER TABLE %2$s NO FORCE ROW LEVEL SECURITY first, '
                  'and ALTER TABLE %2$s FORCE ROW LEVEL SECURITY afterwards.', rolname, id::regclass)
    FROM (SELECT unnest(change.copied)::oid UNION SELECT unnest(ARRAY[conrelid, confrelid]) FROM foreign_keys) checked (id)
    JOIN pg_class class ON class.oid = id JOIN pg_roles role ON role.oid = relowner
    -- With a constant false in its place, PostgreSQL 19 fails to plan this UNION.
    WHERE (SELECT change.is_online) AND relrowsecurity AND relforcerowsecurity AND NOT rolbypassrls AND NOT rolsuper
$$;
COMMENT ON FUNCTION distid_state.rights_blockers IS 'Internal: the rights that are missing for a change';
