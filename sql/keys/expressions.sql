-- Trying snowflakes in the expressions that an insert evaluates: checks, domains, generated columns,
-- indexes, statistics and partition keys. The rows are made up, and nothing is written.

CREATE OR REPLACE FUNCTION distid_state.key_expressions(key distid_state.survey) RETURNS TABLE (
    rel regclass,
    cols name[],      -- the columns of rel that hold the key
    who text,
    kind text,        -- 'rule' must hold, 'condition' should, 'unique' must differ, 'value' must not fail
    expression text
)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE reached AS (SELECT * FROM unnest(key.columns) WHERE declared::text !~ '[]]$'),
    tables AS (
        SELECT rel, array_agg(att) AS cols, array_agg(num) AS nums FROM reached GROUP BY rel
    ),
    generated AS (
        SELECT rel, attnum, attname, attinhcount, pg_get_expr(adbin, rel) AS formula,
               format_type(atttypid, atttypmod) AS declared, typcategory
        FROM tables JOIN pg_attrdef def ON adrelid = rel
        JOIN pg_attribute ON (attrelid, attnum) = (rel, adnum) AND attgenerated <> '' AND attnum <> ALL (nums)
        JOIN pg_type type ON type.oid = atttypid
        WHERE EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refobjid) = (def.tableoid, def.oid, rel) AND refobjsubid = ANY (nums))
    ),
    domains (rel, att, label, domain) AS (
        SELECT rel, att, label, declared::oid FROM reached WHERE is_root AND NOT is_narrow
        UNION
        SELECT rel, att, label, typbasetype FROM domains JOIN pg_type ON oid = domain WHERE typtype = 'd'
    ),
    expressions (rel, who, kind, expression) AS (
        -- A check on a child may just say which rows belong there, and one on several columns may
        -- fail only for the made-up row.
        SELECT rel, pg_describe_object(con.tableoid, con.oid, 0),
               CASE WHEN (rel, conkey) IN (SELECT rel, ARRAY[num] FROM reached WHERE is_root)
                    THEN 'rule' ELSE 'condition' END,
               pg_get_expr(conbin, conrelid)
        FROM tables JOIN pg_constraint con ON conrelid = rel
        WHERE contype = 'c' AND coninhcount = 0
          AND conkey && (nums || ARRAY(SELECT attnum FROM generated WHERE generated.rel = tables.rel))
        UNION ALL
        SELECT rel, format('domain %s of column %s', domain::regtype, label), 'rule',
               format('SELECT %s FROM (SELECT %I AS value) checked', pg_get_expr(conbin, 0), att)
        FROM domains JOIN pg_constraint ON contypid = domain AND contype = 'c'
        UNION ALL
        SELECT rel, format('generated column %s.%I', rel, attname),
               CASE WHEN EXISTS (SELECT FROM pg_index
                                 WHERE indrelid = rel AND indisunique AND NOT indkey::int2[] && nums
                                   AND attnum = ANY (indkey::int2[] || distid_state.columns_in(indexprs)))
                    THEN 'unique' ELSE 'value' END,
               quote_ident(attname)
        FROM generated JOIN tables USING (rel) WHERE attinhcount = 0
        UNION ALL
        -- A cast cuts a string that an insert would refuse.
        SELECT rel, format('the length of generated column %s.%I (%s)', rel, attname, declared), 'rule',
               format('%I::text = (%s)::text', attname, formula)
        FROM generated WHERE attinhcount = 0 AND typcategory = 'S'
        UNION ALL
        SELECT rel, format('index %s', indexrelid::regclass),
               CASE WHEN indisunique AND NOT indkey::int2[] && nums AND distid_state.columns_in(indexprs) && nums
                    THEN 'unique' ELSE 'value' END,
               format('ROW(%s)', concat_ws(', ', pg_get_expr(indexprs, rel), pg_get_expr(indpred, rel)))
        FROM tables JOIN pg_index ON indrelid = rel
        JOIN pg_class class ON class.oid = indexrelid AND NOT relispartition
        WHERE distid_state.columns_in(concat(indexprs, indpred)) && nums
        UNION ALL
        SELECT rel, pg_describe_object(stat.tableoid, stat.oid, 0), 'value',
               format('ROW(%s)', pg_get_expr(stxexprs, rel))
        FROM tables JOIN pg_statistic_ext stat ON stxrelid = rel
        WHERE distid_state.columns_in(stxexprs) && nums
        UNION ALL
        SELECT rel, format('the partition key of %s', rel), 'value', format('ROW(%s)', pg_get_expr(partexprs, rel))
        FROM tables JOIN pg_partitioned_table ON partrelid = rel
        WHERE distid_state.columns_in(partexprs) && nums
    )
    SELECT rel, cols, who, kind, expression FROM expressions JOIN tables USING (rel)
$$;
COMMENT ON FUNCTION distid_state.key_expressions IS
    'Internal: the expressions that read a key';

CREATE OR REPLACE FUNCTION distid_state.trial_query(
    tbl regclass, expression text, cols name[], id bigint, widen boolean) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH columns AS (
        SELECT attname, format_type(atttypid, atttypmod) AS declared, type.oid::regtype AS base, typcategory,
               CASE WHEN attgenerated <> '' AND attname <> ALL (cols)
                         AND strpos(expression, quote_ident(attname)) > 0
                    THEN pg_get_expr(adbin, adrelid) END AS formula
        FROM pg_attribute
        JOIN pg_type type ON type.oid = distid_state.base_type(atttypid)
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
    )
    SELECT format('SELECT (%s)::text FROM (SELECT *%s FROM (SELECT %s) stored) candidate', expression,
        string_agg(format(', (%s)::%s AS %I', formula, declared, attname), '') FILTER (WHERE formula IS NOT NULL),
        string_agg(format('%s::%s AS %I',
            CASE WHEN attname = ANY (cols) THEN id::text
                 WHEN typcategory IN ('B', 'N', 'S') AND base::oid < 16384 THEN '''1'''
                 WHEN typcategory = 'D' THEN '''2000-01-01 00:00'''
                 ELSE 'NULL' END,
            CASE WHEN attname = ANY (cols) AND widen THEN 'bigint' ELSE format_type(base, -1) END,
            attname), ', ') FILTER (WHERE formula IS NULL))
    FROM columns
$$;
COMMENT ON FUNCTION distid_state.trial_query IS
    'Internal: a query for an expression on a row with an ID in the key''s columns, and plain values in the others';

CREATE OR REPLACE FUNCTION distid_state.trial(
    tbl regclass, expression text, cols name[], id bigint, widen boolean,
    OUT result text, OUT fault text, OUT message text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Most messages may hold the value, and so differ for one and the same fault.
    SELECT result, CASE WHEN starts_with(failure, '42') THEN message ELSE failure END, message
    FROM distid_state.ask(tbl, distid_state.trial_query(tbl, expression, cols, id, widen))
$$;
COMMENT ON FUNCTION distid_state.trial IS
    'Internal: an expression''s value for a made-up row, or how it fails';

CREATE OR REPLACE FUNCTION distid_state.trial_findings(key distid_state.survey, next_id bigint) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Two neighbouring IDs catch a rule on id % n, and a value that drops the last digits. Two small
    -- keys show what is no fault of snowflakes.
    WITH outcomes AS (
        SELECT who, kind, big.result, small.result AS small_result,
               coalesce(big.message, next_big.message) AS message,
               coalesce(big.fault, next_big.fault) <> coalesce(small.fault, '') AS fails,
               'false' IN (big.result, next_big.result) AS is_false,
               big.result = next_big.result AND small.result <> next_small.result AS repeats
        FROM distid_state.key_expressions(key),
             distid_state.trial(rel, expression, cols, 2, widen => false) small,
             distid_state.trial(rel, expression, cols, 3, widen => false) next_small,
             distid_state.trial(rel, expression, cols, next_id, widen => true) big,
             distid_state.trial(rel, expression, cols, next_id + 1, widen => true) next_big
    ),
    verdicts (code, problem, who) AS (
        SELECT CASE WHEN fails OR kind = 'rule' AND is_false THEN '23514'
                    WHEN kind = 'unique' AND repeats THEN '23505' END,
               CASE WHEN fails OR kind = 'rule' AND is_false
                    THEN format('Snowflake IDs such as %s fail %s: %s.', next_id, who,
                                coalesce(message, 'it is false'))
                    WHEN message IS NOT NULL
                    THEN format('Snowflake IDs could not be tried in %s: %s.', who, message)
                    WHEN kind = 'condition' AND is_false AND small_result IS DISTINCT FROM 'false'
                    THEN format('Snowflake IDs such as %s may fail %s.', next_id, who)
                    WHEN repeats AND (kind = 'unique' OR starts_with(who, 'generated') AND length(result) > 5)
                    THEN format('Snowflake IDs %s and %s both give %s in %s.', next_id, next_id + 1, result, who)
                    WHEN kind = 'unique' AND strpos(coalesce(result, ''), next_id::text) = 0
                    THEN format('Two snowflake IDs may give the same value in %s, which must be unique.', who)
               END,
               who
        FROM outcomes
    )
    SELECT code, problem,
           format(CASE WHEN code IS NULL THEN 'Check that %s suits IDs of %s digits.'
                       ELSE 'Change or drop %s first.' END, who, length(next_id::text))
    FROM verdicts WHERE problem IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.trial_findings IS
    'Internal: the expressions that snowflakes fail, or with a NULL code those that they may fail';
