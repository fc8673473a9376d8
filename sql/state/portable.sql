-- A restore with --no-acl opens every function, private ones included, and so can default privileges.
-- The grants that the objects have then are none of a user's, so none is kept.
DO $$
BEGIN
    IF EXISTS (
        SELECT FROM pg_proc p, aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) a
        WHERE p.oid = to_regprocedure('distid_state.open_tick(bigint)') AND a.grantee <> p.proowner
    ) THEN
        PERFORM set_config('distid_script.granted_before', '{}', false);
    END IF;
END
$$;
