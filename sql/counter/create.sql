-- Creating a counter: an ordinary table of the caller's, with a row for each scope and period.
--
-- Its settings are the default of the column `settings`, which is a storage format. There they
-- follow the table through a rename and any dump, and neither row security nor TRUNCATE hides them.
-- The table depends on nothing of distid's.

CREATE OR REPLACE FUNCTION distid_state.refuse_counter_argument(name text, value text, hint text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('invalid %s for a counter', name),
        DETAIL = format('It is %s.', CASE
            WHEN value IS NULL THEN 'NULL'
            WHEN octet_length(value) > 200 THEN format('%s bytes long', octet_length(value))
            ELSE format('"%s"', value)
        END),
        HINT = hint;
END
$$;
COMMENT ON FUNCTION distid_state.refuse_counter_argument(text, text, text) IS
'Internal: raises the error for a bad argument of a counter function';

CREATE OR REPLACE FUNCTION distid_state.counter_table_name(name text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts pg_catalog.text[];
BEGIN
    BEGIN
        parts := CASE WHEN octet_length(name) <= 300 THEN parse_ident(name) END;
    EXCEPTION WHEN invalid_parameter_value THEN
        parts := NULL;
    END;
    IF parts IS NULL OR cardinality(parts) > 2
        OR EXISTS (SELECT FROM unnest(parts) AS part WHERE octet_length(part) > 63)
    THEN
        PERFORM distid_state.refuse_counter_argument('name', name,
            'Give a table name of up to 63 bytes, as in SQL: invoice, billing.invoice or "Invoice no".');
    END IF;
    RETURN concat_ws('.', quote_ident(parts[1]), quote_ident(parts[2]));
END
$$;
COMMENT ON FUNCTION distid_state.counter_table_name(text) IS
'Internal: checks and quotes the name of a new counter';

-- AT TIME ZONE reads "CET" as a fixed offset that the session's timezone_abbreviations defines.
CREATE OR REPLACE FUNCTION distid_state.counter_time_zone(time_zone text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zone pg_catalog.text := distid_state.time_zone_named(time_zone);
BEGIN
    IF zone IN ('UTC', 'GMT') THEN
        RETURN 'UTC';
    ELSIF zone = 'localtime' OR upper(zone COLLATE "C") IN (SELECT a.abbrev FROM pg_timezone_abbrevs a) THEN
        PERFORM distid_state.refuse_counter_argument('time_zone', time_zone,
            'Give UTC or the name of a zone, such as Europe/Berlin. Abbreviations are ambiguous.');
    END IF;
    RETURN zone;
END
$$;
COMMENT ON FUNCTION distid_state.counter_time_zone(text) IS
'Internal: the full name of a new counter''s time zone';

CREATE OR REPLACE FUNCTION distid_state.check_counter_format(format text, reset text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    template pg_catalog.text COLLATE pg_catalog."C" := format;
    remedy pg_catalog.text := CASE
        WHEN octet_length(template) > 200 THEN
            'Give a format of up to 200 bytes.'
        WHEN regexp_replace(template, '[{](YYYY|YY|MM|DD|scope|0+)[}]', '', 'g') ~ '[{}]' THEN
            'Use braces only for {YYYY}, {YY}, {MM}, {DD}, {scope} and zeros such as {000000}, in that letter case.'
        WHEN regexp_count(template, '[{]0+[}]') <> 1 THEN
            'Mark the place of the number once, with zeros such as {000000}.'
        WHEN reset <> 'never' AND template !~ '[{](YYYY|YY)[}]' THEN
            'Add {YYYY} or {YY}, or the same texts would repeat each year.'
        WHEN reset IN ('month', 'day') AND template !~ '[{]MM[}]' THEN
            'Add {MM}, or the same texts would repeat each month.'
        WHEN reset = 'day' AND template !~ '[{]DD[}]' THEN
            'Add {DD}, or the same texts would repeat each day.'
    END;
BEGIN
    IF remedy IS NOT NULL THEN
        PERFORM distid_state.refuse_counter_argument('format', format, remedy);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_counter_format(text, text) IS
'Internal: refuses a format that is malformed, or that would repeat across periods';

-- A counter that never resets has one period. Its date is an ordinary one, which every driver can read.
CREATE OR REPLACE FUNCTION distid_state.counter_period(reset text, time_zone text, moment text) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE reset
        WHEN 'never' THEN quote_literal('1970-01-01')
        ELSE format('pg_catalog.date_trunc(%L, %s%s)', reset, moment, ' AT TIME ZONE ' || quote_literal(time_zone))
    END;
END
$$;
COMMENT ON FUNCTION distid_state.counter_period(text, text, text) IS
'Internal: SQL for the first day of the period of the expression `moment`, which is local if time_zone is NULL';

CREATE OR REPLACE FUNCTION distid_state.counter_definition(
    name text, format text, reset text, time_zone text, start bigint
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    table_name pg_catalog.text := distid_state.counter_table_name(name);
    zone pg_catalog.text := distid_state.counter_time_zone(time_zone);
    word pg_catalog.text COLLATE pg_catalog."C" := lower(distid_state.bare(reset) COLLATE "C");
    unit pg_catalog.text := CASE
        WHEN word IN ('never', 'none') THEN 'never'
        WHEN word ~ '^((1 ?|each |every |per )?years?|yearly|annual(ly)?)$' THEN 'year'
        WHEN word ~ '^((1 ?|each |every |per )?months?|monthly)$' THEN 'month'
        WHEN word ~ '^((1 ?|each |every |per )?days?|daily)$' THEN 'day'
    END;
BEGIN
    IF unit IS NULL THEN
        PERFORM distid_state.refuse_counter_argument('reset', reset, 'Give never, year, month or day.');
    ELSIF start IS NULL OR start < 0 THEN
        PERFORM distid_state.refuse_counter_argument('start', start::text, 'Give 0 or more.');
    END IF;
    PERFORM distid_state.check_counter_format(format, unit);
    -- Without the CHECK, a row entered by hand under any other day would be ignored, and its numbers
    -- would come again.
    RETURN format(
        $sql$CREATE TABLE %1$s (
            scope pg_catalog.text NOT NULL DEFAULT '',
            period pg_catalog.date NOT NULL DEFAULT %2$s,
            last bigint NOT NULL,
            settings pg_catalog.jsonb DEFAULT %4$L,
            PRIMARY KEY (scope, period),
            CONSTRAINT period_is_its_first_day CHECK (period OPERATOR(pg_catalog.=) %3$s)
        );
        COMMENT ON TABLE %1$s IS 'A distid counter: the last number of each scope and period';
        COMMENT ON COLUMN %1$s.settings IS 'Unused in rows. Its default holds the settings of the counter.'$sql$,
        table_name,
        distid_state.counter_period(unit, zone, 'pg_catalog.now()'),
        distid_state.counter_period(unit, NULL, 'period::timestamp'),
        jsonb_build_object('format', format, 'reset', unit, 'time_zone', zone, 'start', start));
END
$$;
COMMENT ON FUNCTION distid_state.counter_definition(text, text, text, text, bigint) IS
'Internal: checks the settings of a new counter, and returns the statements that create it';

-- Keeps the caller's search_path, which places the table and which event triggers may need.
CREATE OR REPLACE FUNCTION @extschema@.counter_create(
    name text,
    format text DEFAULT NULL,
    reset text DEFAULT 'never',
    time_zone text DEFAULT 'UTC',
    start bigint DEFAULT 1,
    if_not_exists boolean DEFAULT FALSE
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE distid_state.counter_definition(name, format, reset, time_zone, start);
EXCEPTION WHEN duplicate_table THEN
    IF if_not_exists IS NOT TRUE THEN
        RAISE;
    END IF;
    -- This refuses a table that is no counter.
    PERFORM distid_state.counter_settings(pg_catalog.to_regclass(distid_state.counter_table_name(name)));
    RAISE NOTICE 'counter "%" already exists, skipping', name;
END
$$;
COMMENT ON FUNCTION @extschema@.counter_create(text, text, text, text, bigint, boolean) IS
'Creates a counter: a table that gives numbers without gaps for each scope and period';
