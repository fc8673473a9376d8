-- snowflake_migration_plan_all, and the record of what it found.

CREATE OR REPLACE FUNCTION distid_state.remembered_migration(OUT moved text [], OUT skipped text [])
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT moved, skipped FROM jsonb_to_record(coalesce((
        SELECT substr(prosrc, 4) FROM pg_proc WHERE (proname, pronamespace, pronargs) = ('whole_migration', 'distid_tags'::regnamespace, 1)
    ), '{}')::jsonb) AS lists (moved text[], skipped text[])
$$;
COMMENT ON FUNCTION distid_state.remembered_migration IS
    'Internal: the keys that whole migrations have found, and the tables and columns that they skipped; NULL before the first';

CREATE OR REPLACE FUNCTION distid_state.remember_migration(keys text [], skip text []) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.require_admin();
    SELECT distid_state.write_record('distid_tags.whole_migration(boolean)', 'void', '-- '::text || jsonb_build_object(
        'moved', ARRAY(SELECT DISTINCT unnest(moved || keys) ORDER BY 1),
        'skipped', ARRAY(SELECT unnest(skipped || skip) EXCEPT SELECT unnest(keys) ORDER BY 1)))
    FROM distid_state.remembered_migration()
$$;
COMMENT ON FUNCTION distid_state.remember_migration IS 'Admin: has distid_check() watch for keys and references that a whole migration lacks';

CREATE OR REPLACE FUNCTION distid_state.skip_labels(skipped distid_state.key_column []) RETURNS text []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT unnest(CASE WHEN count(*) = (SELECT count(*) FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped)
                           THEN ARRAY[rel::text] ELSE array_agg(label) END)
        FROM unnest(skipped) WHERE is_root GROUP BY rel ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.skip_labels IS 'Internal: the names of some columns, or that of their table if they are all of it';

CREATE OR REPLACE FUNCTION distid_state.entangled_keys(keys distid_state.key_column []) RETURNS SETOF distid_state.key_column
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH words AS MATERIALIZED (
        SELECT DISTINCT lower(found[1]) AS word, source ~* 'pg_get_serial_sequence' AS may_ask
        FROM distid_state.late_bound_code(), regexp_matches(source, '[[:alnum:]_]+', 'g') found
    )
    SELECT DISTINCT own FROM unnest(keys) own LEFT JOIN distid_state.column_sequences(rel, att) ON true
    LEFT JOIN pg_class class ON class.oid = seq
    WHERE seq IS NULL
       OR (SELECT count(*) FROM pg_depend WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, seq, 'n')) > (identity_of IS NULL)::int
       OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = ('pg_class'::regclass, seq) AND deptype IN ('i', 'e') AND refobjid <> rel)
       OR lower(substring(relname FROM '[[:alnum:]_]+')) IN (SELECT word FROM words)
       OR (SELECT lower(substring(relname FROM '[[:alnum:]_]+')) FROM pg_class WHERE oid = rel) IN (SELECT word FROM words WHERE may_ask)
$$;
COMMENT ON FUNCTION distid_state.entangled_keys IS
    'Internal: the keys whose sequences other code may use; it spares sequence_findings reading all code for each of the rest';

CREATE OR REPLACE FUNCTION distid_state.whole_findings(keys distid_state.key_column [], skipped distid_state.key_column [])
RETURNS SETOF distid_state.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    whole pg_catalog.record := distid_state.database_survey(keys, '{}', skipped);
    key distid_state.survey := whole.key;
    narrow pg_catalog.text[] := ARRAY(SELECT label FROM unnest(key.columns) WHERE is_root AND is_narrow ORDER BY label);
BEGIN
    RETURN QUERY
        SELECT '55000', format('These columns are keys or hold one, and are narrow: %s%s.', array_to_string(narrow[:20], ', '),
                               ' and ' || nullif(greatest(cardinality(narrow) - 20, 0), 0) || ' more'),
               'Run the statements of key_widening_plan_all() first, or name them in skip.' WHERE narrow <> '{}'
        UNION ALL
        SELECT '55000', format('Column %s is skipped and narrow, but has a foreign key to a key that is not skipped.', label),
               'Widen it, or skip that key too.' FROM unnest(whole.left_out) label;
    IF FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT '55000', format('Column %s is left out, but shares sequence %s with a key that is not.', label, seq),
               'Give it a sequence of its own, skip all that use this one, or move them all with snowflake_migrate.'
        FROM unnest(skipped), distid_state.column_sequences(rel, att) WHERE is_root AND seq = ANY (key.sequences)
        UNION ALL
        SELECT '42501', format('The change alters %s, which belongs to role %s.', rel, owner),
               format('Run it as a role that is also a member of %s, or name the table in skip.', owner)
        FROM unnest(key.columns), distid_state.owner_of(rel) owner WHERE is_key AND NOT pg_has_role(owner, 'USAGE')
        UNION ALL
        SELECT blocker.* FROM unnest(keys), distid_state.schema_blockers(rel, current_user) blocker
        UNION ALL
        SELECT * FROM distid_state.sequence_rights_blockers(key.sequences, true)
        UNION ALL
        SELECT * FROM distid_state.citus_blockers(key, 'migrate');
    IF FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM distid_state.insert_blockers(key, read_rows => true);
    RETURN QUERY SELECT * FROM distid_state.option_findings(key, keep_sequence => true) UNION
        SELECT finding.* FROM distid_state.entangled_keys(keys), distid_state.sequence_findings(distid_state.survey_of(rel, att)) finding ORDER BY problem;
    -- What the warnings say of sequences and their sharers takes a survey of one key, and is said above.
    key.sequences := '{}';
    RETURN QUERY SELECT NULL, * FROM distid_state.migration_warnings(key);
END
$$;
COMMENT ON FUNCTION distid_state.whole_findings IS 'Internal: what stops the migration of some keys, and with a NULL code what to know of it';

CREATE OR REPLACE FUNCTION distid_state.migration_all(skip text [], schemas name []) RETURNS TABLE (statement text, note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    skipped distid_state.key_column[] := distid_state.listed_columns('skip', skip, schemas);
    serials distid_state.key_column[] := ARRAY(SELECT own FROM distid_state.database_keys('{sequence}', skipped));
    keys distid_state.key_column[] := ARRAY(SELECT own FROM unnest(serials) own WHERE NOT distid_state.is_mere_number(own));
    numbers distid_state.key_column[] := ARRAY(SELECT own FROM unnest(serials) own EXCEPT SELECT own FROM unnest(keys) own);
    quiet pg_catalog.text[] := distid_state.skip_labels(skipped);
    is_admin boolean := has_function_privilege('distid_state.remember_migration(text[], text[])', 'EXECUTE');
    recording pg_catalog.text := CASE WHEN is_admin THEN format('distid_state.remember_migration(%L, %L)', ARRAY(SELECT label FROM unnest(keys)), quiet) END;
    findings distid_state.finding[];
BEGIN
    findings := ARRAY(SELECT finding FROM distid_state.whole_findings(keys, skipped || numbers) finding WHERE keys <> '{}');
    RETURN QUERY SELECT NULL, format('Blocked: %s %s', problem, remedy) FROM unnest(findings) WHERE code IS NOT NULL;
    IF NOT FOUND THEN
        RETURN QUERY SELECT NULL, format('Warning: %s %s', problem, remedy) FROM unnest(findings);
        RETURN QUERY SELECT NULL, format('Left out: %s is not in its table''s primary key, and nothing references it, so it keeps its small '
            'numbers. To move it too, call snowflake_migrate(%L, %L).', label, rel, att) FROM unnest(numbers) ORDER BY label;
        RETURN QUERY SELECT NULL, 'Warning: distid_check() will not watch for later serial keys and narrow references. '
            'For that, run the plan as a role that is also a member of the database''s owner.' WHERE keys <> '{}' AND NOT is_admin;
        -- Each call would repeat the plan's warnings.
        RETURN QUERY SELECT concat(
                format('SELECT %s.snowflake_migrate(%L, %L)', '@extschema@', rel, att), CASE ordinality WHEN 1 THEN ', ' || recording END,
                ' FROM pg_catalog.set_config(''client_min_messages'', ''error'', true)'),
            concat('A short lock; no rewrite. Existing rows keep their keys.', ' The old default was ' || old_default || '.')
        FROM unnest(keys) WITH ORDINALITY;
        IF NOT FOUND THEN
            RETURN QUERY SELECT 'SELECT ' || recording, 'Keeps distid_check() quiet about what skip names.'
            FROM distid_state.remembered_migration() earlier WHERE is_admin AND NOT earlier.skipped @> quiet;
        END IF;
        RETURN QUERY SELECT NULL, 'Nothing to do: every key takes snowflakes or a tag, or is left out.' WHERE NOT FOUND;
    END IF;
    RAISE SQLSTATE 'DI000';  -- Gives back all locks.
EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.migration_all IS 'Internal: snowflake_migration_plan_all, with the schemas of the caller''s search_path';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan_all(skip text [] DEFAULT '{}')
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql AS $$
    SELECT ordinality::pg_catalog.int4, statement, note FROM distid_state.migration_all(skip, pg_catalog.current_schemas(false)) WITH ORDINALITY
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan_all(text []) IS
    'A statement for each key that a sequence or identity feeds, which moves it to snowflakes; changes nothing';
