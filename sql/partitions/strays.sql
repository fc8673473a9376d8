-- Rows in the default partition that belong in new partitions. Moving one is a DELETE and an INSERT,
-- which no foreign key, trigger or policy may take for the application's.
-- One statement moves them all, since several can be pasted outside a transaction and fail halfway.

CREATE OR REPLACE FUNCTION distid_state.partitions_default(tbl regclass) RETURNS regclass
STABLE RETURN (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl);
COMMENT ON FUNCTION distid_state.partitions_default(regclass) IS 'Internal: a table''s default partition, or 0';

CREATE OR REPLACE FUNCTION distid_state.partitions_references(tbl regclass)
RETURNS TABLE (oid oid, rel regclass, name name, is_to_default boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid, conrelid::regclass, conname, is_to_default
    FROM (SELECT relid, false FROM pg_partition_ancestors(tbl)
          UNION ALL
          SELECT relid, true FROM pg_partition_tree(distid_state.partitions_default(tbl))) target (relid, is_to_default)
    JOIN pg_constraint ON confrelid = relid AND conparentid = 0
$$;
COMMENT ON FUNCTION distid_state.partitions_references(regclass) IS
'Internal: the foreign keys that can refer to rows of a table''s default partition';

CREATE OR REPLACE FUNCTION distid_state.partitions_refuse_strays(
    tbl regclass, span interval, ahead int, moment timestamptz
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
DECLARE
    part pg_catalog.regclass := distid_state.partitions_default(tbl);
    strays pg_catalog.record;
    keys pg_catalog.record;
BEGIN
    EXECUTE format('SELECT count(*), min(%1$I)::bigint, max(%1$I)::bigint FROM %2$s WHERE %1$I::bigint <@ $1',
                   distid_state.partitions_key(tbl), part)
    INTO strays USING (SELECT range_agg(ids) FROM distid_state.partitions_missing(tbl, span, ahead, moment));
    SELECT string_agg(label, ', ' ORDER BY label) AS every,
           string_agg(label, ', ' ORDER BY label) FILTER (WHERE is_to_default) AS to_default
    INTO keys FROM distid_state.partitions_references(tbl), format('%I on %s', name, rel) label;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('default partition %s holds rows that belong in new partitions', part),
        DETAIL = CASE WHEN strays.count > 0 THEN format(
            'Their number is %s, and their IDs run from %s (%s) to %s (%s). ', strays.count,
            strays.min, @extschema@.snowflake_time(strays.min), strays.max, @extschema@.snowflake_time(strays.max))
            ELSE '' END || 'Nothing was changed.',
        HINT = CASE WHEN keys.to_default IS NOT NULL THEN format(
            'Foreign key %s refers to the partition itself, so they cannot leave it. '
            'Make it refer to %s, and call again.', keys.to_default, tbl)
        ELSE format(
            E'This statement moves them. It locks the table meanwhile, and fires no trigger.%s\n'
            'SELECT distid_state.partitions_move(%L, %L, %s, %L);',
            ' It drops foreign key ' || keys.every || ', then adds and checks it again, so you must own both sides.',
            tbl, span, ahead, current_setting('timezone')) END;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_refuse_strays(regclass, interval, int, timestamptz) IS
'Internal: raises the error that explains the rows of a default partition';

CREATE OR REPLACE FUNCTION distid_state.partitions_pause(written regclass[], read regclass[], path text)
RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step pg_catalog.record;
    resume pg_catalog.text[] := '{}';
BEGIN
    FOR step IN
        SELECT oid::regclass AS rel, 'NO FORCE ROW LEVEL SECURITY' AS off, 'FORCE ROW LEVEL SECURITY' AS back
        FROM pg_class WHERE oid = ANY (written || read) AND relforcerowsecurity
        UNION ALL
        SELECT tgrelid, format('DISABLE TRIGGER %I', tgname),
               format('ENABLE %s TRIGGER %I', CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, tgname)
        FROM pg_trigger WHERE tgrelid = ANY (written) AND NOT tgisinternal AND tgenabled <> 'D'
    LOOP
        PERFORM distid_state.as_owner_of(step.rel, format('ALTER TABLE ONLY %s %s', step.rel, step.off), path);
        resume := resume || ARRAY[[step.rel::text, format('ALTER TABLE ONLY %s %s', step.rel, step.back)]];
    END LOOP;
    RETURN resume;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_pause(regclass[], regclass[], text) IS
'Internal: lets owners see all rows of some tables and write without triggers; returns pairs of a table and what undoes it';

-- The rows wait in an unlogged table, which no publication covers. So a subscriber sees them deleted
-- and inserted again, under the names that it knows.
CREATE OR REPLACE FUNCTION distid_state.partitions_try_move(tbl regclass, span interval, ahead int, path text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    moment pg_catalog.timestamptz := clock_timestamp();
    key pg_catalog.name := distid_state.partitions_key(tbl);
    waiting pg_catalog.text := distid_state.free_name(tbl, '', '_moving', '_v', 2);
    source pg_catalog.regclass;
    columns pg_catalog.text;
    missing pg_catalog.int8multirange;
    step pg_catalog.record;
    statement pg_catalog.text;
    resume pg_catalog.text[];
    pair pg_catalog.text[];
BEGIN
    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
    source := distid_state.partitions_default(tbl);
    SELECT range_agg(ids) INTO missing FROM distid_state.partitions_missing(tbl, span, ahead, moment);
    IF source = 0 OR missing IS NULL THEN
        RETURN;
    END IF;
    EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', source);
    PERFORM distid_state.refuse(format('cannot move rows out of %s', source), ARRAY(
        SELECT ('55000', format('Publication %I sends only one of INSERT and DELETE, so its subscribers would lose the rows or get them twice.', pubname),
                'Let it send both until they have moved.')::distid_state.finding
        FROM pg_publication, pg_get_publication_tables(pubname::text) published
        WHERE pubinsert <> pubdelete AND published.relid IN (
            SELECT relid FROM pg_partition_ancestors(source) UNION SELECT relid FROM pg_partition_tree(source)) GROUP BY pubname));
    PERFORM distid_state.execute_under(own.statement, path)
    FROM unnest(ARRAY(SELECT i.statement FROM distid_state.partitions_inheritance(tbl, ARRAY[source]) i
                      WHERE i.statement ~ ' REPLICA IDENTITY ')) own (statement);
    -- A table with a check pending cannot be altered.
    SET CONSTRAINTS ALL IMMEDIATE;
    resume := distid_state.partitions_pause(
        ARRAY(SELECT relid FROM pg_partition_tree(source)),
        ARRAY(SELECT relid FROM distid_state.partitions_references(tbl), pg_partition_tree(rel)
              UNION SELECT rel FROM distid_state.partitions_references(tbl)
              UNION SELECT relid FROM pg_partition_ancestors(tbl)),
        path);

    FOR step IN SELECT * FROM distid_state.partitions_references(tbl) LOOP
        IF step.is_to_default THEN
            PERFORM distid_state.as_owner_of(tbl, format(
                'SELECT distid_state.partitions_refuse_strays(%L, %L, %s, pg_catalog.now())',
                tbl::oid, span, ahead), path);
        END IF;
        -- Before the rest, or row security would hide rows from the key's check.
        resume := ARRAY[
            [step.rel::text, format('ALTER TABLE %s ADD CONSTRAINT %I %s', step.rel, step.name,
                                    pg_get_constraintdef(step.oid))],
            [step.rel::text, format('COMMENT ON CONSTRAINT %I ON %s IS %L', step.name, step.rel,
                                    obj_description(step.oid, 'pg_constraint'))]] || resume;
        PERFORM distid_state.as_owner_of(
            step.rel, format('ALTER TABLE %s DROP CONSTRAINT %I', step.rel, step.name), path);
    END LOOP;

    SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) INTO columns FROM pg_attribute
    WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND attgenerated = '';
    -- An insert computes them anew.
    SELECT format('SELECT bool_or(ROW(%s)::text <> ROW(%s)::text) FROM %s WHERE %I::bigint <@ %L::int8multirange',
                  string_agg(quote_ident(attname), ', '),
                  string_agg(format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)), ', '), source, key, missing)
    INTO statement FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = source AND attgenerated = 's' HAVING count(*) > 0;
    IF statement IS NOT NULL AND (distid_state.ask(tbl, statement)).result::boolean THEN
        PERFORM distid_state.refuse(format('cannot move rows out of %s', source), ARRAY[distid_state.stale_values(tbl)]);
    END IF;
    FOREACH statement IN ARRAY ARRAY[
        format('CREATE %s TABLE %s AS SELECT %s FROM %s WITH NO DATA',
               (SELECT 'UNLOGGED' FROM pg_class WHERE oid = tbl AND relpersistence <> 't'), waiting, columns, source),
        format('WITH moved AS (DELETE FROM %s WHERE %I::bigint OPERATOR(pg_catalog.<@) %L::pg_catalog.int8multirange '
               'RETURNING %s) INSERT INTO %s TABLE moved', source, key, missing, columns, waiting),
        format('SELECT distid_state.partitions_try(%L, %L, %s, NULL, false, %L, %L)', tbl::oid, span, ahead,
               to_json(moment) #>> '{}', path)]
    LOOP
        PERFORM distid_state.as_owner_of(tbl, statement, path);
    END LOOP;
    IF EXISTS (SELECT FROM distid_state.partitions_missing(tbl, span, ahead, moment)) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'too many new partitions for one transaction',
            DETAIL = 'They would fill the lock table. Nothing was changed.',
            HINT = 'Pass a lower number as the third argument, which is ahead.';
    END IF;

    FOR step IN SELECT * FROM distid_state.partitions_existing(tbl) WHERE ids <@ missing LOOP
        resume := resume || distid_state.partitions_pause(ARRAY[step.part], '{}', path);
        PERFORM distid_state.as_owner_of(tbl, format(
            'INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT * FROM %s '
            'WHERE %I::bigint OPERATOR(pg_catalog.<@) %L::pg_catalog.int8range',
            step.part, columns, waiting, key, step.ids), path);
    END LOOP;
    FOREACH pair SLICE 1 IN ARRAY ARRAY[[tbl::text, 'DROP TABLE ' || waiting]] || resume LOOP
        PERFORM distid_state.as_owner_of(pair[1]::regclass, pair[2], path);
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_try_move(regclass, interval, int, text) IS
'Internal: one try of partitions_move';

CREATE OR REPLACE FUNCTION distid_state.partitions_move(tbl regclass, span interval, ahead int, time_zone text)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.<>) 'read committed' THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'moving rows between partitions needs READ COMMITTED',
            DETAIL = 'An older snapshot could hide a foreign key, which would then delete its rows.',
            HINT = 'Start the transaction with BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    PERFORM distid_state.partitions_keep(
        tbl, span, ahead, NULL, time_zone, pg_catalog.current_setting('search_path'), move => true);
END
$$;
COMMENT ON FUNCTION distid_state.partitions_move(regclass, interval, int, text) IS
'Internal: makes the missing partitions, and moves their rows out of the default one';
