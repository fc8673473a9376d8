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
    grantee text;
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

-- Snowflakes. A reader is IMMUTABLE given a layout, and STABLE under the database's.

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

CREATE OR REPLACE FUNCTION @extschema@.snowflake_reset_clock() RETURNS void
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'snowflake_reset_clock';
COMMENT ON FUNCTION @extschema@.snowflake_reset_clock() IS
'Superuser: lowers the marks after a clock that ran far ahead was corrected';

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
    own_timeout text := current_setting('lock_timeout');
    patience interval := least(
        nullif(own_timeout::interval, '0'),
        greatest(coalesce(current_setting('distid.max_wait', true), '5s')::interval, '1ms'));
    locked regclass;
BEGIN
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
    options text := distid_state.tag_options(start, step, stride, coalesce(max_id, 9223372036854775807));
    created regclass;
BEGIN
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
    locked regclass := distid_state.lock_tag_for(tag, 'ALTER');
    old record;
    options text;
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
BEGIN
    EXECUTE format('DROP SEQUENCE %s', distid_state.lock_tag_for(tag, 'DROP'));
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

-- The live columns of segment_status.

CREATE OR REPLACE FUNCTION distid_state.tag_status(tag oid)
RETURNS TABLE (
    next_id bigint, reserved_to bigint, current_step bigint, refills bigint, waits bigint
)
VOLATILE STRICT PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'tag_status';
COMMENT ON FUNCTION distid_state.tag_status(oid) IS 'Monitoring: the live columns of segment_status';

-- Who may draw from a tag: a role with SELECT in the ACL of its sequence, or everyone if that has no
-- ACL. USAGE or UPDATE would allow a direct nextval or setval, which races a refill.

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

-- pg_dump leaves out rights that equal the default, and a tag restored without any is open to all.
-- Without USAGE for its owner, a closed tag's rights always differ from the default.
CREATE OR REPLACE FUNCTION distid_state.hand_over_tag(sequence regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := distid_state.tag_owner();
    old record;
BEGIN
    SELECT relowner, relacl IS NULL AS has_no_acl INTO old FROM pg_class WHERE oid = sequence;
    IF old.relowner <> owner THEN
        EXECUTE format('ALTER SEQUENCE %s OWNER TO %s', sequence, owner);
    END IF;
    -- The second test sees a tag that was closed after this transaction's snapshot.
    IF old.has_no_acl AND has_sequence_privilege(owner, sequence, 'USAGE') THEN
        EXECUTE format('GRANT SELECT ON SEQUENCE %s TO PUBLIC', sequence);
    END IF;
    EXECUTE format('REVOKE USAGE ON SEQUENCE %s FROM %s', sequence, owner);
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
    sequence regclass;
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
    grantee text := distid_state.grantee(role);
    sequence regclass := distid_state.lock_tag_for(tag, 'GRANT');
BEGIN
    PERFORM distid_state.hand_over_tag(sequence);
    EXECUTE format('GRANT SELECT ON SEQUENCE %s TO %s', sequence, grantee);
END
$$;
COMMENT ON FUNCTION @extschema@.segment_grant(text, name) IS
'Admin: lets a role, or ''public'' for everyone, draw from a tag';

CREATE OR REPLACE FUNCTION @extschema@.segment_revoke(tag text, role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former text := distid_state.grantee(role);
    sequence regclass := distid_state.lock_tag_for(tag, 'GRANT');
    through text;
BEGIN
    PERFORM distid_state.hand_over_tag(sequence);
    -- The tag's owner keeps the right, or pg_dump would fail.
    IF former <> distid_state.tag_owner()::text THEN
        EXECUTE format('REVOKE SELECT ON SEQUENCE %s FROM %s CASCADE', sequence, former);
    END IF;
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
    unused timestamptz := distid_state.moment(greatest(unused_from, -62135596800000000));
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
    caller uuid := token;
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

CREATE OR REPLACE FUNCTION @extschema@.public_id_create(prefix text, key bytea DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.check_prefix(prefix, false);
    IF length(key) <> 16 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'invalid key for public IDs',
            DETAIL = format('It has %s bytes, not 16.', length(key)),
            HINT = 'Write 32 hexadecimal digits as decode(''...'', ''hex''), or omit the key for a random one.';
    END IF;
    -- gen_random_uuid() is the server's strong random source. It fixes 6 of its bits, so two are hashed.
    INSERT INTO distid_state.public_id_keys
    VALUES (prefix, coalesce(key,
        substr(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 1, 16)))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('public ID prefix "%s" already exists', prefix),
            DETAIL = 'Its key is unchanged.',
            HINT = 'Choose another prefix. A new key for this one would break all its published IDs.';
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.public_id_create(text, bytea) IS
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
    parts text[];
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

-- PostgreSQL reads "+02" and "UTC+2" as west of Greenwich, and "CET" as a fixed offset that the
-- session's timezone_abbreviations defines. Only a zone's name means the same to everyone.
CREATE OR REPLACE FUNCTION distid_state.counter_time_zone(time_zone text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := upper(btrim(left(time_zone, 200)) COLLATE "C");
    zone text;
BEGIN
    IF wanted IN ('UTC', 'GMT') THEN
        RETURN 'UTC';
    END IF;
    SELECT z.name INTO zone FROM pg_timezone_names z
    WHERE upper(z.name COLLATE "C") = wanted AND z.name <> 'localtime'
        AND wanted NOT IN (SELECT a.abbrev FROM pg_timezone_abbrevs a);
    IF NOT FOUND THEN
        PERFORM distid_state.refuse_counter_argument('time_zone', time_zone,
            'Give UTC or the name of a zone, such as Europe/Berlin. Offsets and abbreviations are ambiguous.');
    END IF;
    RETURN zone;
END
$$;
COMMENT ON FUNCTION distid_state.counter_time_zone(text) IS
'Internal: the full name of a new counter''s time zone';

CREATE OR REPLACE FUNCTION distid_state.check_counter_format(format text, reset text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    template text COLLATE "C" := format;
    remedy text := CASE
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
    table_name text := distid_state.counter_table_name(name);
    zone text := distid_state.counter_time_zone(time_zone);
    unit text := lower(btrim(left(reset, 200)) COLLATE "C");
BEGIN
    IF unit IS NULL OR unit NOT IN ('never', 'year', 'month', 'day') THEN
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
    start bigint DEFAULT 1
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE distid_state.counter_definition(name, format, reset, time_zone, start);
END
$$;
COMMENT ON FUNCTION @extschema@.counter_create(text, text, text, text, bigint) IS
'Creates a counter: a table that gives numbers without gaps for each scope and period';

-- Drawing from a counter: one upsert, whose row lock orders the callers of a scope. The editions
-- differ only in how they run it.
--
-- The triggers and policies of the caller's table must see the caller's search_path. So what runs
-- the upsert sets none, and qualifies every function, operator and type instead.

CREATE OR REPLACE FUNCTION distid_state.counter_settings(counter regclass) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    literal text;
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
        'Give a time from 0001-01-02 to 9999-12-30, UTC.');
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

-- The limits keep a scope within an index entry, and the year within four digits in every zone.
CREATE OR REPLACE FUNCTION distid_state.counter_upsert(counter regclass, as_text boolean) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings jsonb := distid_state.counter_settings(counter);
BEGIN
    IF to_regclass('pg_catalog.pg_dist_node') IS NOT NULL THEN
        PERFORM distid_state.citus_check_counter(counter);
    END IF;
    RETURN format(
        $sql$INSERT INTO %s AS counter (scope, period, last, settings)
        VALUES (
            CASE WHEN pg_catalog.octet_length($1) OPERATOR(pg_catalog.<=) 2000
                AND $2 OPERATOR(pg_catalog.>=) '0001-01-02 00:00+00'
                AND $2 OPERATOR(pg_catalog.<) '9999-12-31 00:00+00'
            THEN $1 ELSE distid_state.refuse_counter_draw($1, $2) END,
            %s, %s, NULL)
        ON CONFLICT (scope, period) DO UPDATE SET last = counter.last OPERATOR(pg_catalog.+) 1
        RETURNING %s$sql$,
        (pg_identify_object('pg_class'::regclass, counter, 0)).identity,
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

-- What snowflake_partitions accepts.

CREATE OR REPLACE FUNCTION distid_state.partitions_key(tbl regclass) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = tbl);
    key name := (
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
            DETAIL = format('The span is %L.', span),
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
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_check_arguments(regclass, interval, int, interval) IS
'Internal: raises an error unless snowflake_partitions can use these arguments';

CREATE OR REPLACE FUNCTION distid_state.partitions_time_zone(time_zone text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zone text := (SELECT min(name) FROM pg_timezone_names
                  WHERE lower(name COLLATE "C") = lower(btrim(time_zone) COLLATE "C"));
BEGIN
    IF zone IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('time zone %L is not known', left(time_zone, 100)),
            DETAIL = 'It must be a name in pg_timezone_names. An offset is refused, since ISO and POSIX '
                     'read its sign in opposite ways.',
            HINT = 'Give a name such as ''UTC'' or ''Europe/Berlin''.';
    END IF;
    RETURN zone;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_time_zone(text) IS
'Internal: the time zone of this name, or an error';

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
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT inhrelid::regclass,
           int8range(nullif(bounds[1], 'MINVALUE')::bigint, nullif(bounds[2], 'MAXVALUE')::bigint),
           CASE WHEN NOT inhdetachpending THEN
               substring(obj_description(inhrelid, 'pg_class')
                         FROM '^Kept by snowflake_partitions: IDs before ([0-9-]{10,11} [0-9:]{8}[+]00)$')
           END::timestamptz
    FROM pg_inherits JOIN pg_class ON oid = inhrelid,
         regexp_match(translate(pg_get_expr(relpartbound, inhrelid), '''', ''),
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

-- After a change of layout, a partition's recorded end and the time of its last ID differ. Both
-- must have passed.
CREATE OR REPLACE FUNCTION distid_state.partitions_expired(tbl regclass, cutoff timestamptz)
RETURNS TABLE (part regclass, may_hold_serial_keys boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Keys from a sequence read as the first moments after the epoch, whatever their age.
    SELECT part, ids && int8range(NULL, 2147483648)
    FROM distid_state.partitions_existing(tbl)
    WHERE ends <= cutoff AND upper(ids) <= @extschema@.snowflake_at(cutoff)
    ORDER BY ids
$$;
COMMENT ON FUNCTION distid_state.partitions_expired(regclass, timestamptz) IS
'Internal: the partitions that snowflake_partitions made for times before a cutoff';

-- Calendar partitions on a snowflake key. The procedure never commits, so it also runs inside a
-- migration tool's transaction, and in pg_cron's background workers.

CREATE OR REPLACE FUNCTION distid_state.partitions_try(
    tbl regclass, span interval, ahead int, retain interval, path text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    cutoff timestamptz := CASE WHEN retain IS NOT NULL THEN least(moment - retain, moment) END;
    leaving regclass[];
    missing int8multirange;
    step record;
    done text[];
    line text;
BEGIN
    IF NOT EXISTS (SELECT FROM distid_state.partitions_missing(tbl, span, ahead, moment))
        AND NOT EXISTS (SELECT FROM distid_state.partitions_expired(tbl, cutoff)) THEN
        RETURN;
    END IF;
    -- Shuts out other calls and other DDL, but no reader or writer.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    SELECT coalesce(array_agg(part) FILTER (WHERE NOT may_hold_serial_keys), '{}'),
           coalesce(array_agg(format('partition %s stays attached, because it may hold keys from a sequence', part))
                    FILTER (WHERE may_hold_serial_keys), '{}')
    INTO leaving, done FROM distid_state.partitions_expired(tbl, cutoff);
    SELECT range_agg(ids) INTO missing FROM distid_state.partitions_missing(tbl, span, ahead, moment);
    -- Queries lock the table before its partitions. The other order would deadlock with them.
    IF leaving <> '{}' THEN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
    END IF;

    BEGIN
        FOR step IN SELECT * FROM distid_state.partitions_missing(tbl, span, ahead, moment) LOOP
            done := done || ('created partition '
                             || distid_state.partitions_create(tbl, step.label, step.ids, step.ends, path));
        END LOOP;
    EXCEPTION WHEN check_violation THEN
        PERFORM distid_state.partitions_refuse_default_rows(tbl, missing);
    END;
    done := done || ARRAY(SELECT 'detached partition ' || part FROM unnest(leaving) part
                          WHERE distid_state.partitions_detach(tbl, part, path));
    -- Only now is it sure that the try will not be undone.
    FOREACH line IN ARRAY done LOOP
        RAISE NOTICE '%', line;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_try(regclass, interval, int, interval, text) IS
'Internal: one try of snowflake_partitions';

CREATE OR REPLACE FUNCTION distid_state.partitions_keep(
    tbl regclass, span interval, ahead int, retain interval, time_zone text, path text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' SET timezone = 'UTC' AS $$
DECLARE
    tries CONSTANT int := 30;
    -- Detaching waits for every reader. A long one, such as a dump, must not hold up new partitions.
    tries_to_detach CONSTANT int := 10;
BEGIN
    PERFORM distid_state.partitions_check_arguments(tbl, span, ahead, retain);
    PERFORM distid_state.partitions_key(tbl);
    PERFORM set_config('timezone', distid_state.partitions_time_zone(time_zone), true);

    FOR try IN 1..tries LOOP
        BEGIN
            -- ATTACH and DETACH evaluate the owner's checks and index expressions.
            PERFORM distid_state.migration_run_as(
                (SELECT relowner FROM pg_class WHERE oid = tbl),
                format('SELECT distid_state.partitions_try(%L, %L, %L, %L, %L)',
                       tbl::oid, span, ahead, CASE WHEN try <= tries_to_detach THEN retain END, path));
            IF try > tries_to_detach AND retain IS NOT NULL THEN
                RAISE WARNING lock_not_available USING
                    MESSAGE = format('no partition of %s was detached', tbl),
                    DETAIL = 'Other sessions kept the table in use. Any missing partitions were created.',
                    HINT = 'The next call detaches those that have expired.';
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
COMMENT ON FUNCTION distid_state.partitions_keep(regclass, interval, int, interval, text, text) IS
'Internal: checks the arguments of snowflake_partitions, and tries until it has its locks';

CREATE OR REPLACE PROCEDURE @extschema@.snowflake_partitions(
    tbl regclass, span interval, ahead int DEFAULT 3, retain interval DEFAULT NULL, time_zone text DEFAULT 'UTC'
)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.partitions_keep(tbl, span, ahead, retain, time_zone, pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON PROCEDURE @extschema@.snowflake_partitions(regclass, interval, int, interval, text) IS
'Makes the present and coming calendar partitions of a table with a snowflake key, and detaches old ones';

-- The changes that snowflake_partitions makes, as the table's owner and under its lock.
-- They run under `path`, the caller's search_path, on which checks and event triggers may rely.

CREATE OR REPLACE FUNCTION distid_state.partitions_name(tbl regclass, label text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stem text := (SELECT relname FROM pg_class WHERE oid = tbl);
    schema regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = tbl);
    suffix text := '_' || label;
    copies int := 1;
BEGIN
    LOOP
        IF octet_length(stem || suffix) > current_setting('max_identifier_length')::int THEN
            stem := left(stem, -1);
        ELSIF EXISTS (SELECT FROM pg_class WHERE relnamespace = schema AND relname = stem || suffix)
           OR EXISTS (SELECT FROM pg_type WHERE typnamespace = schema AND typname = stem || suffix) THEN
            copies := copies + 1;
            suffix := format('_%s_v%s', label, copies);
        ELSE
            RETURN format('%s.%I', schema, stem || suffix);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_name(regclass, text) IS
'Internal: a free, qualified name for a partition';

-- CREATE TABLE ... PARTITION OF would wait for every reader of the table. ATTACH waits for none.
CREATE OR REPLACE FUNCTION distid_state.partitions_create(
    tbl regclass, label text, ids int8range, ends timestamptz, path text
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text := distid_state.partitions_name(tbl, label);
    parent record;
BEGIN
    SELECT quote_ident(amname) AS method, quote_ident(spcname) AS tablespace
    INTO parent
    FROM pg_class class
    LEFT JOIN pg_am am ON am.oid = relam
    LEFT JOIN pg_tablespace space ON space.oid = reltablespace
    WHERE class.oid = tbl;
    -- One command at a time, since Citus sends a command's whole text to its workers.
    PERFORM distid_state.migration_execute(format(
        'CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
        'INCLUDING STORAGE INCLUDING COMPRESSION) %s %s',
        part, tbl, 'USING ' || parent.method, 'TABLESPACE ' || parent.tablespace), path);
    -- The comment is how a later call knows the partition as its own, also after a restore.
    PERFORM distid_state.migration_execute(format('COMMENT ON TABLE %s IS %L', part,
        'Kept by snowflake_partitions: IDs before ' || to_char(ends AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS+00')), path);
    PERFORM distid_state.migration_execute(format(
        'ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s)', tbl, part, lower(ids), upper(ids)), path);
    RETURN part;
END
$$;
COMMENT ON FUNCTION distid_state.partitions_create(regclass, text, int8range, timestamptz, text) IS
'Internal: adds one partition, and returns its name';

CREATE OR REPLACE FUNCTION distid_state.partitions_detach(tbl regclass, part regclass, path text) RETURNS boolean
-- DETACH looks for referring rows with the caller's rights, and would miss those that a policy hides.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    reason text;
BEGIN
    PERFORM distid_state.migration_execute(format('ALTER TABLE %s DETACH PARTITION %s', tbl, part), path);
    -- With another comment, it stays if somebody attaches it again.
    PERFORM distid_state.migration_execute(format(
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

CREATE OR REPLACE FUNCTION distid_state.partitions_refuse_default_rows(tbl regclass, missing int8multirange)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key name := distid_state.partitions_key(tbl);
    part regclass := (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl);
    columns text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                     WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND attgenerated = '');
    strays record;
BEGIN
    EXECUTE format('SELECT count(*), min(%1$I)::bigint, max(%1$I)::bigint FROM %2$s '
                   'WHERE %1$I >= lower($1) AND %1$I < upper($1) AND %1$I::bigint <@ $1', key, part)
    INTO strays USING missing;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('default partition %s holds rows that belong in new partitions', part),
        DETAIL = format('Their number is %s, and their IDs run from %s (%s) to %s (%s). Nothing was changed.',
                        strays.count, strays.min, @extschema@.snowflake_time(strays.min),
                        strays.max, @extschema@.snowflake_time(strays.max)),
        HINT = format(E'Move them in one transaction, which locks the table and fires its triggers:\n'
                      'ALTER TABLE %1$s DETACH PARTITION %2$s;\n'
                      '-- Repeat this CALL here.\n'
                      'WITH moved AS (DELETE FROM %2$s WHERE %3$I::bigint <@ %4$L::int8multirange RETURNING *) '
                      'INSERT INTO %1$s (%5$s) OVERRIDING SYSTEM VALUE SELECT %5$s FROM moved;\n'
                      'ALTER TABLE %1$s ATTACH PARTITION %2$s DEFAULT;', tbl, part, key, missing, columns);
END
$$;
COMMENT ON FUNCTION distid_state.partitions_refuse_default_rows(regclass, int8multirange) IS
'Internal: raises the error that explains the rows of a default partition';

-- Questions that run a table's own code. Trying an expression calls its functions, and merely planning
-- a query on a table folds the constants in its index expressions. So these run with the rights of the
-- table's owner, and are rolled back.

CREATE OR REPLACE FUNCTION distid_state.migration_answer(query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    result text;
BEGIN
    SET LOCAL transaction_read_only = on;
    EXECUTE query INTO result;
    RAISE SQLSTATE 'DI001' USING MESSAGE = coalesce('=' || result, '');
END
$$;
COMMENT ON FUNCTION distid_state.migration_answer IS
    'Internal: runs a query that may not write, and raises its one value as an error';

CREATE OR REPLACE FUNCTION distid_state.migration_ask(
    tbl regclass, query text, OUT result text, OUT failure text, OUT message text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = tbl);
BEGIN
    IF distid_state.migration_is_trusted(owner) THEN
        PERFORM distid_state.migration_answer(query);
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = format('only role %s can do that in a read-only transaction', owner);
    END IF;
    PERFORM distid_state.migration_run_as(owner, format('SELECT distid_state.migration_answer(%L)', query));
EXCEPTION WHEN SQLSTATE 'DI001' THEN
    result := substring(SQLERRM FROM '^=(.*)');
WHEN OTHERS OR assert_failure THEN
    failure := SQLSTATE;
    message := SQLERRM;
END
$$;
COMMENT ON FUNCTION distid_state.migration_ask IS
    'Internal: the value of a query that is run as a table''s owner, or its SQLSTATE and message';

CREATE OR REPLACE FUNCTION distid_state.migration_highest_key(
    tbl regclass, col name, OUT highest bigint, OUT code text, OUT problem text, OUT remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT result::bigint, failure,
           format('The highest key of %s cannot be read: %s.', tbl, message),
           CASE WHEN relrowsecurity AND relforcerowsecurity AND failure = '42501'
                THEN format('As its owner, run ALTER TABLE %s NO FORCE ROW LEVEL SECURITY first and '
                            'restore it afterwards, all in one transaction.', tbl)
                ELSE 'Log in as the table''s owner, with SELECT on the column, and try again.' END
    FROM pg_class, distid_state.migration_ask(tbl, format('SELECT max(%I) FROM %s', col, tbl))
    WHERE oid = tbl
$$;
COMMENT ON FUNCTION distid_state.migration_highest_key IS
    'Internal: the highest value of a key, or with a code why it is unknown';

-- What stops a migration. Each finding is an SQLSTATE, a sentence that names the object, and the
-- remedy.

CREATE OR REPLACE FUNCTION distid_state.migration_key_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    given AS (
        SELECT reached.*, attgenerated FROM reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
        WHERE rel = tbl AND is_key
    )
    SELECT '42804', format('Column %s is of type %s, not an integer.', label, declared),
           'Change it and its references to bigint first, or add a new bigint column.'
    FROM given
    WHERE NOT is_narrow AND distid_state.migration_base_type(declared) <> 'int8'::regtype
    UNION ALL
    SELECT '42809', format('Column %s is inherited from %s.', given.label, root.rel),
           format('Migrate %s, which covers its partitions and children.', root.rel)
    FROM given JOIN reached root ON root.is_root AND root.att = col
    WHERE NOT given.is_root AND tbl IN (SELECT distid_state.migration_family(root.rel))
    UNION ALL
    SELECT '42809', format('Column %s is generated from other columns.', label),
           format('Make it an ordinary column first: ALTER TABLE %s ALTER COLUMN %I DROP EXPRESSION.',
                  tbl, col)
    FROM given WHERE attgenerated <> ''
    UNION ALL
    SELECT '42809',
           format('Column %s takes its values from %s.%I, by foreign key %I.',
                  label, target_rel, target_att, key_name),
           format('Migrate %s.%I, which widens this column too.', target_rel, target_att)
    FROM given JOIN distid_state.migration_foreign_keys() USING (rel, att)
    JOIN pg_constraint ON (conrelid, conname) = (rel, key_name) AND conparentid = 0
    WHERE (target_rel, target_att) NOT IN (SELECT rel, att FROM reached)
$$;
COMMENT ON FUNCTION distid_state.migration_key_blockers IS
    'Internal: why the given column is the wrong one to migrate';

CREATE OR REPLACE FUNCTION distid_state.migration_widening_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE narrow AS (
        SELECT reached.*, attinhcount, attgenerated, relkind, reltype, reloftype
        FROM distid_state.migration_columns(tbl, col) reached
        JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
        JOIN pg_class class ON class.oid = rel
        WHERE is_narrow
    ),
    -- A table's row type, and the arrays, domains, ranges and composite types made of it.
    row_types (rel, holder) AS (
        SELECT rel, reltype FROM narrow
        UNION
        SELECT rel, coalesce(class.reltype, objid)
        FROM row_types
        JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
        LEFT JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid
        WHERE classid = 'pg_type'::regclass OR class.relkind IN ('c', 'v', 'f')
    )
    SELECT '42P16', format('Column %s must be widened, but it is in the partition key.', label),
           format('Copy %s into a new partitioned table in which %I is bigint, then migrate.', rel, att)
    FROM narrow
    JOIN pg_depend ON (classid, objid, objsubid) = ('pg_class'::regclass, rel, num)
    WHERE (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, rel, 0, 'i')
    UNION
    SELECT '42804', format('Column %s is of domain %s, which is too narrow.', label, declared),
           format('Change %s to bigint, or to a domain over bigint, first.', label)
    FROM narrow WHERE is_root AND declared NOT IN ('int2'::regtype, 'int4'::regtype)
    UNION
    SELECT '42804', format('Index %s uses operator class %I, which takes no bigint.', indexrelid::regclass, opcname),
           'Drop the index first, and create it again afterwards with the class for bigint.'
    FROM narrow JOIN pg_index ON indrelid = rel, unnest(indkey::int2[], indclass::oid[]) keys (key_num, key_class)
    JOIN pg_opclass class ON class.oid = key_class
    WHERE key_num = num AND NOT opcdefault AND opcintype IN ('int2'::regtype, 'int4'::regtype)
    UNION
    SELECT '42P16', format('Column %s is generated, and its expression may not hold a bigint.', label),
           format('Make %s again as a bigint column first.', label)
    FROM narrow WHERE is_root AND attgenerated <> ''
    UNION
    SELECT '42P16', format('Column %s is inherited from more than one parent.', label),
           format('Leave %s one parent with ALTER TABLE ... NO INHERIT first.', rel)
    FROM narrow WHERE attinhcount > 1
    UNION
    -- From PostgreSQL 18 on NOT NULL has a name, and ALTER TABLE fails to rebuild it under two.
    SELECT '42P16', format('Column %s has a NOT NULL constraint named unlike its parent''s.', label),
           format('Run first: ALTER TABLE %1$s NO INHERIT %2$s; ALTER TABLE %1$s RENAME CONSTRAINT '
                  '%3$I TO %4$I; ALTER TABLE %1$s INHERIT %2$s.',
                  rel, inhparent::regclass, own.conname, parents.conname)
    FROM narrow
    JOIN pg_constraint own ON (own.conrelid, own.contype, own.conkey[1]) = (rel, 'n', num)
    JOIN pg_inherits ON inhrelid = rel
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, att)
    JOIN pg_constraint parents
        ON (parents.conrelid, parents.contype, parents.conkey[1]) = (inhparent, 'n', attnum)
    WHERE own.conislocal AND own.coninhcount > 0 AND own.conname <> parents.conname
    UNION
    SELECT '42809', format('Table %s takes its columns from type %s.', rel, reloftype::regtype),
           format('Run ALTER TABLE %s NOT OF first.', rel)
    FROM narrow WHERE reloftype <> 0
    UNION
    SELECT '42809', format('Column %s is stored on another server.', label),
           format('Widen the remote column, then %I of the table that %s belongs to, by hand.',
                  att, rel)
    FROM narrow WHERE relkind = 'f'
    UNION
    SELECT '2BP01',
           format('Table %s must be rewritten, but %s stores its row type.',
                  rel, pg_describe_object(classid, objid, objsubid)),
           format('Drop %s, or change it to a type such as jsonb, first.',
                  pg_describe_object(classid, objid, objsubid))
    FROM row_types
    JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, holder)
    JOIN pg_class class ON classid = 'pg_class'::regclass AND class.oid = objid
    WHERE objsubid > 0 AND relkind IN ('r', 'p', 'm', 'i', 'I')
$$;
COMMENT ON FUNCTION distid_state.migration_widening_blockers IS
    'Internal: why a column that holds the key cannot become bigint';

CREATE OR REPLACE FUNCTION distid_state.migration_sequence_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH sequences AS (SELECT seq FROM distid_state.migration_sequences(tbl, col)),
    keys AS (SELECT rel, num FROM distid_state.migration_columns(tbl, col) WHERE is_key),
    users (seq, who) AS (
        SELECT seq, distid_state.migration_describe(classid, objid, objsubid)
        FROM sequences JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seq)
        WHERE deptype = 'n' AND NOT (classid = 'pg_attrdef'::regclass AND objid IN (
            SELECT oid FROM pg_attrdef JOIN keys ON (adrelid, adnum) = (rel, num)))
        UNION
        SELECT seq, pg_describe_object(refclassid, refobjid, refobjsubid)
        FROM sequences JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, seq)
        WHERE deptype IN ('i', 'e') AND (refobjid, refobjsubid) NOT IN (TABLE keys)
        UNION
        SELECT seq, format('trigger function %s', caller)
        FROM distid_state.migration_sequence_callers(tbl, col) WHERE fires_on_insert
    )
    SELECT '2BP01', format('Sequence %s must be retired, but %s uses it.', seq, who),
           format('Change or drop %s first, in the same transaction.', who)
    FROM users
$$;
COMMENT ON FUNCTION distid_state.migration_sequence_blockers IS
    'Internal: why a key''s old sequence cannot be dropped';

CREATE OR REPLACE FUNCTION distid_state.migration_schema_blockers(
    object oid, actor name, catalog regclass DEFAULT 'pg_catalog.pg_class') RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT '42501', format('Role %I needs %s, but may not use its schema.', actor, identity),
           format('Have the schema''s owner run GRANT USAGE ON SCHEMA %s TO %I first.', schema, actor)
    FROM pg_identify_object(catalog, object, 0)
    WHERE CASE WHEN schema !~ '^pg_temp' THEN NOT has_schema_privilege(actor, schema::regnamespace, 'USAGE') END
$$;
COMMENT ON FUNCTION distid_state.migration_schema_blockers IS 'Internal: why a role cannot name an object';

CREATE OR REPLACE FUNCTION distid_state.migration_rights_blockers(tbl regclass, col name, online boolean) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    altered (rel) AS (
        SELECT rel FROM reached WHERE is_key OR is_narrow
        UNION
        SELECT seq FROM distid_state.migration_sequences(tbl, col)
    )
    SELECT '42501',
           format('The migration changes %s, which belongs to role %s.', rel, relowner::regrole),
           format('Run it as a role that is also a member of %s.', relowner::regrole)
    FROM altered JOIN pg_class class ON class.oid = rel
    WHERE NOT pg_has_role(relowner, 'USAGE')
    UNION
    SELECT blocker.*
    FROM unnest(distid_state.migration_relations(tbl, col, online => false)) rel,
         distid_state.migration_schema_blockers(rel, current_user) blocker
    UNION
    SELECT blocker.* FROM reached JOIN pg_class class ON class.oid = rel,
         distid_state.migration_schema_blockers(rel, pg_get_userbyid(relowner)) blocker
    WHERE is_narrow AND is_root
    UNION
    -- A rewrite checks a foreign key again by a query that names both ends, if the owner may read them.
    -- It names each referencing partition, but no referenced one.
    SELECT blocker.* FROM reached JOIN pg_class class ON class.oid = rel JOIN pg_roles owner ON owner.oid = relowner
    JOIN pg_constraint fk ON rel = conrelid AND num = ANY (conkey) OR rel = confrelid AND num = ANY (confkey),
         LATERAL (VALUES (conrelid, conkey), (confrelid, confkey)) ends (id, nums)
    JOIN pg_class other ON other.oid = id, distid_state.migration_schema_blockers(id, rolname) blocker
    WHERE NOT online AND is_narrow AND contype = 'f' AND convalidated
      AND (id <> conrelid OR other.relkind <> 'p')
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = fk.conparentid AND confrelid <> fk.confrelid)
      AND (SELECT bool_and(has_column_privilege(rolname, id, n, 'SELECT')) FROM unnest(nums) n)
      AND (NOT other.relrowsecurity OR rolbypassrls OR pg_has_role(rolname, other.relowner, 'USAGE'))
    UNION
    -- One statement changes a whole hierarchy, so one owner's functions would run as the other.
    SELECT '42501', format('Table %s has another owner than its parent %s.', rel, inhparent::regclass),
           format('Run ALTER TABLE %s OWNER TO %s first.', rel, parent.relowner::regrole)
    FROM reached JOIN pg_inherits ON inhrelid = rel
    JOIN pg_class child ON child.oid = rel JOIN pg_class parent ON parent.oid = inhparent
    WHERE is_narrow AND child.relowner <> parent.relowner
    UNION
    SELECT '42501', format('Role %s may not reference %s, so it cannot make a foreign key of %s again.',
                           relowner::regrole, target_rel, rel),
           format('Run GRANT REFERENCES ON %s TO %s first.', target_rel, relowner::regrole)
    FROM reached JOIN distid_state.migration_foreign_keys() USING (rel, att)
    JOIN pg_constraint ON (conrelid, conname) = (rel, key_name) AND conparentid = 0
    JOIN pg_class class ON class.oid = rel
    WHERE is_narrow AND NOT has_column_privilege(relowner, target_rel, target_att, 'REFERENCES')
$$;
COMMENT ON FUNCTION distid_state.migration_rights_blockers IS
    'Internal: why the caller may not run a migration';

CREATE OR REPLACE FUNCTION distid_state.migration_blockers(tbl regclass, col name, read_rows boolean) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM distid_state.migration_key_blockers(tbl, col) ORDER BY 2;
    IF FOUND OR NOT EXISTS (SELECT FROM distid_state.migration_statements(tbl, col)) THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM distid_state.citus_blockers(tbl, col, 'migrate');
    RETURN QUERY SELECT '55000', format('Column %s.%I is being widened online.', rel, att),
        'Run the rest of key_widening_plan first, or call key_widening_cancel.'
    FROM distid_state.widening_columns(tbl, col) WHERE is_root AND shadow_num IS NOT NULL ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_rights_blockers(tbl, col, online => false) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_widening_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_dependant_blockers(tbl, col, online => false) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_sequence_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_insert_blockers(tbl, col, read_rows);
END
$$;
COMMENT ON FUNCTION distid_state.migration_blockers IS
    'Internal: everything that stops a migration';

-- Reading an object out of the catalogs as the statements that drop it and make it again.
-- An object is named as in pg_depend: a catalog, an OID, and a column's number or 0.
--
-- How PostgreSQL prints a definition depends on the session. Under DateStyle SQL, for one, a time in
-- India reads back as one in Israel. So each function that reads definitions for a plan or a step fixes
-- the settings for printing, and migration_create fixes those for reading. No row may be stored as it
-- is computed under the settings for printing: a user's expression may print a value too.

CREATE OR REPLACE FUNCTION distid_state.migration_name(catalog oid, object oid, part int) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT upper(regexp_replace(type, '^.* (?=column$|constraint$)| object$', '')) || ' ' || identity
    FROM pg_identify_object(catalog, object, part)
$$;
COMMENT ON FUNCTION distid_state.migration_name IS
    'Internal: an object''s kind and name, as DROP and COMMENT ON take them';

CREATE OR REPLACE FUNCTION distid_state.migration_storage(rel oid, OUT options text, OUT space text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT ' WITH (' || string_agg(format('%s%I=%L', prefix, option_name, option_value), ', ') || ')'
    INTO options
    FROM pg_class class, LATERAL (VALUES ('', class.oid), ('toast.', class.reltoastrelid)) parts (prefix, id),
         pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = id))
    WHERE class.oid = rel;
    SELECT format(' TABLESPACE %I', spcname) INTO space
    FROM pg_tablespace WHERE oid = (SELECT reltablespace FROM pg_class WHERE oid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.migration_storage IS
    'Internal: the WITH and TABLESPACE clauses of a relation';

CREATE OR REPLACE FUNCTION distid_state.migration_index_definition(index_oid oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(left(definition, length(definition) - length(predicate)), coalesce(space, (
        -- A concurrent build runs under the session's own default_tablespace.
        SELECT format(' TABLESPACE %I', spcname)
        FROM pg_database JOIN pg_tablespace home ON home.oid = dattablespace, pg_class class
        WHERE datname = current_database() AND (class.oid, relkind) = (indexrelid, 'i')
          AND current_setting('default_tablespace') <> '')), predicate)
    FROM pg_index, pg_get_indexdef(indexrelid) definition, distid_state.migration_storage(indexrelid),
         concat(' WHERE ' || pg_get_expr(indpred, indrelid)) predicate
    WHERE indexrelid = index_oid
$$;
COMMENT ON FUNCTION distid_state.migration_index_definition IS
    'Internal: CREATE INDEX for an index, with its tablespace';

CREATE OR REPLACE FUNCTION distid_state.migration_deferral(con pg_constraint) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(CASE WHEN con.condeferrable THEN ' DEFERRABLE' END,
                  CASE WHEN con.condeferred THEN ' INITIALLY DEFERRED' END)
$$;
COMMENT ON FUNCTION distid_state.migration_deferral IS
    'Internal: the clauses that say when a constraint is checked';

CREATE OR REPLACE FUNCTION distid_state.migration_definition(
    catalog oid, object oid, part int,
    OUT rel regclass,   -- the relation that it is, or belongs to
    OUT owner regrole,  -- null if it is a relation's part, and so its owner's
    OUT removal text,   -- null if it goes with another object
    OUT creation text,  -- null if it comes with another object
    OUT is_known boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := (pg_identify_object(catalog, object, part)).type;
    full_name text := distid_state.migration_name(catalog, object, part);
    is_copy boolean := false;
BEGIN
    removal := 'DROP ' || full_name;
    CASE kind
    WHEN 'view', 'materialized view' THEN
        SELECT class.oid, concat('CREATE ', full_name, ' USING ' || quote_ident(amname), options, space,
                                 ' AS', rtrim(pg_get_viewdef(object), ';'),
                                 CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)
        INTO rel, creation
        FROM pg_class class LEFT JOIN pg_am am ON am.oid = relam, distid_state.migration_storage(object)
        WHERE class.oid = object AND relpersistence <> 't';
    WHEN 'index' THEN
        SELECT indrelid, CASE WHEN NOT relispartition THEN removal END,
               distid_state.migration_index_definition(object),
               EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'i'))
        INTO rel, removal, creation, is_copy
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid WHERE indexrelid = object;
    WHEN 'table constraint' THEN
        -- A partition's key is made by itself and then attached, which keeps its name.
        SELECT conrelid,
               CASE WHEN conislocal AND conparentid = 0
                    THEN format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) END,
               format('ALTER TABLE %s%s ADD CONSTRAINT %I %s',
                      CASE WHEN contype IN ('p', 'u', 'x') THEN 'ONLY ' END, conrelid::regclass, conname,
                      CASE WHEN contype IN ('p', 'u')
                           THEN concat(left(definition, length(definition) - length(deferral)),
                                       options, ' USING INDEX' || space, deferral)
                           ELSE definition END),
               contype IN ('c', 'n') AND NOT conislocal
        INTO rel, removal, creation, is_copy
        FROM pg_constraint con, pg_get_constraintdef(object) definition,
             distid_state.migration_deferral(con) deferral, distid_state.migration_storage(conindid)
        WHERE con.oid = object;
    WHEN 'trigger' THEN
        SELECT tgrelid, pg_get_triggerdef(oid), tgparentid <> 0 INTO rel, creation, is_copy
        FROM pg_trigger WHERE oid = object;
    WHEN 'rule' THEN
        SELECT ev_class, rtrim(pg_get_ruledef(oid), ';') INTO rel, creation
        FROM pg_rewrite WHERE oid = object;
    WHEN 'policy' THEN
        SELECT polrelid, concat(
            'CREATE ', full_name, CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END, ' FOR ',
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                        WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            ' TO ', (SELECT string_agg(distid_state.migration_role(id), ', ') FROM unnest(polroles) id),
            ' USING (' || pg_get_expr(polqual, polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
        INTO rel, creation FROM pg_policy WHERE oid = object;
    WHEN 'statistics object' THEN
        SELECT stxrelid, pg_get_statisticsobjdef(oid) INTO rel, creation
        FROM pg_statistic_ext WHERE oid = object;
    WHEN 'function', 'procedure' THEN
        SELECT proowner, pg_get_functiondef(oid) INTO owner, creation FROM pg_proc WHERE oid = object;
    WHEN 'publication relation' THEN
        SELECT prrelid, pubowner,
               format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, prrelid::regclass),
               concat(format('ALTER PUBLICATION %I ADD TABLE ONLY %s', pubname, prrelid::regclass),
                      (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                       FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)),
                      ' WHERE (' || pg_get_expr(prqual, prrelid) || ')')
        INTO rel, owner, removal, creation
        FROM pg_publication_rel member JOIN pg_publication pub ON pub.oid = prpubid
        WHERE member.oid = object;
    WHEN 'default value' THEN
        SELECT adrelid, target || ' DROP DEFAULT', target || ' SET DEFAULT ' || pg_get_expr(adbin, adrelid)
        INTO rel, removal, creation
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
             format('ALTER TABLE ONLY %s ALTER COLUMN %I', adrelid::regclass, attname) target
        WHERE oid = object;
    WHEN 'table column' THEN
        -- Only a generated column can be made again, and only if no child has its own version.
        SELECT attrelid, format('ALTER TABLE %s DROP COLUMN %I', attrelid::regclass, attname),
               format('ALTER TABLE %s ADD COLUMN %I %s%s GENERATED ALWAYS AS (%s) %s',
                      attrelid::regclass, attname, format_type(atttypid, atttypmod),
                      ' COLLATE ' || nullif(nullif(attcollation, typcollation), 0)::regcollation,
                      expression, CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END),
               attinhcount > 0
        INTO rel, removal, creation, is_copy
        FROM pg_attribute own JOIN pg_type type ON type.oid = atttypid
        JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), pg_get_expr(adbin, adrelid) expression
        WHERE (attrelid, attnum) = (object, part) AND attgenerated <> ''
          AND (attinhcount = 0 OR NOT attislocal AND expression IN (
              SELECT pg_get_expr(def.adbin, inhparent) FROM pg_inherits
              JOIN pg_attribute parent ON (parent.attrelid, parent.attname) = (inhparent, own.attname)
              JOIN pg_attrdef def ON (def.adrelid, def.adnum) = (inhparent, parent.attnum)
              WHERE inhrelid = object));
    ELSE NULL;
    END CASE;

    is_known := creation IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, object, 'e') AND part = 0);
    IF is_copy OR NOT is_known THEN
        removal := NULL;
        creation := NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_definition IS
    'Internal: the statements that drop an object and make it again, if it is of a kind that can be';

CREATE OR REPLACE FUNCTION distid_state.migration_hides_operator(catalog oid, object oid, part int, creation text)
RETURNS boolean
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- JOIN USING, IS DISTINCT FROM and the like have no place for an operator's schema. Read back,
    -- they would compare citext as text. Every other use of such an operator prints as OPERATOR(...).
    SELECT count(*) > regexp_count(creation, 'OPERATOR[(]')
    FROM (
        SELECT ev_action::text FROM pg_rewrite
        WHERE (catalog, ev_class, rulename) = ('pg_class'::regclass, object, '_RETURN')
        UNION ALL
        SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT tgqual::text FROM pg_trigger WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT conbin::text FROM pg_constraint WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT prosqlbody::text FROM pg_proc WHERE (tableoid, oid) = (catalog, object)
        UNION ALL
        SELECT concat(indexprs, indpred) FROM pg_index WHERE (catalog, indexrelid) = ('pg_class'::regclass, object)
        UNION ALL
        SELECT adbin::text FROM pg_attrdef
        WHERE (tableoid, oid) = (catalog, object) OR (catalog, adrelid, adnum) = ('pg_class'::regclass, object, part)
    ) trees (tree), regexp_matches(tree, ':opnos? (?:[(]o )?([0-9 ]*[0-9])', 'g') uses (ids)
    JOIN pg_operator operator ON operator.oid = ANY (string_to_array(ids[1], ' ')::oid[])
    WHERE oprnamespace <> 'pg_catalog'::regnamespace
$$;
COMMENT ON FUNCTION distid_state.migration_hides_operator IS
    'Internal: whether an object uses an operator that its printed definition does not name';

-- What depends on the columns to widen, however indirectly. Both migrations drop these objects,
-- change the columns, and make the objects again, all in one transaction.

CREATE OR REPLACE FUNCTION distid_state.migration_level(rel regclass) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(max(distid_state.migration_level(inhparent)) + 1, 0)
            FROM pg_inherits WHERE inhrelid = rel);
END
$$;
COMMENT ON FUNCTION distid_state.migration_level IS
    'Internal: how many levels of parents a table has';

CREATE OR REPLACE FUNCTION distid_state.migration_dependency_walk(tbl regclass, col name, online boolean)
RETURNS TABLE (catalog oid, object oid, part int, depth int)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE narrow AS (
        SELECT rel, num FROM distid_state.migration_columns(tbl, col) WHERE is_narrow
    ),
    walk (catalog, object, part, depth) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, num::int, 0 FROM narrow
        UNION
        -- PL/pgSQL keeps plans for each trigger. If its function cannot be altered, which is what
        -- migration_recompilations does, a new trigger discards them.
        SELECT trigger.tableoid, trigger.oid, 0, 1
        FROM pg_trigger trigger JOIN pg_proc proc ON proc.oid = tgfoid
        WHERE tgrelid IN (SELECT rel FROM narrow) AND NOT pg_has_role(proowner, 'USAGE')
          AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
          AND has_function_privilege(tgfoid, 'EXECUTE')
        UNION
        SELECT next.*, depth + 1
        FROM walk, LATERAL (
            -- A view stands for its rule, and a generated column for its expression.
            SELECT CASE WHEN coalesce(ev_class, attrelid) IS NULL THEN classid ELSE 'pg_class'::regclass END,
                   coalesce(ev_class, attrelid, objid), coalesce(attnum, objsubid)
            FROM pg_depend
            LEFT JOIN pg_rewrite rule ON (rule.tableoid, rule.oid, rulename) = (classid, objid, '_RETURN')
            LEFT JOIN pg_attrdef def ON (def.tableoid, def.oid) = (classid, objid)
            LEFT JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
            WHERE (refclassid, refobjid) = (catalog, object) AND part IN (0, refobjsubid)
              AND NOT (classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i')  -- TOAST tables
              AND (depth > 0 OR CASE classid::regclass
                  -- ALTER TABLE rebuilds indexes and constraints, but forgets the names and
                  -- settings of partitions' indexes, and statistics targets. The column keeps its
                  -- default and sequence.
                  WHEN 'pg_class'::regclass THEN (
                      SELECT relkind = 'I' OR relkind = 'i' AND (online OR EXISTS (
                          SELECT FROM pg_attribute WHERE attrelid = objid AND attstattarget >= 0))
                      FROM pg_class WHERE oid = objid)
                  WHEN 'pg_constraint'::regclass THEN (
                      SELECT online AND contype <> 'n' OR contype IN ('p', 'u') AND relkind = 'p'
                      FROM pg_constraint con JOIN pg_class class ON class.oid = conrelid WHERE con.oid = objid)
                  WHEN 'pg_attrdef'::regclass THEN adnum <> part
                  ELSE true END)
            OFFSET 0
        ) next (catalog, object, part)
        -- Views can be made to read each other in a circle.
        WHERE (next.catalog, next.object, next.part) <> (walk.catalog, walk.object, walk.part) AND depth < 200
    )
    SELECT catalog, object, part, max(depth) FROM walk
    -- Row types and the triggers of foreign keys come and go with what they serve.
    WHERE depth > 0 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, objsubid, deptype) = (catalog, object, 0, 'i')
          AND NOT (classid = 'pg_class'::regclass AND refclassid = 'pg_constraint'::regclass))
    GROUP BY catalog, object, part
$$;
COMMENT ON FUNCTION distid_state.migration_dependency_walk IS
    'Internal: each dependant of the columns to widen, and its longest distance from them';

CREATE OR REPLACE FUNCTION distid_state.migration_dependants(tbl regclass, col name, online boolean)
RETURNS TABLE (
    catalog oid,
    object oid,
    part int,
    kind text,
    label text,
    rel regclass,
    owner regrole,
    creator regrole,  -- null for the caller
    is_known boolean,
    removal text,
    removal_place int,
    creation text,
    place int)  -- in the order of creation
LANGUAGE plpgsql ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT catalog, object, part, type, distid_state.migration_describe(catalog, object, part),
           rel, coalesce(owner, relowner::regrole),
           -- Publishing a table takes the rights of two owners, and can call nobody's function.
           CASE WHEN type <> 'publication relation' THEN coalesce(owner, relowner::regrole) END,
           is_known, removal,
           row_number() OVER (ORDER BY is_foreign_key DESC, depth DESC, level, identity)::int,
           creation,
           -- A foreign key needs whole indexes, and that of a parent adopts those of its partitions.
           row_number() OVER (ORDER BY is_foreign_key, CASE WHEN is_foreign_key THEN -level ELSE depth END,
                                       -- Foreign keys act in the order in which they were made.
                                       level, part, CASE WHEN is_foreign_key THEN object END, identity)::int
    FROM distid_state.migration_dependency_walk(tbl, col, online)
    CROSS JOIN pg_identify_object(catalog, object, part)
    CROSS JOIN distid_state.migration_definition(catalog, object, part)
    CROSS JOIN distid_state.migration_level(rel) level
    LEFT JOIN pg_class class ON class.oid = rel,
    LATERAL (SELECT EXISTS (SELECT FROM pg_constraint WHERE (tableoid, oid, contype) = (catalog, object, 'f')))
        sort (is_foreign_key)
    WHERE obj_description(object, catalog::regclass::name) IS DISTINCT FROM distid_state.widening_mark();
    -- Printing a view locks its tables. Two migrations that kept those locks would wait for each other.
    RAISE SQLSTATE 'DI000';
EXCEPTION WHEN SQLSTATE 'DI000' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION distid_state.migration_dependants IS
    'Internal: the objects that a migration drops and makes again';

CREATE OR REPLACE FUNCTION distid_state.migration_dependant_blockers(tbl regclass, col name, online boolean)
RETURNS TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online))
    SELECT '2BP01', format('The migration cannot make %s again, which depends on a column to widen.', label),
           format('Drop %s first, and create it again afterwards.', label)
    FROM dependants WHERE NOT is_known
    UNION
    SELECT '2BP01', format('Made again, %s would compare values by another operator.', label),
           'For types such as citext, write = in place of JOIN USING, IS DISTINCT FROM, NULLIF, CASE x WHEN '
           'and comparisons of rows. Or drop it first, and create it again afterwards.'
    FROM dependants WHERE distid_state.migration_hides_operator(catalog, object, part, creation)
    UNION
    SELECT '42501', format('The migration makes %s again, which belongs to role %s.', label, needed),
           format('Run it as a role that is also a member of %s.', needed)
    FROM dependants LEFT JOIN pg_statistic_ext stats ON (stats.tableoid, stats.oid) = (catalog, object),
         unnest(ARRAY[owner, stxowner::regrole]) needed
    WHERE is_known AND NOT pg_has_role(needed, 'USAGE')
    UNION
    SELECT '42501', format('Role %s may not create objects in schema %s, so it cannot make %s again.',
                           owner, schema, label),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first, and revoke it afterwards.', schema, owner)
    FROM dependants LEFT JOIN pg_class class ON class.oid = rel, pg_identify_object(catalog, object, part)
    WHERE is_known AND NOT has_schema_privilege(owner, schema::regnamespace, 'CREATE')
      AND (kind IN ('view', 'materialized view', 'function', 'procedure', 'statistics object')
           OR kind = 'index' AND NOT (online AND relkind = 'r'))
    UNION
    SELECT blocker.* FROM dependants
    LEFT JOIN pg_rewrite rule ON (catalog, ev_class, rulename) = ('pg_class'::regclass, object, '_RETURN')
    JOIN pg_depend ON (classid, objid) = (coalesce(rule.tableoid, catalog), coalesce(rule.oid, object))
    LEFT JOIN pg_class named ON (named.tableoid, named.oid) = (refclassid, refobjid),
         distid_state.migration_schema_blockers(refobjid, pg_get_userbyid(creator), refclassid) blocker
    WHERE creation IS NOT NULL AND creator IS NOT NULL
      -- A definition also depends on what it does not name, such as the operators of an ORDER BY.
      AND (relkind NOT IN ('i', 'I') OR refclassid = ANY ('{pg_proc, pg_operator, pg_type, pg_collation}'::regclass [])
           AND creation ~ (E'\\W' || regexp_replace((pg_identify_object(refclassid, refobjid, 0)).schema || '.',
                                                  E'\\W', E'\\\\\\&', 'g')))
$$;
COMMENT ON FUNCTION distid_state.migration_dependant_blockers IS
    'Internal: the dependants that a migration could not make again';

CREATE OR REPLACE FUNCTION distid_state.migration_recompilations(rels regclass []) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- An open connection keeps the types that a PL/pgSQL function saw in NEW, records and %TYPE,
    -- and fails when they change. Any ALTER makes it compile the function again.
    WITH changed AS (
        SELECT array_agg(reltype) AS row_types,
               '(^|[^[:alnum:]_])(' || string_agg(regexp_replace(relname, E'\\W', E'\\\\\\&', 'g'), '|')
                   || ')($|[^[:alnum:]_])' AS names
        FROM pg_class WHERE oid = ANY (rels) AND relkind <> 'S'
    )
    SELECT format('ALTER ROUTINE %s %s', proc.oid::regprocedure, action)
    -- Only the first takes a lock. Without it, two migrations that share a function fail with XX000.
    FROM changed, pg_proc proc, unnest(ARRAY[
        'OWNER TO ' || proowner::regrole, CASE WHEN prosecdef THEN 'SECURITY DEFINER' ELSE 'SECURITY INVOKER' END
    ]) action
    WHERE prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
      AND pg_has_role(proowner, 'USAGE')
      AND pronamespace::regnamespace::text !~ '^(distid_state$|pg_temp_)'
      AND obj_description(proc.oid, 'pg_proc') IS DISTINCT FROM distid_state.widening_mark()
      AND (proc.oid IN (SELECT tgfoid FROM pg_trigger WHERE tgrelid = ANY (rels))
           OR (proargtypes::oid[] && row_types OR prosrc ~* names) AND NOT EXISTS (
               SELECT FROM pg_depend WHERE (classid, objid, deptype) = (proc.tableoid, proc.oid, 'e')))
    ORDER BY 1
$$;
COMMENT ON FUNCTION distid_state.migration_recompilations IS
    'Internal: statements that change nothing, but make open connections forget the old types';

-- Trying snowflakes in the expressions that an insert evaluates: checks, domains, generated columns,
-- indexes, statistics and partition keys. The rows are made up, and nothing is written.

CREATE OR REPLACE FUNCTION distid_state.migration_expressions(tbl regclass, col name) RETURNS TABLE (
    rel regclass,
    cols name[],      -- the columns of rel that hold the key
    who text,
    kind text,        -- 'rule' must hold, 'condition' should, 'unique' must differ, 'value' must not fail
    expression text
)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    tables AS (
        SELECT rel, array_agg(att) AS cols, array_agg(num) AS nums FROM reached GROUP BY rel
    ),
    generated AS (
        SELECT rel, attnum, attname, attinhcount, pg_get_expr(adbin, rel) AS formula,
               format_type(atttypid, atttypmod) AS declared, typcategory
        FROM tables JOIN pg_attrdef def ON adrelid = rel
        JOIN pg_attribute ON (attrelid, attnum) = (rel, adnum) AND attgenerated <> '' AND attnum <> ALL (nums)
        JOIN pg_type type ON type.oid = atttypid
        WHERE EXISTS (SELECT FROM unnest(nums) num WHERE adbin::text ~ format(':varattno %s ', num))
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
                                   AND (attnum = ANY (indkey)
                                        OR indexprs::text ~ format(':varattno %s ', attnum)))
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
               CASE WHEN indisunique AND NOT indkey::int2[] && nums AND EXISTS (
                        SELECT FROM unnest(nums) num WHERE indexprs::text ~ format(':varattno %s ', num))
                    THEN 'unique' ELSE 'value' END,
               format('ROW(%s)', concat_ws(', ', pg_get_expr(indexprs, rel), pg_get_expr(indpred, rel)))
        FROM tables JOIN pg_index ON indrelid = rel
        JOIN pg_class class ON class.oid = indexrelid AND NOT relispartition
        WHERE EXISTS (SELECT FROM unnest(nums) num
                      WHERE concat(indexprs, indpred) ~ format(':varattno %s ', num))
        UNION ALL
        SELECT rel, pg_describe_object(stat.tableoid, stat.oid, 0), 'value',
               format('ROW(%s)', pg_get_expr(stxexprs, rel))
        FROM tables JOIN pg_statistic_ext stat ON stxrelid = rel
        WHERE EXISTS (SELECT FROM unnest(nums) num WHERE stxexprs::text ~ format(':varattno %s ', num))
        UNION ALL
        SELECT rel, format('the partition key of %s', rel), 'value', format('ROW(%s)', pg_get_expr(partexprs, rel))
        FROM tables JOIN pg_partitioned_table ON partrelid = rel
        WHERE EXISTS (SELECT FROM unnest(nums) num WHERE partexprs::text ~ format(':varattno %s ', num))
    )
    SELECT rel, cols, who, kind, expression FROM expressions JOIN tables USING (rel)
$$;
COMMENT ON FUNCTION distid_state.migration_expressions IS
    'Internal: the expressions that read a key';

CREATE OR REPLACE FUNCTION distid_state.migration_trial_query(
    tbl regclass, expression text, cols name[], id bigint, widen boolean) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH columns AS (
        SELECT attname, format_type(atttypid, atttypmod) AS declared, type.oid::regtype AS base, typcategory,
               CASE WHEN attgenerated <> '' AND attname <> ALL (cols)
                         AND strpos(expression, quote_ident(attname)) > 0
                    THEN pg_get_expr(adbin, adrelid) END AS formula
        FROM pg_attribute
        JOIN pg_type type ON type.oid = distid_state.migration_base_type(atttypid)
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
COMMENT ON FUNCTION distid_state.migration_trial_query IS
    'Internal: a query for an expression on a row with an ID in the key''s columns, and plain values in the others';

CREATE OR REPLACE FUNCTION distid_state.migration_evaluate(
    tbl regclass, expression text, cols name[], id bigint, widen boolean,
    OUT result text, OUT fault text, OUT message text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Most messages may hold the value, and so differ for one and the same fault.
    SELECT result, CASE WHEN starts_with(failure, '42') THEN message ELSE failure END, message
    FROM distid_state.migration_ask(tbl, distid_state.migration_trial_query(tbl, expression, cols, id, widen))
$$;
COMMENT ON FUNCTION distid_state.migration_evaluate IS
    'Internal: an expression''s value for a made-up row, or how it fails';

CREATE OR REPLACE FUNCTION distid_state.migration_trials(tbl regclass, col name, next_id bigint) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Two neighbouring IDs catch a rule on id % n, and a value that drops the last digits. Two small
    -- keys show what is no fault of snowflakes.
    WITH outcomes AS (
        SELECT who, kind, big.result, small.result AS small_result,
               coalesce(big.message, next_big.message) AS message,
               coalesce(big.fault, next_big.fault) <> coalesce(small.fault, '') AS fails,
               'false' IN (big.result, next_big.result) AS is_false,
               big.result = next_big.result AND small.result <> next_small.result AS repeats
        FROM distid_state.migration_expressions(tbl, col),
             distid_state.migration_evaluate(rel, expression, cols, 2, widen => false) small,
             distid_state.migration_evaluate(rel, expression, cols, 3, widen => false) next_small,
             distid_state.migration_evaluate(rel, expression, cols, next_id, widen => true) big,
             distid_state.migration_evaluate(rel, expression, cols, next_id + 1, widen => true) next_big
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
COMMENT ON FUNCTION distid_state.migration_trials IS
    'Internal: the expressions that snowflakes fail, or with a NULL code those that they may fail';

-- Would inserts work after a migration? These checks try the IDs that would come next against the
-- server, the existing keys, the partitions and the constraints. They draw no ID.

CREATE OR REPLACE FUNCTION distid_state.migration_server_blockers() RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A plan may be read in a read-only transaction.
    SELECT code, problem || ' So every insert would fail.', remedy
    FROM distid_state.snowflake_problem() WHERE code <> '25006'
$$;
COMMENT ON FUNCTION distid_state.migration_server_blockers IS
    'Internal: why this server could make no snowflake';

CREATE OR REPLACE FUNCTION distid_state.migration_row_blockers(tbl regclass, col name, next_id bigint) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key record;
BEGIN
    -- No int can reach the IDs. And a key that already takes snowflakes may run ahead of the clock.
    IF (SELECT is_done OR is_narrow AND next_id > 2147483647
        FROM distid_state.migration_columns(tbl, col) WHERE rel = tbl AND is_key) THEN
        RETURN;
    END IF;
    key := distid_state.migration_highest_key(tbl, col);
    -- A read-only plan goes without. The migration itself cannot be read-only.
    RETURN QUERY SELECT key.code, key.problem, key.remedy WHERE key.code <> '25006';
    RETURN QUERY SELECT '55000',
        format('Column %s.%I holds %s, but the next snowflakes start at %s, so they could '
               'repeat a key.', tbl, col, key.highest, next_id),
        'Set distid.layout to the layout that made those keys, or to one with an earlier epoch, '
        'or use a segment tag that starts above them.'
    WHERE key.highest >= next_id;
END
$$;
COMMENT ON FUNCTION distid_state.migration_row_blockers IS
    'Internal: whether an existing key lies above the IDs that would come next';

CREATE OR REPLACE FUNCTION distid_state.migration_insert_blockers(tbl regclass, col name, read_rows boolean)
RETURNS TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    next_id bigint;
BEGIN
    RETURN QUERY
        SELECT * FROM distid_state.migration_sequence_users(tbl, col)
        UNION
        SELECT * FROM distid_state.migration_key_triggers(tbl, col) found WHERE found.code IS NOT NULL
        ORDER BY 2;

    RETURN QUERY SELECT * FROM distid_state.migration_server_blockers();
    IF FOUND THEN
        RETURN;
    END IF;

    next_id := @extschema@.snowflake_at(clock_timestamp());
    RETURN QUERY SELECT '23514',
        format('No partition of %s takes snowflake IDs such as %s in %I.', rel, next_id, att),
        format('Add a partition to %s that does. For ranges, snowflake_partitions makes them.', rel)
    FROM distid_state.migration_columns(tbl, col)
    WHERE is_root AND NOT is_narrow AND NOT distid_state.migration_has_partition(rel, att, next_id)
    ORDER BY 2;
    RETURN QUERY
        SELECT * FROM distid_state.migration_trials(tbl, col, next_id) found
        WHERE found.code IS NOT NULL ORDER BY 2;
    IF read_rows THEN
        RETURN QUERY SELECT * FROM distid_state.migration_row_blockers(tbl, col, next_id);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_insert_blockers IS
    'Internal: why inserts would fail, or repeat a key, after a migration';

-- Taking several strong locks beside a running application. Whoever waits for such a lock makes all
-- later statements wait too, and whoever waits while holding one can deadlock. So the locks are
-- taken in short tries, each of which gets them all or gives them all back.

CREATE OR REPLACE FUNCTION distid_state.migration_lock_holders(rels regclass [], lock_mode text)
RETURNS TABLE (holder text, pid int)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Autovacuum is left out: it gives way to whoever waits for it.
    SELECT DISTINCT virtualtransaction, pid FROM pg_locks
    WHERE relation = ANY (rels) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND mode NOT IN ('ShareUpdateExclusiveLock', 'SIReadLock')
      AND (lock_mode = 'ACCESS EXCLUSIVE' OR mode NOT IN ('AccessShareLock', 'RowShareLock'))
$$;
COMMENT ON FUNCTION distid_state.migration_lock_holders IS
    'Internal: the transactions that are in the way of a lock';

CREATE OR REPLACE FUNCTION distid_state.migration_await_holders(
    rels regclass [], lock_mode text, deadline timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holders text[];
    pids int[];
    pause float8 := 0.002;
    report_at timestamptz := clock_timestamp() + interval '5 s';
BEGIN
    -- Watches from outside the lock's queue, until those who hold a lock now have ended.
    LOOP
        SELECT array_agg(holder), array_agg(pid) INTO holders, pids
        FROM distid_state.migration_lock_holders(rels, lock_mode)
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
COMMENT ON FUNCTION distid_state.migration_await_holders IS
    'Internal: waits for the present holders of locks, and makes nobody else wait';

CREATE OR REPLACE FUNCTION distid_state.migration_lock_statements(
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
COMMENT ON FUNCTION distid_state.migration_lock_statements IS
    'Internal: the statements of one try to lock some relations';

CREATE OR REPLACE FUNCTION distid_state.migration_may_lock(rel regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_has_role(relowner, 'USAGE')
        OR relkind IN ('r', 'p') AND has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE')
    FROM pg_class WHERE oid = rel
$$;
COMMENT ON FUNCTION distid_state.migration_may_lock IS
    'Internal: whether the caller may lock a relation in advance';

CREATE OR REPLACE FUNCTION distid_state.migration_unlocked(rels regclass []) RETURNS regclass []
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT id FROM unnest(rels) id WHERE NOT distid_state.migration_may_lock(id))
$$;
COMMENT ON FUNCTION distid_state.migration_unlocked IS
    'Internal: the relations that migration_lock leaves to the statements that need them';

CREATE OR REPLACE FUNCTION distid_state.migration_blame_unlocked(unlocked regclass []) RETURNS void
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
COMMENT ON FUNCTION distid_state.migration_blame_unlocked IS
    'Internal: after a wait for a lock has failed, raises an error that names such relations, if there are any';

CREATE OR REPLACE FUNCTION distid_state.migration_lock(
    rels regclass [], max_lock interval DEFAULT '500ms', lock_mode text DEFAULT 'ACCESS EXCLUSIVE')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience text := current_setting('lock_timeout');
    deadline timestamptz := clock_timestamp() + nullif(patience::interval, '0');
    deadlock_check interval := current_setting('deadlock_timeout');
    awaited regclass[] := rels;
    tries bigint := 0;
    started timestamptz;
    allowed interval;
    rel regclass;
    statement text;
BEGIN
    -- Another role's table at the far end of a foreign key is left to the statement that needs it.
    rels := ARRAY(SELECT id FROM unnest(rels) id WHERE distid_state.migration_may_lock(id));
    LOOP
        PERFORM distid_state.migration_await_holders(awaited, lock_mode, deadline);
        tries := tries + 1;
        -- 10, 20, 10, 40, 10, 20, 10, 80 ms and so on: most tries are cheap, and some outlast slow
        -- transactions. All end before a statement that waits for us would look for a deadlock.
        allowed := least((tries & -tries) * interval '10ms', max_lock / 2, deadlock_check / 2);
        started := NULL;
        BEGIN
            -- This weak lock stops no read or write. Waiting for it is what ends an autovacuum.
            PERFORM distid_state.migration_wait_until(
                least(clock_timestamp() + 2 * deadlock_check, deadline));
            FOR rel IN SELECT oid FROM pg_class WHERE oid = ANY (rels) AND relkind = 'r' ORDER BY oid LOOP
                EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', rel);
            END LOOP;

            -- A transaction that reads a parent and then writes its child needs the plain order.
            FOR rel, statement IN
                SELECT * FROM distid_state.migration_lock_statements(rels, lock_mode, random() < 0.5)
            LOOP
                started := coalesce(started, clock_timestamp());
                PERFORM distid_state.migration_wait_until(started + allowed);
                EXECUTE statement;
            END LOOP;
            PERFORM set_config('lock_timeout', patience, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE lock_not_available USING
                    MESSAGE = format('could not lock %s within lock_timeout', rel),
                    DETAIL = format('Processes that hold a lock on it: %s.', ARRAY(
                        SELECT pid FROM distid_state.migration_lock_holders(ARRAY[rel], lock_mode))),
                    HINT = 'Run it again when they have ended, or raise lock_timeout.';
            END IF;
        END;
        -- The application may take this one before the others, so the next try does too.
        rels := rel || array_remove(rels, rel);
        PERFORM pg_sleep_for(2 * (clock_timestamp() - started));
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.migration_lock IS
    'Internal: locks all the relations in short tries, until lock_timeout if that is set';

CREATE OR REPLACE FUNCTION distid_state.migration_wait_until(moment timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('lock_timeout', least(greatest(
        extract(epoch FROM moment - clock_timestamp()) * 1000, 1), 2147483647)::int::text, true);
END
$$;
COMMENT ON FUNCTION distid_state.migration_wait_until IS
    'Internal: sets this transaction''s lock_timeout to the time that is left until a moment';

CREATE OR REPLACE FUNCTION distid_state.migration_relations(tbl regclass, col name, online boolean)
RETURNS regclass []
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online)),
    touched (rel, place) AS (
        SELECT rel, 0 FROM reached WHERE is_key OR is_narrow
        UNION ALL
        SELECT rel, place FROM dependants
        UNION ALL
        SELECT seq, 0 FROM reached, distid_state.migration_sequences(rel, att)
        WHERE is_root AND (is_key OR is_narrow AND distid_state.migration_may_lock(seq))
        UNION ALL
        -- Both ends of a foreign key are locked when it is made again.
        SELECT unnest(ARRAY[conrelid, confrelid]), 0 FROM pg_constraint con
        WHERE contype = 'f' AND (
            (con.tableoid, con.oid) IN (SELECT catalog, object FROM dependants) OR EXISTS (
                SELECT FROM reached WHERE is_narrow AND (
                    rel = conrelid AND num = ANY (conkey) OR rel = confrelid AND num = ANY (confkey))))
    )
    -- In the order in which a statement takes them: outer views, inner views, tables, sequences.
    SELECT array_agg(rel ORDER BY relkind = 'S', CASE WHEN relkind = 'v' THEN -place ELSE 0 END,
                                  relispartition, rel <> tbl, rel::text)
    FROM (SELECT rel, min(place) AS place FROM touched GROUP BY rel) once
    JOIN pg_class class ON class.oid = rel
$$;
COMMENT ON FUNCTION distid_state.migration_relations IS
    'Internal: the relations that a migration locks';

-- Moving a key to snowflakes: the plan, and running it. All of it has the caller's rights.
-- reach.sql and dependants.sql find what a key touches; blockers.sql, inserts.sql and warnings.sql
-- judge it.

CREATE OR REPLACE FUNCTION distid_state.migration_check_arguments(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind "char" := (SELECT relkind FROM pg_class WHERE oid = tbl);
BEGIN
    IF tbl IS NULL OR col IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the table and the column to migrate must not be null',
            DETAIL = format('The table is %L and the column is %L.', tbl, col),
            HINT = 'Name both, as in (''orders'', ''id'').';
    ELSIF kind IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = 'the table to migrate does not exist',
            DETAIL = format('No relation has OID %s.', tbl),
            HINT = 'Give the table by name.';
    ELSIF kind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', tbl),
            DETAIL = format('It is a %s.', (pg_identify_object('pg_class'::regclass, tbl, 0)).type),
            HINT = 'Migrate the table that stores the rows.';
    ELSIF NOT EXISTS (
        SELECT FROM pg_attribute
        WHERE attrelid = tbl AND attname = col AND attnum > 0 AND NOT attisdropped
    ) THEN
        RAISE undefined_column USING
            MESSAGE = format('table %s has no column "%s"', tbl, col),
            DETAIL = format('Its columns are: %s.', (
                SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
                WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped)),
            HINT = 'Give the column''s name in its exact case, without double quotes.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_check_arguments IS
    'Internal: raises an error unless the arguments name a column of a table';

CREATE OR REPLACE FUNCTION distid_state.migration_statements(tbl regclass, col name) RETURNS
    TABLE (statement text, note text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    widened AS (
        SELECT rel, bool_or(is_key) AS has_key,
               string_agg(format('ALTER COLUMN %I TYPE bigint', att), ', ' ORDER BY num) AS changes,
               string_agg(quote_ident(att), ', ' ORDER BY num) AS names
        FROM reached WHERE is_narrow AND is_root GROUP BY rel
    ),
    sequences AS (SELECT * FROM distid_state.migration_sequences(tbl, col)),
    dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online => false)),
    locked (rels) AS MATERIALIZED (SELECT distid_state.migration_relations(tbl, col, online => false)),
    -- Forced row security would hide rows from the owner's check of a foreign key.
    forced AS (
        SELECT oid::regclass AS rel FROM locked, pg_class
        WHERE oid = ANY (rels) AND relforcerowsecurity AND pg_has_role(relowner, 'USAGE')
          AND EXISTS (TABLE widened)
    ),
    -- One statement serves the whole hierarchy, unless it would overwrite a shard's own default.
    defaults AS (
        SELECT rel, old_default, some_done FROM (
            SELECT *, bool_or(is_done) OVER () AS some_done FROM reached WHERE is_key
        ) family
        WHERE NOT is_done AND (some_done OR rel = tbl)
    ),
    changes (phase, place, statement, note) AS (
        SELECT 1, ARRAY[removal_place], removal,
               CASE kind WHEN 'table column'
                   THEN 'No further lock. The column is added again below, as the table''s last.'
                   ELSE 'No further lock; no rewrite. It is made again below.' END
        FROM dependants WHERE removal IS NOT NULL
        UNION ALL
        SELECT 2, NULL, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', identity_of, col),
               format('ACCESS EXCLUSIVE lock; no rewrite. Drops sequence %s, so that code which '
                      'still calls it fails.', seq)
        FROM sequences WHERE identity_of IS NOT NULL
        UNION ALL
        SELECT phase, NULL, format('ALTER TABLE %s %s ROW LEVEL SECURITY', rel, action),
               'No further lock; no rewrite. Foreign keys are checked against all rows.'
        FROM forced, (VALUES (2, 'NO FORCE'), (6, 'FORCE')) actions (phase, action)
        UNION ALL
        SELECT CASE WHEN has_key THEN 3 ELSE 4 END, NULL,
               distid_state.migration_rewriting(rel, format('ALTER TABLE %s %s', rel, changes), rels),
               format('ACCESS EXCLUSIVE lock, also on the other end of each foreign key, which is '
                      'checked again; rewrites the table and its indexes (%s).',
                      (SELECT pg_size_pretty(sum(pg_total_relation_size(member)))
                       FROM distid_state.migration_family(rel) member))
        FROM widened, locked
        UNION ALL
        SELECT 5, ARRAY[place, 0], distid_state.migration_creation(creator, label, creation),
               format('No further lock. Makes %s again.', label)
        FROM dependants WHERE creation IS NOT NULL
        UNION ALL
        SELECT 5, ARRAY[place, ordinality::int], statement, 'No further lock; no rewrite.'
        FROM dependants, distid_state.migration_properties(catalog, object, part)
            WITH ORDINALITY properties (statement)
        UNION ALL
        -- Before PostgreSQL 18, NOT NULL is no constraint, and so no dependant.
        SELECT 6, NULL, distid_state.migration_as_owner(
                   rel, format('ALTER TABLE %s ALTER COLUMN %I SET NOT NULL', rel, attname)),
               'No further lock; no rewrite, but reads the table.'
        FROM dependants JOIN pg_attribute ON (attrelid, attnum) = (object, part)
        WHERE kind = 'table column' AND attnotnull AND current_setting('server_version_num')::int < 180000
        UNION ALL
        SELECT 7, ARRAY[place], format('REFRESH MATERIALIZED VIEW %s', rel),
               'No further lock. Runs the view''s query, with its owner''s rights.'
        FROM dependants JOIN pg_class class ON class.oid = rel
        WHERE kind = 'materialized view' AND relispopulated
        UNION ALL
        SELECT 8, NULL, format('ALTER TABLE %s%s ALTER COLUMN %I SET DEFAULT %s',
                               CASE WHEN some_done THEN 'ONLY ' END, rel, col,
                               '@extschema@.snowflake_next()'),
               concat('ACCESS EXCLUSIVE lock; no rewrite. Existing rows keep their keys.',
                      ' The old default was ' || old_default || '.')
        FROM defaults
        UNION ALL
        SELECT 9, NULL, format('DROP SEQUENCE %s', seq),
               'ACCESS EXCLUSIVE lock on the sequence; no rewrite. Code that still calls it fails.'
        FROM sequences WHERE identity_of IS NULL
        UNION ALL
        SELECT 10, NULL, statement,
               'No further lock. Changes nothing, but makes open connections forget the old types.'
        FROM locked, distid_state.migration_recompilations(rels) statement WHERE EXISTS (TABLE widened)
        UNION ALL
        SELECT 11, NULL, CASE WHEN rel IN (SELECT stxrelid FROM pg_statistic_ext) THEN format('ANALYZE %s', rel)
                              ELSE format('ANALYZE %s (%s)', rel, names) END,
               'SHARE UPDATE EXCLUSIVE lock; no rewrite. Widening discards a column''s statistics.'
        FROM widened
    )
    SELECT statement, note FROM (
        SELECT 0, NULL::int[], format('SELECT distid_state.migration_lock(%L)', rels),
               'ACCESS EXCLUSIVE locks, all or none, in short tries; no rewrite. Reads and writes '
               'then wait until the transaction ends.'
        FROM locked WHERE EXISTS (SELECT FROM changes)
        UNION ALL
        TABLE changes
    ) steps (phase, place, statement, note)
    ORDER BY phase, place, statement
$$;
COMMENT ON FUNCTION distid_state.migration_statements IS
    'Internal: the statements that move a key to snowflakes, the locks first; none once it is moved';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migration_plan(tbl regclass, col name) RETURNS
    TABLE (step int, statement text, note text)
LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET quote_all_identifiers = off SET escape_string_warning = off AS $$
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    step := 0;
    FOR statement, note IN
        SELECT NULL, format('Blocked: %s %s', problem, remedy)
        FROM distid_state.migration_blockers(tbl, col, read_rows => true)
    LOOP
        step := step + 1;
        RETURN NEXT;
    END LOOP;
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    IF step = 0 THEN
        FOR statement, note IN SELECT * FROM distid_state.migration_statements(tbl, col) LOOP
            step := step + 1;
            RETURN NEXT;
        END LOOP;
    END IF;
    IF step = 0 THEN
        step := 1;
        note := format('Nothing to do: %s.%I already takes snowflakes.', tbl, col);
        RETURN NEXT;
    END IF;
    FOR statement, note IN
        SELECT NULL, format('Warning: %s %s', problem, remedy)
        FROM distid_state.migration_warnings(tbl, col)
    LOOP
        step := step + 1;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migration_plan(regclass, name) IS
    'The statements that snowflake_migrate would run, or what blocks them; changes nothing';

CREATE OR REPLACE FUNCTION distid_state.migration_check_isolation(caller text) RETURNS void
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
COMMENT ON FUNCTION distid_state.migration_check_isolation IS
    'Internal: raises an error unless each statement sees the latest catalogs';

CREATE OR REPLACE FUNCTION distid_state.migration_checked_statements(tbl regclass, col name, read_rows boolean)
RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    finding record;
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    SELECT (array_agg(code))[1] AS code, string_agg(problem, E'\n') AS problems,
           string_agg(remedy, E'\n') AS remedies
    INTO finding
    FROM distid_state.migration_blockers(tbl, col, read_rows);
    IF finding.code IS NOT NULL THEN
        RAISE USING ERRCODE = finding.code,
            MESSAGE = format('cannot migrate %s.%I to snowflake IDs', tbl, col),
            DETAIL = finding.problems, HINT = finding.remedies;
    END IF;
    RETURN ARRAY(SELECT statement FROM distid_state.migration_statements(tbl, col));
END
$$;
COMMENT ON FUNCTION distid_state.migration_checked_statements IS
    'Internal: a migration''s statements, or an error that names all that blocks it';

CREATE OR REPLACE FUNCTION distid_state.migration_prepare(tbl regclass, col name) RETURNS text []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET quote_all_identifiers = off SET escape_string_warning = off AS $$
DECLARE
    statements text[];
    locking text;
    finding record;
BEGIN
    -- Two migrations of one table would wait for each other if either kept a weak lock from this
    -- first look. So the block is rolled back, and rows are read only under the real locks.
    BEGIN
        statements := distid_state.migration_checked_statements(tbl, col, read_rows => false);
        FOR finding IN SELECT * FROM distid_state.migration_warnings(tbl, col) WHERE statements <> '{}' LOOP
            RAISE WARNING USING MESSAGE = finding.problem, HINT = finding.remedy;
        END LOOP;
        RAISE SQLSTATE 'DI000';
    EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
    END;
    -- Whatever happened while we waited must be judged too. If it takes other locks, start again.
    WHILE statements <> '{}' LOOP
        PERFORM distid_state.migration_check_isolation('snowflake_migrate');
        -- Only a draw proves that the new default works: worker ID, layout, clock and lease.
        PERFORM @extschema@.snowflake_next();
        locking := statements[1];
        BEGIN
            EXECUTE locking;
            statements := distid_state.migration_checked_statements(tbl, col, read_rows => true);
            EXIT WHEN statements[1] = locking;
            RAISE SQLSTATE 'DI000';
        EXCEPTION WHEN SQLSTATE 'DI000' THEN NULL;
        END;
    END LOOP;
    IF statements = '{}' THEN
        RAISE NOTICE '% already takes snowflakes', format('%s.%I', tbl, col);
    END IF;
    RETURN statements[2:];
END
$$;
COMMENT ON FUNCTION distid_state.migration_prepare IS
    'Internal: takes a migration''s locks and returns its other statements, or refuses';

-- The statements run under the caller's search_path, as they would by hand: event triggers, and the
-- functions of checks and indexes, may rely on it. So neither this nor its callers set one, and every
-- name in them is qualified.
CREATE OR REPLACE FUNCTION distid_state.migration_run(statements text []) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.migration_run IS
    'Internal: runs statements in order, with the caller''s rights and settings';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_migrate(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.migration_run(distid_state.migration_prepare(tbl, col));
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_migrate(regclass, name) IS
    'Makes snowflake_next() a column''s default, widens it and its references, and drops its sequence';

-- Places that no foreign key leads to, but that seem to hold a key in too small a type.

CREATE OR REPLACE FUNCTION distid_state.migration_words(identifier name) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT btrim(regexp_replace(
        lower(regexp_replace(identifier::text COLLATE "default", '([a-z0-9])([A-Z])', E'\\1_\\2', 'g')),
        '[[:punct:][:space:]]+', '_', 'g'), '_')
$$;
COMMENT ON FUNCTION distid_state.migration_words IS
    'Internal: a name in lower case with underscores between its words and no other punctuation';

CREATE OR REPLACE FUNCTION distid_state.migration_reference_pattern(tbl regclass, col name) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- For shop_orders.id: order_id, orders_id, OrderId, parent_order_id, order_ids.
    -- For a key with a telling name, such as order_no: that name too.
    WITH names AS (
        SELECT substring(distid_state.migration_words(relname) FROM '[^_]*$') AS noun,
               distid_state.migration_words(col) AS key
        FROM pg_class WHERE oid = tbl
    )
    SELECT format('(^|_)((%s|%s|%s)_?(id|%s)%s)s?$', noun, regexp_replace(noun, '(?<=.)s$', ''),
                  regexp_replace(regexp_replace(noun, 'ies$', 'y'), '(?<=.)es$', ''), key,
                  CASE WHEN strpos(key, '_') > 0 THEN '|' || key END)
    FROM names WHERE noun <> '' AND key <> ''
$$;
COMMENT ON FUNCTION distid_state.migration_reference_pattern IS
    'Internal: a regular expression for the names that references to a key tend to have';

CREATE OR REPLACE FUNCTION distid_state.migration_is_short(declared regtype, modifier int) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN typtype = 'd' THEN distid_state.migration_is_short(typbasetype, typtypmod)
                WHEN typcategory = 'A' THEN distid_state.migration_is_short(typelem, modifier)
                WHEN typname IN ('varchar', 'bpchar') THEN modifier - 4 BETWEEN 0 AND 18
                WHEN typname = 'numeric' THEN modifier >= 4 AND (modifier - 4) / 65536 - (modifier - 4) % 65536 < 19
                ELSE typname IN ('int2', 'int4', 'float4', 'float8') END
    FROM pg_type WHERE oid = declared
$$;
COMMENT ON FUNCTION distid_state.migration_is_short IS
    'Internal: whether a type takes small integers, but not every bigint exactly';

CREATE OR REPLACE FUNCTION distid_state.migration_short_columns(tbl regclass, col name) RETURNS
    TABLE (rel regclass, rel_name name, att name, label text, is_number boolean, has_generator boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (
        SELECT attrelid, relname, attname, atttypid, atttypmod, atthasdef OR attidentity <> '' AS has_generator
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
        WHERE relkind IN ('r', 'p', 'f', 'c') AND relpersistence <> 't' AND attnum > 0 AND attinhcount = 0
          AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace,
                                   'distid_state'::regnamespace)
    ),
    types AS MATERIALIZED (
        SELECT *, distid_state.migration_is_short(atttypid, atttypmod) AS is_short
        FROM (SELECT DISTINCT atttypid, atttypmod FROM columns) declared
    )
    SELECT attrelid::regclass, relname, attname,
           format('%s.%I (%s)', attrelid::regclass, attname, format_type(atttypid, atttypmod)),
           typcategory <> 'S', has_generator
    FROM columns JOIN types USING (atttypid, atttypmod) JOIN pg_type ON oid = atttypid
    WHERE is_short AND (attrelid, attname) NOT IN (
        SELECT rel, att FROM distid_state.migration_columns(tbl, col)
        UNION ALL
        SELECT rel, att FROM distid_state.migration_foreign_keys())
$$;
COMMENT ON FUNCTION distid_state.migration_short_columns IS
    'Internal: the columns that are too small for a bigint, are not widened, and reference no key';

CREATE OR REPLACE FUNCTION distid_state.migration_short_arguments() RETURNS
    TABLE (func regprocedure, name name, arg_name text, label text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT func, name, arg_name, concat_ws(' ', nullif(arg_name, ''), arg_type::regtype)
    FROM distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func,
         unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames) args (arg_type, arg_name)
    WHERE distid_state.migration_base_type(arg_type) = ANY ('{int2, int4, int2[], int4[]}'::regtype[])
$$;
COMMENT ON FUNCTION distid_state.migration_short_arguments IS
    'Internal: the smallint and integer arguments of the users'' functions';

CREATE OR REPLACE FUNCTION distid_state.migration_key_readers(tbl regclass, col name) RETURNS
    TABLE (who text, rel regclass, att name, source text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    functions AS MATERIALIZED (SELECT * FROM distid_state.user_functions()),
    entries (class, object, rel, att, source) AS (
        SELECT trigger.tableoid, trigger.oid, rel, att,
               concat_ws(' ', distid_state.function_source(tgfoid), replace(encode(tgargs, 'escape'), E'\\000', ' '))
        FROM reached JOIN pg_trigger trigger ON tgrelid = rel JOIN pg_proc proc ON proc.oid = tgfoid
        WHERE NOT tgisinternal AND tgparentid = 0 AND tgenabled <> 'D'
          AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'distid_state'::regnamespace)
          -- It reads the column, or passes on whole rows.
          AND (distid_state.mentions(prosrc, att) OR prosrc ~* E'(?<!return\\s+)\\m(new|old)\\M(?!\\s*\\.\\s*[\\w"])'
               OR coalesce(tgnewtable, tgoldtable) IS NOT NULL OR probin IS NOT NULL)
        UNION ALL
        SELECT rule.tableoid, rule.oid, rel, att, pg_get_ruledef(rule.oid)
        FROM reached JOIN pg_rewrite rule ON ev_class = rel
    ),
    readers (who, rel, att, source) AS (
        SELECT pg_describe_object(class, object, 0) COLLATE "C", rel, att, source COLLATE "C" FROM entries
        UNION
        SELECT who, rel, att, distid_state.function_source(func)
        FROM readers JOIN functions ON distid_state.mentions(readers.source, name)
        WHERE readers.source ~* (distid_state.name_pattern(name) || E'\\s*\\(')
    )
    TABLE readers
$$;
COMMENT ON FUNCTION distid_state.migration_key_readers IS
    'Internal: the code of the triggers and rules that see a key, and of the functions that they call';

CREATE OR REPLACE FUNCTION distid_state.migration_trigger_doubts(tbl regclass, col name) RETURNS
    TABLE (who text, rel regclass, att name, doubt text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH readers AS MATERIALIZED (
        SELECT *, E'\\m(?:new|old)\\s*\\.\\s*' || distid_state.name_pattern(att) AS value
        FROM distid_state.migration_key_readers(tbl, col)
    ),
    short AS MATERIALIZED (SELECT * FROM distid_state.migration_short_columns(tbl, col))
    SELECT who, readers.rel, readers.att, 'column ' || label
    FROM readers JOIN short ON short.rel = readers.rel OR distid_state.mentions(source, rel_name),
         distid_state.name_pattern(rel_name) target, distid_state.name_pattern(short.att) field
    WHERE short.att = readers.att AND NOT has_generator
       OR source ~* format(E'%s\\s*:?=[^;,=]*%s', field, value)
       OR source ~* format(E'%s\\s*(\\.\\s*%s\\s*%%type|%%rowtype)', target, field) AND short.att = readers.att
       -- An INSERT that names the column, or names none. A short string counts only beside the key.
       OR source ~* format(E'insert\\s+into\\s+([\\w"]+\\.)?%s\\s*(as\\s+\\w+\\s*)?'
                           '([(][^)]*%s|[( ]*(values|select|table|with|overriding))%s',
                           target, field, CASE WHEN NOT is_number THEN '[^;]*' || value END)
    UNION
    SELECT who, rel, att, doubt FROM readers, LATERAL (VALUES
        ('an int variable or cast', E'\\m(int[24]?|integer|smallint)\\M'),
        ('a statement that it builds as text', E'\\mexecute\\M'),
        ('a string of fixed length', E'\\m(lpad|rpad|to_char|left|right|substr|substring)\\s*\\([(\\s]*' || value),
        ('a product or a comparison with a constant',
         format(E'%1$s\\s*(\\*|<<|[<>]=?\\s*\\d\\d|(not\\s+)?between)|\\*\\s*%1$s', value)),
        ('a two-argument advisory lock',
         format(E'advisory\\w+\\s*\\(([^;()]*,\\s*%1$s|\\s*%1$s\\s*,)', value))
    ) patterns (doubt, pattern)
    WHERE source ~* pattern
    UNION
    -- Such a column takes the key alone, but perhaps not with a prefix.
    SELECT who, rel, att, format('column %s.%I (%s)', rel, attname, format_type(atttypid, atttypmod))
    FROM readers JOIN pg_attribute ON attrelid = rel, distid_state.assignments(source, attname) statement
    WHERE atttypid IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod - 4 BETWEEN 19 AND 40
      AND statement ~* value
    UNION
    SELECT who, rel, att, format('function %s', func)
    FROM readers JOIN distid_state.migration_short_arguments() ON distid_state.mentions(source, name)
$$;
COMMENT ON FUNCTION distid_state.migration_trigger_doubts IS
    'Internal: where triggers and rules may put a key that is too small for it';

CREATE OR REPLACE FUNCTION distid_state.migration_narrow_uses(tbl regclass, col name) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (
        SELECT reached.*, relname FROM distid_state.migration_columns(tbl, col) reached
        JOIN pg_class ON oid = rel
    ),
    short AS MATERIALIZED (SELECT * FROM distid_state.migration_short_columns(tbl, col)),
    arguments AS MATERIALIZED (SELECT * FROM distid_state.migration_short_arguments()),
    pattern AS MATERIALIZED (SELECT distid_state.migration_reference_pattern(tbl, col) AS reference),
    named_arguments AS (
        SELECT * FROM arguments, pattern WHERE distid_state.migration_words(arg_name::name) ~ reference
    )
    SELECT format('Column %s looks like a reference to %s but has no foreign key, so it is not widened.',
                  label, tbl),
           'If it is one, change it to bigint.'
    FROM short, pattern WHERE distid_state.migration_words(att) ~ reference
    UNION
    -- As in orders_history (LIKE orders), or archive.orders.
    SELECT format('Column %s looks like a copy of %s, but is not widened.', short.label, reached.label),
           'If it is one, change it to bigint.'
    FROM reached JOIN short USING (att), pattern
    WHERE strpos(rel_name, relname) > 0 AND NOT has_generator AND distid_state.migration_words(att) !~ reference
      AND NOT EXISTS (
          SELECT attname FROM pg_attribute WHERE attrelid = reached.rel AND attnum > 0 AND NOT attisdropped
          EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = short.rel)
    UNION
    SELECT format('Column %s.%I is read by %s, which may put it into %s.',
                  rel, att, who, string_agg(doubt, ', or ' ORDER BY doubt)),
           'Make sure that a bigint fits there.'
    FROM distid_state.migration_trigger_doubts(tbl, col) GROUP BY who, rel, att
    UNION
    SELECT format('Function %s has the argument %s, which looks like a key of %s.', func, label, tbl),
           'If it is one, create the function again with bigint.'
    FROM named_arguments
    UNION
    SELECT format('Function %s uses %s, and has an int argument, result, variable or cast.',
                  func, min(reached.label)),
           'If that holds the key, change it to bigint.'
    FROM distid_state.user_functions() JOIN pg_proc proc ON proc.oid = func
    CROSS JOIN distid_state.function_source(func) source
    JOIN reached ON is_root AND distid_state.mentions(source, relname)
    WHERE func NOT IN (SELECT func FROM named_arguments)
      AND (distid_state.mentions(source, att)
           OR source ~* (E'insert\\s+into\\s+([\\w"]+\\.)?' || distid_state.name_pattern(relname)))
      AND (func IN (SELECT func FROM arguments) OR source ~* E'\\m(int[24]?|integer|smallint)\\M'
           OR distid_state.migration_base_type(prorettype) = ANY ('{int2, int4, int2[], int4[]}'::regtype[]))
    GROUP BY func
    UNION
    SELECT format('Column %s is cast to int, or held to a limit or an int, in %s.',
                  label, distid_state.migration_describe(classid, objid, 0)),
           'Make sure that it suits a bigint.'
    FROM reached JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
    LEFT JOIN pg_policy policy ON (policy.tableoid, policy.oid) = (classid, objid),
    distid_state.name_pattern(att) field
    WHERE CASE classid
        WHEN 'pg_rewrite'::regclass
        THEN pg_get_ruledef(objid) ~ (field || E'((\\)+::\\w+)*\\)+::(integer|smallint)| <=? ''?[0-9])')
        WHEN 'pg_policy'::regclass
        THEN concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
             ~ format(E'::(integer|smallint)|%s <=? ''?[0-9]', field)
             OR EXISTS (SELECT FROM pg_depend called JOIN pg_proc proc ON proc.oid = called.refobjid
                        WHERE (called.classid, called.objid) = (policy.tableoid, policy.oid)
                          AND called.refclassid = proc.tableoid
                          AND (prorettype IN ('int2'::regtype, 'int4'::regtype)
                               OR proc.oid IN (SELECT func FROM arguments)))
    END
$$;
COMMENT ON FUNCTION distid_state.migration_narrow_uses IS
    'Internal: the columns, triggers, functions, views and policies that may be too narrow for a widened key';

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
    WHERE partrelid = tbl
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
    SELECT rel, via, NOT EXISTS (SELECT FROM routes below WHERE below.via = routes.rel) AND EXISTS (
               SELECT FROM pg_partitioned_table
               JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
               WHERE partrelid = rel AND attname = col AND partstrat <> 'h')
    FROM routes
$$;
COMMENT ON FUNCTION distid_state.key_routes IS
    'Internal: the tables that a row with an ID may pass through, and those that have no partition for it';

CREATE OR REPLACE FUNCTION distid_state.migration_has_partition(tbl regclass, col name, id bigint)
RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH routes AS (SELECT * FROM distid_state.key_routes(tbl, col, id))
    SELECT EXISTS (SELECT FROM routes
                   WHERE NOT is_dead_end AND rel NOT IN (SELECT via FROM routes WHERE via IS NOT NULL))
$$;
COMMENT ON FUNCTION distid_state.migration_has_partition IS
    'Internal: false if no partition of a table can take the ID';

-- What an object has besides its definition: grants, comments, labels and settings.

CREATE OR REPLACE FUNCTION distid_state.migration_role(id oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE id WHEN 0 THEN 'PUBLIC' ELSE id::regrole::text END
$$;
COMMENT ON FUNCTION distid_state.migration_role IS 'Internal: a role as GRANT takes it';

CREATE OR REPLACE FUNCTION distid_state.migration_grants(
    target text, owner oid, acl aclitem [], col name DEFAULT NULL) RETURNS SETOF text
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
    SELECT CASE WHEN grantor <> owner AND pg_has_role(grantor, 'USAGE')
                THEN format('SELECT distid_state.migration_run_as(%L, %L)', grantor::regrole, statement)
                ELSE statement END
    FROM (
        SELECT grantor, turn, min(ordinality) AS place,
               format('GRANT %s ON %s TO %s%s',
                      string_agg(concat(privilege_type, ' (' || quote_ident(col) || ')'), ', '),
                      target, distid_state.migration_role(grantee),
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
        FROM items, LATERAL (
            SELECT min(depth) FROM holders WHERE (holder, privilege) = (grantor, privilege_type)) chain (turn)
        GROUP BY grantor, turn, grantee, is_grantable
    ) grants
    ORDER BY grantor <> owner, turn NULLS FIRST, place;
END
$$;
COMMENT ON FUNCTION distid_state.migration_grants IS
    'Internal: the GRANT statements that give an object, or one of its columns, an ACL';

CREATE OR REPLACE FUNCTION distid_state.migration_privileges(
    target text, kind "char", owner oid, acl aclitem []) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A new object gets its owner's default privileges, which the old one may not have had.
    by_default oid[] := ARRAY(
        SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclrole = owner);
BEGIN
    IF acl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl WHERE defaclrole = owner) THEN
        RETURN QUERY SELECT format('REVOKE ALL ON %s FROM %s', target,
                                   string_agg(DISTINCT distid_state.migration_role(id), ', '))
                     FROM unnest(by_default || owner || 0::oid) id;
        RETURN QUERY SELECT distid_state.migration_grants(
            target, owner, coalesce(acl, acldefault(kind, owner)));
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.migration_privileges IS
    'Internal: the statements that give a new object exactly an ACL';

CREATE OR REPLACE FUNCTION distid_state.migration_column_properties(rel regclass, part int)
RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT statement
    FROM pg_attribute JOIN pg_class class ON class.oid = attrelid JOIN pg_type type ON type.oid = atttypid,
    LATERAL (
        SELECT distid_state.migration_grants('TABLE ' || rel, relowner, attacl, attname)
        UNION ALL
        SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', rel, attnum, attstattarget)
        WHERE relkind IN ('i', 'I') AND attstattarget >= 0
        UNION ALL
        SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET %s', rel, attname, setting)
        FROM unnest(ARRAY[
            'STATISTICS ' || nullif(attstattarget, -1),
            (SELECT '(' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(attoptions)),
            'STORAGE ' || CASE nullif(attstorage, typstorage)
                WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
            'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
        ]) setting
        WHERE relkind IN ('r', 'p', 'm') AND setting IS NOT NULL
    ) statements (statement)
    WHERE attrelid = rel AND part IN (0, attnum) AND attnum > 0;
END
$$;
COMMENT ON FUNCTION distid_state.migration_column_properties IS
    'Internal: the statements that restore the grants and settings of one column, or of all';

CREATE OR REPLACE FUNCTION distid_state.migration_properties(catalog oid, object oid, part int)
RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE catalog::regclass::text
    WHEN 'pg_class' THEN
        RETURN QUERY SELECT distid_state.migration_privileges(
            'TABLE ' || oid::regclass, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner, relacl)
        FROM pg_class WHERE oid = object AND relkind IN ('v', 'm', 'S');
        RETURN QUERY SELECT distid_state.migration_column_properties(object, part);
        RETURN QUERY SELECT distid_state.migration_as_owner(
            object, format('ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, object::regclass))
        FROM pg_inherits WHERE inhrelid = object AND part = 0;
        RETURN QUERY SELECT format('ALTER TABLE ONLY %s %s %I', indrelid::regclass, action, relname)
        FROM pg_index JOIN pg_class class ON class.oid = indexrelid,
        LATERAL (VALUES ('CLUSTER ON', indisclustered), ('REPLICA IDENTITY USING INDEX', indisreplident))
            actions (action, is_set)
        WHERE indexrelid = object AND is_set;
    WHEN 'pg_proc' THEN
        RETURN QUERY SELECT distid_state.migration_privileges(
            'ROUTINE ' || oid::regprocedure, 'f', proowner, proacl)
        FROM pg_proc WHERE oid = object;
    WHEN 'pg_trigger' THEN
        RETURN QUERY SELECT distid_state.migration_firing(tgrelid, 'TRIGGER', tgname, tgenabled)
        FROM pg_trigger WHERE oid = object AND (tgenabled <> 'O' OR tgparentid <> 0);
    WHEN 'pg_rewrite' THEN
        RETURN QUERY SELECT distid_state.migration_firing(ev_class, 'RULE', rulename, ev_enabled)
        FROM pg_rewrite WHERE oid = object AND ev_enabled <> 'O';
    WHEN 'pg_statistic_ext' THEN
        RETURN QUERY SELECT format('ALTER %s %s', distid_state.migration_name(catalog, object, 0), action)
        FROM pg_statistic_ext stats JOIN pg_class class ON class.oid = stxrelid,
        unnest(ARRAY['SET STATISTICS ' || nullif(stxstattarget, -1),
                     'OWNER TO ' || nullif(stxowner, relowner)::regrole]) action
        WHERE stats.oid = object AND action IS NOT NULL;
    ELSE NULL;
    END CASE;

    RETURN QUERY
    SELECT format('%s ON %s IS %L', command, distid_state.migration_name(catalog, object, objsubid), remark)
    FROM (
        SELECT classoid, objoid, objsubid, 'COMMENT', description FROM pg_description
        UNION ALL
        SELECT classoid, objoid, objsubid, format('SECURITY LABEL FOR %I', provider), label FROM pg_seclabel
    ) remarks (classoid, objoid, objsubid, command, remark)
    WHERE (classoid, objoid) = (catalog, object) AND part IN (0, objsubid);
END
$$;
COMMENT ON FUNCTION distid_state.migration_properties IS
    'Internal: the statements that give an object that was made again all that the old one had';

CREATE OR REPLACE FUNCTION distid_state.migration_firing(rel regclass, kind text, object name, state "char")
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('ALTER TABLE ONLY %s %s %s %I', rel, CASE state
        WHEN 'D' THEN 'DISABLE' WHEN 'O' THEN 'ENABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END,
        kind, object)
$$;
COMMENT ON FUNCTION distid_state.migration_firing IS
    'Internal: the statement that sets when a trigger or rule fires';

-- What a migration touches: the key's hierarchy, the columns that hold its values, its sequences.

CREATE OR REPLACE FUNCTION distid_state.migration_family(tbl regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE family (member) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = member
    )
    SELECT member::regclass FROM family
$$;
COMMENT ON FUNCTION distid_state.migration_family IS
    'Internal: a table with its partitions and inheritance children, however deep';

CREATE OR REPLACE FUNCTION distid_state.migration_base_type(declared regtype) RETURNS regtype
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE typtype WHEN 'd' THEN distid_state.migration_base_type(typbasetype) ELSE declared END
    FROM pg_type WHERE oid = declared
$$;
COMMENT ON FUNCTION distid_state.migration_base_type IS
    'Internal: the type under any number of domains';

CREATE OR REPLACE FUNCTION distid_state.migration_foreign_keys() RETURNS
    TABLE (key_name name, rel regclass, att name, target_rel regclass, target_att name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT conname, conrelid::regclass, source.attname, confrelid::regclass, target.attname
    FROM pg_constraint
    CROSS JOIN unnest(conkey, confkey) pair (source_num, target_num)
    JOIN pg_attribute source ON (source.attrelid, source.attnum) = (conrelid, source_num)
    JOIN pg_attribute target ON (target.attrelid, target.attnum) = (confrelid, target_num)
    WHERE contype = 'f'
$$;
COMMENT ON FUNCTION distid_state.migration_foreign_keys IS
    'Internal: every foreign key of the database, one row for each pair of columns';

CREATE OR REPLACE FUNCTION distid_state.migration_columns(tbl regclass, col name) RETURNS TABLE (
    rel regclass,
    att name,
    num smallint,
    label text,
    declared regtype,
    old_default text,
    is_key boolean,     -- the given column, in the table or one of its children
    is_root boolean,    -- not inherited, so ALTER TABLE applies here
    is_narrow boolean,  -- smallint or integer
    is_done boolean     -- its default calls snowflake_next
)
LANGUAGE sql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A hierarchy shares each column's type, so it is followed upwards as well as downwards.
    WITH RECURSIVE reached (rel, att) AS (
        SELECT tbl::oid, col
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
    SELECT rel::regclass, att, attnum, format('%s.%I', rel::regclass, att), atttypid::regtype,
           pg_get_expr(adbin, adrelid),
           att = col AND rel IN (SELECT distid_state.migration_family(tbl)),
           attinhcount = 0,
           distid_state.migration_base_type(atttypid) IN ('int2'::regtype, 'int4'::regtype),
           EXISTS (
               SELECT FROM pg_depend
               WHERE (classid, objid) = ('pg_attrdef'::regclass, def.oid)
                 AND refclassid = 'pg_proc'::regclass
                 AND refobjid IN ('@extschema@.snowflake_next()'::regprocedure,
                                  '@extschema@.snowflake_next(bigint)'::regprocedure))
    FROM reached
    JOIN pg_attribute ON attrelid = rel AND attname = att
    LEFT JOIN pg_attrdef def ON (adrelid, adnum) = (attrelid, attnum)
$$;
COMMENT ON FUNCTION distid_state.migration_columns IS
    'Internal: a key and every column that its values reach by foreign key or inheritance';

CREATE OR REPLACE FUNCTION distid_state.migration_sequences(tbl regclass, col name) RETURNS
    TABLE (seq regclass, identity_of regclass)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH keys AS (
        SELECT attrelid, attnum FROM distid_state.migration_family(tbl) member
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
COMMENT ON FUNCTION distid_state.migration_sequences IS
    'Internal: the sequences that a key owns or draws from';

CREATE OR REPLACE FUNCTION distid_state.migration_describe(catalog regclass, object oid, part int) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- People know a view by its own name, not by that of its rule.
    SELECT coalesce(
        (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
         WHERE catalog = 'pg_rewrite'::regclass AND oid = object AND rulename = '_RETURN'),
        (SELECT format('generated column %s.%I', adrelid::regclass, attname)
         FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
         WHERE catalog = 'pg_attrdef'::regclass AND oid = object AND attgenerated <> ''),
        pg_describe_object(catalog, object, part))
$$;
COMMENT ON FUNCTION distid_state.migration_describe IS
    'Internal: an object''s kind and name, for a message';

CREATE OR REPLACE FUNCTION distid_state.migration_sequence_callers(tbl regclass, col name) RETURNS
    TABLE (seq regclass, caller regprocedure, fires_on_insert boolean)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    -- PostgreSQL tracks no dependency for a body that is a string, so the text is searched.
    SELECT seq, proc.oid::regprocedure, EXISTS (
               SELECT FROM pg_trigger
               WHERE tgfoid = proc.oid AND tgenabled <> 'D' AND tgtype & 4 <> 0
                 AND tgrelid IN (SELECT distid_state.migration_family(tbl)))
    FROM distid_state.migration_sequences(tbl, col)
    JOIN pg_class class ON class.oid = seq
    JOIN pg_proc proc ON strpos(lower(prosrc), lower(relname)) > 0
    WHERE prosrc ~* (E'(nextval|currval|setval)\\s*\\(\\s*''+([^'']*\\.)?"?'
                     || regexp_replace(relname, E'\\W', E'\\\\\\&', 'g') || '"?''')
$$;
COMMENT ON FUNCTION distid_state.migration_sequence_callers IS
    'Internal: the functions whose text calls one of a key''s sequences';

-- The way back from snowflakes to an ordinary sequence. All of it has the caller's rights.

CREATE OR REPLACE FUNCTION distid_state.revert_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col)),
    given AS (SELECT * FROM reached WHERE rel = tbl AND is_key)
    SELECT '55000', format('Column %s does not take snowflakes: its default is %s.', label,
                           coalesce(old_default, 'not set')),
           'Name a column whose default calls snowflake_next().'
    FROM given WHERE NOT EXISTS (SELECT FROM reached WHERE is_key AND is_done)
    UNION ALL
    SELECT '42804', format('Column %s is of type %s, not an integer.', label, declared),
           'Give it a new default by hand.'
    FROM given WHERE NOT is_narrow AND distid_state.migration_base_type(declared) <> 'int8'::regtype
    UNION ALL
    SELECT '42809', format('Column %s is inherited from %s.', given.label, parent.rel),
           format('Revert %s, which covers its partitions and children.', parent.rel)
    FROM given JOIN pg_inherits ON inhrelid = given.rel JOIN reached parent ON parent.rel = inhparent
    WHERE parent.att = col AND parent.is_done
    UNION ALL
    SELECT '42501', format('Table %s belongs to role %s.', rel, relowner::regrole),
           format('Run it as a role that is also a member of %s.', relowner::regrole)
    FROM reached JOIN pg_class ON oid = rel WHERE is_key AND NOT pg_has_role(relowner, 'USAGE')
    UNION ALL
    SELECT blocker.* FROM reached, distid_state.migration_schema_blockers(rel, current_user) blocker WHERE is_key
    UNION ALL
    SELECT * FROM distid_state.citus_blockers(tbl, col, 'revert')
$$;
COMMENT ON FUNCTION distid_state.revert_blockers IS 'Internal: why a key cannot go back to a sequence';

CREATE OR REPLACE FUNCTION distid_state.revert_start(tbl regclass, col name) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key record := distid_state.migration_highest_key(tbl, col);
    highest bigint := greatest(key.highest, 0);
    present bigint;
BEGIN
    IF key.code IS NOT NULL THEN
        RAISE USING ERRCODE = key.code, MESSAGE = format('cannot revert %s.%I to a sequence', tbl, col),
            DETAIL = key.problem, HINT = key.remedy;
    ELSIF highest = 9223372036854775807 THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = format('no number is left above the keys of %s', tbl),
            DETAIL = format('Column %I holds %s, the largest bigint.', col, highest),
            HINT = 'Give that row another key first.';
    END IF;
    -- A table that holds snowflakes may have held later ones, which must not come again. One that
    -- holds none goes on with small keys: that is what a way back is for.
    BEGIN
        present := nullif(@extschema@.snowflake_at(clock_timestamp()), 9223372036854775807);
        IF @extschema@.snowflake_time(highest) > @extschema@.snowflake_time(0::bigint) + interval '1 day'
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

CREATE OR REPLACE FUNCTION distid_state.revert_sequence_name(tbl regclass, col name) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home regnamespace;
    stem text;
    tries int := 0;
    suffix text := '_seq';
BEGIN
    SELECT relnamespace, concat(relname, '_', col) INTO home, stem FROM pg_class WHERE oid = tbl;
    LOOP
        WHILE (stem || suffix)::name::text <> stem || suffix LOOP
            stem := left(stem, -1);
        END LOOP;
        EXIT WHEN to_regclass(format('%s.%I', home, stem || suffix)) IS NULL
              AND to_regtype(format('%s.%I', home, stem || suffix)) IS NULL;
        tries := tries + 1;
        suffix := '_seq' || tries;
    END LOOP;
    RETURN format('%s.%I', home, stem || suffix);
END
$$;
COMMENT ON FUNCTION distid_state.revert_sequence_name IS 'Internal: a free name for a key''s sequence, as serial picks one';

CREATE OR REPLACE FUNCTION distid_state.revert_inserters(tbl regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- nextval is checked against the role that inserts, also where it writes through a view or a rule.
    WITH RECURSIVE doors (rel) AS (
        SELECT distid_state.migration_family(tbl)::oid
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
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM lists, aclexplode(nullif(acl, '{}')) WHERE privilege_type = 'INSERT'
$$;
COMMENT ON FUNCTION distid_state.revert_inserters IS 'Internal: the roles that may insert into a table, as GRANT spells them';

CREATE OR REPLACE FUNCTION distid_state.revert_prepare(tbl regclass, col name) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_locked boolean;
    finding record;
    seq text;
BEGIN
    -- Judge before the lock, so as not to queue in vain, and again under it.
    FOREACH is_locked IN ARRAY ARRAY[false, true] LOOP
        PERFORM distid_state.migration_check_arguments(tbl, col);
        IF NOT EXISTS (SELECT FROM distid_state.migration_columns(tbl, col) WHERE is_key AND is_done)
           AND EXISTS (SELECT FROM distid_state.migration_sequences(tbl, col)) THEN
            RAISE NOTICE '% already has a sequence', format('%s.%I', tbl, col);
            RETURN '{}';
        END IF;
        SELECT (array_agg(code))[1] AS code, string_agg(problem, E'\n') AS problems,
               string_agg(remedy, E'\n') AS remedies
        INTO finding FROM distid_state.revert_blockers(tbl, col);
        IF finding.code IS NOT NULL THEN
            RAISE USING ERRCODE = finding.code,
                MESSAGE = format('cannot revert %s.%I to a sequence', tbl, col),
                DETAIL = finding.problems, HINT = finding.remedies;
        ELSIF NOT is_locked THEN
            PERFORM distid_state.migration_check_isolation('snowflake_revert');
            PERFORM distid_state.migration_lock(ARRAY(SELECT distid_state.migration_family(tbl)));
        END IF;
    END LOOP;

    FOR finding IN
        SELECT trigger FROM distid_state.insert_triggers()
        WHERE rel IN (SELECT distid_state.migration_family(tbl)) AND source ~* 'snowflake_next'
    LOOP
        RAISE WARNING USING
            MESSAGE = format('%s still calls snowflake_next', pg_describe_object('pg_trigger'::regclass, finding.trigger, 0)),
            HINT = format('If it sets %I, make it leave the column to its default.', col);
    END LOOP;

    seq := distid_state.revert_sequence_name(tbl, col);
    RETURN ARRAY[
        format('CREATE SEQUENCE %s START %s', seq, distid_state.revert_start(tbl, col)),
        format('ALTER SEQUENCE %s OWNER TO %s', seq, (SELECT relowner::regrole FROM pg_class WHERE oid = tbl)),
        format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, tbl, col)
    ] || ARRAY(
        SELECT format('GRANT USAGE ON SEQUENCE %s TO %s', seq, grantee) FROM distid_state.revert_inserters(tbl) grantee
    ) || ARRAY(
        SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT pg_catalog.nextval(%L)', rel, col, seq)
        FROM distid_state.migration_columns(tbl, col) WHERE is_key AND is_done
    );
END
$$;
COMMENT ON FUNCTION distid_state.revert_prepare IS
    'Internal: takes the locks for snowflake_revert and returns its statements, or refuses';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_revert(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.migration_run(distid_state.revert_prepare(tbl, col));
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_revert(regclass, name) IS
    'Gives a snowflake key an ordinary owned sequence that starts above its highest value';

-- ALTER COLUMN TYPE does more than rewrite a table. It prints the table's indexes and checks and reads
-- them back, under the session's settings. And it locks the far end of each foreign key, even if the
-- caller could not lock that in advance.

CREATE OR REPLACE FUNCTION distid_state.migration_printed(rel regclass)
RETURNS TABLE (built regclass, printed text)  -- `built` is null unless it is an index with rows
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    WITH family AS (SELECT distid_state.migration_family(rel))
    SELECT CASE WHEN relkind = 'i' AND indisvalid THEN indexrelid END, pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid IN (TABLE family) AND coalesce(indexprs, indpred) IS NOT NULL
    UNION ALL
    SELECT NULL, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid IN (TABLE family) AND contype = 'c'
$$;
COMMENT ON FUNCTION distid_state.migration_printed IS
    'Internal: the checks, and the expression and partial indexes, of a table and its children';

CREATE OR REPLACE FUNCTION distid_state.migration_rewrite_exactly(
    rel regclass, statement text, path text, printed text [], misreads boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET array_nulls = on SET xmloption = content AS $$
BEGIN
    IF NOT misreads AND printed @> ARRAY(SELECT own.printed FROM distid_state.migration_printed(rel) own) THEN
        RETURN false;
    END IF;
    PERFORM distid_state.migration_run_as((SELECT relowner FROM pg_class WHERE oid = rel), statement, path);
    RETURN true;
END
$$;
COMMENT ON FUNCTION distid_state.migration_rewrite_exactly IS
    'Internal: runs ALTER COLUMN TYPE under settings that keep constants exact, unless the caller''s own do that';

CREATE OR REPLACE FUNCTION distid_state.migration_rewrite(
    rel regclass, statement text, path text, unlocked regclass []) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience text := current_setting('lock_timeout');
    allowed interval := current_setting('deadlock_timeout')::interval / 4;
    printed text[] := ARRAY(SELECT own.printed FROM distid_state.migration_printed(rel) own);
    misreads boolean := printed::text ~ 'NULL[,}]' AND NOT current_setting('array_nulls')::boolean
                     OR printed::text ~ '::xml' AND current_setting('xmloption') <> 'content';
BEGIN
    -- Whoever holds such a table may be waiting for ours. Then we must give up, and not they: at once
    -- if they wait already, and otherwise before they would look for a deadlock.
    IF unlocked <> '{}' THEN
        PERFORM distid_state.migration_await_holders(unlocked, 'ACCESS EXCLUSIVE', clock_timestamp() + allowed);
        PERFORM distid_state.migration_wait_until(clock_timestamp() + allowed);
    END IF;
    IF distid_state.migration_rewrite_exactly(rel, statement, path, printed, misreads) THEN
        -- An index on weight::text, say, must hold what the application's own settings compute.
        PERFORM distid_state.migration_execute(format('REINDEX INDEX %s', built), path)
        FROM unnest(ARRAY(SELECT built FROM distid_state.migration_printed(rel))) built WHERE built IS NOT NULL;
    ELSE
        PERFORM distid_state.migration_run_as((SELECT relowner FROM pg_class WHERE oid = rel), statement, path);
    END IF;
    PERFORM set_config('lock_timeout', patience, true);
EXCEPTION WHEN deadlock_detected OR lock_not_available THEN
    PERFORM distid_state.migration_blame_unlocked(unlocked);
    RAISE;
END
$$;
COMMENT ON FUNCTION distid_state.migration_rewrite IS
    'Internal: runs ALTER COLUMN TYPE so that it changes no constant, and causes no deadlock';

CREATE OR REPLACE FUNCTION distid_state.migration_rewriting(rel regclass, statement text, needed regclass [])
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN unlocked <> '{}'
          OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = ANY (family) AND contype = 'c')
          OR EXISTS (SELECT FROM pg_index WHERE indrelid = ANY (family) AND coalesce(indexprs, indpred) IS NOT NULL)
        THEN format('SELECT distid_state.migration_rewrite(%L, %L, pg_catalog.current_setting(''search_path''), %L)',
                    rel, statement, unlocked)
        ELSE distid_state.migration_as_owner(rel, statement) END
    FROM (SELECT ARRAY(SELECT distid_state.migration_family(rel)), distid_state.migration_unlocked(needed))
        tables (family, unlocked)
$$;
COMMENT ON FUNCTION distid_state.migration_rewriting IS
    'Internal: an ALTER COLUMN TYPE statement, wrapped in migration_rewrite if its table needs that';

-- Running a statement with the rights of an object's owner, and not the caller's. Rewriting a table
-- calls the functions in its checks, planning a query those in its indexes, and even parsing a view
-- can call those of a domain.

CREATE OR REPLACE FUNCTION distid_state.migration_execute(statement text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION distid_state.migration_execute IS
    'Internal: runs a statement under a search_path, with the caller''s rights';

CREATE OR REPLACE FUNCTION distid_state.migration_execute_in_index(statement text, path text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.migration_execute(statement, path);
    RETURN true;
END
$$;
COMMENT ON FUNCTION distid_state.migration_execute_in_index IS
    'Internal: migration_execute, declared so that an index may call it';

CREATE OR REPLACE FUNCTION distid_state.migration_is_trusted(owner regrole) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Code can undo SET ROLE and SET SESSION AUTHORIZATION, so the role that logged in counts too.
    SELECT rolsuper OR rolname = current_user
                       AND oid IN (SELECT usesysid FROM pg_stat_get_activity(pg_backend_pid()))
    FROM pg_roles WHERE oid = owner
$$;
COMMENT ON FUNCTION distid_state.migration_is_trusted IS
    'Internal: whether a role already has all the rights of this session';

CREATE OR REPLACE FUNCTION distid_state.migration_run_as(
    owner regrole, statement text, path text DEFAULT 'pg_catalog, pg_temp') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF owner::text = quote_ident(current_user) AND distid_state.migration_is_trusted(owner) THEN
        PERFORM distid_state.migration_execute(statement, path);
        RETURN;
    END IF;
    -- Under SECURITY DEFINER, code could leave a deferred trigger or a setting behind for the
    -- caller. An index build is PostgreSQL's own sandbox: it runs as the table's owner, as a
    -- security-restricted operation. With one row, it runs the statement once.
    CREATE TEMP TABLE distid_run_as (statement text, path text) USING heap;
    INSERT INTO pg_temp.distid_run_as VALUES (migration_run_as.statement, migration_run_as.path);
    EXECUTE format('ALTER TABLE pg_temp.distid_run_as OWNER TO %s', owner);
    CREATE INDEX ON pg_temp.distid_run_as (distid_state.migration_execute_in_index(statement, path));
    DROP TABLE pg_temp.distid_run_as;
END
$$;
COMMENT ON FUNCTION distid_state.migration_run_as IS
    'Internal: runs a statement with only the rights of a role that the caller is a member of';

CREATE OR REPLACE FUNCTION distid_state.migration_as_owner(rel regclass, statement text) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    -- The functions of a table's checks may rely on the caller's search_path.
    SELECT CASE WHEN distid_state.migration_is_trusted(relowner) THEN statement ELSE format(
        'SELECT distid_state.migration_run_as(%L, %L, pg_catalog.current_setting(''search_path''))',
        relowner::regrole, statement) END
    FROM pg_class WHERE oid = rel
$$;
COMMENT ON FUNCTION distid_state.migration_as_owner IS
    'Internal: a statement that may call a table''s functions, wrapped to run as the table''s owner';

CREATE OR REPLACE FUNCTION distid_state.migration_create(
    owner regrole, label text, statement text, conforming text DEFAULT 'on') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET check_function_bodies = off SET default_tablespace = ''
SET escape_string_warning = off AS $$
DECLARE
    own_conforming text := current_setting('standard_conforming_strings');
    own_nulls text := current_setting('array_nulls');
    own_xml text := current_setting('xmloption');
BEGIN
    -- These also change what users' functions compute, so only a definition that needs one gets it.
    PERFORM set_config('standard_conforming_strings', conforming, true) WHERE strpos(statement, chr(92)) > 0;
    PERFORM set_config('array_nulls', 'on', true) WHERE statement ~ 'NULL[,}]';
    PERFORM set_config('xmloption', 'content', true) WHERE statement ~ '::xml|^CREATE (MATERIALIZED )?VIEW';
    IF owner IS NULL THEN
        EXECUTE statement;
    ELSE
        PERFORM distid_state.migration_run_as(owner, statement);
    END IF;
    PERFORM set_config('standard_conforming_strings', own_conforming, true), set_config('array_nulls', own_nulls, true),
            set_config('xmloption', own_xml, true);
EXCEPTION
    WHEN grouping_error OR insufficient_privilege THEN RAISE;
    WHEN syntax_error_or_access_rule_violation THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s cannot be made again on the widened column', label),
            DETAIL = format('PostgreSQL says: %s.', SQLERRM),
            HINT = 'Change or drop it first. A function that it passes the key to must take bigint.';
END
$$;
COMMENT ON FUNCTION distid_state.migration_create IS
    'Internal: makes a dropped object again, as its owner, or as the caller if that is null';

CREATE OR REPLACE FUNCTION distid_state.migration_creation(owner regrole, label text, statement text)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT distid_state.migration_create(%L, %L, %L%s)', owner, label, statement,
                  CASE current_setting('standard_conforming_strings') WHEN 'off' THEN ', conforming => ''off''' END)
    WHERE statement IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.migration_creation IS
    'Internal: the statement that calls migration_create';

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
    -- Strings are matched too, and kept, so that dashes inside one start no comment.
    SELECT regexp_replace(CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_function_sqlbody(oid) END,
                          E'(''[^'']*'')|--[^\\n]*|/\\*(?:[^*]|\\*+[^*/])*\\*+/', E'\\1', 'g')
    FROM pg_proc WHERE oid = func
$$;
COMMENT ON FUNCTION distid_state.function_source IS 'Internal: a function''s body without its comments';

CREATE OR REPLACE FUNCTION distid_state.user_functions() RETURNS
    TABLE (func regprocedure, name name)
LANGUAGE sql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp AS $$
    SELECT proc.oid::regprocedure, proname
    FROM pg_proc proc JOIN pg_namespace schema ON schema.oid = pronamespace
    WHERE nspname !~ '^(pg_catalog|information_schema|distid_state|distid_coordinator)$'
      AND strpos(prosrc, 'distid_state.') = 0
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

-- What a migration cannot be sure of, and leaves to a person.

CREATE OR REPLACE FUNCTION distid_state.migration_last_old_key(tbl regclass, col name) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
    SELECT CASE WHEN code IS NULL THEN highest ELSE (
        SELECT max(last_id) FROM distid_state.migration_sequences(tbl, col), distid_state.sequence_position(seq)
    ) END
    FROM distid_state.migration_highest_key(tbl, col)
$$;
COMMENT ON FUNCTION distid_state.migration_last_old_key IS
    'Internal: a key''s highest value, or its sequence''s if the table cannot be read just now';

CREATE OR REPLACE FUNCTION distid_state.migration_id_warnings(tbl regclass, col name) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    next_id bigint;
    highest bigint;
    first_day bigint;
BEGIN
    IF NOT EXISTS (
        SELECT FROM distid_state.migration_columns(tbl, col)
        WHERE rel = tbl AND is_key AND NOT is_done
          AND (is_narrow OR distid_state.migration_base_type(declared) = 'int8'::regtype)
    ) OR EXISTS (SELECT FROM distid_state.migration_server_blockers()) THEN
        RETURN;
    END IF;
    next_id := @extschema@.snowflake_at(clock_timestamp());
    RETURN QUERY
        SELECT trial.problem, trial.remedy FROM distid_state.migration_trials(tbl, col, next_id) trial
        WHERE code IS NULL
        UNION ALL
        SELECT format('No partition of %s takes snowflake IDs such as %s in %I.', route.rel, next_id, att),
               'If it still gets new rows, add one. For ranges, snowflake_partitions makes them.'
        FROM distid_state.migration_columns(tbl, col) root, distid_state.key_routes(root.rel, att, next_id) route
        WHERE is_root AND is_dead_end AND distid_state.migration_has_partition(root.rel, att, next_id)
        UNION ALL
        SELECT format('Table %s is partitioned by %s, so a snowflake may find no partition.',
                      rel, pg_get_partkeydef(rel)),
               format('Check that one takes IDs such as %s.', next_id)
        FROM distid_state.migration_columns(tbl, col) JOIN pg_partitioned_table ON partrelid = rel
        WHERE partstrat <> 'h' AND partdefid = 0
          AND (num = ANY ((partattrs::int2[])[1:]) OR partexprs::text ~ format(':varattno %s ', num));

    highest := distid_state.migration_last_old_key(tbl, col);
    first_day := @extschema@.snowflake_at(@extschema@.snowflake_time(0::bigint) + interval '24 hours');
    RETURN QUERY SELECT
        format('The old keys of %s, up to %s so far, hold no time: they decode to about %s. So a test '
               'such as %I < snowflake_at(...) matches all of them, however new their rows are.',
               tbl, highest, @extschema@.snowflake_time(0::bigint)::date, col),
        format('Where rows are chosen or deleted by age, add AND %I > %s, or use a timestamp column.',
               col, highest)
    WHERE highest < next_id AND highest < first_day;
    -- After a revert, or an import, the old keys may well be snowflakes.
    RETURN QUERY SELECT
        format('The old keys of %s go up to %s, which decodes to %s. Any that came from a sequence do not '
               'hold their rows'' time.', tbl, highest, @extschema@.snowflake_time(highest)::date),
        format('If any did, then where rows are chosen or deleted by age, add AND %I > %s, or use a timestamp column.',
               col, highest)
    WHERE highest < next_id AND highest >= first_day;
END
$$;
COMMENT ON FUNCTION distid_state.migration_id_warnings IS
    'Internal: what may go wrong where snowflakes meet a key''s expressions, partitions and old values';

CREATE OR REPLACE FUNCTION distid_state.migration_warnings(tbl regclass, col name) RETURNS
    TABLE (problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH reached AS (SELECT * FROM distid_state.migration_columns(tbl, col))
    SELECT * FROM distid_state.migration_narrow_uses(tbl, col)
    UNION
    SELECT * FROM distid_state.migration_id_warnings(tbl, col)
    UNION
    SELECT * FROM distid_state.migration_sequence_mentions(tbl, col)
    UNION
    -- Once the default is in place there is nothing left to block, but the trigger still wins.
    SELECT problem, remedy FROM distid_state.migration_key_triggers(tbl, col)
    WHERE code IS NULL OR (SELECT bool_and(is_done) FROM reached WHERE is_key)
    UNION
    SELECT format('Column %s is widened, but keeps numbering itself.', label),
           'A reference should take its values from the key: drop its default or identity.'
    FROM reached
    WHERE is_root AND is_narrow AND NOT is_key AND EXISTS (
        SELECT FROM distid_state.migration_sequences(rel, att))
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
        ARRAY(SELECT distid_state.migration_family(rel)::text))
    WHERE is_root AND is_narrow
    UNION
    SELECT 'Citus''s workers make snowflakes too, and this plan cannot see their settings.',
           'First call distid_check() on each node, with run_command_on_all_nodes().'
    FROM reached JOIN distid_state.citus_tables() USING (rel) WHERE is_key AND NOT is_done
    UNION
    SELECT 'distid.worker_id is set for this session or role, and others may have none.',
           'Set it for the server or the database.'
    FROM pg_settings
    WHERE name = 'distid.worker_id' AND source IN ('session', 'client', 'user', 'database user')
    ORDER BY 1
$$;
COMMENT ON FUNCTION distid_state.migration_warnings IS
    'Internal: what to look at beside a migration';

-- What cannot be widened online, and what the application and its operators must expect.

CREATE OR REPLACE FUNCTION distid_state.widening_published(tbl regclass, col name) RETURNS
    TABLE (publication name, rel regclass, att name, shadow name, sends_updates boolean, sends_shadow boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT pub.pubname, rel, att, shadow, pubupdate, prattrs IS NULL
    FROM pg_publication pub CROSS JOIN pg_get_publication_tables(pubname::text) published
    JOIN distid_state.widening_columns(tbl, col) ON rel = relid
    LEFT JOIN pg_publication_rel ON (prpubid, prrelid) = (pub.oid, rel)
$$;
COMMENT ON FUNCTION distid_state.widening_published IS
    'Internal: the columns to widen whose tables are in a publication';

CREATE OR REPLACE FUNCTION distid_state.widening_online_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online => true)),
    offline (advice) AS (SELECT 'Or use snowflake_migrate, which locks the tables while it rewrites them.')
    SELECT '0A000', format('Generated column %s.%I uses a column to widen, and only a rewrite can add it again.',
                           rel, attname),
           format('Fill it by a trigger instead, after ALTER TABLE %s ALTER COLUMN %I DROP EXPRESSION. %s',
                  rel, attname, advice)
    FROM offline, dependants JOIN pg_attribute ON (attrelid, attnum) = (object, part)
    WHERE kind = 'table column' AND attgenerated = 's' AND attinhcount = 0
    UNION
    SELECT '0A000', format('PostgreSQL cannot build exclusion constraint %s of %s concurrently.',
                           indexrelid::regclass, rel),
           format('Drop it first, and add it again afterwards. %s', advice)
    FROM offline, dependants JOIN pg_index ON indexrelid = object WHERE kind = 'index' AND indisexclusion
    UNION
    SELECT '0A000', format('Index %s calls %s, which is made again.', objid::regclass, label),
           format('Drop the index first, and create it again afterwards. %s', advice)
    FROM offline, dependants JOIN pg_depend ON (refclassid, refobjid) = (catalog, object)
    JOIN pg_index ON (classid, objid) = ('pg_class'::regclass, indexrelid)
    JOIN pg_class class ON class.oid = indrelid WHERE kind = 'function' AND relkind = 'r'
    UNION
    SELECT '55000', format('Index %s is invalid.', indexrelid::regclass),
           'Drop it or rebuild it first, with CONCURRENTLY.'
    FROM dependants JOIN pg_index ON indexrelid = object JOIN pg_class class ON class.oid = rel
    WHERE kind = 'index' AND relkind = 'r' AND NOT indisvalid
    UNION
    SELECT '42501', format('Row security hides rows of %s, which must all be filled or checked.', id::regclass),
           format('Until the last step, give role %I BYPASSRLS or run ALTER TABLE %s NO FORCE ROW LEVEL '
                  'SECURITY. %s', rolname, id::regclass, advice)
    FROM offline, (
          SELECT rel::oid FROM columns
          UNION
          SELECT unnest(ARRAY[conrelid, confrelid]) FROM dependants
          JOIN pg_constraint con ON (con.tableoid, con.oid, contype) = (catalog, object, 'f')) checked (id)
    JOIN pg_class class ON class.oid = id JOIN pg_roles role ON role.oid = relowner
    WHERE relrowsecurity AND relforcerowsecurity AND NOT rolbypassrls AND NOT rolsuper
    UNION
    SELECT '42501', format('Role %s may not create objects in schema %s.', needed, relnamespace::regnamespace),
           format('Run GRANT CREATE ON SCHEMA %s TO %s first.', relnamespace::regnamespace, needed)
    FROM columns JOIN pg_class class ON class.oid = rel,
         unnest(ARRAY[relowner::regrole, quote_ident(current_user)::regrole]) needed
    WHERE NOT has_schema_privilege(needed, relnamespace, 'CREATE') AND current_setting('is_superuser') = 'off'
    UNION
    SELECT '42501', format('Role %s has no %s privilege on %s, which the fill needs.', relowner::regrole, needed, rel),
           format('Run GRANT %s ON %s TO %s first, and revoke it afterwards.', needed, rel, relowner::regrole)
    FROM columns JOIN pg_class class ON class.oid = rel, unnest(ARRAY['SELECT', 'UPDATE']) needed
    WHERE has_rows AND NOT has_table_privilege(relowner, rel, needed)
    UNION
    -- CREATE INDEX reads its constants as the caller, and CONCURRENTLY cannot be run as another role.
    SELECT '42501', format('Index %s uses type %s, whose checks would run with your rights.',
                           original, type.oid::regtype),
           format('Log in as role %s. %s', relowner::regrole, advice)
    FROM offline, distid_state.widening_indexes(tbl, col) JOIN pg_class class ON class.oid = rel
    JOIN pg_depend ON (classid, objid, refclassid) = (class.tableoid, original, 'pg_type'::regclass)
    JOIN pg_type type ON type.oid = refobjid LEFT JOIN pg_type element ON element.oid = type.typelem
    WHERE is_valid IS NOT TRUE AND NOT distid_state.migration_is_trusted(relowner)
      AND (type.typtype IN ('c', 'r', 'm') OR element.typtype IN ('c', 'r', 'm', 'd'))
    UNION
    SELECT '55000', format('With array_nulls off, a NULL in an array of index %s would become a string.', original),
           'Run SET array_nulls = on first.'
    FROM distid_state.widening_indexes(tbl, col)
    WHERE is_valid IS NOT TRUE AND NOT current_setting('array_nulls')::boolean AND creation ~ '[{,]NULL[,}]'
    UNION
    SELECT '42701', format('Table %s has a column %I already.', rel, shadow), 'Rename or drop it first.'
    FROM columns JOIN pg_attribute ON (attrelid, attname) = (rel, shadow) WHERE shadow_num IS NULL
    UNION
    SELECT '55006', format('Table %s has shadow column %I, of another widening.', rel, attname),
           'Finish or cancel that one first: a table takes part in one at a time.'
    FROM columns JOIN pg_attribute ON attrelid = rel
    WHERE starts_with(attname, 'distid_new_') AND col_description(rel, attnum) = distid_state.widening_mark()
      AND (rel, attname) NOT IN (SELECT rel, shadow FROM columns)
    UNION
    SELECT '55000',
           format('Table %s is in publication %I, and has no key by which a subscriber finds a filled row.',
                  member, publication),
           'Give it a primary key or a replica identity index first, on the subscribers too.'
    FROM distid_state.widening_published(tbl, col), distid_state.migration_family(rel) member
    JOIN pg_class class ON class.oid = member
    WHERE sends_updates AND relkind = 'r' AND (member = rel OR relispartition) AND NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = member AND indimmediate
          AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END)
$$;
COMMENT ON FUNCTION distid_state.widening_online_blockers IS
    'Internal: what stops an online widening, but would not stop a rewrite';

CREATE OR REPLACE FUNCTION distid_state.widening_position_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A widening adds and moves columns. These functions would then fail, or mix values up.
    WITH tables AS (
        SELECT rel, reltype, relname, EXISTS (
                   SELECT FROM pg_attribute WHERE attrelid = rel AND attnum > num AND NOT attisdropped
                     AND attname <> ALL (atts || shadows)) AS is_reordered
        FROM (SELECT rel, min(num) AS num, array_agg(att) AS atts, array_agg(shadow) AS shadows
              FROM distid_state.widening_columns(tbl, col) GROUP BY rel) widened
        JOIN pg_class class ON class.oid = rel
    ),
    inserters AS MATERIALIZED (
        SELECT oid, prosrc FROM pg_proc
        WHERE pronamespace::regnamespace::text NOT IN ('pg_catalog', 'distid_state') AND prosrc ~* 'insert'
    ),
    findings (function, what, rel) AS (
        SELECT tgfoid, 'inserts a whole row of', rel
        FROM tables JOIN pg_trigger ON tgrelid = rel JOIN inserters ON inserters.oid = tgfoid
        WHERE tgparentid = 0 AND tgenabled <> 'D'
          AND prosrc ~* E'insert\\s+into[^;]*(select|values\\s*[(]|,)\\s*[(]?(new|old)[)]?[.][*]'
        UNION
        SELECT inserters.oid, 'inserts into', rel
        FROM inserters, regexp_matches(
            prosrc,
            E'insert\\s+into\\s+(?:\\S+[.])?(?:"([^"]+)"|(\\w+))\\s+(?:values|select|table)\\M', 'gi') target
        JOIN tables ON relname = coalesce(target[1], lower(target[2]))
        WHERE is_reordered
        UNION
        SELECT oid, 'returns rows of', rel FROM tables JOIN pg_proc ON prorettype = reltype
        WHERE prosqlbody IS NOT NULL
    )
    SELECT '42601', format('Function %s %s %s by position, and a widening adds and moves columns.',
                           function::regprocedure, what, rel),
           'Make it name the columns first, or drop it until the last step.'
    FROM findings
$$;
COMMENT ON FUNCTION distid_state.widening_position_blockers IS
    'Internal: the functions that plainly rely on the order of a widened table''s columns';

CREATE OR REPLACE FUNCTION distid_state.widening_blockers(tbl regclass, col name) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM distid_state.migration_key_blockers(tbl, col) ORDER BY 2;
    IF FOUND OR NOT distid_state.widening_is_needed(tbl, col) AND distid_state.widening_saved(tbl, col) IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM distid_state.citus_blockers(tbl, col, 'widen');
    RETURN QUERY SELECT * FROM distid_state.migration_rights_blockers(tbl, col, online => true) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_widening_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.migration_dependant_blockers(tbl, col, online => true) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.widening_online_blockers(tbl, col) ORDER BY 2;
    RETURN QUERY SELECT * FROM distid_state.widening_position_blockers(tbl, col) ORDER BY 2;
END
$$;
COMMENT ON FUNCTION distid_state.widening_blockers IS
    'Internal: everything that stops an online widening';

CREATE OR REPLACE FUNCTION distid_state.widening_refuse(
    tbl regclass, col name, code text, problems text, remedies text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF code IS NOT NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = format('cannot widen %s.%I', tbl, col),
            DETAIL = problems, HINT = remedies;
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.widening_refuse IS
    'Internal: raises the error that stops a step of a widening, if there is a code';

CREATE OR REPLACE FUNCTION distid_state.widening_check(tbl regclass, col name) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.migration_check_arguments(tbl, col);
    SELECT distid_state.migration_check_isolation('each step of a widening');
    SELECT distid_state.widening_refuse(
        tbl, col, (array_agg(code))[1], string_agg(problem, E'\n'), string_agg(remedy, E'\n'))
    FROM distid_state.widening_blockers(tbl, col)
$$;
COMMENT ON FUNCTION distid_state.widening_check IS
    'Internal: raises an error if anything stops a widening, which may have come since its plan';

CREATE OR REPLACE FUNCTION distid_state.widening_out_of_order(tbl regclass, col name, problem text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_refuse(
        tbl, col, '55000', problem, 'Ask key_widening_plan again, and run its statements in order.')
$$;
COMMENT ON FUNCTION distid_state.widening_out_of_order IS
    'Internal: raises the error for a step that comes before an earlier one is done';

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

-- Filling the shadows of one table, in batches that commit. It walks the table by position, so it
-- needs no index and reads each page a fixed number of times. Rows that the application writes
-- meanwhile are filled by the trigger, wherever they land.

CREATE OR REPLACE FUNCTION distid_state.widening_reactions(rel regclass) RETURNS
    TABLE (kind text, object name, state "char")
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'TRIGGER', tgname, tgenabled FROM pg_trigger
    WHERE tgrelid = rel AND tgtype & 16 <> 0 AND tgenabled <> 'D' AND NOT tgisinternal
      AND obj_description(oid, 'pg_trigger') IS DISTINCT FROM distid_state.widening_mark()
    UNION ALL
    SELECT 'RULE', rulename, ev_enabled FROM pg_rewrite
    WHERE ev_class = rel AND ev_type = '2' AND ev_enabled <> 'D'
$$;
COMMENT ON FUNCTION distid_state.widening_reactions IS
    'Internal: the triggers and rules that an UPDATE of a table would fire';

CREATE OR REPLACE FUNCTION distid_state.widening_differs(atts name []) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- IS DISTINCT FROM would look for its operator in the caller's search_path.
    SELECT string_agg(format(
        'coalesce(%1$I OPERATOR(pg_catalog.<>) %2$I, %1$I IS NOT NULL OR %2$I IS NOT NULL)',
        distid_state.widening_name(att), att), ' OR ')
    FROM unnest(atts) att
$$;
COMMENT ON FUNCTION distid_state.widening_differs IS
    'Internal: the condition that finds the rows that are not filled yet';

CREATE OR REPLACE FUNCTION distid_state.widening_next_rows(
    rel regclass, atts name [], place tid, last_page bigint, size int) RETURNS tid []
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET enable_indexscan = off SET enable_bitmapscan = off AS $$
DECLARE
    answer record;
BEGIN
    -- The settings above leave only a scan by position, which reads in order.
    SELECT * INTO answer FROM distid_state.migration_ask(rel, format(
        'SELECT ARRAY(SELECT ctid FROM ONLY %s WHERE ctid >= %L AND ctid < ''(%s,0)'' AND (%s) LIMIT %s)',
        rel, place, last_page + 1, distid_state.widening_differs(atts), size));
    PERFORM distid_state.widening_refuse(rel, atts[1], answer.failure, answer.message,
                                         'Ask key_widening_plan again, and run what it lists.');
    RETURN answer.result;
END
$$;
COMMENT ON FUNCTION distid_state.widening_next_rows IS
    'Internal: the positions of the first rows that are not filled yet';

CREATE OR REPLACE FUNCTION distid_state.widening_begin_batch(
    rel regclass, atts name [], found_rows tid [], max_lock interval)
RETURNS TABLE (statement text, stops_writes boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Only a superuser can silence triggers for one session. An owner disables them within the
    -- batch's transaction, so no other session ever sees them disabled, but writers wait for it.
    stops_writes := EXISTS (SELECT FROM distid_state.widening_reactions(rel));
    IF stops_writes THEN
        PERFORM distid_state.widening_lock(ARRAY[rel], max_lock, (
            SELECT CASE WHEN bool_or(kind = 'RULE') THEN 'ACCESS EXCLUSIVE' ELSE 'SHARE ROW EXCLUSIVE' END
            FROM distid_state.widening_reactions(rel)));
    ELSE
        EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', rel);
        IF EXISTS (SELECT FROM distid_state.widening_reactions(rel)) THEN
            RETURN;
        END IF;
    END IF;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    SET CONSTRAINTS ALL IMMEDIATE;
    RETURN QUERY SELECT distid_state.migration_firing(rel, kind, object, 'D'), stops_writes
    FROM distid_state.widening_reactions(rel);
    -- It waits for no row while it holds others, so it cannot deadlock.
    RETURN QUERY SELECT distid_state.migration_as_owner(rel, format(
        'UPDATE ONLY %1$s SET %2$s WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM ONLY %1$s '
        'WHERE ctid OPERATOR(pg_catalog.=) ANY (%4$L) AND (%3$s) FOR NO KEY UPDATE SKIP LOCKED))',
        rel, string_agg(format('%I = %I', distid_state.widening_name(att), att), ', '),
        distid_state.widening_differs(atts), found_rows)), stops_writes
    FROM unnest(atts) att;
    RETURN QUERY SELECT distid_state.migration_firing(rel, kind, object, state), stops_writes
    FROM distid_state.widening_reactions(rel);
END
$$;
COMMENT ON FUNCTION distid_state.widening_begin_batch IS
    'Internal: takes the lock of one batch and returns its statements';

CREATE OR REPLACE FUNCTION distid_state.widening_end_batch(
    size int, batch int, started timestamptz, max_lock interval, OUT next_size int, OUT took interval)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A batch aims at a quarter of max_lock, however slow the table's indexes make a row.
    SELECT greatest(1, least(batch, 2.0 * size, size * extract(epoch FROM max_lock) / 4
                                                / greatest(extract(epoch FROM took), 0.001)))::int, took
    FROM (SELECT clock_timestamp() - started) timing (took)
$$;
COMMENT ON FUNCTION distid_state.widening_end_batch IS
    'Internal: how long a batch took, and how many rows the next should have';

CREATE OR REPLACE FUNCTION distid_state.widening_begin_fill(
    tbl regclass, col name, target regclass, OUT atts name [], OUT last_page bigint, OUT closing text [])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    PERFORM distid_state.migration_check_isolation('each step of a widening');
    IF EXISTS (SELECT FROM distid_state.widening_additions(tbl, col)) THEN
        PERFORM distid_state.widening_out_of_order(tbl, col, 'The shadow columns are not all there.');
    END IF;
    SELECT array_agg(att), pg_relation_size(target) / current_setting('block_size')::int,
           ARRAY(SELECT distid_state.migration_as_owner(
                     rel, format('ALTER TABLE %s VALIDATE CONSTRAINT %I', rel, check_name))
                 FROM distid_state.widening_checks(tbl, col) WHERE rel = target)
               || format('ANALYZE %s', target)
    INTO atts, last_page, closing
    FROM distid_state.widening_columns(tbl, col) WHERE rel = target AND has_rows;
END
$$;
COMMENT ON FUNCTION distid_state.widening_begin_fill IS
    'Internal: what a fill covers, and the statements that end it';

-- A procedure that commits can have no SET clause, and the functions in the table's checks may
-- rely on the caller's search_path. So every name and operator here is qualified.
CREATE OR REPLACE PROCEDURE distid_state.widening_fill(
    tbl regclass, col name, rel regclass, max_lock interval, batch int)
LANGUAGE plpgsql AS $$
DECLARE
    fill record;
    step record;
    statement pg_catalog.text;
    place pg_catalog.tid := '(0,0)';
    size int := least(batch, 500);
    found_rows pg_catalog.tid[];
    started pg_catalog.timestamptz;
    took interval;
    must_rest boolean;
BEGIN
    SELECT * INTO fill FROM distid_state.widening_begin_fill(tbl, col, rel);
    IF fill.atts IS NULL THEN
        RETURN;
    END IF;
    LOOP
        COMMIT;
        -- Each search starts at the last batch's first row, and so finds any that it skipped.
        found_rows := distid_state.widening_next_rows(rel, fill.atts, place, fill.last_page, size);
        EXIT WHEN found_rows[1] IS NULL;
        must_rest := found_rows[1] OPERATOR(pg_catalog.=) place;
        place := found_rows[1];

        started := NULL;
        FOR step IN SELECT * FROM distid_state.widening_begin_batch(rel, fill.atts, found_rows, max_lock) LOOP
            started := coalesce(started, pg_catalog.clock_timestamp());
            must_rest := must_rest OR step.stops_writes;
            EXECUTE step.statement;
        END LOOP;
        SELECT * INTO size, took FROM distid_state.widening_end_batch(size, batch, started, max_lock);
        IF must_rest THEN
            COMMIT;
            PERFORM pg_catalog.pg_sleep_for(greatest(took, '10ms'));
        END IF;
    END LOOP;
    FOREACH statement IN ARRAY fill.closing LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE distid_state.widening_fill IS
    'Internal: a step of a widening; fills the shadows of one table, and proves them equal';

-- After the swap. It brings checks and foreign keys back NOT VALID, and materialized views empty.
-- The catalogs cannot tell those from ones that were so before, so the swap leaves a list of tasks
-- in the key's comment, and the last step puts the old comment back. The table's owner can write
-- that list, so nothing in it is ever run as SQL.

CREATE OR REPLACE FUNCTION distid_state.widening_is_postponed(con pg_constraint) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- Before PostgreSQL 18 a partitioned table takes no NOT VALID foreign key. So its partitions
    -- get theirs first, and it adopts them once they are valid.
    SELECT con.contype = 'f' AND con.convalidated AND EXISTS (
        SELECT FROM distid_state.migration_family(con.conrelid) member JOIN pg_class ON oid = member
        WHERE relispartition AND relkind = 'r' AND member <> con.conrelid)
$$;
COMMENT ON FUNCTION distid_state.widening_is_postponed IS
    'Internal: whether a constraint is made again only after the swap';

CREATE OR REPLACE FUNCTION distid_state.widening_tasks(tbl regclass, col name) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT jsonb_strip_nulls(jsonb_agg(jsonb_build_object(
        'action', action, 'rel', rel::text, 'name', name, 'definition', definition, 'remark', remark)
        ORDER BY place, rel::text, name))
    FROM (
        SELECT CASE WHEN con IS NULL THEN ARRAY[2, place] ELSE ARRAY[1, -distid_state.migration_level(rel)] END,
               CASE WHEN con IS NULL THEN 'refresh' WHEN is_postponed THEN 'adopt' ELSE 'validate' END,
               rel, conname,
               CASE WHEN is_postponed THEN pg_get_constraintdef(object) END,
               CASE WHEN is_postponed THEN obj_description(object, 'pg_constraint') END
        FROM distid_state.migration_dependants(tbl, col, online => true)
        JOIN pg_class class ON class.oid = rel
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object),
        distid_state.widening_is_postponed(con) is_postponed
        WHERE kind = 'materialized view' AND relispopulated
           OR convalidated AND (contype IN ('c', 'n') OR contype = 'f' AND (relkind = 'r' OR is_postponed))
        UNION
        SELECT ARRAY[3], 'analyze', rel, NULL, NULL, NULL FROM distid_state.widening_columns(tbl, col) WHERE is_root
    ) tasks (place, action, rel, name, definition, remark)
$$;
COMMENT ON FUNCTION distid_state.widening_tasks IS
    'Internal: what the swap will leave to do';

CREATE OR REPLACE FUNCTION distid_state.widening_saving(tbl regclass, col name) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('COMMENT ON COLUMN %s.%I IS %L', tbl, col, 'distid: run the rest of key_widening_plan '
                  || jsonb_build_object('comment', col_description(tbl, attnum), 'tasks', tasks)::text)
    FROM pg_attribute, distid_state.widening_tasks(tbl, col) tasks
    WHERE (attrelid, attname) = (tbl, col) AND tasks IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.widening_saving IS
    'Internal: the statement that saves what the swap leaves to do';

CREATE OR REPLACE FUNCTION distid_state.widening_saved(tbl regclass, col name) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT substring(col_description(tbl, attnum) FROM '^distid: run the rest of key_widening_plan ([{].*)')::jsonb
    FROM pg_attribute WHERE (attrelid, attname) = (tbl, col)
$$;
COMMENT ON FUNCTION distid_state.widening_saved IS
    'Internal: what the swap has saved; null before it, and after the last step';

CREATE OR REPLACE FUNCTION distid_state.widening_late_steps(tasks jsonb, is_swapped boolean, max_lock interval)
RETURNS TABLE (statement text, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT CASE action
               WHEN 'validate' THEN distid_state.migration_as_owner(
                   class.oid, format('ALTER TABLE %s VALIDATE CONSTRAINT %I', class.oid::regclass, name))
               WHEN 'refresh' THEN format('REFRESH MATERIALIZED VIEW %s', class.oid::regclass)
               ELSE format('SELECT distid_state.widening_adopt(%L, %L, %L, %L, %L)',
                           class.oid::regclass, name, definition, remark, max_lock) END,
           CASE action
               WHEN 'validate' THEN 'Reads the table; reads and writes go on. New rows are checked since the swap.'
               WHEN 'refresh' THEN 'Fills the materialized view, which cannot be read until then.'
               ELSE 'A short lock. Gives the partitioned table the foreign key that its partitions have.' END
    FROM ROWS FROM (jsonb_to_recordset(tasks) AS (action text, rel text, name name, definition text, remark text))
        WITH ORDINALITY task
    JOIN pg_class class ON class.oid = to_regclass(rel)
    LEFT JOIN pg_constraint con ON (conrelid, conname) = (class.oid, name)
    WHERE action <> 'analyze' AND (NOT is_swapped OR CASE action
        WHEN 'validate' THEN NOT convalidated WHEN 'refresh' THEN NOT relispopulated ELSE con.oid IS NULL END)
    ORDER BY action = 'refresh' DESC, ordinality
$$;
COMMENT ON FUNCTION distid_state.widening_late_steps IS
    'Internal: the steps between the swap and the last one that are still to do';

CREATE OR REPLACE FUNCTION distid_state.widening_adopt(
    rel regclass, key_name name, definition text, remark text, max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    family regclass[] := ARRAY(SELECT distid_state.migration_family(rel));
    target regclass;
    is_valid boolean;
BEGIN
    IF EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conname) = (rel, key_name)) THEN
        RETURN;
    END IF;
    SELECT min(confrelid), bool_and(convalidated) INTO target, is_valid FROM pg_constraint
    WHERE conrelid = ANY (family) AND contype = 'f'
      AND pg_get_constraintdef(oid) IN (definition, definition || ' NOT VALID');
    IF is_valid IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the partitions of %s are not ready for foreign key %I', rel, key_name),
            DETAIL = format('They have no validated %s.', definition),
            HINT = 'Ask key_widening_plan again, and run its statements in order.';
    END IF;
    PERFORM distid_state.widening_lock(family || ARRAY(SELECT distid_state.migration_family(target)), max_lock);
    EXECUTE distid_state.migration_as_owner(
        rel, format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, key_name, definition));
    EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', key_name, rel, remark);
END
$$;
COMMENT ON FUNCTION distid_state.widening_adopt IS
    'Internal: a step of a widening; gives a partitioned table the foreign key of its partitions';

CREATE OR REPLACE FUNCTION distid_state.widening_finish(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distid_state.migration_run(ARRAY(SELECT distid_state.widening_last_statements(tbl, col)));
END
$$;
COMMENT ON FUNCTION distid_state.widening_finish IS
    'Internal: the last step of a widening';

CREATE OR REPLACE FUNCTION distid_state.widening_last_statements(tbl regclass, col name) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    saved jsonb := distid_state.widening_saved(tbl, col);
    missing text := (
        SELECT statement FROM distid_state.widening_late_steps(saved -> 'tasks', true, '500ms') LIMIT 1);
BEGIN
    IF missing IS NOT NULL THEN
        PERFORM distid_state.widening_out_of_order(tbl, col, format('This is still to do: %s', missing));
    ELSIF distid_state.widening_is_needed(tbl, col) THEN
        PERFORM distid_state.widening_out_of_order(tbl, col, 'The columns are not swapped yet.');
    END IF;
    RETURN QUERY SELECT 'ANALYZE ' || to_regclass(rel)
    FROM jsonb_to_recordset(saved -> 'tasks') task (action text, rel text)
    WHERE action = 'analyze' AND to_regclass(rel) IS NOT NULL;
    RETURN QUERY SELECT format('COMMENT ON COLUMN %s.%I IS %L', tbl, col, saved ->> 'comment')
    WHERE saved IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_last_statements IS
    'Internal: the statements that end a widening, or an error if more than they are left';

-- Each index of a narrow column gets a replacement, which is built on the shadow and renamed in the swap.

CREATE OR REPLACE FUNCTION distid_state.widening_rewrite(definition text, atts name []) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- PostgreSQL printed the text, so its form is known: keywords are in capitals, and a name is a
    -- column's unless its neighbours make it a schema's, function's, type's, option's or the like.
    SELECT string_agg(CASE WHEN att IS NOT NULL
            AND before !~ '([.]|::|EXTRACT[(]|(COLLATE|TABLESPACE|NAME|AS|[a-z0-9_"]) )$'
            AND after !~ '^([(.=]| =>)'
        THEN quote_ident(distid_state.widening_name(att))
        -- The session that reads it may have standard_conforming_strings off.
        WHEN starts_with(token, '''') AND strpos(token, E'\\') > 0 THEN 'E' || replace(token, E'\\', E'\\\\')
        ELSE token END, '' ORDER BY place)
    FROM (
        SELECT place, match[1] AS token,
               string_agg(match[1], '') OVER (ORDER BY place ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) AS before,
               string_agg(match[1], '') OVER (ORDER BY place ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING) AS after
        FROM regexp_matches(definition, '''(?:[^'']|'''')*''|"(?:[^"]|"")*"|[A-Za-z0-9_]+|.', 'g')
            WITH ORDINALITY matches (match, place)
    ) tokens
    LEFT JOIN unnest(atts) att ON quote_ident(att) = token
$$;
COMMENT ON FUNCTION distid_state.widening_rewrite IS
    'Internal: an index''s definition from its method on, with shadows in place of some columns';

CREATE OR REPLACE FUNCTION distid_state.widening_indexes(tbl regclass, col name) RETURNS TABLE (
    rel regclass,
    original regclass,
    replacement text,
    is_valid boolean,  -- null until the replacement's build has begun
    is_deferrable boolean,
    creation text)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH tables AS (
        SELECT rel, array_agg(att) AS atts, array_agg(num) AS nums
        FROM distid_state.widening_columns(tbl, col) WHERE has_rows GROUP BY rel
    )
    SELECT rel, own.indexrelid, format('%s.%I', relnamespace::regnamespace, new_name),
           (SELECT indisvalid FROM pg_index JOIN pg_class replacement ON replacement.oid = indexrelid
            WHERE indrelid = rel AND replacement.relname = new_name),
           NOT indimmediate,
           format('%s CONCURRENTLY %I ON %s USING %s', command, new_name, rel, distid_state.widening_rewrite(
               substr(distid_state.migration_index_definition(indexrelid),
                      length(format('%s %I ON %s USING ', command, relname, rel)) + 1), atts))
    FROM tables JOIN pg_index own ON indrelid = rel JOIN pg_class class ON class.oid = indexrelid,
         -- With the OID in its name, a replacement cannot pass for that of an index that was made anew.
         distid_state.widening_name(format('%s_%s', relname, indexrelid)) new_name,
         concat('CREATE ', CASE WHEN indisunique THEN 'UNIQUE ' END, 'INDEX') command
    WHERE indkey::int2[] && nums OR EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, refclassid, refobjid)
            = (class.tableoid, indexrelid, class.tableoid, rel) AND refobjsubid = ANY (nums))
$$;
COMMENT ON FUNCTION distid_state.widening_indexes IS
    'Internal: the indexes that a widening builds again, and how far each has come';

-- Widening a key while the application runs: the plan. Its steps add shadow columns (shadows.sql),
-- fill them (fill.sql), index them (indexes.sql), swap them in (swap.sql) and validate (finish.sql).
-- Each step checks that those before it are done, so a script that goes on after an error does no harm.

CREATE OR REPLACE FUNCTION distid_state.widening_is_needed(tbl regclass, col name) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT distid_state.widening_saved(tbl, col) IS NULL AND (
        EXISTS (SELECT FROM distid_state.migration_columns(tbl, col) WHERE is_narrow)
        OR EXISTS (SELECT FROM distid_state.widening_sequences(tbl, col)))
$$;
COMMENT ON FUNCTION distid_state.widening_is_needed IS
    'Internal: whether a key''s swap is still to come';

CREATE OR REPLACE FUNCTION distid_state.widening_early_steps(tbl regclass, col name, max_lock interval, batch int)
RETURNS TABLE (statement text, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH replacements AS (SELECT * FROM distid_state.widening_indexes(tbl, col) WHERE is_valid IS NOT TRUE)
    SELECT statement, note FROM (
        SELECT 1, '', format('SELECT distid_state.widening_prepare(%L, %L, %L)', tbl, col, max_lock),
               format('A short lock. Adds a bigint shadow, and a trigger that keeps it, to %s. Rehearses the '
                      'swap, and changes nothing if that fails.',
                      (SELECT string_agg(format('%s.%I', rel, att), ', ' ORDER BY rel <> tbl, rel::text, num)
                       FROM distid_state.widening_columns(tbl, col) WHERE is_root))
        WHERE EXISTS (SELECT FROM distid_state.widening_additions(tbl, col))
        UNION ALL
        SELECT DISTINCT 2, rel::text,
               format('CALL distid_state.widening_fill(%L, %L, %L, %L, %s)', tbl, col, rel, max_lock, batch),
               concat('Writes every row again, in batches that commit. ', (
                   SELECT CASE WHEN count(*) = 0 THEN 'Reads and writes go on.'
                               ELSE format('To keep %s from firing, each batch makes %s wait.',
                                           string_agg(format('%s %I', lower(kind), object), ', '),
                                           CASE WHEN bool_or(kind = 'RULE') THEN 'reads and writes'
                                                ELSE 'writes' END) END
                   FROM distid_state.widening_reactions(rel)))
        FROM distid_state.widening_checks(tbl, col) WHERE is_valid IS NOT TRUE
        UNION ALL
        SELECT 3, replacement, format('DROP INDEX CONCURRENTLY %s', replacement),
               'An interrupted build left it invalid.'
        FROM replacements WHERE NOT is_valid
        UNION ALL
        SELECT 4 + is_deferrable::int, original::text, creation,
               format('Reads and writes go on. Waits for older transactions. Will replace %s.', original)
        FROM replacements
    ) steps (phase, subject, statement, note)
    ORDER BY phase, subject
$$;
COMMENT ON FUNCTION distid_state.widening_early_steps IS
    'Internal: the steps before the swap that are still to do';

CREATE OR REPLACE FUNCTION distid_state.widening_warnings(tbl regclass, col name) RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    tables (names) AS (SELECT string_agg(DISTINCT rel::text, ', ') FROM columns WHERE is_root HAVING count(*) > 0),
    dependants AS (SELECT * FROM distid_state.migration_dependants(tbl, col, online => true))
    SELECT warning FROM (
        SELECT DISTINCT 1, concat(
            format('Before the first statement, on each subscriber of publication %I: set binary = false and '
                   'widen %s.%I', publication, rel, att),
            CASE WHEN sends_shadow THEN format(', then run ALTER TABLE %s ADD COLUMN %I bigint. Drop that column '
                   'once the subscriber has passed the swap. Without it, replication stops until it is added',
                   rel, shadow) END, '.')
        FROM distid_state.widening_published(tbl, col)
        UNION ALL
        SELECT 2, format(warning, names) FROM tables, unnest(ARRAY[
            'A widened column becomes the last of its table (%s), and until the swap its shadow shows in '
            'SELECT *. INSERT and COPY without a column list, and results read by position, then go wrong: '
            'name the columns first, in functions too.',
            'A prepared statement that returns a widened column, or * of %s, fails with "cached plan must not '
            'change result type" (0A000) until the client prepares it again. Others keep their int '
            'parameters, so recycle connections before keys pass 2147483647. Clients must read the column as '
            'a 64-bit integer.',
            'Until the last step, change nothing else in the definitions of %s. They need room for a second '
            'copy of their rows and indexes. A REPEATABLE READ write, or one of two upserts of the same new '
            'key at once, may fail and need a retry.']) warning
        UNION ALL
        SELECT 3, format('Materialized view %s cannot be read from the swap until its REFRESH ends. '
                         'Its readers fail with 55000 or wait meanwhile, and its present rows are lost. '
                         'If it refreshes quickly, run the swap and the REFRESH in one transaction: the '
                         'application then waits for both. Otherwise let the application read a copy, made '
                         'with CREATE TABLE AS, until the last step.', rel)
        FROM dependants JOIN pg_class class ON class.oid = rel WHERE kind = 'materialized view' AND relispopulated
        UNION ALL
        SELECT 3, format('Deferrable key %s is checked at once, row by row, from the build of its new index '
                         'until the swap.', original)
        FROM distid_state.widening_indexes(tbl, col) WHERE is_deferrable
        UNION ALL
        SELECT DISTINCT 3, format('Check %I of %s is NOT VALID. The fill stops at a row that breaks it.',
                                  conname, rel)
        FROM columns JOIN pg_constraint con ON conrelid = rel
        WHERE contype IN ('c', 'n') AND NOT convalidated AND conislocal
          AND obj_description(con.oid, 'pg_constraint') IS DISTINCT FROM distid_state.widening_mark()
        UNION ALL
        SELECT 3, format('The default of %s, %s, stays narrow. Remove its cast after the swap.', label, old_default)
        FROM distid_state.migration_columns(tbl, col) WHERE is_key AND old_default ~ '[)]::(integer|smallint)$'
        UNION ALL
        -- PostgreSQL adds such a cast by itself to a smallint, as in id % 8.
        SELECT DISTINCT 3, format('A cast of %I to %s stays in %s, and fails for larger keys. Remove it after '
                                  'the swap.', att, narrow_type, label)
        FROM dependants, columns, unnest(ARRAY['integer', 'smallint']) narrow_type
        WHERE strpos(creation, format('%I)::%s', att, narrow_type)) > 0
        UNION ALL
        SELECT 4, format('%s %s', problem, remedy) FROM distid_state.migration_narrow_uses(tbl, col)
    ) warnings (place, warning)
    ORDER BY place, warning
$$;
COMMENT ON FUNCTION distid_state.widening_warnings IS
    'Internal: what to know before an online widening';

CREATE OR REPLACE FUNCTION distid_state.widening_steps(tbl regclass, col name, max_lock interval, batch int)
RETURNS TABLE (statement text, note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tasks jsonb := distid_state.widening_saved(tbl, col) -> 'tasks';
    is_swapped boolean := tasks IS NOT NULL;
BEGIN
    -- A blocked plan holds no statements, so that feeding it to psql's \gexec does no harm.
    RETURN QUERY SELECT NULL, format('Blocked: %s %s', problem, remedy)
    FROM distid_state.widening_blockers(tbl, col);
    IF FOUND THEN
        RETURN;
    ELSIF distid_state.widening_is_needed(tbl, col) THEN
        RETURN QUERY SELECT NULL, 'Warning: ' || distid_state.widening_warnings(tbl, col);
        RETURN QUERY SELECT * FROM distid_state.widening_early_steps(tbl, col, max_lock, batch);
        RETURN QUERY SELECT format('SELECT distid_state.widening_swap(%L, %L, %L)', tbl, col, max_lock), concat(
            'A short lock. The swap: the key, its references and its sequence become bigint, and ',
            'key_widening_cancel no longer works.',
            ' Makes again: ' || string_agg(label, ', ' ORDER BY place) || '.')
        FROM distid_state.migration_dependants(tbl, col, online => true)
        WHERE creation IS NOT NULL AND kind NOT IN ('index', 'table constraint');
        tasks := distid_state.widening_tasks(tbl, col);
    ELSIF NOT is_swapped THEN
        RETURN QUERY SELECT NULL, format('Nothing to do: %s.%I and its references are bigint.', tbl, col);
    END IF;
    RETURN QUERY SELECT * FROM distid_state.widening_late_steps(tasks, is_swapped, max_lock);
    RETURN QUERY SELECT format('SELECT distid_state.widening_finish(%L, %L)', tbl, col),
        'Reads and writes go on. Analyzes the tables, and ends the widening.' WHERE tasks IS NOT NULL;
END
$$;
COMMENT ON FUNCTION distid_state.widening_steps IS
    'Internal: the rows of key_widening_plan';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_plan(
    tbl regclass, col name, max_lock interval DEFAULT '500ms', batch int DEFAULT 10000)
RETURNS TABLE (step int, statement text, note text)
LANGUAGE plpgsql ROWS 20 SET search_path = pg_catalog, pg_temp
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    IF (max_lock BETWEEN '10ms' AND '1 hour' AND batch BETWEEN 1 AND 1000000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_lock or batch is out of range',
            DETAIL = format('max_lock is %L and batch is %L.', max_lock, batch),
            HINT = 'Give max_lock from ''10ms'' to ''1 hour'', with its unit, and batch from 1 to 1000000 rows.';
    END IF;
    RETURN QUERY SELECT ordinality::int, steps.statement, steps.note
    FROM distid_state.widening_steps(tbl, col, max_lock, batch) WITH ORDINALITY steps;
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_plan(regclass, name, interval, int) IS
    'The statements that are left to widen a key and its references to bigint online; changes nothing';

-- Adding the shadow columns, and taking them away again.

CREATE OR REPLACE FUNCTION distid_state.widening_checks(tbl regclass, col name) RETURNS
    TABLE (rel regclass, check_name name, expression text, is_not_null boolean, is_valid boolean)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- One check makes a write fail rather than let a shadow differ. With the other, SET NOT NULL
    -- reads no rows. is_valid is null until a check is added.
    SELECT rel, check_name, expression, is_not_null, con.convalidated
    FROM distid_state.widening_columns(tbl, col)
    JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    CROSS JOIN LATERAL (VALUES
        (distid_state.widening_name(att || '_equal'), format('%I IS NOT DISTINCT FROM %I', shadow, att), false),
        (distid_state.widening_name(att || '_given'), format('%I IS NOT NULL', shadow), true)
    ) checks (check_name, expression, is_not_null)
    LEFT JOIN pg_constraint con ON (conrelid, conname) = (rel, check_name) AND shadow_num = ANY (conkey)
    WHERE has_rows AND (NOT is_not_null OR attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE (conrelid, contype, conkey[1], convalidated) = (rel, 'n', num, false)))
$$;
COMMENT ON FUNCTION distid_state.widening_checks IS
    'Internal: the check constraints that a widening needs, and how far each has come';

CREATE OR REPLACE FUNCTION distid_state.widening_triggers(rel regclass, shadow_num smallint) RETURNS
    SETOF pg_trigger
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM pg_trigger trigger
    -- The function is dropped with the trigger, so it must bear the mark too: only its owner can write that.
    WHERE tgrelid = rel AND obj_description(oid, 'pg_trigger') = distid_state.widening_mark()
      AND obj_description(tgfoid, 'pg_proc') = distid_state.widening_mark() AND EXISTS (
        SELECT FROM pg_depend
        WHERE (classid, objid, refobjid, refobjsubid) = (trigger.tableoid, oid, rel, shadow_num))
$$;
COMMENT ON FUNCTION distid_state.widening_triggers IS
    'Internal: the trigger that keeps a shadow column, if it is there';

CREATE OR REPLACE FUNCTION distid_state.widening_additions(tbl regclass, col name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    mark (remark) AS (SELECT distid_state.widening_mark()),
    unkept AS (
        SELECT columns.*, relowner::regrole AS owner,
               format('%s.%I()', relnamespace::regnamespace,
                      distid_state.widening_name(format('%s_%s', rel::oid, num))) AS function,
               -- Triggers fire in the order of their names, and this one must see the final value.
               concat((SELECT max(tgname) FROM pg_trigger WHERE tgrelid = rel AND tgname >= '~'
                         AND obj_description(oid, 'pg_trigger') IS DISTINCT FROM remark),
                      '~distid_', num) AS trigger
        FROM mark, columns JOIN pg_class class ON class.oid = rel
        WHERE has_rows AND NOT EXISTS (SELECT FROM distid_state.widening_triggers(rel, shadow_num))
    )
    SELECT statement FROM (
        -- Children first: a column that a child declares itself stays its own.
        SELECT ARRAY[1, -level, num], format('ALTER TABLE %s ADD COLUMN %I bigint', rel, shadow)
        FROM columns WHERE is_local AND shadow_num IS NULL
        UNION ALL
        SELECT ARRAY[2], format('COMMENT ON COLUMN %s.%I IS %L', rel, shadow, remark)
        FROM mark, columns WHERE shadow_num IS NULL
        UNION ALL
        SELECT ARRAY[3, ordinality::int], statement FROM mark, unkept, unnest(ARRAY[
            format('CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L', function,
                   format('BEGIN NEW."%s" := NEW."%s"; RETURN NEW; END',
                          replace(shadow, '"', '""'), replace(att, '"', '""'))),
            format('COMMENT ON FUNCTION %s IS %L', function, remark),
            format('CREATE TRIGGER %1$I BEFORE INSERT OR UPDATE ON %2$s FOR EACH ROW '
                   'WHEN (NEW.%3$I IS DISTINCT FROM NEW.%4$I) EXECUTE FUNCTION %5$s',
                   trigger, rel, shadow, att, function),
            format('COMMENT ON TRIGGER %I ON %s IS %L', trigger, rel, remark),
            -- Also under logical replication and session_replication_role.
            distid_state.migration_firing(rel, 'TRIGGER', trigger::name, 'A'),
            format('ALTER FUNCTION %s OWNER TO %s', function, owner)
        ]) WITH ORDINALITY statements (statement)
        UNION ALL
        SELECT ARRAY[4, ordinality::int], statement
        FROM mark, distid_state.widening_checks(tbl, col), unnest(ARRAY[
            format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (%s) NO INHERIT NOT VALID', rel, check_name, expression),
            format('COMMENT ON CONSTRAINT %I ON %s IS %L', check_name, rel, remark)
        ]) WITH ORDINALITY statements (statement)
        WHERE is_valid IS NULL
    ) statements (place, statement)
    ORDER BY place, statement
$$;
COMMENT ON FUNCTION distid_state.widening_additions IS
    'Internal: the statements that add the shadows, triggers and checks that are still missing';

CREATE OR REPLACE FUNCTION distid_state.widening_trigger_removals(tbl regclass, col name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT unnest(ARRAY[format('DROP TRIGGER %I ON %s', tgname, rel),
                        format('DROP FUNCTION %s', tgfoid::regprocedure)])
    FROM distid_state.widening_columns(tbl, col), distid_state.widening_triggers(rel, shadow_num)
$$;
COMMENT ON FUNCTION distid_state.widening_trigger_removals IS
    'Internal: the statements that drop the triggers of the shadows';

CREATE OR REPLACE FUNCTION distid_state.widening_prepare(tbl regclass, col name, max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    rels regclass[];
    deadline timestamptz;
BEGIN
    PERFORM distid_state.widening_check(tbl, col);
    IF NOT EXISTS (SELECT FROM distid_state.widening_additions(tbl, col)) THEN
        RETURN;
    END IF;
    rels := distid_state.migration_relations(tbl, col, online => true);
    deadline := distid_state.widening_lock(rels, max_lock);
    PERFORM distid_state.widening_run(ARRAY(SELECT distid_state.widening_additions(tbl, col)), rels, deadline);

    -- A rehearsal of the swap, so that what would stop it is found before any row is written.
    BEGIN
        PERFORM distid_state.widening_run(
            ARRAY(SELECT distid_state.widening_swap_statements(tbl, col, rehearsal => true)), rels, deadline);
        RAISE SQLSTATE 'DI000';
    -- A view that groups by a primary key ends it early, since that key has no index yet.
    EXCEPTION WHEN SQLSTATE 'DI000' OR grouping_error THEN NULL;
    END;
END
$$;
COMMENT ON FUNCTION distid_state.widening_prepare IS
    'Internal: the first step of a widening; adds the shadow columns';

CREATE OR REPLACE FUNCTION @extschema@.key_widening_cancel(tbl regclass, col name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rels regclass[];
    statement text;
BEGIN
    PERFORM distid_state.migration_check_arguments(tbl, col);
    rels := ARRAY(SELECT rel FROM distid_state.widening_columns(tbl, col) WHERE shadow_num IS NOT NULL
                  GROUP BY rel ORDER BY min(level), rel <> tbl, rel);
    IF rels <> '{}' THEN
        PERFORM distid_state.migration_check_isolation('key_widening_cancel');
        PERFORM distid_state.migration_lock(rels);
    END IF;
    IF distid_state.widening_saved(tbl, col) IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the widening of %s.%I can no longer be cancelled', tbl, col),
            DETAIL = 'Its columns have been swapped, and are bigint.',
            HINT = 'Run the rest of key_widening_plan.';
    END IF;
    -- A shadow takes its checks and indexes with it.
    FOREACH statement IN ARRAY ARRAY(SELECT distid_state.widening_trigger_removals(tbl, col)) || ARRAY(
        SELECT distid_state.migration_as_owner(rel, format('ALTER TABLE %s DROP COLUMN %I', rel, shadow))
        FROM distid_state.widening_columns(tbl, col) JOIN pg_attribute ON (attrelid, attnum) = (rel, shadow_num)
        WHERE attislocal ORDER BY level)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.key_widening_cancel(regclass, name) IS
    'Before the swap, removes all that the statements of key_widening_plan have added';

-- The swap: in one short transaction, each shadow takes the place of its column. Nothing here may
-- read a table's rows. What must do so is left to finish.sql.

CREATE OR REPLACE FUNCTION distid_state.widening_identity(rel regclass, att name, seq regclass)
RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- An identity cannot move to another column, so its sequence is made again under its name.
    RETURN QUERY
    SELECT concat(
        format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %s '
               'INCREMENT %s CACHE %s', rel, att, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
               seq, seqstart, seqincrement, seqcache),
        ' MINVALUE ' || coalesce(nullif(seqmin, -type_max - 1), -9223372036854775808),
        ' MAXVALUE ' || nullif(seqmax, type_max), CASE WHEN seqcycle THEN ' CYCLE' END,
        CASE WHEN seqmax = type_max THEN ' MAXVALUE 9223372036854775807' END, ')')
    FROM pg_sequence, pg_attribute,
         LATERAL (SELECT CASE seqtypid WHEN 'int2'::regtype THEN 32767 ELSE 2147483647 END) limits (type_max)
    WHERE seqrelid = seq AND (attrelid, attname) = (rel, att);
    RETURN QUERY
    SELECT format('ALTER SEQUENCE %s SET %s', seq, CASE relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END)
    FROM pg_class WHERE oid = seq AND relpersistence <> 't';
    RETURN QUERY EXECUTE format('SELECT format($1, $2, last_value, is_called) FROM %s', seq)
        USING 'SELECT setval(%L, %s, %L)', seq;
    RETURN QUERY SELECT distid_state.migration_properties('pg_class'::regclass, seq, 0);
END
$$;
COMMENT ON FUNCTION distid_state.widening_identity IS
    'Internal: the statements that give a swapped column its identity back, at the same position';

CREATE OR REPLACE FUNCTION distid_state.widening_sequences(tbl regclass, col name) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT seq FROM distid_state.migration_sequences(tbl, col) JOIN pg_sequence ON seqrelid = seq
    WHERE identity_of IS NULL AND seqtypid <> 'int8'::regtype
$$;
COMMENT ON FUNCTION distid_state.widening_sequences IS
    'Internal: the narrow sequences that feed a key';

CREATE OR REPLACE FUNCTION distid_state.widening_not_nulls(rel regclass, att name) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('server_version_num')::int < 180000 THEN
        RETURN QUERY SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET NOT NULL', rel, att)
        FROM pg_attribute WHERE (attrelid, attname) = (rel, att) AND attnotnull;
        RETURN;
    END IF;
    -- From 18 on it is a constraint with a name, which a child may just inherit.
    RETURN QUERY
    WITH named AS (
        SELECT con.* FROM pg_constraint con JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
        WHERE contype = 'n' AND attname = att
          AND conrelid IN (SELECT rel UNION SELECT inhparent FROM pg_inherits WHERE inhrelid = rel)
    )
    SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, conname, pg_get_constraintdef(oid))
    FROM named
    WHERE conrelid = rel AND (conislocal OR conname NOT IN (SELECT conname FROM named WHERE conrelid <> rel));
END
$$;
COMMENT ON FUNCTION distid_state.widening_not_nulls IS
    'Internal: the statement that makes a swapped column NOT NULL, if the old one was';

CREATE OR REPLACE FUNCTION distid_state.widening_column_statements(tbl regclass, col name, rehearsal boolean)
RETURNS TABLE (place int [], statement text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH columns AS (SELECT * FROM distid_state.widening_columns(tbl, col)),
    owned AS (
        SELECT columns.*, objid::regclass AS seq, deptype = 'i' AS is_identity FROM columns
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    )
    SELECT ARRAY[1], format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, rel, shadow) FROM owned WHERE NOT is_identity
    UNION ALL
    SELECT ARRAY[1], format('ALTER SEQUENCE %s AS bigint', seq) FROM distid_state.widening_sequences(tbl, col) seq
    UNION ALL
    SELECT ARRAY[2, level], distid_state.migration_as_owner(rel, format('ALTER TABLE %s DROP COLUMN %I', rel, att))
    FROM columns WHERE is_local
    UNION ALL
    SELECT ARRAY[3], format('ALTER TABLE %s RENAME COLUMN %I TO %I', rel, shadow, att) FROM columns WHERE is_root
    UNION ALL
    SELECT ARRAY[4, -level], distid_state.migration_as_owner(rel, statement)
    FROM columns, distid_state.widening_not_nulls(rel, att) statement WHERE NOT rehearsal
    UNION ALL
    SELECT ARRAY[5], distid_state.migration_properties(con.tableoid, con.oid, 0)
    FROM columns JOIN pg_constraint con ON (conrelid, contype, conkey[1]) = (rel, 'n', num) WHERE NOT rehearsal
    UNION ALL
    SELECT ARRAY[5], format('ALTER TABLE %s DROP CONSTRAINT %I', rel, check_name)
    FROM distid_state.widening_checks(tbl, col) WHERE is_not_null
    UNION ALL
    SELECT ARRAY[6, ordinality::int], statement
    FROM owned, distid_state.widening_identity(rel, att, seq) WITH ORDINALITY statements (statement)
    WHERE is_identity AND NOT rehearsal
    UNION ALL
    SELECT ARRAY[7], distid_state.migration_creation(
        relowner, format('the default of %s.%I', columns.rel, att), creation)
    FROM columns JOIN pg_class class ON class.oid = rel
    JOIN pg_attrdef def ON (adrelid, adnum) = (rel, num),
    distid_state.migration_definition(def.tableoid, def.oid, 0)
    UNION ALL
    SELECT ARRAY[7], format('COMMENT ON COLUMN %s.%I IS NULL', rel, att) FROM columns
    UNION ALL
    SELECT ARRAY[8, ordinality::int], statement FROM columns,
        distid_state.migration_properties('pg_class'::regclass, rel, num) WITH ORDINALITY statements (statement)
$$;
COMMENT ON FUNCTION distid_state.widening_column_statements IS
    'Internal: the statements that put the shadows in the place of their columns';

CREATE OR REPLACE FUNCTION distid_state.widening_swap_statements(tbl regclass, col name, rehearsal boolean)
RETURNS TABLE (statement text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH replacements AS (SELECT * FROM distid_state.widening_indexes(tbl, col)),
    dependants AS (
        SELECT dependant.*, con,
               contype, convalidated, replacement, original,
               contype = 'f' AND distid_state.widening_is_postponed(con) AS is_postponed,
               -- A rehearsal has no replacements, and so no keys.
               rehearsal AND (kind = 'index' AND relkind <> 'm' OR contype <> 'c') AS is_skipped
        FROM distid_state.migration_dependants(tbl, col, online => true) dependant
        LEFT JOIN pg_class class ON class.oid = rel
        LEFT JOIN pg_constraint con ON (con.tableoid, con.oid) = (catalog, object)
        LEFT JOIN replacements
            ON original = CASE WHEN kind = 'index' THEN object WHEN contype <> 'f' THEN conindid END
    ),
    remade AS (SELECT * FROM dependants WHERE is_skipped IS NOT TRUE AND is_postponed IS NOT TRUE)
    SELECT statement FROM (
        SELECT ARRAY[1, ordinality::int], statement
        FROM distid_state.widening_trigger_removals(tbl, col) WITH ORDINALITY statements (statement)
        UNION ALL
        -- Replacements whose index has been dropped since.
        SELECT DISTINCT ARRAY[1], format('DROP INDEX %s', objid::regclass)
        FROM distid_state.widening_columns(tbl, col)
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, shadow_num)
        JOIN pg_index ON (classid, objid) = ('pg_class'::regclass, indexrelid)
        WHERE objid::regclass::text NOT IN (SELECT replacement FROM replacements)
        UNION ALL
        SELECT ARRAY[2, removal_place], removal FROM dependants
        UNION ALL
        SELECT 3 || place, statement FROM distid_state.widening_column_statements(tbl, col, rehearsal)
        UNION ALL
        SELECT ARRAY[4, place], CASE
            WHEN replacement IS NULL THEN distid_state.migration_creation(creator, label, creation || CASE
                WHEN convalidated AND (contype IN ('c', 'n') OR contype = 'f' AND relkind = 'r')
                THEN ' NOT VALID' ELSE '' END)
            WHEN kind = 'index'
            THEN format('ALTER INDEX %s RENAME TO %I', replacement, (parse_ident(original::text))[2])
            ELSE format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s USING INDEX %I%s', rel, (con).conname,
                        CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END,
                        (parse_ident(replacement))[2], distid_state.migration_deferral(con)) END
        FROM remade LEFT JOIN pg_class class ON class.oid = rel WHERE creation IS NOT NULL
        UNION ALL
        SELECT ARRAY[4, place, ordinality::int], statement
        FROM remade, distid_state.migration_properties(catalog, object, part) WITH ORDINALITY statements (statement)
        UNION ALL
        -- In place of an index, a rehearsal parses its expressions.
        SELECT ARRAY[4, 0], distid_state.migration_creation(owner, label, format('SELECT %s FROM ONLY %s LIMIT 0',
                   concat_ws(', ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid)), rel))
        FROM dependants JOIN pg_index ON indexrelid = object
        WHERE is_skipped AND kind = 'index' AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
        UNION ALL
        SELECT ARRAY[6], distid_state.migration_recompilations(ARRAY(
            SELECT rel FROM dependants UNION SELECT rel FROM distid_state.widening_columns(tbl, col)))
        WHERE NOT rehearsal
        UNION ALL
        SELECT ARRAY[7], distid_state.widening_saving(tbl, col) WHERE NOT rehearsal
    ) statements (place, statement)
    WHERE statement IS NOT NULL
    ORDER BY place, statement
$$;
COMMENT ON FUNCTION distid_state.widening_swap_statements IS
    'Internal: the statements of the swap, or those of them that work before the shadows are filled';

CREATE OR REPLACE FUNCTION distid_state.widening_swap(tbl regclass, col name, max_lock interval) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
    is_locked boolean;
    statement text;
    rels regclass[];
    deadline timestamptz;
BEGIN
    -- Checked once to spare the application a stall in vain, and again because it waited.
    FOREACH is_locked IN ARRAY ARRAY[false, true] LOOP
        IF is_locked THEN
            rels := distid_state.migration_relations(tbl, col, online => true);
            deadline := distid_state.widening_lock(rels, max_lock);
        END IF;
        PERFORM distid_state.widening_check(tbl, col);
        IF NOT distid_state.widening_is_needed(tbl, col) THEN
            RETURN;
        END IF;
        SELECT steps.statement INTO statement
        FROM distid_state.widening_early_steps(tbl, col, max_lock, 10000) steps;
        IF FOUND THEN
            PERFORM distid_state.widening_out_of_order(tbl, col, format('This is still to do: %s', statement));
        END IF;
    END LOOP;
    PERFORM distid_state.widening_run(
        ARRAY(SELECT distid_state.widening_swap_statements(tbl, col, rehearsal => false)), rels, deadline);
END
$$;
COMMENT ON FUNCTION distid_state.widening_swap IS
    'Internal: the step of a widening that makes the shadows the real columns';

-- What Citus stops: changes to the keys of its tables, and counters.

-- `job` is 'migrate', 'widen' or 'revert'.
CREATE OR REPLACE FUNCTION distid_state.citus_blockers(tbl regclass, col name, job text) RETURNS
    TABLE (code text, problem text, remedy text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM distid_state.citus_tables()) THEN
        RETURN;
    ELSIF distid_state.citus_is_worker() AND tbl IN (SELECT rel FROM distid_state.citus_tables()) THEN
        RETURN QUERY SELECT '0A000', format('Table %s is a Citus table, and this node is a worker.', tbl),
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
                  AND NOT EXISTS (SELECT FROM distid_state.migration_sequences(rel, att))
             THEN format(' Or run ALTER TABLE %s ALTER COLUMN %I TYPE bigint first.', rel, att) END)
    FROM distid_state.migration_columns(tbl, col) JOIN distid_state.citus_tables() USING (rel)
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

-- What Citus's catalogs say, and what distid_check() finds in them. Without Citus, all is empty.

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
            ON (attrelid, attnum) = (logicalrelid, substring(partkey FROM ':varattno ([0-9]+)')::int);
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.citus_tables IS
    'Internal: the tables that Citus manages, each with its distribution column if it has one';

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
    SELECT 'warning', name,
           format('ALTER %s has set it to "%s". Citus sends that command to every node, and nodes that share '
                  'a worker ID make the same snowflakes.', target, value),
           CASE name WHEN 'distid.worker_id' THEN format('Run ALTER %s SET distid.worker_id = citus.', target)
                ELSE format('Run ALTER %s RESET %s.', target, name) END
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

-- Copying global tags to Citus's workers. Only settings and rights are copied: each node fetches its
-- numbers from the one counter. Citus's own copy of a sequence would start at the group ID times 2^48,
-- lose max_id, refuse ALTER, and be the same on a promoted clone as on its source.

CREATE OR REPLACE FUNCTION distid_state.global_tags() RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(relname, jsonb_build_object(
        'options', ARRAY[seqstart, seqcache, seqincrement, seqmax],
        'description', coalesce(obj_description(oid, 'pg_class'), ''),
        'roles', CASE WHEN relacl IS NULL THEN '{public}' ELSE ARRAY(
            SELECT DISTINCT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END
            FROM aclexplode(nullif(relacl, '{}')) WHERE privilege_type = 'SELECT' AND grantee <> relowner) END
    )), '{}')
    FROM pg_class JOIN pg_sequence ON seqrelid = oid WHERE relnamespace = 'distid_global_tags'::regnamespace
$$;
COMMENT ON FUNCTION distid_state.global_tags IS 'Admin: the settings and rights of each global tag, by its name';

CREATE OR REPLACE FUNCTION distid_state.match_global_tags(wanted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
    tag text;
    own jsonb;
    model jsonb;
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
    failures text;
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
    PERFORM distid_state.migration_check_isolation('segment_distribute');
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

CREATE OR REPLACE FUNCTION distid_state.widening_findings() RETURNS
    TABLE (severity text, subject text, problem text, remedy text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'warning', attrelid::regclass::text, 'An online widening of one of its columns is not finished.',
           'Unless it is running now, run the rest of key_widening_plan, or call key_widening_cancel.'
    FROM pg_description JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid)
    WHERE classoid = 'pg_class'::regclass AND attinhcount = 0 AND starts_with(description, 'distid: ')
      AND (description = distid_state.widening_mark() OR distid_state.widening_saved(attrelid, attname) IS NOT NULL)
$$;
COMMENT ON FUNCTION distid_state.widening_findings IS 'Internal: the tables that are halfway through a widening';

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
        'widening_findings', 'default_findings', 'tag_findings', 'partition_findings', 'citus_findings']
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

-- Which generator feeds which column, and how much room is left. Only catalogs and sequences are read.

CREATE OR REPLACE FUNCTION distid_state.fed_columns() RETURNS TABLE (
    rel regclass,
    att name,
    kind text,       -- 'sequence', 'tag' or 'snowflake'
    seq regclass,    -- NULL for snowflakes, and for a tag that does not exist
    argument text,   -- the tag, or a worker ID if the call names one
    is_bare boolean  -- the column gets the generator's number as it is
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET standard_conforming_strings = on AS $$
    WITH columns AS NOT MATERIALIZED (
        SELECT attrelid AS rel, attname AS att, attnum AS num, atttypid, atthasdef, relnamespace AS home
        FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
        WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't' AND attnum > 0 AND NOT attisdropped
          AND attgenerated = '' AND relnamespace <> 'pg_catalog'::regnamespace
    ),
    -- Given no table, pg_get_expr takes no lock.
    sources (rel, att, home, class, object, source) AS MATERIALIZED (
        SELECT rel, att, home, def.tableoid, def.oid, pg_get_expr(adbin, 0)
        FROM columns JOIN pg_attrdef def ON (adrelid, adnum) = (rel, num)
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
        WHERE strpos(source, 'nextval(') > 0
        UNION ALL
        SELECT rel, att, 'sequence', seq, NULL, source
        FROM sources, distid_state.sequences_in(source, home) seq
        WHERE source ~* 'nextval' AND (class IS NULL OR strpos(source, 'nextval((') > 0)
        UNION ALL
        SELECT rel, att, 'tag', tags.oid, tag, source
        FROM sources CROSS JOIN regexp_matches(
            source, E'\\msegment_next\\s*\\((?:tag => )?\\(?''((?:[^'']|'''')*)''(?:::[a-z ]+\\)?)*\\)', 'gi') found
        CROSS JOIN replace(found[1], '''''', '''') tag
        LEFT JOIN pg_class tags ON relname = tag::name AND relname::text = tag AND relkind = 'S'
            AND relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace)
        UNION ALL
        SELECT rel, att, 'snowflake', NULL, found[1], source
        FROM sources, regexp_matches(source, E'\\msnowflake_next\\s*\\((?:(?:worker_id => )?[('']*([0-9]+))?', 'gi') found
    ),
    feeds (rel, att, kind, seq, argument, is_bare) AS (
        -- Without its strings and its assignment, such a source has no operator and one call.
        SELECT rel, att, kind, seq, argument, rest !~ E'[-+*/%<>|&#^]' AND rest !~ E'\\w\\s*\\(.*\\w\\s*\\('
        FROM calls, regexp_replace(source, E'''[^'']*''|"[^"]*"|=>|\\mselect\\M', '', 'gi') rest
        UNION
        -- An identity, or an owned sequence that the application calls itself.
        SELECT rel, att, 'sequence', seqrelid, NULL, true
        FROM columns JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE (rel, att) NOT IN (SELECT rel, att FROM calls)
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

CREATE OR REPLACE FUNCTION distid_state.column_links() RETURNS
    TABLE (from_rel regclass, from_att name, to_rel regclass, to_att name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT target_rel, target_att, rel, att FROM distid_state.migration_foreign_keys()
    UNION ALL
    SELECT inhparent, attname, inhrelid, attname
    FROM pg_inherits JOIN pg_attribute ON attrelid = inhrelid AND attinhcount > 0
    JOIN pg_type type ON type.oid = atttypid AND typcategory = 'N'
$$;
COMMENT ON FUNCTION distid_state.column_links IS
    'Internal: where the numbers of a column go next, by foreign key or inheritance';

CREATE OR REPLACE FUNCTION distid_state.fed_keys() RETURNS TABLE (
    rel regclass,
    att name,
    declared regtype,
    kind text,
    seq regclass,
    is_bare boolean,
    room bigint,     -- the largest value that the key and all its references can hold
    narrowest text   -- the column that sets it
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE fed AS MATERIALIZED (SELECT DISTINCT rel, att, kind, seq, is_bare FROM distid_state.fed_columns()),
    links AS MATERIALIZED (SELECT * FROM distid_state.column_links()),
    reached (rel, att, holder_rel, holder_att) AS (
        SELECT rel, att, rel, att FROM fed
        UNION
        SELECT rel, att, to_rel, to_att FROM reached JOIN links ON (from_rel, from_att) = (holder_rel, holder_att)
    ),
    rooms AS MATERIALIZED (
        SELECT type.oid AS type, room
        FROM pg_type type JOIN (
            VALUES ('int2'::regtype, 32767), ('int4', 2147483647), ('int8', 9223372036854775807)
        ) integers (base, room) ON base = CASE typtype WHEN 'd' THEN distid_state.migration_base_type(type.oid)
                                                       ELSE type.oid END
    ),
    limits AS (
        SELECT DISTINCT ON (rel, att) rel, att, room,
               format('column %s.%I (%s)', holder_rel, holder_att, atttypid::regtype) AS narrowest
        FROM reached JOIN pg_attribute ON (attrelid, attname) = (holder_rel, holder_att)
        JOIN rooms ON type = atttypid
        ORDER BY rel, att, room, (holder_rel, holder_att) <> (rel, att), attinhcount, holder_rel, holder_att
    )
    SELECT rel, att, atttypid::regtype, kind, seq, is_bare, room, narrowest
    FROM fed JOIN limits USING (rel, att) JOIN pg_attribute ON (attrelid, attname) = (rel, att)
    WHERE atttypid IN (SELECT type FROM rooms)
      -- Citus uses up a worker's copy of a narrow sequence on purpose. The Citus coordinator has the real one.
      AND NOT (distid_state.citus_is_worker() AND rel IN (SELECT rel FROM distid_state.citus_tables())
               AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = seq AND seqtypid <> 'int8'::regtype))
$$;
COMMENT ON FUNCTION distid_state.fed_keys IS
    'Internal: the integer columns that a generator feeds, with the narrowest column that holds their values';

CREATE OR REPLACE FUNCTION distid_state.key_gauges() RETURNS TABLE (
    rel regclass, att name, declared regtype, kind text, seq regclass, highest bigint, ceiling bigint,
    share_used float8, limited_by text, by_column boolean, is_full boolean, cycles boolean, is_bare boolean,
    obstacle text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- A descending sequence is mirrored, so that one rule serves both directions.
    SELECT rel, att, declared, kind, seq,
           CASE WHEN last_id IS NOT NULL OR next_id <> seqstart THEN coalesce(last_id, next_id - seqincrement) END::bigint,
           (direction * ceiling)::bigint,
           CASE WHEN obstacle IS NOT NULL THEN NULL
                WHEN direction * next_id > ceiling THEN 1
                ELSE greatest(coalesce(direction * last_id, direction * next_id - 1) - floor + 1, 0)
                     / (ceiling - least(floor, ceiling) + 1) END::float8,
           CASE WHEN by_column THEN narrowest WHEN kind = 'tag' THEN format('tag %L', relname)
                ELSE format('sequence %s', seq) END,
           by_column,
           direction * next_id > ceiling,
           seqcycle AND own_end <= column_end,
           is_bare,
           obstacle
    FROM distid_state.fed_keys() JOIN pg_sequence ON seqrelid = seq JOIN pg_class ON oid = seq,
    sign(seqincrement::numeric) direction,
    LATERAL (
        SELECT CASE direction WHEN 1 THEN seqmax ELSE -seqmin::numeric END AS own_end,
               CASE direction WHEN 1 THEN room ELSE room::numeric + 1 END AS column_end,
               CASE WHEN kind = 'tag' THEN seqstart WHEN direction = 1 THEN seqmin
                    ELSE -seqmax::numeric END AS own_floor
    ) ends,
    LATERAL (
        SELECT least(own_end, column_end) AS ceiling, column_end <= own_end AS by_column,
               CASE WHEN column_end <= own_end THEN greatest(least(own_floor, 1), -column_end) ELSE own_floor END AS floor
    ) span,
    distid_state.sequence_position(seq)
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

-- How far a sequence or a tag has come. Nothing here draws a number or waits for DDL.

CREATE OR REPLACE FUNCTION distid_state.monitored_last_value(seq regclass) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- The portable edition's owner may lack the right, and PostgreSQL 18 would then just say NULL.
    IF NOT has_sequence_privilege(seq, 'SELECT, USAGE') THEN
        RAISE insufficient_privilege;
    END IF;
    -- By OID alone: a query by name could be led to a view, which would then run with these rights.
    RETURN pg_sequence_last_value(seq);
END
$$;
COMMENT ON FUNCTION distid_state.monitored_last_value IS
    'Monitoring: the last value of any sequence, since pg_monitor may read none';

CREATE OR REPLACE FUNCTION distid_state.sequence_position(
    seq regclass,
    OUT last_id bigint,    -- NULL before the first number
    OUT next_id numeric,   -- may lie past the sequence's end
    OUT obstacle text)     -- why neither is known
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    monitors boolean := has_function_privilege('distid_state.monitored_last_value(regclass)', 'EXECUTE');
    options record;
    live record;
BEGIN
    SELECT seqstart, seqincrement, seqmax,
           relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) AS is_tag,
           has_schema_privilege(relnamespace, 'USAGE') AND has_sequence_privilege(seq, 'SELECT') AS is_readable
    INTO STRICT options FROM pg_sequence JOIN pg_class ON oid = seqrelid WHERE seqrelid = seq;

    -- A tag's sequence shows only what it has reserved.
    IF options.is_tag AND monitors THEN
        SELECT * INTO live FROM distid_state.tag_status(seq);
        next_id := coalesce(live.next_id, live.reserved_to::numeric + options.seqincrement);
        IF next_id IS NULL THEN
            RAISE lock_not_available;
        END IF;
        last_id := CASE WHEN next_id > options.seqstart THEN next_id - options.seqincrement END;
    ELSE
        IF monitors AND NOT has_sequence_privilege(seq, 'SELECT, USAGE') THEN
            last_id := distid_state.monitored_last_value(seq);
        ELSE
            last_id := pg_sequence_last_value(seq);
        END IF;
        next_id := coalesce(last_id::numeric + options.seqincrement, options.seqstart);
        IF last_id IS NULL AND options.is_readable THEN
            -- It has given no number since it was made or restarted.
            EXECUTE format('SELECT last_value FROM %s', seq) INTO next_id;
        ELSIF last_id IS NULL AND NOT monitors AND NOT has_sequence_privilege(seq, 'USAGE') THEN
            RAISE insufficient_privilege;
        END IF;
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    SELECT NULL, NULL, 'rights' INTO last_id, next_id, obstacle;
-- It is being altered, was just dropped, or is unlogged on a standby.
WHEN OTHERS THEN
    SELECT NULL, NULL, 'busy' INTO last_id, next_id, obstacle;
END
$$;
COMMENT ON FUNCTION distid_state.sequence_position IS
    'Internal: the last and the next number of a sequence or tag, as far as the caller may see them';

-- What belongs to the extension, and which of that a dump carries.

CREATE OR REPLACE FUNCTION distid_state.members() RETURNS TABLE (classid oid, objid oid)
STABLE ROWS 200 LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT d.classid, d.objid
    FROM pg_depend d JOIN pg_extension e ON (e.tableoid, e.oid) = (d.refclassid, d.refobjid)
    WHERE d.deptype = 'e' AND e.extname = 'distid'
$$;
COMMENT ON FUNCTION distid_state.members() IS 'Private: the objects that distid has installed';

SELECT pg_extension_config_dump('distid_state.mark', '');
SELECT pg_extension_config_dump('distid_state.layout_epoch', '');
SELECT pg_extension_config_dump('distid_state.layout_bits', '');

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
        IF EXISTS (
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

