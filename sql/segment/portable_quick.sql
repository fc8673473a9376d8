-- The usual draw: from a local tag that is open to all and has been drawn from before. In any other
-- case it changes nothing and gives NULL, and the draw of portable.sql serves or explains.

-- These two are IMMUTABLE so that each is worked out once in a plan.
CREATE OR REPLACE FUNCTION distid_state.needs_no_floors() RETURNS boolean
IMMUTABLE RETURN current_setting('server_version_num')::int < 190000;
COMMENT ON FUNCTION distid_state.needs_no_floors IS 'Private: false from PostgreSQL 19 on, where a draw must see to a floor';

CREATE OR REPLACE FUNCTION distid_state.quick_name(tag text) RETURNS name
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN octet_length(tag) BETWEEN 1 AND 63
        AND to_regclass('distid_global_tags.' || quote_ident(tag)) IS NULL THEN tag END;
END
$$;
COMMENT ON FUNCTION distid_state.quick_name IS 'Internal: a text as a name, if it could be a local tag';

-- Each claim that is kept takes a place in the lock table.
CREATE OR REPLACE FUNCTION distid_state.may_keep_claim() RETURNS boolean
RETURN CASE WHEN length(current_setting('distid_portable.claims', true)) >= 8 THEN FALSE
    ELSE set_config('distid_portable.claims', concat(current_setting('distid_portable.claims', true), 'I'), true) IS NOT NULL END;
COMMENT ON FUNCTION distid_state.may_keep_claim IS 'Private: counts a claim, if this transaction may keep one more';

CREATE OR REPLACE FUNCTION distid_state.has_begun(start bigint, stride bigint, mark bigint) RETURNS boolean
IMMUTABLE RETURN least(start, stride) >= 0 AND mark >= start;
COMMENT ON FUNCTION distid_state.has_begun IS 'Private: whether a series counts up from 0 or above, and a mark has reached it';

-- A transaction that keeps a claim must have an ID, and setval gives it none if the tag was made unlogged.
CREATE OR REPLACE FUNCTION distid_state.step_tag(sequence regclass, start bigint, stride bigint, mark bigint) RETURNS bigint
RETURN setval(sequence, mark - (mark - start) % stride + stride, pg_current_xact_id() IS NOT NULL);
COMMENT ON FUNCTION distid_state.step_tag IS 'Private: moves a claimed mark to the next number of a series that has begun';

-- Like snowflake_next, this holds no operator and names the schema of each function.
CREATE OR REPLACE FUNCTION distid_state.draw_quickly(tag name) RETURNS bigint
STRICT SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
    -- Asking for the size of no relation takes a lock, which makes an open transaction take in what others have committed.
    sequence pg_catalog.regclass := CASE WHEN pg_catalog.pg_relation_size(0::pg_catalog.regclass, 'main') IS NULL
        THEN pg_catalog.to_regclass(pg_catalog.format('distid_tags.%I'::pg_catalog.text, tag)) END;
    mark bigint;
    series pg_catalog.record;
    id bigint;
BEGIN
    IF distid_state.needs_no_floors() AND pg_catalog.has_sequence_privilege('public', sequence, 'SELECT') THEN
        -- A transaction that has no ID has neither kept a claim nor altered a tag. PL/pgSQL sets each expression up
        -- when a transaction first reaches it, so one expression both claims and moves the mark.
        LOOP
            mark := pg_catalog.pg_sequence_last_value(sequence);  -- Its lock keeps the series as it is.
            series := pg_catalog.pg_sequence_parameters(sequence);
            id := CASE WHEN pg_catalog.pg_current_xact_id_if_assigned() IS NULL
                AND distid_state.has_begun(series.start_value, series.increment, mark) AND distid_state.claims(sequence, mark)
                THEN distid_state.step_tag(sequence, series.start_value, series.increment, mark) END;
            IF id IS NOT NULL THEN
                RETURN id;
            END IF;
            EXIT WHEN pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL
                OR pg_catalog.int8ne(mark, pg_catalog.pg_sequence_last_value(sequence)) IS NOT TRUE;
        END LOOP;

        mark := distid_state.claim_mark(sequence);
        IF distid_state.has_begun(series.start_value, series.increment, mark) AND distid_state.was_altered(sequence) IS NOT TRUE THEN
            id := distid_state.step_tag(sequence, series.start_value, series.increment, mark);
            IF distid_state.may_keep_claim() THEN
                RETURN id;
            END IF;
        END IF;
        RAISE SQLSTATE 'DI000';
    END IF;
    RETURN NULL;
-- PostgreSQL raises the other two past max_id, and for a sequence that was dropped during the wait for its lock.
EXCEPTION WHEN SQLSTATE 'DI000' OR numeric_value_out_of_range OR internal_error THEN
    RETURN id;
END
$$;
COMMENT ON FUNCTION distid_state.draw_quickly IS 'Internal: the next number of a tag that is open to all, or NULL';
