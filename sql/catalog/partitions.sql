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
    WHERE partrelid = tbl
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
    SELECT rel, via, NOT EXISTS (SELECT FROM routes below WHERE below.via = routes.rel) AND EXISTS (
               SELECT FROM pg_partitioned_table
               JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
               WHERE partrelid = rel AND attname = col AND partstrat <> 'h')
    FROM routes
$$;
COMMENT ON FUNCTION distid_state.key_routes IS
    'Internal: the tables that a row with an ID may pass through, and those that have no partition for it';

CREATE OR REPLACE FUNCTION distid_state.has_partition(tbl regclass, col name, id bigint)
RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH routes AS (SELECT * FROM distid_state.key_routes(tbl, col, id))
    SELECT EXISTS (SELECT FROM routes
                   WHERE NOT is_dead_end AND rel NOT IN (SELECT via FROM routes WHERE via IS NOT NULL))
$$;
COMMENT ON FUNCTION distid_state.has_partition IS
    'Internal: false if no partition of a table can take the ID';
