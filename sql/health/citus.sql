-- What distid_check() finds in a Citus cluster.

CREATE OR REPLACE FUNCTION distid_state.citus_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH stored AS (
        SELECT lower(split_part(setting, '=', 1)) AS name, btrim(substring(setting FROM '=(.*)')) AS value,
               CASE WHEN setrole = 0 AND setdatabase <> 0 THEN format('DATABASE %I', datname)
                    ELSE concat('ROLE ', coalesce(nullif(setrole, 0)::regrole::text, 'ALL'),
                                ' IN DATABASE ' || quote_ident(datname)) END AS target
        FROM pg_db_role_setting LEFT JOIN pg_database ON oid = setdatabase, unnest(setconfig) setting
        WHERE setdatabase = 0 OR datname = current_database()
    )
    SELECT 'error', name,
           format('ALTER %s has set it to "%s". Citus sends that command to every node, and nodes that share '
                  'a worker ID make the same snowflakes.', target, value),
           CASE name WHEN 'distid.worker_id' THEN format('Run: ALTER %s SET distid.worker_id = citus;', target)
                ELSE format('Run: ALTER %s RESET %s;', target, name) END
    FROM stored
    WHERE name IN ('distid.worker_id', 'distid.shard_ids') AND value ~ '^[^[:alpha:]]*[0-9]'
      AND distid_state.citus_has_workers()
    UNION ALL
    SELECT 'warning', format('%s.%I', rel, att),
           format('It draws from tag %L, which is not global, and so does not reach Citus''s workers.', argument),
           'Make it a global tag, and call segment_distribute() on the Citus coordinator.'
    FROM distid_state.fed_columns() JOIN distid_state.citus_tables() USING (rel) JOIN pg_class ON oid = seq
    WHERE kind = 'tag' AND relnamespace = 'distid_tags'::regnamespace AND distid_state.citus_has_workers()
    UNION ALL
    SELECT CASE WHEN is_refused THEN 'error' ELSE 'warning' END, format('tag %L', relname),
           CASE WHEN is_refused THEN 'The tag is not global, so this Citus worker may not draw from it.'
                ELSE 'The tag is not global, so another Citus node may give the same numbers.' END,
           'Note its highest reserved_to in segment_status on any node, and drop it. Make a global tag that '
           'starts above that, and call segment_distribute() on the Citus coordinator.'
    FROM pg_class, regexp_like(current_setting('distid.worker_id', true), '^[[:space:]]*citus[[:space:]]*$', 'i') is_refused
    WHERE relnamespace = 'distid_tags'::regnamespace AND distid_state.citus_is_worker()
$$;
COMMENT ON FUNCTION distid_state.citus_findings IS 'Internal: the settings and tags that do not suit a Citus cluster';
