-- Creating, altering and dropping tags. A tag is a sequence of its name: START is start, INCREMENT
-- is stride, CACHE is step, MAXVALUE is max_id, and the comment is the description. The public
-- functions run with their owner's rights, and name no relation outside the two schemas of tags.

CREATE OR REPLACE FUNCTION distid_state.refuse_argument(name text, value text, rule text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('invalid %s for a tag', name),
        DETAIL = format('It is %s.', coalesce(value, 'NULL')),
        HINT = format('Give a value that is %s.', rule);
END
$$;
COMMENT ON FUNCTION distid_state.refuse_argument IS 'Private: raises the error for a bad setting of a tag';

CREATE OR REPLACE FUNCTION distid_state.tag_options(start bigint, step bigint, stride bigint, max_id bigint)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF start IS NULL OR start < 0 THEN
        PERFORM distid_state.refuse_argument('start', start::text, '0 or more');
    ELSIF step IS NULL OR step NOT BETWEEN 1 AND 1000000000 THEN
        PERFORM distid_state.refuse_argument('step', step::text, 'from 1 to 1000000000');
    ELSIF stride IS NULL OR stride < 1 THEN
        PERFORM distid_state.refuse_argument('stride', stride::text, '1 or more');
    ELSIF max_id < start THEN
        PERFORM distid_state.refuse_argument('max_id', max_id::text, format('at least start, %s', start));
    END IF;
    RETURN format('START %s CACHE %s INCREMENT %s MAXVALUE %s', start, step, stride, max_id);
END
$$;
COMMENT ON FUNCTION distid_state.tag_options IS
'Private: checks the settings of a tag, and spells them as sequence options';

-- Refills queue behind a waiting ALTER or DROP, so the wait is bounded.
CREATE OR REPLACE FUNCTION distid_state.lock_tag_for(tag text, command text) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_timeout pg_catalog.text := current_setting('lock_timeout');
    patience interval := least(
        nullif(own_timeout::interval, '0'),
        -- Until the library is loaded, the setting is as it was typed, and a bare number means milliseconds.
        greatest(regexp_replace(coalesce(nullif(current_setting('distid.max_wait', true), ''), '5s'), '^ *([0-9.]+) *$', E'\\1ms')::interval, '1ms'));
    locked pg_catalog.regclass;
BEGIN
    PERFORM distid_state.require_admin();
    IF tag IS NULL THEN
        PERFORM distid_state.refuse_argument('name', tag, '1 to 63 bytes long');
    END IF;
    PERFORM set_config('lock_timeout', (extract(epoch FROM patience) * 1000)::bigint::text, true);
    IF command = 'GRANT' THEN
        locked := distid_state.lock_tag_rights(tag);
    ELSE
        locked := distid_state.lock_tag(tag, command = 'DROP');
    END IF;
    PERFORM set_config('lock_timeout', own_timeout, true);
    RETURN locked;
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING
        MESSAGE = format('tag "%s" is in use by an open transaction', tag),
        DETAIL = format('It was not free within %s s.', trim_scale(extract(epoch FROM patience))),
        HINT = 'Try again once that transaction has ended, or raise distid.max_wait.';
END
$$;
COMMENT ON FUNCTION distid_state.lock_tag_for IS
'Private: locks a tag for ALTER, DROP or GRANT, waiting for at most distid.max_wait';

CREATE OR REPLACE FUNCTION @extschema@.segment_create(
    tag text,
    start bigint DEFAULT 1,
    step bigint DEFAULT 1000,
    stride bigint DEFAULT 1,
    max_id bigint DEFAULT NULL,
    global boolean DEFAULT FALSE,
    description text DEFAULT NULL,
    if_not_exists boolean DEFAULT FALSE
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options pg_catalog.text := distid_state.tag_options(start, step, stride, coalesce(max_id, 9223372036854775807));
    created pg_catalog.regclass;
BEGIN
    PERFORM distid_state.require_admin();
    IF tag IS NULL THEN
        PERFORM distid_state.refuse_argument('name', tag, '1 to 63 bytes long');
    ELSIF global IS NULL THEN
        PERFORM distid_state.refuse_argument('global', NULL, 'true or false');
    END IF;
    PERFORM distid_state.check_tag(tag);

    -- Every tag starts out local, so that the catalog's unique index settles a race between a
    -- local and a global one too.
    EXECUTE format('CREATE SEQUENCE distid_tags.%I MINVALUE -1 %s', tag, options);
    created := format('distid_tags.%I', tag);
    PERFORM distid_state.seal(created);
    PERFORM distid_state.hand_over_tag(created);
    EXECUTE format('COMMENT ON SEQUENCE %s IS %L', created, description);
    IF to_regclass(format('distid_global_tags.%I', tag)) IS NOT NULL THEN
        RAISE duplicate_table;
    ELSIF global THEN
        EXECUTE format('ALTER SEQUENCE %s SET SCHEMA distid_global_tags', created);
    END IF;
    -- DROP SEQUENCE leaves the record of an earlier tag.
    PERFORM distid_state.record_closing(created, false);
    PERFORM distid_state.renew_floor(tag, created);
EXCEPTION WHEN duplicate_table OR unique_violation THEN
    IF if_not_exists IS NOT TRUE THEN
        RAISE duplicate_object USING
            MESSAGE = format('tag "%s" already exists', tag),
            DETAIL = 'Its settings and numbers are unchanged.',
            HINT = 'Pass if_not_exists => true to keep it, or change it with segment_alter().';
    END IF;
    RAISE NOTICE 'tag "%" already exists, skipping', tag;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_create(text, bigint, bigint, bigint, bigint, boolean, text, boolean) IS
'Admin: creates a tag, whose numbers are start, start + stride, and so on';

CREATE OR REPLACE FUNCTION @extschema@.segment_alter(
    tag text,
    start bigint DEFAULT NULL,
    step bigint DEFAULT NULL,
    stride bigint DEFAULT NULL,
    max_id bigint DEFAULT NULL,
    description text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked pg_catalog.regclass := distid_state.lock_tag_for(tag, 'ALTER');
    old pg_catalog.record;
    options pg_catalog.text;
    mark bigint;
BEGIN
    IF num_nonnulls(start, step, stride, max_id) > 0 THEN
        -- Not from pg_sequence, where an older snapshot would bring back older settings.
        old := pg_sequence_parameters(locked);
        options := distid_state.tag_options(
            coalesce(start, old.start_value), coalesce(step, old.cache_size),
            coalesce(stride, old.increment), coalesce(max_id, old.maximum_value));
        -- A sequence that was never written holds its start, which is no mark.
        EXECUTE format('SELECT last_value FROM %s WHERE is_called OR last_value <> $1', locked)
        INTO mark USING old.start_value;
        IF mark IS NULL THEN
            options := options || ' RESTART';
        ELSIF max_id < mark THEN
            PERFORM distid_state.refuse_argument('max_id', max_id::text,
                format('at least %s, up to which the tag has reserved', mark));
        END IF;
        EXECUTE format('ALTER SEQUENCE %s %s', locked, options);
        PERFORM distid_state.renew_floor(tag, locked);
    END IF;
    IF description IS NOT NULL THEN
        EXECUTE format('COMMENT ON SEQUENCE %s IS %L', locked, description);
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_alter(text, bigint, bigint, bigint, bigint, text) IS
'Admin: changes the settings of a tag; its numbers resume above its mark';

CREATE OR REPLACE FUNCTION @extschema@.segment_drop(tag text, if_exists boolean DEFAULT FALSE) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked pg_catalog.regclass;
BEGIN
    locked := distid_state.lock_tag_for(tag, 'DROP');
    PERFORM distid_state.record_closing(locked, false);
    EXECUTE format('DROP SEQUENCE %s', locked);
EXCEPTION WHEN undefined_object THEN
    IF if_exists IS NOT TRUE THEN
        RAISE;
    END IF;
    RAISE NOTICE 'tag "%" does not exist, skipping', tag;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_drop(text, boolean) IS
'Admin: drops a tag, and with it the memory of its numbers';
