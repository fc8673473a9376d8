-- Recording the keys that a migration finds, so that none is read as a time.

CREATE OR REPLACE FUNCTION distid_state.keep_old_keys(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key distid_state.survey := distid_state.survey_of(tbl, col);
    most bigint := distid_state.old_keys_limit();
    -- A sequence also knows the keys of deleted rows, and of rows that a policy hides. An application may still use up its last step.
    drawn bigint[] := ARRAY(
        SELECT last_id + CASE WHEN last_id < most AND seqincrement BETWEEN 2 AND 2147483647 THEN seqincrement - 1 ELSE 0 END
        FROM unnest(key.sequences) seq JOIN pg_sequence ON seqrelid = seq, distid_state.sequence_position(seq));
    top bigint := (SELECT max(id) FROM unnest(drawn) id);
    part pg_catalog.regclass;
BEGIN
    PERFORM distid_state.raise_old_keys(tbl, greatest(result::bigint, (SELECT max(id) FROM unnest(drawn) id WHERE id <= most)))
    FROM distid_state.ask(tbl, format('SELECT max(%1$I)::bigint FROM %2$s WHERE %1$I <= %3$s', key.col, tbl, most))
    WHERE (SELECT relpersistence FROM pg_class WHERE oid = tbl) <> 't';

    -- After a revert, a sequence counts on among the snowflakes of other tables, so its keys cannot be declared old.
    -- Their partitions are dated by their latest rows instead. No sequence gives more than 2^40 keys.
    FOR part IN
        SELECT existing.part FROM unnest(key.columns) JOIN pg_partitioned_table ON (partrelid, partattrs[0]) = (rel, num),
            distid_state.partitions_existing(rel) existing
        WHERE top > most AND CASE WHEN partstrat = 'r' AND partnatts = 1 THEN ids && int8range(top - (1::bigint << 40), top, '(]') END
          AND ends < clock_timestamp()
    LOOP
        BEGIN
            PERFORM distid_state.partitions_date(part::text, clock_timestamp() + interval '1 s', current_setting('search_path'));
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('must be owner of partition %s', part),
                DETAIL = 'It holds keys from a sequence, and snowflake_partitions would detach it too early.',
                HINT = format('Run it as a role that is also a member of %s.', distid_state.owner_of(part));
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.keep_old_keys IS 'Internal: records the keys that a column has before its first snowflake';

CREATE OR REPLACE FUNCTION distid_state.old_keys_actions(key distid_state.survey) RETURNS distid_state.action []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT (NULL, format('SELECT distid_state.keep_old_keys(%L, %L)', key.tbl, key.col),
                'No lock on the table; no rewrite. Records that the existing keys are no snowflakes.')::distid_state.action
        WHERE EXISTS (SELECT FROM unnest(key.columns) WHERE is_key AND NOT is_done
                      AND (is_narrow OR distid_state.base_type(declared) IN ('int8'::regtype, 'numeric'::regtype))))
$$;
COMMENT ON FUNCTION distid_state.old_keys_actions IS 'Internal: the step of a migration that records its old keys';
