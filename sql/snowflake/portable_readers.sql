-- Reading snowflakes in the portable edition. The public functions only pass a layout on. PostgreSQL
-- inlines them, and so parses a constant layout once for the query.

CREATE OR REPLACE FUNCTION distid_state.checked_id(l distid_state.layout, id bigint) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last bigint := distid_state.low_bits(l.time_bits + distid_state.time_shift(l));
BEGIN
    IF id NOT BETWEEN 0 AND last THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'snowflake ID is out of range',
            DETAIL = format('The value is %s; IDs of layout "%s" run from 0 to %s.', id, distid_state.layout_text(l), last),
            HINT = 'Check that the value is a snowflake, and of this layout.';
    END IF;
    RETURN id;
END
$$;
COMMENT ON FUNCTION distid_state.checked_id IS 'Internal: an ID, if it fits a layout';

CREATE OR REPLACE FUNCTION distid_state.id_time(l distid_state.layout, id bigint) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF id >> (l.time_bits + distid_state.time_shift(l)) = 0
        AND id >> distid_state.time_shift(l) <= (9223372036854775 - l.epoch_ms) / l.tick_ms THEN
        RETURN distid_state.from_unix_ms(l.epoch_ms + (id >> distid_state.time_shift(l)) * l.tick_ms);
    END IF;
    PERFORM distid_state.checked_id(l, id);
    RAISE invalid_parameter_value USING
        MESSAGE = 'time of snowflake ID is out of range',
        DETAIL = format('Under layout "%s", %s lies beyond the last timestamp.', distid_state.layout_text(l), id),
        HINT = 'Decode the ID with the layout that issued it.';
END
$$;
COMMENT ON FUNCTION distid_state.id_time IS 'Internal: the time of a snowflake';

CREATE OR REPLACE FUNCTION distid_state.id_worker(l distid_state.layout, id bigint) RETURNS int
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (distid_state.checked_id(l, id) >> CASE WHEN l.worker_last THEN 0 ELSE l.sequence_bits END)
        & distid_state.low_bits(l.worker_bits);
END
$$;
COMMENT ON FUNCTION distid_state.id_worker IS 'Internal: the worker ID of a snowflake';

CREATE OR REPLACE FUNCTION distid_state.id_fields(
    l distid_state.layout, id bigint,
    OUT created_at timestamptz, OUT worker_id int, OUT sequence int, OUT datacenter_id int, OUT machine_id int
)
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    created_at := distid_state.id_time(l, id);
    worker_id := distid_state.id_worker(l, id);
    sequence := (id >> CASE WHEN l.worker_last THEN l.worker_bits ELSE 0 END) & distid_state.low_bits(l.sequence_bits);
    IF l.datacenter_bits > 0 THEN
        datacenter_id := worker_id >> (l.worker_bits - l.datacenter_bits);
        machine_id := worker_id & distid_state.low_bits(l.worker_bits - l.datacenter_bits);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.id_fields IS 'Internal: the fields of a snowflake';

CREATE OR REPLACE FUNCTION distid_state.lowest_id_at(l distid_state.layout, moment timestamptz) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms numeric := extract(epoch FROM moment) * 1000;
    tick numeric := ceil(greatest(ms - l.epoch_ms, 0) * (1.0 / l.tick_ms));
BEGIN
    IF ms > 9223372036854775 OR tick > distid_state.low_bits(l.time_bits) THEN
        RETURN 9223372036854775807;
    END IF;
    RETURN tick::bigint << distid_state.time_shift(l);
END
$$;
COMMENT ON FUNCTION distid_state.lowest_id_at IS 'Internal: the lowest snowflake at or after a moment';

CREATE OR REPLACE FUNCTION distid_state.describe_layout(l distid_state.layout)
RETURNS TABLE (
    layout text, epoch timestamptz, tick interval, time_bits int, worker_bits int,
    sequence_bits int, datacenter_bits int, worker_last boolean, workers int,
    ids_per_second bigint, runs_out_at timestamptz
)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.layout_text(l), distid_state.tick_start(l, 0), l.tick_ms * interval '1 ms',
        l.time_bits, l.worker_bits, l.sequence_bits, l.datacenter_bits, l.worker_last, 1 << l.worker_bits,
        (1::bigint << l.sequence_bits) * (1000 / l.tick_ms),
        distid_state.tick_start(l, distid_state.low_bits(l.time_bits) + 1.0)
$$;
COMMENT ON FUNCTION distid_state.describe_layout IS 'Internal: the parts and limits of a layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(id bigint, layout text)
RETURNS TABLE (created_at timestamptz, worker_id int, sequence int, datacenter_id int, machine_id int)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE sql
AS 'SELECT * FROM distid_state.id_fields(distid_state.parse_layout(layout), id)';
COMMENT ON FUNCTION @extschema@.snowflake_decode(bigint, text) IS
'The fields of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_time(id bigint, layout text) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.id_time(distid_state.parse_layout(layout), id)';
COMMENT ON FUNCTION @extschema@.snowflake_time(bigint, text) IS
'The time of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_worker(id bigint, layout text) RETURNS int
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.id_worker(distid_state.parse_layout(layout), id)';
COMMENT ON FUNCTION @extschema@.snowflake_worker(bigint, text) IS
'The worker ID of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_at(moment timestamptz, layout text) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
AS 'SELECT distid_state.lowest_id_at(distid_state.parse_layout(layout), moment)';
COMMENT ON FUNCTION @extschema@.snowflake_at(timestamptz, text) IS
'The lowest snowflake ID at or after a moment under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout()
RETURNS TABLE (
    layout text, epoch timestamptz, tick interval, time_bits int, worker_bits int,
    sequence_bits int, datacenter_bits int, worker_last boolean, workers int,
    ids_per_second bigint, runs_out_at timestamptz
)
STABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE sql
AS 'SELECT distid_state.check_own_layout(); SELECT * FROM distid_state.describe_layout(distid_state.own_layout())';
COMMENT ON FUNCTION @extschema@.snowflake_layout() IS
'The parts and limits of snowflake IDs under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout(layout text)
RETURNS TABLE (
    layout text, epoch timestamptz, tick interval, time_bits int, worker_bits int,
    sequence_bits int, datacenter_bits int, worker_last boolean, workers int,
    ids_per_second bigint, runs_out_at timestamptz
)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE sql
AS 'SELECT * FROM distid_state.describe_layout(distid_state.parse_layout($1))';
COMMENT ON FUNCTION @extschema@.snowflake_layout(text) IS
'The parts and limits of snowflake IDs under a given layout';
