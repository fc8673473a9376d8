-- The extension reads sequences and indexes by OID, whoever owns them.

CREATE OR REPLACE FUNCTION distid_state.may_query(rel regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$ SELECT true $$;
COMMENT ON FUNCTION distid_state.may_query IS 'Internal: whether a relation can be read without running its owner''s code';

CREATE OR REPLACE FUNCTION distid_state.sequence_state(seq oid)
RETURNS TABLE (last_value bigint, is_called boolean, obstacle text)
VOLATILE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'sequence_state';
COMMENT ON FUNCTION distid_state.sequence_state IS 'Internal: the row of a sequence, or why it is unknown';

CREATE OR REPLACE FUNCTION distid_state.indexed_keys(index oid, first_key bigint, last_key bigint, most int)
RETURNS bigint [] STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'indexed_keys_wrapper';
COMMENT ON FUNCTION distid_state.indexed_keys IS
    'Internal: the first values of an index on the way from one to another, or NULL if it cannot be read';
