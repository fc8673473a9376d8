-- What a server calls on its coordinator. The two are upgraded at different times, so a function
-- here never changes its meaning: a new one takes the next version, and the old one stays.

CREATE OR REPLACE FUNCTION distid_state.microseconds(moment timestamptz) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE
RETURN (extract(EPOCH FROM moment) * 1000000)::bigint;
COMMENT ON FUNCTION distid_state.microseconds IS 'A moment as Unix microseconds';

CREATE OR REPLACE FUNCTION distid_state.moment(microseconds bigint) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE
RETURN to_timestamp(microseconds / 1000000) + microseconds % 1000000 * interval '1 microsecond';
COMMENT ON FUNCTION distid_state.moment IS 'Unix microseconds as a moment';

-- The tables are made at first use, so that only a coordinator has any for a publication or a
-- test cleaner to meet.
CREATE OR REPLACE FUNCTION distid_state.open_registry() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('distid_state.leases') IS NULL THEN
        BEGIN
            CREATE TABLE distid_state.leases (
                worker_id int PRIMARY KEY,
                token uuid NOT NULL,
                holder text NOT NULL,
                layout text NOT NULL,
                pool text NOT NULL,
                span_start timestamptz NOT NULL,
                span_end timestamptz NOT NULL,
                last_seen timestamptz NOT NULL
            );
            COMMENT ON TABLE distid_state.leases IS 'The latest lease of each worker ID';
            CREATE TABLE distid_state.servers (
                token uuid PRIMARY KEY,
                holder text NOT NULL,
                last_turn bigint NOT NULL,
                previous_turn bigint NOT NULL,
                last_seen timestamptz NOT NULL
            );
            COMMENT ON TABLE distid_state.servers IS 'Each run of a server that announced itself in the last day';
            CREATE TABLE distid_state.claims (
                token uuid REFERENCES distid_state.servers ON DELETE CASCADE,
                worker_id int,
                first_turn bigint NOT NULL,
                refused_for uuid,
                in_use boolean NOT NULL,
                PRIMARY KEY (token, worker_id)
            );
            COMMENT ON TABLE distid_state.claims IS 'The fixed worker IDs of those servers';
            PERFORM distid_state.seal(('distid_state.' || name)::regclass)
            FROM unnest('{leases,servers,claims}'::text[]) name;
        EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN
            NULL; -- Another server's call has just made them.
        END;
    END IF;
    LOCK TABLE distid_state.leases IN EXCLUSIVE MODE;
END
$$;
COMMENT ON FUNCTION distid_state.open_registry IS 'Private: lets one call at a time at the tables of a coordinator';

CREATE OR REPLACE FUNCTION distid_coordinator.hello_v1(token uuid) RETURNS boolean
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'hello_v1';
COMMENT ON FUNCTION distid_coordinator.hello_v1(uuid) IS 'Private: whether the caller is this very server';

CREATE OR REPLACE FUNCTION distid_coordinator.take_v1(tag text, count bigint, above bigint, start bigint)
RETURNS TABLE (first_id bigint, last_id bigint, stride bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'take_v1';
COMMENT ON FUNCTION distid_coordinator.take_v1(text, bigint, bigint, bigint) IS
'Private: up to count numbers of a tag from start on, unless its counter is behind what the caller has seen';

CREATE OR REPLACE FUNCTION distid_coordinator.raise_v1(tag text, past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'raise_v1';
COMMENT ON FUNCTION distid_coordinator.raise_v1(text, bigint) IS
'Private: moves the counter of a tag past a number';

CREATE OR REPLACE FUNCTION distid_coordinator.lease_v1(
    token uuid, holder text, layout text, pool text, wanted_start bigint, present bigint, length bigint,
    held_worker_id bigint, held_end bigint
) RETURNS TABLE (worker_id int, span_start bigint, span_end bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_v1';
COMMENT ON FUNCTION distid_coordinator.lease_v1 IS
'Private: leases a worker ID until present + length, in Unix microseconds; NULLs if the held lease (-1 for none) is unknown';

CREATE OR REPLACE FUNCTION distid_coordinator.release_v1(token uuid, worker_id int, unused_from bigint) RETURNS void
STRICT LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- No span starts before the year 1.
    unused pg_catalog.timestamptz := distid_state.moment(greatest(unused_from, -62135596800000000));
BEGIN
    PERFORM distid_state.open_registry();
    UPDATE distid_state.leases l
    SET span_end = least(l.span_end, greatest(l.span_start, unused))
    WHERE l.token = release_v1.token AND l.worker_id = release_v1.worker_id;
END
$$;
COMMENT ON FUNCTION distid_coordinator.release_v1 IS 'Private: takes back the unused rest of a lease';

-- Calls are numbered, so no clock has a say. A server is refused once an earlier holder of its
-- worker ID has called twice since its own first call: one such call may have been on its way when
-- that holder died. A refused server is no holder, so the true one can restart beside it.
CREATE OR REPLACE FUNCTION distid_coordinator.announce_v1(token uuid, holder text, worker_ids int [])
RETURNS TABLE (refused_worker_id int, held_by text)
STRICT LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    caller pg_catalog.uuid := token;
    turn bigint;
BEGIN
    PERFORM distid_state.open_registry();
    SELECT coalesce(max(s.last_turn), 0) + 1 INTO turn FROM distid_state.servers s;
    INSERT INTO distid_state.servers AS s VALUES (caller, announce_v1.holder, turn, 0, now())
    ON CONFLICT (token) DO UPDATE
    SET holder = excluded.holder, previous_turn = s.last_turn, last_turn = turn, last_seen = now();
    DELETE FROM distid_state.servers s
    WHERE s.last_seen < now() - interval '1 day'
        AND NOT EXISTS (SELECT FROM distid_state.claims c WHERE c.refused_for = s.token);

    -- Out go the IDs that the caller has given up, and its refusals whose holder has. Other refusals
    -- stay, or the conflict of a server that fell idle would have to be found anew.
    UPDATE distid_state.claims c SET in_use = NOT c.in_use
    WHERE c.token = caller
        AND c.in_use <> (c.worker_id IN (SELECT id FROM unnest(worker_ids) id WHERE id IS NOT NULL));
    DELETE FROM distid_state.claims c
    WHERE c.token = caller AND c.refused_for IS NULL AND NOT c.in_use;
    DELETE FROM distid_state.claims c
    WHERE c.token = caller AND c.refused_for IS NOT NULL AND NOT EXISTS (
        SELECT FROM distid_state.claims h WHERE (h.token, h.worker_id) = (c.refused_for, c.worker_id));
    INSERT INTO distid_state.claims
    SELECT caller, id, turn, NULL, true FROM unnest(worker_ids) id WHERE id IS NOT NULL
    ON CONFLICT DO NOTHING;

    UPDATE distid_state.claims c SET refused_for = h.token
    FROM distid_state.claims h JOIN distid_state.servers s ON s.token = h.token
    WHERE c.token = caller AND c.refused_for IS NULL
        AND h.worker_id = c.worker_id AND h.refused_for IS NULL
        AND h.first_turn < c.first_turn AND s.previous_turn > c.first_turn;
    -- A lease is no claim, so this refusal is made again by each call while the lease lasts.
    UPDATE distid_state.claims c SET refused_for = l.token
    FROM distid_state.leases l
    WHERE c.token = caller AND c.refused_for IS NULL
        AND l.worker_id = c.worker_id AND l.token <> caller AND l.span_end > now();

    RETURN QUERY
    SELECT c.worker_id, coalesce(s.holder, l.holder)
    FROM distid_state.claims c
    LEFT JOIN distid_state.servers s ON s.token = c.refused_for
    LEFT JOIN distid_state.leases l ON l.worker_id = c.worker_id
    WHERE c.token = caller AND c.refused_for IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_coordinator.announce_v1 IS
'Private: notes the fixed worker IDs of a server, and returns those that another holds';
