-- Drawing from tags.

CREATE OR REPLACE FUNCTION @extschema@.segment_next(tag text) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'segment_next';
COMMENT ON FUNCTION @extschema@.segment_next(text) IS 'The next number of a tag';

CREATE OR REPLACE FUNCTION @extschema@.segment_advance(tag text, past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'segment_advance';
COMMENT ON FUNCTION @extschema@.segment_advance(text, bigint) IS
'Admin: makes the later numbers of a tag exceed a number';

CREATE OR REPLACE FUNCTION @extschema@.segment_reserve(tag text, count bigint)
RETURNS TABLE (first_id bigint, last_id bigint, stride bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'segment_reserve';
COMMENT ON FUNCTION @extschema@.segment_reserve(text, bigint) IS
'Admin: sets numbers of a tag aside, for another server or an application';

CREATE OR REPLACE FUNCTION distid_state.check_tag(tag text) RETURNS void
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'check_tag';
COMMENT ON FUNCTION distid_state.check_tag(text) IS 'Private: refuses text that cannot name a tag';

CREATE OR REPLACE FUNCTION distid_state.lock_tag(tag text, to_drop boolean) RETURNS regclass
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'lock_tag';
COMMENT ON FUNCTION distid_state.lock_tag(text, boolean) IS
'Private: locks the sequence of a tag for ALTER or for DROP';
