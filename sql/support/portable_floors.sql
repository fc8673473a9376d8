-- In the portable edition, a tag's floor is an unlogged sequence, which each draw sets. A plain role cannot watch for
-- subscriptions, so from PostgreSQL 19 on every tag has one.
--
-- A crash or a failover empties it. The mark then stands in for it, unless a subscription may have set that back.

CREATE OR REPLACE FUNCTION distid_state.floor_of(tag text) RETURNS regclass
STABLE RETURN CASE WHEN current_setting('server_version_num')::int >= 190000
    THEN to_regclass('distid_state.' || distid_state.floor_name(tag)) END;
COMMENT ON FUNCTION distid_state.floor_of IS 'Private: the floor of a tag, if it has one';

CREATE OR REPLACE FUNCTION distid_state.make_floor(tag text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int >= 190000 AND distid_state.floor_of(tag) IS NULL THEN
        EXECUTE format('CREATE UNLOGGED SEQUENCE distid_state.%s MINVALUE -1', distid_state.floor_name(tag));
        PERFORM distid_state.seal(distid_state.floor_of(tag));
        EXECUTE format(
            'REVOKE ALL ON %1$s FROM PUBLIC; GRANT SELECT, UPDATE ON %1$s TO pg_database_owner; COMMENT ON SEQUENCE %1$s IS %2$L',
            distid_state.floor_of(tag), 'Admin: the last number of a tag, out of any subscription''s reach');
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.make_floor IS 'Private: gives a tag an empty floor, if it needs one and has none';

CREATE OR REPLACE FUNCTION distid_state.drop_floor(tag text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF distid_state.floor_of(tag) IS NOT NULL THEN
        EXECUTE format('DROP SEQUENCE %s', distid_state.floor_of(tag));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.drop_floor IS 'Private: drops the floor of a tag, if it has one';

CREATE OR REPLACE FUNCTION distid_state.renew_floor(tag text, mark regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int >= 190000 AND NOT distid_state.is_subscribed(mark)
        AND NOT distid_state.floor_is_lost('distid_state', tag, mark) THEN
        -- It is set outright, since DROP SEQUENCE leaves the floor of an earlier tag. lock_tag has raised the mark.
        PERFORM distid_state.make_floor(tag);
        PERFORM setval(distid_state.floor_of(tag), coalesce(pg_sequence_last_value(mark), -1));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.renew_floor IS 'Private: sees to the floor of a tag that was just created or altered';

CREATE OR REPLACE FUNCTION distid_state.fill_floors(is_new_copy boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tag pg_catalog.record;
    mark bigint;
BEGIN
    FOR tag IN
        SELECT oid, relname FROM pg_class
        WHERE current_setting('server_version_num')::int >= 190000 AND (relnamespace, relkind) = ('distid_tags'::regnamespace, 'S')
            AND CASE WHEN distid_state.floor_of(relname) IS NULL THEN NOT distid_state.is_subscribed(oid) ELSE is_new_copy END
        -- Each takes two locks, and the rest of the lock table is for other sessions.
        LIMIT current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::int / 4
    LOOP
        CONTINUE WHEN distid_state.floor_of(tag.relname) IS NOT NULL AND distid_state.is_foreign('distid_state', tag.oid);
        PERFORM distid_state.make_floor(tag.relname);
        BEGIN
            mark := distid_state.claim_mark(tag.oid);
            PERFORM setval(floor, greatest(pg_sequence_last_value(floor), mark, -1)) FROM distid_state.floor_of(tag.relname) floor
            WHERE NOT distid_state.was_reset(floor);
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.fill_floors IS
'Private: gives floors to the tags that lack one; in a new copy, also fills those that no crash has emptied';

CREATE OR REPLACE FUNCTION distid_state.tags_without_floor() RETURNS SETOF text
SECURITY DEFINER LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH tags AS MATERIALIZED (
        SELECT relname::text AS tag, oid FROM pg_class
        WHERE (relnamespace, relkind) = ('distid_tags'::regnamespace, 'S') AND NOT pg_is_in_recovery()
            AND distid_state.is_exposed('distid_state')
    )
    SELECT tag FROM tags WHERE distid_state.floor_is_lost('distid_state', tag, oid)
$$;
COMMENT ON FUNCTION distid_state.tags_without_floor IS 'Monitoring: the tags that refuse to draw, since their floors are lost';
