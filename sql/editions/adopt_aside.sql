-- The portable edition's schemas are put aside, and its public functions join the extension.
DO $$
DECLARE
    schema name;
    routine text;
    grantee text;
    closed jsonb := '{}';
BEGIN
    -- The application is waiting by now.
    IF current_setting('lock_timeout') = '0' THEN
        SET LOCAL lock_timeout = '5s';
    END IF;
    PERFORM set_config('distid_script.unmonitored', ARRAY(
        SELECT oid::regclass::text FROM pg_class
        WHERE oid IN (SELECT to_regclass(name) FROM unnest(@public_views@) name) AND NOT has_table_privilege('pg_monitor', oid, 'SELECT')
        UNION ALL
        SELECT oid::regprocedure::text FROM pg_proc
        WHERE obj_description(oid, 'pg_proc') LIKE 'Monitoring:%' AND NOT has_function_privilege('pg_monitor', oid, 'EXECUTE')
            AND pronamespace IN ('@extschema@'::regnamespace, 'distid_state'::regnamespace)
    )::text, true);
    DROP VIEW IF EXISTS @extschema@.snowflake_status, @extschema@.segment_status;
    FOREACH schema IN ARRAY '{distid_state, distid_tags, distid_global_tags, distid_coordinator}'::name[] LOOP
        EXECUTE format('ALTER SCHEMA %I RENAME TO %I', schema, schema || '_portable');
    END LOOP;

    FOREACH routine IN ARRAY @public_routines@ LOOP
        CONTINUE WHEN starts_with(routine, '@extschema@.distid_configure(');  -- The extension has none.
        IF to_regprocedure(routine) IS NULL THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'the portable edition is of another version, or incomplete',
                DETAIL = format('It lacks %s.', routine),
                HINT = 'Have the database''s owner run distid-portable.sql of version @version@ first.';
        END IF;
        IF NOT has_function_privilege('public', routine, 'EXECUTE') THEN
            closed := closed || jsonb_build_object(routine, ARRAY(
                SELECT DISTINCT a.grantee FROM pg_proc p, aclexplode(nullif(p.proacl, '{}')) a
                WHERE p.oid = routine::regprocedure));
        END IF;
        EXECUTE format('ALTER ROUTINE %s OWNER TO CURRENT_USER', routine);
        FOR grantee IN
            SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM pg_proc p, aclexplode(p.proacl) a
            WHERE p.oid = routine::regprocedure AND a.grantee <> p.proowner
        LOOP
            EXECUTE format('REVOKE ALL ON ROUTINE %s FROM %s CASCADE', routine, grantee);
        END LOOP;
        EXECUTE format('ALTER EXTENSION distid ADD ROUTINE %s', routine);
    END LOOP;
    PERFORM set_config('distid_script.closed_routines', closed::text, true);
END
$$;
