-- Has a partitioned table room for an ID? Only the catalogs are read, and no table is locked.

CREATE OR REPLACE FUNCTION distid_state.key_partitions(tbl regclass, col name) RETURNS
    TABLE (part regclass, ids numrange, is_default boolean)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp AS $$
    -- Only a partition key that starts with the column is judged. Any other partition has NULL ids.
    SELECT inhrelid::regclass,
           CASE WHEN attname IS DISTINCT FROM col OR bound = 'DEFAULT' OR partstrat = 'h' THEN NULL
                WHEN partstrat = 'l' THEN 'empty'
                ELSE numrange(ends[1]::numeric, ends[2]::numeric,
                              CASE partnatts WHEN 1 THEN '[)' ELSE '[]' END) END,
           attname = col AND bound = 'DEFAULT'
    FROM pg_partitioned_table
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    JOIN pg_inherits ON inhparent = partrelid AND NOT inhdetachpending
    JOIN pg_class class ON class.oid = inhrelid,
    pg_get_expr(relpartbound, 0) bound,
    regexp_match(bound, '^FOR VALUES FROM [(](?:M..VALUE|''?(-?[0-9]+)).*[)] '
                        'TO [(](?:M..VALUE|''?(-?[0-9]+))') ends
    -- The second test is made first, and spares a leaf the joins.
    WHERE partrelid = tbl AND EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = tbl)
$$;
COMMENT ON FUNCTION distid_state.key_partitions IS
    'Internal: a table''s partitions, with the range of generated IDs that each takes';

CREATE OR REPLACE FUNCTION distid_state.key_routes(tbl regclass, col name, id bigint) RETURNS
    TABLE (rel regclass, via regclass, is_dead_end boolean)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE routes (rel, via) AS (
        SELECT tbl, NULL::regclass
        UNION ALL
        SELECT part, rel FROM routes, LATERAL (
            SELECT *, bool_or(ids @> id::numeric) OVER () AS some_range_holds
            FROM distid_state.key_partitions(rel, col)
        ) parts
        WHERE CASE WHEN is_default THEN some_range_holds IS NOT TRUE ELSE ids @> id::numeric IS NOT FALSE END
    )
    SELECT rel, via, CASE WHEN EXISTS (
               SELECT FROM pg_partitioned_table
               JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
               WHERE partrelid = rel AND attname = col AND partstrat <> 'h')
           THEN NOT EXISTS (SELECT FROM distid_state.key_partitions(rel, col) WHERE ids @> id::numeric IS NOT FALSE)
           ELSE false END
    FROM routes
$$;
COMMENT ON FUNCTION distid_state.key_routes IS
    'Internal: the tables that a row with an ID may pass through, and those that have no partition for it';

CREATE OR REPLACE FUNCTION distid_state.has_partition(tbl regclass, col name, id bigint)
RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = tbl) OR EXISTS (
        SELECT rel FROM distid_state.key_routes(tbl, col, id) WHERE NOT is_dead_end
        EXCEPT
        SELECT via FROM distid_state.key_routes(tbl, col, id))
$$;
COMMENT ON FUNCTION distid_state.has_partition IS
    'Internal: false if no partition of a table can take the ID';

CREATE OR REPLACE FUNCTION distid_state.default_routes(tbl regclass, col name, id bigint) RETURNS
    TABLE (rel regclass, part regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT via, rel FROM distid_state.key_routes(tbl, col, id)
    JOIN pg_partitioned_table ON (partrelid, partdefid) = (via, rel) AND partstrat = 'r'
    JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0]) AND attname = col
$$;
COMMENT ON FUNCTION distid_state.default_routes IS
    'Internal: the tables that have no range for an ID, and the default partitions that take it instead';
