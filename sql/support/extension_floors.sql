-- The extension's floor is a page of the mark's own file. A mark gets it in the command that subscribes to it, which
-- commits before any value arrives. From then on, each write of the mark keeps it.

CREATE OR REPLACE FUNCTION distid_state.keep_floor(mark oid) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'keep_floor';
COMMENT ON FUNCTION distid_state.keep_floor IS 'Private: gives a mark a floor, and raises the lower of the two to the other';

CREATE OR REPLACE FUNCTION distid_state.renew_floor(tag text, mark regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.keep_floor(mark) WHERE distid_state.is_subscribed(mark);
END
$$;
COMMENT ON FUNCTION distid_state.renew_floor IS 'Private: sees to the floor of a tag that was just created or altered';

CREATE OR REPLACE FUNCTION distid_state.keep_floors() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.keep_floor(oid) FROM pg_class
    WHERE oid IN (SELECT srrelid FROM pg_subscription_rel)
        AND (oid = 'distid_state.mark'::regclass OR relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace));
END
$$;
COMMENT ON FUNCTION distid_state.keep_floors IS 'Private: sees to the floors of all subscribed marks';

CREATE OR REPLACE FUNCTION distid_state.on_subscription() RETURNS event_trigger
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.keep_floors() WHERE NOT current_setting('transaction_read_only')::boolean;
END
$$;
COMMENT ON FUNCTION distid_state.on_subscription IS 'Private: runs before and after each change to a subscription';

-- They exist before PostgreSQL 19 too, so that pg_upgrade brings them there.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtfoid = 'distid_state.on_subscription'::regproc) THEN
        CREATE EVENT TRIGGER distid_subscribing ON ddl_command_end
        WHEN TAG IN ('CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION') EXECUTE FUNCTION distid_state.on_subscription();
        -- A mark that leaves a subscription is raised again at once, since a dump knows no floor.
        CREATE EVENT TRIGGER distid_unsubscribing ON ddl_command_start
        WHEN TAG IN ('ALTER SUBSCRIPTION', 'DROP SUBSCRIPTION') EXECUTE FUNCTION distid_state.on_subscription();
        ALTER EVENT TRIGGER distid_subscribing ENABLE ALWAYS;
        ALTER EVENT TRIGGER distid_unsubscribing ENABLE ALWAYS;
    END IF;
END
$$;
COMMENT ON EVENT TRIGGER distid_subscribing IS 'Keeps a subscription from setting distid''s marks back';
COMMENT ON EVENT TRIGGER distid_unsubscribing IS 'Raises the marks that a subscription has set back';
