-- The inverse of snowflake_decode, for backfills.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_make(moment timestamptz, worker_id bigint, sequence bigint)
RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_make';
COMMENT ON FUNCTION @extschema@.snowflake_make(timestamptz, bigint, bigint) IS
'The snowflake ID with these fields under the layout of this database; it reserves nothing';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_make(
    moment timestamptz, worker_id bigint, sequence bigint, layout text
) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_make';
COMMENT ON FUNCTION @extschema@.snowflake_make(timestamptz, bigint, bigint, text) IS
'The snowflake ID with these fields under a given layout; it reserves nothing';
