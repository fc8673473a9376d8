-- The steps of move_shard.sh, which loads them into each of its sessions. Each step is one transaction.
--
-- In both databases, the shard's schema gets the trigger function distid_move, which refuses writes.
-- Its comment records the move's random ID and its phase:
--
--   old   copying <-> closed -> handed
--   new   incoming -> open
--
-- Only "copying" and "open" take writes, and "open" needs "handed", from which there is no way back.
-- A step first checks the ID and the phase under a lock, so a second run can do no harm.

SET statement_timeout = 0;
SET lock_timeout = 0;
SET default_transaction_isolation = 'read committed';
SET check_function_bodies = off;
SET jit = off;
SET synchronous_commit = on;
SET move.schema = :'schema';
SET move.shard = :'shard';
SET move.id = :'id';

BEGIN;
SET LOCAL synchronous_commit = off;
CREATE TEMP TABLE given (value jsonb);

CREATE TEMP VIEW move AS
SELECT
    quote_ident(current_setting('move.schema')) AS nsp,
    quote_ident(current_setting('move.schema')) || '.distid_move()' AS fence,
    current_setting('move.shard')::bigint AS shard,
    'distid_move_' || current_setting('move.shard') AS link,
    'distid_move_' || current_setting('move.shard') || '_' || current_setting('move.id') AS slot,
    NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'distid') AS is_portable;

CREATE TEMP VIEW relations AS
SELECT oid::regclass AS rel, relkind, relpersistence, relreplident, relkind IN ('r', 'p') AS is_table
FROM pg_class WHERE relnamespace = (SELECT to_regnamespace(nsp) FROM move);

-- What both databases need.

CREATE FUNCTION pg_temp.refuse(problem text, remedy text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'cannot move shard ' || current_setting('move.shard'), DETAIL = problem, HINT = remedy;
END $$;

CREATE FUNCTION pg_temp.exec(statement text) RETURNS void STRICT LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
END $$;

CREATE FUNCTION pg_temp.record() RETURNS jsonb LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('distid move'), hashtext(nsp)) FROM move;
    SELECT coalesce(obj_description(to_regprocedure(fence), 'pg_proc'), '{"phase": "none"}')::jsonb FROM move;
$$;

CREATE FUNCTION pg_temp.note(news jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.exec(format('COMMENT ON FUNCTION %s IS %L', fence,
        pg_temp.record() || jsonb_build_object('shard', shard) || news)) FROM move
$$;

CREATE FUNCTION pg_temp.expect(VARIADIC phases text []) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.refuse('Another run has changed the move.', 'Let that run end.')
    FROM pg_temp.record() r WHERE (r ->> 'phase' = ANY (phases) AND r ->> 'id' = current_setting('move.id')) IS NOT TRUE
$$;

CREATE FUNCTION pg_temp.parse_shards(list text) RETURNS int8multirange LANGUAGE sql AS $$
    SELECT coalesce(range_agg(int8range(ends[1]::bigint, coalesce(ends[2], ends[1])::bigint, '[]')), '{}')
    FROM regexp_matches(list, '([0-9]+)(?:[^,0-9]+([0-9]+))?', 'g') ends
$$;

CREATE FUNCTION pg_temp.shards() RETURNS int8multirange LANGUAGE plpgsql AS $$
BEGIN
    IF to_regproc('distid_import') IS NULL THEN
        PERFORM pg_temp.refuse(format('Database %I has no distid_import in its search_path.', current_database()),
            'Install or update distid there, or add its schema to the search_path.');
    ELSIF (SELECT is_portable FROM move) THEN
        RETURN distid_state.configured_shards();
    END IF;
    PERFORM snowflake_layout();  -- loads the library, which defines the setting
    RETURN pg_temp.parse_shards(current_setting('distid.shard_ids'));
END $$;

-- The worker ID and the shard IDs.
CREATE FUNCTION pg_temp.ids() RETURNS int8multirange LANGUAGE sql AS $$
    SELECT pg_temp.shards() + pg_temp.parse_shards(worker_id::text) FROM snowflake_status
$$;

-- The extension's databases on one server may share IDs. The portable edition's may not.
CREATE FUNCTION pg_temp.server() RETURNS text LANGUAGE sql AS $$
    SELECT system_identifier || ' ' || extract(epoch FROM pg_postmaster_start_time()) FROM move, pg_control_system() WHERE NOT is_portable
$$;

CREATE FUNCTION pg_temp.own_shard(owned boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    one int8multirange := (SELECT int8multirange(int8range(shard, shard, '[]')) FROM move);
    list text := (
        SELECT coalesce(string_agg(concat_ws('-', lower(run), nullif(upper(run) - 1, lower(run))), ','), '')
        FROM unnest(CASE WHEN owned THEN pg_temp.shards() + one ELSE pg_temp.shards() - one END) run);
BEGIN
    IF (SELECT is_portable FROM move) THEN
        PERFORM distid_configure(shard_ids => list);
    ELSE
        EXECUTE format('ALTER DATABASE %I SET distid.shard_ids = %L', current_database(), list);
    END IF;
END $$;

CREATE FUNCTION pg_temp.check_generator(worker_id bigint DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.refuse(format('Database %I makes no snowflakes. %s', current_database(), problem), remedy)
    FROM distid_state.snowflake_problem(worker_id) WHERE code IS NOT NULL
$$;

-- Writers queue behind a lock that waits, so each attempt is short.
CREATE FUNCTION pg_temp.lock_shard(mode text, also text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    locks text[] := array_remove(
        ARRAY(SELECT format('LOCK ONLY %s IN %s MODE', rel, mode) FROM relations WHERE is_table ORDER BY rel) || also, NULL);
    lock text;
    deadline timestamptz;
BEGIN
    -- This holds up no writer, and waits long enough to cancel an autovacuum.
    PERFORM pg_temp.exec(format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', rel)) FROM relations WHERE is_table;
    FOR attempt IN 1..60 LOOP
        BEGIN
            deadline := clock_timestamp() + interval '200 ms';
            FOREACH lock IN ARRAY locks LOOP
                PERFORM set_config('lock_timeout', greatest(extract(epoch FROM deadline - clock_timestamp()) * 1000, 1)::int::text, true);
                EXECUTE lock;
            END LOOP;
            SET LOCAL lock_timeout = 0;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            -- Writers may take this one before the others.
            locks := lock || array_remove(locks, lock);
            PERFORM pg_sleep(0.8);
        END;
    END LOOP;
    PERFORM pg_temp.refuse(format('For a minute, open transactions have held up: %s.', lock), 'Let them end.');
END $$;

CREATE FUNCTION pg_temp.add_fences() RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.exec(format('CREATE OR REPLACE TRIGGER distid_move BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
        'EXECUTE FUNCTION %s', rel, fence))
    FROM move, relations WHERE is_table
$$;

-- The old database.

-- Prints where the move stands, given the new database's status().
CREATE FUNCTION pg_temp.phase_beside(there jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    here jsonb := pg_temp.record();
BEGIN
    IF here -> 'shard' <> (SELECT to_jsonb(shard) FROM move) THEN
        PERFORM pg_temp.refuse(format('The schema is moving as shard %s.', here -> 'shard'), 'Give that shard ID.');
    ELSIF here -> 'id' = there -> 'id' AND there ->> 'phase' IN ('incoming', 'open') THEN
        RETURN concat_ws(' ', here ->> 'phase', here ->> 'id');
    ELSIF here ->> 'phase' = 'handed' AND there @> '{"phase": "none", "has_schema": true, "has_shard": true}' THEN
        RETURN 'finished ' || (here ->> 'id');
    ELSIF here ->> 'phase' NOT IN ('none', 'copying') THEN
        PERFORM pg_temp.refuse('The shard is on its way to another database, or has gone there.', 'Give that database as NEW.');
    ELSIF there @> '{"has_schema": true}' THEN
        PERFORM pg_temp.refuse('The new database has a schema of this name.',
            'If an earlier move was given up, run this with --back. Otherwise rename or drop that schema.');
    END IF;
    RETURN 'none';
END $$;

CREATE FUNCTION pg_temp.check_tables() RETURNS void LANGUAGE sql AS $$
    WITH ties (what, one, other) AS (
        SELECT format('Foreign key %I', conname), conrelid, confrelid FROM pg_constraint WHERE contype = 'f'
        UNION ALL
        SELECT 'Inheritance or partitioning', inhrelid, inhparent FROM pg_inherits
        UNION ALL
        SELECT 'A default', adrelid, refobjid FROM pg_attrdef d JOIN pg_depend ON (classid, objid) = (d.tableoid, d.oid)
        WHERE refclassid = 'pg_class'::regclass
        UNION
        SELECT 'A default', rel, seq FROM distid_state.fed_columns() WHERE kind = 'sequence' AND seq IS NOT NULL
    ), obstacles (problem, remedy) AS (
        SELECT format('%s has no replica identity, so its updates would fail.', rel),
               format('Add a primary key, or run: ALTER TABLE %s REPLICA IDENTITY FULL;', rel)
        FROM relations WHERE relkind = 'r' AND relreplident <> 'f' AND pg_get_replica_identity_index(rel) IS NULL
        UNION ALL
        SELECT format('Replication skips the unlogged table %s.', rel), format('Run: ALTER TABLE %s SET LOGGED;', rel)
        FROM relations WHERE relkind = 'r' AND relpersistence = 'u'
        UNION ALL
        SELECT format('Replication skips the materialized view %s.', rel), format('Drop %s, and create it after the move.', rel)
        FROM relations WHERE relkind = 'm'
        UNION ALL
        SELECT format('Replication skips the large objects that %s.%I may name.', rel, attname), format('Store them in %s as bytea.', rel)
        FROM relations JOIN pg_attribute ON attrelid = rel JOIN pg_type t ON t.oid = atttypid
        WHERE relkind = 'r' AND attnum > 0 AND 'oid'::regtype IN (t.oid, typbasetype, typelem)
        UNION ALL
        SELECT format('Trigger %I on %s fires under replication too, so it would act twice.', tgname, rel),
               format('Until the move is over: ALTER TABLE %s %s TRIGGER %I;', rel, CASE tgenabled WHEN 'A' THEN 'ENABLE' ELSE 'DISABLE' END, tgname)
        FROM relations JOIN pg_trigger ON tgrelid = rel WHERE tgenabled IN ('A', 'R') AND tgname <> 'distid_move'
        UNION ALL
        SELECT format('A subscription writes to %s.', rel), format('Take %s out of that subscription.', rel)
        FROM relations JOIN pg_subscription_rel ON srrelid = rel
        UNION ALL
        SELECT format('%s ties %s to %s, and only one of them would move.', what, one::regclass, other::regclass),
               format('Remove the tie between %s and %s.', one::regclass, other::regclass)
        FROM ties WHERE (one IN (SELECT rel FROM relations)) <> (other IN (SELECT rel FROM relations))
        UNION ALL
        SELECT format('%s draws snowflakes as shard %s.', rel, argument), 'Give the shard ID that the schema''s tables use.'
        FROM move, distid_state.fed_columns()
        WHERE kind = 'snowflake' AND (rel IN (SELECT rel FROM relations)) <> (argument = shard::text)
    )
    SELECT pg_temp.refuse(string_agg(problem, E'\n'), string_agg(DISTINCT remedy, E'\n')) FROM obstacles HAVING count(*) > 0
$$;

CREATE FUNCTION pg_temp.check_old() RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.refuse(format('The old database has no schema %s with tables.', nsp), 'Give its name as pg_namespace has it.')
    FROM move WHERE NOT EXISTS (SELECT FROM relations WHERE is_table);
    SELECT pg_temp.refuse('It is not among the shard IDs of the old database.', 'Check the shard ID, and the order of OLD and NEW.')
    FROM move WHERE NOT shard <@ pg_temp.shards();
    SELECT pg_temp.refuse('It is also the old database''s worker ID, so both databases would make the same snowflakes.',
        'Give the old database another worker ID.')
    FROM move JOIN snowflake_status ON worker_id = shard;
    SELECT pg_temp.refuse('A configuration file or a role sets distid.shard_ids, and would keep the shard on the old server.',
        'Set it with ALTER DATABASE alone.')
    FROM move, (
        SELECT setting FROM pg_file_settings WHERE name = 'distid.shard_ids' AND applied
        UNION ALL
        SELECT setting FROM pg_db_role_setting, unnest(setconfig) setting WHERE setrole <> 0 AND setting ^@ 'distid.shard_ids='
    ) others
    WHERE shard <@ pg_temp.parse_shards(setting) AND NOT is_portable;
    SELECT pg_temp.refuse('The old server''s wal_level is not logical.', 'Set wal_level = logical there, and restart.')
    WHERE current_setting('wal_level') <> 'logical';
    SELECT pg_temp.check_generator(), pg_temp.check_tables();
$$;

CREATE FUNCTION pg_temp.read_sequence(sequence regclass, OUT last_value bigint, OUT is_called boolean) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT last_value, is_called FROM %s', sequence) INTO last_value, is_called;
END $$;

-- What rows do not carry. For each tag in the shard's defaults, "tags" says whether a table that stays uses it too.
CREATE FUNCTION pg_temp.offer(with_keys boolean) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'state', distid_export(with_keys), 'ids', pg_temp.ids(), 'server', pg_temp.server(),
        'tags', (SELECT coalesce(jsonb_object_agg(argument, is_shared), '{}') FROM (
            SELECT argument, bool_or(relkind IS NULL) AS is_shared FROM distid_state.fed_columns() LEFT JOIN relations USING (rel)
            WHERE kind = 'tag' GROUP BY argument HAVING count(relkind) > 0) used),
        'sequences', ARRAY(
            SELECT to_jsonb(pg_temp.read_sequence(rel)) || jsonb_build_object('name', (pg_identify_object('pg_class'::regclass, rel, 0)).identity)
            FROM relations WHERE relkind = 'S'))
$$;

CREATE FUNCTION pg_temp.unpublish() RETURNS void LANGUAGE sql AS $$
    SELECT lo_unlink((r ->> 'offer')::oid), pg_temp.note('{"offer": null}') FROM pg_temp.record() r WHERE r ->> 'offer' IS NOT NULL;
    SELECT pg_temp.exec(format('DROP PUBLICATION %I', link)) FROM move JOIN pg_publication ON pubname = link
$$;

-- ALTER TABLE can change every row and leave the definitions as they were. Replication carries none of that.
CREATE FUNCTION pg_temp.column_versions() RETURNS text LANGUAGE sql AS $$
    SELECT md5(string_agg(concat_ws(' ', attrelid, attnum, a.xmin), ',' ORDER BY attrelid, attnum))
    FROM relations JOIN pg_attribute a ON attrelid = rel WHERE relkind = 'r' AND attnum > 0
$$;

CREATE FUNCTION pg_temp.publish() RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.refuse('Another run has changed the move.', 'Let that run end.')
    WHERE pg_temp.record() ->> 'phase' NOT IN ('none', 'copying');
    SELECT pg_temp.unpublish();
    SELECT pg_temp.exec(format('CREATE PUBLICATION %I FOR TABLE %s', link,
        (SELECT string_agg('ONLY ' || rel, ', ') FROM relations WHERE relkind = 'r'))) FROM move;
    SELECT pg_temp.exec(format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L', fence, format(
        'BEGIN RAISE object_not_in_prerequisite_state USING MESSAGE = %L, DETAIL = %L, HINT = %L; END',
        format('shard %s takes no writes in this database', shard), 'It is being moved, or has been.',
        'Try again in the database that has it now.'))) FROM move;
    SELECT pg_temp.note(jsonb_build_object('phase', 'copying', 'id', left(md5(gen_random_uuid()::text), 16)));
    SELECT pg_temp.note(jsonb_build_object('columns', pg_temp.column_versions()));
    SELECT pg_temp.record() ->> 'id';
$$;

CREATE FUNCTION pg_temp.create_slot() RETURNS void LANGUAGE sql AS $$
    SELECT pg_create_logical_replication_slot(slot, 'pgoutput') FROM move
$$;

CREATE FUNCTION pg_temp.drop_slots() RETURNS void LANGUAGE sql AS $$
    SELECT pg_terminate_backend(active_pid, 10000), pg_drop_replication_slot(slot_name)
    FROM move, pg_replication_slots WHERE database = current_database() AND slot_name ^@ (link || '_')
$$;

-- Whether the new server has on disk all that was committed here before a position.
CREATE FUNCTION pg_temp.caught_up(written pg_lsn, patience interval) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    WHILE clock_timestamp() < statement_timestamp() + patience LOOP
        IF (SELECT confirmed_flush_lsn >= written FROM move JOIN pg_replication_slots ON slot_name = slot) THEN
            RETURN true;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RETURN false;
END $$;

-- The triggers' locks wait for open writers. So every write has either committed by now, or will fail.
-- Returns the WAL position of that moment.
CREATE FUNCTION pg_temp.close() RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.expect('copying', 'closed');
    SELECT pg_temp.check_tables();
    SELECT pg_temp.lock_shard('SHARE ROW EXCLUSIVE', CASE WHEN is_portable THEN 'ALTER SEQUENCE distid_state.mark OWNED BY NONE' END) FROM move;
    SELECT pg_temp.refuse(format('%s is newer than the move, and was not copied.', rel), 'Run this with --back, and start again.')
    FROM move, relations WHERE relkind = 'r' AND NOT EXISTS (
        SELECT FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid WHERE pubname = link AND prrelid = rel);
    SELECT pg_temp.refuse('The schema''s definitions have changed since they were copied.', 'Run this with --back, and start again.')
    WHERE pg_temp.record() ->> 'columns' <> pg_temp.column_versions();
    SELECT pg_temp.add_fences();
    SELECT pg_temp.exec(format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER distid_move', rel)) FROM relations WHERE is_table;
    SELECT pg_temp.own_shard(false), pg_temp.note(jsonb_build_object('phase', 'closed', 'closed_at', pg_current_wal_insert_lsn()));
    SELECT pg_temp.record() ->> 'closed_at';
$$;

-- Whatever goes along gives no more numbers here. Each ALTER keeps draws out until the commit.
CREATE FUNCTION pg_temp.hand_over(leaving_tags jsonb, closed_at pg_lsn) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.expect('closed');
    SELECT pg_temp.refuse('Another run has changed the move.', 'Let that run end.')
    WHERE pg_temp.record() ->> 'closed_at' <> closed_at::text;
    SELECT pg_temp.refuse('The new database has not received the last writes within 3 s.', 'See the new server''s log.')
    WHERE NOT pg_temp.caught_up(closed_at, '3 s');
    SET LOCAL lock_timeout = '500ms';
    SELECT segment_alter(tag) FROM jsonb_array_elements_text(leaving_tags) tag;
    SELECT pg_temp.exec(format('ALTER SEQUENCE %s NO CYCLE', rel)) FROM relations WHERE relkind = 'S';
    SELECT pg_temp.note(jsonb_build_object('phase', 'handed', 'offer', lo_from_bytea(0, convert_to(pg_temp.offer(false)::text, 'UTF8'))));
    SELECT segment_drop(tag) FROM jsonb_array_elements_text(leaving_tags) tag;
    SELECT setval(rel, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END) FROM relations JOIN pg_sequence ON seqrelid = rel;
$$;

-- Every role can read the record, so the offer is in a large object, which only its owner can.
CREATE FUNCTION pg_temp.last_offer() RETURNS jsonb LANGUAGE sql AS $$
    SELECT pg_temp.expect('handed');
    SELECT jsonb_set(convert_from(lo_get((pg_temp.record() ->> 'offer')::oid), 'UTF8')::jsonb,
        '{state,keys}', distid_export() -> 'keys');
$$;

-- Disabling a trigger, unlike dropping it, does not wait for readers.
CREATE FUNCTION pg_temp.reopen() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF pg_temp.record() ->> 'phase' = 'handed' THEN
        RETURN 'The old database has handed the shard over, so the move can only go forward.';
    ELSIF pg_temp.record() ->> 'phase' = 'closed' THEN
        PERFORM pg_temp.exec(format('ALTER TABLE ONLY %s DISABLE TRIGGER distid_move', tgrelid::regclass))
        FROM move JOIN pg_trigger ON tgfoid = to_regprocedure(fence);
        PERFORM pg_temp.own_shard(true), pg_temp.note('{"phase": "copying"}');
    END IF;
    RETURN 'The old database has the shard, and keeps WAL for the move until that is finished or given up with --back.';
END $$;

CREATE FUNCTION pg_temp.drop_fences() RETURNS void LANGUAGE sql AS $$
    SET LOCAL client_min_messages = warning;
    SELECT pg_temp.lock_shard('ACCESS EXCLUSIVE') FROM move WHERE EXISTS (SELECT FROM pg_trigger WHERE tgfoid = to_regprocedure(fence));
    SELECT pg_temp.exec(format('DROP FUNCTION IF EXISTS %s CASCADE', fence)) FROM move;
$$;

CREATE FUNCTION pg_temp.go_back() RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.refuse('The old database has handed the shard over, and the new one may have taken writes.',
        'Finish the move. Then drop the old schema, and move the shard the other way.')
    WHERE pg_temp.record() ->> 'phase' = 'handed';
    SELECT pg_temp.refuse('The old database does not have this shard.', 'Check the arguments.')
    FROM move, pg_temp.record() r
    WHERE to_regnamespace(nsp) IS NULL OR r ->> 'phase' NOT IN ('none', 'copying', 'closed')
        OR NOT coalesce(r -> 'shard' = to_jsonb(shard), shard <@ pg_temp.shards());
    SELECT pg_temp.reopen();
$$;

CREATE FUNCTION pg_temp.tidy_old() RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.go_back(), pg_temp.drop_fences(), pg_temp.unpublish()
$$;

-- The new database.

CREATE FUNCTION pg_temp.status() RETURNS jsonb LANGUAGE sql AS $$
    SELECT pg_temp.record() || jsonb_build_object('has_schema', to_regnamespace(nsp) IS NOT NULL, 'has_shard', shard <@ pg_temp.shards())
    FROM move
$$;

-- Imports the tags that the shard's defaults use, the global ones, and the marks of those that are here already.
-- Returns the local tags that the old database must give up, since the two would give the same numbers.
CREATE FUNCTION pg_temp.take(offer jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    state jsonb := offer -> 'state';
    leaving text[];
BEGIN
    state := distid_state.with_checksum(state || jsonb_build_object('tags', ARRAY(
        SELECT to_jsonb(item) FROM jsonb_array_elements(state -> 'tags') item LEFT JOIN segment_status here ON tag = item ->> 'tag'
        WHERE (tag IS NOT NULL OR (item -> 'global')::boolean OR offer -> 'tags' ? (item ->> 'tag'))
            AND (here.max_id < (item ->> 'start')::bigint) IS NOT TRUE)));
    leaving := ARRAY(
        SELECT tag FROM distid_state.tags_in(state) LEFT JOIN pg_sequence ON seqrelid = here
        WHERE offer -> 'tags' ? tag AND NOT global
            AND (here IS NULL OR (seqstart <= max_id AND (start - seqstart) % gcd(stride, seqincrement) = 0)));
    PERFORM pg_temp.refuse(
        format('Tag %L also feeds a table that stays, so both databases would give the same numbers.', tag),
        'Give each database its own series of it, such as odd and even numbers, with start and stride. Or use a global tag.')
    FROM unnest(leaving) tag WHERE (offer -> 'tags' -> tag)::boolean;
    PERFORM pg_temp.check_generator();
    PERFORM distid_import(state);
    RETURN to_jsonb(leaving);
END $$;

CREATE FUNCTION pg_temp.rehearse(offer jsonb, OUT leaving jsonb) LANGUAGE plpgsql AS $$
BEGIN
    leaving := pg_temp.take(offer);
    PERFORM public_id(offer #>> '{state,keys,0,prefix}', 1::bigint);  -- the portable edition needs pgcrypto
    PERFORM set_config('distid.shard_ids', shard::text, true) FROM move WHERE NOT is_portable;
    PERFORM pg_temp.refuse('The new server is a copy, and still refuses its source''s shard IDs.',
        'Once it has a worker ID of its own and none of those, run there: SELECT snowflake_accept_copy();')
    FROM move, distid_state.snowflake_problem(shard) WHERE NOT is_portable AND problem ~ 'came with a copy';
    PERFORM pg_temp.check_generator(shard) FROM move WHERE NOT is_portable;
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN;
END $$;

-- Returns a note of the tags that stay behind.
CREATE FUNCTION pg_temp.check_new(offer jsonb) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT pg_temp.refuse(format('In the new database, role %s has its own distid.shard_ids, and would not get the shard.', setrole::regrole),
        'Set it with ALTER DATABASE alone.')
    FROM move, pg_db_role_setting, unnest(setconfig) setting
    WHERE setrole <> 0 AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
        AND setting ^@ 'distid.shard_ids=' AND NOT shard <@ pg_temp.parse_shards(setting) AND NOT is_portable;
    SELECT pg_temp.refuse('The new database has this shard ID already.', 'Take it out of that database''s shard IDs.')
    FROM move WHERE shard <@ pg_temp.shards();
    SELECT pg_temp.refuse(format('Both databases have %s as a worker ID or shard ID, so they would make the same snowflakes.', lower(common)),
        'Give the new database a worker ID of its own, and take all of the old one''s shard IDs out of it.')
    FROM (SELECT pg_temp.ids() * (offer ->> 'ids')::int8multirange AS common) ids
    WHERE NOT isempty(common) AND (pg_temp.server() = offer ->> 'server') IS NOT TRUE;
    SELECT pg_temp.rehearse(offer);
    SELECT 'These tags feed no table of the shard, and stay behind: ' || string_agg(quote_literal(tag), ', ')
    FROM distid_state.tags_in(offer -> 'state') WHERE here IS NULL AND NOT global AND NOT offer -> 'tags' ? tag HAVING count(*) > 0;
$$;

-- Replication fires no ordinary trigger, so only it can write.
CREATE FUNCTION pg_temp.subscribe(source text, shape text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.expect('copying');
    SELECT pg_temp.add_fences(), pg_temp.note(jsonb_build_object('phase', 'incoming', 'shape', shape));
    SELECT pg_temp.exec(format('CREATE SUBSCRIPTION %I CONNECTION %L PUBLICATION %1$I '
        'WITH (create_slot = false, slot_name = %3$L, disable_on_error = true)', link, source, slot)) FROM move;
$$;

CREATE FUNCTION pg_temp.resume() RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.expect('incoming');
    SELECT pg_temp.exec(format('ALTER SUBSCRIPTION %I ENABLE', link)) FROM move;
$$;

CREATE TEMP VIEW subscription AS
SELECT s.oid, subname, subenabled FROM move, pg_subscription s, pg_database d
WHERE subname = link AND subdbid = d.oid AND datname = current_database();

CREATE FUNCTION pg_temp.check_subscription() RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.refuse('Replication has stopped.', 'The new server''s log says why.')
    WHERE NOT EXISTS (SELECT FROM subscription WHERE subenabled)
$$;

CREATE FUNCTION pg_temp.await_copy() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM subscription JOIN pg_subscription_rel ON srsubid = oid WHERE srsubstate <> 'r') LOOP
        PERFORM pg_temp.check_subscription(), pg_sleep(0.05);
    END LOOP;
    PERFORM pg_temp.exec(format('ANALYZE %s', rel)) FROM relations WHERE is_table;
END $$;

-- Whatever could refuse the shard does so now, while the old database can still reopen it.
CREATE FUNCTION pg_temp.prepare(offer jsonb, shape text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT pg_temp.expect('incoming');
    SELECT pg_temp.refuse('The schema''s definitions have changed since they were copied.', 'Run this with --back, and start again.')
    WHERE pg_temp.record() ->> 'shape' <> shape;
    SELECT pg_temp.rehearse(offer);
$$;

CREATE FUNCTION pg_temp.open(offer jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_temp.expect('incoming', 'open');
    IF pg_temp.record() ->> 'phase' = 'incoming' THEN
        PERFORM pg_temp.take(offer);
        PERFORM setval(name, last_value, is_called)
        FROM jsonb_to_recordset(offer -> 'sequences') AS (name regclass, last_value bigint, is_called boolean);
        -- This takes no lock on the tables, as dropping the triggers would.
        PERFORM pg_temp.exec(format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L',
            fence, 'BEGIN RETURN NULL; END')) FROM move;
        PERFORM pg_temp.own_shard(true), pg_temp.note('{"phase": "open"}');
    END IF;
END $$;

CREATE FUNCTION pg_temp.unsubscribe() RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.exec(format('ALTER SUBSCRIPTION %1$I DISABLE; ALTER SUBSCRIPTION %1$I SET (slot_name = NONE); '
        'DROP SUBSCRIPTION %1$I', subname)) FROM subscription
$$;

CREATE FUNCTION pg_temp.drop_copy() RETURNS void LANGUAGE sql AS $$
    SET LOCAL client_min_messages = warning;
    SELECT pg_temp.unsubscribe(), pg_temp.exec(format('DROP SCHEMA %s CASCADE', nsp))
    FROM move WHERE pg_temp.record() @> jsonb_build_object('phase', 'incoming', 'shard', shard);
$$;
COMMIT;
