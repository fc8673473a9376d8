-- What a migration cannot be sure of, and leaves to a person.

CREATE OR REPLACE FUNCTION distid_state.migration_words(identifier name) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT btrim(regexp_replace(
        lower(regexp_replace(identifier::text COLLATE "default", '([a-z0-9])([A-Z])', E'\\1_\\2', 'g')),
        '[[:punct:][:space:]]+', '_', 'g'), '_')
$$;
COMMENT ON FUNCTION distid_state.migration_words IS
    'Internal: a name in lower case with underscores between its words and no other punctuation';

CREATE OR REPLACE FUNCTION distid_state.migration_likely_references(tbl regclass, col name) RETURNS
    TABLE (rel regclass, att name, declared regtype)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- For shop_orders.id: order_id, orders_id, OrderId, parent_order_id, order_ids.
    -- For a key with a telling name, such as order_no: that name too.
    WITH names AS (
        SELECT substring(distid_state.migration_words(relname) FROM '[^_]*$') AS noun,
               distid_state.migration_words(col) AS key
        FROM pg_class WHERE oid = tbl
    ),
    pattern AS MATERIALIZED (
        SELECT format('(^|_)((%s|%s|%s)_?(id|%s)%s)s?$', noun, regexp_replace(noun, '(?<=.)s$', ''),
                      regexp_replace(regexp_replace(noun, 'ies$', 'y'), '(?<=.)es$', ''), key,
                      CASE WHEN strpos(key, '_') > 0 THEN '|' || key END) AS regex
        FROM names WHERE noun <> '' AND key <> ''
    )
    SELECT attrelid::regclass, attname, atttypid::regtype
    FROM pattern, pg_attribute JOIN pg_class class ON class.oid = attrelid
    WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't'
      AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
      AND attnum > 0 AND attinhcount = 0
      AND atttypid IN (
          SELECT oid FROM pg_type
          WHERE CASE typtype WHEN 'd' THEN distid_state.migration_base_type(oid) ELSE oid END
                = ANY ('{int2, int4, int2[], int4[]}'::regtype[]))
      AND distid_state.migration_words(attname) ~ regex
      AND (attrelid, attname) NOT IN (
          SELECT rel, att FROM distid_state.migration_columns(tbl, col)
          UNION ALL
          SELECT rel, att FROM distid_state.migration_foreign_keys())
$$;
COMMENT ON FUNCTION distid_state.migration_likely_references IS
    'Internal: narrow columns with no foreign key whose names suggest that they hold the key';

CREATE OR REPLACE FUNCTION distid_state.migration_warnings(tbl regclass, col name) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col))
    SELECT format('Column %s.%I (%s) looks like a reference to %s but has no foreign key, so it is '
                  'not widened.', rel, att, declared, tbl),
           'If it is one, change it to bigint.'
    FROM distid_state.migration_likely_references(tbl, col)
    UNION
    SELECT format('Function %s seems to call sequence %s, which is dropped.', caller, seq),
           'Make it use the column''s default, with RETURNING.'
    FROM distid_state.migration_sequence_callers(tbl, col) WHERE NOT fires_on_insert
    UNION
    SELECT format('Column %s is widened, but keeps numbering itself.', label),
           'A reference should take its values from the key: drop its default or identity.'
    FROM reached
    WHERE is_root AND is_narrow AND NOT is_key AND EXISTS (
        SELECT FROM distid_state.migration_sequences(rel, att))
    UNION
    SELECT format('Column %s is no longer GENERATED ALWAYS, so an INSERT may supply its own key.',
                  label),
           'To forbid that, grant INSERT on the other columns only.'
    FROM reached JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    WHERE is_key AND is_root AND attidentity = 'a'
    UNION
    SELECT format('Column %s is widened here, but not on the subscribers of publication %I.',
                  label, pubname),
           'Widen it on every subscriber first, or replication stops at the first snowflake.'
    FROM reached
    JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) = ANY (
        ARRAY(SELECT distid_state.migration_family(rel)::text))
    WHERE is_root AND is_narrow
    UNION
    SELECT 'distid.worker_id is set for this session or role, and others may have none.',
           'Set it for the server or the database.'
    FROM pg_settings
    WHERE name = 'distid.worker_id' AND source IN ('session', 'client', 'user', 'database user')
    ORDER BY 1
$$;
COMMENT ON FUNCTION distid_state.migration_warnings IS
    'Internal: what to look at beside a migration';
