-- SHA-1 of FIPS 180-4, for version 5. PostgreSQL has it only in pgcrypto, which this edition does
-- not ask for. Each 32-bit word is kept in a bigint.

CREATE OR REPLACE FUNCTION distid_state.rotate_word(word bigint, bits int) RETURNS bigint
IMMUTABLE PARALLEL SAFE RETURN ((word << bits) | (word >> (32 - bits))) & 4294967295;
COMMENT ON FUNCTION distid_state.rotate_word IS 'Internal: a 32-bit word, rotated to the left';

CREATE OR REPLACE FUNCTION distid_state.sha1(message bytea) RETURNS bytea
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    padded pg_catalog.bytea := message || '\x80'::bytea || decode(repeat('00', (55 - length(message)) & 63), 'hex')
        || int8send(length(message) * 8::bigint);
    h bigint[] := '{1732584193,4023233417,2562383102,271733878,3285377520}';
    w bigint[];
    a bigint; b bigint; c bigint; d bigint; e bigint; t bigint;
BEGIN
    FOR block IN 1..length(padded) BY 64 LOOP
        a := h[1]; b := h[2]; c := h[3]; d := h[4]; e := h[5];
        FOR i IN 0..79 LOOP
            IF i < 16 THEN
                w[i] := distid_state.hex_number(encode(substr(padded, block + 4 * i, 4), 'hex'));
            ELSE
                w[i] := distid_state.rotate_word(w[i - 3] # w[i - 8] # w[i - 14] # w[i - 16], 1);
            END IF;
            t := (distid_state.rotate_word(a, 5) + e + w[i] + CASE i / 20
                WHEN 0 THEN ((b & c) | ((~b) & d)) + 1518500249
                WHEN 1 THEN (b # c # d) + 1859775393
                WHEN 2 THEN ((b & c) | (b & d) | (c & d)) + 2400959708
                ELSE (b # c # d) + 3395469782 END) & 4294967295;
            e := d; d := c; c := distid_state.rotate_word(b, 30); b := a; a := t;
        END LOOP;
        h := ARRAY[(h[1] + a) & 4294967295, (h[2] + b) & 4294967295, (h[3] + c) & 4294967295,
            (h[4] + d) & 4294967295, (h[5] + e) & 4294967295];
    END LOOP;
    RETURN int8send((h[1] << 32) | h[2]) || int8send((h[3] << 32) | h[4]) || substr(int8send(h[5]), 5);
END
$$;
COMMENT ON FUNCTION distid_state.sha1 IS 'Internal: the SHA-1 hash of some bytes';
