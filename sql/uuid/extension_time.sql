-- A UUID's time, and a UUID for a given time.

CREATE OR REPLACE FUNCTION @extschema@.uuid_time(uuid uuid) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_time';
COMMENT ON FUNCTION @extschema@.uuid_time(uuid) IS 'The time of a UUID, or NULL where its version has none';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7(moment timestamptz) RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v7_of';
COMMENT ON FUNCTION @extschema@.uuid_v7(timestamptz) IS 'A random version 7 UUID of a moment''s millisecond';
