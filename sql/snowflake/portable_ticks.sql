-- The portable generator.
--
-- One tick is open at a time. The mark, which is logged, holds the last ID of that tick. The counter,
-- which is not, holds a position: the same tick, and in the bits below it a count. A call reads the
-- mark, then takes a position with nextval, and uses it only if both are of one tick. Any other call
-- opens a tick above both, under a lock.
--
-- The counter is set before the mark, so whoever sees the new mark gets a new position. The mark is
-- logged before any row that holds an ID of its tick, so no crash or failover keeps such a row without
-- the mark. Either one empties the counter, which closes the tick.

CREATE UNLOGGED SEQUENCE IF NOT EXISTS distid_state.tick_position
MINVALUE -4611686018427387904 START -4611686018427387904 CYCLE;
COMMENT ON SEQUENCE distid_state.tick_position IS 'Admin: the open tick, and the count of its snowflakes';

-- currval is a session's own, outlives ROLLBACK, and ends with DISCARD ALL.
CREATE UNLOGGED SEQUENCE IF NOT EXISTS distid_state.last_id MINVALUE 0;
COMMENT ON SEQUENCE distid_state.last_id IS 'Admin: its currval is the last snowflake of a session';

CREATE OR REPLACE FUNCTION distid_state.close_tick() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A subscription or a restore may have set the mark back.
    PERFORM setval('distid_state.mark', place | distid_state.low_bits(distid_state.time_shift(distid_state.configured_layout())))
    FROM pg_sequence_last_value('distid_state.tick_position') place WHERE place > coalesce(pg_sequence_last_value('distid_state.mark'), -1);
    RETURN setval('distid_state.tick_position', -4611686018427387904);
END
$$;
COMMENT ON FUNCTION distid_state.close_tick IS 'Private: makes the next call open a new tick';

CREATE OR REPLACE FUNCTION distid_state.may_use(l distid_state.layout, mark bigint, place bigint) RETURNS boolean
RETURN place & (-1::bigint << l.sequence_bits) = mark & (-1::bigint << distid_state.time_shift(l))
    -- The tick has not ended, and it starts at most a second from now.
    AND width_bucket(
        date_part('epoch', clock_timestamp()) - (mark >> distid_state.time_shift(l))::float8 * (l.tick_ms / 1000.0),
        (l.epoch_ms - 1000) / 1000::float8, (l.epoch_ms + l.tick_ms) / 1000::float8, 1) = 1;
COMMENT ON FUNCTION distid_state.may_use IS 'Private: whether a position lies in the open tick, and the clock allows it';

CREATE OR REPLACE FUNCTION distid_state.id_at(l distid_state.layout, place bigint, worker_id bigint) RETURNS bigint
IMMUTABLE
RETURN CASE WHEN l.worker_last
    THEN distid_state.compose(l, place >> distid_state.time_shift(l), worker_id, place & distid_state.low_bits(l.sequence_bits))
    ELSE place | (worker_id << l.sequence_bits) END;
COMMENT ON FUNCTION distid_state.id_at IS 'Private: the snowflake of a usable position and a worker ID';

CREATE OR REPLACE FUNCTION distid_state.tick_above(l distid_state.layout, id bigint) RETURNS numeric
IMMUTABLE PARALLEL SAFE RETURN coalesce((id >> distid_state.time_shift(l))::numeric + 1, 0);
COMMENT ON FUNCTION distid_state.tick_above IS 'Internal: the first tick whose IDs all exceed an ID';

-- The clock rule, with the extension's defaults: up to 1 s ahead of the clock at once, and up to 5 s
-- more after a wait. A healthy clock is never an error, so one tick is free.
CREATE OR REPLACE FUNCTION distid_state.next_tick(
    l distid_state.layout, past_id bigint, waited_ms numeric, OUT tick bigint, OUT wait_ms numeric
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clock pg_catalog.timestamptz := clock_timestamp();
    now_ms numeric := extract(epoch FROM clock) * 1000 - l.epoch_ms;
    above numeric := distid_state.tick_above(l, past_id);
    wanted numeric := greatest(div(now_ms, l.tick_ms), above);
BEGIN
    -- Opening a tick costs about as much as an INSERT. Under steady traffic, one that starts a little
    -- ahead of the clock serves for 10 ms.
    IF l.tick_ms = 1 AND now_ms BETWEEN above AND above + 10 AND wanted + 9 <= distid_state.low_bits(l.time_bits) THEN
        wanted := wanted + 9;
    END IF;
    wait_ms := greatest(wanted * l.tick_ms - now_ms - 1000, 0);
    IF wanted > distid_state.low_bits(l.time_bits) THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = 'snowflake layout has run out of time bits',
            DETAIL = format('Layout "%s" ends at %s.', distid_state.layout_text(l),
                distid_state.tick_start(l, distid_state.low_bits(l.time_bits) + 1.0)),
            HINT = 'Call distid_configure() with a layout that has more time bits and larger IDs, and then '
                'snowflake_accept_layout().';
    ELSIF now_ms < 0 THEN
        RAISE system_error USING
            MESSAGE = 'system clock is before the snowflake epoch',
            DETAIL = format('The clock reads %s, and layout "%s" starts at %s.',
                clock, distid_state.layout_text(l), distid_state.tick_start(l, 0)),
            HINT = 'Correct the clock, or call distid_configure() with a layout that has an earlier epoch.';
    ELSIF wait_ms > 5000 + l.tick_ms OR (wait_ms > 0 AND waited_ms > 6000 + l.tick_ms) THEN
        RAISE system_error USING
            MESSAGE = 'system clock is behind the last snowflake ID',
            DETAIL = format('The clock reads %s, %s s before the last reserved ID.', clock, round(wait_ms / 1000 + 1, 1)),
            HINT = 'Correct the clock. If the clock ran ahead earlier and is right now, give the database new worker IDs, and then call snowflake_reset_clock().';
    END IF;
    tick := wanted;
END
$$;
COMMENT ON FUNCTION distid_state.next_tick IS
'Internal: the tick for the snowflake after an ID, and how long that must wait';

CREATE OR REPLACE FUNCTION distid_state.open_tick(worker_id bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l distid_state.layout := distid_state.configured_layout();
    mark bigint;
    place bigint;
    is_stored boolean;
    lost bigint;
    next pg_catalog.record;
    waited_ms numeric := 0;
BEGIN
    IF current_setting('server_version_num')::int >= 190000 AND distid_state.is_exposed('distid_state') THEN
        PERFORM distid_state.make_good();
    END IF;
    LOOP
        BEGIN
            mark := distid_state.lock_mark('distid_state.mark');
            is_stored := distid_state.layout_is_stored(l);
            IF NOT is_stored OR worker_id IS NULL THEN
                PERFORM distid_state.check_own_layout(), distid_state.check_layout();
            END IF;
            place := nextval('distid_state.tick_position');
            IF distid_state.may_use(l, mark, place) IS NOT TRUE THEN
                -- The position counts too, in case the mark was set back. If a crash has emptied it, no
                -- tick was further ahead of the clock than a second.
                IF place < 0 AND lost IS NULL AND distid_state.is_exposed('distid_state') THEN
                    lost := distid_state.lowest_id_at(l, clock_timestamp() + interval '1 s');
                END IF;
                next := distid_state.next_tick(l, greatest(mark, place, lost), waited_ms);
                place := NULL;
                IF next.wait_ms = 0 THEN
                    IF NOT is_stored THEN
                        PERFORM distid_state.store_layout(l);
                    END IF;
                    -- A tick starts somewhere in its lower half, so that id % n spreads at low traffic.
                    -- The place is random, so that two quiet databases with one worker ID seldom meet.
                    place := setval('distid_state.tick_position', (next.tick << distid_state.time_shift(l))
                        | (uuid_hash(gen_random_uuid()) & (distid_state.low_bits(l.sequence_bits) >> 1)));
                    mark := setval('distid_state.mark', place | distid_state.low_bits(distid_state.time_shift(l)));
                END IF;
            END IF;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN
            IF place IS NOT NULL THEN
                RETURN distid_state.id_at(l, place, worker_id);
            END IF;
        END;
        -- In short sleeps, so that a corrected clock is soon noticed.
        PERFORM pg_sleep(least(next.wait_ms, 100) / 1000);
        waited_ms := waited_ms + least(ceil(next.wait_ms), 100);
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.open_tick IS 'Private: the next snowflake, in a new tick if need be';

-- A copy can come with its source's tick still open. The first condition is a constant in the plan.
CREATE OR REPLACE FUNCTION distid_state.issue(l distid_state.layout, mark bigint, place bigint, worker_id bigint)
RETURNS bigint
RETURN setval('distid_state.last_id', CASE
    WHEN distid_state.is_away_from(distid_state.configured_home()) THEN distid_state.refuse_copy()
    WHEN distid_state.may_use(l, mark, place) THEN distid_state.id_at(l, place, worker_id)
    ELSE distid_state.open_tick(worker_id) END);
COMMENT ON FUNCTION distid_state.issue IS 'Private: the next snowflake, from a position if that is usable';

CREATE OR REPLACE FUNCTION distid_state.refuse_shard(worker_id bigint) RETURNS bigint
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.check_layout(), distid_state.checked_worker(distid_state.configured_layout(), worker_id);
    RAISE invalid_parameter_value USING
        MESSAGE = format('worker ID %s does not belong to this database', worker_id),
        DETAIL = format('Its worker ID is %s, and its shard IDs are "%s".', distid_state.configured_worker(), (
            SELECT string_agg(concat_ws('-', lower(run), nullif(upper(run) - 1, lower(run))), ',')
            FROM unnest(distid_state.configured_shards()) run)),
        HINT = 'Write to the database that has this shard. While a shard is being moved, none has it: '
               'finish the move. Only a new shard''s ID belongs in the shard_ids of distid_configure here.';
END
$$;
COMMENT ON FUNCTION distid_state.refuse_shard IS 'Internal: raises the error for another database''s worker ID';

-- Setting the search_path would double the time of a call. So the two generators hold no operator,
-- and name the schema of each function. PL/pgSQL sets up each inlined operator again in every
-- transaction, which is most of what a single insert pays.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_next() RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
    mark bigint := pg_catalog.pg_sequence_last_value('distid_state.mark');
    place bigint := pg_catalog.nextval('distid_state.tick_position');
BEGIN
    RETURN distid_state.issue(distid_state.configured_layout(), mark, place, distid_state.configured_worker());
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_next() IS 'The next snowflake ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_next(worker_id bigint) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
    mark bigint := pg_catalog.pg_sequence_last_value('distid_state.mark');
    place bigint := pg_catalog.nextval('distid_state.tick_position');
BEGIN
    IF (worker_id OPERATOR(pg_catalog.=) distid_state.configured_worker()
        OR worker_id OPERATOR(pg_catalog.<@) distid_state.configured_shards()) IS NOT TRUE THEN
        RETURN distid_state.refuse_shard(worker_id);
    END IF;
    RETURN distid_state.issue(distid_state.configured_layout(), mark, place, worker_id);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_next(bigint) IS
'The next snowflake ID of one of the worker IDs that this database owns';

-- This form of body is bound to the functions, and not to their schema's name, which its owner can give to another.
CREATE OR REPLACE FUNCTION distid_state.next_of(shard_id bigint) RETURNS bigint
RETURN CASE WHEN shard_id IS NULL THEN @extschema@.snowflake_next() ELSE @extschema@.snowflake_next(shard_id) END;
COMMENT ON FUNCTION distid_state.next_of IS 'Private: the next snowflake of a shard, or of the worker ID for NULL';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_last() RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN currval('distid_state.last_id');
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_last() IS 'The last snowflake ID of this session, or NULL';
