-- What an administrator does to a database's snowflakes, and sees of them.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_advance(past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark bigint;
    l distid_state.layout;
    next_at pg_catalog.timestamptz;
BEGIN
    PERFORM distid_state.require_admin();
    mark := distid_state.lock_mark('distid_state.mark');
    PERFORM distid_state.check_own_layout(), distid_state.check_layout();
    l := distid_state.configured_layout();
    next_at := distid_state.tick_start(l, distid_state.tick_above(l, distid_state.checked_id(l, past_id)));
    IF next_at > clock_timestamp() + (6000 + l.tick_ms) * interval '1 ms' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('snowflake ID %s is too far ahead of the clock', past_id),
            DETAIL = format('No ID could be issued until %s.', next_at),
            HINT = 'Check that the ID is of this layout. Then correct the clock.';
    END IF;
    PERFORM distid_state.store_layout(l);
    PERFORM setval('distid_state.mark', greatest(
        mark, greatest(past_id, pg_sequence_last_value('distid_state.tick_position'))
            | distid_state.low_bits(distid_state.time_shift(l))));
    PERFORM distid_state.close_tick();
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_advance(bigint) IS
'Admin: makes the later snowflake IDs of this database exceed an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_accept_layout() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark bigint;
    is_changed boolean := FALSE;
BEGIN
    PERFORM distid_state.require_admin();
    mark := distid_state.lock_mark('distid_state.mark');
    IF distid_state.is_exposed('distid_state') THEN
        is_changed := distid_state.layout_is_replaced();
        mark := distid_state.put_back_snowflakes();
    END IF;
    IF distid_state.configured_worker() IS NULL THEN
        PERFORM distid_state.check_layout();
    ELSIF pg_sequence_last_value('distid_state.layout_bits') IS NOT NULL
        AND NOT distid_state.layout_is_stored(distid_state.configured_layout()) THEN
        PERFORM distid_state.next_tick(distid_state.configured_layout(), mark, 0);
        PERFORM distid_state.retire_layout(nullif(distid_state.sound_layout(), distid_state.configured_layout()),
            distid_state.configured_layout(), coalesce(mark, -1));
        PERFORM distid_state.close_tick(), distid_state.store_layout(distid_state.configured_layout());
        is_changed := TRUE;
    END IF;
    RAISE SQLSTATE 'DI000';
EXCEPTION
    WHEN SQLSTATE 'DI000' THEN
        PERFORM distid_state.keep_own('earlier_layouts', distid_state.stored_history()::text), distid_state.renew_own_record(),
            distid_state.replan_readers() WHERE is_changed;
        RETURN;
    WHEN system_error OR sequence_generator_limit_exceeded THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'new snowflake layout would not continue above the database''s IDs',
            DETAIL = format('Under "%s" the database has reserved IDs up to %s, and "%s" has no larger ID for the present time, %s.',
                distid_state.layout_text(distid_state.sound_layout()), mark,
                distid_state.layout_text(distid_state.configured_layout()), clock_timestamp()),
            HINT = 'Go back to the database''s layout, or choose one with larger IDs, such as one with an earlier epoch.';
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_accept_layout() IS
'Admin: adopts the layout that distid_configure() was given';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_reset_clock() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l distid_state.layout;
    mark bigint;
    target bigint;
BEGIN
    PERFORM distid_state.require_admin();
    mark := distid_state.lock_mark('distid_state.mark');
    mark := greatest(mark, pg_sequence_last_value('distid_state.tick_position'));
    PERFORM distid_state.check_own_layout(), distid_state.check_layout();
    l := distid_state.configured_layout();
    -- Above every ID that was issued under a healthy clock.
    target := distid_state.lowest_id_at(l, clock_timestamp() + interval '1.000001 s');
    IF mark >= distid_state.lowest_id_at(l, clock_timestamp() + (2000 + l.tick_ms) * interval '1 ms') THEN
        PERFORM distid_state.close_tick(), setval('distid_state.mark', target - 1);
        RAISE WARNING USING
            MESSAGE = format('snowflake IDs with times from %s to %s may be issued again',
                distid_state.id_time(l, target), distid_state.tick_start(l, distid_state.tick_above(l, mark))),
            DETAIL = 'The mark was lowered, so nothing remembers the IDs issued while the clock ran ahead. '
                'The same worker ID would repeat them when the clock reaches their time.',
            HINT = 'Retire this database''s worker IDs before then: give it new ones, and give the old ones to no other.';
    ELSE
        RAISE NOTICE USING
            MESSAGE = 'the snowflake marks need no reset',
            DETAIL = 'None is further ahead of the clock than the clock rule allows.',
            HINT = 'If snowflake_next() fails, its error names the cause.';
    END IF;
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_reset_clock() IS
'Superuser: lowers the mark after a clock that ran far ahead was corrected';

-- Unlike pg_sequence_last_value(), a SELECT does not wait for distid_configure().
CREATE OR REPLACE FUNCTION distid_state.highest_mark() RETURNS bigint
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN greatest((SELECT last_value FROM distid_state.mark WHERE is_called),
        CASE WHEN NOT pg_is_in_recovery() THEN pg_sequence_last_value('distid_state.tick_position') END, -1);
END
$$;
COMMENT ON FUNCTION distid_state.highest_mark IS 'Internal: an ID in the highest tick that was opened, or -1';

CREATE OR REPLACE FUNCTION distid_state.snowflake_problem(worker_id bigint DEFAULT NULL)
RETURNS TABLE (code text, problem text, remedy text)
ROWS 1 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail pg_catalog.text;
BEGIN
    PERFORM distid_state.check_own_layout(), distid_state.check_layout();
    IF worker_id <> distid_state.configured_worker() AND NOT worker_id <@ distid_state.configured_shards() THEN
        PERFORM distid_state.refuse_shard(worker_id);
    ELSIF distid_state.configured_home() <> distid_state.present_home() THEN
        PERFORM distid_state.refuse_copy();
    END IF;
    PERFORM distid_state.next_tick(distid_state.configured_layout(), distid_state.highest_mark(), 0);
EXCEPTION WHEN invalid_parameter_value OR object_not_in_prerequisite_state OR system_error OR sequence_generator_limit_exceeded THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, remedy = PG_EXCEPTION_HINT;
    code := SQLSTATE;
    problem := format('%s%s. %s', upper(left(SQLERRM, 1) COLLATE "C"), substr(SQLERRM, 2), detail);
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION distid_state.snowflake_problem(bigint) IS 'Internal: why the next snowflake_next() would fail';

CREATE OR REPLACE FUNCTION distid_state.server_problems()
RETURNS TABLE (severity text, subject text, problem text, remedy text)
ROWS 1 LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'error', 'rights', 'The grants on distid''s functions are lost, as after a restore with --no-acl or '
        'under default privileges. Roles may be refused.', 'Run distid-portable.sql again.'
    FROM pg_proc p
    WHERE p.oid = 'distid_state.open_tick(bigint)'::regprocedure AND EXISTS (
        SELECT FROM aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) WHERE grantee <> p.proowner)
    UNION ALL
    SELECT 'error', 'rights', format('The generators run as the superuser %I, in another role''s database.', o.rolname),
        format('As %I, run distid-portable.sql again. It hands them to the database''s owner.', o.rolname)
    FROM pg_namespace n JOIN pg_roles o ON o.oid = n.nspowner, pg_database d JOIN pg_roles r ON r.oid = d.datdba
    WHERE n.nspname = 'distid_state' AND d.datname = current_database() AND o.rolsuper AND NOT r.rolsuper
    UNION ALL
    SELECT 'error', format('tag %L', tag), problem, remedy FROM distid_state.tags_without_floor() tag, distid_state.lost_floor(tag)
    UNION ALL
    SELECT 'warning', 'citus', 'The portable edition does not support Citus, whose nodes may make the same IDs.',
        'Turn the portable edition into the extension, and set distid.worker_id = citus.'
    WHERE to_regclass('pg_catalog.pg_dist_node') IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.server_problems() IS
'Monitoring: the findings of distid_check that are particular to this edition';

CREATE OR REPLACE FUNCTION distid_state.highest_reserved() RETURNS bigint
LANGUAGE sql AS 'SELECT NULL::pg_catalog.int8';
COMMENT ON FUNCTION distid_state.highest_reserved() IS 'Internal: NULL, since in this edition a reservation ends at the mark';

CREATE OR REPLACE FUNCTION distid_state.snowflake_status()
RETURNS TABLE (
    worker_id int, layout text, runs_out_at timestamptz, lead interval, reserved_until timestamptz,
    ids bigint, waits bigint, clock_refusals bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l distid_state.layout := distid_state.configured_layout();
    mark bigint := nullif(distid_state.highest_mark(), -1);
BEGIN
    worker_id := distid_state.configured_worker();
    layout := distid_state.layout_text(l);
    runs_out_at := distid_state.tick_start(l, distid_state.low_bits(l.time_bits) + 1.0);
    lead := greatest(
        least(distid_state.tick_start(l, distid_state.tick_above(l, mark) - 1), '290000-01-01') - clock_timestamp(), '0');
    l := distid_state.own_layout();
    reserved_until := CASE WHEN mark IS NOT NULL THEN distid_state.tick_start(l, distid_state.tick_above(l, mark)) END;
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION distid_state.snowflake_status() IS 'Monitoring: the row of snowflake_status';

CREATE OR REPLACE VIEW @extschema@.snowflake_status AS SELECT * FROM distid_state.snowflake_status();
COMMENT ON VIEW @extschema@.snowflake_status IS 'Monitoring: the snowflakes of this database';
