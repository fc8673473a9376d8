-- Drawing from a counter: one upsert, whose row lock orders the callers of a scope. The editions
-- differ only in how counter_next() runs it.
--
-- The triggers and policies of the caller's table must see the caller's search_path. So what runs
-- the upsert sets none, and qualifies every function, operator and type instead.

CREATE OR REPLACE FUNCTION distid_state.counter_settings(counter regclass) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    literal text;
BEGIN
    IF counter IS NULL THEN
        PERFORM distid_state.refuse_counter_argument('name', NULL, 'Name a table that counter_create() made.');
    END IF;
    SELECT pg_get_expr(d.adbin, 0) INTO literal
    FROM pg_attribute a JOIN pg_attrdef d ON d.adrelid = counter AND d.adnum = a.attnum
    WHERE a.attrelid = counter AND a.attname = 'settings';
    IF literal LIKE '''{"reset": %, "start": %, "format": %, "time_zone": %}''::jsonb' THEN
        RETURN replace(left(substr(literal, 2), -length('''::jsonb')), '''''', '''');
    END IF;
    RAISE wrong_object_type USING
        MESSAGE = format('%s is not a counter', counter),
        DETAIL = 'It has no column "settings" with the default that counter_create() gives it.',
        HINT = 'Name a table that counter_create() made.';
END
$$;
COMMENT ON FUNCTION distid_state.counter_settings(regclass) IS
'Internal: the settings that a counter was created with';

CREATE OR REPLACE FUNCTION distid_state.refuse_counter_draw(scope text, at timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF scope IS NULL OR octet_length(scope) > 2000 THEN
        PERFORM distid_state.refuse_counter_argument('scope', scope,
            'Give a text of up to 2000 bytes. The default scope is the empty text.');
    END IF;
    PERFORM distid_state.refuse_counter_argument('time', at::text,
        'Give a time from 0001-01-02 to 9999-12-30, UTC.');
END
$$;
COMMENT ON FUNCTION distid_state.refuse_counter_draw(text, timestamptz) IS
'Internal: raises the error for a scope or time that no counter takes';

-- The limits keep a scope within an index entry, and the year within four digits in every zone.
CREATE OR REPLACE FUNCTION distid_state.counter_upsert(counter regclass) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings jsonb := distid_state.counter_settings(counter);
BEGIN
    RETURN format(
        $sql$INSERT INTO %s AS counter (scope, period, last, settings)
        VALUES (
            CASE WHEN pg_catalog.octet_length($1) OPERATOR(pg_catalog.<=) 2000
                AND $2 OPERATOR(pg_catalog.>=) '0001-01-02 00:00+00'
                AND $2 OPERATOR(pg_catalog.<) '9999-12-31 00:00+00'
            THEN $1 ELSE distid_state.refuse_counter_draw($1, $2) END,
            %s, %s, NULL)
        ON CONFLICT (scope, period) DO UPDATE SET last = counter.last OPERATOR(pg_catalog.+) 1
        RETURNING last::bigint$sql$,
        (pg_identify_object('pg_class'::regclass, counter, 0)).identity,
        distid_state.counter_period(settings ->> 'reset', settings ->> 'time_zone', '$2'),
        (settings -> 'start')::bigint);
END
$$;
COMMENT ON FUNCTION distid_state.counter_upsert(regclass) IS
'Internal: the statement that draws from a counter, for the scope $1 and the time $2';

CREATE OR REPLACE FUNCTION distid_state.counter_text(counter regclass, scope text, at timestamptz, number bigint)
RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings jsonb := distid_state.counter_settings(counter);
    result text := coalesce(settings ->> 'format', '{0}');
    zeros text := substring(result FROM '[{](0+)[}]');
    field text;
BEGIN
    result := replace(result, '{' || zeros || '}', left(zeros, -length(number::text)) || number::text);
    FOREACH field IN ARRAY '{YYYY,YY,MM,DD}'::text[] LOOP
        result := replace(result, '{' || field || '}',
            to_char(at AT TIME ZONE (settings ->> 'time_zone'), field));
    END LOOP;
    -- Last, so that braces in a scope stay as they are.
    RETURN replace(result, '{scope}', scope);
END
$$;
COMMENT ON FUNCTION distid_state.counter_text(regclass, text, timestamptz, bigint) IS
'Internal: a number in the format of a counter';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    -- replace() refuses a nondeterministic collation, such as a tenant's name may have.
    RETURN distid_state.counter_text(
        counter, scope COLLATE pg_catalog."C", at, @extschema@.counter_next(counter, scope, at));
END
$$;
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, timestamptz) IS
'The next number of a scope, in the format of the counter';
