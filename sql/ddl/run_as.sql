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

CREATE OR REPLACE FUNCTION distid_state.is_trusted(owner regrole) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Code can undo SET ROLE and SET SESSION AUTHORIZATION, so the role that logged in counts too.
    SELECT rolsuper OR rolname = current_user
                       AND oid IN (SELECT usesysid FROM pg_stat_get_activity(pg_backend_pid()))
    FROM pg_roles WHERE oid = owner
$$;
COMMENT ON FUNCTION distid_state.is_trusted IS
    'Internal: whether a role already has all the rights of this session';

CREATE OR REPLACE FUNCTION distid_state.run_as(
    owner regrole, statement text, path text DEFAULT 'pg_catalog, pg_temp') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF owner::text = quote_ident(current_user) AND distid_state.is_trusted(owner) THEN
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

CREATE OR REPLACE FUNCTION distid_state.as_owner_of(rel regclass, statement text, path text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.refuse(format('must be owner of table %s', rel), ARRAY[
        ('42501', format('It belongs to %s.', owner), 'Run this as a member of that role.')::distid_state.finding])
    FROM distid_state.owner_of(rel) owner WHERE NOT pg_has_role(owner, 'USAGE');
    SELECT distid_state.run_as(distid_state.owner_of(rel), statement, path)
$$;
COMMENT ON FUNCTION distid_state.as_owner_of IS 'Internal: runs a statement with only the rights of a table''s owner';

-- It sets no search_path, so that the statements run under the caller's.
CREATE OR REPLACE FUNCTION distid_state.execute_all(statements text [], deadline numeric) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        IF deadline IS NOT NULL THEN
            PERFORM distid_state.wait_until(pg_catalog.to_timestamp(deadline::pg_catalog.float8));
        END IF;
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.execute_all IS
    'Internal: runs statements in order; none waits for a lock past a deadline in Unix time';

CREATE OR REPLACE FUNCTION distid_state.perform(actions distid_state.action [], path text, deadline timestamptz DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    runner pg_catalog.regrole;
    batch pg_catalog.text;
BEGIN
    -- A change of role costs a few milliseconds, so neighbours share one.
    FOR runner, batch IN
        SELECT actor, format('SELECT distid_state.execute_all(%L, %L)', array_agg(statement ORDER BY ordinality),
                             extract(epoch FROM deadline))
        FROM (SELECT *, ordinality - row_number() OVER (PARTITION BY actor ORDER BY ordinality) AS run
              FROM unnest(actions) WITH ORDINALITY) runs
        GROUP BY actor, run ORDER BY min(ordinality)
    LOOP
        IF runner IS NULL THEN
            PERFORM distid_state.execute_under(batch, path);
        ELSE
            PERFORM distid_state.run_as(runner, batch, path);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.perform IS 'Internal: runs actions in order, each as its role';

CREATE OR REPLACE FUNCTION distid_state.action_text(actor regrole, statement text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN actor IS NULL OR actor::text = quote_ident(current_user) AND distid_state.is_trusted(actor) THEN statement
        ELSE format('SELECT distid_state.run_as(%L, %L, pg_catalog.current_setting(''search_path''))', actor, statement) END
$$;
COMMENT ON FUNCTION distid_state.action_text IS 'Internal: an action as one statement for this session';
