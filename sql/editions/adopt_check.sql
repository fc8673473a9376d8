-- CREATE EXTENSION distid VERSION 'portable'. It adopts nothing yet: the update that follows does all of
-- that in one transaction, so the database's owner never holds a part of the extension.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF to_regproc('@extschema@.distid_configure') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the portable edition of distid is not in this schema',
            DETAIL = 'There is no function @extschema@.distid_configure.',
            HINT = 'Name its schema with SCHEMA. For a new installation, leave out VERSION.';
    END IF;
END
$$;
