-- Snowflakes. A reader is IMMUTABLE given a layout, and STABLE under the database's.
-- Citus refuses the latter in RETURNING, but that layout can change, so no index may rest on it.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_next() RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_next';
COMMENT ON FUNCTION @extschema@.snowflake_next() IS 'The next snowflake ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_next(worker_id bigint) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_next_for';
COMMENT ON FUNCTION @extschema@.snowflake_next(bigint) IS
'The next snowflake ID of one of the worker IDs that this server owns';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_last() RETURNS bigint
VOLATILE STRICT PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_last';
COMMENT ON FUNCTION @extschema@.snowflake_last() IS 'The last snowflake ID of this session, or NULL';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(id bigint)
RETURNS TABLE (
    created_at timestamptz, worker_id int, sequence int, datacenter_id int, machine_id int
)
STABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_decode';
COMMENT ON FUNCTION @extschema@.snowflake_decode(bigint) IS
'The fields of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(id bigint, layout text)
RETURNS TABLE (
    created_at timestamptz, worker_id int, sequence int, datacenter_id int, machine_id int
)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_decode';
COMMENT ON FUNCTION @extschema@.snowflake_decode(bigint, text) IS
'The fields of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_time(id bigint) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_time';
COMMENT ON FUNCTION @extschema@.snowflake_time(bigint) IS
'The time of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_time(id bigint, layout text) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_time';
COMMENT ON FUNCTION @extschema@.snowflake_time(bigint, text) IS
'The time of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_worker(id bigint) RETURNS int
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_worker';
COMMENT ON FUNCTION @extschema@.snowflake_worker(bigint) IS
'The worker ID of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_worker(id bigint, layout text) RETURNS int
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_worker';
COMMENT ON FUNCTION @extschema@.snowflake_worker(bigint, text) IS
'The worker ID of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_at(moment timestamptz) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_at';
COMMENT ON FUNCTION @extschema@.snowflake_at(timestamptz) IS
'The lowest snowflake ID at or after a moment under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_at(moment timestamptz, layout text) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_at';
COMMENT ON FUNCTION @extschema@.snowflake_at(timestamptz, text) IS
'The lowest snowflake ID at or after a moment under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout()
RETURNS TABLE (
    layout text, epoch timestamptz, tick interval, time_bits int, worker_bits int,
    sequence_bits int, datacenter_bits int, worker_last boolean, workers int,
    ids_per_second bigint, runs_out_at timestamptz
)
STABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_layout';
COMMENT ON FUNCTION @extschema@.snowflake_layout() IS
'The parts and limits of snowflake IDs under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout(layout text)
RETURNS TABLE (
    layout text, epoch timestamptz, tick interval, time_bits int, worker_bits int,
    sequence_bits int, datacenter_bits int, worker_last boolean, workers int,
    ids_per_second bigint, runs_out_at timestamptz
)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_layout';
COMMENT ON FUNCTION @extschema@.snowflake_layout(text) IS
'The parts and limits of snowflake IDs under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_to_text(id bigint) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_to_text';
COMMENT ON FUNCTION @extschema@.snowflake_to_text(bigint) IS
'A snowflake ID as 13 characters of Crockford base32';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_from_text(text text) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_from_text';
COMMENT ON FUNCTION @extschema@.snowflake_from_text(text) IS 'The snowflake ID that a text form stands for';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_advance(past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_advance';
COMMENT ON FUNCTION @extschema@.snowflake_advance(bigint) IS
'Admin: makes the later snowflake IDs of this database exceed an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_accept_layout() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_accept_layout';
COMMENT ON FUNCTION @extschema@.snowflake_accept_layout() IS
'Admin: adopts a changed distid.layout in this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_accept_copy() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_accept_copy';
COMMENT ON FUNCTION @extschema@.snowflake_accept_copy() IS
'Superuser: lets a copy that has taken its source''s place keep the worker ID and shard IDs';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_reset_clock() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_reset_clock';
COMMENT ON FUNCTION @extschema@.snowflake_reset_clock() IS
'Superuser: lowers the marks after a clock that ran far ahead was corrected';
