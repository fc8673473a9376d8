-- The status view of tags in the portable edition, which reserves one number at a time and keeps no counts.

CREATE OR REPLACE FUNCTION distid_state.tag_status(tag oid)
RETURNS TABLE (
    next_id bigint, reserved_to bigint, current_step bigint, refills bigint, waits bigint
)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 SECURITY DEFINER LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    sequence pg_catalog.record;
    mark bigint;
    next numeric;
BEGIN
    IF NOT pg_has_role(distid_state.session_role(), 'pg_monitor', 'USAGE') THEN
        PERFORM distid_state.require_admin();
    END IF;
    SELECT c.relnamespace = 'distid_tags'::regnamespace AS is_local, s.* INTO STRICT sequence
    FROM pg_class c JOIN pg_sequence s ON s.seqrelid = c.oid
    WHERE c.oid = tag AND c.relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
        AND s.seqincrement > 0 AND pg_relation_filenode(tag) IS NOT NULL;
    EXECUTE format('SELECT last_value - (NOT is_called)::int, CASE WHEN is_called THEN last_value END FROM %s', tag::regclass)
    INTO mark, reserved_to;
    next := distid_state.number_after(sequence.seqstart, sequence.seqincrement, mark);
    next_id := CASE WHEN sequence.is_local AND next <= sequence.seqmax THEN next END;
    current_step := 1;
    -- Aborting the block frees the sequence's lock, so a view of many tags fills no lock table.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' OR no_data_found OR lock_not_available OR undefined_table THEN
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION distid_state.tag_status(oid) IS 'Monitoring: the live columns of segment_status';
