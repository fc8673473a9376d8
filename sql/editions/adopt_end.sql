-- The state of the portable edition goes into the new schemas.

SELECT setval(state.oid, value)
FROM pg_extension, unnest(extconfig) AS config (dumped), LATERAL (
    SELECT oid, pg_sequence_last_value('distid_state_portable.' || relname) AS value
    FROM pg_class WHERE pg_class.oid = dumped AND relkind = 'S' OFFSET 0) AS state
WHERE extname = 'distid' AND value IS NOT NULL;

-- The open tick counts too, in case the mark was set back.
SELECT setval('distid_state.mark', place) FROM pg_sequence_last_value('distid_state_portable.tick_position') AS place
WHERE place > coalesce(pg_sequence_last_value('distid_state.mark'), -1);

-- What a subscription has overwritten is put back, or stops the update.
DO $$
DECLARE
    own jsonb;
    layout bigint[];
    tag text;
BEGIN
    IF NOT distid_state.is_exposed('distid_state_portable') THEN
        RETURN;
    END IF;
    SELECT relname INTO tag FROM pg_class WHERE CASE WHEN (relnamespace, relkind) = ('distid_tags_portable'::regnamespace, 'S')
        THEN distid_state.floor_is_lost('distid_state_portable', relname, oid) END LIMIT 1;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('tag "%s" could repeat its numbers', tag),
            DETAIL = (distid_state.lost_floor(tag)).problem,
            HINT = (distid_state.lost_floor(tag)).remedy;
    END IF;
    own := distid_state.read_own_record('distid_state_portable');
    layout := own ->> 'layout';
    IF pg_sequence_last_value('distid_state.layout_bits') IS NULL THEN
        PERFORM setval('distid_state.layout_epoch', layout[1]), setval('distid_state.layout_bits', layout[2])
        FROM CAST('distid_state_portable.tick_position'::text AS regclass) place
        WHERE (own ->> 'has_issued')::boolean OR pg_sequence_last_value(place) >= 0 OR distid_state.was_reset(place);
    ELSIF layout <> ARRAY[pg_sequence_last_value('distid_state.layout_epoch'), pg_sequence_last_value('distid_state.layout_bits')] THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'a subscription or a restore has overwritten the database''s snowflake layout',
            DETAIL = 'The extension would read its IDs by another database''s.',
            HINT = 'Follow the remedy in distid_check(), if it has one, and run distid-portable.sql again.';
    END IF;
    PERFORM distid_state.write_history(distid_state.merged_history((own ->> 'earlier_layouts')::bigint[]));
    PERFORM setval('distid_state.old_keys', greatest(distid_state.highest_old_key(), (own ->> 'old_keys')::bigint));
END
$$;

-- Dumps would take a change of a tag's rights for a part of the extension. Leaving the extension wipes that record.
DO $$
DECLARE
    tag record;
BEGIN
    FOR tag IN
        SELECT c.oid::regclass AS sequence, replace(n.nspname, '_portable', '') AS schema,
            c.relacl IS NOT NULL AS has_acl, to_regprocedure(c.oid::regclass::text || '()') AS closing
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname IN ('distid_tags_portable', 'distid_global_tags_portable') AND c.relkind = 'S'
    LOOP
        EXECUTE format('ALTER SEQUENCE %s OWNER TO pg_database_owner', tag.sequence);
        EXECUTE format('ALTER SEQUENCE %s SET SCHEMA %I', tag.sequence, tag.schema);
        IF tag.has_acl THEN
            PERFORM distid_state.spell_owners_rights(tag.sequence, 'pg_database_owner');
            EXECUTE format('ALTER EXTENSION distid ADD SEQUENCE %s', tag.sequence);
            EXECUTE format('ALTER EXTENSION distid DROP SEQUENCE %s', tag.sequence);
        END IF;
        IF tag.closing IS NOT NULL THEN
            EXECUTE format('ALTER ROUTINE %s OWNER TO pg_database_owner', tag.closing);
            EXECUTE format('ALTER ROUTINE %s SET SCHEMA %I', tag.closing, tag.schema);
        END IF;
    END LOOP;
END
$$;

-- The floors of tags go into their marks, and subscribed marks get the extension's kind.
DO $$
DECLARE
    unused regclass;
BEGIN
    PERFORM setval(mark, floor) FROM (
        SELECT oid, pg_sequence_last_value(to_regclass('distid_state_portable.' || distid_state.floor_name(relname)))
        FROM pg_class WHERE (relnamespace, relkind) = ('distid_tags'::regnamespace, 'S') OFFSET 0
    ) tags (mark, floor)
    WHERE CASE WHEN floor IS NOT NULL THEN floor > coalesce(pg_sequence_last_value(mark), -1) END;
    FOR unused IN
        SELECT oid FROM pg_class WHERE (relnamespace, relkind) = ('distid_state_portable'::regnamespace, 'S') AND relname ~ '^floor_'
    LOOP
        EXECUTE format('DROP SEQUENCE %s', unused);
    END LOOP;
    UPDATE pg_subscription_rel SET srrelid = to_regclass('distid_state.' || quote_ident(relname))
    FROM pg_class WHERE oid = srrelid AND (relnamespace, relkind) = ('distid_state_portable'::regnamespace, 'S')
        AND to_regclass('distid_state.' || quote_ident(relname)) IS NOT NULL;
    PERFORM distid_state.keep_floors(), distid_state.keep_all_own(follows_old_keys => false);
END
$$;

-- A function that is for everyone, but was revoked from PUBLIC, stays with the roles that had it. That is
-- the user's doing, so dumps must not take it for how the extension was installed.
DO $$
DECLARE
    routine regprocedure;
    grantees jsonb;
    grantee oid;
BEGIN
    FOR routine, grantees IN
        SELECT * FROM jsonb_each(current_setting('distid_script.closed_routines')::jsonb)
        WHERE has_function_privilege('public', key, 'EXECUTE')
    LOOP
        EXECUTE format('REVOKE EXECUTE ON ROUTINE %s FROM PUBLIC', routine);
        FOR grantee IN SELECT jsonb_array_elements_text(grantees) LOOP
            EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO %s', routine, grantee::regrole);
        END LOOP;
        DELETE FROM pg_init_privs WHERE (classoid, objoid) = ('pg_proc'::regclass, routine);
        DELETE FROM pg_shdepend s USING pg_database db
        WHERE db.datname = current_database()
            AND (s.dbid, s.classid, s.objid, s.deptype) = (db.oid, 'pg_proc'::regclass, routine, 'i');
    END LOOP;
END
$$;

-- So is what was revoked from pg_monitor.
DO $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT i.*, o.*
        FROM distid_state.members() m JOIN pg_init_privs i ON (classoid, objoid, objsubid) = (m.classid, m.objid, 0),
        LATERAL (
            SELECT 'TABLE', objoid::regclass::text WHERE classoid = 'pg_class'::regclass
            UNION ALL
            SELECT 'ROUTINE', objoid::regprocedure::text WHERE classoid = 'pg_proc'::regclass
        ) o (kind, name)
        WHERE name = ANY (current_setting('distid_script.unmonitored')::text[])
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM pg_monitor', member.kind, member.name);
        UPDATE pg_init_privs SET initprivs = member.initprivs
        WHERE (classoid, objoid, objsubid) = (member.classoid, member.objoid, 0);
    END LOOP;
END
$$;

-- Even planning a query runs the expressions of a table's indexes, checks and statistics.
DO $$
DECLARE
    keys regclass;
BEGIN
    ALTER TABLE distid_state_portable.public_id_keys DROP CONSTRAINT IF EXISTS is_logged;
    keys := 'distid_state_portable.public_id_keys'::text;
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = keys AND relkind = 'r' AND NOT relispartition)
        OR ARRAY(SELECT CASE attgenerated WHEN '' THEN atttypid::regtype END FROM pg_attribute
            WHERE attrelid = keys AND attnum > 0 AND NOT attisdropped ORDER BY attnum) <> '{text, bytea}'
        OR EXISTS (SELECT FROM pg_index WHERE indrelid = keys AND (indexprs IS NOT NULL OR indpred IS NOT NULL))
        OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = keys AND contype = 'c')
        OR EXISTS (SELECT FROM pg_statistic_ext WHERE stxrelid = keys)
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'table distid_state.public_id_keys has been changed',
            DETAIL = 'Reading it could run its owner''s code as a superuser.',
            HINT = 'Have its owner remove the added columns, indexes, checks and statistics.';
    END IF;
    INSERT INTO distid_state.public_id_keys (prefix, key)
    SELECT prefix, key FROM ONLY distid_state_portable.public_id_keys;
    DROP TABLE distid_state_portable.public_id_keys, distid_state_portable.first_key;
END
$$;

-- Nothing here cascades, so whatever a user has built on these objects stops the update.
DO $$
BEGIN
    DROP FUNCTION IF EXISTS @extschema@.distid_configure(anycompatible, text, text, boolean);
    EXECUTE (
        SELECT 'DROP ROUTINE ' || string_agg(oid::regprocedure::text, ', ')
        FROM pg_proc WHERE pronamespace = 'distid_state_portable'::regnamespace);
    EXECUTE (
        SELECT 'DROP TYPE ' || string_agg(reltype::regtype::text, ', ')
        FROM pg_class WHERE relnamespace = 'distid_state_portable'::regnamespace AND relkind = 'c');
    EXECUTE (
        SELECT 'DROP SEQUENCE ' || string_agg(oid::regclass::text, ', ') FROM pg_class
        WHERE relnamespace = 'distid_state_portable'::regnamespace AND relkind = 'S' AND relname ~ '^(earlier_|old_keys$|witness)');
    DROP SEQUENCE distid_state_portable.mark, distid_state_portable.layout_epoch, distid_state_portable.layout_bits,
        distid_state_portable.tick_position, distid_state_portable.last_id, distid_state_portable.last_key;
    DROP SCHEMA distid_state_portable, distid_tags_portable, distid_global_tags_portable, distid_coordinator_portable;
END
$$;

-- A database that issues snowflakes must be able to go on.
DO $$
DECLARE
    trouble record;
BEGIN
    IF pg_sequence_last_value('distid_state.mark') IS NOT NULL THEN
        SELECT * INTO trouble FROM distid_state.snowflake_problem();
        IF trouble.code IS NOT NULL THEN
            RAISE USING
                ERRCODE = trouble.code,
                MESSAGE = 'snowflake_next() would fail in the extension',
                DETAIL = trouble.problem,
                HINT = trouble.remedy;
        END IF;
    END IF;
END
$$;
