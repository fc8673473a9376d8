-- What the planner puts in place of a comparison of snowflake_time(key): see src/planner.

CREATE OR REPLACE FUNCTION distid_state.snowflake_bound(moment timestamptz, strategy int) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_bound';
COMMENT ON FUNCTION distid_state.snowflake_bound(timestamptz, int) IS
'Internal: the ID at which a comparison with a moment changes its result, under the layout of this database';

CREATE OR REPLACE FUNCTION distid_state.snowflake_bound(moment timestamptz, strategy int, layout text)
RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_bound';
COMMENT ON FUNCTION distid_state.snowflake_bound(timestamptz, int, text) IS
'Internal: the ID at which a comparison with a moment changes its result, under a given layout';

CREATE OR REPLACE FUNCTION distid_state.snowflake_rising_time(id bigint) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_rising_time';
COMMENT ON FUNCTION distid_state.snowflake_rising_time(bigint) IS
'Internal: the time of a snowflake ID, but NULL where a bound on the ID does not decide a comparison';

CREATE OR REPLACE FUNCTION distid_state.moment_of(local date) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'moment_of_date';
COMMENT ON FUNCTION distid_state.moment_of(date) IS
'Internal: as a cast to timestamptz, but infinite where that overflows';

CREATE OR REPLACE FUNCTION distid_state.moment_of(local timestamp) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'moment_of_timestamp';
COMMENT ON FUNCTION distid_state.moment_of(timestamp) IS
'Internal: as a cast to timestamptz, but infinite where that overflows';

CREATE OR REPLACE FUNCTION distid_state.snowflake_time_support(internal) RETURNS internal
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_time_support';
COMMENT ON FUNCTION distid_state.snowflake_time_support(internal) IS
'Internal: loads the library while a query that calls snowflake_time is planned';

ALTER FUNCTION @extschema@.snowflake_time(bigint) SUPPORT distid_state.snowflake_time_support;
ALTER FUNCTION @extschema@.snowflake_time(bigint, text) SUPPORT distid_state.snowflake_time_support;
