-- The rest of the script may run as a superuser, so nothing that others have put in the target
-- schema may stand in for a function or operator. PostgreSQL restores the path afterwards.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Notes the objects that have grants already. The script's last step keeps those, and removes the
-- ones that a new object gets from its creator's default privileges.
DO $$
BEGIN
    PERFORM set_config('distid_script.granted_before', ARRAY(
        SELECT oid FROM pg_namespace WHERE nspacl IS NOT NULL
        UNION ALL
        SELECT oid FROM pg_proc WHERE proacl IS NOT NULL
        UNION ALL
        SELECT oid FROM pg_class
        WHERE relacl IS NOT NULL AND (relkind = 'v' OR relnamespace = to_regnamespace('distid_state'))
    )::text, false);
END
$$;

-- Some tools, such as Rails with its schema.rb, create our schemas before the extension. Whoever owns
-- a schema can replace what is in it, so such a schema is dropped if it is empty, and never adopted.
DO $$
DECLARE
    premade name;
BEGIN
    FOR premade IN
        SELECT n.nspname FROM pg_namespace n
        WHERE n.nspname IN ('distid_state', 'distid_tags', 'distid_global_tags', 'distid_coordinator')
            AND NOT EXISTS (
                SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (n.tableoid, n.oid, 'e'))
        ORDER BY 1
    LOOP
        EXECUTE format('DROP SCHEMA %I RESTRICT', premade);
    END LOOP;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RAISE duplicate_schema USING
        MESSAGE = format('schema "%s" already exists and is not empty', premade),
        DETAIL = 'distid needs a schema of this name for itself.',
        HINT = 'Rename the schema. If it belongs to the portable edition, have a superuser run '
            'CREATE EXTENSION distid VERSION ''portable'' and then ALTER EXTENSION distid UPDATE.';
END
$$;

-- distid's own schemas, and a database's snowflake mark. These names end up in dumps, so
-- they are a storage format.

CREATE SCHEMA IF NOT EXISTS distid_state;
COMMENT ON SCHEMA distid_state IS 'distid''s marks and internal functions';
CREATE SCHEMA IF NOT EXISTS distid_tags;
COMMENT ON SCHEMA distid_tags IS
'One sequence for each local tag; change them only through the segment functions';
CREATE SCHEMA IF NOT EXISTS distid_global_tags;
COMMENT ON SCHEMA distid_global_tags IS
'One sequence for each global tag; change them only through the segment functions';
CREATE SCHEMA IF NOT EXISTS distid_coordinator;
COMMENT ON SCHEMA distid_coordinator IS 'What other servers call when this database is their coordinator';

-- For a relation that is made after the install, whatever its creator's default privileges say.
CREATE OR REPLACE FUNCTION distid_state.seal(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee pg_catalog.text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.oid = relation AND a.grantee <> c.relowner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantee);
    END LOOP;
    EXECUTE format('GRANT SELECT ON %s TO PUBLIC', relation);
END
$$;
COMMENT ON FUNCTION distid_state.seal(regclass) IS
'Private: makes a relation readable by all, and writable by its owner alone';

CREATE SEQUENCE IF NOT EXISTS distid_state.mark MINVALUE -1 START 0;
COMMENT ON SEQUENCE distid_state.mark IS 'No snowflake of this database is above this ID';
CREATE SEQUENCE IF NOT EXISTS distid_state.layout_epoch MINVALUE -9223372036854775807 START 0;
COMMENT ON SEQUENCE distid_state.layout_epoch IS
'Epoch of the layout that this database issues under, in Unix milliseconds';
CREATE SEQUENCE IF NOT EXISTS distid_state.layout_bits MINVALUE 0 START 0;
COMMENT ON SEQUENCE distid_state.layout_bits IS
'Tick and bit counts of the layout that this database issues under';

-- Only the portable edition uses these two, but a subscriber needs every sequence that its publisher has.
CREATE SEQUENCE IF NOT EXISTS distid_state.witness;
COMMENT ON SEQUENCE distid_state.witness IS 'distid never writes this, so a write shows that all sequences may have been set';
CREATE SEQUENCE IF NOT EXISTS distid_state.witness_lsn MINVALUE 0;
COMMENT ON SEQUENCE distid_state.witness_lsn IS 'The WAL position of the last write of the witness that has been made good';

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

-- An HTTP API that serves a schema's tables and functions to anyone: PostgREST, as on Supabase and Neon.
-- It logs in as authenticator, and switches to the roles that were granted to that.

CREATE OR REPLACE FUNCTION distid_state.api_role() RETURNS oid
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid FROM pg_roles WHERE rolname = 'authenticator' AND has_database_privilege(oid, current_database(), 'CONNECT')
$$;
COMMENT ON FUNCTION distid_state.api_role IS 'Internal: the role of an HTTP API that reaches this database, or NULL';

-- A list in the API's own configuration file cannot be seen from here.
CREATE OR REPLACE FUNCTION distid_state.api_serves(schema oid) RETURNS boolean
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_namespace n, distid_state.api_role() api, string_to_table(coalesce((
            SELECT substr(setting, length('pgrst.db_schemas=') + 1)
            FROM pg_db_role_setting, unnest(setconfig) setting
            WHERE setrole = api AND starts_with(setting, 'pgrst.db_schemas=')
                AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
            ORDER BY setdatabase DESC LIMIT 1), 'public'), ',') listed
        WHERE n.oid = schema AND api IS NOT NULL AND btrim(listed, ' "') = nspname)
$$;
COMMENT ON FUNCTION distid_state.api_serves IS 'Internal: whether an HTTP API serves a schema';

-- An update goes through, and so does a restore, which turns row_security off. distid_check() reports those.
DO $$
BEGIN
    IF distid_state.api_serves('@extschema@'::regnamespace) AND (
        current_setting('distid_script.has_moved', true) = 'on'
        OR current_setting('row_security') = 'on'
            AND NOT EXISTS (SELECT FROM pg_proc WHERE (pronamespace, proname) = ('@extschema@'::regnamespace, 'snowflake_last'))
    ) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot put distid in the schema @extschema@, which an HTTP API serves',
            DETAIL = 'Through the role authenticator, anyone could decode public IDs and use up tags. '
                'The API is taken to serve that role''s pgrst.db_schemas, or else public.',
            HINT = CASE WHEN current_setting('distid_script.in_extension', true) = 'false'
                THEN 'Name another schema at the top of the file: distid_schema pg_catalog.text := ''distid'';'
                ELSE 'Run CREATE SCHEMA distid; GRANT USAGE ON SCHEMA distid TO PUBLIC; and add SCHEMA distid to CREATE EXTENSION.' END;
    END IF;
END
$$;

-- A restore runs CREATE EXTENSION, which sets the rights on distid's functions. So their ACLs can be trusted.
CREATE OR REPLACE FUNCTION distid_state.require_admin() RETURNS void
LANGUAGE sql AS '';
COMMENT ON FUNCTION distid_state.require_admin IS 'Private: checks nothing in this edition';

-- The extension's floor is a page of the mark's own file. A mark gets it in the command that subscribes to it, which
-- commits before any value arrives. From then on, each write of the mark keeps it.

CREATE OR REPLACE FUNCTION distid_state.keep_floor(mark oid) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'keep_floor';
COMMENT ON FUNCTION distid_state.keep_floor IS 'Private: gives a mark a floor, and raises the lower of the two to the other';

CREATE OR REPLACE FUNCTION distid_state.renew_floor(tag text, mark regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.keep_floor(mark) WHERE distid_state.is_subscribed(mark);
END
$$;
COMMENT ON FUNCTION distid_state.renew_floor IS 'Private: sees to the floor of a tag that was just created or altered';

CREATE OR REPLACE FUNCTION distid_state.keep_floors() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.keep_floor(oid) FROM pg_class
    WHERE oid IN (SELECT srrelid FROM pg_subscription_rel)
        AND (oid = 'distid_state.mark'::regclass OR relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace));
END
$$;
COMMENT ON FUNCTION distid_state.keep_floors IS 'Private: sees to the floors of all subscribed marks';

-- How a database's own IDs were made has no floor. Its sequences leave the subscription instead.
CREATE OR REPLACE FUNCTION distid_state.keep_own(part text, value text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequences pg_catalog.oid[] := ARRAY(
        SELECT oid FROM pg_class WHERE oid IN (SELECT srrelid FROM pg_subscription_rel) AND relnamespace = 'distid_state'::regnamespace
            AND split_part(relname, '_', 1) = split_part(part, '_', 1));
BEGIN
    IF sequences <> '{}' THEN
        DELETE FROM pg_subscription_rel WHERE srrelid = ANY (sequences);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.keep_own IS 'Private: keeps subscriptions from the layout, the earlier layouts or the old keys';

CREATE OR REPLACE FUNCTION distid_state.own_value(part text) RETURNS text
IMMUTABLE PARALLEL SAFE RETURN NULL;
COMMENT ON FUNCTION distid_state.own_value IS 'Internal: NULL, since this edition''s sequences keep the database''s own values';

CREATE OR REPLACE FUNCTION distid_state.keep_all_own(follows_old_keys boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_sequence_last_value('distid_state.layout_bits') > 0 AND distid_state.is_subscribed('distid_state.layout_bits') THEN
        RAISE NOTICE USING
            MESSAGE = 'this database keeps its snowflake layouts from here on',
            HINT = 'If the publisher has earlier layouts that this database lacks, bring them with distid_export() and distid_import().';
        PERFORM distid_state.keep_own('layout'), distid_state.keep_own('earlier_layouts');
    END IF;
    PERFORM distid_state.keep_own('old_keys') WHERE NOT follows_old_keys AND (SELECT last_value > 0 FROM distid_state.old_keys);
END
$$;
COMMENT ON FUNCTION distid_state.keep_all_own IS 'Private: lets subscriptions bring only what the database does not have yet';

CREATE OR REPLACE FUNCTION distid_state.on_subscription() RETURNS event_trigger
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean OR current_setting('server_version_num')::int < 190000 THEN
        RETURN;
    END IF;
    PERFORM distid_state.keep_floors();
    -- Old keys that came from the publisher go on coming, since it may migrate more.
    IF tg_event = 'ddl_command_start' THEN
        PERFORM set_config('distid_script.follows_old_keys', distid_state.is_subscribed('distid_state.old_keys')::text, true);
    ELSE
        PERFORM distid_state.keep_all_own(tg_tag = 'ALTER SUBSCRIPTION' AND current_setting('distid_script.follows_old_keys', true) IS NOT DISTINCT FROM 'true');
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.on_subscription IS 'Private: runs before and after each change to a subscription';

-- They exist before PostgreSQL 19 too, so that pg_upgrade brings them there.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtfoid = 'distid_state.on_subscription'::regproc) THEN
        CREATE EVENT TRIGGER distid_subscribing ON ddl_command_end
        WHEN TAG IN ('CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION') EXECUTE FUNCTION distid_state.on_subscription();
        -- A mark that leaves a subscription is raised again at once, since a dump knows no floor.
        CREATE EVENT TRIGGER distid_unsubscribing ON ddl_command_start
        WHEN TAG IN ('ALTER SUBSCRIPTION', 'DROP SUBSCRIPTION') EXECUTE FUNCTION distid_state.on_subscription();
        ALTER EVENT TRIGGER distid_subscribing ENABLE ALWAYS;
        ALTER EVENT TRIGGER distid_unsubscribing ENABLE ALWAYS;
    END IF;
END
$$;
COMMENT ON EVENT TRIGGER distid_subscribing IS 'Keeps a subscription from setting distid''s marks back';
COMMENT ON EVENT TRIGGER distid_unsubscribing IS 'Raises the marks that a subscription has set back';

CREATE OR REPLACE FUNCTION distid_state.members() RETURNS TABLE (classid oid, objid oid)
STABLE ROWS 200 LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT d.classid, d.objid
    FROM pg_depend d JOIN pg_extension e ON (e.tableoid, e.oid) = (d.refclassid, d.refobjid)
    WHERE d.deptype = 'e' AND e.extname = 'distid'
$$;
COMMENT ON FUNCTION distid_state.members() IS 'Internal: the objects that distid has installed';

-- PostgreSQL moves only an extension that lies in one schema, and whose code does not name it. So this
-- does what ALTER EXTENSION SET SCHEMA would, and has the script run again, as the update from "moved".
CREATE OR REPLACE FUNCTION distid_state.move_extension(schema name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    extension pg_catalog.pg_extension := (SELECT e FROM pg_extension e WHERE extname = 'distid');
    target pg_catalog.oid;
    statement pg_catalog.text;
BEGIN
    IF coalesce(schema, '') IN ('', 'distid_state', 'distid_tags', 'distid_global_tags', 'distid_coordinator') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot put distid in the schema %L', schema),
            DETAIL = 'The name is empty or reserved.',
            HINT = 'Choose a name such as distid.';
    ELSIF to_regnamespace(quote_ident(schema)) IS NULL THEN
        EXECUTE format('CREATE SCHEMA %1$I; GRANT USAGE ON SCHEMA %1$I TO PUBLIC', schema);
        EXECUTE format('ALTER SCHEMA %I OWNER TO pg_database_owner', schema);
    END IF;
    target := quote_ident(schema)::regnamespace;
    FOR statement IN
        SELECT format('ALTER %s %s SET SCHEMA %I', o.type, o.identity, move_extension.schema)
        FROM distid_state.members(), pg_identify_object(classid, objid, 0) o
        WHERE o.schema = extension.extnamespace::regnamespace::text AND o.type IN ('function', 'procedure', 'view')
    LOOP
        EXECUTE statement;
    END LOOP;
    UPDATE pg_depend SET refobjid = target
    WHERE (classid, objid, refclassid, refobjid) = ('pg_extension'::regclass, extension.oid, 'pg_namespace'::regclass, extension.extnamespace);
    UPDATE pg_extension SET extnamespace = target, extversion = 'moved' WHERE oid = extension.oid;
    SET LOCAL distid_script.has_moved = on;
    EXECUTE format('ALTER EXTENSION distid UPDATE TO %L', extension.extversion);
    SET LOCAL distid_script.has_moved = off;
END
$$;
COMMENT ON FUNCTION distid_state.move_extension IS 'Superuser: moves the functions and views to a schema, which it creates if need be';

-- From PostgreSQL 19 on, a subscription's refresh sets each mark to the publisher's value without comparing. So
-- a mark that is exposed to this has a floor: a second copy that no publication covers. Each edition has its own kind.
-- It cannot be a logged sequence, which would be published, nor a row, which a ROLLBACK would undo.

CREATE OR REPLACE FUNCTION distid_state.is_subscribed(mark regclass) RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = mark);
END
$$;
COMMENT ON FUNCTION distid_state.is_subscribed IS 'Internal: whether a subscription may set a sequence';

-- A tag's own name may take all the room that a name has.
CREATE OR REPLACE FUNCTION distid_state.floor_name(tag text) RETURNS text
STABLE RETURN 'floor_' || left(encode(sha256(convert_to(tag, getdatabaseencoding())), 'hex'), 32);
COMMENT ON FUNCTION distid_state.floor_name IS 'Internal: the name of a tag''s floor in the portable edition';

-- The functions below read the portable edition's state in a schema, which the extension does too when it adopts that.

-- Nothing in the catalogs tells of a subscription that was dropped. But a refresh or a restore writes the witness,
-- and brings another database's position for it. witness_lsn has 40 bits of that position, below a signature.
CREATE OR REPLACE FUNCTION distid_state.is_overwritten(schema text) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int < 190000 THEN
        RETURN FALSE;
    END IF;
    RETURN (((pg_get_sequence_data(to_regclass(schema || '.witness'))).page_lsn - '0/0'::pg_lsn
        - pg_sequence_last_value(to_regclass(schema || '.witness_lsn'))) % (1::bigint << 40) = 0) IS NOT TRUE;
END
$$;
COMMENT ON FUNCTION distid_state.is_overwritten IS 'Internal: whether something else has set the sequences, and that is not made good yet';

-- A dump has no WAL positions, but it has the signature twice: in the own record, and in what a refresh overwrites.
-- A dump of the schema alone sets no sequence.
CREATE OR REPLACE FUNCTION distid_state.is_foreign(schema text, mark regclass) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (coalesce(pg_sequence_last_value(to_regclass(schema || '.witness_lsn')) >> 40,
            CASE WHEN pg_sequence_last_value(mark) IS NOT NULL THEN 0 END)
        <> coalesce((distid_state.read_own_record(schema) ->> 'signature')::bigint, 0)) IS TRUE;
END
$$;
COMMENT ON FUNCTION distid_state.is_foreign IS 'Internal: whether the sequences came from another database than the own record';

-- A crash or a failover replaces its page with one that was logged. No other write gives it a WAL position.
CREATE OR REPLACE FUNCTION distid_state.was_reset(unlogged regclass) RETURNS boolean
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (pg_get_sequence_data(unlogged)).page_lsn <> '0/0';
END
$$;
COMMENT ON FUNCTION distid_state.was_reset IS 'Private: whether an unlogged sequence has ever lost its value; needs PostgreSQL 19';

CREATE OR REPLACE FUNCTION distid_state.floor_is_lost(schema text, tag text, mark regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    floor pg_catalog.regclass := to_regclass(schema || '.' || distid_state.floor_name(tag));
BEGIN
    RETURN CASE
        WHEN distid_state.is_subscribed(mark) THEN pg_sequence_last_value(floor) IS NULL
        WHEN distid_state.is_overwritten(schema) THEN pg_sequence_last_value(floor) IS NULL AND floor IS NOT NULL
            AND (distid_state.was_reset(floor) OR distid_state.is_foreign(schema, mark))
    END IS TRUE;
END
$$;
COMMENT ON FUNCTION distid_state.floor_is_lost IS 'Private: whether a portable tag may have been set back, with no floor to tell';

CREATE OR REPLACE FUNCTION distid_state.lost_floor(tag text, OUT problem text, OUT remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'A subscription or a restore may have set the tag back, and this database''s own last number is not known, as after a crash.',
        format('Call segment_advance(%L, n), where n is the highest number that this database has drawn itself, or 0.', tag)
$$;
COMMENT ON FUNCTION distid_state.lost_floor IS 'Internal: why a tag whose floor is lost refuses to draw';

CREATE OR REPLACE FUNCTION distid_state.is_exposed(schema text) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('server_version_num')::int >= 190000
        AND (distid_state.is_overwritten(schema) OR distid_state.is_subscribed(to_regclass(schema || '.mark')));
END
$$;
COMMENT ON FUNCTION distid_state.is_exposed IS 'Internal: whether the sequences may hold another database''s values';

CREATE OR REPLACE FUNCTION distid_state.read_own_record(schema text) RETURNS jsonb
STABLE PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT substr(prosrc, 4)::jsonb FROM pg_proc WHERE oid = to_regprocedure(schema || '.own_record()')
$$;
COMMENT ON FUNCTION distid_state.read_own_record IS 'Internal: the second copy of the layout, the earlier layouts and the old keys';

-- Short values as people type and paste them.

CREATE OR REPLACE FUNCTION distid_state.bare(value text) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN octet_length(value) <= 1000 THEN regexp_replace(
    regexp_replace(value COLLATE "C", E'[\\s\\u00a0\\u2000-\\u200f\\u2028-\\u202f\\u2060\\u3000\\ufeff]+', ' ', 'g'),
    E'^[ "''`\\u2018-\\u201e\\u00ab\\u00bb]+|[ "''`\\u2018-\\u201e\\u00ab\\u00bb]+$', '', 'g') END;
COMMENT ON FUNCTION distid_state.bare(text) IS
'Internal: a text with single spaces, and no spaces or quotes around it; NULL if it has over 1000 bytes';

CREATE OR REPLACE FUNCTION distid_state.time_zone_named(time_zone text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted pg_catalog.text COLLATE pg_catalog."C" := upper(replace(
        regexp_replace(distid_state.bare(time_zone) COLLATE "C", ' ?/ ?', '/', 'g'), ' ', '_'));
    -- pg_timezone_names reads every zone's file.
    zone pg_catalog.text := CASE WHEN wanted = 'UTC' THEN 'UTC'
        ELSE (SELECT min(name) FROM pg_timezone_names WHERE upper(name COLLATE "C") = wanted) END;
BEGIN
    IF zone IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('time_zone %L is not known', left(time_zone, 100)),
            DETAIL = CASE
                WHEN octet_length(time_zone) > 100 THEN format('It is %s bytes long.', octet_length(time_zone))
                WHEN wanted ~ '^(UTC|GMT)?_?[-+]?[0-9]' THEN
                    'An offset is ambiguous, since ISO and POSIX read its sign in opposite ways.'
                ELSE 'No zone in pg_timezone_names has that name.'
            END,
            HINT = 'Give a name such as ''UTC'' or ''Europe/Berlin''.';
    END IF;
    RETURN zone;
END
$$;
COMMENT ON FUNCTION distid_state.time_zone_named(text) IS 'Internal: the time zone of this name, or an error';

-- What Citus's catalogs say. Without Citus, all is empty.

CREATE OR REPLACE FUNCTION distid_state.citus_has_workers() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_node') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_node WHERE groupid > 0);
END
$$;
COMMENT ON FUNCTION distid_state.citus_has_workers IS
    'Internal: whether this database is part of a Citus cluster of several nodes';

CREATE OR REPLACE FUNCTION distid_state.citus_is_worker() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_local_group') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_local_group WHERE groupid > 0);
END
$$;
COMMENT ON FUNCTION distid_state.citus_is_worker IS 'Internal: whether this database is a worker of a Citus cluster';

CREATE OR REPLACE FUNCTION distid_state.citus_tables() RETURNS TABLE (rel regclass, distributed_by name)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        RETURN QUERY SELECT logicalrelid, attname FROM pg_dist_partition LEFT JOIN pg_attribute
            ON (attrelid, attnum) = (logicalrelid, (distid_state.columns_in(partkey))[1]);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.citus_tables IS
    'Internal: the tables that Citus manages, each with its distribution column if it has one';

-- Reading code as text. PostgreSQL tracks no dependency for a function body or a name in a string,
-- so these are searches: they can miss a use, or see one where there is none.

CREATE OR REPLACE FUNCTION distid_state.name_pattern(identifier name) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(E'"?(?<![\\w$])%s(?![\\w$])"?',
                  regexp_replace(replace(identifier, '"', '""'), '[[:punct:]]', E'\\\\\\&', 'g'))
$$;
COMMENT ON FUNCTION distid_state.name_pattern IS
    'Internal: a regular expression for a name as a whole word, in double quotes or not';

CREATE OR REPLACE FUNCTION distid_state.mentions(source text, identifier name) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Compiling a pattern costs far more than this first test.
    SELECT CASE WHEN strpos(lower(source), lower(replace(identifier, '"', '""'))) > 0
                THEN source ~* distid_state.name_pattern(identifier) ELSE false END
$$;
COMMENT ON FUNCTION distid_state.mentions IS 'Internal: whether code holds a name as a whole word';

CREATE OR REPLACE FUNCTION distid_state.function_source(func regprocedure) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Strings and quoted names are matched too, and kept, so that nothing inside one starts a comment.
    -- Comments nest, here up to three deep. What is in dollar quotes counts as code, which it mostly is.
    SELECT regexp_replace(
        CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_function_sqlbody(oid) END,
        E'(\\m[eE]''(?:[^''\\\\]|\\\\.|'''')*''|''[^'']*''|"[^"]*")|--[^\\n]*|'
            || format(comment, '|' || format(comment, '|' || format(comment, ''))), E'\\1', 'g')
    FROM pg_proc, (VALUES ('/[*](?:[^*/]|[*](?!/)|/(?![*])%s)*[*]/')) patterns (comment) WHERE oid = func
$$;
COMMENT ON FUNCTION distid_state.function_source IS 'Internal: a function''s body without its comments';

CREATE OR REPLACE FUNCTION distid_state.user_functions() RETURNS
    TABLE (func regprocedure, name name)
LANGUAGE sql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp AS $$
    SELECT proc.oid::regprocedure, proname
    FROM pg_proc proc JOIN pg_namespace schema ON schema.oid = pronamespace
    WHERE nspname !~ '^(pg_catalog|information_schema|distid_state|distid_coordinator)$'
      AND proc.oid NOT IN (SELECT objid FROM distid_state.members()) AND proname !~ '^distid_[0-9]+_'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (proc.tableoid, proc.oid, 'e'))
$$;
COMMENT ON FUNCTION distid_state.user_functions IS
    'Internal: the functions that belong neither to PostgreSQL, nor to distid or another extension';

CREATE OR REPLACE FUNCTION distid_state.sequences_in(source text, home oid) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    -- The search_path of the code is unknown. A bare name means the sequence in the code's own schema,
    -- or else any. to_regclass would need rights on the schema.
    WITH names (parts) AS (
        SELECT ARRAY(
            SELECT CASE WHEN starts_with(part, '"') THEN replace(substr(part, 2, length(part) - 2), '""', '"')
                        ELSE lower(part COLLATE "C") END
            FROM unnest(found) quoted, replace(quoted, '''''', '''') part WHERE part IS NOT NULL)
        FROM regexp_matches(source, format(
            E'(?:next|curr|set)val\\s*\\([(\\s]*''+(?:%1$s\\.)?%1$s''', '((?:"[^"]+")+|[^''". ]+)'), 'gi') found
    )
    SELECT DISTINCT seq::regclass FROM names, LATERAL (
        SELECT class.oid AS seq FROM pg_class class JOIN pg_namespace schema ON schema.oid = relnamespace
        WHERE relname = parts[cardinality(parts)]::name AND relkind = 'S'
          AND (cardinality(parts) = 1 OR nspname = parts[1]::name)
        ORDER BY relnamespace = home DESC FETCH FIRST ROW WITH TIES
    ) candidates
$$;
COMMENT ON FUNCTION distid_state.sequences_in IS 'Internal: the sequences that code calls by name';

CREATE OR REPLACE FUNCTION distid_state.insert_triggers() RETURNS
    TABLE (rel regclass, trigger oid, source text, arguments text[])
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT tgrelid::regclass, oid, distid_state.function_source(tgfoid),
           string_to_array(encode(tgargs, 'escape'), E'\\000')
    FROM pg_trigger WHERE tgtype & 7 = 7 AND tgenabled IN ('O', 'A') AND tgparentid = 0
$$;
COMMENT ON FUNCTION distid_state.insert_triggers IS
    'Internal: the triggers that may change a row before it is inserted';

CREATE OR REPLACE FUNCTION distid_state.assignments(source text, col name) RETURNS SETOF text
LANGUAGE sql IMMUTABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    -- "=" assigns only at the start of a statement; elsewhere it compares.
    SELECT statement FROM regexp_split_to_table(source, E';|\\m(begin|then|else|loop)\\M', 'i') statement
    WHERE CASE WHEN distid_state.mentions(source, col) THEN statement ~* format(
        E'^\\s*%1$s\\s*(:=|=(?!.*\\mend\\M))|\\minto\\s+(strict\\s+)?([\\w."]+\\s*,\\s*)*%1$s',
        E'new\\s*\\.\\s*' || distid_state.name_pattern(col)) END
$$;
COMMENT ON FUNCTION distid_state.assignments IS
    'Internal: the statements of a trigger function that set a column of the new row';

CREATE OR REPLACE FUNCTION distid_state.late_bound_code() RETURNS TABLE (catalog oid, object oid, home oid, source text)
LANGUAGE sql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT * FROM distid_state.untracked_names(in_arrays => false)
    UNION ALL
    SELECT pg_proc.tableoid, oid, pronamespace, concat_ws(' ', pg_get_function_arguments(func), distid_state.function_source(func))
    FROM distid_state.user_functions() JOIN pg_proc ON oid = func
    UNION ALL
    SELECT tableoid, oid, 0, replace(encode(tgargs, 'escape'), E'\\000', ' ')
    FROM pg_trigger WHERE tgnargs > 0 AND tgparentid = 0
$$;
COMMENT ON FUNCTION distid_state.late_bound_code IS 'Internal: the code that can name a relation with no dependency on it';

CREATE OR REPLACE FUNCTION distid_state.sequence_users(seq regclass, tbl regclass, col name) RETURNS
    TABLE (catalog oid, object oid, part int, is_sure boolean)
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT classid, objid, objsubid, true FROM pg_depend
    WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, seq, 'n')
    UNION
    SELECT refclassid, refobjid, refobjsubid, true FROM pg_depend
    WHERE (classid, objid) = ('pg_class'::regclass, seq) AND deptype IN ('i', 'e')
    UNION
    SELECT catalog, object, 0, asks OR seq IN (SELECT distid_state.sequences_in(source, home))
    FROM distid_state.late_bound_code(), pg_class own, pg_class fed, LATERAL (
        SELECT source ~* 'pg_get_serial_sequence' AND distid_state.mentions(source, col)
               AND distid_state.mentions(source, fed.relname)) lookup (asks)
    WHERE (own.oid, fed.oid) = (seq, tbl) AND (asks OR distid_state.mentions(source, own.relname))
$$;
COMMENT ON FUNCTION distid_state.sequence_users IS 'Internal: the objects that use the sequence of a column, or that name it';

-- Reading an object out of the catalogs as the statements that drop it and make it again.
-- An object is named as in pg_depend: a catalog, an OID, and a column's number or 0.
--
-- How PostgreSQL prints a definition depends on the session. Under DateStyle SQL, for one, a time in
-- India reads back as one in Israel. So whatever reads definitions fixes the settings for printing, and
-- make_again fixes those for reading. No row may be computed under the settings for printing: a user's
-- expression may print a value too.

CREATE OR REPLACE FUNCTION distid_state.object_name(catalog oid, object oid, part int) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN type = 'domain constraint' THEN 'CONSTRAINT ' || regexp_replace(identity, ' on ', ' on DOMAIN ')
        ELSE upper(regexp_replace(type, '^.* (?=column$|constraint$)| object$', '')) || ' ' || identity END
    FROM pg_identify_object(catalog, object, part)
$$;
COMMENT ON FUNCTION distid_state.object_name IS 'Internal: an object''s kind and name, as DROP and COMMENT ON take them';

CREATE OR REPLACE FUNCTION distid_state.object_label(catalog oid, object oid, part int) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- People know a view by its own name, not by that of its rule.
    RETURN coalesce(
        (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
         WHERE (tableoid, oid, rulename) = (catalog, object, '_RETURN')),
        pg_describe_object(catalog, object, part));
END
$$;
COMMENT ON FUNCTION distid_state.object_label IS 'Internal: an object''s kind and name, for a message';

CREATE OR REPLACE FUNCTION distid_state.storage_of(rel oid, OUT preamble text, OUT method text, OUT options text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT 'SET LOCAL default_tablespace = ' || quote_ident(spcname) || '; ', ' USING ' || quote_ident(amname), (
        SELECT ' WITH (' || string_agg(format('%s%I=%L', prefix, option_name, option_value), ', ') || ')'
        FROM (VALUES ('', class.oid), ('toast.', class.reltoastrelid)) parts (prefix, id),
             pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = id)))
    INTO preamble, method, options
    FROM pg_class class LEFT JOIN pg_tablespace space ON space.oid = reltablespace LEFT JOIN pg_am am ON am.oid = relam
    WHERE class.oid = rel;
END
$$;
COMMENT ON FUNCTION distid_state.storage_of IS
    'Internal: what goes before a CREATE for a relation''s tablespace, and its USING and WITH clauses';

CREATE OR REPLACE FUNCTION distid_state.part_creation(catalog oid, object oid, target text, new_name name DEFAULT NULL)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog
    WHEN 'pg_class'::regclass THEN RETURN (
        SELECT concat(preamble, format(head, coalesce(new_name, relname), target),
                      substr(pg_get_indexdef(object), length(format(
                          head, relname, concat(CASE relkind WHEN 'I' THEN 'ONLY ' END, indrelid::regclass))) + 1))
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid, distid_state.storage_of(object),
             concat('CREATE ', CASE WHEN indisunique THEN 'UNIQUE ' END, 'INDEX %I ON %s') head
        WHERE indexrelid = object);
    WHEN 'pg_constraint'::regclass THEN RETURN (
        SELECT format('%sALTER TABLE %s ADD CONSTRAINT %I %s',
                      CASE WHEN contype IN ('p', 'u', 'x') THEN preamble END, target, coalesce(new_name, conname),
                      CASE WHEN contype IN ('p', 'u')
                           THEN concat(left(definition, length(definition) - length(deferral)), options, deferral)
                           ELSE definition END)
        FROM pg_constraint con, pg_get_constraintdef(object) definition, distid_state.storage_of(conindid),
             concat(CASE WHEN condeferrable THEN ' DEFERRABLE' END, CASE WHEN condeferred THEN ' INITIALLY DEFERRED' END) deferral
        WHERE con.oid = object);
    ELSE RETURN (
        SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', target, attname, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE oid = object);
    END CASE;
END
$$;
COMMENT ON FUNCTION distid_state.part_creation IS 'Internal: the statement that gives a table an index, a constraint or a default';

CREATE OR REPLACE FUNCTION distid_state.definition(
    catalog oid, object oid, part int,
    OUT rel regclass, OUT owner regrole, OUT removal text, OUT creation text, OUT is_known boolean,
    OUT is_inherited boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind pg_catalog.text := (pg_identify_object(catalog, object, part)).type;
    full_name pg_catalog.text := distid_state.object_name(catalog, object, part);
BEGIN
    removal := 'DROP ' || full_name;
    is_inherited := false;
    CASE kind
    WHEN 'view', 'materialized view' THEN
        SELECT oid, concat(preamble, 'CREATE ', full_name, method, options, ' AS', rtrim(pg_get_viewdef(object), ';'),
                           CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)
        INTO rel, creation FROM pg_class, distid_state.storage_of(object) WHERE oid = object AND relpersistence <> 't';
    WHEN 'index' THEN
        SELECT indrelid, CASE WHEN NOT relispartition THEN removal END,
               distid_state.part_creation(catalog, object, indrelid::regclass::text),
               EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'i'))
        INTO rel, removal, creation, is_inherited
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid WHERE indexrelid = object;
    WHEN 'table constraint' THEN
        SELECT conrelid, CASE WHEN conislocal AND conparentid = 0
                              THEN format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) END,
               distid_state.part_creation(catalog, object, conrelid::regclass::text), contype IN ('c', 'n') AND NOT conislocal
        INTO rel, removal, creation, is_inherited FROM pg_constraint WHERE oid = object;
    WHEN 'default value' THEN
        SELECT adrelid, format('ALTER TABLE ONLY %s ALTER COLUMN %I DROP DEFAULT', adrelid::regclass, attname),
               distid_state.part_creation(catalog, object, adrelid::regclass::text)
        INTO rel, removal, creation
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE oid = object;
    WHEN 'table column' THEN
        SELECT object, (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (object, part))
        INTO rel, creation;
    WHEN 'trigger' THEN
        SELECT tgrelid, pg_get_triggerdef(oid), tgparentid <> 0 INTO rel, creation, is_inherited
        FROM pg_trigger WHERE oid = object;
    WHEN 'rule' THEN
        SELECT ev_class, rtrim(pg_get_ruledef(oid), ';') INTO rel, creation FROM pg_rewrite WHERE oid = object;
    WHEN 'policy' THEN
        SELECT polrelid, concat(
            'CREATE ', full_name, CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END, ' FOR ',
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                        WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            ' TO ', (SELECT string_agg(distid_state.role_name(id), ', ') FROM unnest(polroles) id),
            ' USING (' || pg_get_expr(polqual, polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
        INTO rel, creation FROM pg_policy WHERE oid = object;
    WHEN 'statistics object' THEN
        SELECT stxrelid, pg_get_statisticsobjdef(oid) INTO rel, creation FROM pg_statistic_ext WHERE oid = object;
    WHEN 'function', 'procedure' THEN
        SELECT proowner, pg_get_functiondef(oid) INTO owner, creation FROM pg_proc WHERE oid = object;
    WHEN 'publication relation' THEN
        SELECT prrelid, pubowner, format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, prrelid::regclass),
               distid_state.publishing(object, prrelid)
        INTO rel, owner, removal, creation
        FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid WHERE member.oid = object;
    WHEN 'composite type column' THEN
        -- The type stays, with all that uses it. Only this attribute lets go for a moment.
        SELECT relowner, retype || 'text', retype || format_type(atttypid, atttypmod) INTO owner, removal, creation
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid,
             format('ALTER TYPE %s ALTER ATTRIBUTE %I TYPE ', reltype::regtype, attname) retype
        WHERE (attrelid, attnum) = (object, part);
    WHEN 'type' THEN
        SELECT typowner, concat(format('CREATE DOMAIN %s AS %s', oid::regtype, format_type(typbasetype, typtypmod)),
                                ' COLLATE ' || nullif(typcollation, 0)::regcollation,
                                ' DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN ' NOT NULL' END)
        INTO owner, creation FROM pg_type WHERE oid = object AND typtype = 'd';
    WHEN 'domain constraint' THEN
        SELECT typowner, format('ALTER DOMAIN %s DROP CONSTRAINT %I', contypid::regtype, conname),
               format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', contypid::regtype, conname, pg_get_constraintdef(object)),
               contype = 'n'
        INTO owner, removal, creation, is_inherited
        FROM pg_constraint con JOIN pg_type type ON type.oid = contypid WHERE con.oid = object;
    WHEN 'cast' THEN
        SELECT (SELECT typowner FROM pg_type WHERE oid IN (castsource, casttarget) ORDER BY typrelid = 0, oid DESC LIMIT 1),
               concat('CREATE ', full_name, ' WITH ', coalesce('FUNCTION ' || nullif(castfunc, 0)::regprocedure, 'INOUT'),
                      CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END)
        INTO owner, creation FROM pg_cast WHERE oid = object;
    ELSE NULL;
    END CASE;
    owner := coalesce(owner, distid_state.owner_of(rel));
    is_known := creation IS NOT NULL AND kind <> 'table column' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid) = (catalog, object) AND deptype IN ('e', 'x'));
END
$$;
COMMENT ON FUNCTION distid_state.definition IS
    'Internal: the statements that drop an object and make it again, if it is of a kind that can be';

CREATE OR REPLACE FUNCTION distid_state.publishing(membership oid, target regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(format('ALTER PUBLICATION %I ADD TABLE ONLY %s', pubname, target),
                  (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                   FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)),
                  ' WHERE (' || pg_get_expr(prqual, prrelid) || ')')
    FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid WHERE member.oid = membership
$$;
COMMENT ON FUNCTION distid_state.publishing IS 'Internal: the statement that publishes a table as another is published';

-- What depends on some columns or whole relations, however indirectly. These are given as pairs of a
-- relation and a column's number, or 0 for all of it.

CREATE OR REPLACE FUNCTION distid_state.dependency_walk(rels regclass [], nums int [], online boolean)
RETURNS TABLE (catalog oid, object oid, part int, depth int, is_tied boolean, roots regclass [])
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- An object is tied if it uses a function, type, view or sequence that is made again.
    WITH RECURSIVE given AS (SELECT * FROM unnest(rels, nums) given (rel, num)),
    walk (catalog, object, part, depth, is_tied, root) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, num, 0, false, rel FROM given
        UNION
        -- PL/pgSQL keeps plans for each trigger. If its function cannot be altered, which is what
        -- recompilations does, a new trigger discards them.
        SELECT trigger.tableoid, trigger.oid, 0, 1, false, rel
        FROM given JOIN pg_trigger trigger ON tgrelid = rel JOIN pg_proc proc ON proc.oid = tgfoid
        WHERE NOT pg_has_role(proowner, 'USAGE') AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
          AND has_function_privilege(tgfoid, 'EXECUTE')
        UNION
        -- PostgreSQL records no dependency for the tables in a constant of type regclass[].
        SELECT CASE WHEN ev_class IS NULL THEN catalog ELSE 'pg_class'::regclass END, coalesce(ev_class, object), 0, 1, true, rel
        FROM distid_state.untracked_names(in_arrays => true)
        LEFT JOIN pg_rewrite rule ON (rule.tableoid, rule.oid, rulename) = (catalog, object, '_RETURN')
        JOIN (given JOIN pg_class class ON class.oid = rel) ON num = 0 AND distid_state.mentions(source, relname)
        WHERE 0 = ANY (nums)
        UNION
        SELECT next.*, depth + 1, catalog IN ('pg_proc'::regclass, 'pg_type'::regclass) OR EXISTS (
                   SELECT FROM pg_class WHERE (tableoid, oid) = (catalog, object) AND relkind IN ('v', 'm', 'S') AND depth > 0), root
        FROM walk, LATERAL (
            -- A view stands for its rule, and a generated column for its expression.
            SELECT CASE WHEN coalesce(ev_class, attrelid) IS NULL THEN classid ELSE 'pg_class'::regclass END,
                   coalesce(ev_class, attrelid, objid), CASE WHEN relkind IN ('v', 'm') THEN 0 ELSE coalesce(attnum, objsubid) END
            FROM pg_depend
            LEFT JOIN pg_class class ON (class.tableoid, class.oid) = (classid, objid)
            LEFT JOIN pg_rewrite rule ON (rule.tableoid, rule.oid, rulename) = (classid, objid, '_RETURN')
            LEFT JOIN pg_attrdef def ON (def.tableoid, def.oid) = (classid, objid)
            LEFT JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
            WHERE (refclassid, refobjid) = (catalog, object) AND part IN (0, refobjsubid)
              -- Not TOAST tables, children, partition keys or owned sequences.
              AND (refclassid = classid AND (relkind IN ('t', 'r', 'p') OR relkind = 'S' AND deptype = 'a' AND depth = 0)) IS NOT TRUE
              AND (depth > 0 OR part = 0 OR CASE classid::regclass
                  -- ALTER TABLE rebuilds indexes and constraints, but forgets the names and settings of
                  -- partitions' indexes, and statistics targets. The column keeps its default and sequence.
                  WHEN 'pg_class'::regclass THEN relkind = 'I' OR relkind = 'i' AND EXISTS (
                      SELECT FROM pg_attribute WHERE attrelid = objid AND attstattarget >= 0)
                  WHEN 'pg_constraint'::regclass THEN (
                      SELECT online AND contype = 'f' OR contype IN ('p', 'u') AND relkind = 'p'
                      FROM pg_constraint con JOIN pg_class class ON class.oid = conrelid WHERE con.oid = objid)
                  WHEN 'pg_attrdef'::regclass THEN adnum <> part
                  ELSE true END)
            OFFSET 0
        ) next (next_catalog, next_object, next_part)
        -- Views can be made to read each other in a circle.
        WHERE (next_catalog, next_object, next_part) <> (catalog, object, part) AND depth < 200
    )
    SELECT catalog, object, part, max(depth), bool_or(is_tied), array_agg(DISTINCT root) FROM walk
    -- Row types, the sequences of identities and the triggers of foreign keys come and go with what they serve.
    WHERE depth > 0 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, objsubid, deptype) = (catalog, object, 0, 'i') AND part = 0
          AND NOT (classid = 'pg_class'::regclass AND refclassid = 'pg_constraint'::regclass))
      AND NOT EXISTS (SELECT FROM pg_trigger WHERE (tableoid, oid, tgname) = (catalog, object, 'distid_widening'))
    GROUP BY catalog, object, part
$$;
COMMENT ON FUNCTION distid_state.dependency_walk IS 'Internal: each dependant, its longest distance, and the given relations that it hangs on';

CREATE OR REPLACE FUNCTION distid_state.dependants(rels regclass [], nums int [], online boolean)
RETURNS distid_state.dependant []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    found_all distid_state.dependant[];
BEGIN
    WITH whole AS (SELECT rel AS member FROM unnest(rels, nums) given (rel, num) WHERE num = 0)
    SELECT array_agg(dependant ORDER BY (dependant).place) INTO found_all FROM (
        SELECT (catalog, object, part, type, distid_state.object_label(catalog, object, part), rel, owner,
                CASE WHEN is_carried THEN is_known OR type = 'table column' ELSE is_known AND NOT (is_own AND type = 'index') END, is_carried,
                -- The rest of a table's own parts go with it.
                CASE WHEN NOT is_inherited AND NOT is_carried AND (NOT is_own OR is_bound OR is_foreign_key) THEN removal END,
                row_number() OVER (ORDER BY is_foreign_key DESC, depth DESC, level, identity),
                CASE WHEN NOT is_inherited AND NOT is_carried THEN creation END,
                -- A parent's index or constraint adopts those of its children, which so keep their names.
                -- Foreign keys need whole indexes, and act in the order in which they were made.
                row_number() OVER (
                    ORDER BY is_foreign_key,
                             CASE WHEN is_foreign_key OR is_adopted AND NOT is_tied THEN 0 ELSE depth END,
                             CASE WHEN is_adopted THEN -level ELSE level END, object, part)
               )::distid_state.dependant
        FROM distid_state.dependency_walk(rels, nums, online)
        CROSS JOIN pg_identify_object(catalog, object, part)
        CROSS JOIN distid_state.definition(catalog, object, part)
        CROSS JOIN distid_state.tree_level(rel) level
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object),
        LATERAL (
            SELECT coalesce(contype = 'f', false), type IN ('index', 'table constraint'), coalesce(rel IN (TABLE whole), false),
                   -- It names a table itself, which on the copy would be the old one.
                   is_tied OR creation ~ '::regclass|[.][*]' AND (type <> 'default value' AND creation ~ '[.][*]' OR EXISTS (
                       SELECT FROM whole WHERE strpos(creation, replace(member::text, '''', '''''') || '''::regclass') > 0))
        ) sorts (is_foreign_key, is_adopted, is_own, is_bound),
        LATERAL (
            SELECT is_own AND (type = 'publication relation' OR is_bound IS FALSE AND (
                type IN ('index', 'default value', 'table column')
                OR coalesce(contype IN ('p', 'u', 'x') OR contype IN ('c', 'n') AND convalidated, false)))
        ) carried (is_carried)
    ) listed (dependant);
    -- Printing a view locks its tables. Two migrations that kept those locks would wait for each other.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN coalesce(found_all, '{}');
END
$$;
COMMENT ON FUNCTION distid_state.dependants IS 'Internal: the objects that must be made again, in that order';

CREATE OR REPLACE FUNCTION distid_state.recompilations(rels regclass []) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- An open connection keeps the types that a PL/pgSQL function saw in NEW, records and %TYPE,
    -- and fails when they change. Any ALTER makes it compile the function again.
    WITH changed AS (
        SELECT array_agg(reltype) AS row_types,
               '(^|[^[:alnum:]_])(' || string_agg(regexp_replace(relname, E'\\W', E'\\\\\\&', 'g'), '|')
                   || ')($|[^[:alnum:]_])' AS names
        FROM pg_class WHERE oid = ANY (rels) AND relkind <> 'S'
    )
    SELECT format('ALTER ROUTINE %s %s', func, action)
    -- Only the first takes a lock. Without it, two migrations that share a function fail with XX000.
    FROM changed, distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func, unnest(ARRAY[
        'OWNER TO ' || proowner::regrole, CASE WHEN prosecdef THEN 'SECURITY DEFINER' ELSE 'SECURITY INVOKER' END
    ]) action
    WHERE prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
      AND pg_has_role(proowner, 'USAGE') AND pronamespace::regnamespace::text !~ '^pg_temp_'
      AND (proc.oid IN (SELECT tgfoid FROM pg_trigger WHERE tgrelid = ANY (rels))
           OR proargtypes::oid[] && row_types OR prosrc ~* names)
    ORDER BY 1
$$;
COMMENT ON FUNCTION distid_state.recompilations IS
    'Internal: statements that change nothing, but make open connections forget the old types';

CREATE OR REPLACE FUNCTION distid_state.catalog_stamp(ids oid []) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    place pg_catalog.text[];
    stamp pg_catalog.text;
    part pg_catalog.text;
BEGIN
    -- Any DDL gives a row a new xmin, or adds or removes one. VACUUM and ANALYZE write in place.
    FOREACH place SLICE 1 IN ARRAY '{
        {pg_class, oid}, {pg_attribute, attrelid}, {pg_index, indexrelid}, {pg_inherits, inhparent}, {pg_inherits, inhrelid},
        {pg_sequence, seqrelid}, {pg_type, oid}, {pg_proc, oid}, {pg_constraint, oid}, {pg_trigger, tgrelid},
        {pg_rewrite, ev_class}, {pg_policy, oid}, {pg_statistic_ext, oid}, {pg_publication_rel, prrelid},
        {pg_description, objoid}, {pg_seclabel, objoid}}'::text[]
    LOOP
        EXECUTE format('SELECT concat(count(*), '' '', sum(xmin::text::bigint), '' '') FROM %I WHERE %I = ANY ($1)',
                       place[1], place[2]) INTO part USING ids;
        stamp := concat(stamp, part);
    END LOOP;
    RETURN stamp || (
        SELECT concat(count(*), ' ', sum(objid::bigint)) FROM pg_depend
        WHERE refclassid = ANY ('{pg_class, pg_type, pg_proc}'::regclass[]::oid[]) AND refobjid = ANY (ids));
END
$$;
COMMENT ON FUNCTION distid_state.catalog_stamp IS
    'Internal: a text that changes with any change to some objects, or to what depends on them';

-- Which tables belong together, and which columns hold a key's values.

CREATE OR REPLACE FUNCTION distid_state.user_tables(kinds "char" [] DEFAULT '{r, p, f, c}') RETURNS SETOF regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT oid FROM pg_class class
    WHERE relkind = ANY (kinds) AND relpersistence <> 't' AND relname !~ '^distid_[0-9]+_'
      AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace, 'distid_state'::regnamespace)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class.tableoid, class.oid, 'e'))
$$;
COMMENT ON FUNCTION distid_state.user_tables IS 'Internal: the lasting relations that belong neither to PostgreSQL, nor to distid or another extension';

CREATE OR REPLACE FUNCTION distid_state.family(tbl regclass) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE family (member) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM family, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = member OFFSET 0) children
    )
    SELECT member::regclass FROM family;
END
$$;
COMMENT ON FUNCTION distid_state.family IS 'Internal: a table with its partitions and inheritance children, however deep';

CREATE OR REPLACE FUNCTION distid_state.tree(tbl regclass) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE tree (member) AS (
        SELECT tbl::oid
        UNION
        SELECT next.* FROM tree, LATERAL (
            SELECT inhrelid FROM pg_inherits WHERE inhparent = member
            UNION ALL
            SELECT inhparent FROM pg_inherits WHERE inhrelid = member) next
    )
    SELECT member::regclass FROM tree;
END
$$;
COMMENT ON FUNCTION distid_state.tree IS 'Internal: all tables that partitioning or inheritance joins to a table';

CREATE OR REPLACE FUNCTION distid_state.tree_top(tbl regclass) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(member) FROM distid_state.tree(tbl) member WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = member)
$$;
COMMENT ON FUNCTION distid_state.tree_top IS 'Internal: the one table that stands for a tree';

CREATE OR REPLACE FUNCTION distid_state.tree_level(rel regclass) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(max(distid_state.tree_level(inhparent)) + 1, 0) FROM pg_inherits WHERE inhrelid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.tree_level IS 'Internal: how many levels of parents a table has';

CREATE OR REPLACE FUNCTION distid_state.owner_of(rel regclass) RETURNS regrole
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT relowner FROM pg_class WHERE oid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.owner_of IS 'Internal: the owner of a relation';

CREATE OR REPLACE FUNCTION distid_state.base_type(declared regtype) RETURNS regtype
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT CASE typtype WHEN 'd' THEN distid_state.base_type(typbasetype) ELSE declared END
            FROM pg_type WHERE oid = declared);
END
$$;
COMMENT ON FUNCTION distid_state.base_type IS 'Internal: the type under any number of domains';

CREATE OR REPLACE FUNCTION distid_state.wide_type(declared regtype) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    declared := distid_state.base_type(declared);
    RETURN CASE WHEN declared = ANY ('{int2, int4}'::regtype[]) THEN 'bigint' WHEN declared = ANY ('{int2[], int4[]}'::regtype[]) THEN 'bigint[]' END;
END
$$;
COMMENT ON FUNCTION distid_state.wide_type IS 'Internal: the type that a narrow one is widened to, or NULL for any other';

CREATE OR REPLACE FUNCTION distid_state.foreign_keys() RETURNS
    TABLE (key_name name, rel regclass, att name, target_rel regclass, target_att name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT conname, conrelid::regclass, source.attname, confrelid::regclass, target.attname
    FROM pg_constraint
    CROSS JOIN unnest(conkey, confkey) pair (source_num, target_num)
    JOIN pg_attribute source ON (source.attrelid, source.attnum) = (conrelid, source_num)
    JOIN pg_attribute target ON (target.attrelid, target.attnum) = (confrelid, target_num)
    WHERE contype = 'f'
$$;
COMMENT ON FUNCTION distid_state.foreign_keys IS
    'Internal: every foreign key of the database, one row for each pair of columns';

CREATE OR REPLACE FUNCTION distid_state.holders(rels regclass [], atts name []) RETURNS TABLE (rel regclass, att name)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A hierarchy shares each column's type, so it is followed upwards as well as downwards.
    WITH RECURSIVE reached (rel, att) AS (
        SELECT rel::oid, att FROM unnest(rels, atts) given (rel, att)
        UNION
        SELECT next.*
        FROM reached JOIN pg_attribute own ON (own.attrelid, own.attname) = (rel, att), LATERAL (
            -- pg_depend has an index that finds the foreign keys to a column, and pg_constraint has none.
            SELECT conrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, source))
            FROM pg_depend, LATERAL (SELECT * FROM pg_constraint WHERE oid = objid OFFSET 0) con,
                 unnest(conkey, confkey) pair (source, target)
            WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, own.attnum)
              AND classid = 'pg_constraint'::regclass AND (confrelid, target) = (rel, own.attnum)
            UNION ALL
            SELECT inhrelid, att FROM pg_inherits WHERE inhparent = rel
            UNION ALL
            SELECT inhparent, att FROM pg_inherits WHERE inhrelid = rel
        ) next
    )
    SELECT rel::regclass, att FROM reached JOIN pg_attribute ON (attrelid, attname) = (rel, att)
$$;
COMMENT ON FUNCTION distid_state.holders IS
    'Internal: some columns, and all that their values reach by foreign key or inheritance';

CREATE OR REPLACE FUNCTION distid_state.column_sequences(tbl regclass, col name) RETURNS
    TABLE (seq regclass, identity_of regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS (
        SELECT attrelid, attnum FROM distid_state.family(tbl) member
        JOIN pg_attribute ON attrelid = member AND attname = col
    ),
    candidates (seq, identity_of) AS (
        SELECT objid, CASE deptype WHEN 'i' THEN attrelid END
        FROM keys JOIN pg_depend ON (refobjid, refobjsubid) = (attrelid, attnum)
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
        UNION ALL
        SELECT refobjid, NULL
        FROM keys
        JOIN pg_attrdef def ON (adrelid, adnum) = (attrelid, attnum)
        JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, def.oid)
        WHERE refclassid = 'pg_class'::regclass
    )
    SELECT seq::regclass, max(identity_of)::regclass
    FROM candidates JOIN pg_sequence ON seqrelid = seq
    GROUP BY seq
$$;
COMMENT ON FUNCTION distid_state.column_sequences IS 'Internal: the sequences that a column owns, or that its default names';

CREATE OR REPLACE FUNCTION distid_state.owned_sequences(rel regclass) RETURNS TABLE (seq regclass, att name, is_identity boolean)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT objid::regclass, attname, deptype = 'i'
    FROM pg_depend JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid) WHERE (refclassid, refobjid) = ('pg_class'::regclass, rel);
END
$$;
COMMENT ON FUNCTION distid_state.owned_sequences IS 'Internal: the sequences that would be dropped with a table';

CREATE OR REPLACE FUNCTION distid_state.row_identity(top regclass) RETURNS
    TABLE (source regclass, unique_index regclass, atts name [], operators text [])
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sources AS (SELECT member FROM distid_state.tree(top) member JOIN pg_class ON oid = member WHERE relkind = 'r'),
    keys AS (
        SELECT indrelid, indexrelid, indisprimary, array_agg(attname ORDER BY place) AS atts,
               array_agg(format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) ORDER BY place) AS operators
        FROM sources JOIN pg_index ON indrelid = member,
             unnest(indkey::int2[], indclass::oid[], indcollation::oid[]) WITH ORDINALITY keys (num, class, collation_id, place)
        JOIN pg_opclass opclass ON opclass.oid = class AND opcdefault
        JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
        JOIN pg_operator operator ON operator.oid = amopopr, pg_attribute
        WHERE (attrelid, attnum, attcollation) = (indrelid, num, collation_id) AND attnotnull AND attgenerated = ''
          AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND NOT indisexclusion
          AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contype, conkey[1], convalidated) = (member, 'n', num, false))
        GROUP BY indrelid, indexrelid, indisprimary, indnkeyatts HAVING count(*) = indnkeyatts
    )
    SELECT DISTINCT ON (indrelid) indrelid::regclass, indexrelid::regclass, atts, operators FROM keys
    WHERE atts = (SELECT atts FROM keys GROUP BY atts HAVING count(DISTINCT indrelid) = (SELECT count(*) FROM sources)
                  ORDER BY bool_or(indisprimary) DESC, atts LIMIT 1)
    ORDER BY indrelid, indexrelid
$$;
COMMENT ON FUNCTION distid_state.row_identity IS
    'Internal: the columns by which an index finds one row in each table of a tree; no rows if there are none';

-- Where the values in some code go. This is no parser: it knows a few shapes of SQL and PL/pgSQL, and
-- so can miss a flow, or see one where there is none.

CREATE OR REPLACE FUNCTION distid_state.code_tokens(source text) RETURNS text []
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT btrim(found[1], '"') FROM regexp_matches(
        source, E'''(?:[^'']|'''')*''|"[^"]*"|\\$?\\w+(?:\\[\\])?|::|:=|=>|->>?|[<>!]=|<[<>]|[|][|]|\\S', 'g') found)
$$;
COMMENT ON FUNCTION distid_state.code_tokens IS 'Internal: the names, strings and signs of some code';

CREATE OR REPLACE FUNCTION distid_state.code_items(tokens text []) RETURNS TABLE (turn int, names text [], printed text, ends_at int)
LANGUAGE plpgsql IMMUTABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    word pg_catalog.text;
    previous pg_catalog.text := '';
    first int := 1;
    depth int := 0;
    muted int;  -- the depth from which names decide on the value, but are not it
BEGIN
    turn := 1;
    names := '{}';
    FOR n IN 1..coalesce(cardinality(tokens), 0) + 1 LOOP
        word := coalesce(lower(tokens[n]), ';');
        IF word = ';' OR depth = 0 AND (word IN (',', ')') OR n > 1 AND word = ANY (
            '{from, into, where, returning, loop, then, else, end, when, union, on, group, order, limit, and, or, using}'))
        THEN
            printed := array_to_string(tokens[first:n - 1], ' ');
            ends_at := n;
            RETURN NEXT;
            EXIT WHEN word <> ',';
            SELECT turn + 1, '{}', n + 1, NULL INTO turn, names, first, muted;
        ELSIF word IN ('(', '[', 'case') THEN
            depth := depth + 1;
            muted := coalesce(muted, CASE WHEN previous ~ '^(count|sum|avg|exists|filter|over|.*length|cardinality|.*jsonb?|hash.*)$' THEN depth END);
        ELSIF word IN (')', ']', 'end') THEN
            muted := nullif(muted, depth);
            depth := depth - 1;
        ELSIF word IN ('then', 'else') THEN
            muted := nullif(muted, depth);
        ELSIF muted IS NULL AND word IN ('when', 'from', '%') THEN
            muted := depth;
            names := CASE word WHEN '%' THEN '{}' ELSE names END;
        ELSIF muted IS NULL AND previous <> 'as' AND tokens[n + 1] IS DISTINCT FROM '.' AND (word = '*' AND previous IN ('', '.')
            OR word ~ '^[[:alpha:]_$'']' AND word <> ALL ('{select, distinct, strict, any, array, next, query}'))
        THEN
            names := names || btrim(tokens[n], '''');
        END IF;
        previous := word;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.code_items IS
    'Internal: the expressions of the list that some tokens start with, and the names that give each its value';

CREATE OR REPLACE FUNCTION distid_state.insert_flows(tokens text []) RETURNS TABLE (target text, slot text, names text [], printed text)
LANGUAGE plpgsql IMMUTABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n int := CASE tokens[2] WHEN '.' THEN 4 ELSE 2 END;
    tbl pg_catalog.text := tokens[n - 1];
    columns pg_catalog.text[];
BEGIN
    n := n + CASE lower(tokens[n]) WHEN 'as' THEN 2 ELSE 0 END;
    IF tokens[n] = '(' AND lower(tokens[n + 1]) <> 'select' THEN
        SELECT array_agg(item.printed ORDER BY turn), n + max(ends_at) + 1 INTO columns, n FROM distid_state.code_items(tokens[n + 1:]) item;
    END IF;
    n := n + CASE lower(tokens[n]) WHEN 'overriding' THEN 3 ELSE 0 END;
    n := n + CASE WHEN '(' IN (tokens[n], tokens[n + 1]) AND lower(tokens[n]) <> 'select' THEN 2 ELSE 1 END;
    RETURN QUERY SELECT tbl, coalesce(columns[turn], turn::text), item.names, item.printed FROM distid_state.code_items(tokens[n:]) item;
END
$$;
COMMENT ON FUNCTION distid_state.insert_flows IS 'Internal: the columns, by name or number, and the values in what follows INSERT INTO';

CREATE OR REPLACE FUNCTION distid_state.code_flows(tokens text [], callees jsonb) RETURNS TABLE (
    kind text,     -- 'name' of a variable, a column or a type, 'declared', 'insert', 'call', 'result', 'last' list, or 'doubt'
    target text,   -- the table or the function
    slot text,     -- a name, a number, or the doubt
    names text [],
    place text)
LANGUAGE plpgsql IMMUTABLE ROWS 20 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    narrow constant pg_catalog.text := '^(int[24]?|integer|smallint)([[][]])?$';
    word pg_catalog.text;
    previous pg_catalog.text := '';
    operand int := 1;       -- where the expression starts that ends here
    opened int[] := '{}';   -- the same, for each open parenthesis
    list int;               -- where this statement's SELECT or RETURNING list starts
    last_list int;
BEGIN
    FOR n IN 1..cardinality(tokens) LOOP
        word := lower(tokens[n]);
        CASE
        WHEN word = '(' THEN
            opened := CASE WHEN previous ~ '^(?!(select|and|or|where|then|else|return|in|on|if)$)[[:alpha:]_]' THEN operand ELSE n END || opened;
            IF previous = 'cast' THEN
                RETURN QUERY SELECT 'name', NULL, 'int', item.names, format('CAST(%s)', printed) FROM distid_state.code_items(tokens[n + 1:n + 200]) item
                WHERE lower(substring(printed FROM '[^ ]*$')) ~ narrow;
            ELSIF callees ? previous OR previous ~ '^([lr]pad|to_char|left|right|substr(ing)?|pg_.*advisory_.*)$' THEN
                RETURN QUERY SELECT CASE WHEN callees ? previous THEN 'call' ELSE 'doubt' END, previous,
                       CASE WHEN callees ? previous THEN turn::text WHEN previous ~ '^pg_' THEN 'a two-argument advisory lock'
                            ELSE 'a string of fixed length' END, item.names, format('%s(%s)', previous, arguments)
                FROM (SELECT *, count(*) OVER () AS total, string_agg(printed, ', ') OVER () AS arguments
                      FROM distid_state.code_items(tokens[n + 1:n + 200])) item
                WHERE callees ? previous OR total > 1;
            END IF;
        WHEN word = ')' THEN
            operand := coalesce(opened[1], n);
            opened := opened[2:];
        WHEN word ~ narrow AND previous = '::' THEN
            RETURN QUERY SELECT 'name', NULL, word, item.names, printed || '::' || word FROM distid_state.code_items(tokens[operand:n - 2]) item;
        WHEN word ~ narrow AND previous <> 'as' THEN
            slot := tokens[n - CASE previous WHEN 'constant' THEN 2 ELSE 1 END];
            RETURN QUERY VALUES ('declared', NULL, slot, ARRAY[slot], slot || ' ' || word);
        WHEN word IN (':=', '=') THEN
            -- A comparison tells that both sides hold the same values.
            RETURN QUERY SELECT 'name', NULL, side.*, concat_ws(' ', array_to_string(tokens[operand:n - 1], ' '), word, printed)
            FROM distid_state.code_items(tokens[n + 1:n + 200]) item, LATERAL (
                SELECT tokens[n - 1], item.names
                UNION ALL
                SELECT item.names[cardinality(item.names)], tokens[n - 1:n - 1] WHERE word = '=' AND printed !~ '[-+*|]') side (taker, given)
            WHERE turn = 1;
        WHEN word IN ('select', 'returning') AND opened = '{}' THEN
            list := n + 1;
            last_list := list;
            RETURN QUERY SELECT 'name', NULL, tokens[n - 2], item.names, format('FOR %s IN SELECT %s', tokens[n - 2], printed)
            FROM distid_state.code_items(tokens[list:n + 200]) item WHERE previous = 'in' AND turn = 1;
        WHEN word = 'into' AND previous = 'insert' THEN
            RETURN QUERY SELECT 'insert', flow.* FROM distid_state.insert_flows(tokens[n + 1:n + 2000]) flow;
        WHEN word = 'into' THEN
            -- In SELECT INTO total id, the value follows its variable.
            RETURN QUERY SELECT 'name', NULL, variable.names[1], given, concat_ws(' ', nullif(item.printed, variable.printed), 'INTO', variable.printed)
            FROM distid_state.code_items(tokens[n + 1:n + 200]) variable
            JOIN distid_state.code_items(tokens[list + (list = n)::int:list + 2000]) item USING (turn),
                 LATERAL (SELECT item.names[1 + (list = n)::int:]) own (given);
        WHEN word = 'return' THEN
            RETURN QUERY SELECT 'result', NULL, turn::text, item.names, printed FROM distid_state.code_items(tokens[n + 1:n + 2000]) item;
        WHEN word = 'using' AND lower(tokens[n + 1]) = 'new' AND tokens[n + 2] IS DISTINCT FROM '.' THEN
            RETURN QUERY VALUES ('doubt', NULL, 'a statement that it builds as text', '{*}'::text[], 'USING NEW');
        WHEN word IN ('*', '<<', '<', '<=', '>', '>=', 'between') AND tokens[n + 1] ~ '^''?[0-9][0-9]' THEN
            RETURN QUERY VALUES ('doubt', NULL, CASE WHEN word IN ('*', '<<') THEN 'a product' ELSE 'a comparison with a constant' END,
                                 tokens[n - 1:n - 1], array_to_string(tokens[operand:n + 1], ' '));
        WHEN word = ';' THEN
            list := NULL;
            opened := '{}';
        ELSE NULL;
        END CASE;
        IF word ~ '^[[:alnum:]_$'']' AND previous NOT IN ('::', '.') THEN
            operand := n;
        END IF;
        previous := word;
    END LOOP;
    RETURN QUERY SELECT 'last', NULL, turn::text, item.names, printed FROM distid_state.code_items(tokens[last_list:]) item;
END
$$;
COMMENT ON FUNCTION distid_state.code_flows IS
    'Internal: the places that take a value in some code, with the names that give it; `callees` has the functions to heed as its keys';

-- Which generator feeds which column.

CREATE OR REPLACE FUNCTION distid_state.fed_columns() RETURNS TABLE (
    rel regclass,
    att name,
    kind text,       -- 'sequence', 'tag' or 'snowflake'
    seq regclass,    -- NULL for snowflakes, and for a tag or sequence that does not exist
    argument text,   -- the tag, or a worker ID if the call names one
    is_bare boolean  -- the column gets the generator's number as it is
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET standard_conforming_strings = on AS $$
    WITH columns AS NOT MATERIALIZED (
        SELECT attrelid AS rel, attname AS att, attnum AS num, atttypid, atthasdef, attgenerated AS generated,
               relnamespace AS home
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
        WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't' AND attnum > 0 AND NOT attisdropped
          AND attgenerated = '' AND relnamespace <> 'pg_catalog'::regnamespace AND relname !~ '^distid_[0-9]+_'
    ),
    functions AS MATERIALIZED (
        SELECT func, distid_state.function_source(func) AS source FROM distid_state.user_functions()
        WHERE func IN (SELECT refobjid FROM pg_depend WHERE (classid, refclassid) = ('pg_attrdef'::regclass, 'pg_proc'::regclass))
    ),
    -- Given no table, pg_get_expr takes no lock.
    sources (rel, att, home, class, object, source) AS MATERIALIZED (
        SELECT rel, att, home, def.tableoid, def.oid, pg_get_expr(adbin, 0)
        FROM columns JOIN pg_attrdef def ON (adrelid, adnum) = (rel, num)
        UNION ALL
        -- A default that is just a call of one of the user's functions.
        SELECT rel, att, home, NULL, NULL, source
        FROM functions JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_proc'::regclass, func, 'pg_attrdef'::regclass)
        JOIN pg_attrdef def ON def.oid = objid JOIN columns ON (rel, num) = (adrelid, adnum)
        WHERE CASE WHEN generated = '' THEN pg_get_expr(adbin, 0) = func::text END
        UNION ALL
        SELECT rel, att, home, type.tableoid, type.oid, pg_get_expr(typdefaultbin, 0)
        FROM columns JOIN pg_type type ON type.oid = atttypid WHERE typdefaultbin IS NOT NULL AND NOT atthasdef
        UNION ALL
        SELECT rel, att, home, NULL, NULL, statement
        FROM columns JOIN distid_state.insert_triggers() USING (rel), distid_state.assignments(source, att) statement
        WHERE source ~* 'nextval|segment_next|snowflake_next'
    ),
    calls (rel, att, kind, seq, argument, source) AS (
        SELECT rel, att, 'sequence', seqrelid, NULL, source
        FROM sources JOIN pg_depend ON (classid, objid, refclassid) = (class, object, 'pg_class'::regclass)
        JOIN pg_sequence ON seqrelid = refobjid
        WHERE source ~ '\mnextval[(]'
        UNION ALL
        SELECT rel, att, 'sequence', seq, NULL, source
        FROM sources LEFT JOIN distid_state.sequences_in(source, home) seq ON true
        WHERE source ~* '\mnextval' AND (class IS NULL OR strpos(source, 'nextval((') > 0)
          AND (seq IS NOT NULL OR source ~ '^nextval[(][(]''[^'']*''::text[)]::regclass[)]$')
        UNION ALL
        SELECT rel, att, 'tag', tags.oid, tag, source
        FROM sources CROSS JOIN regexp_matches(
            source, E'\\msegment_next\\s*\\((?:tag => )?\\(?''((?:[^'']|'''')*)''(?:::[a-z ]+\\)?)*\\)', 'gi') found
        CROSS JOIN replace(found[1], '''''', '''') tag
        LEFT JOIN pg_class tags ON relname = tag::name AND relname::text = tag AND relkind = 'S'
            AND relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
        UNION ALL
        SELECT rel, att, 'snowflake', NULL, found[1], source
        FROM sources, regexp_matches(
            source, '\msnowflake_next(?:\s*\(|val\s*\((?:[^,()'']|''[^'']*'')*,?\s*)(?:(?:\w+_id => )?[('']*([0-9]+))?', 'gi') found
    ),
    draws (rel, att, kind, seq, argument, is_bare) AS (
        -- Without its strings and its assignment, such a source has no operator and one call.
        SELECT rel, att, kind, seq, argument, rest !~ E'[-+*/%<>|&#^]' AND rest !~ E'\\w\\s*\\(.*\\w\\s*\\('
        FROM calls, regexp_replace(source, E'''[^'']*''|"[^"]*"|=>|\\mselect\\M', '', 'gi') rest
        UNION
        -- An identity, or an owned sequence that the application calls itself.
        SELECT rel, att, 'sequence', seqrelid, NULL, NOT atthasdef
        FROM columns JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE NOT EXISTS (SELECT FROM calls WHERE (calls.rel, calls.att) = (columns.rel, columns.att))
    ),
    -- A kept sequence gives snowflakes or nothing.
    feeds (rel, att, kind, seq, argument, is_bare) AS (
        SELECT rel, att, CASE WHEN is_kept THEN 'snowflake' ELSE kind END, CASE WHEN NOT is_kept THEN seq END, argument, is_bare
        FROM draws, LATERAL (SELECT (kind = 'sequence' AND seq IN (
            SELECT seqrelid FROM pg_sequence WHERE distid_state.keeps(seqincrement, seqmin, seqmax, seqcycle))) IS TRUE) kept (is_kept)
    )
    SELECT rel::regclass, att, kind, seq::regclass, argument, is_bare FROM (
        TABLE feeds
        -- A partition or child is listed only where it differs from its parent.
        EXCEPT
        SELECT inhrelid, att, kind, seq, argument, is_bare FROM feeds JOIN pg_inherits ON inhparent = rel
    ) roots
$$;
COMMENT ON FUNCTION distid_state.fed_columns IS
    'Internal: the columns whose default, identity or trigger draws from a sequence, a tag or snowflakes';

-- A kept sequence stays under its name when its key moves to snowflakes, so that currval goes on working.
-- Its options say all about it, because every dump carries those:
--   INCREMENT  2^63 less its old increment. That is above MAXVALUE, so PostgreSQL's nextval fails.
--   CACHE      1, or 2 more than the shard ID for which a plain nextval draws.
-- A logged one stays logged, since a crash would restart an unlogged one.

CREATE OR REPLACE FUNCTION distid_state.keeps(increment bigint, minimum bigint, maximum bigint, cycles boolean) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN increment > 9223372036854775807 - 2147483647 AND maximum < increment AND minimum >= 0 AND NOT cycles;
COMMENT ON FUNCTION distid_state.keeps IS 'Internal: whether these are the options of a kept sequence';

CREATE OR REPLACE FUNCTION distid_state.is_kept(seq regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND distid_state.keeps(seqincrement, seqmin, seqmax, seqcycle));
END
$$;
COMMENT ON FUNCTION distid_state.is_kept IS 'Internal: whether a sequence is kept for snowflakes';

CREATE OR REPLACE FUNCTION distid_state.kept_options(old_increment bigint, old_start bigint, shard_id bigint) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('AS bigint INCREMENT %s MINVALUE 0 MAXVALUE %s START %s CACHE %s NO CYCLE', increment, increment - 1,
                  CASE WHEN old_start BETWEEN 0 AND increment - 1 THEN old_start ELSE 1 END, coalesce(shard_id + 2, 1))
    FROM (SELECT 9223372036854775807 - least(abs(old_increment::numeric), 2147483647) + 1) kept (increment)
$$;
COMMENT ON FUNCTION distid_state.kept_options IS 'Internal: the options that make a sequence a kept one';

CREATE OR REPLACE FUNCTION distid_state.sequence_defaults(seq regclass) RETURNS TABLE (
    rel regclass,
    att name,
    calls text,       -- 'nextval' or 'snowflake_nextval', if the default is just that call
    shard_id bigint)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
BEGIN
    RETURN QUERY SELECT adrelid::regclass, attname, call.calls, call.shard_id
    FROM pg_depend, LATERAL (SELECT * FROM pg_attrdef WHERE oid = objid OFFSET 0) def
    JOIN pg_attribute ON (attrelid, attnum, attgenerated) = (adrelid, adnum, ''),
    distid_state.generator_call(CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) END) call
    WHERE (refclassid, refobjid, classid) = ('pg_class'::regclass, seq, 'pg_attrdef'::regclass);
END
$$;
COMMENT ON FUNCTION distid_state.sequence_defaults IS 'Internal: the columns whose defaults name a sequence';

CREATE OR REPLACE FUNCTION distid_state.generator_call(expression text, OUT calls text, OUT shard_id bigint)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(parts[1], parts[2]), parts[3]::bigint FROM regexp_match(expression,
        '^(?:(nextval)|(?:[a-z0-9_]+|(?:"[^"]*")+)[.](snowflake_next(?:val)?))[(](?:(?:seq => )?(?:''[^'']*'')+::regclass(?:, )?)?'
        '(?:(?:[a-z_]+ => )?[('']([0-9]+)[)'']::bigint)?[)]$') parts
$$;
COMMENT ON FUNCTION distid_state.generator_call IS
    'Internal: the function and the shard ID of a default that only calls nextval or draws a snowflake';

-- The one place that searches expressions as PostgreSQL stores them. That text is no stable interface, so ask pg_depend
-- where it can answer. It cannot for built-in functions, types and casts, which have no rows there. Nor does it count
-- uses, or tell a plain column of an index, statistics or a partition key from one in their expressions.

CREATE OR REPLACE FUNCTION distid_state.parsed(catalog oid, object oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog
    WHEN 'pg_class'::regclass THEN RETURN concat(
        (SELECT ev_action FROM pg_rewrite WHERE (ev_class, rulename) = (object, '_RETURN')),
        (SELECT concat(indexprs, indpred) FROM pg_index WHERE indexrelid = object));
    WHEN 'pg_rewrite'::regclass THEN RETURN (SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid = object);
    WHEN 'pg_policy'::regclass THEN RETURN (SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE oid = object);
    WHEN 'pg_trigger'::regclass THEN RETURN (SELECT tgqual FROM pg_trigger WHERE oid = object);
    WHEN 'pg_constraint'::regclass THEN RETURN (SELECT conbin FROM pg_constraint WHERE oid = object);
    WHEN 'pg_proc'::regclass THEN RETURN (SELECT prosqlbody FROM pg_proc WHERE oid = object);
    WHEN 'pg_attrdef'::regclass THEN RETURN (SELECT adbin FROM pg_attrdef WHERE oid = object);
    ELSE RETURN NULL;
    END CASE;
END
$$;
COMMENT ON FUNCTION distid_state.parsed IS 'Internal: an object''s expressions, as PostgreSQL stores them';

CREATE OR REPLACE FUNCTION distid_state.columns_in(tree text) RETURNS smallint []
IMMUTABLE PARALLEL SAFE RETURN ARRAY(SELECT num[1]::smallint FROM regexp_matches(tree, ':varattno ([0-9]+)', 'g') num);
COMMENT ON FUNCTION distid_state.columns_in IS 'Internal: the numbers of the columns that an expression reads';

CREATE OR REPLACE FUNCTION distid_state.calls_function(tree text, func regproc DEFAULT NULL) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN strpos(tree, coalesce(':funcid ' || func::oid::text || ' ', 'FUNC')) > 0;
COMMENT ON FUNCTION distid_state.calls_function IS 'Internal: whether an expression calls a function, or any if none is given';

CREATE OR REPLACE FUNCTION distid_state.casts_by_text(tree text) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN strpos(tree, 'COERCEVIAIO') > 0;
COMMENT ON FUNCTION distid_state.casts_by_text IS 'Internal: whether an expression has a cast that reads or writes a text';

CREATE OR REPLACE FUNCTION distid_state.aggregates_to_bigint(tree text, num smallint) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN tree ~ (':aggtype 20 [^{]*{TARGETENTRY :expr {VAR :varno [0-9]+ :varattno ' || num::text || ' ');
COMMENT ON FUNCTION distid_state.aggregates_to_bigint IS 'Internal: whether a query has an aggregate of a bare column that gives a bigint';

CREATE OR REPLACE FUNCTION distid_state.untracked_names(in_arrays boolean) RETURNS
    TABLE (catalog oid, object oid, home oid, source text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A name that is looked up at run time goes through the cast from text to regclass.
    WITH node AS (SELECT CASE WHEN in_arrays THEN format(':consttype %s ', 'regclass[]'::regtype::oid)
                              ELSE format(':funcid %s ', 'regclass(text)'::regprocedure::oid) END)
    SELECT def.tableoid, def.oid, relnamespace, pg_get_expr(adbin, adrelid)
    FROM pg_attrdef def JOIN pg_class class ON class.oid = adrelid WHERE strpos(adbin::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, typnamespace, pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE strpos(typdefaultbin::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, connamespace, pg_get_constraintdef(oid) FROM pg_constraint WHERE strpos(conbin::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, 0, pg_get_triggerdef(oid) FROM pg_trigger WHERE strpos(tgqual::text, (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, 0, concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
    FROM pg_policy WHERE strpos(concat(polqual, polwithcheck), (TABLE node)) > 0
    UNION ALL
    SELECT tableoid, oid, pronamespace, pg_get_functiondef(oid)
    FROM pg_proc WHERE oid >= 16384 AND prokind IN ('f', 'p') AND strpos(concat(prosqlbody, proargdefaults), (TABLE node)) > 0
    UNION ALL
    SELECT rule.tableoid, rule.oid, relnamespace, pg_get_ruledef(rule.oid)
    FROM pg_rewrite rule JOIN pg_class class ON class.oid = ev_class
    WHERE rule.oid >= 16384 AND strpos(concat(ev_qual, ev_action), (TABLE node)) > 0
$$;
COMMENT ON FUNCTION distid_state.untracked_names IS
    'Internal: the objects that name relations with no dependency, either in constants of type regclass[] or in texts';

CREATE OR REPLACE FUNCTION distid_state.result_types(catalog oid, object oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- sum() of an int is a bigint, but of a bigint it is numeric, which divides otherwise.
    RETURN concat(
        regexp_count(distid_state.parsed(catalog, object), ':(agg|win|opresult|funcresult)type (1700|700|701) '),
        (SELECT string_agg(' ' || typname, '' ORDER BY attnum) FROM pg_attribute JOIN pg_type ON oid = atttypid
         WHERE (catalog, attrelid) = ('pg_class'::regclass, object) AND attnum > 0
           AND atttypid <> ALL ('{int2, int4, int8, int2[], int4[], int8[]}'::regtype[])));
END
$$;
COMMENT ON FUNCTION distid_state.result_types IS
    'Internal: how many of an object''s operations give fractions, and the types of its columns that are no integers';

CREATE OR REPLACE FUNCTION distid_state.hides_operator(catalog oid, object oid, creation text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    -- JOIN USING, IS DISTINCT FROM and the like have no place for an operator's schema. Read back,
    -- they would compare citext as text. Every other use of such an operator prints as OPERATOR(...).
    RETURN count(*) > regexp_count(creation, 'OPERATOR[(]')
    FROM regexp_matches(distid_state.parsed(catalog, object), ':opnos? (?:[(]o )?([0-9 ]*[0-9])', 'g') uses (ids)
    JOIN pg_operator operator ON operator.oid = ANY (string_to_array(ids[1], ' ')::oid[])
    WHERE oprnamespace <> 'pg_catalog'::regnamespace;
END
$$;
COMMENT ON FUNCTION distid_state.hides_operator IS
    'Internal: whether an object uses an operator that its printed definition does not name';

-- Has a partitioned table room for an ID? Only the catalogs are read, and no table is locked.

CREATE OR REPLACE FUNCTION distid_state.key_partitions(tbl regclass, col name) RETURNS
    TABLE (part regclass, ids numrange, is_default boolean)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp AS $$
    -- Only a partition key that starts with the column is judged. Any other partition has NULL ids.
    SELECT inhrelid::regclass,
           CASE WHEN attname IS DISTINCT FROM col OR bound = 'DEFAULT' OR partstrat = 'h' THEN NULL
                WHEN partstrat = 'l' THEN 'empty'
                ELSE numrange(ends[1]::numeric, ends[2]::numeric,
                              CASE partnatts WHEN 1 THEN '[)' ELSE '[]' END) END,
           attname = col AND bound = 'DEFAULT'
    FROM pg_partitioned_table
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    JOIN pg_inherits ON inhparent = partrelid AND NOT inhdetachpending
    JOIN pg_class class ON class.oid = inhrelid,
    pg_get_expr(relpartbound, 0) bound,
    regexp_match(bound, '^FOR VALUES FROM [(](?:M..VALUE|''?(-?[0-9]+)).*[)] '
                        'TO [(](?:M..VALUE|''?(-?[0-9]+))') ends
    -- The second test is made first, and spares a leaf the joins.
    WHERE partrelid = tbl AND EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = tbl)
$$;
COMMENT ON FUNCTION distid_state.key_partitions IS
    'Internal: a table''s partitions, with the range of generated IDs that each takes';

CREATE OR REPLACE FUNCTION distid_state.key_routes(tbl regclass, col name, id bigint) RETURNS
    TABLE (rel regclass, via regclass, is_dead_end boolean)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE routes (rel, via) AS (
        SELECT tbl, NULL::regclass
        UNION ALL
        SELECT part, rel FROM routes, LATERAL (
            SELECT *, bool_or(ids @> id::numeric) OVER () AS some_range_holds
            FROM distid_state.key_partitions(rel, col)
        ) parts
        WHERE CASE WHEN is_default THEN some_range_holds IS NOT TRUE ELSE ids @> id::numeric IS NOT FALSE END
    )
    SELECT rel, via, CASE WHEN EXISTS (
               SELECT FROM pg_partitioned_table
               JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
               WHERE partrelid = rel AND attname = col AND partstrat <> 'h')
           THEN NOT EXISTS (SELECT FROM distid_state.key_partitions(rel, col) WHERE ids @> id::numeric IS NOT FALSE)
           ELSE false END
    FROM routes
$$;
COMMENT ON FUNCTION distid_state.key_routes IS
    'Internal: the tables that a row with an ID may pass through, and those that have no partition for it';

CREATE OR REPLACE FUNCTION distid_state.has_partition(tbl regclass, col name, id bigint)
RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = tbl) OR EXISTS (
        SELECT rel FROM distid_state.key_routes(tbl, col, id) WHERE NOT is_dead_end
        EXCEPT
        SELECT via FROM distid_state.key_routes(tbl, col, id))
$$;
COMMENT ON FUNCTION distid_state.has_partition IS
    'Internal: false if no partition of a table can take the ID';

CREATE OR REPLACE FUNCTION distid_state.default_routes(tbl regclass, col name, id bigint) RETURNS
    TABLE (rel regclass, part regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT via, rel FROM distid_state.key_routes(tbl, col, id)
    JOIN pg_partitioned_table ON (partrelid, partdefid) = (via, rel) AND partstrat = 'r'
    JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0]) AND attname = col
$$;
COMMENT ON FUNCTION distid_state.default_routes IS
    'Internal: the tables that have no range for an ID, and the default partitions that take it instead';

-- What an object has besides its definition: grants, comments, labels and settings.

CREATE OR REPLACE FUNCTION distid_state.role_name(id oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE id WHEN 0 THEN 'PUBLIC' ELSE id::regrole::text END
$$;
COMMENT ON FUNCTION distid_state.role_name IS 'Internal: a role as GRANT takes it';

CREATE OR REPLACE FUNCTION distid_state.granting(
    target text, owner oid, acl aclitem [], col name DEFAULT NULL) RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A grant keeps its grantor if the caller can act as that role. Otherwise it is the owner's.
    RETURN QUERY
    WITH RECURSIVE items AS (SELECT * FROM aclexplode(acl) WITH ORDINALITY),
    options AS (SELECT * FROM items WHERE is_grantable AND grantee <> owner),
    -- A role must get its grant option before it uses it, or its GRANT would do nothing.
    holders (holder, privilege, depth) AS (
        SELECT grantee, privilege_type, 1 FROM options
        WHERE (grantor, privilege_type) NOT IN (SELECT grantee, privilege_type FROM options)
        UNION
        SELECT grantee, privilege, depth + 1
        FROM holders JOIN options ON (grantor, privilege_type) = (holder, privilege)
        WHERE depth < cardinality(acl)
    )
    SELECT CASE WHEN pg_has_role(grantor, 'USAGE') THEN grantor ELSE owner END::regrole, command
    FROM (
        SELECT grantor, turn, min(ordinality) AS place,
               format('GRANT %s ON %s TO %s%s',
                      string_agg(concat(privilege_type, ' (' || quote_ident(col) || ')'), ', '),
                      target, distid_state.role_name(grantee),
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS command
        FROM items, LATERAL (
            SELECT min(depth) FROM holders WHERE (holder, privilege) = (grantor, privilege_type)) chain (turn)
        GROUP BY grantor, turn, grantee, is_grantable
    ) grants
    ORDER BY grantor <> owner, turn NULLS FIRST, place;
END
$$;
COMMENT ON FUNCTION distid_state.granting IS
    'Internal: the GRANT statements that give an object, or one of its columns, an ACL';

CREATE OR REPLACE FUNCTION distid_state.closing(target text, owner oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('REVOKE ALL ON %s FROM %s', target, string_agg(DISTINCT distid_state.role_name(id), ', '))
    FROM (SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclrole = owner UNION SELECT 0) roles (id)
    WHERE id <> owner
$$;
COMMENT ON FUNCTION distid_state.closing IS
    'Internal: the statement that takes back what default privileges give others on a new object';

CREATE OR REPLACE FUNCTION distid_state.privileges(target text, kind "char", owner oid, acl aclitem [])
RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF acl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl WHERE defaclrole = owner) THEN
        RETURN QUERY SELECT owner::regrole, format('%s, %s', distid_state.closing(target, owner), owner::regrole);
        RETURN QUERY SELECT * FROM distid_state.granting(target, owner, coalesce(acl, acldefault(kind, owner)));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.privileges IS 'Internal: the statements that give a new object exactly an ACL';

CREATE OR REPLACE FUNCTION distid_state.column_settings(rel regclass, target text) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET %s', target, attname, setting)
    FROM pg_attribute JOIN pg_type type ON type.oid = atttypid, unnest(ARRAY[
        'STATISTICS ' || nullif(attstattarget, -1),
        (SELECT '(' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(attoptions)
         WHERE NOT starts_with(option_name, 'pg_')),  -- Those are the server's own.
        'STORAGE ' || CASE nullif(attstorage, typstorage)
            WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
        'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
        -- From PostgreSQL 18 on, this is a constraint with a name.
        CASE WHEN attnotnull AND current_setting('server_version_num')::int < 180000 THEN 'NOT NULL' END
    ]) setting
    WHERE attrelid = rel AND attnum > 0 AND setting IS NOT NULL ORDER BY attnum, setting;
END
$$;
COMMENT ON FUNCTION distid_state.column_settings IS 'Internal: the statements that give a table the settings of another''s columns';

CREATE OR REPLACE FUNCTION distid_state.relation_grants(rel regclass, target text)
RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT given.* FROM pg_class, distid_state.privileges(
        'TABLE ' || target, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner, relacl) given
    WHERE oid = rel AND relkind IN ('r', 'p', 'v', 'm', 'S');
    RETURN QUERY SELECT given.*
    FROM pg_attribute, distid_state.granting('TABLE ' || target, distid_state.owner_of(rel), attacl, attname) given
    WHERE attrelid = rel AND attacl IS NOT NULL AND NOT attisdropped;
END
$$;
COMMENT ON FUNCTION distid_state.relation_grants IS 'Internal: the statements that give a relation the grants of another';

CREATE OR REPLACE FUNCTION distid_state.properties(catalog oid, object oid, owner regrole)
RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog
    WHEN 'pg_class'::regclass THEN
        RETURN QUERY SELECT * FROM distid_state.relation_grants(object, object::regclass::text);
        RETURN QUERY
        SELECT owner, distid_state.column_settings(object, object::regclass::text)
        FROM pg_class WHERE oid = object AND relkind = 'm'
        UNION ALL
        SELECT owner, format('ALTER TABLE ONLY %s %s', object::regclass, action) FROM pg_class, unnest(ARRAY[
            CASE WHEN relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END,
            CASE relreplident WHEN 'f' THEN 'REPLICA IDENTITY FULL' WHEN 'n' THEN 'REPLICA IDENTITY NOTHING' END]) action
        WHERE oid = object AND relkind IN ('r', 'p') AND action IS NOT NULL
        UNION ALL
        SELECT owner, format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', object::regclass, attnum, attstattarget)
        FROM pg_index JOIN pg_attribute ON attrelid = indexrelid WHERE indexrelid = object AND attstattarget >= 0
        UNION ALL
        SELECT owner, format('ALTER TABLE ONLY %s %s %I', indrelid::regclass, action, relname)
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid,
        LATERAL (VALUES ('CLUSTER ON', indisclustered), ('REPLICA IDENTITY USING INDEX', indisreplident)) actions (action, is_set)
        WHERE indexrelid = object AND is_set;
    WHEN 'pg_proc'::regclass THEN
        RETURN QUERY SELECT given.* FROM pg_proc, distid_state.privileges('ROUTINE ' || oid::regprocedure, 'f', proowner, proacl) given
        WHERE oid = object;
    WHEN 'pg_type'::regclass THEN
        RETURN QUERY SELECT given.* FROM pg_type, distid_state.privileges('TYPE ' || oid::regtype, 'T', typowner, typacl) given
        WHERE oid = object;
    WHEN 'pg_trigger'::regclass THEN
        RETURN QUERY SELECT owner, distid_state.firing(tgrelid, 'TRIGGER', tgname, tgenabled)
        FROM pg_trigger WHERE oid = object AND (tgenabled <> 'O' OR tgparentid <> 0);
    WHEN 'pg_rewrite'::regclass THEN
        RETURN QUERY SELECT owner, distid_state.firing(ev_class, 'RULE', rulename, ev_enabled)
        FROM pg_rewrite WHERE oid = object AND ev_enabled <> 'O';
    WHEN 'pg_statistic_ext'::regclass THEN
        RETURN QUERY SELECT NULL::regrole, format('ALTER %s %s', distid_state.object_name(catalog, object, 0), action)
        FROM pg_statistic_ext, unnest(ARRAY['SET STATISTICS ' || nullif(stxstattarget, -1),
                                            'OWNER TO ' || nullif(stxowner, owner)::regrole]) action
        WHERE oid = object AND action IS NOT NULL;
    ELSE NULL;
    END CASE;

    RETURN QUERY
    SELECT CASE WHEN command = 'COMMENT' AND catalog <> 'pg_statistic_ext'::regclass THEN owner END,
           format('%s ON %s IS %L', command, distid_state.object_name(catalog, object, objsubid), remark)
    FROM (
        SELECT classoid, objoid, objsubid, 'COMMENT', description FROM pg_description
        UNION ALL
        SELECT classoid, objoid, objsubid, format('SECURITY LABEL FOR %I', provider), label FROM pg_seclabel
    ) remarks (classoid, objoid, objsubid, command, remark)
    WHERE (classoid, objoid) = (catalog, object);
END
$$;
COMMENT ON FUNCTION distid_state.properties IS
    'Internal: the statements that give an object that was made again all that the old one had';

CREATE OR REPLACE FUNCTION distid_state.firing(rel regclass, kind text, object name, state "char")
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('ALTER TABLE ONLY %s %s %s %I', rel, CASE state
        WHEN 'D' THEN 'DISABLE' WHEN 'O' THEN 'ENABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END,
        kind, object)
$$;
COMMENT ON FUNCTION distid_state.firing IS
    'Internal: the statement that sets when a trigger or rule fires';

-- Questions that run a table's own code. Trying an expression calls its functions, and merely planning
-- a query on a table folds the constants in its index expressions. So these run with the rights of the
-- table's owner, and are rolled back.

CREATE OR REPLACE FUNCTION distid_state.answer(query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    result pg_catalog.text;
BEGIN
    SET LOCAL transaction_read_only = on;
    EXECUTE query INTO result;
    RAISE SQLSTATE 'DI001' USING MESSAGE = coalesce('=' || result, '');
END
$$;
COMMENT ON FUNCTION distid_state.answer IS
    'Internal: runs a query that may not write, and raises its one value as an error';

CREATE OR REPLACE FUNCTION distid_state.ask(
    tbl regclass, query text, OUT result text, OUT failure text, OUT message text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := distid_state.owner_of(tbl);
BEGIN
    IF distid_state.is_trusted(owner) THEN
        PERFORM distid_state.answer(query);
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = format('only role %s can do that in a read-only transaction', owner);
    END IF;
    PERFORM distid_state.run_as(owner, format('SELECT distid_state.answer(%L)', query));
EXCEPTION WHEN SQLSTATE 'DI001' THEN
    result := substring(SQLERRM FROM '^=(.*)');
WHEN OTHERS OR assert_failure THEN
    failure := SQLSTATE;
    message := SQLERRM;
END
$$;
COMMENT ON FUNCTION distid_state.ask IS
    'Internal: the value of a query that is run as a table''s owner, or its SQLSTATE and message';

CREATE OR REPLACE FUNCTION distid_state.highest_key(
    tbl regclass, col name, OUT highest bigint, OUT code text, OUT problem text, OUT remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT result::bigint, failure,
           format('The highest key of %s cannot be read: %s.', tbl, message),
           CASE WHEN relrowsecurity AND relforcerowsecurity AND failure = '42501'
                THEN format('As its owner, run ALTER TABLE %s NO FORCE ROW LEVEL SECURITY first and '
                            'restore it afterwards, all in one transaction.', tbl)
                ELSE 'Log in as the table''s owner, with SELECT on the column, and try again.' END
    FROM pg_class, distid_state.ask(tbl, format('SELECT max(%I) FROM %s', col, tbl))
    WHERE oid = tbl
$$;
COMMENT ON FUNCTION distid_state.highest_key IS
    'Internal: the highest value of a key, or with a code why it is unknown';

-- Taking several strong locks beside a running application. Whoever waits for such a lock makes all
-- later statements wait too, and whoever waits while holding one can deadlock. So the locks are
-- taken in short tries, each of which gets them all or gives them all back.

CREATE OR REPLACE FUNCTION distid_state.lock_holders(rels regclass [], lock_mode text)
RETURNS TABLE (holder text, pid int)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Autovacuum is left out: it gives way to whoever waits for it.
    SELECT DISTINCT virtualtransaction, pid FROM pg_locks
    WHERE relation = ANY (rels) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND mode NOT IN ('ShareUpdateExclusiveLock', 'SIReadLock')
      AND (lock_mode = 'ACCESS EXCLUSIVE' OR mode NOT IN ('AccessShareLock', 'RowShareLock'))
$$;
COMMENT ON FUNCTION distid_state.lock_holders IS
    'Internal: the transactions that are in the way of a lock';

CREATE OR REPLACE FUNCTION distid_state.await_holders(
    rels regclass [], lock_mode text, deadline timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holders pg_catalog.text[];
    pids int[];
    pause pg_catalog.float8 := 0.002;
    report_at pg_catalog.timestamptz := clock_timestamp() + interval '5 s';
BEGIN
    -- Watches from outside the lock's queue, until those who hold a lock now have ended.
    LOOP
        SELECT array_agg(holder), array_agg(pid) INTO holders, pids
        FROM distid_state.lock_holders(rels, lock_mode)
        WHERE holders IS NULL OR holder = ANY (holders);
        EXIT WHEN holders IS NULL;
        -- PostgreSQL cannot see this wait, and so would miss a deadlock through it.
        IF pg_backend_pid() IN (
            WITH RECURSIVE awaited (pid) AS (
                SELECT unnest(pids) UNION SELECT unnest(pg_blocking_pids(pid)) FROM awaited)
            TABLE awaited
        ) THEN
            RAISE deadlock_detected USING
                MESSAGE = 'a transaction that the migration waits for is waiting for this one',
                DETAIL = format('Processes %s hold locks on %s.', pids, rels),
                HINT = 'Roll back, and run the migration first in its transaction.';
        END IF;
        EXIT WHEN clock_timestamp() >= deadline;
        IF clock_timestamp() > report_at THEN
            RAISE INFO 'waiting for the transactions of processes % to end', pids;
            report_at := clock_timestamp() + interval '1 min';
        END IF;
        PERFORM pg_sleep(pause);
        pause := least(pause * 1.5, 0.1);
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.await_holders IS
    'Internal: waits for the present holders of locks, and makes nobody else wait';

CREATE OR REPLACE FUNCTION distid_state.lock_statements(
    rels regclass [], lock_mode text, parents_last boolean) RETURNS TABLE (rel regclass, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Some transactions write a parent and then its child. Others write the child, whose foreign key
    -- then reads the parent. No order of full locks lets both kinds end. This one does: stop writes
    -- to the parents, lock the children, and only then lock the parents.
    RETURN QUERY
    WITH given AS (
        SELECT oid::regclass AS id, relkind, relowner, place, parents_last AND oid IN (
                   SELECT confrelid FROM pg_constraint WHERE conrelid = ANY (rels) AND conrelid <> confrelid
               ) AS is_parent
        FROM unnest(rels) WITH ORDINALITY listed (oid, place) JOIN pg_class USING (oid)
    )
    SELECT id, command FROM (
        SELECT 1, place, id, format('LOCK TABLE ONLY %s IN SHARE ROW EXCLUSIVE MODE', id)
        FROM given WHERE is_parent
        UNION ALL
        -- LOCK TABLE refuses some relations, and on a view locks all that the view reads. Giving a
        -- relation to its own owner locks just that one, and changes nothing.
        SELECT 2 + is_parent::int, place, id, CASE WHEN relkind IN ('r', 'p')
            THEN format('LOCK TABLE ONLY %s IN %s MODE', id, lock_mode)
            ELSE format('ALTER TABLE %s OWNER TO %s', id, relowner::regrole) END
        FROM given
    ) commands (phase, place, id, command)
    ORDER BY phase, place;
END
$$;
COMMENT ON FUNCTION distid_state.lock_statements IS
    'Internal: the statements of one try to lock some relations';

CREATE OR REPLACE FUNCTION distid_state.may_lock(rel regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_has_role(relowner, 'USAGE')
        OR relkind IN ('r', 'p') AND has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE')
    FROM pg_class WHERE oid = rel
$$;
COMMENT ON FUNCTION distid_state.may_lock IS
    'Internal: whether the caller may lock a relation in advance';

CREATE OR REPLACE FUNCTION distid_state.unlockable(rels regclass []) RETURNS regclass []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT id FROM unnest(rels) id WHERE NOT distid_state.may_lock(id))
$$;
COMMENT ON FUNCTION distid_state.unlockable IS
    'Internal: the relations that take_locks leaves to the statements that need them';

CREATE OR REPLACE FUNCTION distid_state.blame_unlockable(unlocked regclass []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF unlocked <> '{}' THEN
        RAISE lock_not_available USING
            MESSAGE = 'a table of another owner is in use, and the migration may not lock it in advance',
            DETAIL = format('Foreign keys join %s to the columns to widen.', array_to_string(unlocked, ', ')),
            HINT = format('Run it again, or have the owner run GRANT UPDATE ON %s TO %I first.',
                          array_to_string(unlocked, ', '), current_user);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.blame_unlockable IS
    'Internal: after a wait for a lock has failed, raises an error that names such relations, if there are any';

CREATE OR REPLACE FUNCTION distid_state.take_locks(
    rels regclass [], max_lock interval DEFAULT '500ms', lock_mode text DEFAULT 'ACCESS EXCLUSIVE')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience pg_catalog.text := current_setting('lock_timeout');
    deadline pg_catalog.timestamptz := clock_timestamp() + nullif(patience::interval, '0');
    deadlock_check interval := current_setting('deadlock_timeout');
    awaited pg_catalog.regclass[] := rels;
    tries bigint := 0;
    started pg_catalog.timestamptz;
    allowed interval;
    rel pg_catalog.regclass;
    statement pg_catalog.text;
BEGIN
    -- Another role's table at the far end of a foreign key is left to the statement that needs it.
    rels := ARRAY(SELECT id FROM unnest(rels) id WHERE distid_state.may_lock(id));
    LOOP
        PERFORM distid_state.await_holders(awaited, lock_mode, deadline);
        tries := tries + 1;
        -- 10, 20, 10, 40, 10, 20, 10, 80 ms and so on: most tries are cheap, and some outlast slow
        -- transactions. All end before a statement that waits for us would look for a deadlock.
        allowed := least((tries & -tries) * interval '10ms', max_lock / 2, deadlock_check / 2);
        started := NULL;
        BEGIN
            -- This weak lock stops no read or write. Waiting for it is what ends an autovacuum.
            PERFORM distid_state.wait_until(
                least(clock_timestamp() + 2 * deadlock_check, deadline));
            FOR rel IN SELECT oid FROM pg_class WHERE oid = ANY (rels) AND relkind = 'r' ORDER BY oid LOOP
                EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', rel);
            END LOOP;

            -- A transaction that reads a parent and then writes its child needs the plain order.
            FOR rel, statement IN
                SELECT * FROM distid_state.lock_statements(rels, lock_mode, random() < 0.5)
            LOOP
                started := coalesce(started, clock_timestamp());
                PERFORM distid_state.wait_until(started + allowed);
                EXECUTE statement;
            END LOOP;
            -- Making a view, rule or policy again will read its other tables. Printing it locks those now.
            PERFORM pg_get_ruledef(rule.oid) FROM pg_rewrite rule WHERE ev_class = ANY (rels) AND EXISTS (
                SELECT FROM pg_depend WHERE (classid, objid, refclassid) = (rule.tableoid, rule.oid, 'pg_class'::regclass)
                  AND refobjid <> ALL (rels));
            PERFORM pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid) FROM pg_policy WHERE polrelid = ANY (rels);
            PERFORM set_config('lock_timeout', patience, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE lock_not_available USING
                    MESSAGE = format('could not lock %s within lock_timeout', rel),
                    DETAIL = format('Processes that hold a lock on it: %s.', ARRAY(
                        SELECT pid FROM distid_state.lock_holders(ARRAY[rel], lock_mode))),
                    HINT = 'Run it again when they have ended, or raise lock_timeout.';
            END IF;
        END;
        -- The application may take this one before the others, so the next try does too.
        rels := rel || array_remove(rels, rel);
        PERFORM pg_sleep_for(2 * (clock_timestamp() - started));
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.take_locks IS
    'Internal: locks all the relations in short tries, until lock_timeout if that is set';

CREATE OR REPLACE FUNCTION distid_state.wait_until(moment timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('lock_timeout', least(greatest(
        extract(epoch FROM moment - clock_timestamp()) * 1000, 1), 2147483647)::int::text, true);
END
$$;
COMMENT ON FUNCTION distid_state.wait_until IS
    'Internal: sets this transaction''s lock_timeout to the time that is left until a moment';

-- Names for new objects beside a table.

CREATE OR REPLACE FUNCTION distid_state.free_name(tbl regclass, middle text, suffix text, separator text, first int) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home pg_catalog.regnamespace;
    stem pg_catalog.text;
    ending pg_catalog.text := suffix;
BEGIN
    SELECT relnamespace, relname || middle INTO home, stem FROM pg_class WHERE oid = tbl;
    LOOP
        IF octet_length(stem || ending) > current_setting('max_identifier_length')::int THEN
            stem := left(stem, -1);
        ELSIF EXISTS (SELECT FROM pg_class WHERE relnamespace = home AND relname = (stem || ending)::name)
           OR EXISTS (SELECT FROM pg_type WHERE typnamespace = home AND typname = (stem || ending)::name) THEN
            ending := suffix || separator || first;
            first := first + 1;
        ELSE
            RETURN format('%s.%I', home, stem || ending);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.free_name IS
    'Internal: a table''s name, `middle` and `suffix`, cut to fit; if that is taken, with a number from `first` on';

-- The one way to say no.

CREATE OR REPLACE FUNCTION distid_state.refuse(what text, findings distid_state.finding []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF findings <> '{}' THEN
        RAISE USING ERRCODE = findings[1].code, MESSAGE = what,
            DETAIL = (SELECT string_agg(problem, E'\n') FROM unnest(findings)),
            HINT = (SELECT string_agg(remedy, E'\n') FROM unnest(findings));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.refuse IS 'Internal: raises one error that names all findings, if there are any';

CREATE OR REPLACE FUNCTION distid_state.require_read_committed(caller text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('%s needs a READ COMMITTED transaction', caller),
            DETAIL = format('Under %s it cannot see what changes while it waits for its locks.',
                            upper(current_setting('transaction_isolation'))),
            HINT = 'Run SET default_transaction_isolation = ''read committed'' first.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_read_committed IS
    'Internal: raises an error unless each statement sees the latest catalogs';

-- Running a definition that was printed from the catalogs, so that it means what it meant.

CREATE OR REPLACE FUNCTION distid_state.make_again(label text, creation text, path text DEFAULT 'pg_temp') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET check_function_bodies = off SET default_tablespace = '' SET client_min_messages = warning AS $$
DECLARE
    own_conforming pg_catalog.text := current_setting('standard_conforming_strings');
    own_nulls pg_catalog.text := current_setting('array_nulls');
    own_xml pg_catalog.text := current_setting('xmloption');
BEGIN
    -- These also change what users' functions compute, so only a definition that needs one gets it.
    PERFORM set_config('standard_conforming_strings', 'on', true) WHERE strpos(creation, chr(92)) > 0;
    PERFORM set_config('array_nulls', 'on', true) WHERE creation ~ '[{,]NULL[,}]';
    PERFORM set_config('xmloption', 'content', true) WHERE creation ~ '::xml|CREATE (MATERIALIZED )?VIEW';
    PERFORM distid_state.execute_under(creation, 'pg_catalog, ' || coalesce(nullif(path, ''), 'pg_temp'));
    PERFORM set_config('standard_conforming_strings', own_conforming, true), set_config('array_nulls', own_nulls, true),
            set_config('xmloption', own_xml, true);
EXCEPTION
    WHEN insufficient_privilege OR duplicate_table THEN RAISE;
    WHEN syntax_error_or_access_rule_violation THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s cannot be made again on the widened column', label),
            DETAIL = format('PostgreSQL says: %s.', SQLERRM),
            HINT = 'Change it first. A function or operator that it passes the key to must take bigint, or the key needs a cast.';
END
$$;
COMMENT ON FUNCTION distid_state.make_again IS
    'Internal: runs a printed definition; `path` is for the functions that it calls on rows';

CREATE OR REPLACE FUNCTION distid_state.type_change(label text) RETURNS distid_state.finding
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '2BP01', format('With a bigint, a value in %s would get another type, and could give other results.', label),
           'Cast it first, as in sum(id::bigint)::bigint. Or drop that object, and create it again afterwards.'
$$;
COMMENT ON FUNCTION distid_state.type_change IS 'Internal: the obstacle of an object whose types would change';

CREATE OR REPLACE FUNCTION distid_state.require_types(kind text, names text [], arguments text [], expected text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.refuse(format('%s cannot be made again on the widened column', label),
                                ARRAY[distid_state.type_change(label)])
    FROM pg_get_object_address(kind, names, arguments), distid_state.object_label(classid, objid, 0) label
    WHERE distid_state.result_types(classid, objid) <> expected;
END
$$;
COMMENT ON FUNCTION distid_state.require_types IS 'Internal: raises an error unless an object has the result_types that it had';

CREATE OR REPLACE FUNCTION distid_state.remaking(dependants distid_state.dependant [])
RETURNS TABLE (place int [], actor regrole, statement text, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Publishing a table takes the rights of two owners, and can call nobody's function.
    SELECT ARRAY[1, place], CASE WHEN kind <> 'publication relation' THEN owner END,
           format('SELECT distid_state.make_again(%L, %L)', label, creation), format('No further lock. Makes %s again.', label)
    FROM unnest(dependants) WHERE creation IS NOT NULL
    UNION ALL
    SELECT ARRAY[2, place, ordinality::int], actor, statement, 'No further lock; no rewrite.'
    FROM unnest(dependants), distid_state.properties(catalog, object, owner) WITH ORDINALITY WHERE part = 0
    UNION ALL
    SELECT ARRAY[3, place], NULL,
           format('SELECT distid_state.require_types(%L, %L, %L, %L)', kind, object_names, object_args,
                  distid_state.result_types(catalog, object)),
           format('Fails if a type in %s has become anything but bigint.', label)
    FROM unnest(dependants), pg_identify_object_as_address(catalog, object, 0)
    WHERE kind IN ('view', 'materialized view', 'rule', 'policy', 'function', 'procedure')
$$;
COMMENT ON FUNCTION distid_state.remaking IS 'Internal: the actions that bring dropped dependants back as they were';

CREATE OR REPLACE FUNCTION distid_state.stale_values(rel regclass) RETURNS distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '55000', format('Table %s stores other values in its generated columns (%s) than their expressions give now, '
                           'and writing the rows again would change them.', rel, string_agg(quote_ident(attname), ', ' ORDER BY attnum)),
           format('Use the application''s settings. If a function has changed, keep the values with ALTER TABLE %1$s ALTER COLUMN %2$I '
                  'DROP EXPRESSION, or compute them anew with UPDATE %1$s SET %2$I = DEFAULT.', rel, min(attname))
    FROM pg_attribute WHERE attrelid = rel AND attgenerated = 's' AND NOT attisdropped
$$;
COMMENT ON FUNCTION distid_state.stale_values IS 'Internal: the obstacle of stored values that cannot be computed again';

-- ALTER COLUMN TYPE does more than rewrite a table. It prints the table's indexes and checks and reads
-- them back, under the session's settings. And it locks the far end of each foreign key, even if the
-- caller could not lock that in advance.

CREATE OR REPLACE FUNCTION distid_state.printed_parts(rel regclass)
RETURNS TABLE (built regclass, printed text)  -- `built` is null unless it is an index with rows
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    WITH family AS (SELECT distid_state.family(rel))
    SELECT CASE WHEN relkind = 'i' AND indisvalid THEN indexrelid END, pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid IN (TABLE family) AND coalesce(indexprs, indpred) IS NOT NULL
    UNION ALL
    SELECT NULL, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid IN (TABLE family) AND contype = 'c'
$$;
COMMENT ON FUNCTION distid_state.printed_parts IS
    'Internal: the checks, and the expression and partial indexes, of a table and its children';

CREATE OR REPLACE FUNCTION distid_state.retype_exactly(
    rel regclass, statement text, path text, printed text [], misreads boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET array_nulls = on SET xmloption = content AS $$
BEGIN
    IF NOT misreads AND printed @> ARRAY(SELECT own.printed FROM distid_state.printed_parts(rel) own) THEN
        RETURN false;
    END IF;
    PERFORM distid_state.run_as(distid_state.owner_of(rel), statement, path);
    RETURN true;
END
$$;
COMMENT ON FUNCTION distid_state.retype_exactly IS
    'Internal: runs ALTER COLUMN TYPE under settings that keep constants exact, unless the caller''s own do that';

CREATE OR REPLACE FUNCTION distid_state.retype(
    rel regclass, statement text, path text, unlocked regclass []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience pg_catalog.text := current_setting('lock_timeout');
    allowed interval := current_setting('deadlock_timeout')::interval / 4;
    printed pg_catalog.text[] := ARRAY(SELECT own.printed FROM distid_state.printed_parts(rel) own);
    misreads boolean := printed::text ~ 'NULL[,}]' AND NOT current_setting('array_nulls')::boolean
                     OR printed::text ~ '::xml' AND current_setting('xmloption') <> 'content';
BEGIN
    -- Whoever holds such a table may be waiting for ours. Then we must give up, and not they: at once
    -- if they wait already, and otherwise before they would look for a deadlock.
    IF unlocked <> '{}' THEN
        PERFORM distid_state.await_holders(unlocked, 'ACCESS EXCLUSIVE', clock_timestamp() + allowed);
        PERFORM distid_state.wait_until(clock_timestamp() + allowed);
    END IF;
    IF distid_state.retype_exactly(rel, statement, path, printed, misreads) THEN
        -- An index on weight::text, say, must hold what the application's own settings compute.
        PERFORM distid_state.execute_under(format('REINDEX INDEX %s', built), path)
        FROM unnest(ARRAY(SELECT built FROM distid_state.printed_parts(rel))) built WHERE built IS NOT NULL;
    ELSE
        PERFORM distid_state.run_as(distid_state.owner_of(rel), statement, path);
    END IF;
    PERFORM set_config('lock_timeout', patience, true);
EXCEPTION WHEN deadlock_detected OR lock_not_available THEN
    PERFORM distid_state.blame_unlockable(unlocked);
    RAISE;
END
$$;
COMMENT ON FUNCTION distid_state.retype IS
    'Internal: runs ALTER COLUMN TYPE so that it changes no constant, and causes no deadlock';

CREATE OR REPLACE FUNCTION distid_state.retyping(rel regclass, statement text, unlocked regclass [], OUT actor regrole, OUT wrapped text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN is_plain THEN distid_state.owner_of(rel) END,
           CASE WHEN is_plain THEN statement ELSE format(
               'SELECT distid_state.retype(%L, %L, pg_catalog.current_setting(''search_path''), %L)', rel, statement, unlocked) END
    FROM (SELECT unlocked = '{}' AND NOT EXISTS (SELECT FROM distid_state.printed_parts(rel))) tables (is_plain)
$$;
COMMENT ON FUNCTION distid_state.retyping IS
    'Internal: an ALTER COLUMN TYPE statement, wrapped in retype if its table needs that';

-- Running a statement with the rights of an object's owner, and not the caller's. Rewriting a table
-- calls the functions in its checks, planning a query those in its indexes, and even parsing a view
-- can call those of a domain.

CREATE OR REPLACE FUNCTION distid_state.execute_under(statement text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION distid_state.execute_under IS
    'Internal: runs a statement under a search_path, with the caller''s rights';

CREATE OR REPLACE FUNCTION distid_state.execute_in_index(statement text, path text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.execute_under(statement, path);
    RETURN true;
END
$$;
COMMENT ON FUNCTION distid_state.execute_in_index IS
    'Internal: execute_under, declared so that an index may call it';

CREATE OR REPLACE FUNCTION distid_state.is_trusted(owner regrole) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Code can undo SET ROLE and SET SESSION AUTHORIZATION, so the role that logged in counts too.
    SELECT rolsuper OR rolname = current_user
                       AND oid IN (SELECT usesysid FROM pg_stat_get_activity(pg_backend_pid()))
    FROM pg_roles WHERE oid = owner
$$;
COMMENT ON FUNCTION distid_state.is_trusted IS
    'Internal: whether a role already has all the rights of this session';

CREATE OR REPLACE FUNCTION distid_state.run_as(
    owner regrole, statement text, path text DEFAULT 'pg_catalog, pg_temp') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF owner::text = quote_ident(current_user) AND distid_state.is_trusted(owner) THEN
        PERFORM distid_state.execute_under(statement, path);
        RETURN;
    END IF;
    -- Under SECURITY DEFINER, code could leave a deferred trigger or a setting behind for the
    -- caller. An index build is PostgreSQL's own sandbox: it runs as the table's owner, as a
    -- security-restricted operation. With one row, it runs the statement once.
    CREATE TEMP TABLE distid_run_as (statement text, path text) USING heap;
    INSERT INTO pg_temp.distid_run_as VALUES (run_as.statement, run_as.path);
    EXECUTE format('ALTER TABLE pg_temp.distid_run_as OWNER TO %s', owner);
    CREATE INDEX ON pg_temp.distid_run_as (distid_state.execute_in_index(statement, path));
    DROP TABLE pg_temp.distid_run_as;
END
$$;
COMMENT ON FUNCTION distid_state.run_as IS
    'Internal: runs a statement with only the rights of a role that the caller is a member of';

CREATE OR REPLACE FUNCTION distid_state.as_owner_of(rel regclass, statement text, path text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.refuse(format('must be owner of table %s', rel), ARRAY[
        ('42501', format('It belongs to %s.', owner), 'Run this as a member of that role.')::distid_state.finding])
    FROM distid_state.owner_of(rel) owner WHERE NOT pg_has_role(owner, 'USAGE');
    SELECT distid_state.run_as(distid_state.owner_of(rel), statement, path)
$$;
COMMENT ON FUNCTION distid_state.as_owner_of IS 'Internal: runs a statement with only the rights of a table''s owner';

-- It sets no search_path, so that the statements run under the caller's.
CREATE OR REPLACE FUNCTION distid_state.execute_all(statements text [], deadline numeric) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        IF deadline IS NOT NULL THEN
            PERFORM distid_state.wait_until(pg_catalog.to_timestamp(deadline::pg_catalog.float8));
        END IF;
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.execute_all IS
    'Internal: runs statements in order; none waits for a lock past a deadline in Unix time';

CREATE OR REPLACE FUNCTION distid_state.perform(actions distid_state.action [], path text, deadline timestamptz DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    runner pg_catalog.regrole;
    batch pg_catalog.text;
BEGIN
    -- A change of role costs a few milliseconds, so neighbours share one.
    FOR runner, batch IN
        SELECT actor, format('SELECT distid_state.execute_all(%L, %L)', array_agg(statement ORDER BY ordinality),
                             extract(epoch FROM deadline))
        FROM (SELECT *, ordinality - row_number() OVER (PARTITION BY actor ORDER BY ordinality) AS run
              FROM unnest(actions) WITH ORDINALITY) runs
        GROUP BY actor, run ORDER BY min(ordinality)
    LOOP
        IF runner IS NULL THEN
            PERFORM distid_state.execute_under(batch, path);
        ELSE
            PERFORM distid_state.run_as(runner, batch, path);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.perform IS 'Internal: runs actions in order, each as its role';

CREATE OR REPLACE FUNCTION distid_state.action_text(actor regrole, statement text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN actor IS NULL OR actor::text = quote_ident(current_user) AND distid_state.is_trusted(actor) THEN statement
        ELSE format('SELECT distid_state.run_as(%L, %L, pg_catalog.current_setting(''search_path''))', actor, statement) END
$$;
COMMENT ON FUNCTION distid_state.action_text IS 'Internal: an action as one statement for this session';

-- Snowflakes. A reader is IMMUTABLE given a layout, and STABLE under the database's.
-- Citus refuses the latter in RETURNING, but that layout can change, so no index may rest on it.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_next() RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_next';
COMMENT ON FUNCTION @extschema@.snowflake_next() IS 'The next snowflake ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_next(worker_id bigint) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_next_for';
COMMENT ON FUNCTION @extschema@.snowflake_next(bigint) IS
'The next snowflake ID of one of the worker IDs that this server owns';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_last() RETURNS bigint
VOLATILE STRICT PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_last';
COMMENT ON FUNCTION @extschema@.snowflake_last() IS 'The last snowflake ID of this session, or NULL';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(id bigint)
RETURNS TABLE (
    created_at timestamptz, worker_id int, sequence int, datacenter_id int, machine_id int
)
STABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_decode';
COMMENT ON FUNCTION @extschema@.snowflake_decode(bigint) IS
'The fields of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(id bigint, layout text)
RETURNS TABLE (
    created_at timestamptz, worker_id int, sequence int, datacenter_id int, machine_id int
)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_decode';
COMMENT ON FUNCTION @extschema@.snowflake_decode(bigint, text) IS
'The fields of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_time(id bigint) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_time';
COMMENT ON FUNCTION @extschema@.snowflake_time(bigint) IS
'The time of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_time(id bigint, layout text) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_time';
COMMENT ON FUNCTION @extschema@.snowflake_time(bigint, text) IS
'The time of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_worker(id bigint) RETURNS int
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_worker';
COMMENT ON FUNCTION @extschema@.snowflake_worker(bigint) IS
'The worker ID of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_worker(id bigint, layout text) RETURNS int
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_worker';
COMMENT ON FUNCTION @extschema@.snowflake_worker(bigint, text) IS
'The worker ID of a snowflake ID under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_at(moment timestamptz) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_at';
COMMENT ON FUNCTION @extschema@.snowflake_at(timestamptz) IS
'The lowest snowflake ID at or after a moment under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_at(moment timestamptz, layout text) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_at';
COMMENT ON FUNCTION @extschema@.snowflake_at(timestamptz, text) IS
'The lowest snowflake ID at or after a moment under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout()
RETURNS TABLE (
    layout text, epoch timestamptz, tick interval, time_bits int, worker_bits int,
    sequence_bits int, datacenter_bits int, worker_last boolean, workers int,
    ids_per_second bigint, runs_out_at timestamptz
)
STABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_layout';
COMMENT ON FUNCTION @extschema@.snowflake_layout() IS
'The parts and limits of snowflake IDs under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout(layout text)
RETURNS TABLE (
    layout text, epoch timestamptz, tick interval, time_bits int, worker_bits int,
    sequence_bits int, datacenter_bits int, worker_last boolean, workers int,
    ids_per_second bigint, runs_out_at timestamptz
)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_layout';
COMMENT ON FUNCTION @extschema@.snowflake_layout(text) IS
'The parts and limits of snowflake IDs under a given layout';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_to_text(id bigint) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_to_text';
COMMENT ON FUNCTION @extschema@.snowflake_to_text(bigint) IS
'A snowflake ID as 13 characters of Crockford base32';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_from_text(text text) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_from_text';
COMMENT ON FUNCTION @extschema@.snowflake_from_text(text) IS 'The snowflake ID that a text form stands for';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_advance(past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_advance';
COMMENT ON FUNCTION @extschema@.snowflake_advance(bigint) IS
'Admin: makes the later snowflake IDs of this database exceed an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_accept_layout() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_accept_layout';
COMMENT ON FUNCTION @extschema@.snowflake_accept_layout() IS
'Admin: adopts a changed distid.layout in this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_accept_copy() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_accept_copy';
COMMENT ON FUNCTION @extschema@.snowflake_accept_copy() IS
'Superuser: lets a copy that has taken its source''s place keep the worker ID and shard IDs';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_reset_clock() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_reset_clock';
COMMENT ON FUNCTION @extschema@.snowflake_reset_clock() IS
'Superuser: lowers the marks after a clock that ran far ahead was corrected';

CREATE OR REPLACE FUNCTION distid_state.layout_is_chosen() RETURNS boolean
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT source <> 'default' FROM pg_settings WHERE name = 'distid.layout'
$$;
COMMENT ON FUNCTION distid_state.layout_is_chosen IS 'Internal: whether the configuration names a layout; NULL until the library is loaded';

-- The inverse of snowflake_decode, for backfills.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_make(moment timestamptz, worker_id bigint, sequence bigint)
RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_make';
COMMENT ON FUNCTION @extschema@.snowflake_make(timestamptz, bigint, bigint) IS
'The snowflake ID with these fields under the layout of this database; it reserves nothing';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_make(
    moment timestamptz, worker_id bigint, sequence bigint, layout text
) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_make';
COMMENT ON FUNCTION @extschema@.snowflake_make(timestamptz, bigint, bigint, text) IS
'The snowflake ID with these fields under a given layout; it reserves nothing';

-- Snowflakes through a kept sequence.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(seq regclass) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION @extschema@.snowflake_nextval(regclass) IS
'The next snowflake ID, which currval of a kept sequence and lastval then return';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(seq regclass, shard_id bigint) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION @extschema@.snowflake_nextval(regclass, bigint) IS
'The next snowflake ID of a shard, which currval of a kept sequence and lastval then return';

CREATE OR REPLACE FUNCTION distid_state.nextval(seq regclass) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'planned_nextval';
COMMENT ON FUNCTION distid_state.nextval(regclass) IS 'Internal: what the planner calls for a nextval that may name a kept sequence';

-- What the shared SQL asks of a database's ranges.

CREATE OR REPLACE FUNCTION distid_state.layout_of_id(id bigint) RETURNS text
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'layout_of_id';
COMMENT ON FUNCTION distid_state.layout_of_id IS 'Internal: the layout that made an ID; NULL if it is no snowflake';

CREATE OR REPLACE FUNCTION distid_state.old_keys_limit() RETURNS bigint
VOLATILE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'old_keys_limit';
COMMENT ON FUNCTION distid_state.old_keys_limit IS 'Internal: the highest ID that a migration may declare an old key';

CREATE OR REPLACE FUNCTION distid_state.present_id() RETURNS bigint
VOLATILE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'present_id';
COMMENT ON FUNCTION distid_state.present_id IS 'Internal: the lowest ID of the present tick';

CREATE OR REPLACE FUNCTION distid_state.replan_readers() RETURNS void
LANGUAGE sql AS '';
COMMENT ON FUNCTION distid_state.replan_readers IS 'Private: does nothing, since no plan holds the ranges in this edition';

-- The status views of snowflakes.

CREATE OR REPLACE FUNCTION distid_state.snowflake_status()
RETURNS TABLE (
    worker_id int, layout text, runs_out_at timestamptz, lead interval, reserved_until timestamptz,
    ids bigint, waits bigint, clock_refusals bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_status';
COMMENT ON FUNCTION distid_state.snowflake_status() IS 'Monitoring: the row of snowflake_status';

CREATE OR REPLACE VIEW @extschema@.snowflake_status AS SELECT * FROM distid_state.snowflake_status();
COMMENT ON VIEW @extschema@.snowflake_status IS
'Monitoring: the snowflakes of this database, with the counts of the whole server';

CREATE OR REPLACE FUNCTION distid_state.highest_reserved() RETURNS bigint
VOLATILE STRICT PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'highest_reserved';
COMMENT ON FUNCTION distid_state.highest_reserved() IS
'Internal: the end of the reservation, which the mark can be seconds ahead of; NULL if only the mark can tell';

CREATE OR REPLACE FUNCTION distid_state.snowflake_backends()
RETURNS TABLE (
    pid int, slot int, last_id bigint, ids bigint, waits bigint, clock_refusals bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_backends_wrapper';
COMMENT ON FUNCTION distid_state.snowflake_backends() IS 'Monitoring: the rows of snowflake_backends';

CREATE OR REPLACE VIEW @extschema@.snowflake_backends AS SELECT * FROM distid_state.snowflake_backends();
COMMENT ON VIEW @extschema@.snowflake_backends IS 'Monitoring: each live backend that has asked for a snowflake';

CREATE OR REPLACE FUNCTION distid_state.snowflake_problem(worker_id bigint DEFAULT NULL)
RETURNS TABLE (code text, problem text, remedy text)
VOLATILE PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_problem';
COMMENT ON FUNCTION distid_state.snowflake_problem(bigint) IS
'Internal: why the next snowflake_next() would fail, or NULLs';

CREATE OR REPLACE FUNCTION distid_state.server_problems()
RETURNS TABLE (severity text, subject text, problem text, remedy text)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'server_problems_wrapper';
COMMENT ON FUNCTION distid_state.server_problems() IS
'Monitoring: the findings of distid_check that only shared memory shows';

-- Only a nextval that succeeds points lastval() at a sequence, and a kept one has none. So each draw takes a
-- number from this one, and then sets the session's value of it. The cache makes the first of these cheap.
CREATE UNLOGGED SEQUENCE IF NOT EXISTS distid_state.last_key MINVALUE 0 CACHE 32 CYCLE;
COMMENT ON SEQUENCE distid_state.last_key IS 'Internal: what lastval() reads after snowflake_nextval';

-- Which IDs of a database were made in which way: see src/logic/snowflake/ranges.rs. The sequences end up
-- in dumps, so they are a storage format. A table would be published, and emptied by test tools.

CREATE SEQUENCE IF NOT EXISTS distid_state.old_keys MINVALUE 0 START 0;
COMMENT ON SEQUENCE distid_state.old_keys IS 'IDs up to this one are no snowflakes, unless it is 0';
CREATE SEQUENCE IF NOT EXISTS distid_state.earlier_layouts MINVALUE 0 START 0;
COMMENT ON SEQUENCE distid_state.earlier_layouts IS
'The count of earlier layouts times 2^48, plus what a tool has added to every sequence';

CREATE OR REPLACE FUNCTION distid_state.earlier_sequence(place int, part int) RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN 'distid_state.earlier_' || place::text || '_' || ('{epoch, bits, last, until}'::text [])[part];
COMMENT ON FUNCTION distid_state.earlier_sequence IS 'Internal: the sequence for one number of an earlier layout';

DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT distid_state.earlier_sequence(place, part) FROM generate_series(1, 4) place, generate_series(1, 4) part LOOP
        EXECUTE format('CREATE SEQUENCE IF NOT EXISTS %s MINVALUE -9223372036854775807 START 0', name);
        EXECUTE format('COMMENT ON SEQUENCE %s IS %L', name, 'A part of an earlier layout of this database');
    END LOOP;
END
$$;

-- Unlike pg_sequence_last_value(), a SELECT neither waits for store_old_keys nor holds it up.
CREATE OR REPLACE FUNCTION distid_state.highest_old_key() RETURNS bigint
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    highest bigint;
BEGIN
    SELECT last_value INTO STRICT highest FROM distid_state.old_keys;
    RETURN greatest(highest, distid_state.own_value('old_keys')::bigint);
END
$$;
COMMENT ON FUNCTION distid_state.highest_old_key IS 'Internal: the highest ID that is no snowflake, or 0';

CREATE OR REPLACE FUNCTION distid_state.refuse_history() RETURNS void
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'the database''s earlier snowflake layouts are damaged',
        DETAIL = format('earlier_layouts is %s. A tool that sets every sequence must skip distid''s schemas.',
            pg_sequence_last_value('distid_state.earlier_layouts')),
        HINT = 'Restore the sequences distid_state.earlier_* from a dump, or set earlier_layouts to 0 to forget them.';
END
$$;
COMMENT ON FUNCTION distid_state.refuse_history IS 'Internal: raises the error for damaged earlier layouts';

CREATE OR REPLACE FUNCTION distid_state.stored_history() RETURNS bigint []
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored bigint := coalesce(pg_sequence_last_value('distid_state.earlier_layouts'), 0);
BEGIN
    IF stored >> 48 = 0 THEN
        RETURN '{}';
    ELSIF stored >> 48 > 4 THEN
        PERFORM distid_state.refuse_history();
    END IF;
    RETURN ARRAY(
        SELECT ARRAY(
            SELECT coalesce(pg_sequence_last_value(distid_state.earlier_sequence(place, part)), 0) - stored % (1::bigint << 48)
            FROM generate_series(1, 4) part)
        FROM generate_series(1, (stored >> 48)::int) place);
END
$$;
COMMENT ON FUNCTION distid_state.stored_history IS 'Internal: the earlier layouts as the sequences have them';

CREATE OR REPLACE FUNCTION distid_state.merged_history(own bigint []) RETURNS bigint []
STABLE PARALLEL SAFE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN own <> '{}' AND stored[:array_length(own, 1)] <> own THEN own ELSE stored END FROM distid_state.stored_history() stored
$$;
COMMENT ON FUNCTION distid_state.merged_history IS 'Internal: the stored earlier layouts, if they continue the database''s own';

CREATE OR REPLACE FUNCTION distid_state.history() RETURNS bigint []
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own bigint[] := distid_state.own_value('earlier_layouts');
BEGIN
    RETURN CASE WHEN own IS NULL THEN distid_state.stored_history() ELSE distid_state.merged_history(own) END;
END
$$;
COMMENT ON FUNCTION distid_state.history IS
'Internal: for each earlier layout, oldest first, its epoch, its bits, its last ID and the Unix millisecond of its end';

CREATE OR REPLACE FUNCTION distid_state.write_history(history bigint []) RETURNS void
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    added bigint := coalesce(pg_sequence_last_value('distid_state.earlier_layouts'), 0) % (1::bigint << 48);
    count int := coalesce(array_length(history, 1), 0);
BEGIN
    IF count > 4 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the database has had too many snowflake layouts',
            DETAIL = 'It can remember 4 earlier ones.',
            HINT = 'Go back to the database''s layout.';
    END IF;
    PERFORM setval(distid_state.earlier_sequence(place, part), history[place][part] + added)
    FROM generate_series(1, count) place, generate_series(1, 4) part;
    PERFORM setval('distid_state.earlier_layouts', (count::bigint << 48) + added);
END
$$;
COMMENT ON FUNCTION distid_state.write_history IS 'Private: sets the sequences of the earlier layouts';

CREATE OR REPLACE FUNCTION distid_state.store_history(history bigint []) RETURNS void
STRICT SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_admin();
    PERFORM distid_state.write_history(history), distid_state.replan_readers(), distid_state.keep_own('earlier_layouts', history::text);
END
$$;
COMMENT ON FUNCTION distid_state.store_history IS 'Admin: replaces the earlier layouts of this database';

CREATE OR REPLACE FUNCTION distid_state.store_old_keys(highest bigint, may_lower boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    failures pg_catalog.text;
BEGIN
    -- This changes nothing but takes the lock, under which the value is the latest.
    ALTER SEQUENCE distid_state.old_keys OWNED BY NONE;
    IF may_lower OR highest > distid_state.highest_old_key() THEN
        -- After RESTART, a ROLLBACK undoes setval too, and other sessions hear of the commit.
        ALTER SEQUENCE distid_state.old_keys RESTART;
        PERFORM setval('distid_state.old_keys', highest), distid_state.replan_readers(), distid_state.keep_own('old_keys', highest::text);
    END IF;
    IF distid_state.citus_has_workers() AND NOT distid_state.citus_is_worker() THEN
        SELECT string_agg(format('%s:%s says: %s', nodename, nodeport, result), E'\n' ORDER BY nodename, nodeport) INTO failures
        FROM run_command_on_workers(format(
            'SELECT concat(distid_state.store_old_keys(%s, %L), CASE WHEN cardinality(distid_state.history()) < %s '
            'THEN distid_state.store_history(%L) END)', highest, may_lower, cardinality(distid_state.history()), distid_state.history()))
        WHERE NOT success;
        PERFORM distid_state.refuse('the old keys did not reach every Citus worker',
            ARRAY[('55000', failures, 'Correct that, and try again.')::distid_state.finding]) WHERE failures IS NOT NULL;
    END IF;
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING
        MESSAGE = 'another transaction is recording old keys',
        DETAIL = 'It did not end within 5 s.',
        HINT = 'Try again once its migration has committed.';
END
$$;
COMMENT ON FUNCTION distid_state.store_old_keys IS 'Private: records the highest old key, here and on Citus''s workers';

-- Any table's owner may migrate, so this goes no further than keys that cannot be taken for snowflakes.
CREATE OR REPLACE FUNCTION distid_state.raise_old_keys(tbl regclass, highest bigint) RETURNS void
STRICT SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class WHERE oid = tbl AND relpersistence <> 't' AND pg_has_role(session_user, relowner, 'MEMBER')
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s is no lasting table of yours', tbl),
            DETAIL = format('Role %I called a function that is only a part of a migration.', session_user),
            HINT = 'Log in as a member of the table''s owner, and call snowflake_migrate.';
    ELSIF highest > distid_state.highest_old_key() AND highest <= distid_state.old_keys_limit() THEN
        PERFORM distid_state.store_old_keys(highest, may_lower => false);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.raise_old_keys IS 'Internal: records an old key, if it lies in the first hour after the epoch';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_set_old_keys(highest bigint) RETURNS void
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present bigint;
BEGIN
    PERFORM distid_state.require_admin();
    present := distid_state.present_id();
    IF (highest = 0 OR highest BETWEEN 0 AND present - 1) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'highest old key is out of range',
            DETAIL = format('The value is %s, and new snowflakes start at %s.', coalesce(highest::text, 'NULL'), present),
            HINT = 'Give the highest key that a sequence made, or 0 if there is none.';
    END IF;
    PERFORM distid_state.store_old_keys(highest, may_lower => true);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_set_old_keys(bigint) IS 'Admin: declares that the IDs up to this one are no snowflakes';

-- UUIDs of RFC 9562.

CREATE OR REPLACE FUNCTION @extschema@.uuid_v1() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v1';
COMMENT ON FUNCTION @extschema@.uuid_v1() IS 'A version 1 UUID: time, clock sequence and node';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v3(namespace uuid, name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v3';
COMMENT ON FUNCTION @extschema@.uuid_v3(uuid, text) IS
'A version 3 UUID: MD5 of a namespace and a name in UTF-8';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v4() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v4';
COMMENT ON FUNCTION @extschema@.uuid_v4() IS 'A version 4 UUID: random';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v5(namespace uuid, name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v5';
COMMENT ON FUNCTION @extschema@.uuid_v5(uuid, text) IS
'A version 5 UUID: SHA-1 of a namespace and a name in UTF-8';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v6() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v6';
COMMENT ON FUNCTION @extschema@.uuid_v6() IS 'A version 6 UUID: as version 1, but sorting by time';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7() RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v7';
COMMENT ON FUNCTION @extschema@.uuid_v7() IS 'A version 7 UUID: Unix time, then random bits';

CREATE OR REPLACE FUNCTION @extschema@.uuid_namespace(name text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_namespace';
COMMENT ON FUNCTION @extschema@.uuid_namespace(text) IS 'The namespace dns, url, oid or x500';

CREATE OR REPLACE FUNCTION @extschema@.uuid_decode(uuid uuid)
RETURNS TABLE (version int, created_at timestamptz, clock_sequence int, node macaddr)
IMMUTABLE STRICT PARALLEL SAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_decode';
COMMENT ON FUNCTION @extschema@.uuid_decode(uuid) IS 'The fields of a UUID, NULL where its version has none';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7_at(moment timestamptz) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v7_at';
COMMENT ON FUNCTION @extschema@.uuid_v7_at(timestamptz) IS 'The lowest version 7 UUID at or after a moment';

-- A UUID's time, and a UUID for a given time.

CREATE OR REPLACE FUNCTION @extschema@.uuid_time(uuid uuid) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_time';
COMMENT ON FUNCTION @extschema@.uuid_time(uuid) IS 'The time of a UUID, or NULL where its version has none';

CREATE OR REPLACE FUNCTION @extschema@.uuid_v7(moment timestamptz) RETURNS uuid
VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v7_of';
COMMENT ON FUNCTION @extschema@.uuid_v7(timestamptz) IS 'A random version 7 UUID of a moment''s millisecond';

-- Creating, altering and dropping tags. A tag is a sequence of its name: START is start, INCREMENT
-- is stride, CACHE is step, MAXVALUE is max_id, and the comment is the description. The public
-- functions run with their owner's rights, and name no relation outside the two schemas of tags.

CREATE OR REPLACE FUNCTION distid_state.refuse_argument(name text, value text, rule text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('invalid %s for a tag', name),
        DETAIL = format('It is %s.', coalesce(value, 'NULL')),
        HINT = format('Give a value that is %s.', rule);
END
$$;
COMMENT ON FUNCTION distid_state.refuse_argument IS 'Private: raises the error for a bad setting of a tag';

CREATE OR REPLACE FUNCTION distid_state.tag_options(start bigint, step bigint, stride bigint, max_id bigint)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF start IS NULL OR start < 0 THEN
        PERFORM distid_state.refuse_argument('start', start::text, '0 or more');
    ELSIF step IS NULL OR step NOT BETWEEN 1 AND 1000000000 THEN
        PERFORM distid_state.refuse_argument('step', step::text, 'from 1 to 1000000000');
    ELSIF stride IS NULL OR stride < 1 THEN
        PERFORM distid_state.refuse_argument('stride', stride::text, '1 or more');
    ELSIF max_id < start THEN
        PERFORM distid_state.refuse_argument('max_id', max_id::text, format('at least start, %s', start));
    END IF;
    RETURN format('START %s CACHE %s INCREMENT %s MAXVALUE %s', start, step, stride, max_id);
END
$$;
COMMENT ON FUNCTION distid_state.tag_options IS
'Private: checks the settings of a tag, and spells them as sequence options';

-- Refills queue behind a waiting ALTER or DROP, so the wait is bounded.
CREATE OR REPLACE FUNCTION distid_state.lock_tag_for(tag text, command text) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_timeout pg_catalog.text := current_setting('lock_timeout');
    patience interval := least(
        nullif(own_timeout::interval, '0'),
        -- Until the library is loaded, the setting is as it was typed, and a bare number means milliseconds.
        greatest(regexp_replace(coalesce(nullif(current_setting('distid.max_wait', true), ''), '5s'), '^ *([0-9.]+) *$', E'\\1ms')::interval, '1ms'));
    locked pg_catalog.regclass;
BEGIN
    PERFORM distid_state.require_admin();
    IF tag IS NULL THEN
        PERFORM distid_state.refuse_argument('name', tag, '1 to 63 bytes long');
    END IF;
    PERFORM set_config('lock_timeout', (extract(epoch FROM patience) * 1000)::bigint::text, true);
    IF command = 'GRANT' THEN
        locked := distid_state.lock_tag_rights(tag);
    ELSE
        locked := distid_state.lock_tag(tag, command = 'DROP');
    END IF;
    PERFORM set_config('lock_timeout', own_timeout, true);
    RETURN locked;
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING
        MESSAGE = format('tag "%s" is in use by an open transaction', tag),
        DETAIL = format('It was not free within %s s.', trim_scale(extract(epoch FROM patience))),
        HINT = 'Try again once that transaction has ended, or raise distid.max_wait.';
END
$$;
COMMENT ON FUNCTION distid_state.lock_tag_for IS
'Private: locks a tag for ALTER, DROP or GRANT, waiting for at most distid.max_wait';

CREATE OR REPLACE FUNCTION @extschema@.segment_create(
    tag text,
    start bigint DEFAULT 1,
    step bigint DEFAULT 1000,
    stride bigint DEFAULT 1,
    max_id bigint DEFAULT NULL,
    global boolean DEFAULT FALSE,
    description text DEFAULT NULL,
    if_not_exists boolean DEFAULT FALSE
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options pg_catalog.text := distid_state.tag_options(start, step, stride, coalesce(max_id, 9223372036854775807));
    created pg_catalog.regclass;
BEGIN
    PERFORM distid_state.require_admin();
    IF tag IS NULL THEN
        PERFORM distid_state.refuse_argument('name', tag, '1 to 63 bytes long');
    ELSIF global IS NULL THEN
        PERFORM distid_state.refuse_argument('global', NULL, 'true or false');
    END IF;
    PERFORM distid_state.check_tag(tag);

    -- Every tag starts out local, so that the catalog's unique index settles a race between a
    -- local and a global one too.
    EXECUTE format('CREATE SEQUENCE distid_tags.%I MINVALUE -1 %s', tag, options);
    created := format('distid_tags.%I', tag);
    PERFORM distid_state.seal(created);
    PERFORM distid_state.hand_over_tag(created);
    EXECUTE format('COMMENT ON SEQUENCE %s IS %L', created, description);
    IF to_regclass(format('distid_global_tags.%I', tag)) IS NOT NULL THEN
        RAISE duplicate_table;
    ELSIF global THEN
        EXECUTE format('ALTER SEQUENCE %s SET SCHEMA distid_global_tags', created);
    END IF;
    -- DROP SEQUENCE leaves the record of an earlier tag.
    PERFORM distid_state.record_closing(created, false);
    PERFORM distid_state.renew_floor(tag, created);
EXCEPTION WHEN duplicate_table OR unique_violation THEN
    IF if_not_exists IS NOT TRUE THEN
        RAISE duplicate_object USING
            MESSAGE = format('tag "%s" already exists', tag),
            DETAIL = 'Its settings and numbers are unchanged.',
            HINT = 'Pass if_not_exists => true to keep it, or change it with segment_alter().';
    END IF;
    RAISE NOTICE 'tag "%" already exists, skipping', tag;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_create(text, bigint, bigint, bigint, bigint, boolean, text, boolean) IS
'Admin: creates a tag, whose numbers are start, start + stride, and so on';

CREATE OR REPLACE FUNCTION @extschema@.segment_alter(
    tag text,
    start bigint DEFAULT NULL,
    step bigint DEFAULT NULL,
    stride bigint DEFAULT NULL,
    max_id bigint DEFAULT NULL,
    description text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked pg_catalog.regclass := distid_state.lock_tag_for(tag, 'ALTER');
    old pg_catalog.record;
    options pg_catalog.text;
    mark bigint;
BEGIN
    IF num_nonnulls(start, step, stride, max_id) > 0 THEN
        -- Not from pg_sequence, where an older snapshot would bring back older settings.
        old := pg_sequence_parameters(locked);
        options := distid_state.tag_options(
            coalesce(start, old.start_value), coalesce(step, old.cache_size),
            coalesce(stride, old.increment), coalesce(max_id, old.maximum_value));
        -- A sequence that was never written holds its start, which is no mark.
        EXECUTE format('SELECT last_value FROM %s WHERE is_called OR last_value <> $1', locked)
        INTO mark USING old.start_value;
        IF mark IS NULL THEN
            options := options || ' RESTART';
        ELSIF max_id < mark THEN
            PERFORM distid_state.refuse_argument('max_id', max_id::text,
                format('at least %s, up to which the tag has reserved', mark));
        END IF;
        EXECUTE format('ALTER SEQUENCE %s %s', locked, options);
        PERFORM distid_state.renew_floor(tag, locked);
    END IF;
    IF description IS NOT NULL THEN
        EXECUTE format('COMMENT ON SEQUENCE %s IS %L', locked, description);
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_alter(text, bigint, bigint, bigint, bigint, text) IS
'Admin: changes the settings of a tag; its numbers resume above its mark';

CREATE OR REPLACE FUNCTION @extschema@.segment_drop(tag text, if_exists boolean DEFAULT FALSE) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked pg_catalog.regclass;
BEGIN
    locked := distid_state.lock_tag_for(tag, 'DROP');
    PERFORM distid_state.record_closing(locked, false);
    EXECUTE format('DROP SEQUENCE %s', locked);
EXCEPTION WHEN undefined_object THEN
    IF if_exists IS NOT TRUE THEN
        RAISE;
    END IF;
    RAISE NOTICE 'tag "%" does not exist, skipping', tag;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_drop(text, boolean) IS
'Admin: drops a tag, and with it the memory of its numbers';

-- Drawing from tags.

CREATE OR REPLACE FUNCTION @extschema@.segment_next(tag text) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'segment_next';
COMMENT ON FUNCTION @extschema@.segment_next(text) IS 'The next number of a tag';

CREATE OR REPLACE FUNCTION @extschema@.segment_advance(tag text, past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'segment_advance';
COMMENT ON FUNCTION @extschema@.segment_advance(text, bigint) IS
'Admin: makes the later numbers of a tag exceed a number';

CREATE OR REPLACE FUNCTION @extschema@.segment_reserve(tag text, count bigint)
RETURNS TABLE (first_id bigint, last_id bigint, stride bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'segment_reserve';
COMMENT ON FUNCTION @extschema@.segment_reserve(text, bigint) IS
'Admin: sets numbers of a tag aside, for another server or an application';

CREATE OR REPLACE FUNCTION distid_state.check_tag(tag text) RETURNS void
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'check_tag';
COMMENT ON FUNCTION distid_state.check_tag(text) IS 'Private: refuses text that cannot name a tag';

CREATE OR REPLACE FUNCTION distid_state.lock_tag(tag text, to_drop boolean) RETURNS regclass
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'lock_tag';
COMMENT ON FUNCTION distid_state.lock_tag(text, boolean) IS
'Private: locks the sequence of a tag for ALTER or for DROP';

-- The database in which CREATE EXTENSION ran. The library reads this function's text, to tell that
-- database from one that has it as a template. No dump carries it, and pg_upgrade keeps both it and the OID.
DO $$
DECLARE
    is_update boolean := 'distid_state.mark'::regclass::oid = ANY (current_setting('distid_script.granted_before')::oid[]);
    home oid;
BEGIN
    IF to_regprocedure('distid_state.home_database()') IS NULL THEN
        -- Earlier versions kept no record. An extension that is older than its database came from a
        -- template, though pg_upgrade can make it look so. Global tags that are in use go on.
        SELECT CASE WHEN is_update AND e.oid < d.oid
            AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = 'distid_global_tags'::regnamespace)
            THEN 0 ELSE d.oid END
        INTO home FROM pg_database d, pg_extension e WHERE d.datname = current_database() AND e.extname = 'distid';
        EXECUTE format('CREATE FUNCTION distid_state.home_database() RETURNS oid STABLE LANGUAGE sql AS %L',
            format('SELECT %s::oid', home));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.home_database() IS 'Internal: the database in which the extension was created';

-- The live columns of segment_status.

CREATE OR REPLACE FUNCTION distid_state.tag_status(tag oid)
RETURNS TABLE (
    next_id bigint, reserved_to bigint, current_step bigint, refills bigint, waits bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'tag_status';
COMMENT ON FUNCTION distid_state.tag_status(oid) IS 'Monitoring: the live columns of segment_status';

-- Who may draw from a tag: a role with SELECT in the ACL of its sequence. USAGE or UPDATE would allow a
-- direct nextval or setval, which races a refill.
--
-- A restore can leave the ACL out. So a closed tag also has a function of its name, which is never
-- called. A tag with no ACL is its owner's alone if it has that function, and else open to all. The
-- function's text names the roles that were let in on purpose, since a restore can also add to the ACL.

CREATE OR REPLACE FUNCTION distid_state.grantee(role name) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF role IS NULL THEN
        PERFORM distid_state.refuse_argument('role', NULL, 'the name of a role, or ''public''');
    ELSIF to_regrole(quote_ident(role)) IS NOT NULL THEN
        RETURN quote_ident(role);
    ELSIF lower(btrim(role)) = 'public' THEN
        RETURN 'PUBLIC';
    END IF;
    RAISE undefined_object USING
        MESSAGE = format('role "%s" does not exist', role),
        DETAIL = 'The name is compared exactly, with its letter case and spaces.',
        HINT = 'Give the name as pg_roles has it, without double quotes, or ''public'' for everyone.';
END
$$;
COMMENT ON FUNCTION distid_state.grantee IS 'Private: a role as GRANT spells it';

-- Tags belong to the database's owner, who can then dump and restore them. Where these functions
-- are no superuser's, tags stay with the functions' owner, who would otherwise lose them with the database.
CREATE OR REPLACE FUNCTION distid_state.tag_owner() RETURNS regrole
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN rolsuper THEN 'pg_database_owner'::regrole ELSE oid::regrole END
    FROM pg_roles WHERE rolname = current_user
$$;
COMMENT ON FUNCTION distid_state.tag_owner IS 'Private: the role that tags belong to';

-- A record is the text of a function that nothing calls. Like a tag, it is dumped and outlasts a change of edition.
-- The function is always made anew, since the database's owner can put any code under that name.
CREATE OR REPLACE FUNCTION distid_state.write_record(routine text, result text, body text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Citus would send a function to every node, and refuse to make one on a worker.
    propagation pg_catalog.text := current_setting('citus.enable_ddl_propagation', true);
BEGIN
    PERFORM set_config('citus.enable_ddl_propagation', 'off', true) WHERE propagation = 'on';
    IF to_regprocedure(routine) IS NOT NULL THEN
        EXECUTE format('DROP ROUTINE %s', routine);
    END IF;
    IF body IS NOT NULL THEN
        EXECUTE format('CREATE FUNCTION %s RETURNS %s LANGUAGE sql AS %L', routine, result, body);
        EXECUTE format('ALTER FUNCTION %s OWNER TO %s', routine, distid_state.tag_owner());
    END IF;
    PERFORM set_config('citus.enable_ddl_propagation', 'on', true) WHERE propagation = 'on';
END
$$;
COMMENT ON FUNCTION distid_state.write_record IS 'Private: replaces a record, or with a NULL body removes it';

CREATE OR REPLACE FUNCTION distid_state.record_closing(sequence regclass, is_closed boolean, granted name DEFAULT NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.write_record(routine, 'text[]', CASE WHEN is_closed THEN (
        SELECT format('SELECT ARRAY[%s]::text[] AS closed_to_all_but', string_agg(DISTINCT quote_literal(r.rolname), ', '))
        FROM pg_class c, aclexplode(nullif(c.relacl, '{}')) a JOIN pg_roles r ON r.oid = a.grantee
        WHERE c.oid = sequence AND a.privilege_type = 'SELECT' AND a.grantee <> c.relowner
            AND (earlier.prosrc IS NULL OR r.rolname = granted OR strpos(earlier.prosrc, quote_literal(r.rolname)) > 0)) END)
    FROM concat(sequence, '()') routine, LATERAL (SELECT (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure(routine))) earlier (prosrc)
$$;
COMMENT ON FUNCTION distid_state.record_closing IS 'Private: records whether a tag is closed, apart from its ACL';

CREATE OR REPLACE FUNCTION distid_state.is_recorded_closed(sequence regclass) RETURNS boolean
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_regprocedure(sequence::text || '()') IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.is_recorded_closed IS 'Internal: whether a tag is closed even if it has no ACL';

CREATE OR REPLACE FUNCTION distid_state.tag_roles(sequence regclass) RETURNS name []
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN relacl IS NULL AND NOT distid_state.is_recorded_closed(oid) THEN '{public}' ELSE ARRAY(
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END
        FROM aclexplode(nullif(relacl, '{}'))
        WHERE privilege_type = 'SELECT' AND grantee NOT IN (relowner, 'pg_database_owner'::regrole) ORDER BY 1) END
    FROM pg_class WHERE oid = sequence
$$;
COMMENT ON FUNCTION distid_state.tag_roles IS 'Internal: who may draw from a tag, apart from its owners';

CREATE OR REPLACE FUNCTION distid_state.unrecorded_tags() RETURNS SETOF regclass
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.oid::regclass FROM pg_class c
    WHERE c.relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) AND c.relkind = 'S'
        AND c.relacl IS NOT NULL
        AND NOT EXISTS (SELECT FROM aclexplode(nullif(c.relacl, '{}')) WHERE grantee = 0 AND privilege_type = 'SELECT')
        AND NOT EXISTS (SELECT FROM pg_proc WHERE (proname, pronamespace, pronargs) = (c.relname, c.relnamespace, 0))
$$;
COMMENT ON FUNCTION distid_state.unrecorded_tags IS 'Internal: the tags that only their ACL keeps closed';

-- pg_dump leaves out rights that equal the default, so a tag that is closed by a plain REVOKE must not have
-- those. The difference names no role but pg_database_owner, since a restore may lack any other.
CREATE OR REPLACE FUNCTION distid_state.spell_owners_rights(sequence regclass, owner regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF owner = 'pg_database_owner'::regrole THEN
        EXECUTE format('REVOKE USAGE ON SEQUENCE %s FROM pg_database_owner', sequence);
    ELSE
        EXECUTE format('GRANT ALL ON SEQUENCE %s TO %s', sequence, owner);
        EXECUTE format('GRANT SELECT ON SEQUENCE %s TO pg_database_owner', sequence);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.spell_owners_rights IS 'Private: gives a tag rights that every dump carries';

CREATE OR REPLACE FUNCTION distid_state.hand_over_tag(sequence regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := distid_state.tag_owner();
    old pg_catalog.record;
BEGIN
    SELECT relowner, relacl IS NULL AS has_no_acl INTO old FROM pg_class WHERE oid = sequence;
    IF old.relowner <> owner THEN
        EXECUTE format('ALTER SEQUENCE %s OWNER TO %s', sequence, owner);
    END IF;
    -- The second test also sees a tag that was closed after this transaction's snapshot.
    IF old.has_no_acl AND NOT distid_state.is_recorded_closed(sequence) THEN
        EXECUTE format('GRANT SELECT ON SEQUENCE %s TO PUBLIC', sequence);
    END IF;
    PERFORM distid_state.spell_owners_rights(sequence, owner);
END
$$;
COMMENT ON FUNCTION distid_state.hand_over_tag IS
'Private: gives a tag its proper owner, and spells out who may draw from it';

CREATE OR REPLACE FUNCTION distid_state.tag_named(tag text) RETURNS regclass
VOLATILE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        to_regclass('distid_global_tags.' || quote_ident(tag)), to_regclass('distid_tags.' || quote_ident(tag)))
$$;
COMMENT ON FUNCTION distid_state.tag_named IS 'Private: the relation that has a tag''s name, if any, not locked';

-- GRANT takes no lock, and fails beside another change to the same sequence. The lock for ALTER would
-- wait for transactions that have drawn, so a role could put off the loss of its own right.
CREATE OR REPLACE FUNCTION distid_state.lock_tag_rights(tag text) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence pg_catalog.regclass;
BEGIN
    PERFORM distid_state.check_tag(tag);
    sequence := distid_state.tag_named(tag);
    IF EXISTS (SELECT FROM pg_class WHERE (oid, relkind, relowner) = (sequence, 'S', distid_state.tag_owner())) THEN
        BEGIN
            -- The first keeps out other grants. The second takes a draw's lock, which keeps out DDL.
            PERFORM pg_advisory_xact_lock(hashtext('distid tag rights'), sequence::oid::int);
            PERFORM pg_sequence_last_value(sequence);
            IF sequence = distid_state.tag_named(tag) THEN
                RETURN sequence;
            END IF;
        EXCEPTION WHEN internal_error THEN
            NULL; -- It was dropped during the wait.
        END;
    END IF;
    -- This explains what is wrong with the name, or takes the lock for a change of owner.
    RETURN distid_state.lock_tag(tag, true);
END
$$;
COMMENT ON FUNCTION distid_state.lock_tag_rights IS 'Private: locks the sequence of a tag for GRANT or REVOKE';

CREATE OR REPLACE FUNCTION @extschema@.segment_grant(tag text, role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee pg_catalog.text := distid_state.grantee(role);
    sequence pg_catalog.regclass := distid_state.lock_tag_for(tag, 'GRANT');
BEGIN
    PERFORM distid_state.hand_over_tag(sequence);
    EXECUTE format('GRANT SELECT ON SEQUENCE %s TO %s', sequence, grantee);
    PERFORM distid_state.record_closing(sequence, NOT has_sequence_privilege('public', sequence, 'SELECT'), role);
END
$$;
COMMENT ON FUNCTION @extschema@.segment_grant(text, name) IS
'Admin: lets a role, or ''public'' for everyone, draw from a tag';

CREATE OR REPLACE FUNCTION @extschema@.segment_revoke(tag text, role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former pg_catalog.text := distid_state.grantee(role);
    sequence pg_catalog.regclass := distid_state.lock_tag_for(tag, 'GRANT');
    through pg_catalog.text;
BEGIN
    PERFORM distid_state.hand_over_tag(sequence);
    -- The owners of the tag and of the database keep the right, or pg_dump would fail.
    IF former NOT IN (distid_state.tag_owner()::text, 'pg_database_owner') THEN
        EXECUTE format('REVOKE SELECT ON SEQUENCE %s FROM %s CASCADE', sequence, former);
    END IF;
    PERFORM distid_state.record_closing(sequence, NOT has_sequence_privilege('public', sequence, 'SELECT'));
    IF former = 'PUBLIC' THEN
        RETURN;
    END IF;
    SELECT string_agg(DISTINCT CASE a.grantee WHEN 0 THEN 'public' ELSE a.grantee::regrole::text END, ', ')
    INTO through
    FROM pg_class c, aclexplode(c.relacl) a
    WHERE c.oid = sequence AND a.privilege_type = 'SELECT'
        AND (a.grantee = 0 OR pg_has_role(role, a.grantee, 'USAGE'));
    IF through IS NOT NULL THEN
        RAISE WARNING SQLSTATE '01006' USING
            MESSAGE = format('role "%s" can still draw from tag "%s"', role, tag),
            DETAIL = format('It has the right through: %s.', through),
            HINT = 'Revoke the right there too. Superusers and the database''s owner always keep it.';
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_revoke(text, name) IS
'Admin: takes the right to draw from a tag away from a role, or from ''public''';

-- The status view of tags, over each edition's distid_state.tag_status.

CREATE OR REPLACE VIEW @extschema@.segment_status AS
SELECT
    c.relname::text COLLATE "default" AS tag,
    n.nspname = 'distid_global_tags' AS global,
    s.seqstart AS start,
    s.seqcache AS step,
    s.seqincrement AS stride,
    nullif(s.seqmax, 9223372036854775807) AS max_id,
    obj_description(c.oid, 'pg_class') AS description,
    t.next_id,
    t.reserved_to,
    t.current_step,
    CASE
        WHEN t.next_id IS NULL AND t.current_step IS NOT NULL AND n.nspname = 'distid_tags' THEN 1
        ELSE greatest(coalesce(t.next_id - 1, t.reserved_to)::numeric + 1 - s.seqstart, 0)
            / (s.seqmax::numeric + 1 - s.seqstart)
    END::float8 AS share_used,
    t.refills,
    t.waits
FROM pg_class AS c
INNER JOIN pg_namespace AS n ON c.relnamespace = n.oid
INNER JOIN pg_sequence AS s ON c.oid = s.seqrelid
CROSS JOIN LATERAL distid_state.tag_status(c.oid) AS t
WHERE c.relkind = 'S' AND n.nspname IN ('distid_tags', 'distid_global_tags');
COMMENT ON VIEW @extschema@.segment_status IS 'Monitoring: each tag of this database; reading it draws nothing';

-- What a server calls on its coordinator. The two are upgraded at different times, so a function
-- here never changes its meaning: a new one takes the next version, and the old one stays.

CREATE OR REPLACE FUNCTION distid_state.microseconds(moment timestamptz) RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE
RETURN (extract(EPOCH FROM moment) * 1000000)::bigint;
COMMENT ON FUNCTION distid_state.microseconds IS 'A moment as Unix microseconds';

CREATE OR REPLACE FUNCTION distid_state.moment(microseconds bigint) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE
RETURN to_timestamp(microseconds / 1000000) + microseconds % 1000000 * interval '1 microsecond';
COMMENT ON FUNCTION distid_state.moment IS 'Unix microseconds as a moment';

-- The tables are made at first use, so that only a coordinator has any for a publication or a
-- test cleaner to meet.
CREATE OR REPLACE FUNCTION distid_state.open_registry() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('distid_state.leases') IS NULL THEN
        BEGIN
            CREATE TABLE distid_state.leases (
                worker_id int PRIMARY KEY,
                token uuid NOT NULL,
                holder text NOT NULL,
                layout text NOT NULL,
                pool text NOT NULL,
                span_start timestamptz NOT NULL,
                span_end timestamptz NOT NULL,
                last_seen timestamptz NOT NULL
            );
            COMMENT ON TABLE distid_state.leases IS 'The latest lease of each worker ID';
            CREATE TABLE distid_state.servers (
                token uuid PRIMARY KEY,
                holder text NOT NULL,
                last_turn bigint NOT NULL,
                previous_turn bigint NOT NULL,
                last_seen timestamptz NOT NULL
            );
            COMMENT ON TABLE distid_state.servers IS 'Each run of a server that announced itself in the last day';
            CREATE TABLE distid_state.claims (
                token uuid REFERENCES distid_state.servers ON DELETE CASCADE,
                worker_id int,
                first_turn bigint NOT NULL,
                refused_for uuid,
                in_use boolean NOT NULL,
                PRIMARY KEY (token, worker_id)
            );
            COMMENT ON TABLE distid_state.claims IS 'The fixed worker IDs of those servers';
            PERFORM distid_state.seal(('distid_state.' || name)::regclass)
            FROM unnest('{leases,servers,claims}'::text[]) name;
        EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN
            NULL; -- Another server's call has just made them.
        END;
    END IF;
    LOCK TABLE distid_state.leases IN EXCLUSIVE MODE;
END
$$;
COMMENT ON FUNCTION distid_state.open_registry IS 'Private: lets one call at a time at the tables of a coordinator';

CREATE OR REPLACE FUNCTION distid_coordinator.hello_v1(token uuid) RETURNS boolean
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'hello_v1';
COMMENT ON FUNCTION distid_coordinator.hello_v1(uuid) IS 'Private: whether the caller is this very server';

CREATE OR REPLACE FUNCTION distid_coordinator.take_v1(tag text, count bigint, above bigint, start bigint)
RETURNS TABLE (first_id bigint, last_id bigint, stride bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'take_v1';
COMMENT ON FUNCTION distid_coordinator.take_v1(text, bigint, bigint, bigint) IS
'Private: up to count numbers of a tag from start on, unless its counter is behind what the caller has seen';

CREATE OR REPLACE FUNCTION distid_coordinator.raise_v1(tag text, past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'raise_v1';
COMMENT ON FUNCTION distid_coordinator.raise_v1(text, bigint) IS
'Private: moves the counter of a tag past a number';

CREATE OR REPLACE FUNCTION distid_coordinator.lease_v1(
    token uuid, holder text, layout text, pool text, wanted_start bigint, present bigint, length bigint,
    held_worker_id bigint, held_end bigint
) RETURNS TABLE (worker_id int, span_start bigint, span_end bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_v1';
COMMENT ON FUNCTION distid_coordinator.lease_v1 IS
'Private: leases a worker ID until present + length, in Unix microseconds; NULLs if the held lease (-1 for none) is unknown';

CREATE OR REPLACE FUNCTION distid_coordinator.release_v1(token uuid, worker_id int, unused_from bigint) RETURNS void
STRICT LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- No span starts before the year 1.
    unused pg_catalog.timestamptz := distid_state.moment(greatest(unused_from, -62135596800000000));
BEGIN
    PERFORM distid_state.open_registry();
    UPDATE distid_state.leases l
    SET span_end = least(l.span_end, greatest(l.span_start, unused))
    WHERE l.token = release_v1.token AND l.worker_id = release_v1.worker_id;
END
$$;
COMMENT ON FUNCTION distid_coordinator.release_v1 IS 'Private: takes back the unused rest of a lease';

-- Calls are numbered, so no clock has a say. A server is refused once an earlier holder of its
-- worker ID has called twice since its own first call: one such call may have been on its way when
-- that holder died. A refused server is no holder, so the true one can restart beside it.
CREATE OR REPLACE FUNCTION distid_coordinator.announce_v1(token uuid, holder text, worker_ids int [])
RETURNS TABLE (refused_worker_id int, held_by text)
STRICT LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    caller pg_catalog.uuid := token;
    turn bigint;
BEGIN
    PERFORM distid_state.open_registry();
    SELECT coalesce(max(s.last_turn), 0) + 1 INTO turn FROM distid_state.servers s;
    INSERT INTO distid_state.servers AS s VALUES (caller, announce_v1.holder, turn, 0, now())
    ON CONFLICT (token) DO UPDATE
    SET holder = excluded.holder, previous_turn = s.last_turn, last_turn = turn, last_seen = now();
    DELETE FROM distid_state.servers s
    WHERE s.last_seen < now() - interval '1 day'
        AND NOT EXISTS (SELECT FROM distid_state.claims c WHERE c.refused_for = s.token);

    -- Out go the IDs that the caller has given up, and its refusals whose holder has. Other refusals
    -- stay, or the conflict of a server that fell idle would have to be found anew.
    UPDATE distid_state.claims c SET in_use = NOT c.in_use
    WHERE c.token = caller
        AND c.in_use <> (c.worker_id IN (SELECT id FROM unnest(worker_ids) id WHERE id IS NOT NULL));
    DELETE FROM distid_state.claims c
    WHERE c.token = caller AND c.refused_for IS NULL AND NOT c.in_use;
    DELETE FROM distid_state.claims c
    WHERE c.token = caller AND c.refused_for IS NOT NULL AND NOT EXISTS (
        SELECT FROM distid_state.claims h WHERE (h.token, h.worker_id) = (c.refused_for, c.worker_id));
    INSERT INTO distid_state.claims
    SELECT caller, id, turn, NULL, true FROM unnest(worker_ids) id WHERE id IS NOT NULL
    ON CONFLICT DO NOTHING;

    UPDATE distid_state.claims c SET refused_for = h.token
    FROM distid_state.claims h JOIN distid_state.servers s ON s.token = h.token
    WHERE c.token = caller AND c.refused_for IS NULL
        AND h.worker_id = c.worker_id AND h.refused_for IS NULL
        AND h.first_turn < c.first_turn AND s.previous_turn > c.first_turn;
    -- A lease is no claim, so this refusal is made again by each call while the lease lasts.
    UPDATE distid_state.claims c SET refused_for = l.token
    FROM distid_state.leases l
    WHERE c.token = caller AND c.refused_for IS NULL
        AND l.worker_id = c.worker_id AND l.token <> caller AND l.span_end > now();

    RETURN QUERY
    SELECT c.worker_id, coalesce(s.holder, l.holder)
    FROM distid_state.claims c
    LEFT JOIN distid_state.servers s ON s.token = c.refused_for
    LEFT JOIN distid_state.leases l ON l.worker_id = c.worker_id
    WHERE c.token = caller AND c.refused_for IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_coordinator.announce_v1 IS
'Private: notes the fixed worker IDs of a server, and returns those that another holds';

-- The status views of a coordinator and of the servers that use it.

CREATE OR REPLACE FUNCTION distid_state.coordinator_status()
RETURNS TABLE (
    kind text, reachable boolean, last_contact timestamptz, last_error text,
    leased_worker_id int, lease_from timestamptz, lease_until timestamptz
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'coordinator_status';
COMMENT ON FUNCTION distid_state.coordinator_status() IS 'Monitoring: the row of coordinator_status';

CREATE OR REPLACE VIEW @extschema@.coordinator_status AS SELECT * FROM distid_state.coordinator_status();
COMMENT ON VIEW @extschema@.coordinator_status IS 'Monitoring: how this server stands with its coordinator';

CREATE OR REPLACE FUNCTION distid_state.worker_leases() RETURNS TABLE (
    worker_id int, kind text, holder text, span_start timestamptz, span_end timestamptz,
    last_seen timestamptz, refused boolean
)
STABLE ROWS 100 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('distid_state.leases') IS NOT NULL THEN
        RETURN QUERY
        SELECT l.worker_id, 'lease', l.holder, l.span_start, l.span_end, l.last_seen, false
        FROM distid_state.leases l
        UNION ALL
        SELECT c.worker_id, 'fixed', s.holder, NULL, NULL, s.last_seen, c.refused_for IS NOT NULL
        FROM distid_state.claims c JOIN distid_state.servers s ON s.token = c.token
        WHERE c.in_use AND s.last_seen > now() - interval '1 minute';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.worker_leases() IS 'Monitoring: the rows of worker_leases';

CREATE OR REPLACE VIEW @extschema@.worker_leases AS SELECT * FROM distid_state.worker_leases();
COMMENT ON VIEW @extschema@.worker_leases IS
'Monitoring: on a coordinator: the latest lease of each worker ID, and the fixed IDs announced in the last minute';

-- The keys of public IDs. Unlike marks and tags they are secret, and only a table's rows are. The
-- table's name and columns end up in dumps, so they are a storage format.

CREATE OR REPLACE FUNCTION distid_state.check_prefix(prefix text, may_be_empty boolean) RETURNS void
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (left(prefix, 64) COLLATE "C" ~ '^[a-z]([a-z_]{0,61}[a-z])?$' OR may_be_empty AND prefix = '' COLLATE "C")
        IS NOT TRUE
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'invalid prefix',
            DETAIL = format('It is %s.', coalesce('"' || left(prefix, 96) || '"', 'NULL')),
            HINT = 'Give up to 63 letters from a to z, in lower case. Underscores may stand between them.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_prefix(text, boolean) IS 'Internal: refuses a prefix that no TypeID can have';

CREATE OR REPLACE FUNCTION distid_state.refuse_unknown_prefix(prefix text) RETURNS void
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('public ID prefix "%s" does not exist', left(prefix, 96)),
        DETAIL = 'This database has no key for it.',
        HINT = 'Give the prefix in lower case with no final underscore, or create it with public_id_create().';
END
$$;
COMMENT ON FUNCTION distid_state.refuse_unknown_prefix(text) IS 'Internal: raises the error for an unknown prefix';

-- The database's owner may insert, in order to restore, but can attach no trigger, rule or index.
-- A CHECK would quote the key when it fails, so a key's length is checked when it is read.
CREATE TABLE IF NOT EXISTS distid_state.public_id_keys (
    prefix text COLLATE "C" PRIMARY KEY,
    key bytea NOT NULL
);
COMMENT ON TABLE distid_state.public_id_keys IS 'Admin: the AES-128 key of each prefix of public IDs';
GRANT SELECT (prefix) ON distid_state.public_id_keys TO PUBLIC;

CREATE OR REPLACE FUNCTION distid_state.keep_public_id_keys() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM distid_state.public_id_keys) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot truncate the keys of public IDs',
            DETAIL = 'No public ID can be decoded without its key.',
            HINT = 'Have the tool skip the schema distid_state. To remove a key, call public_id_drop().';
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.keep_public_id_keys() IS
'Private: stops a tool that truncates every table from destroying keys';

CREATE OR REPLACE TRIGGER keep_keys BEFORE TRUNCATE ON distid_state.public_id_keys
EXECUTE FUNCTION distid_state.keep_public_id_keys();
COMMENT ON TRIGGER keep_keys ON distid_state.public_id_keys IS 'Refuses TRUNCATE while there are keys';

CREATE OR REPLACE FUNCTION @extschema@.public_id_create(
    prefix text, key bytea DEFAULT NULL, if_not_exists boolean DEFAULT FALSE
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    twin pg_catalog.text;
BEGIN
    PERFORM distid_state.check_prefix(prefix, false);
    IF length(key) <> 16 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'invalid key for public IDs',
            DETAIL = format('It has %s bytes, not 16.', length(key)),
            HINT = 'Write 32 hexadecimal digits as decode(''...'', ''hex''), or omit the key for a random one.';
    END IF;
    SELECT min(k.prefix) INTO twin FROM distid_state.public_id_keys k
    WHERE k.key = public_id_create.key AND k.prefix <> public_id_create.prefix COLLATE "C";
    IF twin IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'another prefix has this key',
            DETAIL = format('Each ID of "%s" would also be valid with "%s" in front.', twin, prefix),
            HINT = 'Give each prefix its own key, or omit the key for a random one.';
    END IF;
    -- gen_random_uuid() is the server's strong random source. It fixes 6 of its bits, so two are hashed.
    INSERT INTO distid_state.public_id_keys
    VALUES (prefix, coalesce(key,
        substr(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 1, 16)))
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN;
    ELSIF if_not_exists IS NOT TRUE THEN
        RAISE duplicate_object USING
            MESSAGE = format('public ID prefix "%s" already exists', prefix),
            DETAIL = 'Its key is unchanged. A new one would break all its published IDs.',
            HINT = 'Pass if_not_exists => true to keep it, or choose another prefix.';
    ELSIF EXISTS (
        SELECT FROM distid_state.public_id_keys k
        WHERE k.prefix = public_id_create.prefix COLLATE "C" AND k.key <> public_id_create.key
    ) THEN
        RAISE duplicate_object USING
            MESSAGE = format('public ID prefix "%s" already exists, with another key', prefix),
            DETAIL = 'Its key is unchanged. A new one would break all its published IDs.',
            HINT = 'Leave out the key to keep that one, or choose another prefix.';
    END IF;
    RAISE NOTICE 'public ID prefix "%" already exists, skipping', prefix;
END
$$;
COMMENT ON FUNCTION @extschema@.public_id_create(text, bytea, boolean) IS
'Admin: creates a prefix for public IDs, with the given key or a random one';

CREATE OR REPLACE FUNCTION @extschema@.public_id_drop(prefix text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF prefix IS NULL THEN
        PERFORM distid_state.check_prefix(prefix, false);
    END IF;
    DELETE FROM distid_state.public_id_keys k WHERE k.prefix = public_id_drop.prefix COLLATE "C";
    IF NOT FOUND THEN
        PERFORM distid_state.refuse_unknown_prefix(prefix);
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.public_id_drop(text) IS
'Admin: drops a prefix and its key, after which its public IDs cannot be decoded';

-- Public IDs, TypeIDs and ULIDs.

CREATE OR REPLACE FUNCTION @extschema@.public_id(prefix text, id bigint) RETURNS text
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'public_id';
COMMENT ON FUNCTION @extschema@.public_id(text, bigint) IS 'A bigint as a text that reveals nothing about it';

CREATE OR REPLACE FUNCTION @extschema@.public_id_decode(
    prefix text, public_id text, missing_ok boolean DEFAULT FALSE
) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'public_id_decode';
COMMENT ON FUNCTION @extschema@.public_id_decode(text, text, boolean) IS 'The bigint that a public ID stands for';

CREATE OR REPLACE FUNCTION @extschema@.uuid_to_typeid(prefix text, id uuid) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_to_typeid';
COMMENT ON FUNCTION @extschema@.uuid_to_typeid(text, uuid) IS 'A UUID as a TypeID';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_typeid(typeid text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_from_typeid';
COMMENT ON FUNCTION @extschema@.uuid_from_typeid(text) IS 'The UUID of a TypeID with any prefix';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_typeid(typeid text, prefix text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_from_typeid';
COMMENT ON FUNCTION @extschema@.uuid_from_typeid(text, text) IS 'The UUID of a TypeID that must have this prefix';

CREATE OR REPLACE FUNCTION @extschema@.uuid_to_ulid(id uuid) RETURNS text
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_to_ulid';
COMMENT ON FUNCTION @extschema@.uuid_to_ulid(uuid) IS 'A UUID as a ULID, in upper case';

CREATE OR REPLACE FUNCTION @extschema@.uuid_from_ulid(ulid text) RETURNS uuid
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_from_ulid';
COMMENT ON FUNCTION @extschema@.uuid_from_ulid(text) IS 'The UUID of a ULID in either case';

-- Dumps carry the keys. pg_dump puts this text after SELECT prefix, key FROM the table, where it
-- takes each key from a function instead of the column. So a role that may not read keys can dump a
-- database that has none, and gets an error, not a dump without them, from one that has some.

CREATE OR REPLACE FUNCTION distid_state.dumped_key(prefix text) RETURNS bytea
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT k.key FROM distid_state.public_id_keys k WHERE k.prefix = dumped_key.prefix);
END
$$;
COMMENT ON FUNCTION distid_state.dumped_key(text) IS 'Internal: the key of a prefix, for a caller who may read keys';

SELECT pg_extension_config_dump(
    'distid_state.public_id_keys',
    'AS stored (prefix, unread), distid_state.dumped_key(prefix) AS key'
);

-- What an ID of unknown origin may be. Its shape gives the kind, and its time rules readings out.

CREATE OR REPLACE FUNCTION distid_state.snowflake_readings(id bigint, latest timestamptz)
RETURNS TABLE (layout text, created_at timestamptz, worker_id bigint)
STABLE STRICT ROWS 5 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own pg_catalog.text;
    preset pg_catalog.text;
BEGIN
    BEGIN
        own := distid_state.layout_of_id(id);
        RETURN QUERY
        SELECT own, d.created_at, d.worker_id::bigint FROM @extschema@.snowflake_decode(id) d
        WHERE d.created_at <= latest;
    EXCEPTION WHEN invalid_parameter_value OR object_not_in_prerequisite_state THEN
        NULL;  -- The number does not fit the database's layout, or that layout is broken.
    END;
    -- Every preset, the widely used ones first.
    FOREACH preset IN ARRAY
        '{default,js53,twitter,discord,instagram,mastodon,sonyflake,sonyflake2,pgedge,leaf,baidu}'::text[]
    LOOP
        CONTINUE WHEN preset = own OR id >= @extschema@.snowflake_at(latest, preset);
        -- Any small number reads as the epoch. Mastodon's is 1970, but it began in 2016.
        RETURN QUERY
        SELECT preset, d.created_at, CASE WHEN l.worker_bits > 0 THEN d.worker_id::bigint END
        FROM @extschema@.snowflake_layout(preset) l, @extschema@.snowflake_decode(id, preset) d
        WHERE d.created_at >= CASE preset WHEN 'mastodon' THEN '2016-01-01 00:00+00' ELSE l.epoch + '24 hours' END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.snowflake_readings(bigint, timestamptz) IS
'Internal: the layouts under which a number has a plausible time, this database''s first';

CREATE OR REPLACE FUNCTION @extschema@.id_identify(id text)
RETURNS TABLE (kind text, layout text, created_at timestamptz, worker_id bigint)
STABLE STRICT ROWS 5 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest pg_catalog.timestamptz := statement_timestamp() + interval '24 hours';
    plausible pg_catalog.tstzrange := tstzrange('1990-01-01 00:00+00', greatest(latest, '1990-01-01 00:00+00'));
    -- Without the brackets and punctuation of the text that it was copied from.
    word pg_catalog.text COLLATE pg_catalog."C" := lower(distid_state.bare(btrim(distid_state.bare(id), '()[]{}<>,;.#=')) COLLATE "C");
    symbols pg_catalog.text COLLATE pg_catalog."C" := translate(regexp_replace(word, '^urn:uuid:', ''), ' -', '');
    number numeric;
    uuid pg_catalog.uuid;
BEGIN
    -- Digits, perhaps in groups, and perhaps with a spreadsheet's decimals or the suffix of a literal.
    IF word ~ E'^([0-9]{1,19}|[0-9]{1,3}([ ,._''\\u2019][0-9]{2,3})+)([.,]00?|[nl])?$' THEN
        number := regexp_replace(regexp_replace(word, '[.,]00?$', ''), '[^0-9]', '', 'g');
    ELSIF symbols ~ '^[0-7][0-9a-tv-z]{12}$' AND word !~ '^-' THEN
        number := @extschema@.snowflake_from_text(symbols);
    ELSIF symbols ~ '^[0-9a-f]{32}$' THEN
        uuid := symbols;
        RETURN QUERY
        SELECT 'uuid', NULL, d.created_at, NULL::bigint FROM @extschema@.uuid_decode(uuid) d
        WHERE d.created_at <@ plausible OR d.version IN (2, 3, 4, 5, 8);
        -- A ULID that was stored in a uuid column has random bits in place of a version.
        IF (@extschema@.uuid_time(uuid) <@ plausible) IS NOT TRUE THEN
            symbols := lower(@extschema@.uuid_to_ulid(uuid) COLLATE "C");
        END IF;
    ELSIF word ~ '^[a-z]([a-z_]{0,61}[a-z])?_[0-7][0-9a-hjkmnp-tv-z]{25}$' THEN
        RETURN QUERY
        SELECT 'typeid', NULL, moment, NULL::bigint
        FROM @extschema@.uuid_time(@extschema@.uuid_from_typeid(word)) moment WHERE moment <@ plausible;
    END IF;

    -- A smaller number is far more likely a serial key.
    IF number BETWEEN 2147483648 AND 9223372036854775807 THEN
        RETURN QUERY SELECT 'snowflake', * FROM distid_state.snowflake_readings(number::bigint, latest);
    ELSIF symbols ~ '^[0-7][0-9a-hjkmnp-tv-z]{25}$' THEN
        RETURN QUERY
        SELECT 'ulid', NULL, moment, NULL::bigint FROM @extschema@.ulid_time(symbols) moment WHERE moment <@ plausible;
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.id_identify(text) IS
'The readings of an ID of unknown origin whose time is plausible, this database''s layout first';

-- A ULID starts with 48 bits of Unix milliseconds. Unlike a UUID, it has no version that says so.

CREATE OR REPLACE FUNCTION @extschema@.ulid_time(ulid text) RETURNS timestamptz
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms bigint := ('x' || encode(uuid_send(@extschema@.uuid_from_ulid(ulid)), 'hex'))::bit(48)::bigint;
BEGIN
    -- An interval is multiplied in floating point, which is exact for whole days.
    RETURN timestamptz 'epoch' + ms / 86400000 * interval '24 hours' + ms % 86400000 * interval '1 ms';
END
$$;
COMMENT ON FUNCTION @extschema@.ulid_time(text) IS 'The time of a ULID';

-- Where Citus stops a counter.

CREATE OR REPLACE FUNCTION distid_state.citus_check_counter(counter regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF distid_state.citus_is_worker() THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot draw from counter %s on a Citus worker', counter),
            DETAIL = 'A counter of that name on another node would give the same numbers.',
            HINT = 'Draw on the Citus coordinator, as in INSERT ... VALUES.';
    ELSIF counter IN (SELECT rel FROM distid_state.citus_tables()) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('counter %s is a Citus table', counter),
            DETAIL = 'Citus cannot run the statement that draws from it.',
            HINT = format('Run SELECT undistribute_table(%L), and draw on the Citus coordinator.', counter);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.citus_check_counter IS
    'Internal: raises an error unless a counter is a plain table of the Citus coordinator';

-- Copying global tags to Citus's workers. Only settings and rights are copied: each node fetches its
-- numbers from the one counter. Citus's own copy of a sequence would start at the group ID times 2^48,
-- lose max_id, refuse ALTER, and be the same on a promoted clone as on its source.

CREATE OR REPLACE FUNCTION distid_state.global_tags() RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(relname, jsonb_build_object(
        'options', ARRAY[seqstart, seqcache, seqincrement, seqmax],
        'description', coalesce(obj_description(oid, 'pg_class'), ''),
        'roles', distid_state.tag_roles(oid)
    )), '{}')
    FROM pg_class JOIN pg_sequence ON seqrelid = oid WHERE relnamespace = 'distid_global_tags'::regnamespace
$$;
COMMENT ON FUNCTION distid_state.global_tags IS 'Admin: the settings and rights of each global tag, by its name';

CREATE OR REPLACE FUNCTION distid_state.match_global_tags(wanted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
    tag pg_catalog.text;
    own pg_catalog.jsonb;
    model pg_catalog.jsonb;
    options bigint[];
BEGIN
    FOR tag, own, model IN
        SELECT key, here.value, there.value
        FROM jsonb_each(distid_state.global_tags()) here FULL JOIN jsonb_each(wanted) there USING (key)
        WHERE here.value IS DISTINCT FROM there.value ORDER BY key
    LOOP
        options := ARRAY(SELECT jsonb_array_elements(model -> 'options')::bigint);
        IF model IS NULL THEN
            PERFORM @extschema@.segment_drop(tag);
            CONTINUE;
        ELSIF own IS NULL THEN
            -- This fails on a local tag of that name, which would repeat the other nodes' numbers.
            PERFORM @extschema@.segment_create(tag, options[1], options[2], options[3], options[4], global => true);
            own := '{"roles": ["public"]}';
        ELSIF own -> 'options' <> model -> 'options' THEN
            PERFORM @extschema@.segment_alter(tag, options[1], options[2], options[3], options[4]);
        END IF;
        IF coalesce(own ->> 'description', '') <> model ->> 'description' THEN
            PERFORM @extschema@.segment_alter(tag, description => model ->> 'description');
        END IF;
        PERFORM @extschema@.segment_grant(tag, role::name)
        FROM jsonb_array_elements_text(model -> 'roles') role WHERE NOT own -> 'roles' ? role;
        PERFORM @extschema@.segment_revoke(tag, role::name)
        FROM jsonb_array_elements_text(own -> 'roles') role WHERE NOT model -> 'roles' ? role;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.match_global_tags IS
    'Admin: creates, alters and drops global tags until global_tags() gives the argument';

CREATE OR REPLACE FUNCTION @extschema@.segment_distribute() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failures pg_catalog.text;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_node') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'segment_distribute() needs Citus',
            DETAIL = 'Citus is not installed in this database.',
            HINT = 'Without Citus, create each global tag on each server.';
    ELSIF distid_state.citus_is_worker() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'segment_distribute() must run on the Citus coordinator',
            DETAIL = 'This node is a worker, whose tags are copies.',
            HINT = 'Connect to the Citus coordinator, and call it there.';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'cannot execute segment_distribute() in a read-only transaction',
            DETAIL = 'It changes the tags of the workers.',
            HINT = 'Call it on the primary, in a transaction that may write.';
    END IF;
    -- An older list of tags would drop new ones, and open closed ones.
    PERFORM distid_state.require_read_committed('segment_distribute');
    PERFORM pg_advisory_xact_lock(hashtext('distid segment_distribute'), 0);
    SELECT string_agg(format('%s:%s says: %s', nodename, nodeport, result), E'\n' ORDER BY nodename, nodeport)
    INTO failures
    FROM run_command_on_workers(format('SELECT distid_state.match_global_tags(%L)', distid_state.global_tags()))
    WHERE NOT success;
    IF failures IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the global tags did not reach every Citus worker',
            DETAIL = failures,
            HINT = 'Correct that, and call segment_distribute() again. If a worker has a local tag of the same '
                'name, advance the global tag past its numbers, and drop it.';
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.segment_distribute() IS
    'Admin: makes the global tags of each Citus worker match those of the Citus coordinator';

-- Creating a counter: an ordinary table of the caller's, with a row for each scope and period.
--
-- Its settings are the default of the column `settings`, which is a storage format. There they
-- follow the table through a rename and any dump, and neither row security nor TRUNCATE hides them.
-- The table depends on nothing of distid's.

CREATE OR REPLACE FUNCTION distid_state.refuse_counter_argument(name text, value text, hint text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('invalid %s for a counter', name),
        DETAIL = format('It is %s.', CASE
            WHEN value IS NULL THEN 'NULL'
            WHEN octet_length(value) > 200 THEN format('%s bytes long', octet_length(value))
            ELSE format('"%s"', value)
        END),
        HINT = hint;
END
$$;
COMMENT ON FUNCTION distid_state.refuse_counter_argument(text, text, text) IS
'Internal: raises the error for a bad argument of a counter function';

CREATE OR REPLACE FUNCTION distid_state.counter_table_name(name text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts pg_catalog.text[];
BEGIN
    BEGIN
        parts := CASE WHEN octet_length(name) <= 300 THEN parse_ident(name) END;
    EXCEPTION WHEN invalid_parameter_value THEN
        parts := NULL;
    END;
    IF parts IS NULL OR cardinality(parts) > 2
        OR EXISTS (SELECT FROM unnest(parts) AS part WHERE octet_length(part) > 63)
    THEN
        PERFORM distid_state.refuse_counter_argument('name', name,
            'Give a table name of up to 63 bytes, as in SQL: invoice, billing.invoice or "Invoice no".');
    END IF;
    RETURN concat_ws('.', quote_ident(parts[1]), quote_ident(parts[2]));
END
$$;
COMMENT ON FUNCTION distid_state.counter_table_name(text) IS
'Internal: checks and quotes the name of a new counter';

-- AT TIME ZONE reads "CET" as a fixed offset that the session's timezone_abbreviations defines.
CREATE OR REPLACE FUNCTION distid_state.counter_time_zone(time_zone text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zone pg_catalog.text := distid_state.time_zone_named(time_zone);
BEGIN
    IF zone IN ('UTC', 'GMT') THEN
        RETURN 'UTC';
    ELSIF zone = 'localtime' OR upper(zone COLLATE "C") IN (SELECT a.abbrev FROM pg_timezone_abbrevs a) THEN
        PERFORM distid_state.refuse_counter_argument('time_zone', time_zone,
            'Give UTC or the name of a zone, such as Europe/Berlin. Abbreviations are ambiguous.');
    END IF;
    RETURN zone;
END
$$;
COMMENT ON FUNCTION distid_state.counter_time_zone(text) IS
'Internal: the full name of a new counter''s time zone';

CREATE OR REPLACE FUNCTION distid_state.check_counter_format(format text, reset text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    template pg_catalog.text COLLATE pg_catalog."C" := format;
    remedy pg_catalog.text := CASE
        WHEN octet_length(template) > 200 THEN
            'Give a format of up to 200 bytes.'
        WHEN regexp_replace(template, '[{](YYYY|YY|MM|DD|scope|0+)[}]', '', 'g') ~ '[{}]' THEN
            'Use braces only for {YYYY}, {YY}, {MM}, {DD}, {scope} and zeros such as {000000}, in that letter case.'
        WHEN regexp_count(template, '[{]0+[}]') <> 1 THEN
            'Mark the place of the number once, with zeros such as {000000}.'
        WHEN reset <> 'never' AND template !~ '[{](YYYY|YY)[}]' THEN
            'Add {YYYY} or {YY}, or the same texts would repeat each year.'
        WHEN reset IN ('month', 'day') AND template !~ '[{]MM[}]' THEN
            'Add {MM}, or the same texts would repeat each month.'
        WHEN reset = 'day' AND template !~ '[{]DD[}]' THEN
            'Add {DD}, or the same texts would repeat each day.'
    END;
BEGIN
    IF remedy IS NOT NULL THEN
        PERFORM distid_state.refuse_counter_argument('format', format, remedy);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_counter_format(text, text) IS
'Internal: refuses a format that is malformed, or that would repeat across periods';

-- A counter that never resets has one period. Its date is an ordinary one, which every driver can read.
CREATE OR REPLACE FUNCTION distid_state.counter_period(reset text, time_zone text, moment text) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE reset
        WHEN 'never' THEN quote_literal('1970-01-01')
        ELSE format('pg_catalog.date_trunc(%L, %s%s)', reset, moment, ' AT TIME ZONE ' || quote_literal(time_zone))
    END;
END
$$;
COMMENT ON FUNCTION distid_state.counter_period(text, text, text) IS
'Internal: SQL for the first day of the period of the expression `moment`, which is local if time_zone is NULL';

CREATE OR REPLACE FUNCTION distid_state.counter_definition(
    name text, format text, reset text, time_zone text, start bigint
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    table_name pg_catalog.text := distid_state.counter_table_name(name);
    zone pg_catalog.text := distid_state.counter_time_zone(time_zone);
    word pg_catalog.text COLLATE pg_catalog."C" := lower(distid_state.bare(reset) COLLATE "C");
    unit pg_catalog.text := CASE
        WHEN word IN ('never', 'none') THEN 'never'
        WHEN word ~ '^((1 ?|each |every |per )?years?|yearly|annual(ly)?)$' THEN 'year'
        WHEN word ~ '^((1 ?|each |every |per )?months?|monthly)$' THEN 'month'
        WHEN word ~ '^((1 ?|each |every |per )?days?|daily)$' THEN 'day'
    END;
BEGIN
    IF unit IS NULL THEN
        PERFORM distid_state.refuse_counter_argument('reset', reset, 'Give never, year, month or day.');
    ELSIF start IS NULL OR start < 0 THEN
        PERFORM distid_state.refuse_counter_argument('start', start::text, 'Give 0 or more.');
    END IF;
    PERFORM distid_state.check_counter_format(format, unit);
    -- Without the CHECK, a row entered by hand under any other day would be ignored, and its numbers
    -- would come again.
    RETURN format(
        $sql$CREATE TABLE %1$s (
            scope pg_catalog.text NOT NULL DEFAULT '',
            period pg_catalog.date NOT NULL DEFAULT %2$s,
            last bigint NOT NULL,
            settings pg_catalog.jsonb DEFAULT %4$L,
            PRIMARY KEY (scope, period),
            CONSTRAINT period_is_its_first_day CHECK (period OPERATOR(pg_catalog.=) %3$s)
        );
        COMMENT ON TABLE %1$s IS 'A distid counter: the last number of each scope and period';
        COMMENT ON COLUMN %1$s.settings IS 'Unused in rows. Its default holds the settings of the counter.'$sql$,
        table_name,
        distid_state.counter_period(unit, zone, 'pg_catalog.now()'),
        distid_state.counter_period(unit, NULL, 'period::timestamp'),
        jsonb_build_object('format', format, 'reset', unit, 'time_zone', zone, 'start', start));
END
$$;
COMMENT ON FUNCTION distid_state.counter_definition(text, text, text, text, bigint) IS
'Internal: checks the settings of a new counter, and returns the statements that create it';

-- Keeps the caller's search_path, which places the table and which event triggers may need.
CREATE OR REPLACE FUNCTION @extschema@.counter_create(
    name text,
    format text DEFAULT NULL,
    reset text DEFAULT 'never',
    time_zone text DEFAULT 'UTC',
    start bigint DEFAULT 1,
    if_not_exists boolean DEFAULT FALSE
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE distid_state.counter_definition(name, format, reset, time_zone, start);
EXCEPTION WHEN duplicate_table THEN
    IF if_not_exists IS NOT TRUE THEN
        RAISE;
    END IF;
    -- This refuses a table that is no counter.
    PERFORM distid_state.counter_settings(pg_catalog.to_regclass(distid_state.counter_table_name(name)));
    RAISE NOTICE 'counter "%" already exists, skipping', name;
END
$$;
COMMENT ON FUNCTION @extschema@.counter_create(text, text, text, text, bigint, boolean) IS
'Creates a counter: a table that gives numbers without gaps for each scope and period';

-- Drawing from a counter: one upsert, whose row lock orders the callers of a scope. The editions
-- differ only in how they run it.
--
-- The triggers and policies of the caller's table must see the caller's search_path. So what runs
-- the upsert sets none, and qualifies every function, operator and type instead.

CREATE OR REPLACE FUNCTION distid_state.counter_settings(counter regclass) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    literal pg_catalog.text;
BEGIN
    IF counter IS NULL THEN
        PERFORM distid_state.refuse_counter_argument('name', NULL, 'Name a table that counter_create() made.');
    END IF;
    SELECT pg_get_expr(d.adbin, 0) INTO literal
    FROM pg_attribute a JOIN pg_attrdef d ON d.adrelid = counter AND d.adnum = a.attnum
    WHERE a.attrelid = counter AND a.attname = 'settings';
    IF literal LIKE '''{"reset": %, "start": %, "format": %, "time_zone": %}''::jsonb' THEN
        RETURN replace(left(substr(literal, 2), -length('''::jsonb')), '''''', '''');
    END IF;
    RAISE wrong_object_type USING
        MESSAGE = format('%s is not a counter', counter),
        DETAIL = 'It has no column "settings" with the default that counter_create() gives it.',
        HINT = 'Name a table that counter_create() made.';
END
$$;
COMMENT ON FUNCTION distid_state.counter_settings(regclass) IS
'Internal: the settings that a counter was created with';

CREATE OR REPLACE FUNCTION distid_state.refuse_counter_draw(scope text, at timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF scope IS NULL OR octet_length(scope) > 2000 THEN
        PERFORM distid_state.refuse_counter_argument('scope', scope,
            'Give a text of up to 2000 bytes. The default scope is the empty text.');
    END IF;
    PERFORM distid_state.refuse_counter_argument('time', at::text,
        'Give a time from 0001-01-02 to 9999-12-30, UTC. If only {YY} tells the years apart, give one from 1970 to 2069.');
END
$$;
COMMENT ON FUNCTION distid_state.refuse_counter_draw(text, timestamptz) IS
'Internal: raises the error for a scope or time that no counter takes';

CREATE OR REPLACE FUNCTION distid_state.counter_text(format text, time_zone text) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT format('pg_catalog.concat(%s)', string_agg(CASE
            WHEN piece = '{scope}' THEN '$1'
            WHEN piece IN ('{YYYY}', '{YY}', '{MM}', '{DD}') THEN
                format('pg_catalog.to_char($2 AT TIME ZONE %L, %L)', time_zone, btrim(piece, '{}'))
            WHEN piece ~ '^[{]0+[}]$' THEN format(
                'pg_catalog.left(%L, OPERATOR(pg_catalog.-) pg_catalog.length(last::pg_catalog.text)), last',
                btrim(piece, '{}'))
            ELSE quote_literal(piece)
        END, ', ' ORDER BY place))
        FROM regexp_matches(format, '[{][^}]*[}]|[^{]+', 'g') WITH ORDINALITY AS m (pieces, place),
            unnest(pieces) AS piece);
END
$$;
COMMENT ON FUNCTION distid_state.counter_text(text, text) IS
'Internal: SQL for the column `last` in a format, for the scope $1 and the time $2';

-- The limits keep a scope within an index entry, and the year within four digits in every zone, or
-- within one century where the text would repeat in the next.
CREATE OR REPLACE FUNCTION distid_state.counter_upsert(counter regclass, as_text boolean) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings pg_catalog.jsonb := distid_state.counter_settings(counter);
    needs_year boolean := as_text AND settings ->> 'reset' <> 'never';
    limits pg_catalog.text[] := CASE WHEN needs_year AND strpos(settings ->> 'format', '{YYYY}') = 0
        THEN ARRAY['1970-01-01 00:00 ' || (settings ->> 'time_zone'), '2070-01-01 00:00 ' || (settings ->> 'time_zone')]
        ELSE ARRAY['0001-01-02 00:00+00', '9999-12-31 00:00+00'] END;
BEGIN
    IF needs_year AND settings ->> 'format' IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('counter %s has no format', counter),
            DETAIL = format('It starts again each %s, so the same texts would repeat.', settings ->> 'reset'),
            HINT = 'Call counter_next for the bare number, or use a counter whose format has the date.';
    END IF;
    IF to_regclass('pg_catalog.pg_dist_node') IS NOT NULL THEN
        PERFORM distid_state.citus_check_counter(counter);
    END IF;
    RETURN format(
        $sql$INSERT INTO %s AS counter (scope, period, last, settings)
        VALUES (
            CASE WHEN pg_catalog.octet_length($1) OPERATOR(pg_catalog.<=) 2000
                AND $2 OPERATOR(pg_catalog.>=) %L AND $2 OPERATOR(pg_catalog.<) %L
            THEN $1 ELSE distid_state.refuse_counter_draw($1, $2) END,
            %s, %s, NULL)
        ON CONFLICT (scope, period) DO UPDATE SET last = counter.last OPERATOR(pg_catalog.+) 1
        RETURNING %s$sql$,
        (pg_identify_object('pg_class'::regclass, counter, 0)).identity, limits[1], limits[2],
        distid_state.counter_period(settings ->> 'reset', settings ->> 'time_zone', '$2'),
        (settings -> 'start')::bigint,
        CASE WHEN as_text
            THEN distid_state.counter_text(coalesce(settings ->> 'format', '{0}'), settings ->> 'time_zone')
            ELSE 'last::bigint'
        END);
END
$$;
COMMENT ON FUNCTION distid_state.counter_upsert(regclass, boolean) IS
'Internal: the statement that draws from a counter, for the scope $1 and the time $2';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'counter_next';
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, timestamptz) IS
'The next number of a scope in the period of a time, with no gaps';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'counter_next_text';
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, timestamptz) IS
'The next number of a scope, in the format of the counter';

-- Drawing for a time that has no zone, which is read in the counter's. Without these overloads,
-- PostgreSQL would cast it to timestamptz in the session's.
--
-- A literal of no type goes to the overload that takes a string. An overload cannot give scope a default,
-- or a call with no time would fit several. So `counter_next(counter, at => ...)` has overloads of its own.
-- Their string is a domain, which loses to text: a second argument of any string type is still the scope.

CREATE OR REPLACE FUNCTION distid_state.counter_moment(counter regclass, at timestamp) RETURNS timestamptz
STABLE RETURN at AT TIME ZONE (distid_state.counter_settings(counter) ->> 'time_zone');
COMMENT ON FUNCTION distid_state.counter_moment(regclass, timestamp) IS
'Internal: the moment of a local time in a counter''s zone';

CREATE OR REPLACE FUNCTION distid_state.counter_moment(counter regclass, at text) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    written pg_catalog.text COLLATE pg_catalog."C" := distid_state.bare(at);
    fields int[] := regexp_match(written, '^([0-9]{1,2})[-/. ]([0-9]{1,2})[-/. ]');
BEGIN
    PERFORM set_config('timezone', distid_state.counter_settings(counter) ->> 'time_zone', true);
    BEGIN
        -- Only DateStyle says which of two such fields is the month.
        -- And PostgreSQL reads GMT+0100 as POSIX does, with the opposite sign and as 100 hours.
        IF written !~* '(gmt|utc|ut) ?[-+] ?[0-9]' AND (fields[1] <= 12 AND fields[2] <= 12 AND fields[1] <> fields[2]) IS NOT TRUE THEN
            RETURN written::timestamptz;
        END IF;
    EXCEPTION WHEN data_exception THEN
        NULL;
    END;
    PERFORM distid_state.refuse_counter_argument('time', at,
        'Write it in ISO 8601, where day and month cannot be confused: '
        '2026-01-31, 2026-01-31 08:00 or 2026-01-31 08:00+01.');
END
$$;
COMMENT ON FUNCTION distid_state.counter_moment(regclass, text) IS
'Internal: the moment that a text spells, in a counter''s zone unless it names another';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, scope text, at date) RETURNS bigint
RETURN @extschema@.counter_next(counter, scope, distid_state.counter_moment(counter, at::timestamp));
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, date) IS
'The next number of a scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, at date) RETURNS bigint
RETURN @extschema@.counter_next(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next(regclass, date) IS
'The next number of the default scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, scope text, at timestamp) RETURNS bigint
RETURN @extschema@.counter_next(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, timestamp) IS
'The next number of a scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, at timestamp) RETURNS bigint
RETURN @extschema@.counter_next(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next(regclass, timestamp) IS
'The next number of the default scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, scope text, at text) RETURNS bigint
RETURN @extschema@.counter_next(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, text) IS
'The next number of a scope, for a written time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, at information_schema.character_data)
RETURNS bigint
RETURN @extschema@.counter_next(counter, ''::text, at::text);
COMMENT ON FUNCTION @extschema@.counter_next(regclass, information_schema.character_data) IS
'The next number of the default scope, for a written time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, scope text, at date) RETURNS text
RETURN @extschema@.counter_next_text(counter, scope, distid_state.counter_moment(counter, at::timestamp));
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, date) IS
'The next number of a scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, at date) RETURNS text
RETURN @extschema@.counter_next_text(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, date) IS
'The next number of the default scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, scope text, at timestamp) RETURNS text
RETURN @extschema@.counter_next_text(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, timestamp) IS
'The next number of a scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, at timestamp) RETURNS text
RETURN @extschema@.counter_next_text(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, timestamp) IS
'The next number of the default scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, scope text, at text) RETURNS text
RETURN @extschema@.counter_next_text(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, text) IS
'The next number of a scope, for a written time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, at information_schema.character_data)
RETURNS text
RETURN @extschema@.counter_next_text(counter, ''::text, at::text);
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, information_schema.character_data) IS
'The next number of the default scope, for a written time in the counter''s zone';

-- What snowflake_partitions accepts.

CREATE OR REPLACE FUNCTION distid_state.partitions_key(tbl regclass) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := (SELECT relowner FROM pg_class WHERE oid = tbl);
    key pg_catalog.name := (
        SELECT attname FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        JOIN pg_opclass class ON class.oid = partclass[0]
        WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1
          AND opcdefault AND opcintype = 'bigint'::regtype);
BEGIN
    IF owner IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = 'the table to partition does not exist',
            DETAIL = format('No relation has OID %s.', tbl),
            HINT = 'Give the table by name.';
    ELSIF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must be owner of table %s', tbl),
            DETAIL = format('It belongs to %s.', owner),
            HINT = 'Call snowflake_partitions as that role.';
    ELSIF key IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not partitioned by range on a snowflake column', tbl),
            DETAIL = coalesce('It is partitioned by ' || pg_get_partkeydef(tbl) || '.',
                              'It is not a partitioned table.'),
            HINT = 'Create the table with PARTITION BY RANGE (id), where id is one bigint column.';
    END IF;
    RETURN key;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_key(regclass) IS
'Internal: the bigint column by which the caller''s table is partitioned, or an error';

CREATE OR REPLACE FUNCTION distid_state.partitions_spelled(length interval) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
    SELECT CASE WHEN length BETWEEN '0' AND '1 day' AND date_trunc('day', length) = '0'
        THEN format('%s seconds (%s)', trim_scale(extract(epoch FROM length)), length) ELSE length::text END
$$;
COMMENT ON FUNCTION distid_state.partitions_spelled(interval) IS
'Internal: an interval for a message, in seconds where a bare number may have given it';

CREATE OR REPLACE FUNCTION distid_state.partitions_check_arguments(
    tbl regclass, span interval, ahead int, retain interval
) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF num_nulls(tbl, span, ahead) > 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'tbl, span and ahead must not be null',
            DETAIL = format('They are %L, %L and %L.', tbl, span, ahead),
            HINT = 'Call it as in snowflake_partitions(''events'', ''1 month'').';
    ELSIF span NOT BETWEEN '1 hour' AND '100 years' OR NOT (
        date_trunc('month', span) = span AND extract(day FROM span) = 0
        OR date_trunc('month', span) = '0' AND date_trunc('day', justify_hours(span)) = span
        OR span = ANY ('{1h, 2h, 3h, 4h, 6h, 8h, 12h}') AND date_trunc('day', span) = '0'
    ) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'span does not divide the calendar',
            DETAIL = format('The span was read as %s.', distid_state.partitions_spelled(span)),
            HINT = 'Give whole years, months, weeks or days, up to 100 years, or 1, 2, 3, 4, 6, 8 or 12 hours.';
    ELSIF ahead NOT BETWEEN 0 AND 1000 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'ahead is out of range',
            DETAIL = format('It is %s.', ahead),
            HINT = 'Give the number of future partitions, from 0 to 1000.';
    ELSIF retain NOT BETWEEN '0' AND '1000 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'retain is out of range',
            DETAIL = format('It is %L.', retain),
            HINT = 'Give an age from 0 to 1000 years, such as ''90 days'', or NULL to detach nothing.';
    ELSIF retain <> '0' AND date_trunc('day', retain) = '0' AND (retain < span OR extract(second FROM retain) <> 0) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'retain seems to lack its unit',
            DETAIL = format('It was read as %s. A bare number means seconds, and "m" means minutes.',
                            distid_state.partitions_spelled(retain)),
            HINT = 'Give days or more, as in ''30 days'' or ''6 months'', or hours that make up a span. '
                   'With ''0'', no past period stays.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_check_arguments(regclass, interval, int, interval) IS
'Internal: raises an error unless snowflake_partitions can use these arguments';

-- What the planner puts in place of a comparison of snowflake_time(key): see src/planner.

CREATE OR REPLACE FUNCTION distid_state.snowflake_bound(moment timestamptz, strategy int) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_bound';
COMMENT ON FUNCTION distid_state.snowflake_bound(timestamptz, int) IS
'Internal: the ID at which a comparison with a moment changes its result, under the layout of this database';

CREATE OR REPLACE FUNCTION distid_state.snowflake_bound(moment timestamptz, strategy int, layout text)
RETURNS bigint
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_bound';
COMMENT ON FUNCTION distid_state.snowflake_bound(timestamptz, int, text) IS
'Internal: the ID at which a comparison with a moment changes its result, under a given layout';

CREATE OR REPLACE FUNCTION distid_state.snowflake_rising_time(id bigint) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_rising_time';
COMMENT ON FUNCTION distid_state.snowflake_rising_time(bigint) IS
'Internal: the time of a snowflake ID, but NULL where a bound on the ID does not decide a comparison';

CREATE OR REPLACE FUNCTION distid_state.moment_of(local date) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'moment_of_date';
COMMENT ON FUNCTION distid_state.moment_of(date) IS
'Internal: as a cast to timestamptz, but infinite where that overflows';

CREATE OR REPLACE FUNCTION distid_state.moment_of(local timestamp) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'moment_of_timestamp';
COMMENT ON FUNCTION distid_state.moment_of(timestamp) IS
'Internal: as a cast to timestamptz, but infinite where that overflows';

CREATE OR REPLACE FUNCTION distid_state.snowflake_time_support(internal) RETURNS internal
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_time_support';
COMMENT ON FUNCTION distid_state.snowflake_time_support(internal) IS
'Internal: loads the library while a query that calls snowflake_time is planned';

ALTER FUNCTION @extschema@.snowflake_time(bigint) SUPPORT distid_state.snowflake_time_support;
ALTER FUNCTION @extschema@.snowflake_time(bigint, text) SUPPORT distid_state.snowflake_time_support;

-- What a partition must take from its table, and PostgreSQL does not pass on.
--
-- A query that names a partition meets only the partition's own grants and row security. So the
-- partition loses each privilege that its table lacks, and gets row security with one policy,
-- which shows a row if the table does. Copies of the table's policies would go stale.

CREATE OR REPLACE FUNCTION distid_state.partitions_inheritance(tbl regclass, parts regclass[])
RETURNS TABLE (part regclass, statement text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH above AS MATERIALIZED (SELECT c.* FROM pg_partition_ancestors(tbl) JOIN pg_class c ON c.oid = relid),
    below AS MATERIALIZED (SELECT c.* FROM unnest(parts) part JOIN pg_class c ON c.oid = part),
    rights AS MATERIALIZED (
        SELECT grantee, privilege_type,
               bool_and(has_table_privilege(grantee, above.oid, privilege_type)) AS may_use,
               bool_and(has_table_privilege(grantee, above.oid, privilege_type || ' WITH GRANT OPTION')) AS may_grant
        FROM (SELECT DISTINCT grantee, privilege_type FROM below, aclexplode(relacl) WHERE grantee <> relowner) given, above
        GROUP BY 1, 2
    )
    SELECT below.oid::regclass, format('REVOKE %s%s ON %s FROM %s CASCADE',
               CASE WHEN may_use THEN 'GRANT OPTION FOR ' END, string_agg(privilege_type, ', '),
               below.oid::regclass, distid_state.role_name(grantee))
    FROM below CROSS JOIN aclexplode(relacl) JOIN rights USING (grantee, privilege_type)
    WHERE grantor = relowner AND (NOT may_use OR is_grantable AND NOT may_grant)
    GROUP BY below.oid, grantee, may_use
    UNION ALL
    SELECT oid, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', oid::regclass) FROM below
    WHERE NOT relrowsecurity AND (SELECT bool_or(relrowsecurity) FROM above)
    UNION ALL
    -- Without it, pg_dump --enable-row-security would dump the partition as empty. Citus takes no such policy.
    SELECT below.oid, format(
        'CREATE POLICY distid_as_table ON %1$s FOR SELECT USING (EXISTS (SELECT FROM %2$s distid_table WHERE distid_table.%3$I OPERATOR(pg_catalog.=) %1$s.%3$I '
        'AND distid_table.tableoid OPERATOR(pg_catalog.=) %1$s.tableoid AND distid_table.ctid OPERATOR(pg_catalog.=) %1$s.ctid))',
        below.oid::regclass, secured, attname)
    FROM below, (SELECT oid::regclass FROM above WHERE relrowsecurity ORDER BY distid_state.tree_level(oid) LIMIT 1) top (secured),
         pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    WHERE partrelid = tbl AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = below.oid)
      AND tbl NOT IN (SELECT rel FROM distid_state.citus_tables())
    UNION ALL
    SELECT oid, format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', oid::regclass) FROM below
    WHERE NOT relforcerowsecurity AND (SELECT bool_or(relrowsecurity AND relforcerowsecurity) FROM above)
    UNION ALL
    SELECT below.oid, format('ALTER TABLE %s REPLICA IDENTITY %s', below.oid::regclass, identity)
    FROM below, above, LATERAL (
        SELECT 'FULL' WHERE above.relreplident = 'f'
        UNION ALL
        SELECT 'NOTHING' WHERE above.relreplident = 'n'
        UNION ALL
        SELECT format('USING INDEX %I', (SELECT relname FROM pg_class WHERE oid = own.indexrelid))
        FROM pg_index own JOIN pg_inherits ON inhrelid = own.indexrelid
        JOIN pg_index parent ON parent.indexrelid = inhparent
        WHERE above.relreplident = 'i' AND own.indrelid = below.oid AND parent.indisreplident
    ) wanted (identity)
    WHERE above.oid = tbl AND below.relreplident = 'd'
$$;
COMMENT ON FUNCTION distid_state.partitions_inheritance(regclass, regclass[]) IS
'Internal: the statements that give partitions the limits on access and the replica identity of their table';

-- Which partitions a table lacks, and which have expired. Calendar arithmetic is in the session's
-- time zone, which snowflake_partitions sets.

CREATE OR REPLACE FUNCTION distid_state.partitions_periods(span interval, ahead int, moment timestamptz)
RETURNS TABLE (label text, starts timestamptz, ends timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH unit AS (
        SELECT (extract(year FROM span) * 12 + extract(month FROM span))::int AS months,
               moment::timestamp AS local
    ),
    -- Months count from January 2000, and days and hours from Monday, 1 January 2001.
    present AS (
        SELECT CASE WHEN months > 0
                    THEN date_trunc('month', local) - make_interval(months =>
                         ((extract(year FROM local) - 2000) * 12 + extract(month FROM local) - 1)::int % months)
                    ELSE date_bin(span, local, '2001-01-01') END AS start,
               CASE WHEN months > 0 AND months % 12 = 0 THEN 'YYYY'
                    WHEN months > 0 THEN 'YYYY_MM'
                    WHEN span >= '1 day' THEN 'YYYY_MM_DD'
                    ELSE 'YYYY_MM_DD_HH24' END AS pattern
        FROM unit
    ),
    -- Daylight saving skips some local times and repeats others, so two boundaries can be one
    -- moment, and the present one can lie ahead. Hence the spare steps on both sides.
    boundaries AS (
        SELECT (start + span * step)::timestamptz AS starts, to_char(max(start + span * step), pattern) AS label
        FROM present, generate_series(-3, ahead + 4) step
        GROUP BY 1, pattern
    )
    SELECT label, starts, ends
    FROM (SELECT label, starts, lead(starts) OVER (ORDER BY starts) AS ends FROM boundaries) periods
    WHERE ends > moment
    ORDER BY starts LIMIT ahead + 1
$$;
COMMENT ON FUNCTION distid_state.partitions_periods(interval, int, timestamptz) IS
'Internal: the calendar period that holds a moment, and those after it';

CREATE OR REPLACE FUNCTION distid_state.partitions_existing(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, ends timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT inhrelid::regclass,
           int8range(nullif(bounds[1], 'MINVALUE')::bigint, nullif(bounds[2], 'MAXVALUE')::bigint),
           CASE WHEN NOT inhdetachpending THEN
               substring((SELECT description FROM pg_description
                          WHERE (objoid, classoid, objsubid) = (inhrelid, 'pg_class'::regclass, 0))
                         FROM '^Kept by snowflake_partitions: IDs before ([0-9-]{10,11} [0-9:]{8}[+]00)$')
           END::timestamptz
    FROM pg_inherits JOIN pg_class ON oid = inhrelid,
         regexp_match(translate(pg_get_expr(relpartbound, 0), '''', ''),
                      'FROM [(](.*)[)] TO [(](.*)[)]') bounds
    WHERE inhparent = tbl AND bounds IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.partitions_existing(regclass) IS
'Internal: a table''s partitions but the default one, with the end of each that snowflake_partitions made';

CREATE OR REPLACE FUNCTION distid_state.partitions_missing(tbl regclass, span interval, ahead int, moment timestamptz)
RETURNS TABLE (label text, ids int8range, ends timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT label, gap, ends
    FROM distid_state.partitions_periods(span, ahead, moment),
         unnest(int8multirange(int8range(@extschema@.snowflake_at(starts), @extschema@.snowflake_at(ends)))
                - (SELECT coalesce(range_agg(ids), '{}') FROM distid_state.partitions_existing(tbl))) gap
    ORDER BY gap
$$;
COMMENT ON FUNCTION distid_state.partitions_missing(regclass, interval, int, timestamptz) IS
'Internal: the IDs of the present and coming periods that no partition covers';

-- After a change of layout or a revert, a partition's recorded end and the time of its last ID differ.
-- Both must have passed.
CREATE OR REPLACE FUNCTION distid_state.partitions_untidy(tbl regclass, cutoff timestamptz)
RETURNS TABLE (part regclass, repairs text[], has_expired boolean, may_hold_serial_keys boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH own AS (
        SELECT *, (ends <= cutoff AND upper(ids) <= (SELECT @extschema@.snowflake_at(cutoff))) IS TRUE AS has_expired
        FROM distid_state.partitions_existing(tbl) WHERE ends IS NOT NULL
    ),
    behind AS (
        SELECT part, array_agg(statement) AS repairs
        FROM distid_state.partitions_inheritance(tbl, ARRAY(SELECT part FROM own)) GROUP BY part
    )
    -- Old keys have no age, whether they are declared or not.
    SELECT part, coalesce(repairs, '{}'), has_expired, lower(ids) <= (SELECT greatest(distid_state.highest_old_key(), 2147483647))
    FROM own FULL JOIN behind USING (part)
    WHERE has_expired OR repairs IS NOT NULL
    ORDER BY ids
$$;
COMMENT ON FUNCTION distid_state.partitions_untidy(regclass, timestamptz) IS
'Internal: the partitions of snowflake_partitions that end before a cutoff, or lack something of their table''s';

-- Calendar partitions on a snowflake key. The procedure never commits, so it also runs inside a
-- migration tool's transaction, and in pg_cron's background workers.

-- Only with `tidy` does it touch existing partitions, which means waiting for the table's readers.
CREATE OR REPLACE FUNCTION distid_state.partitions_try(
    tbl regclass, span interval, ahead int, retain interval, tidy boolean, moment timestamptz, path text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff pg_catalog.timestamptz := CASE WHEN retain IS NOT NULL THEN least(moment - retain, moment) END;
    in_use pg_catalog.regclass;
    step pg_catalog.record;
    statement pg_catalog.text;
    deadline pg_catalog.timestamptz := 'infinity';
    is_cut_short boolean := false;
    done pg_catalog.text[] := '{}';
BEGIN
    IF NOT EXISTS (SELECT FROM distid_state.partitions_missing(tbl, span, ahead, moment))
        AND NOT (tidy AND EXISTS (SELECT FROM distid_state.partitions_untidy(tbl, cutoff))) THEN
        RETURN;
    END IF;
    -- Shuts out other calls and other DDL, but no reader or writer.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    IF tidy AND cutoff IS NOT NULL AND (distid_state.partitions_source(tbl)).is_snowflake IS NOT TRUE THEN
        in_use := distid_state.partitions_last_in_use(tbl);
    END IF;
    -- Queries lock the table before its partitions. The other order would deadlock with them.
    IF tidy AND EXISTS (
        SELECT FROM distid_state.partitions_untidy(tbl, cutoff)
        WHERE repairs <> '{}' OR has_expired AND NOT may_hold_serial_keys AND part IS DISTINCT FROM in_use
    ) THEN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
        deadline := clock_timestamp() + interval '3 s';
    END IF;

    BEGIN
        FOR step IN SELECT * FROM distid_state.partitions_missing(tbl, span, ahead, moment) LOOP
            is_cut_short := done <> '{}' AND NOT distid_state.partitions_may_go_on(deadline);
            EXIT WHEN is_cut_short;
            done := done || ('created partition '
                             || distid_state.partitions_create(tbl, step.label, step.ids, step.ends, path));
        END LOOP;
    EXCEPTION WHEN check_violation THEN
        IF distid_state.partitions_default(tbl) = 0 THEN
            RAISE;
        END IF;
        PERFORM distid_state.partitions_refuse_strays(tbl, span, ahead, moment);
    END;

    FOR step IN SELECT * FROM distid_state.partitions_untidy(tbl, cutoff) WHERE tidy LOOP
        is_cut_short := is_cut_short OR done <> '{}' AND NOT distid_state.partitions_may_go_on(deadline);
        EXIT WHEN is_cut_short;
        FOREACH statement IN ARRAY step.repairs LOOP
            PERFORM distid_state.execute_under(statement, path);
            done := done || format('ran %s, to match %s', statement, tbl);
        END LOOP;
        CONTINUE WHEN NOT step.has_expired;
        IF step.may_hold_serial_keys THEN
            done := done || format('partition %s stays attached, because it may hold keys from a sequence', step.part);
        ELSIF step.part = in_use THEN
            RAISE WARNING object_in_use USING
                MESSAGE = format('partition %s stays attached, because it may still take new keys', step.part),
                DETAIL = 'No later partition has a row, and the key has no default that makes snowflakes.',
                HINT = 'It is detached once a later partition has a row. Or detach it by hand.';
        ELSIF distid_state.partitions_detach(tbl, step.part, path) THEN
            done := done || ('detached partition ' || step.part);
        END IF;
    END LOOP;

    -- Only now is it sure that the try will not be undone.
    FOREACH statement IN ARRAY done LOOP
        RAISE NOTICE '%', statement;
    END LOOP;
    IF is_cut_short THEN
        RAISE WARNING program_limit_exceeded USING
            MESSAGE = format('some partitions of %s are left to the next call', tbl),
            DETAIL = 'Changing more in one transaction would hold up its users, or fill the server''s lock table.',
            HINT = 'Commit, and call again.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_try(regclass, interval, int, interval, boolean, timestamptz, text) IS
'Internal: one try of snowflake_partitions';

CREATE OR REPLACE FUNCTION distid_state.partitions_keep(
    tbl regclass, span interval, ahead int, retain interval, time_zone text, path text, move boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' SET timezone = 'UTC' AS $$
DECLARE
    tries CONSTANT int := 30;
    -- Detaching waits for every reader. A long one, such as a dump, must not hold up new partitions.
    tries_to_tidy CONSTANT int := 10;
BEGIN
    PERFORM distid_state.partitions_check_arguments(tbl, span, ahead, retain);
    PERFORM distid_state.partitions_key(tbl);
    PERFORM set_config('timezone', distid_state.time_zone_named(time_zone), true);
    PERFORM distid_state.partitions_check_source(tbl, retain);

    FOR try IN 1..tries LOOP
        BEGIN
            IF move THEN
                PERFORM distid_state.partitions_try_move(tbl, span, ahead, path);
                RETURN;
            END IF;
            -- ATTACH and DETACH evaluate the owner's checks and index expressions.
            PERFORM distid_state.as_owner_of(tbl, format(
                'SELECT distid_state.partitions_try(%L, %L, %s, %L, %L, pg_catalog.clock_timestamp(), %L)',
                tbl::oid, span, ahead, retain, try <= tries_to_tidy, path), 'pg_catalog, pg_temp');
            IF try > tries_to_tidy AND EXISTS (SELECT FROM distid_state.partitions_untidy(tbl, now() - retain)) THEN
                RAISE WARNING lock_not_available USING
                    MESSAGE = format('no partition of %s was detached or altered', tbl),
                    DETAIL = 'Other sessions kept the table in use. Any missing partitions were created.',
                    HINT = 'The next call does the rest.';
            END IF;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            -- The try's locks are released by now, so whoever queued behind them goes on.
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = format('could not lock %s to add partitions', tbl),
        DETAIL = format('In each of %s tries, another session held the table, its default partition, or a table '
                        'that shares a foreign key with it. Nothing was changed.', tries),
        HINT = 'Look for a long transaction in pg_stat_activity, and call again when it has ended.';
END
$$;
COMMENT ON FUNCTION distid_state.partitions_keep(regclass, interval, int, interval, text, text, boolean) IS
'Internal: checks the arguments of snowflake_partitions, and tries until it has its locks';

CREATE OR REPLACE PROCEDURE @extschema@.snowflake_partitions(
    tbl regclass, span interval, ahead int DEFAULT 3, retain interval DEFAULT NULL, time_zone text DEFAULT 'UTC'
)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.partitions_keep(
        tbl, span, ahead, retain, time_zone, pg_catalog.current_setting('search_path'), move => false);
END
$$;
COMMENT ON PROCEDURE @extschema@.snowflake_partitions(regclass, interval, int, interval, text) IS
'Makes the present and coming calendar partitions of a table with a snowflake key, and detaches old ones';

-- Where the values of a partition key come from. A partition's bounds tell the age of its rows only
-- while those values are snowflakes.

-- A column with no default takes its values from the columns that it references.
CREATE OR REPLACE FUNCTION distid_state.partitions_source(tbl regclass, OUT col text, OUT is_snowflake boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE sources (rel, att) AS (
        SELECT partrelid, partattrs[0] FROM pg_partitioned_table WHERE partrelid = tbl
        UNION
        SELECT confrelid, confkey[array_position(conkey, att)]
        FROM sources JOIN pg_attribute ON (attrelid, attnum) = (rel, att) AND NOT atthasdef
        JOIN pg_constraint ON conrelid = rel AND contype = 'f' AND conparentid = 0 AND att = ANY (conkey)
    )
    SELECT format('%s.%I', rel::regclass, attname), attidentity = '' AND called LIKE 'snowflake%'
    FROM sources JOIN pg_attribute ON (attrelid, attnum) = (rel, att)
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (rel, att),
        substring(pg_get_expr(adbin, 0) FROM '^(?:(?:[a-z0-9_]+|(?:"[^"]*")+)[.])?([a-z_]+)[(]') called
    WHERE attidentity <> ''
       OR called IN ('nextval', 'segment_next', 'counter_next', 'snowflake_next', 'snowflake_nextval')
    ORDER BY 2, 1 LIMIT 1
$$;
COMMENT ON FUNCTION distid_state.partitions_source(regclass) IS
'Internal: the column that makes a table''s keys, and whether it makes snowflakes; NULL if the catalogs do not say';

CREATE OR REPLACE FUNCTION distid_state.partitions_check_source(tbl regclass, retain interval) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source pg_catalog.record;
    problem pg_catalog.text := format('the key of %s is not a snowflake', tbl);
    cause pg_catalog.text;
BEGIN
    SELECT * INTO source FROM distid_state.partitions_source(tbl);
    cause := format('%s counts up, so a new row does not go to the partition for its time.', source.col);
    IF NOT source.is_snowflake AND retain IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = problem,
            DETAIL = cause || ' Detaching by age would take new rows away. Nothing was changed.',
            HINT = 'Stop this job, or switch the column to snowflakes with snowflake_migrate.';
    ELSIF NOT source.is_snowflake THEN
        -- A migration needs its partitions beforehand.
        RAISE WARNING object_not_in_prerequisite_state USING
            MESSAGE = problem, DETAIL = cause, HINT = 'Switch the column to snowflakes with snowflake_migrate.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_check_source(regclass, interval) IS
'Internal: refuses to detach by age where the key counts up';

-- Where a trigger, an application or another server makes the keys, only rows in a later partition
-- show that they have moved on.
CREATE OR REPLACE FUNCTION distid_state.partitions_last_in_use(tbl regclass) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    part pg_catalog.regclass;
    has_rows boolean;
BEGIN
    FOR part IN
        SELECT existing.part FROM distid_state.partitions_existing(tbl) existing
        WHERE lower(ids) <= @extschema@.snowflake_at(clock_timestamp()) ORDER BY ids DESC
    LOOP
        BEGIN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s)', part) INTO has_rows;
            RAISE SQLSTATE 'DI000';  -- Frees the lock.
        EXCEPTION WHEN SQLSTATE 'DI000' THEN
            NULL;
        WHEN insufficient_privilege THEN
            has_rows := pg_relation_size(part) > 0;
        END;
        IF has_rows THEN
            RETURN part;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_last_in_use(regclass) IS
'Internal: the latest partition that has rows, of those that have begun';

-- The changes that snowflake_partitions makes, as the table's owner and under its lock.
-- They run under `path`, the caller's search_path, on which checks and event triggers may rely.

-- Each change holds some locks until the commit, in a table that all sessions share. That has room
-- for more than this, since background processes count too.
CREATE OR REPLACE FUNCTION distid_state.partitions_may_go_on(deadline timestamptz) RETURNS boolean
RETURN clock_timestamp() < deadline AND (SELECT count(*) FROM pg_locks WHERE NOT fastpath AND mode <> 'SIReadLock')
    < current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::bigint;
COMMENT ON FUNCTION distid_state.partitions_may_go_on(timestamptz) IS
'Internal: whether there is time, and room in the lock table, for changing one more partition';

-- The comment is how a later call knows the partition as its own, also after a restore.
CREATE OR REPLACE FUNCTION distid_state.partitions_date(part text, ends timestamptz, path text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.execute_under(format('COMMENT ON TABLE %s IS %L', part,
        'Kept by snowflake_partitions: IDs before ' || to_char(ends AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS+00')), path)
$$;
COMMENT ON FUNCTION distid_state.partitions_date IS 'Internal: records the moment before which all rows of a partition were made';

-- CREATE TABLE ... PARTITION OF would wait for every reader of the table. ATTACH waits for none.
CREATE OR REPLACE FUNCTION distid_state.partitions_create(
    tbl regclass, label text, ids int8range, ends timestamptz, path text
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part pg_catalog.text := distid_state.free_name(tbl, '', '_' || label, '_v', 2);
    parent pg_catalog.record;
    statement pg_catalog.text;
BEGIN
    SELECT quote_ident(amname) AS method, quote_ident(spcname) AS tablespace
    INTO parent
    FROM pg_class class
    LEFT JOIN pg_am am ON am.oid = relam
    LEFT JOIN pg_tablespace space ON space.oid = reltablespace
    WHERE class.oid = tbl;
    -- One command at a time, since Citus sends a command's whole text to its workers.
    PERFORM distid_state.execute_under(format(
        'CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
        'INCLUDING STORAGE INCLUDING COMPRESSION) %s %s',
        part, tbl, 'USING ' || parent.method, 'TABLESPACE ' || parent.tablespace), path);
    PERFORM distid_state.partitions_date(part, ends, path);
    PERFORM distid_state.execute_under(format(
        'ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s)', tbl, part, lower(ids), upper(ids)), path);
    FOR statement IN SELECT i.statement FROM distid_state.partitions_inheritance(tbl, ARRAY[part::regclass]) i LOOP
        PERFORM distid_state.execute_under(statement, path);
    END LOOP;
    RETURN part;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_create(regclass, text, int8range, timestamptz, text) IS
'Internal: adds one partition, and returns its name';

CREATE OR REPLACE FUNCTION distid_state.partitions_detach(tbl regclass, part regclass, path text) RETURNS boolean
-- DETACH looks for referring rows with the caller's rights, and would miss those that a policy hides.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    reason pg_catalog.text;
BEGIN
    -- Its owner would otherwise archive it as empty.
    PERFORM distid_state.execute_under(format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', part), path)
    FROM pg_class WHERE oid = part AND relforcerowsecurity;
    -- With no policy left, any other role would archive it as empty too. So those get an error.
    PERFORM distid_state.execute_under(statement, path) FROM unnest(ARRAY(
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', part, distid_state.role_name(grantee))
        FROM pg_class, aclexplode(relacl) WHERE oid = part AND relrowsecurity AND grantee <> relowner)) statement;
    PERFORM distid_state.execute_under(format('DROP POLICY distid_as_table ON %s', part), path)
    FROM pg_policy WHERE (polrelid, polname) = (part, 'distid_as_table');
    PERFORM distid_state.execute_under(format('ALTER TABLE %s DETACH PARTITION %s', tbl, part), path);
    -- With another comment, it stays if somebody attaches it again.
    PERFORM distid_state.execute_under(format(
        'COMMENT ON TABLE %s IS %L', part, format('Detached from %s by snowflake_partitions', tbl)), path);
    RETURN true;
EXCEPTION WHEN foreign_key_violation THEN
    GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
    RAISE WARNING foreign_key_violation USING
        MESSAGE = format('partition %s stays attached, because other rows refer to it', part),
        DETAIL = reason,
        HINT = 'Delete those rows. The next call then detaches it.';
    RETURN false;
WHEN insufficient_privilege THEN
    RAISE WARNING insufficient_privilege USING
        MESSAGE = format('partition %s stays attached, because role %I lacks a right', part, current_user),
        DETAIL = format('PostgreSQL says: %s.', SQLERRM),
        HINT = 'The table''s owner must see every row that may refer to the partition. Or detach it by hand.';
    RETURN false;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_detach(regclass, regclass, text) IS
'Internal: detaches one partition, unless a foreign key needs its rows';

-- Rows in the default partition that belong in new partitions. Moving one is a DELETE and an INSERT,
-- which no foreign key, trigger or policy may take for the application's.
-- One statement moves them all, since several can be pasted outside a transaction and fail halfway.

CREATE OR REPLACE FUNCTION distid_state.partitions_default(tbl regclass) RETURNS regclass
STABLE RETURN (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl);
COMMENT ON FUNCTION distid_state.partitions_default(regclass) IS 'Internal: a table''s default partition, or 0';

CREATE OR REPLACE FUNCTION distid_state.partitions_references(tbl regclass)
RETURNS TABLE (oid oid, rel regclass, name name, is_to_default boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid, conrelid::regclass, conname, is_to_default
    FROM (SELECT relid, false FROM pg_partition_ancestors(tbl)
          UNION ALL
          SELECT relid, true FROM pg_partition_tree(distid_state.partitions_default(tbl))) target (relid, is_to_default)
    JOIN pg_constraint ON confrelid = relid AND conparentid = 0
$$;
COMMENT ON FUNCTION distid_state.partitions_references(regclass) IS
'Internal: the foreign keys that can refer to rows of a table''s default partition';

CREATE OR REPLACE FUNCTION distid_state.partitions_refuse_strays(
    tbl regclass, span interval, ahead int, moment timestamptz
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
DECLARE
    part pg_catalog.regclass := distid_state.partitions_default(tbl);
    strays pg_catalog.record;
    keys pg_catalog.record;
BEGIN
    EXECUTE format('SELECT count(*), min(%1$I)::bigint, max(%1$I)::bigint FROM %2$s WHERE %1$I::bigint <@ $1',
                   distid_state.partitions_key(tbl), part)
    INTO strays USING (SELECT range_agg(ids) FROM distid_state.partitions_missing(tbl, span, ahead, moment));
    SELECT string_agg(label, ', ' ORDER BY label) AS every,
           string_agg(label, ', ' ORDER BY label) FILTER (WHERE is_to_default) AS to_default
    INTO keys FROM distid_state.partitions_references(tbl), format('%I on %s', name, rel) label;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('default partition %s holds rows that belong in new partitions', part),
        DETAIL = CASE WHEN strays.count > 0 THEN format(
            'Their number is %s, and their IDs run from %s (%s) to %s (%s). ', strays.count,
            strays.min, @extschema@.snowflake_time(strays.min), strays.max, @extschema@.snowflake_time(strays.max))
            ELSE '' END || 'Nothing was changed.',
        HINT = CASE WHEN keys.to_default IS NOT NULL THEN format(
            'Foreign key %s refers to the partition itself, so they cannot leave it. '
            'Make it refer to %s, and call again.', keys.to_default, tbl)
        ELSE format(
            E'This statement moves them. It locks the table meanwhile, and fires no trigger.%s\n'
            'SELECT distid_state.partitions_move(%L, %L, %s, %L);',
            ' It drops foreign key ' || keys.every || ', then adds and checks it again, so you must own both sides.',
            tbl, span, ahead, current_setting('timezone')) END;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_refuse_strays(regclass, interval, int, timestamptz) IS
'Internal: raises the error that explains the rows of a default partition';

CREATE OR REPLACE FUNCTION distid_state.partitions_pause(written regclass[], read regclass[], path text)
RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step pg_catalog.record;
    resume pg_catalog.text[] := '{}';
BEGIN
    FOR step IN
        SELECT oid::regclass AS rel, 'NO FORCE ROW LEVEL SECURITY' AS off, 'FORCE ROW LEVEL SECURITY' AS back
        FROM pg_class WHERE oid = ANY (written || read) AND relforcerowsecurity
        UNION ALL
        SELECT tgrelid, format('DISABLE TRIGGER %I', tgname),
               format('ENABLE %s TRIGGER %I', CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, tgname)
        FROM pg_trigger WHERE tgrelid = ANY (written) AND NOT tgisinternal AND tgenabled <> 'D'
    LOOP
        PERFORM distid_state.as_owner_of(step.rel, format('ALTER TABLE ONLY %s %s', step.rel, step.off), path);
        resume := resume || ARRAY[[step.rel::text, format('ALTER TABLE ONLY %s %s', step.rel, step.back)]];
    END LOOP;
    RETURN resume;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_pause(regclass[], regclass[], text) IS
'Internal: lets owners see all rows of some tables and write without triggers; returns pairs of a table and what undoes it';

-- The rows wait in an unlogged table, which no publication covers. So a subscriber sees them deleted
-- and inserted again, under the names that it knows.
CREATE OR REPLACE FUNCTION distid_state.partitions_try_move(tbl regclass, span interval, ahead int, path text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    moment pg_catalog.timestamptz := clock_timestamp();
    key pg_catalog.name := distid_state.partitions_key(tbl);
    waiting pg_catalog.text := distid_state.free_name(tbl, '', '_moving', '_v', 2);
    source pg_catalog.regclass;
    columns pg_catalog.text;
    missing pg_catalog.int8multirange;
    step pg_catalog.record;
    statement pg_catalog.text;
    resume pg_catalog.text[];
    pair pg_catalog.text[];
BEGIN
    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
    source := distid_state.partitions_default(tbl);
    SELECT range_agg(ids) INTO missing FROM distid_state.partitions_missing(tbl, span, ahead, moment);
    IF source = 0 OR missing IS NULL THEN
        RETURN;
    END IF;
    EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', source);
    PERFORM distid_state.refuse(format('cannot move rows out of %s', source), ARRAY(
        SELECT ('55000', format('Publication %I sends only one of INSERT and DELETE, so its subscribers would lose the rows or get them twice.', pubname),
                'Let it send both until they have moved.')::distid_state.finding
        FROM pg_publication, pg_get_publication_tables(pubname::text) published
        WHERE pubinsert <> pubdelete AND published.relid IN (
            SELECT relid FROM pg_partition_ancestors(source) UNION SELECT relid FROM pg_partition_tree(source)) GROUP BY pubname));
    PERFORM distid_state.execute_under(own.statement, path)
    FROM unnest(ARRAY(SELECT i.statement FROM distid_state.partitions_inheritance(tbl, ARRAY[source]) i
                      WHERE i.statement ~ ' REPLICA IDENTITY ')) own (statement);
    -- A table with a check pending cannot be altered.
    SET CONSTRAINTS ALL IMMEDIATE;
    resume := distid_state.partitions_pause(
        ARRAY(SELECT relid FROM pg_partition_tree(source)),
        ARRAY(SELECT relid FROM distid_state.partitions_references(tbl), pg_partition_tree(rel)
              UNION SELECT rel FROM distid_state.partitions_references(tbl)
              UNION SELECT relid FROM pg_partition_ancestors(tbl)),
        path);

    FOR step IN SELECT * FROM distid_state.partitions_references(tbl) LOOP
        IF step.is_to_default THEN
            PERFORM distid_state.as_owner_of(tbl, format(
                'SELECT distid_state.partitions_refuse_strays(%L, %L, %s, pg_catalog.now())',
                tbl::oid, span, ahead), path);
        END IF;
        -- Before the rest, or row security would hide rows from the key's check.
        resume := ARRAY[
            [step.rel::text, format('ALTER TABLE %s ADD CONSTRAINT %I %s', step.rel, step.name,
                                    pg_get_constraintdef(step.oid))],
            [step.rel::text, format('COMMENT ON CONSTRAINT %I ON %s IS %L', step.name, step.rel,
                                    obj_description(step.oid, 'pg_constraint'))]] || resume;
        PERFORM distid_state.as_owner_of(
            step.rel, format('ALTER TABLE %s DROP CONSTRAINT %I', step.rel, step.name), path);
    END LOOP;

    SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) INTO columns FROM pg_attribute
    WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND attgenerated = '';
    -- An insert computes them anew.
    SELECT format('SELECT bool_or(ROW(%s)::text <> ROW(%s)::text) FROM %s WHERE %I::bigint <@ %L::int8multirange',
                  string_agg(quote_ident(attname), ', '),
                  string_agg(format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)), ', '), source, key, missing)
    INTO statement FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = source AND attgenerated = 's' HAVING count(*) > 0;
    IF statement IS NOT NULL AND (distid_state.ask(tbl, statement)).result::boolean THEN
        PERFORM distid_state.refuse(format('cannot move rows out of %s', source), ARRAY[distid_state.stale_values(tbl)]);
    END IF;
    FOREACH statement IN ARRAY ARRAY[
        format('CREATE %s TABLE %s AS SELECT %s FROM %s WITH NO DATA',
               (SELECT 'UNLOGGED' FROM pg_class WHERE oid = tbl AND relpersistence <> 't'), waiting, columns, source),
        format('WITH moved AS (DELETE FROM %s WHERE %I::bigint OPERATOR(pg_catalog.<@) %L::pg_catalog.int8multirange '
               'RETURNING %s) INSERT INTO %s TABLE moved', source, key, missing, columns, waiting),
        format('SELECT distid_state.partitions_try(%L, %L, %s, NULL, false, %L, %L)', tbl::oid, span, ahead,
               to_json(moment) #>> '{}', path)]
    LOOP
        PERFORM distid_state.as_owner_of(tbl, statement, path);
    END LOOP;
    IF EXISTS (SELECT FROM distid_state.partitions_missing(tbl, span, ahead, moment)) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'too many new partitions for one transaction',
            DETAIL = 'They would fill the lock table. Nothing was changed.',
            HINT = 'Pass a lower number as the third argument, which is ahead.';
    END IF;

    FOR step IN SELECT * FROM distid_state.partitions_existing(tbl) WHERE ids <@ missing LOOP
        resume := resume || distid_state.partitions_pause(ARRAY[step.part], '{}', path);
        PERFORM distid_state.as_owner_of(tbl, format(
            'INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT * FROM %s '
            'WHERE %I::bigint OPERATOR(pg_catalog.<@) %L::pg_catalog.int8range',
            step.part, columns, waiting, key, step.ids), path);
    END LOOP;
    FOREACH pair SLICE 1 IN ARRAY ARRAY[[tbl::text, 'DROP TABLE ' || waiting]] || resume LOOP
        PERFORM distid_state.as_owner_of(pair[1]::regclass, pair[2], path);
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_try_move(regclass, interval, int, text) IS
'Internal: one try of partitions_move';

CREATE OR REPLACE FUNCTION distid_state.partitions_move(tbl regclass, span interval, ahead int, time_zone text)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.<>) 'read committed' THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'moving rows between partitions needs READ COMMITTED',
            DETAIL = 'An older snapshot could hide a foreign key, which would then delete its rows.',
            HINT = 'Start the transaction with BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    PERFORM distid_state.partitions_keep(
        tbl, span, ahead, NULL, time_zone, pg_catalog.current_setting('search_path'), move => true);
END
$$;
COMMENT ON FUNCTION distid_state.partitions_move(regclass, interval, int, text) IS
'Internal: makes the missing partitions, and moves their rows out of the default one';

-- What stops a change. Each finding is an SQLSTATE, a sentence that names the object, and the remedy.

CREATE OR REPLACE FUNCTION distid_state.type_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE narrow AS (
        SELECT reached.*, attgenerated FROM unnest(change.columns) reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num) WHERE is_narrow
    ),
    tables AS (SELECT rel, relkind, reltype, reloftype FROM (SELECT rel FROM narrow UNION SELECT unnest(change.copied)) rels JOIN pg_class ON oid = rel),
    -- A table's row type, and the arrays, domains, ranges and composite types made of it.
    row_types (rel, holder) AS (
        SELECT rel, reltype FROM tables
        UNION
        SELECT rel, coalesce(class.reltype, objid)
        FROM row_types JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
        LEFT JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid
        WHERE classid = 'pg_type'::regclass OR class.relkind IN ('c', 'v', 'f')
    )
    SELECT '42804', format('Column %s is of domain %s, which is too narrow.', label, declared),
           format('Change %s to its base type first, which rewrites nothing, and add the domain''s checks to the table.', label)
    FROM narrow WHERE is_root AND declared <> distid_state.base_type(declared)
    UNION
    SELECT '42804', format('Index %s uses operator class %I, which takes no bigint.', indexrelid::regclass, opcname),
           'Drop the index first, and create it again afterwards with the class for bigint.'
    FROM narrow JOIN pg_index ON indrelid = rel, unnest(indkey::int2[], indclass::oid[]) keys (key_num, key_class)
    JOIN pg_opclass class ON class.oid = key_class
    WHERE key_num = num AND NOT opcdefault AND distid_state.wide_type(opcintype) IS NOT NULL
    UNION
    SELECT '42P16', format('Column %s is generated, and its expression may not hold a bigint.', label),
           format('Make %s again as a bigint column first.', label)
    FROM narrow WHERE is_root AND attgenerated <> ''
    UNION
    SELECT '42809', format('Table %s takes its columns from type %s.', rel, reloftype::regtype),
           format('Run ALTER TABLE %s NOT OF first.', rel)
    FROM tables WHERE reloftype <> 0
    UNION
    SELECT '42809', format('Table %s is stored on another server.', rel),
           'Widen the remote column, then that of the table that this one belongs to, by hand.'
    FROM tables WHERE relkind = 'f'
    UNION
    SELECT '2BP01', format('Table %s must be rewritten, but %s stores its row type.', rel, who),
           format('Change %s to a type such as jsonb first.', who)
    FROM row_types JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
    JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid, pg_describe_object(classid, objid, objsubid) who
    WHERE objsubid > 0 AND relkind IN ('r', 'p', 'm', 'i', 'I')
$$;
COMMENT ON FUNCTION distid_state.type_blockers IS 'Internal: why a column cannot become bigint';

CREATE OR REPLACE FUNCTION distid_state.dependant_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH dependants AS (SELECT * FROM unnest(change.dependants))
    SELECT '2BP01', format('The change cannot make %s again, which depends on a table to widen.', label),
           format(CASE WHEN part > 0 THEN 'Change %s first, as to jsonb, or by DROP EXPRESSION if it is generated.'
                       ELSE 'Drop %s first, and create it again afterwards.' END, label)
    FROM dependants WHERE NOT is_known
    UNION
    SELECT '0A000', format('Making %s again would read all rows of %s under a lock.', label, rel),
           format('Drop %s first, and create it again afterwards. Or use snowflake_migrate, which holds its locks that long.', label)
    FROM dependants JOIN pg_class class ON class.oid = rel
    WHERE (SELECT change.is_online) AND is_known AND kind = 'index' AND NOT is_carried AND relkind = 'r'
      AND rel NOT IN (SELECT rel FROM unnest(change.columns) EXCEPT SELECT unnest(change.copied))
    UNION
    SELECT '2BP01', format('Made again, %s would compare values by another operator.', label),
           'For types such as citext, write = in place of JOIN USING, IS DISTINCT FROM, NULLIF, CASE x WHEN '
           'and comparisons of rows. Or drop it first, and create it again afterwards.'
    FROM dependants WHERE part = 0 AND distid_state.hides_operator(catalog, object, CASE
        WHEN is_carried AND distid_state.parsed(catalog, object) <> '' THEN (distid_state.definition(catalog, object, 0)).creation
        ELSE creation END)
    UNION
    -- The plain case. Once the objects are made again, require_types finds all others.
    SELECT finding.* FROM dependants, distid_state.type_change(label) finding
    WHERE CASE WHEN strpos(creation, 'sum(') > 0 THEN EXISTS (
        SELECT FROM unnest(change.columns) own JOIN pg_class class ON class.oid = own.rel
        WHERE is_narrow AND distid_state.mentions(creation, relname) AND creation ~ format(
            E'\\msum[(](DISTINCT )?((\\w+|"[^"]+")[.])?%s[)](?![)]::| OVER| FILTER)', distid_state.name_pattern(att))
          AND distid_state.aggregates_to_bigint(distid_state.parsed(catalog, object), num)) END
$$;
COMMENT ON FUNCTION distid_state.dependant_blockers IS 'Internal: the dependants that could not be made again as they are';

CREATE OR REPLACE FUNCTION distid_state.stored_references(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
    WITH RECURSIVE holders (type, is_array) AS (
        SELECT unnest('{regclass, regtype, regproc, regprocedure}'::regtype[])::oid, false
        UNION
        SELECT oid, is_array OR typtype <> 'd' FROM holders JOIN pg_type ON type = CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END
    ),
    objects (id, label) AS (SELECT rel::oid, rel::text FROM unnest(change.copied) rel UNION SELECT object, label FROM unnest(change.dependants) WHERE part = 0),
    lost AS MATERIALIZED (TABLE objects UNION SELECT reltype, label FROM objects JOIN pg_class ON oid = id WHERE reltype <> 0),
    columns AS MATERIALIZED (
        SELECT attrelid::regclass AS rel, attname, is_array FROM pg_attribute JOIN holders ON type = atttypid JOIN pg_class class ON class.oid = attrelid
        WHERE change.copied <> '{}' AND relkind = 'r' AND relpersistence <> 't' AND attrelid >= 16384 AND relname !~ '^distid_[0-9]+_'
    )
    SELECT CASE WHEN failure IS NULL THEN '2BP01' END,
           CASE WHEN failure IS NULL THEN format('Column %s.%I holds the OID of %s, which will get another.', rel, attname,
                                                 (SELECT min(label) FROM lost WHERE id = result::oid))
                ELSE format('Column %s.%I holds OIDs and cannot be read. Each table that is copied gets another OID.', rel, attname) END,
           CASE WHEN failure IS NULL THEN 'Change that column to text until you are done.' ELSE 'Have its owner check that it names none of them.' END
    FROM columns, distid_state.ask(rel, format('SELECT id::oid FROM %s, unnest(%s) id WHERE id::oid = ANY (%L) LIMIT 1', rel,
        format(CASE WHEN is_array THEN '%I' ELSE 'ARRAY[%I]' END, attname), ARRAY(SELECT id FROM lost)))
    WHERE coalesce(result, failure) IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.stored_references IS
    'Internal: the columns whose values name an object that a copy replaces, or with a NULL code those that may';

CREATE OR REPLACE FUNCTION distid_state.copy_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
    WITH tables AS MATERIALIZED (SELECT oid::regclass AS rel, * FROM pg_class WHERE oid = ANY (change.copied)),
    actor AS (SELECT oid, rolsuper FROM pg_roles WHERE oid = distid_state.hands_over_as())
    SELECT '55000', format('Index %s is invalid.', indexrelid::regclass), 'Drop it or rebuild it first.'
    FROM tables JOIN pg_index ON indrelid = rel WHERE NOT indisvalid
    UNION
    SELECT '55000', format('Partition %s is being detached.', rel),
           format('Run ALTER TABLE %s DETACH PARTITION %s FINALIZE first.', inhparent::regclass, rel)
    FROM tables JOIN pg_inherits ON inhrelid = rel WHERE inhdetachpending
    UNION
    SELECT '0A000', format('Table %s is %s, and cannot be replaced by a copy.', rel, coalesce('managed by extension ' || extname, 'temporary')),
           'Change its columns with ALTER TABLE.'
    FROM tables LEFT JOIN (pg_depend JOIN pg_extension extension ON (extension.tableoid, extension.oid) = (refclassid, refobjid))
        ON (classid, objid) IN (('pg_class'::regclass, tables.oid), ('pg_namespace'::regclass, relnamespace))
    WHERE extname IS NOT NULL OR relpersistence = 't'
    UNION
    SELECT '42701', format('Table %s has a column distid_ctid.', rel), 'Rename it first.'
    FROM tables JOIN pg_attribute ON (attrelid, attname) = (rel, 'distid_ctid')
    UNION
    SELECT '42501', format('Role %s has granted rights on %s, which only that role can grant again.', grantor::regrole, rel),
           format('Run it as a role that is also a member of %s.', grantor::regrole)
    FROM tables, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = rel AND NOT attisdropped) lists (acl),
         aclexplode(nullif(acl, '{}')) WHERE NOT pg_has_role(grantor, 'USAGE')
    UNION
    SELECT '42501', format('Table %s is in publication %I, which belongs to role %s.', rel, pubname, pubowner::regrole),
           format('Run it as a role that is also a member of %s.', pubowner::regrole)
    FROM actor, tables JOIN pg_publication_rel ON prrelid = rel JOIN pg_publication pub ON pub.oid = prpubid
    WHERE NOT puballtables AND NOT pg_has_role(actor.oid, pubowner, 'USAGE')
    UNION
    SELECT '0A000', format('Publication %I leaves out table %s, but would send the rows of its copy.', pubname, rel),
           'Change its columns with ALTER TABLE, or use the extension, which hides the copy.'
    FROM tables JOIN pg_publication_rel ON prrelid = rel JOIN pg_publication pub ON pub.oid = prpubid
    WHERE puballtables AND NOT distid_state.conceals()
    UNION
    SELECT CASE WHEN rolsuper THEN '55000' ELSE '42501' END,
           format(CASE WHEN rolsuper THEN 'Table %s is still getting its first rows from subscription %I.'
                       ELSE 'Table %s gets rows from subscription %I, which only a superuser can move to its copy.' END, rel, subname),
           CASE WHEN rolsuper THEN 'Wait until it has them.' ELSE 'Run it as a superuser, or use snowflake_migrate.' END
    FROM actor, tables, distid_state.subscribed_parts(tables.rel) part (member, att)
    JOIN pg_subscription_rel ON srrelid = member JOIN pg_subscription sub ON sub.oid = srsubid
    WHERE NOT rolsuper OR srsubstate <> 'r' AND att IS NULL
    UNION
    SELECT * FROM distid_state.stored_references(change) WHERE code IS NOT NULL
    UNION
    -- ALTER TABLE does not look at such a check again, but a copy must pass it.
    SELECT '23514', format('Rows of %s no longer pass its check %I.', rel, conname),
           format('Run first: ALTER TABLE %1$s DROP CONSTRAINT %2$I, ADD CONSTRAINT %2$I %3$s NOT VALID.', rel, conname, pg_get_constraintdef(con.oid))
    FROM tables JOIN pg_constraint con ON conrelid = rel, distid_state.ask(rel, format(
        'SELECT bool_and(holds) FROM (SELECT (%s) AS holds FROM %s%s LIMIT 10000) sample',
        pg_get_expr(conbin, rel), CASE WHEN connoinherit THEN 'ONLY ' END, rel))
    WHERE contype = 'c' AND convalidated AND coninhcount = 0 AND distid_state.calls_function(conbin) AND result = 'false'
    UNION
    -- A sample. The copy itself checks all rows.
    SELECT finding.* FROM tables, LATERAL (
        SELECT string_agg(quote_ident(attname), ', ') AS stored,
               string_agg(format('(%s)::%s', pg_get_expr(adbin, rel), format_type(atttypid, atttypmod)), ', ') AS computed
        FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = rel AND attgenerated = 's'
        HAVING count(*) > 0
    ) generated, distid_state.ask(rel, format(
        'SELECT bool_and(is_same) FROM (SELECT ROW(%s)::text = ROW(%s)::text AS is_same FROM ONLY %s LIMIT 10000) sample',
        stored, computed, rel)), distid_state.stale_values(rel) finding
    WHERE relkind = 'r' AND result = 'false'
$$;
COMMENT ON FUNCTION distid_state.copy_blockers IS 'Internal: why a copy could not take the place of its table';

CREATE OR REPLACE FUNCTION distid_state.change_blockers(change distid_state.change) RETURNS distid_state.finding []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = on AS $$
DECLARE
    findings distid_state.finding[];
BEGIN
    findings := ARRAY(SELECT finding FROM distid_state.rights_blockers(change) finding ORDER BY problem)
             || ARRAY(SELECT finding FROM distid_state.type_blockers(change) finding ORDER BY problem)
             || ARRAY(SELECT finding FROM distid_state.dependant_blockers(change) finding ORDER BY problem)
             || ARRAY(SELECT finding FROM distid_state.copy_blockers(change) finding ORDER BY problem);
    RAISE SQLSTATE 'DI000';  -- Gives back the locks of this look.
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN findings;
END
$$;
COMMENT ON FUNCTION distid_state.change_blockers IS 'Internal: everything that stops a change';

-- Making columns bigint in one transaction: drop the dependants, alter each table or put its copy in
-- its place, and make the dependants again. snowflake_migrate and a widening's swap both do this.

CREATE OR REPLACE FUNCTION distid_state.needs_copy(rel regclass, num smallint) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        -- It is in the partition key.
        SELECT FROM pg_depend WHERE (classid, objid, objsubid, refobjid, deptype) = ('pg_class'::regclass, rel, num, rel, 'i')
        UNION ALL
        -- A generated column uses it.
        SELECT FROM pg_depend WHERE (classid, refclassid, refobjid, refobjsubid, deptype) = ('pg_attrdef'::regclass, 'pg_class'::regclass, rel, num, 'n')
        UNION ALL
        SELECT FROM pg_attribute WHERE (attrelid, attnum) = (rel, num) AND attinhcount > 1
        UNION ALL
        -- A stored expression uses the table's row type, or an array of it.
        SELECT FROM pg_class class JOIN pg_type type ON type.oid = reltype
        JOIN pg_depend ON refclassid = type.tableoid AND refobjid IN (type.oid, typarray) AND deptype = 'n'
        WHERE class.oid = rel AND (classid <> 'pg_proc'::regclass OR distid_state.parsed(classid, objid) IS NOT NULL)
        UNION ALL
        -- From PostgreSQL 18 on NOT NULL has a name, and ALTER TABLE fails to rebuild it under two.
        SELECT FROM pg_constraint WHERE (conrelid, contype, conkey[1]) = (rel, 'n', num) AND conislocal AND coninhcount > 0
          AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_constraint parent ON parent.conrelid = inhparent
                          WHERE inhrelid = rel AND parent.conname = pg_constraint.conname));
END
$$;
COMMENT ON FUNCTION distid_state.needs_copy IS 'Internal: whether ALTER TABLE refuses to change a column''s type';

CREATE OR REPLACE FUNCTION distid_state.change_of(columns distid_state.key_column [], is_online boolean, copies_all boolean)
RETURNS distid_state.change
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3 SET timezone = 'UTC' SET bytea_output = hex
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    change distid_state.change := (columns, is_online, NULL, NULL, NULL, NULL);
BEGIN
    WITH narrow AS MATERIALIZED (SELECT * FROM unnest(columns) WHERE is_narrow),
    trees AS (SELECT top, distid_state.tree(top) AS rel FROM (SELECT DISTINCT distid_state.tree_top(rel) FROM narrow WHERE is_root) tops (top))
    SELECT coalesce(array_agg(DISTINCT top), '{}'), coalesce(array_agg(rel ORDER BY rel), '{}') INTO change.tops, change.copied
    FROM trees WHERE top IN (SELECT top FROM trees JOIN narrow USING (rel) WHERE copies_all OR distid_state.needs_copy(rel, num));

    SELECT distid_state.dependants(array_agg(rel), array_agg(num), is_online) INTO change.dependants FROM (
        SELECT unnest(change.copied), 0
        UNION ALL
        SELECT rel, num FROM unnest(columns) WHERE is_narrow AND rel <> ALL (change.copied)) given (rel, num);

    WITH own AS (SELECT rel, num, is_narrow FROM unnest(columns) WHERE is_key OR is_narrow),
    touched (rel, place) AS (
        SELECT rel, 0 FROM own UNION ALL SELECT unnest(change.copied), 0
        UNION ALL
        SELECT rel, place FROM unnest(change.dependants)
        UNION ALL
        SELECT seq, 0 FROM unnest(columns), distid_state.column_sequences(rel, att)
        WHERE is_root AND (is_key OR is_narrow AND distid_state.may_lock(seq))
        UNION ALL
        SELECT seq, 0 FROM unnest(change.copied) rel, distid_state.owned_sequences(rel)
        UNION ALL
        -- Both ends of a foreign key are locked when it is made again, and all partitions of each.
        SELECT distid_state.family(far), 0 FROM (
            SELECT DISTINCT far FROM (
                SELECT object FROM unnest(change.dependants) WHERE kind = 'table constraint'
                UNION
                SELECT objid FROM own JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
                WHERE is_narrow AND classid = 'pg_constraint'::regclass
            ) keys JOIN pg_constraint ON oid = object AND contype = 'f', unnest(ARRAY[conrelid, confrelid]) far
        ) ends
    )
    -- In the order in which a statement takes them: outer views, inner views, tables, sequences.
    SELECT array_agg(rel ORDER BY relkind = 'S', CASE WHEN relkind = 'v' THEN -place ELSE 0 END, relispartition,
                                  rel NOT IN (SELECT rel FROM unnest(columns) WHERE is_key), rel::text)
    INTO change.locked
    FROM (SELECT rel, min(place) AS place FROM touched GROUP BY rel) once JOIN pg_class class ON class.oid = rel;
    RETURN change;
END
$$;
COMMENT ON FUNCTION distid_state.change_of IS
    'Internal: the tables to copy for some columns, what must be made again, and the locks for that';

CREATE OR REPLACE FUNCTION distid_state.change_actions(change distid_state.change, building distid_state.action [])
RETURNS distid_state.action []
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
    WITH narrow AS (SELECT * FROM unnest(change.columns) WHERE is_narrow),
    altered AS (
        SELECT rel, bool_or(is_key) AS has_key, string_agg(format('ALTER COLUMN %I TYPE %s', att, distid_state.wide_type(declared)), ', ' ORDER BY num) AS changes
        FROM narrow WHERE is_root AND rel <> ALL (change.copied) GROUP BY rel
    ),
    -- Online, what would read rows is made apart.
    postponed AS MATERIALIZED (
        SELECT dependant.place, unchecked.* FROM unnest(change.dependants) dependant, distid_state.unchecked(dependant) WITH ORDINALITY unchecked
        WHERE change.is_online AND kind = 'table constraint' AND creation IS NOT NULL
    ),
    actions (phase, place, actor, statement, note) AS (
        -- Forced row security would hide rows from the owner's copy, and from the check of a foreign key.
        SELECT phase, ARRAY[]::int[], NULL::regrole, format('ALTER TABLE %s %s ROW LEVEL SECURITY', oid::regclass, action),
               'No further lock; no rewrite. Foreign keys are checked against all rows.'
        FROM pg_class, (VALUES (1, 'NO FORCE'), (9, 'FORCE')) actions (phase, action)
        WHERE oid = ANY (change.locked) AND relforcerowsecurity AND pg_has_role(relowner, 'USAGE') AND EXISTS (TABLE narrow)
        UNION ALL
        SELECT 2, ARRAY[ordinality::int], actor, statement, note FROM unnest(building) WITH ORDINALITY
        UNION ALL
        SELECT 3, ARRAY[removal_place], NULL, removal, 'No further lock; no rewrite. It is made again below.'
        FROM unnest(change.dependants) WHERE removal IS NOT NULL
        UNION ALL
        SELECT 4, ARRAY[(NOT has_key)::int], actor, wrapped,
               format('ACCESS EXCLUSIVE lock, also on the other end of each foreign key, which is '
                      'checked again; rewrites the table and its indexes (%s).',
                      (SELECT pg_size_pretty(sum(pg_total_relation_size(member))) FROM distid_state.family(rel) member))
        FROM altered, distid_state.retyping(rel, format('ALTER TABLE %s %s', rel, changes), (SELECT distid_state.unlockable(change.locked)))
        UNION ALL
        SELECT 5, place, actor, statement, 'No further lock; no rewrite. The copy takes the table''s place.'
        FROM distid_state.exchanging(change)
        UNION ALL
        SELECT 6, place, actor, statement, note FROM distid_state.remaking(ARRAY(
            SELECT (catalog, object, part, kind, label, rel, owner, is_known, is_carried, removal, removal_place,
                    CASE WHEN place NOT IN (SELECT place FROM postponed) THEN creation END, place)::distid_state.dependant
            FROM unnest(change.dependants)))
        UNION ALL
        -- A mark goes in front of the comment, and so after the properties.
        SELECT 6, ARRAY[CASE WHEN is_mark THEN 4 ELSE 1 END, place, ordinality::int], actor, statement, NULL FROM postponed
        UNION ALL
        SELECT 7, ARRAY[place], owner, format('REFRESH MATERIALIZED VIEW %s', rel),
               'No further lock. Runs the view''s query, with its owner''s rights.'
        FROM unnest(change.dependants) JOIN pg_class class ON class.oid = rel
        WHERE kind = 'materialized view' AND relispopulated AND NOT change.is_online
        UNION ALL
        SELECT 10, '{}', NULL, statement, 'No further lock. Changes nothing, but makes open connections forget the old types.'
        FROM distid_state.recompilations(change.locked) statement WHERE EXISTS (TABLE narrow)
    )
    SELECT ARRAY(SELECT (actor, statement, note)::distid_state.action FROM actions ORDER BY phase, place, statement)
$$;
COMMENT ON FUNCTION distid_state.change_actions IS
    'Internal: what a change does under its locks; `building` makes the copies that are not ready before';

CREATE OR REPLACE FUNCTION distid_state.analyzing(change distid_state.change) RETURNS SETOF distid_state.action
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH changed (rel, names) AS (
        SELECT rel, string_agg(quote_ident(att), ', ' ORDER BY num) FROM unnest(change.columns)
        WHERE is_narrow AND is_root AND rel <> ALL (change.copied) GROUP BY rel
        UNION ALL
        -- A copy has its own statistics, but for the extended ones.
        SELECT DISTINCT rel, NULL FROM unnest(change.dependants) WHERE kind = 'statistics object' AND rel = ANY (change.copied)
    )
    SELECT NULL::regrole, concat('ANALYZE ', rel, CASE WHEN rel NOT IN (SELECT stxrelid FROM pg_statistic_ext) THEN ' (' || names || ')' END),
           'SHARE UPDATE EXCLUSIVE lock; no rewrite. Widening discards a column''s statistics.'
    FROM changed ORDER BY 2
$$;
COMMENT ON FUNCTION distid_state.analyzing IS 'Internal: the statements that gather the statistics that a change discards';

-- What Citus does not let change in the keys of its tables.

-- `job` is 'migrate', 'widen' or 'revert'.
CREATE OR REPLACE FUNCTION distid_state.citus_blockers(key distid_state.survey, job text) RETURNS SETOF distid_state.finding
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM distid_state.citus_tables()) THEN
        RETURN;
    ELSIF distid_state.citus_is_worker() AND key.tbl IN (SELECT rel FROM distid_state.citus_tables()) THEN
        RETURN QUERY SELECT '0A000', format('Table %s is a Citus table, and this node is a worker.', key.tbl),
            'Connect to the Citus coordinator.';
        RETURN;
    END IF;
    RETURN QUERY
    SELECT '0A000', format(reason, label), concat(
        format(CASE WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = rel AND attidentity <> '' AND NOT attisdropped)
                    THEN 'Citus cannot undistribute %s, which has an identity column: copy its rows into a new '
                         'table whose key is as you want it.'
                    ELSE 'Run SELECT undistribute_table(%L, cascade_via_foreign_keys => true) first, which moves '
                         'all rows to the Citus coordinator, and distribute the tables again afterwards.' END, rel),
        CASE WHEN job = 'revert'
             THEN ' Then, before any insert, setval the sequence on each node to the highest key in its range. '
                  'The Citus coordinator''s range ends at 2^48.'
             WHEN att IS DISTINCT FROM distributed_by
                  AND NOT EXISTS (SELECT FROM distid_state.column_sequences(rel, att))
             THEN format(' Or run ALTER TABLE %s ALTER COLUMN %I TYPE bigint first.', rel, att) END)
    FROM unnest(key.columns) JOIN distid_state.citus_tables() USING (rel)
    JOIN pg_attribute ON (attrelid, attnum) = (rel, num),
    LATERAL (SELECT CASE
        WHEN job = 'revert' THEN CASE WHEN is_key THEN
            'Column %s is in a Citus table, where each worker would start a new sequence among the old keys.' END
        WHEN NOT is_narrow AND (NOT is_key OR job = 'migrate' AND is_done) THEN NULL
        WHEN job = 'widen' THEN 'Column %s is in a Citus table, whose shards cannot be widened online.'
        WHEN att = distributed_by THEN
            'Column %s is a distribution column, and Citus lets neither its type nor its default change.'
        WHEN attidentity <> '' THEN 'Column %s is an identity column, which Citus does not let change.'
        WHEN is_narrow THEN 'Column %s must be widened, but it is in a Citus table.'
    END) reasons (reason)
    WHERE is_root AND reason IS NOT NULL ORDER BY 2;
END
$$;
COMMENT ON FUNCTION distid_state.citus_blockers IS 'Internal: why Citus stops a migration, a widening or a revert';

-- The copy of a tree of tables: the same columns in the same order, but for the widened types. Its
-- indexes, checks and defaults are built beforehand. exchange.sql gives it all the rest.

CREATE OR REPLACE FUNCTION distid_state.copy_name(top oid, rel oid, OUT bare name, OUT qualified text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    bare := format('distid_%s_%s', top, rel);
    qualified := (SELECT format('%s.%s', relnamespace::regnamespace, bare) FROM pg_class WHERE oid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.copy_name IS 'Internal: the name of the copy of a table or an index';

CREATE OR REPLACE FUNCTION distid_state.strip(copy regclass, is_secure boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    -- Row security also outlasts a later GRANT, but would stop the dumps of a role that reads all tables.
    is_secure := coalesce(is_secure, NOT EXISTS (
        SELECT FROM pg_roles WHERE rolcanlogin AND NOT (rolsuper OR rolbypassrls) AND pg_has_role(oid, 'pg_read_all_data', 'MEMBER')));
    -- Default privileges, event triggers and GRANT ON ALL TABLES reach a copy as they reach any table.
    FOREACH statement IN ARRAY ARRAY(
        SELECT (distid_state.definition(classid, objid, 0)).removal FROM (
            SELECT DISTINCT classid, objid FROM pg_depend WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, copy, 'a')
              AND classid = ANY ('{pg_trigger, pg_policy, pg_rewrite, pg_publication_rel}'::regclass[])) strays
        WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE (tableoid, oid) = (classid, objid) AND (tgname = 'distid_widening' OR tgparentid <> 0))
        UNION ALL
        SELECT DISTINCT format('REVOKE ALL ON TABLE %s FROM %s CASCADE', copy, distid_state.role_name(grantee))
        FROM (SELECT relacl FROM pg_class WHERE oid = copy UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = copy) lists (acl),
             aclexplode(nullif(acl, '{}')) WHERE grantee <> distid_state.owner_of(copy)
        UNION ALL
        SELECT format('ALTER TABLE ONLY %s %s', copy, action) FROM pg_class, unnest(ARRAY[
            CASE WHEN relrowsecurity <> is_secure THEN CASE WHEN is_secure THEN 'ENABLE' ELSE 'DISABLE' END || ' ROW LEVEL SECURITY' END,
            CASE WHEN relforcerowsecurity THEN 'NO FORCE ROW LEVEL SECURITY' END,
            CASE WHEN relreplident <> 'd' THEN 'REPLICA IDENTITY DEFAULT' END]) action
        WHERE oid = copy AND action IS NOT NULL)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.strip IS
    'Internal: takes from a copy all that others have given it; row security then hides its rows, as `is_secure` says or where it does no harm';

CREATE OR REPLACE FUNCTION distid_state.column_definitions(columns distid_state.key_column [], rels regclass [])
RETURNS TABLE (rel regclass, num smallint, att name, is_local boolean, declared text, generation text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT attrelid, attnum, attname, attislocal,
           CASE WHEN is_narrow THEN distid_state.wide_type(atttypid) ELSE concat(
               format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, typcollation)::regcollation) END,
           CASE WHEN attgenerated <> '' THEN format(
               ' GENERATED ALWAYS AS (%s) %s', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)),
               CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END
    FROM pg_attribute JOIN pg_type type ON type.oid = atttypid LEFT JOIN unnest(columns) ON (rel, num) = (attrelid, attnum)
    WHERE attrelid = ANY (rels) AND attnum > 0
$$;
COMMENT ON FUNCTION distid_state.column_definitions IS 'Internal: the columns of some tables, as their copies have them';

CREATE OR REPLACE FUNCTION distid_state.inheriting(columns distid_state.key_column [], top regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Only ADD COLUMN on a parent can put an inherited column after a child's own. So the tables start empty, and
    -- the columns are added in an order that suits them all.
    WITH RECURSIVE defined AS MATERIALIZED (
        SELECT *, lag(att) OVER (PARTITION BY rel ORDER BY num) AS previous
        FROM distid_state.column_definitions(columns, ARRAY(SELECT distid_state.tree(top)))
    ),
    parents AS MATERIALIZED (
        SELECT child.rel, att, child.is_local, parent.rel AS parent, row_number() OVER (PARTITION BY child.rel, att ORDER BY inhseqno) AS turn
        FROM defined child JOIN defined parent USING (att) JOIN pg_inherits ON (inhrelid, inhparent) = (child.rel, parent.rel)
    ),
    -- The table whose ADD COLUMN brings the column.
    origins (rel, att, origin) AS (
        SELECT rel, att, rel FROM defined WHERE is_local
        UNION
        SELECT parents.rel, att, origin FROM origins JOIN parents USING (att) WHERE parent = origins.rel AND turn = 1 AND NOT is_local
    ),
    orders (first_rel, first_att, next_rel, next_att) AS MATERIALIZED (
        SELECT first.origin, first.att, next.origin, next.att
        FROM (SELECT rel, previous, rel, att FROM defined UNION ALL SELECT rel, att, parent, att FROM parents) pairs (a, b, c, d)
        JOIN origins first ON (first.rel, first.att) = (a, b) JOIN origins next ON (next.rel, next.att) = (c, d)
        WHERE (first.origin, first.att) <> (next.origin, next.att) GROUP BY 1, 2, 3, 4
    ),
    depths (rel, att, depth) AS (
        SELECT rel, att, 0 FROM defined WHERE is_local
        UNION
        SELECT next_rel, next_att, depth + 1 FROM depths JOIN orders ON (first_rel, first_att) = (rel, att) WHERE depth < 3200
    )
    SELECT string_agg(format('ALTER TABLE %s ADD COLUMN %I %s%s', qualified, att, declared, generation), '; ' ORDER BY depth, rel)
    FROM (SELECT rel, att, max(depth) AS depth FROM depths GROUP BY rel, att) deepest
    JOIN defined USING (rel, att), distid_state.copy_name(top, rel)
$$;
COMMENT ON FUNCTION distid_state.inheriting IS 'Internal: the statements that give the copy of an inheritance tree its columns';

CREATE OR REPLACE FUNCTION distid_state.require_columns(source regclass, copy regclass) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.refuse(format('cannot copy %s', source), ARRAY[(
        '0A000', format('No statements are known that give a copy of %s its columns, in their order and as inherited.', source),
        format('Take it out of its tree with ALTER TABLE %s NO INHERIT until you are done.', source))::distid_state.finding])
    FROM (SELECT array_agg((attname, attislocal, attinhcount, pg_get_expr(adbin, adrelid) IS NULL) ORDER BY attnum)::text
          FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) AND attgenerated <> ''
          WHERE attrelid IN (source, copy) AND attnum > 0 AND NOT attisdropped GROUP BY attrelid) lists (list)
    HAVING count(DISTINCT list) > 1
$$;
COMMENT ON FUNCTION distid_state.require_columns IS 'Internal: raises an error unless a copy has the columns of its table';

CREATE OR REPLACE FUNCTION distid_state.require_stored(source regclass, stored numeric, computed numeric) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF stored <> computed THEN
        PERFORM distid_state.refuse(format('cannot copy %s', source), ARRAY[distid_state.stale_values(source)]);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_stored IS 'Internal: raises an error if a copy has computed other values than were stored';

CREATE OR REPLACE FUNCTION distid_state.insertion(top regclass, source regclass, has_ctid boolean, steps text, found text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- PostgreSQL computes the generated columns anew, so a sum over the rows shows whether they came out the same.
    SELECT CASE WHEN bool_or(attgenerated = 's') THEN format(
        'WITH %1$s found AS (SELECT %2$s%3$s FROM ONLY %4$s source %5$s), '
        'made AS (INSERT INTO %6$s (%7$s%8$s) SELECT %7$s%8$s FROM found RETURNING %2$s) '
        'SELECT distid_state.require_stored(%4$L, (%9$s found), (%9$s made)) FROM (SELECT count(*) FROM made) counted',
        steps || ',', string_agg(quote_ident(attname), ', ' ORDER BY attnum), CASE WHEN has_ctid THEN ', ctid AS distid_ctid' END,
        source, found, qualified, string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (WHERE attgenerated = ''),
        CASE WHEN has_ctid THEN ', distid_ctid' END,
        format('SELECT sum(hashtextextended(ROW(%s)::text, 0)) FROM', string_agg(quote_ident(attname), ', ' ORDER BY attnum)))
    ELSE concat('WITH ' || steps || ' ', format(
        'INSERT INTO %s (%s) SELECT %s FROM ONLY %s source %s', qualified,
        concat_ws(', ', string_agg(quote_ident(attname), ', ' ORDER BY attnum), CASE WHEN has_ctid THEN 'distid_ctid' END),
        concat_ws(', ', string_agg(quote_ident(attname), ', ' ORDER BY attnum), CASE WHEN has_ctid THEN 'ctid' END), source, found)) END
    FROM distid_state.copy_name(top, source)
    LEFT JOIN pg_attribute ON attrelid = source AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v' GROUP BY qualified
$$;
COMMENT ON FUNCTION distid_state.insertion IS
    'Internal: the statement that copies the rows for which the clause `found` holds, after the WITH queries `steps`';

CREATE OR REPLACE FUNCTION distid_state.copy_tasks(change distid_state.change, top regclass, has_ctid boolean)
RETURNS TABLE (place bigint [], source regclass, phase text, statement text, undo text, weight float8)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3 SET timezone = 'UTC' SET bytea_output = hex
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
    WITH tables AS MATERIALIZED (
        SELECT rel, qualified AS copy, relkind, relpersistence, relowner, relispartition, pg_get_expr(relpartbound, rel) AS bound,
               distid_state.tree_level(rel) AS level, pg_table_size(rel) AS size,
               (SELECT string_agg((distid_state.copy_name(top, inhparent)).qualified, ', ' ORDER BY inhseqno)
                FROM pg_inherits WHERE inhrelid = rel) AS parents,
               bool_and(relkind = 'r') OVER () AND count(*) OVER () > 1 AS inherits, nullif(bool_or(relrowsecurity) OVER (), false) AS is_secure
        FROM distid_state.tree(top) rel JOIN pg_class ON oid = rel, distid_state.copy_name(top, rel)
    ),
    lists AS (
        SELECT rel, string_agg(format('%I %s%s', att, declared, generation), ', ' ORDER BY num) AS list
        FROM distid_state.column_definitions(change.columns, ARRAY(SELECT rel FROM tables)) GROUP BY rel
    ),
    creations AS (
        SELECT tables.*, concat(
                   preamble, 'CREATE ', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'TABLE ', copy, ' (',
                   CASE WHEN NOT inherits THEN concat_ws(', ', list, CASE WHEN has_ctid THEN 'distid_ctid tid NOT NULL' END) END, ')',
                   CASE WHEN inherits THEN ' INHERITS (' || parents || ')' END, ' PARTITION BY ' || pg_get_partkeydef(rel), method, options,
                   '; SET LOCAL default_tablespace = ''''; ', format('SELECT distid_state.strip(%L, %L)', copy, is_secure),
                   CASE WHEN distid_state.conceals() THEN format('; SELECT distid_state.conceal(%L, true)', copy) END) AS creation,
               (SELECT string_agg(setting, '; ') FROM (
                    SELECT distid_state.column_settings(rel, copy)
                    UNION ALL
                    -- With no columns, it had no TOAST table to take its options.
                    SELECT format('ALTER TABLE %s SET%s', copy, substr(options, 6)) WHERE inherits AND options IS NOT NULL
                ) listed (setting)) AS settings
        FROM tables LEFT JOIN lists USING (rel), distid_state.storage_of(rel)
    ),
    parts AS (
        SELECT tables.*, catalog, object, kind, contype, conname, conislocal, coalesce(nullif(conindid, 0), object) AS built, attname
        FROM unnest(change.dependants) JOIN tables USING (rel)
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object)
        LEFT JOIN (pg_attrdef def JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)) ON (def.tableoid, def.oid) = (catalog, object)
        WHERE is_carried AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'i'))
    )
    -- A partition is built by itself and attached last. So one can be added, or started again, without the others.
    SELECT ARRAY[10, level, rel::oid::bigint], rel, 'create', concat_ws('; ', creation, settings),
           CASE relkind WHEN 'r' THEN format('DROP TABLE IF EXISTS %s', copy) END, 0::float8
    FROM creations WHERE NOT inherits
    UNION ALL
    SELECT '{10}', top, 'create', concat_ws(
               '; ', string_agg(creation, '; ' ORDER BY level, rel), distid_state.inheriting(change.columns, top),
               string_agg(format('SELECT distid_state.require_columns(%L, %L)', rel, copy), '; ' ORDER BY rel),
               string_agg(format('ALTER TABLE %s ADD COLUMN distid_ctid tid NOT NULL', copy), '; ' ORDER BY rel) FILTER (WHERE has_ctid AND level = 0),
               string_agg(settings, '; ' ORDER BY rel)), NULL, 0
    FROM creations WHERE inherits HAVING count(*) > 0
    UNION ALL
    SELECT ARRAY[20, -level, object::bigint], rel, 'constrain', distid_state.part_creation(catalog, object, copy),
           CASE WHEN contype IS NULL THEN format('ALTER TABLE ONLY %s ALTER COLUMN %I DROP DEFAULT', copy, attname)
                ELSE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', copy, conname) END, 0
    FROM parts WHERE kind = 'default value' OR contype IN ('c', 'n') AND (conislocal OR relispartition)
    UNION ALL
    SELECT ARRAY[40, rel::oid::bigint], rel, 'rows', distid_state.insertion(top, rel, has_ctid, NULL, ''), NULL, size
    FROM tables WHERE relkind = 'r'
    UNION ALL
    -- Of two like indexes, a parent's adopts the older.
    SELECT ARRAY[60, -level, (NOT class.relispartition)::int, built::bigint], rel, 'index', distid_state.part_creation(catalog, object, copy, bare),
           CASE WHEN contype IS NULL THEN format('DROP INDEX IF EXISTS %s', qualified)
                ELSE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', copy, bare) END, pg_relation_size(built)
    FROM parts JOIN pg_class class ON class.oid = built, distid_state.copy_name(top, built) WHERE kind = 'index' OR contype IN ('p', 'u', 'x')
    UNION ALL
    SELECT ARRAY[70, level, (bound = 'DEFAULT')::int, rel::oid::bigint], rel, 'attach',
           format('ALTER TABLE %s ATTACH PARTITION %s %s', parents, copy, bound), NULL, size / 10
    FROM tables WHERE relispartition
    UNION ALL
    SELECT ARRAY[80, rel::oid::bigint], rel, 'analyze', format('ANALYZE %s', copy), '', 0 FROM tables WHERE level = 0 OR inherits
$$;
COMMENT ON FUNCTION distid_state.copy_tasks IS
    'Internal: how to build the copy of a tree; with `has_ctid`, each row also keeps its place in the old table';

CREATE OR REPLACE FUNCTION distid_state.task_text(source regclass, phase text, statement text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT distid_state.make_again(%L, %L%s)',
                  coalesce((SELECT distid_state.object_label(tableoid, oid, 0) FROM pg_class
                            WHERE oid = substring(statement FROM '(?:INDEX|CONSTRAINT) distid_[0-9]+_([0-9]+) ')::oid),
                           concat('constraint ' || substring(statement FROM ' ADD CONSTRAINT ("[^"]+"|[^ ]+)') || ' on ', 'table ', source)),
                  statement, CASE WHEN phase NOT IN ('scaffold', 'create', 'constrain') THEN ', pg_catalog.current_setting(''search_path'')' END)
$$;
COMMENT ON FUNCTION distid_state.task_text IS 'Internal: a task as a statement that names its object if it fails';

CREATE OR REPLACE FUNCTION distid_state.copying(change distid_state.change, has_rows boolean) RETURNS distid_state.action []
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT (distid_state.owner_of(top), distid_state.task_text(source, phase, statement),
                format('No further lock. ALTER TABLE cannot widen %s, so this %s.', top, CASE phase
                    WHEN 'rows' THEN format('rewrites it into a copy (%s)', pg_size_pretty(weight::bigint))
                    ELSE 'builds its copy' END))::distid_state.action
        FROM unnest(change.tops) top, distid_state.copy_tasks(change, top, has_ctid => false)
        WHERE has_rows OR phase NOT IN ('rows', 'analyze') ORDER BY top, place)
$$;
COMMENT ON FUNCTION distid_state.copying IS 'Internal: the actions that build a change''s copies in one transaction';

-- Logical replication knows a table by its OID, and no command of a table's owner changes that. The extension
-- runs these two functions as a superuser. In the portable edition they have the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.require_copy(copy regclass, source regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class own, pg_class other
        WHERE (own.oid, other.oid) = (copy, coalesce(source, copy)) AND own.relkind IN ('r', 'p')
          AND own.relname ~ ('^distid_[0-9]+_' || coalesce(source::oid::text, '([0-9]+|log|work)') || '$')
          AND (own.relowner, own.relnamespace) = (other.relowner, other.relnamespace) AND pg_has_role(session_user, own.relowner, 'MEMBER')
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s is no copy of a table of yours', coalesce(copy::text, 'NULL')),
            DETAIL = format('Role %I called a function that is only a part of a widening.', session_user),
            HINT = 'Run the statements of key_widening_plan.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_copy IS 'Internal: raises an error unless a table is a copy that the session''s role has made';

CREATE OR REPLACE FUNCTION distid_state.conceal(copy regclass, is_hidden boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_copy(copy, NULL);
    EXECUTE format('LOCK TABLE ONLY %s', copy);
    -- PostgreSQL marks the new file of its own rewrites so, and logical decoding skips their rows.
    UPDATE pg_class SET relrewrite = CASE WHEN is_hidden THEN oid ELSE 0 END
    WHERE oid IN (copy, (SELECT reltoastrelid FROM pg_class WHERE oid = copy));
END
$$;
COMMENT ON FUNCTION distid_state.conceal IS 'Internal: hides the rows of a copy from logical decoding, or shows them';

CREATE OR REPLACE FUNCTION distid_state.subscribed_parts(tbl regclass) RETURNS TABLE (rel regclass, att name)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT * FROM (SELECT tbl, NULL::name UNION ALL SELECT seq, att FROM distid_state.owned_sequences(tbl) WHERE is_identity) parts (rel, att)
    WHERE EXISTS (SELECT FROM pg_subscription_rel) AND distid_state.is_subscribed(rel)
$$;
COMMENT ON FUNCTION distid_state.subscribed_parts IS 'Internal: a table and the sequences of its identity columns, if subscriptions have them';

CREATE OR REPLACE FUNCTION distid_state.hand_over(source regclass, copy regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET array_nulls = on AS $$
DECLARE
    membership pg_catalog.oid;
    is_exception boolean;
    old pg_catalog.oid;
    new pg_catalog.oid;
BEGIN
    PERFORM distid_state.require_copy(copy, coalesce(source, 0));
    FOR membership, is_exception IN
        SELECT member.oid, puballtables FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid WHERE prrelid = source
    LOOP
        IF is_exception THEN
            -- The only command for EXCEPT replaces the whole list, and would undo what another transaction does to it.
            UPDATE pg_publication_rel SET prrelid = copy WHERE oid = membership;
            UPDATE pg_depend SET refobjid = copy
            WHERE (classid, objid, refclassid) = ('pg_publication_rel'::regclass, membership, 'pg_class'::regclass);
        ELSE
            -- A row filter may use only built-in functions and types, so no code of the owner runs here.
            EXECUTE distid_state.publishing(membership, copy);
            EXECUTE (distid_state.definition('pg_publication_rel'::regclass, membership, 0)).removal;
        END IF;
    END LOOP;
    FOR old, new IN
        SELECT rel, CASE WHEN att IS NULL THEN copy ELSE (SELECT seq FROM distid_state.owned_sequences(copy) own WHERE own.att = part.att AND is_identity) END
        FROM distid_state.subscribed_parts(source) part
    LOOP
        UPDATE pg_subscription_rel SET srrelid = new WHERE srrelid = old;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.hand_over IS 'Internal: moves a table''s publications and subscriptions to its copy';

CREATE OR REPLACE FUNCTION distid_state.hands_over_as() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN prosecdef THEN proowner::regrole ELSE quote_ident(current_user)::regrole END
    FROM pg_proc WHERE oid = 'distid_state.hand_over'::regproc
$$;
COMMENT ON FUNCTION distid_state.hands_over_as IS 'Internal: the role whose rights hand_over has';

CREATE OR REPLACE FUNCTION distid_state.conceals() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- A copy is made with its owner's rights, so a caller's own do not count.
    -- From PostgreSQL 19 on, a logical slot raises the level `replica` by itself.
    SELECT prosecdef AND rolsuper AND (EXISTS (SELECT FROM pg_publication) OR CASE current_setting('wal_level')
        WHEN 'replica' THEN current_setting('server_version_num')::int >= 190000 ELSE current_setting('wal_level') = 'logical' END)
    FROM pg_proc proc JOIN pg_roles role ON role.oid = proowner WHERE proc.oid = 'distid_state.conceal'::regproc
$$;
COMMENT ON FUNCTION distid_state.conceals IS 'Internal: whether copies can and must be hidden from logical decoding';

-- Putting a copy in the place of its table. The table gets a new OID, so all that hangs on the old one must move.

CREATE OR REPLACE FUNCTION distid_state.identity_moving(seq regclass, copy text, att name, is_widened boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- An identity's sequence cannot change its table. The old one makes way for a new one, which takes its position.
    SELECT statement FROM pg_sequence JOIN pg_class class ON class.oid = seqrelid
    JOIN pg_depend ON (classid, objid, deptype) = (class.tableoid, class.oid, 'i')
    JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid), distid_state.copy_name(refobjid, seq), unnest(ARRAY[
        format('ALTER SEQUENCE %s RENAME TO %s', seq, bare),
        format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s)',
               copy, att, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, seq),
        format('ALTER SEQUENCE %s SET %s', seq, CASE relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END),
        format('ALTER SEQUENCE %s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s RESTART CACHE %s %s', seq, seqtypid::regtype,
               seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' END),
        format('SELECT pg_catalog.setval(%L, last_value, is_called) FROM %s', seq, qualified),
        CASE WHEN is_widened THEN format('ALTER SEQUENCE %s AS bigint', seq) END
    ]) statement
    WHERE seqrelid = seq AND statement IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.identity_moving IS 'Internal: the statements that give a copy the identity of its table';

CREATE OR REPLACE FUNCTION distid_state.exchanging(change distid_state.change)
RETURNS TABLE (place int [], actor regrole, statement text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tables AS MATERIALIZED (
        SELECT top, rel, qualified AS copy, relname, relkind, reltype, relowner::regrole AS owner
        FROM unnest(change.tops) top, distid_state.tree(top) rel JOIN pg_class ON oid = rel, distid_state.copy_name(top, rel)
    ),
    sequences AS (
        SELECT tables.*, owned.*, dense_rank() OVER (ORDER BY seq)::int AS turn FROM tables, distid_state.owned_sequences(rel) owned
    )
    SELECT '{1}'::int[], owner, format('ALTER TABLE %s DROP COLUMN distid_ctid', copy) FROM tables
    WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = rel)
      AND EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (to_regclass(copy), 'distid_ctid'))
    UNION ALL
    SELECT '{0}', owner, format('SELECT distid_state.strip(%L, false)', copy) FROM tables
    UNION ALL
    SELECT '{2}', NULL, format('SELECT distid_state.conceal(%L, false)', copy)
    FROM tables LEFT JOIN pg_class class ON class.oid = to_regclass(copy) WHERE coalesce(relrewrite <> 0, distid_state.conceals())
    UNION ALL
    SELECT '{3}', owner, format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, copy, att) FROM sequences WHERE NOT is_identity
    UNION ALL
    SELECT ARRAY[3, turn, ordinality::int], owner, statement FROM sequences, distid_state.identity_moving(
        seq, copy, att, (rel, att) IN (SELECT rel, att FROM unnest(change.columns) WHERE is_narrow)) WITH ORDINALITY moving (statement)
    WHERE is_identity
    UNION ALL
    SELECT '{4}', NULL, format('SELECT distid_state.hand_over(%L, %L)', rel, copy) FROM tables
    WHERE rel IN (SELECT prrelid FROM pg_publication_rel) OR EXISTS (SELECT FROM distid_state.subscribed_parts(tables.rel))
    UNION ALL
    SELECT '{5}', NULL, 'DROP TABLE ' || string_agg(rel::text, ', ' ORDER BY rel) FROM tables HAVING count(*) > 0
    UNION ALL
    SELECT '{6}', NULL, format('ALTER TABLE %s RENAME TO %I', copy, relname) FROM tables
    UNION ALL
    SELECT '{6}', NULL, format('ALTER INDEX %s RENAME TO %I', qualified, class.relname)
    FROM unnest(change.dependants) JOIN tables USING (rel) JOIN pg_class class ON class.oid = object, distid_state.copy_name(top, object)
    WHERE kind = 'index' AND is_carried
    UNION ALL
    SELECT ARRAY[7, turn::int, ordinality::int], actor, statement FROM (
        SELECT *, row_number() OVER (ORDER BY catalog, object) AS turn FROM (
            SELECT 'pg_class'::regclass::oid, rel::oid, owner FROM tables
            UNION ALL
            SELECT 'pg_class'::regclass, seq, owner FROM sequences WHERE is_identity
            UNION ALL
            SELECT pg_type.tableoid, oid, owner FROM tables JOIN pg_type ON oid = reltype
            WHERE typacl IS NOT NULL OR obj_description(oid, 'pg_type') IS NOT NULL) objects (catalog, object, owner)
    ) objects, distid_state.properties(catalog, object, owner) WITH ORDINALITY
$$;
COMMENT ON FUNCTION distid_state.exchanging IS 'Internal: the actions that drop a change''s tables, and give the copies their names and rights';

-- Trying snowflakes in the expressions that an insert evaluates: checks, domains, generated columns,
-- indexes, statistics and partition keys. The rows are made up, and nothing is written.

CREATE OR REPLACE FUNCTION distid_state.key_expressions(key distid_state.survey) RETURNS TABLE (
    rel regclass,
    cols name[],      -- the columns of rel that hold the key
    who text,
    kind text,        -- 'rule' must hold, 'condition' should, 'unique' must differ, 'value' must not fail
    expression text
)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE reached AS (SELECT * FROM unnest(key.columns) WHERE declared::text !~ '[]]$'),
    tables AS (
        SELECT rel, array_agg(att) AS cols, array_agg(num) AS nums FROM reached GROUP BY rel
    ),
    generated AS (
        SELECT rel, attnum, attname, attinhcount, pg_get_expr(adbin, rel) AS formula,
               format_type(atttypid, atttypmod) AS declared, typcategory
        FROM tables JOIN pg_attrdef def ON adrelid = rel
        JOIN pg_attribute ON (attrelid, attnum) = (rel, adnum) AND attgenerated <> '' AND attnum <> ALL (nums)
        JOIN pg_type type ON type.oid = atttypid
        WHERE EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refobjid) = (def.tableoid, def.oid, rel) AND refobjsubid = ANY (nums))
    ),
    domains (rel, att, label, domain) AS (
        SELECT rel, att, label, declared::oid FROM reached WHERE is_root AND NOT is_narrow
        UNION
        SELECT rel, att, label, typbasetype FROM domains JOIN pg_type ON oid = domain WHERE typtype = 'd'
    ),
    expressions (rel, who, kind, expression) AS (
        -- A check on a child may just say which rows belong there, and one on several columns may
        -- fail only for the made-up row.
        SELECT rel, pg_describe_object(con.tableoid, con.oid, 0),
               CASE WHEN (rel, conkey) IN (SELECT rel, ARRAY[num] FROM reached WHERE is_root)
                    THEN 'rule' ELSE 'condition' END,
               pg_get_expr(conbin, conrelid)
        FROM tables JOIN pg_constraint con ON conrelid = rel
        WHERE contype = 'c' AND coninhcount = 0
          AND conkey && (nums || ARRAY(SELECT attnum FROM generated WHERE generated.rel = tables.rel))
        UNION ALL
        SELECT rel, format('domain %s of column %s', domain::regtype, label), 'rule',
               format('SELECT %s FROM (SELECT %I AS value) checked', pg_get_expr(conbin, 0), att)
        FROM domains JOIN pg_constraint ON contypid = domain AND contype = 'c'
        UNION ALL
        SELECT rel, format('generated column %s.%I', rel, attname),
               CASE WHEN EXISTS (SELECT FROM pg_index
                                 WHERE indrelid = rel AND indisunique AND NOT indkey::int2[] && nums
                                   AND attnum = ANY (indkey::int2[] || distid_state.columns_in(indexprs)))
                    THEN 'unique' ELSE 'value' END,
               quote_ident(attname)
        FROM generated JOIN tables USING (rel) WHERE attinhcount = 0
        UNION ALL
        -- A cast cuts a string that an insert would refuse.
        SELECT rel, format('the length of generated column %s.%I (%s)', rel, attname, declared), 'rule',
               format('%I::text = (%s)::text', attname, formula)
        FROM generated WHERE attinhcount = 0 AND typcategory = 'S'
        UNION ALL
        SELECT rel, format('index %s', indexrelid::regclass),
               CASE WHEN indisunique AND NOT indkey::int2[] && nums AND distid_state.columns_in(indexprs) && nums
                    THEN 'unique' ELSE 'value' END,
               format('ROW(%s)', concat_ws(', ', pg_get_expr(indexprs, rel), pg_get_expr(indpred, rel)))
        FROM tables JOIN pg_index ON indrelid = rel
        JOIN pg_class class ON class.oid = indexrelid AND NOT relispartition
        WHERE distid_state.columns_in(concat(indexprs, indpred)) && nums
        UNION ALL
        SELECT rel, pg_describe_object(stat.tableoid, stat.oid, 0), 'value',
               format('ROW(%s)', pg_get_expr(stxexprs, rel))
        FROM tables JOIN pg_statistic_ext stat ON stxrelid = rel
        WHERE distid_state.columns_in(stxexprs) && nums
        UNION ALL
        SELECT rel, format('the partition key of %s', rel), 'value', format('ROW(%s)', pg_get_expr(partexprs, rel))
        FROM tables JOIN pg_partitioned_table ON partrelid = rel
        WHERE distid_state.columns_in(partexprs) && nums
    )
    SELECT rel, cols, who, kind, expression FROM expressions JOIN tables USING (rel)
$$;
COMMENT ON FUNCTION distid_state.key_expressions IS
    'Internal: the expressions that read a key';

CREATE OR REPLACE FUNCTION distid_state.trial_query(
    tbl regclass, expression text, cols name[], id bigint, widen boolean) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH columns AS (
        SELECT attname, format_type(atttypid, atttypmod) AS declared, type.oid::regtype AS base, typcategory,
               CASE WHEN attgenerated <> '' AND attname <> ALL (cols)
                         AND strpos(expression, quote_ident(attname)) > 0
                    THEN pg_get_expr(adbin, adrelid) END AS formula
        FROM pg_attribute
        JOIN pg_type type ON type.oid = distid_state.base_type(atttypid)
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
    )
    SELECT format('SELECT (%s)::text FROM (SELECT *%s FROM (SELECT %s) stored) candidate', expression,
        string_agg(format(', (%s)::%s AS %I', formula, declared, attname), '') FILTER (WHERE formula IS NOT NULL),
        string_agg(format('%s::%s AS %I',
            CASE WHEN attname = ANY (cols) THEN id::text
                 WHEN typcategory IN ('B', 'N', 'S') AND base::oid < 16384 THEN '''1'''
                 WHEN typcategory = 'D' THEN '''2000-01-01 00:00'''
                 ELSE 'NULL' END,
            CASE WHEN attname = ANY (cols) AND widen THEN 'bigint' ELSE format_type(base, -1) END,
            attname), ', ') FILTER (WHERE formula IS NULL))
    FROM columns
$$;
COMMENT ON FUNCTION distid_state.trial_query IS
    'Internal: a query for an expression on a row with an ID in the key''s columns, and plain values in the others';

CREATE OR REPLACE FUNCTION distid_state.trial(
    tbl regclass, expression text, cols name[], id bigint, widen boolean,
    OUT result text, OUT fault text, OUT message text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Most messages may hold the value, and so differ for one and the same fault.
    SELECT result, CASE WHEN starts_with(failure, '42') THEN message ELSE failure END, message
    FROM distid_state.ask(tbl, distid_state.trial_query(tbl, expression, cols, id, widen))
$$;
COMMENT ON FUNCTION distid_state.trial IS
    'Internal: an expression''s value for a made-up row, or how it fails';

CREATE OR REPLACE FUNCTION distid_state.trial_findings(key distid_state.survey, next_id bigint) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Two neighbouring IDs catch a rule on id % n, and a value that drops the last digits. Two small
    -- keys show what is no fault of snowflakes.
    WITH outcomes AS (
        SELECT who, kind, big.result, small.result AS small_result,
               coalesce(big.message, next_big.message) AS message,
               coalesce(big.fault, next_big.fault) <> coalesce(small.fault, '') AS fails,
               'false' IN (big.result, next_big.result) AS is_false,
               big.result = next_big.result AND small.result <> next_small.result AS repeats
        FROM distid_state.key_expressions(key),
             distid_state.trial(rel, expression, cols, 2, widen => false) small,
             distid_state.trial(rel, expression, cols, 3, widen => false) next_small,
             distid_state.trial(rel, expression, cols, next_id, widen => true) big,
             distid_state.trial(rel, expression, cols, next_id + 1, widen => true) next_big
    ),
    verdicts (code, problem, who) AS (
        SELECT CASE WHEN fails OR kind = 'rule' AND is_false THEN '23514'
                    WHEN kind = 'unique' AND repeats THEN '23505' END,
               CASE WHEN fails OR kind = 'rule' AND is_false
                    THEN format('Snowflake IDs such as %s fail %s: %s.', next_id, who,
                                coalesce(message, 'it is false'))
                    WHEN message IS NOT NULL
                    THEN format('Snowflake IDs could not be tried in %s: %s.', who, message)
                    WHEN kind = 'condition' AND is_false AND small_result IS DISTINCT FROM 'false'
                    THEN format('Snowflake IDs such as %s may fail %s.', next_id, who)
                    WHEN repeats AND (kind = 'unique' OR starts_with(who, 'generated') AND length(result) > 5)
                    THEN format('Snowflake IDs %s and %s both give %s in %s.', next_id, next_id + 1, result, who)
                    WHEN kind = 'unique' AND strpos(coalesce(result, ''), next_id::text) = 0
                    THEN format('Two snowflake IDs may give the same value in %s, which must be unique.', who)
               END,
               who
        FROM outcomes
    )
    SELECT code, problem,
           format(CASE WHEN code IS NULL THEN 'Check that %s suits IDs of %s digits.'
                       ELSE 'Change or drop %s first.' END, who, length(next_id::text))
    FROM verdicts WHERE problem IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.trial_findings IS
    'Internal: the expressions that snowflakes fail, or with a NULL code those that they may fail';

-- Each checks first that the session's role owns the tables.
ALTER FUNCTION distid_state.conceal SECURITY DEFINER;
ALTER FUNCTION distid_state.hand_over SECURITY DEFINER;

-- The extension reads sequences and indexes by OID, whoever owns them.

CREATE OR REPLACE FUNCTION distid_state.may_query(rel regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$ SELECT true $$;
COMMENT ON FUNCTION distid_state.may_query IS 'Internal: whether a relation can be read without running its owner''s code';

CREATE OR REPLACE FUNCTION distid_state.sequence_state(seq oid)
RETURNS TABLE (last_value bigint, is_called boolean, obstacle text)
VOLATILE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'sequence_state';
COMMENT ON FUNCTION distid_state.sequence_state IS 'Internal: the row of a sequence, or why it is unknown';

CREATE OR REPLACE FUNCTION distid_state.indexed_keys(index oid, first_key bigint, last_key bigint, most int)
RETURNS bigint [] STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'indexed_keys_wrapper';
COMMENT ON FUNCTION distid_state.indexed_keys IS
    'Internal: the first values of an index on the way from one to another, or NULL if it cannot be read';

-- Would inserts work after a migration? These checks try the IDs that would come next against the
-- server, the existing keys, the partitions and the constraints. They draw no ID.

CREATE OR REPLACE FUNCTION distid_state.server_blockers(shard_id bigint DEFAULT NULL) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A plan may be read in a read-only transaction.
    SELECT code, problem || ' So every insert would fail.', remedy
    FROM distid_state.snowflake_problem(shard_id) WHERE code <> '25006'
$$;
COMMENT ON FUNCTION distid_state.server_blockers IS
    'Internal: why this server could make no snowflake';

CREATE OR REPLACE FUNCTION distid_state.row_blockers(key distid_state.survey, next_id bigint) RETURNS SETOF distid_state.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- No int can reach the IDs. And a key that already takes snowflakes may run ahead of the clock.
    WITH keys AS MATERIALIZED (SELECT * FROM unnest(key.columns) WHERE is_key AND is_root AND NOT (is_done OR is_narrow AND next_id > 2147483647))
    SELECT finding.* FROM keys, distid_state.highest_key(rel, att), LATERAL (
        -- A read-only plan goes without. The migration itself cannot be read-only.
        SELECT code, problem, remedy WHERE code <> '25006'
        UNION ALL
        SELECT '55000', format('Column %s holds %s, but the next snowflakes start at %s, so they could repeat a key.', label, highest, next_id),
               'Set distid.layout to the layout that made those keys, or to one with an earlier epoch, '
               'or use a segment tag that starts above them.'
        WHERE highest >= next_id) finding
$$;
COMMENT ON FUNCTION distid_state.row_blockers IS
    'Internal: whether an existing key lies above the IDs that would come next';

CREATE OR REPLACE FUNCTION distid_state.insert_blockers(key distid_state.survey, read_rows boolean, shard_id bigint DEFAULT NULL)
RETURNS SETOF distid_state.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    next_id bigint;
BEGIN
    RETURN QUERY SELECT DISTINCT * FROM distid_state.trigger_findings(key) finding WHERE finding.code IS NOT NULL ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.server_blockers(shard_id);
    IF FOUND THEN
        RETURN;
    END IF;

    next_id := @extschema@.snowflake_at(clock_timestamp());
    RETURN QUERY SELECT '23514',
        format('No partition of %s takes snowflake IDs such as %s in %I.', rel, next_id, att),
        format('Add a partition to %s that does. For ranges, snowflake_partitions makes them.', rel)
    FROM unnest(key.columns)
    WHERE is_root AND NOT is_narrow AND NOT distid_state.has_partition(rel, att, next_id)
    ORDER BY 2;
    RETURN QUERY
        SELECT * FROM distid_state.trial_findings(key, next_id) finding
        WHERE finding.code IS NOT NULL ORDER BY 2;
    IF read_rows THEN
        RETURN QUERY SELECT * FROM distid_state.row_blockers(key, next_id);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.insert_blockers IS
    'Internal: why inserts would fail, or repeat a key, after a migration';

-- What a migration and a revert do to a key's sequences, and to the defaults that name them.

CREATE OR REPLACE FUNCTION distid_state.key_defaults(key distid_state.survey, shard_id bigint, keep_sequence boolean)
RETURNS TABLE (rel regclass, seq regclass, shard bigint, is_changed boolean)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH named AS MATERIALIZED (
        SELECT rel, min(seq::oid) AS seq FROM unnest(key.sequences) seq, distid_state.sequence_defaults(seq) WHERE att = key.col GROUP BY rel
    )
    -- A partition or child keeps a sequence or a shard of its own.
    SELECT rel, wanted.*, NOT is_done OR calls IS NOT NULL AND (
        (calls = 'snowflake_nextval') <> (wanted.seq IS NOT NULL) OR old.shard_id IS DISTINCT FROM shard)
    FROM unnest(key.columns) LEFT JOIN named own USING (rel), distid_state.generator_call(old_default) old, LATERAL (
        SELECT CASE WHEN keep_sequence THEN coalesce(own.seq, (SELECT seq FROM named WHERE rel = key.tbl), key.sequences[1]) END::regclass,
               coalesce(CASE WHEN rel <> key.tbl THEN old.shard_id END, key_defaults.shard_id, old.shard_id)) wanted (seq, shard)
    WHERE is_key
$$;
COMMENT ON FUNCTION distid_state.key_defaults IS 'Internal: what each table of a key draws from after a migration';

CREATE OR REPLACE FUNCTION distid_state.snowflake_default(seq regclass, shard_id bigint) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- With exact types, no overload that another role has made can take the call.
    SELECT format('%s.%s(%s)', '@extschema@', CASE WHEN seq IS NULL THEN 'snowflake_next' ELSE 'snowflake_nextval' END,
                  concat_ws(', ', quote_literal(seq) || '::pg_catalog.regclass', shard_id || '::bigint'))
$$;
COMMENT ON FUNCTION distid_state.snowflake_default IS 'Internal: a default that draws snowflakes';

CREATE OR REPLACE FUNCTION distid_state.sharers(key distid_state.survey, calling text) RETURNS TABLE (rel regclass, att name, seq regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT rel, att, seq FROM unnest(key.sequences) seq, distid_state.sequence_defaults(seq)
    WHERE CASE WHEN calls = calling AND (rel, att) NOT IN (SELECT rel, att FROM unnest(key.columns) WHERE is_key)
                    AND (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = rel)
               THEN (SELECT bool_and(distid_state.base_type(declared) = 'int8'::regtype) FROM unnest((distid_state.survey_of(rel, att)).columns)) END
$$;
COMMENT ON FUNCTION distid_state.sharers IS
    'Internal: the other bigint keys whose default is one call on a key''s sequence, and which change with it';

CREATE OR REPLACE FUNCTION distid_state.must_remake(seq regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, seq, 'i')) THEN
        RETURN true;
    ELSIF to_regclass('pg_catalog.pg_dist_object') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_object WHERE (classid, objid) = ('pg_class'::regclass, seq));
END
$$;
COMMENT ON FUNCTION distid_state.must_remake IS
    'Internal: whether a sequence must be made again: an identity''s goes with it, and Citus alters none that it has distributed';

CREATE OR REPLACE FUNCTION distid_state.resetting(seq regclass, options text, restarts boolean) RETURNS TABLE (actor regrole, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner pg_catalog.regrole := distid_state.owner_of(seq);
    old pg_catalog.record;
    new_name pg_catalog.text;
BEGIN
    IF NOT distid_state.must_remake(seq) THEN
        RETURN QUERY SELECT NULL::regrole, concat('ALTER SEQUENCE ', seq, ' ', options, CASE WHEN restarts THEN ' RESTART' END);
        RETURN;
    END IF;
    SELECT relname, relpersistence, attrelid::regclass AS rel, attname AS att, atthasdef, deptype = 'i' AS is_identity INTO old
    FROM pg_class class LEFT JOIN (pg_depend JOIN pg_attribute ON (refclassid, attrelid, attnum) = ('pg_class'::regclass, refobjid, refobjsubid))
        ON (classid, objid) = (class.tableoid, class.oid) WHERE class.oid = seq;
    -- Citus makes a sequence on its workers outside this transaction, where the old one still has the name.
    new_name := CASE WHEN old.is_identity THEN seq::text ELSE distid_state.free_name(seq, '', '_new', '', 1) END;
    RETURN QUERY SELECT NULL::regrole, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', old.rel, old.att) WHERE old.is_identity;
    RETURN QUERY SELECT owner, concat('CREATE ', CASE old.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'SEQUENCE ', new_name, ' ', options);
    -- Citus refuses OWNED BY for its tables, and has this function to the same effect.
    RETURN QUERY SELECT owner, format(
        CASE WHEN old.rel IN (SELECT rel FROM distid_state.citus_tables()) THEN 'SELECT pg_catalog.worker_record_sequence_dependency(%L, %L, %L)'
             ELSE 'ALTER SEQUENCE %s OWNED BY %s.%I' END, new_name, old.rel, old.att)
    WHERE old.rel IS NOT NULL;
    IF old.is_identity IS NOT TRUE THEN
        -- Only the one connection that renames it on a worker can use the new name.
        RETURN QUERY SELECT NULL::regrole, 'SET LOCAL citus.multi_shard_modify_mode = sequential';
        -- Citus makes it when a table that needs the sequence is altered.
        RETURN QUERY SELECT NULL::regrole, format('ALTER TABLE %s ALTER COLUMN %I DROP DEFAULT', old.rel, old.att) WHERE NOT old.atthasdef;
        RETURN QUERY SELECT NULL::regrole, format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', rel, att,
                                                  replace(pg_get_expr(adbin, 0), quote_literal(seq), quote_literal(new_name)))
        FROM distid_state.sequence_defaults(seq) JOIN pg_attribute ON (attrelid, attname) = (rel, att)
        JOIN pg_attrdef ON (adrelid, adnum) = (rel, attnum);
        RETURN QUERY VALUES (NULL::regrole, format('DROP SEQUENCE %s', seq)), (NULL, format('ALTER SEQUENCE %s RENAME TO %I', new_name, old.relname));
    END IF;
    RETURN QUERY SELECT * FROM distid_state.properties('pg_class'::regclass, seq, owner);
END
$$;
COMMENT ON FUNCTION distid_state.resetting IS 'Internal: the actions that give a sequence other options, under its name';

CREATE OR REPLACE FUNCTION distid_state.sequence_setter() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- A dump that names no ordinary role restores anywhere.
    SELECT CASE WHEN pg_has_role(proowner, 'pg_database_owner', 'USAGE') THEN 'pg_database_owner'::regrole ELSE proowner::regrole END
    FROM pg_proc WHERE oid = '@extschema@.snowflake_nextval(regclass)'::regprocedure AND prosecdef
$$;
COMMENT ON FUNCTION distid_state.sequence_setter IS 'Internal: the role by which the portable edition sets kept sequences; NULL in the extension';

CREATE OR REPLACE FUNCTION distid_state.keeping(seq regclass, shard_id bigint)
RETURNS TABLE (actor regrole, statement text, note text)
LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT step.*, format('ACCESS EXCLUSIVE lock on the sequence; no rewrite. Keeps %s for currval and lastval. A plain nextval %s.', seq,
                          CASE WHEN old_increment IN (1, -1) AND distid_state.sequence_setter() IS NULL
                               THEN 'gives a snowflake where distid is preloaded, and fails elsewhere' ELSE 'fails' END)
    FROM pg_sequence, distid_state.is_kept(seq) is_kept, LATERAL (
        SELECT CASE WHEN is_kept THEN 9223372036854775807 - seqincrement + 1 ELSE seqincrement END) old (old_increment), LATERAL (
        SELECT * FROM distid_state.resetting(seq, distid_state.kept_options(old_increment, seqstart, shard_id), restarts => seqmin < 0)
        UNION ALL
        -- A sequence that was never called would give its first number, whatever its options.
        SELECT NULL, format('SELECT pg_catalog.setval(%1$L, last_value) FROM %1$s', seq)
        UNION ALL
        SELECT NULL, format('GRANT SELECT, UPDATE ON SEQUENCE %s TO %s', seq, setter)
        FROM distid_state.sequence_setter() setter WHERE setter IS NOT NULL
    ) step
    WHERE seqrelid = seq AND (NOT is_kept OR seqcache <> shard_id + 2)
$$;
COMMENT ON FUNCTION distid_state.keeping IS 'Internal: the actions that make a sequence a kept one; none if it is';

CREATE OR REPLACE FUNCTION distid_state.sequence_rights_blockers(sequences regclass [], are_kept boolean) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT '42501', format('The change %s %s, which belongs to role %s.', CASE WHEN are_kept THEN 'alters' ELSE 'drops' END, seq, owner),
           format('Run it as a role that is also a member of %s.', owner)
    FROM unnest(sequences) seq, distid_state.owner_of(seq) owner WHERE NOT pg_has_role(owner, 'USAGE')
    UNION ALL
    SELECT '42501', format('Role %s may not create objects in schema %s, so it cannot make %s again.', owner, home, seq),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first, and revoke it afterwards.', home, owner)
    FROM unnest(sequences) seq, LATERAL (SELECT relowner::regrole, relnamespace::regnamespace FROM pg_class WHERE oid = seq) class (owner, home)
    WHERE are_kept AND home::text !~ '^pg_temp' AND NOT has_schema_privilege(owner, home, 'CREATE') AND distid_state.must_remake(seq)
$$;
COMMENT ON FUNCTION distid_state.sequence_rights_blockers IS 'Internal: the rights that are missing to change or drop sequences';

CREATE OR REPLACE FUNCTION distid_state.sharer_surveys(key distid_state.survey, calling text) RETURNS SETOF distid_state.survey
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sharers AS (SELECT * FROM distid_state.sharers(key, calling))
    SELECT distid_state.survey_of(rel, att) FROM sharers own
    WHERE NOT EXISTS (SELECT FROM pg_inherits JOIN sharers ON rel = inhparent WHERE (inhrelid, att) = (own.rel, own.att))
$$;
COMMENT ON FUNCTION distid_state.sharer_surveys IS 'Internal: the surveys of a key''s sharers, one for each hierarchy';

-- Moving a key to snowflakes: the plan, and running it. All of it has the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.migration_switch(key distid_state.survey, shard_id bigint, keep_sequence boolean)
RETURNS distid_state.action []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sequences AS (SELECT * FROM distid_state.column_sequences(key.tbl, key.col)),
    defaults AS (
        SELECT *, distid_state.snowflake_default(seq, shard) AS wanted
        FROM distid_state.key_defaults(key, shard_id, keep_sequence) JOIN unnest(key.columns) USING (rel) WHERE is_key
    ),
    shards AS (SELECT DISTINCT ON (seq) seq, shard FROM sequences LEFT JOIN defaults USING (seq) ORDER BY seq, rel <> key.tbl, rel),
    actions (phase, seq, place, actor, statement, note) AS (
        SELECT 1, seq, ordinality, actor, statement, note
        FROM shards, distid_state.keeping(seq, shard) WITH ORDINALITY WHERE keep_sequence
        UNION ALL
        SELECT 1, seq, 0, NULL, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', identity_of, key.col),
               format('ACCESS EXCLUSIVE lock; no rewrite. Drops sequence %s, so that code which still calls it fails.', seq)
        FROM sequences WHERE identity_of IS NOT NULL AND NOT keep_sequence
        UNION ALL
        -- One statement serves the whole hierarchy, unless its tables differ.
        SELECT 2, NULL, 0, NULL, format('ALTER TABLE %s%s ALTER COLUMN %I SET DEFAULT %s', CASE WHEN differ THEN 'ONLY ' END, rel, att, wanted),
               concat('ACCESS EXCLUSIVE lock; no rewrite. Existing rows keep their keys.', ' The old default was ' || old_default || '.')
        FROM defaults, (SELECT NOT bool_and(is_changed) OR count(DISTINCT wanted) > 1 FROM defaults) family (differ)
        WHERE is_changed AND (differ OR rel = key.tbl)
        UNION ALL
        SELECT 2, NULL, 1, NULL, format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', rel, att, distid_state.snowflake_default(seq, shard)),
               format('ACCESS EXCLUSIVE lock; no rewrite. This column shares sequence %s, so it moves to snowflakes too.', seq)
        FROM distid_state.sharers(key, 'nextval') JOIN shards USING (seq) WHERE keep_sequence
        UNION ALL
        SELECT 3, seq, 0, NULL, format('DROP SEQUENCE %s', seq), 'ACCESS EXCLUSIVE lock on the sequence; no rewrite. Code that still calls it fails.'
        FROM sequences WHERE identity_of IS NULL AND NOT keep_sequence
    )
    SELECT ARRAY(SELECT (actor, statement, note)::distid_state.action FROM actions ORDER BY phase, seq, place, statement)
$$;
COMMENT ON FUNCTION distid_state.migration_switch IS 'Internal: what moves a bigint key to snowflakes, once its locks are held';

CREATE OR REPLACE FUNCTION distid_state.migration_of(
    tbl regclass, col name, read_rows boolean, shard_id bigint DEFAULT NULL, keep_sequence boolean DEFAULT true,
    OUT key distid_state.survey, OUT blockers distid_state.finding [], OUT locked regclass [], OUT actions distid_state.action [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    change distid_state.change;
    switch distid_state.action[];
    sharer distid_state.survey;
    recording distid_state.action[];
BEGIN
    key := distid_state.survey_of(tbl, col);
    IF keep_sequence IS NULL OR shard_id NOT BETWEEN 0 AND 2147483647 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = CASE WHEN keep_sequence IS NULL THEN 'keep_sequence must not be null' ELSE 'shard_id is out of range' END,
            DETAIL = format('shard_id is %L, and keep_sequence is %L.', shard_id, keep_sequence::text),
            HINT = 'Give one of this database''s shard IDs, and true or false. Or leave them out.';
    END IF;
    blockers := ARRAY(SELECT finding FROM distid_state.key_blockers(key) finding ORDER BY problem);
    actions := '{}';
    IF blockers <> '{}' THEN
        RETURN;
    END IF;
    switch := distid_state.migration_switch(key, shard_id, keep_sequence);
    IF switch = '{}' AND NOT EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow) THEN
        RETURN;
    END IF;
    change := distid_state.change_of(key.columns, is_online => false, copies_all => false);
    locked := change.locked;
    blockers := ARRAY(SELECT distid_state.citus_blockers(key, 'migrate')) || ARRAY(
        SELECT ('55000', format('Column %s is being widened online.', label),
                'Run the rest of key_widening_plan first, or call key_widening_cancel.')::distid_state.finding
        FROM unnest(key.columns) JOIN pg_trigger ON (tgrelid, tgname) = (rel, 'distid_widening') WHERE is_narrow
    ) || distid_state.change_blockers(change)
      || ARRAY(SELECT distid_state.sequence_rights_blockers(key.sequences, keep_sequence))
      || ARRAY(SELECT finding FROM distid_state.sequence_findings(key, keep_sequence) finding WHERE code IS NOT NULL ORDER BY problem)
      || ARRAY(SELECT distid_state.insert_blockers(key, read_rows, shard_id));
    FOR sharer IN SELECT * FROM distid_state.sharer_surveys(key, 'nextval') WHERE keep_sequence LOOP
        recording := recording || distid_state.old_keys_actions(sharer);
        locked := locked || ARRAY(SELECT distid_state.family(sharer.tbl) EXCEPT SELECT unnest(locked) ORDER BY 1);
        blockers := blockers || ARRAY(
            SELECT distid_state.citus_blockers(sharer, 'migrate')
            UNION SELECT distid_state.rights_blockers(distid_state.change_of(sharer.columns, is_online => false, copies_all => false))
            UNION SELECT distid_state.insert_blockers(sharer, read_rows, shard_id)
            EXCEPT SELECT finding FROM unnest(blockers) finding);
    END LOOP;
    IF blockers = '{}' THEN
        actions := distid_state.change_actions(change, distid_state.copying(change, has_rows => true))
                || distid_state.old_keys_actions(key) || recording || switch || ARRAY(SELECT distid_state.analyzing(change));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_of IS 'Internal: what stops a migration, or else its locks and actions; none once it is done';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan(
    tbl regclass, col name, shard_id bigint DEFAULT NULL, keep_sequence boolean DEFAULT true)
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql ROWS 10 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    SELECT row_number() OVER (ORDER BY phase, place)::int, statement, note
    FROM distid_state.migration_of(tbl, col, true, shard_id, keep_sequence), LATERAL (
        SELECT 1, ordinality, NULL, format('Blocked: %s %s', problem, remedy) FROM unnest(blockers) WITH ORDINALITY
        UNION ALL
        SELECT 1, 0, NULL, format('Nothing to do: %s.%I already takes snowflakes.', tbl, (key).col) WHERE blockers = '{}' AND actions = '{}'
        UNION ALL
        SELECT 1, 0, format('SELECT distid_state.take_locks(%L)', locked),
               'ACCESS EXCLUSIVE locks, all or none, in short tries; no rewrite. Reads and writes then wait until the transaction ends.'
        WHERE actions <> '{}'
        UNION ALL
        SELECT 2, ordinality, distid_state.action_text(actor, statement), note FROM unnest(actions) WITH ORDINALITY
        UNION ALL
        SELECT 3, ordinality, NULL, format('Warning: %s %s', problem, remedy) FROM distid_state.migration_warnings(key, keep_sequence) WITH ORDINALITY
    ) steps (phase, place, statement, note)
    ORDER BY 1
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan(regclass, name, bigint, boolean) IS
    'The statements that snowflake_migrate would run, or what blocks them; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.migration_prepare(tbl regclass, col name, shard_id bigint, keep_sequence boolean)
RETURNS distid_state.action []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    migration pg_catalog.record;
    held pg_catalog.regclass[];
    warning pg_catalog.record;
BEGIN
    -- A kept sequence needs one connection to each Citus worker, and reading the keys would open several.
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true) FROM distid_state.citus_tables() WHERE rel = tbl;
    -- Two migrations of one table would wait for each other if either kept a weak lock from the first look. So that
    -- is rolled back, and rows are read only under the real locks. If the look under those needs others, start again.
    LOOP
        BEGIN
            IF held IS NOT NULL THEN
                PERFORM distid_state.take_locks(held);
            END IF;
            migration := distid_state.migration_of(tbl, col, held IS NOT NULL, shard_id, keep_sequence);
            PERFORM distid_state.refuse(format('cannot migrate %s.%I to snowflake IDs', tbl, (migration.key).col), migration.blockers);
            EXIT WHEN migration.locked = held;
            FOR warning IN
                SELECT * FROM distid_state.migration_warnings(migration.key, keep_sequence)
                WHERE held IS NULL AND migration.actions <> '{}' AND current_setting('client_min_messages') <> 'error'
            LOOP
                RAISE WARNING USING MESSAGE = warning.problem, HINT = warning.remedy;
            END LOOP;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
        END;
        EXIT WHEN migration.actions = '{}';
        PERFORM distid_state.require_read_committed('snowflake_migrate');
        -- Only a draw proves that the new default works: worker ID, layout, clock and lease.
        PERFORM CASE WHEN shard_id IS NULL THEN @extschema@.snowflake_next() ELSE @extschema@.snowflake_next(shard_id) END;
        held := migration.locked;
    END LOOP;
    IF migration.actions = '{}' THEN
        RAISE NOTICE '% already takes snowflakes', format('%s.%I', tbl, (migration.key).col);
    END IF;
    RETURN migration.actions;
END
$$;
COMMENT ON FUNCTION distid_state.migration_prepare IS 'Internal: takes a migration''s locks and returns its actions, or refuses';

-- The statements run under the caller's search_path, as they would by hand: event triggers, and the
-- functions of checks and indexes, may rely on it. So this sets none, and every name in it is qualified.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_migrate(
    tbl regclass, col name, shard_id bigint DEFAULT NULL, keep_sequence boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.perform(distid_state.migration_prepare(tbl, col, shard_id, keep_sequence), pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migrate(regclass, name, bigint, boolean) IS
    'Makes snowflakes a column''s default, widens it and its references, and keeps or drops its sequence';

-- snowflake_migration_plan_all, and the record of what it found.

CREATE OR REPLACE FUNCTION distid_state.remembered_migration(OUT moved text [], OUT skipped text [])
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT moved, skipped FROM jsonb_to_record(coalesce((
        SELECT substr(prosrc, 4) FROM pg_proc WHERE (proname, pronamespace, pronargs) = ('whole_migration', 'distid_tags'::regnamespace, 1)
    ), '{}')::jsonb) AS lists (moved text[], skipped text[])
$$;
COMMENT ON FUNCTION distid_state.remembered_migration IS
    'Internal: the keys that whole migrations have found, and the tables and columns that they skipped; NULL before the first';

CREATE OR REPLACE FUNCTION distid_state.remember_migration(keys text [], skip text []) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.require_admin();
    SELECT distid_state.write_record('distid_tags.whole_migration(boolean)', 'void', '-- '::text || jsonb_build_object(
        'moved', ARRAY(SELECT DISTINCT unnest(moved || keys) ORDER BY 1),
        'skipped', ARRAY(SELECT unnest(skipped || skip) EXCEPT SELECT unnest(keys) ORDER BY 1)))
    FROM distid_state.remembered_migration()
$$;
COMMENT ON FUNCTION distid_state.remember_migration IS 'Admin: has distid_check() watch for keys and references that a whole migration lacks';

CREATE OR REPLACE FUNCTION distid_state.skip_labels(skipped distid_state.key_column []) RETURNS text []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT unnest(CASE WHEN count(*) = (SELECT count(*) FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped)
                           THEN ARRAY[rel::text] ELSE array_agg(label) END)
        FROM unnest(skipped) WHERE is_root GROUP BY rel ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.skip_labels IS 'Internal: the names of some columns, or that of their table if they are all of it';

CREATE OR REPLACE FUNCTION distid_state.entangled_keys(keys distid_state.key_column []) RETURNS SETOF distid_state.key_column
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH words AS MATERIALIZED (
        SELECT DISTINCT lower(found[1]) AS word, source ~* 'pg_get_serial_sequence' AS may_ask
        FROM distid_state.late_bound_code(), regexp_matches(source, '[[:alnum:]_]+', 'g') found
    )
    SELECT DISTINCT own FROM unnest(keys) own LEFT JOIN distid_state.column_sequences(rel, att) ON true
    LEFT JOIN pg_class class ON class.oid = seq
    WHERE seq IS NULL
       OR (SELECT count(*) FROM pg_depend WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, seq, 'n')) > (identity_of IS NULL)::int
       OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = ('pg_class'::regclass, seq) AND deptype IN ('i', 'e') AND refobjid <> rel)
       OR lower(substring(relname FROM '[[:alnum:]_]+')) IN (SELECT word FROM words)
       OR (SELECT lower(substring(relname FROM '[[:alnum:]_]+')) FROM pg_class WHERE oid = rel) IN (SELECT word FROM words WHERE may_ask)
$$;
COMMENT ON FUNCTION distid_state.entangled_keys IS
    'Internal: the keys whose sequences other code may use; it spares sequence_findings reading all code for each of the rest';

CREATE OR REPLACE FUNCTION distid_state.whole_findings(keys distid_state.key_column [], skipped distid_state.key_column [])
RETURNS SETOF distid_state.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    whole pg_catalog.record := distid_state.database_survey(keys, '{}', skipped);
    key distid_state.survey := whole.key;
    narrow pg_catalog.text[] := ARRAY(SELECT label FROM unnest(key.columns) WHERE is_root AND is_narrow ORDER BY label);
BEGIN
    RETURN QUERY
        SELECT '55000', format('These columns are keys or hold one, and are narrow: %s%s.', array_to_string(narrow[:20], ', '),
                               ' and ' || nullif(greatest(cardinality(narrow) - 20, 0), 0) || ' more'),
               'Run the statements of key_widening_plan_all() first, or name them in skip.' WHERE narrow <> '{}'
        UNION ALL
        SELECT '55000', format('Column %s is skipped and narrow, but has a foreign key to a key that is not skipped.', label),
               'Widen it, or skip that key too.' FROM unnest(whole.left_out) label;
    IF FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT '55000', format('Column %s is left out, but shares sequence %s with a key that is not.', label, seq),
               'Give it a sequence of its own, skip all that use this one, or move them all with snowflake_migrate.'
        FROM unnest(skipped), distid_state.column_sequences(rel, att) WHERE is_root AND seq = ANY (key.sequences)
        UNION ALL
        SELECT '42501', format('The change alters %s, which belongs to role %s.', rel, owner),
               format('Run it as a role that is also a member of %s, or name the table in skip.', owner)
        FROM unnest(key.columns), distid_state.owner_of(rel) owner WHERE is_key AND NOT pg_has_role(owner, 'USAGE')
        UNION ALL
        SELECT blocker.* FROM unnest(keys), distid_state.schema_blockers(rel, current_user) blocker
        UNION ALL
        SELECT * FROM distid_state.sequence_rights_blockers(key.sequences, true)
        UNION ALL
        SELECT * FROM distid_state.citus_blockers(key, 'migrate');
    IF FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM distid_state.insert_blockers(key, read_rows => true);
    RETURN QUERY SELECT * FROM distid_state.option_findings(key, keep_sequence => true) UNION
        SELECT finding.* FROM distid_state.entangled_keys(keys), distid_state.sequence_findings(distid_state.survey_of(rel, att)) finding ORDER BY problem;
    -- What the warnings say of sequences and their sharers takes a survey of one key, and is said above.
    key.sequences := '{}';
    RETURN QUERY SELECT NULL, * FROM distid_state.migration_warnings(key);
END
$$;
COMMENT ON FUNCTION distid_state.whole_findings IS 'Internal: what stops the migration of some keys, and with a NULL code what to know of it';

CREATE OR REPLACE FUNCTION distid_state.migration_all(skip text [], schemas name []) RETURNS TABLE (statement text, note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    skipped distid_state.key_column[] := distid_state.listed_columns('skip', skip, schemas);
    serials distid_state.key_column[] := ARRAY(SELECT own FROM distid_state.database_keys('{sequence}', skipped));
    keys distid_state.key_column[] := ARRAY(SELECT own FROM unnest(serials) own WHERE NOT distid_state.is_mere_number(own));
    numbers distid_state.key_column[] := ARRAY(SELECT own FROM unnest(serials) own EXCEPT SELECT own FROM unnest(keys) own);
    quiet pg_catalog.text[] := distid_state.skip_labels(skipped);
    is_admin boolean := has_function_privilege('distid_state.remember_migration(text[], text[])', 'EXECUTE');
    recording pg_catalog.text := CASE WHEN is_admin THEN format('distid_state.remember_migration(%L, %L)', ARRAY(SELECT label FROM unnest(keys)), quiet) END;
    findings distid_state.finding[];
BEGIN
    findings := ARRAY(SELECT finding FROM distid_state.whole_findings(keys, skipped || numbers) finding WHERE keys <> '{}');
    RETURN QUERY SELECT NULL, format('Blocked: %s %s', problem, remedy) FROM unnest(findings) WHERE code IS NOT NULL;
    IF NOT FOUND THEN
        RETURN QUERY SELECT NULL, format('Warning: %s %s', problem, remedy) FROM unnest(findings);
        RETURN QUERY SELECT NULL, format('Left out: %s is not in its table''s primary key, and nothing references it, so it keeps its small '
            'numbers. To move it too, call snowflake_migrate(%L, %L).', label, rel, att) FROM unnest(numbers) ORDER BY label;
        RETURN QUERY SELECT NULL, 'Warning: distid_check() will not watch for later serial keys and narrow references. '
            'For that, run the plan as a role that is also a member of the database''s owner.' WHERE keys <> '{}' AND NOT is_admin;
        -- Each call would repeat the plan's warnings.
        RETURN QUERY SELECT concat(
                format('SELECT %s.snowflake_migrate(%L, %L)', '@extschema@', rel, att), CASE ordinality WHEN 1 THEN ', ' || recording END,
                ' FROM pg_catalog.set_config(''client_min_messages'', ''error'', true)'),
            concat('A short lock; no rewrite. Existing rows keep their keys.', ' The old default was ' || old_default || '.')
        FROM unnest(keys) WITH ORDINALITY;
        IF NOT FOUND THEN
            RETURN QUERY SELECT 'SELECT ' || recording, 'Keeps distid_check() quiet about what skip names.'
            FROM distid_state.remembered_migration() earlier WHERE is_admin AND NOT earlier.skipped @> quiet;
        END IF;
        RETURN QUERY SELECT NULL, 'Nothing to do: every key takes snowflakes or a tag, or is left out.' WHERE NOT FOUND;
    END IF;
    RAISE SQLSTATE 'DI000';  -- Gives back all locks.
EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.migration_all IS 'Internal: snowflake_migration_plan_all, with the schemas of the caller''s search_path';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan_all(skip text [] DEFAULT '{}')
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql AS $$
    SELECT ordinality::pg_catalog.int4, statement, note FROM distid_state.migration_all(skip, pg_catalog.current_schemas(false)) WITH ORDINALITY
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan_all(text []) IS
    'A statement for each key that a sequence or identity feeds, which moves it to snowflakes; changes nothing';

-- Columns that no foreign key leads to, but whose names say that they hold a key.

CREATE OR REPLACE FUNCTION distid_state.spelt_out(identifier text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT btrim(regexp_replace(
        lower(regexp_replace(identifier COLLATE "default", '([a-z0-9])([A-Z])', E'\\1_\\2', 'g')),
        '[[:punct:][:space:]]+', '_', 'g'), '_')
$$;
COMMENT ON FUNCTION distid_state.spelt_out IS
    'Internal: a name in lower case with underscores between its words and no other punctuation';

CREATE OR REPLACE FUNCTION distid_state.reference_endings(tbl name, col name) RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE ROWS 6 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    noun pg_catalog.text := substring(distid_state.spelt_out(tbl) FROM '[^_]*$');
    key pg_catalog.text := distid_state.spelt_out(col);
BEGIN
    -- For shop_orders.id: order_id, orders_id, OrderId, orderid, parent_order_id, order_ids.
    -- For a key with a telling name, such as order_no or uid: that name too.
    RETURN QUERY SELECT form || ending
    FROM unnest(ARRAY[noun, regexp_replace(noun, '(?<=.)s$', ''), regexp_replace(regexp_replace(noun, 'ies$', 'y'), '(?<=.)es$', '')]) form,
         unnest(ARRAY['id', key]) ending WHERE noun <> ''
    UNION
    SELECT replace(substring(key FROM '(?:[^_]+_)?[^_]+$'), '_', '') WHERE key ~ '_|.id$';
END
$$;
COMMENT ON FUNCTION distid_state.reference_endings IS 'Internal: how the names of references to a key tend to end, without punctuation';

CREATE OR REPLACE FUNCTION distid_state.key_endings(key distid_state.survey) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT coalesce(jsonb_object_agg(ending, label), '{}')
    FROM unnest(key.columns) JOIN pg_class ON oid = rel, distid_state.reference_endings(relname, att) ending WHERE is_key AND is_root
$$;
COMMENT ON FUNCTION distid_state.key_endings IS 'Internal: the keys of a survey, by the endings of their references';

CREATE OR REPLACE FUNCTION distid_state.named_key(identifier text, endings jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    words pg_catalog.text := distid_state.spelt_out(identifier);
    ending pg_catalog.text := regexp_replace(words, '(_seq|s)$', '');
BEGIN
    RETURN coalesce(
        endings ->> substring(ending FROM '[^_]*$'), endings ->> replace(substring(ending FROM '[^_]+_[^_]+$'), '_', ''),
        endings ->> replace(substring(words FROM '[^_]+_[^_]+$'), '_', ''),
        -- Not delayed_by or multiple_of: a date takes no bigint, so widening those would do harm.
        CASE WHEN words ~ ('_(ids?|fk)_?([0-9]*|seq)$|^(id|fk)_|^(author|owner|parent|creator|sender|recipient|assignee|user|customer)$'
            '|ed_by$|(assigned|reply|belongs)_to$|(duplicate|child|part|members?|followers?|copy|revision)_of$')
              AND words !~ '(delayed|extended|shifted|postponed|increased|decreased|reduced|multiplied|divided|incremented)_by$' THEN '' END);
END
$$;
COMMENT ON FUNCTION distid_state.named_key IS
    'Internal: the key that a name points to; empty if it is named like a reference to none of them, and NULL if like no reference';

CREATE OR REPLACE FUNCTION distid_state.is_short(declared regtype, modifier int) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN typtype = 'd' THEN distid_state.is_short(typbasetype, typtypmod)
                WHEN typcategory = 'A' THEN distid_state.is_short(typelem, modifier)
                WHEN typname IN ('varchar', 'bpchar') THEN modifier - 4 BETWEEN 0 AND 18
                WHEN typname = 'numeric' THEN modifier >= 4 AND (modifier - 4) / 65536 - (modifier - 4) % 65536 < 19
                ELSE typname IN ('int2', 'int4', 'float4', 'float8') END
    FROM pg_type WHERE oid = declared
$$;
COMMENT ON FUNCTION distid_state.is_short IS
    'Internal: whether a type takes small integers, but not every bigint exactly';

CREATE OR REPLACE FUNCTION distid_state.other_columns(key distid_state.survey) RETURNS TABLE (
    rel regclass, rel_name name, att name, turn bigint, base regtype, label text, is_table boolean,
    is_short boolean,  -- it cannot hold every bigint
    is_tight boolean,  -- it is short, or a string with little room beside one
    named_key text,    -- as that function gives it
    original text)     -- the column of the survey that it seems to be a copy of
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off AS $$
    WITH reached AS MATERIALIZED (SELECT rel, att, label, relname FROM unnest(key.columns) JOIN pg_class ON oid = rel),
    endings AS MATERIALIZED (SELECT distid_state.key_endings(key) AS endings),
    columns AS MATERIALIZED (
        SELECT attrelid, relname, relkind, attname, atttypid, atttypmod, attinhcount, atthasdef OR attidentity <> '' AS has_generator,
               row_number() OVER (PARTITION BY attrelid ORDER BY attnum) AS turn
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
        WHERE attnum > 0 AND NOT attisdropped AND attrelid IN (SELECT distid_state.user_tables())
    ),
    types AS MATERIALIZED (
        SELECT atttypid, atttypmod, base, is_short, is_short OR base IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod - 4 BETWEEN 0 AND 40 AS is_tight
        FROM (SELECT DISTINCT atttypid, atttypmod FROM columns) declared, distid_state.base_type(atttypid) base,
             distid_state.is_short(atttypid, atttypmod) is_short
    ),
    -- A foreign key to a narrow column says what a column holds, whatever its name.
    known (rel, att) AS MATERIALIZED (
        SELECT rel, att FROM reached
        UNION
        SELECT rel, att FROM distid_state.foreign_keys() WHERE (target_rel, target_att) NOT IN (
            SELECT attrelid, attname FROM columns JOIN types USING (atttypid, atttypmod) WHERE base = 'int8'::regtype)
    )
    SELECT attrelid, relname, attname, turn, base, format('%s.%I (%s)', attrelid::regclass, attname, format_type(atttypid, atttypmod)),
           relkind IN ('r', 'p'), is_short, is_tight, distid_state.named_key(attname, (TABLE endings)),
           -- As in orders_history (LIKE orders), or archive.orders.
           CASE WHEN NOT has_generator AND attname IN (SELECT att FROM reached) THEN (
               SELECT min(label) FROM reached WHERE att = attname AND strpos(columns.relname, reached.relname) > 0 AND NOT EXISTS (
                   SELECT attname FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
                   EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = columns.attrelid)) END
    FROM columns JOIN types USING (atttypid, atttypmod)
    WHERE (is_tight OR base = 'int8'::regtype) AND attinhcount = 0 AND NOT EXISTS (SELECT FROM known WHERE (rel, att) = (attrelid, attname))
$$;
COMMENT ON FUNCTION distid_state.other_columns IS 'Internal: the columns outside a survey that could hold its keys, or fail to';

-- Places that no foreign key leads to, but that seem to hold a key in too small a type.

CREATE OR REPLACE FUNCTION distid_state.printed_code(catalog oid, object oid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source pg_catalog.text;
BEGIN
    source := CASE catalog
        WHEN 'pg_proc'::regclass THEN distid_state.function_source(object)
        WHEN 'pg_rewrite'::regclass THEN pg_get_ruledef(object)
        WHEN 'pg_class'::regclass THEN pg_get_indexdef(object)
        WHEN 'pg_constraint'::regclass THEN pg_get_constraintdef(object)
        WHEN 'pg_attrdef'::regclass THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE oid = object)
        ELSE (SELECT concat_ws('; ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy WHERE oid = object) END;
    RAISE SQLSTATE 'DI000';  -- Gives back the locks that printing takes.
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN source;
END
$$;
COMMENT ON FUNCTION distid_state.printed_code IS 'Internal: the text of a function, rule, index, check, default or policy';

-- A name carries a key if it is a column of the survey in a table that the code knows, if it is named like a
-- reference, or if it gets its value from such a name.
CREATE OR REPLACE FUNCTION distid_state.narrow_places(key distid_state.survey)
RETURNS TABLE (catalog oid, object oid, rank int, what text, place text, rel regclass, att name)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off AS $$
    WITH RECURSIVE endings AS MATERIALIZED (SELECT distid_state.key_endings(key) AS endings),
    functions AS MATERIALIZED (
        SELECT proc.*, proc.tableoid AS catalog, lower(proname) AS word FROM distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func),
    sources AS MATERIALIZED (
        SELECT catalog, object, distid_state.code_tokens(distid_state.printed_code(catalog, object)) AS tokens FROM (
            SELECT catalog, oid FROM functions
            UNION ALL
            SELECT tableoid, oid FROM pg_rewrite WHERE ev_class IN (SELECT distid_state.user_tables('{r, p, v, m}'))
            UNION ALL
            -- These may take a key out of a text, as in (payload->>'user_id')::int.
            SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE distid_state.casts_by_text(concat(indexprs, indpred))
            UNION ALL
            SELECT tableoid, oid FROM pg_constraint WHERE distid_state.casts_by_text(conbin) AND conrelid <> 0
            UNION ALL
            SELECT tableoid, oid FROM pg_attrdef WHERE distid_state.casts_by_text(adbin)
            UNION ALL
            SELECT tableoid, oid FROM pg_policy WHERE polrelid IN (SELECT distid_state.user_tables())) listed (catalog, object)
    ),
    flows AS MATERIALIZED (
        SELECT object, kind, lower(target) AS target, lower(slot) AS slot, name, lower(name) AS word, place
        FROM sources, distid_state.code_flows(tokens, (SELECT coalesce(jsonb_object_agg(word, 0), '{}') FROM functions)), unnest(names) name
    ),
    tables (object, rel) AS MATERIALIZED (
        SELECT object, class.oid FROM (SELECT DISTINCT object, lower(unnest(tokens)) AS word FROM sources) words
        JOIN pg_class class ON lower(relname) = word
        UNION
        SELECT tgfoid, tgrelid FROM pg_trigger WHERE tgenabled <> 'D' AND NOT tgisinternal
        UNION
        SELECT oid, polrelid FROM pg_policy
    ),
    arguments AS MATERIALIZED (
        SELECT oid AS func, word, name, is_input, row_number() OVER (PARTITION BY oid, is_input ORDER BY n)::text AS turn,
               distid_state.base_type(type) = ANY ('{int2, int4, int2[], int4[]}'::regtype[]) AS is_narrow, type::regtype,
               CASE WHEN is_input THEN 'argument' ELSE 'result' END AS role
        FROM functions, LATERAL (
            SELECT type, nullif(name, ''), coalesce(mode, 'i') IN ('i', 'b', 'v'), n
            FROM unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes) WITH ORDINALITY listed (type, name, mode, n)
            UNION ALL
            SELECT prorettype, NULL, false, 0 WHERE NOT coalesce(proargmodes && '{o, t}', false)) listed (type, name, is_input, n)
    ),
    moves (object, word, next_object, next_word) AS MATERIALIZED (
        SELECT object, word, object, slot FROM flows WHERE kind = 'name' AND place !~ '[|][|]' AND slot !~ '^(int|smallint|text|bigint|numeric)'
        UNION
        SELECT object, flows.word, func, unnest(ARRAY[lower(arguments.name), '$' || turn])
        FROM flows JOIN arguments ON (arguments.word, turn) = (target, slot) WHERE kind = 'call' AND is_input
        UNION
        -- What is inserted as a key is one.
        SELECT object, slot, object, word FROM flows WHERE kind = 'insert' AND place = name
    ),
    carriers (object, word) AS (
        SELECT object, unnest(ARRAY[lower(att), '*', 'lastval']) FROM tables JOIN unnest(key.columns) USING (rel)
        UNION
        SELECT object, word FROM (SELECT DISTINCT object, name, word FROM flows) names
        WHERE nullif(distid_state.named_key(name, (TABLE endings)), CASE WHEN key.tbl IS NOT NULL THEN '' END) IS NOT NULL
        UNION
        SELECT next_object, next_word FROM carriers JOIN moves USING (object, word)
    ),
    carried AS MATERIALIZED (SELECT * FROM flows JOIN carriers USING (object, word) WHERE word <> '*' OR kind IN ('insert', 'doubt')),
    columns AS MATERIALIZED (SELECT * FROM distid_state.other_columns(key) WHERE is_tight),
    slots (object, kind, target, slot, what, needs_prefix, rel, att) AS MATERIALIZED (
        SELECT object, 'name', NULL, slot, 'the int variable ' || name, false, NULL::regclass, NULL::name FROM flows WHERE kind = 'declared'
        UNION
        SELECT func, 'name', NULL, slot, concat_ws(' ', 'its', type, role, coalesce(name, '$' || turn)), false, NULL, NULL
        FROM arguments, unnest(ARRAY[lower(name), CASE WHEN is_input THEN '$' || turn END]) slot WHERE is_narrow
        UNION
        SELECT func, kind, NULL, turn, concat_ws(' ', 'its', type, role, name), false, NULL, NULL
        FROM arguments JOIN functions ON oid = func, unnest('{result, last}'::text[]) kind
        WHERE is_narrow AND NOT is_input AND (kind = 'result' OR prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql'))
        UNION
        SELECT object, kind, target, slot, 'column ' || label, NOT is_short, rel, att FROM tables JOIN columns USING (rel), LATERAL (VALUES
            ('name', NULL, lower(att)), ('insert', lower(rel_name), lower(att)), ('insert', lower(rel_name), turn::text)) ways (kind, target, slot)
        -- Another table's own key is not meant by a bare name.
        WHERE kind = 'insert' OR att NOT IN (SELECT att FROM unnest(key.columns)) OR (rel, att) NOT IN (
            SELECT attrelid, attname FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0]) WHERE indisprimary)
    ),
    places (object, rank, what, place, rel, att) AS (
        SELECT object, 1, what, place, rel, att FROM carried JOIN slots USING (object, kind, slot)
        WHERE carried.target IS NOT DISTINCT FROM slots.target AND word <> '*' AND (NOT needs_prefix OR place ~ '[|][|]|concat|format')
        UNION
        SELECT object, 1, what, place, rel, att FROM carried JOIN slots USING (object, kind, target) JOIN carriers own USING (object)
        WHERE carried.word = '*' AND own.word = slots.slot AND NOT needs_prefix
        UNION
        SELECT object, 1, 'a cast to int', place, NULL, NULL FROM carried WHERE kind = 'name' AND slot ~ '^(int[24]?|integer|smallint)([[][]])?$'
        UNION
        -- A call with a bigint finds no function, unless one of that name takes it.
        SELECT func, 1, concat('its ', type, ' argument ', coalesce(arguments.name, '$' || turn)), place, NULL, NULL
        FROM carried JOIN arguments ON (arguments.word, turn) = (target, slot) WHERE kind = 'call' AND is_input AND is_narrow
        UNION
        SELECT object, 2, what, NULL, NULL, NULL FROM slots JOIN carriers USING (object) WHERE (kind, slot) = ('name', word) AND rel IS NULL
        UNION
        SELECT func, 2, concat_ws(' ', 'its', type, role, name), NULL, NULL, NULL
        FROM arguments JOIN functions ON oid = func WHERE is_narrow AND nullif(distid_state.named_key(
            coalesce(name, CASE WHEN NOT is_input THEN proname END), (TABLE endings)), CASE WHEN key.tbl IS NOT NULL THEN '' END) IS NOT NULL
        UNION
        SELECT object, 3, slot, place, NULL, NULL FROM carried WHERE kind = 'doubt'
    )
    SELECT catalog, object, rank, what, left(regexp_replace(place, ' ?(::|[.]|(?<![ ,])[(]) ?|(?<=[(]) | (?=[),])|(?<=[[:alnum:]]) (?=[(])', E'\\1', 'g'), 100),
           rel, att
    FROM places JOIN sources USING (object)
    -- One that has a twin for bigint is left to the callers that pass an int.
    WHERE object NOT IN (
        SELECT own.func FROM arguments own JOIN arguments twin USING (word, is_input, turn)
        WHERE is_input AND own.is_narrow AND twin.type IN ('int8'::regtype, 'int8[]'::regtype))
$$;
COMMENT ON FUNCTION distid_state.narrow_places IS 'Internal: where code puts a key into too small a place; the lowest rank is the surest';

CREATE OR REPLACE FUNCTION distid_state.narrow_uses(key distid_state.survey) RETURNS TABLE (problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH places AS (
        SELECT DISTINCT ON (catalog, object, what) * FROM distid_state.narrow_places(key) ORDER BY catalog, object, what, rank, place),
    -- For a whole database, the survey has taken in all integer columns that are named so.
    named AS MATERIALIZED (
        SELECT *, base = ANY ('{int2, int4, int2[], int4[]}'::regtype[]) AS is_integer FROM distid_state.other_columns(key)
        WHERE is_short AND coalesce(named_key, original) IS NOT NULL
    )
    SELECT problem, remedy FROM (
        SELECT min(rank), format('%s%s%s puts a key into %s.', upper(left(who, 1)), substr(who, 2),
                   (SELECT ', which ' || min(pg_describe_object(tableoid, oid, 0)) || ' runs,' FROM pg_trigger WHERE tgfoid = object),
                   string_agg(concat(what, ' (' || place || ')'), ', and ' ORDER BY rank, what)),
               concat('Make room for a bigint there.',
                      CASE WHEN bool_or(what ~ '^its [^ ]* argument') THEN ' Do that first: a call with a widened column will not find this function.' END,
                      CASE WHEN bool_or(what ~ '^its [^ ]* result' AND catalog = 'pg_proc'::regclass AND distid_state.function_source(object) ~* 'return query')
                           THEN ' Do that first, with a cast such as id::bigint: RETURN QUERY needs the very same type.' END)
        FROM places, distid_state.object_label(catalog, object, 0) who GROUP BY object, who
        UNION ALL
        SELECT 2, CASE WHEN named_key <> '' THEN format('Column %s looks like a reference to %s but has no foreign key, so it is not widened.', label, named_key)
                       ELSE format('Column %s looks like a copy of %s, but is not widened.', label, original) END,
               'If it is one, change it to bigint.'
        FROM named WHERE (named_key <> '' OR original IS NOT NULL) AND (key.tbl IS NOT NULL OR NOT (is_integer AND is_table))
        UNION ALL
        SELECT 4, format('These columns are named like references, but after no table, and are not widened: %s.', string_agg(label, ', ' ORDER BY label)),
               'If one may hold this key, change it to bigint. key_widening_plan_all() widens them all.'
        FROM named WHERE named_key = '' AND original IS NULL AND is_integer AND key.tbl IS NOT NULL AND distid_state.named_key(att, (
            SELECT jsonb_object_agg(ending, relname) FROM distid_state.user_tables() tbl JOIN pg_class ON oid = tbl,
                   distid_state.reference_endings(relname, 'id') ending)) = ''
        HAVING count(*) > 0
    ) ranked (rank, problem, remedy) ORDER BY rank, problem
$$;
COMMENT ON FUNCTION distid_state.narrow_uses IS
    'Internal: a row for each function, view, policy or column that may be too narrow for a widened key, the surest first';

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

-- Recording the keys that a migration finds, so that none is read as a time.

CREATE OR REPLACE FUNCTION distid_state.keep_old_keys(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key distid_state.survey := distid_state.survey_of(tbl, col);
    most bigint := distid_state.old_keys_limit();
    -- A sequence also knows the keys of deleted rows, and of rows that a policy hides. An application may still use up its last step.
    drawn bigint[] := ARRAY(
        SELECT last_id + CASE WHEN last_id < most AND seqincrement BETWEEN 2 AND 2147483647 THEN seqincrement - 1 ELSE 0 END
        FROM unnest(key.sequences) seq JOIN pg_sequence ON seqrelid = seq, distid_state.sequence_position(seq));
    top bigint := (SELECT max(id) FROM unnest(drawn) id);
    part pg_catalog.regclass;
BEGIN
    PERFORM distid_state.raise_old_keys(tbl, greatest(result::bigint, (SELECT max(id) FROM unnest(drawn) id WHERE id <= most)))
    FROM distid_state.ask(tbl, format('SELECT max(%1$I)::bigint FROM %2$s WHERE %1$I <= %3$s', key.col, tbl, most))
    WHERE (SELECT relpersistence FROM pg_class WHERE oid = tbl) <> 't';

    -- After a revert, a sequence counts on among the snowflakes of other tables, so its keys cannot be declared old.
    -- Their partitions are dated by their latest rows instead. No sequence gives more than 2^40 keys.
    FOR part IN
        SELECT existing.part FROM unnest(key.columns) JOIN pg_partitioned_table ON (partrelid, partattrs[0]) = (rel, num),
            distid_state.partitions_existing(rel) existing
        WHERE top > most AND CASE WHEN partstrat = 'r' AND partnatts = 1 THEN ids && int8range(top - (1::bigint << 40), top, '(]') END
          AND ends < clock_timestamp()
    LOOP
        BEGIN
            PERFORM distid_state.partitions_date(part::text, clock_timestamp() + interval '1 s', current_setting('search_path'));
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('must be owner of partition %s', part),
                DETAIL = 'It holds keys from a sequence, and snowflake_partitions would detach it too early.',
                HINT = format('Run it as a role that is also a member of %s.', distid_state.owner_of(part));
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.keep_old_keys IS 'Internal: records the keys that a column has before its first snowflake';

CREATE OR REPLACE FUNCTION distid_state.old_keys_actions(key distid_state.survey) RETURNS distid_state.action []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT (NULL, format('SELECT distid_state.keep_old_keys(%L, %L)', key.tbl, key.col),
                'No lock on the table; no rewrite. Records that the existing keys are no snowflakes.')::distid_state.action
        WHERE EXISTS (SELECT FROM unnest(key.columns) WHERE is_key AND NOT is_done
                      AND (is_narrow OR distid_state.base_type(declared) IN ('int8'::regtype, 'numeric'::regtype))))
$$;
COMMENT ON FUNCTION distid_state.old_keys_actions IS 'Internal: the step of a migration that records its old keys';

-- How far a sequence or a tag has come. Nothing here draws a number or waits for DDL.

CREATE OR REPLACE FUNCTION distid_state.monitored_state(seq oid)
RETURNS TABLE (last_value bigint, is_called boolean, obstacle text)
LANGUAGE sql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.require_admin();
    SELECT * FROM distid_state.sequence_state(seq)
$$;
COMMENT ON FUNCTION distid_state.monitored_state IS 'Monitoring: the row of any sequence, since pg_monitor may read none';

CREATE OR REPLACE FUNCTION distid_state.sequence_position(
    seq regclass,
    OUT last_id bigint,    -- NULL before the first number
    OUT next_id numeric,   -- may lie past the sequence's end
    OUT obstacle text)     -- 'rights' or 'busy' if neither is known; 'start' if next_id would miss a RESTART
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    monitors boolean := has_function_privilege('distid_state.monitored_state(oid)', 'EXECUTE');
    options pg_catalog.record;
    state pg_catalog.record;
BEGIN
    SELECT seqstart, seqincrement, relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) AS is_tag
    INTO options FROM pg_sequence JOIN pg_class ON oid = seqrelid WHERE seqrelid = seq;

    -- A tag's sequence shows only what it has reserved.
    IF options.is_tag AND monitors THEN
        SELECT * INTO state FROM distid_state.tag_status(seq);
        next_id := coalesce(state.next_id, state.reserved_to::numeric + options.seqincrement);
        last_id := CASE WHEN next_id > options.seqstart THEN next_id - options.seqincrement END;
        obstacle := CASE WHEN next_id IS NULL THEN 'busy' END;
        RETURN;
    END IF;
    SELECT * INTO state FROM distid_state.sequence_state(seq);
    IF state.obstacle = 'rights' AND monitors THEN
        SELECT * INTO state FROM distid_state.monitored_state(seq);
    END IF;
    obstacle := coalesce(state.obstacle, CASE WHEN state.last_value IS NULL THEN 'start' END);
    last_id := CASE WHEN state.is_called THEN state.last_value END;
    next_id := coalesce(last_id::numeric + options.seqincrement, state.last_value, CASE obstacle WHEN 'start' THEN options.seqstart END);
    -- A tag can be advanced to a number that is not in its series.
    IF options.is_tag AND next_id > options.seqstart THEN
        next_id := next_id - mod(next_id - options.seqstart, options.seqincrement);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.sequence_position IS
    'Internal: the last and the next number of a sequence or tag, as far as the caller may see them';

-- The way back from snowflakes to an ordinary sequence. All of it has the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.revert_blockers(key distid_state.survey) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM unnest(key.columns)),
    given AS (SELECT * FROM reached WHERE rel = key.tbl AND is_key)
    SELECT '55000', format('Column %s does not take snowflakes: its default is %s.', label,
                           coalesce(old_default, 'not set')),
           'Name a column whose default calls snowflake_next().'
    FROM given WHERE NOT EXISTS (SELECT FROM reached WHERE is_key AND is_done) AND key.sequences = '{}'
    UNION ALL
    SELECT '42804', format('Column %s is of type %s, not an integer.', label, declared),
           'Give it a new default by hand.'
    FROM given WHERE NOT is_narrow AND distid_state.base_type(declared) <> 'int8'::regtype
    UNION ALL
    SELECT '42809', format('Column %s is inherited from %s.', given.label, parent.rel),
           format('Revert %s, which covers its partitions and children.', parent.rel)
    FROM given JOIN pg_inherits ON inhrelid = given.rel JOIN reached parent ON parent.rel = inhparent
    WHERE parent.att = key.col AND parent.is_done
    UNION ALL
    SELECT '42501', format('Table %s belongs to role %s.', rel, relowner::regrole),
           format('Run it as a role that is also a member of %s.', relowner::regrole)
    FROM reached JOIN pg_class ON oid = rel WHERE is_key AND NOT pg_has_role(relowner, 'USAGE')
    UNION ALL
    SELECT blocker.* FROM reached, distid_state.schema_blockers(rel, current_user) blocker WHERE is_key
    UNION ALL
    SELECT * FROM distid_state.citus_blockers(key, 'revert')
$$;
COMMENT ON FUNCTION distid_state.revert_blockers IS 'Internal: why a key cannot go back to a sequence';

CREATE OR REPLACE FUNCTION distid_state.revert_callers(keys distid_state.survey [], kept regclass []) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT DISTINCT '2BP01', format('Sequence %s will count again, but %s calls snowflake_nextval on it.', seq, who),
           format('Make %s call nextval first, in the same transaction.', who)
    FROM unnest(kept) seq, distid_state.sequence_users(seq, (keys[1]).tbl, (keys[1]).col), distid_state.object_label(catalog, object, part) who
    WHERE is_sure AND object NOT IN (
              SELECT oid FROM unnest(keys) one, unnest(one.columns) JOIN pg_attrdef ON (adrelid, adnum) = (rel, num) WHERE is_key)
      AND (catalog = 'pg_proc'::regclass AND distid_state.function_source(object) ~* (
          SELECT 'snowflake_nextval[^;)]*' || distid_state.name_pattern(relname) FROM pg_class WHERE oid = seq) OR EXISTS (
          SELECT FROM pg_depend JOIN pg_proc proc ON (proc.tableoid, proc.oid) = (refclassid, refobjid)
          WHERE (classid, objid, proname) = (catalog, object, 'snowflake_nextval')))
$$;
COMMENT ON FUNCTION distid_state.revert_callers IS 'Internal: what a revert would not change, but would leave failing';

CREATE OR REPLACE FUNCTION distid_state.revert_start(tbl regclass, col name) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key pg_catalog.record := distid_state.highest_key(tbl, col);
    highest bigint := greatest(key.highest, 0);
    present bigint;
BEGIN
    PERFORM distid_state.refuse(format('cannot revert %s.%I to a sequence', tbl, col),
                                ARRAY[(key.code, key.problem, key.remedy)::distid_state.finding])
    WHERE key.code IS NOT NULL;
    IF highest = 9223372036854775807 THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = format('no number is left above the keys of %s', tbl),
            DETAIL = format('Column %I holds %s, the largest bigint.', col, highest),
            HINT = 'Give that row another key first.';
    END IF;
    -- A table that holds snowflakes may have held later ones, which must not come again. One that
    -- holds none goes on with small keys: that is what a way back is for.
    BEGIN
        present := nullif(@extschema@.snowflake_at(clock_timestamp()), 9223372036854775807);
        IF @extschema@.snowflake_time(highest) > @extschema@.snowflake_time(@extschema@.snowflake_at('-infinity'::timestamptz)) + interval '1 day'
           AND highest > 2147483647 THEN
            RETURN greatest(highest + 1, present);
        END IF;
    EXCEPTION WHEN invalid_parameter_value OR object_not_in_prerequisite_state THEN
        NULL;  -- A broken layout must not bar the way out.
    END;
    RETURN highest + 1;
END
$$;
COMMENT ON FUNCTION distid_state.revert_start IS 'Internal: the first number of a reverted key''s sequence';

CREATE OR REPLACE FUNCTION distid_state.revert_inserters(tbl regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- nextval is checked against the role that inserts, also where it writes through a view or a rule.
    WITH RECURSIVE doors (rel) AS (
        SELECT distid_state.family(tbl)::oid
        UNION
        SELECT ev_class FROM doors
        JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_class'::regclass, rel, 'pg_rewrite'::regclass)
        JOIN pg_rewrite rule ON rule.oid = objid
    ),
    lists (acl) AS (
        SELECT coalesce(relacl, acldefault('r', relowner)) FROM doors JOIN pg_class ON oid = rel
        WHERE relkind <> 'm' AND (relkind <> 'v' OR pg_relation_is_updatable(rel, true) & 8 <> 0)
        UNION ALL
        SELECT attacl FROM doors JOIN pg_attribute ON attrelid = rel WHERE NOT attisdropped
    )
    SELECT DISTINCT distid_state.role_name(grantee)
    FROM lists, aclexplode(nullif(acl, '{}')) WHERE privilege_type = 'INSERT'
$$;
COMMENT ON FUNCTION distid_state.revert_inserters IS 'Internal: the roles that may insert into a table, as GRANT spells them';

CREATE OR REPLACE FUNCTION distid_state.revert_sequences(key distid_state.survey, start bigint) RETURNS text []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH defaults AS (
        SELECT rel, att, seq FROM distid_state.key_defaults(key, NULL, true) JOIN unnest(key.columns) USING (rel) WHERE is_key AND is_done
        UNION ALL
        SELECT * FROM distid_state.sharers(key, 'snowflake_nextval')
    ),
    -- An application may use the numbers of a whole step below the one that it draws. The series stays the old one.
    sequences AS (
        SELECT seq, step, lowest + mod(mod(seqstart - lowest, step) + step, step) AS first
        FROM unnest(key.sequences) seq JOIN pg_sequence ON seqrelid = seq, LATERAL (
            SELECT CASE WHEN distid_state.is_kept(seq) THEN 9223372036854775807 - seqincrement + 1 ELSE abs(seqincrement) END) old (step),
            -- It may have given numbers that no row holds. A draw or a setval has since replaced its position, but the old keys cover them.
            LATERAL (SELECT greatest(seqstart, step - 1 + greatest(start::numeric, distid_state.highest_old_key() + 1::numeric))) room (lowest)
    ),
    steps (phase, seq, place, statement) AS (
        SELECT 1, seq, ordinality, distid_state.action_text(actor, statement)
        FROM sequences, distid_state.resetting(
            seq, format('AS bigint INCREMENT %s NO MINVALUE NO MAXVALUE START %s CACHE 1 NO CYCLE', step, first), restarts => true) WITH ORDINALITY
        UNION
        SELECT 2, seq, 0, format('REVOKE SELECT, UPDATE ON SEQUENCE %s FROM %s', seq, setter)
        FROM sequences, distid_state.sequence_setter() setter WHERE setter <> distid_state.owner_of(seq)
        UNION
        SELECT 2, seq, 1, format('GRANT USAGE ON SEQUENCE %s TO %s', seq, grantee) FROM defaults, distid_state.revert_inserters(rel) grantee
        UNION
        SELECT 2, seq, 2, format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT pg_catalog.nextval(%L)', rel, att, seq) FROM defaults
    )
    SELECT ARRAY(SELECT statement FROM steps ORDER BY phase, seq, place, statement)
$$;
COMMENT ON FUNCTION distid_state.revert_sequences IS 'Internal: the statements that make a key''s kept sequences count again';

CREATE OR REPLACE FUNCTION distid_state.revert_prepare(tbl regclass, col name) RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    is_locked boolean;
    key distid_state.survey;
    keys distid_state.survey[];
    kept pg_catalog.regclass[];
    caller pg_catalog.oid;
    start bigint;
    seq pg_catalog.text;
BEGIN
    -- Judge before the lock, so as not to queue in vain, and again under it.
    FOREACH is_locked IN ARRAY ARRAY[false, true] LOOP
        key := distid_state.survey_of(tbl, col);
        col := key.col;
        kept := ARRAY(SELECT own FROM unnest(key.sequences) own WHERE distid_state.is_kept(own));
        IF NOT EXISTS (SELECT FROM unnest(key.columns) WHERE is_key AND is_done) AND key.sequences <> '{}' AND kept = '{}' THEN
            RAISE NOTICE '% already has a sequence', format('%s.%I', tbl, col);
            RETURN '{}';
        END IF;
        keys := key || ARRAY(SELECT distid_state.sharer_surveys(key, 'snowflake_nextval'));
        PERFORM distid_state.refuse(format('cannot revert %s.%I to a sequence', tbl, col),
                                    ARRAY(SELECT distid_state.revert_blockers(one) FROM unnest(keys) one)
                                    || ARRAY(SELECT distid_state.sequence_rights_blockers(key.sequences, true))
                                    || ARRAY(SELECT distid_state.revert_callers(keys, kept)));
        IF NOT is_locked THEN
            PERFORM distid_state.require_read_committed('snowflake_revert');
            PERFORM distid_state.take_locks(ARRAY(SELECT distid_state.family(one.tbl) FROM unnest(keys) one) || key.sequences);
        END IF;
    END LOOP;

    FOR caller IN
        SELECT trigger FROM distid_state.insert_triggers()
        WHERE rel IN (SELECT distid_state.family(tbl)) AND source ~* 'snowflake_next'
    LOOP
        RAISE WARNING USING
            MESSAGE = format('%s still calls snowflake_next', pg_describe_object('pg_trigger'::regclass, caller, 0)),
            HINT = format('If it sets %I, make it leave the column to its default.', col);
    END LOOP;

    start := max(distid_state.revert_start(one.tbl, one.col)) FROM unnest(keys) one;
    IF key.sequences <> '{}' THEN
        RETURN distid_state.revert_sequences(key, start);
    END IF;
    seq := distid_state.free_name(tbl, '_' || col, '_seq', '', 1);
    RETURN ARRAY[
        format('CREATE SEQUENCE %s START %s', seq, start),
        format('ALTER SEQUENCE %s OWNER TO %s', seq, distid_state.owner_of(tbl)),
        format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, tbl, col)
    ] || ARRAY(
        SELECT format('GRANT USAGE ON SEQUENCE %s TO %s', seq, grantee) FROM distid_state.revert_inserters(tbl) grantee
    ) || ARRAY(
        SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT pg_catalog.nextval(%L)', rel, col, seq)
        FROM unnest(key.columns) WHERE is_key AND is_done
    );
END
$$;
COMMENT ON FUNCTION distid_state.revert_prepare IS
    'Internal: takes the locks for snowflake_revert and returns its statements, or refuses';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_revert(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.execute_all(distid_state.revert_prepare(tbl, col), NULL);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_revert(regclass, name) IS
    'Gives a snowflake key an ordinary sequence that starts above its highest value';

-- The rights that a change takes: the caller's, and those of the owners, who run most of its statements.

CREATE OR REPLACE FUNCTION distid_state.schema_blockers(
    object oid, actor name, catalog regclass DEFAULT 'pg_catalog.pg_class') RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT '42501', format('Role %I needs %s, but may not use its schema.', actor, identity),
           format('Have the schema''s owner run GRANT USAGE ON SCHEMA %s TO %I first.', schema, actor)
    FROM pg_identify_object(catalog, object, 0)
    WHERE CASE WHEN schema !~ '^pg_temp' THEN NOT has_schema_privilege(actor, schema::regnamespace, 'USAGE') END
$$;
COMMENT ON FUNCTION distid_state.schema_blockers IS 'Internal: why a role cannot name an object';

CREATE OR REPLACE FUNCTION distid_state.rights_blockers(change distid_state.change) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH narrow AS (SELECT * FROM unnest(change.columns) WHERE is_narrow),
    dependants AS (SELECT * FROM unnest(change.dependants) WHERE is_known AND NOT is_carried),
    tables AS MATERIALIZED (
        SELECT rel, relkind, relnamespace, relowner::regrole AS owner, rel = ANY (change.copied) AS is_copied
        FROM (SELECT rel FROM narrow UNION SELECT unnest(change.copied)) rels JOIN pg_class ON oid = rel
    ),
    foreign_keys AS MATERIALIZED (
        SELECT *, distid_state.owner_of(conrelid) AS owner FROM pg_constraint WHERE contype = 'f' AND oid IN (
            SELECT object FROM dependants WHERE kind = 'table constraint'
            UNION
            SELECT objid FROM narrow JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
            WHERE classid = 'pg_constraint'::regclass)
    ),
    -- Each row is an object that a role's statement names.
    named (actor, catalog, object) AS (
        SELECT quote_ident(current_user)::regrole, 'pg_class'::regclass::oid, unnest(change.locked)::oid
        UNION
        SELECT owner, 'pg_class'::regclass, rel FROM tables WHERE is_copied OR rel IN (SELECT rel FROM narrow WHERE is_root)
        UNION
        SELECT owner, refclassid, refobjid FROM tables JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, rel)
        WHERE is_copied AND objsubid > 0
        UNION
        SELECT owner, refclassid, refobjid FROM dependants
        LEFT JOIN pg_rewrite rule ON (catalog, ev_class, rulename) = ('pg_class'::regclass, object, '_RETURN')
        JOIN pg_depend ON (classid, objid) = (coalesce(rule.tableoid, catalog), coalesce(rule.oid, object))
        LEFT JOIN pg_class class ON (class.tableoid, class.oid) = (refclassid, refobjid)
        WHERE creation IS NOT NULL AND kind <> 'publication relation'
          -- A definition also depends on what it does not name, such as the operators of an ORDER BY.
          AND (relkind NOT IN ('i', 'I') OR refclassid = ANY ('{pg_proc, pg_operator, pg_type, pg_collation}'::regclass [])
               AND creation ~ (E'\\W' || regexp_replace((pg_identify_object(refclassid, refobjid, 0)).schema || '.', E'\\W', E'\\\\\\&', 'g')))
        UNION
        -- A rewrite checks a foreign key again by a query that names both ends, if the owner may read them.
        -- It names each referencing partition, but no referenced one.
        SELECT tables.owner, 'pg_class'::regclass, id FROM tables JOIN pg_roles role ON role.oid = tables.owner
        JOIN foreign_keys fk ON rel IN (conrelid, confrelid), LATERAL (VALUES (conrelid, conkey), (confrelid, confkey)) ends (id, nums)
        JOIN pg_class other ON other.oid = id
        WHERE NOT change.is_online AND NOT is_copied AND convalidated AND (id <> conrelid OR other.relkind <> 'p')
          AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = fk.conparentid AND confrelid <> fk.confrelid)
          AND (SELECT bool_and(has_column_privilege(rolname, id, n, 'SELECT')) FROM unnest(nums) n)
          AND (NOT other.relrowsecurity OR rolbypassrls OR pg_has_role(rolname, other.relowner, 'USAGE'))
    )
    SELECT '42501', format('The change %s, which belongs to role %s.', what, owner), format('Run it as a role that is also a member of %s.', owner)
    FROM (
        SELECT 'alters ' || rel, owner FROM tables
        UNION
        SELECT 'alters ' || rel, distid_state.owner_of(rel) FROM unnest(change.columns) WHERE is_key
        UNION
        SELECT format('makes %s again', label), unnest(ARRAY[owner, stxowner::regrole])
        FROM dependants LEFT JOIN pg_statistic_ext stats ON (stats.tableoid, stats.oid) = (catalog, object)
    ) owned (what, owner) WHERE NOT pg_has_role(owner, 'USAGE')
    UNION
    SELECT blocker.* FROM named, distid_state.schema_blockers(object, pg_get_userbyid(actor), catalog) blocker
    UNION
    SELECT '42501', format('Role %s may not create objects in schema %s, so it cannot make %s again.', owner, schema, label),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first, and revoke it afterwards.', schema, owner)
    FROM (
        SELECT owner, schema, label FROM dependants, pg_identify_object(catalog, object, part)
        WHERE kind IN ('view', 'materialized view', 'function', 'procedure', 'statistics object', 'index', 'type')
        UNION
        SELECT owner, relnamespace::regnamespace::text, 'table ' || rel FROM tables WHERE is_copied
    ) made WHERE CASE WHEN schema !~ '^pg_temp' THEN NOT has_schema_privilege(owner, schema::regnamespace, 'CREATE') END
    UNION
    -- One statement changes a whole hierarchy, so one owner's functions would run as the other.
    SELECT '42501', format('Table %s has another owner than its parent %s.', rel, inhparent::regclass),
           format('Run ALTER TABLE %s OWNER TO %s first.', rel, parent.relowner::regrole)
    FROM tables JOIN pg_inherits ON inhrelid = rel JOIN pg_class parent ON parent.oid = inhparent WHERE owner <> parent.relowner
    UNION
    SELECT '42501', format('Role %s has no SELECT privilege on %s, which the copy needs.', owner, rel),
           format('Run GRANT SELECT ON %s TO %s first, and revoke it afterwards.', rel, owner)
    FROM tables WHERE is_copied AND relkind = 'r' AND NOT has_table_privilege(owner, rel, 'SELECT')
    UNION
    SELECT '42501', format('Role %s may not reference %s, so it cannot make a foreign key of %s again.', owner, confrelid::regclass, conrelid::regclass),
           format('Run GRANT REFERENCES ON %s TO %s first.', confrelid::regclass, owner)
    FROM foreign_keys, unnest(confkey) num
    WHERE conparentid = 0 AND NOT has_column_privilege(owner, confrelid, num, 'REFERENCES')
      AND (conrelid IN (SELECT rel FROM tables) OR oid IN (SELECT object FROM dependants))
    UNION
    SELECT '42501', format('Row security hides rows of %s, which must all be copied or checked.', id::regclass),
           format('Until the last step, give role %I BYPASSRLS. Or run ALTER TABLE %2$s NO FORCE ROW LEVEL SECURITY first, '
                  'and ALTER TABLE %2$s FORCE ROW LEVEL SECURITY afterwards.', rolname, id::regclass)
    FROM (SELECT unnest(change.copied)::oid UNION SELECT unnest(ARRAY[conrelid, confrelid]) FROM foreign_keys) checked (id)
    JOIN pg_class class ON class.oid = id JOIN pg_roles role ON role.oid = relowner
    -- With a constant false in its place, PostgreSQL 19 fails to plan this UNION.
    WHERE (SELECT change.is_online) AND relrowsecurity AND relforcerowsecurity AND NOT rolbypassrls AND NOT rolsuper
$$;
COMMENT ON FUNCTION distid_state.rights_blockers IS 'Internal: the rights that are missing for a change';

-- The survey of a key. Blockers, warnings and statements are all functions of it.

CREATE OR REPLACE FUNCTION distid_state.column_name(tbl regclass, col name) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind pg_catalog."char" := (SELECT relkind FROM pg_class WHERE oid = tbl);
    names pg_catalog.name[] := ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    bare pg_catalog.text := regexp_replace(col, E'^\\s*"?|"?\\s*$', '', 'g');
    meant pg_catalog.name[] := ARRAY(
        SELECT att FROM unnest(names) att WHERE att = col OR lower(att COLLATE "default") = lower(bare COLLATE "default")
        ORDER BY att = col DESC, att = bare DESC FETCH FIRST ROW WITH TIES);
BEGIN
    IF tbl IS NULL OR col IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the table and the column must not be null',
            DETAIL = format('The table is %L and the column is %L.', tbl, col),
            HINT = 'Name both, as in (''orders'', ''id'').';
    ELSIF kind IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = 'the table does not exist',
            DETAIL = format('No relation has OID %s.', tbl),
            HINT = 'Give the table by name.';
    ELSIF kind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', tbl),
            DETAIL = format('It is a %s.', (pg_identify_object('pg_class'::regclass, tbl, 0)).type),
            HINT = 'Name the table that stores the rows.';
    ELSIF cardinality(meant) <> 1 THEN
        RAISE undefined_column USING
            MESSAGE = format('table %s has no column "%s"', tbl, col),
            DETAIL = format('Its columns are: %s.', array_to_string(names, ', ')),
            HINT = 'Give one of these names. Letter case matters where two differ in nothing else.';
    END IF;
    RETURN meant[1];
END
$$;
COMMENT ON FUNCTION distid_state.column_name IS 'Internal: the column of a table that a typed name means, or an error';

CREATE OR REPLACE FUNCTION distid_state.column_facts(rel regclass, att name, is_key boolean) RETURNS distid_state.key_column
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT (rel, att, attnum, format('%s.%I', rel, att), atttypid, pg_get_expr(adbin, CASE attgenerated WHEN '' THEN 0 ELSE rel END),
                is_key, attinhcount = 0, distid_state.wide_type(atttypid) IS NOT NULL,
                EXISTS (
                    SELECT FROM pg_depend WHERE (classid, objid, refclassid) = (def.tableoid, def.oid, 'pg_proc'::regclass)
                      AND refobjid IN ('@extschema@.snowflake_next()'::regprocedure, '@extschema@.snowflake_next(bigint)'::regprocedure,
                                       '@extschema@.snowflake_nextval(regclass)'::regprocedure,
                                       '@extschema@.snowflake_nextval(regclass, bigint)'::regprocedure))
               )::distid_state.key_column
        FROM pg_attribute LEFT JOIN pg_attrdef def ON (adrelid, adnum) = (attrelid, attnum)
        WHERE (attrelid, attname) = (rel, att));
END
$$;
COMMENT ON FUNCTION distid_state.column_facts IS 'Internal: what a survey knows of one column';

CREATE OR REPLACE FUNCTION distid_state.survey_of(tbl regclass, col name) RETURNS distid_state.survey
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    col := distid_state.column_name(tbl, col);
    RETURN (tbl, col,
        ARRAY(SELECT distid_state.column_facts(rel, att, att = col AND rel IN (SELECT distid_state.family(tbl)))
              FROM distid_state.holders(ARRAY[tbl], ARRAY[col]) ORDER BY rel, att),
        ARRAY(SELECT seq FROM distid_state.column_sequences(tbl, col) ORDER BY 1));
END
$$;
COMMENT ON FUNCTION distid_state.survey_of IS 'Internal: a key, the columns that hold its values, and its sequences';

CREATE OR REPLACE FUNCTION distid_state.key_blockers(key distid_state.survey) RETURNS SETOF distid_state.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM unnest(key.columns)),
    given AS (
        SELECT reached.*, attgenerated FROM reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
        WHERE rel = key.tbl AND is_key
    )
    SELECT '42804', format('Column %s is of type %s, not an integer.', label, declared),
           'Change it and its references to bigint first, or add a new bigint column.'
    FROM given
    WHERE distid_state.base_type(declared) <> ALL ('{int2, int4, int8}'::regtype[])
    UNION ALL
    SELECT '42809', format('Column %s is inherited from %s.', given.label, root.rel),
           format('Name %s, which covers its partitions and children.', root.rel)
    FROM given JOIN reached root ON root.is_root AND root.att = key.col
    WHERE NOT given.is_root AND key.tbl IN (SELECT distid_state.family(root.rel))
    UNION ALL
    SELECT '42809', format('Column %s is generated from other columns.', label),
           format('Make it an ordinary column first: ALTER TABLE %s ALTER COLUMN %I DROP EXPRESSION.',
                  key.tbl, key.col)
    FROM given WHERE attgenerated <> ''
    UNION ALL
    SELECT '42809',
           format('Column %s takes its values from %s.%I, by foreign key %I.',
                  label, target_rel, target_att, key_name),
           format('Name %s.%I, which widens this column too.', target_rel, target_att)
    FROM given JOIN distid_state.foreign_keys() USING (rel, att)
    JOIN pg_constraint ON (conrelid, conname) = (rel, key_name) AND conparentid = 0
    WHERE (target_rel, target_att) NOT IN (SELECT rel, att FROM reached)
$$;
COMMENT ON FUNCTION distid_state.key_blockers IS
    'Internal: why the given column is the wrong one to change';

-- Making a valid constraint again without reading rows, for a swap that holds its locks only briefly.

CREATE OR REPLACE FUNCTION distid_state.validation_mark() RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT E'distid: to be validated by the last step of key_widening_plan\n'
$$;
COMMENT ON FUNCTION distid_state.validation_mark IS 'Internal: what goes before the comment of a constraint that was valid';

CREATE OR REPLACE FUNCTION distid_state.unchecked(dependant distid_state.dependant)
RETURNS TABLE (actor regrole, statement text, is_mark boolean)
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    con pg_catalog.record;
    making pg_catalog.text := format('SELECT distid_state.make_again(%L, %%L)', replace(dependant.label, '%', '%%'));
BEGIN
    SELECT conname, contype, convalidated, conparentid, relkind, relrowsecurity, rolsuper INTO con
    FROM pg_constraint own JOIN pg_class class ON class.oid = conrelid JOIN pg_roles role ON role.oid = relowner
    WHERE own.oid = dependant.object;
    IF NOT con.convalidated OR con.contype NOT IN ('f', 'c') THEN
        RETURN;
    ELSIF con.contype = 'c' OR con.relkind = 'r' AND con.conparentid = 0 OR current_setting('server_version_num')::int >= 180000 THEN
        RETURN QUERY VALUES
            (dependant.owner, format(making, dependant.creation || ' NOT VALID'), false),
            (dependant.owner, format('COMMENT ON %s IS %L', distid_state.object_name(dependant.catalog, dependant.object, 0),
                                     concat(distid_state.validation_mark(), obj_description(dependant.object, 'pg_constraint'))), true);
    -- Before PostgreSQL 18 a partitioned table takes only a valid foreign key, and a new partition must get it
    -- at once. It adopts the valid keys of its partitions. These held for the very same rows a moment ago.
    ELSIF con.relkind = 'r' AND con.rolsuper THEN
        RETURN QUERY VALUES
            (dependant.owner, format(making, dependant.creation || ' NOT VALID'), false),
            (dependant.owner, format(
                'WITH RECURSIVE keys (id) AS (SELECT oid FROM pg_constraint WHERE (conrelid, conname) = (%L::regclass, %L) '
                'UNION SELECT oid FROM keys JOIN pg_constraint ON conparentid = id) '
                'UPDATE pg_constraint SET convalidated = true WHERE oid IN (TABLE keys)', dependant.rel, con.conname), false);
    -- PostgreSQL checks only the rows that the owner may see. If they stay visible, it reads them: slow, but right.
    ELSIF con.relkind = 'r' THEN
        RETURN QUERY SELECT dependant.owner, part, false FROM unnest(ARRAY[
            CASE WHEN con.relrowsecurity THEN format('CREATE POLICY distid_widening ON %s AS RESTRICTIVE USING (false)', dependant.rel) END,
            format(making, format('SET LOCAL row_security = on; %s, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', dependant.creation)),
            format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY%s', dependant.rel,
                   CASE WHEN NOT con.relrowsecurity THEN ', DISABLE ROW LEVEL SECURITY' END),
            CASE WHEN con.relrowsecurity THEN format('DROP POLICY distid_widening ON %s', dependant.rel) END
        ]) part WHERE part IS NOT NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.unchecked IS
    'Internal: the actions that make a constraint again and read no rows; none if its plain definition does that';

CREATE OR REPLACE FUNCTION distid_state.validations() RETURNS SETOF distid_state.action
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT distid_state.owner_of(conrelid),
           format('ALTER TABLE %s VALIDATE CONSTRAINT %I; COMMENT ON %s IS %L', conrelid::regclass, conname,
                  distid_state.object_name(classoid, objoid, 0), nullif(substr(description, length(mark) + 1), '')), NULL
    FROM pg_constraint con JOIN pg_description ON (classoid, objoid) = (con.tableoid, con.oid), distid_state.validation_mark() mark
    WHERE starts_with(description, mark)
    ORDER BY distid_state.tree_level(conrelid) DESC, con.oid
$$;
COMMENT ON FUNCTION distid_state.validations IS 'Internal: the actions that validate the marked constraints';

-- What a migration cannot be sure of, and leaves to a person.

CREATE OR REPLACE FUNCTION distid_state.last_old_key(tbl regclass, col name) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
    SELECT CASE WHEN code IS NULL THEN highest ELSE (
        SELECT max(last_id) FROM distid_state.column_sequences(tbl, col), distid_state.sequence_position(seq)
    ) END
    FROM distid_state.highest_key(tbl, col)
$$;
COMMENT ON FUNCTION distid_state.last_old_key IS
    'Internal: a key''s highest value, or its sequence''s if the table cannot be read just now';

CREATE OR REPLACE FUNCTION distid_state.id_warnings(key distid_state.survey) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    next_id bigint;
    keys distid_state.key_column[] := ARRAY(
        SELECT own FROM unnest(key.columns) own
        WHERE is_key AND is_root AND NOT is_done AND distid_state.base_type(declared) = ANY ('{int2, int4, int8}'::regtype[]));
    partitioned distid_state.key_column[] := ARRAY(SELECT own FROM unnest(key.columns) own JOIN pg_partitioned_table ON partrelid = rel);
BEGIN
    IF keys = '{}' OR EXISTS (SELECT FROM distid_state.server_blockers()) THEN
        RETURN;
    END IF;
    next_id := @extschema@.snowflake_at(clock_timestamp());
    RETURN QUERY
        SELECT trial.problem, trial.remedy FROM distid_state.trial_findings(key, next_id) trial
        WHERE code IS NULL
        UNION ALL
        SELECT format('No partition of %s takes snowflake IDs such as %s in %I.', route.rel, next_id, att),
               'If it still gets new rows, add one. For ranges, snowflake_partitions makes them.'
        FROM unnest(partitioned) root, distid_state.key_routes(root.rel, att, next_id) route
        WHERE is_root AND is_dead_end AND distid_state.has_partition(root.rel, att, next_id)
        UNION ALL
        SELECT format('All new rows of %s will go to its default partition, %s.', route.rel, part),
               'Make partitions for them right after the migration, with snowflake_partitions.'
        FROM unnest(partitioned) root, distid_state.default_routes(root.rel, att, next_id) route WHERE is_root
        UNION ALL
        SELECT format('Table %s is partitioned by %s, so a snowflake may find no partition.',
                      rel, pg_get_partkeydef(rel)),
               format('Check that one takes IDs such as %s.', next_id)
        FROM unnest(partitioned) JOIN pg_partitioned_table ON partrelid = rel
        WHERE partstrat <> 'h' AND partdefid = 0
          AND num = ANY ((partattrs::int2[])[1:] || distid_state.columns_in(partexprs));

    RETURN QUERY WITH tops AS MATERIALIZED (
        SELECT rel, att, distid_state.last_old_key(rel, att) AS highest,
               (SELECT greatest(distid_state.old_keys_limit(), distid_state.highest_old_key())) AS most
        FROM unnest(keys)
    )
    SELECT format('The old keys of %s, up to %s so far, hold no time, so snowflake_time gives NULL. But a test '
                  'such as %I < snowflake_at(...) matches all of them, however new their rows are.',
                  coalesce(key.tbl::text, 'these tables'), max(highest), min(att)),
           format('Where rows are chosen or deleted by age, compare snowflake_time(%1$I), or add AND %1$I >= snowflake_at(''-infinity'').', min(att))
    FROM tops WHERE highest < next_id AND highest <= most HAVING count(*) > 0
    UNION ALL
    -- After a revert, or an import, the old keys may well be snowflakes.
    SELECT format('The old keys of %s go up to %s, which decodes to %s. Any that came from a sequence do not '
                  'hold their rows'' time.', rel, highest, @extschema@.snowflake_time(highest)::date),
           format('If any did, then where rows are chosen or deleted by age, add AND %I > %s. '
                  'If no table has a snowflake up to there, call snowflake_set_old_keys(%2$s) instead.', att, highest)
    FROM tops WHERE highest < next_id AND highest > most;
END
$$;
COMMENT ON FUNCTION distid_state.id_warnings IS
    'Internal: what may go wrong where snowflakes meet a key''s expressions, partitions and old values';

CREATE OR REPLACE FUNCTION distid_state.migration_warnings(key distid_state.survey, keep_sequence boolean DEFAULT true) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM unnest(key.columns))
    SELECT * FROM distid_state.narrow_uses(key)
    UNION ALL (SELECT * FROM distid_state.id_warnings(key)
    UNION
    SELECT uses.* FROM distid_state.sharer_surveys(key, 'nextval') sharer, distid_state.narrow_uses(sharer) uses WHERE keep_sequence
    UNION
    SELECT problem, remedy FROM distid_state.sequence_findings(key, keep_sequence) WHERE code IS NULL
    UNION
    -- Once the default is in place there is nothing left to block, but the trigger still wins.
    SELECT problem, remedy FROM distid_state.trigger_findings(key)
    WHERE code IS NULL OR (SELECT bool_and(is_done) FROM reached WHERE is_key)
    UNION
    SELECT format('Column %s is widened, but keeps numbering itself.', label),
           'A reference should take its values from the key: drop its default or identity.'
    FROM reached
    WHERE is_root AND is_narrow AND NOT is_key AND EXISTS (
        SELECT FROM distid_state.column_sequences(rel, att))
    UNION
    SELECT format('Column %s is no longer GENERATED ALWAYS, so an INSERT may supply its own key.',
                  label),
           'To forbid that, grant INSERT on the other columns only.'
    FROM reached JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    WHERE is_key AND is_root AND attidentity = 'a'
    UNION
    SELECT format('Column %s is widened here, but not on the subscribers of publication %I.',
                  label, pubname),
           'Widen it on every subscriber first, or replication stops at the first snowflake.'
    FROM reached
    JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) = ANY (
        ARRAY(SELECT distid_state.family(rel)::text))
    WHERE is_root AND is_narrow
    UNION
    SELECT 'Citus''s workers make snowflakes too, and this plan cannot see their settings.',
           'First call distid_check() on each node, with run_command_on_all_nodes().'
    FROM reached JOIN distid_state.citus_tables() USING (rel) WHERE is_key AND NOT is_done
    UNION
    SELECT 'This database has Rails'' tables. Its schema.rb records no kept sequence, so db:schema:load and db:test:prepare would fail.',
           'Use structure.sql: set config.active_record.schema_format = :sql.'
    WHERE keep_sequence AND EXISTS (SELECT FROM pg_class WHERE relname = 'ar_internal_metadata')
      AND EXISTS (SELECT FROM reached, distid_state.column_sequences(rel, att) WHERE is_key AND NOT is_done)
    UNION
    SELECT 'distid.worker_id is set for this session or role, and others may have none.',
           'Set it for the server or the database.'
    FROM pg_settings
    WHERE name = 'distid.worker_id' AND source IN ('session', 'client', 'user', 'database user')
    ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.migration_warnings IS
    'Internal: what to look at beside a migration';

-- The survey of a whole database: all its keys, and all columns that hold one.

CREATE OR REPLACE FUNCTION distid_state.typed_columns(argument text, given text, schemas name [])
RETURNS TABLE (rel regclass, att name)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts pg_catalog.text[];
    meant pg_catalog.record;
    example pg_catalog.text := concat('Write it as in SQL: ''orders.user_id'' or ''shop."Orders"."userId"''',
                           CASE argument WHEN 'skip' THEN ', or ''orders'' for all its columns' END, '.');
BEGIN
    BEGIN
        parts := parse_ident(regexp_replace(given, E'[\\u00a0\\u200b\\ufeff]', ' ', 'g'));
    EXCEPTION WHEN invalid_parameter_value OR feature_not_supported OR untranslatable_character THEN
        parts := CASE WHEN SQLSTATE <> '22023' THEN parse_ident(given) END;
    END;
    -- As SQL reads it, or else with any letter case.
    SELECT array_agg(tbl) AS rels, array_agg(attname) AS atts, string_agg(concat(tbl, '.' || quote_ident(attname)), ' and ') AS labels
    INTO meant FROM (
        SELECT class.oid::regclass AS tbl, attname
        FROM (VALUES (trim_array(parts, 1), parts[cardinality(parts)]), (CASE argument WHEN 'skip' THEN parts END, NULL)) readings (path, col)
        JOIN pg_class class ON lower(relname COLLATE "default") = lower(path[cardinality(path)]) AND relkind IN ('r', 'p', 'f', 'c')
        JOIN pg_namespace schema ON schema.oid = relnamespace
        LEFT JOIN pg_attribute ON attrelid = class.oid AND attnum > 0 AND lower(attname COLLATE "default") = lower(col)
        WHERE (attname IS NULL) = (col IS NULL)
          AND CASE cardinality(path) WHEN 1 THEN nspname = ANY (schemas) WHEN 2 THEN lower(nspname COLLATE "default") = lower(path[1]) END
        ORDER BY array_remove(ARRAY[CASE cardinality(path) WHEN 2 THEN nspname END, relname, attname], NULL)::text[] = parts DESC,
                 CASE WHEN cardinality(parts) = 1 OR cardinality(path) = 1 THEN array_position(schemas, nspname) ELSE 1 END
        FETCH FIRST ROW WITH TIES) candidates;
    PERFORM distid_state.refuse(format('%s cannot take %L', argument, left(given, 200)), ARRAY(
        SELECT (code, problem, remedy)::distid_state.finding FROM (VALUES
            (parts IS NULL, '22023', 'That is no name.', example),
            (meant.rels IS NULL, CASE WHEN argument = 'skip' AND cardinality(parts) = 1 THEN '42P01' ELSE '42703' END,
             format('There is no such %scolumn, with the search_path %s.', CASE argument WHEN 'skip' THEN 'table or ' END, schemas), example),
            (cardinality(meant.rels) > 1, '42702', format('It could mean %s.', meant.labels), 'Give the schema too, and quote upper-case letters.')
        ) checks (fails, code, problem, remedy) WHERE fails LIMIT 1));
    RETURN QUERY SELECT member, attname FROM distid_state.tree(meant.rels[1]) member JOIN pg_attribute ON attrelid = member
    WHERE attnum > 0 AND NOT attisdropped AND attname = coalesce(meant.atts[1], attname);
END
$$;
COMMENT ON FUNCTION distid_state.typed_columns IS 'Internal: the columns that an element of "also" or "skip" names, in all tables of their tree';

CREATE OR REPLACE FUNCTION distid_state.listed_columns(argument text, list text [], schemas name []) RETURNS distid_state.key_column []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT distid_state.refuse(format('%s must not be null', argument), ARRAY[(
        '22023', 'It is a list of names.', 'Give ''{}'' for none.')::distid_state.finding]) WHERE list IS NULL;
    SELECT distid_state.refuse(format('%s has too many names', argument), ARRAY[(
        '54000', format('It has %s, and the limit is 10000.', cardinality(list)), 'Name whole tables.')::distid_state.finding])
    WHERE cardinality(list) > 10000;
    SELECT ARRAY(SELECT DISTINCT distid_state.column_facts(rel, att, false) FROM unnest(list) given, distid_state.typed_columns(argument, given, schemas))
$$;
COMMENT ON FUNCTION distid_state.listed_columns IS 'Internal: the columns that "also" or "skip" names, or an error';

CREATE OR REPLACE FUNCTION distid_state.survey_of_many(keys distid_state.key_column [], others distid_state.key_column [])
RETURNS distid_state.survey
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH families AS (SELECT distid_state.family(rel) AS rel, att FROM unnest(keys))
    SELECT NULL::regclass, NULL::name, ARRAY(
        SELECT distid_state.column_facts(rel, att, (rel, att) IN (TABLE families))
        FROM (SELECT array_agg(rel) AS rels, array_agg(att) AS atts FROM unnest(keys || others)) seeds, distid_state.holders(rels, atts)
        ORDER BY rel, att
    ), ARRAY(SELECT DISTINCT seq FROM unnest(keys), distid_state.column_sequences(rel, att) ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.survey_of_many IS 'Internal: one survey of many keys, and of other columns that hold their values';

CREATE OR REPLACE FUNCTION distid_state.database_keys(kinds text [], skipped distid_state.key_column [])
RETURNS TABLE (kind text, own distid_state.key_column)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE fed (rel, att, kind) AS (
        SELECT rel, att, kind FROM distid_state.fed_columns() WHERE kind = ANY (kinds)
        UNION
        SELECT inhparent, att, kind FROM fed JOIN pg_inherits ON inhrelid = rel
    ),
    -- A serial column with a foreign key is a reference, unless its values come round to it again.
    referring AS MATERIALIZED (
        SELECT rel, att FROM fed JOIN distid_state.foreign_keys() USING (rel, att)
        WHERE (target_rel, target_att) NOT IN (SELECT * FROM distid_state.holders(ARRAY[rel], ARRAY[att]))
    )
    SELECT kind, facts FROM (
        SELECT rel, att, kind FROM fed JOIN pg_attribute ON (attrelid, attname) = (rel, att)
        WHERE attinhcount = 0 AND rel IN (SELECT distid_state.user_tables('{r, p}'))
          AND (rel, att) NOT IN (TABLE referring UNION SELECT rel, att FROM unnest(skipped)) OFFSET 0
    ) keys, distid_state.column_facts(rel, att, true) facts
    WHERE distid_state.base_type(declared) = ANY ('{int2, int4, int8}'::regtype[]) ORDER BY label
$$;
COMMENT ON FUNCTION distid_state.database_keys IS 'Internal: the integer keys that some kinds of generator feed, each in its top table';

CREATE OR REPLACE FUNCTION distid_state.is_mere_number(own distid_state.key_column) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN lower(own.att) <> 'id'
       AND EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contype) = (own.rel, 'p') AND own.num <> ALL (conkey))
       AND NOT EXISTS (SELECT FROM distid_state.holders(ARRAY[own.rel], ARRAY[own.att])
                       WHERE att <> own.att OR rel NOT IN (SELECT distid_state.family(own.rel)));
END
$$;
COMMENT ON FUNCTION distid_state.is_mere_number IS
    'Internal: whether a serial column, such as an invoice number, stands beside its table''s key and is not referenced';

CREATE OR REPLACE FUNCTION distid_state.database_survey(
    keys distid_state.key_column [], also distid_state.key_column [], skipped distid_state.key_column [],
    OUT key distid_state.survey,
    OUT by_name text [],   -- the narrow columns that only their names, or some code, speak for
    OUT left_out text [])  -- the narrow columns that are skipped, but have a foreign key that leads to a key
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    named distid_state.key_column[];
BEGIN
    PERFORM distid_state.refuse(format('also cannot take %s', label), ARRAY[(
        '42804', format('That column is of type %s.', declared), 'Only integer columns and arrays are widened. Change others yourself.')::distid_state.finding])
    FROM unnest(also) WHERE NOT is_narrow AND distid_state.base_type(declared) <> ALL ('{int8, int8[]}'::regtype[]);
    key := distid_state.survey_of_many(keys, also);
    left_out := ARRAY(SELECT label FROM unnest(key.columns) WHERE is_root AND is_narrow INTERSECT SELECT label FROM unnest(skipped) ORDER BY 1);
    -- A smallint that is named after no table is mostly a code.
    named := ARRAY(
        SELECT distid_state.column_facts(rel, att, false) FROM distid_state.other_columns(key)
        WHERE is_table AND keys <> '{}' AND (rel, att) NOT IN (SELECT rel, att FROM unnest(skipped)) AND CASE
            WHEN base = ANY ('{int4, int4[], int8}'::regtype[]) THEN coalesce(named_key, original) IS NOT NULL
            WHEN base = ANY ('{int2, int2[]}'::regtype[]) THEN coalesce(nullif(named_key, ''), original) IS NOT NULL END);
    -- As in an audit table that a trigger fills. The warnings must search again, since these columns carry keys further.
    named := named || ARRAY(
        SELECT facts FROM (
            SELECT rel, att FROM distid_state.narrow_places((NULL, NULL, key.columns || named, NULL)) WHERE rel IN (SELECT distid_state.user_tables('{r, p}'))
            EXCEPT SELECT rel, att FROM unnest(skipped)) stored, distid_state.column_facts(rel, att, false) facts
        WHERE is_narrow);
    by_name := ARRAY(SELECT label FROM unnest(named) WHERE is_narrow ORDER BY 1);
    key.columns := ARRAY(
        SELECT DISTINCT ON (rel, att) own FROM unnest(key.columns || (distid_state.survey_of_many('{}', named)).columns) own
        WHERE (rel, att) NOT IN (SELECT rel, att FROM unnest(skipped)) ORDER BY rel, att, is_key DESC);
END
$$;
COMMENT ON FUNCTION distid_state.database_survey IS 'Internal: the survey of some keys, with every column of the database that may hold one';

-- Working through a recipe, one short transaction at a time.

CREATE OR REPLACE FUNCTION distid_state.widening_record(top oid, source oid, phase text, statement text, undo text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Rows past the present end of a table will be in the log.
    EXECUTE format('INSERT INTO %s SELECT $1, $2, $3, $4, $5, $6, $7, ''(0,0)'', $8, 0', distid_state.widening_name(top, 'work'))
    USING nextval(distid_state.widening_name(top, 'turn')), source, phase, statement, undo,
          CASE phase WHEN 'capture' THEN distid_state.widening_version(top, source) END, path,
          CASE phase WHEN 'capture' THEN format('(%s,0)', pg_relation_size(source) / current_setting('block_size')::int)::tid END;
END
$$;
COMMENT ON FUNCTION distid_state.widening_record IS 'Internal: notes that a task is done; runs as the tables'' owner';

CREATE OR REPLACE FUNCTION distid_state.widening_batch(top oid, source regclass, statement text, batch int, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    work pg_catalog.text := distid_state.widening_name(top, 'work');
    place pg_catalog.tid;
    last_place pg_catalog.tid;
    next_place pg_catalog.tid;
    copied bigint;
BEGIN
    EXECUTE format('SELECT place, last_place FROM %s WHERE (source, phase) = ($1, ''capture'')', work) INTO STRICT place, last_place USING source::oid;
    EXECUTE format('SELECT ctid FROM ONLY %s WHERE ctid > $1 AND ctid < $2 OFFSET $3 LIMIT 1', source)
    INTO next_place USING place, last_place, batch - 1;
    copied := batch;
    IF next_place IS NULL THEN
        next_place := last_place;
        EXECUTE format('SELECT count(*) FROM ONLY %s WHERE ctid > $1 AND ctid < $2', source) INTO copied USING place, last_place;
    END IF;
    -- A table that is small now may grow, and the planner must stay free to read a small log whole.
    SET LOCAL enable_seqscan = on;
    PERFORM distid_state.widening_execute(statement, path, place, next_place);
    EXECUTE format('UPDATE %s SET place = $2, copied = copied + $3 WHERE (source, phase) = ($1, ''capture'')', work) USING source::oid, next_place, copied;
    PERFORM distid_state.widening_gauge(top, 'rows_done', distid_state.widening_gauge(top, 'rows_done') + copied);
    -- The share of the table that is copied, in millionths.
    PERFORM distid_state.widening_gauge(top, 'reply', CASE WHEN next_place = last_place THEN 1000000
        ELSE floor(999999 * ((next_place::text::point)[0] + (next_place::text::point)[1] / 2048) / (last_place::text::point)[0]) END::bigint);
    PERFORM distid_state.widening_record(top, source, 'rows', statement, NULL, path) WHERE next_place = last_place;
END
$$;
COMMENT ON FUNCTION distid_state.widening_batch IS 'Internal: copies the next rows of a table; runs as its owner';

CREATE OR REPLACE FUNCTION distid_state.widening_execute(statement text, path text, low anyelement, high anyelement) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement USING low, high;
END
$$;
COMMENT ON FUNCTION distid_state.widening_execute IS 'Internal: runs a statement for a range, under a search_path';

CREATE OR REPLACE FUNCTION distid_state.widening_do(job distid_state.job, task distid_state.task) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began pg_catalog.timestamptz := clock_timestamp();
    statement pg_catalog.text := format('SELECT distid_state.widening_record(%s, %s, %L, %L, %L, %L)',
                             task.top, task.source, task.phase, task.statement, task.undo, job.path);
    share pg_catalog.float8 := 1;
BEGIN
    IF task.phase <> 'scaffold' THEN
        PERFORM distid_state.widening_hold(job, task.top);
        PERFORM distid_state.widening_set_phase(task.top, task.phase);
    END IF;
    BEGIN
        IF task.phase = 'rows' THEN
            statement := format('SELECT distid_state.widening_batch(%s, %s, %L, %s, %L)', task.top, task.source, task.statement, job.batch, job.path);
        ELSIF task.phase <> 'replay' THEN
            PERFORM distid_state.take_locks(ARRAY[task.source::regclass], job.max_lock, 'SHARE ROW EXCLUSIVE') WHERE task.phase = 'capture';
            statement := concat(distid_state.task_text(task.source, task.phase, task.statement), '; ', statement);
        END IF;
        PERFORM distid_state.run_as(distid_state.owner_of(task.top), statement, job.path);
        job.failures := 0;
    -- A table may have changed under the task. If the task fails again after a review, that was not it.
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR integrity_constraint_violation OR dependent_objects_still_exist THEN
        IF job.failures > 0 OR task.phase = 'scaffold' THEN
            RAISE;
        END IF;
        job.failures := 1;
        job.is_stale := true;
    END;
    IF task.phase = 'scaffold' THEN
        PERFORM distid_state.widening_gauge(task.top, 'runner', job.runner), distid_state.widening_gauge(task.top, 'pid', pg_backend_pid());
        PERFORM distid_state.widening_gauge(task.top, 'started_at', extract(epoch FROM began)::bigint);
    ELSIF task.phase = 'rows' AND NOT job.is_stale THEN
        share := distid_state.widening_gauge(task.top, 'reply') / 1e6;
    END IF;
    job.has_more := share < 1;
    job.owes_pause := task.phase = 'rows';
    job.seconds_done := job.seconds_done + CASE WHEN task.weight > 0 THEN extract(epoch FROM clock_timestamp() - began + CASE WHEN job.owes_pause THEN job.pause ELSE '0' END) ELSE 0 END;
    PERFORM distid_state.widening_gauge(task.top, 'remaining', 1 + (
        1000 * job.seconds_done * (task.weight_left - share * task.weight) / nullif(job.weight_done + share * task.weight, 0))::bigint);
    job.weight_done := job.weight_done + CASE WHEN job.has_more THEN 0 ELSE task.weight END;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_do IS 'Internal: does a task, or one batch of it';

CREATE OR REPLACE PROCEDURE distid_state.widening_build(INOUT job distid_state.job)
LANGUAGE plpgsql AS $$
DECLARE
    tasks distid_state.task[];
    task distid_state.task;
BEGIN
    LOOP
        tasks := distid_state.widening_review(job);
        job := distid_state.widening_restart(job, tasks);
        COMMIT;
        -- An index that comes late needs rows that are all of one moment.
        WHILE job.has_more LOOP
            CALL distid_state.widening_rest(job);
            job := distid_state.widening_catch_up(job);
            COMMIT;
        END LOOP;
        EXIT WHEN tasks[1] IS NULL AND NOT job.is_stale;
        FOREACH task IN ARRAY tasks LOOP
            job.has_more := true;
            WHILE job.has_more AND NOT job.is_stale LOOP
                CALL distid_state.widening_rest(job);
                job := distid_state.widening_do(job, task);
                COMMIT;
            END LOOP;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_build IS 'Internal: makes a step''s copies whole and nearly current';

CREATE OR REPLACE FUNCTION distid_state.widening_restart(job distid_state.job, tasks distid_state.task []) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    job.reviews := job.reviews + 1;
    job.is_stale := false;
    job.has_more := NOT EXISTS (SELECT FROM unnest(tasks) WHERE phase = 'scaffold');
    job.floor := CASE WHEN tasks = '{}' AND job.is_whole THEN job.floor ELSE '0' END;
    job.is_whole := tasks = '{}';
    job.least_backlog := NULL;
    job.setbacks := 0;
    PERFORM distid_state.widening_gauge(top, 'rows_done', (distid_state.ask(top, format(
        'SELECT coalesce(sum(copied), 0) FROM %s', distid_state.widening_name(top, 'work')))).result::bigint)
    FROM unnest(job.tops) top WHERE job.has_more;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_restart IS 'Internal: readies a job for the tasks of a review';

CREATE OR REPLACE PROCEDURE distid_state.widening_copy(
    columns text [], after text DEFAULT NULL, rehearse text [] DEFAULT '{}',
    max_lock interval DEFAULT '500ms', batch int DEFAULT 10000, max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
LANGUAGE plpgsql AS $$
DECLARE
    job distid_state.job := distid_state.widening_job(
        columns, after, false, false, max_lock, batch, max_lag_mb, pause, pg_catalog.current_setting('search_path'));
BEGIN
    CALL distid_state.widening_rehearse(job, rehearse);
    IF job.is_needed THEN
        CALL distid_state.widening_build(job);
        PERFORM distid_state.widening_set_phase(top, 'ready') FROM pg_catalog.unnest(job.tops) top;
    END IF;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_copy IS 'Internal: a step of key_widening_plan, which builds the wide copy of a table';

-- After the swaps: the keys' sequences, the constraints that wait to be validated, and the parked views.

CREATE OR REPLACE FUNCTION distid_state.widening_sequences(key distid_state.survey) RETURNS TABLE (seq regclass, statement text, actor regrole)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT seqrelid::regclass, concat(
        'ALTER SEQUENCE ', seqrelid::regclass, ' AS bigint', CASE WHEN is_capped THEN CASE WHEN seqincrement > 0 THEN ' NO MAXVALUE' ELSE ' NO MINVALUE' END END,
        CASE WHEN has_wrapped THEN format('; SELECT pg_catalog.setval(%1$L, greatest(last_value, (SELECT max(%2$I) FROM %3$s))) FROM %1$s',
                                          seqrelid::regclass, att, rel) END),
           distid_state.owner_of(CASE WHEN has_wrapped THEN rel ELSE seqrelid END)
    FROM (
        SELECT seq, rel, att FROM unnest(key.columns), distid_state.column_sequences(rel, att) WHERE is_key AND is_root
        UNION
        SELECT seq, rel, att FROM distid_state.fed_columns() WHERE kind = 'sequence' AND (rel, att) IN (SELECT rel, att FROM unnest(key.columns) WHERE is_key)
    ) fed JOIN pg_sequence ON seqrelid = seq, LATERAL (
        SELECT CASE WHEN seqincrement > 0 THEN seqmax = 2147483647 ELSE seqmin IN (-2147483648, -2147483647) END,
               -- It was restarted below zero when it ran out, and is now on its way back to the old keys.
               CASE WHEN seqincrement > 0 AND seqmin < 0 THEN (
                   SELECT next_id BETWEEN -2147483648 AND highest
                   FROM distid_state.sequence_position(seqrelid), distid_state.highest_key(rel, att)) END
    ) states (is_capped, has_wrapped)
    WHERE seqtypid <> 'int8'::regtype OR is_capped OR has_wrapped
$$;
COMMENT ON FUNCTION distid_state.widening_sequences IS 'Internal: the sequences that would keep a wide key from going on, and what frees each';

CREATE OR REPLACE FUNCTION distid_state.widening_leftovers(max_lock interval) RETURNS text []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET intervalstyle = 'postgres' AS $$
    SELECT ARRAY(
        SELECT distid_state.action_text(actor, statement) FROM distid_state.validations() WHERE pg_has_role(actor, 'USAGE')
    ) || ARRAY(
        -- The innermost was parked last.
        SELECT format('SELECT distid_state.widening_unpark(%L, %L, pg_catalog.current_setting(''search_path''))', holder, max_lock)
        FROM distid_state.widening_parked() GROUP BY holder ORDER BY holder::oid DESC
    ) || ARRAY(SELECT distid_state.action_text(owner, removal) FROM distid_state.widening_orphans() WHERE pg_has_role(owner, 'USAGE'))
$$;
COMMENT ON FUNCTION distid_state.widening_leftovers IS 'Internal: the statements for what the swaps have put off';

CREATE OR REPLACE FUNCTION distid_state.widening_last_statements(keys text [], after text, skipped text [], max_lock interval)
RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' SET quote_all_identifiers = off AS $$
DECLARE
    key distid_state.survey := distid_state.survey_of_many(distid_state.labelled_columns(keys), '{}');
BEGIN
    PERFORM distid_state.widening_check_limits(max_lock, 1, 1, '0'), distid_state.require_read_committed('each step of a widening');
    PERFORM distid_state.widening_out_of_order(format('Column %s is not widened yet.', label))
    FROM unnest(key.columns || distid_state.labelled_columns(array_remove(ARRAY[after], NULL))) WHERE is_narrow AND is_root AND label <> ALL (skipped);
    RETURN ARRAY(
        SELECT DISTINCT format('SELECT distid_state.take_locks(%L, %L); %s', ARRAY[seq], max_lock, distid_state.action_text(actor, statement))
        FROM distid_state.widening_sequences(key)
    ) || distid_state.widening_leftovers(max_lock);
END
$$;
COMMENT ON FUNCTION distid_state.widening_last_statements IS 'Internal: what the last step has left to do';

CREATE OR REPLACE PROCEDURE distid_state.widening_finish(
    keys text [], after text DEFAULT NULL, skipped text [] DEFAULT '{}', max_lock interval DEFAULT '500ms')
LANGUAGE plpgsql AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY distid_state.widening_last_statements(keys, after, skipped, max_lock) LOOP
        COMMIT;
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_finish IS 'Internal: the last step of key_widening_plan';

CREATE OR REPLACE FUNCTION distid_state.widening_cancel(tbl regclass, col name, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key distid_state.survey := distid_state.survey_of(tbl, col);
    tops pg_catalog.regclass[] := ARRAY(
        SELECT DISTINCT top FROM unnest(key.columns), distid_state.tree_top(rel) top
        WHERE is_root AND EXISTS (SELECT FROM distid_state.widening_remains(top))
          -- A copy that serves only other keys stays.
          AND (distid_state.widening_rivals(key.columns, ARRAY[top]) = '{}'
               OR distid_state.widening_rivals(key.columns, ARRAY[top]) <> distid_state.widening_rivals('{}', ARRAY[top])));
    statement pg_catalog.text;
    wide pg_catalog.text := (SELECT string_agg(label, ', ' ORDER BY label) FROM unnest(key.columns) WHERE is_root AND NOT is_narrow);
BEGIN
    PERFORM distid_state.require_read_committed('key_widening_cancel');
    PERFORM distid_state.refuse(format('cannot cancel the widening of %s.%I', tbl, key.col), ARRAY(
        SELECT DISTINCT ('42501', format('The copy of %s belongs to role %s.', top, owner),
                         format('Run it as a role that is also a member of %s.', owner))::distid_state.finding
        FROM unnest(tops) top, distid_state.widening_remains(top) WHERE NOT pg_has_role(owner, 'USAGE')));
    -- This stops a step that is running, after its present transaction.
    PERFORM distid_state.widening_gauge(top, 'runner', 0) FROM unnest(tops) top;
    FOREACH statement IN ARRAY distid_state.widening_leftovers('500ms') LOOP
        BEGIN
            PERFORM distid_state.execute_under(statement, path);
        EXCEPTION WHEN integrity_constraint_violation OR data_exception OR syntax_error_or_access_rule_violation THEN
            RAISE WARNING USING MESSAGE = SQLERRM, DETAIL = format('This is left undone: %s', statement),
                HINT = 'Mend that, and call key_widening_cancel again.';
        END;
    END LOOP;
    PERFORM distid_state.widening_clear(tops, '500ms');
    RAISE NOTICE '%', concat(
        CASE tops WHEN '{}' THEN format('there is nothing to undo for %s.%I', tbl, key.col)
                  ELSE format('removed the copy of %s', array_to_string(tops, ', ')) END, '; these stay bigint: ' || wide,
        (SELECT '; the last step of key_widening_plan is left, for ' || min(seq::text) FROM distid_state.widening_sequences(key)
         WHERE NOT EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow)));
END
$$;
COMMENT ON FUNCTION distid_state.widening_cancel IS 'Internal: key_widening_cancel, with the caller''s search_path as an argument';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_cancel(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.widening_cancel(tbl, col, pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_cancel(regclass, name) IS
    'Removes the copies that a widening has not swapped yet; tables that are swapped stay wide';

-- A job is one run of a step. The procedures commit, so they cannot pin search_path: they hold no operator, and
-- leave all thinking to functions that take the job and return it.

CREATE OR REPLACE FUNCTION distid_state.widening_refuse(code text, problem text, remedy text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.refuse('the widening cannot go on', ARRAY[(code, problem, remedy)::distid_state.finding])
$$;
COMMENT ON FUNCTION distid_state.widening_refuse IS 'Internal: raises the error that stops a step';

CREATE OR REPLACE FUNCTION distid_state.widening_out_of_order(problem text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_refuse('55000', problem, 'Ask key_widening_plan again, and run its statements in order.')
$$;
COMMENT ON FUNCTION distid_state.widening_out_of_order IS 'Internal: raises the error for a step that needs another before it';

CREATE OR REPLACE FUNCTION distid_state.widening_check_limits(max_lock interval, batch int, max_lag_mb int, pause interval) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres_verbose' AS $$
BEGIN
    PERFORM distid_state.refuse('an argument is out of range', ARRAY(
        SELECT ('22023', format('%s was read as %s.', name, coalesce(ltrim(given, '@ '), 'NULL')), format('Give %s %s.', name, allowed))::distid_state.finding
        FROM (VALUES
            ('max_lock', max_lock::text, max_lock BETWEEN '10ms' AND '1 min', 'from ''10ms'' to ''1 min'', with its unit'),
            ('batch', batch::text, batch BETWEEN 1 AND 1000000, 'from 1 to 1000000 rows'),
            ('max_lag_mb', max_lag_mb::text, max_lag_mb >= 1, 'as 1 or more'),
            ('pause', pause::text, pause BETWEEN '0' AND '10s', 'from ''0'' to ''10s'', with its unit')
        ) limits (name, given, is_fine, allowed) WHERE is_fine IS NOT TRUE));
END
$$;
COMMENT ON FUNCTION distid_state.widening_check_limits IS 'Internal: raises an error for an argument that is out of range';

CREATE OR REPLACE FUNCTION distid_state.labelled_columns(labels text []) RETURNS distid_state.key_column []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT DISTINCT facts
        FROM unnest(labels) label, parse_ident(label) parts,
             LATERAL (SELECT (SELECT string_agg(quote_ident(part), '.') FROM unnest(trim_array(parts, 1)) part)::regclass) named (tbl),
             distid_state.column_name(tbl, parts[cardinality(parts)]::name) col, distid_state.family(tbl) member,
             distid_state.column_facts(member, col, false) facts)
$$;
COMMENT ON FUNCTION distid_state.labelled_columns IS 'Internal: the columns that a step names, in all their tables';

CREATE OR REPLACE FUNCTION distid_state.widening_columns(labels text []) RETURNS distid_state.key_column []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT facts FROM unnest(distid_state.labelled_columns(labels)) facts WHERE is_narrow)
$$;
COMMENT ON FUNCTION distid_state.widening_columns IS 'Internal: those of the named columns that are still narrow';

CREATE OR REPLACE FUNCTION distid_state.widening_job(
    columns text [], after text, in_place boolean, is_swap boolean, max_lock interval, batch int, max_lag_mb int, pause interval, path text)
RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job distid_state.job;
BEGIN
    PERFORM distid_state.widening_check_limits(max_lock, batch, max_lag_mb, pause);
    PERFORM distid_state.require_read_committed('each step of a widening');
    IF distid_state.widening_columns(array_remove(ARRAY[after], NULL)) <> '{}' THEN
        PERFORM distid_state.widening_out_of_order(format('Column %s is not widened yet.', after));
    END IF;
    SELECT columns, max_lock, batch, max_lag_mb, pause, coalesce(in_place, false), is_swap, 'pg_catalog, ' || coalesce(nullif(path, ''), 'pg_temp'),
           pg_current_xact_id()::text::bigint, array_agg(DISTINCT distid_state.tree_top(rel)), count(*) > 0,
           false, false, false, 0, 0, 0, clock_timestamp() + interval '10 s', 0, 0, '0'
    INTO job FROM unnest(distid_state.widening_columns(columns)) WHERE is_root;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_job IS 'Internal: starts a step';

CREATE OR REPLACE FUNCTION distid_state.widening_rivals(columns distid_state.key_column [], tops regclass [])
RETURNS distid_state.finding []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT DISTINCT ('55006', format('Table %s has a copy in which %I is widened, for another key.', top, own.attname),
                         'Finish or cancel that widening first.')::distid_state.finding
        FROM unnest(tops) top CROSS JOIN distid_state.copy_name(top, top) JOIN pg_class class ON relname = bare
        JOIN pg_attribute copy ON copy.attrelid = class.oid AND copy.atttypid IN ('int8'::regtype, 'int8[]'::regtype)
        JOIN pg_attribute own ON (own.attrelid, own.attname) = (top, copy.attname) AND own.atttypid <> copy.atttypid
        WHERE (top, own.attname) NOT IN (SELECT rel, att FROM unnest(columns)))
$$;
COMMENT ON FUNCTION distid_state.widening_rivals IS 'Internal: the copies of some trees that serve other columns';

CREATE OR REPLACE FUNCTION distid_state.widening_change(job distid_state.job) RETURNS distid_state.change
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change distid_state.change := distid_state.change_of(distid_state.widening_columns(job.columns), true, NOT job.in_place);
BEGIN
    IF change.columns = '{}' THEN
        PERFORM distid_state.widening_refuse('55006', 'Another session has widened these columns meanwhile.', 'Ask key_widening_plan for what is left.');
    ELSIF change.tops <> (CASE WHEN job.in_place THEN '{}' ELSE job.tops END) THEN
        PERFORM distid_state.widening_out_of_order(format('The tree or the columns of %s have changed.', array_to_string(job.tops, ', ')));
    END IF;
    PERFORM distid_state.refuse(format('cannot widen %s', array_to_string(job.columns, ', ')),
                                distid_state.widening_rivals(change.columns, job.tops) || distid_state.change_blockers(change));
    RETURN change;
END
$$;
COMMENT ON FUNCTION distid_state.widening_change IS 'Internal: a step''s change as things stand now, or an error if it is blocked';

CREATE OR REPLACE FUNCTION distid_state.widening_hold(job distid_state.job, top regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A transaction of the copy need not wait for the disk: after a crash, `work` has lost it too.
    SET LOCAL synchronous_commit = off;
    BEGIN
        EXECUTE format('LOCK TABLE %s IN EXCLUSIVE MODE', coalesce(distid_state.widening_name(top, 'work'), 'distid_state.gone'));
    EXCEPTION WHEN undefined_table THEN NULL;
    END;
    IF distid_state.widening_gauge(top, 'runner') IS DISTINCT FROM job.runner THEN
        PERFORM distid_state.widening_refuse('55006', format('Another session has cancelled or taken over the widening of %s.', array_to_string(job.columns, ', ')),
            'Ask key_widening_plan for what is left.');
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.widening_hold IS 'Internal: keeps other steps from a copy until this transaction ends';

-- What to know before a widening. What will fail comes first.

CREATE OR REPLACE FUNCTION distid_state.widening_estimate(units distid_state.change []) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A widened value adds 4 bytes and their padding to a row. WAL adds a header to each, and has indexes as whole pages.
    SELECT format('The copies need about %s of free disk at a time, and write about %s of WAL. Writes meanwhile add to both.',
                  pg_size_pretty(max(size + 8 * rows)::bigint), pg_size_pretty(sum(size + 40 * rows)::bigint))
    FROM unnest(units) unit, LATERAL (
        SELECT sum(pg_total_relation_size(oid)), sum(CASE WHEN reltuples > 0 THEN reltuples / greatest(relpages, 1) ELSE 100 END
                                                     * pg_relation_size(oid) / current_setting('block_size')::int)
        FROM pg_class WHERE oid IN (SELECT unnest(unit.copied) UNION SELECT rel FROM unnest(unit.columns))) sizes (size, rows)
$$;
COMMENT ON FUNCTION distid_state.widening_estimate IS 'Internal: the disk and the WAL that some changes take';

CREATE OR REPLACE FUNCTION distid_state.widening_warnings(key distid_state.survey, units distid_state.change [], max_lock interval)
RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH narrow AS (SELECT * FROM unnest(key.columns) WHERE is_narrow),
    sizes AS (
        SELECT (columns[1]).label, tops, cardinality(copied) AS tables, cardinality(dependants) AS parts, cardinality(locked) AS locks,
               (SELECT count(creation) FROM unnest(dependants)) AS remade
        FROM unnest(units)
    )
    SELECT warning FROM (
        SELECT DISTINCT 1, format('Publication %I has %s. Before the first statement, widen that column on each subscriber, and set binary = false there.',
                                  pubname, label)
        FROM pg_publication CROSS JOIN pg_get_publication_tables(pubname::text) published JOIN narrow ON rel = relid
        UNION ALL
        SELECT 1, format('Publication %I will send the copy of %s too. So that its subscribers do not stop, run this on each first, and drop '
                         'those empty tables afterwards: %s.', publication, top, (
                             SELECT string_agg(format('CREATE TABLE %s (LIKE %s%s)', qualified, rel, CASE
                                        WHEN NOT EXISTS (SELECT FROM distid_state.row_identity(top)) THEN ', distid_ctid tid' END), '; ')
                             FROM distid_state.tree(top) rel, distid_state.copy_name(top, rel)))
        FROM sizes, unnest(tops) top, distid_state.widening_shows(top) publication WHERE NOT distid_state.conceals()
        UNION ALL
        SELECT 2, 'A prepared statement that returns a widened column fails with "cached plan must not change result type" (0A000) '
                  'until the client prepares it again. Others keep their int parameters, so recycle connections before keys pass '
                  '2147483647. Clients must read the column as a 64-bit integer.'
        UNION ALL
        SELECT 2, format('Role %1$I may not see the lag of a standby, so max_lag_mb heeds only replication slots. '
                         'If there are standbys, have an administrator run GRANT pg_read_all_stats TO %1$I first.', current_user)
        WHERE NOT pg_has_role('pg_read_all_stats', 'USAGE')
        UNION ALL
        -- The cost of each statement under the lock, as the benchmark measures it.
        SELECT 3, format('The swap of %s has so much to make again that it may hold its locks for about %s ms, which is over max_lock.', label, cost)
        FROM sizes, LATERAL (SELECT 20 + 2 * tables + 2 * remade) stall (cost) WHERE cost * interval '1 ms' > max_lock
        UNION ALL
        SELECT 3, format('The swap of %s takes about %s locks, and may fail for want of room. Raise max_locks_per_transaction to %s first.',
                         label, needed, needed / sessions + 1)
        FROM sizes, LATERAL (SELECT locks + 3 * tables + 2 * parts, current_setting('max_connections')::int) counts (needed, sessions)
        WHERE needed > sessions * current_setting('max_locks_per_transaction')::int
        UNION ALL
        SELECT DISTINCT 3, format('The swap reads all of %s under its locks, to check its foreign key, since role %I has BYPASSRLS. '
                                  'To avoid that, give the table to a role that has not, until you are done.', rel, rolname)
        FROM unnest(units) unit, unnest(unit.dependants) JOIN pg_roles role ON role.oid = owner
        JOIN pg_constraint con ON (con.tableoid, con.oid, contype) = (catalog, object, 'f') JOIN pg_partitioned_table ON partrelid = rel
        WHERE rolbypassrls AND NOT rolsuper AND current_setting('server_version_num')::int < 180000
        UNION ALL
        SELECT DISTINCT 3, format('%s %s', problem, remedy) FROM distid_state.stored_references((
            NULL, true, NULL, ARRAY(SELECT unnest(copied) FROM unnest(units)), '{}', NULL))
        UNION ALL
        SELECT DISTINCT 3, format('Role %s gets SELECT on new tables, but not on the copies and logs. If it makes backups, give '
                                  'it pg_read_all_data first.', grantee::regrole)
        FROM pg_default_acl, aclexplode(defaclacl)
        WHERE (defaclobjtype, privilege_type) = ('r', 'SELECT') AND grantee NOT IN (0, defaclrole)
          AND defaclrole IN (SELECT distid_state.owner_of(rel) FROM narrow)
          AND NOT EXISTS (SELECT FROM aclexplode(defaclacl) other WHERE other.privilege_type = 'INSERT' AND other.grantee = aclexplode.grantee)
        UNION ALL
        SELECT 3, format('The default of %s, %s, stays narrow. Remove its cast afterwards.', label, old_default)
        FROM narrow WHERE is_key AND is_root AND old_default ~ '[)]::(integer|smallint)$'
        UNION ALL
        -- PostgreSQL adds such a cast by itself to a smallint, as in id % 8.
        SELECT DISTINCT 3, format('A cast of %I to %s stays in %s, and fails for larger keys. Remove it afterwards.', att, narrow_type, own.label)
        FROM unnest(units) unit, unnest(unit.dependants) own, unnest(unit.columns) col, unnest(ARRAY['integer', 'smallint']) narrow_type
        WHERE is_root AND kind NOT IN ('view', 'materialized view', 'rule', 'policy', 'function', 'procedure') AND strpos(CASE
            WHEN is_carried AND distid_state.calls_function(distid_state.parsed(catalog, object)) THEN (distid_state.definition(catalog, object, part)).creation
            ELSE creation END, format('%I)::%s', att, narrow_type)) > 0
        UNION ALL
        SELECT 2, 'These arrays become bigint[], which @>, && and = cannot compare with an int[]: ' || string_agg(label, ', ' ORDER BY label)
                  || '. Make your functions and the application write such values untyped, as ''{1,2}''.'
        FROM narrow WHERE is_root AND distid_state.wide_type(declared) = 'bigint[]' HAVING count(*) > 0
        UNION ALL
        SELECT ordinality - 1000000, format('%s %s', problem, remedy) FROM distid_state.narrow_uses(key) WITH ORDINALITY
    ) warnings (place, warning)
    ORDER BY place, warning
$$;
COMMENT ON FUNCTION distid_state.widening_warnings IS 'Internal: what the application and its operators must expect';

-- key_widening_plan and key_widening_plan_all.

CREATE OR REPLACE FUNCTION distid_state.widening_steps(
    key distid_state.survey, units distid_state.change [], skipped text [], max_lock interval, options text)
RETURNS TABLE (statement text, note text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH listed AS MATERIALIZED (
        SELECT ordinality AS turn, unit.*, labels, lag(labels[1]) OVER (ORDER BY ordinality) AS after,
               EXISTS (SELECT FROM pg_class WHERE relname ~ '^distid_[0-9]+_')
                   AND EXISTS (SELECT FROM unnest(tops) top, distid_state.widening_remains(top)) AS is_begun
        FROM unnest(units) WITH ORDINALITY unit,
             LATERAL (SELECT ARRAY(SELECT label FROM unnest(columns) WHERE is_root ORDER BY label)) own (labels)
    ),
    steps AS (
        SELECT turn, part, step, labels, after, tops = '{}' AS in_place, note FROM listed, LATERAL (
            SELECT 1, 'copy', format('Reads and writes go on. Logs the changes of %s, builds its wide copy (%s), and replays the log.',
                                     array_to_string(tops, ', '), (SELECT pg_size_pretty(sum(pg_total_relation_size(rel))) FROM unnest(copied) rel))
            WHERE CASE WHEN is_begun THEN EXISTS (
                SELECT FROM unnest(tops) top WHERE NOT distid_state.widening_is_ready(units[turn], top)) ELSE tops <> '{}' END
            UNION ALL
            SELECT 2, 'swap', concat(
                CASE tops WHEN '{}' THEN 'A short lock, under which ALTER TABLE rewrites this small table.'
                          ELSE 'Waits for older snapshots, and then takes a short lock. The copy takes the place of the table.' END,
                ' Makes again: ' || (SELECT string_agg(label, ', ' ORDER BY place) FROM unnest(dependants)
                                     WHERE creation IS NOT NULL AND kind NOT IN ('index', 'table constraint')) || '.')
        ) parts (part, step, note)
    )
    SELECT statement, note FROM (
        SELECT turn, part, concat(
                   format('CALL distid_state.widening_%s(%L', step, labels), ', after => ' || quote_literal(after),
                   CASE WHEN in_place THEN ', in_place => true' END, ', rehearse => ' || quote_literal(rehearsed), options, ')'),
               concat(CASE WHEN rehearsed IS NOT NULL THEN 'First rehearses each swap under a short lock, and changes nothing if one fails. ' END, note)
        FROM (SELECT *, CASE WHEN row_number() OVER (ORDER BY turn, part) = 1 THEN (
                  SELECT array_agg(labels::text ORDER BY turn) FROM listed HAVING NOT bool_or(is_begun)) END AS rehearsed FROM steps) numbered
        UNION ALL
        SELECT NULL, NULL, concat(
                   format('CALL distid_state.widening_finish(%L', ARRAY(SELECT label FROM unnest(key.columns) WHERE is_key AND is_root)),
                   (SELECT ', after => ' || quote_literal(labels[1]) FROM listed ORDER BY turn DESC LIMIT 1),
                   ', skipped => ' || quote_literal(nullif(skipped, '{}')), ', max_lock => ' || quote_literal(nullif(max_lock, '500ms')), ')'),
               'Reads and writes go on. Widens the sequences, validates the constraints that were made again, and computes the materialized views.'
        WHERE units <> '{}' OR EXISTS (SELECT FROM distid_state.widening_sequences(key)) OR distid_state.widening_leftovers(max_lock) <> '{}'
    ) ordered (turn, part, statement, note) ORDER BY turn, part
$$;
COMMENT ON FUNCTION distid_state.widening_steps IS 'Internal: the statements that are left';

CREATE OR REPLACE FUNCTION distid_state.widening_rows(
    key distid_state.survey, max_lock interval, batch int, max_lag_mb int, pause interval, by_name text [], skipped text [])
RETURNS TABLE (statement text, note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' SET quote_all_identifiers = off AS $$
DECLARE
    blockers distid_state.finding[] := ARRAY(SELECT finding FROM distid_state.key_blockers(key) finding ORDER BY problem);
    sequences pg_catalog.regclass[] := ARRAY(SELECT seq FROM distid_state.widening_sequences(key) WHERE blockers = '{}');
    units distid_state.change[];
    work pg_catalog.record;
BEGIN
    PERFORM distid_state.widening_check_limits(max_lock, batch, max_lag_mb, pause);
    IF blockers = '{}' AND (sequences <> '{}' OR EXISTS (SELECT FROM unnest(key.columns) WHERE is_narrow)) THEN
        blockers := ARRAY(SELECT distid_state.citus_blockers(key, 'widen'));
    END IF;
    IF blockers = '{}' THEN
        work := distid_state.widening_units(key);
        units := work.units;
        blockers := distid_state.widening_rivals(key.columns, ARRAY(SELECT unnest(tops) FROM unnest(units))) || work.blockers || ARRAY(
            SELECT ('42501', format('The change alters %s, which belongs to role %s.', seq, owner),
                    format('Run it as a role that is also a member of %s.', owner))::distid_state.finding
            FROM unnest(sequences) seq, distid_state.owner_of(seq) owner WHERE NOT pg_has_role(owner, 'USAGE'));
    END IF;
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    RETURN QUERY SELECT NULL, format('Blocked: %s %s', problem, remedy) FROM unnest(blockers);
    RETURN QUERY SELECT NULL, 'Estimate: ' || distid_state.widening_estimate(units) WHERE blockers = '{}' AND units <> '{}';
    RETURN QUERY SELECT NULL, format('By name: These columns have no foreign key, but are named or filled like references, and are widened too: %s. '
                                     'To leave one out, name it in skip.', array_to_string(by_name, ', ')) WHERE by_name <> '{}';
    RETURN QUERY SELECT NULL, format('Warning: Column %s is skipped, but has a foreign key to a key that is not. It will fail for larger keys.', label)
    FROM unnest(skipped) label;
    IF blockers = '{}' THEN
        RETURN QUERY SELECT NULL, 'Warning: ' || distid_state.widening_warnings(key, units, max_lock) WHERE units <> '{}';
        RETURN QUERY SELECT * FROM distid_state.widening_steps(key, units, skipped, max_lock, concat(
            ', max_lock => ' || quote_literal(nullif(max_lock, '500ms')), ', batch => ' || nullif(batch, 10000),
            ', max_lag_mb => ' || nullif(max_lag_mb, 1024), ', pause => ' || quote_literal(nullif(pause, '0'))));
        RETURN QUERY SELECT NULL, format('Nothing to do: %s references are bigint.',
                                         coalesce(key.tbl || '.' || quote_ident(key.col) || ' and its', 'all keys and their')) WHERE NOT FOUND;
    END IF;
    RAISE SQLSTATE 'DI000';  -- Gives back all locks, in case the caller's transaction stays open while the statements run.
EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_rows IS 'Internal: the rows of a plan';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_plan(
    tbl regclass, col name, max_lock interval DEFAULT '500ms', batch int DEFAULT 10000,
    max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql ROWS 20 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT ordinality::int, statement, note
    FROM distid_state.widening_rows(distid_state.survey_of(tbl, col), max_lock, batch, max_lag_mb, pause, '{}', '{}') WITH ORDINALITY
$$;
COMMENT ON FUNCTION @extschema@.key_widening_plan(regclass, name, interval, int, int, interval) IS
    'The statements that are left to widen a key and its references to bigint online; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.widening_all(
    also text [], skip text [], schemas name [], max_lock interval, batch int, max_lag_mb int, pause interval)
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT distid_state.widening_check_limits(max_lock, batch, max_lag_mb, pause);
    SELECT ordinality::int, statement, note
    FROM distid_state.listed_columns('skip', skip, schemas) skipped_columns (skipped),
         distid_state.database_survey(
             ARRAY(SELECT DISTINCT own FROM distid_state.database_keys('{sequence, tag, snowflake}', skipped)),
             distid_state.listed_columns('also', also, schemas), skipped),
         distid_state.widening_rows(key, max_lock, batch, max_lag_mb, pause, by_name, left_out) WITH ORDINALITY
$$;
COMMENT ON FUNCTION distid_state.widening_all IS 'Internal: key_widening_plan_all, with the schemas of the caller''s search_path';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_plan_all(
    also text [] DEFAULT '{}', skip text [] DEFAULT '{}', max_lock interval DEFAULT '500ms', batch int DEFAULT 10000,
    max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
RETURNS TABLE (step int, statement text, note text)
LANGUAGE sql AS $$
    SELECT * FROM distid_state.widening_all(also, skip, pg_catalog.current_schemas(false), max_lock, batch, max_lag_mb, pause)
$$;
COMMENT ON FUNCTION @extschema@.key_widening_plan_all(text [], text [], interval, int, int, interval) IS
    'The statements that are left to widen all keys, and all columns that hold one, copying each table once; changes nothing';

-- Watching a widening, and slowing it down.

CREATE OR REPLACE FUNCTION distid_state.widening_phases() RETURNS TABLE (code bigint, tasks text [], phase text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    VALUES (0::bigint, '{create, constrain, capture}'::text[], 'preparing'), (1, '{rows}', 'copying rows'),
           (2, '{index, identify, attach, analyze}', 'building indexes'), (3, '{replay}', 'replaying changes'),
           (4, '{lag}', 'waiting for replicas'), (5, '{ready}', 'ready to swap'), (6, '{swap}', 'swapping')
$$;
COMMENT ON FUNCTION distid_state.widening_phases IS 'Internal: what the gauge "phase" means';

CREATE OR REPLACE FUNCTION distid_state.widening_set_phase(top oid, task text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.widening_gauge(top, 'phase', code) FROM distid_state.widening_phases() WHERE task = ANY (tasks);
END
$$;
COMMENT ON FUNCTION distid_state.widening_set_phase IS 'Internal: notes what a step is doing';

CREATE OR REPLACE FUNCTION distid_state.row_estimate(top regclass) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid), 0)), 0)::bigint
    FROM distid_state.tree(top) rel JOIN pg_class ON oid = rel WHERE relkind = 'r'
$$;
COMMENT ON FUNCTION distid_state.row_estimate IS 'Internal: about how many rows a tree has; takes no lock';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_progress() RETURNS TABLE (
    tbl regclass, phase text, rows_done bigint, rows_total bigint, backlog bigint, started_at timestamptz, remaining interval)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    FOR tbl IN
        SELECT top.oid FROM pg_class gauge JOIN pg_class top ON top.oid::text = substring(gauge.relname FROM '[0-9]+')
        WHERE gauge.relname ~ '^distid_[0-9]+_phase$' AND CASE gauge.relkind WHEN 'S' THEN has_sequence_privilege(gauge.oid, 'SELECT') END
          AND (gauge.relnamespace, gauge.relowner) = (top.relnamespace, top.relowner) ORDER BY 1
    LOOP
        BEGIN
            SELECT CASE WHEN is_running OR code = 5 THEN phases.phase ELSE 'stopped' END, done, CASE WHEN code IN (0, 1, 4) THEN greatest(done, distid_state.row_estimate(tbl)) ELSE done END,
                   greatest(distid_state.widening_gauge(tbl, 'logged') - distid_state.widening_gauge(tbl, 'replayed'), 0),
                   to_timestamp(distid_state.widening_gauge(tbl, 'started_at')),
                   CASE WHEN is_running AND code < 4 THEN (nullif(distid_state.widening_gauge(tbl, 'remaining'), 0) - 1) * interval '1 ms' END
            INTO STRICT phase, rows_done, rows_total, backlog, started_at, remaining
            FROM distid_state.widening_phases() phases, distid_state.widening_gauge(tbl, 'rows_done') done, LATERAL (
                SELECT EXISTS (SELECT FROM pg_stat_get_activity(distid_state.widening_gauge(tbl, 'pid')::int)
                               WHERE coalesce(state IN ('active', 'disabled'), true))) runner (is_running)
            WHERE code = (SELECT distid_state.widening_gauge(tbl, 'phase'));
            RETURN NEXT;
        -- It was swapped or cancelled just now.
        EXCEPTION WHEN no_data_found OR internal_error OR undefined_table OR lock_not_available THEN NULL;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_progress() IS 'How far the copy of each table that is being widened has come';

CREATE OR REPLACE FUNCTION distid_state.widening_report(job distid_state.job, news text) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' AS $$
BEGIN
    IF clock_timestamp() >= job.report_at THEN
        RAISE NOTICE 'widening %: %', array_to_string(job.columns, ', '), coalesce(news, (
            SELECT string_agg(concat(phase, ', ', rows_done, ' of ', rows_total, ' rows, ', backlog, ' changes to replay',
                                     ', about ' || date_trunc('second', remaining) || ' left'), '; ')
            FROM @extschema@.key_widening_progress() WHERE tbl = ANY (job.tops)), 'preparing');
        job.report_at := clock_timestamp() + interval '10 s';
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_report IS 'Internal: raises a notice, if one is due';

CREATE OR REPLACE FUNCTION distid_state.widening_brake(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    laggards pg_catalog.text;
BEGIN
    PERFORM pg_sleep_for(job.pause) WHERE job.owes_pause;
    job.owes_pause := false;
    SELECT string_agg(format('%s, which is %s behind', who, pg_size_pretty(lag)), ', and ') INTO laggards FROM (
        SELECT format('standby "%s" (process %s)', application_name, pid), replay_lsn FROM pg_stat_replication
        UNION ALL
        SELECT format('slot %s', slot_name), coalesce(confirmed_flush_lsn, restart_lsn) FROM pg_replication_slots WHERE active
    ) readers (who, place), pg_wal_lsn_diff(pg_current_wal_insert_lsn(), place) lag WHERE lag > job.max_lag_mb * 1048576::numeric
      AND (job.is_braking OR EXISTS (SELECT FROM unnest(job.tops) top WHERE distid_state.widening_gauge(top, 'runner') = job.runner));
    IF laggards IS NOT NULL THEN
        -- It says so at once, and a backlog that grows meanwhile is no setback.
        SELECT CASE WHEN job.is_braking THEN job.report_at ELSE clock_timestamp() END, NULL INTO job.report_at, job.least_backlog;
        PERFORM distid_state.widening_hold(job, top), distid_state.widening_set_phase(top, 'lag')
        FROM unnest(job.tops) top WHERE distid_state.widening_gauge(top, 'runner') IS NOT NULL OR job.is_braking;
        PERFORM pg_sleep(0.2);
    END IF;
    job.is_braking := laggards IS NOT NULL;
    RETURN distid_state.widening_report(job, 'waiting for ' || laggards);
END
$$;
COMMENT ON FUNCTION distid_state.widening_brake IS 'Internal: sleeps for the pause, and for a moment if a replica lags';

CREATE OR REPLACE PROCEDURE distid_state.widening_rest(INOUT job distid_state.job)
LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        job := distid_state.widening_brake(job);
        EXIT WHEN NOT job.is_braking;
        COMMIT;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_rest IS 'Internal: waits before the next batch, for as long as it must';

-- The recipe lists the tasks that build a tree's copy, and is worked out from the catalogs alone. A review compares it
-- with the tasks that are done. So a step can be run again at any time, and takes in what has changed meanwhile.

CREATE OR REPLACE FUNCTION distid_state.widening_recipe(change distid_state.change, top regclass) RETURNS distid_state.task []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET quote_all_identifiers = off AS $$
DECLARE
    log pg_catalog.text := distid_state.widening_name(top, 'log');
    is_shown boolean := EXISTS (SELECT FROM distid_state.widening_shows(top));
    has_ctid boolean;
    atts pg_catalog.name[];
    types pg_catalog.text[];
    operators pg_catalog.text[];
    keys pg_catalog.text;
    logged pg_catalog.text;  -- compares the log's key with that of a row
BEGIN
    SELECT identity.atts, identity.operators, ARRAY(
        SELECT declared FROM distid_state.column_definitions(change.columns, ARRAY[source])
        WHERE att = ANY (identity.atts) ORDER BY array_position(identity.atts, att))
    INTO atts, operators, types FROM distid_state.row_identity(top) identity LIMIT 1;
    has_ctid := NOT FOUND;
    IF has_ctid THEN
        SELECT '{ctid}', '{=}', '{tid}' INTO atts, operators, types;
    END IF;
    SELECT string_agg('key' || n, ', '), string_agg(format('log.key%s %s source.%I', n, operator, att), ' AND ')
    INTO keys, logged FROM unnest(atts, operators) WITH ORDINALITY listed (att, operator, n);

    RETURN ARRAY(
        WITH plain AS MATERIALIZED (SELECT * FROM distid_state.copy_tasks(change, top, has_ctid)),
        sources AS (
            SELECT source, weight, qualified AS copy, coalesce(own.bare, (copy.bare || '_ctid')::name) AS key_index, unique_index,
                   pg_relation_filenode(unique_index) AS file
            FROM plain LEFT JOIN distid_state.row_identity(top) USING (source), distid_state.copy_name(top, source) copy,
                 LATERAL (SELECT bare FROM distid_state.copy_name(top, unique_index) WHERE NOT has_ctid UNION ALL SELECT NULL WHERE has_ctid) own
            WHERE phase = 'rows'
        ),
        tasks (place, source, phase, statement, undo, weight) AS (
            SELECT '{0}'::bigint[], top, 'scaffold', distid_state.widening_scaffold(top, atts, types), NULL, 0::float8
            UNION ALL
            -- Replay needs the index on the key, so that comes first.
            SELECT CASE WHEN phase = 'index' AND place[4] = unique_index::oid::bigint THEN '{50}' || place ELSE place END,
                   -- A REINDEX may follow a change of a function or a collation, and so calls for a new index here too.
                   source, phase, concat(statement, CASE phase WHEN 'index' THEN format(' /* %s */', pg_relation_filenode(place[4])) END),
                   undo, plain.weight
            FROM plain LEFT JOIN sources USING (source) WHERE phase <> 'rows'
            UNION ALL
            SELECT ARRAY[turn, source::oid::bigint], source, phase, statement, undo, share * weight FROM sources, LATERAL (VALUES
                (30, 'capture', format(
                    'CREATE OR REPLACE TRIGGER distid_widening AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW EXECUTE FUNCTION %2$s(); '
                    'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER distid_widening', source, distid_state.widening_name(top, 'capture')), NULL, 0),
                -- Rows that have changed are left to the replay. So the others are of one moment, and break no unique index.
                (40, 'rows', distid_state.insertion(top, source, has_ctid, NULL, format(
                    'WHERE ctid > $1 AND ctid <= $2 AND NOT EXISTS (SELECT FROM %s log WHERE log.source = %s AND %s)',
                    log, source::oid, logged)), NULL, 1),
                (50, 'index', CASE WHEN has_ctid THEN format('CREATE UNIQUE INDEX %s ON %s (distid_ctid)', key_index, copy) END, NULL, 0.3),
                -- A table that is published takes no DELETE without one.
                (51, 'identify', CASE WHEN is_shown THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %s /* %s */', copy, key_index, file) END, '', 0),
                -- It is only stored. In one snapshot, it takes keys from the log and makes the copy's rows for them as they are now.
                (52, 'replay', format('SELECT distid_state.widening_check_at_once(%L); /* %s */ ', copy, file) || distid_state.insertion(
                    top, source, has_ctid, format(
                        'taken AS (DELETE FROM %s WHERE xid BETWEEN $1 AND $2 AND source = %s RETURNING %s), '
                        'keys AS MATERIALIZED (SELECT DISTINCT * FROM taken), '
                        'gone AS (DELETE FROM ONLY %s source USING keys log WHERE %s RETURNING 1)',
                        log, source::oid, keys, copy, CASE WHEN has_ctid THEN 'log.key1 = source.distid_ctid' ELSE logged END),
                    format('WHERE EXISTS (SELECT FROM keys log WHERE %s) AND (SELECT count(*) FROM gone) >= 0', logged)), '', 0)
            ) own (turn, phase, statement, undo, share)
            WHERE statement IS NOT NULL
        )
        SELECT (top, source, phase, statement, undo, weight, NULL)::distid_state.task FROM tasks ORDER BY place);
END
$$;
COMMENT ON FUNCTION distid_state.widening_recipe IS 'Internal: all tasks that build the copy of a tree and keep it current, in order';

CREATE OR REPLACE FUNCTION distid_state.widening_version(top oid, source oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Before the bar: changes if a write may have gone unlogged. After it: if rows or values went, or moved, with no trigger.
    RETURN (
        SELECT concat(trigger.xmin, ' ', proc.xmin, ' ', tgenabled, (
                   SELECT string_agg(' ' || xmin::text, '' ORDER BY attnum) FROM pg_attribute
                   WHERE attrelid = source AND attnum > 0 AND strpos(prosrc, format('OLD.%I', attname)) > 0), '|',
                   pg_relation_filenode(source), ' ', pg_relation_filenode(to_regclass(distid_state.widening_name(top, 'log'))), ' ',
                   pg_relation_filenode(to_regclass((distid_state.copy_name(top, source)).qualified)), ' ',
                   ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
        FROM pg_trigger trigger JOIN pg_proc proc ON proc.oid = tgfoid WHERE (tgrelid, tgname) = (source, 'distid_widening'));
END
$$;
COMMENT ON FUNCTION distid_state.widening_version IS 'Internal: a text that stays the same while the log has all changes of a table';

CREATE OR REPLACE FUNCTION distid_state.widening_digest(recipe distid_state.task []) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT abs(sum(hashtextextended(concat(statement, CASE phase WHEN 'capture' THEN distid_state.widening_version(top, source) END), 0)))
           % 4611686018427387904 + 1
    FROM unnest(recipe)
$$;
COMMENT ON FUNCTION distid_state.widening_digest IS 'Internal: what the gauge "ready" holds once a recipe is done';

CREATE OR REPLACE FUNCTION distid_state.widening_is_ready(change distid_state.change, top regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_gauge(top, 'ready') IS NOT DISTINCT FROM distid_state.widening_digest(distid_state.widening_recipe(change, top))
$$;
COMMENT ON FUNCTION distid_state.widening_is_ready IS 'Internal: whether a copy is whole, and nothing has changed since its last review';

CREATE OR REPLACE FUNCTION distid_state.widening_pending(job distid_state.job, recipe distid_state.task [])
RETURNS distid_state.task []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tbl pg_catalog.regclass := recipe[1].top;
    work pg_catalog.text := distid_state.widening_name(tbl, 'work');
    done distid_state.task[];  -- `weight` is 1 if a table's files have changed, and 2 if writes may be missing
    stale distid_state.task[];
    restarted pg_catalog.oid[];
    strays pg_catalog.regclass[];
    answer pg_catalog.record;
    problem pg_catalog.text;
BEGIN
    IF distid_state.widening_gauge(tbl, 'runner') IS NOT NULL AND to_regclass(work) IS NOT NULL THEN
        EXECUTE format('LOCK TABLE %s IN EXCLUSIVE MODE', work);
        PERFORM distid_state.widening_gauge(tbl, 'runner', job.runner), distid_state.widening_gauge(tbl, 'pid', pg_backend_pid());
        answer := distid_state.ask(tbl, format($query$
            SELECT array_agg((0, source, phase, statement, undo, CASE WHEN version = present OR phase <> 'capture' THEN 0
                    WHEN split_part(version, '|', 1) = split_part(present, '|', 1)
                      OR NOT EXISTS (SELECT FROM pg_class WHERE oid = source) THEN 1 ELSE 2 END, turn)::distid_state.task)
            FROM %s, distid_state.widening_version(%s, CASE phase WHEN 'capture' THEN source END) present $query$, work, tbl::oid));
        IF answer.failure IS NOT NULL THEN
            RAISE USING ERRCODE = answer.failure, MESSAGE = format('cannot read %s', work), DETAIL = answer.message,
                HINT = 'Try again, or call key_widening_cancel.';
        END IF;
        done := answer.result;
    END IF;
    stale := ARRAY(
        SELECT task FROM unnest(done) task LEFT JOIN unnest(recipe) wanted USING (source, phase, statement)
        WHERE wanted.top IS NULL OR task.weight > 0 ORDER BY task.weight_left DESC);
    IF job.is_swap AND job.reviews = 0 AND (done IS NULL OR distid_state.widening_gauge(tbl, 'ready') = 0) THEN
        problem := 'The copy of %s is not finished.';
    ELSIF job.is_swap AND EXISTS (SELECT FROM unnest(stale) WHERE weight = 2 AND source IN (SELECT source FROM unnest(recipe))) THEN
        problem := 'The trigger that logs the changes of %s was off or was altered, so its copy may lack some.';
    END IF;
    IF problem IS NOT NULL THEN
        PERFORM distid_state.widening_gauge(tbl, 'ready', 0);
        PERFORM distid_state.widening_out_of_order(format(problem, tbl));
    END IF;

    WITH indexes AS (
        SELECT source, oid FROM unnest(stale) JOIN pg_class ON relname = substring(undo FROM '(?<=[. ])distid_[0-9]+_[0-9]+$')::name
        WHERE phase = 'index')
    SELECT ARRAY(
        SELECT source FROM unnest(stale) WHERE undo IS NULL OR phase = 'create'
        UNION
        -- A partition's index cannot be dropped without its parent's.
        SELECT source FROM indexes JOIN pg_inherits ON inhrelid = oid WHERE inhparent NOT IN (SELECT oid FROM indexes)) INTO restarted;
    -- Only a table that is no parent's or child's by inheritance, and has no partitions, can start again by itself.
    IF done IS NULL OR EXISTS (SELECT FROM unnest(stale) WHERE phase = 'scaffold') OR EXISTS (
        SELECT unnest(restarted) EXCEPT SELECT source FROM unnest(done) WHERE phase = 'create' AND undo IS NOT NULL)
    THEN
        PERFORM distid_state.widening_clear(ARRAY[tbl], job.max_lock);
        RETURN recipe;
    END IF;

    IF stale <> '{}' THEN
        -- A partition that has left the tree keeps its trigger until here.
        strays := ARRAY(SELECT tgrelid FROM pg_trigger WHERE tgrelid = ANY (restarted) AND tgname = 'distid_widening'
                          AND tgfoid = to_regproc(distid_state.widening_name(tbl, 'capture')) EXCEPT SELECT source FROM unnest(recipe));
        PERFORM distid_state.widening_gauge(tbl, 'mirrors', 0), distid_state.widening_gauge(tbl, 'ready', 0);
        PERFORM distid_state.take_locks(strays || distid_state.widening_name(tbl, 'log')::regclass, job.max_lock);
        PERFORM distid_state.perform(ARRAY(
            SELECT (distid_state.owner_of(tbl), statement, NULL)::distid_state.action FROM (
                SELECT ordinality, undo FROM unnest(stale) WITH ORDINALITY WHERE source <> ALL (restarted) AND undo <> ''
                UNION ALL
                SELECT 0, undo FROM unnest(done) WHERE source = ANY (restarted) AND phase = 'create'
                UNION ALL
                SELECT 0, format('DROP TRIGGER distid_widening ON %s', stray) FROM unnest(strays) stray
                UNION ALL
                SELECT 0, format('DELETE FROM %s WHERE source = ANY (%L)', distid_state.widening_name(tbl, 'log'), restarted)
                UNION ALL
                SELECT 0, format('DELETE FROM %s WHERE turn = ANY (%L) OR source = ANY (%L) AND phase <> ''scaffold''',
                                 work, ARRAY(SELECT weight_left::int FROM unnest(stale)), restarted)
            ) undoing (place, statement) ORDER BY place), 'pg_catalog, pg_temp');
    END IF;
    RETURN ARRAY(
        SELECT (task.top, source, phase, statement, task.undo, task.weight, NULL)::distid_state.task
        FROM unnest(recipe) WITH ORDINALITY task LEFT JOIN unnest(done) had USING (source, phase, statement)
        WHERE had.top IS NULL OR source = ANY (restarted) AND phase <> 'scaffold' ORDER BY ordinality);
END
$$;
COMMENT ON FUNCTION distid_state.widening_pending IS 'Internal: undoes the tasks that a recipe no longer has, and returns those that are left';

CREATE OR REPLACE FUNCTION distid_state.widening_review(job distid_state.job) RETURNS distid_state.task []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change distid_state.change := distid_state.widening_change(job);
    tbl pg_catalog.regclass;
    recipe distid_state.task[];
    digest bigint;
    pending distid_state.task[];
    tasks distid_state.task[] := '{}';
BEGIN
    IF job.reviews > 100 THEN
        PERFORM distid_state.widening_refuse('55000', format('%s changed faster than it could be copied.', array_to_string(job.tops, ', ')),
            'Pause what alters or truncates it, and run this statement again.');
    END IF;
    FOREACH tbl IN ARRAY job.tops LOOP
        PERFORM distid_state.widening_hold(job, tbl) WHERE job.reviews > 0;
        recipe := distid_state.widening_recipe(change, tbl);
        -- Taken first, so that it vouches for nothing that the review has not seen.
        digest := distid_state.widening_digest(recipe);
        pending := distid_state.widening_pending(job, recipe);
        PERFORM distid_state.widening_gauge(tbl, 'ready', CASE pending WHEN '{}' THEN digest ELSE 0 END);
        PERFORM distid_state.widening_gauge(tbl, 'mirrors', 0) WHERE pending <> '{}';
        tasks := tasks || pending;
    END LOOP;
    RETURN ARRAY(
        SELECT (top, source, phase, statement, undo, weight, sum(weight) OVER (ORDER BY ordinality DESC))::distid_state.task
        FROM unnest(tasks) WITH ORDINALITY ORDER BY ordinality);
END
$$;
COMMENT ON FUNCTION distid_state.widening_review IS 'Internal: the tasks that a step has left, or an error if it is blocked';

-- Bringing a copy up to date. The log holds keys, not rows, so a change can be replayed at any later time, in any
-- order, and twice. In every snapshot, a copy's row equals its table's unless the log has its key.

CREATE OR REPLACE FUNCTION distid_state.widening_check_at_once(copy regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names pg_catalog.text := (SELECT string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ')
                   FROM pg_constraint WHERE conrelid = copy AND condeferrable);
BEGIN
    IF names IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s IMMEDIATE', names);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.widening_check_at_once IS 'Internal: keeps a copy''s deferrable constraints from failing a commit';

CREATE OR REPLACE FUNCTION distid_state.widening_replay(top oid, floor xid8, batch bigint, most bigint, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    -- A table's changes wait in the log until its copy has all rows and the index on its key.
    waiting pg_catalog.text := format('FROM %s log WHERE xid >= $1 AND source = ANY ($2)', distid_state.widening_name(top, 'log'));
    sources pg_catalog.oid[];
    backlog bigint;
    ceiling pg_catalog.xid8;
    is_whole boolean;
    statement pg_catalog.text;
BEGIN
    EXECUTE format('SELECT array_agg(source) FROM %s WHERE phase = ''replay''', distid_state.widening_name(top, 'work')) INTO sources;
    EXECUTE format('SELECT count(*) FROM (SELECT %s LIMIT $3) counted', waiting) INTO backlog USING floor, sources, most + 1;
    PERFORM distid_state.widening_gauge(top, 'reply', 2 * backlog);
    IF backlog > most THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT xid %s ORDER BY xid OFFSET $3 LIMIT 1', waiting) INTO ceiling USING floor, sources, greatest(batch, backlog / 16) - 1;
    LOOP
        is_whole := ceiling IS NULL;
        ceiling := coalesce(ceiling, '9223372036854775807');
        BEGIN
            FOR statement IN EXECUTE format(
                'SELECT statement FROM %s WHERE phase = ''replay'' AND source = ANY (ARRAY(SELECT DISTINCT source %s AND xid <= $3))',
                distid_state.widening_name(top, 'work'), waiting) USING floor, sources, ceiling
            LOOP
                PERFORM distid_state.widening_execute(statement, path, floor, ceiling);
            END LOOP;
            EXIT;
        -- A row may hold a value that another has given up since. The whole log at once cannot meet that.
        EXCEPTION WHEN unique_violation OR exclusion_violation THEN
            IF is_whole THEN
                RAISE;
            END IF;
            ceiling := NULL;
        END;
    END LOOP;
    PERFORM distid_state.widening_gauge(top, 'reply', 2 * backlog + is_whole::int);
    EXECUTE format('SELECT count(*) %s', waiting) INTO backlog USING floor, sources;
    PERFORM distid_state.widening_gauge(top, 'replayed', greatest(distid_state.widening_gauge(top, 'logged') - backlog, 0));
END
$$;
COMMENT ON FUNCTION distid_state.widening_replay IS
    'Internal: replays a batch of the log, or nothing if it has over `most` keys; runs as the tables'' owner';

CREATE OR REPLACE FUNCTION distid_state.widening_replay_all(
    job distid_state.job, batch bigint, most bigint, OUT backlog bigint, OUT is_whole boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    top pg_catalog.regclass;
    reply bigint;
BEGIN
    SELECT 0, true INTO backlog, is_whole;
    FOREACH top IN ARRAY job.tops LOOP
        PERFORM distid_state.widening_hold(job, top);
        PERFORM distid_state.run_as(distid_state.owner_of(top), format(
            'SELECT distid_state.widening_replay(%s, %L, %s, %s, %L)', top::oid, job.floor, batch, most, job.path));
        reply := distid_state.widening_gauge(top, 'reply');
        SELECT backlog + reply / 2, is_whole AND reply % 2 = 1 INTO backlog, is_whole;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.widening_replay_all IS 'Internal: how many keys a step''s logs had, and whether all of them are now replayed';

CREATE OR REPLACE FUNCTION distid_state.widening_catch_up(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began pg_catalog.timestamptz := clock_timestamp();
    horizon pg_catalog.xid8 := pg_snapshot_xmin(pg_current_snapshot());
    round pg_catalog.record;
BEGIN
    PERFORM distid_state.widening_set_phase(top, 'replay') FROM unnest(job.tops) top;
    BEGIN
        -- A batch that does not gain on the writers is followed by one of twice the size.
        round := distid_state.widening_replay_all(job, greatest(job.batch, job.backlog / 16) << job.setbacks, 1e18::bigint);
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR integrity_constraint_violation THEN
        IF job.failures > 2 THEN
            RAISE;
        END IF;
        SELECT job.failures + 1, true, false INTO job.failures, job.is_stale, job.has_more;
        RETURN job;
    END;
    job.failures := CASE WHEN job.is_whole THEN 0 ELSE job.failures END;
    job.floor := CASE WHEN round.is_whole AND job.is_whole THEN horizon ELSE job.floor END;
    job.has_more := NOT round.is_whole OR job.is_whole AND round.backlog > 100 AND clock_timestamp() - began > job.max_lock / 4;
    job.owes_pause := NOT round.is_whole;
    job.setbacks := CASE WHEN round.backlog >= job.least_backlog THEN job.setbacks + 1 ELSE 0 END;
    job.least_backlog := least(job.least_backlog, round.backlog);
    PERFORM distid_state.widening_gauge(top, 'remaining', CASE WHEN NOT job.has_more THEN 1 WHEN round.backlog < job.backlog
        THEN 1 + 1000 * extract(epoch FROM clock_timestamp() - began + job.pause) * round.backlog / (job.backlog - round.backlog) ELSE 0 END::bigint)
    FROM unnest(job.tops) top WHERE job.is_whole;
    job.backlog := round.backlog;
    IF job.has_more AND job.setbacks >= 12 THEN
        PERFORM distid_state.widening_refuse('55000',
            format('The replay cannot catch up with the writes to %s: %s changes are waiting.', array_to_string(job.tops, ', '), round.backlog),
            'Run this statement again when there are fewer writes, or with a longer max_lock. The copy is kept.');
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_catch_up IS 'Internal: replays a batch, and judges whether the rest fits under a short lock';

-- What a widening keeps beside a tree of tables until the swap. All of it belongs to the tables' owner, and
-- is named distid_<OID of the top table>_<part>:
--
--   log      the key of each row that was written since its table's copy began, and the writer's transaction
--   work     the tasks that are done
--   capture  the trigger function that fills the log
--   mirror   near the swap, it makes each writer replay its own rows as it commits; see swap.sql
--   gauges   sequences that hold one number each. Anyone may read one by its OID and run no code of its owner.

CREATE OR REPLACE FUNCTION distid_state.widening_name(top oid, part text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT format('%s.distid_%s_%s', relnamespace::regnamespace, top, part) FROM pg_class WHERE oid = top);
END
$$;
COMMENT ON FUNCTION distid_state.widening_name IS 'Internal: the qualified name of a part of a widening';

CREATE OR REPLACE FUNCTION distid_state.widening_gauge(top oid, gauge text, value bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT CASE WHEN value IS NULL THEN coalesce(pg_sequence_last_value(own.oid), 0) ELSE setval(own.oid, value) END
        FROM pg_class own, pg_class tbl
        WHERE tbl.oid = top AND own.relname = format('distid_%s_%s', top, gauge)::name
          AND (own.relnamespace, own.relowner, own.relkind) = (tbl.relnamespace, tbl.relowner, 'S'));
EXCEPTION WHEN internal_error THEN
    -- That is how PostgreSQL reports a sequence that was dropped while we waited for its lock.
    IF to_regclass(distid_state.widening_name(top, gauge)) IS NOT NULL THEN
        RAISE;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_gauge IS 'Internal: reads a gauge, or sets it; null if there is none';

CREATE OR REPLACE FUNCTION distid_state.widening_shows(top regclass) RETURNS SETOF name
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT pubname FROM pg_publication pub WHERE puballtables OR EXISTS (
        SELECT FROM distid_state.tree(top) rel JOIN pg_class class ON class.oid = rel
        JOIN pg_publication_namespace ON (pnpubid, pnnspid) = (pub.oid, relnamespace))
$$;
COMMENT ON FUNCTION distid_state.widening_shows IS 'Internal: the publications that take in any new table beside a tree';

CREATE OR REPLACE FUNCTION distid_state.widening_scaffold(top regclass, atts name [], types text []) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format($scaffold$
        CREATE %2$s TABLE %1$slog (xid xid8, source oid, %3$s);
        CREATE INDEX ON %1$slog (xid, source);
        CREATE INDEX ON %1$slog (%4$s, source);
        CREATE %2$s TABLE %1$swork (
            turn int, source oid, phase text, statement text, undo text, version text, path text,
            place tid, last_place tid, copied bigint
        ) WITH (autovacuum_enabled = off);
        CREATE INDEX ON %1$swork (source, phase);
        %5$s;
        CREATE FUNCTION %1$scapture() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %6$L;
        CREATE FUNCTION %1$smirror() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
            SET lock_timeout = '50ms' SET row_security = off
            SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS %7$L;
        CREATE CONSTRAINT TRIGGER distid_widening AFTER INSERT ON %1$slog INITIALLY DEFERRED
            FOR EACH ROW WHEN (pg_sequence_last_value(%8$L) > 0) EXECUTE FUNCTION %1$smirror();
        ALTER TABLE %1$slog ENABLE ALWAYS TRIGGER distid_widening;
        SELECT distid_state.strip(%12$L, %14$L), distid_state.strip(%13$L, NULL);
        ALTER TABLE %1$slog REPLICA IDENTITY FULL;
        ALTER TABLE %1$swork REPLICA IDENTITY FULL;
        %9$s; %10$s;
        GRANT SELECT ON SEQUENCE %11$s TO pg_monitor $scaffold$,
        prefix,
        -- A subscriber would stop at a table that it lacks. After a crash, these are empty and the copy starts again.
        CASE WHEN NOT distid_state.conceals() AND EXISTS (SELECT FROM distid_state.widening_shows(top)) THEN 'UNLOGGED' END,
        declared, keys, sequences,
        format($capture$
            DECLARE
                was %1$slog;
                is_now %1$slog;
            BEGIN
                -- If the key was renamed or retyped, the write goes on and the copy starts again.
                BEGIN
                    was := (pg_current_xact_id(), TG_RELID, %2$s);
                    is_now := (pg_current_xact_id(), TG_RELID, %3$s);
                EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception THEN
                    RETURN NULL;
                END;
                IF TG_OP <> 'INSERT' THEN
                    INSERT INTO %1$slog VALUES (was.*);
                    PERFORM nextval(%4$L);
                END IF;
                IF TG_OP <> 'DELETE' AND NOT record_image_eq(was, is_now) THEN
                    INSERT INTO %1$slog VALUES (is_now.*);
                    PERFORM nextval(%4$L);
                END IF;
                RETURN NULL;
            END $capture$, prefix, old_keys, new_keys, prefix || 'logged'),
        format($mirror$
            DECLARE
                since bigint := pg_sequence_last_value(%2$L);
                -- Mostly once, but for each row if the transaction has made all constraints immediate.
                runs int := coalesce(nullif(current_setting(%3$L, true), ''), '0');
            BEGIN
                IF since = 0 OR runs > 50 OR NOT EXISTS (SELECT FROM %1$slog WHERE ctid = NEW.ctid) THEN
                    RETURN NULL;
                END IF;
                PERFORM set_config(%3$L, (runs + 1)::text, true);
                -- The copy must be whole in this snapshot.
                IF runs < 50 AND pg_visible_in_snapshot(since::text::xid8, pg_current_snapshot())
                   AND NOT EXISTS (SELECT FROM %1$slog WHERE xid = NEW.xid OFFSET 50000)
                THEN
                    BEGIN
                        -- This waits for a replay of the same keys, or fails if the snapshot cannot see one.
                        DELETE FROM %1$slog other USING %1$slog own
                        WHERE own.xid = NEW.xid AND other.xid <> NEW.xid AND own.source = other.source AND %4$s;
                        PERFORM nextval(%5$L) FROM %1$slog WHERE xid = NEW.xid;
                        PERFORM distid_state.widening_execute(statement, path, NEW.xid, NEW.xid) FROM %1$swork
                        WHERE phase = 'replay' AND source = ANY (ARRAY(SELECT source FROM %1$slog WHERE xid = NEW.xid));
                        RETURN NULL;
                    EXCEPTION WHEN OTHERS THEN NULL;  -- Whatever it was, the commit must not fail: the log keeps the keys.
                    END;
                END IF;
                PERFORM set_config(%3$L, '51', true), nextval(%6$L);
                RETURN NULL;
            END $mirror$, prefix, prefix || 'mirrors', format('distid_widening.t%s', top::oid), matches, prefix || 'replayed', prefix || 'missed'),
        prefix || 'mirrors',
        distid_state.closing('SEQUENCE ' || gauges, owner),
        distid_state.closing(format('FUNCTION %1$scapture, %1$smirror', prefix), owner), gauges,
        prefix || 'log', prefix || 'work', (SELECT true FROM distid_state.tree(top) rel JOIN pg_class ON oid = rel WHERE relrowsecurity LIMIT 1))
        || CASE WHEN distid_state.conceals()
                THEN format('; SELECT distid_state.conceal(%L, true), distid_state.conceal(%L, true)', prefix || 'log', prefix || 'work')
                ELSE '' END
    FROM distid_state.widening_name(top, '') prefix, distid_state.owner_of(top) owner, LATERAL (
        SELECT string_agg(format('key%s %s', n, type), ', '), string_agg('key' || n, ', '),
               string_agg(format('OLD.%I', att), ', '), string_agg(format('NEW.%I', att), ', '),
               string_agg(format('own.key%1$s %2$s other.key%1$s', n, operator), ' AND ')
        FROM unnest(atts, types, (SELECT operators FROM distid_state.row_identity(top) LIMIT 1)) WITH ORDINALITY listed (att, type, own, n),
             coalesce(own, '=') operator
    ) lists (declared, keys, old_keys, new_keys, matches), LATERAL (
        SELECT string_agg(prefix || gauge, ', '), string_agg(format('CREATE SEQUENCE %s%s MINVALUE 0 START 1', prefix, gauge), '; ')
        FROM unnest('{phase, rows_done, logged, replayed, started_at, remaining, runner, pid, ready, reply, mirrors, missed, turn}'::text[]) gauge
    ) counters (gauges, sequences)
$$;
COMMENT ON FUNCTION distid_state.widening_scaffold IS 'Internal: the statements that make all this, for rows that some columns identify';

CREATE OR REPLACE FUNCTION distid_state.widening_parts(prefix text, owner oid, is_swap boolean) RETURNS TABLE (locked regclass [], removal text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Whoever has read a gauge holds a lock on it until the transaction ends. So the swap leaves them to the last step.
    SELECT ARRAY(SELECT tgrelid::regclass FROM pg_trigger WHERE oid = ANY (triggers) AND tgconstraint = 0) || relations,
           concat_ws('; ', 'DROP FUNCTION ' || functions || ' CASCADE', 'DROP TABLE ' || tables, 'DROP SEQUENCE ' || gauges)
    FROM (
        SELECT array_agg(oid::regclass ORDER BY relkind = 'S', oid),
               string_agg(oid::regclass::text, ', ') FILTER (WHERE relkind <> 'S' AND NOT (is_swap AND relname ~ '[0-9]$')),
               string_agg(oid::regclass::text, ', ') FILTER (WHERE relkind = 'S')
        FROM pg_class WHERE relname > prefix::name AND relname < (prefix || '~')::name AND relowner = owner
          AND (relkind IN ('r', 'p') OR relkind = 'S' AND NOT is_swap)
    ) classes (relations, tables, gauges), (
        SELECT string_agg(DISTINCT proc.oid::regprocedure::text, ', '), array_agg(objid)
        FROM pg_proc proc LEFT JOIN pg_depend ON (refclassid, refobjid) = (proc.tableoid, proc.oid)
        WHERE proname IN ((prefix || 'capture')::name, (prefix || 'mirror')::name) AND proowner = owner AND prorettype = 'trigger'::regtype
    ) routines (functions, triggers)
    WHERE coalesce(functions, tables, gauges) IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.widening_parts IS 'Internal: how to drop the parts of a widening, or those that its swap drops';

CREATE OR REPLACE FUNCTION distid_state.widening_orphans() RETURNS TABLE (subject regclass, owner regrole, removal text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT gauge.oid, relowner, removal
    FROM pg_class gauge, substring(relname FROM '^distid_[0-9]+_') prefix, distid_state.widening_parts(prefix, relowner, false)
    WHERE relname ~ '^distid_[0-9]+_phase$' AND relkind = 'S'
      AND NOT EXISTS (SELECT FROM pg_class WHERE oid = (substring(prefix FROM '[0-9]{1,10}')::bigint % 4294967296)::oid)
      AND NOT EXISTS (SELECT FROM pg_proc proc JOIN pg_depend ON (refclassid, refobjid) = (proc.tableoid, proc.oid)
                      WHERE proname = (prefix || 'capture')::name)
$$;
COMMENT ON FUNCTION distid_state.widening_orphans IS 'Internal: what is left of the widenings whose tables are swapped or dropped';

CREATE OR REPLACE FUNCTION distid_state.widening_remains(top oid, is_swap boolean DEFAULT false)
RETURNS TABLE (owner regrole, locked regclass [], removal text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- After a restore the names hold another OID, which the triggers' function tells.
    SELECT owner, locked, removal FROM (
        SELECT format('distid_%s_', top), relowner FROM pg_class WHERE oid = top
        UNION
        SELECT substring(proname FROM '^distid_[0-9]+_'), proowner
        FROM distid_state.tree(top) rel JOIN pg_trigger ON (tgrelid, tgname) = (rel, 'distid_widening') JOIN pg_proc proc ON proc.oid = tgfoid
    ) prefixes (prefix, owner), distid_state.widening_parts(prefix, owner, is_swap)
$$;
COMMENT ON FUNCTION distid_state.widening_remains IS 'Internal: what a widening has put beside a tree, and how to drop it';

CREATE OR REPLACE FUNCTION distid_state.widening_clear(tops regclass [], max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.take_locks(ARRAY(SELECT unnest(locked) FROM unnest(tops) top, distid_state.widening_remains(top)), max_lock);
    PERFORM distid_state.perform(ARRAY(
        SELECT (owner, removal, NULL)::distid_state.action
        FROM unnest(tops) top, distid_state.widening_remains(top)), 'pg_catalog, pg_temp');
END
$$;
COMMENT ON FUNCTION distid_state.widening_clear IS 'Internal: drops the copies of some trees, and all that serves them';

-- The swap. A snapshot that is older than a replay sees the copy without it, so a REPEATABLE READ transaction
-- that outlives the swap would find old rows or none. Therefore, after a last replay, each writer mirrors its changes
-- into the copy in its own transaction. Once all older snapshots have ended, any snapshot sees the same rows in both.

CREATE OR REPLACE FUNCTION distid_state.widening_settle(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    top pg_catalog.regclass;
BEGIN
    job.attempts := job.attempts + 1;
    IF job.attempts > 30 THEN
        PERFORM distid_state.widening_give_up(job, '55000',
            format('In 30 tries, the writers of %s left no moment at which every snapshot saw the same rows in its copy.', array_to_string(job.tops, ', ')),
            'Run this statement again when nothing alters the table, or writes over 50000 of its rows at once. The copy is kept.');
    END IF;
    job.awaited := NULL;
    job.deadline := clock_timestamp() + nullif(current_setting('lock_timeout')::interval, '0');
    FOREACH top IN ARRAY job.tops LOOP
        PERFORM distid_state.widening_hold(job, top), distid_state.widening_set_phase(top, 'swap');
    END LOOP;
    PERFORM distid_state.take_locks(ARRAY(SELECT distid_state.widening_name(tbl, 'log')::regclass FROM unnest(job.tops) tbl), job.max_lock, 'EXCLUSIVE');
    BEGIN
        PERFORM distid_state.wait_until(clock_timestamp() + distid_state.widening_patience(job));
        job.has_more := (distid_state.widening_replay_all(job, 1e18::bigint, greatest(1000, 2 * job.backlog) * job.attempts)).is_whole;
    EXCEPTION WHEN lock_not_available OR syntax_error_or_access_rule_violation OR integrity_constraint_violation THEN
        job.has_more := false;
    END;
    job.is_stale := NOT job.has_more;
    job.missed := (SELECT sum(distid_state.widening_gauge(tbl, 'missed')) FROM unnest(job.tops) tbl);
    PERFORM distid_state.widening_gauge(tbl, 'mirrors', pg_current_xact_id()::text::bigint)
    FROM unnest(job.tops) tbl WHERE job.has_more AND distid_state.widening_gauge(tbl, 'mirrors') = 0;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_settle IS 'Internal: empties the log while writers wait, and starts the mirror';

CREATE OR REPLACE FUNCTION distid_state.widening_give_up(job distid_state.job, code text, problem text, remedy text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_gauge(top, 'mirrors', 0) FROM unnest(job.tops) top;
    SELECT distid_state.widening_refuse(code, problem, remedy)
$$;
COMMENT ON FUNCTION distid_state.widening_give_up IS 'Internal: stops the mirror, and raises an error';

CREATE OR REPLACE FUNCTION distid_state.widening_patience(job distid_state.job) RETURNS interval
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Whoever waits for us looks for a deadlock after deadlock_timeout, and would be its victim. We give up first.
    SELECT least(job.max_lock / 2, current_setting('deadlock_timeout')::interval / 4)
$$;
COMMENT ON FUNCTION distid_state.widening_patience IS 'Internal: how long a step may wait for more locks while it holds some';

CREATE OR REPLACE FUNCTION distid_state.widening_await(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pids int[];
BEGIN
    -- A snapshot is known by its transaction and its xmin. One that is taken anew may have the same, which costs only time.
    SELECT array_agg(snapshot), array_agg(pid) INTO job.awaited, pids FROM (
        SELECT pid, concat(virtualxid, ' ', backend_xmin) AS snapshot
        FROM pg_stat_get_activity(NULL) JOIN pg_locks USING (pid)
        WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND pid <> pg_backend_pid()
          AND usesysid IS NOT NULL AND backend_xmin IS NOT NULL AND locktype = 'virtualxid' AND mode = 'ExclusiveLock'
          AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
    ) present WHERE job.awaited IS NULL OR snapshot = ANY (job.awaited);
    job.has_more := pids IS NOT NULL;
    IF job.has_more THEN
        PERFORM distid_state.widening_hold(job, top) FROM unnest(job.tops) top;
        IF clock_timestamp() > job.deadline THEN
            PERFORM distid_state.widening_give_up(job, '55P03',
                format('Processes %s have kept snapshots that are older than the copy for all of lock_timeout.', pids),
                'Run it again when their transactions have ended, or raise lock_timeout.');
        END IF;
        job := distid_state.widening_report(job, format('waiting for the transactions of processes %s to end', pids));
        PERFORM pg_sleep(0.01);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_await IS 'Internal: waits a moment if a snapshot from before the last replay is left';

CREATE OR REPLACE FUNCTION distid_state.widening_watched(job distid_state.job) RETURNS oid []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tables AS (SELECT top, distid_state.tree(top) AS rel FROM unnest(job.tops) top),
    objects (id) AS (
        SELECT rel::oid FROM tables
        UNION
        SELECT to_regclass(qualified) FROM tables, distid_state.copy_name(top, rel)
        UNION
        SELECT seq FROM tables, distid_state.owned_sequences(rel)
        UNION
        SELECT object FROM distid_state.dependency_walk(ARRAY(SELECT rel FROM tables), ARRAY(SELECT 0 FROM tables), true)
        UNION
        SELECT unnest(ARRAY[to_regclass(prefix || 'log')::oid, to_regproc(prefix || 'capture')::oid])
        FROM unnest(job.tops) top, distid_state.widening_name(top, '') prefix
    )
    SELECT ARRAY(TABLE objects UNION SELECT reltype FROM objects JOIN pg_class ON oid = id WHERE reltype <> 0)
$$;
COMMENT ON FUNCTION distid_state.widening_watched IS 'Internal: the objects that must not change between the last review and the lock';

CREATE OR REPLACE FUNCTION distid_state.widening_exchange(job distid_state.job) RETURNS distid_state.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watched pg_catalog.oid[] := distid_state.widening_watched(job);
    stamp pg_catalog.text := distid_state.catalog_stamp(watched);
    change distid_state.change := distid_state.widening_change(job);
    durability pg_catalog.text := current_setting('synchronous_commit');
    actions distid_state.action[];
    is_locked boolean := false;
BEGIN
    job.attempts := job.attempts + job.in_place::int;
    IF job.attempts > 30 THEN
        PERFORM distid_state.widening_refuse('55000',
            format('In each of 30 tries, %s or a dependant was altered just before the lock.', array_to_string(job.tops, ', ')),
            'Run this statement again when nothing alters them.');
    END IF;
    IF job.in_place AND (SELECT sum(pg_total_relation_size(rel)) FROM unnest(job.tops) top, distid_state.tree(top) rel JOIN pg_class ON oid = rel
                         WHERE relpersistence <> 't') > 4 * distid_state.widening_small() THEN
        PERFORM distid_state.widening_out_of_order(format('%s has grown too large to be altered under a lock.', array_to_string(job.tops, ', ')));
    END IF;
    BEGIN
        IF EXISTS (SELECT FROM distid_state.widening_filled_views(change)) OR EXISTS (
            SELECT FROM unnest(change.tops) top WHERE NOT distid_state.widening_is_ready(change, top))
        THEN
            RETURN job;
        END IF;
        -- Working these out takes weak locks, with which we must not wait for strong ones.
        actions := ARRAY(
            SELECT (owner, removal, NULL)::distid_state.action FROM unnest(change.tops) top, distid_state.widening_remains(top, is_swap => true)
        ) || distid_state.change_actions(change, '{}');
        job.afterwards := ARRAY(SELECT distid_state.analyzing(change));
        RAISE SQLSTATE 'DI000';
    EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
    END;
    BEGIN
        PERFORM distid_state.take_locks(ARRAY(
            SELECT rel FROM unnest(change.locked || ARRAY(SELECT unnest(locked) FROM unnest(change.tops) top, distid_state.widening_remains(top, true)))
            WITH ORDINALITY listed (rel, place) GROUP BY rel ORDER BY min(place)), job.max_lock);
        is_locked := true;
        IF distid_state.catalog_stamp(watched) <> stamp THEN
            RAISE SQLSTATE 'DI000';
        END IF;
        -- What could not be mirrored calls for another replay, and another wait.
        IF NOT job.in_place AND NOT ((distid_state.widening_replay_all(job, 1, 0)).backlog = 0
            AND job.missed = (SELECT sum(distid_state.widening_gauge(top, 'missed')) FROM unnest(job.tops) top)) THEN
            RAISE SQLSTATE 'DI000';
        END IF;
        PERFORM set_config('synchronous_commit', durability, true);
        PERFORM distid_state.perform(actions, job.path, clock_timestamp() + distid_state.widening_patience(job));
        job.is_needed := false;
    EXCEPTION
        WHEN SQLSTATE 'DI000' THEN NULL;
        WHEN lock_not_available OR deadlock_detected THEN
            IF NOT is_locked OR job.attempts >= 10 THEN
                PERFORM distid_state.blame_unlockable(distid_state.unlockable(change.locked)) WHERE is_locked;
                RAISE;
            END IF;
    END;
    RETURN job;
END
$$;
COMMENT ON FUNCTION distid_state.widening_exchange IS 'Internal: one try to put the copies in the places of their tables';

CREATE OR REPLACE PROCEDURE distid_state.widening_swap(
    columns text [], after text DEFAULT NULL, rehearse text [] DEFAULT '{}', in_place boolean DEFAULT false,
    max_lock interval DEFAULT '500ms', batch int DEFAULT 10000, max_lag_mb int DEFAULT 1024, pause interval DEFAULT '0')
LANGUAGE plpgsql AS $$
DECLARE
    job distid_state.job := distid_state.widening_job(
        columns, after, in_place, true, max_lock, batch, max_lag_mb, pause, pg_catalog.current_setting('search_path'));
BEGIN
    CALL distid_state.widening_rehearse(job, rehearse);
    WHILE job.is_needed LOOP
        IF NOT job.in_place THEN
            CALL distid_state.widening_build(job);
        END IF;
        WHILE distid_state.widening_park(job) LOOP
            COMMIT;
        END LOOP;
        COMMIT;
        IF NOT job.in_place THEN
            job := distid_state.widening_settle(job);
            COMMIT;
            WHILE job.has_more LOOP
                job := distid_state.widening_await(job);
                COMMIT;
            END LOOP;
        END IF;
        IF NOT job.is_stale THEN
            job := distid_state.widening_exchange(job);
            COMMIT;
        END IF;
    END LOOP;
    PERFORM distid_state.perform(job.afterwards, job.path);
END
$$;
COMMENT ON PROCEDURE distid_state.widening_swap IS 'Internal: a step of key_widening_plan, in which columns become bigint';

CREATE OR REPLACE FUNCTION distid_state.widening_try(job distid_state.job, unit text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change distid_state.change := distid_state.widening_unit(distid_state.widening_columns(unit::text[]));
    actions distid_state.action[];
BEGIN
    IF change.columns = '{}' OR EXISTS (SELECT FROM unnest(change.tops) top, distid_state.widening_remains(top)) THEN
        RETURN;
    END IF;
    PERFORM distid_state.refuse(format('cannot widen %s', array_to_string(unit::text[], ', ')), distid_state.change_blockers(change));
    -- The copies are empty here, so no foreign key could hold.
    change.dependants := ARRAY(
        SELECT CASE WHEN contype = 'f' THEN (catalog, 0, 1, '', label, rel, owner, true, false, removal, removal_place, NULL, place)::distid_state.dependant
                    ELSE dependant END
        FROM unnest(change.dependants) dependant LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object));
    FOR try IN 1..10 LOOP
        BEGIN
            PERFORM distid_state.perform(distid_state.copying(change, has_rows => false), job.path);
            IF change.tops = '{}' OR EXISTS (SELECT FROM unnest(change.dependants) WHERE creation IS NOT NULL) THEN
                BEGIN
                    actions := distid_state.change_actions(change, '{}');
                    RAISE SQLSTATE 'DI000';
                EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
                END;
                PERFORM distid_state.take_locks(change.locked, job.max_lock);
                BEGIN
                    PERFORM distid_state.perform(actions, job.path, clock_timestamp() + distid_state.widening_patience(job));
                EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                    RAISE SQLSTATE 'DI002';
                END;
            END IF;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN RETURN; WHEN SQLSTATE 'DI002' THEN NULL;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.widening_try IS 'Internal: swaps in empty copies and rolls back, to raise any error that the real swap would';

CREATE OR REPLACE PROCEDURE distid_state.widening_rehearse(job distid_state.job, units text [])
LANGUAGE plpgsql AS $$
DECLARE
    unit pg_catalog.text;
BEGIN
    COMMIT;
    FOREACH unit IN ARRAY coalesce(units, '{}') LOOP
        PERFORM distid_state.widening_try(job, unit);
        COMMIT;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_rehearse IS 'Internal: tries all swaps of a plan before anything changes';

-- A foreign key may join an int to a bigint, so each tree of tables is a *unit* that is copied and swapped by itself.

CREATE OR REPLACE FUNCTION distid_state.widening_small() RETURNS bigint
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 2::bigint << 20
$$;
COMMENT ON FUNCTION distid_state.widening_small IS 'Internal: the bytes that ALTER TABLE may rewrite under a short lock';

CREATE OR REPLACE FUNCTION distid_state.widening_unit(columns distid_state.key_column []) RETURNS distid_state.change
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = on AS $$
DECLARE
    copying distid_state.change := distid_state.change_of(columns, true, true);
    altering distid_state.change;
BEGIN
    -- ALTER TABLE keeps the OID, so less can block it. But it shows older snapshots an empty table.
    IF (SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class WHERE oid = ANY (copying.copied) AND relpersistence <> 't')
       <= distid_state.widening_small() AND distid_state.change_blockers(copying) <> '{}'
       AND NOT EXISTS (SELECT FROM unnest(copying.tops) top, distid_state.widening_remains(top))
    THEN
        altering := distid_state.change_of(columns, true, false);
    END IF;
    RETURN CASE WHEN altering.tops = '{}' THEN altering ELSE copying END;
END
$$;
COMMENT ON FUNCTION distid_state.widening_unit IS 'Internal: the change for a unit: a copy, unless that is blocked and the unit is small';

CREATE OR REPLACE FUNCTION distid_state.widening_split(change distid_state.change) RETURNS SETOF distid_state.change
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH members AS MATERIALIZED (SELECT top, distid_state.tree(top) AS rel FROM unnest(change.tops) top),
    ties AS (
        SELECT DISTINCT top, catalog, object, part
        FROM distid_state.dependency_walk(change.copied, array_fill(0, ARRAY[cardinality(change.copied)]), true), unnest(roots) rel
        JOIN members USING (rel)
    ),
    -- Without the sequences and the far ends' partitions, the locks serve only for an estimate.
    own AS (
        SELECT top, array_agg(dependant ORDER BY place) AS dependants, array_agg(DISTINCT rel) AS locked
        FROM ties JOIN unnest(change.dependants) dependant USING (catalog, object, part) GROUP BY top
    )
    SELECT array_agg(col) FILTER (WHERE att IS NOT NULL), true, ARRAY[top], array_agg(DISTINCT rel), coalesce(min(dependants), '{}'), min(locked)
    FROM members LEFT JOIN unnest(change.columns) col USING (rel) LEFT JOIN own USING (top) GROUP BY top
$$;
COMMENT ON FUNCTION distid_state.widening_split IS 'Internal: a change that copies several trees as one for each, to describe but not to run';

CREATE OR REPLACE FUNCTION distid_state.widening_looks(columns distid_state.key_column [], tops regclass [], patience int)
RETURNS TABLE (unit distid_state.change, blockers distid_state.finding [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = on AS $$
DECLARE
    trees pg_catalog.regclass[] := ARRAY(SELECT DISTINCT unnest(tops) ORDER BY 1);
    half pg_catalog.record;
    look pg_catalog.record;
BEGIN
    -- Most of a look's cost is the same for one tree as for many. So only where something is blocked are they taken apart.
    IF patience = 0 THEN
        blockers := ARRAY[('55000', 'More tables may be blocked.', 'Ask again once these are mended.')::distid_state.finding];
        RETURN NEXT;
        RETURN;
    ELSIF cardinality(trees) = 1 THEN
        unit := distid_state.widening_unit(columns);
        blockers := distid_state.change_blockers(unit);
        RETURN NEXT;
        RETURN;
    ELSIF cardinality(trees) <= 128 THEN
        unit := distid_state.change_of(columns, true, true);
        IF distid_state.change_blockers(unit) = '{}' THEN
            RETURN QUERY SELECT own, '{}'::distid_state.finding[] FROM distid_state.widening_split(unit) own;
            RETURN;
        END IF;
    END IF;
    FOR half IN
        SELECT array_agg(columns[n]) AS columns, array_agg(top) AS tops FROM unnest(tops) WITH ORDINALITY listed (top, n)
        GROUP BY top > trees[cardinality(trees) / 2] ORDER BY min(top)
    LOOP
        FOR look IN SELECT * FROM distid_state.widening_looks(half.columns, half.tops, patience) LOOP
            unit := look.unit;
            blockers := look.blockers;
            patience := greatest(patience - (blockers <> '{}')::int, 0);
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.widening_looks IS
    'Internal: the change for each tree, and what blocks it; `tops` has each column''s tree, and `patience` is how many may be blocked';

CREATE OR REPLACE FUNCTION distid_state.widening_units(key distid_state.survey, OUT units distid_state.change [], OUT blockers distid_state.finding [])
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET enable_nestloop = off AS $$
    WITH RECURSIVE narrow AS MATERIALIZED (SELECT own, own.* FROM unnest(key.columns) own WHERE is_narrow),
    members AS MATERIALIZED (
        SELECT top, distid_state.tree(top) AS rel FROM (SELECT DISTINCT distid_state.tree_top(rel) FROM narrow WHERE is_root) tops (top)
    ),
    looks AS MATERIALIZED (
        SELECT top, unit, blockers
        FROM (SELECT array_agg(own), array_agg(top) FROM narrow JOIN members USING (rel) HAVING count(*) > 0) given (columns, tops)
        CROSS JOIN distid_state.widening_looks(columns, tops, 20) LEFT JOIN members ON rel = (unit).columns[1].rel
    ),
    -- An array, a recursive query or a temporal foreign key needs one type on both sides, so the trees that it joins are swapped together.
    pairs (one, other) AS MATERIALIZED (
        SELECT top, min(top) OVER (PARTITION BY catalog, object) FROM looks, unnest((unit).dependants)
        WHERE creation ~ 'RECURSIVE|ARRAY[[(]|array_|, PERIOD '
    ),
    joined (top, other) AS (
        SELECT top, top FROM looks
        UNION
        SELECT top, next FROM joined JOIN (TABLE pairs UNION SELECT other, one FROM pairs) both_ways (other, next) USING (other)
    ),
    groups AS MATERIALIZED (SELECT top, min(other) AS leader, count(*) > 1 AS is_joined FROM joined GROUP BY top),
    changes AS MATERIALIZED (
        SELECT top AS leader, unit, blockers FROM looks LEFT JOIN groups USING (top) WHERE is_joined IS NOT TRUE
        UNION ALL
        SELECT leader, unit, distid_state.change_blockers(unit) FROM (
            SELECT leader, distid_state.widening_unit(array_agg(own)) AS unit
            FROM narrow JOIN members USING (rel) JOIN groups USING (top) WHERE is_joined GROUP BY leader OFFSET 0) merged
    ),
    -- Foreign keys act in the order in which they were made, and the swaps make them again.
    turns AS MATERIALIZED (
        SELECT leader, min(con.oid) AS turn FROM narrow JOIN members USING (rel) JOIN groups USING (top)
        JOIN pg_constraint con ON conrelid = rel AND contype = 'f' AND num = ANY (conkey) GROUP BY leader
    )
    SELECT ARRAY(
        SELECT unit FROM changes LEFT JOIN turns USING (leader) ORDER BY key.tbl IN (SELECT rel FROM unnest((unit).columns)), turn, leader
    ), ARRAY(SELECT DISTINCT finding FROM changes, unnest(blockers) finding ORDER BY 1)
$$;
COMMENT ON FUNCTION distid_state.widening_units IS 'Internal: the changes that widen a survey''s columns, references first, and what blocks them';

-- A swap makes a materialized view again, and cannot fill it under the lock. So one with rows is parked first: a stand-in
-- with the same rows takes its place. A plain view keeps the query, and is made again like any other. The stand-in reads
-- that view through a function's text, so it depends on nothing and can still be refreshed. The last step builds the real one
-- beside it, and replaces the stand-in.

CREATE OR REPLACE FUNCTION distid_state.widening_filled_views(change distid_state.change) RETURNS SETOF regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel FROM unnest(change.dependants) JOIN pg_class class ON class.oid = rel
    WHERE kind = 'materialized view' AND relispopulated ORDER BY place DESC
$$;
COMMENT ON FUNCTION distid_state.widening_filled_views IS 'Internal: the materialized views with rows that a change would empty, outermost first';

CREATE OR REPLACE FUNCTION distid_state.widening_view_actions(
    view regclass, query text, OUT building distid_state.action [], OUT locked regclass [], OUT replacing distid_state.action [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    actor pg_catalog.regrole := distid_state.owner_of(view);
    label pg_catalog.text := distid_state.object_label('pg_class'::regclass, view, 0);
    copy pg_catalog.text := (distid_state.copy_name(view, view)).qualified;
    dependants distid_state.dependant[] := distid_state.dependants(ARRAY[view], '{0}', true);
BEGIN
    building := ARRAY(
        SELECT (actor, statement, NULL)::distid_state.action FROM (
            SELECT 1, format('SELECT distid_state.make_again(%L, %L)', label,
                             concat(preamble, 'CREATE MATERIALIZED VIEW ', copy, (
                                 SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                                 FROM pg_attribute WHERE attrelid = view AND attnum > 0), method, options, ' AS ', query, ' WITH NO DATA'))
            FROM distid_state.storage_of(view)
            UNION ALL
            SELECT 2, format('REFRESH MATERIALIZED VIEW %1$s; ANALYZE %1$s', copy) FROM pg_class WHERE oid = view AND relispopulated
            UNION ALL
            SELECT 3, distid_state.task_text(view, 'index', distid_state.part_creation(catalog, object, copy, bare))
            FROM unnest(dependants), distid_state.copy_name(view, object) WHERE is_carried
        ) statements (place, statement) ORDER BY place);
    locked := ARRAY(SELECT rel FROM unnest(dependants) WHERE rel <> view GROUP BY rel ORDER BY min(place) DESC) || view;
    replacing := ARRAY(
        SELECT (runner, statement, NULL)::distid_state.action FROM (
            SELECT ARRAY[1, removal_place], NULL::regrole, removal FROM unnest(dependants) WHERE removal IS NOT NULL
            UNION ALL
            SELECT '{2}', NULL, format('DROP MATERIALIZED VIEW %s', view)
            UNION ALL
            SELECT '{3}', NULL, format('ALTER TABLE %s RENAME TO %I', qualified, relname)
            FROM pg_class, distid_state.copy_name(view, oid) WHERE oid = view OR oid IN (SELECT object FROM unnest(dependants) WHERE is_carried)
            UNION ALL
            SELECT ARRAY[4, ordinality::int], own.actor, statement FROM distid_state.properties('pg_class'::regclass, view, actor) WITH ORDINALITY own
            UNION ALL
            SELECT 5 || place, own.actor, statement FROM distid_state.remaking(dependants) own
            UNION ALL
            -- One that was made over a stand-in meanwhile.
            SELECT ARRAY[6, place], owner, format('REFRESH MATERIALIZED VIEW %s', rel)
            FROM unnest(dependants) JOIN pg_class class ON class.oid = rel WHERE kind = 'materialized view' AND relispopulated
            UNION ALL
            SELECT '{7}', NULL, distid_state.recompilations(locked)
        ) statements (place, runner, statement) ORDER BY place);
END
$$;
COMMENT ON FUNCTION distid_state.widening_view_actions IS 'Internal: how to build a materialized view with another query, and put it in the place of one';

CREATE OR REPLACE FUNCTION distid_state.widening_replace_view(view regclass, query text, max_lock interval, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    steps pg_catalog.record := distid_state.widening_view_actions(view, query);
    present pg_catalog.record;
BEGIN
    PERFORM distid_state.perform(steps.building, path);
    PERFORM distid_state.take_locks(steps.locked, max_lock);
    present := distid_state.widening_view_actions(view, query);
    IF present.building <> steps.building THEN
        PERFORM distid_state.widening_refuse('55006', format('Materialized view %s has changed meanwhile.', view), 'Run this statement again.');
    END IF;
    PERFORM distid_state.perform(present.replacing, path);
END
$$;
COMMENT ON FUNCTION distid_state.widening_replace_view IS 'Internal: gives a materialized view another query; its readers wait only briefly';

CREATE OR REPLACE FUNCTION distid_state.widening_query(view regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
    SELECT rtrim(pg_get_viewdef(view), ';')
$$;
COMMENT ON FUNCTION distid_state.widening_query IS 'Internal: a view''s query, printed so that it reads back the same';

CREATE OR REPLACE FUNCTION distid_state.widening_park(job distid_state.job) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view pg_catalog.regclass;
    owner pg_catalog.regrole;
    holder pg_catalog.text;  -- names both the plain view and the function
    holding pg_catalog.text := 'CREATE OR REPLACE FUNCTION %s() RETURNS SETOF record LANGUAGE sql STABLE AS %L';
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE relkind = 'm') THEN
        view := (SELECT distid_state.widening_filled_views(distid_state.widening_change(job)) LIMIT 1);
    END IF;
    IF view IS NOT NULL THEN
        SELECT distid_state.owner_of(view), distid_state.widening_name(view, 'query') INTO owner, holder;
        PERFORM distid_state.run_as(owner, concat_ws(
            '; ', format('SELECT distid_state.make_again(%L, %L)', 'materialized view ' || view,
                         format('CREATE VIEW %s AS %s', holder, distid_state.widening_query(view))),
            format(holding, holder, 'TABLE ' || view), distid_state.closing('TABLE ' || holder, owner), distid_state.closing('FUNCTION ' || holder, owner)));
        PERFORM distid_state.widening_replace_view(view, (
            SELECT format('SELECT * FROM %s() parked (%s)', holder, string_agg(format('%I %s', att, declared), ', ' ORDER BY num))
            FROM distid_state.column_definitions('{}', ARRAY[view])), job.max_lock, job.path);
        PERFORM distid_state.run_as(owner, format(holding, holder, 'TABLE ' || holder));
    END IF;
    RETURN view IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_park IS 'Internal: parks the next materialized view that a swap would empty, if there is one';

CREATE OR REPLACE FUNCTION distid_state.widening_parked() RETURNS TABLE (holder regproc, view regclass)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT proc.oid, ev_class FROM pg_proc proc
    LEFT JOIN (pg_depend JOIN pg_rewrite rule ON (classid, objid) = (rule.tableoid, rule.oid))
        ON (refclassid, refobjid) = (proc.tableoid, proc.oid) AND distid_state.owner_of(ev_class) = proowner
    WHERE proname ~ '^distid_[0-9]+_query$' AND pg_has_role(proowner, 'USAGE')
$$;
COMMENT ON FUNCTION distid_state.widening_parked IS 'Internal: the stand-ins that the caller owns, with the holders of their queries';

CREATE OR REPLACE FUNCTION distid_state.widening_unpark(holder regproc, max_lock interval, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view pg_catalog.regclass := (SELECT parked.view FROM distid_state.widening_parked() parked WHERE parked.holder = widening_unpark.holder LIMIT 1);
BEGIN
    PERFORM distid_state.widening_replace_view(view, distid_state.widening_query(holder::text::regclass), max_lock, path) WHERE view IS NOT NULL;
    PERFORM distid_state.run_as(proowner, format('DROP FUNCTION %1$s; DROP VIEW IF EXISTS %1$s', holder)) FROM pg_proc WHERE oid = holder;
END
$$;
COMMENT ON FUNCTION distid_state.widening_unpark IS 'Internal: replaces a stand-in by its real materialized view';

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

-- A database's state as one JSON value. People keep such values, so the form is a storage format.
--
-- Numbers are strings, because many tools that carry JSON round a bigint. No key comes from a user,
-- because jsonb orders keys by their bytes, and the checksum must be the same in every encoding.
-- That checksum guards against accidents only: whoever may import could make each change by hand.

CREATE OR REPLACE FUNCTION distid_state.with_checksum(state jsonb) RETURNS jsonb
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT state || jsonb_build_object('checksum', encode(sha256(convert_to((state - 'checksum')::text, 'UTF8')), 'hex'))
$$;
COMMENT ON FUNCTION distid_state.with_checksum IS 'Internal: a state, with the checksum of the rest of it';

-- Unlike segment_status, this waits for a sequence that is locked.
CREATE OR REPLACE FUNCTION distid_state.read_mark(sequence regclass) RETURNS bigint
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark bigint;
BEGIN
    -- A sequence that was never written holds its start, which is no mark.
    EXECUTE format('SELECT last_value - (NOT is_called)::int FROM %s
        WHERE is_called OR last_value <> (SELECT seqstart FROM pg_sequence WHERE seqrelid = $1)', sequence)
    INTO mark USING sequence;
    -- Aborting the block frees the sequence's lock, so many tags fill no lock table.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN CASE WHEN mark >= 0 THEN mark END;
END
$$;
COMMENT ON FUNCTION distid_state.read_mark IS 'Admin: the mark of the snowflakes or of a tag; NULL before the first ID';

CREATE OR REPLACE FUNCTION distid_state.highest_snowflake() RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT least(distid_state.read_mark('distid_state.mark'), distid_state.highest_reserved())
$$;
COMMENT ON FUNCTION distid_state.highest_snowflake IS 'Internal: no snowflake of this database is above this; NULL before the first';

CREATE OR REPLACE FUNCTION @extschema@.distid_export(with_keys boolean DEFAULT TRUE) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    keys pg_catalog.jsonb := '[]';
    lost pg_catalog.record;
BEGIN
    PERFORM distid_state.require_read_committed('distid_export');
    IF with_keys IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'with_keys is NULL',
            DETAIL = 'It says whether the state holds the secret keys of public IDs.',
            HINT = 'Give true or false.';
    -- An unlogged table of keys is empty, and a standby cannot read it.
    ELSIF with_keys AND NOT (pg_is_in_recovery()
        AND (SELECT relpersistence = 'u' FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass)) THEN
        keys := to_jsonb(ARRAY(
            SELECT jsonb_build_object('prefix', prefix, 'key', encode(key, 'hex'))
            FROM distid_state.public_id_keys ORDER BY prefix));
    END IF;
    -- Only the portable edition can lose a floor.
    IF current_setting('server_version_num')::int >= 190000 AND to_regprocedure('distid_state.tags_without_floor()') IS NOT NULL THEN
        SELECT * INTO lost FROM distid_state.tags_without_floor() tag, distid_state.lost_floor(tag) ORDER BY tag LIMIT 1;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('tag %s could repeat its numbers', distid_state.quoted(lost.tag)),
                DETAIL = lost.problem,
                HINT = lost.remedy;
        END IF;
    END IF;
    RETURN distid_state.with_checksum(jsonb_build_object(
        'distid', 1,
        'layout', (SELECT layout FROM @extschema@.snowflake_layout()),
        'mark', distid_state.highest_snowflake()::text,
        'old_keys', distid_state.highest_old_key()::text,
        'earlier_layouts', distid_state.history()::text,
        'keys', keys,
        'tags', ARRAY(
            SELECT jsonb_build_object(
                'tag', relname, 'global', relnamespace = 'distid_global_tags'::regnamespace,
                'start', seqstart::text, 'step', seqcache::text, 'stride', seqincrement::text, 'max_id', seqmax::text,
                'description', obj_description(oid, 'pg_class'), 'roles', distid_state.tag_roles(oid),
                'mark', distid_state.read_mark(oid)::text)
            FROM pg_class JOIN pg_sequence ON seqrelid = oid
            WHERE relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) ORDER BY relname)));
END
$$;
COMMENT ON FUNCTION @extschema@.distid_export(boolean) IS
'Admin: the layouts, old keys, marks, tags and keys of public IDs of this database, for distid_import';

-- Taking over another database's state, through the admin functions and with the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.raise_tag(tag text, global boolean, sequence regclass, mark bigint) RETURNS void
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF global THEN
        -- segment_advance would need the coordinator, which has counted these numbers already.
        -- With no settings, segment_alter only keeps refills out.
        PERFORM @extschema@.segment_alter(tag);
        PERFORM setval(sequence, mark) WHERE mark > coalesce(distid_state.read_mark(sequence), -1);
    ELSE
        -- Even below this database's mark, since its reservation may hold lower numbers.
        PERFORM @extschema@.segment_advance(tag, mark);
    END IF;
    -- Aborting the block frees the locks, and keeps the mark.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION distid_state.raise_tag IS 'Admin: moves a tag past the mark that it has in another database';

CREATE OR REPLACE FUNCTION @extschema@.distid_import(state jsonb) RETURNS TABLE (subject text, action text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item pg_catalog.record;
    last_id bigint;
BEGIN
    PERFORM distid_state.require_read_committed('distid_import');
    PERFORM distid_state.check_state(state);
    PERFORM distid_state.refuse('the state conflicts with this database',
        ARRAY(SELECT conflict FROM distid_state.state_conflicts(state) conflict LIMIT 20));

    FOR item IN
        SELECT theirs.*, ours.prefix IS NULL AS is_missing
        FROM jsonb_to_recordset(state -> 'keys') AS theirs (prefix text, key text)
        LEFT JOIN distid_state.public_id_keys ours ON ours.prefix = theirs.prefix COLLATE "C" ORDER BY 1
    LOOP
        PERFORM @extschema@.public_id_create(item.prefix, decode(item.key, 'hex')) WHERE item.is_missing;
        RETURN QUERY SELECT format('prefix %L', item.prefix), CASE WHEN item.is_missing THEN 'created' ELSE 'kept' END;
    END LOOP;

    -- A tag that exists keeps its settings and rights: each server may have a series of its own.
    FOR item IN SELECT * FROM distid_state.tags_in(state) LOOP
        IF item.here IS NULL THEN
            PERFORM @extschema@.segment_create(
                item.tag, item.start, item.step, item.stride, item.max_id, item.global, item.description);
            PERFORM @extschema@.segment_revoke(item.tag, 'public') WHERE 'public' <> ALL (item.roles);
            PERFORM @extschema@.segment_grant(item.tag, role) FROM unnest(item.roles) role WHERE role <> 'public';
        END IF;
        RETURN QUERY SELECT format('tag %L', item.tag), CASE WHEN item.here IS NULL THEN 'created'
            WHEN item.mark > coalesce(distid_state.read_mark(item.here), -1) THEN 'raised' ELSE 'kept' END;
    END LOOP;

    IF (state ->> 'old_keys')::bigint > distid_state.highest_old_key() THEN
        PERFORM @extschema@.snowflake_set_old_keys((state ->> 'old_keys')::bigint);
        RETURN QUERY SELECT 'old keys', 'raised';
    END IF;

    -- No error undoes a mark, so these come last. The first can still be refused, by the clock rule.
    last_id := state ->> 'mark';
    RETURN QUERY SELECT 'snowflakes',
        CASE WHEN last_id > coalesce(distid_state.highest_snowflake(), -1) THEN 'raised' ELSE 'kept' END;
    PERFORM @extschema@.snowflake_advance(last_id);
    IF distid_state.history() = '{}' AND state ->> 'earlier_layouts' <> '{}' THEN
        PERFORM distid_state.store_history((state ->> 'earlier_layouts')::bigint[]);
        RETURN QUERY SELECT 'earlier layouts', 'created';
    END IF;
    PERFORM distid_state.raise_tag(tag, global, here, mark) FROM distid_state.tags_in(state);
END
$$;
COMMENT ON FUNCTION @extschema@.distid_import(jsonb) IS
'Admin: creates what is missing of a state from distid_export, and raises the marks to it';

-- What distid_check() finds where an HTTP API serves the database.

CREATE OR REPLACE FUNCTION distid_state.api_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    api pg_catalog.oid := distid_state.api_role();
    callers pg_catalog.oid[] := ARRAY(SELECT roleid FROM pg_auth_members WHERE member = api);
    is_portable boolean := NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'distid');
BEGIN
    IF api IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT 'error', 'schema @extschema@', 'An HTTP API serves distid''s functions, so anyone can decode public IDs and use up tags.',
        'Move them, once the code that calls them by name has the schema distid on its search_path. '
        || CASE WHEN is_portable THEN 'Name that schema at the top of distid-portable.sql, and run the file.'
            ELSE 'That takes a superuser. Run: SELECT distid_state.move_extension(''distid'');' END
    WHERE distid_state.api_serves('@extschema@'::regnamespace);

    RETURN QUERY
    SELECT 'error', c.oid::regclass::text, 'An HTTP API serves this counter, so its callers can set the numbers back.',
        format('Move it out of reach, and use its new name. Run: CREATE SCHEMA IF NOT EXISTS counters; '
            'GRANT USAGE ON SCHEMA counters TO PUBLIC; ALTER TABLE %s SET SCHEMA counters;', c.oid::regclass)
    FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
    WHERE conname = 'period_is_its_first_day' AND NOT relrowsecurity AND distid_state.api_serves(relnamespace)
        AND EXISTS (SELECT FROM unnest(callers) caller WHERE has_table_privilege(caller, c.oid, 'UPDATE, DELETE'));

    IF (SELECT layout = 'default' FROM @extschema@.snowflake_layout()) AND NOT distid_state.layout_is_chosen() THEN
        RETURN QUERY
        SELECT 'error', format('%s.%I', rel, att), 'An HTTP API serves these snowflakes as JSON numbers, which JavaScript rounds.',
            'If there are none yet, choose the layout js53. Otherwise have clients read them as text, and then choose the layout default. '
            || CASE WHEN is_portable THEN 'Pass it to distid_configure().' ELSE 'Set distid.layout, and restart.' END
        FROM distid_state.fed_columns() JOIN pg_class c ON c.oid = rel JOIN pg_attribute ON (attrelid, attname) = (rel, att)
        WHERE kind = 'snowflake' AND atttypid IN ('int8'::regtype, 'numeric'::regtype) AND distid_state.api_serves(relnamespace)
            AND EXISTS (SELECT FROM unnest(callers) caller WHERE has_column_privilege(caller, rel, attnum, 'SELECT'));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.api_findings IS 'Internal: the functions, counters and long IDs that an HTTP API serves';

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

-- What distid_check() finds in a Citus cluster.

CREATE OR REPLACE FUNCTION distid_state.citus_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH stored AS (
        SELECT lower(split_part(setting, '=', 1)) AS name, btrim(substring(setting FROM '=(.*)')) AS value,
               CASE WHEN setrole = 0 AND setdatabase <> 0 THEN format('DATABASE %I', datname)
                    ELSE concat('ROLE ', coalesce(nullif(setrole, 0)::regrole::text, 'ALL'),
                                ' IN DATABASE ' || quote_ident(datname)) END AS target
        FROM pg_db_role_setting LEFT JOIN pg_database ON oid = setdatabase, unnest(setconfig) setting
        WHERE setdatabase = 0 OR datname = current_database()
    )
    SELECT 'error', name,
           format('ALTER %s has set it to "%s". Citus sends that command to every node, and nodes that share '
                  'a worker ID make the same snowflakes.', target, value),
           CASE name WHEN 'distid.worker_id' THEN format('Run: ALTER %s SET distid.worker_id = citus;', target)
                ELSE format('Run: ALTER %s RESET %s;', target, name) END
    FROM stored
    WHERE name IN ('distid.worker_id', 'distid.shard_ids') AND value ~ '^[^[:alpha:]]*[0-9]'
      AND distid_state.citus_has_workers()
    UNION ALL
    SELECT 'warning', format('%s.%I', rel, att),
           format('It draws from tag %L, which is not global, and so does not reach Citus''s workers.', argument),
           'Make it a global tag, and call segment_distribute() on the Citus coordinator.'
    FROM distid_state.fed_columns() JOIN distid_state.citus_tables() USING (rel) JOIN pg_class ON oid = seq
    WHERE kind = 'tag' AND relnamespace = 'distid_tags'::regnamespace AND distid_state.citus_has_workers()
    UNION ALL
    SELECT CASE WHEN is_refused THEN 'error' ELSE 'warning' END, format('tag %L', relname),
           CASE WHEN is_refused THEN 'The tag is not global, so this Citus worker may not draw from it.'
                ELSE 'The tag is not global, so another Citus node may give the same numbers.' END,
           'Note its highest reserved_to in segment_status on any node, and drop it. Make a global tag that '
           'starts above that, and call segment_distribute() on the Citus coordinator.'
    FROM pg_class, regexp_like(current_setting('distid.worker_id', true), '^[[:space:]]*citus[[:space:]]*$', 'i') is_refused
    WHERE relnamespace = 'distid_tags'::regnamespace AND distid_state.citus_is_worker()
$$;
COMMENT ON FUNCTION distid_state.citus_findings IS 'Internal: the settings and tags that do not suit a Citus cluster';

-- What distid_check() finds in column defaults: a generator that is missing, or that a role may not use.

CREATE OR REPLACE FUNCTION distid_state.default_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH fed AS MATERIALIZED (SELECT *, format('%s.%I', rel, att) AS key FROM distid_state.fed_columns()),
    missing AS (
        SELECT argument, array_agg(key) AS keys,
               bool_and(is_bare AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
                        AND NOT relrowsecurity) AS has_numbers,
               string_agg(format('(SELECT max(%I)::bigint + 1 FROM %s)', att, rel), ', ') AS starts
        FROM fed JOIN pg_attribute ON (attrelid, attname) = (rel, att) JOIN pg_class ON oid = rel
        WHERE kind = 'tag' AND seq IS NULL GROUP BY argument
    )
    SELECT 'error', key, format('It draws from tag %L, which does not exist.', argument),
           'Create it with segment_create, above the numbers in use. If another database has this tag too, give each its own series.'
           || CASE WHEN has_numbers AND cardinality(keys) <= 20
                   THEN format(' Run: SELECT %s.segment_create(%L, start => greatest(1, %s));', '@extschema@', argument, starts)
                   ELSE '' END
    FROM missing, unnest(keys) key
    UNION ALL
    SELECT 'error', key, 'Its default names a sequence that does not exist.', 'Give the default the sequence''s present name.'
    FROM fed WHERE kind = 'sequence' AND seq IS NULL
    UNION ALL
    SELECT 'error', key, problem, remedy
    FROM (SELECT argument, array_agg(key) AS keys FROM fed
          WHERE kind = 'snowflake' AND argument IS NOT NULL GROUP BY argument) shards,
         distid_state.snowflake_problem(CASE WHEN length(argument) < 19 THEN argument::bigint END), unnest(keys) key
    WHERE code <> '25006' AND problem NOT IN (SELECT problem FROM distid_state.snowflake_findings())
$$;
COMMENT ON FUNCTION distid_state.default_findings IS
    'Internal: the defaults that name a missing tag or sequence, or another''s worker ID';

CREATE OR REPLACE FUNCTION distid_state.right_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH drawers AS MATERIALIZED (
        SELECT format('%s.%I', rel, att) AS key, def.oid AS def, pg_get_expr(adbin, 0) AS source, kind, seq, argument, role,
               CASE role WHEN 'public' THEN 'PUBLIC' ELSE quote_ident(role) END AS grantee
        FROM (
            SELECT rel, att, kind, seq, argument FROM distid_state.fed_columns()
            UNION ALL
            SELECT adrelid, attname, 'counter', refobjid, NULL
            FROM pg_attrdef def JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attinhcount = 0
            JOIN pg_depend ON (classid, objid, refclassid, refobjsubid) = (def.tableoid, def.oid, 'pg_class'::regclass, 0)
            WHERE CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) ~ '(^|[.])counter_next(_text)?[(]' END
              AND EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (refobjid, 'settings'))
        ) fed JOIN pg_class class ON class.oid = rel
        JOIN pg_attribute ON (attrelid, attname) = (rel, att) JOIN pg_attrdef def ON (adrelid, adnum) = (rel, attnum),
        LATERAL (
            SELECT DISTINCT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS role
            FROM (
                SELECT * FROM aclexplode(coalesce(nullif(relacl, '{}'), acldefault('r', relowner)))
                UNION ALL
                -- A right to any column lets a role insert rows that take the default.
                SELECT entry.* FROM pg_attribute, aclexplode(nullif(attacl, '{}')) entry WHERE attrelid = rel AND NOT attisdropped
            ) entries
            WHERE privilege_type = 'INSERT') inserters
    ),
    lacks (key, role, what, statement) AS (
        SELECT key, role, format('draw from tag %L', argument), format('SELECT %s.segment_grant(%L, %L)', '@extschema@', argument, role)
        FROM drawers WHERE CASE WHEN kind = 'tag' AND strpos(source, 'segment_next(') > 0
            THEN NOT has_sequence_privilege(role, seq, 'SELECT') AND 'public' <> ALL (distid_state.tag_roles(seq)) END
        UNION ALL
        SELECT key, role, format('use sequence %s', seq), format('GRANT USAGE ON SEQUENCE %s TO %s', seq, grantee)
        FROM drawers WHERE CASE WHEN kind = 'sequence' AND source ~ '[[:<:]]nextval[(]' THEN NOT has_sequence_privilege(role, seq, 'USAGE, UPDATE') END
        UNION ALL
        SELECT key, role, format('draw from counter %s', seq), format('GRANT SELECT, INSERT, UPDATE ON %s TO %s', seq, grantee)
        FROM drawers WHERE kind = 'counter' AND NOT (
            has_any_column_privilege(role, seq, 'SELECT') AND has_any_column_privilege(role, seq, 'INSERT')
            AND has_any_column_privilege(role, seq, 'UPDATE'))
        UNION ALL
        SELECT key, role, format('call %s', func), format('GRANT EXECUTE ON FUNCTION %s TO %s', func, grantee)
        FROM drawers, LATERAL (
            SELECT refobjid::regprocedure FROM pg_depend
            WHERE (classid, objid, refclassid) = ('pg_attrdef'::regclass, def, 'pg_proc'::regclass) OFFSET 0) called (func)
        WHERE NOT has_function_privilege(role, func, 'EXECUTE')
    )
    SELECT 'warning', key, format('Role %I may insert, but may not %s.', role, what),
           format('Allow it, unless that role supplies its own values. Run: %s;', statement)
    FROM lacks
$$;
COMMENT ON FUNCTION distid_state.right_findings IS 'Internal: the roles that may insert, but may not use a column''s generator';

CREATE OR REPLACE FUNCTION distid_state.public_id_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefixes pg_catalog.text[] := ARRAY(
        SELECT DISTINCT named[1] FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
            regexp_matches(CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) END, '[[:<:]]public_id[(]''([a-z_]+)''::text', 'g') named);
BEGIN
    severity := 'error';
    -- A standby cannot read an unlogged table. A transaction that has written to first_key logs the keys at its commit.
    IF (SELECT relpersistence = 'p' FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass) THEN
        prefixes := prefixes || ARRAY(SELECT min(prefix)::text FROM distid_state.public_id_keys HAVING count(prefix) > 0);
    ELSIF NOT pg_is_in_recovery() AND pg_relation_size('distid_state.public_id_keys') > 0 AND NOT EXISTS (
        SELECT FROM pg_locks WHERE (pid, relation, mode) = (pg_backend_pid(), 'distid_state.first_key'::regclass, 'RowExclusiveLock')
    ) THEN
        RETURN QUERY SELECT severity, 'distid_state.public_id_keys',
            'The keys of public IDs are in an unlogged table, which a crash would empty.',
            'As the database''s owner, make it a logged one. Run: SELECT distid_state.will_log_keys();'
        FROM distid_state.public_id_keys HAVING count(prefix) > 0;
    END IF;
    FOREACH subject IN ARRAY prefixes LOOP
        BEGIN
            PERFORM @extschema@.public_id(subject, 0::bigint);
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN NULL;
        WHEN undefined_object OR object_not_in_prerequisite_state THEN
            GET STACKED DIAGNOSTICS remedy = PG_EXCEPTION_HINT;
            SELECT format('prefix %L', subject), format('It gives no public ID: %s.', SQLERRM) INTO subject, problem;
            RETURN NEXT;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.public_id_findings IS 'Internal: keys that a crash would lose, and why public_id would fail';

-- Rights that a restore or a blanket GRANT has left wrong. PostgreSQL gives restored objects the restoring
-- role's default privileges, and runs none of distid's code meanwhile.

-- snowflake_reset_clock() is for the functions' owner alone. A role that may call it was given its whole schema.
CREATE OR REPLACE FUNCTION distid_state.blanket_grants() RETURNS TABLE (role text, revocation text)
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH entries AS (
        SELECT kind, (pg_identify_object(classid, objid, 0)).identity AS name, short_name, grantee
        FROM distid_state.members() JOIN pg_description ON (classoid, objoid, objsubid) = (classid, objid, 0)
        JOIN (
            SELECT tableoid, oid, 'ROUTINE', proname, pronamespace, proowner, proacl FROM pg_proc
            UNION ALL
            SELECT tableoid, oid, 'TABLE', relname, relnamespace, relowner, relacl FROM pg_class
        ) o (classid, objid, kind, short_name, schema, owner, acl) USING (classid, objid), aclexplode(nullif(acl, '{}'))
        WHERE description ~ '^(Admin|Monitoring|Superuser):' AND schema <> 'distid_state'::regnamespace
            AND (grantee = 0 OR NOT (pg_has_role(grantee, owner, 'MEMBER') OR pg_has_role(grantee, 'pg_database_owner', 'MEMBER')))
    )
    SELECT role, string_agg(format('REVOKE ALL ON %s %s FROM %s CASCADE;', kind, names, role), ' ' ORDER BY kind)
    FROM (
        SELECT distid_state.role_name(grantee), kind, string_agg(DISTINCT name, ', ') FROM entries
        WHERE grantee IN (SELECT grantee FROM entries WHERE short_name = 'snowflake_reset_clock') GROUP BY grantee, kind
    ) lists (role, kind, names)
    -- Where the portable edition's private functions are open too, another finding has all rights put back.
    WHERE NOT EXISTS (
        SELECT FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
        WHERE oid = to_regproc('distid_state.open_tick') AND grantee <> proowner)
    GROUP BY role
$$;
COMMENT ON FUNCTION distid_state.blanket_grants IS 'Internal: the roles that got all of distid''s functions, and how to take the reserved ones back';

CREATE OR REPLACE FUNCTION distid_state.exposure_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH entries AS (
        SELECT c.oid::regclass AS rel, c.relname, c.relnamespace, a.privilege_type,
            distid_state.role_name(a.grantee) AS role,
            CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END AS role_name,
            (a.grantee, CASE c.relkind WHEN 'S' THEN 'S' ELSE 'r' END) IN (
                SELECT usual.grantee, d.defaclobjtype::text FROM pg_default_acl d, aclexplode(d.defaclacl) usual
                WHERE d.defaclnamespace = 0 AND usual.privilege_type = 'SELECT') AS reads_by_default
        FROM pg_class c, aclexplode(nullif(c.relacl, '{}')) a
        WHERE c.relnamespace IN ('distid_state'::regnamespace, 'distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
            AND c.relkind IN ('r', 'S') AND a.grantee NOT IN (c.relowner, 'pg_database_owner'::regrole)
            AND (a.grantee = 0 OR NOT (pg_has_role(a.grantee, c.relowner, 'MEMBER')
                OR pg_has_role(a.grantee, 'pg_database_owner', 'MEMBER')))
    )
    SELECT 'error', 'rights',
        format('Role %s holds the admin functions, through default privileges or a grant on their whole schema.', role),
        'As their owner, take that back. Run: ' || revocation
    FROM distid_state.blanket_grants()
    UNION ALL
    SELECT 'error', rel::text,
        format('Role %s may change it directly, which can make IDs repeat.', role),
        format('Take that back. Run: REVOKE %s ON %s FROM %s CASCADE;', string_agg(DISTINCT privilege_type, ', '), rel, role)
    FROM entries WHERE privilege_type <> 'SELECT' GROUP BY rel, role
    UNION ALL
    SELECT 'error', rel::text,
        format('Role %s may read the keys of public IDs, through default privileges or a grant to all.', role),
        format('Take that back. Run: REVOKE SELECT ON %1$s FROM %2$s CASCADE; GRANT SELECT (prefix) ON %1$s TO PUBLIC;', rel, role)
    FROM entries WHERE privilege_type = 'SELECT' AND rel = 'distid_state.public_id_keys'::regclass
        AND (reads_by_default OR role = 'PUBLIC')
    UNION ALL
    SELECT 'error', format('tag %L', relname),
        format('The tag is closed, but default privileges let role %s draw from it. If that is meant, call segment_grant().', role),
        format('Take that back. Run: SELECT %s.segment_revoke(%L, %L);', '@extschema@', relname, role_name)
    FROM entries JOIN pg_proc ON (proname, pronamespace, pronargs) = (relname, relnamespace, 0)
    WHERE privilege_type = 'SELECT' AND reads_by_default AND relnamespace <> 'distid_state'::regnamespace
        AND strpos(prosrc, quote_literal(role_name)) = 0
    UNION ALL
    SELECT 'warning', format('tag %L', relname),
        'The tag was not closed by this version''s segment_revoke(), so a restore with --no-acl would open it.',
        format('Close it again. Run: SELECT %s.segment_revoke(%L, ''public'');', '@extschema@', relname)
    FROM distid_state.unrecorded_tags() tag JOIN pg_class ON oid = tag
    UNION ALL
    SELECT 'error', 'distid_state',
        format(CASE WHEN pg_has_role(nspowner, datdba, 'MEMBER')
            THEN 'The portable edition belongs to role %s, so other members of the database''s owner cannot manage or dump it.'
            ELSE 'The portable edition belongs to role %s, which no longer owns the database but may still change marks and read keys.' END,
            nspowner::regrole),
        format(CASE WHEN owner.rolsuper
            THEN 'Have a superuser hand it over, as by REASSIGN OWNED BY %s TO the new owner, which moves all that the role owns.'
            ELSE 'Run distid-portable.sql as a superuser, or as a member of both %s and the database''s owner. That hands it over.' END,
            nspowner::regrole)
    FROM pg_namespace JOIN pg_roles holder ON holder.oid = nspowner, pg_database JOIN pg_roles owner ON owner.oid = datdba
    WHERE nspname = 'distid_state' AND datname = current_database() AND nspowner <> datdba AND NOT holder.rolsuper
        AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'distid')
$$;
COMMENT ON FUNCTION distid_state.exposure_findings IS
'Internal: the grants that let a role change marks, read keys or draw by accident, and the closed tags that a restore could open';

-- What distid_check() finds in kept sequences, and in the defaults that name them.

CREATE OR REPLACE FUNCTION distid_state.kept_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sequences AS MATERIALIZED (
        SELECT seqrelid::regclass AS seq, nullif(seqcache, 1) - 2 AS own_shard, distid_state.keeps(seqincrement, seqmin, seqmax, seqcycle) AS is_kept
        FROM pg_sequence JOIN pg_class ON oid = seqrelid
        WHERE relpersistence <> 't' AND relnamespace NOT IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
    ),
    defaults AS MATERIALIZED (
        SELECT *, format('%s.%I', rel, att) AS key FROM sequences, distid_state.sequence_defaults(seq)
        WHERE CASE WHEN is_kept THEN calls IS NOT NULL ELSE calls = 'snowflake_nextval' END
    ),
    migrations AS (
        SELECT *, format('SELECT %s.snowflake_migrate(%s);', '@extschema@', concat_ws(', ', quote_literal(rel), quote_literal(att), shard_id)) AS migrate
        FROM defaults WHERE (SELECT attinhcount = 0 FROM pg_attribute WHERE (attrelid, attname) = (rel, att))
    )
    SELECT 'error', key, format('Its default calls snowflake_nextval, but sequence %s lacks the options of a kept one.', seq), 'Run: ' || migrate
    FROM migrations WHERE NOT is_kept
    UNION ALL
    SELECT 'error', key, format('Its default calls nextval, which fails on kept sequence %s unless distid is preloaded.', seq), 'Run: ' || migrate
    FROM migrations WHERE calls = 'nextval'
    UNION ALL
    SELECT 'error', key, format('distid may not set its sequence, %s.', seq),
           format('Its owner can allow that. Run: GRANT SELECT, UPDATE ON SEQUENCE %s TO %s;', seq, distid_state.sequence_setter())
    FROM migrations, pg_proc WHERE oid = '@extschema@.snowflake_nextval(regclass)'::regprocedure AND prosecdef
      AND NOT (has_sequence_privilege(proowner, seq, 'UPDATE') AND has_sequence_privilege(proowner, seq, 'SELECT, USAGE'))
    UNION ALL
    SELECT 'warning', min(key), format('A plain nextval of %s would draw for another shard than the default does.', seq),
           format('Run: ALTER SEQUENCE %s CACHE %s;', seq, coalesce(min(shard_id) + 2, 1))
    FROM defaults WHERE is_kept AND calls = 'snowflake_nextval' GROUP BY seq HAVING bool_and(shard_id IS DISTINCT FROM own_shard)
    UNION ALL
    -- Citus restarts a worker's copy in a range that holds no snowflake.
    SELECT 'warning', format('sequence %s', seq),
           'It was restarted, so until the next insert a plain nextval can give one number that is no snowflake.',
           format('Run: SELECT setval(%1$L, last_value) FROM %1$s;', seq)
    FROM (SELECT seq FROM sequences WHERE is_kept AND NOT (SELECT distid_state.citus_is_worker()) OFFSET 0) kept, distid_state.sequence_position(seq)
    WHERE last_id IS NULL AND next_id IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.kept_findings IS 'Internal: the kept sequences that fail their defaults, or could give a plain number';

-- What distid_check() finds in keys: too little room, and generators that are behind their tables.

CREATE OR REPLACE FUNCTION distid_state.widening_remedy(tbl regclass, col name, room bigint, narrowest text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN starts_with(narrowest, 'constraint') THEN 'Raise the limit in that constraint.'
                WHEN room IN (32767, 2147483647)
                THEN format('Widen it by running the statements of its plan. This lists them. Run: SELECT * FROM %s.key_widening_plan(%L, %L);',
                            '@extschema@', tbl, col)
                WHEN room < 9223372036854775807 THEN 'Change the type of that column to bigint.'
                ELSE 'Restart its generator in a range that no row uses.' END
$$;
COMMENT ON FUNCTION distid_state.widening_remedy IS 'Internal: what to do about a key whose narrowest column is filling';

CREATE OR REPLACE FUNCTION distid_state.key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH gauges AS MATERIALIZED (
        SELECT gauge.*, format('%s.%I', rel, att) AS key, relname, seqmax, seqincrement > 0 AS ascends
        FROM distid_state.key_gauges() gauge JOIN pg_sequence ON seqrelid = seq JOIN pg_class ON oid = seq
    )
    -- Where a default computes with the number, the column may well hold less than the generator.
    SELECT CASE WHEN is_full AND (is_bare OR NOT by_column) THEN 'error' ELSE 'warning' END, key,
           CASE WHEN is_full THEN format('The key is full: %s ends at %s.', limited_by, ceiling)
                ELSE format('The key is %s%% full: it has reached %s, and %s ends at %s.',
                            floor(share_used * 100), highest, limited_by, ceiling) END,
           CASE WHEN by_column THEN distid_state.widening_remedy(rel, att, room, limited_by)
                ELSE 'Lift its limit, unless another server has the numbers beyond. Run: ' || CASE kind
                    WHEN 'tag' THEN format('SELECT %s.segment_alter(%L, max_id => %s);', '@extschema@', relname, room)
                    ELSE format('ALTER SEQUENCE %s AS bigint NO %s;', seq, CASE WHEN ascends THEN 'MAXVALUE' ELSE 'MINVALUE' END) END END
    FROM gauges WHERE (share_used > 0.75 OR is_full) AND NOT cycles
    UNION ALL
    -- Neither statement moves a generator back, however late it is run.
    SELECT CASE WHEN is_near THEN 'error' ELSE 'warning' END, key,
           format('%s is behind the table, which already holds keys from %s to %s.',
                  CASE kind WHEN 'tag' THEN format('Tag %L', relname) ELSE format('Sequence %s', seq) END, first_taken, last_taken),
           CASE WHEN NOT is_near AND last_taken / nullif(ceiling, 0)::float8 > 0.75
           THEN 'Give those rows other keys before it gets there, or widen the key. Moving past them would nearly fill it.'
           ELSE 'Move it past them, once no other server gives these numbers. Run: ' || CASE kind
               WHEN 'tag' THEN format('SELECT %s.segment_advance(%L, %s);', '@extschema@', relname, last_taken)
               ELSE format('SELECT setval(%1$L, %2$s) FROM %1$s WHERE last_value %3$s %2$s;',
                           seq, last_taken, CASE WHEN ascends THEN '<=' ELSE '>=' END) END END
    FROM gauges WHERE first_taken IS NOT NULL
    UNION ALL
    SELECT 'warning', key,
           format('Tag %L can outgrow %s, which segment_status would not show.', relname, limited_by),
           format('Widen the key with key_widening_plan, or cap the tag. Run: SELECT %s.segment_alter(%L, max_id => %s);',
                  '@extschema@', relname, room)
    FROM gauges WHERE kind = 'tag' AND seqmax > room AND share_used <= 0.75
    UNION ALL
    SELECT 'warning', key, format('The key cannot be watched, since sequence %s may not be read.', seq),
           format('Its owner can allow that. Run: GRANT SELECT ON SEQUENCE %s TO %I;', seq, current_user)
    FROM gauges WHERE obstacle = 'rights' AND ceiling BETWEEN -2147483648 AND 2147483647 AND NOT cycles
$$;
COMMENT ON FUNCTION distid_state.key_findings IS 'Internal: the keys of sequences and tags that are full, filling or taken';

CREATE OR REPLACE FUNCTION distid_state.snowflake_key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS MATERIALIZED (
        SELECT *, format('%s.%I', rel, att) AS key FROM distid_state.key_readings(true) WHERE is_bare
    ),
    -- This is read after the keys, so it covers all that this database has made.
    present AS MATERIALIZED (
        SELECT greatest(clock_timestamp() + lead, reserved_until) AS reach FROM distid_state.snowflake_status()
        WHERE (SELECT count(*) FROM keys WHERE taken <> '{}') > 0
    )
    SELECT CASE WHEN next_id > room THEN 'error' ELSE 'warning' END, key,
           format('Snowflakes have reached %s, and %s ends at %s.', next_id, narrowest, room),
           distid_state.widening_remedy(rel, att, room, narrowest)
    FROM (SELECT rel, att, key, room, narrowest, @extschema@.snowflake_at(now()) AS next_id
          FROM keys WHERE room < 9223372036854775807) narrow
    WHERE next_id > 0.75 * room
    UNION ALL
    SELECT CASE WHEN @extschema@.snowflake_time(min(id)) < now() + interval '1 year' THEN 'error' ELSE 'warning' END, key,
           format('It holds %s, a snowflake of %s with a worker ID of this database, which may make it again.',
                  max(id), @extschema@.snowflake_time(max(id))),
           format('Correct the clock if it is behind. If it is right, change the worker ID. Or, once that time is near, move past the ID. '
                  'Run: SELECT %s.snowflake_advance(%s);', '@extschema@', max(id))
    FROM keys, unnest(taken) id
    WHERE CASE WHEN id BETWEEN (SELECT @extschema@.snowflake_at(reach) FROM present)
                           AND (SELECT @extschema@.snowflake_at(runs_out_at) - 1 FROM @extschema@.snowflake_layout())
               THEN NOT EXISTS (SELECT FROM distid_state.snowflake_problem(@extschema@.snowflake_worker(id)) WHERE code <> '25006') END
    GROUP BY key
$$;
COMMENT ON FUNCTION distid_state.snowflake_key_findings IS
    'Internal: the keys that are too narrow for their snowflakes, or hold some that are yet to be made';

CREATE OR REPLACE FUNCTION distid_state.hidden_key_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH forced AS MATERIALIZED (SELECT oid, relowner FROM pg_class WHERE relrowsecurity AND relforcerowsecurity)
    SELECT 'warning', format('%s.%I', rel, att), 'Row security hides its keys, so its generator may be behind them.',
           format('Compare the two after an import. The check can do that if role %s has BYPASSRLS, or in the extension.', relowner::regrole)
    FROM forced JOIN (SELECT * FROM distid_state.key_readings(false) UNION ALL SELECT * FROM distid_state.key_readings(true)) keys ON rel = oid
    WHERE taken IS NULL AND obstacle IS NULL AND EXISTS (TABLE forced)
$$;
COMMENT ON FUNCTION distid_state.hidden_key_findings IS 'Internal: the keys that forced row security keeps the check from reading';

-- How much room each key has left.

CREATE OR REPLACE FUNCTION distid_state.column_links() RETURNS
    TABLE (from_rel regclass, from_att name, to_rel regclass, to_att name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT target_rel, target_att, rel, att FROM distid_state.foreign_keys()
    UNION ALL
    SELECT inhparent, attname, inhrelid, attname
    FROM pg_inherits JOIN pg_attribute ON attrelid = inhrelid AND attinhcount > 0
    JOIN pg_type type ON type.oid = atttypid AND typcategory = 'N'
$$;
COMMENT ON FUNCTION distid_state.column_links IS
    'Internal: where the numbers of a column go next, by foreign key or inheritance';

CREATE OR REPLACE FUNCTION distid_state.checked_limit(con oid) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
    -- Its text is read, since trying it would run its owner's code. Only comparisons with numbers, joined by AND, count.
    RETURN (
        SELECT least(min(bound[2]::numeric - (bound[1] = '<')::int), 9223372036854775807)
        FROM regexp_replace(pg_get_constraintdef(con), '"[^"]*"|::[a-z]+| NO INHERIT| NOT VALID|[()'']', '', 'g') plain,
             regexp_matches(plain, ' (<=?) ([0-9]+)', 'g') bound
        WHERE plain ~ '^CHECK [[:alnum:]_]* [<>]=? -?[0-9]+( AND [[:alnum:]_]* [<>]=? -?[0-9]+)*$'
          AND (SELECT NOT distid_state.calls_function(conbin) FROM pg_constraint WHERE oid = con));
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.checked_limit IS 'Internal: the highest number that a plain CHECK on one column allows';

CREATE OR REPLACE FUNCTION distid_state.fed_keys() RETURNS TABLE (
    rel regclass,
    att name,
    declared regtype,
    kind text,
    seq regclass,
    is_bare boolean,
    room bigint,     -- the largest value that the key and all its references can hold
    narrowest text   -- the column or constraint that sets it
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A key's facts travel with it. Joining them back could become a nested loop over all keys.
    WITH RECURSIVE links AS MATERIALIZED (SELECT * FROM distid_state.column_links()),
    reached (rel, att, kind, seq, is_bare, holder_rel, holder_att) AS (
        SELECT rel, att, kind, seq, is_bare, rel, att FROM distid_state.fed_columns()
        UNION
        SELECT rel, att, kind, seq, is_bare, to_rel, to_att
        FROM reached JOIN links ON (from_rel, from_att) = (holder_rel, holder_att)
    ),
    rooms AS MATERIALIZED (
        SELECT reached.*, atttypid, attnum, attinhcount,
               format('column %s.%I (%s)', holder_rel, holder_att, format_type(atttypid, atttypmod)) AS narrowest,
               CASE CASE WHEN atttypid < 16384 THEN atttypid ELSE distid_state.base_type(atttypid) END::regtype
                   WHEN 'int2'::regtype THEN 32767 WHEN 'int4'::regtype THEN 2147483647 WHEN 'int8'::regtype THEN 9223372036854775807
                   WHEN 'numeric'::regtype THEN CASE WHEN digits BETWEEN 1 AND 18 THEN (10::numeric ^ digits)::bigint - 1 END
               END AS room
        FROM reached JOIN pg_attribute ON (attrelid, attname) = (holder_rel, holder_att),
             LATERAL (SELECT ((atttypmod - 4) >> 16) - ((atttypmod - 4) & 2047)) modifier (digits)
    ),
    limits AS MATERIALIZED (
        SELECT DISTINCT ON (rel, att, kind, seq, is_bare) *,
               min(atttypid) FILTER (WHERE (holder_rel, holder_att) = (rel, att)) OVER key AS declared,
               min(attnum) FILTER (WHERE (holder_rel, holder_att) = (rel, att)) OVER key AS num
        FROM rooms WHERE room IS NOT NULL WINDOW key AS (PARTITION BY rel, att)
        ORDER BY rel, att, kind, seq, is_bare, room, (holder_rel, holder_att) <> (rel, att), attinhcount, holder_rel, holder_att
    )
    SELECT rel, att, declared::regtype, kind, seq, is_bare, least(room, checked),
           CASE WHEN checked < room THEN format('constraint %I', conname) ELSE narrowest END
    FROM limits LEFT JOIN LATERAL (
        SELECT conname, distid_state.checked_limit(oid) AS checked FROM pg_constraint
        WHERE conrelid = rel AND contype = 'c' AND conkey = ARRAY[num]
          AND NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND seqincrement < 0)
        ORDER BY checked LIMIT 1) lowest ON true
    WHERE declared IS NOT NULL
      -- Citus uses up a worker's copy of a narrow sequence on purpose. The Citus coordinator has the real one.
      AND NOT (distid_state.citus_is_worker() AND rel IN (SELECT rel FROM distid_state.citus_tables())
               AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND seqtypid <> 'int8'::regtype))
$$;
COMMENT ON FUNCTION distid_state.fed_keys IS
    'Internal: the integer columns that a generator feeds, with the narrowest column that holds their values';

CREATE OR REPLACE FUNCTION distid_state.key_gauges() RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, highest bigint, ceiling bigint,
    share_used float8, limited_by text, by_column boolean, is_full boolean, cycles boolean, is_bare boolean,
    obstacle text, room bigint,
    first_taken bigint,  -- If the generator is behind its table: the first stored key that it will give,
    last_taken bigint,   -- the last one,
    is_near boolean)     -- and whether inserts are about to fail.
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A descending sequence is mirrored, so that one rule serves both directions.
    SELECT rel, att, declared, kind, seq,
           CASE WHEN last_id IS NOT NULL OR next_id <> seqstart THEN coalesce(last_id, next_id - seqincrement) END::bigint,
           (direction * ceiling)::bigint,
           CASE WHEN next > ceiling THEN 1
                WHEN next IS NOT NULL THEN greatest(coalesce(direction * last_id, next - 1) - floor + 1, 0)
                                           / (ceiling - least(floor, ceiling) + 1) END::float8,
           CASE WHEN ceiling < hard_end THEN format('the free range below the keys of %s', rel)
                WHEN by_column THEN narrowest WHEN kind = 'tag' THEN format('tag %L', relname)
                ELSE format('sequence %s', seq) END,
           by_column,
           next > ceiling OR is_cornered AND is_near,
           cycles,
           is_bare,
           obstacle,
           room,
           CASE WHEN NOT is_cornered AND (wall = next OR NOT cycles) THEN direction * wall END::bigint,
           (direction * top)::bigint,
           is_near
    FROM distid_state.key_readings(false) JOIN pg_sequence ON seqrelid = seq JOIN pg_class ON oid = seq,
    sign(seqincrement::numeric) direction,
    LATERAL (
        SELECT CASE direction WHEN 1 THEN seqmax ELSE -seqmin::numeric END AS own_end,
               CASE direction WHEN 1 THEN room ELSE room::numeric + 1 END AS column_end,
               CASE direction WHEN 1 THEN seqmin ELSE -seqmax::numeric END AS own_floor,
               direction * seqstart AS start, direction * next_id AS next, direction * seqincrement AS step,
               least(direction * taken[1], direction * taken[2]) AS wall,
               greatest(direction * taken[1], direction * taken[2]) AS top
        OFFSET 0
    ) mirrored,
    LATERAL (
        SELECT least(own_end, column_end) AS hard_end, column_end <= own_end AS by_column,
               seqcycle AND own_end <= column_end AS cycles, is_unique AND wall - next < 1000 * step AS is_near
    ) ends,
    -- There is no going on above the stored keys, or it was restarted below zero for want of room there.
    LATERAL (
        SELECT (is_unique AND NOT cycles AND (top + step > hard_end OR own_floor < 0 AND top > 0.75 * hard_end)) IS TRUE
    ) stuck (is_cornered),
    LATERAL (
        SELECT CASE WHEN is_cornered THEN greatest(least(wall - 1, hard_end), -9223372036854775807) ELSE hard_end END AS ceiling,
               -- A sequence counts from where it began, which MINVALUE does not tell.
               CASE WHEN next >= start THEN least(start, CASE WHEN by_column THEN 1 END)
                    WHEN next > 0 THEN greatest(CASE WHEN NOT by_column THEN own_floor END, 1)
                    ELSE least(next, greatest(own_floor, -abs(hard_end) - 1)) END AS floor
    ) span
$$;
COMMENT ON FUNCTION distid_state.key_gauges IS
    'Internal: how full each key is that a sequence or tag feeds, and whether its next number fails';

CREATE OR REPLACE FUNCTION @extschema@.key_headroom() RETURNS TABLE (
    tbl regclass, col name, type regtype, highest bigint, ceiling bigint, share_used float8, limited_by text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel, att, declared, highest, ceiling, share_used, limited_by FROM (
        -- A key may have a default and a trigger that draw from different generators.
        SELECT DISTINCT ON (rel, att) * FROM distid_state.key_gauges() ORDER BY rel, att, share_used DESC NULLS LAST
    ) keys
    ORDER BY share_used DESC NULLS LAST, abs(ceiling::numeric), rel::text, att
$$;
COMMENT ON FUNCTION @extschema@.key_headroom() IS
    'Every integer key that a sequence, identity or tag feeds, fullest first; scans no table';

-- What distid_check() finds in tables that are partitioned by a key.

CREATE OR REPLACE FUNCTION distid_state.partition_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE links AS MATERIALIZED (SELECT * FROM distid_state.column_links()),
    fed AS MATERIALIZED (SELECT * FROM distid_state.fed_columns() WHERE is_bare),
    holders (rel, att) AS (
        SELECT rel, att FROM fed WHERE kind = 'snowflake'
        UNION
        SELECT to_rel, to_att FROM holders JOIN links ON (from_rel, from_att) = (rel, att)
    ),
    roots AS MATERIALIZED (
        SELECT rel AS root, att, @extschema@.snowflake_at(now()) AS present_id
        FROM holders JOIN pg_class ON oid = rel WHERE relkind = 'p' AND NOT relispartition
    ),
    present AS MATERIALIZED (SELECT * FROM roots, distid_state.key_routes(root, att, present_id)),
    -- The next partition is due where the present one ends. Over a year ahead, it is not missed yet.
    due AS MATERIALIZED (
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
        FROM roots, distid_state.default_routes(root, att, present_id)
        UNION
        SELECT 'warning', rel, format('No partition is ready for the snowflakes from %s on.', @extschema@.snowflake_time(next_id))
        FROM due, LATERAL (
            SELECT rel FROM distid_state.key_routes(root, att, next_id) WHERE is_dead_end
            UNION ALL
            SELECT rel FROM distid_state.default_routes(root, att, next_id)) unready
    ),
    counted AS MATERIALIZED (
        SELECT rel, att, seq, seqincrement, seqmin, seqmax FROM fed JOIN pg_class ON oid = rel JOIN pg_sequence ON seqrelid = seq
        WHERE relkind = 'p'
    )
    SELECT severity, rel::text, problem,
           -- A call with another span or zone would upset that job's retention.
           CASE WHEN EXISTS (SELECT FROM pg_inherits WHERE inhparent = rel
                               AND starts_with(obj_description(inhrelid, 'pg_class'), 'Kept by snowflake_partitions'))
                THEN 'Run its snowflake_partitions job, with ahead of 1 or more, and see that it stays scheduled.'
                WHEN (partstrat, partnatts) = ('r', 1)
                THEN format('Make partitions ahead of time, and schedule that. Run: CALL %s.snowflake_partitions(%L, ''1 month'');',
                            '@extschema@', rel)
                ELSE 'Make partitions ahead of time.' END
    FROM findings JOIN pg_partitioned_table ON partrelid = rel
    UNION ALL
    SELECT CASE draws WHEN 0 THEN 'error' ELSE 'warning' END, rel::text,
           format('No partition takes %s in %I, which %s.', id, att, CASE draws WHEN 0 THEN 'comes next' ELSE 'comes soon' END),
           'Make partitions ahead of time.'
    FROM counted, distid_state.sequence_position(seq), LATERAL (
        SELECT draws, id FROM unnest('{0, 1000}'::numeric []) draws, LATERAL (SELECT next_id + draws * seqincrement) coming (id)
        WHERE CASE WHEN obstacle IS NULL AND id BETWEEN seqmin AND seqmax THEN
            NOT distid_state.has_partition(rel, att, id::bigint)
            -- A list may well name the key.
            AND (SELECT bool_and(partstrat = 'r') FROM distid_state.key_routes(rel, att, id::bigint) route
                 JOIN pg_partitioned_table ON partrelid = route.rel WHERE is_dead_end) END
        ORDER BY draws LIMIT 1) first_miss
$$;
COMMENT ON FUNCTION distid_state.partition_findings IS
    'Internal: the tables that lack a partition for the present keys, or for the next ones';

-- What distid_check() finds of IDs that would be read wrongly.

CREATE OR REPLACE FUNCTION distid_state.range_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    known bigint := distid_state.highest_old_key();
    most bigint := distid_state.old_keys_limit();
    run pg_catalog.text := 'Run: SELECT @extschema@.snowflake_set_old_keys(';
BEGIN
    RETURN QUERY
    SELECT 'warning', 'old keys',
           format('Keys from a sequence, such as %s in %s, are read as snowflakes of the epoch. So they pass every test for "older than".',
                  max(id), (array_agg(format('%s.%I', rel, att) ORDER BY id DESC, rel::text))[1]),
           format('Declare them old. %s%s);', run, max(id))
    FROM distid_state.key_readings(true), unnest(taken) id WHERE is_bare AND id > known AND id <= most HAVING count(*) > 0;

    IF distid_state.citus_has_workers() AND NOT distid_state.citus_is_worker() THEN
        RETURN QUERY
        SELECT 'error', format('%s:%s', nodename, nodeport), 'This Citus worker has other old keys, or lacks earlier layouts, and so misreads IDs.',
               format('Send it those of the Citus coordinator. %s%s);', run, known)
        FROM run_command_on_workers(format(
            'SELECT distid_state.highest_old_key() BETWEEN %s AND %s AND cardinality(distid_state.history()) >= %s',
            known, greatest(known, most), cardinality(distid_state.history())))
        WHERE success AND result = 'f';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.range_findings IS 'Internal: old keys that are not declared, here or on a Citus worker';

-- Where each key's generator stands, and which keys of the table lie ahead of it. These come from an
-- index, so no table is scanned.

CREATE OR REPLACE FUNCTION distid_state.key_indexes(tbl regclass, col name, OUT indexes oid [], OUT is_unique boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE tree (rel, has_children) AS (
        SELECT oid, relhassubclass FROM pg_class WHERE oid = tbl
        UNION ALL
        SELECT child.* FROM tree, LATERAL (
            SELECT oid, relhassubclass FROM pg_inherits JOIN pg_class ON oid = inhrelid
            WHERE has_children AND inhparent = rel
              -- A child that is no partition takes its rows under its own default.
              AND (relispartition OR (
                  SELECT count(DISTINCT pg_get_expr(adbin, 0)) = 1
                  FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                  WHERE attrelid IN (tbl, inhrelid) AND attname = col AND attgenerated = ''))
            OFFSET 0) child
    )
    SELECT array_agg(indexrelid), bool_or(indisunique) FROM tree, LATERAL (
        SELECT indexrelid, indisunique FROM pg_index
        WHERE indrelid = rel AND indisvalid AND indpred IS NULL
          AND indkey[0] = (SELECT attnum FROM pg_attribute WHERE (attrelid, attname) = (rel, col))
          AND (SELECT relkind FROM pg_class WHERE oid = indexrelid) = 'i'
          AND (SELECT opcfamily FROM pg_opclass WHERE oid = indclass[0]) = 1976 -- integer_ops of btree
        ORDER BY indisunique DESC LIMIT 1) best
$$;
COMMENT ON FUNCTION distid_state.key_indexes IS 'Internal: an index that starts with a column, for each table that stores its rows';

CREATE OR REPLACE FUNCTION distid_state.keys_ahead(indexes oid [], next_id numeric, bound bigint, step bigint)
RETURNS bigint [] LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Between the numbers of a series may lie those of other servers.
    most int := CASE WHEN step IN (1, -1) THEN 1 ELSE 1000 END;
    index pg_catalog.oid;
    keys bigint[];
    last_keys bigint[];
    ends bigint[] := '{}';
BEGIN
    IF sign(step) * next_id > sign(step) * bound::numeric THEN
        RETURN '{}';
    END IF;
    FOREACH index IN ARRAY indexes LOOP
        keys := distid_state.indexed_keys(index, next_id::bigint, bound, most);
        IF keys IS NULL THEN
            RETURN NULL;
        ELSIF keys <> '{}' THEN
            last_keys := distid_state.indexed_keys(index, bound, next_id::bigint, most);
            SELECT array_remove(ARRAY[min(key), max(key)], NULL) INTO ends
            FROM unnest(ends || keys || last_keys) key WHERE mod(key - next_id, step) = 0;
            -- The series may go on anywhere between the two samples.
            IF ends <> '{}' AND most > 1 AND cardinality(last_keys) = most THEN
                SELECT ARRAY[min(key), max(key)] INTO ends
                FROM unnest(ends || (last_keys[most] - mod(last_keys[most] - next_id, step))::bigint) key;
            END IF;
        END IF;
    END LOOP;
    RETURN ends;
END
$$;
COMMENT ON FUNCTION distid_state.keys_ahead IS
    'Internal: the lowest and highest stored key that a series has yet to give, or NULL if they cannot be read';

CREATE OR REPLACE FUNCTION distid_state.take_readings(questions jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- The keys are those of this statement's snapshot, which is older than each position. So a key
    -- that a session draws meanwhile is not taken for one that lies ahead.
    SELECT jsonb_object_agg(n, jsonb_build_object(
        'last_id', last_id, 'next_id', resumes_at, 'obstacle', obstacle,
        'taken', CASE WHEN indexes IS NULL THEN '{}'
                      WHEN seq IS NULL THEN (
                          SELECT CASE WHEN bool_and(keys IS NOT NULL) THEN coalesce(
                              (array_agg(key ORDER BY key DESC) FILTER (WHERE key IS NOT NULL))[:100], '{}')
                              || ARRAY(SELECT old FROM unnest(indexes) one, unnest(distid_state.indexed_keys(one, old_limit, 1, 1)) old) END
                          FROM unnest(indexes) index
                          CROSS JOIN distid_state.indexed_keys(index, 9223372036854775807, bound, 100) keys
                          LEFT JOIN unnest(keys) key ON true)
                      WHEN obstacle IS NULL THEN distid_state.keys_ahead(indexes, resumes_at, bound, step) END))
    FROM jsonb_to_recordset(questions) AS (n text, seq oid, indexes oid [], bound bigint, step bigint, wraps_to bigint, old_limit bigint)
    LEFT JOIN LATERAL (SELECT * FROM distid_state.sequence_position(seq) WHERE seq IS NOT NULL OFFSET 0) position ON true,
    LATERAL (SELECT CASE WHEN sign(step) * next_id > sign(step) * bound::numeric THEN coalesce(wraps_to, next_id)
                         ELSE next_id END) cycle (resumes_at)
$$;
COMMENT ON FUNCTION distid_state.take_readings IS 'Internal: the answers to the questions of own_readings, by their numbers';

CREATE OR REPLACE FUNCTION distid_state.owners_readings(tbl regclass, questions jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- In the query's text, they would be copied into the context of each error that frees a lock.
    SELECT set_config('distid_state.questions', questions::text, true);
    SELECT result::jsonb
    FROM distid_state.ask(tbl, 'SELECT distid_state.take_readings(current_setting(''distid_state.questions'')::jsonb)')
$$;
COMMENT ON FUNCTION distid_state.owners_readings IS 'Internal: take_readings as a table''s owner, or NULL if that fails';

CREATE OR REPLACE FUNCTION distid_state.own_readings(of_snowflakes boolean, tables regclass []) RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, is_bare boolean, room bigint, narrowest text,
    last_id bigint, next_id numeric, obstacle text,
    taken bigint [], -- for a series, as keys_ahead; for snowflakes, the highest keys above the mark, and of the first hour
    is_unique boolean)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS MATERIALIZED (
        SELECT row_number() OVER ()::text AS n, fed.*, indexes, is_unique, relowner, seqincrement,
               CASE WHEN seqincrement > 0 THEN seqmax WHEN seqincrement < 0 THEN seqmin
                    ELSE (SELECT least(coalesce(last_id, 0), 9223372036854775806) + 1
                          FROM distid_state.sequence_position('distid_state.mark')) END AS bound,
               CASE WHEN seqcycle THEN CASE WHEN seqincrement > 0 THEN seqmin ELSE seqmax END END AS wraps_to
        FROM distid_state.fed_keys() fed JOIN pg_class ON oid = rel LEFT JOIN pg_sequence ON seqrelid = seq
        LEFT JOIN LATERAL (
            SELECT * FROM distid_state.key_indexes(rel, att)
            -- A reference takes its values from another key, and a global tag shares its series with other servers.
            WHERE is_bare AND NOT EXISTS (
                      SELECT FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
                      WHERE conrelid = rel AND contype = 'f' AND attname = att AND cardinality(conkey) = 1)
              AND NOT EXISTS (SELECT FROM pg_class WHERE oid = seq AND relnamespace = 'distid_global_tags'::regnamespace)
            OFFSET 0) found ON true
        WHERE CASE WHEN of_snowflakes THEN kind = 'snowflake' ELSE seqrelid IS NOT NULL END
          AND (tables IS NULL OR rel IN (SELECT unnest(tables)))
    ),
    -- What may not be queried with these rights is read as its owner, who answers for all its tables at once.
    batches AS MATERIALIZED (
        SELECT min(rel)::regclass AS any_table, needs_owner,
               jsonb_agg(jsonb_build_object('n', n, 'seq', seq::oid, 'indexes', indexes, 'bound', bound,
                                            'step', seqincrement, 'wraps_to', wraps_to,
                                            'old_limit', (SELECT nullif(distid_state.old_keys_limit(), 0) WHERE of_snowflakes))) AS questions
        FROM keys, LATERAL (
            SELECT NOT distid_state.may_query(rel) AND pg_has_role(relowner, 'MEMBER')
                   AND NOT current_setting('transaction_read_only')::boolean) way (needs_owner)
        GROUP BY relowner, needs_owner
    ),
    answered AS MATERIALIZED (
        SELECT questions, coalesce(CASE WHEN needs_owner THEN distid_state.owners_readings(any_table, questions) END,
                                   distid_state.take_readings(questions)) AS answers
        FROM batches
    ),
    answers AS MATERIALIZED (
        SELECT question ->> 'n' AS n, answers -> (question ->> 'n') AS answer
        FROM answered, jsonb_array_elements(questions) question
    )
    -- A full join is never a nested loop, whatever the estimates.
    SELECT rel, att, declared, kind, seq, is_bare, room, narrowest, last_id, next_id, obstacle, taken, is_unique
    FROM keys FULL JOIN answers USING (n),
         jsonb_to_record(answer) AS (last_id bigint, next_id numeric, obstacle text, taken bigint [])
$$;
COMMENT ON FUNCTION distid_state.own_readings IS 'Internal: the readings of the keys of some tables or all, with the caller''s rights';

CREATE OR REPLACE FUNCTION distid_state.monitored_readings(of_snowflakes boolean) RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, is_bare boolean, room bigint, narrowest text,
    last_id bigint, next_id numeric, obstacle text, taken bigint [], is_unique boolean)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.require_admin();
    SELECT * FROM distid_state.own_readings(of_snowflakes, NULL)
$$;
COMMENT ON FUNCTION distid_state.monitored_readings IS 'Monitoring: the readings of all keys, since pg_monitor may read no table';

CREATE OR REPLACE FUNCTION distid_state.key_readings(of_snowflakes boolean) RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, is_bare boolean, room bigint, narrowest text,
    last_id bigint, next_id numeric, obstacle text, taken bigint [], is_unique boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
BEGIN
    IF NOT has_function_privilege('distid_state.monitored_readings(boolean)', 'EXECUTE') THEN
        RETURN QUERY SELECT * FROM distid_state.own_readings(of_snowflakes, NULL);
        RETURN;
    END IF;
    -- The caller may have rights that the portable edition's installer lacks.
    RETURN QUERY
        WITH raised AS MATERIALIZED (SELECT * FROM distid_state.monitored_readings(of_snowflakes)),
        unread AS MATERIALIZED (
            SELECT array_agg(rel) AS tables FROM raised WHERE obstacle IS NOT NULL OR taken IS NULL HAVING count(*) > 0
        )
        SELECT DISTINCT ON (rel, att, seq, is_bare) * FROM (
            TABLE raised
            UNION ALL
            SELECT own.* FROM unread, distid_state.own_readings(of_snowflakes, tables) own
        ) readings
        ORDER BY rel, att, seq, is_bare, next_id IS NULL, obstacle NULLS FIRST, taken IS NULL;
END
$$;
COMMENT ON FUNCTION distid_state.key_readings IS 'Internal: the readings of all keys, as far as the caller may see them';

-- What has come since a whole database moved to snowflakes.

CREATE OR REPLACE FUNCTION distid_state.straggler_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET quote_all_identifiers = off AS $$
DECLARE
    earlier pg_catalog.record := distid_state.remembered_migration();
    serials distid_state.key_column[];
    moved distid_state.key_column[];
    quiet constant pg_catalog.text := 'Or run snowflake_migration_plan_all with it in skip. This lists the steps.';
BEGIN
    IF earlier.moved IS NULL THEN
        RETURN;
    END IF;
    SELECT array_agg(own) FILTER (WHERE kind = 'sequence'), coalesce(array_agg(own) FILTER (WHERE kind = 'snowflake'), '{}')
    INTO serials, moved FROM distid_state.database_keys('{sequence, snowflake}', '{}');
    serials := ARRAY(SELECT own FROM unnest(serials) own WHERE NOT ARRAY[label, rel::text] && earlier.skipped AND NOT distid_state.is_mere_number(own));
    -- The migration is halfway, or was taken back.
    IF EXISTS (SELECT label FROM unnest(serials) INTERSECT SELECT unnest(earlier.moved)) THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT 'warning', label, 'It takes its keys from a sequence, though the database has moved to snowflakes.',
        format('Move it too. %s Run: SELECT * FROM %s.snowflake_migration_plan(%L, %L);', quiet, '@extschema@', rel, att)
    FROM unnest(serials);
    RETURN QUERY SELECT 'warning', label, 'It is named or filled like a reference, but is too narrow for a snowflake.',
        format('Widen it. %s Run: SELECT * FROM %s.key_widening_plan_all(skip => %L);', quiet, '@extschema@', earlier.skipped)
    FROM distid_state.database_survey(moved, '{}', '{}'), unnest((key).columns)
    WHERE label = ANY (by_name) AND NOT ARRAY[label, rel::text] && earlier.skipped;
END
$$;
COMMENT ON FUNCTION distid_state.straggler_findings IS 'Internal: serial keys and narrow references in a database that has moved to snowflakes';

-- Tags that an earlier version closed get their record. It is no part of the extension, or dumps would leave it out.
DO $$
DECLARE
    -- Each takes a lock, and the rest of the lock table is for other sessions. distid_check() names any that are left.
    room bigint := current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::int / 4;
    in_extension boolean := EXISTS (SELECT FROM pg_extension WHERE extname = 'distid');
    tag regclass;
BEGIN
    FOR tag IN SELECT * FROM distid_state.unrecorded_tags() LIMIT room LOOP
        PERFORM distid_state.record_closing(tag, true);
        IF in_extension THEN
            EXECUTE format('ALTER EXTENSION distid DROP FUNCTION %s()', tag);
        END IF;
    END LOOP;
END
$$;

-- A database with no prefix of public IDs has nothing for a publication FOR ALL TABLES, or its subscribers
-- would need distid. Publications skip unlogged tables, so the table of keys is one until its first row.
-- Creating it only then would break restores, which copy rows into it.
--
-- That row may come from a restore or a subscription, whose own statement cannot alter the table. So a
-- check, which no tool disables, leaves that to a deferred trigger. The key and the change commit together.

CREATE UNLOGGED TABLE IF NOT EXISTS distid_state.first_key ();
COMMENT ON TABLE distid_state.first_key IS 'Admin: a row here makes public_id_keys a logged table at the commit';

CREATE OR REPLACE FUNCTION distid_state.log_keys() RETURNS trigger
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    ALTER TABLE distid_state.public_id_keys SET LOGGED;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.log_keys IS 'Private: makes public_id_keys a logged table';

CREATE OR REPLACE FUNCTION distid_state.will_log_keys() RETURNS boolean
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass AND relpersistence = 'p') THEN
        RETURN true;
    END IF;
    -- At the commit, this lock would meet a second writer that waits for our row.
    LOCK distid_state.public_id_keys;
    -- A restore may have disabled it, or be about to. This also locks the table until the commit.
    BEGIN
        ALTER TABLE distid_state.first_key ENABLE ALWAYS TRIGGER log_keys;
    EXCEPTION WHEN object_in_use THEN NULL;  -- An earlier row of this transaction has done that, and its event is pending.
    END;
    SET CONSTRAINTS distid_state.log_keys DEFERRED;
    INSERT INTO distid_state.first_key DEFAULT VALUES;
    RETURN true;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'cannot store the first key of public IDs',
        DETAIL = 'Its table is still unlogged, and a subscription or another restricted operation cannot change that.',
        HINT = 'Run ALTER TABLE distid_state.public_id_keys SET LOGGED;';
END
$$;
COMMENT ON FUNCTION distid_state.will_log_keys IS 'Admin: sees to it that a new key outlives a crash';

DO $$
DECLARE
    keys oid := 'distid_state.public_id_keys'::regclass;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = ('distid_state.first_key'::regclass, 'log_keys')) THEN
        CREATE CONSTRAINT TRIGGER log_keys AFTER INSERT ON distid_state.first_key DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION distid_state.log_keys();
        ALTER TABLE distid_state.first_key ENABLE ALWAYS TRIGGER log_keys;
        -- Where an earlier version's table is replicated, its first row must flow as it would have.
        IF NOT EXISTS (SELECT FROM distid_state.public_id_keys) AND (
            keys <> ALL (current_setting('distid_script.granted_before')::oid[])
            OR NOT EXISTS (
                SELECT FROM pg_publication_tables WHERE (schemaname, tablename) = ('distid_state', 'public_id_keys')
                UNION ALL
                SELECT FROM pg_subscription_rel WHERE srrelid = keys)
        ) THEN
            ALTER TABLE distid_state.public_id_keys SET UNLOGGED;
        END IF;
        ALTER TABLE distid_state.public_id_keys ADD CONSTRAINT is_logged CHECK (distid_state.will_log_keys());
    END IF;
END
$$;

-- What belongs to the extension, and which of that a dump carries.

DO $$
DECLARE
    name text;
BEGIN
    FOR name IN
        SELECT 'distid_state.' || unnest('{mark, layout_epoch, layout_bits, old_keys, earlier_layouts}'::text[])
        UNION ALL
        SELECT distid_state.earlier_sequence(place, part) FROM generate_series(1, 4) place, generate_series(1, 4) part
    LOOP
        PERFORM pg_extension_config_dump(name, '');
    END LOOP;
END
$$;

-- The extension's owner can add an object of their own to it, and CREATE OR REPLACE leaves that
-- theirs. A function in C would then be theirs to alter. Those are found by their library too,
-- since a membership can be hidden from this transaction's snapshot, but a row that it wrote cannot.
DO $$
DECLARE
    planted record;
BEGIN
    SELECT pg_describe_object(o.classid, o.objid, 0) AS name, r.rolname INTO planted
    FROM (
        SELECT tableoid, oid, proowner, probin FROM pg_proc
        UNION ALL
        SELECT tableoid, oid, relowner, NULL FROM pg_class
        UNION ALL
        SELECT tableoid, oid, nspowner, NULL FROM pg_namespace
    ) o (classid, objid, owner, library)
    LEFT JOIN pg_roles r ON r.oid = o.owner
    WHERE r.rolsuper IS NOT TRUE
        AND (o.library = 'MODULE_PATHNAME' OR (o.classid, o.objid) IN (SELECT * FROM distid_state.members()));
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s is part of distid but does not belong to a superuser', planted.name),
            DETAIL = format('Its owner, "%s", could change what superusers run.', planted.rolname),
            HINT = 'Remove it with ALTER EXTENSION distid DROP and then drop it, or have a superuser take it over.';
    END IF;
END
$$;

-- The first word of an object's comment says who may call or read it:
--   Admin                the database's owner
--   Monitoring           that owner and pg_monitor
--   Private, Superuser   only the object's owner
--   any other            everyone
-- The database's owner also gets what restoring a dump takes. Nobody gets a grant option, since
-- pg_dump would then write SET SESSION AUTHORIZATION, which takes a superuser.
--
-- Each object goes from the rights that it was installed with to the wanted ones. For a new object
-- that undoes its creator's default privileges. For an older one it leaves alone what users have
-- granted and revoked since.
DO $$
DECLARE
    granted_before oid[] := current_setting('distid_script.granted_before');
    member record;
    wanted aclitem[];
    installed aclitem[];
    statement text;
BEGIN
    FOR member IN
        SELECT o.*, i.initprivs, (pg_identify_object(classid, objid, 0)).identity AS name,
            split_part(d.description, ':', 1) AS class,
            EXISTS (
                SELECT FROM pg_depend e WHERE (e.classid, e.objid, e.deptype) = (o.classid, o.objid, 'e')
            ) AS in_extension
        FROM distid_state.members() m
        JOIN (
            SELECT tableoid, oid, proowner, proacl, 'ROUTINE', 'f'::"char", 'X', NULL FROM pg_proc
            UNION ALL
            SELECT tableoid, oid, relowner, relacl, 'SEQUENCE', 's', 'r', 'w' FROM pg_class WHERE relkind = 'S'
            UNION ALL
            SELECT tableoid, oid, relowner, relacl, 'TABLE', 'r', 'r', CASE relkind WHEN 'r' THEN 'adD' END
            FROM pg_class WHERE relkind IN ('r', 'v')
            UNION ALL
            SELECT tableoid, oid, nspowner, nspacl, 'SCHEMA', 'n', 'U',
                CASE WHEN nspname IN ('distid_tags', 'distid_global_tags') THEN 'C' END
            FROM pg_namespace
        ) o (classid, objid, owner, acl, kind, acl_kind, to_use, to_restore) USING (classid, objid)
        LEFT JOIN pg_description d ON (d.classoid, d.objoid, d.objsubid) = (classid, objid, 0)
        LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid, i.objsubid) = (classid, objid, 0)
    LOOP
        -- The owner's own entry is the last of the default. An entry reads grantee=privileges/grantor.
        wanted := acldefault(member.acl_kind, member.owner);
        wanted := wanted[array_upper(wanted, 1)] || ARRAY(
            SELECT format('%s=%s/%s', grantee, privileges, member.owner::regrole)::aclitem
            FROM (VALUES
                ('', CASE WHEN member.class IN ('Admin', 'Monitoring', 'Private', 'Superuser') THEN ''
                    ELSE member.to_use END),
                ('pg_monitor', CASE member.class WHEN 'Monitoring' THEN member.to_use END),
                ('pg_database_owner', CASE
                    WHEN member.class IN ('Admin', 'Monitoring') THEN concat(member.to_use, member.to_restore)
                    WHEN member.class IN ('Private', 'Superuser') THEN ''
                    ELSE member.to_restore END)
            ) entries (grantee, privileges)
            WHERE privileges <> '');

        IF member.objid <> ALL (granted_before) THEN
            installed := coalesce(member.acl, acldefault(member.acl_kind, member.owner));
        ELSIF member.in_extension THEN
            installed := coalesce(member.initprivs, acldefault(member.acl_kind, member.owner));
        ELSE
            CONTINUE; -- PostgreSQL keeps no record of them outside an extension.
        END IF;

        -- Rights that came from default privileges are granted again, which puts them in pg_init_privs.
        FOR statement IN
            SELECT format(template, privilege_type, member.kind, member.name,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
            FROM (
                SELECT 1, 'REVOKE %s ON %s %s FROM %s', * FROM aclexplode(nullif(installed, '{}')) WITH ORDINALITY a
                WHERE a.is_grantable OR NOT wanted @> makeaclitem(a.grantee, a.grantor, a.privilege_type, false)
                UNION ALL
                SELECT 2, 'GRANT %s ON %s %s TO %s', * FROM aclexplode(wanted) WITH ORDINALITY a
                WHERE (member.acl IS NOT NULL AND member.objid <> ALL (granted_before))
                    OR NOT installed @> makeaclitem(a.grantee, a.grantor, a.privilege_type, false)
            ) changes (phase, template)
            ORDER BY phase, ordinality
        LOOP
            EXECUTE statement;
        END LOOP;

        -- pg_dump writes only what differs from pg_init_privs. A GRANT in an extension's script copies
        -- the whole ACL there, users' grants included, and no command takes them out again.
        -- Under pg_tle the script has no right to.
        IF has_table_privilege('pg_init_privs', 'UPDATE') AND EXISTS (
            SELECT FROM pg_init_privs i
            WHERE (i.classoid, i.objoid, i.objsubid) = (member.classid, member.objid, 0)
                AND NOT (i.initprivs @> wanted AND wanted @> i.initprivs)
        ) THEN
            UPDATE pg_init_privs i SET initprivs = wanted
            WHERE (i.classoid, i.objoid, i.objsubid) = (member.classid, member.objid, 0);
            -- From PostgreSQL 17 on, the copy also keeps those roles from being dropped.
            DELETE FROM pg_shdepend s USING pg_database db
            WHERE db.datname = current_database() AND s.refobjid <> member.owner
                AND (s.dbid, s.classid, s.objid, s.objsubid, s.deptype) = (db.oid, member.classid, member.objid, 0, 'i');
        END IF;
    END LOOP;
    RESET distid_script.granted_before;
END
$$;

