-- Short values as people type and paste them.

CREATE OR REPLACE FUNCTION distid_state.bare(value text) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN octet_length(value) <= 1000 THEN regexp_replace(
    regexp_replace(value COLLATE "C", E'[\\s\\u00a0\\u2000-\\u200f\\u2028-\\u202f\\u2060\\u3000\\ufeff]+', ' ', 'g'),
    E'^[ "''`\\u2018-\\u201e\\u00ab\\u00bb]+|[ "''`\\u2018-\\u201e\\u00ab\\u00bb]+$', '', 'g') END;
COMMENT ON FUNCTION distid_state.bare(text) IS
'Internal: a text with single spaces, and no spaces or quotes around it; NULL if it has over 1000 bytes';

CREATE OR REPLACE FUNCTION distid_state.time_zone_named(time_zone text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted pg_catalog.text COLLATE pg_catalog."C" := upper(replace(
        regexp_replace(distid_state.bare(time_zone) COLLATE "C", ' ?/ ?', '/', 'g'), ' ', '_'));
    -- pg_timezone_names reads every zone's file.
    zone pg_catalog.text := CASE WHEN wanted = 'UTC' THEN 'UTC'
        ELSE (SELECT min(name) FROM pg_timezone_names WHERE upper(name COLLATE "C") = wanted) END;
BEGIN
    IF zone IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('time_zone %L is not known', left(time_zone, 100)),
            DETAIL = CASE
                WHEN octet_length(time_zone) > 100 THEN format('It is %s bytes long.', octet_length(time_zone))
                WHEN wanted ~ '^(UTC|GMT)?_?[-+]?[0-9]' THEN
                    'An offset is ambiguous, since ISO and POSIX read its sign in opposite ways.'
                ELSE 'No zone in pg_timezone_names has that name.'
            END,
            HINT = 'Give a name such as ''UTC'' or ''Europe/Berlin''.';
    END IF;
    RETURN zone;
END
$$;
COMMENT ON FUNCTION distid_state.time_zone_named(text) IS 'Internal: the time zone of this name, or an error';
