//! A database of a plain owner, with a role `monitor` in `pg_monitor`, and short ways to question it.

use support::*;

pub const CHECK: &str = "SELECT severity, subject, problem FROM distid_check()";
pub const FINDINGS: &str =
    "SELECT note FROM snowflake_migration_plan('orders', 'id') WHERE note ~ '^(Blocked|Warning)'";
pub const INSERT: &str = "INSERT INTO orders DEFAULT VALUES RETURNING id::bigint";

/// A server with the extension, and a session of the owner, which has run `schema`.
pub fn shop(schema: &str) -> (Server, Client) {
    let (server, mut owner) = shop_of(Edition::Extension, Edition::Extension.builder());
    owner.run(schema);
    (server, owner)
}

pub fn shop_of(edition: Edition, builder: Builder) -> (Server, Client) {
    let (server, owner) = edition.start_with(builder);
    server
        .connect()
        .run("CREATE ROLE monitor LOGIN IN ROLE pg_monitor");
    (server, owner)
}

pub fn monitor(server: &Server) -> Client {
    server.connect_as(DATABASE, "monitor")
}

/// Asserts that `distid_check` gives just these rows, each as the start of `severity|subject|problem`.
#[track_caller]
pub fn assert_findings(session: &mut Client, starts: &[&str]) {
    let findings = session.text(CHECK);
    let matches = findings.lines().count() == starts.len()
        && (findings.lines().zip(starts)).all(|(line, start)| line.starts_with(start));
    assert!(matches, "expected {starts:?}, found:\n{findings}");
    assert!(
        session.one::<bool>("SELECT NOT EXISTS (SELECT FROM distid_check() WHERE remedy IS NULL)")
    );
}

/// The SQL that a remedy ends in.
#[track_caller]
pub fn statements(remedy: &str) -> String {
    match remedy.split_once("Run: ").or(remedy.split_once("run: ")) {
        Some((_, sql)) => sql.into(),
        None => panic!("no statement in: {remedy}"),
    }
}

/// As [`shop_of`], on a server whose lock table is sure to hold only 100 locks. Installing takes more.
pub fn shop_with_few_locks(edition: Edition) -> (Server, Client) {
    let (server, _) = shop_of(edition, edition.builder());
    server.set("max_connections", 10);
    server.set("max_locks_per_transaction", 10);
    server.restart();
    let owner = server.connect_as(DATABASE, OWNER);
    (server, owner)
}
