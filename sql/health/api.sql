-- What distid_check() finds where an HTTP API serves the database.

CREATE OR REPLACE FUNCTION distid_state.api_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    api pg_catalog.oid := distid_state.api_role();
    callers pg_catalog.oid[] := ARRAY(SELECT roleid FROM pg_auth_members WHERE member = api);
    is_portable boolean := NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'distid');
BEGIN
    IF api IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT 'error', 'schema @extschema@', 'An HTTP API serves distid''s functions, so anyone can decode public IDs and use up tags.',
        'Move them, once the code that calls them by name has the schema distid on its search_path. '
        || CASE WHEN is_portable THEN 'Name that schema at the top of distid-portable.sql, and run the file.'
            ELSE 'That takes a superuser. Run: SELECT distid_state.move_extension(''distid'');' END
    WHERE distid_state.api_serves('@extschema@'::regnamespace);

    RETURN QUERY
    SELECT 'error', c.oid::regclass::text, 'An HTTP API serves this counter, so its callers can set the numbers back.',
        format('Move it out of reach, and use its new name. Run: CREATE SCHEMA IF NOT EXISTS counters; '
            'GRANT USAGE ON SCHEMA counters TO PUBLIC; ALTER TABLE %s SET SCHEMA counters;', c.oid::regclass)
    FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
    WHERE conname = 'period_is_its_first_day' AND NOT relrowsecurity AND distid_state.api_serves(relnamespace)
        AND EXISTS (SELECT FROM unnest(callers) caller WHERE has_table_privilege(caller, c.oid, 'UPDATE, DELETE'));

    IF (SELECT layout = 'default' FROM @extschema@.snowflake_layout()) AND NOT distid_state.layout_is_chosen() THEN
        RETURN QUERY
        SELECT 'error', format('%s.%I', rel, att), 'An HTTP API serves these snowflakes as JSON numbers, which JavaScript rounds.',
            'If there are none yet, choose the layout js53. Otherwise have clients read them as text, and then choose the layout default. '
            || CASE WHEN is_portable THEN 'Pass it to distid_configure().' ELSE 'Set distid.layout, and restart.' END
        FROM distid_state.fed_columns() JOIN pg_class c ON c.oid = rel JOIN pg_attribute ON (attrelid, attname) = (rel, att)
        WHERE kind = 'snowflake' AND atttypid IN ('int8'::regtype, 'numeric'::regtype) AND distid_state.api_serves(relnamespace)
            AND EXISTS (SELECT FROM unnest(callers) caller WHERE has_column_privilege(caller, rel, attnum, 'SELECT'));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.api_findings IS 'Internal: the functions, counters and long IDs that an HTTP API serves';
