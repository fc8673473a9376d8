-- Code that would go on numbering rows the old way, or would miss the old sequence.

CREATE OR REPLACE FUNCTION distid_state.trigger_findings(key distid_state.survey) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH triggers AS (
        SELECT pg_describe_object('pg_trigger'::regclass, trigger, 0) AS who, rel, att, source, arguments,
               EXISTS (SELECT FROM distid_state.assignments(source, att) statement
                       WHERE statement !~* E'snowflake_next|=\\s*old\\s*\\.') AS assigns
        FROM distid_state.insert_triggers() JOIN unnest(key.columns) USING (rel) WHERE is_key
    )
    SELECT '2BP01', format('Column %s.%I is set by %s, which overrides its default.', rel, att, who),
           format('Drop %s, or make it leave the column alone or call snowflake_next().', who)
    FROM triggers WHERE assigns OR source = 'autoinc' AND att = ANY (arguments)
    UNION ALL
    SELECT NULL, format('Column %s.%I may be set by %s, which would override its default.', rel, att, who),
           'Check that it leaves the column alone.'
    FROM triggers
    WHERE NOT assigns AND source <> 'autoinc' AND source !~* 'snowflake_next'
      AND (att = ANY (arguments)
           -- It replaces the whole row, or is in another language.
           OR source ~* E'\\mnew\\s*:=|\\minto\\s+new\\M(?!\\s*\\.)|\\mreturn\\s+(?!new\\M|null\\M|old\\M)\\w+\\s*;'
           OR source ~ E'\\mMODIFY\\M')
$$;
COMMENT ON FUNCTION distid_state.trigger_findings IS
    'Internal: the triggers that set a key, or with a NULL code those that may';

CREATE OR REPLACE FUNCTION distid_state.may_call_nextval(catalog oid, object oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE catalog
        WHEN 'pg_trigger'::regclass THEN true
        WHEN 'pg_proc'::regclass THEN concat_ws(' ', pg_get_function_arguments(object), distid_state.function_source(object)) ~* E'\\mnextval\\M'
        ELSE coalesce(distid_state.calls_function(distid_state.parsed(catalog, object), 'nextval'), true) END
$$;
COMMENT ON FUNCTION distid_state.may_call_nextval IS 'Internal: false if an object that uses a sequence surely draws no number from it';

CREATE OR REPLACE FUNCTION distid_state.option_findings(key distid_state.survey, keep_sequence boolean) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH counting AS (SELECT * FROM unnest(key.sequences) seq JOIN pg_sequence ON seqrelid = seq WHERE NOT distid_state.is_kept(seq))
    -- A kept sequence has no room for these. The end of an integer type is no limit that anybody chose.
    SELECT '55000', format('Sequence %s has %s, which snowflakes do not follow and snowflake_revert could not restore.', seq, lost),
           format('Run ALTER SEQUENCE %s INCREMENT %s NO MAXVALUE NO CYCLE first, in the same transaction. '
                  'Or have snowflake_migrate drop it, with keep_sequence => false.', seq, abs(seqincrement::numeric))
    FROM counting, concat_ws(' ', CASE WHEN seqincrement < 0 THEN 'INCREMENT ' || seqincrement
                                       WHEN seqmax NOT IN (32767, 2147483647, 9223372036854775807) THEN 'MAXVALUE ' || seqmax END,
                             CASE WHEN seqcycle THEN 'CYCLE' END) lost
    WHERE lost <> '' AND keep_sequence AND EXISTS (SELECT FROM unnest(key.columns) WHERE is_key AND NOT is_done)
    UNION ALL
    SELECT NULL, format('Sequence %s has the increment %s, so the application may compute keys from it, as Hibernate does. '
                        'Its nextval will always fail.', seq, seqincrement),
           format('Make the application leave the key to the default. If it computes none, run ALTER SEQUENCE %s INCREMENT 1 first.', seq)
    FROM counting WHERE seqincrement NOT IN (1, -1)
$$;
COMMENT ON FUNCTION distid_state.option_findings IS 'Internal: the options of sequences that a migration would lose, or with a NULL code that may matter';

CREATE OR REPLACE FUNCTION distid_state.sequence_findings(key distid_state.survey, keep_sequence boolean DEFAULT true)
RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS (SELECT rel::oid, num FROM unnest(key.columns) WHERE is_key),
    switched AS (
        TABLE keys
        UNION ALL
        SELECT rel, attnum FROM distid_state.sharers(key, 'nextval') JOIN pg_attribute ON (attrelid, attname) = (rel, att) WHERE keep_sequence
    ),
    users AS (
        -- A function may never be called again, unless an insert fires it.
        SELECT seq, who, is_gone, bool_or(catalog = 'pg_attrdef'::regclass) AS is_default,
               bool_or(is_sure AND (catalog <> 'pg_proc'::regclass OR is_bound OR is_fired)) AS blocks
        FROM unnest(key.sequences) seq, distid_state.sequence_users(seq, key.tbl, key.col),
        LATERAL (SELECT EXISTS (
            SELECT FROM pg_trigger WHERE (catalog, tgfoid) = ('pg_proc'::regclass, object)
              AND tgenabled <> 'D' AND tgtype & 4 <> 0 AND tgrelid IN (SELECT rel FROM keys)),
            EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refobjid) = (catalog, object, seq))) uses (is_fired, is_bound),
        LATERAL (SELECT NOT keep_sequence OR part > 0 OR catalog = 'pg_extension'::regclass
                        OR is_bound AND NOT distid_state.is_kept(seq) AND distid_state.must_remake(seq)) loss (is_gone),
        concat(CASE WHEN is_fired THEN 'trigger ' END, distid_state.object_label(catalog, object, part)) who
        WHERE (object, part) NOT IN (TABLE keys) AND (is_sure OR catalog IN ('pg_proc'::regclass, 'pg_trigger'::regclass))
          AND object NOT IN (SELECT oid FROM pg_attrdef JOIN switched ON (adrelid, adnum) = (rel, num))
          AND (is_gone OR distid_state.may_call_nextval(catalog, object))
        GROUP BY seq, who, is_gone
    )
    SELECT '2BP01', format('Sequence %s must be retired, but %s uses it.', seq, who),
           CASE WHEN is_gone THEN format('Change or drop %s first, in the same transaction.', who)
                ELSE concat(format('Make %s call snowflake_nextval(%L) first, in the same transaction.', who, seq),
                            CASE WHEN is_default THEN ' A default that is only nextval changes by itself, once its column and '
                                                      'the references to that are bigint.' END) END
    FROM users WHERE blocks
    UNION ALL
    SELECT NULL, format('%s%s seems to call sequence %s, which %s.', upper(left(who, 1)), substr(who, 2), seq,
                        CASE WHEN is_gone THEN 'is dropped' ELSE 'no longer counts' END),
           CASE WHEN is_gone THEN 'Make it use the column''s default, with RETURNING.'
                ELSE format('Make it call snowflake_nextval(%L) in place of nextval.', seq) END
    FROM users WHERE NOT blocks
    UNION ALL
    SELECT NULL, format('Function %s calls lastval(), which will no longer give the new key of %s.', func, key.tbl),
           'If that is what it wants, use RETURNING or snowflake_last().'
    FROM distid_state.user_functions(), distid_state.function_source(func) source, pg_class
    WHERE NOT keep_sequence AND oid = key.tbl AND key.sequences <> '{}'
      AND source ~* E'\\mlastval\\s*\\(' AND distid_state.mentions(source, relname)
    UNION ALL
    SELECT * FROM distid_state.option_findings(key, keep_sequence)
    UNION ALL
    -- As through a name in a string, a domain or a function. It would go on counting, and lastval() would give another table's key.
    SELECT '2BP01', format('Column %s.%I draws from sequence %s, but its default does not name that plainly.', rel, att, seq),
           format('Run ALTER TABLE %s ALTER COLUMN %I SET DEFAULT nextval(%L) first.', rel, att, seq)
    FROM distid_state.fed_columns()
    WHERE keep_sequence AND key.sequences = '{}' AND (rel, att, kind) = (key.tbl, key.col, 'sequence') AND seq IS NOT NULL
    UNION ALL
    -- SQLAlchemy and Hibernate tie their sequences to no column.
    SELECT NULL, format('Column %s has no default, so the application may take its keys from a sequence such as %s, which would go on counting.',
                        label, (SELECT string_agg(seq::text, ' or ') FROM unnest(free) seq)),
           format('If it does, first tie that one to the column: ALTER SEQUENCE %s OWNED BY %s.', free[1], label)
    FROM unnest(key.columns) JOIN pg_class own ON own.oid = rel, LATERAL (SELECT ARRAY(
        SELECT class.oid::regclass FROM pg_class class
        WHERE key.sequences = '{}' AND old_default IS NULL AND (relkind, relnamespace) = ('S', own.relnamespace)
          AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (class.tableoid, class.oid) AND deptype <> 'n')
          AND NOT EXISTS (SELECT FROM distid_state.sequence_defaults(class.oid))
        ORDER BY strpos(relname, left(own.relname, -1)) = 0, relname LIMIT 3)) found (free)
    WHERE rel = key.tbl AND is_key AND free <> '{}'
$$;
COMMENT ON FUNCTION distid_state.sequence_findings IS
    'Internal: what would miss the numbers of a key''s sequence, or with a NULL code what may';
