-- Snowflakes as 13 characters of Crockford base32, which PostgreSQL's encode() does not know.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_to_text(id bigint) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    form pg_catalog.text := '';
BEGIN
    IF id < 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'snowflake ID is out of range',
            DETAIL = format('The value is %s; no snowflake is negative.', id),
            HINT = 'Check that the value is a snowflake.';
    END IF;
    FOR shift IN REVERSE 60..0 BY 5 LOOP
        form := form || substr('0123456789ABCDEFGHJKMNPQRSTVWXYZ', ((id >> shift) & 31)::int + 1, 1);
    END LOOP;
    RETURN form;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_to_text(bigint) IS
'A snowflake ID as 13 characters of Crockford base32';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_from_text(text text) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    symbols pg_catalog.text COLLATE pg_catalog."C" := translate(distid_state.squeezed(substr(text, 1, 256)) COLLATE "C", '- ', '');
    foreign_symbol pg_catalog.text := substring(symbols FROM '[^0-9A-TV-Za-tv-z]');
    flaw pg_catalog.text := CASE
        WHEN octet_length(text) > 256 THEN 'The text has more than 256 bytes.'
        WHEN foreign_symbol IS NOT NULL THEN format('"%s" is not a character of Crockford base32.', foreign_symbol)
        WHEN length(symbols) <> 13 THEN format('The text has %s characters, not 13.', length(symbols))
        WHEN symbols !~* '^[0-7ilo]' THEN 'The value is above 7ZZZZZZZZZZZZ, the largest bigint.'
    END;
    symbol pg_catalog.text COLLATE pg_catalog."C";
    id bigint := 0;
BEGIN
    IF flaw IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid text form of a snowflake ID: %s', distid_state.quoted(text)),
            DETAIL = flaw,
            HINT = 'Give the 13 characters that snowflake_to_text() returns. '
                'For an ID in decimal digits, cast to bigint instead.';
    END IF;
    FOREACH symbol IN ARRAY string_to_array(translate(upper(symbols), 'ILO', '110'), NULL) LOOP
        id := (id << 5) | (strpos('0123456789ABCDEFGHJKMNPQRSTVWXYZ', symbol) - 1);
    END LOOP;
    RETURN id;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_from_text(text) IS 'The snowflake ID that a text form stands for';
