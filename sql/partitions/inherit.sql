-- What a partition must take from its table, and PostgreSQL does not pass on.
--
-- A query that names a partition meets only the partition's own grants and row security. So the
-- partition loses each privilege that its table lacks, and gets row security with one policy,
-- which shows a row if the table does. Copies of the table's policies would go stale.

CREATE OR REPLACE FUNCTION distid_state.partitions_inheritance(tbl regclass, parts regclass[])
RETURNS TABLE (part regclass, statement text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH above AS MATERIALIZED (SELECT c.* FROM pg_partition_ancestors(tbl) JOIN pg_class c ON c.oid = relid),
    below AS MATERIALIZED (SELECT c.* FROM unnest(parts) part JOIN pg_class c ON c.oid = part),
    rights AS MATERIALIZED (
        SELECT grantee, privilege_type,
               bool_and(has_table_privilege(grantee, above.oid, privilege_type)) AS may_use,
               bool_and(has_table_privilege(grantee, above.oid, privilege_type || ' WITH GRANT OPTION')) AS may_grant
        FROM (SELECT DISTINCT grantee, privilege_type FROM below, aclexplode(relacl) WHERE grantee <> relowner) given, above
        GROUP BY 1, 2
    )
    SELECT below.oid::regclass, format('REVOKE %s%s ON %s FROM %s CASCADE',
               CASE WHEN may_use THEN 'GRANT OPTION FOR ' END, string_agg(privilege_type, ', '),
               below.oid::regclass, distid_state.role_name(grantee))
    FROM below CROSS JOIN aclexplode(relacl) JOIN rights USING (grantee, privilege_type)
    WHERE grantor = relowner AND (NOT may_use OR is_grantable AND NOT may_grant)
    GROUP BY below.oid, grantee, may_use
    UNION ALL
    SELECT oid, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', oid::regclass) FROM below
    WHERE NOT relrowsecurity AND (SELECT bool_or(relrowsecurity) FROM above)
    UNION ALL
    -- Without it, pg_dump --enable-row-security would dump the partition as empty. Citus takes no such policy.
    SELECT below.oid, format(
        'CREATE POLICY distid_as_table ON %1$s FOR SELECT USING (EXISTS (SELECT FROM %2$s distid_table WHERE distid_table.%3$I OPERATOR(pg_catalog.=) %1$s.%3$I '
        'AND distid_table.tableoid OPERATOR(pg_catalog.=) %1$s.tableoid AND distid_table.ctid OPERATOR(pg_catalog.=) %1$s.ctid))',
        below.oid::regclass, secured, attname)
    FROM below, (SELECT oid::regclass FROM above WHERE relrowsecurity ORDER BY distid_state.tree_level(oid) LIMIT 1) top (secured),
         pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    WHERE partrelid = tbl AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = below.oid)
      AND tbl NOT IN (SELECT rel FROM distid_state.citus_tables())
    UNION ALL
    SELECT oid, format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', oid::regclass) FROM below
    WHERE NOT relforcerowsecurity AND (SELECT bool_or(relrowsecurity AND relforcerowsecurity) FROM above)
    UNION ALL
    SELECT below.oid, format('ALTER TABLE %s REPLICA IDENTITY %s', below.oid::regclass, identity)
    FROM below, above, LATERAL (
        SELECT 'FULL' WHERE above.relreplident = 'f'
        UNION ALL
        SELECT 'NOTHING' WHERE above.relreplident = 'n'
        UNION ALL
        SELECT format('USING INDEX %I', (SELECT relname FROM pg_class WHERE oid = own.indexrelid))
        FROM pg_index own JOIN pg_inherits ON inhrelid = own.indexrelid
        JOIN pg_index parent ON parent.indexrelid = inhparent
        WHERE above.relreplident = 'i' AND own.indrelid = below.oid AND parent.indisreplident
    ) wanted (identity)
    WHERE above.oid = tbl AND below.relreplident = 'd'
$$;
COMMENT ON FUNCTION distid_state.partitions_inheritance(regclass, regclass[]) IS
'Internal: the statements that give partitions the limits on access and the replica identity of their table';
