-- What belongs to the portable edition: its own schemas, all that they hold but tags, and the functions
-- and views that it puts in the target schema. The two lists come from sql/public.txt.

CREATE OR REPLACE FUNCTION distid_state.members() RETURNS TABLE (classid oid, objid oid)
STABLE ROWS 200 LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT tableoid, oid FROM pg_namespace
    WHERE nspname IN ('distid_state', 'distid_tags', 'distid_global_tags', 'distid_coordinator')
    UNION ALL
    SELECT tableoid, oid FROM pg_proc
    WHERE oid = ANY (ARRAY(SELECT to_regprocedure(name)::oid FROM unnest(@public_routines@) name))
        OR pronamespace = 'distid_state'::regnamespace
    UNION ALL
    SELECT tableoid, oid FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT to_regclass(name)::oid FROM unnest(@public_views@) name))
        OR (relnamespace = 'distid_state'::regnamespace AND relkind IN ('r', 'v', 'S'))
$$;
COMMENT ON FUNCTION distid_state.members() IS 'Internal: the objects that distid has installed';
