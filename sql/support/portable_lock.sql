-- The portable edition's locks for the writer of a mark.
--
-- Take them inside a block that ends with RAISE SQLSTATE 'DI000' and catches that. Aborting the block
-- frees the lock at once and keeps each setval, so an open transaction holds up no other caller. Any
-- other error, or a cancel, frees it too.

CREATE OR REPLACE FUNCTION distid_state.lock_mark(mark regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The sequence's own lock comes first, so that nobody waits for an ALTER while holding ours.
    ignored pg_catalog.text := pg_sequence_last_value(mark);
BEGIN
    ignored := pg_advisory_xact_lock('pg_class'::regclass::int, mark::int);
    RETURN pg_sequence_last_value(mark);
END
$$;
COMMENT ON FUNCTION distid_state.lock_mark IS 'Private: locks a mark and reads it; NULL if it was never written';

-- A tag's writer does not lock its mark, but claims the value that the mark has: only the holder of
-- that claim may move it from there. Once the mark has moved, the claim is in nobody's way. So a
-- draw can keep it until the commit, and be spared the abort. For the same reason nobody may queue for one.
--
-- The shared lock keeps out a draw of version 0.2.0 that is still under way after an update.
CREATE OR REPLACE FUNCTION distid_state.claims(tag regclass, mark bigint) RETURNS boolean
RETURN pg_try_advisory_xact_lock_shared('pg_class'::regclass::int, tag::int)
    AND pg_try_advisory_xact_lock(int8xor(hashoidextended(tag, 0), coalesce(mark, -2)))
    AND pg_sequence_last_value(tag) IS NOT DISTINCT FROM mark;
COMMENT ON FUNCTION distid_state.claims IS 'Private: tries to claim a value of a tag''s mark; true if the mark still has it';

CREATE OR REPLACE FUNCTION distid_state.claim_mark(tag regclass) RETURNS bigint
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark bigint;
    deadline pg_catalog.timestamptz;
BEGIN
    LOOP
        -- A claim is used within microseconds, unless its holder has lost the processor.
        FOR attempt IN 1..10 LOOP
            mark := pg_sequence_last_value(tag);
            IF distid_state.claims(tag, mark) THEN
                RETURN mark;
            END IF;
        END LOOP;
        deadline := coalesce(deadline, clock_timestamp() + nullif(current_setting('lock_timeout')::interval, '0'));
        IF clock_timestamp() > deadline THEN
            RAISE lock_not_available USING
                MESSAGE = format('could not lock %s within lock_timeout', tag),
                DETAIL = format('Another transaction has an advisory lock on its value %s, as can happen after a mark was lowered.', mark),
                HINT = 'Try again once that transaction has ended.';
        END IF;
        PERFORM pg_sleep(0.001);
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.claim_mark IS 'Private: claims the mark of a tag and reads it; NULL if it was never written';
