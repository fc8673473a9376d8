-- Where Citus stops a counter.

CREATE OR REPLACE FUNCTION distid_state.citus_check_counter(counter regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF distid_state.citus_is_worker() THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot draw from counter %s on a Citus worker', counter),
            DETAIL = 'A counter of that name on another node would give the same numbers.',
            HINT = 'Draw on the Citus coordinator, as in INSERT ... VALUES.';
    ELSIF counter IN (SELECT rel FROM distid_state.citus_tables()) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('counter %s is a Citus table', counter),
            DETAIL = 'Citus cannot run the statement that draws from it.',
            HINT = format('Run SELECT undistribute_table(%L), and draw on the Citus coordinator.', counter);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.citus_check_counter IS
    'Internal: raises an error unless a counter is a plain table of the Citus coordinator';
