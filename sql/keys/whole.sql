-- The survey of a whole database: all its keys, and all columns that hold one.

CREATE OR REPLACE FUNCTION distid_state.typed_columns(argument text, given text, schemas name [])
RETURNS TABLE (rel regclass, att name)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts pg_catalog.text[];
    meant pg_catalog.record;
    example pg_catalog.text := concat('Write it as in SQL: ''orders.user_id'' or ''shop."Orders"."userId"''',
                           CASE argument WHEN 'skip' THEN ', or ''orders'' for all its columns' END, '.');
BEGIN
    BEGIN
        parts := parse_ident(regexp_replace(given, E'[\\u00a0\\u200b\\ufeff]', ' ', 'g'));
    EXCEPTION WHEN invalid_parameter_value OR feature_not_supported OR untranslatable_character THEN
        parts := CASE WHEN SQLSTATE <> '22023' THEN parse_ident(given) END;
    END;
    -- As SQL reads it, or else with any letter case.
    SELECT array_agg(tbl) AS rels, array_agg(attname) AS atts, string_agg(concat(tbl, '.' || quote_ident(attname)), ' and ') AS labels
    INTO meant FROM (
        SELECT class.oid::regclass AS tbl, attname
        FROM (VALUES (trim_array(parts, 1), parts[cardinality(parts)]), (CASE argument WHEN 'skip' THEN parts END, NULL)) readings (path, col)
        JOIN pg_class class ON lower(relname COLLATE "default") = lower(path[cardinality(path)]) AND relkind IN ('r', 'p', 'f', 'c')
        JOIN pg_namespace schema ON schema.oid = relnamespace
        LEFT JOIN pg_attribute ON attrelid = class.oid AND attnum > 0 AND lower(attname COLLATE "default") = lower(col)
        WHERE (attname IS NULL) = (col IS NULL)
          AND CASE cardinality(path) WHEN 1 THEN nspname = ANY (schemas) WHEN 2 THEN lower(nspname COLLATE "default") = lower(path[1]) END
        ORDER BY array_remove(ARRAY[CASE cardinality(path) WHEN 2 THEN nspname END, relname, attname], NULL)::text[] = parts DESC,
                 CASE WHEN cardinality(parts) = 1 OR cardinality(path) = 1 THEN array_position(schemas, nspname) ELSE 1 END
        FETCH FIRST ROW WITH TIES) candidates;
    PERFORM distid_state.refuse(format('%s cannot take %L', argument, left(given, 200)), ARRAY(
        SELECT (code, problem, remedy)::distid_state.finding FROM (VALUES
            (parts IS NULL, '22023', 'That is no name.', example),
            (meant.rels IS NULL, CASE WHEN argument = 'skip' AND cardinality(parts) = 1 THEN '42P01' ELSE '42703' END,
             format('There is no such %scolumn, with the search_path %s.', CASE argument WHEN 'skip' THEN 'table or ' END, schemas), example),
            (cardinality(meant.rels) > 1, '42702', format('It could mean %s.', meant.labels), 'Give the schema too, and quote upper-case letters.')
        ) checks (fails, code, problem, remedy) WHERE fails LIMIT 1));
    RETURN QUERY SELECT member, attname FROM distid_state.tree(meant.rels[1]) member JOIN pg_attribute ON attrelid = member
    WHERE attnum > 0 AND NOT attisdropped AND attname = coalesce(meant.atts[1], attname);
END
$$;
COMMENT ON FUNCTION distid_state.typed_columns IS 'Internal: the columns that an element of "also" or "skip" names, in all tables of their tree';

CREATE OR REPLACE FUNCTION distid_state.listed_columns(argument text, list text [], schemas name []) RETURNS distid_state.key_column []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT distid_state.refuse(format('%s must not be null', argument), ARRAY[(
        '22023', 'It is a list of names.', 'Give ''{}'' for none.')::distid_state.finding]) WHERE list IS NULL;
    SELECT distid_state.refuse(format('%s has too many names', argument), ARRAY[(
        '54000', format('It has %s, and the limit is 10000.', cardinality(list)), 'Name whole tables.')::distid_state.finding])
    WHERE cardinality(list) > 10000;
    SELECT ARRAY(SELECT DISTINCT distid_state.column_facts(rel, att, false) FROM unnest(list) given, distid_state.typed_columns(argument, given, schemas))
$$;
COMMENT ON FUNCTION distid_state.listed_columns IS 'Internal: the columns that "also" or "skip" names, or an error';

CREATE OR REPLACE FUNCTION distid_state.survey_of_many(keys distid_state.key_column [], others distid_state.key_column [])
RETURNS distid_state.survey
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH families AS (SELECT distid_state.family(rel) AS rel, att FROM unnest(keys))
    SELECT NULL::regclass, NULL::name, ARRAY(
        SELECT distid_state.column_facts(rel, att, (rel, att) IN (TABLE families))
        FROM (SELECT array_agg(rel) AS rels, array_agg(att) AS atts FROM unnest(keys || others)) seeds, distid_state.holders(rels, atts)
        ORDER BY rel, att
    ), ARRAY(SELECT DISTINCT seq FROM unnest(keys), distid_state.column_sequences(rel, att) ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.survey_of_many IS 'Internal: one survey of many keys, and of other columns that hold their values';

CREATE OR REPLACE FUNCTION distid_state.database_keys(kinds text [], skipped distid_state.key_column [])
RETURNS TABLE (kind text, own distid_state.key_column)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE fed (rel, att, kind) AS (
        SELECT rel, att, kind FROM distid_state.fed_columns() WHERE kind = ANY (kinds)
        UNION
        SELECT inhparent, att, kind FROM fed JOIN pg_inherits ON inhrelid = rel
    ),
    -- A serial column with a foreign key is a reference, unless its values come round to it again.
    referring AS MATERIALIZED (
        SELECT rel, att FROM fed JOIN distid_state.foreign_keys() USING (rel, att)
        WHERE (target_rel, target_att) NOT IN (SELECT * FROM distid_state.holders(ARRAY[rel], ARRAY[att]))
    )
    SELECT kind, facts FROM (
        SELECT rel, att, kind FROM fed JOIN pg_attribute ON (attrelid, attname) = (rel, att)
        WHERE attinhcount = 0 AND rel IN (SELECT distid_state.user_tables('{r, p}'))
          AND (rel, att) NOT IN (TABLE referring UNION SELECT rel, att FROM unnest(skipped)) OFFSET 0
    ) keys, distid_state.column_facts(rel, att, true) facts
    WHERE distid_state.base_type(declared) = ANY ('{int2, int4, int8}'::regtype[]) ORDER BY label
$$;
COMMENT ON FUNCTION distid_state.database_keys IS 'Internal: the integer keys that some kinds of generator feed, each in its top table';

CREATE OR REPLACE FUNCTION distid_state.is_mere_number(own distid_state.key_column) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN lower(own.att) <> 'id'
       AND EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contype) = (own.rel, 'p') AND own.num <> ALL (conkey))
       AND NOT EXISTS (SELECT FROM distid_state.holders(ARRAY[own.rel], ARRAY[own.att])
                       WHERE att <> own.att OR rel NOT IN (SELECT distid_state.family(own.rel)));
END
$$;
COMMENT ON FUNCTION distid_state.is_mere_number IS
    'Internal: whether a serial column, such as an invoice number, stands beside its table''s key and is not referenced';

CREATE OR REPLACE FUNCTION distid_state.database_survey(
    keys distid_state.key_column [], also distid_state.key_column [], skipped distid_state.key_column [],
    OUT key distid_state.survey,
    OUT by_name text [],   -- the narrow columns that only their names, or some code, speak for
    OUT left_out text [])  -- the narrow columns that are skipped, but have a foreign key that leads to a key
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    named distid_state.key_column[];
BEGIN
    PERFORM distid_state.refuse(format('also cannot take %s', label), ARRAY[(
        '42804', format('That column is of type %s.', declared), 'Only integer columns and arrays are widened. Change others yourself.')::distid_state.finding])
    FROM unnest(also) WHERE NOT is_narrow AND distid_state.base_type(declared) <> ALL ('{int8, int8[]}'::regtype[]);
    key := distid_state.survey_of_many(keys, also);
    left_out := ARRAY(SELECT label FROM unnest(key.columns) WHERE is_root AND is_narrow INTERSECT SELECT label FROM unnest(skipped) ORDER BY 1);
    -- A smallint that is named after no table is mostly a code.
    named := ARRAY(
        SELECT distid_state.column_facts(rel, att, false) FROM distid_state.other_columns(key)
        WHERE is_table AND keys <> '{}' AND (rel, att) NOT IN (SELECT rel, att FROM unnest(skipped)) AND CASE
            WHEN base = ANY ('{int4, int4[], int8}'::regtype[]) THEN coalesce(named_key, original) IS NOT NULL
            WHEN base = ANY ('{int2, int2[]}'::regtype[]) THEN coalesce(nullif(named_key, ''), original) IS NOT NULL END);
    -- As in an audit table that a trigger fills. The warnings must search again, since these columns carry keys further.
    named := named || ARRAY(
        SELECT facts FROM (
            SELECT rel, att FROM distid_state.narrow_places((NULL, NULL, key.columns || named, NULL)) WHERE rel IN (SELECT distid_state.user_tables('{r, p}'))
            EXCEPT SELECT rel, att FROM unnest(skipped)) stored, distid_state.column_facts(rel, att, false) facts
        WHERE is_narrow);
    by_name := ARRAY(SELECT label FROM unnest(named) WHERE is_narrow ORDER BY 1);
    key.columns := ARRAY(
        SELECT DISTINCT ON (rel, att) own FROM unnest(key.columns || (distid_state.survey_of_many('{}', named)).columns) own
        WHERE (rel, att) NOT IN (SELECT rel, att FROM unnest(skipped)) ORDER BY rel, att, is_key DESC);
END
$$;
COMMENT ON FUNCTION distid_state.database_survey IS 'Internal: the survey of some keys, with every column of the database that may hold one';
