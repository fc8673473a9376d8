-- The portable edition's lock for the writer of a mark, be it the snowflakes' or a tag's.
--
-- Take it inside a block that ends with RAISE SQLSTATE 'DI000' and catches that. Aborting the block
-- frees the lock at once and keeps each setval, so an open transaction holds up no other caller. Any
-- other error, or a cancel, frees it too.

CREATE OR REPLACE FUNCTION distid_state.lock_mark(mark regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The sequence's own lock comes first, so that nobody waits for an ALTER while holding ours.
    ignored text := pg_sequence_last_value(mark);
BEGIN
    ignored := pg_advisory_xact_lock('pg_class'::regclass::int, mark::int);
    RETURN pg_sequence_last_value(mark);
END
$$;
COMMENT ON FUNCTION distid_state.lock_mark IS 'Private: locks a mark and reads it; NULL if it was never written';
