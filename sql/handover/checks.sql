-- What distid_import checks before it changes anything. No message quotes a key.

CREATE OR REPLACE FUNCTION distid_state.check_state(state jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    content pg_catalog.jsonb;
BEGIN
    IF jsonb_typeof(state -> 'distid') IS DISTINCT FROM 'number' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'this is not a state of distid',
            DETAIL = CASE jsonb_typeof(state) WHEN 'object' THEN 'It has no format version under the key "distid".'
                ELSE format('It is %s, not an object.', coalesce('a JSON ' || jsonb_typeof(state), 'NULL')) END,
            HINT = 'Pass the result of distid_export() as it is. A driver must not encode it as JSON a second time.';
    ELSIF state -> 'distid' <> '1' THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the state has an unknown format',
            DETAIL = format('Its format version is %s, and this distid reads version 1.', left(state ->> 'distid', 20)),
            HINT = 'Update distid in this database to the version that made the state.';
    END IF;
    -- The argument itself may be compressed.
    content := state - 'distid';
    IF pg_column_size(content) > 16 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'the state is too large',
            DETAIL = format('It takes %s bytes, and the limit is 16 MB.', pg_column_size(content)),
            HINT = 'Drop unused tags or shorten their descriptions, and export again. Or move the database with pg_dump.';
    END IF;
    -- A state has no other number, and a short one such as 1e100000 would be spelled out for the checksum.
    IF (CASE WHEN content @? 'strict $.** ? (@.type() == "number")' THEN true
        ELSE state <> distid_state.with_checksum(state) END) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the state is damaged',
            DETAIL = 'It does not match its checksum, so it has changed since distid_export() made it.',
            HINT = 'Export it again, and pass it on unchanged.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_state IS 'Admin: refuses all but what distid_export has made';

CREATE OR REPLACE FUNCTION distid_state.tags_in(state jsonb) RETURNS TABLE (
    tag text, global boolean, start bigint, step bigint, stride bigint, max_id bigint, description text,
    roles name [], mark bigint, here regclass
)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT *, coalesce(to_regclass('distid_global_tags.' || quote_ident(tag)), to_regclass('distid_tags.' || quote_ident(tag)))
    FROM jsonb_to_recordset(state -> 'tags') AS (
        tag text, global boolean, start bigint, step bigint, stride bigint, max_id bigint, description text,
        roles name[], mark bigint)
$$;
COMMENT ON FUNCTION distid_state.tags_in IS 'Admin: the tags of a state, each with its sequence in this database if it has one';

CREATE OR REPLACE FUNCTION distid_state.state_conflicts(state jsonb) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tags AS MATERIALIZED (SELECT * FROM distid_state.tags_in(state)),
    keys AS (SELECT prefix COLLATE "C", decode(key, 'hex') AS key FROM jsonb_to_recordset(state -> 'keys') AS (prefix text, key text))
    SELECT '55000', format('The state has the snowflake layout "%s", and this database has "%s".', theirs.layout, ours.layout),
           'Give this database the state''s layout, or its IDs would decode wrongly here.'
    FROM @extschema@.snowflake_layout(state ->> 'layout') theirs, @extschema@.snowflake_layout() ours
    WHERE theirs.layout <> ours.layout
    UNION ALL
    SELECT '55000', format('The state has old keys up to %s, and this database may have snowflakes among them.', highest),
           format('If it has none up to there, run: SELECT %s.snowflake_set_old_keys(%s);', '@extschema@', highest)
    FROM CAST(state ->> 'old_keys' AS bigint) highest
    WHERE highest > greatest(distid_state.highest_old_key(), distid_state.old_keys_limit())
      AND distid_state.read_mark('distid_state.mark') IS NOT NULL
    UNION ALL
    -- Servers that changed layout within a day of each other read each other's IDs. One that has made none fits any.
    SELECT '55000', 'The state and this database did not change their snowflake layouts together, so they read some IDs differently.',
           CASE WHEN cardinality(theirs) >= cardinality(ours)
               THEN format('If all IDs here fit the state''s changes, run: SELECT distid_state.store_history(%L);', theirs)
               ELSE format('If all IDs there fit the changes here, run there: SELECT distid_state.store_history(%L); and export again.', ours) END
    FROM (SELECT (state ->> 'earlier_layouts')::bigint[], distid_state.history()) histories (theirs, ours)
    WHERE (theirs <> '{}' OR state ->> 'mark' IS NOT NULL) AND (ours <> '{}' OR distid_state.read_mark('distid_state.mark') IS NOT NULL)
      AND (theirs[:][1:2] <> ours[:][1:2] OR EXISTS (
          SELECT FROM generate_subscripts(ours, 1) place WHERE abs(theirs[place][4] - ours[place][4]) > 86400000))
    UNION ALL
    SELECT '55000', format('Tag %L is %s.', tag,
                           CASE WHEN global THEN 'global in the state, and local here' ELSE 'local in the state, and global here' END),
           format('Make %L the same kind of tag in both databases.', tag)
    FROM tags JOIN pg_class ON oid = here WHERE global <> (relnamespace = 'distid_global_tags'::regnamespace)
    UNION ALL
    SELECT '55000', format('Tag %L has reached %s in the state, and its max_id here is %s.', tag, mark, seqmax),
           format('Raise it: SELECT %s.segment_alter(%L, max_id => %s);', '@extschema@', tag, max_id)
    FROM tags JOIN pg_sequence ON seqrelid = here WHERE mark > seqmax
    UNION ALL
    SELECT '55000', format('Role %I may draw from tag %L, and does not exist here.', role, min(tag)),
           format('Create it: CREATE ROLE %I;', role)
    FROM tags, unnest(roles) role WHERE here IS NULL AND role <> 'public' AND to_regrole(quote_ident(role)) IS NULL GROUP BY role
    UNION ALL
    SELECT '55000', format('Prefix %L has another key here.', prefix),
           format('Keep the key of %L whose IDs are in use: drop the other with public_id_drop(), in its database.', prefix)
    FROM keys JOIN distid_state.public_id_keys ours USING (prefix) WHERE keys.key <> ours.key
    UNION ALL
    SELECT '55000', format('Prefix %L has the key that %L has here.', keys.prefix, ours.prefix),
           format('Drop %L or %L with public_id_drop(), in its database.', keys.prefix, ours.prefix)
    FROM keys JOIN distid_state.public_id_keys ours USING (key)
    WHERE keys.prefix NOT IN (SELECT prefix FROM distid_state.public_id_keys)
    UNION ALL
    SELECT '54000', format('The state has %s tags to create, but room is sure for only %s locks.', total, sessions * locks),
           format('Raise max_locks_per_transaction to %s or more, and restart.', total / sessions + locks)
    FROM (
        SELECT count(*) AS total, current_setting('max_locks_per_transaction')::bigint AS locks,
               current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int AS sessions
        FROM tags WHERE here IS NULL
    ) counts
    WHERE total > sessions * locks
$$;
COMMENT ON FUNCTION distid_state.state_conflicts IS 'Admin: why this database cannot take a state';
