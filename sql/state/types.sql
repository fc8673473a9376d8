-- The records that the functions for changing keys hand to each other. Nothing stores them.

DO $$
BEGIN
    IF to_regtype('distid_state.finding') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE TYPE distid_state.finding AS (code text, problem text, remedy text);
    COMMENT ON TYPE distid_state.finding IS 'Internal: an obstacle with its SQLSTATE, or a warning with none';

    CREATE TYPE distid_state.action AS (actor regrole, statement text, note text);
    COMMENT ON TYPE distid_state.action IS 'Internal: a statement, and the role that runs it if not the caller';

    CREATE TYPE distid_state.dependant AS (
        catalog oid, object oid, part int,  -- as in pg_depend
        kind text,
        label text,
        rel regclass,        -- the relation that it is, or belongs to
        owner regrole,
        is_known boolean,    -- it can be made again
        is_carried boolean,  -- its table's copy has it before the swap
        removal text,        -- null if it goes with another object
        removal_place int,
        creation text,       -- null if it comes with another object
        place int);
    COMMENT ON TYPE distid_state.dependant IS 'Internal: an object that hangs on a column or a table';

    CREATE TYPE distid_state.key_column AS (
        rel regclass,
        att name,
        num smallint,
        label text,
        declared regtype,
        old_default text,
        is_key boolean,      -- the given column, in the table or one of its children
        is_root boolean,     -- not inherited, so ALTER TABLE applies here
        is_narrow boolean,   -- smallint or integer, or an array of either
        is_done boolean);    -- its default calls snowflake_next or snowflake_nextval
    COMMENT ON TYPE distid_state.key_column IS 'Internal: a column that holds the values of a key';

    CREATE TYPE distid_state.survey AS (
        tbl regclass,        -- null if it is of many keys
        col name,
        columns distid_state.key_column [],
        sequences regclass []);  -- those that the key owns, or that its default names
    COMMENT ON TYPE distid_state.survey IS 'Internal: a key, and all columns that its values reach';

    CREATE TYPE distid_state.change AS (
        columns distid_state.key_column [],
        is_online boolean,   -- no rows may be read under its locks
        tops regclass [],    -- of the trees that are copied; the other tables are altered in place
        copied regclass [],  -- all tables of those trees
        dependants distid_state.dependant [],
        locked regclass []);
    COMMENT ON TYPE distid_state.change IS 'Internal: columns that become bigint in one transaction';

    CREATE TYPE distid_state.task AS (
        top oid,
        source oid,          -- the table whose copy it builds
        phase text,
        statement text,
        undo text,           -- null if only a new copy takes it back
        weight float8,       -- about the bytes that it writes
        weight_left float8); -- its own, and that of all later tasks
    COMMENT ON TYPE distid_state.task IS 'Internal: a part of building the copy of a table';

    CREATE TYPE distid_state.job AS (
        columns text [],
        max_lock interval,
        batch int,
        max_lag_mb int,
        pause interval,
        in_place boolean,
        is_swap boolean,
        path text,           -- the caller's search_path, on which the tables' functions may rely
        runner bigint,       -- tells this call from another of the same step
        tops regclass [],
        is_needed boolean,   -- some column is still narrow
        is_stale boolean,    -- a table has changed under the work in hand
        has_more boolean,    -- the function that returned this job must be called again
        owes_pause boolean,
        reviews int,
        failures int,        -- in a row
        attempts int,        -- to swap
        report_at timestamptz,
        seconds_done float8,
        weight_done float8,
        floor xid8,          -- the log has no earlier transaction
        backlog bigint,
        least_backlog bigint,
        setbacks int,        -- replays since the backlog was least
        awaited text [],     -- transactions whose snapshots are older than the last replay
        missed bigint,       -- how many transactions had failed to mirror, at the last replay
        deadline timestamptz,
        is_braking boolean,  -- a replica lags
        is_whole boolean,    -- the last review left no task
        afterwards distid_state.action []);
    COMMENT ON TYPE distid_state.job IS 'Internal: what a step of a widening remembers between its transactions';
END
$$;
