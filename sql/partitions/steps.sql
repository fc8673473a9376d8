-- The changes that snowflake_partitions makes, as the table's owner and under its lock.
-- They run under `path`, the caller's search_path, on which checks and event triggers may rely.

-- Each change holds some locks until the commit, in a table that all sessions share. That has room
-- for more than this, since background processes count too.
CREATE OR REPLACE FUNCTION distid_state.partitions_may_go_on(deadline timestamptz) RETURNS boolean
RETURN clock_timestamp() < deadline AND (SELECT count(*) FROM pg_locks WHERE NOT fastpath AND mode <> 'SIReadLock')
    < current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::bigint;
COMMENT ON FUNCTION distid_state.partitions_may_go_on(timestamptz) IS
'Internal: whether there is time, and room in the lock table, for changing one more partition';

-- The comment is how a later call knows the partition as its own, also after a restore.
CREATE OR REPLACE FUNCTION distid_state.partitions_date(part text, ends timestamptz, path text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.execute_under(format('COMMENT ON TABLE %s IS %L', part,
        'Kept by snowflake_partitions: IDs before ' || to_char(ends AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS+00')), path)
$$;
COMMENT ON FUNCTION distid_state.partitions_date IS 'Internal: records the moment before which all rows of a partition were made';

-- CREATE TABLE ... PARTITION OF would wait for every reader of the table. ATTACH waits for none.
CREATE OR REPLACE FUNCTION distid_state.partitions_create(
    tbl regclass, label text, ids int8range, ends timestamptz, path text
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part pg_catalog.text := distid_state.free_name(tbl, '', '_' || label, '_v', 2);
    parent pg_catalog.record;
    statement pg_catalog.text;
BEGIN
    SELECT quote_ident(amname) AS method, quote_ident(spcname) AS tablespace
    INTO parent
    FROM pg_class class
    LEFT JOIN pg_am am ON am.oid = relam
    LEFT JOIN pg_tablespace space ON space.oid = reltablespace
    WHERE class.oid = tbl;
    -- One command at a time, since Citus sends a command's whole text to its workers.
    PERFORM distid_state.execute_under(format(
        'CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
        'INCLUDING STORAGE INCLUDING COMPRESSION) %s %s',
        part, tbl, 'USING ' || parent.method, 'TABLESPACE ' || parent.tablespace), path);
    PERFORM distid_state.partitions_date(part, ends, path);
    PERFORM distid_state.execute_under(format(
        'ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s)', tbl, part, lower(ids), upper(ids)), path);
    FOR statement IN SELECT i.statement FROM distid_state.partitions_inheritance(tbl, ARRAY[part::regclass]) i LOOP
        PERFORM distid_state.execute_under(statement, path);
    END LOOP;
    RETURN part;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_create(regclass, text, int8range, timestamptz, text) IS
'Internal: adds one partition, and returns its name';

CREATE OR REPLACE FUNCTION distid_state.partitions_detach(tbl regclass, part regclass, path text) RETURNS boolean
-- DETACH looks for referring rows with the caller's rights, and would miss those that a policy hides.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    reason pg_catalog.text;
BEGIN
    -- Its owner would otherwise archive it as empty.
    PERFORM distid_state.execute_under(format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', part), path)
    FROM pg_class WHERE oid = part AND relforcerowsecurity;
    -- With no policy left, any other role would archive it as empty too. So those get an error.
    PERFORM distid_state.execute_under(statement, path) FROM unnest(ARRAY(
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', part, distid_state.role_name(grantee))
        FROM pg_class, aclexplode(relacl) WHERE oid = part AND relrowsecurity AND grantee <> relowner)) statement;
    PERFORM distid_state.execute_under(format('DROP POLICY distid_as_table ON %s', part), path)
    FROM pg_policy WHERE (polrelid, polname) = (part, 'distid_as_table');
    PERFORM distid_state.execute_under(format('ALTER TABLE %s DETACH PARTITION %s', tbl, part), path);
    -- With another comment, it stays if somebody attaches it again.
    PERFORM distid_state.execute_under(format(
        'COMMENT ON TABLE %s IS %L', part, format('Detached from %s by snowflake_partitions', tbl)), path);
    RETURN true;
EXCEPTION WHEN foreign_key_violation THEN
    GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
    RAISE WARNING foreign_key_violation USING
        MESSAGE = format('partition %s stays attached, because other rows refer to it', part),
        DETAIL = reason,
        HINT = 'Delete those rows. The next call then detaches it.';
    RETURN false;
WHEN insufficient_privilege THEN
    RAISE WARNING insufficient_privilege USING
        MESSAGE = format('partition %s stays attached, because role %I lacks a right', part, current_user),
        DETAIL = format('PostgreSQL says: %s.', SQLERRM),
        HINT = 'The table''s owner must see every row that may refer to the partition. Or detach it by hand.';
    RETURN false;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_detach(regclass, regclass, text) IS
'Internal: detaches one partition, unless a foreign key needs its rows';
