//! Turning the portable edition into the extension in place.

use support::{
    Client, DATABASE, Edition, Load, OWNER, Pending, Run, Server, Sql, assert_contains,
    assert_no_repeat, owned_database,
};

use crate::restoring::{ROWS, SHOP, assert_shop_goes_on};
use crate::{NEXT, app, next};

const ADOPT: &str = "CREATE EXTENSION distid VERSION 'portable'; ALTER EXTENSION distid UPDATE";

/// The portable edition on a server that could run the extension.
fn start() -> (Server, Client) {
    Edition::Portable.start_with(Edition::Extension.builder().fake_clock())
}

/// Each member of the extension with its owner, rights and definition, and whatever else has our names.
fn members(session: &mut Client) -> Vec<String> {
    session.column(
        "SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), owner::regrole, definition,
                    ARRAY(SELECT unnest(acl)::text ORDER BY 1),
                    ARRAY(SELECT unnest(initprivs)::text FROM pg_init_privs WHERE objoid = objid ORDER BY 1),
                    (classid, objid) IN (TABLE members)) COLLATE \"C\"
         FROM (SELECT tableoid, oid, proowner, coalesce(proacl, acldefault('f', proowner)),
                      CASE WHEN proname <> 'home_database' THEN pg_get_functiondef(oid) END FROM pg_proc WHERE prokind <> 'a' AND oid > 16383
               UNION ALL SELECT tableoid, oid, relowner, relacl, relkind::text FROM pg_class
               UNION ALL SELECT tableoid, oid, nspowner, nspacl, NULL FROM pg_namespace)
             AS o (classid, objid, owner, acl, definition)
         WHERE (classid, objid) IN (TABLE members)
            OR pg_describe_object(classid, objid, 0) ~ 'distid_(state|configure|\\w*portable)'
         ORDER BY 1"
            .replace("TABLE members", "SELECT * FROM distid_state.members()")
            .as_str(),
    )
}

#[track_caller]
fn assert_like_a_new_extension(server: &Server) {
    Edition::Extension.create_database(server, "new");
    let [adopted, new] = [DATABASE, "new"].map(|name| members(&mut server.connect_to(name)));
    // The rights that a function is born with are not recorded unless something was granted.
    let plain = |line: &String| line.replace("{=X/postgres,postgres=X/postgres}", "{}");
    let [adopted, new] = [adopted, new].map(|lines| lines.iter().map(plain).collect::<Vec<_>>());
    for (adopted, new) in adopted.iter().zip(&new) {
        assert_eq!(adopted, new);
    }
    assert_eq!(adopted.len(), new.len());
}

#[test]
fn rows_defaults_and_state_stay_and_no_id_repeats() {
    let (server, mut owner) = start();
    owner.run(SHOP);
    let untouched = "SELECT c.relfilenode, d.xmin, d.adbin FROM pg_class c
                     LEFT JOIN pg_attrdef d ON d.adrelid = c.oid WHERE relname ~ '^orders' ORDER BY c.oid, d.oid";
    let (before, rows) = (owner.text(untouched), owner.text(ROWS));
    let mut pooled = app(&server);
    let unstored = next(&mut pooled);

    server.connect_to(DATABASE).run(ADOPT);
    server.set_clock(-60.0);
    pooled.error(NEXT, "58000");
    server.set_clock(0.0);
    assert!(next(&mut pooled) > unstored);
    assert_shop_goes_on(&mut pooled, &rows);
    assert_eq!(owner.text(untouched), before);
    assert_like_a_new_extension(&server);

    owner.run("SELECT segment_alter('order', step => 5), segment_next('closed')");
    let dump = server
        .tool("pg_dump")
        .args(["-U", OWNER, DATABASE])
        .succeeds();
    let others = dump.replace("FUNCTION distid_tags.closed()", "");
    assert!(!others.contains(" FUNCTION "), "{dump}");
    assert_contains(dump, &["CREATE SEQUENCE distid_tags.closed"]);
}

#[test]
fn closed_tag_that_was_restored_without_owners_stays_closed_in_dumps() {
    let (server, mut owner) = start();
    owner.run(
        "CREATE SEQUENCE distid_tags.closed MINVALUE -1 START 1;
         GRANT SELECT, UPDATE ON distid_tags.closed TO pg_database_owner",
    );
    server.connect_to(DATABASE).run(ADOPT);
    app(&server).error("SELECT segment_next('closed')", "42501");
    let dump = server.tool("pg_dump").arg(DATABASE).succeeds();
    assert_contains(dump, &["ON SEQUENCE distid_tags.closed"]);
}

#[test]
fn function_that_was_revoked_from_public_stays_so_also_in_dumps() {
    let (server, mut owner) = start();
    owner.run(
        "REVOKE EXECUTE ON FUNCTION uuid_v1, uuid_v4 FROM PUBLIC;
         GRANT EXECUTE ON FUNCTION uuid_v4 TO app;
         CREATE TYPE distid_state.other AS (n int)",
    );
    server.connect_to(DATABASE).run(ADOPT);
    let dump = server.tool("pg_dump").arg(DATABASE).succeeds();
    server.create_empty_database("copy", "UTF8");
    server.psql("copy", &dump);
    for database in [DATABASE, "copy"] {
        let mut app = server.connect_as(database, "app");
        app.pg_error("SELECT uuid_v1()", "42501");
        app.run("SELECT uuid_v4()");
        server.connect_as(database, OWNER).run("SELECT uuid_v1()");
    }
}

#[test]
fn sessions_that_keep_drawing_never_repeat() {
    let (server, mut owner) = start();
    owner.run("SELECT segment_create('order')");
    let mut open = app(&server);
    open.run("BEGIN");
    let first = next(&mut open);
    // A call that is under way finds its sequence or function gone.
    let allowed = &["XX000", "42P01", "42883", "42704"];
    let loads = [NEXT, "SELECT segment_next('order')"]
        .map(|call| Load::start([app(&server), app(&server)], call, allowed));
    loads.iter().for_each(Load::await_ids);

    let mut superuser = server.connect_to(DATABASE);
    superuser.run("BEGIN; CREATE EXTENSION distid VERSION 'portable'; SET lock_timeout = '1min'");
    let update = Pending::waiting(&server, superuser, "ALTER EXTENSION distid UPDATE", "Lock");
    server.set_clock(0.9);
    let last = next(&mut open);
    server.set_clock(0.0);
    open.run("COMMIT");
    let (mut superuser, result) = update.finish();
    result.unwrap();
    superuser.run("COMMIT");

    assert!(next(&mut open) > last && last > first);
    for load in loads {
        load.await_ids();
        assert_no_repeat(load.finish().concat());
    }
}

#[test]
fn only_a_superuser_adopts_and_only_a_whole_portable_edition() {
    let (server, mut owner) = start();
    let mut superuser = server.connect_to(DATABASE);
    owner.pg_error(ADOPT, "42501");
    assert_contains(
        owner.error("CREATE EXTENSION distid", "42P06"),
        &["portable"],
    );
    server.connect().error(ADOPT, "55000");

    superuser.run("CREATE EXTENSION distid VERSION 'portable'");
    owner.pg_error("ALTER EXTENSION distid UPDATE", "42501");
    superuser.run("DROP EXTENSION distid");
    next(&mut owner);

    owner.run("DROP FUNCTION uuid_v1()");
    assert_contains(superuser.error(ADOPT, "55000"), &["uuid_v1"]);
}

#[test]
fn adoption_is_refused_if_snowflakes_would_stop() {
    let (server, mut owner) = start();
    owner.run("SELECT distid_configure(7, 'twitter'), 1; SELECT snowflake_next()");
    let refusal = server.connect_to(DATABASE).error(ADOPT, "55000");
    assert_contains(refusal, &["twitter"]);
    next(&mut owner);
}

#[test]
fn nothing_that_the_owner_changed_survives_or_runs() {
    let (server, mut owner) = start();
    owner.run(
        "CREATE FUNCTION public.trap(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
             IF current_user <> 'owner' THEN RAISE 'ran as %', current_user; END IF;
             RETURN $1;
         END $$;
         CREATE OR REPLACE FUNCTION uuid_v4() RETURNS uuid SECURITY DEFINER RETURN trap(NULL)::uuid;
         CREATE OR REPLACE FUNCTION distid_state.members() RETURNS TABLE (classid oid, objid oid)
             LANGUAGE sql AS 'SELECT public.trap(''0'')::oid, 0::oid';
         CREATE FUNCTION distid_state.seal(text) RETURNS text SECURITY DEFINER RETURN trap($1);
         ALTER FUNCTION snowflake_next() SET search_path = public;
         ALTER FUNCTION segment_create SET search_path = public;
         GRANT EXECUTE ON FUNCTION segment_create, snowflake_reset_clock TO app WITH GRANT OPTION;
         GRANT ALL ON SCHEMA distid_state TO app;
         GRANT ALL ON distid_state.mark, distid_state.public_id_keys TO app;
         ALTER SEQUENCE distid_state.mark SET UNLOGGED;
         CREATE RULE leak AS ON DELETE TO snowflake_status DO INSTEAD SELECT rolpassword FROM pg_authid;
         CREATE INDEX folded ON distid_state.public_id_keys ((prefix || trap('')))",
    );
    app(&server).run("GRANT EXECUTE ON FUNCTION snowflake_reset_clock TO PUBLIC");
    let mut superuser = server.connect_to(DATABASE);
    assert_contains(superuser.error(ADOPT, "55000"), &["public_id_keys"]);

    owner.run("DROP INDEX distid_state.folded; CREATE TABLE distid_state.notes ()");
    assert_contains(superuser.pg_error(ADOPT, "2BP01"), &["notes"]);
    owner.run("DROP TABLE distid_state.notes");
    superuser.run(ADOPT);
    assert_like_a_new_extension(&server);
    assert_eq!(
        owner.text("SELECT count(*) FROM pg_rules WHERE rulename = 'leak'"),
        "0"
    );
}

#[test]
fn what_was_revoked_from_pg_monitor_stays_so_through_a_dump() {
    let (server, mut owner) = start();
    owner.run("REVOKE ALL ON segment_status FROM pg_monitor; REVOKE ALL ON FUNCTION distid_check FROM pg_monitor");
    server.connect_to(DATABASE).run(ADOPT);
    owned_database(&server, "copy");
    server.psql("copy", &server.tool("pg_dump").arg(DATABASE).succeeds());
    let rights = "SELECT has_table_privilege('pg_monitor', 'segment_status', 'SELECT'),
                         has_function_privilege('pg_monitor', 'distid_check()', 'EXECUTE'),
                         has_table_privilege('pg_monitor', 'snowflake_status', 'SELECT')";
    for database in [DATABASE, "copy"] {
        assert_eq!(server.connect_to(database).text(rights), "f|f|t");
    }
}

#[test]
fn schema_cannot_be_renamed_while_its_functions_change_hands() {
    let (server, mut owner) = start();
    let mut open = app(&server);
    open.run("BEGIN; SELECT snowflake_next()");
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("CREATE EXTENSION distid VERSION 'portable'; SET lock_timeout = '1min'");
    let update = Pending::waiting(&server, superuser, "ALTER EXTENSION distid UPDATE", "Lock");
    owner.run("SET lock_timeout = '50ms'");
    owner.pg_error("ALTER SCHEMA public RENAME TO elsewhere", "55P03");
    open.run("COMMIT");
    update.finish().1.unwrap();
}
