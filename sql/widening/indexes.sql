-- Each index of a narrow column gets a replacement, which is built on the shadow and renamed in the swap.

CREATE OR REPLACE FUNCTION distid_state.widening_rewrite(definition text, atts name []) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- PostgreSQL printed the text, so its form is known: keywords are in capitals, and a name is a
    -- column's unless its neighbours make it a schema's, function's, type's, option's or the like.
    SELECT string_agg(CASE WHEN att IS NOT NULL
            AND before !~ '([.]|::|EXTRACT[(]|(COLLATE|TABLESPACE|NAME|AS|[a-z0-9_"]) )$'
            AND after !~ '^([(.=]| =>)'
        THEN quote_ident(distid_state.widening_name(att))
        -- The session that reads it may have standard_conforming_strings off.
        WHEN starts_with(token, '''') AND strpos(token, E'\\') > 0 THEN 'E' || replace(token, E'\\', E'\\\\')
        ELSE token END, '' ORDER BY place)
    FROM (
        SELECT place, match[1] AS token,
               string_agg(match[1], '') OVER (ORDER BY place ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) AS before,
               string_agg(match[1], '') OVER (ORDER BY place ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING) AS after
        FROM regexp_matches(definition, '''(?:[^'']|'''')*''|"(?:[^"]|"")*"|[A-Za-z0-9_]+|.', 'g')
            WITH ORDINALITY matches (match, place)
    ) tokens
    LEFT JOIN unnest(atts) att ON quote_ident(att) = token
$$;
COMMENT ON FUNCTION distid_state.widening_rewrite IS
    'Internal: an index''s definition from its method on, with shadows in place of some columns';

CREATE OR REPLACE FUNCTION distid_state.widening_indexes(tbl regclass, col name) RETURNS TABLE (
    rel regclass,
    original regclass,
    replacement text,
    is_valid boolean,  -- null until the replacement's build has begun
    is_deferrable boolean,
    creation text)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tables AS (
        SELECT rel, array_agg(att) AS atts, array_agg(num) AS nums
        FROM distid_state.widening_columns(tbl, col) WHERE has_rows GROUP BY rel
    )
    SELECT rel, own.indexrelid, format('%s.%I', relnamespace::regnamespace, new_name),
           (SELECT indisvalid FROM pg_index JOIN pg_class replacement ON replacement.oid = indexrelid
            WHERE indrelid = rel AND replacement.relname = new_name),
           NOT indimmediate,
           format('%s CONCURRENTLY %I ON %s USING %s', command, new_name, rel, distid_state.widening_rewrite(
               substr(distid_state.migration_index_definition(indexrelid),
                      length(format('%s %I ON %s USING ', command, relname, rel)) + 1), atts))
    FROM tables JOIN pg_index own ON indrelid = rel JOIN pg_class class ON class.oid = indexrelid,
         -- With the OID in its name, a replacement cannot pass for that of an index that was made anew.
         distid_state.widening_name(format('%s_%s', relname, indexrelid)) new_name,
         concat('CREATE ', CASE WHEN indisunique THEN 'UNIQUE ' END, 'INDEX') command
    WHERE indkey::int2[] && nums OR EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, refclassid, refobjid)
            = (class.tableoid, indexrelid, class.tableoid, rel) AND refobjsubid = ANY (nums))
$$;
COMMENT ON FUNCTION distid_state.widening_indexes IS
    'Internal: the indexes that a widening builds again, and how far each has come';
