-- The changes that snowflake_partitions makes, as the table's owner and under its lock.
-- They run under `path`, the caller's search_path, on which checks and event triggers may rely.

CREATE OR REPLACE FUNCTION distid_state.partitions_name(tbl regclass, label text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stem text := (SELECT relname FROM pg_class WHERE oid = tbl);
    schema regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = tbl);
    suffix text := '_' || label;
    copies int := 1;
BEGIN
    LOOP
        IF octet_length(stem || suffix) > current_setting('max_identifier_length')::int THEN
            stem := left(stem, -1);
        ELSIF EXISTS (SELECT FROM pg_class WHERE relnamespace = schema AND relname = stem || suffix)
           OR EXISTS (SELECT FROM pg_type WHERE typnamespace = schema AND typname = stem || suffix) THEN
            copies := copies + 1;
            suffix := format('_%s_v%s', label, copies);
        ELSE
            RETURN format('%s.%I', schema, stem || suffix);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_name(regclass, text) IS
'Internal: a free, qualified name for a partition';

-- CREATE TABLE ... PARTITION OF would wait for every reader of the table. ATTACH waits for none.
CREATE OR REPLACE FUNCTION distid_state.partitions_create(
    tbl regclass, label text, ids int8range, ends timestamptz, path text
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text := distid_state.partitions_name(tbl, label);
    parent record;
BEGIN
    SELECT quote_ident(amname) AS method, quote_ident(spcname) AS tablespace
    INTO parent
    FROM pg_class class
    LEFT JOIN pg_am am ON am.oid = relam
    LEFT JOIN pg_tablespace space ON space.oid = reltablespace
    WHERE class.oid = tbl;
    -- One command at a time, since Citus sends a command's whole text to its workers.
    PERFORM distid_state.execute_under(format(
        'CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
        'INCLUDING STORAGE INCLUDING COMPRESSION) %s %s',
        part, tbl, 'USING ' || parent.method, 'TABLESPACE ' || parent.tablespace), path);
    -- The comment is how a later call knows the partition as its own, also after a restore.
    PERFORM distid_state.execute_under(format('COMMENT ON TABLE %s IS %L', part,
        'Kept by snowflake_partitions: IDs before ' || to_char(ends AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS+00')), path);
    PERFORM distid_state.execute_under(format(
        'ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s)', tbl, part, lower(ids), upper(ids)), path);
    RETURN part;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_create(regclass, text, int8range, timestamptz, text) IS
'Internal: adds one partition, and returns its name';

CREATE OR REPLACE FUNCTION distid_state.partitions_detach(tbl regclass, part regclass, path text) RETURNS boolean
-- DETACH looks for referring rows with the caller's rights, and would miss those that a policy hides.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    reason text;
BEGIN
    PERFORM distid_state.execute_under(format('ALTER TABLE %s DETACH PARTITION %s', tbl, part), path);
    -- With another comment, it stays if somebody attaches it again.
    PERFORM distid_state.execute_under(format(
        'COMMENT ON TABLE %s IS %L', part, format('Detached from %s by snowflake_partitions', tbl)), path);
    RETURN true;
EXCEPTION WHEN foreign_key_violation THEN
    GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
    RAISE WARNING foreign_key_violation USING
        MESSAGE = format('partition %s stays attached, because other rows refer to it', part),
        DETAIL = reason,
        HINT = 'Delete those rows. The next call then detaches it.';
    RETURN false;
WHEN insufficient_privilege THEN
    RAISE WARNING insufficient_privilege USING
        MESSAGE = format('partition %s stays attached, because role %I lacks a right', part, current_user),
        DETAIL = format('PostgreSQL says: %s.', SQLERRM),
        HINT = 'The table''s owner must see every row that may refer to the partition. Or detach it by hand.';
    RETURN false;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_detach(regclass, regclass, text) IS
'Internal: detaches one partition, unless a foreign key needs its rows';

CREATE OR REPLACE FUNCTION distid_state.partitions_refuse_default_rows(tbl regclass, missing int8multirange)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key name := distid_state.partitions_key(tbl);
    part regclass := (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl);
    columns text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                     WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND attgenerated = '');
    strays record;
BEGIN
    EXECUTE format('SELECT count(*), min(%1$I)::bigint, max(%1$I)::bigint FROM %2$s '
                   'WHERE %1$I >= lower($1) AND %1$I < upper($1) AND %1$I::bigint <@ $1', key, part)
    INTO strays USING missing;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('default partition %s holds rows that belong in new partitions', part),
        DETAIL = format('Their number is %s, and their IDs run from %s (%s) to %s (%s). Nothing was changed.',
                        strays.count, strays.min, @extschema@.snowflake_time(strays.min),
                        strays.max, @extschema@.snowflake_time(strays.max)),
        HINT = format(E'Move them in one transaction, which locks the table and fires its triggers:\n'
                      'ALTER TABLE %1$s DETACH PARTITION %2$s;\n'
                      '-- Repeat this CALL here.\n'
                      'WITH moved AS (DELETE FROM %2$s WHERE %3$I::bigint <@ %4$L::int8multirange RETURNING *) '
                      'INSERT INTO %1$s (%5$s) OVERRIDING SYSTEM VALUE SELECT %5$s FROM moved;\n'
                      'ALTER TABLE %1$s ATTACH PARTITION %2$s DEFAULT;', tbl, part, key, missing, columns);
END
$$;
COMMENT ON FUNCTION distid_state.partitions_refuse_default_rows(regclass, int8multirange) IS
'Internal: raises the error that explains the rows of a default partition';
