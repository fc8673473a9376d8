-- From PostgreSQL 19 on, a subscription's refresh sets each mark to the publisher's value without comparing. So
-- a mark that is exposed to this has a floor: a second copy that no publication covers. Each edition has its own kind.
-- It cannot be a logged sequence, which would be published, nor a row, which a ROLLBACK would undo.

CREATE OR REPLACE FUNCTION distid_state.is_subscribed(mark regclass) RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = mark);
END
$$;
COMMENT ON FUNCTION distid_state.is_subscribed IS 'Internal: whether a subscription may set a sequence';

-- A tag's own name may take all the room that a name has.
CREATE OR REPLACE FUNCTION distid_state.floor_name(tag text) RETURNS text
STABLE RETURN 'floor_' || left(encode(sha256(convert_to(tag, getdatabaseencoding())), 'hex'), 32);
COMMENT ON FUNCTION distid_state.floor_name IS 'Internal: the name of a tag''s floor in the portable edition';

-- The functions below read the portable edition's state in a schema, which the extension does too when it adopts that.

-- Nothing in the catalogs tells of a subscription that was dropped. But a refresh or a restore writes the witness,
-- and brings another database's position for it. witness_lsn has 40 bits of that position, below a signature.
CREATE OR REPLACE FUNCTION distid_state.is_overwritten(schema text) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int < 190000 THEN
        RETURN FALSE;
    END IF;
    RETURN (((pg_get_sequence_data(to_regclass(schema || '.witness'))).page_lsn - '0/0'::pg_lsn
        - pg_sequence_last_value(to_regclass(schema || '.witness_lsn'))) % (1::bigint << 40) = 0) IS NOT TRUE;
END
$$;
COMMENT ON FUNCTION distid_state.is_overwritten IS 'Internal: whether something else has set the sequences, and that is not made good yet';

-- A dump has no WAL positions, but it has the signature twice: in the own record, and in what a refresh overwrites.
-- A dump of the schema alone sets no sequence.
CREATE OR REPLACE FUNCTION distid_state.is_foreign(schema text, mark regclass) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (coalesce(pg_sequence_last_value(to_regclass(schema || '.witness_lsn')) >> 40,
            CASE WHEN pg_sequence_last_value(mark) IS NOT NULL THEN 0 END)
        <> coalesce((distid_state.read_own_record(schema) ->> 'signature')::bigint, 0)) IS TRUE;
END
$$;
COMMENT ON FUNCTION distid_state.is_foreign IS 'Internal: whether the sequences came from another database than the own record';

-- A crash or a failover replaces its page with one that was logged. No other write gives it a WAL position.
CREATE OR REPLACE FUNCTION distid_state.was_reset(unlogged regclass) RETURNS boolean
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (pg_get_sequence_data(unlogged)).page_lsn <> '0/0';
END
$$;
COMMENT ON FUNCTION distid_state.was_reset IS 'Private: whether an unlogged sequence has ever lost its value; needs PostgreSQL 19';

CREATE OR REPLACE FUNCTION distid_state.floor_is_lost(schema text, tag text, mark regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    floor pg_catalog.regclass := to_regclass(schema || '.' || distid_state.floor_name(tag));
BEGIN
    RETURN CASE
        WHEN distid_state.is_subscribed(mark) THEN pg_sequence_last_value(floor) IS NULL
        WHEN distid_state.is_overwritten(schema) THEN pg_sequence_last_value(floor) IS NULL AND floor IS NOT NULL
            AND (distid_state.was_reset(floor) OR distid_state.is_foreign(schema, mark))
    END IS TRUE;
END
$$;
COMMENT ON FUNCTION distid_state.floor_is_lost IS 'Private: whether a portable tag may have been set back, with no floor to tell';

CREATE OR REPLACE FUNCTION distid_state.lost_floor(tag text, OUT problem text, OUT remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'A subscription or a restore may have set the tag back, and this database''s own last number is not known, as after a crash.',
        format('Call segment_advance(%L, n), where n is the highest number that this database has drawn itself, or 0.', tag)
$$;
COMMENT ON FUNCTION distid_state.lost_floor IS 'Internal: why a tag whose floor is lost refuses to draw';

CREATE OR REPLACE FUNCTION distid_state.is_exposed(schema text) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('server_version_num')::int >= 190000
        AND (distid_state.is_overwritten(schema) OR distid_state.is_subscribed(to_regclass(schema || '.mark')));
END
$$;
COMMENT ON FUNCTION distid_state.is_exposed IS 'Internal: whether the sequences may hold another database''s values';

CREATE OR REPLACE FUNCTION distid_state.read_own_record(schema text) RETURNS jsonb
STABLE PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT substr(prosrc, 4)::jsonb FROM pg_proc WHERE oid = to_regprocedure(schema || '.own_record()')
$$;
COMMENT ON FUNCTION distid_state.read_own_record IS 'Internal: the second copy of the layout, the earlier layouts and the old keys';
