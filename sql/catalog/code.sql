-- Reading code as text. PostgreSQL tracks no dependency for a function body or a name in a string,
-- so these are searches: they can miss a use, or see one where there is none.

CREATE OR REPLACE FUNCTION distid_state.name_pattern(identifier name) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(E'"?(?<![\\w$])%s(?![\\w$])"?',
                  regexp_replace(replace(identifier, '"', '""'), '[[:punct:]]', E'\\\\\\&', 'g'))
$$;
COMMENT ON FUNCTION distid_state.name_pattern IS
    'Internal: a regular expression for a name as a whole word, in double quotes or not';

CREATE OR REPLACE FUNCTION distid_state.mentions(source text, identifier name) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Compiling a pattern costs far more than this first test.
    SELECT CASE WHEN strpos(lower(source), lower(replace(identifier, '"', '""'))) > 0
                THEN source ~* distid_state.name_pattern(identifier) ELSE false END
$$;
COMMENT ON FUNCTION distid_state.mentions IS 'Internal: whether code holds a name as a whole word';

CREATE OR REPLACE FUNCTION distid_state.function_source(func regprocedure) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Strings and quoted names are matched too, and kept, so that nothing inside one starts a comment.
    -- Comments nest, here up to three deep. What is in dollar quotes counts as code, which it mostly is.
    SELECT regexp_replace(
        CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_function_sqlbody(oid) END,
        E'(\\m[eE]''(?:[^''\\\\]|\\\\.|'''')*''|''[^'']*''|"[^"]*")|--[^\\n]*|'
            || format(comment, '|' || format(comment, '|' || format(comment, ''))), E'\\1', 'g')
    FROM pg_proc, (VALUES ('/[*](?:[^*/]|[*](?!/)|/(?![*])%s)*[*]/')) patterns (comment) WHERE oid = func
$$;
COMMENT ON FUNCTION distid_state.function_source IS 'Internal: a function''s body without its comments';

CREATE OR REPLACE FUNCTION distid_state.user_functions() RETURNS
    TABLE (func regprocedure, name name)
LANGUAGE sql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp AS $$
    SELECT proc.oid::regprocedure, proname
    FROM pg_proc proc JOIN pg_namespace schema ON schema.oid = pronamespace
    WHERE nspname !~ '^(pg_catalog|information_schema|distid_state|distid_coordinator)$'
      AND proc.oid NOT IN (SELECT objid FROM distid_state.members()) AND proname !~ '^distid_[0-9]+_'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (proc.tableoid, proc.oid, 'e'))
$$;
COMMENT ON FUNCTION distid_state.user_functions IS
    'Internal: the functions that belong neither to PostgreSQL, nor to distid or another extension';

CREATE OR REPLACE FUNCTION distid_state.sequences_in(source text, home oid) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    -- The search_path of the code is unknown. A bare name means the sequence in the code's own schema,
    -- or else any. to_regclass would need rights on the schema.
    WITH names (parts) AS (
        SELECT ARRAY(
            SELECT CASE WHEN starts_with(part, '"') THEN replace(substr(part, 2, length(part) - 2), '""', '"')
                        ELSE lower(part COLLATE "C") END
            FROM unnest(found) quoted, replace(quoted, '''''', '''') part WHERE part IS NOT NULL)
        FROM regexp_matches(source, format(
            E'(?:next|curr|set)val\\s*\\([(\\s]*''+(?:%1$s\\.)?%1$s''', '((?:"[^"]+")+|[^''". ]+)'), 'gi') found
    )
    SELECT DISTINCT seq::regclass FROM names, LATERAL (
        SELECT class.oid AS seq FROM pg_class class JOIN pg_namespace schema ON schema.oid = relnamespace
        WHERE relname = parts[cardinality(parts)]::name AND relkind = 'S'
          AND (cardinality(parts) = 1 OR nspname = parts[1]::name)
        ORDER BY relnamespace = home DESC FETCH FIRST ROW WITH TIES
    ) candidates
$$;
COMMENT ON FUNCTION distid_state.sequences_in IS 'Internal: the sequences that code calls by name';

CREATE OR REPLACE FUNCTION distid_state.insert_triggers() RETURNS
    TABLE (rel regclass, trigger oid, source text, arguments text[])
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT tgrelid::regclass, oid, distid_state.function_source(tgfoid),
           string_to_array(encode(tgargs, 'escape'), E'\\000')
    FROM pg_trigger WHERE tgtype & 7 = 7 AND tgenabled IN ('O', 'A') AND tgparentid = 0
$$;
COMMENT ON FUNCTION distid_state.insert_triggers IS
    'Internal: the triggers that may change a row before it is inserted';

CREATE OR REPLACE FUNCTION distid_state.assignments(source text, col name) RETURNS SETOF text
LANGUAGE sql IMMUTABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    -- "=" assigns only at the start of a statement; elsewhere it compares.
    SELECT statement FROM regexp_split_to_table(source, E';|\\m(begin|then|else|loop)\\M', 'i') statement
    WHERE CASE WHEN distid_state.mentions(source, col) THEN statement ~* format(
        E'^\\s*%1$s\\s*(:=|=(?!.*\\mend\\M))|\\minto\\s+(strict\\s+)?([\\w."]+\\s*,\\s*)*%1$s',
        E'new\\s*\\.\\s*' || distid_state.name_pattern(col)) END
$$;
COMMENT ON FUNCTION distid_state.assignments IS
    'Internal: the statements of a trigger function that set a column of the new row';

CREATE OR REPLACE FUNCTION distid_state.late_bound_code() RETURNS TABLE (catalog oid, object oid, home oid, source text)
LANGUAGE sql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT * FROM distid_state.untracked_names(in_arrays => false)
    UNION ALL
    SELECT pg_proc.tableoid, oid, pronamespace, concat_ws(' ', pg_get_function_arguments(func), distid_state.function_source(func))
    FROM distid_state.user_functions() JOIN pg_proc ON oid = func
    UNION ALL
    SELECT tableoid, oid, 0, replace(encode(tgargs, 'escape'), E'\\000', ' ')
    FROM pg_trigger WHERE tgnargs > 0 AND tgparentid = 0
$$;
COMMENT ON FUNCTION distid_state.late_bound_code IS 'Internal: the code that can name a relation with no dependency on it';

CREATE OR REPLACE FUNCTION distid_state.sequence_users(seq regclass, tbl regclass, col name) RETURNS
    TABLE (catalog oid, object oid, part int, is_sure boolean)
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT classid, objid, objsubid, true FROM pg_depend
    WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, seq, 'n')
    UNION
    SELECT refclassid, refobjid, refobjsubid, true FROM pg_depend
    WHERE (classid, objid) = ('pg_class'::regclass, seq) AND deptype IN ('i', 'e')
    UNION
    SELECT catalog, object, 0, asks OR seq IN (SELECT distid_state.sequences_in(source, home))
    FROM distid_state.late_bound_code(), pg_class own, pg_class fed, LATERAL (
        SELECT source ~* 'pg_get_serial_sequence' AND distid_state.mentions(source, col)
               AND distid_state.mentions(source, fed.relname)) lookup (asks)
    WHERE (own.oid, fed.oid) = (seq, tbl) AND (asks OR distid_state.mentions(source, own.relname))
$$;
COMMENT ON FUNCTION distid_state.sequence_users IS 'Internal: the objects that use the sequence of a column, or that name it';
