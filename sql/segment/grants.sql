-- Who may draw from a tag: a role with SELECT in the ACL of its sequence. USAGE or UPDATE would allow a
-- direct nextval or setval, which races a refill.
--
-- A restore can leave the ACL out. So a closed tag also has a function of its name, which is never
-- called. A tag with no ACL is its owner's alone if it has that function, and else open to all. The
-- function's text names the roles that were let in on purpose, since a restore can also add to the ACL.

CREATE OR REPLACE FUNCTION distid_state.grantee(role name) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF role IS NULL THEN
        PERFORM distid_state.refuse_argument('role', NULL, 'the name of a role, or ''public''');
    ELSIF to_regrole(quote_ident(role)) IS NOT NULL THEN
        RETURN quote_ident(role);
    ELSIF lower(btrim(role)) = 'public' THEN
        RETURN 'PUBLIC';
    END IF;
    RAISE undefined_object USING
        MESSAGE = format('role "%s" does not exist', role),
        DETAIL = 'The name is compared exactly, with its letter case and spaces.',
        HINT = 'Give the name as pg_roles has it, without double quotes, or ''public'' for everyone.';
END
$$;
COMMENT ON FUNCTION distid_state.grantee IS 'Private: a role as GRANT spells it';

-- Tags belong to the database's owner, who can then dump and restore them. Where these functions
-- are no superuser's, tags stay with the functions' owner, who would otherwise lose them with the database.
CREATE OR REPLACE FUNCTION distid_state.tag_owner() RETURNS regrole
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN rolsuper THEN 'pg_database_owner'::regrole ELSE oid::regrole END
    FROM pg_roles WHERE rolname = current_user
$$;
COMMENT ON FUNCTION distid_state.tag_owner IS 'Private: the role that tags belong to';

-- A record is the text of a function that nothing calls. Like a tag, it is dumped and outlasts a change of edition.
-- The function is always made anew, since the database's owner can put any code under that name.
CREATE OR REPLACE FUNCTION distid_state.write_record(routine text, result text, body text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Citus would send a function to every node, and refuse to make one on a worker.
    propagation pg_catalog.text := current_setting('citus.enable_ddl_propagation', true);
BEGIN
    PERFORM set_config('citus.enable_ddl_propagation', 'off', true) WHERE propagation = 'on';
    IF to_regprocedure(routine) IS NOT NULL THEN
        EXECUTE format('DROP ROUTINE %s', routine);
    END IF;
    IF body IS NOT NULL THEN
        EXECUTE format('CREATE FUNCTION %s RETURNS %s LANGUAGE sql AS %L', routine, result, body);
        EXECUTE format('ALTER FUNCTION %s OWNER TO %s', routine, distid_state.tag_owner());
    END IF;
    PERFORM set_config('citus.enable_ddl_propagation', 'on', true) WHERE propagation = 'on';
END
$$;
COMMENT ON FUNCTION distid_state.write_record IS 'Private: replaces a record, or with a NULL body removes it';

CREATE OR REPLACE FUNCTION distid_state.record_closing(sequence regclass, is_closed boolean, granted name DEFAULT NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.write_record(routine, 'text[]', CASE WHEN is_closed THEN (
        SELECT format('SELECT ARRAY[%s]::text[] AS closed_to_all_but', string_agg(DISTINCT quote_literal(r.rolname), ', '))
        FROM pg_class c, aclexplode(nullif(c.relacl, '{}')) a JOIN pg_roles r ON r.oid = a.grantee
        WHERE c.oid = sequence AND a.privilege_type = 'SELECT' AND a.grantee <> c.relowner
            AND (earlier.prosrc IS NULL OR r.rolname = granted OR strpos(earlier.prosrc, quote_literal(r.rolname)) > 0)) END)
    FROM concat(sequence, '()') routine, LATERAL (SELECT (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure(routine))) earlier (prosrc)
$$;
COMMENT ON FUNCTION distid_state.record_closing IS 'Private: records whether a tag is closed, apart from its ACL';

CREATE OR REPLACE FUNCTION distid_state.is_recorded_closed(sequence regclass) RETURNS boolean
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_regprocedure(sequence::text || '()') IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.is_recorded_closed IS 'Internal: whether a tag is closed even if it has no ACL';

CREATE OR REPLACE FUNCTION distid_state.tag_roles(sequence regclass) RETURNS name []
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN relacl IS NULL AND NOT distid_state.is_recorded_closed(oid) THEN '{public}' ELSE ARRAY(
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END
        FROM aclexplode(nullif(relacl, '{}'))
        WHERE privilege_type = 'SELECT' AND grantee NOT IN (relowner, 'pg_database_owner'::regrole) ORDER BY 1) END
    FROM pg_class WHERE oid = sequence
$$;
COMMENT ON FUNCTION distid_state.tag_roles IS 'Internal: who may draw from a tag, apart from its owners';

CREATE OR REPLACE FUNCTION distid_state.unrecorded_tags() RETURNS SETOF regclass
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.oid::regclass FROM pg_class c
    WHERE c.relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) AND c.relkind = 'S'
        AND c.relacl IS NOT NULL
        AND NOT EXISTS (SELECT FROM aclexplode(nullif(c.relacl, '{}')) WHERE grantee = 0 AND privilege_type = 'SELECT')
        AND NOT EXISTS (SELECT FROM pg_proc WHERE (proname, pronamespace, pronargs) = (c.relname, c.relnamespace, 0))
$$;
COMMENT ON FUNCTION distid_state.unrecorded_tags IS 'Internal: the tags that only their ACL keeps closed';

-- pg_dump leaves out rights that equal the default, so a tag that is closed by a plain REVOKE must not have
-- those. The difference names no role but pg_database_owner, since a restore may lack any other.
CREATE OR REPLACE FUNCTION distid_state.spell_owners_rights(sequence regclass, owner regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF owner = 'pg_database_owner'::regrole THEN
        EXECUTE format('REVOKE USAGE ON SEQUENCE %s FROM pg_database_owner', sequence);
    ELSE
        EXECUTE format('GRANT ALL ON SEQUENCE %s TO %s', sequence, owner);
        EXECUTE format('GRANT SELECT ON SEQUENCE %s TO pg_database_owner', sequence);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.spell_owners_rights IS 'Private: gives a tag rights that every dump carries';

CREATE OR REPLACE FUNCTION distid_state.hand_over_tag(sequence regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := distid_state.tag_owner();
    old pg_catalog.record;
BEGIN
    SELECT relowner, relacl IS NULL AS has_no_acl INTO old FROM pg_class WHERE oid = sequence;
    IF old.relowner <> owner THEN
        EXECUTE format('ALTER SEQUENCE %s OWNER TO %s', sequence, owner);
    END IF;
    -- The second test also sees a tag that was closed after this transaction's snapshot.
    IF old.has_no_acl AND NOT distid_state.is_recorded_closed(sequence) THEN
        EXECUTE format('GRANT SELECT ON SEQUENCE %s TO PUBLIC', sequence);
    END IF;
    PERFORM distid_state.spell_owners_rights(sequence, owner);
END
$$;
COMMENT ON FUNCTION distid_state.hand_over_tag IS
'Private: gives a tag its proper owner, and spells out who may draw from it';

CREATE OR REPLACE FUNCTION distid_state.tag_named(tag text) RETURNS regclass
VOLATILE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        to_regclass('distid_global_tags.' || quote_ident(tag)), to_regclass('distid_tags.' || quote_ident(tag)))
$$;
COMMENT ON FUNCTION distid_state.tag_named IS 'Private: the relation that has a tag''s name, if any, not locked';

-- GRANT takes no lock, and fails beside another change to the same sequence. The lock for ALTER would
-- wait for transactions that have drawn, so a role could put off the loss of its own right.
CREATE OR REPLACE FUNCTION distid_state.lock_tag_rights(tag text) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence pg_catalog.regclass;
BEGIN
    PERFORM distid_state.check_tag(tag);
    sequence := distid_state.tag_named(tag);
    IF EXISTS (SELECT FROM pg_class WHERE (oid, relkind, relowner) = (sequence, 'S', distid_state.tag_owner())) THEN
        BEGIN
            -- The first keeps out other grants. The second takes a draw's lock, which keeps out DDL.
            PERFORM pg_advisory_xact_lock(hashtext('distid tag rights'), sequence::oid::int);
            PERFORM pg_sequence_last_value(sequence);
            IF sequence = distid_state.tag_named(tag) THEN
                RETURN sequence;
            END IF;
        EXCEPTION WHEN internal_error THEN
            NULL; -- It was dropped during the wait.
        END;
    END IF;
    -- This explains what is wrong with the name, or takes the lock for a change of owner.
    RETURN distid_state.lock_tag(tag, true);
END
$$;
COMMENT ON FUNCTION distid_state.lock_tag_rights IS 'Private: locks the sequence of a tag for GRANT or REVOKE';

CREATE OR REPLACE FUNCTION @extschema@.segment_grant(tag text, role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee pg_catalog.text := distid_state.grantee(role);
    sequence pg_catalog.regclass := distid_state.lock_tag_for(tag, 'GRANT');
BEGIN
    PERFORM distid_state.hand_over_tag(sequence);
    EXECUTE format('GRANT SELECT ON SEQUENCE %s TO %s', sequence, grantee);
    PERFORM distid_state.record_closing(sequence, NOT has_sequence_privilege('public', sequence, 'SELECT'), role);
END
$$;
COMMENT ON FUNCTION @extschema@.segment_grant(text, name) IS
'Admin: lets a role, or ''public'' for everyone, draw from a tag';

CREATE OR REPLACE FUNCTION @extschema@.segment_revoke(tag text, role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former pg_catalog.text := distid_state.grantee(role);
    sequence pg_catalog.regclass := distid_state.lock_tag_for(tag, 'GRANT');
    through pg_catalog.text;
BEGIN
    PERFORM distid_state.hand_over_tag(sequence);
    -- The owners of the tag and of the database keep the right, or pg_dump would fail.
    IF former NOT IN (distid_state.tag_owner()::text, 'pg_database_owner') THEN
        EXECUTE format('REVOKE SELECT ON SEQUENCE %s FROM %s CASCADE', sequence, former);
    END IF;
    PERFORM distid_state.record_closing(sequence, NOT has_sequence_privilege('public', sequence, 'SELECT'));
    IF former = 'PUBLIC' THEN
        RETURN;
    END IF;
    SELECT string_agg(DISTINCT CASE a.grantee WHEN 0 THEN 'public' ELSE a.grantee::regrole::text END, ', ')
    INTO through
    FROM pg_class c, aclexplode(c.relacl) a
    WHERE c.oid = sequence AND a.privilege_type = 'SELECT'
        AND (a.grantee = 0 OR pg_has_role(role, a.grantee, 'USAGE'));
    IF through IS NOT NULL THEN
        RAISE WARNING SQLSTATE '01006' USING
            MESSAGE = format('role "%s" can still draw from tag "%s"', role, tag),
            DETAIL = format('It has the right through: %s.', through),
            HINT = 'Revoke the right there too. Superusers and the database''s owner always keep it.';
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_revoke(text, name) IS
'Admin: takes the right to draw from a tag away from a role, or from ''public''';
