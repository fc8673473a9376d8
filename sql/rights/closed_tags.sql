-- Tags that an earlier version closed get their record. It is no part of the extension, or dumps would leave it out.
DO $$
DECLARE
    -- Each takes a lock, and the rest of the lock table is for other sessions. distid_check() names any that are left.
    room bigint := current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::int / 4;
    in_extension boolean := EXISTS (SELECT FROM pg_extension WHERE extname = 'distid');
    tag regclass;
BEGIN
    FOR tag IN SELECT * FROM distid_state.unrecorded_tags() LIMIT room LOOP
        PERFORM distid_state.record_closing(tag, true);
        IF in_extension THEN
            EXECUTE format('ALTER EXTENSION distid DROP FUNCTION %s()', tag);
        END IF;
    END LOOP;
END
$$;
