-- distid's own schemas, and a database's snowflake mark. These names end up in dumps, so
-- they are a storage format.

CREATE SCHEMA IF NOT EXISTS distid_state;
COMMENT ON SCHEMA distid_state IS 'distid''s marks and internal functions';
CREATE SCHEMA IF NOT EXISTS distid_tags;
COMMENT ON SCHEMA distid_tags IS
'One sequence for each local tag; change them only through the segment functions';
CREATE SCHEMA IF NOT EXISTS distid_global_tags;
COMMENT ON SCHEMA distid_global_tags IS
'One sequence for each global tag; change them only through the segment functions';
CREATE SCHEMA IF NOT EXISTS distid_coordinator;
COMMENT ON SCHEMA distid_coordinator IS 'What other servers call when this database is their coordinator';

-- For a relation that is made after the install, whatever its creator's default privileges say.
CREATE OR REPLACE FUNCTION distid_state.seal(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee pg_catalog.text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.oid = relation AND a.grantee <> c.relowner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantee);
    END LOOP;
    EXECUTE format('GRANT SELECT ON %s TO PUBLIC', relation);
END
$$;
COMMENT ON FUNCTION distid_state.seal(regclass) IS
'Private: makes a relation readable by all, and writable by its owner alone';

CREATE SEQUENCE IF NOT EXISTS distid_state.mark MINVALUE -1 START 0;
COMMENT ON SEQUENCE distid_state.mark IS 'No snowflake of this database is above this ID';
CREATE SEQUENCE IF NOT EXISTS distid_state.layout_epoch MINVALUE -9223372036854775807 START 0;
COMMENT ON SEQUENCE distid_state.layout_epoch IS
'Epoch of the layout that this database issues under, in Unix milliseconds';
CREATE SEQUENCE IF NOT EXISTS distid_state.layout_bits MINVALUE 0 START 0;
COMMENT ON SEQUENCE distid_state.layout_bits IS
'Tick and bit counts of the layout that this database issues under';

-- Only the portable edition uses these two, but a subscriber needs every sequence that its publisher has.
CREATE SEQUENCE IF NOT EXISTS distid_state.witness;
COMMENT ON SEQUENCE distid_state.witness IS 'distid never writes this, so a write shows that all sequences may have been set';
CREATE SEQUENCE IF NOT EXISTS distid_state.witness_lsn MINVALUE 0;
COMMENT ON SEQUENCE distid_state.witness_lsn IS 'The WAL position of the last write of the witness that has been made good';
