-- Logical replication knows a table by its OID, and no command of a table's owner changes that. The extension
-- runs these two functions as a superuser. In the portable edition they have the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.require_copy(copy regclass, source regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class own, pg_class other
        WHERE (own.oid, other.oid) = (copy, coalesce(source, copy)) AND own.relkind IN ('r', 'p')
          AND own.relname ~ ('^distid_[0-9]+_' || coalesce(source::oid::text, '([0-9]+|log|work)') || '$')
          AND (own.relowner, own.relnamespace) = (other.relowner, other.relnamespace) AND pg_has_role(session_user, own.relowner, 'MEMBER')
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s is no copy of a table of yours', coalesce(copy::text, 'NULL')),
            DETAIL = format('Role %I called a function that is only a part of a widening.', session_user),
            HINT = 'Run the statements of key_widening_plan.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_copy IS 'Internal: raises an error unless a table is a copy that the session''s role has made';

CREATE OR REPLACE FUNCTION distid_state.conceal(copy regclass, is_hidden boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_copy(copy, NULL);
    EXECUTE format('LOCK TABLE ONLY %s', copy);
    -- PostgreSQL marks the new file of its own rewrites so, and logical decoding skips their rows.
    UPDATE pg_class SET relrewrite = CASE WHEN is_hidden THEN oid ELSE 0 END
    WHERE oid IN (copy, (SELECT reltoastrelid FROM pg_class WHERE oid = copy));
END
$$;
COMMENT ON FUNCTION distid_state.conceal IS 'Internal: hides the rows of a copy from logical decoding, or shows them';

CREATE OR REPLACE FUNCTION distid_state.hand_over(source regclass, copy regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET array_nulls = on AS $$
DECLARE
    membership oid;
BEGIN
    PERFORM distid_state.require_copy(copy, coalesce(source, 0));
    -- A row filter may use only built-in functions and types, so no code of the owner runs here.
    FOREACH membership IN ARRAY ARRAY(SELECT oid FROM pg_publication_rel WHERE prrelid = source) LOOP
        EXECUTE distid_state.publishing(membership, copy);
        EXECUTE (distid_state.definition('pg_publication_rel'::regclass, membership, 0)).removal;
    END LOOP;
    IF EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = source) THEN
        UPDATE pg_subscription_rel SET srrelid = copy WHERE srrelid = source;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.hand_over IS 'Internal: moves a table''s publications and subscriptions to its copy';

CREATE OR REPLACE FUNCTION distid_state.hands_over_as() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN prosecdef THEN proowner::regrole ELSE quote_ident(current_user)::regrole END
    FROM pg_proc WHERE oid = 'distid_state.hand_over'::regproc
$$;
COMMENT ON FUNCTION distid_state.hands_over_as IS 'Internal: the role whose rights hand_over has';

CREATE OR REPLACE FUNCTION distid_state.conceals() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- A copy is made with its owner's rights, so a caller's own do not count.
    SELECT prosecdef AND rolsuper AND (current_setting('wal_level') = 'logical' OR EXISTS (SELECT FROM pg_publication))
    FROM pg_proc proc JOIN pg_roles role ON role.oid = proowner WHERE proc.oid = 'distid_state.conceal'::regproc
$$;
COMMENT ON FUNCTION distid_state.conceals IS 'Internal: whether copies can and must be hidden from logical decoding';
