-- What to know before a widening. What will fail comes first.

CREATE OR REPLACE FUNCTION distid_state.widening_estimate(units distid_state.change []) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A widened value adds 4 bytes and their padding to a row. WAL adds a header to each, and has indexes as whole pages.
    SELECT format('The copies need about %s of free disk at a time, and write about %s of WAL. Writes meanwhile add to both.',
                  pg_size_pretty(max(size + 8 * rows)::bigint), pg_size_pretty(sum(size + 40 * rows)::bigint))
    FROM unnest(units) unit, LATERAL (
        SELECT sum(pg_total_relation_size(oid)), sum(CASE WHEN reltuples > 0 THEN reltuples / greatest(relpages, 1) ELSE 100 END
                                                     * pg_relation_size(oid) / current_setting('block_size')::int)
        FROM pg_class WHERE oid IN (SELECT unnest(unit.copied) UNION SELECT rel FROM unnest(unit.columns))) sizes (size, rows)
$$;
COMMENT ON FUNCTION distid_state.widening_estimate IS 'Internal: the disk and the WAL that some changes take';

CREATE OR REPLACE FUNCTION distid_state.widening_warnings(key distid_state.survey, units distid_state.change [], max_lock interval)
RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH narrow AS (SELECT * FROM unnest(key.columns) WHERE is_narrow),
    sizes AS (
        SELECT (columns[1]).label, tops, cardinality(copied) AS tables, cardinality(dependants) AS parts, cardinality(locked) AS locks,
               (SELECT count(creation) FROM unnest(dependants)) AS remade
        FROM unnest(units)
    )
    SELECT warning FROM (
        SELECT DISTINCT 1, format('Publication %I has %s. Before the first statement, widen that column on each subscriber, and set binary = false there.',
                                  pubname, label)
        FROM pg_publication CROSS JOIN pg_get_publication_tables(pubname::text) published JOIN narrow ON rel = relid
        UNION ALL
        SELECT 1, format('Publication %I will send the copy of %s too. So that its subscribers do not stop, run this on each first, and drop '
                         'those empty tables afterwards: %s.', publication, top, (
                             SELECT string_agg(format('CREATE TABLE %s (LIKE %s%s)', qualified, rel, CASE
                                        WHEN NOT EXISTS (SELECT FROM distid_state.row_identity(top)) THEN ', distid_ctid tid' END), '; ')
                             FROM distid_state.tree(top) rel, distid_state.copy_name(top, rel)))
        FROM sizes, unnest(tops) top, distid_state.widening_shows(top) publication WHERE NOT distid_state.conceals()
        UNION ALL
        SELECT 2, 'A prepared statement that returns a widened column fails with "cached plan must not change result type" (0A000) '
                  'until the client prepares it again. Others keep their int parameters, so recycle connections before keys pass '
                  '2147483647. Clients must read the column as a 64-bit integer.'
        UNION ALL
        SELECT 2, format('Role %1$I may not see the lag of a standby, so max_lag_mb heeds only replication slots. '
                         'If there are standbys, have an administrator run GRANT pg_read_all_stats TO %1$I first.', current_user)
        WHERE NOT pg_has_role('pg_read_all_stats', 'USAGE')
        UNION ALL
        -- The cost of each statement under the lock, as the benchmark measures it.
        SELECT 3, format('The swap of %s has so much to make again that it may hold its locks for about %s ms, which is over max_lock.', label, cost)
        FROM sizes, LATERAL (SELECT 20 + 2 * tables + 2 * remade) stall (cost) WHERE cost * interval '1 ms' > max_lock
        UNION ALL
        SELECT 3, format('The swap of %s takes about %s locks, and may fail for want of room. Raise max_locks_per_transaction to %s first.',
                         label, needed, needed / sessions + 1)
        FROM sizes, LATERAL (SELECT locks + 3 * tables + 2 * parts, current_setting('max_connections')::int) counts (needed, sessions)
        WHERE needed > sessions * current_setting('max_locks_per_transaction')::int
        UNION ALL
        SELECT DISTINCT 3, format('The swap reads all of %s under its locks, to check its foreign key, since role %I has BYPASSRLS. '
                                  'To avoid that, give the table to a role that has not, until you are done.', rel, rolname)
        FROM unnest(units) unit, unnest(unit.dependants) JOIN pg_roles role ON role.oid = owner
        JOIN pg_constraint con ON (con.tableoid, con.oid, contype) = (catalog, object, 'f') JOIN pg_partitioned_table ON partrelid = rel
        WHERE rolbypassrls AND NOT rolsuper AND current_setting('server_version_num')::int < 180000
        UNION ALL
        SELECT DISTINCT 3, format('%s %s', problem, remedy) FROM distid_state.stored_references((
            NULL, true, NULL, ARRAY(SELECT unnest(copied) FROM unnest(units)), '{}', NULL))
        UNION ALL
        SELECT DISTINCT 3, format('Role %s gets SELECT on new tables, but not on the copies and logs. If it makes backups, give '
                                  'it pg_read_all_data first.', grantee::regrole)
        FROM pg_default_acl, aclexplode(defaclacl)
        WHERE (defaclobjtype, privilege_type) = ('r', 'SELECT') AND grantee NOT IN (0, defaclrole)
          AND defaclrole IN (SELECT distid_state.owner_of(rel) FROM narrow)
          AND NOT EXISTS (SELECT FROM aclexplode(defaclacl) other WHERE other.privilege_type = 'INSERT' AND other.grantee = aclexplode.grantee)
        UNION ALL
        SELECT 3, format('The default of %s, %s, stays narrow. Remove its cast afterwards.', label, old_default)
        FROM narrow WHERE is_key AND is_root AND old_default ~ '[)]::(integer|smallint)$'
        UNION ALL
        -- PostgreSQL adds such a cast by itself to a smallint, as in id % 8.
        SELECT DISTINCT 3, format('A cast of %I to %s stays in %s, and fails for larger keys. Remove it afterwards.', att, narrow_type, own.label)
        FROM unnest(units) unit, unnest(unit.dependants) own, unnest(unit.columns) col, unnest(ARRAY['integer', 'smallint']) narrow_type
        WHERE is_root AND kind NOT IN ('view', 'materialized view', 'rule', 'policy', 'function', 'procedure') AND strpos(CASE
            WHEN is_carried AND distid_state.calls_function(distid_state.parsed(catalog, object)) THEN (distid_state.definition(catalog, object, part)).creation
            ELSE creation END, format('%I)::%s', att, narrow_type)) > 0
        UNION ALL
        SELECT 2, 'These arrays become bigint[], which @>, && and = cannot compare with an int[]: ' || string_agg(label, ', ' ORDER BY label)
                  || '. Make your functions and the application write such values untyped, as ''{1,2}''.'
        FROM narrow WHERE is_root AND distid_state.wide_type(declared) = 'bigint[]' HAVING count(*) > 0
        UNION ALL
        SELECT ordinality - 1000000, format('%s %s', problem, remedy) FROM distid_state.narrow_uses(key) WITH ORDINALITY
    ) warnings (place, warning)
    ORDER BY place, warning
$$;
COMMENT ON FUNCTION distid_state.widening_warnings IS 'Internal: what the application and its operators must expect';
