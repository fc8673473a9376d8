-- Reading an object out of the catalogs as the statements that drop it and make it again.
-- An object is named as in pg_depend: a catalog, an OID, and a column's number or 0.
--
-- How PostgreSQL prints a definition depends on the session. Under DateStyle SQL, for one, a time in
-- India reads back as one in Israel. So each function that reads definitions for a plan or a step fixes
-- the settings for printing, and migration_create fixes those for reading. No row may be stored as it
-- is computed under the settings for printing: a user's expression may print a value too.

CREATE OR REPLACE FUNCTION distid_state.migration_name(catalog oid, object oid, part int) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT upper(regexp_replace(type, '^.* (?=column$|constraint$)| object$', '')) || ' ' || identity
    FROM pg_identify_object(catalog, object, part)
$$;
COMMENT ON FUNCTION distid_state.migration_name IS
    'Internal: an object''s kind and name, as DROP and COMMENT ON take them';

CREATE OR REPLACE FUNCTION distid_state.migration_storage(rel oid, OUT options text, OUT space text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT ' WITH (' || string_agg(format('%s%I=%L', prefix, option_name, option_value), ', ') || ')'
    INTO options
    FROM pg_class class, LATERAL (VALUES ('', class.oid), ('toast.', class.reltoastrelid)) parts (prefix, id),
         pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = id))
    WHERE class.oid = rel;
    SELECT format(' TABLESPACE %I', spcname) INTO space
    FROM pg_tablespace WHERE oid = (SELECT reltablespace FROM pg_class WHERE oid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.migration_storage IS
    'Internal: the WITH and TABLESPACE clauses of a relation';

CREATE OR REPLACE FUNCTION distid_state.migration_index_definition(index_oid oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(left(definition, length(definition) - length(predicate)), coalesce(space, (
        -- A concurrent build runs under the session's own default_tablespace.
        SELECT format(' TABLESPACE %I', spcname)
        FROM pg_database JOIN pg_tablespace home ON home.oid = dattablespace, pg_class class
        WHERE datname = current_database() AND (class.oid, relkind) = (indexrelid, 'i')
          AND current_setting('default_tablespace') <> '')), predicate)
    FROM pg_index, pg_get_indexdef(indexrelid) definition, distid_state.migration_storage(indexrelid),
         concat(' WHERE ' || pg_get_expr(indpred, indrelid)) predicate
    WHERE indexrelid = index_oid
$$;
COMMENT ON FUNCTION distid_state.migration_index_definition IS
    'Internal: CREATE INDEX for an index, with its tablespace';

CREATE OR REPLACE FUNCTION distid_state.migration_deferral(con pg_constraint) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(CASE WHEN con.condeferrable THEN ' DEFERRABLE' END,
                  CASE WHEN con.condeferred THEN ' INITIALLY DEFERRED' END)
$$;
COMMENT ON FUNCTION distid_state.migration_deferral IS
    'Internal: the clauses that say when a constraint is checked';

CREATE OR REPLACE FUNCTION distid_state.migration_definition(
    catalog oid, object oid, part int,
    OUT rel regclass,   -- the relation that it is, or belongs to
    OUT owner regrole,  -- null if it is a relation's part, and so its owner's
    OUT removal text,   -- null if it goes with another object
    OUT creation text,  -- null if it comes with another object
    OUT is_known boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := (pg_identify_object(catalog, object, part)).type;
    full_name text := distid_state.migration_name(catalog, object, part);
    is_copy boolean := false;
BEGIN
    removal := 'DROP ' || full_name;
    CASE kind
    WHEN 'view', 'materialized view' THEN
        SELECT class.oid, concat('CREATE ', full_name, ' USING ' || quote_ident(amname), options, space,
                                 ' AS', rtrim(pg_get_viewdef(object), ';'),
                                 CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)
        INTO rel, creation
        FROM pg_class class LEFT JOIN pg_am am ON am.oid = relam, distid_state.migration_storage(object)
        WHERE class.oid = object AND relpersistence <> 't';
    WHEN 'index' THEN
        SELECT indrelid, CASE WHEN NOT relispartition THEN removal END,
               distid_state.migration_index_definition(object),
               EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'i'))
        INTO rel, removal, creation, is_copy
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid WHERE indexrelid = object;
    WHEN 'table constraint' THEN
        -- A partition's key is made by itself and then attached, which keeps its name.
        SELECT conrelid,
               CASE WHEN conislocal AND conparentid = 0
                    THEN format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) END,
               format('ALTER TABLE %s%s ADD CONSTRAINT %I %s',
                      CASE WHEN contype IN ('p', 'u', 'x') THEN 'ONLY ' END, conrelid::regclass, conname,
                      CASE WHEN contype IN ('p', 'u')
                           THEN concat(left(definition, length(definition) - length(deferral)),
                                       options, ' USING INDEX' || space, deferral)
                           ELSE definition END),
               contype IN ('c', 'n') AND NOT conislocal
        INTO rel, removal, creation, is_copy
        FROM pg_constraint con, pg_get_constraintdef(object) definition,
             distid_state.migration_deferral(con) deferral, distid_state.migration_storage(conindid)
        WHERE con.oid = object;
    WHEN 'trigger' THEN
        SELECT tgrelid, pg_get_triggerdef(oid), tgparentid <> 0 INTO rel, creation, is_copy
        FROM pg_trigger WHERE oid = object;
    WHEN 'rule' THEN
        SELECT ev_class, rtrim(pg_get_ruledef(oid), ';') INTO rel, creation
        FROM pg_rewrite WHERE oid = object;
    WHEN 'policy' THEN
        SELECT polrelid, concat(
            'CREATE ', full_name, CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END, ' FOR ',
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                        WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            ' TO ', (SELECT string_agg(distid_state.migration_role(id), ', ') FROM unnest(polroles) id),
            ' USING (' || pg_get_expr(polqual, polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
        INTO rel, creation FROM pg_policy WHERE oid = object;
    WHEN 'statistics object' THEN
        SELECT stxrelid, pg_get_statisticsobjdef(oid) INTO rel, creation
        FROM pg_statistic_ext WHERE oid = object;
    WHEN 'function', 'procedure' THEN
        SELECT proowner, pg_get_functiondef(oid) INTO owner, creation FROM pg_proc WHERE oid = object;
    WHEN 'publication relation' THEN
        SELECT prrelid, pubowner,
               format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, prrelid::regclass),
               concat(format('ALTER PUBLICATION %I ADD TABLE ONLY %s', pubname, prrelid::regclass),
                      (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                       FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)),
                      ' WHERE (' || pg_get_expr(prqual, prrelid) || ')')
        INTO rel, owner, removal, creation
        FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid
        WHERE member.oid = object;
    WHEN 'default value' THEN
        SELECT adrelid, target || ' DROP DEFAULT', target || ' SET DEFAULT ' || pg_get_expr(adbin, adrelid)
        INTO rel, removal, creation
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
             format('ALTER TABLE ONLY %s ALTER COLUMN %I', adrelid::regclass, attname) target
        WHERE oid = object;
    WHEN 'table column' THEN
        -- Only a generated column can be made again, and only if no child has its own version.
        SELECT attrelid, format('ALTER TABLE %s DROP COLUMN %I', attrelid::regclass, attname),
               format('ALTER TABLE %s ADD COLUMN %I %s%s GENERATED ALWAYS AS (%s) %s',
                      attrelid::regclass, attname, format_type(atttypid, atttypmod),
                      ' COLLATE ' || nullif(nullif(attcollation, typcollation), 0)::regcollation,
                      expression, CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END),
               attinhcount > 0
        INTO rel, removal, creation, is_copy
        FROM pg_attribute own JOIN pg_type type ON type.oid = atttypid
        JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), pg_get_expr(adbin, adrelid) expression
        WHERE (attrelid, attnum) = (object, part) AND attgenerated <> ''
          AND (attinhcount = 0 OR NOT attislocal AND expression IN (
              SELECT pg_get_expr(def.adbin, inhparent) FROM pg_inherits
              JOIN pg_attribute parent ON (parent.attrelid, parent.attname) = (inhparent, own.attname)
              JOIN pg_attrdef def ON (def.adrelid, def.adnum) = (inhparent, parent.attnum)
              WHERE inhrelid = object));
    ELSE NULL;
    END CASE;

    is_known := creation IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'e') AND part = 0);
    IF is_copy OR NOT is_known THEN
        removal := NULL;
        creation := NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_definition IS
    'Internal: the statements that drop an object and make it again, if it is of a kind that can be';

CREATE OR REPLACE FUNCTION distid_state.migration_hides_operator(catalog oid, object oid, part int, creation text)
RETURNS boolean
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- JOIN USING, IS DISTINCT FROM and the like have no place for an operator's schema. Read back,
    -- they would compare citext as text. Every other use of such an operator prints as OPERATOR(...).
    SELECT count(*) > regexp_count(creation, 'OPERATOR[(]')
    FROM (
        SELECT ev_action::text FROM pg_rewrite
        WHERE (catalog, ev_class, rulename) = ('pg_class'::regclass, object, '_RETURN')
        UNION ALL
        SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT tgqual::text FROM pg_trigger WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT conbin::text FROM pg_constraint WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT prosqlbody::text FROM pg_proc WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT concat(indexprs, indpred) FROM pg_index WHERE (catalog, indexrelid) = ('pg_class'::regclass, object)
        UNION ALL
        SELECT adbin::text FROM pg_attrdef
        WHERE (tableoid, oid) = (catalog, object) OR (catalog, adrelid, adnum) = ('pg_class'::regclass, object, part)
    ) trees (tree), regexp_matches(tree, ':opnos? (?:[(]o )?([0-9 ]*[0-9])', 'g') uses (ids)
    JOIN pg_operator operator ON operator.oid = ANY (string_to_array(ids[1], ' ')::oid[])
    WHERE oprnamespace <> 'pg_catalog'::regnamespace
$$;
COMMENT ON FUNCTION distid_state.migration_hides_operator IS
    'Internal: whether an object uses an operator that its printed definition does not name';
