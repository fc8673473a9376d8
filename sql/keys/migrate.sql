-- Moving a key to snowflakes: the plan, and running it. All of it has the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.migration_switch(key distid_state.survey, shard_id bigint, keep_sequence boolean)
RETURNS distid_state.action []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sequences AS (SELECT * FROM distid_state.column_sequences(key.tbl, key.col)),
    defaults AS (
        SELECT *, distid_state.snowflake_default(seq, shard) AS wanted
        FROM distid_state.key_defaults(key, shard_id, keep_sequence) JOIN unnest(key.columns) USING (rel) WHERE is_key
    ),
    shards AS (SELECT DISTINCT ON (seq) seq, shard FROM sequences LEFT JOIN defaults USING (seq) ORDER BY seq, rel <> key.tbl, rel),
    actions (phase, seq, place, actor, statement, note) AS (
        SELECT 1, seq, ordinality, actor, statement, note
        FROM shards, distid_state.keeping(seq, shard) WITH ORDINALITY WHERE keep_sequence
        UNION ALL
        SELECT 1, seq, 0, NULL, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', identity_of, key.col),
               format('ACCESS EXCLUSIVE lock; no rewrite. Drops sequence %s, so that code which still calls it fails.', seq)
        FROM sequences WHERE identity_of IS NOT NULL AND NOT keep_sequence
        UNION ALL
        -- One statement serves the whole hierarchy, unless its tables differ.
        SELECT 2, NULL, 0, NULL, format('ALTER TABLE %s%s ALTER COLUMN %I SET DEFAULT %s', CASE WHEN differ THEN 'ONLY ' END, rel, att, wanted),
               concat('ACCESS EXCLUSIVE lock; no rewrite. Existing rows keep their keys.', ' The old default was ' || old_default || '.')
        FROM defaults, (SELECT NOT bool_and(is_changed) OR count(DISTINCT wanted) > 1 FROM defaults) family (differ)
        WHERE is_changed AND (differ OR rel = key.tbl)
        UNION ALL
        SELECT 2, NULL, 1, NULL, format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', rel, att, distid_state.snowflake_default(seq, shard)),
               format('ACCESS EXCLUSIVE lock; no rewrite. This column shares sequence %s, so it moves to snowflakes too.', seq)
        FROM distid_state.sharers(key, 'nextval') JOIN shards USING (seq) WHERE keep_sequence
        UNION ALL
        SELECT 3, seq, 0, NULL, format('DROP SEQUENCE %s', seq), 'ACCESS EXCLUSIVE lock on the sequence; no rewrite. Code that still calls it fails.'
        FROM sequences WHERE identity_of IS NULL AND NOT keep_sequence
    )
    SELECT ARRAY(SELECT (actor, statement, note)::distid_state.action FROM actions ORDER BY phase, seq, place, statement)
$$;
COMMENT ON FUNCTION distid_state.migration_switch IS 'Internal: what moves a bigint key to snowflakes, once its locks are held';

CREATE OR REPLACE FUNCTION distid_state.migration_of(
    tbl regclass, col name, read_rows boolean, shard_id bigint DEFAULT NULL, keep_sequence boolean DEFAULT true,
    OUT key distid_state.survey, OUT blockers distid_state.finding [], OUT locked regclass [], OUT actions distid_state.action [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    change distid_state.change;
    switch distid_state.action[];
    sharer distid_state.survey;
    recording distid_state.action[];
BEGIN
    key := distid_state.survey_of(tbl, col);
    IF keep_sequence IS NULL OR shard_id NOT BETWEEN 0 AND 2147483647 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = CASE WHEN keep_sequence IS NULL THEN 'keep_sequence must not be null' ELSE 'shard_id is out of range' END,
            DETAIL = format('shard_id is %L, and keep_sequence is %L.', shard_id, keep_sequence::text),
            HINT = 'Give one of this database''s shard IDs, and true or false. Or leave them out.';
    END IF;
    blockers := ARRAY(SELECT finding FROM distid_state.key_blockers(key) finding ORDER BY problem);
    actions := '{}';
    IF blockers <> '{}' THEN
        RETURN;
    END IF;
    switch := distid_state.migration_switch(key, shard_id, keep_sequence);
    IF switch = '{}' AND NOT EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow) THEN
        RETURN;
    END IF;
    change := distid_state.change_of(key.columns, is_online => false, copies_all => false);
    locked := change.locked;
    blockers := ARRAY(SELECT distid_state.citus_blockers(key, 'migrate')) || ARRAY(
        SELECT ('55000', format('Column %s is being widened online.', label),
                'Run the rest of key_widening_plan first, or call key_widening_cancel.')::distid_state.finding
        FROM unnest(key.columns) JOIN pg_trigger ON (tgrelid, tgname) = (rel, 'distid_widening') WHERE is_narrow
    ) || distid_state.change_blockers(change)
      || ARRAY(SELECT distid_state.sequence_rights_blockers(key.sequences, keep_sequence))
      || ARRAY(SELECT finding FROM distid_state.sequence_findings(key, keep_sequence) finding WHERE code IS NOT NULL ORDER BY problem)
      || ARRAY(SELECT distid_state.insert_blockers(key, read_rows, shard_id));
    FOR sharer IN SELECT * FROM distid_state.sharer_surveys(key, 'nextval') WHERE keep_sequence LOOP
        recording := recording || distid_state.old_keys_actions(sharer);
        locked := locked || ARRAY(SELECT distid_state.family(sharer.tbl) EXCEPT SELECT unnest(locked) ORDER BY 1);
        blockers := blockers || ARRAY(
            SELECT distid_state.citus_blockers(sharer, 'migrate')
            UNION SELECT distid_state.rights_blockers(distid_state.change_of(sharer.columns, is_online => false, copies_all => false))
            UNION SELECT distid_state.insert_blockers(sharer, read_rows, shard_id)
            EXCEPT SELECT finding FROM unnest(blockers) finding);
    END LOOP;
    IF blockers = '{}' THEN
        actions := distid_state.change_actions(change, distid_state.copying(change, has_rows => true))
                || distid_state.old_keys_actions(key) || recording || switch || ARRAY(SELECT distid_state.analyzing(change));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_of IS 'Internal: what stops a migration, or else its locks and actions; none once it is done';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan(
    tbl regclass, col name, shard_id bigint DEFAULT NULL, keep_sequence boolean DEFAULT true)
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql ROWS 10 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    SELECT row_number() OVER (ORDER BY phase, place)::int, statement, note
    FROM distid_state.migration_of(tbl, col, true, shard_id, keep_sequence), LATERAL (
        SELECT 1, ordinality, NULL, format('Blocked: %s %s', problem, remedy) FROM unnest(blockers) WITH ORDINALITY
        UNION ALL
        SELECT 1, 0, NULL, format('Nothing to do: %s.%I already takes snowflakes.', tbl, (key).col) WHERE blockers = '{}' AND actions = '{}'
        UNION ALL
        SELECT 1, 0, format('SELECT distid_state.take_locks(%L)', locked),
               'ACCESS EXCLUSIVE locks, all or none, in short tries; no rewrite. Reads and writes then wait until the transaction ends.'
        WHERE actions <> '{}'
        UNION ALL
        SELECT 2, ordinality, distid_state.action_text(actor, statement), note FROM unnest(actions) WITH ORDINALITY
        UNION ALL
        SELECT 3, ordinality, NULL, format('Warning: %s %s', problem, remedy) FROM distid_state.migration_warnings(key, keep_sequence) WITH ORDINALITY
    ) steps (phase, place, statement, note)
    ORDER BY 1
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan(regclass, name, bigint, boolean) IS
    'The statements that snowflake_migrate would run, or what blocks them; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.migration_prepare(tbl regclass, col name, shard_id bigint, keep_sequence boolean)
RETURNS distid_state.action []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    migration pg_catalog.record;
    held pg_catalog.regclass[];
    warning pg_catalog.record;
BEGIN
    -- A kept sequence needs one connection to each Citus worker, and reading the keys would open several.
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true) FROM distid_state.citus_tables() WHERE rel = tbl;
    -- Two migrations of one table would wait for each other if either kept a weak lock from the first look. So that
    -- is rolled back, and rows are read only under the real locks. If the look under those needs others, start again.
    LOOP
        BEGIN
            IF held IS NOT NULL THEN
                PERFORM distid_state.take_locks(held);
            END IF;
            migration := distid_state.migration_of(tbl, col, held IS NOT NULL, shard_id, keep_sequence);
            PERFORM distid_state.refuse(format('cannot migrate %s.%I to snowflake IDs', tbl, (migration.key).col), migration.blockers);
            EXIT WHEN migration.locked = held;
            FOR warning IN
                SELECT * FROM distid_state.migration_warnings(migration.key, keep_sequence)
                WHERE held IS NULL AND migration.actions <> '{}' AND current_setting('client_min_messages') <> 'error'
            LOOP
                RAISE WARNING USING MESSAGE = warning.problem, HINT = warning.remedy;
            END LOOP;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
        END;
        EXIT WHEN migration.actions = '{}';
        PERFORM distid_state.require_read_committed('snowflake_migrate');
        -- Only a draw proves that the new default works: worker ID, layout, clock and lease.
        PERFORM CASE WHEN shard_id IS NULL THEN @extschema@.snowflake_next() ELSE @extschema@.snowflake_next(shard_id) END;
        held := migration.locked;
    END LOOP;
    IF migration.actions = '{}' THEN
        RAISE NOTICE '% already takes snowflakes', format('%s.%I', tbl, (migration.key).col);
    END IF;
    RETURN migration.actions;
END
$$;
COMMENT ON FUNCTION distid_state.migration_prepare IS 'Internal: takes a migration''s locks and returns its actions, or refuses';

-- The statements run under the caller's search_path, as they would by hand: event triggers, and the
-- functions of checks and indexes, may rely on it. So this sets none, and every name in it is qualified.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_migrate(
    tbl regclass, col name, shard_id bigint DEFAULT NULL, keep_sequence boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.perform(distid_state.migration_prepare(tbl, col, shard_id, keep_sequence), pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migrate(regclass, name, bigint, boolean) IS
    'Makes snowflakes a column''s default, widens it and its references, and keeps or drops its sequence';
