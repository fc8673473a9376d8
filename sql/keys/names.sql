-- Columns that no foreign key leads to, but whose names say that they hold a key.

CREATE OR REPLACE FUNCTION distid_state.spelt_out(identifier text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT btrim(regexp_replace(
        lower(regexp_replace(identifier COLLATE "default", '([a-z0-9])([A-Z])', E'\\1_\\2', 'g')),
        '[[:punct:][:space:]]+', '_', 'g'), '_')
$$;
COMMENT ON FUNCTION distid_state.spelt_out IS
    'Internal: a name in lower case with underscores between its words and no other punctuation';

CREATE OR REPLACE FUNCTION distid_state.reference_endings(tbl name, col name) RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE ROWS 6 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    noun pg_catalog.text := substring(distid_state.spelt_out(tbl) FROM '[^_]*$');
    key pg_catalog.text := distid_state.spelt_out(col);
BEGIN
    -- For shop_orders.id: order_id, orders_id, OrderId, orderid, parent_order_id, order_ids.
    -- For a key with a telling name, such as order_no or uid: that name too.
    RETURN QUERY SELECT form || ending
    FROM unnest(ARRAY[noun, regexp_replace(noun, '(?<=.)s$', ''), regexp_replace(regexp_replace(noun, 'ies$', 'y'), '(?<=.)es$', '')]) form,
         unnest(ARRAY['id', key]) ending WHERE noun <> ''
    UNION
    SELECT replace(substring(key FROM '(?:[^_]+_)?[^_]+$'), '_', '') WHERE key ~ '_|.id$';
END
$$;
COMMENT ON FUNCTION distid_state.reference_endings IS 'Internal: how the names of references to a key tend to end, without punctuation';

CREATE OR REPLACE FUNCTION distid_state.key_endings(key distid_state.survey) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT coalesce(jsonb_object_agg(ending, label), '{}')
    FROM unnest(key.columns) JOIN pg_class ON oid = rel, distid_state.reference_endings(relname, att) ending WHERE is_key AND is_root
$$;
COMMENT ON FUNCTION distid_state.key_endings IS 'Internal: the keys of a survey, by the endings of their references';

CREATE OR REPLACE FUNCTION distid_state.named_key(identifier text, endings jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    words pg_catalog.text := distid_state.spelt_out(identifier);
    ending pg_catalog.text := regexp_replace(words, '(_seq|s)$', '');
BEGIN
    RETURN coalesce(
        endings ->> substring(ending FROM '[^_]*$'), endings ->> replace(substring(ending FROM '[^_]+_[^_]+$'), '_', ''),
        endings ->> replace(substring(words FROM '[^_]+_[^_]+$'), '_', ''),
        -- Not delayed_by or multiple_of: a date takes no bigint, so widening those would do harm.
        CASE WHEN words ~ ('_(ids?|fk)_?([0-9]*|seq)$|^(id|fk)_|^(author|owner|parent|creator|sender|recipient|assignee|user|customer)$'
            '|ed_by$|(assigned|reply|belongs)_to$|(duplicate|child|part|members?|followers?|copy|revision)_of$')
              AND words !~ '(delayed|extended|shifted|postponed|increased|decreased|reduced|multiplied|divided|incremented)_by$' THEN '' END);
END
$$;
COMMENT ON FUNCTION distid_state.named_key IS
    'Internal: the key that a name points to; empty if it is named like a reference to none of them, and NULL if like no reference';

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

CREATE OR REPLACE FUNCTION distid_state.other_columns(key distid_state.survey) RETURNS TABLE (
    rel regclass, rel_name name, att name, turn bigint, base regtype, label text, is_table boolean,
    is_short boolean,  -- it cannot hold every bigint
    is_tight boolean,  -- it is short, or a string with little room beside one
    named_key text,    -- as that function gives it
    original text)     -- the column of the survey that it seems to be a copy of
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off AS $$
    WITH reached AS MATERIALIZED (SELECT rel, att, label, relname FROM unnest(key.columns) JOIN pg_class ON oid = rel),
    endings AS MATERIALIZED (SELECT distid_state.key_endings(key) AS endings),
    columns AS MATERIALIZED (
        SELECT attrelid, relname, relkind, attname, atttypid, atttypmod, attinhcount, atthasdef OR attidentity <> '' AS has_generator,
               row_number() OVER (PARTITION BY attrelid ORDER BY attnum) AS turn
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
        WHERE attnum > 0 AND NOT attisdropped AND attrelid IN (SELECT distid_state.user_tables())
    ),
    types AS MATERIALIZED (
        SELECT atttypid, atttypmod, base, is_short, is_short OR base IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod - 4 BETWEEN 0 AND 40 AS is_tight
        FROM (SELECT DISTINCT atttypid, atttypmod FROM columns) declared, distid_state.base_type(atttypid) base,
             distid_state.is_short(atttypid, atttypmod) is_short
    ),
    -- A foreign key to a narrow column says what a column holds, whatever its name.
    known (rel, att) AS MATERIALIZED (
        SELECT rel, att FROM reached
        UNION
        SELECT rel, att FROM distid_state.foreign_keys() WHERE (target_rel, target_att) NOT IN (
            SELECT attrelid, attname FROM columns JOIN types USING (atttypid, atttypmod) WHERE base = 'int8'::regtype)
    )
    SELECT attrelid, relname, attname, turn, base, format('%s.%I (%s)', attrelid::regclass, attname, format_type(atttypid, atttypmod)),
           relkind IN ('r', 'p'), is_short, is_tight, distid_state.named_key(attname, (TABLE endings)),
           -- As in orders_history (LIKE orders), or archive.orders.
           CASE WHEN NOT has_generator AND attname IN (SELECT att FROM reached) THEN (
               SELECT min(label) FROM reached WHERE att = attname AND strpos(columns.relname, reached.relname) > 0 AND NOT EXISTS (
                   SELECT attname FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
                   EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = columns.attrelid)) END
    FROM columns JOIN types USING (atttypid, atttypmod)
    WHERE (is_tight OR base = 'int8'::regtype) AND attinhcount = 0 AND NOT EXISTS (SELECT FROM known WHERE (rel, att) = (attrelid, attname))
$$;
COMMENT ON FUNCTION distid_state.other_columns IS 'Internal: the columns outside a survey that could hold its keys, or fail to';
