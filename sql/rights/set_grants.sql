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
