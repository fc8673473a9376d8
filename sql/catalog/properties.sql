-- What an object has besides its definition: grants, comments, labels and settings.

CREATE OR REPLACE FUNCTION distid_state.role_name(id oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE id WHEN 0 THEN 'PUBLIC' ELSE id::regrole::text END
$$;
COMMENT ON FUNCTION distid_state.role_name IS 'Internal: a role as GRANT takes it';

CREATE OR REPLACE FUNCTION distid_state.granting(
    target text, owner oid, acl aclitem [], col name DEFAULT NULL) RETURNS TABLE (actor regrole, statement text)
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
    SELECT CASE WHEN pg_has_role(grantor, 'USAGE') THEN grantor ELSE owner END::regrole, command
    FROM (
        SELECT grantor, turn, min(ordinality) AS place,
               format('GRANT %s ON %s TO %s%s',
                      string_agg(concat(privilege_type, ' (' || quote_ident(col) || ')'), ', '),
                      target, distid_state.role_name(grantee),
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS command
        FROM items, LATERAL (
            SELECT min(depth) FROM holders WHERE (holder, privilege) = (grantor, privilege_type)) chain (turn)
        GROUP BY grantor, turn, grantee, is_grantable
    ) grants
    ORDER BY grantor <> owner, turn NULLS FIRST, place;
END
$$;
COMMENT ON FUNCTION distid_state.granting IS
    'Internal: the GRANT statements that give an object, or one of its columns, an ACL';

CREATE OR REPLACE FUNCTION distid_state.closing(target text, owner oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('REVOKE ALL ON %s FROM %s', target, string_agg(DISTINCT distid_state.role_name(id), ', '))
    FROM (SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclrole = owner UNION SELECT 0) roles (id)
    WHERE id <> owner
$$;
COMMENT ON FUNCTION distid_state.closing IS
    'Internal: the statement that takes back what default privileges give others on a new object';

CREATE OR REPLACE FUNCTION distid_state.privileges(target text, kind "char", owner oid, acl aclitem [])
RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF acl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl WHERE defaclrole = owner) THEN
        RETURN QUERY SELECT owner::regrole, format('%s, %s', distid_state.closing(target, owner), owner::regrole);
        RETURN QUERY SELECT * FROM distid_state.granting(target, owner, coalesce(acl, acldefault(kind, owner)));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.privileges IS 'Internal: the statements that give a new object exactly an ACL';

CREATE OR REPLACE FUNCTION distid_state.column_settings(rel regclass, target text) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET %s', target, attname, setting)
    FROM pg_attribute JOIN pg_type type ON type.oid = atttypid, unnest(ARRAY[
        'STATISTICS ' || nullif(attstattarget, -1),
        (SELECT '(' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(attoptions)
         WHERE NOT starts_with(option_name, 'pg_')),  -- Those are the server's own.
        'STORAGE ' || CASE nullif(attstorage, typstorage)
            WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
        'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
        -- From PostgreSQL 18 on, this is a constraint with a name.
        CASE WHEN attnotnull AND current_setting('server_version_num')::int < 180000 THEN 'NOT NULL' END
    ]) setting
    WHERE attrelid = rel AND attnum > 0 AND setting IS NOT NULL ORDER BY attnum, setting;
END
$$;
COMMENT ON FUNCTION distid_state.column_settings IS 'Internal: the statements that give a table the settings of another''s columns';

CREATE OR REPLACE FUNCTION distid_state.relation_grants(rel regclass, target text)
RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT given.* FROM pg_class, distid_state.privileges(
        'TABLE ' || target, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner, relacl) given
    WHERE oid = rel AND relkind IN ('r', 'p', 'v', 'm', 'S');
    RETURN QUERY SELECT given.*
    FROM pg_attribute, distid_state.granting('TABLE ' || target, distid_state.owner_of(rel), attacl, attname) given
    WHERE attrelid = rel AND attacl IS NOT NULL AND NOT attisdropped;
END
$$;
COMMENT ON FUNCTION distid_state.relation_grants IS 'Internal: the statements that give a relation the grants of another';

CREATE OR REPLACE FUNCTION distid_state.properties(catalog oid, object oid, owner regrole)
RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog
    WHEN 'pg_class'::regclass THEN
        RETURN QUERY SELECT * FROM distid_state.relation_grants(object, object::regclass::text);
        RETURN QUERY
        SELECT owner, distid_state.column_settings(object, object::regclass::text)
        FROM pg_class WHERE oid = object AND relkind = 'm'
        UNION ALL
        SELECT owner, format('ALTER TABLE ONLY %s %s', object::regclass, action) FROM pg_class, unnest(ARRAY[
            CASE WHEN relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END,
            CASE relreplident WHEN 'f' THEN 'REPLICA IDENTITY FULL' WHEN 'n' THEN 'REPLICA IDENTITY NOTHING' END]) action
        WHERE oid = object AND relkind IN ('r', 'p') AND action IS NOT NULL
        UNION ALL
        SELECT owner, format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', object::regclass, attnum, attstattarget)
        FROM pg_index JOIN pg_attribute ON attrelid = indexrelid WHERE indexrelid = object AND attstattarget >= 0
        UNION ALL
        SELECT owner, format('ALTER TABLE ONLY %s %s %I', indrelid::regclass, action, relname)
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid,
        LATERAL (VALUES ('CLUSTER ON', indisclustered), ('REPLICA IDENTITY USING INDEX', indisreplident)) actions (action, is_set)
        WHERE indexrelid = object AND is_set;
    WHEN 'pg_proc'::regclass THEN
        RETURN QUERY SELECT given.* FROM pg_proc, distid_state.privileges('ROUTINE ' || oid::regprocedure, 'f', proowner, proacl) given
        WHERE oid = object;
    WHEN 'pg_type'::regclass THEN
        RETURN QUERY SELECT given.* FROM pg_type, distid_state.privileges('TYPE ' || oid::regtype, 'T', typowner, typacl) given
        WHERE oid = object;
    WHEN 'pg_trigger'::regclass THEN
        RETURN QUERY SELECT owner, distid_state.firing(tgrelid, 'TRIGGER', tgname, tgenabled)
        FROM pg_trigger WHERE oid = object AND (tgenabled <> 'O' OR tgparentid <> 0);
    WHEN 'pg_rewrite'::regclass THEN
        RETURN QUERY SELECT owner, distid_state.firing(ev_class, 'RULE', rulename, ev_enabled)
        FROM pg_rewrite WHERE oid = object AND ev_enabled <> 'O';
    WHEN 'pg_statistic_ext'::regclass THEN
        RETURN QUERY SELECT NULL::regrole, format('ALTER %s %s', distid_state.object_name(catalog, object, 0), action)
        FROM pg_statistic_ext, unnest(ARRAY['SET STATISTICS ' || nullif(stxstattarget, -1),
                                            'OWNER TO ' || nullif(stxowner, owner)::regrole]) action
        WHERE oid = object AND action IS NOT NULL;
    ELSE NULL;
    END CASE;

    RETURN QUERY
    SELECT CASE WHEN command = 'COMMENT' AND catalog <> 'pg_statistic_ext'::regclass THEN owner END,
           format('%s ON %s IS %L', command, distid_state.object_name(catalog, object, objsubid), remark)
    FROM (
        SELECT classoid, objoid, objsubid, 'COMMENT', description FROM pg_description
        UNION ALL
        SELECT classoid, objoid, objsubid, format('SECURITY LABEL FOR %I', provider), label FROM pg_seclabel
    ) remarks (classoid, objoid, objsubid, command, remark)
    WHERE (classoid, objoid) = (catalog, object);
END
$$;
COMMENT ON FUNCTION distid_state.properties IS
    'Internal: the statements that give an object that was made again all that the old one had';

CREATE OR REPLACE FUNCTION distid_state.firing(rel regclass, kind text, object name, state "char")
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('ALTER TABLE ONLY %s %s %s %I', rel, CASE state
        WHEN 'D' THEN 'DISABLE' WHEN 'O' THEN 'ENABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END,
        kind, object)
$$;
COMMENT ON FUNCTION distid_state.firing IS
    'Internal: the statement that sets when a trigger or rule fires';
