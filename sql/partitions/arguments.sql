-- What snowflake_partitions accepts.

CREATE OR REPLACE FUNCTION distid_state.partitions_key(tbl regclass) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := (SELECT relowner FROM pg_class WHERE oid = tbl);
    key pg_catalog.name := (
        SELECT attname FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        JOIN pg_opclass class ON class.oid = partclass[0]
        WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1
          AND opcdefault AND opcintype = 'bigint'::regtype);
BEGIN
    IF owner IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = 'the table to partition does not exist',
            DETAIL = format('No relation has OID %s.', tbl),
            HINT = 'Give the table by name.';
    ELSIF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must be owner of table %s', tbl),
            DETAIL = format('It belongs to %s.', owner),
            HINT = 'Call snowflake_partitions as that role.';
    ELSIF key IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not partitioned by range on a snowflake column', tbl),
            DETAIL = coalesce('It is partitioned by ' || pg_get_partkeydef(tbl) || '.',
                              'It is not a partitioned table.'),
            HINT = 'Create the table with PARTITION BY RANGE (id), where id is one bigint column.';
    END IF;
    RETURN key;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_key(regclass) IS
'Internal: the bigint column by which the caller''s table is partitioned, or an error';

CREATE OR REPLACE FUNCTION distid_state.partitions_spelled(length interval) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
    SELECT CASE WHEN length BETWEEN '0' AND '1 day' AND date_trunc('day', length) = '0'
        THEN format('%s seconds (%s)', trim_scale(extract(epoch FROM length)), length) ELSE length::text END
$$;
COMMENT ON FUNCTION distid_state.partitions_spelled(interval) IS
'Internal: an interval for a message, in seconds where a bare number may have given it';

CREATE OR REPLACE FUNCTION distid_state.partitions_check_arguments(
    tbl regclass, span interval, ahead int, retain interval
) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF num_nulls(tbl, span, ahead) > 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'tbl, span and ahead must not be null',
            DETAIL = format('They are %L, %L and %L.', tbl, span, ahead),
            HINT = 'Call it as in snowflake_partitions(''events'', ''1 month'').';
    ELSIF span NOT BETWEEN '1 hour' AND '100 years' OR NOT (
        date_trunc('month', span) = span AND extract(day FROM span) = 0
        OR date_trunc('month', span) = '0' AND date_trunc('day', justify_hours(span)) = span
        OR span = ANY ('{1h, 2h, 3h, 4h, 6h, 8h, 12h}') AND date_trunc('day', span) = '0'
    ) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'span does not divide the calendar',
            DETAIL = format('The span was read as %s.', distid_state.partitions_spelled(span)),
            HINT = 'Give whole years, months, weeks or days, up to 100 years, or 1, 2, 3, 4, 6, 8 or 12 hours.';
    ELSIF ahead NOT BETWEEN 0 AND 1000 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'ahead is out of range',
            DETAIL = format('It is %s.', ahead),
            HINT = 'Give the number of future partitions, from 0 to 1000.';
    ELSIF retain NOT BETWEEN '0' AND '1000 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'retain is out of range',
            DETAIL = format('It is %L.', retain),
            HINT = 'Give an age from 0 to 1000 years, such as ''90 days'', or NULL to detach nothing.';
    ELSIF retain <> '0' AND date_trunc('day', retain) = '0' AND (retain < span OR extract(second FROM retain) <> 0) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'retain seems to lack its unit',
            DETAIL = format('It was read as %s. A bare number means seconds, and "m" means minutes.',
                            distid_state.partitions_spelled(retain)),
            HINT = 'Give days or more, as in ''30 days'' or ''6 months'', or hours that make up a span. '
                   'With ''0'', no past period stays.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_check_arguments(regclass, interval, int, interval) IS
'Internal: raises an error unless snowflake_partitions can use these arguments';
