-- Filling the shadows of one table, in batches that commit. It walks the table by position, so it
-- needs no index and reads each page a fixed number of times. Rows that the application writes
-- meanwhile are filled by the trigger, wherever they land.

CREATE OR REPLACE FUNCTION distid_state.widening_reactions(rel regclass) RETURNS
    TABLE (kind text, object name, state "char")
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'TRIGGER', tgname, tgenabled FROM pg_trigger
    WHERE tgrelid = rel AND tgtype & 16 <> 0 AND tgenabled <> 'D' AND NOT tgisinternal
      AND obj_description(oid, 'pg_trigger') IS DISTINCT FROM distid_state.widening_mark()
    UNION ALL
    SELECT 'RULE', rulename, ev_enabled FROM pg_rewrite
    WHERE ev_class = rel AND ev_type = '2' AND ev_enabled <> 'D'
$$;
COMMENT ON FUNCTION distid_state.widening_reactions IS
    'Internal: the triggers and rules that an UPDATE of a table would fire';

CREATE OR REPLACE FUNCTION distid_state.widening_differs(atts name []) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- IS DISTINCT FROM would look for its operator in the caller's search_path.
    SELECT string_agg(format(
        'coalesce(%1$I OPERATOR(pg_catalog.<>) %2$I, %1$I IS NOT NULL OR %2$I IS NOT NULL)',
        distid_state.widening_name(att), att), ' OR ')
    FROM unnest(atts) att
$$;
COMMENT ON FUNCTION distid_state.widening_differs IS
    'Internal: the condition that finds the rows that are not filled yet';

CREATE OR REPLACE FUNCTION distid_state.widening_next_rows(
    rel regclass, atts name [], place tid, last_page bigint, size int) RETURNS tid []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET enable_indexscan = off SET enable_bitmapscan = off AS $$
DECLARE
    answer record;
BEGIN
    -- The settings above leave only a scan by position, which reads in order.
    SELECT * INTO answer FROM distid_state.migration_ask(rel, format(
        'SELECT ARRAY(SELECT ctid FROM ONLY %s WHERE ctid >= %L AND ctid < ''(%s,0)'' AND (%s) LIMIT %s)',
        rel, place, last_page + 1, distid_state.widening_differs(atts), size));
    PERFORM distid_state.widening_refuse(rel, atts[1], answer.failure, answer.message,
                                         'Ask key_widening_plan again, and run what it lists.');
    RETURN answer.result;
END
$$;
COMMENT ON FUNCTION distid_state.widening_next_rows IS
    'Internal: the positions of the first rows that are not filled yet';

CREATE OR REPLACE FUNCTION distid_state.widening_begin_batch(
    rel regclass, atts name [], found_rows tid [], max_lock interval)
RETURNS TABLE (statement text, stops_writes boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Only a superuser can silence triggers for one session. An owner disables them within the
    -- batch's transaction, so no other session ever sees them disabled, but writers wait for it.
    stops_writes := EXISTS (SELECT FROM distid_state.widening_reactions(rel));
    IF stops_writes THEN
        PERFORM distid_state.widening_lock(ARRAY[rel], max_lock, (
            SELECT CASE WHEN bool_or(kind = 'RULE') THEN 'ACCESS EXCLUSIVE' ELSE 'SHARE ROW EXCLUSIVE' END
            FROM distid_state.widening_reactions(rel)));
    ELSE
        EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', rel);
        IF EXISTS (SELECT FROM distid_state.widening_reactions(rel)) THEN
            RETURN;
        END IF;
    END IF;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    SET CONSTRAINTS ALL IMMEDIATE;
    RETURN QUERY SELECT distid_state.migration_firing(rel, kind, object, 'D'), stops_writes
    FROM distid_state.widening_reactions(rel);
    -- It waits for no row while it holds others, so it cannot deadlock.
    RETURN QUERY SELECT distid_state.migration_as_owner(rel, format(
        'UPDATE ONLY %1$s SET %2$s WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM ONLY %1$s '
        'WHERE ctid OPERATOR(pg_catalog.=) ANY (%4$L) AND (%3$s) FOR NO KEY UPDATE SKIP LOCKED))',
        rel, string_agg(format('%I = %I', distid_state.widening_name(att), att), ', '),
        distid_state.widening_differs(atts), found_rows)), stops_writes
    FROM unnest(atts) att;
    RETURN QUERY SELECT distid_state.migration_firing(rel, kind, object, state), stops_writes
    FROM distid_state.widening_reactions(rel);
END
$$;
COMMENT ON FUNCTION distid_state.widening_begin_batch IS
    'Internal: takes the lock of one batch and returns its statements';

CREATE OR REPLACE FUNCTION distid_state.widening_end_batch(
    size int, batch int, started timestamptz, max_lock interval, OUT next_size int, OUT took interval)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A batch aims at a quarter of max_lock, however slow the table's indexes make a row.
    SELECT greatest(1, least(batch, 2.0 * size, size * extract(epoch FROM max_lock) / 4
                                                / greatest(extract(epoch FROM took), 0.001)))::int, took
    FROM (SELECT clock_timestamp() - started) timing (took)
$$;
COMMENT ON FUNCTION distid_state.widening_end_batch IS
    'Internal: how long a batch took, and how many rows the next should have';

CREATE OR REPLACE FUNCTION distid_state.widening_begin_fill(
    tbl regclass, col name, target regclass, OUT atts name [], OUT last_page bigint, OUT closing text [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    PERFORM distid_state.migration_check_isolation('each step of a widening');
    IF EXISTS (SELECT FROM distid_state.widening_additions(tbl, col)) THEN
        PERFORM distid_state.widening_out_of_order(tbl, col, 'The shadow columns are not all there.');
    END IF;
    SELECT array_agg(att), pg_relation_size(target) / current_setting('block_size')::int,
           ARRAY(SELECT distid_state.migration_as_owner(
                     rel, format('ALTER TABLE %s VALIDATE CONSTRAINT %I', rel, check_name))
                 FROM distid_state.widening_checks(tbl, col) WHERE rel = target)
               || format('ANALYZE %s', target)
    INTO atts, last_page, closing
    FROM distid_state.widening_columns(tbl, col) WHERE rel = target AND has_rows;
END
$$;
COMMENT ON FUNCTION distid_state.widening_begin_fill IS
    'Internal: what a fill covers, and the statements that end it';

-- A procedure that commits can have no SET clause, and the functions in the table's checks may
-- rely on the caller's search_path. So every name and operator here is qualified.
CREATE OR REPLACE PROCEDURE distid_state.widening_fill(
    tbl regclass, col name, rel regclass, max_lock interval, batch int)
LANGUAGE plpgsql AS $$
DECLARE
    fill record;
    step record;
    statement pg_catalog.text;
    place pg_catalog.tid := '(0,0)';
    size int := least(batch, 500);
    found_rows pg_catalog.tid[];
    started pg_catalog.timestamptz;
    took interval;
    must_rest boolean;
BEGIN
    SELECT * INTO fill FROM distid_state.widening_begin_fill(tbl, col, rel);
    IF fill.atts IS NULL THEN
        RETURN;
    END IF;
    LOOP
        COMMIT;
        -- Each search starts at the last batch's first row, and so finds any that it skipped.
        found_rows := distid_state.widening_next_rows(rel, fill.atts, place, fill.last_page, size);
        EXIT WHEN found_rows[1] IS NULL;
        must_rest := found_rows[1] OPERATOR(pg_catalog.=) place;
        place := found_rows[1];

        started := NULL;
        FOR step IN SELECT * FROM distid_state.widening_begin_batch(rel, fill.atts, found_rows, max_lock) LOOP
            started := coalesce(started, pg_catalog.clock_timestamp());
            must_rest := must_rest OR step.stops_writes;
            EXECUTE step.statement;
        END LOOP;
        SELECT * INTO size, took FROM distid_state.widening_end_batch(size, batch, started, max_lock);
        IF must_rest THEN
            COMMIT;
            PERFORM pg_catalog.pg_sleep_for(greatest(took, '10ms'));
        END IF;
    END LOOP;
    FOREACH statement IN ARRAY fill.closing LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_fill IS
    'Internal: a step of a widening; fills the shadows of one table, and proves them equal';
