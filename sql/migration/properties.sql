-- What an object has besides its definition: grants, comments, labels and settings.

CREATE OR REPLACE FUNCTION distid_state.migration_role(id oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE id WHEN 0 THEN 'PUBLIC' ELSE id::regrole::text END
$$;
COMMENT ON FUNCTION distid_state.migration_role IS 'Internal: a role as GRANT takes it';

CREATE OR REPLACE FUNCTION distid_state.migration_grants(
    target text, owner oid, acl aclitem [], col name DEFAULT NULL) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A grant keeps its grantor if the caller can act as that role. Otherwise it is the owner's.
    RETURN QUERY
    WITH RECURSIVE items AS (SELECT * FROM aclexplode(acl) WITH ORDINALITY),
    options AS (SELECT * FROM items WHERE is_grantable AND grantee <> owner),
    -- A role must get its grant option before it uses it, or its GRANT would do nothing.
    holders (holder, privilege, depth) AS (
        SELECT grantee, privilege_type, 1 FROM options
        WHERE (grantor, privilege_type) NOT IN (SELECT grantee, privilege_type FROM options)
        UNION
        SELECT grantee, privilege, depth + 1
        FROM holders JOIN options ON (grantor, privilege_type) = (holder, privilege)
        WHERE depth < cardinality(acl)
    )
    SELECT CASE WHEN grantor <> owner AND pg_has_role(grantor, 'USAGE')
                THEN format('SELECT distid_state.run_as(%L, %L)', grantor::regrole, statement)
                ELSE statement END
    FROM (
        SELECT grantor, turn, min(ordinality) AS place,
               format('GRANT %s ON %s TO %s%s',
                      string_agg(concat(privilege_type, ' (' || quote_ident(col) || ')'), ', '),
                      target, distid_state.migration_role(grantee),
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
        FROM items, LATERAL (
            SELECT min(depth) FROM holders WHERE (holder, privilege) = (grantor, privilege_type)) chain (turn)
        GROUP BY grantor, turn, grantee, is_grantable
    ) grants
    ORDER BY grantor <> owner, turn NULLS FIRST, place;
END
$$;
COMMENT ON FUNCTION distid_state.migration_grants IS
    'Internal: the GRANT statements that give an object, or one of its columns, an ACL';

CREATE OR REPLACE FUNCTION distid_state.migration_privileges(
    target text, kind "char", owner oid, acl aclitem []) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A new object gets its owner's default privileges, which the old one may not have had.
    by_default oid[] := ARRAY(
        SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclrole = owner);
BEGIN
    IF acl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl WHERE defaclrole = owner) THEN
        RETURN QUERY SELECT format('REVOKE ALL ON %s FROM %s', target,
                                   string_agg(DISTINCT distid_state.migration_role(id), ', '))
                     FROM unnest(by_default || owner || 0::oid) id;
        RETURN QUERY SELECT distid_state.migration_grants(
            target, owner, coalesce(acl, acldefault(kind, owner)));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_privileges IS
    'Internal: the statements that give a new object exactly an ACL';

CREATE OR REPLACE FUNCTION distid_state.migration_column_properties(rel regclass, part int)
RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT statement
    FROM pg_attribute JOIN pg_class class ON class.oid = attrelid JOIN pg_type type ON type.oid = atttypid,
    LATERAL (
        SELECT distid_state.migration_grants('TABLE ' || rel, relowner, attacl, attname)
        UNION ALL
        SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', rel, attnum, attstattarget)
        WHERE relkind IN ('i', 'I') AND attstattarget >= 0
        UNION ALL
        SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET %s', rel, attname, setting)
        FROM unnest(ARRAY[
            'STATISTICS ' || nullif(attstattarget, -1),
            (SELECT '(' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(attoptions)),
            'STORAGE ' || CASE nullif(attstorage, typstorage)
                WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
            'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
        ]) setting
        WHERE relkind IN ('r', 'p', 'm') AND setting IS NOT NULL
    ) statements (statement)
    WHERE attrelid = rel AND part IN (0, attnum) AND attnum > 0;
END
$$;
COMMENT ON FUNCTION distid_state.migration_column_properties IS
    'Internal: the statements that restore the grants and settings of one column, or of all';

CREATE OR REPLACE FUNCTION distid_state.migration_properties(catalog oid, object oid, part int)
RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog::regclass::text
    WHEN 'pg_class' THEN
        RETURN QUERY SELECT distid_state.migration_privileges(
            'TABLE ' || oid::regclass, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner, relacl)
        FROM pg_class WHERE oid = object AND relkind IN ('v', 'm', 'S');
        RETURN QUERY SELECT distid_state.migration_column_properties(object, part);
        RETURN QUERY SELECT distid_state.migration_as_owner(
            object, format('ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, object::regclass))
        FROM pg_inherits WHERE inhrelid = object AND part = 0;
        RETURN QUERY SELECT format('ALTER TABLE ONLY %s %s %I', indrelid::regclass, action, relname)
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid,
        LATERAL (VALUES ('CLUSTER ON', indisclustered), ('REPLICA IDENTITY USING INDEX', indisreplident))
            actions (action, is_set)
        WHERE indexrelid = object AND is_set;
    WHEN 'pg_proc' THEN
        RETURN QUERY SELECT distid_state.migration_privileges(
            'ROUTINE ' || oid::regprocedure, 'f', proowner, proacl)
        FROM pg_proc WHERE oid = object;
    WHEN 'pg_trigger' THEN
        RETURN QUERY SELECT distid_state.migration_firing(tgrelid, 'TRIGGER', tgname, tgenabled)
        FROM pg_trigger WHERE oid = object AND (tgenabled <> 'O' OR tgparentid <> 0);
    WHEN 'pg_rewrite' THEN
        RETURN QUERY SELECT distid_state.migration_firing(ev_class, 'RULE', rulename, ev_enabled)
        FROM pg_rewrite WHERE oid = object AND ev_enabled <> 'O';
    WHEN 'pg_statistic_ext' THEN
        RETURN QUERY SELECT format('ALTER %s %s', distid_state.migration_name(catalog, object, 0), action)
        FROM pg_statistic_ext stats JOIN pg_class class ON class.oid = stxrelid,
        unnest(ARRAY['SET STATISTICS ' || nullif(stxstattarget, -1),
                     'OWNER TO ' || nullif(stxowner, relowner)::regrole]) action
        WHERE stats.oid = object AND action IS NOT NULL;
    ELSE NULL;
    END CASE;

    RETURN QUERY
    SELECT format('%s ON %s IS %L', command, distid_state.migration_name(catalog, object, objsubid), remark)
    FROM (
        SELECT classoid, objoid, objsubid, 'COMMENT', description FROM pg_description
        UNION ALL
        SELECT classoid, objoid, objsubid, format('SECURITY LABEL FOR %I', provider), label FROM pg_seclabel
    ) remarks (classoid, objoid, objsubid, command, remark)
    WHERE (classoid, objoid) = (catalog, object) AND part IN (0, objsubid);
END
$$;
COMMENT ON FUNCTION distid_state.migration_properties IS
    'Internal: the statements that give an object that was made again all that the old one had';

CREATE OR REPLACE FUNCTION distid_state.migration_firing(rel regclass, kind text, object name, state "char")
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('ALTER TABLE ONLY %s %s %s %I', rel, CASE state
        WHEN 'D' THEN 'DISABLE' WHEN 'O' THEN 'ENABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END,
        kind, object)
$$;
COMMENT ON FUNCTION distid_state.migration_firing IS
    'Internal: the statement that sets when a trigger or rule fires';
