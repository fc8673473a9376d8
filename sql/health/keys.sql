-- How much room each key has left.

CREATE OR REPLACE FUNCTION distid_state.column_links() RETURNS
    TABLE (from_rel regclass, from_att name, to_rel regclass, to_att name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT target_rel, target_att, rel, att FROM distid_state.foreign_keys()
    UNION ALL
    SELECT inhparent, attname, inhrelid, attname
    FROM pg_inherits JOIN pg_attribute ON attrelid = inhrelid AND attinhcount > 0
    JOIN pg_type type ON type.oid = atttypid AND typcategory = 'N'
$$;
COMMENT ON FUNCTION distid_state.column_links IS
    'Internal: where the numbers of a column go next, by foreign key or inheritance';

CREATE OR REPLACE FUNCTION distid_state.checked_limit(con oid) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
    -- Its text is read, since trying it would run its owner's code. Only comparisons with numbers, joined by AND, count.
    RETURN (
        SELECT least(min(bound[2]::numeric - (bound[1] = '<')::int), 9223372036854775807)
        FROM regexp_replace(pg_get_constraintdef(con), '"[^"]*"|::[a-z]+| NO INHERIT| NOT VALID|[()'']', '', 'g') plain,
             regexp_matches(plain, ' (<=?) ([0-9]+)', 'g') bound
        WHERE plain ~ '^CHECK [[:alnum:]_]* [<>]=? -?[0-9]+( AND [[:alnum:]_]* [<>]=? -?[0-9]+)*$'
          AND (SELECT NOT distid_state.calls_function(conbin) FROM pg_constraint WHERE oid = con));
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.checked_limit IS 'Internal: the highest number that a plain CHECK on one column allows';

CREATE OR REPLACE FUNCTION distid_state.fed_keys() RETURNS TABLE (
    rel regclass,
    att name,
    declared regtype,
    kind text,
    seq regclass,
    is_bare boolean,
    room bigint,     -- the largest value that the key and all its references can hold
    narrowest text   -- the column or constraint that sets it
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A key's facts travel with it. Joining them back could become a nested loop over all keys.
    WITH RECURSIVE links AS MATERIALIZED (SELECT * FROM distid_state.column_links()),
    reached (rel, att, kind, seq, is_bare, holder_rel, holder_att) AS (
        SELECT rel, att, kind, seq, is_bare, rel, att FROM distid_state.fed_columns()
        UNION
        SELECT rel, att, kind, seq, is_bare, to_rel, to_att
        FROM reached JOIN links ON (from_rel, from_att) = (holder_rel, holder_att)
    ),
    rooms AS MATERIALIZED (
        SELECT reached.*, atttypid, attnum, attinhcount,
               format('column %s.%I (%s)', holder_rel, holder_att, format_type(atttypid, atttypmod)) AS narrowest,
               CASE CASE WHEN atttypid < 16384 THEN atttypid ELSE distid_state.base_type(atttypid) END::regtype
                   WHEN 'int2'::regtype THEN 32767 WHEN 'int4'::regtype THEN 2147483647 WHEN 'int8'::regtype THEN 9223372036854775807
                   WHEN 'numeric'::regtype THEN CASE WHEN digits BETWEEN 1 AND 18 THEN (10::numeric ^ digits)::bigint - 1 END
               END AS room
        FROM reached JOIN pg_attribute ON (attrelid, attname) = (holder_rel, holder_att),
             LATERAL (SELECT ((atttypmod - 4) >> 16) - ((atttypmod - 4) & 2047)) modifier (digits)
    ),
    limits AS MATERIALIZED (
        SELECT DISTINCT ON (rel, att, kind, seq, is_bare) *,
               min(atttypid) FILTER (WHERE (holder_rel, holder_att) = (rel, att)) OVER key AS declared,
               min(attnum) FILTER (WHERE (holder_rel, holder_att) = (rel, att)) OVER key AS num
        FROM rooms WHERE room IS NOT NULL WINDOW key AS (PARTITION BY rel, att)
        ORDER BY rel, att, kind, seq, is_bare, room, (holder_rel, holder_att) <> (rel, att), attinhcount, holder_rel, holder_att
    )
    SELECT rel, att, declared::regtype, kind, seq, is_bare, least(room, checked),
           CASE WHEN checked < room THEN format('constraint %I', conname) ELSE narrowest END
    FROM limits LEFT JOIN LATERAL (
        SELECT conname, distid_state.checked_limit(oid) AS checked FROM pg_constraint
        WHERE conrelid = rel AND contype = 'c' AND conkey = ARRAY[num]
          AND NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND seqincrement < 0)
        ORDER BY checked LIMIT 1) lowest ON true
    WHERE declared IS NOT NULL
      -- Citus uses up a worker's copy of a narrow sequence on purpose. The Citus coordinator has the real one.
      AND NOT (distid_state.citus_is_worker() AND rel IN (SELECT rel FROM distid_state.citus_tables())
               AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND seqtypid <> 'int8'::regtype))
$$;
COMMENT ON FUNCTION distid_state.fed_keys IS
    'Internal: the integer columns that a generator feeds, with the narrowest column that holds their values';

CREATE OR REPLACE FUNCTION distid_state.key_gauges() RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, highest bigint, ceiling bigint,
    share_used float8, limited_by text, by_column boolean, is_full boolean, cycles boolean, is_bare boolean,
    obstacle text, room bigint,
    first_taken bigint,  -- If the generator is behind its table: the first stored key that it will give,
    last_taken bigint,   -- the last one,
    is_near boolean)     -- and whether inserts are about to fail.
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A descending sequence is mirrored, so that one rule serves both directions.
    SELECT rel, att, declared, kind, seq,
           CASE WHEN last_id IS NOT NULL OR next_id <> seqstart THEN coalesce(last_id, next_id - seqincrement) END::bigint,
           (direction * ceiling)::bigint,
           CASE WHEN next > ceiling THEN 1
                WHEN next IS NOT NULL THEN greatest(coalesce(direction * last_id, next - 1) - floor + 1, 0)
                                           / (ceiling - least(floor, ceiling) + 1) END::float8,
           CASE WHEN ceiling < hard_end THEN format('the free range below the keys of %s', rel)
                WHEN by_column THEN narrowest WHEN kind = 'tag' THEN format('tag %L', relname)
                ELSE format('sequence %s', seq) END,
           by_column,
           next > ceiling OR is_cornered AND is_near,
           cycles,
           is_bare,
           obstacle,
           room,
           CASE WHEN NOT is_cornered AND (wall = next OR NOT cycles) THEN direction * wall END::bigint,
           (direction * top)::bigint,
           is_near
    FROM distid_state.key_readings(false) JOIN pg_sequence ON seqrelid = seq JOIN pg_class ON oid = seq,
    sign(seqincrement::numeric) direction,
    LATERAL (
        SELECT CASE direction WHEN 1 THEN seqmax ELSE -seqmin::numeric END AS own_end,
               CASE direction WHEN 1 THEN room ELSE room::numeric + 1 END AS column_end,
               CASE direction WHEN 1 THEN seqmin ELSE -seqmax::numeric END AS own_floor,
               direction * seqstart AS start, direction * next_id AS next, direction * seqincrement AS step,
               least(direction * taken[1], direction * taken[2]) AS wall,
               greatest(direction * taken[1], direction * taken[2]) AS top
        OFFSET 0
    ) mirrored,
    LATERAL (
        SELECT least(own_end, column_end) AS hard_end, column_end <= own_end AS by_column,
               seqcycle AND own_end <= column_end AS cycles, is_unique AND wall - next < 1000 * step AS is_near
    ) ends,
    -- There is no going on above the stored keys, or it was restarted below zero for want of room there.
    LATERAL (
        SELECT (is_unique AND NOT cycles AND (top + step > hard_end OR own_floor < 0 AND top > 0.75 * hard_end)) IS TRUE
    ) stuck (is_cornered),
    LATERAL (
        SELECT CASE WHEN is_cornered THEN greatest(least(wall - 1, hard_end), -9223372036854775807) ELSE hard_end END AS ceiling,
               -- A sequence counts from where it began, which MINVALUE does not tell.
               CASE WHEN next >= start THEN least(start, CASE WHEN by_column THEN 1 END)
                    WHEN next > 0 THEN greatest(CASE WHEN NOT by_column THEN own_floor END, 1)
                    ELSE least(next, greatest(own_floor, -abs(hard_end) - 1)) END AS floor
    ) span
$$;
COMMENT ON FUNCTION distid_state.key_gauges IS
    'Internal: how full each key is that a sequence or tag feeds, and whether its next number fails';

CREATE OR REPLACE FUNCTION @extschema@.key_headroom() RETURNS TABLE (
    tbl regclass, col name, type regtype, highest bigint, ceiling bigint, share_used float8, limited_by text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel, att, declared, highest, ceiling, share_used, limited_by FROM (
        -- A key may have a default and a trigger that draw from different generators.
        SELECT DISTINCT ON (rel, att) * FROM distid_state.key_gauges() ORDER BY rel, att, share_used DESC NULLS LAST
    ) keys
    ORDER BY share_used DESC NULLS LAST, abs(ceiling::numeric), rel::text, att
$$;
COMMENT ON FUNCTION @extschema@.key_headroom() IS
    'Every integer key that a sequence, identity or tag feeds, fullest first; scans no table';
