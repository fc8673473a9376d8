-- What stops a migration. Each finding is an SQLSTATE, a sentence that names the object, and the
-- remedy.

CREATE OR REPLACE FUNCTION distid_state.migration_key_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    given AS (
        SELECT reached.*, attgenerated FROM reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
        WHERE rel = tbl AND is_key
    )
    SELECT '42804', format('Column %s is of type %s, not an integer.', label, declared),
           'Change it and its references to bigint first, or add a new bigint column.'
    FROM given
    WHERE NOT is_narrow AND distid_state.migration_base_type(declared) <> 'int8'::regtype
    UNION ALL
    SELECT '42809', format('Column %s is inherited from %s.', given.label, root.rel),
           format('Migrate %s, which covers its partitions and children.', root.rel)
    FROM given JOIN reached root ON root.is_root AND root.att = col
    WHERE NOT given.is_root AND tbl IN (SELECT distid_state.migration_family(root.rel))
    UNION ALL
    SELECT '42809', format('Column %s is generated from other columns.', label),
           format('Make it an ordinary column first: ALTER TABLE %s ALTER COLUMN %I DROP EXPRESSION.',
                  tbl, col)
    FROM given WHERE attgenerated <> ''
    UNION ALL
    SELECT '42809',
           format('Column %s takes its values from %s.%I, by foreign key %I.',
                  label, target_rel, target_att, key_name),
           format('Migrate %s.%I, which widens this column too.', target_rel, target_att)
    FROM given JOIN distid_state.migration_foreign_keys() USING (rel, att)
    JOIN pg_constraint ON (conrelid, conname) = (rel, key_name) AND conparentid = 0
    WHERE (target_rel, target_att) NOT IN (SELECT rel, att FROM reached)
$$;
COMMENT ON FUNCTION distid_state.migration_key_blockers IS
    'Internal: why the given column is the wrong one to migrate';

CREATE OR REPLACE FUNCTION distid_state.migration_widening_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE narrow AS (
        SELECT reached.*, attinhcount, attgenerated, relkind, reltype, reloftype
        FROM distid_state.migration_columns(tbl, col) reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
        JOIN pg_class class ON class.oid = rel
        WHERE is_narrow
    ),
    -- A table's row type, and the arrays, domains, ranges and composite types made of it.
    row_types (rel, holder) AS (
        SELECT rel, reltype FROM narrow
        UNION
        SELECT rel, coalesce(class.reltype, objid)
        FROM row_types
        JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
        LEFT JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid
        WHERE classid = 'pg_type'::regclass OR class.relkind IN ('c', 'v', 'f')
    )
    SELECT '42P16', format('Column %s must be widened, but it is in the partition key.', label),
           format('Copy %s into a new partitioned table in which %I is bigint, then migrate.', rel, att)
    FROM narrow
    JOIN pg_depend ON (classid, objid, objsubid) = ('pg_class'::regclass, rel, num)
    WHERE (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, rel, 0, 'i')
    UNION
    SELECT '42804', format('Column %s is of domain %s, which is too narrow.', label, declared),
           format('Change %s to bigint, or to a domain over bigint, first.', label)
    FROM narrow WHERE is_root AND declared NOT IN ('int2'::regtype, 'int4'::regtype)
    UNION
    SELECT '42804', format('Index %s uses operator class %I, which takes no bigint.', indexrelid::regclass, opcname),
           'Drop the index first, and create it again afterwards with the class for bigint.'
    FROM narrow JOIN pg_index ON indrelid = rel, unnest(indkey::int2[], indclass::oid[]) keys (key_num, key_class)
    JOIN pg_opclass class ON class.oid = key_class
    WHERE key_num = num AND NOT opcdefault AND opcintype IN ('int2'::regtype, 'int4'::regtype)
    UNION
    SELECT '42P16', format('Column %s is generated, and its expression may not hold a bigint.', label),
           format('Make %s again as a bigint column first.', label)
    FROM narrow WHERE is_root AND attgenerated <> ''
    UNION
    SELECT '42P16', format('Column %s is inherited from more than one parent.', label),
           format('Leave %s one parent with ALTER TABLE ... NO INHERIT first.', rel)
    FROM narrow WHERE attinhcount > 1
    UNION
    -- From PostgreSQL 18 on NOT NULL has a name, and ALTER TABLE fails to rebuild it under two.
    SELECT '42P16', format('Column %s has a NOT NULL constraint named unlike its parent''s.', label),
           format('Run first: ALTER TABLE %1$s NO INHERIT %2$s; ALTER TABLE %1$s RENAME CONSTRAINT '
                  '%3$I TO %4$I; ALTER TABLE %1$s INHERIT %2$s.',
                  rel, inhparent::regclass, own.conname, parents.conname)
    FROM narrow
    JOIN pg_constraint own ON (own.conrelid, own.contype, own.conkey[1]) = (rel, 'n', num)
    JOIN pg_inherits ON inhrelid = rel
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, att)
    JOIN pg_constraint parents
        ON (parents.conrelid, parents.contype, parents.conkey[1]) = (inhparent, 'n', attnum)
    WHERE own.conislocal AND own.coninhcount > 0 AND own.conname <> parents.conname
    UNION
    SELECT '42809', format('Table %s takes its columns from type %s.', rel, reloftype::regtype),
           format('Run ALTER TABLE %s NOT OF first.', rel)
    FROM narrow WHERE reloftype <> 0
    UNION
    SELECT '42809', format('Column %s is stored on another server.', label),
           format('Widen the remote column, then %I of the table that %s belongs to, by hand.',
                  att, rel)
    FROM narrow WHERE relkind = 'f'
    UNION
    SELECT '2BP01',
           format('Table %s must be rewritten, but %s stores its row type.',
                  rel, pg_describe_object(classid, objid, objsubid)),
           format('Drop %s, or change it to a type such as jsonb, first.',
                  pg_describe_object(classid, objid, objsubid))
    FROM row_types
    JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
    JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid
    WHERE objsubid > 0 AND relkind IN ('r', 'p', 'm', 'i', 'I')
$$;
COMMENT ON FUNCTION distid_state.migration_widening_blockers IS
    'Internal: why a column that holds the key cannot become bigint';

CREATE OR REPLACE FUNCTION distid_state.migration_sequence_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sequences AS (SELECT seq FROM distid_state.migration_sequences(tbl, col)),
    keys AS (SELECT rel, num FROM distid_state.migration_columns(tbl, col) WHERE is_key),
    users (seq, who) AS (
        SELECT seq, distid_state.migration_describe(classid, objid, objsubid)
        FROM sequences JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seq)
        WHERE deptype = 'n' AND NOT (classid = 'pg_attrdef'::regclass AND objid IN (
            SELECT oid FROM pg_attrdef JOIN keys ON (adrelid, adnum) = (rel, num)))
        UNION
        SELECT seq, pg_describe_object(refclassid, refobjid, refobjsubid)
        FROM sequences JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, seq)
        WHERE deptype IN ('i', 'e') AND (refobjid, refobjsubid) NOT IN (TABLE keys)
        UNION
        SELECT seq, format('trigger function %s', caller)
        FROM distid_state.migration_sequence_callers(tbl, col) WHERE fires_on_insert
    )
    SELECT '2BP01', format('Sequence %s must be retired, but %s uses it.', seq, who),
           format('Change or drop %s first, in the same transaction.', who)
    FROM users
$$;
COMMENT ON FUNCTION distid_state.migration_sequence_blockers IS
    'Internal: why a key''s old sequence cannot be dropped';

CREATE OR REPLACE FUNCTION distid_state.migration_schema_blockers(
    object oid, actor name, catalog regclass DEFAULT 'pg_catalog.pg_class') RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT '42501', format('Role %I needs %s, but may not use its schema.', actor, identity),
           format('Have the schema''s owner run GRANT USAGE ON SCHEMA %s TO %I first.', schema, actor)
    FROM pg_identify_object(catalog, object, 0)
    WHERE CASE WHEN schema !~ '^pg_temp' THEN NOT has_schema_privilege(actor, schema::regnamespace, 'USAGE') END
$$;
COMMENT ON FUNCTION distid_state.migration_schema_blockers IS 'Internal: why a role cannot name an object';

CREATE OR REPLACE FUNCTION distid_state.migration_rights_blockers(tbl regclass, col name, online boolean) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    altered (rel) AS (
        SELECT rel FROM reached WHERE is_key OR is_narrow
        UNION
        SELECT seq FROM distid_state.migration_sequences(tbl, col)
    )
    SELECT '42501',
           format('The migration changes %s, which belongs to role %s.', rel, relowner::regrole),
           format('Run it as a role that is also a member of %s.', relowner::regrole)
    FROM altered JOIN pg_class class ON class.oid = rel
    WHERE NOT pg_has_role(relowner, 'USAGE')
    UNION
    SELECT blocker.*
    FROM unnest(distid_state.migration_relations(tbl, col, online => false)) rel,
         distid_state.migration_schema_blockers(rel, current_user) blocker
    UNION
    SELECT blocker.* FROM reached JOIN pg_class class ON class.oid = rel,
         distid_state.migration_schema_blockers(rel, pg_get_userbyid(relowner)) blocker
    WHERE is_narrow AND is_root
    UNION
    -- A rewrite checks a foreign key again by a query that names both ends, if the owner may read them.
    -- It names each referencing partition, but no referenced one.
    SELECT blocker.* FROM reached JOIN pg_class class ON class.oid = rel JOIN pg_roles owner ON owner.oid = relowner
    JOIN pg_constraint fk ON rel = conrelid AND num = ANY (conkey) OR rel = confrelid AND num = ANY (confkey),
         LATERAL (VALUES (conrelid, conkey), (confrelid, confkey)) ends (id, nums)
    JOIN pg_class other ON other.oid = id, distid_state.migration_schema_blockers(id, rolname) blocker
    WHERE NOT online AND is_narrow AND contype = 'f' AND convalidated
      AND (id <> conrelid OR other.relkind <> 'p')
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = fk.conparentid AND confrelid <> fk.confrelid)
      AND (SELECT bool_and(has_column_privilege(rolname, id, n, 'SELECT')) FROM unnest(nums) n)
      AND (NOT other.relrowsecurity OR rolbypassrls OR pg_has_role(rolname, other.relowner, 'USAGE'))
    UNION
    -- One statement changes a whole hierarchy, so one owner's functions would run as the other.
    SELECT '42501', format('Table %s has another owner than its parent %s.', rel, inhparent::regclass),
           format('Run ALTER TABLE %s OWNER TO %s first.', rel, parent.relowner::regrole)
    FROM reached JOIN pg_inherits ON inhrelid = rel
    JOIN pg_class child ON child.oid = rel JOIN pg_class parent ON parent.oid = inhparent
    WHERE is_narrow AND child.relowner <> parent.relowner
    UNION
    SELECT '42501', format('Role %s may not reference %s, so it cannot make a foreign key of %s again.',
                           relowner::regrole, target_rel, rel),
           format('Run GRANT REFERENCES ON %s TO %s first.', target_rel, relowner::regrole)
    FROM reached JOIN distid_state.migration_foreign_keys() USING (rel, att)
    JOIN pg_constraint ON (conrelid, conname) = (rel, key_name) AND conparentid = 0
    JOIN pg_class class ON class.oid = rel
    WHERE is_narrow AND NOT has_column_privilege(relowner, target_rel, target_att, 'REFERENCES')
$$;
COMMENT ON FUNCTION distid_state.migration_rights_blockers IS
    'Internal: why the caller may not run a migration';

CREATE OR REPLACE FUNCTION distid_state.migration_blockers(tbl regclass, col name, read_rows boolean) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM distid_state.migration_key_blockers(tbl, col) ORDER BY 2;
    IF FOUND OR NOT EXISTS (SELECT FROM distid_state.migration_statements(tbl, col)) THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM distid_state.citus_blockers(tbl, col, 'migrate');
    RETURN QUERY SELECT '55000', format('Column %s.%I is being widened online.', rel, att),
        'Run the rest of key_widening_plan first, or call key_widening_cancel.'
    FROM distid_state.widening_columns(tbl, col) WHERE is_root AND shadow_num IS NOT NULL ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_rights_blockers(tbl, col, online => false) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_widening_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_dependant_blockers(tbl, col, online => false) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_sequence_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_insert_blockers(tbl, col, read_rows);
END
$$;
COMMENT ON FUNCTION distid_state.migration_blockers IS
    'Internal: everything that stops a migration';
