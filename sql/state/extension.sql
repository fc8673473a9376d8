-- Some tools, such as Rails with its schema.rb, create our schemas before the extension. Whoever owns
-- a schema can replace what is in it, so such a schema is dropped if it is empty, and never adopted.
DO $$
DECLARE
    premade name;
BEGIN
    FOR premade IN
        SELECT n.nspname FROM pg_namespace n
        WHERE n.nspname IN ('distid_state', 'distid_tags', 'distid_global_tags', 'distid_coordinator')
            AND NOT EXISTS (
                SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (n.tableoid, n.oid, 'e'))
        ORDER BY 1
    LOOP
        EXECUTE format('DROP SCHEMA %I RESTRICT', premade);
    END LOOP;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RAISE duplicate_schema USING
        MESSAGE = format('schema "%s" already exists and is not empty', premade),
        DETAIL = 'distid needs a schema of this name for itself.',
        HINT = 'Rename the schema. If it belongs to the portable edition, have a superuser run '
            'CREATE EXTENSION distid VERSION ''portable'' and then ALTER EXTENSION distid UPDATE.';
END
$$;
