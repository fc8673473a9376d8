-- What stops a change. Each finding is an SQLSTATE, a sentence that names the object, and the remedy.

CREATE OR REPLACE FUNCTION distid_state.type_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE narrow AS (
        SELECT reached.*, attgenerated FROM unnest(change.columns) reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num) WHERE is_narrow
    ),
    tables AS (SELECT rel, relkind, reltype, reloftype FROM (SELECT rel FROM narrow UNION SELECT unnest(change.copied)) rels JOIN pg_class ON oid = rel),
    -- A table's row type, and the arrays, domains, ranges and composite types made of it.
    row_types (rel, holder) AS (
        SELECT rel, reltype FROM tables
        UNION
        SELECT rel, coalesce(class.reltype, objid)
        FROM row_types JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
        LEFT JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid
        WHERE classid = 'pg_type'::regclass OR class.relkind IN ('c', 'v', 'f')
    )
    SELECT '42804', format('Column %s is of domain %s, which is too narrow.', label, declared),
           format('Change %s to its base type first, which rewrites nothing, and add the domain''s checks to the table.', label)
    FROM narrow WHERE is_root AND declared <> distid_state.base_type(declared)
    UNION
    SELECT '42804', format('Index %s uses operator class %I, which takes no bigint.', indexrelid::regclass, opcname),
           'Drop the index first, and create it again afterwards with the class for bigint.'
    FROM narrow JOIN pg_index ON indrelid = rel, unnest(indkey::int2[], indclass::oid[]) keys (key_num, key_class)
    JOIN pg_opclass class ON class.oid = key_class
    WHERE key_num = num AND NOT opcdefault AND distid_state.wide_type(opcintype) IS NOT NULL
    UNION
    SELECT '42P16', format('Column %s is generated, and its expression may not hold a bigint.', label),
           format('Make %s again as a bigint column first.', label)
    FROM narrow WHERE is_root AND attgenerated <> ''
    UNION
    SELECT '42809', format('Table %s takes its columns from type %s.', rel, reloftype::regtype),
           format('Run ALTER TABLE %s NOT OF first.', rel)
    FROM tables WHERE reloftype <> 0
    UNION
    SELECT '42809', format('Table %s is stored on another server.', rel),
           'Widen the remote column, then that of the table that this one belongs to, by hand.'
    FROM tables WHERE relkind = 'f'
    UNION
    SELECT '2BP01', format('Table %s must be rewritten, but %s stores its row type.', rel, who),
           format('Change %s to a type such as jsonb first.', who)
    FROM row_types JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
    JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid, pg_describe_object(classid, objid, objsubid) who
    WHERE objsubid > 0 AND relkind IN ('r', 'p', 'm', 'i', 'I')
$$;
COMMENT ON FUNCTION distid_state.type_blockers IS 'Internal: why a column cannot become bigint';

CREATE OR REPLACE FUNCTION distid_state.dependant_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH dependants AS (SELECT * FROM unnest(change.dependants))
    SELECT '2BP01', format('The change cannot make %s again, which depends on a table to widen.', label),
           format(CASE WHEN part > 0 THEN 'Change %s first, as to jsonb, or by DROP EXPRESSION if it is generated.'
                       ELSE 'Drop %s first, and create it again afterwards.' END, label)
    FROM dependants WHERE NOT is_known
    UNION
    SELECT '0A000', format('Making %s again would read all rows of %s under a lock.', label, rel),
           format('Drop %s first, and create it again afterwards. Or use snowflake_migrate, which holds its locks that long.', label)
    FROM dependants JOIN pg_class class ON class.oid = rel
    WHERE (SELECT change.is_online) AND is_known AND kind = 'index' AND NOT is_carried AND relkind = 'r'
      AND rel NOT IN (SELECT rel FROM unnest(change.columns) EXCEPT SELECT unnest(change.copied))
    UNION
    SELECT '2BP01', format('Made again, %s would compare values by another operator.', label),
           'For types such as citext, write = in place of JOIN USING, IS DISTINCT FROM, NULLIF, CASE x WHEN '
           'and comparisons of rows. Or drop it first, and create it again afterwards.'
    FROM dependants WHERE part = 0 AND distid_state.hides_operator(catalog, object, CASE
        WHEN is_carried AND distid_state.parsed(catalog, object) <> '' THEN (distid_state.definition(catalog, object, 0)).creation
        ELSE creation END)
    UNION
    -- The plain case. Once the objects are made again, require_types finds all others.
    SELECT finding.* FROM dependants, distid_state.type_change(label) finding
    WHERE CASE WHEN strpos(creation, 'sum(') > 0 THEN EXISTS (
        SELECT FROM unnest(change.columns) own JOIN pg_class class ON class.oid = own.rel
        WHERE is_narrow AND distid_state.mentions(creation, relname) AND creation ~ format(
            E'\\msum[(](DISTINCT )?((\\w+|"[^"]+")[.])?%s[)](?![)]::| OVER| FILTER)', distid_state.name_pattern(att))
          AND distid_state.aggregates_to_bigint(distid_state.parsed(catalog, object), num)) END
$$;
COMMENT ON FUNCTION distid_state.dependant_blockers IS 'Internal: the dependants that could not be made again as they are';

CREATE OR REPLACE FUNCTION distid_state.stored_references(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
    WITH RECURSIVE holders (type, is_array) AS (
        SELECT unnest('{regclass, regtype, regproc, regprocedure}'::regtype[])::oid, false
        UNION
        SELECT oid, is_array OR typtype <> 'd' FROM holders JOIN pg_type ON type = CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END
    ),
    objects (id, label) AS (SELECT rel::oid, rel::text FROM unnest(change.copied) rel UNION SELECT object, label FROM unnest(change.dependants) WHERE part = 0),
    lost AS MATERIALIZED (TABLE objects UNION SELECT reltype, label FROM objects JOIN pg_class ON oid = id WHERE reltype <> 0),
    columns AS MATERIALIZED (
        SELECT attrelid::regclass AS rel, attname, is_array FROM pg_attribute JOIN holders ON type = atttypid JOIN pg_class class ON class.oid = attrelid
        WHERE change.copied <> '{}' AND relkind = 'r' AND relpersistence <> 't' AND attrelid >= 16384 AND relname !~ '^distid_[0-9]+_'
    )
    SELECT CASE WHEN failure IS NULL THEN '2BP01' END,
           CASE WHEN failure IS NULL THEN format('Column %s.%I holds the OID of %s, which will get another.', rel, attname,
                                                 (SELECT min(label) FROM lost WHERE id = result::oid))
                ELSE format('Column %s.%I holds OIDs and cannot be read. Each table that is copied gets another OID.', rel, attname) END,
           CASE WHEN failure IS NULL THEN 'Change that column to text until you are done.' ELSE 'Have its owner check that it names none of them.' END
    FROM columns, distid_state.ask(rel, format('SELECT id::oid FROM %s, unnest(%s) id WHERE id::oid = ANY (%L) LIMIT 1', rel,
        format(CASE WHEN is_array THEN '%I' ELSE 'ARRAY[%I]' END, attname), ARRAY(SELECT id FROM lost)))
    WHERE coalesce(result, failure) IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.stored_references IS
    'Internal: the columns whose values name an object that a copy replaces, or with a NULL code those that may';

CREATE OR REPLACE FUNCTION distid_state.copy_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
    WITH tables AS MATERIALIZED (SELECT oid::regclass AS rel, * FROM pg_class WHERE oid = ANY (change.copied)),
    actor AS (SELECT oid, rolsuper FROM pg_roles WHERE oid = distid_state.hands_over_as())
    SELECT '55000', format('Index %s is invalid.', indexrelid::regclass), 'Drop it or rebuild it first.'
    FROM tables JOIN pg_index ON indrelid = rel WHERE NOT indisvalid
    UNION
    SELECT '55000', format('Partition %s is being detached.', rel),
           format('Run ALTER TABLE %s DETACH PARTITION %s FINALIZE first.', inhparent::regclass, rel)
    FROM tables JOIN pg_inherits ON inhrelid = rel WHERE inhdetachpending
    UNION
    SELECT '0A000', format('Table %s is %s, and cannot be replaced by a copy.', rel, coalesce('managed by extension ' || extname, 'temporary')),
           'Change its columns with ALTER TABLE.'
    FROM tables LEFT JOIN (pg_depend JOIN pg_extension extension ON (extension.tableoid, extension.oid) = (refclassid, refobjid))
        ON (classid, objid) IN (('pg_class'::regclass, tables.oid), ('pg_namespace'::regclass, relnamespace))
    WHERE extname IS NOT NULL OR relpersistence = 't'
    UNION
    SELECT '42701', format('Table %s has a column distid_ctid.', rel), 'Rename it first.'
    FROM tables JOIN pg_attribute ON (attrelid, attname) = (rel, 'distid_ctid')
    UNION
    SELECT '42501', format('Role %s has granted rights on %s, which only that role can grant again.', grantor::regrole, rel),
           format('Run it as a role that is also a member of %s.', grantor::regrole)
    FROM tables, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = rel AND NOT attisdropped) lists (acl),
         aclexplode(nullif(acl, '{}')) WHERE NOT pg_has_role(grantor, 'USAGE')
    UNION
    SELECT '42501', format('Table %s is in publication %I, which belongs to role %s.', rel, pubname, pubowner::regrole),
           format('Run it as a role that is also a member of %s.', pubowner::regrole)
    FROM actor, tables JOIN pg_publication_rel ON prrelid = rel JOIN pg_publication pub ON pub.oid = prpubid
    WHERE NOT puballtables AND NOT pg_has_role(actor.oid, pubowner, 'USAGE')
    UNION
    SELECT '0A000', format('Publication %I leaves out table %s, but would send the rows of its copy.', pubname, rel),
           'Change its columns with ALTER TABLE, or use the extension, which hides the copy.'
    FROM tables JOIN pg_publication_rel ON prrelid = rel JOIN pg_publication pub ON pub.oid = prpubid
    WHERE puballtables AND NOT distid_state.conceals()
    UNION
    SELECT CASE WHEN rolsuper THEN '55000' ELSE '42501' END,
           format(CASE WHEN rolsuper THEN 'Table %s is still getting its first rows from subscription %I.'
                       ELSE 'Table %s gets rows from subscription %I, which only a superuser can move to its copy.' END, rel, subname),
           CASE WHEN rolsuper THEN 'Wait until it has them.' ELSE 'Run it as a superuser, or use snowflake_migrate.' END
    FROM actor, tables, distid_state.subscribed_parts(tables.rel) part (member, att)
    JOIN pg_subscription_rel ON srrelid = member JOIN pg_subscription sub ON sub.oid = srsubid
    WHERE NOT rolsuper OR srsubstate <> 'r' AND att IS NULL
    UNION
    SELECT * FROM distid_state.stored_references(change) WHERE code IS NOT NULL
    UNION
    -- ALTER TABLE does not look at such a check again, but a copy must pass it.
    SELECT '23514', format('Rows of %s no longer pass its check %I.', rel, conname),
           format('Run first: ALTER TABLE %1$s DROP CONSTRAINT %2$I, ADD CONSTRAINT %2$I %3$s NOT VALID.', rel, conname, pg_get_constraintdef(con.oid))
    FROM tables JOIN pg_constraint con ON conrelid = rel, distid_state.ask(rel, format(
        'SELECT bool_and(holds) FROM (SELECT (%s) AS holds FROM %s%s LIMIT 10000) sample',
        pg_get_expr(conbin, rel), CASE WHEN connoinherit THEN 'ONLY ' END, rel))
    WHERE contype = 'c' AND convalidated AND coninhcount = 0 AND distid_state.calls_function(conbin) AND result = 'false'
    UNION
    -- A sample. The copy itself checks all rows.
    SELECT finding.* FROM tables, LATERAL (
        SELECT string_agg(quote_ident(attname), ', ') AS stored,
               string_agg(format('(%s)::%s', pg_get_expr(adbin, rel), format_type(atttypid, atttypmod)), ', ') AS computed
        FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = rel AND attgenerated = 's'
        HAVING count(*) > 0
    ) generated, distid_state.ask(rel, format(
        'SELECT bool_and(is_same) FROM (SELECT ROW(%s)::text = ROW(%s)::text AS is_same FROM ONLY %s LIMIT 10000) sample',
        stored, computed, rel)), distid_state.stale_values(rel) finding
    WHERE relkind = 'r' AND result = 'false'
$$;
COMMENT ON FUNCTION distid_state.copy_blockers IS 'Internal: why a copy could not take the place of its table';

CREATE OR REPLACE FUNCTION distid_state.change_blockers(change distid_state.change) RETURNS distid_state.finding []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = on AS $$
DECLARE
    findings distid_state.finding[];
BEGIN
    findings := ARRAY(SELECT finding FROM distid_state.rights_blockers(change) finding ORDER BY problem)
             || ARRAY(SELECT finding FROM distid_state.type_blockers(change) finding ORDER BY problem)
             || ARRAY(SELECT finding FROM distid_state.dependant_blockers(change) finding ORDER BY problem)
             || ARRAY(SELECT finding FROM distid_state.copy_blockers(change) finding ORDER BY problem);
    RAISE SQLSTATE 'DI000';  -- Gives back the locks of this look.
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN findings;
END
$$;
COMMENT ON FUNCTION distid_state.change_blockers IS 'Internal: everything that stops a change';
