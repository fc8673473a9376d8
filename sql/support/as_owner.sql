-- Running a statement on a table with only the rights of its owner, whose code it may call: checks,
-- index expressions and domains. That code may rely on `path`, the caller's search_path.

CREATE OR REPLACE FUNCTION distid_state.under_path(statement text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION distid_state.under_path(text, text) IS
'Internal: runs a statement under a search_path, with the caller''s rights';

CREATE OR REPLACE FUNCTION distid_state.under_path_in_index(statement text, path text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.under_path(statement, path);
    RETURN true;
END
$$;
COMMENT ON FUNCTION distid_state.under_path_in_index(text, text) IS
'Internal: under_path, declared so that an index may call it';

CREATE OR REPLACE FUNCTION distid_state.as_owner_of(rel regclass, statement text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = rel);
BEGIN
    IF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must be owner of table %s', rel),
            DETAIL = format('It belongs to %s.', owner),
            HINT = 'Run this as a member of that role.';
    END IF;
    -- Code can undo SET ROLE and SET SESSION AUTHORIZATION, so the role that logged in counts too.
    IF (SELECT rolname = current_user AND (rolsuper OR oid IN (SELECT usesysid FROM pg_stat_get_activity(pg_backend_pid())))
        FROM pg_roles WHERE oid = owner)
    THEN
        PERFORM distid_state.under_path(statement, path);
        RETURN;
    END IF;
    -- An index build is PostgreSQL's own sandbox: it runs as the table's owner, and can leave no
    -- deferred trigger or setting behind. With one row, it runs the statement once.
    CREATE TEMP TABLE distid_as_owner (statement text, path text) USING heap;
    INSERT INTO pg_temp.distid_as_owner VALUES (as_owner_of.statement, as_owner_of.path);
    EXECUTE format('ALTER TABLE pg_temp.distid_as_owner OWNER TO %s', owner);
    CREATE INDEX ON pg_temp.distid_as_owner (distid_state.under_path_in_index(statement, path));
    DROP TABLE pg_temp.distid_as_owner;
END
$$;
COMMENT ON FUNCTION distid_state.as_owner_of(regclass, text, text) IS
'Internal: runs a statement with only the rights of a table''s owner';
