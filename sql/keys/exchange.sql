-- Putting a copy in the place of its table. The table gets a new OID, so all that hangs on the old one must move.

CREATE OR REPLACE FUNCTION distid_state.identity_moving(seq regclass, copy text, att name, is_widened boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- An identity's sequence cannot change its table. The old one makes way for a new one, which takes its position.
    SELECT statement FROM pg_sequence JOIN pg_class class ON class.oid = seqrelid
    JOIN pg_depend ON (classid, objid, deptype) = (class.tableoid, class.oid, 'i')
    JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid), distid_state.copy_name(refobjid, seq), unnest(ARRAY[
        format('ALTER SEQUENCE %s RENAME TO %s', seq, bare),
        format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s)',
               copy, att, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, seq),
        format('ALTER SEQUENCE %s SET %s', seq, CASE relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END),
        format('ALTER SEQUENCE %s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s RESTART CACHE %s %s', seq, seqtypid::regtype,
               seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' END),
        format('SELECT pg_catalog.setval(%L, last_value, is_called) FROM %s', seq, qualified),
        CASE WHEN is_widened THEN format('ALTER SEQUENCE %s AS bigint', seq) END
    ]) statement
    WHERE seqrelid = seq AND statement IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.identity_moving IS 'Internal: the statements that give a copy the identity of its table';

CREATE OR REPLACE FUNCTION distid_state.exchanging(change distid_state.change)
RETURNS TABLE (place int [], actor regrole, statement text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tables AS MATERIALIZED (
        SELECT top, rel, qualified AS copy, relname, relkind, reltype, relowner::regrole AS owner
        FROM unnest(change.tops) top, distid_state.tree(top) rel JOIN pg_class ON oid = rel, distid_state.copy_name(top, rel)
    ),
    sequences AS (
        SELECT tables.*, owned.*, dense_rank() OVER (ORDER BY seq)::int AS turn FROM tables, distid_state.owned_sequences(rel) owned
    )
    SELECT '{1}'::int[], owner, format('ALTER TABLE %s DROP COLUMN distid_ctid', copy) FROM tables
    WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = rel)
      AND EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (to_regclass(copy), 'distid_ctid'))
    UNION ALL
    SELECT '{0}', owner, format('SELECT distid_state.strip(%L, false)', copy) FROM tables
    UNION ALL
    SELECT '{2}', NULL, format('SELECT distid_state.conceal(%L, false)', copy)
    FROM tables LEFT JOIN pg_class class ON class.oid = to_regclass(copy) WHERE coalesce(relrewrite <> 0, distid_state.conceals())
    UNION ALL
    SELECT '{3}', owner, format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, copy, att) FROM sequences WHERE NOT is_identity
    UNION ALL
    SELECT ARRAY[3, turn, ordinality::int], owner, statement FROM sequences, distid_state.identity_moving(
        seq, copy, att, (rel, att) IN (SELECT rel, att FROM unnest(change.columns) WHERE is_narrow)) WITH ORDINALITY moving (statement)
    WHERE is_identity
    UNION ALL
    SELECT '{4}', NULL, format('SELECT distid_state.hand_over(%L, %L)', rel, copy) FROM tables
    WHERE rel IN (SELECT prrelid FROM pg_publication_rel) OR EXISTS (SELECT FROM distid_state.subscribed_parts(tables.rel))
    UNION ALL
    SELECT '{5}', NULL, 'DROP TABLE ' || string_agg(rel::text, ', ' ORDER BY rel) FROM tables HAVING count(*) > 0
    UNION ALL
    SELECT '{6}', NULL, format('ALTER TABLE %s RENAME TO %I', copy, relname) FROM tables
    UNION ALL
    SELECT '{6}', NULL, format('ALTER INDEX %s RENAME TO %I', qualified, class.relname)
    FROM unnest(change.dependants) JOIN tables USING (rel) JOIN pg_class class ON class.oid = object, distid_state.copy_name(top, object)
    WHERE kind = 'index' AND is_carried
    UNION ALL
    SELECT ARRAY[7, turn::int, ordinality::int], actor, statement FROM (
        SELECT *, row_number() OVER (ORDER BY catalog, object) AS turn FROM (
            SELECT 'pg_class'::regclass::oid, rel::oid, owner FROM tables
            UNION ALL
            SELECT 'pg_class'::regclass, seq, owner FROM sequences WHERE is_identity
            UNION ALL
            SELECT pg_type.tableoid, oid, owner FROM tables JOIN pg_type ON oid = reltype
            WHERE typacl IS NOT NULL OR obj_description(oid, 'pg_type') IS NOT NULL) objects (catalog, object, owner)
    ) objects, distid_state.properties(catalog, object, owner) WITH ORDINALITY
$$;
COMMENT ON FUNCTION distid_state.exchanging IS 'Internal: the actions that drop a change''s tables, and give the copies their names and rights';
