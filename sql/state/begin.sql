-- The rest of the script may run as a superuser, so nothing that others have put in the target
-- schema may stand in for a function or operator. PostgreSQL restores the path afterwards.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Notes the objects that have grants already. The script's last step keeps those, and removes the
-- ones that a new object gets from its creator's default privileges.
DO $$
BEGIN
    PERFORM set_config('distid_script.granted_before', ARRAY(
        SELECT oid FROM pg_namespace WHERE nspacl IS NOT NULL
        UNION ALL
        SELECT oid FROM pg_proc WHERE proacl IS NOT NULL
        UNION ALL
        SELECT oid FROM pg_class
        WHERE relacl IS NOT NULL AND (relkind = 'v' OR relnamespace = to_regnamespace('distid_state'))
    )::text, false);
END
$$;
