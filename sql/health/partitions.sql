-- What distid_check() finds in tables that are partitioned by a key.

CREATE OR REPLACE FUNCTION distid_state.partition_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE links AS MATERIALIZED (SELECT * FROM distid_state.column_links()),
    fed AS MATERIALIZED (SELECT * FROM distid_state.fed_columns() WHERE is_bare),
    holders (rel, att) AS (
        SELECT rel, att FROM fed WHERE kind = 'snowflake'
        UNION
        SELECT to_rel, to_att FROM holders JOIN links ON (from_rel, from_att) = (rel, att)
    ),
    roots AS MATERIALIZED (
        SELECT rel AS root, att, @extschema@.snowflake_at(now()) AS present_id
        FROM holders JOIN pg_class ON oid = rel WHERE relkind = 'p' AND NOT relispartition
    ),
    present AS MATERIALIZED (SELECT * FROM roots, distid_state.key_routes(root, att, present_id)),
    -- The next partition is due where the present one ends. Over a year ahead, it is not missed yet.
    due AS MATERIALIZED (
        SELECT DISTINCT root, att, upper(ids)::bigint AS next_id
        FROM present, distid_state.key_partitions(rel, att)
        WHERE ids @> present_id::numeric AND upper(ids) <= @extschema@.snowflake_at(now() + interval '367 days')
          AND upper(ids) < 9223372036854775807
    ),
    findings (severity, rel, problem) AS (
        SELECT 'error', rel, format('No partition takes the present snowflakes, such as %s.', present_id)
        FROM present WHERE is_dead_end
        UNION
        SELECT 'warning', rel, format('The present snowflakes go to the default partition, %s.', part)
        FROM roots, distid_state.default_routes(root, att, present_id)
        UNION
        SELECT 'warning', rel, format('No partition is ready for the snowflakes from %s on.', @extschema@.snowflake_time(next_id))
        FROM due, LATERAL (
            SELECT rel FROM distid_state.key_routes(root, att, next_id) WHERE is_dead_end
            UNION ALL
            SELECT rel FROM distid_state.default_routes(root, att, next_id)) unready
    ),
    counted AS MATERIALIZED (
        SELECT rel, att, seq, seqincrement, seqmin, seqmax FROM fed JOIN pg_class ON oid = rel JOIN pg_sequence ON seqrelid = seq
        WHERE relkind = 'p'
    )
    SELECT severity, rel::text, problem,
           -- A call with another span or zone would upset that job's retention.
           CASE WHEN EXISTS (SELECT FROM pg_inherits WHERE inhparent = rel
                               AND starts_with(obj_description(inhrelid, 'pg_class'), 'Kept by snowflake_partitions'))
                THEN 'Run its snowflake_partitions job, with ahead of 1 or more, and see that it stays scheduled.'
                WHEN (partstrat, partnatts) = ('r', 1)
                THEN format('Make partitions ahead of time, and schedule that. Run: CALL %s.snowflake_partitions(%L, ''1 month'');',
                            '@extschema@', rel)
                ELSE 'Make partitions ahead of time.' END
    FROM findings JOIN pg_partitioned_table ON partrelid = rel
    UNION ALL
    SELECT CASE draws WHEN 0 THEN 'error' ELSE 'warning' END, rel::text,
           format('No partition takes %s in %I, which %s.', id, att, CASE draws WHEN 0 THEN 'comes next' ELSE 'comes soon' END),
           'Make partitions ahead of time.'
    FROM counted, distid_state.sequence_position(seq), LATERAL (
        SELECT draws, id FROM unnest('{0, 1000}'::numeric []) draws, LATERAL (SELECT next_id + draws * seqincrement) coming (id)
        WHERE CASE WHEN obstacle IS NULL AND id BETWEEN seqmin AND seqmax THEN
            NOT distid_state.has_partition(rel, att, id::bigint)
            -- A list may well name the key.
            AND (SELECT bool_and(partstrat = 'r') FROM distid_state.key_routes(rel, att, id::bigint) route
                 JOIN pg_partitioned_table ON partrelid = route.rel WHERE is_dead_end) END
        ORDER BY draws LIMIT 1) first_miss
$$;
COMMENT ON FUNCTION distid_state.partition_findings IS
    'Internal: the tables that lack a partition for the present keys, or for the next ones';
