-- The generators run with their owner's rights. In another role's database those must be no
-- superuser's, so a superuser goes on as that role, and hands over what an earlier run or a restore left.
DO $$
DECLARE
    owner name := (SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database());
    statement text;
BEGIN
    IF current_setting('distid_script.changes_hands') <> 'on' THEN
        RETURN;
    ELSIF to_regprocedure('distid_state.members()') IS NOT NULL THEN
        FOR statement IN
            SELECT format('ALTER %s %s OWNER TO %I', kind, (pg_identify_object(classid, objid, 0)).identity, owner)
            FROM (
                SELECT tableoid, oid, proowner, pronamespace, 'ROUTINE' FROM pg_proc
                UNION ALL
                SELECT tableoid, oid, relowner, relnamespace, CASE relkind WHEN 'c' THEN 'TYPE' ELSE 'TABLE' END
                FROM pg_class WHERE relkind IN ('r', 'v', 'S', 'c')
                UNION ALL
                SELECT tableoid, oid, nspowner, oid, 'SCHEMA' FROM pg_namespace
            ) o (classid, objid, former, schema, kind)
            WHERE pg_get_userbyid(former) = current_user AND (
                (classid, objid) IN (SELECT * FROM distid_state.members())
                OR schema IN ('distid_state'::regnamespace, 'distid_tags'::regnamespace, 'distid_global_tags'::regnamespace))
        LOOP
            EXECUTE statement;
        END LOOP;
    END IF;
    PERFORM set_config('role', owner, true), set_config('distid_script.changes_hands', 'off', true);
END
$$;
