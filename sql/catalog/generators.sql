-- Which generator feeds which column.

CREATE OR REPLACE FUNCTION distid_state.fed_columns() RETURNS TABLE (
    rel regclass,
    att name,
    kind text,       -- 'sequence', 'tag' or 'snowflake'
    seq regclass,    -- NULL for snowflakes, and for a tag or sequence that does not exist
    argument text,   -- the tag, or a worker ID if the call names one
    is_bare boolean  -- the column gets the generator's number as it is
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET standard_conforming_strings = on AS $$
    WITH columns AS NOT MATERIALIZED (
        SELECT attrelid AS rel, attname AS att, attnum AS num, atttypid, atthasdef, attgenerated AS generated,
               relnamespace AS home
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
        WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't' AND attnum > 0 AND NOT attisdropped
          AND attgenerated = '' AND relnamespace <> 'pg_catalog'::regnamespace AND relname !~ '^distid_[0-9]+_'
    ),
    functions AS MATERIALIZED (
        SELECT func, distid_state.function_source(func) AS source FROM distid_state.user_functions()
        WHERE func IN (SELECT refobjid FROM pg_depend WHERE (classid, refclassid) = ('pg_attrdef'::regclass, 'pg_proc'::regclass))
    ),
    -- Given no table, pg_get_expr takes no lock.
    sources (rel, att, home, class, object, source) AS MATERIALIZED (
        SELECT rel, att, home, def.tableoid, def.oid, pg_get_expr(adbin, 0)
        FROM columns JOIN pg_attrdef def ON (adrelid, adnum) = (rel, num)
        UNION ALL
        -- A default that is just a call of one of the user's functions.
        SELECT rel, att, home, NULL, NULL, source
        FROM functions JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_proc'::regclass, func, 'pg_attrdef'::regclass)
        JOIN pg_attrdef def ON def.oid = objid JOIN columns ON (rel, num) = (adrelid, adnum)
        WHERE CASE WHEN generated = '' THEN pg_get_expr(adbin, 0) = func::text END
        UNION ALL
        SELECT rel, att, home, type.tableoid, type.oid, pg_get_expr(typdefaultbin, 0)
        FROM columns JOIN pg_type type ON type.oid = atttypid WHERE typdefaultbin IS NOT NULL AND NOT atthasdef
        UNION ALL
        SELECT rel, att, home, NULL, NULL, statement
        FROM columns JOIN distid_state.insert_triggers() USING (rel), distid_state.assignments(source, att) statement
        WHERE source ~* 'nextval|segment_next|snowflake_next'
    ),
    calls (rel, att, kind, seq, argument, source) AS (
        SELECT rel, att, 'sequence', seqrelid, NULL, source
        FROM sources JOIN pg_depend ON (classid, objid, refclassid) = (class, object, 'pg_class'::regclass)
        JOIN pg_sequence ON seqrelid = refobjid
        WHERE source ~ '\mnextval[(]'
        UNION ALL
        SELECT rel, att, 'sequence', seq, NULL, source
        FROM sources LEFT JOIN distid_state.sequences_in(source, home) seq ON true
        WHERE source ~* '\mnextval' AND (class IS NULL OR strpos(source, 'nextval((') > 0)
          AND (seq IS NOT NULL OR source ~ '^nextval[(][(]''[^'']*''::text[)]::regclass[)]$')
        UNION ALL
        SELECT rel, att, 'tag', tags.oid, tag, source
        FROM sources CROSS JOIN regexp_matches(
            source, E'\\msegment_next\\s*\\((?:tag => )?\\(?''((?:[^'']|'''')*)''(?:::[a-z ]+\\)?)*\\)', 'gi') found
        CROSS JOIN replace(found[1], '''''', '''') tag
        LEFT JOIN pg_class tags ON relname = tag::name AND relname::text = tag AND relkind = 'S'
            AND relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
        UNION ALL
        SELECT rel, att, 'snowflake', NULL, found[1], source
        FROM sources, regexp_matches(
            source, '\msnowflake_next(?:\s*\(|val\s*\((?:[^,()'']|''[^'']*'')*,?\s*)(?:(?:\w+_id => )?[('']*([0-9]+))?', 'gi') found
    ),
    draws (rel, att, kind, seq, argument, is_bare) AS (
        -- Without its strings and its assignment, such a source has no operator and one call.
        SELECT rel, att, kind, seq, argument, rest !~ E'[-+*/%<>|&#^]' AND rest !~ E'\\w\\s*\\(.*\\w\\s*\\('
        FROM calls, regexp_replace(source, E'''[^'']*''|"[^"]*"|=>|\\mselect\\M', '', 'gi') rest
        UNION
        -- An identity, or an owned sequence that the application calls itself.
        SELECT rel, att, 'sequence', seqrelid, NULL, NOT atthasdef
        FROM columns JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE NOT EXISTS (SELECT FROM calls WHERE (calls.rel, calls.att) = (columns.rel, columns.att))
    ),
    -- A kept sequence gives snowflakes or nothing.
    feeds (rel, att, kind, seq, argument, is_bare) AS (
        SELECT rel, att, CASE WHEN is_kept THEN 'snowflake' ELSE kind END, CASE WHEN NOT is_kept THEN seq END, argument, is_bare
        FROM draws, LATERAL (SELECT (kind = 'sequence' AND seq IN (
            SELECT seqrelid FROM pg_sequence WHERE distid_state.keeps(seqincrement, seqmin, seqmax, seqcycle))) IS TRUE) kept (is_kept)
    )
    SELECT rel::regclass, att, kind, seq::regclass, argument, is_bare FROM (
        TABLE feeds
        -- A partition or child is listed only where it differs from its parent.
        EXCEPT
        SELECT inhrelid, att, kind, seq, argument, is_bare FROM feeds JOIN pg_inherits ON inhparent = rel
    ) roots
$$;
COMMENT ON FUNCTION distid_state.fed_columns IS
    'Internal: the columns whose default, identity or trigger draws from a sequence, a tag or snowflakes';
