-- A database's state as one JSON value. People keep such values, so the form is a storage format.
--
-- Numbers are strings, because many tools that carry JSON round a bigint. No key comes from a user,
-- because jsonb orders keys by their bytes, and the checksum must be the same in every encoding.
-- That checksum guards against accidents only: whoever may import could make each change by hand.

CREATE OR REPLACE FUNCTION distid_state.with_checksum(state jsonb) RETURNS jsonb
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT state || jsonb_build_object('checksum', encode(sha256(convert_to((state - 'checksum')::text, 'UTF8')), 'hex'))
$$;
COMMENT ON FUNCTION distid_state.with_checksum IS 'Internal: a state, with the checksum of the rest of it';

-- Unlike segment_status, this waits for a sequence that is locked.
CREATE OR REPLACE FUNCTION distid_state.read_mark(sequence regclass) RETURNS bigint
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark bigint;
BEGIN
    -- A sequence that was never written holds its start, which is no mark.
    EXECUTE format('SELECT last_value - (NOT is_called)::int FROM %s
        WHERE is_called OR last_value <> (SELECT seqstart FROM pg_sequence WHERE seqrelid = $1)', sequence)
    INTO mark USING sequence;
    -- Aborting the block frees the sequence's lock, so many tags fill no lock table.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN CASE WHEN mark >= 0 THEN mark END;
END
$$;
COMMENT ON FUNCTION distid_state.read_mark IS 'Admin: the mark of the snowflakes or of a tag; NULL before the first ID';

CREATE OR REPLACE FUNCTION distid_state.highest_snowflake() RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT least(distid_state.read_mark('distid_state.mark'), distid_state.highest_reserved())
$$;
COMMENT ON FUNCTION distid_state.highest_snowflake IS 'Internal: no snowflake of this database is above this; NULL before the first';

CREATE OR REPLACE FUNCTION @extschema@.distid_export(with_keys boolean DEFAULT TRUE) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    keys pg_catalog.jsonb := '[]';
    lost pg_catalog.record;
BEGIN
    PERFORM distid_state.require_read_committed('distid_export');
    IF with_keys IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'with_keys is NULL',
            DETAIL = 'It says whether the state holds the secret keys of public IDs.',
            HINT = 'Give true or false.';
    -- An unlogged table of keys is empty, and a standby cannot read it.
    ELSIF with_keys AND NOT (pg_is_in_recovery()
        AND (SELECT relpersistence = 'u' FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass)) THEN
        keys := to_jsonb(ARRAY(
            SELECT jsonb_build_object('prefix', prefix, 'key', encode(key, 'hex'))
            FROM distid_state.public_id_keys ORDER BY prefix));
    END IF;
    -- Only the portable edition can lose a floor.
    IF current_setting('server_version_num')::int >= 190000 AND to_regprocedure('distid_state.tags_without_floor()') IS NOT NULL THEN
        SELECT * INTO lost FROM distid_state.tags_without_floor() tag, distid_state.lost_floor(tag) ORDER BY tag LIMIT 1;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('tag %s could repeat its numbers', distid_state.quoted(lost.tag)),
                DETAIL = lost.problem,
                HINT = lost.remedy;
        END IF;
    END IF;
    RETURN distid_state.with_checksum(jsonb_build_object(
        'distid', 1,
        'layout', (SELECT layout FROM @extschema@.snowflake_layout()),
        'mark', distid_state.highest_snowflake()::text,
        'old_keys', distid_state.highest_old_key()::text,
        'earlier_layouts', distid_state.history()::text,
        'keys', keys,
        'tags', ARRAY(
            SELECT jsonb_build_object(
                'tag', relname, 'global', relnamespace = 'distid_global_tags'::regnamespace,
                'start', seqstart::text, 'step', seqcache::text, 'stride', seqincrement::text, 'max_id', seqmax::text,
                'description', obj_description(oid, 'pg_class'), 'roles', distid_state.tag_roles(oid),
                'mark', distid_state.read_mark(oid)::text)
            FROM pg_class JOIN pg_sequence ON seqrelid = oid
            WHERE relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) ORDER BY relname)));
END
$$;
COMMENT ON FUNCTION @extschema@.distid_export(boolean) IS
'Admin: the layouts, old keys, marks, tags and keys of public IDs of this database, for distid_import';
