-- A foreign key may join an int to a bigint, so each tree of tables is a *unit* that is copied and swapped by itself.

CREATE OR REPLACE FUNCTION distid_state.widening_small() RETURNS bigint
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 2::bigint << 20
$$;
COMMENT ON FUNCTION distid_state.widening_small IS 'Internal: the bytes that ALTER TABLE may rewrite under a short lock';

CREATE OR REPLACE FUNCTION distid_state.widening_unit(columns distid_state.key_column []) RETURNS distid_state.change
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = on AS $$
DECLARE
    copying distid_state.change := distid_state.change_of(columns, true, true);
    altering distid_state.change;
BEGIN
    -- ALTER TABLE keeps the OID, so less can block it. But it shows older snapshots an empty table.
    IF (SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class WHERE oid = ANY (copying.copied) AND relpersistence <> 't')
       <= distid_state.widening_small() AND distid_state.change_blockers(copying) <> '{}'
       AND NOT EXISTS (SELECT FROM unnest(copying.tops) top, distid_state.widening_remains(top))
    THEN
        altering := distid_state.change_of(columns, true, false);
    END IF;
    RETURN CASE WHEN altering.tops = '{}' THEN altering ELSE copying END;
END
$$;
COMMENT ON FUNCTION distid_state.widening_unit IS 'Internal: the change for a unit: a copy, unless that is blocked and the unit is small';

CREATE OR REPLACE FUNCTION distid_state.widening_split(change distid_state.change) RETURNS SETOF distid_state.change
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH members AS MATERIALIZED (SELECT top, distid_state.tree(top) AS rel FROM unnest(change.tops) top),
    ties AS (
        SELECT DISTINCT top, catalog, object, part
        FROM distid_state.dependency_walk(change.copied, array_fill(0, ARRAY[cardinality(change.copied)]), true), unnest(roots) rel
        JOIN members USING (rel)
    ),
    -- Without the sequences and the far ends' partitions, the locks serve only for an estimate.
    own AS (
        SELECT top, array_agg(dependant ORDER BY place) AS dependants, array_agg(DISTINCT rel) AS locked
        FROM ties JOIN unnest(change.dependants) dependant USING (catalog, object, part) GROUP BY top
    )
    SELECT array_agg(col) FILTER (WHERE att IS NOT NULL), true, ARRAY[top], array_agg(DISTINCT rel), coalesce(min(dependants), '{}'), min(locked)
    FROM members LEFT JOIN unnest(change.columns) col USING (rel) LEFT JOIN own USING (top) GROUP BY top
$$;
COMMENT ON FUNCTION distid_state.widening_split IS 'Internal: a change that copies several trees as one for each, to describe but not to run';

CREATE OR REPLACE FUNCTION distid_state.widening_looks(columns distid_state.key_column [], tops regclass [], patience int)
RETURNS TABLE (unit distid_state.change, blockers distid_state.finding [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = on AS $$
DECLARE
    trees pg_catalog.regclass[] := ARRAY(SELECT DISTINCT unnest(tops) ORDER BY 1);
    half pg_catalog.record;
    look pg_catalog.record;
BEGIN
    -- Most of a look's cost is the same for one tree as for many. So only where something is blocked are they taken apart.
    IF patience = 0 THEN
        blockers := ARRAY[('55000', 'More tables may be blocked.', 'Ask again once these are mended.')::distid_state.finding];
        RETURN NEXT;
        RETURN;
    ELSIF cardinality(trees) = 1 THEN
        unit := distid_state.widening_unit(columns);
        blockers := distid_state.change_blockers(unit);
        RETURN NEXT;
        RETURN;
    ELSIF cardinality(trees) <= 128 THEN
        unit := distid_state.change_of(columns, true, true);
        IF distid_state.change_blockers(unit) = '{}' THEN
            RETURN QUERY SELECT own, '{}'::distid_state.finding[] FROM distid_state.widening_split(unit) own;
            RETURN;
        END IF;
    END IF;
    FOR half IN
        SELECT array_agg(columns[n]) AS columns, array_agg(top) AS tops FROM unnest(tops) WITH ORDINALITY listed (top, n)
        GROUP BY top > trees[cardinality(trees) / 2] ORDER BY min(top)
    LOOP
        FOR look IN SELECT * FROM distid_state.widening_looks(half.columns, half.tops, patience) LOOP
            unit := look.unit;
            blockers := look.blockers;
            patience := greatest(patience - (blockers <> '{}')::int, 0);
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.widening_looks IS
    'Internal: the change for each tree, and what blocks it; `tops` has each column''s tree, and `patience` is how many may be blocked';

CREATE OR REPLACE FUNCTION distid_state.widening_units(key distid_state.survey, OUT units distid_state.change [], OUT blockers distid_state.finding [])
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off AS $$
    WITH RECURSIVE narrow AS MATERIALIZED (SELECT own, own.* FROM unnest(key.columns) own WHERE is_narrow),
    members AS MATERIALIZED (
        SELECT top, distid_state.tree(top) AS rel FROM (SELECT DISTINCT distid_state.tree_top(rel) FROM narrow WHERE is_root) tops (top)
    ),
    looks AS MATERIALIZED (
        SELECT top, unit, blockers
        FROM (SELECT array_agg(own), array_agg(top) FROM narrow JOIN members USING (rel) HAVING count(*) > 0) given (columns, tops)
        CROSS JOIN distid_state.widening_looks(columns, tops, 20) LEFT JOIN members ON rel = (unit).columns[1].rel
    ),
    -- An array, a recursive query or a temporal foreign key needs one type on both sides, so the trees that it joins are swapped together.
    pairs (one, other) AS MATERIALIZED (
        SELECT top, min(top) OVER (PARTITION BY catalog, object) FROM looks, unnest((unit).dependants)
        WHERE creation ~ 'RECURSIVE|ARRAY[[(]|array_|, PERIOD '
    ),
    joined (top, other) AS (
        SELECT top, top FROM looks
        UNION
        SELECT top, next FROM joined JOIN (TABLE pairs UNION SELECT other, one FROM pairs) both_ways (other, next) USING (other)
    ),
    groups AS MATERIALIZED (SELECT top, min(other) AS leader, count(*) > 1 AS is_joined FROM joined GROUP BY top),
    changes AS MATERIALIZED (
        SELECT top AS leader, unit, blockers FROM looks LEFT JOIN groups USING (top) WHERE is_joined IS NOT TRUE
        UNION ALL
        SELECT leader, unit, distid_state.change_blockers(unit) FROM (
            SELECT leader, distid_state.widening_unit(array_agg(own)) AS unit
            FROM narrow JOIN members USING (rel) JOIN groups USING (top) WHERE is_joined GROUP BY leader OFFSET 0) merged
    ),
    -- Foreign keys act in the order in which they were made, and the swaps make them again.
    turns AS MATERIALIZED (
        SELECT leader, min(con.oid) AS turn FROM narrow JOIN members USING (rel) JOIN groups USING (top)
        JOIN pg_constraint con ON conrelid = rel AND contype = 'f' AND num = ANY (conkey) GROUP BY leader
    )
    SELECT ARRAY(
        SELECT unit FROM changes LEFT JOIN turns USING (leader) ORDER BY key.tbl IN (SELECT rel FROM unnest((unit).columns)), turn, leader
    ), ARRAY(SELECT DISTINCT finding FROM changes, unnest(blockers) finding ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.widening_units IS 'Internal: the changes that widen a survey''s columns, references first, and what blocks them';
