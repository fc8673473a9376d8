-- Code that would go on numbering rows the old way, or would miss the old sequence.

CREATE OR REPLACE FUNCTION distid_state.trigger_findings(key distid_state.survey) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH triggers AS (
        SELECT pg_describe_object('pg_trigger'::regclass, trigger, 0) AS who, rel, source, arguments,
               EXISTS (SELECT FROM distid_state.assignments(source, key.col) statement
                       WHERE statement !~* E'snowflake_next|=\\s*old\\s*\\.') AS assigns
        FROM distid_state.insert_triggers()
        WHERE rel IN (SELECT distid_state.family(key.tbl))
    )
    SELECT '2BP01', format('Column %s.%I is set by %s, which overrides its default.', rel, key.col, who),
           format('Drop %s, or make it leave the column alone or call snowflake_next().', who)
    FROM triggers WHERE assigns OR source = 'autoinc' AND key.col = ANY (arguments)
    UNION ALL
    SELECT NULL, format('Column %s.%I may be set by %s, which would override its default.', rel, key.col, who),
           'Check that it leaves the column alone.'
    FROM triggers
    WHERE NOT assigns AND source <> 'autoinc' AND source !~* 'snowflake_next'
      AND (key.col = ANY (arguments)
           -- It replaces the whole row, or is in another language.
           OR source ~* E'\\mnew\\s*:=|\\minto\\s+new\\M(?!\\s*\\.)|\\mreturn\\s+(?!new\\M|null\\M|old\\M)\\w+\\s*;'
           OR source ~ E'\\mMODIFY\\M')
$$;
COMMENT ON FUNCTION distid_state.trigger_findings IS
    'Internal: the triggers that set a key, or with a NULL code those that may';

CREATE OR REPLACE FUNCTION distid_state.sequence_findings(key distid_state.survey) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS (SELECT rel::oid, num FROM unnest(key.columns) WHERE is_key),
    users AS (
        -- A function may never be called again, unless an insert fires it.
        SELECT seq, who, bool_or(is_sure AND (catalog <> 'pg_proc'::regclass OR EXISTS (
                   SELECT FROM pg_depend WHERE (classid, objid, refobjid) = (catalog, object, seq)) OR is_fired)) AS blocks
        FROM unnest(key.sequences) seq, distid_state.sequence_users(seq, key.tbl, key.col),
        LATERAL (SELECT EXISTS (
            SELECT FROM pg_trigger WHERE (catalog, tgfoid) = ('pg_proc'::regclass, object)
              AND tgenabled <> 'D' AND tgtype & 4 <> 0 AND tgrelid IN (SELECT rel FROM keys))) triggers (is_fired),
        concat(CASE WHEN is_fired THEN 'trigger ' END, distid_state.object_label(catalog, object, part)) who
        WHERE (object, part) NOT IN (TABLE keys) AND (is_sure OR catalog IN ('pg_proc'::regclass, 'pg_trigger'::regclass))
          AND object NOT IN (SELECT oid FROM pg_attrdef JOIN keys ON (adrelid, adnum) = (rel, num))
        GROUP BY seq, who
    )
    SELECT '2BP01', format('Sequence %s must be retired, but %s uses it.', seq, who),
           format('Change or drop %s first, in the same transaction.', who)
    FROM users WHERE blocks
    UNION ALL
    SELECT NULL, format('%s%s seems to call sequence %s, which is dropped.', upper(left(who, 1)), substr(who, 2), seq),
           'Make it use the column''s default, with RETURNING.'
    FROM users WHERE NOT blocks
    UNION ALL
    SELECT NULL, format('Function %s calls lastval(), which will no longer give the new key of %s.', func, key.tbl),
           'If that is what it wants, use RETURNING or snowflake_last().'
    FROM distid_state.user_functions(), distid_state.function_source(func) source, pg_class
    WHERE oid = key.tbl AND key.sequences <> '{}' AND source ~* E'\\mlastval\\s*\\(' AND distid_state.mentions(source, relname)
$$;
COMMENT ON FUNCTION distid_state.sequence_findings IS
    'Internal: what uses a key''s sequence, or with a NULL code what seems to';
