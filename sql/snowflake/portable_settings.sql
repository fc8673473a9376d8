-- A database's settings, and the layout of the IDs that it has issued.
--
-- distid_configure() writes the settings into the bodies of three functions. PostgreSQL inlines
-- those as constants, dumps them, and plans their callers again when they change. They are STABLE
-- because it would keep no record of having evaluated an IMMUTABLE one.

CREATE OR REPLACE FUNCTION distid_state.store_settings(worker_id int, l distid_state.layout, shard_ids int8multirange)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    template pg_catalog.text := 'CREATE OR REPLACE FUNCTION distid_state.%s() RETURNS %s STABLE PARALLEL SAFE RETURN %L::%2$s';
BEGIN
    EXECUTE format(template, 'configured_worker', 'int', worker_id);
    EXECUTE format(template, 'configured_layout', 'distid_state.layout', l);
    EXECUTE format(template, 'configured_shards', 'int8multirange', shard_ids);
END
$$;
COMMENT ON FUNCTION distid_state.store_settings IS 'Private: stores the settings of this database';

DO $$
BEGIN
    IF to_regprocedure('distid_state.configured_worker()') IS NULL THEN
        PERFORM distid_state.store_settings(NULL, '(1735689600000,1,41,10,12,5,f)', '{}');
    END IF;
    IF to_regprocedure('distid_state.configured_home()') IS NULL THEN
        PERFORM distid_state.store_home(distid_state.configured_worker() IS NOT NULL);
    END IF;
    IF to_regprocedure('distid_state.layout_is_chosen()') IS NULL THEN
        CREATE FUNCTION distid_state.layout_is_chosen() RETURNS boolean STABLE RETURN FALSE;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.configured_home IS 'Internal: where distid_configure() was called; NULL if copies may issue';
COMMENT ON FUNCTION distid_state.layout_is_chosen IS 'Internal: whether distid_configure() was ever given a layout';
COMMENT ON FUNCTION distid_state.configured_worker IS 'Internal: the worker ID that distid_configure() was given';
COMMENT ON FUNCTION distid_state.configured_layout IS 'Internal: the layout that distid_configure() was given';
COMMENT ON FUNCTION distid_state.configured_shards IS 'Internal: the shard IDs that distid_configure() was given';

-- Some tools add one number to every sequence. If both of these differ by the same from the configured
-- layout, they still stand for it.
CREATE OR REPLACE FUNCTION distid_state.stored_layout() RETURNS distid_state.layout
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    epoch_ms bigint := pg_sequence_last_value('distid_state.layout_epoch');
    digits bigint := pg_sequence_last_value('distid_state.layout_bits');
    l distid_state.layout := distid_state.configured_layout();
BEGIN
    IF epoch_ms IS NULL OR digits IS NULL THEN
        RETURN NULL;
    ELSIF epoch_ms::numeric - digits = l.epoch_ms - distid_state.layout_digits(l) THEN
        RETURN l;
    END IF;
    l := distid_state.layout_of(epoch_ms, digits);
    IF distid_state.layout_flaw(l) IS NOT NULL OR distid_state.layout_digits(l) <> digits THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the database''s stored snowflake layout is damaged',
            DETAIL = format('layout_epoch is %s and layout_bits is %s.', epoch_ms, digits),
            HINT = 'Check the layout that distid_configure() was given. Then call snowflake_accept_layout(), '
                'and snowflake_advance() with the highest key.';
    END IF;
    RETURN l;
END
$$;
COMMENT ON FUNCTION distid_state.stored_layout IS 'Internal: the layout of this database''s IDs; NULL before the first';

CREATE OR REPLACE FUNCTION distid_state.sound_layout() RETURNS distid_state.layout
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN distid_state.stored_layout();
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.sound_layout IS 'Internal: the stored layout, or NULL if that is damaged';

CREATE OR REPLACE FUNCTION distid_state.own_layout() RETURNS distid_state.layout
STABLE PARALLEL SAFE RETURN coalesce(distid_state.stored_layout(), distid_state.configured_layout());
COMMENT ON FUNCTION distid_state.own_layout IS 'Internal: the layout for a reader that names none';

CREATE OR REPLACE FUNCTION distid_state.store_layout(l distid_state.layout) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM setval('distid_state.layout_epoch', l.epoch_ms), setval('distid_state.layout_bits', distid_state.layout_digits(l));
END
$$;
COMMENT ON FUNCTION distid_state.store_layout IS 'Private: records the layout of this database''s IDs';

CREATE OR REPLACE FUNCTION distid_state.layout_is_stored(l distid_state.layout) RETURNS boolean
RETURN coalesce(
    pg_sequence_last_value('distid_state.layout_epoch') = l.epoch_ms
    AND pg_sequence_last_value('distid_state.layout_bits') = distid_state.layout_digits(l), FALSE);
COMMENT ON FUNCTION distid_state.layout_is_stored IS 'Internal: whether exactly this layout is recorded';

CREATE OR REPLACE FUNCTION distid_state.check_layout() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored distid_state.layout := distid_state.stored_layout();
    l distid_state.layout := distid_state.configured_layout();
BEGIN
    IF distid_state.configured_worker() IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'no worker ID is set',
            DETAIL = 'distid_configure() has not been called here, and a guessed worker ID could be another database''s.',
            HINT = 'Give each database its own, and the layout ''js53'' too if JavaScript reads IDs as numbers: SELECT @extschema@.distid_configure(1);';
    ELSIF stored <> l THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('snowflake layout "%s" differs from the database''s "%s"',
                distid_state.layout_text(l), distid_state.layout_text(stored)),
            DETAIL = format('This database has issued IDs under "%s", and distid_configure() was given "%s".',
                distid_state.layout_text(stored), distid_state.layout_text(l)),
            HINT = 'Call distid_configure() with the database''s layout, or call snowflake_accept_layout() '
                'to adopt the new one.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_layout IS 'Internal: fails unless the settings let this database issue IDs';

CREATE OR REPLACE FUNCTION distid_state.checked_worker(l distid_state.layout, worker_id bigint) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last bigint := distid_state.low_bits(l.worker_bits);
BEGIN
    IF worker_id NOT BETWEEN 0 AND last THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('worker ID %s is out of range 0 to %s', worker_id, last),
            DETAIL = format('Layout "%s" has %s worker bits.', distid_state.layout_text(l), l.worker_bits),
            HINT = format('Choose a worker ID from 0 to %s, or a layout with more worker bits.', last);
    END IF;
    RETURN worker_id;
END
$$;
COMMENT ON FUNCTION distid_state.checked_worker IS 'Internal: a worker ID, if it fits a layout';

CREATE OR REPLACE FUNCTION distid_state.parse_shards(l distid_state.layout, list text) RETURNS int8multirange
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item pg_catalog.text;
    ends bigint[];
    runs pg_catalog.int8range[] := '{}';
    total numeric;
BEGIN
    FOREACH item IN ARRAY string_to_array(distid_state.squeezed(list), ',') LOOP
        CONTINUE WHEN btrim(item) = '';
        ends := regexp_match(item COLLATE "C", '^ ?(\+?[0-9]{1,18}) ?(?:- ?(\+?[0-9]{1,18}) ?)?$');
        IF ends IS NULL OR ends[1] > ends[2] THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('invalid list of worker IDs %s', distid_state.quoted(list)),
                DETAIL = format('%s is neither a number nor a rising range.', distid_state.quoted(btrim(item))),
                HINT = 'Separate numbers and ranges with commas, as in ''100-163,200''.';
        END IF;
        runs := runs || int8range(ends[1], distid_state.checked_worker(l, coalesce(ends[2], ends[1])), '[]');
    END LOOP;
    total := (SELECT sum(upper(run) - lower(run)) FROM unnest(int8multirange(VARIADIC runs)) run);
    IF total > 65536 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'too many shard IDs',
            DETAIL = format('The list names %s worker IDs; the limit is 65536.', total),
            HINT = 'List only the shards that live in this database.';
    END IF;
    RETURN int8multirange(VARIADIC runs);
END
$$;
COMMENT ON FUNCTION distid_state.parse_shards IS 'Internal: the worker IDs that a list names';

CREATE OR REPLACE FUNCTION distid_state.parse_worker(l distid_state.layout, typed text) RETURNS int
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    word pg_catalog.text COLLATE pg_catalog."C" := lower(distid_state.bare(typed) COLLATE "C");
    numbers bigint[] := regexp_match(word, '^(?:([-+]?[0-9]{1,18}) ?: ?)?([-+]?[0-9]{1,18})$');
    machine_bits int := l.worker_bits - l.datacenter_bits;
BEGIN
    IF word ~ '^(auto$|citus$|env ?:)' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the portable edition does not support the worker ID %s', distid_state.quoted(word)),
            DETAIL = 'Only the extension can lease one, ask Citus, or read the server''s environment.',
            HINT = 'Give a number that no other database or server has.';
    ELSIF numbers IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid worker ID %s', distid_state.quoted(typed)),
            DETAIL = 'A worker ID is a number, or datacenter:machine.',
            HINT = 'Give a value such as 7 or ''3:7''.';
    ELSIF numbers[1] IS NULL THEN
        RETURN distid_state.checked_worker(l, numbers[2]);
    ELSIF l.datacenter_bits = 0 OR numbers[1] >> l.datacenter_bits <> 0 OR numbers[2] >> machine_bits <> 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid worker ID "%s:%s"', numbers[1], numbers[2]),
            DETAIL = format(CASE l.datacenter_bits WHEN 0 THEN 'Layout "%s" has no datacenter bits.'
                ELSE 'Layout "%s" has datacenters 0 to %s and machines 0 to %s.' END,
                distid_state.layout_text(l), distid_state.low_bits(l.datacenter_bits), distid_state.low_bits(machine_bits)),
            HINT = 'Choose a pair that fits the layout, or give the worker ID as one number.';
    END IF;
    RETURN numbers[1] << machine_bits | numbers[2];
END
$$;
COMMENT ON FUNCTION distid_state.parse_worker IS 'Internal: the worker ID that a text names';

-- The worker ID is a number or a text. format() reads it, since a cast could be the caller's code.
CREATE OR REPLACE FUNCTION @extschema@.distid_configure(
    worker_id anycompatible DEFAULT NULL::text,
    layout text DEFAULT NULL,
    shard_ids text DEFAULT NULL,
    check_copies boolean DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    worker int := distid_state.configured_worker();
    l distid_state.layout;
    shards pg_catalog.int8multirange;
    stored distid_state.layout;
    former_ids pg_catalog.int8multirange := distid_state.configured_shards() + multirange(int8range(worker, worker, '[]'));
    kept_id bigint;
BEGIN
    PERFORM distid_state.require_admin();
    IF worker_id IS NULL AND (worker IS NULL OR num_nonnulls(layout, shard_ids, check_copies) = 0) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'distid_configure() was given no worker ID',
            DETAIL = 'It may be left out only where one is set already, and another setting changes.',
            HINT = 'Give a number that no other database or server has.';
    END IF;

    -- What is left out keeps its value. At first, that is the layout of the IDs that a restore has brought.
    l := coalesce(distid_state.parse_layout(layout),
        CASE WHEN worker IS NULL THEN distid_state.sound_layout() END, distid_state.configured_layout());
    check_copies := coalesce(check_copies, worker IS NULL OR distid_state.configured_home() IS NOT NULL);
    worker := distid_state.parse_worker(l, CASE WHEN worker_id IS NULL THEN worker::text ELSE format('%s', worker_id) END);
    shards := coalesce(distid_state.parse_shards(l, shard_ids), distid_state.configured_shards());
    PERFORM distid_state.checked_worker(l, upper(shards) - 1);

    IF layout IS NOT NULL AND NOT distid_state.layout_is_chosen() THEN
        CREATE OR REPLACE FUNCTION distid_state.layout_is_chosen() RETURNS boolean STABLE RETURN TRUE;
    ELSIF distid_state.api_role() IS NOT NULL AND NOT distid_state.layout_is_chosen()
        AND distid_state.layout_text(l) = 'default' AND distid_state.sound_layout() IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the snowflake layout must be chosen',
            DETAIL = 'An HTTP API serves this database, through the role authenticator. JavaScript rounds the '
                'IDs of the default layout, and then reads the wrong rows.',
            HINT = 'Pass layout => ''js53'', with a worker ID up to 15, or ''default'' if all clients read IDs as text.';
    END IF;

    -- Naming an ID chooses it, as a restore script does. Leaving it out does not.
    IF check_copies AND distid_state.configured_home() <> distid_state.present_home() THEN
        IF worker_id IS NULL OR (shard_ids IS NULL AND NOT isempty(shards)) THEN
            PERFORM distid_state.refuse_copy();
        END IF;
        kept_id := lower(former_ids * (shards + multirange(int8range(worker, worker, '[]'))));
    END IF;
    IF kept_id IS NOT NULL THEN
        RAISE WARNING USING
            MESSAGE = format('this copy keeps worker ID %s of its source', kept_id),
            DETAIL = 'This database was made from a dump or a template. With that ID, it could make the same snowflakes as its source.',
            HINT = 'If the source is still in use, give an ID that no other database has.';
    END IF;
    IF to_regclass('pg_catalog.pg_dist_node') IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the portable edition does not support Citus',
            DETAIL = 'Citus would copy one worker ID to every node.',
            HINT = 'Turn the portable edition into the extension, and set distid.worker_id = citus.';
    ELSIF worker = distid_state.configured_worker() AND l = distid_state.configured_layout()
        AND shards = distid_state.configured_shards()
        AND distid_state.configured_home() IS NOT DISTINCT FROM (CASE WHEN check_copies THEN distid_state.present_home() END) THEN
        RETURN;
    END IF;

    -- A transaction sees new settings only when it takes a lock that it does not hold yet, as each
    -- takes one on the mark before its first ID. So this waits for those that have drawn, and
    -- changes nothing.
    ALTER SEQUENCE distid_state.mark OWNED BY NONE;
    stored := distid_state.sound_layout();
    PERFORM distid_state.store_layout(stored), distid_state.close_tick();
    PERFORM distid_state.store_settings(worker, l, shards), distid_state.store_home(check_copies);
    IF stored <> l THEN
        RAISE WARNING USING
            MESSAGE = format('this database has issued IDs under layout "%s"', distid_state.layout_text(stored)),
            DETAIL = format('snowflake_next() fails while the layout is "%s".', distid_state.layout_text(l)),
            HINT = 'Call distid_configure() with the database''s layout, or call snowflake_accept_layout() '
                'to adopt the new one.';
    END IF;
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING
        MESSAGE = 'an open transaction has drawn snowflakes',
        DETAIL = 'It did not end within 5 s, and it would keep the old settings.',
        HINT = 'Try again once that transaction has ended.';
END
$$;
COMMENT ON FUNCTION @extschema@.distid_configure(anycompatible, text, text, boolean) IS
'Admin: stores the worker ID, layout and shard IDs of this database';
