-- Which tables belong together, and which columns hold a key's values.

CREATE OR REPLACE FUNCTION distid_state.user_tables(kinds "char" [] DEFAULT '{r, p, f, c}') RETURNS SETOF regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT oid FROM pg_class class
    WHERE relkind = ANY (kinds) AND relpersistence <> 't' AND relname !~ '^distid_[0-9]+_'
      AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace, 'distid_state'::regnamespace)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class.tableoid, class.oid, 'e'))
$$;
COMMENT ON FUNCTION distid_state.user_tables IS 'Internal: the lasting relations that belong neither to PostgreSQL, nor to distid or another extension';

CREATE OR REPLACE FUNCTION distid_state.family(tbl regclass) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE family (member) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM family, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = member OFFSET 0) children
    )
    SELECT member::regclass FROM family;
END
$$;
COMMENT ON FUNCTION distid_state.family IS 'Internal: a table with its partitions and inheritance children, however deep';

CREATE OR REPLACE FUNCTION distid_state.tree(tbl regclass) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE tree (member) AS (
        SELECT tbl::oid
        UNION
        SELECT next.* FROM tree, LATERAL (
            SELECT inhrelid FROM pg_inherits WHERE inhparent = member
            UNION ALL
            SELECT inhparent FROM pg_inherits WHERE inhrelid = member) next
    )
    SELECT member::regclass FROM tree;
END
$$;
COMMENT ON FUNCTION distid_state.tree IS 'Internal: all tables that partitioning or inheritance joins to a table';

CREATE OR REPLACE FUNCTION distid_state.tree_top(tbl regclass) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(member) FROM distid_state.tree(tbl) member WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = member)
$$;
COMMENT ON FUNCTION distid_state.tree_top IS 'Internal: the one table that stands for a tree';

CREATE OR REPLACE FUNCTION distid_state.tree_level(rel regclass) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(max(distid_state.tree_level(inhparent)) + 1, 0) FROM pg_inherits WHERE inhrelid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.tree_level IS 'Internal: how many levels of parents a table has';

CREATE OR REPLACE FUNCTION distid_state.owner_of(rel regclass) RETURNS regrole
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT relowner FROM pg_class WHERE oid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.owner_of IS 'Internal: the owner of a relation';

CREATE OR REPLACE FUNCTION distid_state.base_type(declared regtype) RETURNS regtype
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT CASE typtype WHEN 'd' THEN distid_state.base_type(typbasetype) ELSE declared END
            FROM pg_type WHERE oid = declared);
END
$$;
COMMENT ON FUNCTION distid_state.base_type IS 'Internal: the type under any number of domains';

CREATE OR REPLACE FUNCTION distid_state.wide_type(declared regtype) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    declared := distid_state.base_type(declared);
    RETURN CASE WHEN declared = ANY ('{int2, int4}'::regtype[]) THEN 'bigint' WHEN declared = ANY ('{int2[], int4[]}'::regtype[]) THEN 'bigint[]' END;
END
$$;
COMMENT ON FUNCTION distid_state.wide_type IS 'Internal: the type that a narrow one is widened to, or NULL for any other';

CREATE OR REPLACE FUNCTION distid_state.foreign_keys() RETURNS
    TABLE (key_name name, rel regclass, att name, target_rel regclass, target_att name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT conname, conrelid::regclass, source.attname, confrelid::regclass, target.attname
    FROM pg_constraint
    CROSS JOIN unnest(conkey, confkey) pair (source_num, target_num)
    JOIN pg_attribute source ON (source.attrelid, source.attnum) = (conrelid, source_num)
    JOIN pg_attribute target ON (target.attrelid, target.attnum) = (confrelid, target_num)
    WHERE contype = 'f'
$$;
COMMENT ON FUNCTION distid_state.foreign_keys IS
    'Internal: every foreign key of the database, one row for each pair of columns';

CREATE OR REPLACE FUNCTION distid_state.holders(rels regclass [], atts name []) RETURNS TABLE (rel regclass, att name)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A hierarchy shares each column's type, so it is followed upwards as well as downwards.
    WITH RECURSIVE reached (rel, att) AS (
        SELECT rel::oid, att FROM unnest(rels, atts) given (rel, att)
        UNION
        SELECT next.*
        FROM reached JOIN pg_attribute own ON (own.attrelid, own.attname) = (rel, att), LATERAL (
            -- pg_depend has an index that finds the foreign keys to a column, and pg_constraint has none.
            SELECT conrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, source))
            FROM pg_depend, LATERAL (SELECT * FROM pg_constraint WHERE oid = objid OFFSET 0) con,
                 unnest(conkey, confkey) pair (source, target)
            WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, own.attnum)
              AND classid = 'pg_constraint'::regclass AND (confrelid, target) = (rel, own.attnum)
            UNION ALL
            SELECT inhrelid, att FROM pg_inherits WHERE inhparent = rel
            UNION ALL
            SELECT inhparent, att FROM pg_inherits WHERE inhrelid = rel
        ) next
    )
    SELECT rel::regclass, att FROM reached JOIN pg_attribute ON (attrelid, attname) = (rel, att)
$$;
COMMENT ON FUNCTION distid_state.holders IS
    'Internal: some columns, and all that their values reach by foreign key or inheritance';

CREATE OR REPLACE FUNCTION distid_state.column_sequences(tbl regclass, col name) RETURNS
    TABLE (seq regclass, identity_of regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS (
        SELECT attrelid, attnum FROM distid_state.family(tbl) member
        JOIN pg_attribute ON attrelid = member AND attname = col
    ),
    candidates (seq, identity_of) AS (
        SELECT objid, CASE deptype WHEN 'i' THEN attrelid END
        FROM keys JOIN pg_depend ON (refobjid, refobjsubid) = (attrelid, attnum)
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
        UNION ALL
        SELECT refobjid, NULL
        FROM keys
        JOIN pg_attrdef def ON (adrelid, adnum) = (attrelid, attnum)
        JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, def.oid)
        WHERE refclassid = 'pg_class'::regclass
    )
    SELECT seq::regclass, max(identity_of)::regclass
    FROM candidates JOIN pg_sequence ON seqrelid = seq
    GROUP BY seq
$$;
COMMENT ON FUNCTION distid_state.column_sequences IS 'Internal: the sequences that a column owns, or that its default names';

CREATE OR REPLACE FUNCTION distid_state.owned_sequences(rel regclass) RETURNS TABLE (seq regclass, att name, is_identity boolean)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT objid::regclass, attname, deptype = 'i'
    FROM pg_depend JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid) WHERE (refclassid, refobjid) = ('pg_class'::regclass, rel);
END
$$;
COMMENT ON FUNCTION distid_state.owned_sequences IS 'Internal: the sequences that would be dropped with a table';

CREATE OR REPLACE FUNCTION distid_state.row_identity(top regclass) RETURNS
    TABLE (source regclass, unique_index regclass, atts name [], operators text [])
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sources AS (SELECT member FROM distid_state.tree(top) member JOIN pg_class ON oid = member WHERE relkind = 'r'),
    keys AS (
        SELECT indrelid, indexrelid, indisprimary, array_agg(attname ORDER BY place) AS atts,
               array_agg(format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) ORDER BY place) AS operators
        FROM sources JOIN pg_index ON indrelid = member,
             unnest(indkey::int2[], indclass::oid[], indcollation::oid[]) WITH ORDINALITY keys (num, class, collation_id, place)
        JOIN pg_opclass opclass ON opclass.oid = class AND opcdefault
        JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
        JOIN pg_operator operator ON operator.oid = amopopr, pg_attribute
        WHERE (attrelid, attnum, attcollation) = (indrelid, num, collation_id) AND attnotnull AND attgenerated = ''
          AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND NOT indisexclusion
          AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contype, conkey[1], convalidated) = (member, 'n', num, false))
        GROUP BY indrelid, indexrelid, indisprimary, indnkeyatts HAVING count(*) = indnkeyatts
    )
    SELECT DISTINCT ON (indrelid) indrelid::regclass, indexrelid::regclass, atts, operators FROM keys
    WHERE atts = (SELECT atts FROM keys GROUP BY atts HAVING count(DISTINCT indrelid) = (SELECT count(*) FROM sources)
                  ORDER BY bool_or(indisprimary) DESC, atts LIMIT 1)
    ORDER BY indrelid, indexrelid
$$;
COMMENT ON FUNCTION distid_state.row_identity IS
    'Internal: the columns by which an index finds one row in each table of a tree; no rows if there are none';
