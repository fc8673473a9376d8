-- Snowflakes through a kept sequence.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(seq regclass) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION @extschema@.snowflake_nextval(regclass) IS
'The next snowflake ID, which currval of a kept sequence and lastval then return';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(seq regclass, shard_id bigint) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION @extschema@.snowflake_nextval(regclass, bigint) IS
'The next snowflake ID of a shard, which currval of a kept sequence and lastval then return';

CREATE OR REPLACE FUNCTION distid_state.nextval(seq regclass) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'planned_nextval';
COMMENT ON FUNCTION distid_state.nextval(regclass) IS 'Internal: what the planner calls for a nextval that may name a kept sequence';
