-- What an update from 0.2.0 runs first, in both editions. The portable file has no version to go by, so
-- this also runs in a new database and over a later schema.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Only 0.2.0's own functions can finish or cancel its widening, which leaves these comments meanwhile.
DO $$
DECLARE
    tables text := (
        SELECT string_agg(DISTINCT objoid::regclass::text, ', ') FROM pg_description
        WHERE classoid = 'pg_class'::regclass AND objsubid > 0
          AND description ~ '^distid: (added by|run the rest of) key_widening_plan');
BEGIN
    IF tables IS NOT NULL AND to_regproc('distid_state.widening_mark') IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot update distid in the middle of a widening',
            DETAIL = format('It is not finished in %s.', tables),
            HINT = 'Run the rest of key_widening_plan, or call key_widening_cancel. Then update.';
    END IF;
END
$$;

DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = to_regnamespace('distid_state') AND proname ~ '^(migration|widening|revert)_'
    LOOP
        EXECUTE format('DROP ROUTINE %s', routine);
    END LOOP;
END
$$;

DROP FUNCTION IF EXISTS
@extschema@.counter_create(text, text, text, text, bigint),
@extschema@.distid_configure(int, text, text),
@extschema@.public_id_create(text, bytea),
@extschema@.key_widening_plan(regclass, name, interval, int),
@extschema@.snowflake_migrate(regclass, name),
@extschema@.snowflake_migration_plan(regclass, name),
distid_state.citus_blockers(regclass, name, text),
distid_state.key_gauges(),
distid_state.members(),
distid_state.monitored_last_value(regclass),
distid_state.partitions_name(regclass, text),
distid_state.partitions_expired(regclass, timestamptz),
distid_state.partitions_keep(regclass, interval, int, interval, text, text),
distid_state.partitions_refuse_default_rows(regclass, int8multirange),
distid_state.partitions_time_zone(text),
distid_state.partitions_try(regclass, interval, int, interval, text);
