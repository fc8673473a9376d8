-- distid @version@, the portable edition. MIT licence. It is generated from the folder sql.
--
-- Run this file as the owner of the database, and then give the database its worker ID and layout:
--
--     psql --set ON_ERROR_STOP=1 --file distid-portable.sql
--     psql --command "SELECT distid_configure(1, 'js53')"
--
-- It is one statement. Running it again, or a later version of it, updates the functions and keeps all state.
DO $distid$
DECLARE
    -- The schema for the functions, such as 'distid'. Empty means where they are, or else public.
    distid_schema pg_catalog.text := '';

    script pg_catalog.text := $distid_script$
@script@
$distid_script$;
    -- As an extension's script, in pg_tle, this file has had its placeholders replaced already.
    placeholder pg_catalog.text := pg_catalog.concat('@ext', 'schema@');
    in_extension boolean := placeholder OPERATOR(pg_catalog.<>) '@extschema@';
    own_path pg_catalog.text := pg_catalog.current_setting('search_path');
    own_role pg_catalog.text := pg_catalog.current_setting('role');
    own_checks pg_catalog.text := pg_catalog.current_setting('check_function_bodies');
    own_messages pg_catalog.text := pg_catalog.current_setting('client_min_messages');
    present pg_catalog.text;
    detail pg_catalog.text;
    hint pg_catalog.text;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    SET LOCAL check_function_bodies = off;
    SET LOCAL client_min_messages = warning;

    SELECT own.nspname INTO present
    FROM pg_namespace state JOIN pg_proc ON proowner = state.nspowner JOIN pg_namespace own ON own.oid = pronamespace
    WHERE state.nspname = 'distid_state' AND proname = 'distid_configure' AND prosrc ~ 'distid_state[.]store_settings';
    distid_schema := coalesce(nullif(btrim(
        CASE WHEN in_extension THEN '@extschema@' ELSE distid_schema END, ' "'), ''), present, 'public');
    IF distid_schema COLLATE "C" !~ '^(?!pg_|distid_(state|tags|global_tags|coordinator)$)[a-z_][a-z0-9_]{0,62}$' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot put distid in the schema "%s"', left(distid_schema, 96)),
            DETAIL = 'The name is reserved, or has other characters than lower-case letters, digits and underscores.',
            HINT = 'Choose a name such as distid.';
    END IF;
    PERFORM set_config('distid_script.present_schema', coalesce(present, ''), true),
        set_config('distid_script.in_extension', in_extension::text, true);

    EXECUTE replace(script, placeholder, quote_ident(distid_schema));

    -- The caller's transaction may go on.
    PERFORM set_config('role', own_role, true), set_config('check_function_bodies', own_checks, true),
        set_config('client_min_messages', own_messages, true), set_config('search_path', own_path, true);
-- The error's context would be the whole script.
EXCEPTION WHEN OTHERS OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RAISE USING
        ERRCODE = SQLSTATE,
        MESSAGE = SQLERRM,
        DETAIL = CASE WHEN detail OPERATOR(pg_catalog.<>) '' THEN detail ELSE 'The file has changed nothing.' END,
        HINT = CASE WHEN hint OPERATOR(pg_catalog.<>) '' THEN hint ELSE 'Remove the cause, and run it again.' END;
END
$distid$;
