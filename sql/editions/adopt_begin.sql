-- The update from the portable edition: this file, locks.sql, adopt_aside.sql, the whole install script,
-- and adopt_end.sql.
--
-- The database's owner wrote every object of that edition and may have changed any, so none is run or
-- trusted. Its schemas are put aside, and the install script makes new ones. Only the public functions
-- stay, since defaults and indexes name them by OID, and the script replaces each one's definition.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'adopting the portable edition needs READ COMMITTED',
            DETAIL = 'An older snapshot would hide changes to its objects.',
            HINT = 'Start the transaction with BEGIN ISOLATION LEVEL READ COMMITTED.';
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

    SET LOCAL distid_script.changes_hands = on;
END
$$;
