-- Making a valid constraint again without reading rows, for a swap that holds its locks only briefly.

CREATE OR REPLACE FUNCTION distid_state.validation_mark() RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT E'distid: to be validated by the last step of key_widening_plan\n'
$$;
COMMENT ON FUNCTION distid_state.validation_mark IS 'Internal: what goes before the comment of a constraint that was valid';

CREATE OR REPLACE FUNCTION distid_state.unchecked(dependant distid_state.dependant)
RETURNS TABLE (actor regrole, statement text, is_mark boolean)
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    con pg_catalog.record;
    making pg_catalog.text := format('SELECT distid_state.make_again(%L, %%L)', replace(dependant.label, '%', '%%'));
BEGIN
    SELECT conname, contype, convalidated, conparentid, relkind, relrowsecurity, rolsuper INTO con
    FROM pg_constraint own JOIN pg_class class ON class.oid = conrelid JOIN pg_roles role ON role.oid = relowner
    WHERE own.oid = dependant.object;
    IF NOT con.convalidated OR con.contype NOT IN ('f', 'c') THEN
        RETURN;
    ELSIF con.contype = 'c' OR con.relkind = 'r' AND con.conparentid = 0 OR current_setting('server_version_num')::int >= 180000 THEN
        RETURN QUERY VALUES
            (dependant.owner, format(making, dependant.creation || ' NOT VALID'), false),
            (dependant.owner, format('COMMENT ON %s IS %L', distid_state.object_name(dependant.catalog, dependant.object, 0),
                                     concat(distid_state.validation_mark(), obj_description(dependant.object, 'pg_constraint'))), true);
    -- Before PostgreSQL 18 a partitioned table takes only a valid foreign key, and a new partition must get it
    -- at once. It adopts the valid keys of its partitions. These held for the very same rows a moment ago.
    ELSIF con.relkind = 'r' AND con.rolsuper THEN
        RETURN QUERY VALUES
            (dependant.owner, format(making, dependant.creation || ' NOT VALID'), false),
            (dependant.owner, format(
                'WITH RECURSIVE keys (id) AS (SELECT oid FROM pg_constraint WHERE (conrelid, conname) = (%L::regclass, %L) '
                'UNION SELECT oid FROM keys JOIN pg_constraint ON conparentid = id) '
                'UPDATE pg_constraint SET convalidated = true WHERE oid IN (TABLE keys)', dependant.rel, con.conname), false);
    -- PostgreSQL checks only the rows that the owner may see. If they stay visible, it reads them: slow, but right.
    ELSIF con.relkind = 'r' THEN
        RETURN QUERY SELECT dependant.owner, part, false FROM unnest(ARRAY[
            CASE WHEN con.relrowsecurity THEN format('CREATE POLICY distid_widening ON %s AS RESTRICTIVE USING (false)', dependant.rel) END,
            format(making, format('SET LOCAL row_security = on; %s, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', dependant.creation)),
            format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY%s', dependant.rel,
                   CASE WHEN NOT con.relrowsecurity THEN ', DISABLE ROW LEVEL SECURITY' END),
            CASE WHEN con.relrowsecurity THEN format('DROP POLICY distid_widening ON %s', dependant.rel) END
        ]) part WHERE part IS NOT NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.unchecked IS
    'Internal: the actions that make a constraint again and read no rows; none if its plain definition does that';

CREATE OR REPLACE FUNCTION distid_state.validations() RETURNS SETOF distid_state.action
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT distid_state.owner_of(conrelid),
           format('ALTER TABLE %s VALIDATE CONSTRAINT %I; COMMENT ON %s IS %L', conrelid::regclass, conname,
                  distid_state.object_name(classoid, objoid, 0), nullif(substr(description, length(mark) + 1), '')), NULL
    FROM pg_constraint con JOIN pg_description ON (classoid, objoid) = (con.tableoid, con.oid), distid_state.validation_mark() mark
    WHERE starts_with(description, mark)
    ORDER BY distid_state.tree_level(conrelid) DESC, con.oid
$$;
COMMENT ON FUNCTION distid_state.validations IS 'Internal: the actions that validate the marked constraints';
