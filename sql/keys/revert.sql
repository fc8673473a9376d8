-- The way back from snowflakes to an ordinary sequence. All of it has the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.revert_blockers(key distid_state.survey) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM unnest(key.columns)),
    given AS (SELECT * FROM reached WHERE rel = key.tbl AND is_key)
    SELECT '55000', format('Column %s does not take snowflakes: its default is %s.', label,
                           coalesce(old_default, 'not set')),
           'Name a column whose default calls snowflake_next().'
    FROM given WHERE NOT EXISTS (SELECT FROM reached WHERE is_key AND is_done) AND key.sequences = '{}'
    UNION ALL
    SELECT '42804', format('Column %s is of type %s, not an integer.', label, declared),
           'Give it a new default by hand.'
    FROM given WHERE NOT is_narrow AND distid_state.base_type(declared) <> 'int8'::regtype
    UNION ALL
    SELECT '42809', format('Column %s is inherited from %s.', given.label, parent.rel),
           format('Revert %s, which covers its partitions and children.', parent.rel)
    FROM given JOIN pg_inherits ON inhrelid = given.rel JOIN reached parent ON parent.rel = inhparent
    WHERE parent.att = key.col AND parent.is_done
    UNION ALL
    SELECT '42501', format('Table %s belongs to role %s.', rel, relowner::regrole),
           format('Run it as a role that is also a member of %s.', relowner::regrole)
    FROM reached JOIN pg_class ON oid = rel WHERE is_key AND NOT pg_has_role(relowner, 'USAGE')
    UNION ALL
    SELECT blocker.* FROM reached, distid_state.schema_blockers(rel, current_user) blocker WHERE is_key
    UNION ALL
    SELECT * FROM distid_state.citus_blockers(key, 'revert')
$$;
COMMENT ON FUNCTION distid_state.revert_blockers IS 'Internal: why a key cannot go back to a sequence';

CREATE OR REPLACE FUNCTION distid_state.revert_callers(keys distid_state.survey [], kept regclass []) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT DISTINCT '2BP01', format('Sequence %s will count again, but %s calls snowflake_nextval on it.', seq, who),
           format('Make %s call nextval first, in the same transaction.', who)
    FROM unnest(kept) seq, distid_state.sequence_users(seq, (keys[1]).tbl, (keys[1]).col), distid_state.object_label(catalog, object, part) who
    WHERE is_sure AND object NOT IN (
              SELECT oid FROM unnest(keys) one, unnest(one.columns) JOIN pg_attrdef ON (adrelid, adnum) = (rel, num) WHERE is_key)
      AND (catalog = 'pg_proc'::regclass AND distid_state.function_source(object) ~* (
          SELECT 'snowflake_nextval[^;)]*' || distid_state.name_pattern(relname) FROM pg_class WHERE oid = seq) OR EXISTS (
          SELECT FROM pg_depend JOIN pg_proc proc ON (proc.tableoid, proc.oid) = (refclassid, refobjid)
          WHERE (classid, objid, proname) = (catalog, object, 'snowflake_nextval')))
$$;
COMMENT ON FUNCTION distid_state.revert_callers IS 'Internal: what a revert would not change, but would leave failing';

CREATE OR REPLACE FUNCTION distid_state.revert_start(tbl regclass, col name) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key pg_catalog.record := distid_state.highest_key(tbl, col);
    highest bigint := greatest(key.highest, 0);
    present bigint;
BEGIN
    PERFORM distid_state.refuse(format('cannot revert %s.%I to a sequence', tbl, col),
                                ARRAY[(key.code, key.problem, key.remedy)::distid_state.finding])
    WHERE key.code IS NOT NULL;
    IF highest = 9223372036854775807 THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = format('no number is left above the keys of %s', tbl),
            DETAIL = format('Column %I holds %s, the largest bigint.', col, highest),
            HINT = 'Give that row another key first.';
    END IF;
    -- A table that holds snowflakes may have held later ones, which must not come again. One that
    -- holds none goes on with small keys: that is what a way back is for.
    BEGIN
        present := nullif(@extschema@.snowflake_at(clock_timestamp()), 9223372036854775807);
        IF @extschema@.snowflake_time(highest) > @extschema@.snowflake_time(@extschema@.snowflake_at('-infinity'::timestamptz)) + interval '1 day'
           AND highest > 2147483647 THEN
            RETURN greatest(highest + 1, present);
        END IF;
    EXCEPTION WHEN invalid_parameter_value OR object_not_in_prerequisite_state THEN
        NULL;  -- A broken layout must not bar the way out.
    END;
    RETURN highest + 1;
END
$$;
COMMENT ON FUNCTION distid_state.revert_start IS 'Internal: the first number of a reverted key''s sequence';

CREATE OR REPLACE FUNCTION distid_state.revert_inserters(tbl regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- nextval is checked against the role that inserts, also where it writes through a view or a rule.
    WITH RECURSIVE doors (rel) AS (
        SELECT distid_state.family(tbl)::oid
        UNION
        SELECT ev_class FROM doors
        JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_class'::regclass, rel, 'pg_rewrite'::regclass)
        JOIN pg_rewrite rule ON rule.oid = objid
    ),
    lists (acl) AS (
        SELECT coalesce(relacl, acldefault('r', relowner)) FROM doors JOIN pg_class ON oid = rel
        WHERE relkind <> 'm' AND (relkind <> 'v' OR pg_relation_is_updatable(rel, true) & 8 <> 0)
        UNION ALL
        SELECT attacl FROM doors JOIN pg_attribute ON attrelid = rel WHERE NOT attisdropped
    )
    SELECT DISTINCT distid_state.role_name(grantee)
    FROM lists, aclexplode(nullif(acl, '{}')) WHERE privilege_type = 'INSERT'
$$;
COMMENT ON FUNCTION distid_state.revert_inserters IS 'Internal: the roles that may insert into a table, as GRANT spells them';

CREATE OR REPLACE FUNCTION distid_state.revert_sequences(key distid_state.survey, start bigint) RETURNS text []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH defaults AS (
        SELECT rel, att, seq FROM distid_state.key_defaults(key, NULL, true) JOIN unnest(key.columns) USING (rel) WHERE is_key AND is_done
        UNION ALL
        SELECT * FROM distid_state.sharers(key, 'snowflake_nextval')
    ),
    -- An application may use the numbers of a whole step below the one that it draws. The series stays the old one.
    sequences AS (
        SELECT seq, step, lowest + mod(mod(seqstart - lowest, step) + step, step) AS first
        FROM unnest(key.sequences) seq JOIN pg_sequence ON seqrelid = seq, LATERAL (
            SELECT CASE WHEN distid_state.is_kept(seq) THEN 9223372036854775807 - seqincrement + 1 ELSE abs(seqincrement) END) old (step),
            -- It may have given numbers that no row holds. A draw or a setval has since replaced its position, but the old keys cover them.
            LATERAL (SELECT greatest(seqstart, step - 1 + greatest(start::numeric, distid_state.highest_old_key() + 1::numeric))) room (lowest)
    ),
    steps (phase, seq, place, statement) AS (
        SELECT 1, seq, ordinality, distid_state.action_text(actor, statement)
        FROM sequences, distid_state.resetting(
            seq, format('AS bigint INCREMENT %s NO MINVALUE NO MAXVALUE START %s CACHE 1 NO CYCLE', step, first), restarts => true) WITH ORDINALITY
        UNION
        SELECT 2, seq, 0, format('REVOKE SELECT, UPDATE ON SEQUENCE %s FROM %s', seq, setter)
        FROM sequences, distid_state.sequence_setter() setter WHERE setter <> distid_state.owner_of(seq)
        UNION
        SELECT 2, seq, 1, format('GRANT USAGE ON SEQUENCE %s TO %s', seq, grantee) FROM defaults, distid_state.revert_inserters(rel) grantee
        UNION
        SELECT 2, seq, 2, format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT pg_catalog.nextval(%L)', rel, att, seq) FROM defaults
    )
    SELECT ARRAY(SELECT statement FROM steps ORDER BY phase, seq, place, statement)
$$;
COMMENT ON FUNCTION distid_state.revert_sequences IS 'Internal: the statements that make a key''s kept sequences count again';

CREATE OR REPLACE FUNCTION distid_state.revert_prepare(tbl regclass, col name) RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    is_locked boolean;
    key distid_state.survey;
    keys distid_state.survey[];
    kept pg_catalog.regclass[];
    caller pg_catalog.oid;
    start bigint;
    seq pg_catalog.text;
BEGIN
    -- Judge before the lock, so as not to queue in vain, and again under it.
    FOREACH is_locked IN ARRAY ARRAY[false, true] LOOP
        key := distid_state.survey_of(tbl, col);
        col := key.col;
        kept := ARRAY(SELECT own FROM unnest(key.sequences) own WHERE distid_state.is_kept(own));
        IF NOT EXISTS (SELECT FROM unnest(key.columns) WHERE is_key AND is_done) AND key.sequences <> '{}' AND kept = '{}' THEN
            RAISE NOTICE '% already has a sequence', format('%s.%I', tbl, col);
            RETURN '{}';
        END IF;
        keys := key || ARRAY(SELECT distid_state.sharer_surveys(key, 'snowflake_nextval'));
        PERFORM distid_state.refuse(format('cannot revert %s.%I to a sequence', tbl, col),
                                    ARRAY(SELECT distid_state.revert_blockers(one) FROM unnest(keys) one)
                                    || ARRAY(SELECT distid_state.sequence_rights_blockers(key.sequences, true))
                                    || ARRAY(SELECT distid_state.revert_callers(keys, kept)));
        IF NOT is_locked THEN
            PERFORM distid_state.require_read_committed('snowflake_revert');
            PERFORM distid_state.take_locks(ARRAY(SELECT distid_state.family(one.tbl) FROM unnest(keys) one) || key.sequences);
        END IF;
    END LOOP;

    FOR caller IN
        SELECT trigger FROM distid_state.insert_triggers()
        WHERE rel IN (SELECT distid_state.family(tbl)) AND source ~* 'snowflake_next'
    LOOP
        RAISE WARNING USING
            MESSAGE = format('%s still calls snowflake_next', pg_describe_object('pg_trigger'::regclass, caller, 0)),
            HINT = format('If it sets %I, make it leave the column to its default.', col);
    END LOOP;

    start := max(distid_state.revert_start(one.tbl, one.col)) FROM unnest(keys) one;
    IF key.sequences <> '{}' THEN
        RETURN distid_state.revert_sequences(key, start);
    END IF;
    seq := distid_state.free_name(tbl, '_' || col, '_seq', '', 1);
    RETURN ARRAY[
        format('CREATE SEQUENCE %s START %s', seq, start),
        format('ALTER SEQUENCE %s OWNER TO %s', seq, distid_state.owner_of(tbl)),
        format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, tbl, col)
    ] || ARRAY(
        SELECT format('GRANT USAGE ON SEQUENCE %s TO %s', seq, grantee) FROM distid_state.revert_inserters(tbl) grantee
    ) || ARRAY(
        SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT pg_catalog.nextval(%L)', rel, col, seq)
        FROM unnest(key.columns) WHERE is_key AND is_done
    );
END
$$;
COMMENT ON FUNCTION distid_state.revert_prepare IS
    'Internal: takes the locks for snowflake_revert and returns its statements, or refuses';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_revert(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.execute_all(distid_state.revert_prepare(tbl, col), NULL);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_revert(regclass, name) IS
    'Gives a snowflake key an ordinary sequence that starts above its highest value';
