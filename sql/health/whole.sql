-- What has come since a whole database moved to snowflakes.

CREATE OR REPLACE FUNCTION distid_state.straggler_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET quote_all_identifiers = off AS $$
DECLARE
    earlier pg_catalog.record := distid_state.remembered_migration();
    serials distid_state.key_column[];
    moved distid_state.key_column[];
    quiet constant pg_catalog.text := 'Or run snowflake_migration_plan_all with it in skip. This lists the steps.';
BEGIN
    IF earlier.moved IS NULL THEN
        RETURN;
    END IF;
    SELECT array_agg(own) FILTER (WHERE kind = 'sequence'), coalesce(array_agg(own) FILTER (WHERE kind = 'snowflake'), '{}')
    INTO serials, moved FROM distid_state.database_keys('{sequence, snowflake}', '{}');
    serials := ARRAY(SELECT own FROM unnest(serials) own WHERE NOT ARRAY[label, rel::text] && earlier.skipped AND NOT distid_state.is_mere_number(own));
    -- The migration is halfway, or was taken back.
    IF EXISTS (SELECT label FROM unnest(serials) INTERSECT SELECT unnest(earlier.moved)) THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT 'warning', label, 'It takes its keys from a sequence, though the database has moved to snowflakes.',
        format('Move it too. %s Run: SELECT * FROM %s.snowflake_migration_plan(%L, %L);', quiet, '@extschema@', rel, att)
    FROM unnest(serials);
    RETURN QUERY SELECT 'warning', label, 'It is named or filled like a reference, but is too narrow for a snowflake.',
        format('Widen it. %s Run: SELECT * FROM %s.key_widening_plan_all(skip => %L);', quiet, '@extschema@', earlier.skipped)
    FROM distid_state.database_survey(moved, '{}', '{}'), unnest((key).columns)
    WHERE label = ANY (by_name) AND NOT ARRAY[label, rel::text] && earlier.skipped;
END
$$;
COMMENT ON FUNCTION distid_state.straggler_findings IS 'Internal: serial keys and narrow references in a database that has moved to snowflakes';
