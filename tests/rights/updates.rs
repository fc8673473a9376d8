//! Rights across `ALTER EXTENSION distid UPDATE`.

use std::fs;

use support::{Client, Server, Sql, assert_contains, repository};

use crate::planted::{assert_binds_nothing_of_keepers, manage_a_tag, plant_lookalikes};
use crate::private_copy::PrivateCopy;
use crate::{NEXT, RIGHTS, dump, dumped_grants, new_database, restore, server_from};

pub const UPDATE: &str = "ALTER EXTENSION distid UPDATE";
const TAG_OWNERS: &str = "SELECT DISTINCT sequenceowner FROM pg_sequences
                          WHERE schemaname IN ('distid_tags', 'distid_global_tags')";

/// `shop` has the schema of a release, which `creator` installed. The session is a superuser's.
pub fn old_shop(creator: &str, version: &str) -> (Server, Client, PrivateCopy) {
    let copy = PrivateCopy::for_releases();
    let script = &format!("distid--{version}.sql");
    let released = repository().join("sql/releases").join(script);
    fs::copy(released, copy.extension_dir().join(script)).unwrap();
    // A lock table with room for the update's own locks, but not for two thousand tags.
    let small = (copy.server().set("max_locks_per_transaction", 24)).set("max_connections", 10);
    let server = server_from(small.set("shared_buffers", "1MB"));
    let create = &format!("CREATE EXTENSION distid VERSION '{version}'");
    server.connect_as("shop", creator).run(create);
    let admin = server.connect_to("shop");
    (server, admin, copy)
}

#[test]
fn old_tags_become_the_owners_to_restore() {
    let (server, mut admin, _copy) = old_shop("postgres", "0.1.0");
    admin.run("SELECT segment_create('order'), segment_create('everywhere', global => true)");
    admin.run(NEXT);
    admin.run("SET lock_timeout = '1min'; BEGIN");
    admin.run(UPDATE);
    assert_eq!(admin.text("SHOW lock_timeout; COMMIT"), "1min");
    assert_eq!(admin.text(TAG_OWNERS), "pg_database_owner");
    assert_eq!(server.connect_as("shop", "app").text(NEXT), "2");

    dump(&server, "shop");
    new_database(&server, "copy");
    restore(&server, "keeper", "copy", &[]);
    let mut app = server.connect_as("copy", "app");
    assert_eq!(app.text(NEXT), "1001");
    app.run("SELECT last_value FROM distid_tags.order");
}

#[test]
fn keys_that_an_earlier_version_migrated_are_declared_old_by_the_checks_remedy() {
    let (server, mut admin, _copy) = old_shop("postgres", "0.2.0");
    admin.run(
        "CREATE TABLE orders (id bigserial PRIMARY KEY); INSERT INTO orders SELECT FROM generate_series(1, 20);
         SELECT snowflake_migrate('orders', 'id'); INSERT INTO orders DEFAULT VALUES",
    );
    let timed = "SELECT count(*) FROM orders WHERE snowflake_time(id) < now() + '1 h'";
    assert_eq!(admin.text(timed), "21");
    admin.run(UPDATE);
    let mut keeper = server.connect_as("shop", "keeper");
    let remedy = keeper.text("SELECT remedy FROM distid_check() WHERE subject = 'old keys'");
    keeper.run(remedy.split_once("Run: ").unwrap().1);
    assert_eq!(admin.text(timed), "1");
}

#[test]
fn tag_in_use_does_not_hold_up_the_update_and_is_handed_over_later() {
    let (server, mut admin, _copy) = old_shop("postgres", "0.1.0");
    admin.run("SELECT segment_create('order')");
    let mut app = server.connect_as("shop", "app");
    app.run(&format!("BEGIN; {NEXT}"));
    let (mut updater, notices) = server.connect_with_notices("shop");
    updater.run(UPDATE);
    assert_contains(&notices.take()[0], &["not handed over", "segment_grant"]);
    assert_eq!(admin.text(TAG_OWNERS), "postgres");

    app.run("COMMIT");
    let mut keeper = server.connect_as("shop", "keeper");
    keeper.run("SELECT segment_grant('order', 'pg_database_owner')");
    assert_eq!(admin.text(TAG_OWNERS), "pg_database_owner");
    assert_eq!(app.text(NEXT), "2");
}

#[test]
fn tags_that_would_crowd_the_lock_table_do_not_stop_the_update() {
    for tags in [200, 2000] {
        let (server, mut admin, _copy) = old_shop("postgres", "0.1.0");
        admin.run(&format!(
            "DO $$ BEGIN FOR n IN 1..{tags} LOOP
                 EXECUTE format('CREATE SEQUENCE distid_tags.%I MINVALUE -1 START 1', n);
                 IF n % 50 = 0 THEN COMMIT; END IF;
             END LOOP; END $$"
        ));
        let (mut updater, notices) = server.connect_with_notices("shop");
        updater.run(UPDATE);
        assert_contains(notices.take().last().unwrap(), &["not handed over"]);
        assert_eq!(admin.text("SELECT segment_next('200')"), "1");
    }
}

#[test]
fn grants_and_revokes_outlive_the_update_and_stay_in_dumps() {
    let (server, mut admin, _copy) = old_shop("postgres", "0.1.0");
    let changes = "
        GRANT EXECUTE ON FUNCTION segment_create, segment_drop TO app;
        GRANT EXECUTE ON FUNCTION segment_reserve TO app WITH GRANT OPTION;
        GRANT EXECUTE ON FUNCTION snowflake_advance TO PUBLIC;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA distid_coordinator TO app;
        GRANT SELECT ON snowflake_status, distid_state.mark TO app;
        GRANT CREATE ON SCHEMA distid_tags TO app;
        REVOKE EXECUTE ON FUNCTION uuid_v1 FROM PUBLIC;
        REVOKE SELECT ON snowflake_backends FROM pg_monitor;
        REVOKE USAGE ON SCHEMA distid_coordinator FROM PUBLIC";
    admin.run(changes);
    let before = dumped_grants(&server, "shop");
    assert_contains(before.concat(), &["segment_drop", "uuid_v1", "pg_monitor"]);
    admin.run(UPDATE);
    assert_eq!(dumped_grants(&server, "shop"), before);

    new_database(&server, "fresh");
    let mut fresh = server.connect_to("fresh");
    fresh.run(&format!("CREATE EXTENSION distid; {changes}"));
    assert_eq!(admin.text(RIGHTS), fresh.text(RIGHTS));

    // With its grants gone, nothing holds on to the role.
    fresh.run("DROP OWNED BY app");
    admin.run(
        "REVOKE ALL ON ALL FUNCTIONS IN SCHEMA public, distid_coordinator FROM app;
         REVOKE ALL ON snowflake_status, distid_state.mark FROM app;
         REVOKE ALL ON SCHEMA distid_tags FROM app;
         DROP ROLE app",
    );
}

#[test]
fn owner_updates_and_nothing_planted_before_is_used() {
    let (server, mut admin, _copy) = old_shop("keeper", "0.1.0");
    admin.run("GRANT CREATE ON SCHEMA distid_tags TO keeper; SELECT segment_create('order')");
    let mut keeper = server.connect_as("shop", "keeper");
    for schema in ["public", "pg_temp", "distid_tags"] {
        plant_lookalikes(&mut keeper, schema);
    }
    keeper.run(
        "CREATE TABLE distid_tags.own_table (id serial);
         CREATE FUNCTION segment_grant(text, text, int) RETURNS int RETURN 1;
         SET search_path = pg_temp, public, distid_tags, pg_catalog",
    );
    keeper.run(UPDATE);
    manage_a_tag(&mut keeper, "public");
    assert_binds_nothing_of_keepers(&mut admin);
    let owners = admin.text(&format!("{TAG_OWNERS} ORDER BY 1"));
    assert_eq!(owners, "keeper\npg_database_owner");
}

#[test]
fn update_adopts_no_function_of_the_owners() {
    let (server, _, copy) = old_shop("keeper", "0.1.0");
    let mut keeper = server.connect_as("shop", "keeper");
    keeper.run("CREATE FUNCTION segment_grant(tag text, role name) RETURNS void BEGIN ATOMIC END");
    keeper.pg_error(UPDATE, "55000");
    keeper.run("ALTER EXTENSION distid ADD FUNCTION segment_grant");
    assert_contains(keeper.error(UPDATE, "42501"), &["segment_grant", "keeper"]);
    keeper.run("ALTER FUNCTION segment_grant OWNER TO pg_database_owner");
    keeper.error(UPDATE, "42501");
    keeper.run("ALTER EXTENSION distid DROP FUNCTION segment_grant; DROP FUNCTION segment_grant");

    // A function in C that the update brings, added after the update's snapshot was taken.
    let version = env!("CARGO_PKG_VERSION");
    let path = (copy.extension_dir()).join(format!("distid--0.1.0--{version}.sql"));
    let newcomer = "CREATE OR REPLACE FUNCTION @extschema@.newcomer() RETURNS uuid
                    LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_v4';\n";
    let script = newcomer.to_owned() + &fs::read_to_string(&path).unwrap();
    fs::write(path, script).unwrap();
    keeper.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    server.connect_as("shop", "keeper").run(
        "CREATE FUNCTION newcomer() RETURNS uuid RETURN NULL::uuid;
         ALTER EXTENSION distid ADD FUNCTION newcomer",
    );
    assert_contains(keeper.error(UPDATE, "42501"), &["newcomer"]);

    keeper.run("ROLLBACK; ALTER EXTENSION distid DROP FUNCTION newcomer; DROP FUNCTION newcomer");
    keeper.run(UPDATE);
}

#[test]
fn tag_that_an_earlier_version_closed_outlives_a_restore_without_grants() {
    let (server, mut admin, _copy) = old_shop("keeper", "0.2.0");
    admin.run("SELECT segment_create('order'), segment_revoke('order', 'public')");
    admin.run(UPDATE);
    dump(&server, "shop");
    let mut keeper = new_database(&server, "copy");
    restore(&server, "keeper", "copy", &["--no-acl"]);
    server.connect_as("copy", "app").error(NEXT, "42501");
    assert_eq!(keeper.text(NEXT), "1");
}

#[test]
fn update_tells_a_database_that_came_from_a_template() {
    let (server, admin, _copy) = old_shop("postgres", "0.2.0");
    drop(admin);
    server.connect().run("CREATE DATABASE clone TEMPLATE shop");
    let is_home = "SELECT distid_state.home_database() = oid FROM pg_database WHERE datname = current_database()";
    for (database, expected) in [("shop", true), ("clone", false)] {
        let mut admin = server.connect_to(database);
        admin.run(UPDATE);
        assert_eq!(admin.one::<bool>(is_home), expected);
    }
}
