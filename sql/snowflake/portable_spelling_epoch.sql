-- The epoch of a layout: the same rules as src/logic/layout/epoch.rs. PostgreSQL's own reading of dates
-- follows the session's settings, and takes words such as "now", so the fields are picked out here.

CREATE OR REPLACE FUNCTION distid_state.date_of(year int, month int, day int) RETURNS date
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF year >= 0 AND month BETWEEN 1 AND 12 THEN
        -- The year 0 of ISO 8601 is 1 BC.
        RETURN (SELECT first + (day - 1) FROM make_date(coalesce(nullif(year, 0), -1), month, 1) first
            WHERE extract(day FROM first + (day - 1)) = day);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.date_of IS 'Internal: a date, or NULL if there is no such day';

CREATE OR REPLACE FUNCTION distid_state.epoch_number_flaw(number bigint) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part int[] := regexp_match(number::text,
        '^([0-9]{4})([0-9]{2})(?:([0-9]{2})(?:(?:[01][0-9]|2[0-3])[0-5][0-9](?:[0-5][0-9]|60)?)?)?$');
    size numeric := abs(number::numeric);
BEGIN
    RETURN CASE
        WHEN size BETWEEN 1900 AND 2200 THEN 'in Unix milliseconds; it looks like a year, so write a date as 2024-01-31'
        WHEN part[1] BETWEEN 1970 AND 2100 AND distid_state.date_of(part[1], part[2], coalesce(part[3], 1)) IS NOT NULL
            THEN 'in Unix milliseconds; it looks like a date, so write it as 2024-01-31'
        WHEN size BETWEEN 1 AND 9999999999 THEN 'in milliseconds; it looks like Unix seconds, so multiply it by 1000'
        WHEN size >= 1e17 THEN 'in milliseconds; it looks like nanoseconds, so divide it by 1000000'
        WHEN size >= 1e14 THEN 'in milliseconds; it looks like microseconds, so divide it by 1000'
    END;
END
$$;
COMMENT ON FUNCTION distid_state.epoch_number_flaw IS 'Internal: why a number is probably not Unix milliseconds, or NULL';

CREATE OR REPLACE FUNCTION distid_state.split_date(value text, OUT day date, OUT rest text)
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    months pg_catalog.text[] := '{january,february,march,april,may,june,july,august,september,october,november,december}';
    -- Year, month, day and the rest, from the spellings in which day and month cannot be confused.
    part pg_catalog.text[] := coalesce(
        regexp_match(value, '^(?:\+00)?([0-9]{4}) ?-([0-9]{2}) ?-([0-9]{2})(.*)'),
        regexp_match(value, '^(?:\+00)?([0-9]{4})([0-9]{2})([0-9]{2})(.*)'),
        (SELECT ARRAY[m[1], m[3], m[4], m[5]]
            FROM regexp_matches(value, '^([1-9][0-9]{3})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,2})(.*)') m),
        (SELECT ARRAY[m[3], m[2], m[1], m[4]]
            FROM regexp_matches(value, '^([0-9]{1,2}) ?([a-z]+) ?([1-9][0-9]{3})(.*)') m),
        (SELECT ARRAY[m[3], m[2], m[1], m[4]]
            FROM regexp_matches(value, '^([0-9]{1,2})-([a-z]{3})- ?([1-9][0-9]{3})(.*)') m),
        (SELECT ARRAY[m[3], m[1], m[2], m[4]]
            FROM regexp_matches(value, '^([a-z]+) ?([0-9]{2}|[0-9] ) ?([1-9][0-9]{3})(.*)') m));
BEGIN
    day := distid_state.date_of(part[1]::int, (
        SELECT n::int FROM unnest(months) WITH ORDINALITY month (name, n)
        WHERE part[2] IN (name, left(name, 3), n::text, '0' || n)), part[3]::int);
    rest := part[4];
END
$$;
COMMENT ON FUNCTION distid_state.split_date IS 'Internal: the date that a text starts with, and what follows it';

CREATE OR REPLACE FUNCTION distid_state.parse_epoch(value text, OUT epoch_ms bigint, OUT wanted text)
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given pg_catalog.record;
    part pg_catalog.text[];
    exact numeric;
BEGIN
    IF value ~ '^[+-]?[0-9]+$' THEN
        IF value::numeric BETWEEN -9223372036854775808 AND 9223372036854775807 THEN
            epoch_ms := value;
            wanted := distid_state.epoch_number_flaw(epoch_ms);
            RETURN;
        END IF;
    END IF;
    given := distid_state.split_date(value);
    part := regexp_match(replace(replace(regexp_replace(given.rest, ' ?(utc)*$', ''), ' +', '+'), ' -', '-'),
        '^(?:[t ]([01][0-9]|2[0-3])(?:(:?)([0-5][0-9])(?:\2([0-5][0-9]|60)(\.[0-9]{1,9})?)?)?'
        '(?:z|([+-])([01][0-9]|2[0-5])(?:(:?)([0-5][0-9])(?:\8([0-5][0-9](?:\.[0-9]{1,9})?))?)?)?)?$');
    IF given.day IS NULL OR part IS NULL THEN
        wanted := 'Unix milliseconds or an unambiguous date; write it in ISO 8601, as 2024-01-31 or 2024-01-31T08:00:00+08:00';
        RETURN;
    END IF;
    exact := 1000 * (extract(epoch FROM given.day)
        + coalesce(part[1]::int, 0) * 3600 + coalesce(part[3]::int, 0) * 60
        + least(coalesce(part[4]::int, 0), 59) + coalesce(part[5]::numeric, 0)
        - coalesce((part[6] || '1')::int
            * (part[7]::int * 3600 + coalesce(part[9]::int, 0) * 60 + coalesce(round(part[10]::numeric), 0)), 0));
    IF exact = trunc(exact) THEN
        epoch_ms := exact;
    ELSE
        wanted := 'a whole number of milliseconds';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.parse_epoch IS
'Internal: an epoch in Unix milliseconds, and what a bad or doubtful value should have been';
