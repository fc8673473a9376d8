-- UUIDs of RFC 9562 in the portable edition. They share no state: each takes the clock as it is, and
-- its other bits from gen_random_uuid().

CREATE OR REPLACE FUNCTION distid_state.hex_number(hex text) RETURNS bigint
IMMUTABLE PARALLEL SAFE RETURN ('x' || lpad(hex, 16, '0'))::bit(64)::bigint;
COMMENT ON FUNCTION distid_state.hex_number IS 'Internal: the number of up to 16 hexadecimal digits';

CREATE OR REPLACE FUNCTION distid_state.uuid_of(high bigint, low bytea) RETURNS uuid
IMMUTABLE PARALLEL SAFE RETURN encode(int8send(high) || low, 'hex')::uuid;
COMMENT ON FUNCTION distid_state.uuid_of IS 'Internal: a UUID from its two halves';

CREATE OR REPLACE FUNCTION distid_state.random_half() RETURNS bytea
PARALLEL SAFE RETURN substr(uuid_send(gen_random_uuid()), 9);
COMMENT ON FUNCTION distid_state.random_half IS 'Internal: the variant of a UUID, and 62 random bits';

CREATE OR REPLACE FUNCTION distid_state.unix_microseconds() RETURNS bigint
PARALLEL SAFE RETURN (date_part('epoch', clock_timestamp()) * 1000000)::bigint;
COMMENT ON FUNCTION distid_state.unix_microseconds IS 'Internal: the clock, in microseconds since 1970';

-- Versions 1 and 6 count 100 ns since 1582-10-15. Bit 16 is the multicast bit, which marks a random node.
CREATE OR REPLACE FUNCTION @extschema@.uuid_v1() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    steps bigint := (distid_state.unix_microseconds() + 12219292800000000) * 10;
BEGIN
    RETURN distid_state.uuid_of((steps << 32) | (((steps >> 32) & 65535) << 16) | (1 << 12) | (steps >> 48),
        set_bit(distid_state.random_half(), 16, 1));
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_v1() IS 'A version 1 UUID: time, clock sequence and node';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v6() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    steps bigint := (distid_state.unix_microseconds() + 12219292800000000) * 10;
BEGIN
    RETURN distid_state.uuid_of(((steps >> 12) << 16) | (6 << 12) | (steps & 4095),
        set_bit(distid_state.random_half(), 16, 1));
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_v6() IS 'A version 6 UUID: as version 1, but sorting by time';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    us bigint := distid_state.unix_microseconds();
BEGIN
    RETURN distid_state.uuid_of(((us / 1000) << 16) | (7 << 12) | (us % 1000 * 4096 / 1000), distid_state.random_half());
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_v7() IS 'A version 7 UUID: Unix time, then random bits';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v4() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT pg_catalog.gen_random_uuid()';
COMMENT ON FUNCTION @extschema@.uuid_v4() IS 'A version 4 UUID: random';

CREATE OR REPLACE FUNCTION distid_state.named_uuid(version int, namespace uuid, name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message pg_catalog.bytea := uuid_send(namespace)
        || convert_to(name, CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END);
    hash pg_catalog.bytea := CASE version WHEN 3 THEN decode(md5(message), 'hex') ELSE substr(distid_state.sha1(message), 1, 16) END;
BEGIN
    hash := set_byte(hash, 6, (get_byte(hash, 6) & 15) | (version << 4));
    RETURN encode(set_byte(hash, 8, (get_byte(hash, 8) & 63) | 128), 'hex');
END
$$;
COMMENT ON FUNCTION distid_state.named_uuid IS 'Internal: a UUID of version 3 or 5';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v3(namespace uuid, name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.named_uuid(3, namespace, name)';
COMMENT ON FUNCTION @extschema@.uuid_v3(uuid, text) IS
'A version 3 UUID: MD5 of a namespace and a name in UTF-8';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v5(namespace uuid, name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.named_uuid(5, namespace, name)';
COMMENT ON FUNCTION @extschema@.uuid_v5(uuid, text) IS
'A version 5 UUID: SHA-1 of a namespace and a name in UTF-8';

CREATE OR REPLACE FUNCTION @extschema@.uuid_namespace(name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE lower(distid_state.squeezed(substr(name, 1, 4096)) COLLATE "C")
    WHEN 'dns' THEN RETURN '6ba7b810-9dad-11d1-80b4-00c04fd430c8'::uuid;
    WHEN 'url' THEN RETURN '6ba7b811-9dad-11d1-80b4-00c04fd430c8'::uuid;
    WHEN 'oid' THEN RETURN '6ba7b812-9dad-11d1-80b4-00c04fd430c8'::uuid;
    WHEN 'x500', 'x.500' THEN RETURN '6ba7b814-9dad-11d1-80b4-00c04fd430c8'::uuid;
    ELSE
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown UUID namespace %s', distid_state.quoted(name)),
            DETAIL = 'The named namespaces are dns, url, oid and x500.',
            HINT = 'Use one of those, or pass a UUID of your own to uuid_v3() or uuid_v5().';
    END CASE;
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_namespace(text) IS 'The namespace dns, url, oid or x500';

CREATE OR REPLACE FUNCTION @extschema@.uuid_decode(uuid uuid)
RETURNS TABLE (version int, created_at timestamptz, clock_sequence int, node macaddr)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part pg_catalog.text[] := string_to_array(uuid::text, '-');
    us bigint;
BEGIN
    IF distid_state.hex_number(part[4]) >> 14 = 2 THEN
        version := distid_state.hex_number(left(part[3], 1));
    END IF;
    IF version = 7 THEN
        created_at := distid_state.from_unix_ms(distid_state.hex_number(part[1] || part[2]));
    ELSIF version IN (1, 6) THEN
        us := distid_state.hex_number(CASE version
            WHEN 1 THEN substr(part[3], 2) || part[2] || part[1]
            ELSE part[1] || part[2] || substr(part[3], 2) END) / 10 - 12219292800000000;
        created_at := distid_state.from_unix_ms(us / 1000) + us % 1000 * interval '1 microsecond';
        clock_sequence := distid_state.hex_number(part[4]) & 16383;
        node := part[5];
    END IF;
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_decode(uuid) IS 'The fields of a UUID, NULL where its version has none';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7_at(moment timestamptz) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms numeric := ceil(greatest(extract(epoch FROM moment), 0) * 1000);
BEGIN
    RETURN CASE WHEN ms < 1::bigint << 48
        THEN distid_state.uuid_of((ms::bigint << 16) | (7 << 12), '\x8000000000000000')
        ELSE 'ffffffff-ffff-ffff-ffff-ffffffffffff' END;
END
$$;
COMMENT ON FUNCTION @extschema@.uuid_v7_at(timestamptz) IS 'The lowest version 7 UUID at or after a moment';
