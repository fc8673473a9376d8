-- Moving a key to snowflakes: the plan, and running it. All of it has the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.migration_actions(key distid_state.survey, change distid_state.change)
RETURNS distid_state.action []
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sequences AS (SELECT * FROM distid_state.column_sequences(key.tbl, key.col)),
    actions (phase, place, actor, statement, note) AS (
        SELECT 1, ordinality, actor, statement, note
        FROM unnest(distid_state.change_actions(change, distid_state.copying(change, has_rows => true))) WITH ORDINALITY
        UNION ALL
        SELECT 2, 0, NULL, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', identity_of, key.col),
               format('ACCESS EXCLUSIVE lock; no rewrite. Drops sequence %s, so that code which still calls it fails.', seq)
        FROM sequences WHERE identity_of IS NOT NULL
        UNION ALL
        -- One statement serves the whole hierarchy, unless it would overwrite a shard's own default.
        SELECT 3, 0, NULL, format('ALTER TABLE %s%s ALTER COLUMN %I SET DEFAULT %s',
                                  CASE WHEN some_done THEN 'ONLY ' END, rel, att, '@extschema@.snowflake_next()'),
               concat('ACCESS EXCLUSIVE lock; no rewrite. Existing rows keep their keys.', ' The old default was ' || old_default || '.')
        FROM (SELECT *, bool_or(is_done) OVER () AS some_done FROM unnest(key.columns) WHERE is_key) family
        WHERE NOT is_done AND (some_done OR rel = key.tbl)
        UNION ALL
        SELECT 4, 0, NULL, format('DROP SEQUENCE %s', seq), 'ACCESS EXCLUSIVE lock on the sequence; no rewrite. Code that still calls it fails.'
        FROM sequences WHERE identity_of IS NULL
        UNION ALL
        SELECT 5, 0, * FROM distid_state.analyzing(change)
    )
    SELECT ARRAY(SELECT (actor, statement, note)::distid_state.action FROM actions ORDER BY phase, place, statement)
$$;
COMMENT ON FUNCTION distid_state.migration_actions IS 'Internal: what moves a key to snowflakes, once its locks are held';

CREATE OR REPLACE FUNCTION distid_state.migration_of(
    tbl regclass, col name, read_rows boolean,
    OUT key distid_state.survey, OUT blockers distid_state.finding [], OUT locked regclass [], OUT actions distid_state.action [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    change distid_state.change;
BEGIN
    key := distid_state.survey_of(tbl, col);
    blockers := ARRAY(SELECT finding FROM distid_state.key_blockers(key) finding ORDER BY problem);
    actions := '{}';
    IF blockers <> '{}' OR key.sequences = '{}' AND NOT EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow OR is_key AND NOT is_done) THEN
        RETURN;
    END IF;
    change := distid_state.change_of(key.columns, is_online => false, copies_all => false);
    locked := change.locked;
    blockers := ARRAY(SELECT distid_state.citus_blockers(key, 'migrate')) || ARRAY(
        SELECT ('55000', format('Column %s is being widened online.', label),
                'Run the rest of key_widening_plan first, or call key_widening_cancel.')::distid_state.finding
        FROM unnest(key.columns) JOIN pg_trigger ON (tgrelid, tgname) = (rel, 'distid_widening') WHERE is_narrow
    ) || distid_state.change_blockers(change) || ARRAY(
        SELECT ('42501', format('The change drops %s, which belongs to role %s.', seq, owner),
                format('Run it as a role that is also a member of %s.', owner))::distid_state.finding
        FROM unnest(key.sequences) seq, distid_state.owner_of(seq) owner WHERE NOT pg_has_role(owner, 'USAGE')
    ) || ARRAY(SELECT distid_state.insert_blockers(key, read_rows));
    IF blockers = '{}' THEN
        actions := distid_state.migration_actions(key, change);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_of IS 'Internal: what stops a migration, or else its locks and actions; none once it is done';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan(tbl regclass, col name) RETURNS
    TABLE (step int, statement text, note text)
LANGUAGE sql ROWS 10 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    SELECT row_number() OVER (ORDER BY phase, place)::int, statement, note
    FROM distid_state.migration_of(tbl, col, read_rows => true), LATERAL (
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
        SELECT 3, ordinality, NULL, format('Warning: %s %s', problem, remedy) FROM distid_state.migration_warnings(key) WITH ORDINALITY
    ) steps (phase, place, statement, note)
    ORDER BY 1
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan(regclass, name) IS
    'The statements that snowflake_migrate would run, or what blocks them; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.migration_prepare(tbl regclass, col name) RETURNS distid_state.action []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    migration record;
    held regclass[];
    warning record;
BEGIN
    -- Two migrations of one table would wait for each other if either kept a weak lock from the first look. So that
    -- is rolled back, and rows are read only under the real locks. If the look under those needs others, start again.
    LOOP
        BEGIN
            IF held IS NOT NULL THEN
                PERFORM distid_state.take_locks(held);
            END IF;
            migration := distid_state.migration_of(tbl, col, read_rows => held IS NOT NULL);
            PERFORM distid_state.refuse(format('cannot migrate %s.%I to snowflake IDs', tbl, (migration.key).col), migration.blockers);
            EXIT WHEN migration.locked = held;
            FOR warning IN SELECT * FROM distid_state.migration_warnings(migration.key) WHERE held IS NULL AND migration.actions <> '{}' LOOP
                RAISE WARNING USING MESSAGE = warning.problem, HINT = warning.remedy;
            END LOOP;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
        END;
        EXIT WHEN migration.actions = '{}';
        PERFORM distid_state.require_read_committed('snowflake_migrate');
        -- Only a draw proves that the new default works: worker ID, layout, clock and lease.
        PERFORM @extschema@.snowflake_next();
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
CREATE OR REPLACE FUNCTION @extschema@.snowflake_migrate(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.perform(distid_state.migration_prepare(tbl, col), pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migrate(regclass, name) IS
    'Makes snowflake_next() a column''s default, widens it and its references, and drops its sequence';
