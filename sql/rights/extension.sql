-- What belongs to the extension, and which of that a dump carries.

SELECT pg_extension_config_dump('distid_state.mark', '');
SELECT pg_extension_config_dump('distid_state.layout_epoch', '');
SELECT pg_extension_config_dump('distid_state.layout_bits', '');

-- The extension's owner can add an object of their own to it, and CREATE OR REPLACE leaves that
-- theirs. A function in C would then be theirs to alter. Those are found by their library too,
-- since a membership can be hidden from this transaction's snapshot, but a row that it wrote cannot.
DO $$
DECLARE
    planted record;
BEGIN
    SELECT pg_describe_object(o.classid, o.objid, 0) AS name, r.rolname INTO planted
    FROM (
        SELECT tableoid, oid, proowner, probin FROM pg_proc
        UNION ALL
        SELECT tableoid, oid, relowner, NULL FROM pg_class
        UNION ALL
        SELECT tableoid, oid, nspowner, NULL FROM pg_namespace
    ) o (classid, objid, owner, library)
    LEFT JOIN pg_roles r ON r.oid = o.owner
    WHERE r.rolsuper IS NOT TRUE
        AND (o.library = 'MODULE_PATHNAME' OR (o.classid, o.objid) IN (SELECT * FROM distid_state.members()));
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s is part of distid but does not belong to a superuser', planted.name),
            DETAIL = format('Its owner, "%s", could change what superusers run.', planted.rolname),
            HINT = 'Remove it with ALTER EXTENSION distid DROP and then drop it, or have a superuser take it over.';
    END IF;
END
$$;
