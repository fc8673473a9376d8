-- The epoch of a layout. PostgreSQL's own reading of dates follows the session's settings, and takes
-- words such as "now", so the fields are picked out here.

CREATE OR REPLACE FUNCTION distid_state.parse_epoch(value text, OUT epoch_ms bigint, OUT wanted text)
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text[];
    exact numeric;
BEGIN
    IF value ~ '^[+-]?0*[0-9]{1,18}$' THEN
        epoch_ms := value;
        RETURN;
    END IF;
    wanted := 'Unix milliseconds or an ISO 8601 date such as 2024-01-31 or 2024-01-31T08:00:00+08:00';
    part := regexp_match(replace(replace(regexp_replace(value, ' ?(utc)*$', ''), ' +', '+'), ' -', '-'),
        '^([0-9]{4})(-?)([0-9]{2})\2([0-9]{2})(?:[t ]([01][0-9]|2[0-3])'
        '(?::?([0-5][0-9])(?::?([0-5][0-9]|60)(\.[0-9]{1,9})?)?)?'
        '(?:z|([+-])([01][0-9]|2[0-5])(?::?([0-5][0-9]))?)?)?$');
    IF part IS NULL OR part[1] = '0000' OR part[3]::int NOT BETWEEN 1 AND 12 THEN
        RETURN;
    ELSIF part[4]::int NOT BETWEEN 1 AND extract(day FROM make_date(part[1]::int, part[3]::int, 1) + interval '1 month -1 day') THEN
        RETURN;
    END IF;
    exact := 1000 * (extract(epoch FROM make_date(part[1]::int, part[3]::int, part[4]::int))
        + coalesce(part[5]::int, 0) * 3600 + coalesce(part[6]::int, 0) * 60
        + least(coalesce(part[7]::int, 0), 59) + coalesce(part[8]::numeric, 0)
        - coalesce((part[9] || '60')::int * (part[10]::int * 60 + coalesce(part[11]::int, 0)), 0));
    epoch_ms := exact;
    wanted := CASE WHEN epoch_ms <> exact THEN 'a whole number of milliseconds' END;
END
$$;
COMMENT ON FUNCTION distid_state.parse_epoch IS
'Internal: an epoch in Unix milliseconds, or else what the value should have been';
