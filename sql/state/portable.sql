-- A restore with --no-acl opens every function, private ones included. The grants that the objects
-- have then are none of a user's, so none is kept.
DO $$
BEGIN
    IF has_function_privilege('public', to_regprocedure('distid_state.open_tick(bigint)'), 'EXECUTE') THEN
        PERFORM set_config('distid_script.granted_before', '{}', false);
    END IF;
END
$$;
