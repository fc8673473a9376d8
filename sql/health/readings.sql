-- Where each key's generator stands, and which keys of the table lie ahead of it. These come from an
-- index, so no table is scanned.

CREATE OR REPLACE FUNCTION distid_state.key_indexes(tbl regclass, col name, OUT indexes oid [], OUT is_unique boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE tree (rel, has_children) AS (
        SELECT oid, relhassubclass FROM pg_class WHERE oid = tbl
        UNION ALL
        SELECT child.* FROM tree, LATERAL (
            SELECT oid, relhassubclass FROM pg_inherits JOIN pg_class ON oid = inhrelid
            WHERE has_children AND inhparent = rel
              -- A child that is no partition takes its rows under its own default.
              AND (relispartition OR (
                  SELECT count(DISTINCT pg_get_expr(adbin, 0)) = 1
                  FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                  WHERE attrelid IN (tbl, inhrelid) AND attname = col AND attgenerated = ''))
            OFFSET 0) child
    )
    SELECT array_agg(indexrelid), bool_or(indisunique) FROM tree, LATERAL (
        SELECT indexrelid, indisunique FROM pg_index
        WHERE indrelid = rel AND indisvalid AND indpred IS NULL
          AND indkey[0] = (SELECT attnum FROM pg_attribute WHERE (attrelid, attname) = (rel, col))
          AND (SELECT relkind FROM pg_class WHERE oid = indexrelid) = 'i'
          AND (SELECT opcfamily FROM pg_opclass WHERE oid = indclass[0]) = 1976 -- integer_ops of btree
        ORDER BY indisunique DESC LIMIT 1) best
$$;
COMMENT ON FUNCTION distid_state.key_indexes IS 'Internal: an index that starts with a column, for each table that stores its rows';

CREATE OR REPLACE FUNCTION distid_state.keys_ahead(indexes oid [], next_id numeric, bound bigint, step bigint)
RETURNS bigint [] LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Between the numbers of a series may lie those of other servers.
    most int := CASE WHEN step IN (1, -1) THEN 1 ELSE 1000 END;
    index pg_catalog.oid;
    keys bigint[];
    last_keys bigint[];
    ends bigint[] := '{}';
BEGIN
    IF sign(step) * next_id > sign(step) * bound::numeric THEN
        RETURN '{}';
    END IF;
    FOREACH index IN ARRAY indexes LOOP
        keys := distid_state.indexed_keys(index, next_id::bigint, bound, most);
        IF keys IS NULL THEN
            RETURN NULL;
        ELSIF keys <> '{}' THEN
            last_keys := distid_state.indexed_keys(index, bound, next_id::bigint, most);
            SELECT array_remove(ARRAY[min(key), max(key)], NULL) INTO ends
            FROM unnest(ends || keys || last_keys) key WHERE mod(key - next_id, step) = 0;
            -- The series may go on anywhere between the two samples.
            IF ends <> '{}' AND most > 1 AND cardinality(last_keys) = most THEN
                SELECT ARRAY[min(key), max(key)] INTO ends
                FROM unnest(ends || (last_keys[most] - mod(last_keys[most] - next_id, step))::bigint) key;
            END IF;
        END IF;
    END LOOP;
    RETURN ends;
END
$$;
COMMENT ON FUNCTION distid_state.keys_ahead IS
    'Internal: the lowest and highest stored key that a series has yet to give, or NULL if they cannot be read';

CREATE OR REPLACE FUNCTION distid_state.take_readings(questions jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- The keys are those of this statement's snapshot, which is older than each position. So a key
    -- that a session draws meanwhile is not taken for one that lies ahead.
    SELECT jsonb_object_agg(n, jsonb_build_object(
        'last_id', last_id, 'next_id', resumes_at, 'obstacle', obstacle,
        'taken', CASE WHEN indexes IS NULL THEN '{}'
                      WHEN seq IS NULL THEN (
                          SELECT CASE WHEN bool_and(keys IS NOT NULL) THEN coalesce(
                              (array_agg(key ORDER BY key DESC) FILTER (WHERE key IS NOT NULL))[:100], '{}')
                              || ARRAY(SELECT old FROM unnest(indexes) one, unnest(distid_state.indexed_keys(one, old_limit, 1, 1)) old) END
                          FROM unnest(indexes) index
                          CROSS JOIN distid_state.indexed_keys(index, 9223372036854775807, bound, 100) keys
                          LEFT JOIN unnest(keys) key ON true)
                      WHEN obstacle IS NULL THEN distid_state.keys_ahead(indexes, resumes_at, bound, step) END))
    FROM jsonb_to_recordset(questions) AS (n text, seq oid, indexes oid [], bound bigint, step bigint, wraps_to bigint, old_limit bigint)
    LEFT JOIN LATERAL (SELECT * FROM distid_state.sequence_position(seq) WHERE seq IS NOT NULL OFFSET 0) position ON true,
    LATERAL (SELECT CASE WHEN sign(step) * next_id > sign(step) * bound::numeric THEN coalesce(wraps_to, next_id)
                         ELSE next_id END) cycle (resumes_at)
$$;
COMMENT ON FUNCTION distid_state.take_readings IS 'Internal: the answers to the questions of own_readings, by their numbers';

CREATE OR REPLACE FUNCTION distid_state.owners_readings(tbl regclass, questions jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- In the query's text, they would be copied into the context of each error that frees a lock.
    SELECT set_config('distid_state.questions', questions::text, true);
    SELECT result::jsonb
    FROM distid_state.ask(tbl, 'SELECT distid_state.take_readings(current_setting(''distid_state.questions'')::jsonb)')
$$;
COMMENT ON FUNCTION distid_state.owners_readings IS 'Internal: take_readings as a table''s owner, or NULL if that fails';

CREATE OR REPLACE FUNCTION distid_state.own_readings(of_snowflakes boolean, tables regclass []) RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, is_bare boolean, room bigint, narrowest text,
    last_id bigint, next_id numeric, obstacle text,
    taken bigint [], -- for a series, as keys_ahead; for snowflakes, the highest keys above the mark, and of the first hour
    is_unique boolean)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS MATERIALIZED (
        SELECT row_number() OVER ()::text AS n, fed.*, indexes, is_unique, relowner, seqincrement,
               CASE WHEN seqincrement > 0 THEN seqmax WHEN seqincrement < 0 THEN seqmin
                    ELSE (SELECT least(coalesce(last_id, 0), 9223372036854775806) + 1
                          FROM distid_state.sequence_position('distid_state.mark')) END AS bound,
               CASE WHEN seqcycle THEN CASE WHEN seqincrement > 0 THEN seqmin ELSE seqmax END END AS wraps_to
        FROM distid_state.fed_keys() fed JOIN pg_class ON oid = rel LEFT JOIN pg_sequence ON seqrelid = seq
        LEFT JOIN LATERAL (
            SELECT * FROM distid_state.key_indexes(rel, att)
            -- A reference takes its values from another key, and a global tag shares its series with other servers.
            WHERE is_bare AND NOT EXISTS (
                      SELECT FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
                      WHERE conrelid = rel AND contype = 'f' AND attname = att AND cardinality(conkey) = 1)
              AND NOT EXISTS (SELECT FROM pg_class WHERE oid = seq AND relnamespace = 'distid_global_tags'::regnamespace)
            OFFSET 0) found ON true
        WHERE CASE WHEN of_snowflakes THEN kind = 'snowflake' ELSE seqrelid IS NOT NULL END
          AND (tables IS NULL OR rel IN (SELECT unnest(tables)))
    ),
    -- What may not be queried with these rights is read as its owner, who answers for all its tables at once.
    batches AS MATERIALIZED (
        SELECT min(rel)::regclass AS any_table, needs_owner,
               jsonb_agg(jsonb_build_object('n', n, 'seq', seq::oid, 'indexes', indexes, 'bound', bound,
                                            'step', seqincrement, 'wraps_to', wraps_to,
                                            'old_limit', (SELECT nullif(distid_state.old_keys_limit(), 0) WHERE of_snowflakes))) AS questions
        FROM keys, LATERAL (
            SELECT NOT distid_state.may_query(rel) AND pg_has_role(relowner, 'MEMBER')
                   AND NOT current_setting('transaction_read_only')::boolean) way (needs_owner)
        GROUP BY relowner, needs_owner
    ),
    answered AS MATERIALIZED (
        SELECT questions, coalesce(CASE WHEN needs_owner THEN distid_state.owners_readings(any_table, questions) END,
                                   distid_state.take_readings(questions)) AS answers
        FROM batches
    ),
    answers AS MATERIALIZED (
        SELECT question ->> 'n' AS n, answers -> (question ->> 'n') AS answer
        FROM answered, jsonb_array_elements(questions) question
    )
    -- A full join is never a nested loop, whatever the estimates.
    SELECT rel, att, declared, kind, seq, is_bare, room, narrowest, last_id, next_id, obstacle, taken, is_unique
    FROM keys FULL JOIN answers USING (n),
         jsonb_to_record(answer) AS (last_id bigint, next_id numeric, obstacle text, taken bigint [])
$$;
COMMENT ON FUNCTION distid_state.own_readings IS 'Internal: the readings of the keys of some tables or all, with the caller''s rights';

CREATE OR REPLACE FUNCTION distid_state.monitored_readings(of_snowflakes boolean) RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, is_bare boolean, room bigint, narrowest text,
    last_id bigint, next_id numeric, obstacle text, taken bigint [], is_unique boolean)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.require_admin();
    SELECT * FROM distid_state.own_readings(of_snowflakes, NULL)
$$;
COMMENT ON FUNCTION distid_state.monitored_readings IS 'Monitoring: the readings of all keys, since pg_monitor may read no table';

CREATE OR REPLACE FUNCTION distid_state.key_readings(of_snowflakes boolean) RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, is_bare boolean, room bigint, narrowest text,
    last_id bigint, next_id numeric, obstacle text, taken bigint [], is_unique boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
BEGIN
    IF NOT has_function_privilege('distid_state.monitored_readings(boolean)', 'EXECUTE') THEN
        RETURN QUERY SELECT * FROM distid_state.own_readings(of_snowflakes, NULL);
        RETURN;
    END IF;
    -- The caller may have rights that the portable edition's installer lacks.
    RETURN QUERY
        WITH raised AS MATERIALIZED (SELECT * FROM distid_state.monitored_readings(of_snowflakes)),
        unread AS MATERIALIZED (
            SELECT array_agg(rel) AS tables FROM raised WHERE obstacle IS NOT NULL OR taken IS NULL HAVING count(*) > 0
        )
        SELECT DISTINCT ON (rel, att, seq, is_bare) * FROM (
            TABLE raised
            UNION ALL
            SELECT own.* FROM unread, distid_state.own_readings(of_snowflakes, tables) own
        ) readings
        ORDER BY rel, att, seq, is_bare, next_id IS NULL, obstacle NULLS FIRST, taken IS NULL;
END
$$;
COMMENT ON FUNCTION distid_state.key_readings IS 'Internal: the readings of all keys, as far as the caller may see them';
