-- UUIDs of RFC 9562.

CREATE OR REPLACE FUNCTION @extschema@.uuid_v1() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v1';
COMMENT ON FUNCTION @extschema@.uuid_v1() IS 'A version 1 UUID: time, clock sequence and node';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v3(namespace uuid, name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v3';
COMMENT ON FUNCTION @extschema@.uuid_v3(uuid, text) IS
'A version 3 UUID: MD5 of a namespace and a name in UTF-8';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v4() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v4';
COMMENT ON FUNCTION @extschema@.uuid_v4() IS 'A version 4 UUID: random';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v5(namespace uuid, name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v5';
COMMENT ON FUNCTION @extschema@.uuid_v5(uuid, text) IS
'A version 5 UUID: SHA-1 of a namespace and a name in UTF-8';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v6() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v6';
COMMENT ON FUNCTION @extschema@.uuid_v6() IS 'A version 6 UUID: as version 1, but sorting by time';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v7';
COMMENT ON FUNCTION @extschema@.uuid_v7() IS 'A version 7 UUID: Unix time, then random bits';

CREATE OR REPLACE FUNCTION @extschema@.uuid_namespace(name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_namespace';
COMMENT ON FUNCTION @extschema@.uuid_namespace(text) IS 'The namespace dns, url, oid or x500';

CREATE OR REPLACE FUNCTION @extschema@.uuid_decode(uuid uuid)
RETURNS TABLE (version int, created_at timestamptz, clock_sequence int, node macaddr)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_decode';
COMMENT ON FUNCTION @extschema@.uuid_decode(uuid) IS 'The fields of a UUID, NULL where its version has none';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7_at(moment timestamptz) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v7_at';
COMMENT ON FUNCTION @extschema@.uuid_v7_at(timestamptz) IS 'The lowest version 7 UUID at or after a moment';
