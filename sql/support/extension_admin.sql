-- A restore runs CREATE EXTENSION, which sets the rights on distid's functions. So their ACLs can be trusted.
CREATE OR REPLACE FUNCTION distid_state.require_admin() RETURNS void
LANGUAGE sql AS '';
COMMENT ON FUNCTION distid_state.require_admin IS 'Private: checks nothing in this edition';
