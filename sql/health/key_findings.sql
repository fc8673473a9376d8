-- What distid_check() finds in keys: too little room, and generators that are behind their tables.

CREATE OR REPLACE FUNCTION distid_state.widening_remedy(tbl regclass, col name, room bigint, narrowest text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN starts_with(narrowest, 'constraint') THEN 'Raise the limit in that constraint.'
                WHEN room IN (32767, 2147483647)
                THEN format('Widen it by running the statements of its plan. This lists them. Run: SELECT * FROM %s.key_widening_plan(%L, %L);',
                            '@extschema@', tbl, col)
                WHEN room < 9223372036854775807 THEN 'Change the type of that column to bigint.'
                ELSE 'Restart its generator in a range that no row uses.' END
$$;
COMMENT ON FUNCTION distid_state.widening_remedy IS 'Internal: what to do about a key whose narrowest column is filling';

CREATE OR REPLACE FUNCTION distid_state.key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH gauges AS MATERIALIZED (
        SELECT gauge.*, format('%s.%I', rel, att) AS key, relname, seqmax, seqincrement > 0 AS ascends
        FROM distid_state.key_gauges() gauge JOIN pg_sequence ON seqrelid = seq JOIN pg_class ON oid = seq
    )
    -- Where a default computes with the number, the column may well hold less than the generator.
    SELECT CASE WHEN is_full AND (is_bare OR NOT by_column) THEN 'error' ELSE 'warning' END, key,
           CASE WHEN is_full THEN format('The key is full: %s ends at %s.', limited_by, ceiling)
                ELSE format('The key is %s%% full: it has reached %s, and %s ends at %s.',
                            floor(share_used * 100), highest, limited_by, ceiling) END,
           CASE WHEN by_column THEN distid_state.widening_remedy(rel, att, room, limited_by)
                ELSE 'Lift its limit, unless another server has the numbers beyond. Run: ' || CASE kind
                    WHEN 'tag' THEN format('SELECT %s.segment_alter(%L, max_id => %s);', '@extschema@', relname, room)
                    ELSE format('ALTER SEQUENCE %s AS bigint NO %s;', seq, CASE WHEN ascends THEN 'MAXVALUE' ELSE 'MINVALUE' END) END END
    FROM gauges WHERE (share_used > 0.75 OR is_full) AND NOT cycles
    UNION ALL
    -- Neither statement moves a generator back, however late it is run.
    SELECT CASE WHEN is_near THEN 'error' ELSE 'warning' END, key,
           format('%s is behind the table, which already holds keys from %s to %s.',
                  CASE kind WHEN 'tag' THEN format('Tag %L', relname) ELSE format('Sequence %s', seq) END, first_taken, last_taken),
           CASE WHEN NOT is_near AND last_taken / nullif(ceiling, 0)::float8 > 0.75
           THEN 'Give those rows other keys before it gets there, or widen the key. Moving past them would nearly fill it.'
           ELSE 'Move it past them, once no other server gives these numbers. Run: ' || CASE kind
               WHEN 'tag' THEN format('SELECT %s.segment_advance(%L, %s);', '@extschema@', relname, last_taken)
               ELSE format('SELECT setval(%1$L, %2$s) FROM %1$s WHERE last_value %3$s %2$s;',
                           seq, last_taken, CASE WHEN ascends THEN '<=' ELSE '>=' END) END END
    FROM gauges WHERE first_taken IS NOT NULL
    UNION ALL
    SELECT 'warning', key,
           format('Tag %L can outgrow %s, which segment_status would not show.', relname, limited_by),
           format('Widen the key with key_widening_plan, or cap the tag. Run: SELECT %s.segment_alter(%L, max_id => %s);',
                  '@extschema@', relname, room)
    FROM gauges WHERE kind = 'tag' AND seqmax > room AND share_used <= 0.75
    UNION ALL
    SELECT 'warning', key, format('The key cannot be watched, since sequence %s may not be read.', seq),
           format('Its owner can allow that. Run: GRANT SELECT ON SEQUENCE %s TO %I;', seq, current_user)
    FROM gauges WHERE obstacle = 'rights' AND ceiling BETWEEN -2147483648 AND 2147483647 AND NOT cycles
$$;
COMMENT ON FUNCTION distid_state.key_findings IS 'Internal: the keys of sequences and tags that are full, filling or taken';

CREATE OR REPLACE FUNCTION distid_state.snowflake_key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS MATERIALIZED (
        SELECT *, format('%s.%I', rel, att) AS key FROM distid_state.key_readings(true) WHERE is_bare
    ),
    -- This is read after the keys, so it covers all that this database has made.
    present AS MATERIALIZED (
        SELECT greatest(clock_timestamp() + lead, reserved_until) AS reach FROM distid_state.snowflake_status()
        WHERE (SELECT count(*) FROM keys WHERE taken <> '{}') > 0
    )
    SELECT CASE WHEN next_id > room THEN 'error' ELSE 'warning' END, key,
           format('Snowflakes have reached %s, and %s ends at %s.', next_id, narrowest, room),
           distid_state.widening_remedy(rel, att, room, narrowest)
    FROM (SELECT rel, att, key, room, narrowest, @extschema@.snowflake_at(now()) AS next_id
          FROM keys WHERE room < 9223372036854775807) narrow
    WHERE next_id > 0.75 * room
    UNION ALL
    SELECT CASE WHEN @extschema@.snowflake_time(min(id)) < now() + interval '1 year' THEN 'error' ELSE 'warning' END, key,
           format('It holds %s, a snowflake of %s with a worker ID of this database, which may make it again.',
                  max(id), @extschema@.snowflake_time(max(id))),
           format('Correct the clock if it is behind. If it is right, change the worker ID. Or, once that time is near, move past the ID. '
                  'Run: SELECT %s.snowflake_advance(%s);', '@extschema@', max(id))
    FROM keys, unnest(taken) id
    WHERE CASE WHEN id BETWEEN (SELECT @extschema@.snowflake_at(reach) FROM present)
                           AND (SELECT @extschema@.snowflake_at(runs_out_at) - 1 FROM @extschema@.snowflake_layout())
               THEN NOT EXISTS (SELECT FROM distid_state.snowflake_problem(@extschema@.snowflake_worker(id)) WHERE code <> '25006') END
    GROUP BY key
$$;
COMMENT ON FUNCTION distid_state.snowflake_key_findings IS
    'Internal: the keys that are too narrow for their snowflakes, or hold some that are yet to be made';

CREATE OR REPLACE FUNCTION distid_state.hidden_key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH forced AS MATERIALIZED (SELECT oid, relowner FROM pg_class WHERE relrowsecurity AND relforcerowsecurity)
    SELECT 'warning', format('%s.%I', rel, att), 'Row security hides its keys, so its generator may be behind them.',
           format('Compare the two after an import. The check can do that if role %s has BYPASSRLS, or in the extension.', relowner::regrole)
    FROM forced JOIN (SELECT * FROM distid_state.key_readings(false) UNION ALL SELECT * FROM distid_state.key_readings(true)) keys ON rel = oid
    WHERE taken IS NULL AND obstacle IS NULL AND EXISTS (TABLE forced)
$$;
COMMENT ON FUNCTION distid_state.hidden_key_findings IS 'Internal: the keys that forced row security keeps the check from reading';
