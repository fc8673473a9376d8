-- The database in which CREATE EXTENSION ran. The library reads this function's text, to tell that
-- database from one that has it as a template. No dump carries it, and pg_upgrade keeps both it and the OID.
DO $$
DECLARE
    is_update boolean := 'distid_state.mark'::regclass::oid = ANY (current_setting('distid_script.granted_before')::oid[]);
    home oid;
BEGIN
    IF to_regprocedure('distid_state.home_database()') IS NULL THEN
        -- Earlier versions kept no record. An extension that is older than its database came from a
        -- template, though pg_upgrade can make it look so. Global tags that are in use go on.
        SELECT CASE WHEN is_update AND e.oid < d.oid
            AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = 'distid_global_tags'::regnamespace)
            THEN 0 ELSE d.oid END
        INTO home FROM pg_database d, pg_extension e WHERE d.datname = current_database() AND e.extname = 'distid';
        EXECUTE format('CREATE FUNCTION distid_state.home_database() RETURNS oid STABLE LANGUAGE sql AS %L',
            format('SELECT %s::oid', home));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.home_database() IS 'Internal: the database in which the extension was created';
