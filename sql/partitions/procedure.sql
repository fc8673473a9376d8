-- Calendar partitions on a snowflake key. The procedure never commits, so it also runs inside a
-- migration tool's transaction, and in pg_cron's background workers.

-- Only with `tidy` does it touch existing partitions, which means waiting for the table's readers.
CREATE OR REPLACE FUNCTION distid_state.partitions_try(
    tbl regclass, span interval, ahead int, retain interval, tidy boolean, moment timestamptz, path text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff pg_catalog.timestamptz := CASE WHEN retain IS NOT NULL THEN least(moment - retain, moment) END;
    in_use pg_catalog.regclass;
    step pg_catalog.record;
    statement pg_catalog.text;
    deadline pg_catalog.timestamptz := 'infinity';
    is_cut_short boolean := false;
    done pg_catalog.text[] := '{}';
BEGIN
    IF NOT EXISTS (SELECT FROM distid_state.partitions_missing(tbl, span, ahead, moment))
        AND NOT (tidy AND EXISTS (SELECT FROM distid_state.partitions_untidy(tbl, cutoff))) THEN
        RETURN;
    END IF;
    -- Shuts out other calls and other DDL, but no reader or writer.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    IF tidy AND cutoff IS NOT NULL AND (distid_state.partitions_source(tbl)).is_snowflake IS NOT TRUE THEN
        in_use := distid_state.partitions_last_in_use(tbl);
    END IF;
    -- Queries lock the table before its partitions. The other order would deadlock with them.
    IF tidy AND EXISTS (
        SELECT FROM distid_state.partitions_untidy(tbl, cutoff)
        WHERE repairs <> '{}' OR has_expired AND NOT may_hold_serial_keys AND part IS DISTINCT FROM in_use
    ) THEN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
        deadline := clock_timestamp() + interval '3 s';
    END IF;

    BEGIN
        FOR step IN SELECT * FROM distid_state.partitions_missing(tbl, span, ahead, moment) LOOP
            is_cut_short := done <> '{}' AND NOT distid_state.partitions_may_go_on(deadline);
            EXIT WHEN is_cut_short;
            done := done || ('created partition '
                             || distid_state.partitions_create(tbl, step.label, step.ids, step.ends, path));
        END LOOP;
    EXCEPTION WHEN check_violation THEN
        IF distid_state.partitions_default(tbl) = 0 THEN
            RAISE;
        END IF;
        PERFORM distid_state.partitions_refuse_strays(tbl, span, ahead, moment);
    END;

    FOR step IN SELECT * FROM distid_state.partitions_untidy(tbl, cutoff) WHERE tidy LOOP
        is_cut_short := is_cut_short OR done <> '{}' AND NOT distid_state.partitions_may_go_on(deadline);
        EXIT WHEN is_cut_short;
        FOREACH statement IN ARRAY step.repairs LOOP
            PERFORM distid_state.execute_under(statement, path);
            done := done || format('ran %s, to match %s', statement, tbl);
        END LOOP;
        CONTINUE WHEN NOT step.has_expired;
        IF step.may_hold_serial_keys THEN
            done := done || format('partition %s stays attached, because it may hold keys from a sequence', step.part);
        ELSIF step.part = in_use THEN
            RAISE WARNING object_in_use USING
                MESSAGE = format('partition %s stays attached, because it may still take new keys', step.part),
                DETAIL = 'No later partition has a row, and the key has no default that makes snowflakes.',
                HINT = 'It is detached once a later partition has a row. Or detach it by hand.';
        ELSIF distid_state.partitions_detach(tbl, step.part, path) THEN
            done := done || ('detached partition ' || step.part);
        END IF;
    END LOOP;

    -- Only now is it sure that the try will not be undone.
    FOREACH statement IN ARRAY done LOOP
        RAISE NOTICE '%', statement;
    END LOOP;
    IF is_cut_short THEN
        RAISE WARNING program_limit_exceeded USING
            MESSAGE = format('some partitions of %s are left to the next call', tbl),
            DETAIL = 'Changing more in one transaction would hold up its users, or fill the server''s lock table.',
            HINT = 'Commit, and call again.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_try(regclass, interval, int, interval, boolean, timestamptz, text) IS
'Internal: one try of snowflake_partitions';

CREATE OR REPLACE FUNCTION distid_state.partitions_keep(
    tbl regclass, span interval, ahead int, retain interval, time_zone text, path text, move boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' SET timezone = 'UTC' AS $$
DECLARE
    tries CONSTANT int := 30;
    -- Detaching waits for every reader. A long one, such as a dump, must not hold up new partitions.
    tries_to_tidy CONSTANT int := 10;
BEGIN
    PERFORM distid_state.partitions_check_arguments(tbl, span, ahead, retain);
    PERFORM distid_state.partitions_key(tbl);
    PERFORM set_config('timezone', distid_state.time_zone_named(time_zone), true);
    PERFORM distid_state.partitions_check_source(tbl, retain);

    FOR try IN 1..tries LOOP
        BEGIN
            IF move THEN
                PERFORM distid_state.partitions_try_move(tbl, span, ahead, path);
                RETURN;
            END IF;
            -- ATTACH and DETACH evaluate the owner's checks and index expressions.
            PERFORM distid_state.as_owner_of(tbl, format(
                'SELECT distid_state.partitions_try(%L, %L, %s, %L, %L, pg_catalog.clock_timestamp(), %L)',
                tbl::oid, span, ahead, retain, try <= tries_to_tidy, path), 'pg_catalog, pg_temp');
            IF try > tries_to_tidy AND EXISTS (SELECT FROM distid_state.partitions_untidy(tbl, now() - retain)) THEN
                RAISE WARNING lock_not_available USING
                    MESSAGE = format('no partition of %s was detached or altered', tbl),
                    DETAIL = 'Other sessions kept the table in use. Any missing partitions were created.',
                    HINT = 'The next call does the rest.';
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
COMMENT ON FUNCTION distid_state.partitions_keep(regclass, interval, int, interval, text, text, boolean) IS
'Internal: checks the arguments of snowflake_partitions, and tries until it has its locks';

CREATE OR REPLACE PROCEDURE @extschema@.snowflake_partitions(
    tbl regclass, span interval, ahead int DEFAULT 3, retain interval DEFAULT NULL, time_zone text DEFAULT 'UTC'
)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.partitions_keep(
        tbl, span, ahead, retain, time_zone, pg_catalog.current_setting('search_path'), move => false);
END
$$;
COMMENT ON PROCEDURE @extschema@.snowflake_partitions(regclass, interval, int, interval, text) IS
'Makes the present and coming calendar partitions of a table with a snowflake key, and detaches old ones';
