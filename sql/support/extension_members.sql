CREATE OR REPLACE FUNCTION distid_state.members() RETURNS TABLE (classid oid, objid oid)
STABLE ROWS 200 LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT d.classid, d.objid
    FROM pg_depend d JOIN pg_extension e ON (e.tableoid, e.oid) = (d.refclassid, d.refobjid)
    WHERE d.deptype = 'e' AND e.extname = 'distid'
$$;
COMMENT ON FUNCTION distid_state.members() IS 'Internal: the objects that distid has installed';
