-- The survey of a key. Blockers, warnings and statements are all functions of it.

CREATE OR REPLACE FUNCTION distid_state.column_name(tbl regclass, col name) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind pg_catalog."char" := (SELECT relkind FROM pg_class WHERE oid = tbl);
    names pg_catalog.name[] := ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    bare pg_catalog.text := regexp_replace(col, E'^\\s*"?|"?\\s*$', '', 'g');
    meant pg_catalog.name[] := ARRAY(
        SELECT att FROM unnest(names) att WHERE att = col OR lower(att COLLATE "default") = lower(bare COLLATE "default")
        ORDER BY att = col DESC, att = bare DESC FETCH FIRST ROW WITH TIES);
BEGIN
    IF tbl IS NULL OR col IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the table and the column must not be null',
            DETAIL = format('The table is %L and the column is %L.', tbl, col),
            HINT = 'Name both, as in (''orders'', ''id'').';
    ELSIF kind IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = 'the table does not exist',
            DETAIL = format('No relation has OID %s.', tbl),
            HINT = 'Give the table by name.';
    ELSIF kind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', tbl),
            DETAIL = format('It is a %s.', (pg_identify_object('pg_class'::regclass, tbl, 0)).type),
            HINT = 'Name the table that stores the rows.';
    ELSIF cardinality(meant) <> 1 THEN
        RAISE undefined_column USING
            MESSAGE = format('table %s has no column "%s"', tbl, col),
            DETAIL = format('Its columns are: %s.', array_to_string(names, ', ')),
            HINT = 'Give one of these names. Letter case matters where two differ in nothing else.';
    END IF;
    RETURN meant[1];
END
$$;
COMMENT ON FUNCTION distid_state.column_name IS 'Internal: the column of a table that a typed name means, or an error';

CREATE OR REPLACE FUNCTION distid_state.column_facts(rel regclass, att name, is_key boolean) RETURNS distid_state.key_column
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT (rel, att, attnum, format('%s.%I', rel, att), atttypid, pg_get_expr(adbin, CASE attgenerated WHEN '' THEN 0 ELSE rel END),
                is_key, attinhcount = 0, distid_state.wide_type(atttypid) IS NOT NULL,
                EXISTS (
                    SELECT FROM pg_depend WHERE (classid, objid, refclassid) = (def.tableoid, def.oid, 'pg_proc'::regclass)
                      AND refobjid IN ('@extschema@.snowflake_next()'::regprocedure, '@extschema@.snowflake_next(bigint)'::regprocedure,
                                       '@extschema@.snowflake_nextval(regclass)'::regprocedure,
                                       '@extschema@.snowflake_nextval(regclass, bigint)'::regprocedure))
               )::distid_state.key_column
        FROM pg_attribute LEFT JOIN pg_attrdef def ON (adrelid, adnum) = (attrelid, attnum)
        WHERE (attrelid, attname) = (rel, att));
END
$$;
COMMENT ON FUNCTION distid_state.column_facts IS 'Internal: what a survey knows of one column';

CREATE OR REPLACE FUNCTION distid_state.survey_of(tbl regclass, col name) RETURNS distid_state.survey
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    col := distid_state.column_name(tbl, col);
    RETURN (tbl, col,
        ARRAY(SELECT distid_state.column_facts(rel, att, att = col AND rel IN (SELECT distid_state.family(tbl)))
              FROM distid_state.holders(ARRAY[tbl], ARRAY[col]) ORDER BY rel, att),
        ARRAY(SELECT seq FROM distid_state.column_sequences(tbl, col) ORDER BY 1));
END
$$;
COMMENT ON FUNCTION distid_state.survey_of IS 'Internal: a key, the columns that hold its values, and its sequences';

CREATE OR REPLACE FUNCTION distid_state.key_blockers(key distid_state.survey) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM unnest(key.columns)),
    given AS (
        SELECT reached.*, attgenerated FROM reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
        WHERE rel = key.tbl AND is_key
    )
    SELECT '42804', format('Column %s is of type %s, not an integer.', label, declared),
           'Change it and its references to bigint first, or add a new bigint column.'
    FROM given
    WHERE distid_state.base_type(declared) <> ALL ('{int2, int4, int8}'::regtype[])
    UNION ALL
    SELECT '42809', format('Column %s is inherited from %s.', given.label, root.rel),
           format('Name %s, which covers its partitions and children.', root.rel)
    FROM given JOIN reached root ON root.is_root AND root.att = key.col
    WHERE NOT given.is_root AND key.tbl IN (SELECT distid_state.family(root.rel))
    UNION ALL
    SELECT '42809', format('Column %s is generated from other columns.', label),
           format('Make it an ordinary column first: ALTER TABLE %s ALTER COLUMN %I DROP EXPRESSION.',
                  key.tbl, key.col)
    FROM given WHERE attgenerated <> ''
    UNION ALL
    SELECT '42809',
           format('Column %s takes its values from %s.%I, by foreign key %I.',
                  label, target_rel, target_att, key_name),
           format('Name %s.%I, which widens this column too.', target_rel, target_att)
    FROM given JOIN distid_state.foreign_keys() USING (rel, att)
    JOIN pg_constraint ON (conrelid, conname) = (rel, key_name) AND conparentid = 0
    WHERE (target_rel, target_att) NOT IN (SELECT rel, att FROM reached)
$$;
COMMENT ON FUNCTION distid_state.key_blockers IS
    'Internal: why the given column is the wrong one to change';
