-- Whether the portable edition may be installed here, and as which role.
DO $$
DECLARE
    state oid := to_regnamespace('distid_state');
    installer oid := (SELECT nspowner FROM pg_namespace WHERE oid = state);
    in_extension boolean := current_setting('distid_script.in_extension');
    holder name := (
        SELECT extname FROM pg_extension e JOIN pg_depend ON (refclassid, refobjid) = (e.tableoid, e.oid)
        WHERE (classid, objid, deptype) = ('pg_namespace'::regclass, state, 'e'));
    may_become text := CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END;
    -- The generators run with their owner's rights. That is the database's owner, so that all its
    -- members are served alike, and no superuser's rights are lent to another role's database.
    owner oid := coalesce(
        (SELECT datdba FROM pg_database JOIN pg_roles r ON r.oid = datdba
         WHERE datname = current_database() AND NOT rolsuper AND pg_has_role(datdba, may_become)),
        installer, (SELECT oid FROM pg_roles WHERE rolname = current_user));
    changes_hands boolean := coalesce(installer <> owner, FALSE);
    present text := nullif(current_setting('distid_script.present_schema'), '');
    ours text[];  -- Each with its catalog: after pg_upgrade, a function and a relation can have one OID.
    taken text;
BEGIN
    IF current_setting('server_version_num')::int < 150000 THEN
        RAISE feature_not_supported USING
            MESSAGE = 'distid needs PostgreSQL 15 or later',
            DETAIL = format('This is PostgreSQL %s.', current_setting('server_version')),
            HINT = 'Upgrade the server first.';
    ELSIF in_extension AND EXISTS (SELECT FROM pg_extension WHERE extname = 'distid') THEN
        RAISE duplicate_object USING
            MESSAGE = 'the name distid is that of the extension',
            DETAIL = 'This is the portable edition, which cannot stand in for it, nor beside it.',
            HINT = 'Register it as distid_portable, in a database that has no distid yet.';
    ELSIF NOT in_extension AND (holder IS NOT NULL OR EXISTS (SELECT FROM pg_extension WHERE extname = 'distid')) THEN
        RAISE duplicate_object USING
            MESSAGE = format('this database has the extension %I', coalesce(holder, 'distid')),
            DETAIL = 'This file would replace its functions.',
            HINT = format('Keep the extension, and update it with ALTER EXTENSION %I UPDATE.', coalesce(holder, 'distid'));
    ELSIF in_extension AND state IS NOT NULL AND holder IS NULL THEN
        RAISE duplicate_object USING
            MESSAGE = 'this database has the portable edition already',
            DETAIL = 'It was installed by running the file, and is part of no extension.',
            HINT = 'Update it by running the file.';
    ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the portable edition does not support Citus',
            DETAIL = 'Citus would copy one worker ID to every node.',
            HINT = 'Install the extension, and set distid.worker_id = citus.';
    ELSIF NOT pg_has_role(installer, CASE installer WHEN owner THEN may_become ELSE 'USAGE' END) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "distid_state" belongs to another role',
            DETAIL = format('Its owner, %s, could replace what this file runs.', installer::regrole),
            HINT = format('Run the file as %s, or as a superuser.', installer::regrole);
    END IF;

    PERFORM set_config('distid_script.had_grants',
        EXISTS (SELECT FROM pg_namespace WHERE oid = to_regnamespace('@extschema@') AND nspacl IS NOT NULL)::text, true);
    IF NOT has_schema_privilege(owner, to_regnamespace('@extschema@'), 'CREATE') THEN
        IF NOT has_schema_privilege(to_regnamespace('@extschema@'), 'CREATE WITH GRANT OPTION') THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('role %s may not create objects in the schema @extschema@', owner::regrole),
                DETAIL = 'All of distid will belong to that role.',
                HINT = format('Name a new schema at the top of the file. Or have the schema''s owner run: '
                    'GRANT USAGE, CREATE ON SCHEMA @extschema@ TO %s;', owner::regrole);
        END IF;
        EXECUTE format('GRANT USAGE, CREATE ON SCHEMA @extschema@ TO %s', owner::regrole);
    END IF;
    -- A member that does not inherit has none of the rights for what follows.
    PERFORM set_config('role', pg_get_userbyid(owner), true) WHERE NOT (changes_hands OR pg_has_role(owner, 'USAGE'));

    -- What an earlier run put in its schema, which may have been renamed since. members() may be another
    -- role's code, so it is only read.
    ours := ARRAY(
        SELECT (o.catalog, o.oid)::text
        FROM pg_proc list, regexp_matches(list.prosrc, '''([^'' ]+)([.][^''(]+)([(][^'']*)?''', 'g') named,
        concat(coalesce(quote_ident(present), named[1]), named[2]) name,
        LATERAL (
            SELECT tableoid, oid, proowner FROM pg_proc WHERE oid = to_regprocedure(name || named[3])
            UNION ALL
            SELECT tableoid, oid, relowner FROM pg_class WHERE oid = to_regclass(name) AND relkind = 'v'
        ) o (catalog, oid, holder)
        WHERE (list.pronamespace, list.proname) = (state, 'members') AND o.holder = installer);
    SELECT string_agg(name, ', ') INTO taken
    FROM (
        SELECT name, 'pg_proc'::regclass::oid, to_regprocedure(name)::oid FROM unnest(@public_routines@) name
        UNION ALL
        SELECT name, 'pg_class'::regclass::oid, to_regclass(name)::oid FROM unnest(@public_views@) name
    ) wanted (name, catalog, oid)
    WHERE oid IS NOT NULL AND (catalog, oid)::text <> ALL (ours);
    IF taken IS NOT NULL THEN
        RAISE duplicate_function USING
            MESSAGE = 'this database has objects of its own with distid''s names',
            DETAIL = format('They are %s.', taken),
            HINT = 'Rename them, or name another schema at the top of the file.';
    END IF;

    PERFORM set_config('distid_script.owner', owner::text, true), set_config('distid_script.ours', ours::text, true),
        set_config('distid_script.changes_hands', CASE WHEN changes_hands THEN 'on' ELSE 'off' END, true);
END
$$;
