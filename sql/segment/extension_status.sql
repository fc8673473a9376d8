-- The live columns of segment_status.

CREATE OR REPLACE FUNCTION distid_state.tag_status(tag oid)
RETURNS TABLE (
    next_id bigint, reserved_to bigint, current_step bigint, refills bigint, waits bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'tag_status';
COMMENT ON FUNCTION distid_state.tag_status(oid) IS 'Monitoring: the live columns of segment_status';
