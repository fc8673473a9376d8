-- What distid_check() finds in kept sequences, and in the defaults that name them.

CREATE OR REPLACE FUNCTION distid_state.kept_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sequences AS MATERIALIZED (
        SELECT seqrelid::regclass AS seq, nullif(seqcache, 1) - 2 AS own_shard, distid_state.keeps(seqincrement, seqmin, seqmax, seqcycle) AS is_kept
        FROM pg_sequence JOIN pg_class ON oid = seqrelid
        WHERE relpersistence <> 't' AND relnamespace NOT IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
    ),
    defaults AS MATERIALIZED (
        SELECT *, format('%s.%I', rel, att) AS key FROM sequences, distid_state.sequence_defaults(seq)
        WHERE CASE WHEN is_kept THEN calls IS NOT NULL ELSE calls = 'snowflake_nextval' END
    ),
    migrations AS (
        SELECT *, format('SELECT %s.snowflake_migrate(%s);', '@extschema@', concat_ws(', ', quote_literal(rel), quote_literal(att), shard_id)) AS migrate
        FROM defaults WHERE (SELECT attinhcount = 0 FROM pg_attribute WHERE (attrelid, attname) = (rel, att))
    )
    SELECT 'error', key, format('Its default calls snowflake_nextval, but sequence %s lacks the options of a kept one.', seq), 'Run: ' || migrate
    FROM migrations WHERE NOT is_kept
    UNION ALL
    SELECT 'error', key, format('Its default calls nextval, which fails on kept sequence %s unless distid is preloaded.', seq), 'Run: ' || migrate
    FROM migrations WHERE calls = 'nextval'
    UNION ALL
    SELECT 'error', key, format('distid may not set its sequence, %s.', seq),
           format('Its owner can allow that. Run: GRANT SELECT, UPDATE ON SEQUENCE %s TO %s;', seq, distid_state.sequence_setter())
    FROM migrations, pg_proc WHERE oid = '@extschema@.snowflake_nextval(regclass)'::regprocedure AND prosecdef
      AND NOT (has_sequence_privilege(proowner, seq, 'UPDATE') AND has_sequence_privilege(proowner, seq, 'SELECT, USAGE'))
    UNION ALL
    SELECT 'warning', min(key), format('A plain nextval of %s would draw for another shard than the default does.', seq),
           format('Run: ALTER SEQUENCE %s CACHE %s;', seq, coalesce(min(shard_id) + 2, 1))
    FROM defaults WHERE is_kept AND calls = 'snowflake_nextval' GROUP BY seq HAVING bool_and(shard_id IS DISTINCT FROM own_shard)
    UNION ALL
    -- Citus restarts a worker's copy in a range that holds no snowflake.
    SELECT 'warning', format('sequence %s', seq),
           'It was restarted, so until the next insert a plain nextval can give one number that is no snowflake.',
           format('Run: SELECT setval(%1$L, last_value) FROM %1$s;', seq)
    FROM (SELECT seq FROM sequences WHERE is_kept AND NOT (SELECT distid_state.citus_is_worker()) OFFSET 0) kept, distid_state.sequence_position(seq)
    WHERE last_id IS NULL AND next_id IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.kept_findings IS 'Internal: the kept sequences that fail their defaults, or could give a plain number';
