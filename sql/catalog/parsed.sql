-- The one place that searches expressions as PostgreSQL stores them. That text is no stable interface, so ask pg_depend
-- where it can answer. It cannot for built-in functions, types and casts, which have no rows there. Nor does it count
-- uses, or tell a plain column of an index, statistics or a partition key from one in their expressions.

CREATE OR REPLACE FUNCTION distid_state.parsed(catalog oid, object oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog
    WHEN 'pg_class'::regclass THEN RETURN concat(
        (SELECT ev_action FROM pg_rewrite WHERE (ev_class, rulename) = (object, '_RETURN')),
        (SELECT concat(indexprs, indpred) FROM pg_index WHERE indexrelid = object));
    WHEN 'pg_rewrite'::regclass THEN RETURN (SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid = object);
    WHEN 'pg_policy'::regclass THEN RETURN (SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE oid = object);
    WHEN 'pg_trigger'::regclass THEN RETURN (SELECT tgqual FROM pg_trigger WHERE oid = object);
    WHEN 'pg_constraint'::regclass THEN RETURN (SELECT conbin FROM pg_constraint WHERE oid = object);
    WHEN 'pg_proc'::regclass THEN RETURN (SELECT prosqlbody FROM pg_proc WHERE oid = object);
    WHEN 'pg_attrdef'::regclass THEN RETURN (SELECT adbin FROM pg_attrdef WHERE oid = object);
    ELSE RETURN NULL;
    END CASE;
END
$$;
COMMENT ON FUNCTION distid_state.parsed IS 'Internal: an object''s expressions, as PostgreSQL stores them';

CREATE OR REPLACE FUNCTION distid_state.columns_in(tree text) RETURNS smallint []
IMMUTABLE PARALLEL SAFE RETURN ARRAY(SELECT num[1]::smallint FROM regexp_matches(tree, ':varattno ([0-9]+)', 'g') num);
COMMENT ON FUNCTION distid_state.columns_in IS 'Internal: the numbers of the columns that an expression reads';

CREATE OR REPLACE FUNCTION distid_state.calls_function(tree text, func regproc DEFAULT NULL) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN strpos(tree, coalesce(':funcid ' || func::oid::text || ' ', 'FUNC')) > 0;
COMMENT ON FUNCTION distid_state.calls_function IS 'Internal: whether an expression calls a function, or any if none is given';

CREATE OR REPLACE FUNCTION distid_state.casts_by_text(tree text) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN strpos(tree, 'COERCEVIAIO') > 0;
COMMENT ON FUNCTION distid_state.casts_by_text IS 'Internal: whether an expression has a cast that reads or writes a text';

CREATE OR REPLACE FUNCTION distid_state.aggregates_to_bigint(tree text, num smallint) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN tree ~ (':aggtype 20 [^{]*{TARGETENTRY :expr {VAR :varno [0-9]+ :varattno ' || num::text || ' ');
COMMENT ON FUNCTION distid_state.aggregates_to_bigint IS 'Internal: whether a query has an aggregate of a bare column that gives a bigint';

CREATE OR REPLACE FUNCTION distid_state.untracked_names(in_arrays boolean) RETURNS
    TABLE (catalog oid, object oid, home oid, source text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A name that is looked up at run time goes through the cast from text to regclass.
    WITH node AS (SELECT CASE WHEN in_arrays THEN format(':consttype %s ', 'regclass[]'::regtype::oid)
                              ELSE format(':funcid %s ', 'regclass(text)'::regprocedure::oid) END)
    SELECT def.tableoid, def.oid, relnamespace, pg_get_expr(adbin, adrelid)
    FROM pg_attrdef def JOIN pg_class class ON class.oid = adrelid WHERE strpos(adbin::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, typnamespace, pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE strpos(typdefaultbin::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, connamespace, pg_get_constraintdef(oid) FROM pg_constraint WHERE strpos(conbin::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, 0, pg_get_triggerdef(oid) FROM pg_trigger WHERE strpos(tgqual::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, 0, concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
    FROM pg_policy WHERE strpos(concat(polqual, polwithcheck), (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, pronamespace, pg_get_functiondef(oid)
    FROM pg_proc WHERE oid >= 16384 AND prokind IN ('f', 'p') AND strpos(concat(prosqlbody, proargdefaults), (TABLE node)) > 0
    UNION ALL
    SELECT rule.tableoid, rule.oid, relnamespace, pg_get_ruledef(rule.oid)
    FROM pg_rewrite rule JOIN pg_class class ON class.oid = ev_class
    WHERE rule.oid >= 16384 AND strpos(concat(ev_qual, ev_action), (TABLE node)) > 0
$$;
COMMENT ON FUNCTION distid_state.untracked_names IS
    'Internal: the objects that name relations with no dependency, either in constants of type regclass[] or in texts';

CREATE OR REPLACE FUNCTION distid_state.result_types(catalog oid, object oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- sum() of an int is a bigint, but of a bigint it is numeric, which divides otherwise.
    RETURN concat(
        regexp_count(distid_state.parsed(catalog, object), ':(agg|win|opresult|funcresult)type (1700|700|701) '),
        (SELECT string_agg(' ' || typname, '' ORDER BY attnum) FROM pg_attribute JOIN pg_type ON oid = atttypid
         WHERE (catalog, attrelid) = ('pg_class'::regclass, object) AND attnum > 0
           AND atttypid <> ALL ('{int2, int4, int8, int2[], int4[], int8[]}'::regtype[])));
END
$$;
COMMENT ON FUNCTION distid_state.result_types IS
    'Internal: how many of an object''s operations give fractions, and the types of its columns that are no integers';

CREATE OR REPLACE FUNCTION distid_state.hides_operator(catalog oid, object oid, creation text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    -- JOIN USING, IS DISTINCT FROM and the like have no place for an operator's schema. Read back,
    -- they would compare citext as text. Every other use of such an operator prints as OPERATOR(...).
    RETURN count(*) > regexp_count(creation, 'OPERATOR[(]')
    FROM regexp_matches(distid_state.parsed(catalog, object), ':opnos? (?:[(]o )?([0-9 ]*[0-9])', 'g') uses (ids)
    JOIN pg_operator operator ON operator.oid = ANY (string_to_array(ids[1], ' ')::oid[])
    WHERE oprnamespace <> 'pg_catalog'::regnamespace;
END
$$;
COMMENT ON FUNCTION distid_state.hides_operator IS
    'Internal: whether an object uses an operator that its printed definition does not name';
