-- What a migration and a revert do to a key's sequences, and to the defaults that name them.

CREATE OR REPLACE FUNCTION distid_state.key_defaults(key distid_state.survey, shard_id bigint, keep_sequence boolean)
RETURNS TABLE (rel regclass, seq regclass, shard bigint, is_changed boolean)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH named AS MATERIALIZED (
        SELECT rel, min(seq::oid) AS seq FROM unnest(key.sequences) seq, distid_state.sequence_defaults(seq) WHERE att = key.col GROUP BY rel
    )
    -- A partition or child keeps a sequence or a shard of its own.
    SELECT rel, wanted.*, NOT is_done OR calls IS NOT NULL AND (
        (calls = 'snowflake_nextval') <> (wanted.seq IS NOT NULL) OR old.shard_id IS DISTINCT FROM shard)
    FROM unnest(key.columns) LEFT JOIN named own USING (rel), distid_state.generator_call(old_default) old, LATERAL (
        SELECT CASE WHEN keep_sequence THEN coalesce(own.seq, (SELECT seq FROM named WHERE rel = key.tbl), key.sequences[1]) END::regclass,
               coalesce(CASE WHEN rel <> key.tbl THEN old.shard_id END, key_defaults.shard_id, old.shard_id)) wanted (seq, shard)
    WHERE is_key
$$;
COMMENT ON FUNCTION distid_state.key_defaults IS 'Internal: what each table of a key draws from after a migration';

CREATE OR REPLACE FUNCTION distid_state.snowflake_default(seq regclass, shard_id bigint) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- With exact types, no overload that another role has made can take the call.
    SELECT format('%s.%s(%s)', '@extschema@', CASE WHEN seq IS NULL THEN 'snowflake_next' ELSE 'snowflake_nextval' END,
                  concat_ws(', ', quote_literal(seq) || '::pg_catalog.regclass', shard_id || '::bigint'))
$$;
COMMENT ON FUNCTION distid_state.snowflake_default IS 'Internal: a default that draws snowflakes';

CREATE OR REPLACE FUNCTION distid_state.sharers(key distid_state.survey, calling text) RETURNS TABLE (rel regclass, att name, seq regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT rel, att, seq FROM unnest(key.sequences) seq, distid_state.sequence_defaults(seq)
    WHERE CASE WHEN calls = calling AND (rel, att) NOT IN (SELECT rel, att FROM unnest(key.columns) WHERE is_key)
                    AND (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = rel)
               THEN (SELECT bool_and(distid_state.base_type(declared) = 'int8'::regtype) FROM unnest((distid_state.survey_of(rel, att)).columns)) END
$$;
COMMENT ON FUNCTION distid_state.sharers IS
    'Internal: the other bigint keys whose default is one call on a key''s sequence, and which change with it';

CREATE OR REPLACE FUNCTION distid_state.must_remake(seq regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, seq, 'i')) THEN
        RETURN true;
    ELSIF to_regclass('pg_catalog.pg_dist_object') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_object WHERE (classid, objid) = ('pg_class'::regclass, seq));
END
$$;
COMMENT ON FUNCTION distid_state.must_remake IS
    'Internal: whether a sequence must be made again: an identity''s goes with it, and Citus alters none that it has distributed';

CREATE OR REPLACE FUNCTION distid_state.resetting(seq regclass, options text, restarts boolean) RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := distid_state.owner_of(seq);
    old pg_catalog.record;
    new_name pg_catalog.text;
BEGIN
    IF NOT distid_state.must_remake(seq) THEN
        RETURN QUERY SELECT NULL::regrole, concat('ALTER SEQUENCE ', seq, ' ', options, CASE WHEN restarts THEN ' RESTART' END);
        RETURN;
    END IF;
    SELECT relname, relpersistence, attrelid::regclass AS rel, attname AS att, atthasdef, deptype = 'i' AS is_identity INTO old
    FROM pg_class class LEFT JOIN (pg_depend JOIN pg_attribute ON (refclassid, attrelid, attnum) = ('pg_class'::regclass, refobjid, refobjsubid))
        ON (classid, objid) = (class.tableoid, class.oid) WHERE class.oid = seq;
    -- Citus makes a sequence on its workers outside this transaction, where the old one still has the name.
    new_name := CASE WHEN old.is_identity THEN seq::text ELSE distid_state.free_name(seq, '', '_new', '', 1) END;
    RETURN QUERY SELECT NULL::regrole, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', old.rel, old.att) WHERE old.is_identity;
    RETURN QUERY SELECT owner, concat('CREATE ', CASE old.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'SEQUENCE ', new_name, ' ', options);
    -- Citus refuses OWNED BY for its tables, and has this function to the same effect.
    RETURN QUERY SELECT owner, format(
        CASE WHEN old.rel IN (SELECT rel FROM distid_state.citus_tables()) THEN 'SELECT pg_catalog.worker_record_sequence_dependency(%L, %L, %L)'
             ELSE 'ALTER SEQUENCE %s OWNED BY %s.%I' END, new_name, old.rel, old.att)
    WHERE old.rel IS NOT NULL;
    IF old.is_identity IS NOT TRUE THEN
        -- Only the one connection that renames it on a worker can use the new name.
        RETURN QUERY SELECT NULL::regrole, 'SET LOCAL citus.multi_shard_modify_mode = sequential';
        -- Citus makes it when a table that needs the sequence is altered.
        RETURN QUERY SELECT NULL::regrole, format('ALTER TABLE %s ALTER COLUMN %I DROP DEFAULT', old.rel, old.att) WHERE NOT old.atthasdef;
        RETURN QUERY SELECT NULL::regrole, format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', rel, att,
                                                  replace(pg_get_expr(adbin, 0), quote_literal(seq), quote_literal(new_name)))
        FROM distid_state.sequence_defaults(seq) JOIN pg_attribute ON (attrelid, attname) = (rel, att)
        JOIN pg_attrdef ON (adrelid, adnum) = (rel, attnum);
        RETURN QUERY VALUES (NULL::regrole, format('DROP SEQUENCE %s', seq)), (NULL, format('ALTER SEQUENCE %s RENAME TO %I', new_name, old.relname));
    END IF;
    RETURN QUERY SELECT * FROM distid_state.properties('pg_class'::regclass, seq, owner);
END
$$;
COMMENT ON FUNCTION distid_state.resetting IS 'Internal: the actions that give a sequence other options, under its name';

CREATE OR REPLACE FUNCTION distid_state.sequence_setter() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- A dump that names no ordinary role restores anywhere.
    SELECT CASE WHEN pg_has_role(proowner, 'pg_database_owner', 'USAGE') THEN 'pg_database_owner'::regrole ELSE proowner::regrole END
    FROM pg_proc WHERE oid = '@extschema@.snowflake_nextval(regclass)'::regprocedure AND prosecdef
$$;
COMMENT ON FUNCTION distid_state.sequence_setter IS 'Internal: the role by which the portable edition sets kept sequences; NULL in the extension';

CREATE OR REPLACE FUNCTION distid_state.keeping(seq regclass, shard_id bigint)
RETURNS TABLE (actor regrole, statement text, note text)
LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT step.*, format('ACCESS EXCLUSIVE lock on the sequence; no rewrite. Keeps %s for currval and lastval. A plain nextval %s.', seq,
                          CASE WHEN old_increment IN (1, -1) AND distid_state.sequence_setter() IS NULL
                               THEN 'gives a snowflake where distid is preloaded, and fails elsewhere' ELSE 'fails' END)
    FROM pg_sequence, distid_state.is_kept(seq) is_kept, LATERAL (
        SELECT CASE WHEN is_kept THEN 9223372036854775807 - seqincrement + 1 ELSE seqincrement END) old (old_increment), LATERAL (
        SELECT * FROM distid_state.resetting(seq, distid_state.kept_options(old_increment, seqstart, shard_id), restarts => seqmin < 0)
        UNION ALL
        -- A sequence that was never called would give its first number, whatever its options.
        SELECT NULL, format('SELECT pg_catalog.setval(%1$L, last_value) FROM %1$s', seq)
        UNION ALL
        SELECT NULL, format('GRANT SELECT, UPDATE ON SEQUENCE %s TO %s', seq, setter)
        FROM distid_state.sequence_setter() setter WHERE setter IS NOT NULL
    ) step
    WHERE seqrelid = seq AND (NOT is_kept OR seqcache <> shard_id + 2)
$$;
COMMENT ON FUNCTION distid_state.keeping IS 'Internal: the actions that make a sequence a kept one; none if it is';

CREATE OR REPLACE FUNCTION distid_state.sequence_rights_blockers(sequences regclass [], are_kept boolean) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT '42501', format('The change %s %s, which belongs to role %s.', CASE WHEN are_kept THEN 'alters' ELSE 'drops' END, seq, owner),
           format('Run it as a role that is also a member of %s.', owner)
    FROM unnest(sequences) seq, distid_state.owner_of(seq) owner WHERE NOT pg_has_role(owner, 'USAGE')
    UNION ALL
    SELECT '42501', format('Role %s may not create objects in schema %s, so it cannot make %s again.', owner, home, seq),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first, and revoke it afterwards.', home, owner)
    FROM unnest(sequences) seq, LATERAL (SELECT relowner::regrole, relnamespace::regnamespace FROM pg_class WHERE oid = seq) class (owner, home)
    WHERE are_kept AND home::text !~ '^pg_temp' AND NOT has_schema_privilege(owner, home, 'CREATE') AND distid_state.must_remake(seq)
$$;
COMMENT ON FUNCTION distid_state.sequence_rights_blockers IS 'Internal: the rights that are missing to change or drop sequences';

CREATE OR REPLACE FUNCTION distid_state.sharer_surveys(key distid_state.survey, calling text) RETURNS SETOF distid_state.survey
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sharers AS (SELECT * FROM distid_state.sharers(key, calling))
    SELECT distid_state.survey_of(rel, att) FROM sharers own
    WHERE NOT EXISTS (SELECT FROM pg_inherits JOIN sharers ON rel = inhparent WHERE (inhrelid, att) = (own.rel, own.att))
$$;
COMMENT ON FUNCTION distid_state.sharer_surveys IS 'Internal: the surveys of a key''s sharers, one for each hierarchy';
