-- Who may draw from a tag: a role with SELECT in the ACL of its sequence, or everyone if that has no
-- ACL. USAGE or UPDATE would allow a direct nextval or setval, which races a refill.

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

-- A tag that a restore left with another owner needs the stronger lock, for ALTER SEQUENCE ... OWNER.
CREATE OR REPLACE FUNCTION distid_state.lock_rights(tag text) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence regclass := distid_state.seize_tag(tag, false);
BEGIN
    IF (SELECT relowner FROM pg_class WHERE oid = sequence) <> distid_state.tag_owner() THEN
        PERFORM distid_state.seize_tag(tag, true);
    END IF;
    PERFORM distid_state.hand_over_tag(sequence);
    RETURN sequence;
END
$$;
COMMENT ON FUNCTION distid_state.lock_rights IS 'Private: locks a tag, and readies it for GRANT or REVOKE';

CREATE OR REPLACE FUNCTION @extschema@.segment_grant(tag text, role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text := distid_state.grantee(role);
BEGIN
    EXECUTE format('GRANT SELECT ON SEQUENCE %s TO %s', distid_state.lock_rights(tag), grantee);
END
$$;
COMMENT ON FUNCTION @extschema@.segment_grant(text, name) IS
'Admin: lets a role, or ''public'' for everyone, draw from a tag';

CREATE OR REPLACE FUNCTION @extschema@.segment_revoke(tag text, role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former text := distid_state.grantee(role);
    sequence regclass := distid_state.lock_rights(tag);
    through text;
BEGIN
    -- The tag's owner keeps the right, or pg_dump would fail.
    IF former <> distid_state.tag_owner()::text THEN
        EXECUTE format('REVOKE SELECT ON SEQUENCE %s FROM %s CASCADE', sequence, former);
    END IF;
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
