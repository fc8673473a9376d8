-- Running a definition that was printed from the catalogs, so that it means what it meant.

CREATE OR REPLACE FUNCTION distid_state.make_again(label text, creation text, path text DEFAULT 'pg_temp') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET check_function_bodies = off SET default_tablespace = '' SET client_min_messages = warning AS $$
DECLARE
    own_conforming pg_catalog.text := current_setting('standard_conforming_strings');
    own_nulls pg_catalog.text := current_setting('array_nulls');
    own_xml pg_catalog.text := current_setting('xmloption');
BEGIN
    -- These also change what users' functions compute, so only a definition that needs one gets it.
    PERFORM set_config('standard_conforming_strings', 'on', true) WHERE strpos(creation, chr(92)) > 0;
    PERFORM set_config('array_nulls', 'on', true) WHERE creation ~ '[{,]NULL[,}]';
    PERFORM set_config('xmloption', 'content', true) WHERE creation ~ '::xml|CREATE (MATERIALIZED )?VIEW';
    PERFORM distid_state.execute_under(creation, 'pg_catalog, ' || coalesce(nullif(path, ''), 'pg_temp'));
    PERFORM set_config('standard_conforming_strings', own_conforming, true), set_config('array_nulls', own_nulls, true),
            set_config('xmloption', own_xml, true);
EXCEPTION
    WHEN insufficient_privilege OR duplicate_table THEN RAISE;
    WHEN syntax_error_or_access_rule_violation THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s cannot be made again on the widened column', label),
            DETAIL = format('PostgreSQL says: %s.', SQLERRM),
            HINT = 'Change it first. A function or operator that it passes the key to must take bigint, or the key needs a cast.';
END
$$;
COMMENT ON FUNCTION distid_state.make_again IS
    'Internal: runs a printed definition; `path` is for the functions that it calls on rows';

CREATE OR REPLACE FUNCTION distid_state.type_change(label text) RETURNS distid_state.finding
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '2BP01', format('With a bigint, a value in %s would get another type, and could give other results.', label),
           'Cast it first, as in sum(id::bigint)::bigint. Or drop that object, and create it again afterwards.'
$$;
COMMENT ON FUNCTION distid_state.type_change IS 'Internal: the obstacle of an object whose types would change';

CREATE OR REPLACE FUNCTION distid_state.require_types(kind text, names text [], arguments text [], expected text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.refuse(format('%s cannot be made again on the widened column', label),
                                ARRAY[distid_state.type_change(label)])
    FROM pg_get_object_address(kind, names, arguments), distid_state.object_label(classid, objid, 0) label
    WHERE distid_state.result_types(classid, objid) <> expected;
END
$$;
COMMENT ON FUNCTION distid_state.require_types IS 'Internal: raises an error unless an object has the result_types that it had';

CREATE OR REPLACE FUNCTION distid_state.remaking(dependants distid_state.dependant [])
RETURNS TABLE (place int [], actor regrole, statement text, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Publishing a table takes the rights of two owners, and can call nobody's function.
    SELECT ARRAY[1, place], CASE WHEN kind <> 'publication relation' THEN owner END,
           format('SELECT distid_state.make_again(%L, %L)', label, creation), format('No further lock. Makes %s again.', label)
    FROM unnest(dependants) WHERE creation IS NOT NULL
    UNION ALL
    SELECT ARRAY[2, place, ordinality::int], actor, statement, 'No further lock; no rewrite.'
    FROM unnest(dependants), distid_state.properties(catalog, object, owner) WITH ORDINALITY WHERE part = 0
    UNION ALL
    SELECT ARRAY[3, place], NULL,
           format('SELECT distid_state.require_types(%L, %L, %L, %L)', kind, object_names, object_args,
                  distid_state.result_types(catalog, object)),
           format('Fails if a type in %s has become anything but bigint.', label)
    FROM unnest(dependants), pg_identify_object_as_address(catalog, object, 0)
    WHERE kind IN ('view', 'materialized view', 'rule', 'policy', 'function', 'procedure')
$$;
COMMENT ON FUNCTION distid_state.remaking IS 'Internal: the actions that bring dropped dependants back as they were';

CREATE OR REPLACE FUNCTION distid_state.stale_values(rel regclass) RETURNS distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '55000', format('Table %s stores other values in its generated columns (%s) than their expressions give now, '
                           'and writing the rows again would change them.', rel, string_agg(quote_ident(attname), ', ' ORDER BY attnum)),
           format('Use the application''s settings. If a function has changed, keep the values with ALTER TABLE %1$s ALTER COLUMN %2$I '
                  'DROP EXPRESSION, or compute them anew with UPDATE %1$s SET %2$I = DEFAULT.', rel, min(attname))
    FROM pg_attribute WHERE attrelid = rel AND attgenerated = 's' AND NOT attisdropped
$$;
COMMENT ON FUNCTION distid_state.stale_values IS 'Internal: the obstacle of stored values that cannot be computed again';
