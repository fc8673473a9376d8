-- Where the values in some code go. This is no parser: it knows a few shapes of SQL and PL/pgSQL, and
-- so can miss a flow, or see one where there is none.

CREATE OR REPLACE FUNCTION distid_state.code_tokens(source text) RETURNS text []
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT btrim(found[1], '"') FROM regexp_matches(
        source, E'''(?:[^'']|'''')*''|"[^"]*"|\\$?\\w+(?:\\[\\])?|::|:=|=>|->>?|[<>!]=|<[<>]|[|][|]|\\S', 'g') found)
$$;
COMMENT ON FUNCTION distid_state.code_tokens IS 'Internal: the names, strings and signs of some code';

CREATE OR REPLACE FUNCTION distid_state.code_items(tokens text []) RETURNS TABLE (turn int, names text [], printed text, ends_at int)
LANGUAGE plpgsql IMMUTABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    word pg_catalog.text;
    previous pg_catalog.text := '';
    first int := 1;
    depth int := 0;
    muted int;  -- the depth from which names decide on the value, but are not it
BEGIN
    turn := 1;
    names := '{}';
    FOR n IN 1..coalesce(cardinality(tokens), 0) + 1 LOOP
        word := coalesce(lower(tokens[n]), ';');
        IF word = ';' OR depth = 0 AND (word IN (',', ')') OR n > 1 AND word = ANY (
            '{from, into, where, returning, loop, then, else, end, when, union, on, group, order, limit, and, or, using}'))
        THEN
            printed := array_to_string(tokens[first:n - 1], ' ');
            ends_at := n;
            RETURN NEXT;
            EXIT WHEN word <> ',';
            SELECT turn + 1, '{}', n + 1, NULL INTO turn, names, first, muted;
        ELSIF word IN ('(', '[', 'case') THEN
            depth := depth + 1;
            muted := coalesce(muted, CASE WHEN previous ~ '^(count|sum|avg|exists|filter|over|.*length|cardinality|.*jsonb?|hash.*)$' THEN depth END);
        ELSIF word IN (')', ']', 'end') THEN
            muted := nullif(muted, depth);
            depth := depth - 1;
        ELSIF word IN ('then', 'else') THEN
            muted := nullif(muted, depth);
        ELSIF muted IS NULL AND word IN ('when', 'from', '%') THEN
            muted := depth;
            names := CASE word WHEN '%' THEN '{}' ELSE names END;
        ELSIF muted IS NULL AND previous <> 'as' AND tokens[n + 1] IS DISTINCT FROM '.' AND (word = '*' AND previous IN ('', '.')
            OR word ~ '^[[:alpha:]_$'']' AND word <> ALL ('{select, distinct, strict, any, array, next, query}'))
        THEN
            names := names || btrim(tokens[n], '''');
        END IF;
        previous := word;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.code_items IS
    'Internal: the expressions of the list that some tokens start with, and the names that give each its value';

CREATE OR REPLACE FUNCTION distid_state.insert_flows(tokens text []) RETURNS TABLE (target text, slot text, names text [], printed text)
LANGUAGE plpgsql IMMUTABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n int := CASE tokens[2] WHEN '.' THEN 4 ELSE 2 END;
    tbl pg_catalog.text := tokens[n - 1];
    columns pg_catalog.text[];
BEGIN
    n := n + CASE lower(tokens[n]) WHEN 'as' THEN 2 ELSE 0 END;
    IF tokens[n] = '(' AND lower(tokens[n + 1]) <> 'select' THEN
        SELECT array_agg(item.printed ORDER BY turn), n + max(ends_at) + 1 INTO columns, n FROM distid_state.code_items(tokens[n + 1:]) item;
    END IF;
    n := n + CASE lower(tokens[n]) WHEN 'overriding' THEN 3 ELSE 0 END;
    n := n + CASE WHEN '(' IN (tokens[n], tokens[n + 1]) AND lower(tokens[n]) <> 'select' THEN 2 ELSE 1 END;
    RETURN QUERY SELECT tbl, coalesce(columns[turn], turn::text), item.names, item.printed FROM distid_state.code_items(tokens[n:]) item;
END
$$;
COMMENT ON FUNCTION distid_state.insert_flows IS 'Internal: the columns, by name or number, and the values in what follows INSERT INTO';

CREATE OR REPLACE FUNCTION distid_state.code_flows(tokens text [], callees jsonb) RETURNS TABLE (
    kind text,     -- 'name' of a variable, a column or a type, 'declared', 'insert', 'call', 'result', 'last' list, or 'doubt'
    target text,   -- the table or the function
    slot text,     -- a name, a number, or the doubt
    names text [],
    place text)
LANGUAGE plpgsql IMMUTABLE ROWS 20 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    narrow constant pg_catalog.text := '^(int[24]?|integer|smallint)([[][]])?$';
    word pg_catalog.text;
    previous pg_catalog.text := '';
    operand int := 1;       -- where the expression starts that ends here
    opened int[] := '{}';   -- the same, for each open parenthesis
    list int;               -- where this statement's SELECT or RETURNING list starts
    last_list int;
BEGIN
    FOR n IN 1..cardinality(tokens) LOOP
        word := lower(tokens[n]);
        CASE
        WHEN word = '(' THEN
            opened := CASE WHEN previous ~ '^(?!(select|and|or|where|then|else|return|in|on|if)$)[[:alpha:]_]' THEN operand ELSE n END || opened;
            IF previous = 'cast' THEN
                RETURN QUERY SELECT 'name', NULL, 'int', item.names, format('CAST(%s)', printed) FROM distid_state.code_items(tokens[n + 1:n + 200]) item
                WHERE lower(substring(printed FROM '[^ ]*$')) ~ narrow;
            ELSIF callees ? previous OR previous ~ '^([lr]pad|to_char|left|right|substr(ing)?|pg_.*advisory_.*)$' THEN
                RETURN QUERY SELECT CASE WHEN callees ? previous THEN 'call' ELSE 'doubt' END, previous,
                       CASE WHEN callees ? previous THEN turn::text WHEN previous ~ '^pg_' THEN 'a two-argument advisory lock'
                            ELSE 'a string of fixed length' END, item.names, format('%s(%s)', previous, arguments)
                FROM (SELECT *, count(*) OVER () AS total, string_agg(printed, ', ') OVER () AS arguments
                      FROM distid_state.code_items(tokens[n + 1:n + 200])) item
                WHERE callees ? previous OR total > 1;
            END IF;
        WHEN word = ')' THEN
            operand := coalesce(opened[1], n);
            opened := opened[2:];
        WHEN word ~ narrow AND previous = '::' THEN
            RETURN QUERY SELECT 'name', NULL, word, item.names, printed || '::' || word FROM distid_state.code_items(tokens[operand:n - 2]) item;
        WHEN word ~ narrow AND previous <> 'as' THEN
            slot := tokens[n - CASE previous WHEN 'constant' THEN 2 ELSE 1 END];
            RETURN QUERY VALUES ('declared', NULL, slot, ARRAY[slot], slot || ' ' || word);
        WHEN word IN (':=', '=') THEN
            -- A comparison tells that both sides hold the same values.
            RETURN QUERY SELECT 'name', NULL, side.*, concat_ws(' ', array_to_string(tokens[operand:n - 1], ' '), word, printed)
            FROM distid_state.code_items(tokens[n + 1:n + 200]) item, LATERAL (
                SELECT tokens[n - 1], item.names
                UNION ALL
                SELECT item.names[cardinality(item.names)], tokens[n - 1:n - 1] WHERE word = '=' AND printed !~ '[-+*|]') side (taker, given)
            WHERE turn = 1;
        WHEN word IN ('select', 'returning') AND opened = '{}' THEN
            list := n + 1;
            last_list := list;
            RETURN QUERY SELECT 'name', NULL, tokens[n - 2], item.names, format('FOR %s IN SELECT %s', tokens[n - 2], printed)
            FROM distid_state.code_items(tokens[list:n + 200]) item WHERE previous = 'in' AND turn = 1;
        WHEN word = 'into' AND previous = 'insert' THEN
            RETURN QUERY SELECT 'insert', flow.* FROM distid_state.insert_flows(tokens[n + 1:n + 2000]) flow;
        WHEN word = 'into' THEN
            -- In SELECT INTO total id, the value follows its variable.
            RETURN QUERY SELECT 'name', NULL, variable.names[1], given, concat_ws(' ', nullif(item.printed, variable.printed), 'INTO', variable.printed)
            FROM distid_state.code_items(tokens[n + 1:n + 200]) variable
            JOIN distid_state.code_items(tokens[list + (list = n)::int:list + 2000]) item USING (turn),
                 LATERAL (SELECT item.names[1 + (list = n)::int:]) own (given);
        WHEN word = 'return' THEN
            RETURN QUERY SELECT 'result', NULL, turn::text, item.names, printed FROM distid_state.code_items(tokens[n + 1:n + 2000]) item;
        WHEN word = 'using' AND lower(tokens[n + 1]) = 'new' AND tokens[n + 2] IS DISTINCT FROM '.' THEN
            RETURN QUERY VALUES ('doubt', NULL, 'a statement that it builds as text', '{*}'::text[], 'USING NEW');
        WHEN word IN ('*', '<<', '<', '<=', '>', '>=', 'between') AND tokens[n + 1] ~ '^''?[0-9][0-9]' THEN
            RETURN QUERY VALUES ('doubt', NULL, CASE WHEN word IN ('*', '<<') THEN 'a product' ELSE 'a comparison with a constant' END,
                                 tokens[n - 1:n - 1], array_to_string(tokens[operand:n + 1], ' '));
        WHEN word = ';' THEN
            list := NULL;
            opened := '{}';
        ELSE NULL;
        END CASE;
        IF word ~ '^[[:alnum:]_$'']' AND previous NOT IN ('::', '.') THEN
            operand := n;
        END IF;
        previous := word;
    END LOOP;
    RETURN QUERY SELECT 'last', NULL, turn::text, item.names, printed FROM distid_state.code_items(tokens[last_list:]) item;
END
$$;
COMMENT ON FUNCTION distid_state.code_flows IS
    'Internal: the places that take a value in some code, with the names that give it; `callees` has the functions to heed as its keys';
