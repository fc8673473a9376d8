-- A database's ranges in the portable edition: the same rules as src/logic/snowflake/ranges.rs.

DO $$
BEGIN
    IF to_regtype('distid_state.era') IS NULL THEN
        CREATE TYPE distid_state.era AS (
            l distid_state.layout, first_id bigint, last_id bigint, until timestamptz,
            quick int8range,  -- the IDs whose time to_timestamp() gives exactly
            shifts int [], masks bigint []);  -- of the worker ID, sequence, datacenter and machine
        CREATE TYPE distid_state.ranges AS (old_keys bigint, eras distid_state.era []);
    END IF;
END
$$;
COMMENT ON TYPE distid_state.era IS 'The IDs that one layout made';
COMMENT ON TYPE distid_state.ranges IS 'The highest old key if there is one, and the eras from the latest back';

CREATE OR REPLACE FUNCTION distid_state.last_id_before(l distid_state.layout, unix_ms bigint) RETURNS bigint
IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN unix_ms <= l.epoch_ms THEN -1 ELSE
    (least((unix_ms - l.epoch_ms - 1) / l.tick_ms, distid_state.low_bits(l.time_bits)) << distid_state.time_shift(l))
    | distid_state.low_bits(distid_state.time_shift(l)) END;
COMMENT ON FUNCTION distid_state.last_id_before IS 'Internal: the highest ID whose time is before a moment, or -1';

CREATE OR REPLACE FUNCTION distid_state.read_ranges() RETURNS distid_state.ranges
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A change of layout writes the history first, so the layout must be read first.
    present distid_state.layout := distid_state.own_layout();
    history bigint[] := distid_state.history();
    old_keys bigint := nullif(distid_state.highest_old_key(), 0);
    eras distid_state.era[];
    l distid_state.layout;
    first_id bigint;
    last_id bigint;
    quick_from bigint;
    machine_bits int;
    worker_shift int;
BEGIN
    PERFORM distid_state.check_own_layout();
    FOR place IN 1..coalesce(array_length(history, 1), 0) + 1 LOOP
        l := present;
        IF history[place][1] IS NOT NULL THEN
            l := distid_state.layout_of(history[place][1], history[place][2]);
            IF distid_state.layout_flaw(l) IS NOT NULL OR distid_state.layout_digits(l) <> history[place][2] THEN
                PERFORM distid_state.refuse_history();
            END IF;
        END IF;
        first_id := coalesce(greatest(old_keys, history[place - 1][3], CASE WHEN place > 1 THEN
            distid_state.last_id_before(l, history[place - 1][4] - 86400000) END) + 1, -9223372036854775808);
        last_id := coalesce(history[place][3], 9223372036854775807);
        -- From 1970 to 2106, a float8 of seconds is exact to a quarter of a microsecond.
        quick_from := greatest(first_id, least(distid_state.last_id_before(l, 0), 9223372036854775806) + 1);
        machine_bits := l.worker_bits - l.datacenter_bits;
        worker_shift := CASE WHEN l.worker_last THEN 0 ELSE l.sequence_bits END;
        eras := ROW(
            l, first_id, last_id, distid_state.from_unix_ms(history[place][4]),
            int8range(quick_from, greatest(quick_from, least(last_id, distid_state.last_id_before(l, 4294967296000)))),
            ARRAY[worker_shift, CASE WHEN l.worker_last THEN l.worker_bits ELSE 0 END, worker_shift + machine_bits, worker_shift],
            ARRAY[distid_state.low_bits(l.worker_bits), distid_state.low_bits(l.sequence_bits),
                  distid_state.low_bits(nullif(l.datacenter_bits, 0)),
                  CASE WHEN l.datacenter_bits > 0 THEN distid_state.low_bits(machine_bits) END]
        )::distid_state.era || eras;
    END LOOP;
    RETURN ROW(old_keys, eras)::distid_state.ranges;
END
$$;
COMMENT ON FUNCTION distid_state.read_ranges IS 'Internal: the ranges of this database as they are now';

-- It is IMMUTABLE so that a plan holds the ranges as constants. While a change of layout waits to be accepted, it
-- gives NULL, and each row reads the ranges: no ROLLBACK undoes the acceptance, so it cannot have plans made again.
CREATE OR REPLACE FUNCTION distid_state.ranges_to_plan(configured distid_state.layout) RETURNS distid_state.ranges
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r distid_state.ranges := distid_state.read_ranges();
BEGIN
    RETURN CASE WHEN (r.eras[1]).l = configured THEN r END;
END
$$;
COMMENT ON FUNCTION distid_state.ranges_to_plan IS 'Internal: the ranges of this database, unless its layout is about to change';

-- A plan that has inlined this is made again when it or configured_layout changes.
-- A transaction that is already open learns of that with its next new lock.
CREATE OR REPLACE FUNCTION distid_state.own_ranges() RETURNS distid_state.ranges
STABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.ranges_to_plan(distid_state.configured_layout())';
COMMENT ON FUNCTION distid_state.own_ranges IS 'Internal: the ranges for a reader that names no layout';

CREATE OR REPLACE FUNCTION distid_state.replan_readers() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Two changes of one function at once would fail, so they queue for this lock.
    ALTER SEQUENCE distid_state.old_keys OWNED BY NONE;
    ALTER FUNCTION distid_state.own_ranges STABLE;
END
$$;
COMMENT ON FUNCTION distid_state.replan_readers IS 'Private: has every plan that holds the ranges made again';

CREATE OR REPLACE FUNCTION distid_state.era_of(r distid_state.ranges, id bigint) RETURNS distid_state.era
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    era distid_state.era;
BEGIN
    FOREACH era IN ARRAY coalesce(r.eras, (distid_state.read_ranges()).eras) LOOP
        IF id BETWEEN era.first_id AND era.last_id THEN
            RETURN era;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.era_of IS 'Internal: the era of an ID; NULL if it is no snowflake';

CREATE OR REPLACE FUNCTION distid_state.era_at(r distid_state.ranges, moment timestamptz) RETURNS distid_state.era
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    era distid_state.era;
    oldest distid_state.era;
BEGIN
    FOREACH era IN ARRAY coalesce(r.eras, (distid_state.read_ranges()).eras) LOOP
        IF era.until IS NULL OR moment < era.until THEN
            oldest := era;
        END IF;
    END LOOP;
    RETURN oldest;
END
$$;
COMMENT ON FUNCTION distid_state.era_at IS 'Internal: the era that made the IDs of a moment';

CREATE OR REPLACE FUNCTION distid_state.layout_of_id(id bigint) RETURNS text
STABLE STRICT PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS 'SELECT distid_state.layout_text((distid_state.era_of(NULL, id)).l)';
COMMENT ON FUNCTION distid_state.layout_of_id IS 'Internal: the layout that made an ID; NULL if it is no snowflake';

CREATE OR REPLACE FUNCTION distid_state.old_keys_limit() RETURNS bigint
PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN distid_state.from_unix_ms((l).epoch_ms + 3600000) <= least(clock_timestamp(), until)
        THEN distid_state.last_id_before(l, (l).epoch_ms + 3600000) ELSE 0 END
    FROM distid_state.era_at(NULL, '-infinity')
$$;
COMMENT ON FUNCTION distid_state.old_keys_limit IS 'Internal: the highest ID that a migration may declare an old key';

CREATE OR REPLACE FUNCTION distid_state.present_id() RETURNS bigint
PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.lowest_id_at(l, clock_timestamp() - (l.tick_ms * 1000 - 1) * interval '1 us') FROM distid_state.own_layout() l
$$;
COMMENT ON FUNCTION distid_state.present_id IS 'Internal: the lowest ID of the present tick';

CREATE OR REPLACE FUNCTION distid_state.retire_layout(old distid_state.layout, new distid_state.layout, mark bigint) RETURNS void
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    history bigint[] := distid_state.history();
    until bigint := new.epoch_ms + div(extract(epoch FROM clock_timestamp()) * 1000 - new.epoch_ms, new.tick_ms) * new.tick_ms;
    below_new bigint := distid_state.last_id_before(new, until);
    kept int := (SELECT count(*) FROM generate_subscripts(history, 1) place WHERE history[place][3] < greatest(mark, below_new));
BEGIN
    -- What a stray nextval leaves of the new layout has made no ID. A preset is written with no key.
    IF (old.epoch_ms - new.epoch_ms, distid_state.layout_digits(old) - distid_state.layout_digits(new)) IN ((1, 0), (0, 1))
        AND distid_state.layout_text(old) ~ '=' THEN
        RETURN;
    END IF;
    -- A layout that has made nothing is forgotten if the new one needs its IDs.
    IF history[kept + 1][1] IS NOT NULL THEN
        old := distid_state.layout_of(history[kept + 1][1], history[kept + 1][2]);
    END IF;
    PERFORM distid_state.store_history(history[:kept] || ARRAY[[old.epoch_ms, distid_state.layout_digits(old), greatest(mark, least(
        distid_state.last_id_before(old, until + 86400000), below_new,
        div(distid_state.last_id_before(old, until)::numeric + below_new, 2)::bigint)), until]]);
END
$$;
COMMENT ON FUNCTION distid_state.retire_layout IS 'Private: remembers a layout as another takes over above a mark';
