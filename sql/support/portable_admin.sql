-- In the portable edition, a restore sets the rights on distid's functions, and can open them all. So
-- those that run with their owner's rights do not go by their own ACL alone.

-- Inside such a function, current_user no longer tells who called.
CREATE OR REPLACE FUNCTION distid_state.session_role() RETURNS name
STABLE RETURN coalesce(nullif(current_setting('role'), 'none')::name, session_user);
COMMENT ON FUNCTION distid_state.session_role IS 'Private: the role of this session, outside any function';

-- Nobody has a reason to grant a private function.
CREATE OR REPLACE FUNCTION distid_state.has_stray_rights(role name) RETURNS boolean
STABLE RETURN has_function_privilege(role, 'distid_state.session_role()'::regprocedure, 'EXECUTE')
    AND NOT pg_has_role(role, current_user, 'USAGE') AND NOT pg_has_role(role, 'pg_database_owner', 'USAGE');
COMMENT ON FUNCTION distid_state.has_stray_rights IS 'Private: whether a role has rights on functions that nobody chose';

CREATE OR REPLACE FUNCTION distid_state.require_admin() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller pg_catalog.name := distid_state.session_role();
BEGIN
    IF distid_state.has_stray_rights(caller) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'permission denied for distid''s admin functions',
            DETAIL = format('Role "%s" may call even its private ones, as after a restore with --no-acl. '
                'So its grants do not count.', caller),
            HINT = 'Have the database''s owner run distid-portable.sql again, which puts the rights back.';
    -- The same, for the target schema alone.
    ELSIF NOT pg_has_role(caller, current_user, 'USAGE') AND NOT pg_has_role(caller, 'pg_database_owner', 'USAGE') AND EXISTS (
        SELECT FROM pg_proc WHERE proname = 'snowflake_reset_clock' AND pg_get_userbyid(proowner) = current_user
            AND has_function_privilege(caller, oid, 'EXECUTE')
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'permission denied for distid''s admin functions',
            DETAIL = format('Role "%s" may call even snowflake_reset_clock(), as after a grant on a whole schema or a restore '
                'under default privileges. So its grants do not count.', caller),
            HINT = 'Have the database''s owner run the remedy of distid_check(), and then grant single functions.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_admin IS 'Private: refuses a role whose right to call came with a restore';
