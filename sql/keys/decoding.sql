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

CREATE OR REPLACE FUNCTION distid_state.subscribed_parts(tbl regclass) RETURNS TABLE (rel regclass, att name)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT * FROM (SELECT tbl, NULL::name UNION ALL SELECT seq, att FROM distid_state.owned_sequences(tbl) WHERE is_identity) parts (rel, att)
    WHERE EXISTS (SELECT FROM pg_subscription_rel) AND distid_state.is_subscribed(rel)
$$;
COMMENT ON FUNCTION distid_state.subscribed_parts IS 'Internal: a table and the sequences of its identity columns, if subscriptions have them';

CREATE OR REPLACE FUNCTION distid_state.hand_over(source regclass, copy regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET array_nulls = on AS $$
DECLARE
    membership pg_catalog.oid;
    is_exception boolean;
    old pg_catalog.oid;
    new pg_catalog.oid;
BEGIN
    PERFORM distid_state.require_copy(copy, coalesce(source, 0));
    FOR membership, is_exception IN
        SELECT member.oid, puballtables FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid WHERE prrelid = source
    LOOP
        IF is_exception THEN
            -- The only command for EXCEPT replaces the whole list, and would undo what another transaction does to it.
            UPDATE pg_publication_rel SET prrelid = copy WHERE oid = membership;
            UPDATE pg_depend SET refobjid = copy
            WHERE (classid, objid, refclassid) = ('pg_publication_rel'::regclass, membership, 'pg_class'::regclass);
        ELSE
            -- A row filter may use only built-in functions and types, so no code of the owner runs here.
            EXECUTE distid_state.publishing(membership, copy);
            EXECUTE (distid_state.definition('pg_publication_rel'::regclass, membership, 0)).removal;
        END IF;
    END LOOP;
    FOR old, new IN
        SELECT rel, CASE WHEN att IS NULL THEN copy ELSE (SELECT seq FROM distid_state.owned_sequences(copy) own WHERE own.att = part.att AND is_identity) END
        FROM distid_state.subscribed_parts(source) part
    LOOP
        UPDATE pg_subscription_rel SET srrelid = new WHERE srrelid = old;
    END LOOP;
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
    -- From PostgreSQL 19 on, a logical slot raises the level `replica` by itself.
    SELECT prosecdef AND rolsuper AND (EXISTS (SELECT FROM pg_publication) OR CASE current_setting('wal_level')
        WHEN 'replica' THEN current_setting('server_version_num')::int >= 190000 ELSE current_setting('wal_level') = 'logical' END)
    FROM pg_proc proc JOIN pg_roles role ON role.oid = proowner WHERE proc.oid = 'distid_state.conceal'::regproc
$$;
COMMENT ON FUNCTION distid_state.conceals IS 'Internal: whether copies can and must be hidden from logical decoding';
