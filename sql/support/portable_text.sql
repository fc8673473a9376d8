-- Text that users give, for the portable edition's functions.

CREATE OR REPLACE FUNCTION distid_state.quoted(text text) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE
RETURN '"' || substr(text, 1, 96) || CASE WHEN substr(text, 97, 1) = '' COLLATE "C" THEN '"' ELSE '..."' END;
COMMENT ON FUNCTION distid_state.quoted IS 'Internal: a text in quotes, short enough for a message';

CREATE OR REPLACE FUNCTION distid_state.squeezed(text text) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE
RETURN btrim(regexp_replace(
    text COLLATE "C", '[\s\u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+', ' ', 'g'));
COMMENT ON FUNCTION distid_state.squeezed IS
'Internal: a text with one space for each run of white space, and none at its ends';
