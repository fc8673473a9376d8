-- Copying global tags to Citus's workers. Only settings and rights are copied: each node fetches its
-- numbers from the one counter. Citus's own copy of a sequence would start at the group ID times 2^48,
-- lose max_id, refuse ALTER, and be the same on a promoted clone as on its source.

CREATE OR REPLACE FUNCTION distid_state.global_tags() RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(relname, jsonb_build_object(
        'options', ARRAY[seqstart, seqcache, seqincrement, seqmax],
        'description', coalesce(obj_description(oid, 'pg_class'), ''),
        'roles', distid_state.tag_roles(oid)
    )), '{}')
    FROM pg_class JOIN pg_sequence ON seqrelid = oid WHERE relnamespace = 'distid_global_tags'::regnamespace
$$;
COMMENT ON FUNCTION distid_state.global_tags IS 'Admin: the settings and rights of each global tag, by its name';

CREATE OR REPLACE FUNCTION distid_state.match_global_tags(wanted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
    tag pg_catalog.text;
    own pg_catalog.jsonb;
    model pg_catalog.jsonb;
    options bigint[];
BEGIN
    FOR tag, own, model IN
        SELECT key, here.value, there.value
        FROM jsonb_each(distid_state.global_tags()) here FULL JOIN jsonb_each(wanted) there USING (key)
        WHERE here.value IS DISTINCT FROM there.value ORDER BY key
    LOOP
        options := ARRAY(SELECT jsonb_array_elements(model -> 'options')::bigint);
        IF model IS NULL THEN
            PERFORM @extschema@.segment_drop(tag);
            CONTINUE;
        ELSIF own IS NULL THEN
            -- This fails on a local tag of that name, which would repeat the other nodes' numbers.
            PERFORM @extschema@.segment_create(tag, options[1], options[2], options[3], options[4], global => true);
            own := '{"roles": ["public"]}';
        ELSIF own -> 'options' <> model -> 'options' THEN
            PERFORM @extschema@.segment_alter(tag, options[1], options[2], options[3], options[4]);
        END IF;
        IF coalesce(own ->> 'description', '') <> model ->> 'description' THEN
            PERFORM @extschema@.segment_alter(tag, description => model ->> 'description');
        END IF;
        PERFORM @extschema@.segment_grant(tag, role::name)
        FROM jsonb_array_elements_text(model -> 'roles') role WHERE NOT own -> 'roles' ? role;
        PERFORM @extschema@.segment_revoke(tag, role::name)
        FROM jsonb_array_elements_text(own -> 'roles') role WHERE NOT model -> 'roles' ? role;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.match_global_tags IS
    'Admin: creates, alters and drops global tags until global_tags() gives the argument';

CREATE OR REPLACE FUNCTION @extschema@.segment_distribute() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failures pg_catalog.text;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_node') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'segment_distribute() needs Citus',
            DETAIL = 'Citus is not installed in this database.',
            HINT = 'Without Citus, create each global tag on each server.';
    ELSIF distid_state.citus_is_worker() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'segment_distribute() must run on the Citus coordinator',
            DETAIL = 'This node is a worker, whose tags are copies.',
            HINT = 'Connect to the Citus coordinator, and call it there.';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'cannot execute segment_distribute() in a read-only transaction',
            DETAIL = 'It changes the tags of the workers.',
            HINT = 'Call it on the primary, in a transaction that may write.';
    END IF;
    -- An older list of tags would drop new ones, and open closed ones.
    PERFORM distid_state.require_read_committed('segment_distribute');
    PERFORM pg_advisory_xact_lock(hashtext('distid segment_distribute'), 0);
    SELECT string_agg(format('%s:%s says: %s', nodename, nodeport, result), E'\n' ORDER BY nodename, nodeport)
    INTO failures
    FROM run_command_on_workers(format('SELECT distid_state.match_global_tags(%L)', distid_state.global_tags()))
    WHERE NOT success;
    IF failures IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the global tags did not reach every Citus worker',
            DETAIL = failures,
            HINT = 'Correct that, and call segment_distribute() again. If a worker has a local tag of the same '
                'name, advance the global tag past its numbers, and drop it.';
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_distribute() IS
    'Admin: makes the global tags of each Citus worker match those of the Citus coordinator';
