-- The recipe lists the tasks that build a tree's copy, and is worked out from the catalogs alone. A review compares it
-- with the tasks that are done. So a step can be run again at any time, and takes in what has changed meanwhile.

CREATE OR REPLACE FUNCTION distid_state.widening_recipe(change distid_state.change, top regclass) RETURNS distid_state.task []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET quote_all_identifiers = off AS $$
DECLARE
    log pg_catalog.text := distid_state.widening_name(top, 'log');
    is_shown boolean := EXISTS (SELECT FROM distid_state.widening_shows(top));
    has_ctid boolean;
    atts pg_catalog.name[];
    types pg_catalog.text[];
    operators pg_catalog.text[];
    keys pg_catalog.text;
    logged pg_catalog.text;  -- compares the log's key with that of a row
BEGIN
    SELECT identity.atts, identity.operators, ARRAY(
        SELECT declared FROM distid_state.column_definitions(change.columns, ARRAY[source])
        WHERE att = ANY (identity.atts) ORDER BY array_position(identity.atts, att))
    INTO atts, operators, types FROM distid_state.row_identity(top) identity LIMIT 1;
    has_ctid := NOT FOUND;
    IF has_ctid THEN
        SELECT '{ctid}', '{=}', '{tid}' INTO atts, operators, types;
    END IF;
    SELECT string_agg('key' || n, ', '), string_agg(format('log.key%s %s source.%I', n, operator, att), ' AND ')
    INTO keys, logged FROM unnest(atts, operators) WITH ORDINALITY listed (att, operator, n);

    RETURN ARRAY(
        WITH plain AS MATERIALIZED (SELECT * FROM distid_state.copy_tasks(change, top, has_ctid)),
        sources AS (
            SELECT source, weight, qualified AS copy, coalesce(own.bare, (copy.bare || '_ctid')::name) AS key_index, unique_index,
                   pg_relation_filenode(unique_index) AS file
            FROM plain LEFT JOIN distid_state.row_identity(top) USING (source), distid_state.copy_name(top, source) copy,
                 LATERAL (SELECT bare FROM distid_state.copy_name(top, unique_index) WHERE NOT has_ctid UNION ALL SELECT NULL WHERE has_ctid) own
            WHERE phase = 'rows'
        ),
        tasks (place, source, phase, statement, undo, weight) AS (
            SELECT '{0}'::bigint[], top, 'scaffold', distid_state.widening_scaffold(top, atts, types), NULL, 0::float8
            UNION ALL
            -- Replay needs the index on the key, so that comes first.
            SELECT CASE WHEN phase = 'index' AND place[4] = unique_index::oid::bigint THEN '{50}' || place ELSE place END,
                   -- A REINDEX may follow a change of a function or a collation, and so calls for a new index here too.
                   source, phase, concat(statement, CASE phase WHEN 'index' THEN format(' /* %s */', pg_relation_filenode(place[4])) END),
                   undo, plain.weight
            FROM plain LEFT JOIN sources USING (source) WHERE phase <> 'rows'
            UNION ALL
            SELECT ARRAY[turn, source::oid::bigint], source, phase, statement, undo, share * weight FROM sources, LATERAL (VALUES
                (30, 'capture', format(
                    'CREATE OR REPLACE TRIGGER distid_widening AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW EXECUTE FUNCTION %2$s(); '
                    'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER distid_widening', source, distid_state.widening_name(top, 'capture')), NULL, 0),
                -- Rows that have changed are left to the replay. So the others are of one moment, and break no unique index.
                (40, 'rows', distid_state.insertion(top, source, has_ctid, NULL, format(
                    'WHERE ctid > $1 AND ctid <= $2 AND NOT EXISTS (SELECT FROM %s log WHERE log.source = %s AND %s)',
                    log, source::oid, logged)), NULL, 1),
                (50, 'index', CASE WHEN has_ctid THEN format('CREATE UNIQUE INDEX %s ON %s (distid_ctid)', key_index, copy) END, NULL, 0.3),
                -- A table that is published takes no DELETE without one.
                (51, 'identify', CASE WHEN is_shown THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %s /* %s */', copy, key_index, file) END, '', 0),
                -- It is only stored. In one snapshot, it takes keys from the log and makes the copy's rows for them as they are now.
                (52, 'replay', format('SELECT distid_state.widening_check_at_once(%L); /* %s */ ', copy, file) || distid_state.insertion(
                    top, source, has_ctid, format(
                        'taken AS (DELETE FROM %s WHERE xid BETWEEN $1 AND $2 AND source = %s RETURNING %s), '
                        'keys AS MATERIALIZED (SELECT DISTINCT * FROM taken), '
                        'gone AS (DELETE FROM ONLY %s source USING keys log WHERE %s RETURNING 1)',
                        log, source::oid, keys, copy, CASE WHEN has_ctid THEN 'log.key1 = source.distid_ctid' ELSE logged END),
                    format('WHERE EXISTS (SELECT FROM keys log WHERE %s) AND (SELECT count(*) FROM gone) >= 0', logged)), '', 0)
            ) own (turn, phase, statement, undo, share)
            WHERE statement IS NOT NULL
        )
        SELECT (top, source, phase, statement, undo, weight, NULL)::distid_state.task FROM tasks ORDER BY place);
END
$$;
COMMENT ON FUNCTION distid_state.widening_recipe IS 'Internal: all tasks that build the copy of a tree and keep it current, in order';

CREATE OR REPLACE FUNCTION distid_state.widening_version(top oid, source oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Before the bar: changes if a write may have gone unlogged. After it: if rows or values went, or moved, with no trigger.
    RETURN (
        SELECT concat(trigger.xmin, ' ', proc.xmin, ' ', tgenabled, (
                   SELECT string_agg(' ' || xmin::text, '' ORDER BY attnum) FROM pg_attribute
                   WHERE attrelid = source AND attnum > 0 AND strpos(prosrc, format('OLD.%I', attname)) > 0), '|',
                   pg_relation_filenode(source), ' ', pg_relation_filenode(to_regclass(distid_state.widening_name(top, 'log'))), ' ',
                   pg_relation_filenode(to_regclass((distid_state.copy_name(top, source)).qualified)), ' ',
                   ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
        FROM pg_trigger trigger JOIN pg_proc proc ON proc.oid = tgfoid WHERE (tgrelid, tgname) = (source, 'distid_widening'));
END
$$;
COMMENT ON FUNCTION distid_state.widening_version IS 'Internal: a text that stays the same while the log has all changes of a table';

CREATE OR REPLACE FUNCTION distid_state.widening_digest(recipe distid_state.task []) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT abs(sum(hashtextextended(concat(statement, CASE phase WHEN 'capture' THEN distid_state.widening_version(top, source) END), 0)))
           % 4611686018427387904 + 1
    FROM unnest(recipe)
$$;
COMMENT ON FUNCTION distid_state.widening_digest IS 'Internal: what the gauge "ready" holds once a recipe is done';

CREATE OR REPLACE FUNCTION distid_state.widening_is_ready(change distid_state.change, top regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_gauge(top, 'ready') IS NOT DISTINCT FROM distid_state.widening_digest(distid_state.widening_recipe(change, top))
$$;
COMMENT ON FUNCTION distid_state.widening_is_ready IS 'Internal: whether a copy is whole, and nothing has changed since its last review';

CREATE OR REPLACE FUNCTION distid_state.widening_pending(job distid_state.job, recipe distid_state.task [])
RETURNS distid_state.task []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tbl pg_catalog.regclass := recipe[1].top;
    work pg_catalog.text := distid_state.widening_name(tbl, 'work');
    done distid_state.task[];  -- `weight` is 1 if a table's files have changed, and 2 if writes may be missing
    stale distid_state.task[];
    restarted pg_catalog.oid[];
    strays pg_catalog.regclass[];
    answer pg_catalog.record;
    problem pg_catalog.text;
BEGIN
    IF distid_state.widening_gauge(tbl, 'runner') IS NOT NULL AND to_regclass(work) IS NOT NULL THEN
        EXECUTE format('LOCK TABLE %s IN EXCLUSIVE MODE', work);
        PERFORM distid_state.widening_gauge(tbl, 'runner', job.runner), distid_state.widening_gauge(tbl, 'pid', pg_backend_pid());
        answer := distid_state.ask(tbl, format($query$
            SELECT array_agg((0, source, phase, statement, undo, CASE WHEN version = present OR phase <> 'capture' THEN 0
                    WHEN split_part(version, '|', 1) = split_part(present, '|', 1)
                      OR NOT EXISTS (SELECT FROM pg_class WHERE oid = source) THEN 1 ELSE 2 END, turn)::distid_state.task)
            FROM %s, distid_state.widening_version(%s, CASE phase WHEN 'capture' THEN source END) present $query$, work, tbl::oid));
        IF answer.failure IS NOT NULL THEN
            RAISE USING ERRCODE = answer.failure, MESSAGE = format('cannot read %s', work), DETAIL = answer.message,
                HINT = 'Try again, or call key_widening_cancel.';
        END IF;
        done := answer.result;
    END IF;
    stale := ARRAY(
        SELECT task FROM unnest(done) task LEFT JOIN unnest(recipe) wanted USING (source, phase, statement)
        WHERE wanted.top IS NULL OR task.weight > 0 ORDER BY task.weight_left DESC);
    IF job.is_swap AND job.reviews = 0 AND (done IS NULL OR distid_state.widening_gauge(tbl, 'ready') = 0) THEN
        problem := 'The copy of %s is not finished.';
    ELSIF job.is_swap AND EXISTS (SELECT FROM unnest(stale) WHERE weight = 2 AND source IN (SELECT source FROM unnest(recipe))) THEN
        problem := 'The trigger that logs the changes of %s was off or was altered, so its copy may lack some.';
    END IF;
    IF problem IS NOT NULL THEN
        PERFORM distid_state.widening_gauge(tbl, 'ready', 0);
        PERFORM distid_state.widening_out_of_order(format(problem, tbl));
    END IF;

    WITH indexes AS (
        SELECT source, oid FROM unnest(stale) JOIN pg_class ON relname = substring(undo FROM '(?<=[. ])distid_[0-9]+_[0-9]+$')::name
        WHERE phase = 'index')
    SELECT ARRAY(
        SELECT source FROM unnest(stale) WHERE undo IS NULL OR phase = 'create'
        UNION
        -- A partition's index cannot be dropped without its parent's.
        SELECT source FROM indexes JOIN pg_inherits ON inhrelid = oid WHERE inhparent NOT IN (SELECT oid FROM indexes)) INTO restarted;
    -- Only a table that is no parent's or child's by inheritance, and has no partitions, can start again by itself.
    IF done IS NULL OR EXISTS (SELECT FROM unnest(stale) WHERE phase = 'scaffold') OR EXISTS (
        SELECT unnest(restarted) EXCEPT SELECT source FROM unnest(done) WHERE phase = 'create' AND undo IS NOT NULL)
    THEN
        PERFORM distid_state.widening_clear(ARRAY[tbl], job.max_lock);
        RETURN recipe;
    END IF;

    IF stale <> '{}' THEN
        -- A partition that has left the tree keeps its trigger until here.
        strays := ARRAY(SELECT tgrelid FROM pg_trigger WHERE tgrelid = ANY (restarted) AND tgname = 'distid_widening'
                          AND tgfoid = to_regproc(distid_state.widening_name(tbl, 'capture')) EXCEPT SELECT source FROM unnest(recipe));
        PERFORM distid_state.widening_gauge(tbl, 'mirrors', 0), distid_state.widening_gauge(tbl, 'ready', 0);
        PERFORM distid_state.take_locks(strays || distid_state.widening_name(tbl, 'log')::regclass, job.max_lock);
        PERFORM distid_state.perform(ARRAY(
            SELECT (distid_state.owner_of(tbl), statement, NULL)::distid_state.action FROM (
                SELECT ordinality, undo FROM unnest(stale) WITH ORDINALITY WHERE source <> ALL (restarted) AND undo <> ''
                UNION ALL
                SELECT 0, undo FROM unnest(done) WHERE source = ANY (restarted) AND phase = 'create'
                UNION ALL
                SELECT 0, format('DROP TRIGGER distid_widening ON %s', stray) FROM unnest(strays) stray
                UNION ALL
                SELECT 0, format('DELETE FROM %s WHERE source = ANY (%L)', distid_state.widening_name(tbl, 'log'), restarted)
                UNION ALL
                SELECT 0, format('DELETE FROM %s WHERE turn = ANY (%L) OR source = ANY (%L) AND phase <> ''scaffold''',
                                 work, ARRAY(SELECT weight_left::int FROM unnest(stale)), restarted)
            ) undoing (place, statement) ORDER BY place), 'pg_catalog, pg_temp');
    END IF;
    RETURN ARRAY(
        SELECT (task.top, source, phase, statement, task.undo, task.weight, NULL)::distid_state.task
        FROM unnest(recipe) WITH ORDINALITY task LEFT JOIN unnest(done) had USING (source, phase, statement)
        WHERE had.top IS NULL OR source = ANY (restarted) AND phase <> 'scaffold' ORDER BY ordinality);
END
$$;
COMMENT ON FUNCTION distid_state.widening_pending IS 'Internal: undoes the tasks that a recipe no longer has, and returns those that are left';

CREATE OR REPLACE FUNCTION distid_state.widening_review(job distid_state.job) RETURNS distid_state.task []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change distid_state.change := distid_state.widening_change(job);
    tbl pg_catalog.regclass;
    recipe distid_state.task[];
    digest bigint;
    pending distid_state.task[];
    tasks distid_state.task[] := '{}';
BEGIN
    IF job.reviews > 100 THEN
        PERFORM distid_state.widening_refuse('55000', format('%s changed faster than it could be copied.', array_to_string(job.tops, ', ')),
            'Pause what alters or truncates it, and run this statement again.');
    END IF;
    FOREACH tbl IN ARRAY job.tops LOOP
        PERFORM distid_state.widening_hold(job, tbl) WHERE job.reviews > 0;
        recipe := distid_state.widening_recipe(change, tbl);
        -- Taken first, so that it vouches for nothing that the review has not seen.
        digest := distid_state.widening_digest(recipe);
        pending := distid_state.widening_pending(job, recipe);
        PERFORM distid_state.widening_gauge(tbl, 'ready', CASE pending WHEN '{}' THEN digest ELSE 0 END);
        PERFORM distid_state.widening_gauge(tbl, 'mirrors', 0) WHERE pending <> '{}';
        tasks := tasks || pending;
    END LOOP;
    RETURN ARRAY(
        SELECT (top, source, phase, statement, undo, weight, sum(weight) OVER (ORDER BY ordinality DESC))::distid_state.task
        FROM unnest(tasks) WITH ORDINALITY ORDER BY ordinality);
END
$$;
COMMENT ON FUNCTION distid_state.widening_review IS 'Internal: the tasks that a step has left, or an error if it is blocked';
