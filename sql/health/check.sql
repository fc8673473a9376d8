-- distid_check(), and its findings by subject. An error makes the next insert fail. A warning soon
-- will, or is unsafe. A remedy that holds SQL ends in "Run: " and statements that can be pasted.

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

CREATE OR REPLACE FUNCTION distid_state.unfinished_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'warning', rel::regclass::text, 'An online widening of one of its columns is not finished.',
           'Unless it is running now, ask again for the key_widening_plan or key_widening_plan_all that began it, which lists the steps that are left. Or call key_widening_cancel.'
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
           format('Ask again for the plan that began it, and run what is left. Only if nothing is, remove the parts. Run: %s;', removal)
    FROM distid_state.widening_orphans()
    UNION ALL
    SELECT DISTINCT 'error', oid::regclass::text, format('Role %s has a right on this part of an online widening.', role),
           format('Take that back. Run: REVOKE ALL ON %s FROM %s CASCADE;', oid::regclass, role)
    FROM pg_class, aclexplode(relacl), distid_state.role_name(grantee) role
    WHERE relname ~ '^distid_[0-9]+_([0-9]+|log|work|query)$' AND NOT relrowsecurity AND grantee <> relowner
$$;
COMMENT ON FUNCTION distid_state.unfinished_findings IS 'Internal: the tables that are halfway through a widening';

CREATE OR REPLACE FUNCTION distid_state.tag_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tags AS MATERIALIZED (
        SELECT oid, relname, relpersistence, seqstart, seqincrement, seqmax FROM pg_class JOIN pg_sequence ON seqrelid = oid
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
    SELECT 'error', format('tag %L', relname), 'Its sequence is unlogged, so a crash would repeat its numbers.',
           format('Run: ALTER SEQUENCE %s SET LOGGED;', oid::regclass)
    FROM tags WHERE relpersistence = 'u'
    UNION ALL
    SELECT 'error', format('tag %L', relname),
           format('Its sequence has START %s and INCREMENT %s, and a tag counts up from 0 or above.', seqstart, seqincrement),
           'Set its start and stride with segment_alter.'
    FROM tags WHERE seqstart < 0 OR seqincrement < 1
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

CREATE OR REPLACE FUNCTION @extschema@.distid_check() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    part pg_catalog.text;
    findings pg_catalog.jsonb := '[]';
    more pg_catalog.jsonb;
    hint pg_catalog.text;
BEGIN
    -- A part that fails must not hide what the others find.
    FOREACH part IN ARRAY ARRAY[
        'snowflake_findings', 'server_problems', 'layout_findings', 'key_findings', 'snowflake_key_findings',
        'unfinished_findings', 'default_findings', 'right_findings', 'exposure_findings', 'tag_findings', 'partition_findings',
        'hidden_key_findings', 'kept_findings', 'public_id_findings', 'citus_findings',
        'api_findings', 'range_findings', 'straggler_findings']
    LOOP
        BEGIN
            EXECUTE format('SELECT jsonb_agg(found) FROM distid_state.%I() found', part) INTO more;
            findings := findings || coalesce(more, '[]');
        EXCEPTION WHEN insufficient_resources THEN
            RAISE;
        WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            findings := findings || jsonb_build_object(
                'severity', 'warning', 'subject', 'distid_check',
                'problem', format('A part of the check could not run: %s.', SQLERRM),
                'remedy', CASE SQLSTATE WHEN '54000' THEN hint
                          WHEN '42501' THEN 'Rights are missing, as after a restore with --no-acl. In the portable edition, have the role that '
                                            'owns schema distid_state, or a superuser, run distid-portable.sql again.'
                          WHEN '3F000' THEN 'If distid''s schema was renamed, give it its name back. '
                                            'Or, in the portable edition, run distid-portable.sql again.'
                          ELSE 'Fix the errors listed with this one, or try again when no DDL is running.' END);
        END;
    END LOOP;
    RETURN QUERY
        SELECT DISTINCT * FROM jsonb_to_recordset(findings) AS (severity text, subject text, problem text, remedy text)
        ORDER BY 1, 2, 3;
END
$$;
COMMENT ON FUNCTION @extschema@.distid_check() IS
    'Monitoring: what stops IDs, or soon will; no rows when all is well';
