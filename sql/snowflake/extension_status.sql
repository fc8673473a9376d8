-- The status views of snowflakes.

CREATE OR REPLACE FUNCTION distid_state.snowflake_status()
RETURNS TABLE (
    worker_id int, layout text, runs_out_at timestamptz, lead interval, reserved_until timestamptz,
    ids bigint, waits bigint, clock_refusals bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_status';
COMMENT ON FUNCTION distid_state.snowflake_status() IS 'Monitoring: the row of snowflake_status';

CREATE OR REPLACE VIEW @extschema@.snowflake_status AS SELECT * FROM distid_state.snowflake_status();
COMMENT ON VIEW @extschema@.snowflake_status IS
'Monitoring: the snowflakes of this database, with the counts of the whole server';

CREATE OR REPLACE FUNCTION distid_state.highest_reserved() RETURNS bigint
VOLATILE STRICT PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'highest_reserved';
COMMENT ON FUNCTION distid_state.highest_reserved() IS
'Internal: the end of the reservation, which the mark can be seconds ahead of; NULL if only the mark can tell';

CREATE OR REPLACE FUNCTION distid_state.snowflake_backends()
RETURNS TABLE (
    pid int, slot int, last_id bigint, ids bigint, waits bigint, clock_refusals bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_backends_wrapper';
COMMENT ON FUNCTION distid_state.snowflake_backends() IS 'Monitoring: the rows of snowflake_backends';

CREATE OR REPLACE VIEW @extschema@.snowflake_backends AS SELECT * FROM distid_state.snowflake_backends();
COMMENT ON VIEW @extschema@.snowflake_backends IS 'Monitoring: each live backend that has asked for a snowflake';

CREATE OR REPLACE FUNCTION distid_state.snowflake_problem(worker_id bigint DEFAULT NULL)
RETURNS TABLE (code text, problem text, remedy text)
VOLATILE PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_problem';
COMMENT ON FUNCTION distid_state.snowflake_problem(bigint) IS
'Internal: why the next snowflake_next() would fail, or NULLs';

CREATE OR REPLACE FUNCTION distid_state.server_problems()
RETURNS TABLE (severity text, subject text, problem text, remedy text)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'server_problems_wrapper';
COMMENT ON FUNCTION distid_state.server_problems() IS
'Monitoring: the findings of distid_check that only shared memory shows';
