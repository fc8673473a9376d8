-- The portable edition reads sequences and indexes with queries. It aborts the block around each,
-- which frees its locks.

CREATE OR REPLACE FUNCTION distid_state.has_safe_schema(rel regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.oid := (SELECT nspowner FROM pg_namespace WHERE oid = (SELECT relnamespace FROM pg_class WHERE oid = rel));
BEGIN
    -- A schema's owner can lead a name to a view. The installer could as well replace this function.
    RETURN owner IN ('pg_database_owner'::regrole, (SELECT nspowner FROM pg_namespace WHERE nspname = 'distid_state'))
           OR pg_has_role(owner, current_user, 'USAGE');
END
$$;
COMMENT ON FUNCTION distid_state.has_safe_schema IS 'Internal: whether no stranger can rename a relation''s schema';

CREATE OR REPLACE FUNCTION distid_state.may_query(rel regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Its owner can put a view under its name, and planning a query calls the functions in a table's indexes.
    RETURN distid_state.has_safe_schema(rel) AND EXISTS (
        SELECT FROM pg_class WHERE oid = rel AND (
            pg_has_role(relowner, current_user, 'USAGE')
            OR relkind = 'S' AND relowner = (SELECT nspowner FROM pg_namespace WHERE nspname = 'distid_state')));
END
$$;
COMMENT ON FUNCTION distid_state.may_query IS 'Internal: whether a relation can be read without running its owner''s code';

CREATE OR REPLACE FUNCTION distid_state.count_lasting_lock() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most bigint := current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::int / 4;
    held bigint := coalesce(nullif(current_setting('distid_state.locks', true), '')::bigint, 0) + 1;
BEGIN
    IF held > most THEN
        -- A sequence that was read twice has one lock.
        held := (SELECT count(*) + 1 FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock');
    END IF;
    IF held > most THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'too many sequences belong to other roles',
            DETAIL = format('The portable edition keeps a lock on each, and stops at %s to leave room for other sessions.', most),
            HINT = 'Call it as a member of those roles, in a transaction that may write. Or raise max_locks_per_transaction.';
    END IF;
    PERFORM set_config('distid_state.locks', held::text, true);
END
$$;
COMMENT ON FUNCTION distid_state.count_lasting_lock IS 'Internal: keeps a transaction to a quarter of the lock table';

CREATE OR REPLACE FUNCTION distid_state.sequence_state(seq oid)
RETURNS TABLE (last_value bigint, is_called boolean, obstacle text)
VOLATILE STRICT ROWS 1 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    is_readable boolean;
BEGIN
    SELECT has_schema_privilege(relnamespace, 'USAGE') AND has_sequence_privilege(seq, 'SELECT') INTO STRICT is_readable
    FROM pg_class WHERE oid = seq AND relkind = 'S' AND NOT (relpersistence = 'u' AND pg_is_in_recovery());
    IF NOT has_sequence_privilege(seq, 'SELECT, USAGE') THEN
        RAISE insufficient_privilege;
    END IF;
    IF NOT (is_readable AND distid_state.may_query(seq)) THEN
        -- No abort frees this lock. It does keep the sequence's owner from giving its name to a view.
        PERFORM distid_state.count_lasting_lock();
        last_value := pg_sequence_last_value(seq);
        is_called := last_value IS NOT NULL;
        IF is_called OR NOT (is_readable AND distid_state.has_safe_schema(seq)) THEN
            RETURN NEXT;
            RETURN;
        END IF;
    END IF;
    BEGIN
        EXECUTE format('SELECT last_value, is_called FROM %s', seq::regclass) INTO last_value, is_called;
        RAISE SQLSTATE 'DI000';
    EXCEPTION WHEN SQLSTATE 'DI000' THEN
        RETURN NEXT;
    END;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN QUERY SELECT NULL::bigint, NULL::boolean, 'rights';
-- It is being altered, or was just dropped. A name that is gone prints as a number.
WHEN lock_not_available OR no_data_found OR undefined_table OR syntax_error OR internal_error THEN
    RETURN QUERY SELECT NULL::bigint, NULL::boolean, 'busy';
END
$$;
COMMENT ON FUNCTION distid_state.sequence_state IS 'Internal: the row of a sequence, or why it is unknown';

CREATE OR REPLACE FUNCTION distid_state.indexed_keys(index oid, first_key bigint, last_key bigint, most int)
RETURNS bigint [] STABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms'
SET row_security = off SET enable_sort = off SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    query pg_catalog.text;
    keys bigint[];
BEGIN
    SELECT format('SELECT ARRAY(SELECT %1$I::bigint AS distid_key FROM ONLY %2$s t WHERE %1$I BETWEEN $1 AND $2 '
                  'ORDER BY t.%1$I %3$s NULLS %4$s LIMIT $3)', attname, indrelid::regclass,
                  CASE WHEN first_key > last_key THEN 'DESC' END,
                  -- An index gives its order only with NULLs where it has them.
                  CASE WHEN (first_key > last_key) = (indoption[0] IN (0, 3)) THEN 'FIRST' ELSE 'LAST' END)
    INTO query FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
    WHERE indexrelid = index AND distid_state.may_query(indrelid);
    IF FOUND THEN
        EXECUTE query INTO keys USING least(first_key, last_key), greatest(first_key, last_key), most;
    END IF;
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' OR lock_not_available OR feature_not_supported OR syntax_error_or_access_rule_violation THEN
    RETURN keys;
END
$$;
COMMENT ON FUNCTION distid_state.indexed_keys IS
    'Internal: the first values of an index on the way from one to another, or NULL if it cannot be read';
