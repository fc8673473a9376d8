-- Moving a key to snowflakes: the plan, and running it. All of it has the caller's rights.
-- reach.sql and dependants.sql find what a key touches; blockers.sql, inserts.sql and warnings.sql
-- judge it.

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
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    widened AS (
        SELECT rel, bool_or(is_key) AS has_key,
               string_agg(format('ALTER COLUMN %I TYPE bigint', att), ', ' ORDER BY num) AS changes,
               string_agg(quote_ident(att), ', ' ORDER BY num) AS names
        FROM reached WHERE is_narrow AND is_root GROUP BY rel
    ),
    sequences AS (SELECT * FROM distid_state.migration_sequences(tbl, col)),
    dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online => false)),
    locked (rels) AS MATERIALIZED (SELECT distid_state.migration_relations(tbl, col, online => false)),
    -- Forced row security would hide rows from the owner's check of a foreign key.
    forced AS (
        SELECT oid::regclass AS rel FROM locked, pg_class
        WHERE oid = ANY (rels) AND relforcerowsecurity AND pg_has_role(relowner, 'USAGE')
          AND EXISTS (TABLE widened)
    ),
    -- One statement serves the whole hierarchy, unless it would overwrite a shard's own default.
    defaults AS (
        SELECT rel, old_default, some_done FROM (
            SELECT *, bool_or(is_done) OVER () AS some_done FROM reached WHERE is_key
        ) family
        WHERE NOT is_done AND (some_done OR rel = tbl)
    ),
    changes (phase, place, statement, note) AS (
        SELECT 1, ARRAY[removal_place], removal,
               CASE kind WHEN 'table column'
                   THEN 'No further lock. The column is added again below, as the table''s last.'
                   ELSE 'No further lock; no rewrite. It is made again below.' END
        FROM dependants WHERE removal IS NOT NULL
        UNION ALL
        SELECT 2, NULL, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', identity_of, col),
               format('ACCESS EXCLUSIVE lock; no rewrite. Drops sequence %s, so that code which '
                      'still calls it fails.', seq)
        FROM sequences WHERE identity_of IS NOT NULL
        UNION ALL
        SELECT phase, NULL, format('ALTER TABLE %s %s ROW LEVEL SECURITY', rel, action),
               'No further lock; no rewrite. Foreign keys are checked against all rows.'
        FROM forced, (VALUES (2, 'NO FORCE'), (6, 'FORCE')) actions (phase, action)
        UNION ALL
        SELECT CASE WHEN has_key THEN 3 ELSE 4 END, NULL,
               distid_state.migration_rewriting(rel, format('ALTER TABLE %s %s', rel, changes), rels),
               format('ACCESS EXCLUSIVE lock, also on the other end of each foreign key, which is '
                      'checked again; rewrites the table and its indexes (%s).',
                      (SELECT pg_size_pretty(sum(pg_total_relation_size(member)))
                       FROM distid_state.migration_family(rel) member))
        FROM widened, locked
        UNION ALL
        SELECT 5, ARRAY[place, 0], distid_state.migration_creation(creator, label, creation),
               format('No further lock. Makes %s again.', label)
        FROM dependants WHERE creation IS NOT NULL
        UNION ALL
        SELECT 5, ARRAY[place, ordinality::int], statement, 'No further lock; no rewrite.'
        FROM dependants, distid_state.migration_properties(catalog, object, part)
            WITH ORDINALITY properties (statement)
        UNION ALL
        -- Before PostgreSQL 18, NOT NULL is no constraint, and so no dependant.
        SELECT 6, NULL, distid_state.migration_as_owner(
                   rel, format('ALTER TABLE %s ALTER COLUMN %I SET NOT NULL', rel, attname)),
               'No further lock; no rewrite, but reads the table.'
        FROM dependants JOIN pg_attribute ON (attrelid, attnum) = (object, part)
        WHERE kind = 'table column' AND attnotnull AND current_setting('server_version_num')::int < 180000
        UNION ALL
        SELECT 7, ARRAY[place], format('REFRESH MATERIALIZED VIEW %s', rel),
               'No further lock. Runs the view''s query, with its owner''s rights.'
        FROM dependants JOIN pg_class class ON class.oid = rel
        WHERE kind = 'materialized view' AND relispopulated
        UNION ALL
        SELECT 8, NULL, format('ALTER TABLE %s%s ALTER COLUMN %I SET DEFAULT %s',
                               CASE WHEN some_done THEN 'ONLY ' END, rel, col,
                               '@extschema@.snowflake_next()'),
               concat('ACCESS EXCLUSIVE lock; no rewrite. Existing rows keep their keys.',
                      ' The old default was ' || old_default || '.')
        FROM defaults
        UNION ALL
        SELECT 9, NULL, format('DROP SEQUENCE %s', seq),
               'ACCESS EXCLUSIVE lock on the sequence; no rewrite. Code that still calls it fails.'
        FROM sequences WHERE identity_of IS NULL
        UNION ALL
        SELECT 10, NULL, statement,
               'No further lock. Changes nothing, but makes open connections forget the old types.'
        FROM locked, distid_state.migration_recompilations(rels) statement WHERE EXISTS (TABLE widened)
        UNION ALL
        SELECT 11, NULL, CASE WHEN rel IN (SELECT stxrelid FROM pg_statistic_ext) THEN format('ANALYZE %s', rel)
                              ELSE format('ANALYZE %s (%s)', rel, names) END,
               'SHARE UPDATE EXCLUSIVE lock; no rewrite. Widening discards a column''s statistics.'
        FROM widened
    )
    SELECT statement, note FROM (
        SELECT 0, NULL::int[], format('SELECT distid_state.migration_lock(%L)', rels),
               'ACCESS EXCLUSIVE locks, all or none, in short tries; no rewrite. Reads and writes '
               'then wait until the transaction ends.'
        FROM locked WHERE EXISTS (SELECT FROM changes)
        UNION ALL
        TABLE changes
    ) steps (phase, place, statement, note)
    ORDER BY phase, place, statement
$$;
COMMENT ON FUNCTION distid_state.migration_statements IS
    'Internal: the statements that move a key to snowflakes, the locks first; none once it is moved';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan(tbl regclass, col name) RETURNS
    TABLE (step int, statement text, note text)
LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET quote_all_identifiers = off SET escape_string_warning = off AS $$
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
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan(regclass, name) IS
    'The statements that snowflake_migrate would run, or what blocks them; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.migration_check_isolation(caller text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('%s needs a READ COMMITTED transaction', caller),
            DETAIL = format('Under %s it cannot see what changes while it waits for its locks.',
                            upper(current_setting('transaction_isolation'))),
            HINT = 'Run SET default_transaction_isolation = ''read committed'' first.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_check_isolation IS
    'Internal: raises an error unless each statement sees the latest catalogs';

CREATE OR REPLACE FUNCTION distid_state.migration_checked_statements(tbl regclass, col name, read_rows boolean)
RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    finding record;
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    SELECT (array_agg(code))[1] AS code, string_agg(problem, E'\n') AS problems,
           string_agg(remedy, E'\n') AS remedies
    INTO finding
    FROM distid_state.migration_blockers(tbl, col, read_rows);
    IF finding.code IS NOT NULL THEN
        RAISE USING ERRCODE = finding.code,
            MESSAGE = format('cannot migrate %s.%I to snowflake IDs', tbl, col),
            DETAIL = finding.problems, HINT = finding.remedies;
    END IF;
    RETURN ARRAY(SELECT statement FROM distid_state.migration_statements(tbl, col));
END
$$;
COMMENT ON FUNCTION distid_state.migration_checked_statements IS
    'Internal: a migration''s statements, or an error that names all that blocks it';

CREATE OR REPLACE FUNCTION distid_state.migration_prepare(tbl regclass, col name) RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET quote_all_identifiers = off SET escape_string_warning = off AS $$
DECLARE
    statements text[];
    locking text;
    finding record;
BEGIN
    -- Two migrations of one table would wait for each other if either kept a weak lock from this
    -- first look. So the block is rolled back, and rows are read only under the real locks.
    BEGIN
        statements := distid_state.migration_checked_statements(tbl, col, read_rows => false);
        FOR finding IN SELECT * FROM distid_state.migration_warnings(tbl, col) WHERE statements <> '{}' LOOP
            RAISE WARNING USING MESSAGE = finding.problem, HINT = finding.remedy;
        END LOOP;
        RAISE SQLSTATE 'DI000';
    EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
    END;
    -- Whatever happened while we waited must be judged too. If it takes other locks, start again.
    WHILE statements <> '{}' LOOP
        PERFORM distid_state.migration_check_isolation('snowflake_migrate');
        -- Only a draw proves that the new default works: worker ID, layout, clock and lease.
        PERFORM @extschema@.snowflake_next();
        locking := statements[1];
        BEGIN
            EXECUTE locking;
            statements := distid_state.migration_checked_statements(tbl, col, read_rows => true);
            EXIT WHEN statements[1] = locking;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
        END;
    END LOOP;
    IF statements = '{}' THEN
        RAISE NOTICE '% already takes snowflakes', format('%s.%I', tbl, col);
    END IF;
    RETURN statements[2:];
END
$$;
COMMENT ON FUNCTION distid_state.migration_prepare IS
    'Internal: takes a migration''s locks and returns its other statements, or refuses';

-- The statements run under the caller's search_path, as they would by hand: event triggers, and the
-- functions of checks and indexes, may rely on it. So neither this nor its callers set one, and every
-- name in them is qualified.
CREATE OR REPLACE FUNCTION distid_state.migration_run(statements text []) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.migration_run IS
    'Internal: runs statements in order, with the caller''s rights and settings';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migrate(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.migration_run(distid_state.migration_prepare(tbl, col));
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migrate(regclass, name) IS
    'Makes snowflake_next() a column''s default, widens it and its references, and drops its sequence';
