-- Code that would go on numbering rows the old way, or would miss the old sequence.

CREATE OR REPLACE FUNCTION distid_state.migration_key_triggers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH triggers AS (
        SELECT pg_describe_object('pg_trigger'::regclass, trigger, 0) AS who, rel, source, arguments,
               EXISTS (SELECT FROM distid_state.assignments(source, col) statement
                       WHERE statement !~* E'snowflake_next|=\\s*old\\s*\\.') AS assigns
        FROM distid_state.insert_triggers()
        WHERE rel IN (SELECT distid_state.migration_family(tbl))
    )
    SELECT '2BP01', format('Column %s.%I is set by %s, which overrides its default.', rel, col, who),
           format('Drop %s, or make it leave the column alone or call snowflake_next().', who)
    FROM triggers WHERE assigns OR source = 'autoinc' AND col = ANY (arguments)
    UNION ALL
    SELECT NULL, format('Column %s.%I may be set by %s, which would override its default.', rel, col, who),
           'Check that it leaves the column alone.'
    FROM triggers
    WHERE NOT assigns AND source <> 'autoinc' AND source !~* 'snowflake_next'
      AND (col = ANY (arguments)
           -- It replaces the whole row, or is in another language.
           OR source ~* E'\\mnew\\s*:=|\\minto\\s+new\\M(?!\\s*\\.)|\\mreturn\\s+(?!new\\M|null\\M|old\\M)\\w+\\s*;'
           OR source ~ E'\\mMODIFY\\M')
$$;
COMMENT ON FUNCTION distid_state.migration_key_triggers IS
    'Internal: the triggers that set a key, or with a NULL code those that may';

CREATE OR REPLACE FUNCTION distid_state.migration_asks_for_sequence(tbl regclass, col name, source text)
RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT source ~* 'pg_get_serial_sequence' AND distid_state.mentions(source, col)
           AND distid_state.mentions(source, relname)
    FROM pg_class WHERE oid = tbl
$$;
COMMENT ON FUNCTION distid_state.migration_asks_for_sequence IS
    'Internal: whether code looks up a key''s sequence with pg_get_serial_sequence';

CREATE OR REPLACE FUNCTION distid_state.migration_sequence_users(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A name that is looked up at run time goes through the cast from text to regclass.
    WITH lookup (call) AS (SELECT format(':funcid %s ', 'regclass(text)'::regprocedure::oid)),
    sources (class, object, home, source) AS MATERIALIZED (
        SELECT def.tableoid, def.oid, relnamespace, pg_get_expr(adbin, adrelid)
        FROM pg_attrdef def JOIN pg_class class ON class.oid = adrelid
        WHERE strpos(adbin::text, (TABLE lookup)) > 0
          AND (adrelid, adnum) NOT IN (SELECT rel, num FROM distid_state.migration_columns(tbl, col) WHERE is_key)
        UNION ALL
        SELECT tableoid, oid, typnamespace, pg_get_expr(typdefaultbin, 0)
        FROM pg_type WHERE strpos(typdefaultbin::text, (TABLE lookup)) > 0
        UNION ALL
        SELECT tableoid, oid, connamespace, pg_get_constraintdef(oid)
        FROM pg_constraint WHERE strpos(conbin::text, (TABLE lookup)) > 0
        UNION ALL
        SELECT rule.tableoid, rule.oid, relnamespace, pg_get_ruledef(rule.oid)
        FROM pg_rewrite rule JOIN pg_class class ON class.oid = ev_class
        WHERE relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
          AND strpos(ev_action::text, (TABLE lookup)) > 0
    )
    SELECT '2BP01', format('Sequence %s must be retired, but %s uses it.', seq, who),
           format('Change or drop %s first, in the same transaction.', who)
    FROM distid_state.migration_sequences(tbl, col), sources, distid_state.migration_describe(class, object, 0) who
    WHERE (seq IN (SELECT distid_state.sequences_in(source, home))
           OR distid_state.migration_asks_for_sequence(tbl, col, source))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refobjid) = (class, object, seq))
$$;
COMMENT ON FUNCTION distid_state.migration_sequence_users IS
    'Internal: the defaults, checks, views and rules that call a key''s sequence by a name in a string';

CREATE OR REPLACE FUNCTION distid_state.migration_sequence_mentions(tbl regclass, col name) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sources (who, source) AS MATERIALIZED (
        SELECT format('Function %s', func), concat_ws(' ', pg_get_function_arguments(func), source)
        FROM distid_state.user_functions(), distid_state.function_source(func) source
        UNION ALL
        SELECT format('Trigger %I on %s', tgname, tgrelid::regclass), replace(encode(tgargs, 'escape'), E'\\000', ' ')
        FROM pg_trigger WHERE tgnargs > 0 AND tgparentid = 0
    ),
    sequences AS MATERIALIZED (
        SELECT seq, relname FROM distid_state.migration_sequences(tbl, col) JOIN pg_class ON oid = seq
    )
    SELECT format('%s seems to call sequence %s, which is dropped.', who, seq),
           'Make it use the column''s default, with RETURNING.'
    FROM sequences, sources
    WHERE distid_state.mentions(source, relname)
       OR source ~* 'pg_get_serial_sequence' AND distid_state.migration_asks_for_sequence(tbl, col, source)
    UNION ALL
    SELECT format('%s calls lastval(), which will no longer give the new key of %s.', who, tbl),
           'If that is what it wants, use RETURNING or snowflake_last().'
    FROM sources, pg_class
    WHERE oid = tbl AND source ~* E'\\mlastval\\s*\\(' AND distid_state.mentions(source, relname)
      AND EXISTS (TABLE sequences)
$$;
COMMENT ON FUNCTION distid_state.migration_sequence_mentions IS
    'Internal: the functions and trigger arguments that seem to rely on a key''s sequence';
