-- Questions that run a table's own code. Trying an expression calls its functions, and merely planning
-- a query on a table folds the constants in its index expressions. So these run with the rights of the
-- table's owner, and are rolled back.

CREATE OR REPLACE FUNCTION distid_state.answer(query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    result pg_catalog.text;
BEGIN
    SET LOCAL transaction_read_only = on;
    EXECUTE query INTO result;
    RAISE SQLSTATE 'DI001' USING MESSAGE = coalesce('=' || result, '');
END
$$;
COMMENT ON FUNCTION distid_state.answer IS
    'Internal: runs a query that may not write, and raises its one value as an error';

CREATE OR REPLACE FUNCTION distid_state.ask(
    tbl regclass, query text, OUT result text, OUT failure text, OUT message text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := distid_state.owner_of(tbl);
BEGIN
    IF distid_state.is_trusted(owner) THEN
        PERFORM distid_state.answer(query);
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = format('only role %s can do that in a read-only transaction', owner);
    END IF;
    PERFORM distid_state.run_as(owner, format('SELECT distid_state.answer(%L)', query));
EXCEPTION WHEN SQLSTATE 'DI001' THEN
    result := substring(SQLERRM FROM '^=(.*)');
WHEN OTHERS OR assert_failure THEN
    failure := SQLSTATE;
    message := SQLERRM;
END
$$;
COMMENT ON FUNCTION distid_state.ask IS
    'Internal: the value of a query that is run as a table''s owner, or its SQLSTATE and message';

CREATE OR REPLACE FUNCTION distid_state.highest_key(
    tbl regclass, col name, OUT highest bigint, OUT code text, OUT problem text, OUT remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT result::bigint, failure,
           format('The highest key of %s cannot be read: %s.', tbl, message),
           CASE WHEN relrowsecurity AND relforcerowsecurity AND failure = '42501'
                THEN format('As its owner, run ALTER TABLE %s NO FORCE ROW LEVEL SECURITY first and '
                            'restore it afterwards, all in one transaction.', tbl)
                ELSE 'Log in as the table''s owner, with SELECT on the column, and try again.' END
    FROM pg_class, distid_state.ask(tbl, format('SELECT max(%I) FROM %s', col, tbl))
    WHERE oid = tbl
$$;
COMMENT ON FUNCTION distid_state.highest_key IS
    'Internal: the highest value of a key, or with a code why it is unknown';
