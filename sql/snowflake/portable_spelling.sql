-- Layouts as text: the same rules as src/logic/layout/spelling.rs.

CREATE OR REPLACE FUNCTION distid_state.preset_names() RETURNS text []
IMMUTABLE PARALLEL SAFE
RETURN '{default,js53,twitter,leaf,discord,instagram,sonyflake,sonyflake2,baidu,mastodon,pgedge}'::text [];
COMMENT ON FUNCTION distid_state.preset_names IS 'Internal: the names of the preset layouts';

CREATE OR REPLACE FUNCTION distid_state.preset(name text) RETURNS distid_state.layout
IMMUTABLE PARALLEL SAFE
RETURN CASE name COLLATE "C"
    WHEN 'default' THEN '(1735689600000,1,41,10,12,5,f)'::distid_state.layout
    WHEN 'js53' THEN '(1735689600000,1,41,4,8,0,f)'
    WHEN 'twitter' THEN '(1288834974657,1,41,10,12,5,f)'
    WHEN 'leaf' THEN '(1288834974657,1,41,10,12,0,f)'
    WHEN 'discord' THEN '(1420070400000,1,41,10,12,5,f)'
    WHEN 'instagram' THEN '(1314220021721,1,40,13,10,0,f)'
    WHEN 'sonyflake' THEN '(1409529600000,10,39,16,8,0,t)'
    WHEN 'sonyflake2' THEN '(1735689600000,10,39,16,8,0,t)'
    WHEN 'baidu' THEN '(1463673600000,1000,28,22,13,0,f)'
    WHEN 'mastodon' THEN '(0,1,47,0,16,0,f)'
    WHEN 'pgedge' THEN '(1672531200000,1,41,10,12,0,f)'
END;
COMMENT ON FUNCTION distid_state.preset IS 'Internal: a preset layout, or NULL';

CREATE OR REPLACE FUNCTION distid_state.layout_text(l distid_state.layout) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT name FROM unnest(distid_state.preset_names()) name WHERE distid_state.preset(name) = l),
        format('epoch=%sZ tick=%s time=%s worker=%s sequence=%s datacenter=%s worker_last=%s',
            to_json(distid_state.from_unix_ms(l.epoch_ms) AT TIME ZONE 'UTC') #>> '{}',
            CASE l.tick_ms WHEN 1000 THEN '1s' ELSE l.tick_ms || 'ms' END,
            l.time_bits, l.worker_bits, l.sequence_bits, l.datacenter_bits, l.worker_last::text));
END
$$;
COMMENT ON FUNCTION distid_state.layout_text IS 'Internal: the name of a preset layout, or else every key';

CREATE OR REPLACE FUNCTION distid_state.refuse_layout(layout text, flaw text) RETURNS void
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('invalid snowflake layout %s', distid_state.quoted(layout)),
        DETAIL = flaw,
        HINT = 'Give a preset, key=value pairs, or both, as in "default epoch=2024-01-01". '
            'The keys are epoch, tick, time, worker, sequence, datacenter and worker_last.';
END
$$;
COMMENT ON FUNCTION distid_state.refuse_layout IS 'Internal: raises the error for a bad layout';

CREATE OR REPLACE FUNCTION distid_state.parse_layout(layout text) RETURNS distid_state.layout
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l distid_state.layout := distid_state.preset(layout);
    words pg_catalog.text[] COLLATE pg_catalog."C";
    keys int[] := '{}';
    given pg_catalog.text[] COLLATE pg_catalog."C" := '{}';
    name pg_catalog.text COLLATE pg_catalog."C";
    key pg_catalog.text COLLATE pg_catalog."C";
    value pg_catalog.text COLLATE pg_catalog."C";
    wanted pg_catalog.text;
    bits int;
    epoch_flaw pg_catalog.text;
BEGIN
    IF l IS NOT NULL THEN
        RETURN l;
    ELSIF octet_length(layout) > 256 THEN
        PERFORM distid_state.refuse_layout(layout, 'A layout has at most 256 bytes.');
    END IF;
    words := string_to_array(distid_state.squeezed(replace(
        regexp_replace(lower(layout COLLATE "C"), E'[,''"\\u2018\\u2019\\u201c\\u201d]', ' ', 'g'), '=', ' = ')), ' ');
    IF words = '{}' THEN
        PERFORM distid_state.refuse_layout(layout, 'The layout is empty.');
    END IF;

    -- A value may hold spaces, so it runs up to the word before the next equals sign.
    FOR place IN 2..cardinality(words) LOOP
        IF words[place] = '=' THEN
            keys := keys || (place - 1);
        END IF;
    END LOOP;
    keys := keys || (cardinality(words) + 1);
    name := array_to_string(words[:keys[1] - 1], ' ');
    l := distid_state.preset(coalesce(nullif(name, ''), 'default'));
    IF l IS NULL THEN
        PERFORM distid_state.refuse_layout(layout, format('%s is neither a key=value pair nor one of the presets %s.',
            distid_state.quoted(name), array_to_string(distid_state.preset_names(), ', ')));
    END IF;

    FOR n IN 1..cardinality(keys) - 1 LOOP
        key := words[keys[n]];
        value := array_to_string(words[keys[n] + 2:keys[n + 1] - 1], ' ');
        IF key = ANY (given) THEN
            PERFORM distid_state.refuse_layout(layout, format('The key %s is given twice.', distid_state.quoted(key)));
        END IF;
        given := given || key;
        CASE key
        WHEN 'epoch' THEN
            SELECT * INTO l.epoch_ms, wanted FROM distid_state.parse_epoch(value);
            IF l.epoch_ms IS NOT NULL AND wanted IS NOT NULL THEN
                epoch_flaw := format('The value %s of epoch is not %s.', distid_state.quoted(value), wanted);
                wanted := NULL;
            END IF;
        WHEN 'tick' THEN
            l.tick_ms := '{"1ms": 1, "10ms": 10, "100ms": 100, "1s": 1000, "1000ms": 1000}'::jsonb
                ->> replace(value, ' ', '');
            wanted := CASE WHEN l.tick_ms IS NULL THEN 'one of 1ms, 10ms, 100ms and 1s' END;
        WHEN 'worker_last' THEN
            l.worker_last := value = 'true';
            wanted := CASE WHEN value NOT IN ('true', 'false') THEN 'true or false' END;
        WHEN 'time', 'worker', 'sequence', 'datacenter' THEN
            bits := substring(value FROM '^\+?0*([0-9]{1,9})$');
            wanted := CASE WHEN bits IS NULL THEN 'a number of bits' END;
            l := jsonb_populate_record(l, jsonb_build_object(key || '_bits', bits));
        ELSE
            PERFORM distid_state.refuse_layout(layout, format('The key %s is unknown.', distid_state.quoted(key)));
        END CASE;
        IF wanted IS NOT NULL THEN
            PERFORM distid_state.refuse_layout(layout,
                format('The value %s of %s is not %s.', distid_state.quoted(value), key, wanted));
        END IF;
    END LOOP;

    -- A worker field of one's own inherits only a named preset's split, and only if that fits.
    IF 'worker' = ANY (given) AND 'datacenter' <> ALL (given) AND (name = '' OR l.datacenter_bits >= l.worker_bits) THEN
        l.datacenter_bits := 0;
    END IF;
    -- A mistaken epoch that is in use may stand in the definition of an index, so it is let through.
    IF epoch_flaw IS NOT NULL AND l <> distid_state.own_layout() THEN
        PERFORM distid_state.refuse_layout(layout, epoch_flaw);
    ELSIF distid_state.layout_flaw(l) IS NOT NULL THEN
        PERFORM distid_state.refuse_layout(layout, distid_state.layout_flaw(l));
    END IF;
    RETURN l;
END
$$;
COMMENT ON FUNCTION distid_state.parse_layout IS 'Internal: the layout that a text spells';
