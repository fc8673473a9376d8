-- A refresh also overwrites the layout, the earlier layouts and the old keys. So from PostgreSQL 19 on they have a
-- second copy, the own record, which counts while the sequences are exposed. It is JSON in the text of a function,
-- which no publication covers, no crash empties, and the extension can read without running it.

DO $$
BEGIN
    IF to_regprocedure('distid_state.own_record()') IS NULL THEN
        CREATE FUNCTION distid_state.own_record() RETURNS void LANGUAGE sql AS '-- {}';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.own_record IS 'Private: its text says how this database''s own IDs were made';

CREATE OR REPLACE FUNCTION distid_state.own_value(part text) RETURNS text
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int < 190000 OR NOT distid_state.is_exposed('distid_state') THEN
        RETURN NULL;
    END IF;
    -- A copy has its source's record, which is no newer than that source's own sequences.
    RETURN CASE WHEN distid_state.configured_home() <> distid_state.present_home()
        AND NOT distid_state.is_foreign('distid_state', 'distid_state.mark') THEN NULL
        ELSE distid_state.read_own_record('distid_state') ->> part END;
END
$$;
COMMENT ON FUNCTION distid_state.own_value IS 'Internal: a part of the own record, if its sequences may have been overwritten';

CREATE OR REPLACE FUNCTION distid_state.recorded_layout() RETURNS distid_state.layout
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers bigint[] := distid_state.own_value('layout');
BEGIN
    RETURN CASE WHEN numbers IS NOT NULL THEN distid_state.layout_of(numbers[1], numbers[2]) END;
END
$$;
COMMENT ON FUNCTION distid_state.recorded_layout IS 'Internal: the layout in the own record, if its sequences may have been overwritten';

CREATE OR REPLACE FUNCTION distid_state.keep_own(part text, value text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int >= 190000
        AND distid_state.read_own_record('distid_state') ->> part IS DISTINCT FROM value THEN
        -- Its lock keeps other writers of the record out.
        PERFORM distid_state.replan_readers();
        EXECUTE format('CREATE OR REPLACE FUNCTION distid_state.own_record() RETURNS void LANGUAGE sql AS %L',
            '-- ' || (distid_state.read_own_record('distid_state') || jsonb_build_object(part, value))::text);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.keep_own IS 'Private: writes a part of the own record';

CREATE OR REPLACE FUNCTION distid_state.sign_witness(lsn bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM setval('distid_state.witness_lsn',
        (coalesce((distid_state.read_own_record('distid_state') ->> 'signature')::bigint, 0) << 40) | (lsn & distid_state.low_bits(40)));
END
$$;
COMMENT ON FUNCTION distid_state.sign_witness IS 'Private: notes that a write of the witness has been made good, and by which database';

CREATE OR REPLACE FUNCTION distid_state.renew_signature() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int >= 190000 THEN
        PERFORM distid_state.keep_own('signature', greatest(uuid_hash(gen_random_uuid()) & distid_state.low_bits(23), 1)::text);
        PERFORM distid_state.sign_witness(pg_sequence_last_value('distid_state.witness_lsn'))
        WHERE NOT distid_state.is_exposed('distid_state');
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.renew_signature IS 'Private: gives this database a random signature, apart from its source''s';

-- A first draw cannot write the record, since its transaction may roll back.
CREATE OR REPLACE FUNCTION distid_state.may_have_issued() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (distid_state.own_value('has_issued')::boolean OR pg_sequence_last_value('distid_state.mark') IS NOT NULL
        OR pg_sequence_last_value('distid_state.tick_position') >= 0 OR distid_state.was_reset('distid_state.tick_position')) IS TRUE;
END
$$;
COMMENT ON FUNCTION distid_state.may_have_issued IS 'Private: whether a database whose layout is not stored may have snowflakes';

CREATE OR REPLACE FUNCTION distid_state.layout_is_replaced() RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own distid_state.layout := distid_state.recorded_layout();
BEGIN
    IF own IS NULL THEN
        RETURN FALSE;
    END IF;
    -- A layout that is configured, or last was, was chosen here. A ROLLBACK of its acceptance undoes only the record.
    RETURN (own <> coalesce(distid_state.sound_layout(), distid_state.configured_layout()))
        AND distid_state.sound_layout() IS DISTINCT FROM distid_state.configured_layout()
        AND distid_state.sound_layout()::text IS DISTINCT FROM distid_state.own_value('configured');
END
$$;
COMMENT ON FUNCTION distid_state.layout_is_replaced IS 'Internal: whether the sequences no longer have this database''s layout';

CREATE OR REPLACE FUNCTION distid_state.check_own_layout() RETURNS void
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF distid_state.layout_is_replaced() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('a subscription or a restore has overwritten the database''s snowflake layout "%s"',
                distid_state.layout_text(distid_state.recorded_layout())),
            DETAIL = format('The layout in force would be "%s".', distid_state.layout_text(distid_state.own_layout())),
            HINT = concat('If this database has snowflakes of its own, stop subscribing to sequences, and call snowflake_accept_layout(), '
                'which first puts its layout back.', CASE WHEN distid_state.stored_layout() IS NOT NULL
                THEN ' If it has none, call distid_configure() with the other layout.' END);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_own_layout IS 'Internal: fails while IDs would be made or read by another database''s layout';

CREATE OR REPLACE FUNCTION distid_state.renew_own_record() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l distid_state.layout;
    has_issued boolean;
BEGIN
    IF current_setting('server_version_num')::int < 190000 THEN
        RETURN;
    END IF;
    l := distid_state.own_layout();
    has_issued := distid_state.stored_layout() IS NOT NULL OR distid_state.recorded_layout() IS NOT NULL AND distid_state.may_have_issued();
    IF has_issued AND distid_state.layout_is_replaced() THEN
        PERFORM distid_state.keep_own('has_issued', 'true');
        RAISE WARNING USING
            MESSAGE = format('this database may have issued IDs under layout "%s"',
                distid_state.layout_text(distid_state.recorded_layout())),
            DETAIL = 'A subscription or a restore has overwritten that layout, so snowflake_next() fails.',
            HINT = 'See distid_check().';
        RETURN;
    END IF;
    PERFORM distid_state.keep_own('has_issued', has_issued::text),
        distid_state.keep_own('configured', distid_state.configured_layout()::text),
        distid_state.keep_own('layout',
            CASE WHEN distid_state.configured_worker() IS NOT NULL THEN ARRAY[l.epoch_ms, distid_state.layout_digits(l)]::text END),
        distid_state.keep_own('old_keys', distid_state.highest_old_key()::text),
        distid_state.keep_own('earlier_layouts', distid_state.history()::text);
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN; -- The sequences are damaged, as their readers say.
END
$$;
COMMENT ON FUNCTION distid_state.renew_own_record IS 'Private: brings the own record up to date';

-- The caller holds the mark's lock, in a block that it aborts.
CREATE OR REPLACE FUNCTION distid_state.put_back_snowflakes() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own distid_state.layout := distid_state.recorded_layout();
    l distid_state.layout := distid_state.sound_layout();
    mark bigint := pg_sequence_last_value('distid_state.mark');
    place bigint := pg_sequence_last_value('distid_state.tick_position');
BEGIN
    IF distid_state.layout_is_replaced() THEN
        -- The mark and the earlier layouts belong to the other layout.
        l := own;
        mark := NULL;
        PERFORM distid_state.write_history(distid_state.own_value('earlier_layouts')::bigint[]);
    ELSIF pg_sequence_last_value('distid_state.layout_bits') IS NULL AND distid_state.may_have_issued() THEN
        l := own;
    END IF;
    IF l IS NULL THEN
        RETURN mark;
    END IF;
    -- No tick was opened further ahead of the clock than a second.
    mark := greatest(mark, CASE WHEN place >= 0 THEN place | distid_state.low_bits(distid_state.time_shift(l))
        ELSE distid_state.last_id_before(l, (extract(epoch FROM clock_timestamp()) * 1000)::bigint + 1001) END);
    PERFORM setval('distid_state.mark', mark), distid_state.store_layout(l);
    RETURN mark;
END
$$;
COMMENT ON FUNCTION distid_state.put_back_snowflakes IS 'Private: gives the sequences this database''s own layout and mark again';

-- Draws call this, so it gives up rather than wait or fail. A later one tries again.
CREATE OR REPLACE FUNCTION distid_state.make_good() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' AS $$
DECLARE
    written pg_catalog.pg_lsn;
    tag pg_catalog.record;
    mark bigint;
BEGIN
    IF NOT distid_state.is_overwritten('distid_state') OR distid_state.is_subscribed('distid_state.mark')
        OR distid_state.layout_is_replaced() THEN
        RETURN;
    END IF;
    written := (pg_get_sequence_data('distid_state.witness')).page_lsn;
    FOR tag IN SELECT oid, relname FROM pg_class WHERE (relnamespace, relkind) = ('distid_tags'::regnamespace, 'S') LOOP
        BEGIN
            mark := distid_state.claim_mark(tag.oid);
            IF distid_state.floor_is_lost('distid_state', tag.relname, tag.oid) THEN
                RAISE object_not_in_prerequisite_state;
            END IF;
            PERFORM setval(tag.oid, floor) FROM pg_sequence_last_value(distid_state.floor_of(tag.relname)) floor
            WHERE floor > coalesce(mark, -1);
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
        END;
    END LOOP;
    PERFORM distid_state.lock_mark('distid_state.mark');
    PERFORM distid_state.put_back_snowflakes();
    PERFORM distid_state.write_history(distid_state.history()) WHERE distid_state.history() <> distid_state.stored_history();
    PERFORM setval('distid_state.old_keys', distid_state.highest_old_key())
    WHERE distid_state.highest_old_key() > coalesce(pg_sequence_last_value('distid_state.old_keys'), 0);
    PERFORM distid_state.sign_witness((written - '0/0')::bigint);
    RAISE SQLSTATE 'DI000';
-- PostgreSQL raises the last for a sequence that was dropped meanwhile.
EXCEPTION WHEN SQLSTATE 'DI000' OR lock_not_available OR object_not_in_prerequisite_state OR numeric_value_out_of_range OR internal_error THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION distid_state.make_good IS 'Private: once no subscription is left, puts back all that one has set back';
