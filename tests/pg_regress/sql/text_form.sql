SELECT id, try('snowflake_to_text(%L)', id)
FROM unnest(ARRAY['0', '1', '31', '32', '4194332672', '9223372036854775807', '-1', NULL]) id;

-- Reading ignores case, hyphens and spaces, and takes I and L as 1, and O as 0.
SELECT to_json(form) AS form, try('snowflake_from_text(%L)', form)
FROM unnest(ARRAY['0000003X00W00', '0000003x00w00', '0000-003X-00W00', '  0000003X00W00 ', '0000 003X 00W00',
                  E'0000003X00W00\r\n', 'OoOoOo3XOOWoo', '000000000IiLl', '7ZZZZZZZZZZZZ', NULL]) form;

-- It takes nothing else: a cut or padded ID would be another ID.
SELECT form, try('snowflake_from_text(%L)', form)
FROM unnest(ARRAY['', '-', '3X00W00', '00000003X00W00', '0000003X00U00', '0000003X 0W00',
                  '0000003X00W0=', '8000000000000', '1050118621198921728']) form;

-- Texts sort as the IDs do, and read back.
WITH ids AS (
    SELECT DISTINCT (hashint8extended(n, 0) & 9223372036854775807) >> (n % 63)::int AS id
    FROM generate_series(1::bigint, 5000) n
)
SELECT array_agg(id ORDER BY id) = array_agg(id ORDER BY form COLLATE "C") AS same_order,
       bool_and(snowflake_from_text(form) = id) AS round_trip,
       bool_and(form ~ '^[0-7][0-9A-HJKMNP-TV-Z]{12}$') AS crockford
FROM ids, snowflake_to_text(id) form;
