-- Calendar partitions on a snowflake key. The procedure never commits, so it also runs inside a
-- migration tool's transaction, and in pg_cron's background workers.

CREATE OR REPLACE FUNCTION distid_state.partitions_try(
    tbl regclass, span interval, ahead int, retain interval, path text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    cutoff timestamptz := CASE WHEN retain IS NOT NULL THEN least(moment - retain, moment) END;
    leaving regclass[];
    missing int8multirange;
    step record;
    done text[];
    line text;
BEGIN
    IF NOT EXISTS (SELECT FROM distid_state.partitions_missing(tbl, span, ahead, moment))
        AND NOT EXISTS (SELECT FROM distid_state.partitions_expired(tbl, cutoff)) THEN
        RETURN;
    END IF;
    -- Shuts out other calls and other DDL, but no reader or writer.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    SELECT coalesce(array_agg(part) FILTER (WHERE NOT may_hold_serial_keys), '{}'),
           coalesce(array_agg(format('partition %s stays attached, because it may hold keys from a sequence', part))
                    FILTER (WHERE may_hold_serial_keys), '{}')
    INTO leaving, done FROM distid_state.partitions_expired(tbl, cutoff);
    SELECT range_agg(ids) INTO missing FROM distid_state.partitions_missing(tbl, span, ahead, moment);
    -- Queries lock the table before its partitions. The other order would deadlock with them.
    IF leaving <> '{}' THEN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
    END IF;

    BEGIN
        FOR step IN SELECT * FROM distid_state.partitions_missing(tbl, span, ahead, moment) LOOP
            done := done || ('created partition '
                             || distid_state.partitions_create(tbl, step.label, step.ids, step.ends, path));
        END LOOP;
    EXCEPTION WHEN check_violation THEN
        PERFORM distid_state.partitions_refuse_default_rows(tbl, missing);
    END;
    done := done || ARRAY(SELECT 'detached partition ' || part FROM unnest(leaving) part
                          WHERE distid_state.partitions_detach(tbl, part, path));
    -- Only now is it sure that the try will not be undone.
    FOREACH line IN ARRAY done LOOP
        RAISE NOTICE '%', line;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_try(regclass, interval, int, interval, text) IS
'Internal: one try of snowflake_partitions';

CREATE OR REPLACE FUNCTION distid_state.partitions_keep(
    tbl regclass, span interval, ahead int, retain interval, time_zone text, path text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' SET timezone = 'UTC' AS $$
DECLARE
    tries CONSTANT int := 30;
    -- Detaching waits for every reader. A long one, such as a dump, must not hold up new partitions.
    tries_to_detach CONSTANT int := 10;
BEGIN
    PERFORM distid_state.partitions_check_arguments(tbl, span, ahead, retain);
    PERFORM distid_state.partitions_key(tbl);
    PERFORM set_config('timezone', distid_state.partitions_time_zone(time_zone), true);

    FOR try IN 1..tries LOOP
        BEGIN
            -- ATTACH and DETACH evaluate the owner's checks and index expressions.
            PERFORM distid_state.run_as(
                (SELECT relowner FROM pg_class WHERE oid = tbl),
                format('SELECT distid_state.partitions_try(%L, %L, %L, %L, %L)',
                       tbl::oid, span, ahead, CASE WHEN try <= tries_to_detach THEN retain END, path));
            IF try > tries_to_detach AND retain IS NOT NULL THEN
                RAISE WARNING lock_not_available USING
                    MESSAGE = format('no partition of %s was detached', tbl),
                    DETAIL = 'Other sessions kept the table in use. Any missing partitions were created.',
                    HINT = 'The next call detaches those that have expired.';
            END IF;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            -- The try's locks are released by now, so whoever queued behind them goes on.
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = format('could not lock %s to add partitions', tbl),
        DETAIL = format('In each of %s tries, another session held the table, its default partition, or a table '
                        'that shares a foreign key with it. Nothing was changed.', tries),
        HINT = 'Look for a long transaction in pg_stat_activity, and call again when it has ended.';
END
$$;
COMMENT ON FUNCTION distid_state.partitions_keep(regclass, interval, int, interval, text, text) IS
'Internal: checks the arguments of snowflake_partitions, and tries until it has its locks';

CREATE OR REPLACE PROCEDURE @extschema@.snowflake_partitions(
    tbl regclass, span interval, ahead int DEFAULT 3, retain interval DEFAULT NULL, time_zone text DEFAULT 'UTC'
)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.partitions_keep(tbl, span, ahead, retain, time_zone, pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON PROCEDURE @extschema@.snowflake_partitions(regclass, interval, int, interval, text) IS
'Makes the present and coming calendar partitions of a table with a snowflake key, and detaches old ones';
