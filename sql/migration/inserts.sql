-- Would inserts work after a migration? These checks try the IDs that would come next against the
-- server, the existing keys, the partitions and the constraints. They draw no ID.

CREATE OR REPLACE FUNCTION distid_state.migration_has_partition(tbl regclass, col name, id bigint)
RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Only ranges of the column alone are judged. Any other partition may take the row.
    WITH by_range AS (
        SELECT FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        WHERE partrelid = tbl AND attname = col AND partstrat = 'r' AND partnatts = 1
    ),
    parts AS (
        SELECT inhrelid, regexp_match(
                   pg_get_expr(relpartbound, inhrelid),
                   '^FOR VALUES FROM [(](?:MINVALUE|''?(-?[0-9]+)''?)[)] '
                   'TO [(](?:MAXVALUE|''?(-?[0-9]+)''?)[)]$') AS bounds
        FROM pg_inherits JOIN pg_class class ON class.oid = inhrelid
        WHERE inhparent = tbl AND relispartition
    )
    SELECT coalesce(
        bool_or(CASE WHEN NOT EXISTS (TABLE by_range) OR bounds IS NULL
                       OR numrange(bounds[1]::numeric, bounds[2]::numeric) @> id::numeric
                     THEN distid_state.migration_has_partition(inhrelid, col, id) ELSE false END),
        NOT EXISTS (TABLE by_range))
    FROM parts
$$;
COMMENT ON FUNCTION distid_state.migration_has_partition IS
    'Internal: false if no partition of a table can take the ID';

CREATE OR REPLACE FUNCTION distid_state.migration_try(
    tbl regclass, expression text, cols name[], id bigint, widen boolean, OUT outcome text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- The expression may call any function, and a plan must change nothing. This ends with the block.
    SET LOCAL transaction_read_only = on;
    EXECUTE format('SELECT (%s)::text FROM (SELECT %s) candidate', expression, (
        SELECT string_agg(format('%s::%s AS %I',
                   CASE WHEN attname = ANY (cols) THEN '$1' ELSE 'NULL' END,
                   CASE WHEN attname = ANY (cols) AND widen THEN 'bigint'
                        ELSE distid_state.migration_base_type(atttypid)::text END,
                   attname), ', ')
        FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped))
    INTO outcome USING id;
    outcome := CASE WHEN outcome = 'false' THEN 'it is false' END;
EXCEPTION
    WHEN numeric_value_out_of_range OR check_violation OR undefined_function OR datatype_mismatch
    THEN outcome := SQLERRM;
    WHEN OTHERS THEN outcome := NULL;
END
$$;
COMMENT ON FUNCTION distid_state.migration_try IS
    'Internal: why an expression rejects a made-up row that holds the ID, or NULL';

CREATE OR REPLACE FUNCTION distid_state.migration_expression_blockers(tbl regclass, col name, next_id bigint)
RETURNS TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    tables AS (
        SELECT rel, array_agg(att) AS cols, array_agg(num) AS nums FROM reached GROUP BY rel
    ),
    -- The other columns are NULL in the trial, so "false" counts only for a check on one column.
    -- Nor does it count on a child, where a check may just say which rows belong there.
    expressions (rel, who, expression, must_hold) AS (
        SELECT rel, pg_describe_object(con.tableoid, con.oid, 0), pg_get_expr(conbin, conrelid),
               (rel, conkey) IN (SELECT rel, ARRAY[num] FROM reached WHERE is_root)
        FROM tables JOIN pg_constraint con ON conrelid = rel
        WHERE contype = 'c' AND conkey && nums AND coninhcount = 0
        UNION ALL
        SELECT rel, format('index %s', indexrelid::regclass), format('ROW(%s)', expression), false
        FROM tables JOIN pg_index ON indrelid = rel
        JOIN pg_class class ON class.oid = indexrelid AND NOT relispartition,
        concat_ws(', ', pg_get_expr(indexprs, rel), pg_get_expr(indpred, rel)) expression
        WHERE expression <> ''
        UNION ALL
        SELECT rel, format('domain %s of column %s', declared, label),
               format('%I::%s', att, declared), false
        FROM reached WHERE is_root AND NOT is_narrow AND declared <> 'int8'::regtype
    )
    -- Two neighbouring IDs catch a rule on id % n. An error that a small key meets too is not ours.
    SELECT '23514', format('Snowflake IDs such as %s fail %s: %s.', id, who, outcome),
           format('Change or drop %s first.', who)
    FROM expressions JOIN tables USING (rel),
    LATERAL (
        SELECT id, outcome
        FROM unnest(ARRAY[next_id, next_id + 1]) id,
             distid_state.migration_try(rel, expression, cols, id, widen => true)
        WHERE CASE WHEN outcome = 'it is false' THEN must_hold
                   ELSE outcome <> coalesce(
                       distid_state.migration_try(rel, expression, cols, 1, widen => false), '') END
        LIMIT 1
    ) failure
$$;
COMMENT ON FUNCTION distid_state.migration_expression_blockers IS
    'Internal: the checks, index expressions and domains that snowflakes would fail';

CREATE OR REPLACE FUNCTION distid_state.migration_row_blockers(tbl regclass, col name, next_id bigint) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    highest bigint;
BEGIN
    -- No int can reach the IDs. And a key that already takes snowflakes may run ahead of the clock.
    IF (SELECT is_done OR is_narrow AND next_id > 2147483647
        FROM distid_state.migration_columns(tbl, col) WHERE rel = tbl AND is_key) THEN
        RETURN;
    ELSIF NOT has_column_privilege(tbl, col, 'SELECT') THEN
        RETURN QUERY SELECT '42501',
            format('Role %I may not read %s.%I to find the highest key.', current_user, tbl, col),
            'Run it as the table''s owner, with SELECT on the column.';
    ELSIF row_security_active(tbl) THEN
        RETURN QUERY SELECT '42501', format('Row security may hide the highest key of %s.', tbl),
            format('As its owner, run ALTER TABLE %s NO FORCE ROW LEVEL SECURITY first and restore '
                   'it afterwards, all in one transaction.', tbl);
    ELSE
        EXECUTE format('SELECT max(%I) FROM %s', col, tbl) INTO highest;
        RETURN QUERY SELECT '55000',
            format('Column %s.%I holds %s, but the next snowflakes start at %s, so they could '
                   'repeat a key.', tbl, col, highest, next_id),
            'Set distid.layout to the layout that made those keys, or to one with an earlier epoch, '
            'or use a segment tag that starts above them.'
        WHERE highest >= next_id;
    END IF;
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
    -- A restart-only setting is defined only by a preloaded library.
    IF NOT EXISTS (SELECT FROM pg_settings WHERE name = 'distid.layout') THEN
        RETURN QUERY SELECT '55000', 'distid is not preloaded, so every insert would fail.',
            'Add distid to shared_preload_libraries and restart the server.';
        RETURN;
    END IF;
    RETURN QUERY SELECT '55000', 'distid.worker_id is not set, so every insert would fail.',
        'Give this server a number of its own: ALTER SYSTEM SET distid.worker_id = 1, then reload.'
    WHERE btrim(coalesce(current_setting('distid.worker_id', true), '')) = '';

    next_id := @extschema@.snowflake_at(clock_timestamp());
    IF next_id IN (0, 9223372036854775807) THEN
        RETURN QUERY SELECT CASE next_id WHEN 0 THEN '58000' ELSE '2200H' END,
            format('The clock reads %s, outside the layout''s time, so every insert would fail.',
                   clock_timestamp()),
            'Correct the clock, or choose another distid.layout.';
        RETURN;
    END IF;

    RETURN QUERY SELECT '23514',
        format('No partition of %s takes snowflake IDs such as %s in %I.', rel, next_id, att),
        format('Add a partition to %s that does; snowflake_at gives its bounds.', rel)
    FROM distid_state.migration_columns(tbl, col)
    WHERE is_root AND NOT is_narrow AND NOT distid_state.migration_has_partition(rel, att, next_id)
    ORDER BY 2;
    RETURN QUERY
        SELECT * FROM distid_state.migration_expression_blockers(tbl, col, next_id) ORDER BY 2;
    IF read_rows THEN
        RETURN QUERY SELECT * FROM distid_state.migration_row_blockers(tbl, col, next_id);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_insert_blockers IS
    'Internal: why inserts would fail, or repeat a key, after a migration';
