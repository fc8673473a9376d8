-- The keys of public IDs. Unlike marks and tags they are secret, and only a table's rows are. The
-- table's name and columns end up in dumps, so they are a storage format.

CREATE OR REPLACE FUNCTION distid_state.check_prefix(prefix text, may_be_empty boolean) RETURNS void
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (left(prefix, 64) COLLATE "C" ~ '^[a-z]([a-z_]{0,61}[a-z])?$' OR may_be_empty AND prefix = '' COLLATE "C")
        IS NOT TRUE
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'invalid prefix',
            DETAIL = format('It is %s.', coalesce('"' || left(prefix, 96) || '"', 'NULL')),
            HINT = 'Give up to 63 letters from a to z, in lower case. Underscores may stand between them.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_prefix(text, boolean) IS 'Internal: refuses a prefix that no TypeID can have';

CREATE OR REPLACE FUNCTION distid_state.refuse_unknown_prefix(prefix text) RETURNS void
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('public ID prefix "%s" does not exist', left(prefix, 96)),
        DETAIL = 'This database has no key for it.',
        HINT = 'Give the prefix in lower case with no final underscore, or create it with public_id_create().';
END
$$;
COMMENT ON FUNCTION distid_state.refuse_unknown_prefix(text) IS 'Internal: raises the error for an unknown prefix';

-- The database's owner may insert, in order to restore, but can attach no trigger, rule or index.
-- A CHECK would quote the key when it fails, so a key's length is checked when it is read.
CREATE TABLE IF NOT EXISTS distid_state.public_id_keys (
    prefix text COLLATE "C" PRIMARY KEY,
    key bytea NOT NULL
);
COMMENT ON TABLE distid_state.public_id_keys IS 'Admin: the AES-128 key of each prefix of public IDs';
GRANT SELECT (prefix) ON distid_state.public_id_keys TO PUBLIC;

CREATE OR REPLACE FUNCTION distid_state.keep_public_id_keys() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM distid_state.public_id_keys) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot truncate the keys of public IDs',
            DETAIL = 'No public ID can be decoded without its key.',
            HINT = 'Have the tool skip the schema distid_state. To remove a key, call public_id_drop().';
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.keep_public_id_keys() IS
'Private: stops a tool that truncates every table from destroying keys';

CREATE OR REPLACE TRIGGER keep_keys BEFORE TRUNCATE ON distid_state.public_id_keys
EXECUTE FUNCTION distid_state.keep_public_id_keys();
COMMENT ON TRIGGER keep_keys ON distid_state.public_id_keys IS 'Refuses TRUNCATE while there are keys';

CREATE OR REPLACE FUNCTION @extschema@.public_id_create(
    prefix text, key bytea DEFAULT NULL, if_not_exists boolean DEFAULT FALSE
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    twin pg_catalog.text;
BEGIN
    PERFORM distid_state.check_prefix(prefix, false);
    IF length(key) <> 16 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'invalid key for public IDs',
            DETAIL = format('It has %s bytes, not 16.', length(key)),
            HINT = 'Write 32 hexadecimal digits as decode(''...'', ''hex''), or omit the key for a random one.';
    END IF;
    SELECT min(k.prefix) INTO twin FROM distid_state.public_id_keys k
    WHERE k.key = public_id_create.key AND k.prefix <> public_id_create.prefix COLLATE "C";
    IF twin IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'another prefix has this key',
            DETAIL = format('Each ID of "%s" would also be valid with "%s" in front.', twin, prefix),
            HINT = 'Give each prefix its own key, or omit the key for a random one.';
    END IF;
    -- gen_random_uuid() is the server's strong random source. It fixes 6 of its bits, so two are hashed.
    INSERT INTO distid_state.public_id_keys
    VALUES (prefix, coalesce(key,
        substr(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 1, 16)))
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN;
    ELSIF if_not_exists IS NOT TRUE THEN
        RAISE duplicate_object USING
            MESSAGE = format('public ID prefix "%s" already exists', prefix),
            DETAIL = 'Its key is unchanged. A new one would break all its published IDs.',
            HINT = 'Pass if_not_exists => true to keep it, or choose another prefix.';
    ELSIF EXISTS (
        SELECT FROM distid_state.public_id_keys k
        WHERE k.prefix = public_id_create.prefix COLLATE "C" AND k.key <> public_id_create.key
    ) THEN
        RAISE duplicate_object USING
            MESSAGE = format('public ID prefix "%s" already exists, with another key', prefix),
            DETAIL = 'Its key is unchanged. A new one would break all its published IDs.',
            HINT = 'Leave out the key to keep that one, or choose another prefix.';
    END IF;
    RAISE NOTICE 'public ID prefix "%" already exists, skipping', prefix;
END
$$;
COMMENT ON FUNCTION @extschema@.public_id_create(text, bytea, boolean) IS
'Admin: creates a prefix for public IDs, with the given key or a random one';

CREATE OR REPLACE FUNCTION @extschema@.public_id_drop(prefix text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF prefix IS NULL THEN
        PERFORM distid_state.check_prefix(prefix, false);
    END IF;
    DELETE FROM distid_state.public_id_keys k WHERE k.prefix = public_id_drop.prefix COLLATE "C";
    IF NOT FOUND THEN
        PERFORM distid_state.refuse_unknown_prefix(prefix);
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.public_id_drop(text) IS
'Admin: drops a prefix and its key, after which its public IDs cannot be decoded';
