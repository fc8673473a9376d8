-- Moving a key to snowflakes: the plan, and running it. All of it has the caller's rights.
-- migration_reach.sql finds what a key touches; migration_blockers.sql, migration_inserts.sql
-- and migration_warnings.sql judge it.

CREATE OR REPLACE FUNCTION distid_state.migration_check_arguments(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind "char" := (SELECT relkind FROM pg_class WHERE oid = tbl);
BEGIN
    IF tbl IS NULL OR col IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the table and the column to migrate must not be null',
            DETAIL = format('The table is %L and the column is %L.', tbl, col),
            HINT = 'Name both, as in (''orders'', ''id'').';
    ELSIF kind IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = 'the table to migrate does not exist',
            DETAIL = format('No relation has OID %s.', tbl),
            HINT = 'Give the table by name.';
    ELSIF kind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', tbl),
            DETAIL = format('It is a %s.', (pg_identify_object('pg_class'::regclass, tbl, 0)).type),
            HINT = 'Migrate the table that stores the rows.';
    ELSIF NOT EXISTS (
        SELECT FROM pg_attribute
        WHERE attrelid = tbl AND attname = col AND attnum > 0 AND NOT attisdropped
    ) THEN
        RAISE undefined_column USING
            MESSAGE = format('table %s has no column "%s"', tbl, col),
            DETAIL = format('Its columns are: %s.', (
                SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
                WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped)),
            HINT = 'Give the column''s name in its exact case, without double quotes.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_check_arguments IS
    'Internal: raises an error unless the arguments name a column of a table';

CREATE OR REPLACE FUNCTION distid_state.migration_statements(tbl regclass, col name) RETURNS
    TABLE (statement text, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    widened AS (
        SELECT rel, bool_or(is_key) AS has_key,
               string_agg(format('ALTER COLUMN %I TYPE bigint', att), ', ' ORDER BY num) AS changes,
               string_agg(quote_ident(att), ', ' ORDER BY num) AS names
        FROM reached WHERE is_narrow AND is_root GROUP BY rel
    ),
    sequences AS (SELECT * FROM distid_state.migration_sequences(tbl, col)),
    set_aside AS (SELECT * FROM distid_state.migration_keys_to_partitions(tbl, col)),
    -- One statement serves the whole hierarchy, unless it would overwrite a shard's own default.
    defaults AS (
        SELECT rel, old_default, some_done FROM (
            SELECT *, bool_or(is_done) OVER () AS some_done FROM reached WHERE is_key
        ) family
        WHERE NOT is_done AND (some_done OR rel = tbl)
    ),
    changes (phase, statement, note) AS (
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', identity_of, col),
               format('ACCESS EXCLUSIVE lock; no rewrite. Drops sequence %s, so that code which '
                      'still calls it fails.', seq)
        FROM sequences WHERE identity_of IS NOT NULL
        UNION ALL
        SELECT 1, format('ALTER TABLE %s DROP CONSTRAINT %I', rel, key_name),
               'ACCESS EXCLUSIVE lock; no rewrite. A foreign key to one partition is made again below.'
        FROM set_aside
        UNION ALL
        SELECT CASE WHEN has_key THEN 2 ELSE 3 END, format('ALTER TABLE %s %s', rel, changes),
               format('ACCESS EXCLUSIVE lock, also on the other end of each foreign key, which is '
                      'checked again; rewrites the table and its indexes (%s).',
                      (SELECT pg_size_pretty(sum(pg_total_relation_size(member)))
                       FROM distid_state.migration_family(rel) member))
        FROM widened
        UNION ALL
        SELECT 4, format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, key_name, definition),
               'SHARE ROW EXCLUSIVE lock on both tables; no rewrite, but reads them to check the key.'
        FROM set_aside
        UNION ALL
        SELECT 5, format('COMMENT ON CONSTRAINT %I ON %s IS %L', key_name, rel, remark),
               'No further lock; no rewrite.'
        FROM set_aside WHERE remark IS NOT NULL
        UNION ALL
        SELECT 6, format('ALTER TABLE %s%s ALTER COLUMN %I SET DEFAULT %s',
                         CASE WHEN some_done THEN 'ONLY ' END, rel, col,
                         '@extschema@.snowflake_next()'),
               concat('ACCESS EXCLUSIVE lock; no rewrite. Existing rows keep their keys.',
                      ' The old default was ' || old_default || '.')
        FROM defaults
        UNION ALL
        SELECT 7, format('DROP SEQUENCE %s', seq),
               'ACCESS EXCLUSIVE lock on the sequence; no rewrite. Code that still calls it fails.'
        FROM sequences WHERE identity_of IS NULL
        UNION ALL
        SELECT 8, format('ANALYZE %s (%s)', rel, names),
               'SHARE UPDATE EXCLUSIVE lock; no rewrite. Widening discards a column''s statistics.'
        FROM widened
    )
    SELECT statement, note FROM (
        SELECT 0, format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', concat_ws(', ', tbl, (
                   SELECT string_agg(rel::text, ', ' ORDER BY rel::text)
                   FROM widened WHERE rel <> tbl))),
               'ACCESS EXCLUSIVE lock; no rewrite. Reads and writes wait until the transaction ends.'
        WHERE EXISTS (SELECT FROM changes)
        UNION ALL
        TABLE changes
    ) steps (phase, statement, note)
    ORDER BY phase, statement
$$;
COMMENT ON FUNCTION distid_state.migration_statements IS
    'Internal: the statements that move a key to snowflakes, LOCK TABLE first; none once it is moved';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan(tbl regclass, col name) RETURNS
    TABLE (step int, statement text, note text)
LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    step := 0;
    FOR statement, note IN
        SELECT NULL, format('Blocked: %s %s', problem, remedy)
        FROM distid_state.migration_blockers(tbl, col, read_rows => true)
    LOOP
        step := step + 1;
        RETURN NEXT;
    END LOOP;
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    IF step = 0 THEN
        FOR statement, note IN SELECT * FROM distid_state.migration_statements(tbl, col) LOOP
            step := step + 1;
            RETURN NEXT;
        END LOOP;
    END IF;
    IF step = 0 THEN
        step := 1;
        note := format('Nothing to do: %s.%I already takes snowflakes.', tbl, col);
        RETURN NEXT;
    END IF;
    FOR statement, note IN
        SELECT NULL, format('Warning: %s %s', problem, remedy)
        FROM distid_state.migration_warnings(tbl, col)
    LOOP
        step := step + 1;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan IS
    'The statements that snowflake_migrate would run, or what blocks them; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.migration_prepare(tbl regclass, col name) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statements text[];
    lock_held text;
    finding record;
BEGIN
    -- Whatever happened while we waited for the locks must be judged too, so go round until the
    -- plan asks for no lock that we lack. Rows are read only under the lock: a weaker lock taken
    -- before it would deadlock two migrations of one table.
    LOOP
        PERFORM distid_state.migration_check_arguments(tbl, col);
        SELECT (array_agg(code))[1] AS code, string_agg(problem, E'\n') AS problems,
               string_agg(remedy, E'\n') AS remedies
        INTO finding
        FROM distid_state.migration_blockers(tbl, col, read_rows => lock_held IS NOT NULL);
        IF finding.code IS NOT NULL THEN
            RAISE USING ERRCODE = finding.code,
                MESSAGE = format('cannot migrate %s.%I to snowflake IDs', tbl, col),
                DETAIL = finding.problems, HINT = finding.remedies;
        END IF;

        statements := ARRAY(SELECT statement FROM distid_state.migration_statements(tbl, col));
        IF statements = '{}' THEN
            RAISE NOTICE '% already takes snowflakes', format('%s.%I', tbl, col);
            RETURN statements;
        END IF;
        EXIT WHEN statements[1] = lock_held;

        IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
            RAISE invalid_transaction_state USING
                MESSAGE = 'snowflake_migrate needs a READ COMMITTED transaction',
                DETAIL = format('Under %s it cannot see what changes while it waits for its locks.',
                                upper(current_setting('transaction_isolation'))),
                HINT = 'Run it after BEGIN ISOLATION LEVEL READ COMMITTED.';
        END IF;
        -- Only a draw proves that the new default works: worker ID, layout, clock and lease.
        PERFORM @extschema@.snowflake_next();
        lock_held := statements[1];
        EXECUTE lock_held;
    END LOOP;

    FOR finding IN SELECT * FROM distid_state.migration_warnings(tbl, col) LOOP
        RAISE WARNING USING MESSAGE = finding.problem, HINT = finding.remedy;
    END LOOP;
    RETURN statements[2:];
END
$$;
COMMENT ON FUNCTION distid_state.migration_prepare IS
    'Internal: takes a migration''s locks and returns its other statements, or refuses';

-- The statements run under the caller's search_path, as they would by hand: a rewrite calls the
-- functions in the table's constraints, and those may rely on it. Every name here is qualified.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_migrate(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY distid_state.migration_prepare(tbl, col) LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migrate IS
    'Makes snowflake_next() a column''s default, widens it and its references, and drops its sequence';
