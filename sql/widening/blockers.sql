-- What cannot be widened online, and what the application and its operators must expect.

CREATE OR REPLACE FUNCTION distid_state.widening_published(tbl regclass, col name) RETURNS
    TABLE (publication name, rel regclass, att name, shadow name, sends_updates boolean, sends_shadow boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT pub.pubname, rel, att, shadow, pubupdate, prattrs IS NULL
    FROM pg_publication pub CROSS JOIN pg_get_publication_tables(pubname::text) published
    JOIN distid_state.widening_columns(tbl, col) ON rel = relid
    LEFT JOIN pg_publication_rel ON (prpubid, prrelid) = (pub.oid, rel)
$$;
COMMENT ON FUNCTION distid_state.widening_published IS
    'Internal: the columns to widen whose tables are in a publication';

CREATE OR REPLACE FUNCTION distid_state.widening_online_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online => true)),
    offline (advice) AS (SELECT 'Or use snowflake_migrate, which locks the tables while it rewrites them.')
    SELECT '0A000', format('Generated column %s.%I uses a column to widen, and only a rewrite can add it again.',
                           rel, attname),
           format('Fill it by a trigger instead, after ALTER TABLE %s ALTER COLUMN %I DROP EXPRESSION. %s',
                  rel, attname, advice)
    FROM offline, dependants JOIN pg_attribute ON (attrelid, attnum) = (object, part)
    WHERE kind = 'table column' AND attgenerated = 's' AND attinhcount = 0
    UNION
    SELECT '0A000', format('PostgreSQL cannot build exclusion constraint %s of %s concurrently.',
                           indexrelid::regclass, rel),
           format('Drop it first, and add it again afterwards. %s', advice)
    FROM offline, dependants JOIN pg_index ON indexrelid = object WHERE kind = 'index' AND indisexclusion
    UNION
    SELECT '0A000', format('Index %s calls %s, which is made again.', objid::regclass, label),
           format('Drop the index first, and create it again afterwards. %s', advice)
    FROM offline, dependants JOIN pg_depend ON (refclassid, refobjid) = (catalog, object)
    JOIN pg_index ON (classid, objid) = ('pg_class'::regclass, indexrelid)
    JOIN pg_class class ON class.oid = indrelid WHERE kind = 'function' AND relkind = 'r'
    UNION
    SELECT '55000', format('Index %s is invalid.', indexrelid::regclass),
           'Drop it or rebuild it first, with CONCURRENTLY.'
    FROM dependants JOIN pg_index ON indexrelid = object JOIN pg_class class ON class.oid = rel
    WHERE kind = 'index' AND relkind = 'r' AND NOT indisvalid
    UNION
    SELECT '42501', format('Row security hides rows of %s, which must all be filled or checked.', id::regclass),
           format('Until the last step, give role %I BYPASSRLS or run ALTER TABLE %s NO FORCE ROW LEVEL '
                  'SECURITY. %s', rolname, id::regclass, advice)
    FROM offline, (
          SELECT rel::oid FROM columns
          UNION
          SELECT unnest(ARRAY[conrelid, confrelid]) FROM dependants
          JOIN pg_constraint con ON (con.tableoid, con.oid, contype) = (catalog, object, 'f')) checked (id)
    JOIN pg_class class ON class.oid = id JOIN pg_roles role ON role.oid = relowner
    WHERE relrowsecurity AND relforcerowsecurity AND NOT rolbypassrls AND NOT rolsuper
    UNION
    SELECT '42501', format('Role %s may not create objects in schema %s.', needed, relnamespace::regnamespace),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first.', relnamespace::regnamespace, needed)
    FROM columns JOIN pg_class class ON class.oid = rel,
         unnest(ARRAY[relowner::regrole, quote_ident(current_user)::regrole]) needed
    WHERE NOT has_schema_privilege(needed, relnamespace, 'CREATE') AND current_setting('is_superuser') = 'off'
    UNION
    SELECT '42501', format('Role %s has no %s privilege on %s, which the fill needs.', relowner::regrole, needed, rel),
           format('Run GRANT %s ON %s TO %s first, and revoke it afterwards.', needed, rel, relowner::regrole)
    FROM columns JOIN pg_class class ON class.oid = rel, unnest(ARRAY['SELECT', 'UPDATE']) needed
    WHERE has_rows AND NOT has_table_privilege(relowner, rel, needed)
    UNION
    -- CREATE INDEX reads its constants as the caller, and CONCURRENTLY cannot be run as another role.
    SELECT '42501', format('Index %s uses type %s, whose checks would run with your rights.',
                           original, type.oid::regtype),
           format('Log in as role %s. %s', relowner::regrole, advice)
    FROM offline, distid_state.widening_indexes(tbl, col) JOIN pg_class class ON class.oid = rel
    JOIN pg_depend ON (classid, objid, refclassid) = (class.tableoid, original, 'pg_type'::regclass)
    JOIN pg_type type ON type.oid = refobjid LEFT JOIN pg_type element ON element.oid = type.typelem
    WHERE is_valid IS NOT TRUE AND NOT distid_state.migration_is_trusted(relowner)
      AND (type.typtype IN ('c', 'r', 'm') OR element.typtype IN ('c', 'r', 'm', 'd'))
    UNION
    SELECT '55000', format('With array_nulls off, a NULL in an array of index %s would become a string.', original),
           'Run SET array_nulls = on first.'
    FROM distid_state.widening_indexes(tbl, col)
    WHERE is_valid IS NOT TRUE AND NOT current_setting('array_nulls')::boolean AND creation ~ '[{,]NULL[,}]'
    UNION
    SELECT '42701', format('Table %s has a column %I already.', rel, shadow), 'Rename or drop it first.'
    FROM columns JOIN pg_attribute ON (attrelid, attname) = (rel, shadow) WHERE shadow_num IS NULL
    UNION
    SELECT '55006', format('Table %s has shadow column %I, of another widening.', rel, attname),
           'Finish or cancel that one first: a table takes part in one at a time.'
    FROM columns JOIN pg_attribute ON attrelid = rel
    WHERE starts_with(attname, 'distid_new_') AND col_description(rel, attnum) = distid_state.widening_mark()
      AND (rel, attname) NOT IN (SELECT rel, shadow FROM columns)
    UNION
    SELECT '55000',
           format('Table %s is in publication %I, and has no key by which a subscriber finds a filled row.',
                  member, publication),
           'Give it a primary key or a replica identity index first, on the subscribers too.'
    FROM distid_state.widening_published(tbl, col), distid_state.migration_family(rel) member
    JOIN pg_class class ON class.oid = member
    WHERE sends_updates AND relkind = 'r' AND (member = rel OR relispartition) AND NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = member AND indimmediate
          AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END)
$$;
COMMENT ON FUNCTION distid_state.widening_online_blockers IS
    'Internal: what stops an online widening, but would not stop a rewrite';

CREATE OR REPLACE FUNCTION distid_state.widening_position_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A widening adds and moves columns. These functions would then fail, or mix values up.
    WITH tables AS (
        SELECT rel, reltype, relname, EXISTS (
                   SELECT FROM pg_attribute WHERE attrelid = rel AND attnum > num AND NOT attisdropped
                     AND attname <> ALL (atts || shadows)) AS is_reordered
        FROM (SELECT rel, min(num) AS num, array_agg(att) AS atts, array_agg(shadow) AS shadows
              FROM distid_state.widening_columns(tbl, col) GROUP BY rel) widened
        JOIN pg_class class ON class.oid = rel
    ),
    inserters AS MATERIALIZED (
        SELECT oid, prosrc FROM pg_proc
        WHERE pronamespace::regnamespace::text NOT IN ('pg_catalog', 'distid_state') AND prosrc ~* 'insert'
    ),
    findings (function, what, rel) AS (
        SELECT tgfoid, 'inserts a whole row of', rel
        FROM tables JOIN pg_trigger ON tgrelid = rel JOIN inserters ON inserters.oid = tgfoid
        WHERE tgparentid = 0 AND tgenabled <> 'D'
          AND prosrc ~* E'insert\\s+into[^;]*(select|values\\s*[(]|,)\\s*[(]?(new|old)[)]?[.][*]'
        UNION
        SELECT inserters.oid, 'inserts into', rel
        FROM inserters, regexp_matches(
            prosrc,
            E'insert\\s+into\\s+(?:\\S+[.])?(?:"([^"]+)"|(\\w+))\\s+(?:values|select|table)\\M', 'gi') target
        JOIN tables ON relname = coalesce(target[1], lower(target[2]))
        WHERE is_reordered
        UNION
        SELECT oid, 'returns rows of', rel FROM tables JOIN pg_proc ON prorettype = reltype
        WHERE prosqlbody IS NOT NULL
    )
    SELECT '42601', format('Function %s %s %s by position, and a widening adds and moves columns.',
                           function::regprocedure, what, rel),
           'Make it name the columns first, or drop it until the last step.'
    FROM findings
$$;
COMMENT ON FUNCTION distid_state.widening_position_blockers IS
    'Internal: the functions that plainly rely on the order of a widened table''s columns';

CREATE OR REPLACE FUNCTION distid_state.widening_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM distid_state.migration_key_blockers(tbl, col) ORDER BY 2;
    IF FOUND OR NOT distid_state.widening_is_needed(tbl, col) AND distid_state.widening_saved(tbl, col) IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM distid_state.citus_blockers(tbl, col, 'widen');
    RETURN QUERY SELECT * FROM distid_state.migration_rights_blockers(tbl, col, online => true) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_widening_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_dependant_blockers(tbl, col, online => true) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.widening_online_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.widening_position_blockers(tbl, col) ORDER BY 2;
END
$$;
COMMENT ON FUNCTION distid_state.widening_blockers IS
    'Internal: everything that stops an online widening';

CREATE OR REPLACE FUNCTION distid_state.widening_refuse(
    tbl regclass, col name, code text, problems text, remedies text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF code IS NOT NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = format('cannot widen %s.%I', tbl, col),
            DETAIL = problems, HINT = remedies;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.widening_refuse IS
    'Internal: raises the error that stops a step of a widening, if there is a code';

CREATE OR REPLACE FUNCTION distid_state.widening_check(tbl regclass, col name) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.migration_check_arguments(tbl, col);
    SELECT distid_state.migration_check_isolation('each step of a widening');
    SELECT distid_state.widening_refuse(
        tbl, col, (array_agg(code))[1], string_agg(problem, E'\n'), string_agg(remedy, E'\n'))
    FROM distid_state.widening_blockers(tbl, col)
$$;
COMMENT ON FUNCTION distid_state.widening_check IS
    'Internal: raises an error if anything stops a widening, which may have come since its plan';

CREATE OR REPLACE FUNCTION distid_state.widening_out_of_order(tbl regclass, col name, problem text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_refuse(
        tbl, col, '55000', problem, 'Ask key_widening_plan again, and run its statements in order.')
$$;
COMMENT ON FUNCTION distid_state.widening_out_of_order IS
    'Internal: raises the error for a step that comes before an earlier one is done';
