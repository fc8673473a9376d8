-- Dumps carry the keys. pg_dump puts this text after SELECT prefix, key FROM the table, where it
-- takes each key from a function instead of the column. So a role that may not read keys can dump a
-- database that has none, and gets an error, not a dump without them, from one that has some.

CREATE OR REPLACE FUNCTION distid_state.dumped_key(prefix text) RETURNS bytea
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT k.key FROM distid_state.public_id_keys k WHERE k.prefix = dumped_key.prefix);
END
$$;
COMMENT ON FUNCTION distid_state.dumped_key(text) IS 'Internal: the key of a prefix, for a caller who may read keys';

SELECT pg_extension_config_dump(
    'distid_state.public_id_keys',
    'AS stored (prefix, unread), distid_state.dumped_key(prefix) AS key'
);
