-- The rest of the file runs as the role that distid is to belong to. That role gets the target schema,
-- and what an earlier run or a restore has left to another.
DO $$
DECLARE
    owner regrole := current_setting('distid_script.owner')::oid;
    former oid := (SELECT nspowner FROM pg_namespace WHERE nspname = 'distid_state');
    ours text[] := current_setting('distid_script.ours');
    about text := 'The functions of distid';
    -- NULL if the schema is missing. A restore can leave out the rights of one that this file made.
    has_rights boolean := (
        SELECT current_setting('distid_script.had_grants')::boolean OR obj_description(oid, 'pg_namespace') IS DISTINCT FROM about
        FROM pg_namespace WHERE oid = to_regnamespace('@extschema@'));
    statement text;
BEGIN
    IF has_rights IS NULL THEN
        EXECUTE format('CREATE SCHEMA @extschema@ AUTHORIZATION %s', owner);
    END IF;

    -- Schemas go first, since a new owner must be able to create in them.
    FOR statement IN
        SELECT format('ALTER %s %s OWNER TO %s', kind, (pg_identify_object(classid, objid, 0)).identity, owner)
        FROM (
            SELECT tableoid, oid, proowner, pronamespace, 'ROUTINE' FROM pg_proc
            UNION ALL
            SELECT tableoid, oid, relowner, relnamespace, CASE relkind WHEN 'c' THEN 'TYPE' ELSE 'TABLE' END
            FROM pg_class WHERE relkind IN ('r', 'v', 'S', 'c')
            UNION ALL
            SELECT tableoid, oid, nspowner, oid, 'SCHEMA' FROM pg_namespace
        ) o (classid, objid, holder, schema, kind) JOIN pg_namespace n ON n.oid = schema
        WHERE former <> owner AND holder = former AND (
            nspname IN ('distid_state', 'distid_tags', 'distid_global_tags', 'distid_coordinator')
            OR CASE kind WHEN 'SCHEMA' THEN obj_description(objid, 'pg_namespace') = about ELSE (classid, objid)::text = ANY (ours) END)
        ORDER BY kind <> 'SCHEMA'
    LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM set_config('role', pg_get_userbyid(owner), true) WHERE pg_get_userbyid(owner) <> current_user;
    PERFORM set_config('distid_script.changes_hands', 'off', true);
    IF has_rights IS NOT TRUE THEN
        EXECUTE format('COMMENT ON SCHEMA @extschema@ IS %L', about);
        GRANT USAGE ON SCHEMA @extschema@ TO PUBLIC;
    END IF;
END
$$;
