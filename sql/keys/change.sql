-- Making columns bigint in one transaction: drop the dependants, alter each table or put its copy in
-- its place, and make the dependants again. snowflake_migrate and a widening's swap both do this.

CREATE OR REPLACE FUNCTION distid_state.needs_copy(rel regclass, num smallint) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        -- It is in the partition key.
        SELECT FROM pg_depend WHERE (classid, objid, objsubid, refobjid, deptype) = ('pg_class'::regclass, rel, num, rel, 'i')
        UNION ALL
        -- A generated column uses it.
        SELECT FROM pg_depend WHERE (classid, refclassid, refobjid, refobjsubid, deptype) = ('pg_attrdef'::regclass, 'pg_class'::regclass, rel, num, 'n')
        UNION ALL
        SELECT FROM pg_attribute WHERE (attrelid, attnum) = (rel, num) AND attinhcount > 1
        UNION ALL
        -- A stored expression uses the table's row type, or an array of it.
        SELECT FROM pg_class class JOIN pg_type type ON type.oid = reltype
        JOIN pg_depend ON refclassid = type.tableoid AND refobjid IN (type.oid, typarray) AND deptype = 'n'
        WHERE class.oid = rel AND (classid <> 'pg_proc'::regclass OR distid_state.parsed(classid, objid) IS NOT NULL)
        UNION ALL
        -- From PostgreSQL 18 on NOT NULL has a name, and ALTER TABLE fails to rebuild it under two.
        SELECT FROM pg_constraint WHERE (conrelid, contype, conkey[1]) = (rel, 'n', num) AND conislocal AND coninhcount > 0
          AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_constraint parent ON parent.conrelid = inhparent
                          WHERE inhrelid = rel AND parent.conname = pg_constraint.conname));
END
$$;
COMMENT ON FUNCTION distid_state.needs_copy IS 'Internal: whether ALTER TABLE refuses to change a column''s type';

CREATE OR REPLACE FUNCTION distid_state.change_of(columns distid_state.key_column [], is_online boolean, copies_all boolean)
RETURNS distid_state.change
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3 SET timezone = 'UTC' SET bytea_output = hex
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    change distid_state.change := (columns, is_online, NULL, NULL, NULL, NULL);
BEGIN
    WITH narrow AS MATERIALIZED (SELECT * FROM unnest(columns) WHERE is_narrow),
    trees AS (SELECT top, distid_state.tree(top) AS rel FROM (SELECT DISTINCT distid_state.tree_top(rel) FROM narrow WHERE is_root) tops (top))
    SELECT coalesce(array_agg(DISTINCT top), '{}'), coalesce(array_agg(rel ORDER BY rel), '{}') INTO change.tops, change.copied
    FROM trees WHERE top IN (SELECT top FROM trees JOIN narrow USING (rel) WHERE copies_all OR distid_state.needs_copy(rel, num));

    SELECT distid_state.dependants(array_agg(rel), array_agg(num), is_online) INTO change.dependants FROM (
        SELECT unnest(change.copied), 0
        UNION ALL
        SELECT rel, num FROM unnest(columns) WHERE is_narrow AND rel <> ALL (change.copied)) given (rel, num);

    WITH own AS (SELECT rel, num, is_narrow FROM unnest(columns) WHERE is_key OR is_narrow),
    touched (rel, place) AS (
        SELECT rel, 0 FROM own UNION ALL SELECT unnest(change.copied), 0
        UNION ALL
        SELECT rel, place FROM unnest(change.dependants)
        UNION ALL
        SELECT seq, 0 FROM unnest(columns), distid_state.column_sequences(rel, att)
        WHERE is_root AND (is_key OR is_narrow AND distid_state.may_lock(seq))
        UNION ALL
        SELECT seq, 0 FROM unnest(change.copied) rel, distid_state.owned_sequences(rel)
        UNION ALL
        -- Both ends of a foreign key are locked when it is made again, and all partitions of each.
        SELECT distid_state.family(far), 0 FROM (
            SELECT DISTINCT far FROM (
                SELECT object FROM unnest(change.dependants) WHERE kind = 'table constraint'
                UNION
                SELECT objid FROM own JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
                WHERE is_narrow AND classid = 'pg_constraint'::regclass
            ) keys JOIN pg_constraint ON oid = object AND contype = 'f', unnest(ARRAY[conrelid, confrelid]) far
        ) ends
    )
    -- In the order in which a statement takes them: outer views, inner views, tables, sequences.
    SELECT array_agg(rel ORDER BY relkind = 'S', CASE WHEN relkind = 'v' THEN -place ELSE 0 END, relispartition,
                                  rel NOT IN (SELECT rel FROM unnest(columns) WHERE is_key), rel::text)
    INTO change.locked
    FROM (SELECT rel, min(place) AS place FROM touched GROUP BY rel) once JOIN pg_class class ON class.oid = rel;
    RETURN change;
END
$$;
COMMENT ON FUNCTION distid_state.change_of IS
    'Internal: the tables to copy for some columns, what must be made again, and the locks for that';

CREATE OR REPLACE FUNCTION distid_state.change_actions(change distid_state.change, building distid_state.action [])
RETURNS distid_state.action []
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
    WITH narrow AS (SELECT * FROM unnest(change.columns) WHERE is_narrow),
    altered AS (
        SELECT rel, bool_or(is_key) AS has_key, string_agg(format('ALTER COLUMN %I TYPE %s', att, distid_state.wide_type(declared)), ', ' ORDER BY num) AS changes
        FROM narrow WHERE is_root AND rel <> ALL (change.copied) GROUP BY rel
    ),
    -- Online, what would read rows is made apart.
    postponed AS MATERIALIZED (
        SELECT dependant.place, unchecked.* FROM unnest(change.dependants) dependant, distid_state.unchecked(dependant) WITH ORDINALITY unchecked
        WHERE change.is_online AND kind = 'table constraint' AND creation IS NOT NULL
    ),
    actions (phase, place, actor, statement, note) AS (
        -- Forced row security would hide rows from the owner's copy, and from the check of a foreign key.
        SELECT phase, ARRAY[]::int[], NULL::regrole, format('ALTER TABLE %s %s ROW LEVEL SECURITY', oid::regclass, action),
               'No further lock; no rewrite. Foreign keys are checked against all rows.'
        FROM pg_class, (VALUES (1, 'NO FORCE'), (9, 'FORCE')) actions (phase, action)
        WHERE oid = ANY (change.locked) AND relforcerowsecurity AND pg_has_role(relowner, 'USAGE') AND EXISTS (TABLE narrow)
        UNION ALL
        SELECT 2, ARRAY[ordinality::int], actor, statement, note FROM unnest(building) WITH ORDINALITY
        UNION ALL
        SELECT 3, ARRAY[removal_place], NULL, removal, 'No further lock; no rewrite. It is made again below.'
        FROM unnest(change.dependants) WHERE removal IS NOT NULL
        UNION ALL
        SELECT 4, ARRAY[(NOT has_key)::int], actor, wrapped,
               format('ACCESS EXCLUSIVE lock, also on the other end of each foreign key, which is '
                      'checked again; rewrites the table and its indexes (%s).',
                      (SELECT pg_size_pretty(sum(pg_total_relation_size(member))) FROM distid_state.family(rel) member))
        FROM altered, distid_state.retyping(rel, format('ALTER TABLE %s %s', rel, changes), (SELECT distid_state.unlockable(change.locked)))
        UNION ALL
        SELECT 5, place, actor, statement, 'No further lock; no rewrite. The copy takes the table''s place.'
        FROM distid_state.exchanging(change)
        UNION ALL
        SELECT 6, place, actor, statement, note FROM distid_state.remaking(ARRAY(
            SELECT (catalog, object, part, kind, label, rel, owner, is_known, is_carried, removal, removal_place,
                    CASE WHEN place NOT IN (SELECT place FROM postponed) THEN creation END, place)::distid_state.dependant
            FROM unnest(change.dependants)))
        UNION ALL
        -- A mark goes in front of the comment, and so after the properties.
        SELECT 6, ARRAY[CASE WHEN is_mark THEN 4 ELSE 1 END, place, ordinality::int], actor, statement, NULL FROM postponed
        UNION ALL
        SELECT 7, ARRAY[place], owner, format('REFRESH MATERIALIZED VIEW %s', rel),
               'No further lock. Runs the view''s query, with its owner''s rights.'
        FROM unnest(change.dependants) JOIN pg_class class ON class.oid = rel
        WHERE kind = 'materialized view' AND relispopulated AND NOT change.is_online
        UNION ALL
        SELECT 10, '{}', NULL, statement, 'No further lock. Changes nothing, but makes open connections forget the old types.'
        FROM distid_state.recompilations(change.locked) statement WHERE EXISTS (TABLE narrow)
    )
    SELECT ARRAY(SELECT (actor, statement, note)::distid_state.action FROM actions ORDER BY phase, place, statement)
$$;
COMMENT ON FUNCTION distid_state.change_actions IS
    'Internal: what a change does under its locks; `building` makes the copies that are not ready before';

CREATE OR REPLACE FUNCTION distid_state.analyzing(change distid_state.change) RETURNS SETOF distid_state.action
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH changed (rel, names) AS (
        SELECT rel, string_agg(quote_ident(att), ', ' ORDER BY num) FROM unnest(change.columns)
        WHERE is_narrow AND is_root AND rel <> ALL (change.copied) GROUP BY rel
        UNION ALL
        -- A copy has its own statistics, but for the extended ones.
        SELECT DISTINCT rel, NULL FROM unnest(change.dependants) WHERE kind = 'statistics object' AND rel = ANY (change.copied)
    )
    SELECT NULL::regrole, concat('ANALYZE ', rel, CASE WHEN rel NOT IN (SELECT stxrelid FROM pg_statistic_ext) THEN ' (' || names || ')' END),
           'SHARE UPDATE EXCLUSIVE lock; no rewrite. Widening discards a column''s statistics.'
    FROM changed ORDER BY 2
$$;
COMMENT ON FUNCTION distid_state.analyzing IS 'Internal: the statements that gather the statistics that a change discards';
