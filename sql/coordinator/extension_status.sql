-- The status views of a coordinator and of the servers that use it.

CREATE OR REPLACE FUNCTION distid_state.coordinator_status()
RETURNS TABLE (
    kind text, reachable boolean, last_contact timestamptz, last_error text,
    leased_worker_id int, lease_from timestamptz, lease_until timestamptz
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'coordinator_status';
COMMENT ON FUNCTION distid_state.coordinator_status() IS 'Monitoring: the row of coordinator_status';

CREATE OR REPLACE VIEW @extschema@.coordinator_status AS SELECT * FROM distid_state.coordinator_status();
COMMENT ON VIEW @extschema@.coordinator_status IS 'Monitoring: how this server stands with its coordinator';

CREATE OR REPLACE FUNCTION distid_state.worker_leases() RETURNS TABLE (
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
COMMENT ON FUNCTION distid_state.worker_leases() IS 'Monitoring: the rows of worker_leases';

CREATE OR REPLACE VIEW @extschema@.worker_leases AS SELECT * FROM distid_state.worker_leases();
COMMENT ON VIEW @extschema@.worker_leases IS
'Monitoring: on a coordinator: the latest lease of each worker ID, and the fixed IDs announced in the last minute';
