-- Drawing from a counter: one upsert, whose row lock orders the callers of a scope. The editions
-- differ only in how they run it.
--
-- The triggers and policies of the caller's table must see the caller's search_path. So what runs
-- the upsert sets none, and qualifies every function, operator and type instead.

CREATE OR REPLACE FUNCTION distid_state.counter_settings(counter regclass) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    literal pg_catalog.text;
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
        'Give a time from 0001-01-02 to 9999-12-30, UTC. If only {YY} tells the years apart, give one from 1970 to 2069.');
END
$$;
COMMENT ON FUNCTION distid_state.refuse_counter_draw(text, timestamptz) IS
'Internal: raises the error for a scope or time that no counter takes';

CREATE OR REPLACE FUNCTION distid_state.counter_text(format text, time_zone text) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT format('pg_catalog.concat(%s)', string_agg(CASE
            WHEN piece = '{scope}' THEN '$1'
            WHEN piece IN ('{YYYY}', '{YY}', '{MM}', '{DD}') THEN
                format('pg_catalog.to_char($2 AT TIME ZONE %L, %L)', time_zone, btrim(piece, '{}'))
            WHEN piece ~ '^[{]0+[}]$' THEN format(
                'pg_catalog.left(%L, OPERATOR(pg_catalog.-) pg_catalog.length(last::pg_catalog.text)), last',
                btrim(piece, '{}'))
            ELSE quote_literal(piece)
        END, ', ' ORDER BY place))
        FROM regexp_matches(format, '[{][^}]*[}]|[^{]+', 'g') WITH ORDINALITY AS m (pieces, place),
            unnest(pieces) AS piece);
END
$$;
COMMENT ON FUNCTION distid_state.counter_text(text, text) IS
'Internal: SQL for the column `last` in a format, for the scope $1 and the time $2';

-- The limits keep a scope within an index entry, and the year within four digits in every zone, or
-- within one century where the text would repeat in the next.
CREATE OR REPLACE FUNCTION distid_state.counter_upsert(counter regclass, as_text boolean) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings pg_catalog.jsonb := distid_state.counter_settings(counter);
    needs_year boolean := as_text AND settings ->> 'reset' <> 'never';
    limits pg_catalog.text[] := CASE WHEN needs_year AND strpos(settings ->> 'format', '{YYYY}') = 0
        THEN ARRAY['1970-01-01 00:00 ' || (settings ->> 'time_zone'), '2070-01-01 00:00 ' || (settings ->> 'time_zone')]
        ELSE ARRAY['0001-01-02 00:00+00', '9999-12-31 00:00+00'] END;
BEGIN
    IF needs_year AND settings ->> 'format' IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('counter %s has no format', counter),
            DETAIL = format('It starts again each %s, so the same texts would repeat.', settings ->> 'reset'),
            HINT = 'Call counter_next for the bare number, or use a counter whose format has the date.';
    END IF;
    IF to_regclass('pg_catalog.pg_dist_node') IS NOT NULL THEN
        PERFORM distid_state.citus_check_counter(counter);
    END IF;
    RETURN format(
        $sql$INSERT INTO %s AS counter (scope, period, last, settings)
        VALUES (
            CASE WHEN pg_catalog.octet_length($1) OPERATOR(pg_catalog.<=) 2000
                AND $2 OPERATOR(pg_catalog.>=) %L AND $2 OPERATOR(pg_catalog.<) %L
            THEN $1 ELSE distid_state.refuse_counter_draw($1, $2) END,
            %s, %s, NULL)
        ON CONFLICT (scope, period) DO UPDATE SET last = counter.last OPERATOR(pg_catalog.+) 1
        RETURNING %s$sql$,
        (pg_identify_object('pg_class'::regclass, counter, 0)).identity, limits[1], limits[2],
        distid_state.counter_period(settings ->> 'reset', settings ->> 'time_zone', '$2'),
        (settings -> 'start')::bigint,
        CASE WHEN as_text
            THEN distid_state.counter_text(coalesce(settings ->> 'format', '{0}'), settings ->> 'time_zone')
            ELSE 'last::bigint'
        END);
END
$$;
COMMENT ON FUNCTION distid_state.counter_upsert(regclass, boolean) IS
'Internal: the statement that draws from a counter, for the scope $1 and the time $2';
