-- After the swaps: the keys' sequences, the constraints that wait to be validated, and the parked views.

CREATE OR REPLACE FUNCTION distid_state.widening_sequences(key distid_state.survey) RETURNS TABLE (seq regclass, statement text, actor regrole)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT seqrelid::regclass, concat(
        'ALTER SEQUENCE ', seqrelid::regclass, ' AS bigint', CASE WHEN is_capped THEN CASE WHEN seqincrement > 0 THEN ' NO MAXVALUE' ELSE ' NO MINVALUE' END END,
        CASE WHEN has_wrapped THEN format('; SELECT pg_catalog.setval(%1$L, greatest(last_value, (SELECT max(%2$I) FROM %3$s))) FROM %1$s',
                                          seqrelid::regclass, att, rel) END),
           distid_state.owner_of(CASE WHEN has_wrapped THEN rel ELSE seqrelid END)
    FROM (
        SELECT seq, rel, att FROM unnest(key.columns), distid_state.column_sequences(rel, att) WHERE is_key AND is_root
        UNION
        SELECT seq, rel, att FROM distid_state.fed_columns() WHERE kind = 'sequence' AND (rel, att) IN (SELECT rel, att FROM unnest(key.columns) WHERE is_key)
    ) fed JOIN pg_sequence ON seqrelid = seq, LATERAL (
        SELECT CASE WHEN seqincrement > 0 THEN seqmax = 2147483647 ELSE seqmin IN (-2147483648, -2147483647) END,
               -- It was restarted below zero when it ran out, and is now on its way back to the old keys.
               CASE WHEN seqincrement > 0 AND seqmin < 0 THEN (
                   SELECT next_id BETWEEN -2147483648 AND highest
                   FROM distid_state.sequence_position(seqrelid), distid_state.highest_key(rel, att)) END
    ) states (is_capped, has_wrapped)
    WHERE seqtypid <> 'int8'::regtype OR is_capped OR has_wrapped
$$;
COMMENT ON FUNCTION distid_state.widening_sequences IS 'Internal: the sequences that would keep a wide key from going on, and what frees each';

CREATE OR REPLACE FUNCTION distid_state.widening_leftovers(max_lock interval) RETURNS text []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET intervalstyle = 'postgres' AS $$
    SELECT ARRAY(
        SELECT distid_state.action_text(actor, statement) FROM distid_state.validations() WHERE pg_has_role(actor, 'USAGE')
    ) || ARRAY(
        -- The innermost was parked last.
        SELECT format('SELECT distid_state.widening_unpark(%L, %L, pg_catalog.current_setting(''search_path''))', holder, max_lock)
        FROM distid_state.widening_parked() GROUP BY holder ORDER BY holder::oid DESC
    ) || ARRAY(SELECT distid_state.action_text(owner, removal) FROM distid_state.widening_orphans() WHERE pg_has_role(owner, 'USAGE'))
$$;
COMMENT ON FUNCTION distid_state.widening_leftovers IS 'Internal: the statements for what the swaps have put off';

CREATE OR REPLACE FUNCTION distid_state.widening_last_statements(keys text [], after text, skipped text [], max_lock interval)
RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' SET quote_all_identifiers = off AS $$
DECLARE
    key distid_state.survey := distid_state.survey_of_many(distid_state.labelled_columns(keys), '{}');
BEGIN
    PERFORM distid_state.widening_check_limits(max_lock, 1, 1, '0'), distid_state.require_read_committed('each step of a widening');
    PERFORM distid_state.widening_out_of_order(format('Column %s is not widened yet.', label))
    FROM unnest(key.columns || distid_state.labelled_columns(array_remove(ARRAY[after], NULL))) WHERE is_narrow AND is_root AND label <> ALL (skipped);
    RETURN ARRAY(
        SELECT DISTINCT format('SELECT distid_state.take_locks(%L, %L); %s', ARRAY[seq], max_lock, distid_state.action_text(actor, statement))
        FROM distid_state.widening_sequences(key)
    ) || distid_state.widening_leftovers(max_lock);
END
$$;
COMMENT ON FUNCTION distid_state.widening_last_statements IS 'Internal: what the last step has left to do';

CREATE OR REPLACE PROCEDURE distid_state.widening_finish(
    keys text [], after text DEFAULT NULL, skipped text [] DEFAULT '{}', max_lock interval DEFAULT '500ms')
LANGUAGE plpgsql AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY distid_state.widening_last_statements(keys, after, skipped, max_lock) LOOP
        COMMIT;
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_finish IS 'Internal: the last step of key_widening_plan';

CREATE OR REPLACE FUNCTION distid_state.widening_cancel(tbl regclass, col name, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key distid_state.survey := distid_state.survey_of(tbl, col);
    tops pg_catalog.regclass[] := ARRAY(
        SELECT DISTINCT top FROM unnest(key.columns), distid_state.tree_top(rel) top
        WHERE is_root AND EXISTS (SELECT FROM distid_state.widening_remains(top))
          -- A copy that serves only other keys stays.
          AND (distid_state.widening_rivals(key.columns, ARRAY[top]) = '{}'
               OR distid_state.widening_rivals(key.columns, ARRAY[top]) <> distid_state.widening_rivals('{}', ARRAY[top])));
    statement pg_catalog.text;
    wide pg_catalog.text := (SELECT string_agg(label, ', ' ORDER BY label) FROM unnest(key.columns) WHERE is_root AND NOT is_narrow);
BEGIN
    PERFORM distid_state.require_read_committed('key_widening_cancel');
    PERFORM distid_state.refuse(format('cannot cancel the widening of %s.%I', tbl, key.col), ARRAY(
        SELECT DISTINCT ('42501', format('The copy of %s belongs to role %s.', top, owner),
                         format('Run it as a role that is also a member of %s.', owner))::distid_state.finding
        FROM unnest(tops) top, distid_state.widening_remains(top) WHERE NOT pg_has_role(owner, 'USAGE')));
    -- This stops a step that is running, after its present transaction.
    PERFORM distid_state.widening_gauge(top, 'runner', 0) FROM unnest(tops) top;
    FOREACH statement IN ARRAY distid_state.widening_leftovers('500ms') LOOP
        BEGIN
            PERFORM distid_state.execute_under(statement, path);
        EXCEPTION WHEN integrity_constraint_violation OR data_exception OR syntax_error_or_access_rule_violation THEN
            RAISE WARNING USING MESSAGE = SQLERRM, DETAIL = format('This is left undone: %s', statement),
                HINT = 'Mend that, and call key_widening_cancel again.';
        END;
    END LOOP;
    PERFORM distid_state.widening_clear(tops, '500ms');
    RAISE NOTICE '%', concat(
        CASE tops WHEN '{}' THEN format('there is nothing to undo for %s.%I', tbl, key.col)
                  ELSE format('removed the copy of %s', array_to_string(tops, ', ')) END, '; these stay bigint: ' || wide,
        (SELECT '; the last step of key_widening_plan is left, for ' || min(seq::text) FROM distid_state.widening_sequences(key)
         WHERE NOT EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow)));
END
$$;
COMMENT ON FUNCTION distid_state.widening_cancel IS 'Internal: key_widening_cancel, with the caller''s search_path as an argument';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_cancel(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.widening_cancel(tbl, col, pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_cancel(regclass, name) IS
    'Removes the copies that a widening has not swapped yet; tables that are swapped stay wide';
