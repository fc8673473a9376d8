-- Drawing from tags.

CREATE FUNCTION @extschema@.segment_next(tag text) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'segment_next';
COMMENT ON FUNCTION @extschema@.segment_next(text) IS 'The next number of a tag';

CREATE FUNCTION @extschema@.segment_advance(tag text, past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'segment_advance';
COMMENT ON FUNCTION @extschema@.segment_advance(text, bigint) IS
'Makes the later numbers of a tag exceed a number';
REVOKE ALL ON FUNCTION @extschema@.segment_advance(text, bigint) FROM PUBLIC;

CREATE FUNCTION @extschema@.segment_reserve(tag text, count bigint)
RETURNS TABLE (first_id bigint, last_id bigint, stride bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'segment_reserve';
COMMENT ON FUNCTION @extschema@.segment_reserve(text, bigint) IS
'Sets numbers of a tag aside, for another server or an application';
REVOKE ALL ON FUNCTION @extschema@.segment_reserve(text, bigint) FROM PUBLIC;
