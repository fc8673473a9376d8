-- A kept sequence stays under its name when its key moves to snowflakes, so that currval goes on working.
-- Its options say all about it, because every dump carries those:
--   INCREMENT  2^63 less its old increment. That is above MAXVALUE, so PostgreSQL's nextval fails.
--   CACHE      1, or 2 more than the shard ID for which a plain nextval draws.
-- A logged one stays logged, since a crash would restart an unlogged one.

CREATE OR REPLACE FUNCTION distid_state.keeps(increment bigint, minimum bigint, maximum bigint, cycles boolean) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN increment > 9223372036854775807 - 2147483647 AND maximum < increment AND minimum >= 0 AND NOT cycles;
COMMENT ON FUNCTION distid_state.keeps IS 'Internal: whether these are the options of a kept sequence';

CREATE OR REPLACE FUNCTION distid_state.is_kept(seq regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND distid_state.keeps(seqincrement, seqmin, seqmax, seqcycle));
END
$$;
COMMENT ON FUNCTION distid_state.is_kept IS 'Internal: whether a sequence is kept for snowflakes';

CREATE OR REPLACE FUNCTION distid_state.kept_options(old_increment bigint, old_start bigint, shard_id bigint) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('AS bigint INCREMENT %s MINVALUE 0 MAXVALUE %s START %s CACHE %s NO CYCLE', increment, increment - 1,
                  CASE WHEN old_start BETWEEN 0 AND increment - 1 THEN old_start ELSE 1 END, coalesce(shard_id + 2, 1))
    FROM (SELECT 9223372036854775807 - least(abs(old_increment::numeric), 2147483647) + 1) kept (increment)
$$;
COMMENT ON FUNCTION distid_state.kept_options IS 'Internal: the options that make a sequence a kept one';

CREATE OR REPLACE FUNCTION distid_state.sequence_defaults(seq regclass) RETURNS TABLE (
    rel regclass,
    att name,
    calls text,       -- 'nextval' or 'snowflake_nextval', if the default is just that call
    shard_id bigint)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
BEGIN
    RETURN QUERY SELECT adrelid::regclass, attname, call.calls, call.shard_id
    FROM pg_depend, LATERAL (SELECT * FROM pg_attrdef WHERE oid = objid OFFSET 0) def
    JOIN pg_attribute ON (attrelid, attnum, attgenerated) = (adrelid, adnum, ''),
    distid_state.generator_call(CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) END) call
    WHERE (refclassid, refobjid, classid) = ('pg_class'::regclass, seq, 'pg_attrdef'::regclass);
END
$$;
COMMENT ON FUNCTION distid_state.sequence_defaults IS 'Internal: the columns whose defaults name a sequence';

CREATE OR REPLACE FUNCTION distid_state.generator_call(expression text, OUT calls text, OUT shard_id bigint)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(parts[1], parts[2]), parts[3]::bigint FROM regexp_match(expression,
        '^(?:(nextval)|(?:[a-z0-9_]+|(?:"[^"]*")+)[.](snowflake_next(?:val)?))[(](?:(?:seq => )?(?:''[^'']*'')+::regclass(?:, )?)?'
        '(?:(?:[a-z_]+ => )?[('']([0-9]+)[)'']::bigint)?[)]$') parts
$$;
COMMENT ON FUNCTION distid_state.generator_call IS
    'Internal: the function and the shard ID of a default that only calls nextval or draws a snowflake';
