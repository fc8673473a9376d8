-- Which IDs of a database were made in which way: see src/logic/snowflake/ranges.rs. The sequences end up
-- in dumps, so they are a storage format. A table would be published, and emptied by test tools.

CREATE SEQUENCE IF NOT EXISTS distid_state.old_keys MINVALUE 0 START 0;
COMMENT ON SEQUENCE distid_state.old_keys IS 'IDs up to this one are no snowflakes, unless it is 0';
CREATE SEQUENCE IF NOT EXISTS distid_state.earlier_layouts MINVALUE 0 START 0;
COMMENT ON SEQUENCE distid_state.earlier_layouts IS
'The count of earlier layouts times 2^48, plus what a tool has added to every sequence';

CREATE OR REPLACE FUNCTION distid_state.earlier_sequence(place int, part int) RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN 'distid_state.earlier_' || place::text || '_' || ('{epoch, bits, last, until}'::text [])[part];
COMMENT ON FUNCTION distid_state.earlier_sequence IS 'Internal: the sequence for one number of an earlier layout';

DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT distid_state.earlier_sequence(place, part) FROM generate_series(1, 4) place, generate_series(1, 4) part LOOP
        EXECUTE format('CREATE SEQUENCE IF NOT EXISTS %s MINVALUE -9223372036854775807 START 0', name);
        EXECUTE format('COMMENT ON SEQUENCE %s IS %L', name, 'A part of an earlier layout of this database');
    END LOOP;
END
$$;

-- Unlike pg_sequence_last_value(), a SELECT neither waits for store_old_keys nor holds it up.
CREATE OR REPLACE FUNCTION distid_state.highest_old_key() RETURNS bigint
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    highest bigint;
BEGIN
    SELECT last_value INTO STRICT highest FROM distid_state.old_keys;
    RETURN greatest(highest, distid_state.own_value('old_keys')::bigint);
END
$$;
COMMENT ON FUNCTION distid_state.highest_old_key IS 'Internal: the highest ID that is no snowflake, or 0';

CREATE OR REPLACE FUNCTION distid_state.refuse_history() RETURNS void
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'the database''s earlier snowflake layouts are damaged',
        DETAIL = format('earlier_layouts is %s. A tool that sets every sequence must skip distid''s schemas.',
            pg_sequence_last_value('distid_state.earlier_layouts')),
        HINT = 'Restore the sequences distid_state.earlier_* from a dump, or set earlier_layouts to 0 to forget them.';
END
$$;
COMMENT ON FUNCTION distid_state.refuse_history IS 'Internal: raises the error for damaged earlier layouts';

CREATE OR REPLACE FUNCTION distid_state.stored_history() RETURNS bigint []
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored bigint := coalesce(pg_sequence_last_value('distid_state.earlier_layouts'), 0);
BEGIN
    IF stored >> 48 = 0 THEN
        RETURN '{}';
    ELSIF stored >> 48 > 4 THEN
        PERFORM distid_state.refuse_history();
    END IF;
    RETURN ARRAY(
        SELECT ARRAY(
            SELECT coalesce(pg_sequence_last_value(distid_state.earlier_sequence(place, part)), 0) - stored % (1::bigint << 48)
            FROM generate_series(1, 4) part)
        FROM generate_series(1, (stored >> 48)::int) place);
END
$$;
COMMENT ON FUNCTION distid_state.stored_history IS 'Internal: the earlier layouts as the sequences have them';

CREATE OR REPLACE FUNCTION distid_state.merged_history(own bigint []) RETURNS bigint []
STABLE PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN own <> '{}' AND stored[:array_length(own, 1)] <> own THEN own ELSE stored END FROM distid_state.stored_history() stored
$$;
COMMENT ON FUNCTION distid_state.merged_history IS 'Internal: the stored earlier layouts, if they continue the database''s own';

CREATE OR REPLACE FUNCTION distid_state.history() RETURNS bigint []
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own bigint[] := distid_state.own_value('earlier_layouts');
BEGIN
    RETURN CASE WHEN own IS NULL THEN distid_state.stored_history() ELSE distid_state.merged_history(own) END;
END
$$;
COMMENT ON FUNCTION distid_state.history IS
'Internal: for each earlier layout, oldest first, its epoch, its bits, its last ID and the Unix millisecond of its end';

CREATE OR REPLACE FUNCTION distid_state.write_history(history bigint []) RETURNS void
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    added bigint := coalesce(pg_sequence_last_value('distid_state.earlier_layouts'), 0) % (1::bigint << 48);
    count int := coalesce(array_length(history, 1), 0);
BEGIN
    IF count > 4 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the database has had too many snowflake layouts',
            DETAIL = 'It can remember 4 earlier ones.',
            HINT = 'Go back to the database''s layout.';
    END IF;
    PERFORM setval(distid_state.earlier_sequence(place, part), history[place][part] + added)
    FROM generate_series(1, count) place, generate_series(1, 4) part;
    PERFORM setval('distid_state.earlier_layouts', (count::bigint << 48) + added);
END
$$;
COMMENT ON FUNCTION distid_state.write_history IS 'Private: sets the sequences of the earlier layouts';

CREATE OR REPLACE FUNCTION distid_state.store_history(history bigint []) RETURNS void
STRICT SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_admin();
    PERFORM distid_state.write_history(history), distid_state.replan_readers(), distid_state.keep_own('earlier_layouts', history::text);
END
$$;
COMMENT ON FUNCTION distid_state.store_history IS 'Admin: replaces the earlier layouts of this database';

CREATE OR REPLACE FUNCTION distid_state.store_old_keys(highest bigint, may_lower boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    failures pg_catalog.text;
BEGIN
    -- This changes nothing but takes the lock, under which the value is the latest.
    ALTER SEQUENCE distid_state.old_keys OWNED BY NONE;
    IF may_lower OR highest > distid_state.highest_old_key() THEN
        -- After RESTART, a ROLLBACK undoes setval too, and other sessions hear of the commit.
        ALTER SEQUENCE distid_state.old_keys RESTART;
        PERFORM setval('distid_state.old_keys', highest), distid_state.replan_readers(), distid_state.keep_own('old_keys', highest::text);
    END IF;
    IF distid_state.citus_has_workers() AND NOT distid_state.citus_is_worker() THEN
        SELECT string_agg(format('%s:%s says: %s', nodename, nodeport, result), E'\n' ORDER BY nodename, nodeport) INTO failures
        FROM run_command_on_workers(format(
            'SELECT concat(distid_state.store_old_keys(%s, %L), CASE WHEN cardinality(distid_state.history()) < %s '
            'THEN distid_state.store_history(%L) END)', highest, may_lower, cardinality(distid_state.history()), distid_state.history()))
        WHERE NOT success;
        PERFORM distid_state.refuse('the old keys did not reach every Citus worker',
            ARRAY[('55000', failures, 'Correct that, and try again.')::distid_state.finding]) WHERE failures IS NOT NULL;
    END IF;
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING
        MESSAGE = 'another transaction is recording old keys',
        DETAIL = 'It did not end within 5 s.',
        HINT = 'Try again once its migration has committed.';
END
$$;
COMMENT ON FUNCTION distid_state.store_old_keys IS 'Private: records the highest old key, here and on Citus''s workers';

-- Any table's owner may migrate, so this goes no further than keys that cannot be taken for snowflakes.
CREATE OR REPLACE FUNCTION distid_state.raise_old_keys(tbl regclass, highest bigint) RETURNS void
STRICT SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class WHERE oid = tbl AND relpersistence <> 't' AND pg_has_role(session_user, relowner, 'MEMBER')
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s is no lasting table of yours', tbl),
            DETAIL = format('Role %I called a function that is only a part of a migration.', session_user),
            HINT = 'Log in as a member of the table''s owner, and call snowflake_migrate.';
    ELSIF highest > distid_state.highest_old_key() AND highest <= distid_state.old_keys_limit() THEN
        PERFORM distid_state.store_old_keys(highest, may_lower => false);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.raise_old_keys IS 'Internal: records an old key, if it lies in the first hour after the epoch';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_set_old_keys(highest bigint) RETURNS void
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present bigint;
BEGIN
    PERFORM distid_state.require_admin();
    present := distid_state.present_id();
    IF (highest = 0 OR highest BETWEEN 0 AND present - 1) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'highest old key is out of range',
            DETAIL = format('The value is %s, and new snowflakes start at %s.', coalesce(highest::text, 'NULL'), present),
            HINT = 'Give the highest key that a sequence made, or 0 if there is none.';
    END IF;
    PERFORM distid_state.store_old_keys(highest, may_lower => true);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_set_old_keys(bigint) IS 'Admin: declares that the IDs up to this one are no snowflakes';
