-- What distid_check() finds in column defaults: a generator that is missing, or that a role may not use.

CREATE OR REPLACE FUNCTION distid_state.default_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH fed AS MATERIALIZED (SELECT *, format('%s.%I', rel, att) AS key FROM distid_state.fed_columns()),
    missing AS (
        SELECT argument, array_agg(key) AS keys,
               bool_and(is_bare AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
                        AND NOT relrowsecurity) AS has_numbers,
               string_agg(format('(SELECT max(%I)::bigint + 1 FROM %s)', att, rel), ', ') AS starts
        FROM fed JOIN pg_attribute ON (attrelid, attname) = (rel, att) JOIN pg_class ON oid = rel
        WHERE kind = 'tag' AND seq IS NULL GROUP BY argument
    )
    SELECT 'error', key, format('It draws from tag %L, which does not exist.', argument),
           'Create it with segment_create, above the numbers in use. If another database has this tag too, give each its own series.'
           || CASE WHEN has_numbers AND cardinality(keys) <= 20
                   THEN format(' Run: SELECT %s.segment_create(%L, start => greatest(1, %s));', '@extschema@', argument, starts)
                   ELSE '' END
    FROM missing, unnest(keys) key
    UNION ALL
    SELECT 'error', key, 'Its default names a sequence that does not exist.', 'Give the default the sequence''s present name.'
    FROM fed WHERE kind = 'sequence' AND seq IS NULL
    UNION ALL
    SELECT 'error', key, problem, remedy
    FROM (SELECT argument, array_agg(key) AS keys FROM fed
          WHERE kind = 'snowflake' AND argument IS NOT NULL GROUP BY argument) shards,
         distid_state.snowflake_problem(CASE WHEN length(argument) < 19 THEN argument::bigint END), unnest(keys) key
    WHERE code <> '25006' AND problem NOT IN (SELECT problem FROM distid_state.snowflake_findings())
$$;
COMMENT ON FUNCTION distid_state.default_findings IS
    'Internal: the defaults that name a missing tag or sequence, or another''s worker ID';

CREATE OR REPLACE FUNCTION distid_state.right_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH drawers AS MATERIALIZED (
        SELECT format('%s.%I', rel, att) AS key, def.oid AS def, pg_get_expr(adbin, 0) AS source, kind, seq, argument, role,
               CASE role WHEN 'public' THEN 'PUBLIC' ELSE quote_ident(role) END AS grantee
        FROM (
            SELECT rel, att, kind, seq, argument FROM distid_state.fed_columns()
            UNION ALL
            SELECT adrelid, attname, 'counter', refobjid, NULL
            FROM pg_attrdef def JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attinhcount = 0
            JOIN pg_depend ON (classid, objid, refclassid, refobjsubid) = (def.tableoid, def.oid, 'pg_class'::regclass, 0)
            WHERE CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) ~ '(^|[.])counter_next(_text)?[(]' END
              AND EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (refobjid, 'settings'))
        ) fed JOIN pg_class class ON class.oid = rel
        JOIN pg_attribute ON (attrelid, attname) = (rel, att) JOIN pg_attrdef def ON (adrelid, adnum) = (rel, attnum),
        LATERAL (
            SELECT DISTINCT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS role
            FROM (
                SELECT * FROM aclexplode(coalesce(nullif(relacl, '{}'), acldefault('r', relowner)))
                UNION ALL
                -- A right to any column lets a role insert rows that take the default.
                SELECT entry.* FROM pg_attribute, aclexplode(nullif(attacl, '{}')) entry WHERE attrelid = rel AND NOT attisdropped
            ) entries
            WHERE privilege_type = 'INSERT') inserters
    ),
    lacks (key, role, what, statement) AS (
        SELECT key, role, format('draw from tag %L', argument), format('SELECT %s.segment_grant(%L, %L)', '@extschema@', argument, role)
        FROM drawers WHERE CASE WHEN kind = 'tag' AND strpos(source, 'segment_next(') > 0
            THEN NOT has_sequence_privilege(role, seq, 'SELECT') AND 'public' <> ALL (distid_state.tag_roles(seq)) END
        UNION ALL
        SELECT key, role, format('use sequence %s', seq), format('GRANT USAGE ON SEQUENCE %s TO %s', seq, grantee)
        FROM drawers WHERE CASE WHEN kind = 'sequence' AND source ~ '[[:<:]]nextval[(]' THEN NOT has_sequence_privilege(role, seq, 'USAGE, UPDATE') END
        UNION ALL
        SELECT key, role, format('draw from counter %s', seq), format('GRANT SELECT, INSERT, UPDATE ON %s TO %s', seq, grantee)
        FROM drawers WHERE kind = 'counter' AND NOT (
            has_any_column_privilege(role, seq, 'SELECT') AND has_any_column_privilege(role, seq, 'INSERT')
            AND has_any_column_privilege(role, seq, 'UPDATE'))
        UNION ALL
        SELECT key, role, format('call %s', func), format('GRANT EXECUTE ON FUNCTION %s TO %s', func, grantee)
        FROM drawers, LATERAL (
            SELECT refobjid::regprocedure FROM pg_depend
            WHERE (classid, objid, refclassid) = ('pg_attrdef'::regclass, def, 'pg_proc'::regclass) OFFSET 0) called (func)
        WHERE NOT has_function_privilege(role, func, 'EXECUTE')
    )
    SELECT 'warning', key, format('Role %I may insert, but may not %s.', role, what),
           format('Allow it, unless that role supplies its own values. Run: %s;', statement)
    FROM lacks
$$;
COMMENT ON FUNCTION distid_state.right_findings IS 'Internal: the roles that may insert, but may not use a column''s generator';

CREATE OR REPLACE FUNCTION distid_state.public_id_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefixes pg_catalog.text[] := ARRAY(
        SELECT DISTINCT named[1] FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
            regexp_matches(CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) END, '[[:<:]]public_id[(]''([a-z_]+)''::text', 'g') named);
BEGIN
    severity := 'error';
    -- A standby cannot read an unlogged table. A transaction that has written to first_key logs the keys at its commit.
    IF (SELECT relpersistence = 'p' FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass) THEN
        prefixes := prefixes || ARRAY(SELECT min(prefix)::text FROM distid_state.public_id_keys HAVING count(prefix) > 0);
    ELSIF NOT pg_is_in_recovery() AND pg_relation_size('distid_state.public_id_keys') > 0 AND NOT EXISTS (
        SELECT FROM pg_locks WHERE (pid, relation, mode) = (pg_backend_pid(), 'distid_state.first_key'::regclass, 'RowExclusiveLock')
    ) THEN
        RETURN QUERY SELECT severity, 'distid_state.public_id_keys',
            'The keys of public IDs are in an unlogged table, which a crash would empty.',
            'As the database''s owner, make it a logged one. Run: SELECT distid_state.will_log_keys();'
        FROM distid_state.public_id_keys HAVING count(prefix) > 0;
    END IF;
    FOREACH subject IN ARRAY prefixes LOOP
        BEGIN
            PERFORM @extschema@.public_id(subject, 0::bigint);
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN NULL;
        WHEN undefined_object OR object_not_in_prerequisite_state THEN
            GET STACKED DIAGNOSTICS remedy = PG_EXCEPTION_HINT;
            SELECT format('prefix %L', subject), format('It gives no public ID: %s.', SQLERRM) INTO subject, problem;
            RETURN NEXT;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.public_id_findings IS 'Internal: keys that a crash would lose, and why public_id would fail';
