-- PostgreSQL moves only an extension that lies in one schema, and whose code does not name it. So this
-- does what ALTER EXTENSION SET SCHEMA would, and has the script run again, as the update from "moved".
CREATE OR REPLACE FUNCTION distid_state.move_extension(schema name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    extension pg_catalog.pg_extension := (SELECT e FROM pg_extension e WHERE extname = 'distid');
    target pg_catalog.oid;
    statement pg_catalog.text;
BEGIN
    IF coalesce(schema, '') IN ('', 'distid_state', 'distid_tags', 'distid_global_tags', 'distid_coordinator') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot put distid in the schema %L', schema),
            DETAIL = 'The name is empty or reserved.',
            HINT = 'Choose a name such as distid.';
    ELSIF to_regnamespace(quote_ident(schema)) IS NULL THEN
        EXECUTE format('CREATE SCHEMA %1$I; GRANT USAGE ON SCHEMA %1$I TO PUBLIC', schema);
        EXECUTE format('ALTER SCHEMA %I OWNER TO pg_database_owner', schema);
    END IF;
    target := quote_ident(schema)::regnamespace;
    FOR statement IN
        SELECT format('ALTER %s %s SET SCHEMA %I', o.type, o.identity, move_extension.schema)
        FROM distid_state.members(), pg_identify_object(classid, objid, 0) o
        WHERE o.schema = extension.extnamespace::regnamespace::text AND o.type IN ('function', 'procedure', 'view')
    LOOP
        EXECUTE statement;
    END LOOP;
    UPDATE pg_depend SET refobjid = target
    WHERE (classid, objid, refclassid, refobjid) = ('pg_extension'::regclass, extension.oid, 'pg_namespace'::regclass, extension.extnamespace);
    UPDATE pg_extension SET extnamespace = target, extversion = 'moved' WHERE oid = extension.oid;
    SET LOCAL distid_script.has_moved = on;
    EXECUTE format('ALTER EXTENSION distid UPDATE TO %L', extension.extversion);
    SET LOCAL distid_script.has_moved = off;
END
$$;
COMMENT ON FUNCTION distid_state.move_extension IS 'Superuser: moves the functions and views to a schema, which it creates if need be';
