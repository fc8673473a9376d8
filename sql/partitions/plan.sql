-- Which partitions a table lacks, and which have expired. Calendar arithmetic is in the session's
-- time zone, which snowflake_partitions sets.

CREATE OR REPLACE FUNCTION distid_state.partitions_periods(span interval, ahead int, moment timestamptz)
RETURNS TABLE (label text, starts timestamptz, ends timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH unit AS (
        SELECT (extract(year FROM span) * 12 + extract(month FROM span))::int AS months,
               moment::timestamp AS local
    ),
    -- Months count from January 2000, and days and hours from Monday, 1 January 2001.
    present AS (
        SELECT CASE WHEN months > 0
                    THEN date_trunc('month', local) - make_interval(months =>
                         ((extract(year FROM local) - 2000) * 12 + extract(month FROM local) - 1)::int % months)
                    ELSE date_bin(span, local, '2001-01-01') END AS start,
               CASE WHEN months > 0 AND months % 12 = 0 THEN 'YYYY'
                    WHEN months > 0 THEN 'YYYY_MM'
                    WHEN span >= '1 day' THEN 'YYYY_MM_DD'
                    ELSE 'YYYY_MM_DD_HH24' END AS pattern
        FROM unit
    ),
    -- Daylight saving skips some local times and repeats others, so two boundaries can be one
    -- moment, and the present one can lie ahead. Hence the spare steps on both sides.
    boundaries AS (
        SELECT (start + span * step)::timestamptz AS starts, to_char(max(start + span * step), pattern) AS label
        FROM present, generate_series(-3, ahead + 4) step
        GROUP BY 1, pattern
    )
    SELECT label, starts, ends
    FROM (SELECT label, starts, lead(starts) OVER (ORDER BY starts) AS ends FROM boundaries) periods
    WHERE ends > moment
    ORDER BY starts LIMIT ahead + 1
$$;
COMMENT ON FUNCTION distid_state.partitions_periods(interval, int, timestamptz) IS
'Internal: the calendar period that holds a moment, and those after it';

CREATE OR REPLACE FUNCTION distid_state.partitions_existing(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, ends timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT inhrelid::regclass,
           int8range(nullif(bounds[1], 'MINVALUE')::bigint, nullif(bounds[2], 'MAXVALUE')::bigint),
           CASE WHEN NOT inhdetachpending THEN
               substring((SELECT description FROM pg_description
                          WHERE (objoid, classoid, objsubid) = (inhrelid, 'pg_class'::regclass, 0))
                         FROM '^Kept by snowflake_partitions: IDs before ([0-9-]{10,11} [0-9:]{8}[+]00)$')
           END::timestamptz
    FROM pg_inherits JOIN pg_class ON oid = inhrelid,
         regexp_match(translate(pg_get_expr(relpartbound, 0), '''', ''),
                      'FROM [(](.*)[)] TO [(](.*)[)]') bounds
    WHERE inhparent = tbl AND bounds IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.partitions_existing(regclass) IS
'Internal: a table''s partitions but the default one, with the end of each that snowflake_partitions made';

CREATE OR REPLACE FUNCTION distid_state.partitions_missing(tbl regclass, span interval, ahead int, moment timestamptz)
RETURNS TABLE (label text, ids int8range, ends timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT label, gap, ends
    FROM distid_state.partitions_periods(span, ahead, moment),
         unnest(int8multirange(int8range(@extschema@.snowflake_at(starts), @extschema@.snowflake_at(ends)))
                - (SELECT coalesce(range_agg(ids), '{}') FROM distid_state.partitions_existing(tbl))) gap
    ORDER BY gap
$$;
COMMENT ON FUNCTION distid_state.partitions_missing(regclass, interval, int, timestamptz) IS
'Internal: the IDs of the present and coming periods that no partition covers';

-- After a change of layout or a revert, a partition's recorded end and the time of its last ID differ.
-- Both must have passed.
CREATE OR REPLACE FUNCTION distid_state.partitions_untidy(tbl regclass, cutoff timestamptz)
RETURNS TABLE (part regclass, repairs text[], has_expired boolean, may_hold_serial_keys boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH own AS (
        SELECT *, (ends <= cutoff AND upper(ids) <= (SELECT @extschema@.snowflake_at(cutoff))) IS TRUE AS has_expired
        FROM distid_state.partitions_existing(tbl) WHERE ends IS NOT NULL
    ),
    behind AS (
        SELECT part, array_agg(statement) AS repairs
        FROM distid_state.partitions_inheritance(tbl, ARRAY(SELECT part FROM own)) GROUP BY part
    )
    -- Old keys have no age, whether they are declared or not.
    SELECT part, coalesce(repairs, '{}'), has_expired, lower(ids) <= (SELECT greatest(distid_state.highest_old_key(), 2147483647))
    FROM own FULL JOIN behind USING (part)
    WHERE has_expired OR repairs IS NOT NULL
    ORDER BY ids
$$;
COMMENT ON FUNCTION distid_state.partitions_untidy(regclass, timestamptz) IS
'Internal: the partitions of snowflake_partitions that end before a cutoff, or lack something of their table''s';
