-- Would inserts work after a migration? These checks try the IDs that would come next against the
-- server, the existing keys, the partitions and the constraints. They draw no ID.

CREATE OR REPLACE FUNCTION distid_state.migration_server_blockers() RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A plan may be read in a read-only transaction.
    SELECT code, problem || ' So every insert would fail.', remedy
    FROM distid_state.snowflake_problem() WHERE code <> '25006'
$$;
COMMENT ON FUNCTION distid_state.migration_server_blockers IS
    'Internal: why this server could make no snowflake';

CREATE OR REPLACE FUNCTION distid_state.migration_row_blockers(tbl regclass, col name, next_id bigint) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key record;
BEGIN
    -- No int can reach the IDs. And a key that already takes snowflakes may run ahead of the clock.
    IF (SELECT is_done OR is_narrow AND next_id > 2147483647
        FROM distid_state.migration_columns(tbl, col) WHERE rel = tbl AND is_key) THEN
        RETURN;
    END IF;
    key := distid_state.migration_highest_key(tbl, col);
    -- A read-only plan goes without. The migration itself cannot be read-only.
    RETURN QUERY SELECT key.code, key.problem, key.remedy WHERE key.code <> '25006';
    RETURN QUERY SELECT '55000',
        format('Column %s.%I holds %s, but the next snowflakes start at %s, so they could '
               'repeat a key.', tbl, col, key.highest, next_id),
        'Set distid.layout to the layout that made those keys, or to one with an earlier epoch, '
        'or use a segment tag that starts above them.'
    WHERE key.highest >= next_id;
END
$$;
COMMENT ON FUNCTION distid_state.migration_row_blockers IS
    'Internal: whether an existing key lies above the IDs that would come next';

CREATE OR REPLACE FUNCTION distid_state.migration_insert_blockers(tbl regclass, col name, read_rows boolean)
RETURNS TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    next_id bigint;
BEGIN
    RETURN QUERY
        SELECT * FROM distid_state.migration_sequence_users(tbl, col)
        UNION
        SELECT * FROM distid_state.migration_key_triggers(tbl, col) found WHERE found.code IS NOT NULL
        ORDER BY 2;

    RETURN QUERY SELECT * FROM distid_state.migration_server_blockers();
    IF FOUND THEN
        RETURN;
    END IF;

    next_id := @extschema@.snowflake_at(clock_timestamp());
    RETURN QUERY SELECT '23514',
        format('No partition of %s takes snowflake IDs such as %s in %I.', rel, next_id, att),
        format('Add a partition to %s that does. For ranges, snowflake_partitions makes them.', rel)
    FROM distid_state.migration_columns(tbl, col)
    WHERE is_root AND NOT is_narrow AND NOT distid_state.migration_has_partition(rel, att, next_id)
    ORDER BY 2;
    RETURN QUERY
        SELECT * FROM distid_state.migration_trials(tbl, col, next_id) found
        WHERE found.code IS NOT NULL ORDER BY 2;
    IF read_rows THEN
        RETURN QUERY SELECT * FROM distid_state.migration_row_blockers(tbl, col, next_id);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_insert_blockers IS
    'Internal: why inserts would fail, or repeat a key, after a migration';
