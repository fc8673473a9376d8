-- Taking over another database's state, through the admin functions and with the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.raise_tag(tag text, global boolean, sequence regclass, mark bigint) RETURNS void
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF global THEN
        -- segment_advance would need the coordinator, which has counted these numbers already.
        -- With no settings, segment_alter only keeps refills out.
        PERFORM @extschema@.segment_alter(tag);
        PERFORM setval(sequence, mark) WHERE mark > coalesce(distid_state.read_mark(sequence), -1);
    ELSE
        -- Even below this database's mark, since its reservation may hold lower numbers.
        PERFORM @extschema@.segment_advance(tag, mark);
    END IF;
    -- Aborting the block frees the locks, and keeps the mark.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION distid_state.raise_tag IS 'Admin: moves a tag past the mark that it has in another database';

CREATE OR REPLACE FUNCTION @extschema@.distid_import(state jsonb) RETURNS TABLE (subject text, action text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item pg_catalog.record;
    last_id bigint;
BEGIN
    PERFORM distid_state.require_read_committed('distid_import');
    PERFORM distid_state.check_state(state);
    PERFORM distid_state.refuse('the state conflicts with this database',
        ARRAY(SELECT conflict FROM distid_state.state_conflicts(state) conflict LIMIT 20));

    FOR item IN
        SELECT theirs.*, ours.prefix IS NULL AS is_missing
        FROM jsonb_to_recordset(state -> 'keys') AS theirs (prefix text, key text)
        LEFT JOIN distid_state.public_id_keys ours ON ours.prefix = theirs.prefix COLLATE "C" ORDER BY 1
    LOOP
        PERFORM @extschema@.public_id_create(item.prefix, decode(item.key, 'hex')) WHERE item.is_missing;
        RETURN QUERY SELECT format('prefix %L', item.prefix), CASE WHEN item.is_missing THEN 'created' ELSE 'kept' END;
    END LOOP;

    -- A tag that exists keeps its settings and rights: each server may have a series of its own.
    FOR item IN SELECT * FROM distid_state.tags_in(state) LOOP
        IF item.here IS NULL THEN
            PERFORM @extschema@.segment_create(
                item.tag, item.start, item.step, item.stride, item.max_id, item.global, item.description);
            PERFORM @extschema@.segment_revoke(item.tag, 'public') WHERE 'public' <> ALL (item.roles);
            PERFORM @extschema@.segment_grant(item.tag, role) FROM unnest(item.roles) role WHERE role <> 'public';
        END IF;
        RETURN QUERY SELECT format('tag %L', item.tag), CASE WHEN item.here IS NULL THEN 'created'
            WHEN item.mark > coalesce(distid_state.read_mark(item.here), -1) THEN 'raised' ELSE 'kept' END;
    END LOOP;

    IF (state ->> 'old_keys')::bigint > distid_state.highest_old_key() THEN
        PERFORM @extschema@.snowflake_set_old_keys((state ->> 'old_keys')::bigint);
        RETURN QUERY SELECT 'old keys', 'raised';
    END IF;

    -- No error undoes a mark, so these come last. The first can still be refused, by the clock rule.
    last_id := state ->> 'mark';
    RETURN QUERY SELECT 'snowflakes',
        CASE WHEN last_id > coalesce(distid_state.highest_snowflake(), -1) THEN 'raised' ELSE 'kept' END;
    PERFORM @extschema@.snowflake_advance(last_id);
    IF distid_state.history() = '{}' AND state ->> 'earlier_layouts' <> '{}' THEN
        PERFORM distid_state.store_history((state ->> 'earlier_layouts')::bigint[]);
        RETURN QUERY SELECT 'earlier layouts', 'created';
    END IF;
    PERFORM distid_state.raise_tag(tag, global, here, mark) FROM distid_state.tags_in(state);
END
$$;
COMMENT ON FUNCTION @extschema@.distid_import(jsonb) IS
'Admin: creates what is missing of a state from distid_export, and raises the marks to it';
