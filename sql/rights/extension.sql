-- What belongs to the extension, and which of that a dump carries.

DO $$
DECLARE
    name text;
BEGIN
    FOR name IN
        SELECT 'distid_state.' || unnest('{mark, layout_epoch, layout_bits, old_keys, earlier_layouts}'::text[])
        UNION ALL
        SELECT distid_state.earlier_sequence(place, part) FROM generate_series(1, 4) place, generate_series(1, 4) part
    LOOP
        PERFORM pg_extension_config_dump(name, '');
    END LOOP;
END
$$;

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
