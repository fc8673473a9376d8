-- An HTTP API that serves a schema's tables and functions to anyone: PostgREST, as on Supabase and Neon.
-- It logs in as authenticator, and switches to the roles that were granted to that.

CREATE OR REPLACE FUNCTION distid_state.api_role() RETURNS oid
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid FROM pg_roles WHERE rolname = 'authenticator' AND has_database_privilege(oid, current_database(), 'CONNECT')
$$;
COMMENT ON FUNCTION distid_state.api_role IS 'Internal: the role of an HTTP API that reaches this database, or NULL';

-- A list in the API's own configuration file cannot be seen from here.
CREATE OR REPLACE FUNCTION distid_state.api_serves(schema oid) RETURNS boolean
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_namespace n, distid_state.api_role() api, string_to_table(coalesce((
            SELECT substr(setting, length('pgrst.db_schemas=') + 1)
            FROM pg_db_role_setting, unnest(setconfig) setting
            WHERE setrole = api AND starts_with(setting, 'pgrst.db_schemas=')
                AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
            ORDER BY setdatabase DESC LIMIT 1), 'public'), ',') listed
        WHERE n.oid = schema AND api IS NOT NULL AND btrim(listed, ' "') = nspname)
$$;
COMMENT ON FUNCTION distid_state.api_serves IS 'Internal: whether an HTTP API serves a schema';

-- An update goes through, and so does a restore, which turns row_security off. distid_check() reports those.
DO $$
BEGIN
    IF distid_state.api_serves('@extschema@'::regnamespace) AND (
        current_setting('distid_script.has_moved', true) = 'on'
        OR current_setting('row_security') = 'on'
            AND NOT EXISTS (SELECT FROM pg_proc WHERE (pronamespace, proname) = ('@extschema@'::regnamespace, 'snowflake_last'))
    ) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot put distid in the schema @extschema@, which an HTTP API serves',
            DETAIL = 'Through the role authenticator, anyone could decode public IDs and use up tags. '
                'The API is taken to serve that role''s pgrst.db_schemas, or else public.',
            HINT = CASE WHEN current_setting('distid_script.in_extension', true) = 'false'
                THEN 'Name another schema at the top of the file: distid_schema pg_catalog.text := ''distid'';'
                ELSE 'Run CREATE SCHEMA distid; GRANT USAGE ON SCHEMA distid TO PUBLIC; and add SCHEMA distid to CREATE EXTENSION.' END;
    END IF;
END
$$;
