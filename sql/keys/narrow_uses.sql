-- Places that no foreign key leads to, but that seem to hold a key in too small a type.

CREATE OR REPLACE FUNCTION distid_state.printed_code(catalog oid, object oid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source pg_catalog.text;
BEGIN
    source := CASE catalog
        WHEN 'pg_proc'::regclass THEN distid_state.function_source(object)
        WHEN 'pg_rewrite'::regclass THEN pg_get_ruledef(object)
        WHEN 'pg_class'::regclass THEN pg_get_indexdef(object)
        WHEN 'pg_constraint'::regclass THEN pg_get_constraintdef(object)
        WHEN 'pg_attrdef'::regclass THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE oid = object)
        ELSE (SELECT concat_ws('; ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy WHERE oid = object) END;
    RAISE SQLSTATE 'DI000';  -- Gives back the locks that printing takes.
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN source;
END
$$;
COMMENT ON FUNCTION distid_state.printed_code IS 'Internal: the text of a function, rule, index, check, default or policy';

-- A name carries a key if it is a column of the survey in a table that the code knows, if it is named like a
-- reference, or if it gets its value from such a name.
CREATE OR REPLACE FUNCTION distid_state.narrow_places(key distid_state.survey)
RETURNS TABLE (catalog oid, object oid, rank int, what text, place text, rel regclass, att name)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off AS $$
    WITH RECURSIVE endings AS MATERIALIZED (SELECT distid_state.key_endings(key) AS endings),
    functions AS MATERIALIZED (
        SELECT proc.*, proc.tableoid AS catalog, lower(proname) AS word FROM distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func),
    sources AS MATERIALIZED (
        SELECT catalog, object, distid_state.code_tokens(distid_state.printed_code(catalog, object)) AS tokens FROM (
            SELECT catalog, oid FROM functions
            UNION ALL
            SELECT tableoid, oid FROM pg_rewrite WHERE ev_class IN (SELECT distid_state.user_tables('{r, p, v, m}'))
            UNION ALL
            -- These may take a key out of a text, as in (payload->>'user_id')::int.
            SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE distid_state.casts_by_text(concat(indexprs, indpred))
            UNION ALL
            SELECT tableoid, oid FROM pg_constraint WHERE distid_state.casts_by_text(conbin) AND conrelid <> 0
            UNION ALL
            SELECT tableoid, oid FROM pg_attrdef WHERE distid_state.casts_by_text(adbin)
            UNION ALL
            SELECT tableoid, oid FROM pg_policy WHERE polrelid IN (SELECT distid_state.user_tables())) listed (catalog, object)
    ),
    flows AS MATERIALIZED (
        SELECT object, kind, lower(target) AS target, lower(slot) AS slot, name, lower(name) AS word, place
        FROM sources, distid_state.code_flows(tokens, (SELECT coalesce(jsonb_object_agg(word, 0), '{}') FROM functions)), unnest(names) name
    ),
    tables (object, rel) AS MATERIALIZED (
        SELECT object, class.oid FROM (SELECT DISTINCT object, lower(unnest(tokens)) AS word FROM sources) words
        JOIN pg_class class ON lower(relname) = word
        UNION
        SELECT tgfoid, tgrelid FROM pg_trigger WHERE tgenabled <> 'D' AND NOT tgisinternal
        UNION
        SELECT oid, polrelid FROM pg_policy
    ),
    arguments AS MATERIALIZED (
        SELECT oid AS func, word, name, is_input, row_number() OVER (PARTITION BY oid, is_input ORDER BY n)::text AS turn,
               distid_state.base_type(type) = ANY ('{int2, int4, int2[], int4[]}'::regtype[]) AS is_narrow, type::regtype,
               CASE WHEN is_input THEN 'argument' ELSE 'result' END AS role
        FROM functions, LATERAL (
            SELECT type, nullif(name, ''), coalesce(mode, 'i') IN ('i', 'b', 'v'), n
            FROM unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes) WITH ORDINALITY listed (type, name, mode, n)
            UNION ALL
            SELECT prorettype, NULL, false, 0 WHERE NOT coalesce(proargmodes && '{o, t}', false)) listed (type, name, is_input, n)
    ),
    moves (object, word, next_object, next_word) AS MATERIALIZED (
        SELECT object, word, object, slot FROM flows WHERE kind = 'name' AND place !~ '[|][|]' AND slot !~ '^(int|smallint|text|bigint|numeric)'
        UNION
        SELECT object, flows.word, func, unnest(ARRAY[lower(arguments.name), '$' || turn])
        FROM flows JOIN arguments ON (arguments.word, turn) = (target, slot) WHERE kind = 'call' AND is_input
        UNION
        -- What is inserted as a key is one.
        SELECT object, slot, object, word FROM flows WHERE kind = 'insert' AND place = name
    ),
    carriers (object, word) AS (
        SELECT object, unnest(ARRAY[lower(att), '*', 'lastval']) FROM tables JOIN unnest(key.columns) USING (rel)
        UNION
        SELECT object, word FROM (SELECT DISTINCT object, name, word FROM flows) names
        WHERE nullif(distid_state.named_key(name, (TABLE endings)), CASE WHEN key.tbl IS NOT NULL THEN '' END) IS NOT NULL
        UNION
        SELECT next_object, next_word FROM carriers JOIN moves USING (object, word)
    ),
    carried AS MATERIALIZED (SELECT * FROM flows JOIN carriers USING (object, word) WHERE word <> '*' OR kind IN ('insert', 'doubt')),
    columns AS MATERIALIZED (SELECT * FROM distid_state.other_columns(key) WHERE is_tight),
    slots (object, kind, target, slot, what, needs_prefix, rel, att) AS MATERIALIZED (
        SELECT object, 'name', NULL, slot, 'the int variable ' || name, false, NULL::regclass, NULL::name FROM flows WHERE kind = 'declared'
        UNION
        SELECT func, 'name', NULL, slot, concat_ws(' ', 'its', type, role, coalesce(name, '$' || turn)), false, NULL, NULL
        FROM arguments, unnest(ARRAY[lower(name), CASE WHEN is_input THEN '$' || turn END]) slot WHERE is_narrow
        UNION
        SELECT func, kind, NULL, turn, concat_ws(' ', 'its', type, role, name), false, NULL, NULL
        FROM arguments JOIN functions ON oid = func, unnest('{result, last}'::text[]) kind
        WHERE is_narrow AND NOT is_input AND (kind = 'result' OR prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql'))
        UNION
        SELECT object, kind, target, slot, 'column ' || label, NOT is_short, rel, att FROM tables JOIN columns USING (rel), LATERAL (VALUES
            ('name', NULL, lower(att)), ('insert', lower(rel_name), lower(att)), ('insert', lower(rel_name), turn::text)) ways (kind, target, slot)
        -- Another table's own key is not meant by a bare name.
        WHERE kind = 'insert' OR att NOT IN (SELECT att FROM unnest(key.columns)) OR (rel, att) NOT IN (
            SELECT attrelid, attname FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0]) WHERE indisprimary)
    ),
    places (object, rank, what, place, rel, att) AS (
        SELECT object, 1, what, place, rel, att FROM carried JOIN slots USING (object, kind, slot)
        WHERE carried.target IS NOT DISTINCT FROM slots.target AND word <> '*' AND (NOT needs_prefix OR place ~ '[|][|]|concat|format')
        UNION
        SELECT object, 1, what, place, rel, att FROM carried JOIN slots USING (object, kind, target) JOIN carriers own USING (object)
        WHERE carried.word = '*' AND own.word = slots.slot AND NOT needs_prefix
        UNION
        SELECT object, 1, 'a cast to int', place, NULL, NULL FROM carried WHERE kind = 'name' AND slot ~ '^(int[24]?|integer|smallint)([[][]])?$'
        UNION
        -- A call with a bigint finds no function, unless one of that name takes it.
        SELECT func, 1, concat('its ', type, ' argument ', coalesce(arguments.name, '$' || turn)), place, NULL, NULL
        FROM carried JOIN arguments ON (arguments.word, turn) = (target, slot) WHERE kind = 'call' AND is_input AND is_narrow
        UNION
        SELECT object, 2, what, NULL, NULL, NULL FROM slots JOIN carriers USING (object) WHERE (kind, slot) = ('name', word) AND rel IS NULL
        UNION
        SELECT func, 2, concat_ws(' ', 'its', type, role, name), NULL, NULL, NULL
        FROM arguments JOIN functions ON oid = func WHERE is_narrow AND nullif(distid_state.named_key(
            coalesce(name, CASE WHEN NOT is_input THEN proname END), (TABLE endings)), CASE WHEN key.tbl IS NOT NULL THEN '' END) IS NOT NULL
        UNION
        SELECT object, 3, slot, place, NULL, NULL FROM carried WHERE kind = 'doubt'
    )
    SELECT catalog, object, rank, what, left(regexp_replace(place, ' ?(::|[.]|(?<![ ,])[(]) ?|(?<=[(]) | (?=[),])|(?<=[[:alnum:]]) (?=[(])', E'\\1', 'g'), 100),
           rel, att
    FROM places JOIN sources USING (object)
    -- One that has a twin for bigint is left to the callers that pass an int.
    WHERE object NOT IN (
        SELECT own.func FROM arguments own JOIN arguments twin USING (word, is_input, turn)
        WHERE is_input AND own.is_narrow AND twin.type IN ('int8'::regtype, 'int8[]'::regtype))
$$;
COMMENT ON FUNCTION distid_state.narrow_places IS 'Internal: where code puts a key into too small a place; the lowest rank is the surest';

CREATE OR REPLACE FUNCTION distid_state.narrow_uses(key distid_state.survey) RETURNS TABLE (problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH places AS (
        SELECT DISTINCT ON (catalog, object, what) * FROM distid_state.narrow_places(key) ORDER BY catalog, object, what, rank, place),
    -- For a whole database, the survey has taken in all integer columns that are named so.
    named AS MATERIALIZED (
        SELECT *, base = ANY ('{int2, int4, int2[], int4[]}'::regtype[]) AS is_integer FROM distid_state.other_columns(key)
        WHERE is_short AND coalesce(named_key, original) IS NOT NULL
    )
    SELECT problem, remedy FROM (
        SELECT min(rank), format('%s%s%s puts a key into %s.', upper(left(who, 1)), substr(who, 2),
                   (SELECT ', which ' || min(pg_describe_object(tableoid, oid, 0)) || ' runs,' FROM pg_trigger WHERE tgfoid = object),
                   string_agg(concat(what, ' (' || place || ')'), ', and ' ORDER BY rank, what)),
               concat('Make room for a bigint there.',
                      CASE WHEN bool_or(what ~ '^its [^ ]* argument') THEN ' Do that first: a call with a widened column will not find this function.' END,
                      CASE WHEN bool_or(what ~ '^its [^ ]* result' AND catalog = 'pg_proc'::regclass AND distid_state.function_source(object) ~* 'return query')
                           THEN ' Do that first, with a cast such as id::bigint: RETURN QUERY needs the very same type.' END)
        FROM places, distid_state.object_label(catalog, object, 0) who GROUP BY object, who
        UNION ALL
        SELECT 2, CASE WHEN named_key <> '' THEN format('Column %s looks like a reference to %s but has no foreign key, so it is not widened.', label, named_key)
                       ELSE format('Column %s looks like a copy of %s, but is not widened.', label, original) END,
               'If it is one, change it to bigint.'
        FROM named WHERE (named_key <> '' OR original IS NOT NULL) AND (key.tbl IS NOT NULL OR NOT (is_integer AND is_table))
        UNION ALL
        SELECT 4, format('These columns are named like references, but after no table, and are not widened: %s.', string_agg(label, ', ' ORDER BY label)),
               'If one may hold this key, change it to bigint. key_widening_plan_all() widens them all.'
        FROM named WHERE named_key = '' AND original IS NULL AND is_integer AND key.tbl IS NOT NULL AND distid_state.named_key(att, (
            SELECT jsonb_object_agg(ending, relname) FROM distid_state.user_tables() tbl JOIN pg_class ON oid = tbl,
                   distid_state.reference_endings(relname, 'id') ending)) = ''
        HAVING count(*) > 0
    ) ranked (rank, problem, remedy) ORDER BY rank, problem
$$;
COMMENT ON FUNCTION distid_state.narrow_uses IS
    'Internal: a row for each function, view, policy or column that may be too narrow for a widened key, the surest first';
