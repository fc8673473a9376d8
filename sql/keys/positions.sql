-- How far a sequence or a tag has come. Nothing here draws a number or waits for DDL.

CREATE OR REPLACE FUNCTION distid_state.monitored_last_value(seq regclass) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- The portable edition's owner may lack the right, and PostgreSQL 18 would then just say NULL.
    IF NOT has_sequence_privilege(seq, 'SELECT, USAGE') THEN
        RAISE insufficient_privilege;
    END IF;
    -- By OID alone: a query by name could be led to a view, which would then run with these rights.
    RETURN pg_sequence_last_value(seq);
END
$$;
COMMENT ON FUNCTION distid_state.monitored_last_value IS
    'Monitoring: the last value of any sequence, since pg_monitor may read none';

CREATE OR REPLACE FUNCTION distid_state.sequence_position(
    seq regclass,
    OUT last_id bigint,    -- NULL before the first number
    OUT next_id numeric,   -- may lie past the sequence's end
    OUT obstacle text)     -- why neither is known
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    monitors boolean := has_function_privilege('distid_state.monitored_last_value(regclass)', 'EXECUTE');
    options record;
    live record;
BEGIN
    SELECT seqstart, seqincrement, seqmax,
           relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) AS is_tag,
           has_schema_privilege(relnamespace, 'USAGE') AND has_sequence_privilege(seq, 'SELECT') AS is_readable
    INTO STRICT options FROM pg_sequence JOIN pg_class ON oid = seqrelid WHERE seqrelid = seq;

    -- A tag's sequence shows only what it has reserved.
    IF options.is_tag AND monitors THEN
        SELECT * INTO live FROM distid_state.tag_status(seq);
        next_id := coalesce(live.next_id, live.reserved_to::numeric + options.seqincrement);
        IF next_id IS NULL THEN
            RAISE lock_not_available;
        END IF;
        last_id := CASE WHEN next_id > options.seqstart THEN next_id - options.seqincrement END;
    ELSE
        IF monitors AND NOT has_sequence_privilege(seq, 'SELECT, USAGE') THEN
            last_id := distid_state.monitored_last_value(seq);
        ELSE
            last_id := pg_sequence_last_value(seq);
        END IF;
        next_id := coalesce(last_id::numeric + options.seqincrement, options.seqstart);
        IF last_id IS NULL AND options.is_readable THEN
            -- It has given no number since it was made or restarted.
            EXECUTE format('SELECT last_value FROM %s', seq) INTO next_id;
        ELSIF last_id IS NULL AND NOT monitors AND NOT has_sequence_privilege(seq, 'USAGE') THEN
            RAISE insufficient_privilege;
        END IF;
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    SELECT NULL, NULL, 'rights' INTO last_id, next_id, obstacle;
-- It is being altered, was just dropped, or is unlogged on a standby.
WHEN OTHERS THEN
    SELECT NULL, NULL, 'busy' INTO last_id, next_id, obstacle;
END
$$;
COMMENT ON FUNCTION distid_state.sequence_position IS
    'Internal: the last and the next number of a sequence or tag, as far as the caller may see them';
