-- distid_check(), and its findings by subject. An error makes the next insert fail. A warning soon
-- will, or is unsafe.

CREATE OR REPLACE FUNCTION distid_state.snowflake_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A standby, or a read-only transaction, is as it should be.
    SELECT 'error', 'snowflakes', problem, remedy FROM distid_state.snowflake_problem() WHERE code <> '25006'
$$;
COMMENT ON FUNCTION distid_state.snowflake_findings IS 'Internal: why the next snowflake would fail';

CREATE OR REPLACE FUNCTION distid_state.layout_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'warning', 'snowflakes', format('Layout "%s" runs out at %s.', layout, runs_out_at),
           'Change to a layout with more time bits, and call snowflake_accept_layout().'
    FROM @extschema@.snowflake_layout() WHERE runs_out_at BETWEEN now() AND now() + interval '1 year'
$$;
COMMENT ON FUNCTION distid_state.layout_findings IS 'Internal: a layout that is in its last year';

CREATE OR REPLACE FUNCTION distid_state.key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH gauges AS MATERIALIZED (
        SELECT *, format('%s.%I', rel, att) AS key,
               format('Widen it with the statements of key_widening_plan(%L, %L).', rel, att) AS widen
        FROM distid_state.key_gauges() WHERE NOT cycles
    )
    -- Where a default computes with the number, the column may well hold less than the generator.
    SELECT CASE WHEN is_full AND (is_bare OR NOT by_column) THEN 'error' ELSE 'warning' END, key,
           CASE WHEN is_full THEN format('The key is full: %s ends at %s.', limited_by, ceiling)
                ELSE format('The key is %s%% full: it has reached %s, and %s ends at %s.',
                            floor(share_used * 100), highest, limited_by, ceiling) END,
           CASE WHEN by_column AND ceiling BETWEEN -2147483648 AND 2147483647 THEN widen
                WHEN by_column THEN 'Restart its generator in a range that no row uses.'
                WHEN kind = 'tag' THEN 'Raise the tag''s max_id with segment_alter().'
                ELSE format('Run ALTER SEQUENCE %s AS bigint NO MINVALUE NO MAXVALUE.', seq) END
    FROM gauges WHERE share_used > 0.75
    UNION ALL
    SELECT 'warning', key,
           format('Tag %L can outgrow %s, which segment_status would not show.', relname, limited_by),
           format('%s Or cap the tag: segment_alter(%L, max_id => %s).', widen, relname, ceiling)
    FROM gauges JOIN pg_sequence ON seqrelid = seq JOIN pg_class ON oid = seq
    WHERE kind = 'tag' AND seqmax > ceiling AND share_used <= 0.75
    UNION ALL
    SELECT 'warning', key, format('The key cannot be watched, since sequence %s may not be read.', seq),
           format('Run GRANT SELECT ON SEQUENCE %s TO %I.', seq, current_user)
    FROM gauges WHERE obstacle = 'rights' AND ceiling BETWEEN -2147483648 AND 2147483647
$$;
COMMENT ON FUNCTION distid_state.key_findings IS 'Internal: the keys of sequences and tags that are full or filling';

CREATE OR REPLACE FUNCTION distid_state.snowflake_key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN next_id > room THEN 'error' ELSE 'warning' END, format('%s.%I', rel, att),
           format('Snowflakes have reached %s, and %s ends at %s.', next_id, narrowest, room),
           format('Widen it with the statements of key_widening_plan(%L, %L).', rel, att)
    FROM distid_state.fed_keys(), @extschema@.snowflake_at(now()) next_id
    WHERE kind = 'snowflake' AND is_bare AND room <= 2147483647 AND next_id > 0.75 * room
$$;
COMMENT ON FUNCTION distid_state.snowflake_key_findings IS 'Internal: the keys that are too narrow for their snowflakes';

CREATE OR REPLACE FUNCTION distid_state.unfinished_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'warning', rel::regclass::text, 'An online widening of one of its columns is not finished.',
           'Unless it is running now, run the rest of key_widening_plan, or call key_widening_cancel.'
    FROM (
        SELECT coalesce(pg_partition_root(tgrelid), tgrelid) FROM pg_trigger WHERE tgname = 'distid_widening' AND tgconstraint = 0
        UNION
        SELECT conrelid FROM pg_constraint con JOIN pg_description ON (classoid, objoid) = (con.tableoid, con.oid)
        WHERE starts_with(description, distid_state.validation_mark()) AND conparentid = 0
        UNION
        SELECT view FROM distid_state.widening_parked() WHERE view IS NOT NULL
    ) unfinished (rel)
    UNION ALL
    SELECT 'warning', subject::text, 'This is a part of an online widening whose table is swapped or dropped.',
           format('Run the rest of key_widening_plan. If there is none, run %s.', removal)
    FROM distid_state.widening_orphans()
$$;
COMMENT ON FUNCTION distid_state.unfinished_findings IS 'Internal: the tables that are halfway through a widening';

CREATE OR REPLACE FUNCTION distid_state.default_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH fed AS MATERIALIZED (SELECT *, format('%s.%I', rel, att) AS key FROM distid_state.fed_columns())
    SELECT 'error', key, format('It draws from tag %L, which does not exist.', argument),
           format('Run segment_create(%L), with a start above the numbers in use.', argument)
    FROM fed WHERE kind = 'tag' AND seq IS NULL
    UNION ALL
    SELECT 'error', key, problem, remedy
    FROM fed, distid_state.snowflake_problem(
        CASE WHEN kind = 'snowflake' AND length(argument) < 19 THEN argument::bigint END)
    WHERE kind = 'snowflake' AND argument IS NOT NULL AND code <> '25006'
      AND problem NOT IN (SELECT problem FROM distid_state.snowflake_findings())
    UNION ALL
    SELECT 'warning', key, format('Role %I may insert, but may not draw from tag %L.', role, argument),
           format('Run segment_grant(%L, %L), unless that role supplies its own values.', argument, role)
    FROM fed JOIN pg_class class ON class.oid = rel JOIN pg_attribute ON (attrelid, attname) = (rel, att),
         aclexplode(coalesce(nullif(relacl, '{}'), acldefault('r', relowner))),
         LATERAL (SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS role) named
    WHERE kind = 'tag' AND atthasdef AND privilege_type = 'INSERT' AND NOT has_sequence_privilege(role, seq, 'SELECT')
$$;
COMMENT ON FUNCTION distid_state.default_findings IS 'Internal: the defaults that name a missing or closed tag, or another''s worker ID';

CREATE OR REPLACE FUNCTION distid_state.tag_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tags AS MATERIALIZED (
        SELECT oid, relname, seqstart, seqmax FROM pg_class JOIN pg_sequence ON seqrelid = oid
        WHERE relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
    )
    SELECT CASE WHEN next_id > seqmax THEN 'error' ELSE 'warning' END, format('tag %L', relname),
           CASE WHEN next_id > seqmax THEN format('The tag has run out of numbers at its max_id, %s.', seqmax)
                ELSE format('The tag is %s%% full: it has reached %s, and its max_id is %s.',
                            floor(share * 100), last_id, seqmax) END,
           'Raise max_id with segment_alter(), if the columns that take the numbers allow it.'
    FROM tags, distid_state.sequence_position(oid),
         LATERAL (SELECT (last_id::numeric - seqstart + 1) / (seqmax::numeric - seqstart + 1) AS share) used
    WHERE next_id > seqmax OR share > 0.75
    UNION ALL
    SELECT 'warning', 'tags',
           format('There are %s tags, but room is sure for only %s locks. DROP EXTENSION takes one for '
                  'each tag, as does pg_dump before PostgreSQL 18, and may fail.', total, sessions * locks),
           format('Raise max_locks_per_transaction to %s or more, and restart.', total / sessions + locks)
    FROM (
        SELECT count(*) AS total, current_setting('max_locks_per_transaction')::bigint AS locks,
               current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int AS sessions
        FROM tags
    ) counts
    WHERE total > sessions * locks
$$;
COMMENT ON FUNCTION distid_state.tag_findings IS 'Internal: the tags that are full or filling, and too many tags';

CREATE OR REPLACE FUNCTION distid_state.partition_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE links AS MATERIALIZED (SELECT * FROM distid_state.column_links()),
    holders (rel, att) AS (
        SELECT rel, att FROM distid_state.fed_columns() WHERE kind = 'snowflake' AND is_bare
        UNION
        SELECT to_rel, to_att FROM holders JOIN links ON (from_rel, from_att) = (rel, att)
    ),
    roots AS MATERIALIZED (
        SELECT rel AS root, att, @extschema@.snowflake_at(now()) AS present_id
        FROM holders JOIN pg_class ON oid = rel WHERE relkind = 'p' AND NOT relispartition
    ),
    present AS MATERIALIZED (SELECT * FROM roots, distid_state.key_routes(root, att, present_id)),
    -- The next partition is due where the present one ends. Over a year ahead, it is not missed yet.
    due AS (
        SELECT DISTINCT root, att, upper(ids)::bigint AS next_id
        FROM present, distid_state.key_partitions(rel, att)
        WHERE ids @> present_id::numeric AND upper(ids) <= @extschema@.snowflake_at(now() + interval '367 days')
          AND upper(ids) < 9223372036854775807
    ),
    findings (severity, rel, problem) AS (
        SELECT 'error', rel, format('No partition takes the present snowflakes, such as %s.', present_id)
        FROM present WHERE is_dead_end
        UNION
        SELECT 'warning', rel, format('The present snowflakes go to the default partition, %s.', part)
        FROM present, distid_state.key_partitions(rel, att)
        WHERE is_default AND (rel, part) IN (SELECT via, rel FROM present WHERE via IS NOT NULL)
          -- Beside old serial keys alone, it is their intended place.
          AND EXISTS (SELECT FROM distid_state.key_partitions(rel, att) other WHERE lower(other.ids) > 2147483647)
        UNION
        SELECT 'warning', rel, format('No partition is ready for the snowflakes from %s on.',
                                      @extschema@.snowflake_time(next_id))
        FROM due, distid_state.key_routes(root, att, next_id)
        WHERE is_dead_end OR (
            SELECT bool_or(is_default) AND NOT bool_or(coalesce(ids @> next_id::numeric, false))
            FROM distid_state.key_partitions(rel, att))
    )
    SELECT severity, rel::text, problem,
           format('Make partitions ahead of time, as with CALL snowflake_partitions(%L, ''1 month''), '
                  'and schedule that.', rel)
    FROM findings
$$;
COMMENT ON FUNCTION distid_state.partition_findings IS
    'Internal: the tables that lack a partition for the present snowflakes, or for the next ones';

CREATE OR REPLACE FUNCTION @extschema@.distid_check() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    part text;
    findings jsonb := '[]';
    more jsonb;
BEGIN
    -- A part that fails must not hide what the others find.
    FOREACH part IN ARRAY ARRAY[
        'snowflake_findings', 'server_problems', 'layout_findings', 'key_findings', 'snowflake_key_findings',
        'unfinished_findings', 'default_findings', 'tag_findings', 'partition_findings', 'citus_findings']
    LOOP
        BEGIN
            EXECUTE format('SELECT jsonb_agg(found) FROM distid_state.%I() found', part) INTO more;
            findings := findings || coalesce(more, '[]');
        EXCEPTION WHEN OTHERS THEN
            findings := findings || jsonb_build_object(
                'severity', 'warning', 'subject', 'distid_check',
                'problem', format('A part of the check could not run: %s.', SQLERRM),
                'remedy', 'Fix the errors listed with this one, or try again when no DDL is running.');
        END;
    END LOOP;
    RETURN QUERY
        SELECT DISTINCT * FROM jsonb_to_recordset(findings) AS (severity text, subject text, problem text, remedy text)
        ORDER BY 1, 2, 3;
END
$$;
COMMENT ON FUNCTION @extschema@.distid_check() IS
    'Monitoring: what stops IDs, or soon will; no rows when all is well';
