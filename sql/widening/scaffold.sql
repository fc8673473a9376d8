-- What a widening keeps beside a tree of tables until the swap. All of it belongs to the tables' owner, and
-- is named distid_<OID of the top table>_<part>:
--
--   log      the key of each row that was written since its table's copy began, and the writer's transaction
--   work     the tasks that are done
--   capture  the trigger function that fills the log
--   mirror   near the swap, it makes each writer replay its own rows as it commits; see swap.sql
--   gauges   sequences that hold one number each. Anyone may read one by its OID and run no code of its owner.

CREATE OR REPLACE FUNCTION distid_state.widening_name(top oid, part text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT format('%s.distid_%s_%s', relnamespace::regnamespace, top, part) FROM pg_class WHERE oid = top);
END
$$;
COMMENT ON FUNCTION distid_state.widening_name IS 'Internal: the qualified name of a part of a widening';

CREATE OR REPLACE FUNCTION distid_state.widening_gauge(top oid, gauge text, value bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT CASE WHEN value IS NULL THEN coalesce(pg_sequence_last_value(own.oid), 0) ELSE setval(own.oid, value) END
        FROM pg_class own, pg_class tbl
        WHERE tbl.oid = top AND own.relname = format('distid_%s_%s', top, gauge)::name
          AND (own.relnamespace, own.relowner, own.relkind) = (tbl.relnamespace, tbl.relowner, 'S'));
EXCEPTION WHEN internal_error THEN
    -- That is how PostgreSQL reports a sequence that was dropped while we waited for its lock.
    IF to_regclass(distid_state.widening_name(top, gauge)) IS NOT NULL THEN
        RAISE;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_gauge IS 'Internal: reads a gauge, or sets it; null if there is none';

CREATE OR REPLACE FUNCTION distid_state.widening_shows(top regclass) RETURNS SETOF name
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT pubname FROM pg_publication pub WHERE puballtables OR EXISTS (
        SELECT FROM distid_state.tree(top) rel JOIN pg_class class ON class.oid = rel
        JOIN pg_publication_namespace ON (pnpubid, pnnspid) = (pub.oid, relnamespace))
$$;
COMMENT ON FUNCTION distid_state.widening_shows IS 'Internal: the publications that take in any new table beside a tree';

CREATE OR REPLACE FUNCTION distid_state.widening_scaffold(top regclass, atts name [], types text []) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format($scaffold$
        CREATE %2$s TABLE %1$slog (xid xid8, source oid, %3$s);
        CREATE INDEX ON %1$slog (xid, source);
        CREATE INDEX ON %1$slog (%4$s, source);
        CREATE %2$s TABLE %1$swork (
            turn int, source oid, phase text, statement text, undo text, version text, path text,
            place tid, last_place tid, copied bigint
        ) WITH (autovacuum_enabled = off);
        CREATE INDEX ON %1$swork (source, phase);
        %5$s;
        CREATE FUNCTION %1$scapture() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %6$L;
        CREATE FUNCTION %1$smirror() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
            SET lock_timeout = '50ms' SET row_security = off
            SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS %7$L;
        CREATE CONSTRAINT TRIGGER distid_widening AFTER INSERT ON %1$slog INITIALLY DEFERRED
            FOR EACH ROW WHEN (pg_sequence_last_value(%8$L) > 0) EXECUTE FUNCTION %1$smirror();
        ALTER TABLE %1$slog ENABLE ALWAYS TRIGGER distid_widening;
        SELECT distid_state.strip(%12$L, %14$L), distid_state.strip(%13$L, NULL);
        ALTER TABLE %1$slog REPLICA IDENTITY FULL;
        ALTER TABLE %1$swork REPLICA IDENTITY FULL;
        %9$s; %10$s;
        GRANT SELECT ON SEQUENCE %11$s TO pg_monitor $scaffold$,
        prefix,
        -- A subscriber would stop at a table that it lacks. After a crash, these are empty and the copy starts again.
        CASE WHEN NOT distid_state.conceals() AND EXISTS (SELECT FROM distid_state.widening_shows(top)) THEN 'UNLOGGED' END,
        declared, keys, sequences,
        format($capture$
            DECLARE
                was %1$slog;
                is_now %1$slog;
            BEGIN
                -- If the key was renamed or retyped, the write goes on and the copy starts again.
                BEGIN
                    was := (pg_current_xact_id(), TG_RELID, %2$s);
                    is_now := (pg_current_xact_id(), TG_RELID, %3$s);
                EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception THEN
                    RETURN NULL;
                END;
                IF TG_OP <> 'INSERT' THEN
                    INSERT INTO %1$slog VALUES (was.*);
                    PERFORM nextval(%4$L);
                END IF;
                IF TG_OP <> 'DELETE' AND NOT record_image_eq(was, is_now) THEN
                    INSERT INTO %1$slog VALUES (is_now.*);
                    PERFORM nextval(%4$L);
                END IF;
                RETURN NULL;
            END $capture$, prefix, old_keys, new_keys, prefix || 'logged'),
        format($mirror$
            DECLARE
                since bigint := pg_sequence_last_value(%2$L);
                -- Mostly once, but for each row if the transaction has made all constraints immediate.
                runs int := coalesce(nullif(current_setting(%3$L, true), ''), '0');
            BEGIN
                IF since = 0 OR runs > 50 OR NOT EXISTS (SELECT FROM %1$slog WHERE ctid = NEW.ctid) THEN
                    RETURN NULL;
                END IF;
                PERFORM set_config(%3$L, (runs + 1)::text, true);
                -- The copy must be whole in this snapshot.
                IF runs < 50 AND pg_visible_in_snapshot(since::text::xid8, pg_current_snapshot())
                   AND NOT EXISTS (SELECT FROM %1$slog WHERE xid = NEW.xid OFFSET 50000)
                THEN
                    BEGIN
                        -- This waits for a replay of the same keys, or fails if the snapshot cannot see one.
                        DELETE FROM %1$slog other USING %1$slog own
                        WHERE own.xid = NEW.xid AND other.xid <> NEW.xid AND own.source = other.source AND %4$s;
                        PERFORM nextval(%5$L) FROM %1$slog WHERE xid = NEW.xid;
                        PERFORM distid_state.widening_execute(statement, path, NEW.xid, NEW.xid) FROM %1$swork
                        WHERE phase = 'replay' AND source = ANY (ARRAY(SELECT source FROM %1$slog WHERE xid = NEW.xid));
                        RETURN NULL;
                    EXCEPTION WHEN OTHERS THEN NULL;  -- Whatever it was, the commit must not fail: the log keeps the keys.
                    END;
                END IF;
                PERFORM set_config(%3$L, '51', true), nextval(%6$L);
                RETURN NULL;
            END $mirror$, prefix, prefix || 'mirrors', format('distid_widening.t%s', top::oid), matches, prefix || 'replayed', prefix || 'missed'),
        prefix || 'mirrors',
        distid_state.closing('SEQUENCE ' || gauges, owner),
        distid_state.closing(format('FUNCTION %1$scapture, %1$smirror', prefix), owner), gauges,
        prefix || 'log', prefix || 'work', (SELECT true FROM distid_state.tree(top) rel JOIN pg_class ON oid = rel WHERE relrowsecurity LIMIT 1))
        || CASE WHEN distid_state.conceals()
                THEN format('; SELECT distid_state.conceal(%L, true), distid_state.conceal(%L, true)', prefix || 'log', prefix || 'work')
                ELSE '' END
    FROM distid_state.widening_name(top, '') prefix, distid_state.owner_of(top) owner, LATERAL (
        SELECT string_agg(format('key%s %s', n, type), ', '), string_agg('key' || n, ', '),
               string_agg(format('OLD.%I', att), ', '), string_agg(format('NEW.%I', att), ', '),
               string_agg(format('own.key%1$s %2$s other.key%1$s', n, operator), ' AND ')
        FROM unnest(atts, types, (SELECT operators FROM distid_state.row_identity(top) LIMIT 1)) WITH ORDINALITY listed (att, type, own, n),
             coalesce(own, '=') operator
    ) lists (declared, keys, old_keys, new_keys, matches), LATERAL (
        SELECT string_agg(prefix || gauge, ', '), string_agg(format('CREATE SEQUENCE %s%s MINVALUE 0 START 1', prefix, gauge), '; ')
        FROM unnest('{phase, rows_done, logged, replayed, started_at, remaining, runner, pid, ready, reply, mirrors, missed, turn}'::text[]) gauge
    ) counters (gauges, sequences)
$$;
COMMENT ON FUNCTION distid_state.widening_scaffold IS 'Internal: the statements that make all this, for rows that some columns identify';

CREATE OR REPLACE FUNCTION distid_state.widening_parts(prefix text, owner oid, is_swap boolean) RETURNS TABLE (locked regclass [], removal text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Whoever has read a gauge holds a lock on it until the transaction ends. So the swap leaves them to the last step.
    SELECT ARRAY(SELECT tgrelid::regclass FROM pg_trigger WHERE oid = ANY (triggers) AND tgconstraint = 0) || relations,
           concat_ws('; ', 'DROP FUNCTION ' || functions || ' CASCADE', 'DROP TABLE ' || tables, 'DROP SEQUENCE ' || gauges)
    FROM (
        SELECT array_agg(oid::regclass ORDER BY relkind = 'S', oid),
               string_agg(oid::regclass::text, ', ') FILTER (WHERE relkind <> 'S' AND NOT (is_swap AND relname ~ '[0-9]$')),
               string_agg(oid::regclass::text, ', ') FILTER (WHERE relkind = 'S')
        FROM pg_class WHERE relname > prefix::name AND relname < (prefix || '~')::name AND relowner = owner
          AND (relkind IN ('r', 'p') OR relkind = 'S' AND NOT is_swap)
    ) classes (relations, tables, gauges), (
        SELECT string_agg(DISTINCT proc.oid::regprocedure::text, ', '), array_agg(objid)
        FROM pg_proc proc LEFT JOIN pg_depend ON (refclassid, refobjid) = (proc.tableoid, proc.oid)
        WHERE proname IN ((prefix || 'capture')::name, (prefix || 'mirror')::name) AND proowner = owner AND prorettype = 'trigger'::regtype
    ) routines (functions, triggers)
    WHERE coalesce(functions, tables, gauges) IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.widening_parts IS 'Internal: how to drop the parts of a widening, or those that its swap drops';

CREATE OR REPLACE FUNCTION distid_state.widening_orphans() RETURNS TABLE (subject regclass, owner regrole, removal text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT gauge.oid, relowner, removal
    FROM pg_class gauge, substring(relname FROM '^distid_[0-9]+_') prefix, distid_state.widening_parts(prefix, relowner, false)
    WHERE relname ~ '^distid_[0-9]+_phase$' AND relkind = 'S'
      AND NOT EXISTS (SELECT FROM pg_class WHERE oid = (substring(prefix FROM '[0-9]{1,10}')::bigint % 4294967296)::oid)
      AND NOT EXISTS (SELECT FROM pg_proc proc JOIN pg_depend ON (refclassid, refobjid) = (proc.tableoid, proc.oid)
                      WHERE proname = (prefix || 'capture')::name)
$$;
COMMENT ON FUNCTION distid_state.widening_orphans IS 'Internal: what is left of the widenings whose tables are swapped or dropped';

CREATE OR REPLACE FUNCTION distid_state.widening_remains(top oid, is_swap boolean DEFAULT false)
RETURNS TABLE (owner regrole, locked regclass [], removal text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- After a restore the names hold another OID, which the triggers' function tells.
    SELECT owner, locked, removal FROM (
        SELECT format('distid_%s_', top), relowner FROM pg_class WHERE oid = top
        UNION
        SELECT substring(proname FROM '^distid_[0-9]+_'), proowner
        FROM distid_state.tree(top) rel JOIN pg_trigger ON (tgrelid, tgname) = (rel, 'distid_widening') JOIN pg_proc proc ON proc.oid = tgfoid
    ) prefixes (prefix, owner), distid_state.widening_parts(prefix, owner, is_swap)
$$;
COMMENT ON FUNCTION distid_state.widening_remains IS 'Internal: what a widening has put beside a tree, and how to drop it';

CREATE OR REPLACE FUNCTION distid_state.widening_clear(tops regclass [], max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.take_locks(ARRAY(SELECT unnest(locked) FROM unnest(tops) top, distid_state.widening_remains(top)), max_lock);
    PERFORM distid_state.perform(ARRAY(
        SELECT (owner, removal, NULL)::distid_state.action
        FROM unnest(tops) top, distid_state.widening_remains(top)), 'pg_catalog, pg_temp');
END
$$;
COMMENT ON FUNCTION distid_state.widening_clear IS 'Internal: drops the copies of some trees, and all that serves them';
