-- Telling a copy of a database from the database that was configured, its home.
--
-- A home is two OIDs, both of which pg_upgrade keeps. The database's differs after TEMPLATE. The other
-- is that of an empty type, and differs after a restore. The mark's would not do: restores into new
-- servers give out the same OIDs in the same order. The type is made anew with each home, out of that order.

CREATE OR REPLACE FUNCTION distid_state.present_home() RETURNS oid[]
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY[(SELECT oid FROM pg_database WHERE datname = current_database()), to_regtype('distid_state.home')::oid];
END
$$;
COMMENT ON FUNCTION distid_state.present_home IS 'Internal: what tells this database from its copies';

-- Like the settings, the home is the body of a function.
CREATE OR REPLACE FUNCTION distid_state.store_home(check_copies boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    IF to_regprocedure('distid_state.configured_home()') IS NOT NULL THEN
        PERFORM distid_state.fill_floors(is_new_copy => true) WHERE distid_state.configured_home() <> distid_state.present_home();
        PERFORM distid_state.renew_own_record(), distid_state.make_good();
        PERFORM distid_state.renew_signature() WHERE distid_state.configured_home() IS DISTINCT FROM distid_state.present_home();
    END IF;
    DROP TYPE IF EXISTS distid_state.home;
    IF check_copies THEN
        CREATE TYPE distid_state.home AS ();
        COMMENT ON TYPE distid_state.home IS 'Its OID tells this database from a restored dump of it';
    END IF;
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION distid_state.configured_home() RETURNS oid[] STABLE PARALLEL SAFE RETURN %L::oid[]',
        CASE WHEN check_copies THEN distid_state.present_home() END);
END
$$;
COMMENT ON FUNCTION distid_state.store_home IS 'Private: makes this database the home of its settings';

-- It is IMMUTABLE so that it is worked out once in a session, when a generator is planned. Its result
-- changes only through store_home(), which has those plans made again.
CREATE OR REPLACE FUNCTION distid_state.is_away_from(home oid[]) RETURNS boolean
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(home <> distid_state.present_home(), FALSE);
END
$$;
COMMENT ON FUNCTION distid_state.is_away_from IS 'Private: whether this database is a copy of the one with this home';

CREATE OR REPLACE FUNCTION distid_state.refuse_copy() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('worker ID %s came with a copy of another database', distid_state.configured_worker()),
        DETAIL = 'This database was made from a dump or a template. Its source may be making the same snowflakes.',
        HINT = format('If the source is still in use, call distid_configure() with a worker ID that no other database '
            'has%s. Give each tag its own series too. '
            'If the source is gone, as the database''s owner run: SELECT @extschema@.snowflake_accept_copy();',
            CASE WHEN NOT isempty(distid_state.configured_shards()) THEN ', and with shard_ids => '''' or a list of its own' END);
END
$$;
COMMENT ON FUNCTION distid_state.refuse_copy IS 'Internal: raises the error for settings that came with a copy';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_accept_copy() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_admin();
    IF distid_state.configured_home() <> distid_state.present_home() THEN
        -- As in distid_configure(): no generator may be planned across the change.
        ALTER SEQUENCE distid_state.mark OWNED BY NONE;
        PERFORM distid_state.store_home(TRUE);
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_accept_copy() IS
'Superuser: lets a copy that has taken its source''s place keep the worker ID and shard IDs';
