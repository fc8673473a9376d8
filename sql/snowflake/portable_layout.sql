-- Layouts in the portable edition: the same rules as src/logic/layout.
--
-- A function whose body is a RETURN clause is parsed when it is made, so it is safe under any
-- search_path, and PostgreSQL inlines it into its callers.

DO $$
BEGIN
    IF to_regtype('distid_state.layout') IS NULL THEN
        CREATE TYPE distid_state.layout AS (
            epoch_ms bigint, tick_ms int, time_bits int, worker_bits int, sequence_bits int,
            datacenter_bits int, worker_last boolean
        );
    END IF;
END
$$;
COMMENT ON TYPE distid_state.layout IS 'How a snowflake divides its 63 bits';

CREATE OR REPLACE FUNCTION distid_state.time_shift(l distid_state.layout) RETURNS int
IMMUTABLE PARALLEL SAFE RETURN l.worker_bits + l.sequence_bits;
COMMENT ON FUNCTION distid_state.time_shift IS 'Internal: how many bits of a snowflake lie below its tick';

CREATE OR REPLACE FUNCTION distid_state.low_bits(bits int) RETURNS bigint
IMMUTABLE PARALLEL SAFE RETURN ~(-1::bigint << bits);
COMMENT ON FUNCTION distid_state.low_bits IS 'Internal: the largest number that fits so many bits';

CREATE OR REPLACE FUNCTION distid_state.compose(l distid_state.layout, tick bigint, worker bigint, sequence bigint)
RETURNS bigint
IMMUTABLE PARALLEL SAFE
RETURN (tick << distid_state.time_shift(l))
    | (worker << CASE WHEN l.worker_last THEN 0 ELSE l.sequence_bits END)
    | (sequence << CASE WHEN l.worker_last THEN l.worker_bits ELSE 0 END);
COMMENT ON FUNCTION distid_state.compose IS 'Internal: the snowflake of three fields, which must fit';

-- An interval is multiplied in floating point, which is exact for whole days.
CREATE OR REPLACE FUNCTION distid_state.from_unix_ms(ms bigint) RETURNS timestamptz
STABLE PARALLEL SAFE
RETURN timestamptz 'epoch' + ms / 86400000 * interval '24 hours' + ms % 86400000 * interval '1 ms';
COMMENT ON FUNCTION distid_state.from_unix_ms IS 'Internal: the moment of a count of Unix milliseconds';

CREATE OR REPLACE FUNCTION distid_state.tick_start(l distid_state.layout, tick numeric) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms numeric := l.epoch_ms + tick * l.tick_ms;
BEGIN
    RETURN CASE WHEN ms > 9223372036854775 THEN 'infinity' ELSE distid_state.from_unix_ms(ms::bigint) END;
END
$$;
COMMENT ON FUNCTION distid_state.tick_start IS 'Internal: when a tick starts; infinity if no timestamp can say';

CREATE OR REPLACE FUNCTION distid_state.layout_of(epoch_ms bigint, digits bigint) RETURNS distid_state.layout
IMMUTABLE PARALLEL SAFE
RETURN ROW(
    epoch_ms, least(digits / 1000000000, 9999), digits / 10000000 % 100, digits / 100000 % 100,
    digits / 1000 % 100, digits / 10 % 100, digits % 10 = 1
)::distid_state.layout;
COMMENT ON FUNCTION distid_state.layout_of IS 'Internal: the layout of two stored numbers';

CREATE OR REPLACE FUNCTION distid_state.layout_digits(l distid_state.layout) RETURNS bigint
IMMUTABLE PARALLEL SAFE
RETURN l.tick_ms * 1000000000::bigint + l.time_bits * 10000000 + l.worker_bits * 100000
    + l.sequence_bits * 1000 + l.datacenter_bits * 10 + l.worker_last::int;
COMMENT ON FUNCTION distid_state.layout_digits IS 'Internal: what distid_state.layout_bits holds for a layout';

CREATE OR REPLACE FUNCTION distid_state.layout_flaw(l distid_state.layout) RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN l.epoch_ms NOT BETWEEN -62135596800000 AND 253402199999999
        THEN 'The epoch must lie in the years 1 to 9999.'
    WHEN l.tick_ms NOT IN (1, 10, 100, 1000) THEN 'The tick is not one of 1ms, 10ms, 100ms and 1s.'
    WHEN l.time_bits = 0 THEN 'time=0 leaves no bits for the time.'
    WHEN l.worker_bits > 30 THEN 'worker=' || l.worker_bits::text || ' is more than 30 bits.'
    WHEN l.sequence_bits > 30 THEN 'sequence=' || l.sequence_bits::text || ' is more than 30 bits.'
    WHEN l.time_bits > 63 - l.worker_bits - l.sequence_bits
        THEN 'time=' || l.time_bits::text || ', worker=' || l.worker_bits::text || ' and sequence='
            || l.sequence_bits::text || ' are more than 63 bits.'
    WHEN l.datacenter_bits > l.worker_bits
        THEN 'datacenter=' || l.datacenter_bits::text || ' is more than worker=' || l.worker_bits::text
            || ', of which it is a part.'
END;
COMMENT ON FUNCTION distid_state.layout_flaw IS 'Internal: what is wrong with a layout, or NULL';
