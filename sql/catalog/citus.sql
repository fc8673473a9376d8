-- What Citus's catalogs say. Without Citus, all is empty.

CREATE OR REPLACE FUNCTION distid_state.citus_has_workers() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_node') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_node WHERE groupid > 0);
END
$$;
COMMENT ON FUNCTION distid_state.citus_has_workers IS
    'Internal: whether this database is part of a Citus cluster of several nodes';

CREATE OR REPLACE FUNCTION distid_state.citus_is_worker() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_local_group') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_local_group WHERE groupid > 0);
END
$$;
COMMENT ON FUNCTION distid_state.citus_is_worker IS 'Internal: whether this database is a worker of a Citus cluster';

CREATE OR REPLACE FUNCTION distid_state.citus_tables() RETURNS TABLE (rel regclass, distributed_by name)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        RETURN QUERY SELECT logicalrelid, attname FROM pg_dist_partition LEFT JOIN pg_attribute
            ON (attrelid, attnum) = (logicalrelid, (distid_state.columns_in(partkey))[1]);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.citus_tables IS
    'Internal: the tables that Citus manages, each with its distribution column if it has one';
