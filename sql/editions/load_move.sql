-- If the file names another schema than the last time, the functions move there. Defaults, indexes
-- and views follow them, since those hold OIDs.
DO $$
DECLARE
    present text := nullif(current_setting('distid_script.present_schema'), '');
    ours text[] := current_setting('distid_script.ours');
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER %s SET SCHEMA @extschema@', name)
        FROM (
            SELECT tableoid, oid, pronamespace, 'ROUTINE ' || oid::regprocedure::text FROM pg_proc
            UNION ALL
            SELECT tableoid, oid, relnamespace, 'VIEW ' || oid::regclass::text FROM pg_class
        ) o (catalog, oid, schema, name)
        WHERE (catalog, oid)::text = ANY (ours) AND schema <> '@extschema@'::regnamespace
    LOOP
        EXECUTE statement;
    END LOOP;
    IF quote_ident(present) <> '@extschema@' THEN
        SET LOCAL distid_script.has_moved = on;
        RAISE WARNING USING
            MESSAGE = format('distid moves from the schema %I to @extschema@', present),
            DETAIL = 'Defaults, indexes and views follow. Queries and function bodies that call it by name do not.',
            HINT = 'Put @extschema@ on their search_path, or before the names.';
    END IF;
END
$$;
