-- Where the values of a partition key come from. A partition's bounds tell the age of its rows only
-- while those values are snowflakes.

-- A column with no default takes its values from the columns that it references.
CREATE OR REPLACE FUNCTION distid_state.partitions_source(tbl regclass, OUT col text, OUT is_snowflake boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE sources (rel, att) AS (
        SELECT partrelid, partattrs[0] FROM pg_partitioned_table WHERE partrelid = tbl
        UNION
        SELECT confrelid, confkey[array_position(conkey, att)]
        FROM sources JOIN pg_attribute ON (attrelid, attnum) = (rel, att) AND NOT atthasdef
        JOIN pg_constraint ON conrelid = rel AND contype = 'f' AND conparentid = 0 AND att = ANY (conkey)
    )
    SELECT format('%s.%I', rel::regclass, attname), attidentity = '' AND called LIKE 'snowflake%'
    FROM sources JOIN pg_attribute ON (attrelid, attnum) = (rel, att)
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (rel, att),
        substring(pg_get_expr(adbin, 0) FROM '^(?:(?:[a-z0-9_]+|(?:"[^"]*")+)[.])?([a-z_]+)[(]') called
    WHERE attidentity <> ''
       OR called IN ('nextval', 'segment_next', 'counter_next', 'snowflake_next', 'snowflake_nextval')
    ORDER BY 2, 1 LIMIT 1
$$;
COMMENT ON FUNCTION distid_state.partitions_source(regclass) IS
'Internal: the column that makes a table''s keys, and whether it makes snowflakes; NULL if the catalogs do not say';

CREATE OR REPLACE FUNCTION distid_state.partitions_check_source(tbl regclass, retain interval) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source pg_catalog.record;
    problem pg_catalog.text := format('the key of %s is not a snowflake', tbl);
    cause pg_catalog.text;
BEGIN
    SELECT * INTO source FROM distid_state.partitions_source(tbl);
    cause := format('%s counts up, so a new row does not go to the partition for its time.', source.col);
    IF NOT source.is_snowflake AND retain IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = problem,
            DETAIL = cause || ' Detaching by age would take new rows away. Nothing was changed.',
            HINT = 'Stop this job, or switch the column to snowflakes with snowflake_migrate.';
    ELSIF NOT source.is_snowflake THEN
        -- A migration needs its partitions beforehand.
        RAISE WARNING object_not_in_prerequisite_state USING
            MESSAGE = problem, DETAIL = cause, HINT = 'Switch the column to snowflakes with snowflake_migrate.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_check_source(regclass, interval) IS
'Internal: refuses to detach by age where the key counts up';

-- Where a trigger, an application or another server makes the keys, only rows in a later partition
-- show that they have moved on.
CREATE OR REPLACE FUNCTION distid_state.partitions_last_in_use(tbl regclass) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    part pg_catalog.regclass;
    has_rows boolean;
BEGIN
    FOR part IN
        SELECT existing.part FROM distid_state.partitions_existing(tbl) existing
        WHERE lower(ids) <= @extschema@.snowflake_at(clock_timestamp()) ORDER BY ids DESC
    LOOP
        BEGIN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s)', part) INTO has_rows;
            RAISE SQLSTATE 'DI000';  -- Frees the lock.
        EXCEPTION WHEN SQLSTATE 'DI000' THEN
            NULL;
        WHEN insufficient_privilege THEN
            has_rows := pg_relation_size(part) > 0;
        END;
        IF has_rows THEN
            RETURN part;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_last_in_use(regclass) IS
'Internal: the latest partition that has rows, of those that have begun';
