-- What the shared SQL asks of a database's ranges.

CREATE OR REPLACE FUNCTION distid_state.layout_of_id(id bigint) RETURNS text
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'layout_of_id';
COMMENT ON FUNCTION distid_state.layout_of_id IS 'Internal: the layout that made an ID; NULL if it is no snowflake';

CREATE OR REPLACE FUNCTION distid_state.old_keys_limit() RETURNS bigint
VOLATILE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'old_keys_limit';
COMMENT ON FUNCTION distid_state.old_keys_limit IS 'Internal: the highest ID that a migration may declare an old key';

CREATE OR REPLACE FUNCTION distid_state.present_id() RETURNS bigint
VOLATILE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'present_id';
COMMENT ON FUNCTION distid_state.present_id IS 'Internal: the lowest ID of the present tick';

CREATE OR REPLACE FUNCTION distid_state.replan_readers() RETURNS void
LANGUAGE sql AS '';
COMMENT ON FUNCTION distid_state.replan_readers IS 'Private: does nothing, since no plan holds the ranges in this edition';
