-- From PostgreSQL 19 on, a subscription's refresh sets each mark to the publisher's value without comparing. So
-- a mark that is exposed to this has a floor: a second copy that no publication covers. Each edition has its own kind.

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
