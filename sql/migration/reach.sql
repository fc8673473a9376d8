-- What a migration touches: the key's hierarchy, the columns that hold its values, its sequences.

CREATE OR REPLACE FUNCTION distid_state.migration_family(tbl regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE family (member) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = member
    )
    SELECT member::regclass FROM family
$$;
COMMENT ON FUNCTION distid_state.migration_family IS
    'Internal: a table with its partitions and inheritance children, however deep';

CREATE OR REPLACE FUNCTION distid_state.migration_base_type(declared regtype) RETURNS regtype
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE typtype WHEN 'd' THEN distid_state.migration_base_type(typbasetype) ELSE declared END
    FROM pg_type WHERE oid = declared
$$;
COMMENT ON FUNCTION distid_state.migration_base_type IS
    'Internal: the type under any number of domains';

CREATE OR REPLACE FUNCTION distid_state.migration_foreign_keys() RETURNS
    TABLE (key_name name, rel regclass, att name, target_rel regclass, target_att name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT conname, conrelid::regclass, source.attname, confrelid::regclass, target.attname
    FROM pg_constraint
    CROSS JOIN unnest(conkey, confkey) pair (source_num, target_num)
    JOIN pg_attribute source ON (source.attrelid, source.attnum) = (conrelid, source_num)
    JOIN pg_attribute target ON (target.attrelid, target.attnum) = (confrelid, target_num)
    WHERE contype = 'f'
$$;
COMMENT ON FUNCTION distid_state.migration_foreign_keys IS
    'Internal: every foreign key of the database, one row for each pair of columns';

CREATE OR REPLACE FUNCTION distid_state.migration_columns(tbl regclass, col name) RETURNS TABLE (
    rel regclass,
    att name,
    num smallint,
    label text,
    declared regtype,
    old_default text,
    is_key boolean,     -- the given column, in the table or one of its children
    is_root boolean,    -- not inherited, so ALTER TABLE applies here
    is_narrow boolean,  -- smallint or integer
    is_done boolean     -- its default calls snowflake_next
)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A hierarchy shares each column's type, so it is followed upwards as well as downwards.
    WITH RECURSIVE reached (rel, att) AS (
        SELECT tbl::oid, col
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
    SELECT rel::regclass, att, attnum, format('%s.%I', rel::regclass, att), atttypid::regtype,
           pg_get_expr(adbin, adrelid),
           att = col AND rel IN (SELECT distid_state.migration_family(tbl)),
           attinhcount = 0,
           distid_state.migration_base_type(atttypid) IN ('int2'::regtype, 'int4'::regtype),
           EXISTS (
               SELECT FROM pg_depend
               WHERE (classid, objid) = ('pg_attrdef'::regclass, def.oid)
                 AND refclassid = 'pg_proc'::regclass
                 AND refobjid IN ('@extschema@.snowflake_next()'::regprocedure,
                                  '@extschema@.snowflake_next(bigint)'::regprocedure))
    FROM reached
    JOIN pg_attribute ON attrelid = rel AND attname = att
    LEFT JOIN pg_attrdef def ON (adrelid, adnum) = (attrelid, attnum)
$$;
COMMENT ON FUNCTION distid_state.migration_columns IS
    'Internal: a key and every column that its values reach by foreign key or inheritance';

CREATE OR REPLACE FUNCTION distid_state.migration_sequences(tbl regclass, col name) RETURNS
    TABLE (seq regclass, identity_of regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS (
        SELECT attrelid, attnum FROM distid_state.migration_family(tbl) member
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
COMMENT ON FUNCTION distid_state.migration_sequences IS
    'Internal: the sequences that a key owns or draws from';

CREATE OR REPLACE FUNCTION distid_state.migration_describe(catalog regclass, object oid, part int) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- People know a view by its own name, not by that of its rule.
    SELECT coalesce(
        (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
         WHERE catalog = 'pg_rewrite'::regclass AND oid = object AND rulename = '_RETURN'),
        (SELECT format('generated column %s.%I', adrelid::regclass, attname)
         FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
         WHERE catalog = 'pg_attrdef'::regclass AND oid = object AND attgenerated <> ''),
        pg_describe_object(catalog, object, part))
$$;
COMMENT ON FUNCTION distid_state.migration_describe IS
    'Internal: an object''s kind and name, for a message';

CREATE OR REPLACE FUNCTION distid_state.migration_sequence_callers(tbl regclass, col name) RETURNS
    TABLE (seq regclass, caller regprocedure, fires_on_insert boolean)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    -- PostgreSQL tracks no dependency for a body that is a string, so the text is searched.
    SELECT seq, proc.oid::regprocedure, EXISTS (
               SELECT FROM pg_trigger
               WHERE tgfoid = proc.oid AND tgenabled <> 'D' AND tgtype & 4 <> 0
                 AND tgrelid IN (SELECT distid_state.migration_family(tbl)))
    FROM distid_state.migration_sequences(tbl, col)
    JOIN pg_class class ON class.oid = seq
    JOIN pg_proc proc ON strpos(lower(prosrc), lower(relname)) > 0
    WHERE prosrc ~* (E'(nextval|currval|setval)\\s*\\(\\s*''+([^'']*\\.)?"?'
                     || regexp_replace(relname, E'\\W', E'\\\\\\&', 'g') || '"?''')
$$;
COMMENT ON FUNCTION distid_state.migration_sequence_callers IS
    'Internal: the functions whose text calls one of a key''s sequences';
