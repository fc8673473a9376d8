-- A ULID starts with 48 bits of Unix milliseconds. Unlike a UUID, it has no version that says so.

CREATE OR REPLACE FUNCTION @extschema@.ulid_time(ulid text) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms bigint := ('x' || encode(uuid_send(@extschema@.uuid_from_ulid(ulid)), 'hex'))::bit(48)::bigint;
BEGIN
    -- An interval is multiplied in floating point, which is exact for whole days.
    RETURN timestamptz 'epoch' + ms / 86400000 * interval '24 hours' + ms % 86400000 * interval '1 ms';
END
$$;
COMMENT ON FUNCTION @extschema@.ulid_time(text) IS 'The time of a ULID';
