-- What distid_check() finds of IDs that would be read wrongly.

CREATE OR REPLACE FUNCTION distid_state.range_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    known bigint := distid_state.highest_old_key();
    most bigint := distid_state.old_keys_limit();
    run pg_catalog.text := 'Run: SELECT @extschema@.snowflake_set_old_keys(';
BEGIN
    RETURN QUERY
    SELECT 'warning', 'old keys',
           format('Keys from a sequence, such as %s in %s, are read as snowflakes of the epoch. So they pass every test for "older than".',
                  max(id), (array_agg(format('%s.%I', rel, att) ORDER BY id DESC, rel::text))[1]),
           format('Declare them old. %s%s);', run, max(id))
    FROM distid_state.key_readings(true), unnest(taken) id WHERE is_bare AND id > known AND id <= most HAVING count(*) > 0;

    IF distid_state.citus_has_workers() AND NOT distid_state.citus_is_worker() THEN
        RETURN QUERY
        SELECT 'error', format('%s:%s', nodename, nodeport), 'This Citus worker has other old keys, or lacks earlier layouts, and so misreads IDs.',
               format('Send it those of the Citus coordinator. %s%s);', run, known)
        FROM run_command_on_workers(format(
            'SELECT distid_state.highest_old_key() BETWEEN %s AND %s AND cardinality(distid_state.history()) >= %s',
            known, greatest(known, most), cardinality(distid_state.history())))
        WHERE success AND result = 'f';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.range_findings IS 'Internal: old keys that are not declared, here or on a Citus worker';
