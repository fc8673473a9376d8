-- The update from the portable edition: this file, the whole install script, and adopt_end.sql.
--
-- The database's owner wrote every object of that edition and may have changed any, so none is run or
-- trusted. Its schemas are put aside, and the install script makes new ones. Only the public functions
-- stay, since defaults and indexes name them by OID, and the script replaces each one's definition.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
DECLARE
    schema name;
    routine text;
    grantee text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'adopting the portable edition needs READ COMMITTED',
            DETAIL = 'An older snapshot would hide changes to its objects.',
            HINT = 'Start the transaction with BEGIN ISOLATION LEVEL READ COMMITTED.';
    ELSIF current_setting('lock_timeout') = '0' THEN
        SET LOCAL lock_timeout = '5s';
    END IF;

    -- If the schema were renamed from here on, a function could change its owner and keep its body.
    PERFORM FROM pg_namespace n JOIN pg_extension e ON e.extnamespace = n.oid
    WHERE e.extname = 'distid' AND quote_ident(n.nspname) = '@extschema@' FOR UPDATE OF n;
    IF NOT FOUND THEN
        RAISE object_in_use USING
            MESSAGE = 'the schema of distid is being renamed',
            DETAIL = 'Its name was @extschema@.',
            HINT = 'Try again.';
    END IF;

    -- Waits for the transactions that have drawn snowflakes, and holds off new ones.
    ALTER SEQUENCE distid_state.mark OWNER TO CURRENT_USER;
    DROP VIEW IF EXISTS @extschema@.snowflake_status, @extschema@.segment_status;
    FOREACH schema IN ARRAY '{distid_state, distid_tags, distid_global_tags, distid_coordinator}'::name[] LOOP
        EXECUTE format('ALTER SCHEMA %I RENAME TO %I', schema, schema || '_portable');
    END LOOP;

    FOREACH routine IN ARRAY @public_routines@ LOOP
        IF to_regprocedure(routine) IS NULL THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'the portable edition is of another version, or incomplete',
                DETAIL = format('It lacks %s.', routine),
                HINT = 'Have the database''s owner run distid-portable.sql of version @version@ first.';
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
END
$$;
