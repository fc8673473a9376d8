-- Rights that a restore or a blanket GRANT has left wrong. PostgreSQL gives restored objects the restoring
-- role's default privileges, and runs none of distid's code meanwhile.

-- snowflake_reset_clock() is for the functions' owner alone. A role that may call it was given its whole schema.
CREATE OR REPLACE FUNCTION distid_state.blanket_grants() RETURNS TABLE (role text, revocation text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH entries AS (
        SELECT kind, (pg_identify_object(classid, objid, 0)).identity AS name, short_name, grantee
        FROM distid_state.members() JOIN pg_description ON (classoid, objoid, objsubid) = (classid, objid, 0)
        JOIN (
            SELECT tableoid, oid, 'ROUTINE', proname, pronamespace, proowner, proacl FROM pg_proc
            UNION ALL
            SELECT tableoid, oid, 'TABLE', relname, relnamespace, relowner, relacl FROM pg_class
        ) o (classid, objid, kind, short_name, schema, owner, acl) USING (classid, objid), aclexplode(nullif(acl, '{}'))
        WHERE description ~ '^(Admin|Monitoring|Superuser):' AND schema <> 'distid_state'::regnamespace
            AND (grantee = 0 OR NOT (pg_has_role(grantee, owner, 'MEMBER') OR pg_has_role(grantee, 'pg_database_owner', 'MEMBER')))
    )
    SELECT role, string_agg(format('REVOKE ALL ON %s %s FROM %s CASCADE;', kind, names, role), ' ' ORDER BY kind)
    FROM (
        SELECT distid_state.role_name(grantee), kind, string_agg(DISTINCT name, ', ') FROM entries
        WHERE grantee IN (SELECT grantee FROM entries WHERE short_name = 'snowflake_reset_clock') GROUP BY grantee, kind
    ) lists (role, kind, names)
    -- Where the portable edition's private functions are open too, another finding has all rights put back.
    WHERE NOT EXISTS (
        SELECT FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
        WHERE oid = to_regproc('distid_state.open_tick') AND grantee <> proowner)
    GROUP BY role
$$;
COMMENT ON FUNCTION distid_state.blanket_grants IS 'Internal: the roles that got all of distid''s functions, and how to take the reserved ones back';

CREATE OR REPLACE FUNCTION distid_state.exposure_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH entries AS (
        SELECT c.oid::regclass AS rel, c.relname, c.relnamespace, a.privilege_type,
            distid_state.role_name(a.grantee) AS role,
            CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END AS role_name,
            (a.grantee, CASE c.relkind WHEN 'S' THEN 'S' ELSE 'r' END) IN (
                SELECT usual.grantee, d.defaclobjtype::text FROM pg_default_acl d, aclexplode(d.defaclacl) usual
                WHERE d.defaclnamespace = 0 AND usual.privilege_type = 'SELECT') AS reads_by_default
        FROM pg_class c, aclexplode(nullif(c.relacl, '{}')) a
        WHERE c.relnamespace IN ('distid_state'::regnamespace, 'distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
            AND c.relkind IN ('r', 'S') AND a.grantee NOT IN (c.relowner, 'pg_database_owner'::regrole)
            AND (a.grantee = 0 OR NOT (pg_has_role(a.grantee, c.relowner, 'MEMBER')
                OR pg_has_role(a.grantee, 'pg_database_owner', 'MEMBER')))
    )
    SELECT 'error', 'rights',
        format('Role %s holds the admin functions, through default privileges or a grant on their whole schema.', role),
        'As their owner, take that back. Run: ' || revocation
    FROM distid_state.blanket_grants()
    UNION ALL
    SELECT 'error', rel::text,
        format('Role %s may change it directly, which can make IDs repeat.', role),
        format('Take that back. Run: REVOKE %s ON %s FROM %s CASCADE;', string_agg(DISTINCT privilege_type, ', '), rel, role)
    FROM entries WHERE privilege_type <> 'SELECT' GROUP BY rel, role
    UNION ALL
    SELECT 'error', rel::text,
        format('Role %s may read the keys of public IDs, through default privileges or a grant to all.', role),
        format('Take that back. Run: REVOKE SELECT ON %1$s FROM %2$s CASCADE; GRANT SELECT (prefix) ON %1$s TO PUBLIC;', rel, role)
    FROM entries WHERE privilege_type = 'SELECT' AND rel = 'distid_state.public_id_keys'::regclass
        AND (reads_by_default OR role = 'PUBLIC')
    UNION ALL
    SELECT 'error', format('tag %L', relname),
        format('The tag is closed, but default privileges let role %s draw from it. If that is meant, call segment_grant().', role),
        format('Take that back. Run: SELECT %s.segment_revoke(%L, %L);', '@extschema@', relname, role_name)
    FROM entries JOIN pg_proc ON (proname, pronamespace, pronargs) = (relname, relnamespace, 0)
    WHERE privilege_type = 'SELECT' AND reads_by_default AND relnamespace <> 'distid_state'::regnamespace
        AND strpos(prosrc, quote_literal(role_name)) = 0
    UNION ALL
    SELECT 'warning', format('tag %L', relname),
        'The tag was not closed by this version''s segment_revoke(), so a restore with --no-acl would open it.',
        format('Close it again. Run: SELECT %s.segment_revoke(%L, ''public'');', '@extschema@', relname)
    FROM distid_state.unrecorded_tags() tag JOIN pg_class ON oid = tag
    UNION ALL
    SELECT 'error', 'distid_state',
        format(CASE WHEN pg_has_role(nspowner, datdba, 'MEMBER')
            THEN 'The portable edition belongs to role %s, so other members of the database''s owner cannot manage or dump it.'
            ELSE 'The portable edition belongs to role %s, which no longer owns the database but may still change marks and read keys.' END,
            nspowner::regrole),
        format(CASE WHEN owner.rolsuper
            THEN 'Have a superuser hand it over, as by REASSIGN OWNED BY %s TO the new owner, which moves all that the role owns.'
            ELSE 'Run distid-portable.sql as a superuser, or as a member of both %s and the database''s owner. That hands it over.' END,
            nspowner::regrole)
    FROM pg_namespace JOIN pg_roles holder ON holder.oid = nspowner, pg_database JOIN pg_roles owner ON owner.oid = datdba
    WHERE nspname = 'distid_state' AND datname = current_database() AND nspowner <> datdba AND NOT holder.rolsuper
        AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'distid')
$$;
COMMENT ON FUNCTION distid_state.exposure_findings IS
'Internal: the grants that let a role change marks, read keys or draw by accident, and the closed tags that a restore could open';
