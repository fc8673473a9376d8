-- Places that no foreign key leads to, but that seem to hold a key in too small a type.

CREATE OR REPLACE FUNCTION distid_state.name_words(identifier name) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT btrim(regexp_replace(
        lower(regexp_replace(identifier::text COLLATE "default", '([a-z0-9])([A-Z])', E'\\1_\\2', 'g')),
        '[[:punct:][:space:]]+', '_', 'g'), '_')
$$;
COMMENT ON FUNCTION distid_state.name_words IS
    'Internal: a name in lower case with underscores between its words and no other punctuation';

CREATE OR REPLACE FUNCTION distid_state.reference_pattern(tbl regclass, col name) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- For shop_orders.id: order_id, orders_id, OrderId, parent_order_id, order_ids.
    -- For a key with a telling name, such as order_no: that name too.
    WITH names AS (
        SELECT substring(distid_state.name_words(relname) FROM '[^_]*$') AS noun,
               distid_state.name_words(col) AS key
        FROM pg_class WHERE oid = tbl
    )
    SELECT format('(^|_)((%s|%s|%s)_?(id|%s)%s)s?$', noun, regexp_replace(noun, '(?<=.)s$', ''),
                  regexp_replace(regexp_replace(noun, 'ies$', 'y'), '(?<=.)es$', ''), key,
                  CASE WHEN strpos(key, '_') > 0 THEN '|' || key END)
    FROM names WHERE noun <> '' AND key <> ''
$$;
COMMENT ON FUNCTION distid_state.reference_pattern IS
    'Internal: a regular expression for the names that references to a key tend to have';

CREATE OR REPLACE FUNCTION distid_state.is_short(declared regtype, modifier int) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN typtype = 'd' THEN distid_state.is_short(typbasetype, typtypmod)
                WHEN typcategory = 'A' THEN distid_state.is_short(typelem, modifier)
                WHEN typname IN ('varchar', 'bpchar') THEN modifier - 4 BETWEEN 0 AND 18
                WHEN typname = 'numeric' THEN modifier >= 4 AND (modifier - 4) / 65536 - (modifier - 4) % 65536 < 19
                ELSE typname IN ('int2', 'int4', 'float4', 'float8') END
    FROM pg_type WHERE oid = declared
$$;
COMMENT ON FUNCTION distid_state.is_short IS
    'Internal: whether a type takes small integers, but not every bigint exactly';

CREATE OR REPLACE FUNCTION distid_state.short_columns(key distid_state.survey) RETURNS
    TABLE (rel regclass, rel_name name, att name, label text, is_number boolean, has_generator boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (
        SELECT attrelid, relname, attname, atttypid, atttypmod, atthasdef OR attidentity <> '' AS has_generator
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
        WHERE relkind IN ('r', 'p', 'f', 'c') AND relpersistence <> 't' AND attnum > 0 AND attinhcount = 0
          AND relname !~ '^distid_[0-9]+_'
          AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace,
                                   'distid_state'::regnamespace)
    ),
    types AS MATERIALIZED (
        SELECT *, distid_state.is_short(atttypid, atttypmod) AS is_short
        FROM (SELECT DISTINCT atttypid, atttypmod FROM columns) declared
    )
    SELECT attrelid::regclass, relname, attname,
           format('%s.%I (%s)', attrelid::regclass, attname, format_type(atttypid, atttypmod)),
           typcategory <> 'S', has_generator
    FROM columns JOIN types USING (atttypid, atttypmod) JOIN pg_type ON oid = atttypid
    WHERE is_short AND (attrelid, attname) NOT IN (
        SELECT rel, att FROM unnest(key.columns)
        UNION ALL
        SELECT rel, att FROM distid_state.foreign_keys())
$$;
COMMENT ON FUNCTION distid_state.short_columns IS
    'Internal: the columns that are too small for a bigint, are not widened, and reference no key';

CREATE OR REPLACE FUNCTION distid_state.short_arguments() RETURNS
    TABLE (func regprocedure, name name, arg_name text, label text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT func, name, arg_name, concat_ws(' ', nullif(arg_name, ''), arg_type::regtype)
    FROM distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func,
         unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames) args (arg_type, arg_name)
    WHERE distid_state.base_type(arg_type) = ANY ('{int2, int4, int2[], int4[]}'::regtype[])
$$;
COMMENT ON FUNCTION distid_state.short_arguments IS
    'Internal: the smallint and integer arguments of the users'' functions';

CREATE OR REPLACE FUNCTION distid_state.key_readers(key distid_state.survey) RETURNS
    TABLE (who text, rel regclass, att name, source text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE reached AS (SELECT * FROM unnest(key.columns)),
    functions AS MATERIALIZED (SELECT * FROM distid_state.user_functions()),
    entries (class, object, rel, att, source) AS (
        SELECT trigger.tableoid, trigger.oid, rel, att,
               concat_ws(' ', distid_state.function_source(tgfoid), replace(encode(tgargs, 'escape'), E'\\000', ' '))
        FROM reached JOIN pg_trigger trigger ON tgrelid = rel JOIN pg_proc proc ON proc.oid = tgfoid
        WHERE NOT tgisinternal AND tgparentid = 0 AND tgenabled <> 'D'
          AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'distid_state'::regnamespace) AND tgname <> 'distid_widening'
          -- It reads the column, or passes on whole rows.
          AND (distid_state.mentions(prosrc, att) OR prosrc ~* E'(?<!return\\s+)\\m(new|old)\\M(?!\\s*\\.\\s*[\\w"])'
               OR coalesce(tgnewtable, tgoldtable) IS NOT NULL OR probin IS NOT NULL)
        UNION ALL
        SELECT rule.tableoid, rule.oid, rel, att, pg_get_ruledef(rule.oid)
        FROM reached JOIN pg_rewrite rule ON ev_class = rel
    ),
    readers (who, rel, att, source) AS (
        SELECT pg_describe_object(class, object, 0) COLLATE "C", rel, att, source COLLATE "C" FROM entries
        UNION
        SELECT who, rel, att, distid_state.function_source(func)
        FROM readers JOIN functions ON distid_state.mentions(readers.source, name)
        WHERE readers.source ~* (distid_state.name_pattern(name) || E'\\s*\\(')
    )
    TABLE readers
$$;
COMMENT ON FUNCTION distid_state.key_readers IS
    'Internal: the code of the triggers and rules that see a key, and of the functions that they call';

CREATE OR REPLACE FUNCTION distid_state.trigger_doubts(key distid_state.survey) RETURNS
    TABLE (who text, rel regclass, att name, doubt text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH readers AS MATERIALIZED (
        SELECT *, E'\\m(?:new|old)\\s*\\.\\s*' || distid_state.name_pattern(att) AS value
        FROM distid_state.key_readers(key)
    ),
    short AS MATERIALIZED (SELECT * FROM distid_state.short_columns(key))
    SELECT who, readers.rel, readers.att, 'column ' || label
    FROM readers JOIN short ON short.rel = readers.rel OR distid_state.mentions(source, rel_name),
         distid_state.name_pattern(rel_name) target, distid_state.name_pattern(short.att) field
    WHERE short.att = readers.att AND NOT has_generator
       OR source ~* format(E'%s\\s*:?=[^;,=]*%s', field, value)
       OR source ~* format(E'%s\\s*(\\.\\s*%s\\s*%%type|%%rowtype)', target, field) AND short.att = readers.att
       -- An INSERT that names the column, or names none. A short string counts only beside the key.
       OR source ~* format(E'insert\\s+into\\s+([\\w"]+\\.)?%s\\s*(as\\s+\\w+\\s*)?'
                           '([(][^)]*%s|[( ]*(values|select|table|with|overriding))%s',
                           target, field, CASE WHEN NOT is_number THEN '[^;]*' || value END)
    UNION
    SELECT who, rel, att, doubt FROM readers, LATERAL (VALUES
        ('an int variable or cast', E'\\m(int[24]?|integer|smallint)\\M'),
        ('a statement that it builds as text', E'\\mexecute\\M'),
        ('a string of fixed length', E'\\m(lpad|rpad|to_char|left|right|substr|substring)\\s*\\([(\\s]*' || value),
        ('a product or a comparison with a constant',
         format(E'%1$s\\s*(\\*|<<|[<>]=?\\s*\\d\\d|(not\\s+)?between)|\\*\\s*%1$s', value)),
        ('a two-argument advisory lock',
         format(E'advisory\\w+\\s*\\(([^;()]*,\\s*%1$s|\\s*%1$s\\s*,)', value))
    ) patterns (doubt, pattern)
    WHERE source ~* pattern
    UNION
    -- Such a column takes the key alone, but perhaps not with a prefix.
    SELECT who, rel, att, format('column %s.%I (%s)', rel, attname, format_type(atttypid, atttypmod))
    FROM readers JOIN pg_attribute ON attrelid = rel, distid_state.assignments(source, attname) statement
    WHERE atttypid IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod - 4 BETWEEN 19 AND 40
      AND statement ~* value
    UNION
    SELECT who, rel, att, format('function %s', func)
    FROM readers JOIN distid_state.short_arguments() ON distid_state.mentions(source, name)
$$;
COMMENT ON FUNCTION distid_state.trigger_doubts IS
    'Internal: where triggers and rules may put a key that is too small for it';

CREATE OR REPLACE FUNCTION distid_state.narrow_uses(key distid_state.survey) RETURNS TABLE (problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (
        SELECT reached.*, relname FROM unnest(key.columns) reached
        JOIN pg_class ON oid = rel
    ),
    short AS MATERIALIZED (SELECT * FROM distid_state.short_columns(key)),
    arguments AS MATERIALIZED (SELECT * FROM distid_state.short_arguments()),
    pattern AS MATERIALIZED (SELECT distid_state.reference_pattern(key.tbl, key.col) AS reference),
    named_arguments AS (
        SELECT * FROM arguments, pattern WHERE distid_state.name_words(arg_name::name) ~ reference
    )
    SELECT format('Column %s looks like a reference to %s but has no foreign key, so it is not widened.',
                  label, key.tbl),
           'If it is one, change it to bigint.'
    FROM short, pattern WHERE distid_state.name_words(att) ~ reference
    UNION
    -- As in orders_history (LIKE orders), or archive.orders.
    SELECT format('Column %s looks like a copy of %s, but is not widened.', short.label, reached.label),
           'If it is one, change it to bigint.'
    FROM reached JOIN short USING (att), pattern
    WHERE strpos(rel_name, relname) > 0 AND NOT has_generator AND distid_state.name_words(att) !~ reference
      AND NOT EXISTS (
          SELECT attname FROM pg_attribute WHERE attrelid = reached.rel AND attnum > 0 AND NOT attisdropped
          EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = short.rel)
    UNION
    SELECT format('Column %s.%I is read by %s, which may put it into %s.',
                  rel, att, who, string_agg(doubt, ', or ' ORDER BY doubt)),
           'Make sure that a bigint fits there.'
    FROM distid_state.trigger_doubts(key) GROUP BY who, rel, att
    UNION
    SELECT format('Function %s has the argument %s, which looks like a key of %s.', func, label, key.tbl),
           'If it is one, add a function with bigint first: a call with the widened column will not find this one.'
    FROM named_arguments
    UNION
    SELECT format('Function %s uses %s, and has an int argument, result, variable or cast.',
                  func, min(reached.label)),
           'If that holds the key, change it to bigint. A RETURN QUERY needs a cast, as in id::bigint, or it fails at once.'
    FROM distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func
    CROSS JOIN distid_state.function_source(func) source
    JOIN reached ON is_root AND distid_state.mentions(source, relname)
    WHERE func NOT IN (SELECT func FROM named_arguments)
      AND (distid_state.mentions(source, att)
           OR source ~* (E'insert\\s+into\\s+([\\w"]+\\.)?' || distid_state.name_pattern(relname)))
      AND (func IN (SELECT func FROM arguments) OR source ~* E'\\m(int[24]?|integer|smallint)\\M'
           OR distid_state.base_type(prorettype) = ANY ('{int2, int4, int2[], int4[]}'::regtype[]))
    GROUP BY func
    UNION
    SELECT format('Column %s is cast to int, or held to a limit or an int, in %s.',
                  label, distid_state.object_label(classid, objid, 0)),
           'Make sure that it suits a bigint.'
    FROM reached JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
    LEFT JOIN pg_policy policy ON (policy.tableoid, policy.oid) = (classid, objid),
    distid_state.name_pattern(att) field
    WHERE CASE classid
        WHEN 'pg_rewrite'::regclass
        THEN pg_get_ruledef(objid) ~ (field || E'((\\)+::\\w+)*\\)+::(integer|smallint)| <=? ''?[0-9])')
        WHEN 'pg_policy'::regclass
        THEN concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
             ~ format(E'::(integer|smallint)|%s <=? ''?[0-9]', field)
             OR EXISTS (SELECT FROM pg_depend called JOIN pg_proc proc ON proc.oid = called.refobjid
                        WHERE (called.classid, called.objid) = (policy.tableoid, policy.oid)
                          AND called.refclassid = proc.tableoid
                          AND (prorettype IN ('int2'::regtype, 'int4'::regtype)
                               OR proc.oid IN (SELECT func FROM arguments)))
    END
$$;
COMMENT ON FUNCTION distid_state.narrow_uses IS
    'Internal: the columns, triggers, functions, views and policies that may be too narrow for a widened key';
