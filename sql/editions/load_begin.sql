-- distid @version@, the portable edition, for the schema @extschema@. MIT licence.
--
-- Run this file in one transaction, as the owner of the database, and then give the database its worker ID:
--
--     psql --single-transaction --set ON_ERROR_STOP=1 --file distid-portable.sql
--     psql --command 'SELECT distid_configure(1)'
--
-- Running it again, or a later version of it, updates the functions and keeps all state.

-- The caller's transaction may go on after this file, so its last step puts these settings back.
DO $$
DECLARE
    setting pg_catalog.text[];
BEGIN
    FOREACH setting SLICE 1 IN ARRAY ARRAY[
        ['search_path', 'pg_catalog, pg_temp'], ['check_function_bodies', 'off'], ['client_min_messages', 'warning'],
        ['role', pg_catalog.current_setting('role')]
    ] LOOP
        PERFORM pg_catalog.set_config(
            'distid_portable.' OPERATOR(pg_catalog.||) setting[1], pg_catalog.current_setting(setting[1]), true);
        PERFORM pg_catalog.set_config(setting[1], setting[2], true);
    END LOOP;
END
$$;

DO $$
DECLARE
    installer regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'distid_state');
    ours oid[] := '{}';
    taken text;
    elsewhere regnamespace;
BEGIN
    IF coalesce(current_setting('distid_portable.check_function_bodies', true), '') = '' THEN
        RAISE no_active_sql_transaction USING
            MESSAGE = 'distid-portable.sql must run in one transaction',
            DETAIL = 'Each of its statements is being committed by itself.',
            HINT = 'Pass --single-transaction to psql, or put BEGIN before the file and COMMIT after it.';
    ELSIF current_setting('server_version_num')::int < 150000 THEN
        RAISE feature_not_supported USING
            MESSAGE = 'distid needs PostgreSQL 15 or later',
            DETAIL = format('This is PostgreSQL %s.', current_setting('server_version')),
            HINT = 'Upgrade the server first.';
    ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'distid') THEN
        RAISE duplicate_object USING
            MESSAGE = 'this database has the extension distid',
            DETAIL = 'The portable edition would replace its functions.',
            HINT = 'Keep the extension, and update it with ALTER EXTENSION distid UPDATE.';
    ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the portable edition does not support Citus',
            DETAIL = 'Citus would copy one worker ID to every node.',
            HINT = 'Install the extension, and set distid.worker_id = citus.';
    ELSIF pg_get_userbyid(installer) <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "distid_state" belongs to another role',
            DETAIL = format('Its owner, %s, could replace what this file runs.', installer),
            HINT = format('Run SET ROLE %s first.', installer);
    END IF;

    IF to_regprocedure('distid_state.members()') IS NOT NULL THEN
        ours := ARRAY(SELECT objid FROM distid_state.members());
    END IF;
    elsewhere := (SELECT pronamespace FROM pg_proc WHERE oid = ANY (ours) AND proname = 'distid_configure');
    IF elsewhere <> '@extschema@'::regnamespace THEN
        RAISE duplicate_object USING
            MESSAGE = format('this database has distid in the schema %s', elsewhere),
            DETAIL = 'This file is for the schema @extschema@.',
            HINT = format('Use the file that make portable SCHEMA=%s writes.', elsewhere);
    END IF;
    SELECT string_agg(name, ', ') INTO taken
    FROM (
        SELECT name, to_regprocedure(name)::oid FROM unnest(@public_routines@) name
        UNION ALL
        SELECT name, to_regclass(name)::oid FROM unnest(@public_views@) name
    ) wanted (name, oid)
    WHERE oid IS NOT NULL AND oid <> ALL (ours);
    IF taken IS NOT NULL THEN
        RAISE duplicate_function USING
            MESSAGE = 'this database has objects of its own with distid''s names',
            DETAIL = format('They are %s.', taken),
            HINT = 'Rename them, or put distid in another schema with make portable SCHEMA=name.';
    END IF;

    PERFORM set_config(
        'distid_script.changes_hands', CASE WHEN own.rolsuper AND NOT owner.rolsuper THEN 'on' ELSE 'off' END, true)
    FROM pg_roles own, pg_database d JOIN pg_roles owner ON owner.oid = d.datdba
    WHERE own.rolname = current_user AND d.datname = current_database();
END
$$;
