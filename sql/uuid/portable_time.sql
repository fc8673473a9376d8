-- A UUID's time, and a UUID for a given time.

CREATE OR REPLACE FUNCTION @extschema@.uuid_time(uuid uuid) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT created_at FROM @extschema@.uuid_decode(uuid));
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_time(uuid) IS 'The time of a UUID, or NULL where its version has none';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7(moment timestamptz) RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    milliseconds numeric := floor(extract(epoch FROM moment) * 1000);
BEGIN
    IF milliseconds NOT BETWEEN 0 AND (1::bigint << 48) - 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'time is out of range for a version 7 UUID',
            DETAIL = format('The time is %s; version 7 runs from 1970 to the year 10889.', moment),
            HINT = 'Give older rows the time 1970-01-01 00:00+00, or use uuid_v4().';
    END IF;
    -- A version 4 UUID has the same variant, and its random bits in the same places.
    RETURN overlay(replace(gen_random_uuid()::text, '-', '')
                   PLACING lpad(to_hex(milliseconds::bigint), 12, '0') || '7' FROM 1)::uuid;
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_v7(timestamptz) IS 'A random version 7 UUID of a moment''s millisecond';
