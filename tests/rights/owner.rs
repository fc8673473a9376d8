//! All that a database's owner can do with no superuser, and where that ends.

use support::{Client, Run, Server, Sql, assert_contains};

use crate::{NEXT, dump, dumped_grants, new_database, restore, server, server_from, shop};

const ADMIN_CALLS: [&str; 10] = [
    "SELECT segment_create('own')",
    "SELECT segment_advance('own', 10)",
    "SELECT segment_reserve('own', 10)",
    "SELECT segment_alter('own', stride => 2)",
    "SELECT segment_revoke('own', 'public')",
    "SELECT segment_grant('own', 'app')",
    "SELECT segment_drop('own')",
    "SELECT snowflake_advance(snowflake_next())",
    "SELECT snowflake_accept_layout()",
    "SELECT snowflake_set_old_keys(0)",
];

const VIEWS: [&str; 5] = [
    "TABLE snowflake_status",
    "TABLE snowflake_backends",
    "TABLE segment_status",
    "TABLE coordinator_status",
    "TABLE worker_leases",
];

const MARKS: &str = "SELECT schemaname, sequencename, sequenceowner, last_value FROM pg_sequences
                     WHERE sequencename IN ('order', 'everywhere', 'mark', 'layout_bits') ORDER BY 1, 2";

const INSERT: &str = "INSERT INTO orders SELECT FROM generate_series(1, 50)";

fn fill(keeper: &mut Client) {
    keeper.run(&format!(
        "SELECT segment_create('everywhere', global => true, description => 'shared');
         CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next(),
                              number bigint UNIQUE DEFAULT segment_next('order'));
         {INSERT}"
    ));
}

#[test]
fn admin_functions_and_status_views_go_with_the_database() {
    let (server, mut keeper) = shop();
    let mut app = server.connect_as("shop", "app");
    for call in ADMIN_CALLS.into_iter().chain(VIEWS) {
        app.pg_error(call, "42501");
        keeper.run(call);
    }
    server.connect().run("ALTER DATABASE shop OWNER TO app");
    for call in ADMIN_CALLS.into_iter().chain(VIEWS) {
        keeper.pg_error(call, "42501");
        app.run(call);
    }
    app.run("SELECT segment_drop('order')");
}

#[test]
fn owner_cannot_change_what_a_superuser_will_run() {
    let (_server, mut keeper) = shop();
    for statement in [
        "SELECT snowflake_accept_copy()",
        "SELECT snowflake_reset_clock()",
        "SELECT distid_state.seal('pg_authid')",
        "SELECT distid_state.hand_over_tag('distid_state.mark')",
        "SELECT distid_coordinator.raise_v1('order', 1)",
        "CREATE OR REPLACE FUNCTION snowflake_next() RETURNS bigint RETURN 1",
        "ALTER FUNCTION segment_create RESET search_path",
        "ALTER FUNCTION segment_next CALLED ON NULL INPUT",
        "ALTER EXTENSION distid DROP FUNCTION segment_create",
        "CREATE FUNCTION distid_state.check_tag(name) RETURNS int RETURN 1",
        "CREATE TABLE distid_state.leases ()",
        "CREATE TABLE distid_coordinator.own ()",
        "ALTER SCHEMA distid_tags RENAME TO mine",
        "DROP SEQUENCE distid_state.mark",
        "ALTER VIEW segment_status RENAME TO mine",
    ] {
        keeper.pg_error(statement, "42501");
    }
}

#[test]
fn owner_restores_their_dump_into_a_new_database_and_over_the_old() {
    let (server, mut keeper) = shop();
    fill(&mut keeper);
    let marks = keeper.text(MARKS);
    assert_contains(&marks, &["distid_tags|order|pg_database_owner|1000"]);
    dump(&server, "shop");
    new_database(&server, "copy");
    for (database, options) in [
        ("copy", &["--clean", "--if-exists", "--jobs=2"][..]),
        ("shop", &["--clean"]),
        ("copy", &["--clean", "--single-transaction"]),
    ] {
        restore(&server, "keeper", database, options);
        let mut copy = server.connect_as(database, "keeper");
        assert_eq!(copy.text(MARKS), marks);
        assert_eq!(copy.text(NEXT), "1001");
        copy.run(INSERT);
    }
    assert_eq!(
        dumped_grants(&server, "copy"),
        dumped_grants(&server, "shop")
    );
}

#[test]
fn owner_makes_test_databases_from_a_schema_dump_and_from_a_template() {
    let (server, mut keeper) = shop();
    fill(&mut keeper);
    drop(keeper);
    dump(&server, "shop");
    let mut test = new_database(&server, "test");
    let as_rails_does = ["--schema-only", "--no-owner", "--no-privileges"];
    restore(&server, "keeper", "test", &as_rails_does);
    test.run(INSERT);
    assert_eq!(server.connect_as("test", "app").text(NEXT), "51");
    ADMIN_CALLS.iter().for_each(|call| test.run(call));
    test.run("SELECT segment_alter('order', step => 5), segment_drop('everywhere')");

    let clone = "CREATE DATABASE clone TEMPLATE shop";
    server.connect_as("postgres", "keeper").run(clone);
    let mut clone = server.connect_as("clone", "keeper");
    assert_eq!(clone.text(NEXT), "1001");
    clone.run(INSERT);
}

#[test]
fn owner_drops_the_extension_with_its_tags_and_creates_it_again() {
    let (_server, mut keeper) = shop();
    keeper.run(NEXT);
    keeper.pg_error("DROP EXTENSION distid", "2BP01");
    keeper.run("DROP EXTENSION distid CASCADE");
    let left = "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'distid%'";
    assert_eq!(keeper.text(left), "0");
    keeper.run("CREATE EXTENSION distid; SELECT segment_create('order')");
    assert_eq!(keeper.text(NEXT), "1");
}

#[test]
fn role_that_may_not_create_in_the_database_cannot_install_or_drop() {
    let server = server();
    let mut app = server.connect_as("shop", "app");
    app.pg_error("CREATE EXTENSION distid", "42501");
    let mut keeper = server.connect_as("shop", "keeper");
    keeper.run("CREATE EXTENSION distid");
    app.pg_error("DROP EXTENSION distid", "42501");
}

#[test]
fn owner_dumps_after_a_superuser_restored_without_grants() {
    let (server, _) = shop();
    dump(&server, "shop");
    let mut copy = new_database(&server, "copy");
    restore(&server, "postgres", "copy", &["--no-acl"]);
    dump(&server, "copy");

    let without_owners = ["--clean", "--no-acl", "--no-owner"];
    restore(&server, "postgres", "copy", &without_owners);
    let mut refused = server.tool("pg_dump");
    refused.args(["--username=keeper", "copy"]);
    assert_contains(refused.fails(), &["order"]);
    copy.run("SELECT segment_grant(tag, 'pg_database_owner') FROM segment_status");
    dump(&server, "copy");
    restore(&server, "keeper", "shop", &["--clean"]);
    for database in ["copy", "shop"] {
        assert_eq!(server.connect_as(database, "app").text(NEXT), "1");
    }
}

#[test]
fn owner_reaches_the_coordinators_counters_only_with_a_superusers_leave() {
    let hub = Server::new();
    hub.connect().run("SELECT segment_create('order')");
    let member = Server::builder().set("distid.coordinator", hub.conninfo("postgres"));
    let server = server_from(member.set("distid.max_wait", "60s"));
    let mut keeper = server.connect_as("shop", "keeper");
    keeper.run("CREATE EXTENSION distid; SELECT segment_create('order', global => true)");
    for call in [
        NEXT,
        "SELECT segment_advance('order', 9000000000)",
        "SELECT segment_reserve('order', 9000000000)",
    ] {
        assert_contains(keeper.error(call, "42501"), &["distid.allow_global_tags"]);
    }
    let allow = "ALTER DATABASE shop SET distid.allow_global_tags = on";
    keeper.pg_error(allow, "42501");
    keeper.pg_error("SET distid.allow_global_tags = on", "42501");
    let mut unloaded = server.connect_as("shop", "keeper");
    let smuggled = format!("SET distid.allow_global_tags = on; {NEXT}");
    unloaded.pg_error(&smuggled, "42501");

    server.connect().run(allow);
    assert_eq!(server.connect_as("shop", "keeper").text(NEXT), "1");
}

#[test]
fn superusers_extension_in_a_template_opens_no_global_tag_to_its_copies() {
    let hub = Server::new();
    hub.connect().run("SELECT segment_create('order')");
    let member = Server::builder().set("distid.coordinator", hub.conninfo("postgres"));
    let server = server_from(member.set("distid.max_wait", "60s"));
    let create = "SELECT segment_create('order', global => true)";
    for database in ["template1", "shop"] {
        server.connect_to(database).run("CREATE EXTENSION distid");
    }
    let mut copy = new_database(&server, "copy");
    copy.run(create);
    copy.error("SELECT segment_reserve('order', 9000000000)", "42501");
    assert_contains(copy.error(NEXT, "42501"), &["distid.allow_global_tags"]);

    server.connect().run("CREATE DATABASE own");
    for (database, role) in [("shop", "keeper"), ("own", "postgres")] {
        server.connect_as(database, role).run(create);
        server.connect_as(database, "app").run(NEXT);
    }
}

#[test]
fn owner_sees_no_backend_of_another_database() {
    let (server, mut keeper) = shop();
    let mut neighbour = server.create_database("neighbour");
    neighbour.run("SELECT snowflake_next()");
    keeper.run("SELECT snowflake_next()");
    let pids = "SELECT pid FROM snowflake_backends";
    assert_eq!(keeper.column::<i32>(pids), [keeper.pid()]);
    assert_eq!(neighbour.column::<i32>(pids).len(), 2);
}
