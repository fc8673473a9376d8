-- The status views, for pg_monitor.

CREATE FUNCTION distid_state.snowflake_status()
RETURNS TABLE (
    worker_id int, layout text, runs_out_at timestamptz, lead interval, reserved_until timestamptz,
    ids bigint, waits bigint, clock_refusals bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_status';
COMMENT ON FUNCTION distid_state.snowflake_status() IS 'The row of snowflake_status';
REVOKE ALL ON FUNCTION distid_state.snowflake_status() FROM PUBLIC;

CREATE VIEW @extschema@.snowflake_status AS SELECT * FROM distid_state.snowflake_status();
COMMENT ON VIEW @extschema@.snowflake_status IS
'The snowflakes of this database, with the counts of the whole server';

CREATE FUNCTION distid_state.snowflake_backends()
RETURNS TABLE (
    pid int, slot int, last_id bigint, ids bigint, waits bigint, clock_refusals bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_backends_wrapper';
COMMENT ON FUNCTION distid_state.snowflake_backends() IS 'The rows of snowflake_backends';
REVOKE ALL ON FUNCTION distid_state.snowflake_backends() FROM PUBLIC;

CREATE VIEW @extschema@.snowflake_backends AS SELECT * FROM distid_state.snowflake_backends();
COMMENT ON VIEW @extschema@.snowflake_backends IS 'Each live backend that has asked for a snowflake';

CREATE FUNCTION distid_state.tag_status(tag oid)
RETURNS TABLE (
    next_id bigint, reserved_to bigint, current_step bigint, refills bigint, waits bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'tag_status';
COMMENT ON FUNCTION distid_state.tag_status(oid) IS 'The live columns of segment_status';
REVOKE ALL ON FUNCTION distid_state.tag_status(oid) FROM PUBLIC;

CREATE VIEW @extschema@.segment_status AS
SELECT
    c.relname::text COLLATE "default" AS tag,
    n.nspname = 'distid_global_tags' AS global,
    s.seqstart AS start,
    s.seqcache AS step,
    s.seqincrement AS stride,
    nullif(s.seqmax, 9223372036854775807) AS max_id,
    obj_description(c.oid, 'pg_class') AS description,
    t.next_id,
    t.reserved_to,
    t.current_step,
    CASE
        WHEN t.next_id IS NULL AND t.current_step IS NOT NULL AND n.nspname = 'distid_tags' THEN 1
        ELSE greatest(coalesce(t.next_id - 1, t.reserved_to)::numeric + 1 - s.seqstart, 0)
            / (s.seqmax::numeric + 1 - s.seqstart)
    END::float8 AS share_used,
    t.refills,
    t.waits
FROM pg_class AS c
INNER JOIN pg_namespace AS n ON c.relnamespace = n.oid
INNER JOIN pg_sequence AS s ON c.oid = s.seqrelid
CROSS JOIN LATERAL distid_state.tag_status(c.oid) AS t
WHERE c.relkind = 'S' AND n.nspname IN ('distid_tags', 'distid_global_tags');
COMMENT ON VIEW @extschema@.segment_status IS 'Each tag of this database; reading it draws nothing';

CREATE FUNCTION distid_state.coordinator_status()
RETURNS TABLE (
    kind text, reachable boolean, last_contact timestamptz, last_error text,
    leased_worker_id int, lease_from timestamptz, lease_until timestamptz
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'coordinator_status';
COMMENT ON FUNCTION distid_state.coordinator_status() IS 'The row of coordinator_status';
REVOKE ALL ON FUNCTION distid_state.coordinator_status() FROM PUBLIC;

CREATE VIEW @extschema@.coordinator_status AS SELECT * FROM distid_state.coordinator_status();
COMMENT ON VIEW @extschema@.coordinator_status IS 'How this server stands with its coordinator';

CREATE FUNCTION distid_state.worker_leases() RETURNS TABLE (
    worker_id int, kind text, holder text, span_start timestamptz, span_end timestamptz,
    last_seen timestamptz, refused boolean
)
STABLE ROWS 100 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('distid_state.leases') IS NOT NULL THEN
        RETURN QUERY
        SELECT l.worker_id, 'lease', l.holder, l.span_start, l.span_end, l.last_seen, false
        FROM distid_state.leases l
        UNION ALL
        SELECT c.worker_id, 'fixed', s.holder, NULL, NULL, s.last_seen, c.refused_for IS NOT NULL
        FROM distid_state.claims c JOIN distid_state.servers s ON s.token = c.token
        WHERE c.in_use AND s.last_seen > now() - interval '1 minute';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.worker_leases() IS 'The rows of worker_leases';
REVOKE ALL ON FUNCTION distid_state.worker_leases() FROM PUBLIC;

CREATE VIEW @extschema@.worker_leases AS SELECT * FROM distid_state.worker_leases();
COMMENT ON VIEW @extschema@.worker_leases IS
'On a coordinator: the latest lease of each worker ID, and the fixed IDs announced in the last minute';
