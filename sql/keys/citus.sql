-- What Citus does not let change in the keys of its tables.

-- `job` is 'migrate', 'widen' or 'revert'.
CREATE OR REPLACE FUNCTION distid_state.citus_blockers(key distid_state.survey, job text) RETURNS SETOF distid_state.finding
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM distid_state.citus_tables()) THEN
        RETURN;
    ELSIF distid_state.citus_is_worker() AND key.tbl IN (SELECT rel FROM distid_state.citus_tables()) THEN
        RETURN QUERY SELECT '0A000', format('Table %s is a Citus table, and this node is a worker.', key.tbl),
            'Connect to the Citus coordinator.';
        RETURN;
    END IF;
    RETURN QUERY
    SELECT '0A000', format(reason, label), concat(
        format(CASE WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = rel AND attidentity <> '' AND NOT attisdropped)
                    THEN 'Citus cannot undistribute %s, which has an identity column: copy its rows into a new '
                         'table whose key is as you want it.'
                    ELSE 'Run SELECT undistribute_table(%L, cascade_via_foreign_keys => true) first, which moves '
                         'all rows to the Citus coordinator, and distribute the tables again afterwards.' END, rel),
        CASE WHEN job = 'revert'
             THEN ' Then, before any insert, setval the sequence on each node to the highest key in its range. '
                  'The Citus coordinator''s range ends at 2^48.'
             WHEN att IS DISTINCT FROM distributed_by
                  AND NOT EXISTS (SELECT FROM distid_state.column_sequences(rel, att))
             THEN format(' Or run ALTER TABLE %s ALTER COLUMN %I TYPE bigint first.', rel, att) END)
    FROM unnest(key.columns) JOIN distid_state.citus_tables() USING (rel)
    JOIN pg_attribute ON (attrelid, attnum) = (rel, num),
    LATERAL (SELECT CASE
        WHEN job = 'revert' THEN CASE WHEN is_key THEN
            'Column %s is in a Citus table, where each worker would start a new sequence among the old keys.' END
        WHEN NOT is_narrow AND (NOT is_key OR job = 'migrate' AND is_done) THEN NULL
        WHEN job = 'widen' THEN 'Column %s is in a Citus table, whose shards cannot be widened online.'
        WHEN att = distributed_by THEN
            'Column %s is a distribution column, and Citus lets neither its type nor its default change.'
        WHEN attidentity <> '' THEN 'Column %s is an identity column, which Citus does not let change.'
        WHEN is_narrow THEN 'Column %s must be widened, but it is in a Citus table.'
    END) reasons (reason)
    WHERE is_root AND reason IS NOT NULL ORDER BY 2;
END
$$;
COMMENT ON FUNCTION distid_state.citus_blockers IS 'Internal: why Citus stops a migration, a widening or a revert';
