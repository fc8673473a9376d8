-- Under pg_tle the portable edition is an extension, whose state a dump carries only on request.
DO $$
DECLARE
    state oid;
BEGIN
    FOR state IN
        SELECT c.oid FROM pg_class c JOIN pg_depend ON (classid, objid, deptype) = (c.tableoid, c.oid, 'e')
        WHERE relnamespace = 'distid_state'::regnamespace AND relkind IN ('r', 'S')
            AND (relpersistence = 'p' OR relname = 'public_id_keys')
    LOOP
        PERFORM pg_extension_config_dump(state, '');
    END LOOP;
END
$$;
