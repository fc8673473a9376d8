-- How far a sequence or a tag has come. Nothing here draws a number or waits for DDL.

CREATE OR REPLACE FUNCTION distid_state.monitored_state(seq oid)
RETURNS TABLE (last_value bigint, is_called boolean, obstacle text)
LANGUAGE sql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.require_admin();
    SELECT * FROM distid_state.sequence_state(seq)
$$;
COMMENT ON FUNCTION distid_state.monitored_state IS 'Monitoring: the row of any sequence, since pg_monitor may read none';

CREATE OR REPLACE FUNCTION distid_state.sequence_position(
    seq regclass,
    OUT last_id bigint,    -- NULL before the first number
    OUT next_id numeric,   -- may lie past the sequence's end
    OUT obstacle text)     -- 'rights' or 'busy' if neither is known; 'start' if next_id would miss a RESTART
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    monitors boolean := has_function_privilege('distid_state.monitored_state(oid)', 'EXECUTE');
    options pg_catalog.record;
    state pg_catalog.record;
BEGIN
    SELECT seqstart, seqincrement, relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) AS is_tag
    INTO options FROM pg_sequence JOIN pg_class ON oid = seqrelid WHERE seqrelid = seq;

    -- A tag's sequence shows only what it has reserved.
    IF options.is_tag AND monitors THEN
        SELECT * INTO state FROM distid_state.tag_status(seq);
        next_id := coalesce(state.next_id, state.reserved_to::numeric + options.seqincrement);
        last_id := CASE WHEN next_id > options.seqstart THEN next_id - options.seqincrement END;
        obstacle := CASE WHEN next_id IS NULL THEN 'busy' END;
        RETURN;
    END IF;
    SELECT * INTO state FROM distid_state.sequence_state(seq);
    IF state.obstacle = 'rights' AND monitors THEN
        SELECT * INTO state FROM distid_state.monitored_state(seq);
    END IF;
    obstacle := coalesce(state.obstacle, CASE WHEN state.last_value IS NULL THEN 'start' END);
    last_id := CASE WHEN state.is_called THEN state.last_value END;
    next_id := coalesce(last_id::numeric + options.seqincrement, state.last_value, CASE obstacle WHEN 'start' THEN options.seqstart END);
    -- A tag can be advanced to a number that is not in its series.
    IF options.is_tag AND next_id > options.seqstart THEN
        next_id := next_id - mod(next_id - options.seqstart, options.seqincrement);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.sequence_position IS
    'Internal: the last and the next number of a sequence or tag, as far as the caller may see them';
