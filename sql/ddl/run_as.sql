-- Running a statement with the rights of an object's owner, and not the caller's. Rewriting a table
-- calls the functions in its checks, planning a query those in its indexes, and even parsing a view
-- can call those of a domain.

CREATE OR REPLACE FUNCTION distid_state.execute_under(statement text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION distid_state.execute_under IS
    'Internal: runs a statement under a search_path, with the caller''s rights';

CREATE OR REPLACE FUNCTION distid_state.execute_in_index(statement text, path text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.execute_under(statement, path);
    RETURN true;
END
$$;
COMMENT ON FUNCTION distid_state.execute_in_index IS
    'Internal: execute_under, declared so that an index may call it';

CREATE OR REPLACE FUNCTION distid_state.migration_is_trusted(owner regrole) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Code can undo SET ROLE and SET SESSION AUTHORIZATION, so the role that logged in counts too.
    SELECT rolsuper OR rolname = current_user
                       AND oid IN (SELECT usesysid FROM pg_stat_get_activity(pg_backend_pid()))
    FROM pg_roles WHERE oid = owner
$$;
COMMENT ON FUNCTION distid_state.migration_is_trusted IS
    'Internal: whether a role already has all the rights of this session';

CREATE OR REPLACE FUNCTION distid_state.run_as(
    owner regrole, statement text, path text DEFAULT 'pg_catalog, pg_temp') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF owner::text = quote_ident(current_user) AND distid_state.migration_is_trusted(owner) THEN
        PERFORM distid_state.execute_under(statement, path);
        RETURN;
    END IF;
    -- Under SECURITY DEFINER, code could leave a deferred trigger or a setting behind for the
    -- caller. An index build is PostgreSQL's own sandbox: it runs as the table's owner, as a
    -- security-restricted operation. With one row, it runs the statement once.
    CREATE TEMP TABLE distid_run_as (statement text, path text) USING heap;
    INSERT INTO pg_temp.distid_run_as VALUES (run_as.statement, run_as.path);
    EXECUTE format('ALTER TABLE pg_temp.distid_run_as OWNER TO %s', owner);
    CREATE INDEX ON pg_temp.distid_run_as (distid_state.execute_in_index(statement, path));
    DROP TABLE pg_temp.distid_run_as;
END
$$;
COMMENT ON FUNCTION distid_state.run_as IS
    'Internal: runs a statement with only the rights of a role that the caller is a member of';

CREATE OR REPLACE FUNCTION distid_state.migration_as_owner(rel regclass, statement text) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    -- The functions of a table's checks may rely on the caller's search_path.
    SELECT CASE WHEN distid_state.migration_is_trusted(relowner) THEN statement ELSE format(
        'SELECT distid_state.run_as(%L, %L, pg_catalog.current_setting(''search_path''))',
        relowner::regrole, statement) END
    FROM pg_class WHERE oid = rel
$$;
COMMENT ON FUNCTION distid_state.migration_as_owner IS
    'Internal: a statement that may call a table''s functions, wrapped to run as the table''s owner';

CREATE OR REPLACE FUNCTION distid_state.migration_create(
    owner regrole, label text, statement text, conforming text DEFAULT 'on') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET check_function_bodies = off SET default_tablespace = ''
SET escape_string_warning = off AS $$
DECLARE
    own_conforming text := current_setting('standard_conforming_strings');
    own_nulls text := current_setting('array_nulls');
    own_xml text := current_setting('xmloption');
BEGIN
    -- These also change what users' functions compute, so only a definition that needs one gets it.
    PERFORM set_config('standard_conforming_strings', conforming, true) WHERE strpos(statement, chr(92)) > 0;
    PERFORM set_config('array_nulls', 'on', true) WHERE statement ~ 'NULL[,}]';
    PERFORM set_config('xmloption', 'content', true) WHERE statement ~ '::xml|^CREATE (MATERIALIZED )?VIEW';
    IF owner IS NULL THEN
        EXECUTE statement;
    ELSE
        PERFORM distid_state.run_as(owner, statement);
    END IF;
    PERFORM set_config('standard_conforming_strings', own_conforming, true), set_config('array_nulls', own_nulls, true),
            set_config('xmloption', own_xml, true);
EXCEPTION
    WHEN grouping_error OR insufficient_privilege THEN RAISE;
    WHEN syntax_error_or_access_rule_violation THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s cannot be made again on the widened column', label),
            DETAIL = format('PostgreSQL says: %s.', SQLERRM),
            HINT = 'Change or drop it first. A function that it passes the key to must take bigint.';
END
$$;
COMMENT ON FUNCTION distid_state.migration_create IS
    'Internal: makes a dropped object again, as its owner, or as the caller if that is null';

CREATE OR REPLACE FUNCTION distid_state.migration_creation(owner regrole, label text, statement text)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT distid_state.migration_create(%L, %L, %L%s)', owner, label, statement,
                  CASE current_setting('standard_conforming_strings') WHEN 'off' THEN ', conforming => ''off''' END)
    WHERE statement IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.migration_creation IS
    'Internal: the statement that calls migration_create';
