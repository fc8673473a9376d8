-- TypeIDs and ULIDs: the same rules as src/logic/public_id.
--
-- Functions with raised rights call the steps of base32. Each pins its search_path, or a role could
-- leave a plan of its own in the session for them to run.

-- PostgreSQL works this out once, when it plans the caller.
CREATE OR REPLACE FUNCTION distid_state.base32_pairs() RETURNS bytea
IMMUTABLE PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(substr(symbols, n / 32 + 1, 1) || substr(symbols, n % 32 + 1, 1), '' ORDER BY n)
    FROM generate_series(0, 1023) n, CAST('0123456789abcdefghjkmnpqrstvwxyz' AS bytea) symbols
$$;
COMMENT ON FUNCTION distid_state.base32_pairs IS 'Internal: the two characters for each value of 10 bits';

-- 128 bits, after two zero bits, as 26 characters of 5 bits each.
CREATE OR REPLACE FUNCTION distid_state.to_base32(block bytea) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bits pg_catalog.varbit := B'00' || ('x' || encode(block, 'hex'))::varbit;
    result pg_catalog.bytea := '';
BEGIN
    FOR place IN 1..121 BY 10 LOOP
        result := result || substr(distid_state.base32_pairs(), substring(bits, place, 10)::int * 2 + 1, 2);
    END LOOP;
    RETURN encode(result, 'escape');
END
$$;
COMMENT ON FUNCTION distid_state.to_base32(bytea) IS 'Internal: 16 bytes in the base32 of TypeID';

CREATE OR REPLACE FUNCTION distid_state.base32_flaw(symbols text) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stray pg_catalog.text := left(ltrim(left(symbols, 27), '0123456789abcdefghjkmnpqrstvwxyz'), 1);
BEGIN
    RETURN CASE
        WHEN stray COLLATE "C" > chr(127) THEN 'It can contain only ASCII characters.'
        WHEN stray <> '' THEN format('It cannot contain "%s".', stray)
        WHEN octet_length(symbols) <> 26 THEN 'Its base32 part does not have 26 characters.'
        WHEN symbols COLLATE "C" >= '8' THEN 'Its base32 part does not begin with 0 to 7.'
    END;
END
$$;
COMMENT ON FUNCTION distid_state.base32_flaw(text) IS
'Internal: why a text is not 16 bytes in the base32 of TypeID, or NULL if it is';

CREATE OR REPLACE FUNCTION distid_state.from_base32(symbols text) RETURNS bytea
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    alphabet CONSTANT pg_catalog.bytea := '123456789abcdefghjkmnpqrstvwxyz';  -- 0 is not found, which gives 0.
    bytes pg_catalog.bytea := decode(symbols, 'escape');
    high bigint := 0;
    low bigint := 0;
BEGIN
    FOR place IN 1..13 LOOP
        high := (high << 5) | position(substr(bytes, place, 1) IN alphabet);
        low := (low << 5) | position(substr(bytes, place + 13, 1) IN alphabet);
    END LOOP;
    -- The first bit of the 14th character has been shifted out of the low half, and belongs to the high one.
    RETURN int8send((high << 1) | (position(substr(bytes, 14, 1) IN alphabet) >> 4)) || int8send(low);
END
$$;
COMMENT ON FUNCTION distid_state.from_base32(text) IS 'Internal: the 16 bytes of a text that has no base32_flaw';

CREATE OR REPLACE FUNCTION distid_state.refuse_text(kind text, value text, flaw text, hint text) RETURNS void
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('invalid %s: %s', kind, distid_state.quoted(value)),
        DETAIL = flaw,
        HINT = hint;
END
$$;
COMMENT ON FUNCTION distid_state.refuse_text(text, text, text, text) IS
'Internal: raises the error for a malformed TypeID, ULID or public ID';

CREATE OR REPLACE FUNCTION distid_state.read_typeid(typeid text, expected text) RETURNS uuid
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- One character more than the longest TypeID.
    clipped pg_catalog.text COLLATE pg_catalog."C" := left(typeid, 91);
    symbols pg_catalog.text := split_part(clipped, '_', -1);
    prefix pg_catalog.text COLLATE pg_catalog."C" := left(clipped, -length(symbols) - 1);
    flaw pg_catalog.text := CASE
        WHEN strpos(clipped, '_') > 0 AND prefix !~ '^[a-z]([a-z_]{0,61}[a-z])?$' THEN 'Its prefix is malformed.'
        WHEN prefix <> expected COLLATE "C" THEN format('Its prefix is not %s.', distid_state.quoted(expected))
        ELSE distid_state.base32_flaw(symbols)
    END;
BEGIN
    IF flaw IS NOT NULL THEN
        PERFORM distid_state.refuse_text('TypeID', typeid, flaw,
            'Give the prefix, an underscore and 26 characters of base32, all in lower case.');
    END IF;
    RETURN encode(distid_state.from_base32(symbols), 'hex');
END
$$;
COMMENT ON FUNCTION distid_state.read_typeid(text, text) IS
'Internal: the UUID of a TypeID, whose prefix must be the expected one unless that is NULL';

CREATE OR REPLACE FUNCTION @extschema@.uuid_to_typeid(prefix text, id uuid) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.check_prefix(prefix, true);
    RETURN concat_ws('_', nullif(prefix, ''), distid_state.to_base32(uuid_send(id)));
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_to_typeid(text, uuid) IS 'A UUID as a TypeID';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_typeid(typeid text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS $$
    SELECT distid_state.read_typeid(typeid, NULL::pg_catalog.text)
$$;
COMMENT ON FUNCTION @extschema@.uuid_from_typeid(text) IS 'The UUID of a TypeID with any prefix';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_typeid(typeid text, prefix text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS $$
    SELECT distid_state.read_typeid(typeid, prefix)
$$;
COMMENT ON FUNCTION @extschema@.uuid_from_typeid(text, text) IS 'The UUID of a TypeID that must have this prefix';

CREATE OR REPLACE FUNCTION @extschema@.uuid_to_ulid(id uuid) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN upper(distid_state.to_base32(uuid_send(id)) COLLATE "C");
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_to_ulid(uuid) IS 'A UUID as a ULID, in upper case';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_ulid(ulid text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    symbols pg_catalog.text := lower(btrim(left(ulid, 256) COLLATE "C", E' \t\n\f\r'));
    flaw pg_catalog.text := distid_state.base32_flaw(CASE WHEN octet_length(ulid) > 256 THEN '' ELSE symbols END);
BEGIN
    IF flaw IS NOT NULL THEN
        PERFORM distid_state.refuse_text('ULID', ulid, flaw, 'Give 26 characters of base32, in either case.');
    END IF;
    RETURN encode(distid_state.from_base32(symbols), 'hex');
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_from_ulid(text) IS 'The UUID of a ULID in either case';
