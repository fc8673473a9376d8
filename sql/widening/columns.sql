-- The state of an online widening, which is read from the catalogs alone. Beside each narrow column
-- stands a bigint shadow, with a trigger that copies into it and checks that prove it equal.

CREATE OR REPLACE FUNCTION distid_state.widening_mark() RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'distid: added by key_widening_plan, until its swap or key_widening_cancel'
$$;
COMMENT ON FUNCTION distid_state.widening_mark IS
    'Internal: the comment by which a widening knows what it has added';

CREATE OR REPLACE FUNCTION distid_state.widening_name(original text) RETURNS name
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'distid_new_' || CASE WHEN octet_length(original) <= 52 THEN original
        ELSE left(original, 8) || left(encode(sha256(convert_to(original, 'UTF8')), 'hex'), 16) END
$$;
COMMENT ON FUNCTION distid_state.widening_name IS
    'Internal: the name of something that a widening adds, short enough not to be cut';

CREATE OR REPLACE FUNCTION distid_state.widening_columns(tbl regclass, col name) RETURNS TABLE (
    rel regclass,
    att name,
    num smallint,
    is_root boolean,
    is_local boolean,   -- declared in this table, though it may be inherited too
    has_rows boolean,   -- not a partitioned table
    level int,
    shadow name,
    shadow_num smallint -- null until it is added
)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT rel, att, num, is_root, attislocal, relkind = 'r', distid_state.migration_level(rel), shadow,
           (SELECT attnum FROM pg_attribute WHERE (attrelid, attname) = (rel, shadow)
              AND (attinhcount > 0 OR col_description(rel, attnum) = distid_state.widening_mark()))
    FROM distid_state.migration_columns(tbl, col)
    JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    JOIN pg_class class ON class.oid = rel,
    distid_state.widening_name(att) shadow
    WHERE is_narrow
$$;
COMMENT ON FUNCTION distid_state.widening_columns IS
    'Internal: the columns that a widening replaces, and their shadows';

CREATE OR REPLACE FUNCTION distid_state.widening_lock(
    rels regclass [], max_lock interval, lock_mode text DEFAULT 'ACCESS EXCLUSIVE', OUT deadline timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.migration_lock(rels, max_lock, lock_mode);
    -- The application waits from here on, so any further lock must come soon or fail the step. The
    -- tables that are still to lock share that time.
    deadline := clock_timestamp() + least(max_lock, current_setting('deadlock_timeout')::interval) / 2
                                    / greatest(cardinality(distid_state.migration_unlocked(rels)), 1);
    PERFORM distid_state.migration_wait_until(deadline);
END
$$;
COMMENT ON FUNCTION distid_state.widening_lock IS
    'Internal: takes the locks of one step of a widening, and says until when it may wait for more';

CREATE OR REPLACE FUNCTION distid_state.widening_run(statements text [], rels regclass [], deadline timestamptz)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unlocked regclass[] := distid_state.migration_unlocked(rels);
    patience text := current_setting('lock_timeout');
    statement text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        -- Whoever waits for our tables may hold one that we still need, and be about to look for a deadlock.
        IF unlocked = '{}' THEN
            PERFORM distid_state.migration_wait_until(deadline);
        ELSE
            -- A busy table needs a wait even after the deadline.
            PERFORM distid_state.migration_await_holders(unlocked, 'ACCESS EXCLUSIVE', '-infinity');
        END IF;
        EXECUTE statement;
    END LOOP;
    PERFORM set_config('lock_timeout', patience, true);
EXCEPTION WHEN deadlock_detected OR lock_not_available THEN
    PERFORM distid_state.migration_blame_unlocked(unlocked);
    RAISE;
END
$$;
COMMENT ON FUNCTION distid_state.widening_run IS
    'Internal: runs statements after widening_lock, and gives up sooner than cause a deadlock';
