-- Would inserts work after a migration? These checks try the IDs that would come next against the
-- server, the existing keys, the partitions and the constraints. They draw no ID.

CREATE OR REPLACE FUNCTION distid_state.server_blockers(shard_id bigint DEFAULT NULL) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A plan may be read in a read-only transaction.
    SELECT code, problem || ' So every insert would fail.', remedy
    FROM distid_state.snowflake_problem(shard_id) WHERE code <> '25006'
$$;
COMMENT ON FUNCTION distid_state.server_blockers IS
    'Internal: why this server could make no snowflake';

CREATE OR REPLACE FUNCTION distid_state.row_blockers(key distid_state.survey, next_id bigint) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- No int can reach the IDs. And a key that already takes snowflakes may run ahead of the clock.
    WITH keys AS MATERIALIZED (SELECT * FROM unnest(key.columns) WHERE is_key AND is_root AND NOT (is_done OR is_narrow AND next_id > 2147483647))
    SELECT finding.* FROM keys, distid_state.highest_key(rel, att), LATERAL (
        -- A read-only plan goes without. The migration itself cannot be read-only.
        SELECT code, problem, remedy WHERE code <> '25006'
        UNION ALL
        SELECT '55000', format('Column %s holds %s, but the next snowflakes start at %s, so they could repeat a key.', label, highest, next_id),
               'Set distid.layout to the layout that made those keys, or to one with an earlier epoch, '
               'or use a segment tag that starts above them.'
        WHERE highest >= next_id) finding
$$;
COMMENT ON FUNCTION distid_state.row_blockers IS
    'Internal: whether an existing key lies above the IDs that would come next';

CREATE OR REPLACE FUNCTION distid_state.insert_blockers(key distid_state.survey, read_rows boolean, shard_id bigint DEFAULT NULL)
RETURNS SETOF distid_state.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    next_id bigint;
BEGIN
    RETURN QUERY SELECT DISTINCT * FROM distid_state.trigger_findings(key) finding WHERE finding.code IS NOT NULL ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.server_blockers(shard_id);
    IF FOUND THEN
        RETURN;
    END IF;

    next_id := @extschema@.snowflake_at(clock_timestamp());
    RETURN QUERY SELECT '23514',
        format('No partition of %s takes snowflake IDs such as %s in %I.', rel, next_id, att),
        format('Add a partition to %s that does. For ranges, snowflake_partitions makes them.', rel)
    FROM unnest(key.columns)
    WHERE is_root AND NOT is_narrow AND NOT distid_state.has_partition(rel, att, next_id)
    ORDER BY 2;
    RETURN QUERY
        SELECT * FROM distid_state.trial_findings(key, next_id) finding
        WHERE finding.code IS NOT NULL ORDER BY 2;
    IF read_rows THEN
        RETURN QUERY SELECT * FROM distid_state.row_blockers(key, next_id);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.insert_blockers IS
    'Internal: why inserts would fail, or repeat a key, after a migration';
