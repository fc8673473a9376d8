-- The inverse of snowflake_decode, for backfills.

CREATE OR REPLACE FUNCTION distid_state.made_id(
    l distid_state.layout, moment timestamptz, worker_id bigint, sequence bigint
) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms numeric := extract(epoch FROM moment) * 1000 - l.epoch_ms;
BEGIN
    IF ms < 0 OR div(ms, l.tick_ms) > distid_state.low_bits(l.time_bits) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'time is out of range for the snowflake layout',
            DETAIL = format('The time is %s; layout "%s" runs from %s until %s.', moment, distid_state.layout_text(l),
                distid_state.tick_start(l, 0), distid_state.tick_start(l, distid_state.low_bits(l.time_bits) + 1.0)),
            HINT = 'Choose a layout whose epoch is before the oldest row, before the first ID is issued.';
    ELSIF worker_id >> l.worker_bits <> 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'worker ID is out of range',
            DETAIL = format('The value is %s; layout "%s" allows 0 to %s.',
                worker_id, distid_state.layout_text(l), distid_state.low_bits(l.worker_bits)),
            HINT = 'Use a worker ID in that range which no server has.';
    ELSIF sequence >> l.sequence_bits <> 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'sequence is out of range',
            DETAIL = format('The value is %s; layout "%s" allows 0 to %s.',
                sequence, distid_state.layout_text(l), distid_state.low_bits(l.sequence_bits)),
            HINT = 'Move the rows that do not fit into the next tick.';
    END IF;
    RETURN distid_state.compose(l, div(ms, l.tick_ms)::bigint, worker_id, sequence);
END
$$;
COMMENT ON FUNCTION distid_state.made_id IS 'Internal: the snowflake of a time and two fields, if they fit';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_make(
    moment timestamptz, worker_id bigint, sequence bigint, layout text
) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
AS 'SELECT distid_state.made_id(distid_state.parse_layout(layout), moment, worker_id, sequence)';
COMMENT ON FUNCTION @extschema@.snowflake_make(timestamptz, bigint, bigint, text) IS
'The snowflake ID with these fields under a given layout; it reserves nothing';
