-- What an ID of unknown origin may be. Its shape gives the kind, and its time rules readings out.

CREATE OR REPLACE FUNCTION distid_state.snowflake_readings(id bigint, latest timestamptz)
RETURNS TABLE (layout text, created_at timestamptz, worker_id bigint)
STABLE STRICT ROWS 5 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own pg_catalog.text;
    preset pg_catalog.text;
BEGIN
    BEGIN
        own := distid_state.layout_of_id(id);
        RETURN QUERY
        SELECT own, d.created_at, d.worker_id::bigint FROM @extschema@.snowflake_decode(id) d
        WHERE d.created_at <= latest;
    EXCEPTION WHEN invalid_parameter_value OR object_not_in_prerequisite_state THEN
        NULL;  -- The number does not fit the database's layout, or that layout is broken.
    END;
    -- Every preset, the widely used ones first.
    FOREACH preset IN ARRAY
        '{default,js53,twitter,discord,instagram,mastodon,sonyflake,sonyflake2,pgedge,leaf,baidu}'::text[]
    LOOP
        CONTINUE WHEN preset = own OR id >= @extschema@.snowflake_at(latest, preset);
        -- Any small number reads as the epoch. Mastodon's is 1970, but it began in 2016.
        RETURN QUERY
        SELECT preset, d.created_at, CASE WHEN l.worker_bits > 0 THEN d.worker_id::bigint END
        FROM @extschema@.snowflake_layout(preset) l, @extschema@.snowflake_decode(id, preset) d
        WHERE d.created_at >= CASE preset WHEN 'mastodon' THEN '2016-01-01 00:00+00' ELSE l.epoch + '24 hours' END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.snowflake_readings(bigint, timestamptz) IS
'Internal: the layouts under which a number has a plausible time, this database''s first';

CREATE OR REPLACE FUNCTION @extschema@.id_identify(id text)
RETURNS TABLE (kind text, layout text, created_at timestamptz, worker_id bigint)
STABLE STRICT ROWS 5 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest pg_catalog.timestamptz := statement_timestamp() + interval '24 hours';
    plausible pg_catalog.tstzrange := tstzrange('1990-01-01 00:00+00', greatest(latest, '1990-01-01 00:00+00'));
    -- Without the brackets and punctuation of the text that it was copied from.
    word pg_catalog.text COLLATE pg_catalog."C" := lower(distid_state.bare(btrim(distid_state.bare(id), '()[]{}<>,;.#=')) COLLATE "C");
    symbols pg_catalog.text COLLATE pg_catalog."C" := translate(regexp_replace(word, '^urn:uuid:', ''), ' -', '');
    number numeric;
    uuid pg_catalog.uuid;
BEGIN
    -- Digits, perhaps in groups, and perhaps with a spreadsheet's decimals or the suffix of a literal.
    IF word ~ E'^([0-9]{1,19}|[0-9]{1,3}([ ,._''\\u2019][0-9]{2,3})+)([.,]00?|[nl])?$' THEN
        number := regexp_replace(regexp_replace(word, '[.,]00?$', ''), '[^0-9]', '', 'g');
    ELSIF symbols ~ '^[0-7][0-9a-tv-z]{12}$' AND word !~ '^-' THEN
        number := @extschema@.snowflake_from_text(symbols);
    ELSIF symbols ~ '^[0-9a-f]{32}$' THEN
        uuid := symbols;
        RETURN QUERY
        SELECT 'uuid', NULL, d.created_at, NULL::bigint FROM @extschema@.uuid_decode(uuid) d
        WHERE d.created_at <@ plausible OR d.version IN (2, 3, 4, 5, 8);
        -- A ULID that was stored in a uuid column has random bits in place of a version.
        IF (@extschema@.uuid_time(uuid) <@ plausible) IS NOT TRUE THEN
            symbols := lower(@extschema@.uuid_to_ulid(uuid) COLLATE "C");
        END IF;
    ELSIF word ~ '^[a-z]([a-z_]{0,61}[a-z])?_[0-7][0-9a-hjkmnp-tv-z]{25}$' THEN
        RETURN QUERY
        SELECT 'typeid', NULL, moment, NULL::bigint
        FROM @extschema@.uuid_time(@extschema@.uuid_from_typeid(word)) moment WHERE moment <@ plausible;
    END IF;

    -- A smaller number is far more likely a serial key.
    IF number BETWEEN 2147483648 AND 9223372036854775807 THEN
        RETURN QUERY SELECT 'snowflake', * FROM distid_state.snowflake_readings(number::bigint, latest);
    ELSIF symbols ~ '^[0-7][0-9a-hjkmnp-tv-z]{25}$' THEN
        RETURN QUERY
        SELECT 'ulid', NULL, moment, NULL::bigint FROM @extschema@.ulid_time(symbols) moment WHERE moment <@ plausible;
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.id_identify(text) IS
'The readings of an ID of unknown origin whose time is plausible, this database''s layout first';
