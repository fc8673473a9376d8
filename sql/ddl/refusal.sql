-- The one way to say no.

CREATE OR REPLACE FUNCTION distid_state.refuse(what text, findings distid_state.finding []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF findings <> '{}' THEN
        RAISE USING ERRCODE = findings[1].code, MESSAGE = what,
            DETAIL = (SELECT string_agg(problem, E'\n') FROM unnest(findings)),
            HINT = (SELECT string_agg(remedy, E'\n') FROM unnest(findings));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.refuse IS 'Internal: raises one error that names all findings, if there are any';

CREATE OR REPLACE FUNCTION distid_state.require_read_committed(caller text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('%s needs a READ COMMITTED transaction', caller),
            DETAIL = format('Under %s it cannot see what changes while it waits for its locks.',
                            upper(current_setting('transaction_isolation'))),
            HINT = 'Run SET default_transaction_isolation = ''read committed'' first.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_read_committed IS
    'Internal: raises an error unless each statement sees the latest catalogs';
