-- A database with no prefix of public IDs has nothing for a publication FOR ALL TABLES, or its subscribers
-- would need distid. Publications skip unlogged tables, so the table of keys is one until its first row.
-- Creating it only then would break restores, which copy rows into it.
--
-- That row may come from a restore or a subscription, whose own statement cannot alter the table. So a
-- check, which no tool disables, leaves that to a deferred trigger. The key and the change commit together.

CREATE UNLOGGED TABLE IF NOT EXISTS distid_state.first_key ();
COMMENT ON TABLE distid_state.first_key IS 'Admin: a row here makes public_id_keys a logged table at the commit';

CREATE OR REPLACE FUNCTION distid_state.log_keys() RETURNS trigger
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    ALTER TABLE distid_state.public_id_keys SET LOGGED;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.log_keys IS 'Private: makes public_id_keys a logged table';

CREATE OR REPLACE FUNCTION distid_state.will_log_keys() RETURNS boolean
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass AND relpersistence = 'p') THEN
        RETURN true;
    END IF;
    -- At the commit, this lock would meet a second writer that waits for our row.
    LOCK distid_state.public_id_keys;
    -- A restore may have disabled it, or be about to. This also locks the table until the commit.
    BEGIN
        ALTER TABLE distid_state.first_key ENABLE ALWAYS TRIGGER log_keys;
    EXCEPTION WHEN object_in_use THEN NULL;  -- An earlier row of this transaction has done that, and its event is pending.
    END;
    SET CONSTRAINTS distid_state.log_keys DEFERRED;
    INSERT INTO distid_state.first_key DEFAULT VALUES;
    RETURN true;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'cannot store the first key of public IDs',
        DETAIL = 'Its table is still unlogged, and a subscription or another restricted operation cannot change that.',
        HINT = 'Run ALTER TABLE distid_state.public_id_keys SET LOGGED;';
END
$$;
COMMENT ON FUNCTION distid_state.will_log_keys IS 'Admin: sees to it that a new key outlives a crash';

DO $$
DECLARE
    keys oid := 'distid_state.public_id_keys'::regclass;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = ('distid_state.first_key'::regclass, 'log_keys')) THEN
        CREATE CONSTRAINT TRIGGER log_keys AFTER INSERT ON distid_state.first_key DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION distid_state.log_keys();
        ALTER TABLE distid_state.first_key ENABLE ALWAYS TRIGGER log_keys;
        -- Where an earlier version's table is replicated, its first row must flow as it would have.
        IF NOT EXISTS (SELECT FROM distid_state.public_id_keys) AND (
            keys <> ALL (current_setting('distid_script.granted_before')::oid[])
            OR NOT EXISTS (
                SELECT FROM pg_publication_tables WHERE (schemaname, tablename) = ('distid_state', 'public_id_keys')
                UNION ALL
                SELECT FROM pg_subscription_rel WHERE srrelid = keys)
        ) THEN
            ALTER TABLE distid_state.public_id_keys SET UNLOGGED;
        END IF;
        ALTER TABLE distid_state.public_id_keys ADD CONSTRAINT is_logged CHECK (distid_state.will_log_keys());
    END IF;
END
$$;
