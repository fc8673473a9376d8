-- The creator's default privileges would let other roles make tags of their own, or call admin
-- functions. Those take a GRANT of their own.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH members AS (
            SELECT d.classid, d.objid
            FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
            WHERE d.refclassid = 'pg_extension'::regclass AND d.deptype = 'e'
                AND e.extname = 'distid'
        )
        SELECT format('REVOKE CREATE ON SCHEMA %I FROM %s',
            n.nspname, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM members m JOIN pg_namespace n ON (n.tableoid, n.oid) = (m.classid, m.objid),
            aclexplode(n.nspacl) a
        WHERE a.grantee <> n.nspowner AND a.privilege_type = 'CREATE'
        UNION ALL
        SELECT format('REVOKE ALL ON FUNCTION %s FROM %s', p.oid::regprocedure, a.grantee::regrole)
        FROM members m JOIN pg_proc p ON (p.tableoid, p.oid) = (m.classid, m.objid),
            aclexplode(p.proacl) a
        WHERE a.grantee NOT IN (0, p.proowner)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- The first word of a function's comment says who may call it.
DO $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT d.objid::regprocedure AS name, split_part(obj_description(d.objid, 'pg_proc'), ':', 1) AS class
        FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
        WHERE d.refclassid = 'pg_extension'::regclass AND d.deptype = 'e' AND e.extname = 'distid'
            AND d.classid = 'pg_proc'::regclass
    LOOP
        CONTINUE WHEN member.class NOT IN ('Admin', 'Monitoring', 'Private', 'Superuser');
        EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', member.name);
        IF member.class = 'Monitoring' THEN
            EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO pg_monitor', member.name);
        END IF;
    END LOOP;
END
$$;

GRANT SELECT ON
@extschema@.snowflake_status, @extschema@.snowflake_backends, @extschema@.segment_status,
@extschema@.coordinator_status, @extschema@.worker_leases
TO pg_monitor;
