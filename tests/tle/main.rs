//! The portable edition as an extension of pg_tle. This suite runs only by name, on a PostgreSQL
//! that has pg_tle: `make test SUITE=tle PG_CONFIG=...`.

#[path = "../docs/page.rs"]
#[expect(dead_code, reason = "only a page's examples matter here")]
mod page;

use std::fs;

use page::Page;
use support::*;

const SHOP: &str = "
    CREATE EXTENSION pgcrypto;
    SELECT distid.distid_configure(1, 'js53'), distid.public_id_create('ord'),
           distid.segment_create('ticket', start => 1000),
           distid.segment_create('closed'), distid.segment_revoke('closed', 'public');
    GRANT EXECUTE ON FUNCTION distid.segment_create TO app;
    CREATE TABLE orders (
        id bigint PRIMARY KEY DEFAULT distid.snowflake_next(),
        ticket bigint UNIQUE DEFAULT distid.segment_next('ticket'));
    GRANT ALL ON orders TO app";
const SELL: &str = "INSERT INTO orders SELECT FROM generate_series(1, 100)";
const STORED: &str = "SELECT distid.public_id('ord', id), distid.snowflake_time(id), * FROM orders ORDER BY id LIMIT 100";
const MARK: &str = "SELECT last_value FROM distid_state.mark";

fn start() -> (Server, Client) {
    let builder = Edition::Portable.builder();
    let server = builder.set("shared_preload_libraries", "pg_tle").start();
    let owner = owned_database(&server, DATABASE);
    (server.connect_to(DATABASE)).run("CREATE EXTENSION pg_tle; GRANT pgtle_admin TO owner");
    (server, owner)
}

#[track_caller]
fn register(owner: &mut Client, call: &str) {
    let registered = owner.execute(&format!("SELECT pgtle.{call}"), &[&portable_sql()]);
    registered.unwrap();
}

#[track_caller]
fn assert_whole(server: &Server, database: &str, stored: &str) {
    let mut app = server.connect_as(database, APP);
    app.run(SELL);
    assert_eq!(app.text(STORED), stored);
    app.error("SELECT distid.segment_next('closed')", "42501");
    app.pg_error("SELECT distid.segment_drop('ticket')", "42501");
    app.run("SELECT distid.segment_create('own', if_not_exists => true)");
    let mut owner = server.connect_as(database, OWNER);
    assert_eq!(owner.text("SELECT * FROM distid.distid_check()"), "");
}

#[test]
fn installs_through_pg_tle_and_keeps_its_state_in_updates_and_dumps() {
    let (server, mut owner) = start();
    let page = Page::read(&repository().join("docs/managed.md"));
    fs::write(server.dir().join("distid-portable.sql"), portable_sql()).unwrap();
    server.psql(
        DATABASE,
        &format!("\\connect - owner\n{}", page.examples[1].sql),
    );
    owner.run(SHOP);
    owner.run(SELL);
    let stored = owner.text(STORED);
    assert_whole(&server, DATABASE, &stored);

    let mut copy = owned_database(&server, "copy");
    server.psql("copy", &server.tool("pg_dump").arg(DATABASE).succeeds());
    assert_eq!(copy.text(MARK), owner.text(MARK));
    copy.error(SELL, "55000");
    copy.run("SELECT distid.distid_configure(2)");
    assert_whole(&server, "copy", &stored);

    assert_contains(
        owner.error(portable_sql(), "42710"),
        &["distid_portable UPDATE"],
    );
    register(
        &mut owner,
        "install_update_path('distid_portable', '0.3.0', '2', $1)",
    );
    owner.run("ALTER EXTENSION distid_portable UPDATE TO '2'");
    assert_whole(&server, DATABASE, &stored);
}

#[test]
fn is_refused_where_an_api_reaches_or_the_file_has_run() {
    let (server, mut owner) = start();
    register(
        &mut owner,
        "install_extension('distid_portable', '1', 'IDs', $1)",
    );
    let create = "CREATE EXTENSION distid_portable";
    server.connect().run("CREATE ROLE authenticator");
    assert_contains(owner.error(create, "55000"), &["SCHEMA distid"]);
    owner.run(&portable_sql_in("distid"));
    owner.error(&format!("{create} SCHEMA distid"), "42710");
}
