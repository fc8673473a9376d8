-- Public IDs, TypeIDs and ULIDs.

CREATE OR REPLACE FUNCTION @extschema@.public_id(prefix text, id bigint) RETURNS text
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'public_id';
COMMENT ON FUNCTION @extschema@.public_id(text, bigint) IS 'A bigint as a text that reveals nothing about it';

CREATE OR REPLACE FUNCTION @extschema@.public_id_decode(
    prefix text, public_id text, missing_ok boolean DEFAULT FALSE
) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'public_id_decode';
COMMENT ON FUNCTION @extschema@.public_id_decode(text, text, boolean) IS 'The bigint that a public ID stands for';

CREATE OR REPLACE FUNCTION @extschema@.uuid_to_typeid(prefix text, id uuid) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_to_typeid';
COMMENT ON FUNCTION @extschema@.uuid_to_typeid(text, uuid) IS 'A UUID as a TypeID';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_typeid(typeid text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_from_typeid';
COMMENT ON FUNCTION @extschema@.uuid_from_typeid(text) IS 'The UUID of a TypeID with any prefix';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_typeid(typeid text, prefix text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_from_typeid';
COMMENT ON FUNCTION @extschema@.uuid_from_typeid(text, text) IS 'The UUID of a TypeID that must have this prefix';

CREATE OR REPLACE FUNCTION @extschema@.uuid_to_ulid(id uuid) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_to_ulid';
COMMENT ON FUNCTION @extschema@.uuid_to_ulid(uuid) IS 'A UUID as a ULID, in upper case';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_ulid(ulid text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_from_ulid';
COMMENT ON FUNCTION @extschema@.uuid_from_ulid(text) IS 'The UUID of a ULID in either case';
