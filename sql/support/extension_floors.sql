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

-- How a database's own IDs were made has no floor. Its sequences leave the subscription instead.
CREATE OR REPLACE FUNCTION distid_state.keep_own(part text, value text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequences pg_catalog.oid[] := ARRAY(
        SELECT oid FROM pg_class WHERE oid IN (SELECT srrelid FROM pg_subscription_rel) AND relnamespace = 'distid_state'::regnamespace
            AND split_part(relname, '_', 1) = split_part(part, '_', 1));
BEGIN
    IF sequences <> '{}' THEN
        DELETE FROM pg_subscription_rel WHERE srrelid = ANY (sequences);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.keep_own IS 'Private: keeps subscriptions from the layout, the earlier layouts or the old keys';

CREATE OR REPLACE FUNCTION distid_state.own_value(part text) RETURNS text
IMMUTABLE PARALLEL SAFE RETURN NULL;
COMMENT ON FUNCTION distid_state.own_value IS 'Internal: NULL, since this edition''s sequences keep the database''s own values';

CREATE OR REPLACE FUNCTION distid_state.keep_all_own(follows_old_keys boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_sequence_last_value('distid_state.layout_bits') > 0 AND distid_state.is_subscribed('distid_state.layout_bits') THEN
        RAISE NOTICE USING
            MESSAGE = 'this database keeps its snowflake layouts from here on',
            HINT = 'If the publisher has earlier layouts that this database lacks, bring them with distid_export() and distid_import().';
        PERFORM distid_state.keep_own('layout'), distid_state.keep_own('earlier_layouts');
    END IF;
    PERFORM distid_state.keep_own('old_keys') WHERE NOT follows_old_keys AND (SELECT last_value > 0 FROM distid_state.old_keys);
END
$$;
COMMENT ON FUNCTION distid_state.keep_all_own IS 'Private: lets subscriptions bring only what the database does not have yet';

CREATE OR REPLACE FUNCTION distid_state.on_subscription() RETURNS event_trigger
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean OR current_setting('server_version_num')::int < 190000 THEN
        RETURN;
    END IF;
    PERFORM distid_state.keep_floors();
    -- Old keys that came from the publisher go on coming, since it may migrate more.
    IF tg_event = 'ddl_command_start' THEN
        PERFORM set_config('distid_script.follows_old_keys', distid_state.is_subscribed('distid_state.old_keys')::text, true);
    ELSE
        PERFORM distid_state.keep_all_own(tg_tag = 'ALTER SUBSCRIPTION' AND current_setting('distid_script.follows_old_keys', true) IS NOT DISTINCT FROM 'true');
    END IF;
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
