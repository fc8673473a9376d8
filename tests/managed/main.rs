//! Managed services, on stock servers that have each one's roles, owners and default privileges.

#[path = "../docs/page.rs"]
#[expect(dead_code, reason = "only a page's examples matter here")]
mod page;

mod api;
mod journeys;
mod owners;
mod release;

use std::fs;
use std::process::Command;

use support::*;

/// The role that a service gives to its customer.
const ADMIN: &str = "admin";

/// A stand-in for one of the files in `services`, and a session of [`ADMIN`].
fn service(name: &str, builder: Builder) -> (Server, Client) {
    let server = builder.start();
    let path = repository().join(format!("tests/managed/services/{name}.sql"));
    let set_up = fs::read_to_string(path).unwrap();
    server.psql("postgres", &format!("CREATE ROLE {APP} LOGIN; {set_up}"));
    let admin = server.connect_as(DATABASE, ADMIN);
    (server, admin)
}

/// Options for a server that can load release 0.2.0, which PostgreSQL 19 cannot.
fn for_second_release() -> Builder {
    match major_of(&pg_bin()) {
        ..19 => Edition::Portable.builder(),
        _ => Edition::Portable.builder().old_version(),
    }
}

fn tool_as(server: &Server, role: &str, program: &str) -> Command {
    let mut command = server.tool(program);
    command.env("PGUSER", role).env("PGDATABASE", DATABASE);
    command
}

/// Restores a dump of `source` as [`ADMIN`], who may not comment on a service's own extensions.
fn restore(source: &Server, target: &Server, options: &[&str]) {
    let mut dump = tool_as(source, ADMIN, "pg_dump");
    dump.args(["--format=custom", "--file"]);
    dump.arg(target.dir().join("dump")).succeeds();
    let list = target
        .tool("pg_restore")
        .args(["--list", "dump"])
        .succeeds();
    let is_kept = |line: &&str| !line.contains("COMMENT - EXTENSION");
    let list: String = list.split_inclusive('\n').filter(is_kept).collect();
    fs::write(target.dir().join("list"), list).unwrap();
    let mut restore = tool_as(target, ADMIN, "pg_restore");
    restore.args(["--use-list=list", "--single-transaction", "--no-owner"]);
    (restore.args(options).args(["--dbname", DATABASE, "dump"])).succeeds();
}

fn findings(session: &mut Client, schema: &str) -> String {
    session.text(&format!(
        "SELECT severity, subject, problem, remedy FROM {schema}.distid_check()"
    ))
}

/// Runs the statements that a remedy or a hint ends in.
#[track_caller]
fn paste(session: &mut Client, advice: &str) {
    assert_contains(advice, &["Run: "]);
    for (_, statements) in advice.lines().filter_map(|it| it.split_once("Run: ")) {
        session.run(statements);
    }
}
