-- Reading an object out of the catalogs as the statements that drop it and make it again.
-- An object is named as in pg_depend: a catalog, an OID, and a column's number or 0.
--
-- How PostgreSQL prints a definition depends on the session. Under DateStyle SQL, for one, a time in
-- India reads back as one in Israel. So whatever reads definitions fixes the settings for printing, and
-- make_again fixes those for reading. No row may be computed under the settings for printing: a user's
-- expression may print a value too.

CREATE OR REPLACE FUNCTION distid_state.object_name(catalog oid, object oid, part int) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN type = 'domain constraint' THEN 'CONSTRAINT ' || regexp_replace(identity, ' on ', ' on DOMAIN ')
        ELSE upper(regexp_replace(type, '^.* (?=column$|constraint$)| object$', '')) || ' ' || identity END
    FROM pg_identify_object(catalog, object, part)
$$;
COMMENT ON FUNCTION distid_state.object_name IS 'Internal: an object''s kind and name, as DROP and COMMENT ON take them';

CREATE OR REPLACE FUNCTION distid_state.object_label(catalog oid, object oid, part int) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- People know a view by its own name, not by that of its rule.
    RETURN coalesce(
        (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
         WHERE (tableoid, oid, rulename) = (catalog, object, '_RETURN')),
        pg_describe_object(catalog, object, part));
END
$$;
COMMENT ON FUNCTION distid_state.object_label IS 'Internal: an object''s kind and name, for a message';

CREATE OR REPLACE FUNCTION distid_state.storage_of(rel oid, OUT preamble text, OUT method text, OUT options text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT 'SET LOCAL default_tablespace = ' || quote_ident(spcname) || '; ', ' USING ' || quote_ident(amname), (
        SELECT ' WITH (' || string_agg(format('%s%I=%L', prefix, option_name, option_value), ', ') || ')'
        FROM (VALUES ('', class.oid), ('toast.', class.reltoastrelid)) parts (prefix, id),
             pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = id)))
    INTO preamble, method, options
    FROM pg_class class LEFT JOIN pg_tablespace space ON space.oid = reltablespace LEFT JOIN pg_am am ON am.oid = relam
    WHERE class.oid = rel;
END
$$;
COMMENT ON FUNCTION distid_state.storage_of IS
    'Internal: what goes before a CREATE for a relation''s tablespace, and its USING and WITH clauses';

CREATE OR REPLACE FUNCTION distid_state.part_creation(catalog oid, object oid, target text, new_name name DEFAULT NULL)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog
    WHEN 'pg_class'::regclass THEN RETURN (
        SELECT concat(preamble, format(head, coalesce(new_name, relname), target),
                      substr(pg_get_indexdef(object), length(format(
                          head, relname, concat(CASE relkind WHEN 'I' THEN 'ONLY ' END, indrelid::regclass))) + 1))
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid, distid_state.storage_of(object),
             concat('CREATE ', CASE WHEN indisunique THEN 'UNIQUE ' END, 'INDEX %I ON %s') head
        WHERE indexrelid = object);
    WHEN 'pg_constraint'::regclass THEN RETURN (
        SELECT format('%sALTER TABLE %s ADD CONSTRAINT %I %s',
                      CASE WHEN contype IN ('p', 'u', 'x') THEN preamble END, target, coalesce(new_name, conname),
                      CASE WHEN contype IN ('p', 'u')
                           THEN concat(left(definition, length(definition) - length(deferral)), options, deferral)
                           ELSE definition END)
        FROM pg_constraint con, pg_get_constraintdef(object) definition, distid_state.storage_of(conindid),
             concat(CASE WHEN condeferrable THEN ' DEFERRABLE' END, CASE WHEN condeferred THEN ' INITIALLY DEFERRED' END) deferral
        WHERE con.oid = object);
    ELSE RETURN (
        SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', target, attname, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE oid = object);
    END CASE;
END
$$;
COMMENT ON FUNCTION distid_state.part_creation IS 'Internal: the statement that gives a table an index, a constraint or a default';

CREATE OR REPLACE FUNCTION distid_state.definition(
    catalog oid, object oid, part int,
    OUT rel regclass, OUT owner regrole, OUT removal text, OUT creation text, OUT is_known boolean,
    OUT is_inherited boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind pg_catalog.text := (pg_identify_object(catalog, object, part)).type;
    full_name pg_catalog.text := distid_state.object_name(catalog, object, part);
BEGIN
    removal := 'DROP ' || full_name;
    is_inherited := false;
    CASE kind
    WHEN 'view', 'materialized view' THEN
        SELECT oid, concat(preamble, 'CREATE ', full_name, method, options, ' AS', rtrim(pg_get_viewdef(object), ';'),
                           CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)
        INTO rel, creation FROM pg_class, distid_state.storage_of(object) WHERE oid = object AND relpersistence <> 't';
    WHEN 'index' THEN
        SELECT indrelid, CASE WHEN NOT relispartition THEN removal END,
               distid_state.part_creation(catalog, object, indrelid::regclass::text),
               EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'i'))
        INTO rel, removal, creation, is_inherited
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid WHERE indexrelid = object;
    WHEN 'table constraint' THEN
        SELECT conrelid, CASE WHEN conislocal AND conparentid = 0
                              THEN format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) END,
               distid_state.part_creation(catalog, object, conrelid::regclass::text), contype IN ('c', 'n') AND NOT conislocal
        INTO rel, removal, creation, is_inherited FROM pg_constraint WHERE oid = object;
    WHEN 'default value' THEN
        SELECT adrelid, format('ALTER TABLE ONLY %s ALTER COLUMN %I DROP DEFAULT', adrelid::regclass, attname),
               distid_state.part_creation(catalog, object, adrelid::regclass::text)
        INTO rel, removal, creation
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE oid = object;
    WHEN 'table column' THEN
        SELECT object, (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (object, part))
        INTO rel, creation;
    WHEN 'trigger' THEN
        SELECT tgrelid, pg_get_triggerdef(oid), tgparentid <> 0 INTO rel, creation, is_inherited
        FROM pg_trigger WHERE oid = object;
    WHEN 'rule' THEN
        SELECT ev_class, rtrim(pg_get_ruledef(oid), ';') INTO rel, creation FROM pg_rewrite WHERE oid = object;
    WHEN 'policy' THEN
        SELECT polrelid, concat(
            'CREATE ', full_name, CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END, ' FOR ',
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                        WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            ' TO ', (SELECT string_agg(distid_state.role_name(id), ', ') FROM unnest(polroles) id),
            ' USING (' || pg_get_expr(polqual, polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
        INTO rel, creation FROM pg_policy WHERE oid = object;
    WHEN 'statistics object' THEN
        SELECT stxrelid, pg_get_statisticsobjdef(oid) INTO rel, creation FROM pg_statistic_ext WHERE oid = object;
    WHEN 'function', 'procedure' THEN
        SELECT proowner, pg_get_functiondef(oid) INTO owner, creation FROM pg_proc WHERE oid = object;
    WHEN 'publication relation' THEN
        SELECT prrelid, pubowner, format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, prrelid::regclass),
               distid_state.publishing(object, prrelid)
        INTO rel, owner, removal, creation
        FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid WHERE member.oid = object;
    WHEN 'composite type column' THEN
        -- The type stays, with all that uses it. Only this attribute lets go for a moment.
        SELECT relowner, retype || 'text', retype || format_type(atttypid, atttypmod) INTO owner, removal, creation
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid,
             format('ALTER TYPE %s ALTER ATTRIBUTE %I TYPE ', reltype::regtype, attname) retype
        WHERE (attrelid, attnum) = (object, part);
    WHEN 'type' THEN
        SELECT typowner, concat(format('CREATE DOMAIN %s AS %s', oid::regtype, format_type(typbasetype, typtypmod)),
                                ' COLLATE ' || nullif(typcollation, 0)::regcollation,
                                ' DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN ' NOT NULL' END)
        INTO owner, creation FROM pg_type WHERE oid = object AND typtype = 'd';
    WHEN 'domain constraint' THEN
        SELECT typowner, format('ALTER DOMAIN %s DROP CONSTRAINT %I', contypid::regtype, conname),
               format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', contypid::regtype, conname, pg_get_constraintdef(object)),
               contype = 'n'
        INTO owner, removal, creation, is_inherited
        FROM pg_constraint con JOIN pg_type type ON type.oid = contypid WHERE con.oid = object;
    WHEN 'cast' THEN
        SELECT (SELECT typowner FROM pg_type WHERE oid IN (castsource, casttarget) ORDER BY typrelid = 0, oid DESC LIMIT 1),
               concat('CREATE ', full_name, ' WITH ', coalesce('FUNCTION ' || nullif(castfunc, 0)::regprocedure, 'INOUT'),
                      CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END)
        INTO owner, creation FROM pg_cast WHERE oid = object;
    ELSE NULL;
    END CASE;
    owner := coalesce(owner, distid_state.owner_of(rel));
    is_known := creation IS NOT NULL AND kind <> 'table column' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid) = (catalog, object) AND deptype IN ('e', 'x'));
END
$$;
COMMENT ON FUNCTION distid_state.definition IS
    'Internal: the statements that drop an object and make it again, if it is of a kind that can be';

CREATE OR REPLACE FUNCTION distid_state.publishing(membership oid, target regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(format('ALTER PUBLICATION %I ADD TABLE ONLY %s', pubname, target),
                  (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                   FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)),
                  ' WHERE (' || pg_get_expr(prqual, prrelid) || ')')
    FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid WHERE member.oid = membership
$$;
COMMENT ON FUNCTION distid_state.publishing IS 'Internal: the statement that publishes a table as another is published';
