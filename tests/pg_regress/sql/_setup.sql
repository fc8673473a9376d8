-- Runs first.

-- The value of an expression, whose %L is the input, or else its SQLSTATE.
-- An error without a detail and a hint is marked.
CREATE FUNCTION try(expression text, input text DEFAULT NULL, explain boolean DEFAULT false)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
    detail text;
    hint text;
BEGIN
    EXECUTE format('SELECT (%s)::text', format(expression, input)) INTO result;
    RETURN result;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN concat_ws(' ', 'ERROR', SQLSTATE,
                     CASE WHEN '' IN (detail, hint) THEN 'unexplained' WHEN explain THEN detail END);
END $$;

-- The names of the tables and indexes that a query reads.
CREATE FUNCTION scanned(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN QUERY
    SELECT coalesce(node ->> 'Index Name', node ->> 'Relation Name')
    FROM jsonb_path_query(plan, 'strict $.** ? (exists (@."Relation Name"))') node;
END $$;
