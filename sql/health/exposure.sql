-- Rights that a restore or a blanket GRANT has left wrong. PostgreSQL gives restored objects the restoring
-- role's default privileges, and runs none of distid's code meanwhile.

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
        format('The portable edition belongs to role %s, which no longer owns the database but may still change marks and read keys.', nspowner::regrole),
        format('Have a superuser hand it over, as by REASSIGN OWNED BY %s TO the new owner, which moves all that the role owns.', nspowner::regrole)
    FROM pg_namespace WHERE nspname = 'distid_state' AND NOT pg_has_role(nspowner, 'pg_database_owner', 'MEMBER')
        AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'distid')
    UNION ALL
    SELECT 'error', oid::regclass::text, 'The keys of public IDs are in an unlogged table, which a crash would empty.',
        format('As its owner, make it a logged one. Run: ALTER TABLE %s SET LOGGED;', oid::regclass)
    FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass AND CASE relpersistence WHEN 'u' THEN pg_relation_size(oid) > 0 END
$$;
COMMENT ON FUNCTION distid_state.exposure_findings IS
'Internal: the grants that let a role change marks, read keys or draw by accident, and the closed tags that a restore could open';
