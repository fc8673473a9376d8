-- How much room each key has left. Only catalogs and sequences are read.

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

CREATE OR REPLACE FUNCTION distid_state.fed_keys() RETURNS TABLE (
    rel regclass,
    att name,
    declared regtype,
    kind text,
    seq regclass,
    is_bare boolean,
    room bigint,     -- the largest value that the key and all its references can hold
    narrowest text   -- the column that sets it
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE fed AS MATERIALIZED (SELECT DISTINCT rel, att, kind, seq, is_bare FROM distid_state.fed_columns()),
    links AS MATERIALIZED (SELECT * FROM distid_state.column_links()),
    reached (rel, att, holder_rel, holder_att) AS (
        SELECT rel, att, rel, att FROM fed
        UNION
        SELECT rel, att, to_rel, to_att FROM reached JOIN links ON (from_rel, from_att) = (holder_rel, holder_att)
    ),
    rooms AS MATERIALIZED (
        SELECT type.oid AS type, room
        FROM pg_type type JOIN (
            VALUES ('int2'::regtype, 32767), ('int4', 2147483647), ('int8', 9223372036854775807)
        ) integers (base, room) ON base = CASE typtype WHEN 'd' THEN distid_state.base_type(type.oid)
                                                       ELSE type.oid END
    ),
    limits AS (
        SELECT DISTINCT ON (rel, att) rel, att, room,
               format('column %s.%I (%s)', holder_rel, holder_att, atttypid::regtype) AS narrowest
        FROM reached JOIN pg_attribute ON (attrelid, attname) = (holder_rel, holder_att)
        JOIN rooms ON type = atttypid
        ORDER BY rel, att, room, (holder_rel, holder_att) <> (rel, att), attinhcount, holder_rel, holder_att
    )
    SELECT rel, att, atttypid::regtype, kind, seq, is_bare, room, narrowest
    FROM fed JOIN limits USING (rel, att) JOIN pg_attribute ON (attrelid, attname) = (rel, att)
    WHERE atttypid IN (SELECT type FROM rooms)
      -- Citus uses up a worker's copy of a narrow sequence on purpose. The Citus coordinator has the real one.
      AND NOT (distid_state.citus_is_worker() AND rel IN (SELECT rel FROM distid_state.citus_tables())
               AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND seqtypid <> 'int8'::regtype))
$$;
COMMENT ON FUNCTION distid_state.fed_keys IS
    'Internal: the integer columns that a generator feeds, with the narrowest column that holds their values';

CREATE OR REPLACE FUNCTION distid_state.key_gauges() RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, highest bigint, ceiling bigint,
    share_used float8, limited_by text, by_column boolean, is_full boolean, cycles boolean, is_bare boolean,
    obstacle text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A descending sequence is mirrored, so that one rule serves both directions.
    SELECT rel, att, declared, kind, seq,
           CASE WHEN last_id IS NOT NULL OR next_id <> seqstart THEN coalesce(last_id, next_id - seqincrement) END::bigint,
           (direction * ceiling)::bigint,
           CASE WHEN obstacle IS NOT NULL THEN NULL
                WHEN direction * next_id > ceiling THEN 1
                ELSE greatest(coalesce(direction * last_id, direction * next_id - 1) - floor + 1, 0)
                     / (ceiling - least(floor, ceiling) + 1) END::float8,
           CASE WHEN by_column THEN narrowest WHEN kind = 'tag' THEN format('tag %L', relname)
                ELSE format('sequence %s', seq) END,
           by_column,
           direction * next_id > ceiling,
           seqcycle AND own_end <= column_end,
           is_bare,
           obstacle
    FROM distid_state.fed_keys() JOIN pg_sequence ON seqrelid = seq JOIN pg_class ON oid = seq,
    sign(seqincrement::numeric) direction,
    LATERAL (
        SELECT CASE direction WHEN 1 THEN seqmax ELSE -seqmin::numeric END AS own_end,
               CASE direction WHEN 1 THEN room ELSE room::numeric + 1 END AS column_end,
               CASE WHEN kind = 'tag' THEN seqstart WHEN direction = 1 THEN seqmin
                    ELSE -seqmax::numeric END AS own_floor
    ) ends,
    LATERAL (
        SELECT least(own_end, column_end) AS ceiling, column_end <= own_end AS by_column,
               CASE WHEN column_end <= own_end THEN greatest(least(own_floor, 1), -column_end) ELSE own_floor END AS floor
    ) span,
    distid_state.sequence_position(seq)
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
