-- What a migration cannot be sure of, and leaves to a person.

CREATE OR REPLACE FUNCTION distid_state.last_old_key(tbl regclass, col name) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
    SELECT CASE WHEN code IS NULL THEN highest ELSE (
        SELECT max(last_id) FROM distid_state.column_sequences(tbl, col), distid_state.sequence_position(seq)
    ) END
    FROM distid_state.highest_key(tbl, col)
$$;
COMMENT ON FUNCTION distid_state.last_old_key IS
    'Internal: a key''s highest value, or its sequence''s if the table cannot be read just now';

CREATE OR REPLACE FUNCTION distid_state.id_warnings(key distid_state.survey) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    next_id bigint;
    keys distid_state.key_column[] := ARRAY(
        SELECT own FROM unnest(key.columns) own
        WHERE is_key AND is_root AND NOT is_done AND distid_state.base_type(declared) = ANY ('{int2, int4, int8}'::regtype[]));
    partitioned distid_state.key_column[] := ARRAY(SELECT own FROM unnest(key.columns) own JOIN pg_partitioned_table ON partrelid = rel);
BEGIN
    IF keys = '{}' OR EXISTS (SELECT FROM distid_state.server_blockers()) THEN
        RETURN;
    END IF;
    next_id := @extschema@.snowflake_at(clock_timestamp());
    RETURN QUERY
        SELECT trial.problem, trial.remedy FROM distid_state.trial_findings(key, next_id) trial
        WHERE code IS NULL
        UNION ALL
        SELECT format('No partition of %s takes snowflake IDs such as %s in %I.', route.rel, next_id, att),
               'If it still gets new rows, add one. For ranges, snowflake_partitions makes them.'
        FROM unnest(partitioned) root, distid_state.key_routes(root.rel, att, next_id) route
        WHERE is_root AND is_dead_end AND distid_state.has_partition(root.rel, att, next_id)
        UNION ALL
        SELECT format('All new rows of %s will go to its default partition, %s.', route.rel, part),
               'Make partitions for them right after the migration, with snowflake_partitions.'
        FROM unnest(partitioned) root, distid_state.default_routes(root.rel, att, next_id) route WHERE is_root
        UNION ALL
        SELECT format('Table %s is partitioned by %s, so a snowflake may find no partition.',
                      rel, pg_get_partkeydef(rel)),
               format('Check that one takes IDs such as %s.', next_id)
        FROM unnest(partitioned) JOIN pg_partitioned_table ON partrelid = rel
        WHERE partstrat <> 'h' AND partdefid = 0
          AND num = ANY ((partattrs::int2[])[1:] || distid_state.columns_in(partexprs));

    RETURN QUERY WITH tops AS MATERIALIZED (
        SELECT rel, att, distid_state.last_old_key(rel, att) AS highest,
               (SELECT greatest(distid_state.old_keys_limit(), distid_state.highest_old_key())) AS most
        FROM unnest(keys)
    )
    SELECT format('The old keys of %s, up to %s so far, hold no time, so snowflake_time gives NULL. But a test '
                  'such as %I < snowflake_at(...) matches all of them, however new their rows are.',
                  coalesce(key.tbl::text, 'these tables'), max(highest), min(att)),
           format('Where rows are chosen or deleted by age, compare snowflake_time(%1$I), or add AND %1$I >= snowflake_at(''-infinity'').', min(att))
    FROM tops WHERE highest < next_id AND highest <= most HAVING count(*) > 0
    UNION ALL
    -- After a revert, or an import, the old keys may well be snowflakes.
    SELECT format('The old keys of %s go up to %s, which decodes to %s. Any that came from a sequence do not '
                  'hold their rows'' time.', rel, highest, @extschema@.snowflake_time(highest)::date),
           format('If any did, then where rows are chosen or deleted by age, add AND %I > %s. '
                  'If no table has a snowflake up to there, call snowflake_set_old_keys(%2$s) instead.', att, highest)
    FROM tops WHERE highest < next_id AND highest > most;
END
$$;
COMMENT ON FUNCTION distid_state.id_warnings IS
    'Internal: what may go wrong where snowflakes meet a key''s expressions, partitions and old values';

CREATE OR REPLACE FUNCTION distid_state.migration_warnings(key distid_state.survey, keep_sequence boolean DEFAULT true) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM unnest(key.columns))
    SELECT * FROM distid_state.narrow_uses(key)
    UNION ALL (SELECT * FROM distid_state.id_warnings(key)
    UNION
    SELECT uses.* FROM distid_state.sharer_surveys(key, 'nextval') sharer, distid_state.narrow_uses(sharer) uses WHERE keep_sequence
    UNION
    SELECT problem, remedy FROM distid_state.sequence_findings(key, keep_sequence) WHERE code IS NULL
    UNION
    -- Once the default is in place there is nothing left to block, but the trigger still wins.
    SELECT problem, remedy FROM distid_state.trigger_findings(key)
    WHERE code IS NULL OR (SELECT bool_and(is_done) FROM reached WHERE is_key)
    UNION
    SELECT format('Column %s is widened, but keeps numbering itself.', label),
           'A reference should take its values from the key: drop its default or identity.'
    FROM reached
    WHERE is_root AND is_narrow AND NOT is_key AND EXISTS (
        SELECT FROM distid_state.column_sequences(rel, att))
    UNION
    SELECT format('Column %s is no longer GENERATED ALWAYS, so an INSERT may supply its own key.',
                  label),
           'To forbid that, grant INSERT on the other columns only.'
    FROM reached JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    WHERE is_key AND is_root AND attidentity = 'a'
    UNION
    SELECT format('Column %s is widened here, but not on the subscribers of publication %I.',
                  label, pubname),
           'Widen it on every subscriber first, or replication stops at the first snowflake.'
    FROM reached
    JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) = ANY (
        ARRAY(SELECT distid_state.family(rel)::text))
    WHERE is_root AND is_narrow
    UNION
    SELECT 'Citus''s workers make snowflakes too, and this plan cannot see their settings.',
           'First call distid_check() on each node, with run_command_on_all_nodes().'
    FROM reached JOIN distid_state.citus_tables() USING (rel) WHERE is_key AND NOT is_done
    UNION
    SELECT 'This database has Rails'' tables. Its schema.rb records no kept sequence, so db:schema:load and db:test:prepare would fail.',
           'Use structure.sql: set config.active_record.schema_format = :sql.'
    WHERE keep_sequence AND EXISTS (SELECT FROM pg_class WHERE relname = 'ar_internal_metadata')
      AND EXISTS (SELECT FROM reached, distid_state.column_sequences(rel, att) WHERE is_key AND NOT is_done)
    UNION
    SELECT 'distid.worker_id is set for this session or role, and others may have none.',
           'Set it for the server or the database.'
    FROM pg_settings
    WHERE name = 'distid.worker_id' AND source IN ('session', 'client', 'user', 'database user')
    ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.migration_warnings IS
    'Internal: what to look at beside a migration';
