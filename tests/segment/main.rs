//! Number segments on one real server.

mod advance;
mod ddl;
mod drawing;
mod dumps;
mod lower_start;
mod many_tags;
mod names;
mod privileges;
mod refills;
mod remaking;
mod series;

use support::{Client, Pending, Server, Sql};

const CALL: &str = "segment_next('order')";
const NEXT: &str = "SELECT segment_next('order')";

/// A server whose tag `order` has these arguments of `segment_create`, and a session.
fn with_tag(arguments: &str) -> (Server, Client) {
    let server = Server::builder()
        .set("max_prepared_transactions", 4)
        .start();
    let mut session = server.connect();
    create(&mut session, arguments);
    (server, session)
}

fn create(session: &mut Client, arguments: &str) {
    let comma = if arguments.is_empty() { "" } else { "," };
    session.run(&format!("SELECT segment_create('order'{comma}{arguments})"));
}

fn next(session: &mut Client) -> i64 {
    session.one(NEXT)
}

/// Draws this many numbers in one statement.
fn take(session: &mut Client, count: u32) -> Vec<i64> {
    session.column(&format!("{NEXT} FROM generate_series(1, {count})"))
}

/// Draws this many numbers, and returns the last.
fn last_of(session: &mut Client, count: u32) -> i64 {
    session.one(&format!(
        "SELECT max({CALL}) FROM generate_series(1, {count})"
    ))
}

/// Columns of the tag's row in `segment_status`, with `|` between them.
fn status(session: &mut Client, columns: &str) -> String {
    session.text(&format!(
        "SELECT {columns} FROM segment_status WHERE tag = 'order'"
    ))
}

fn figure(session: &mut Client, column: &str) -> i64 {
    status(session, column).parse().unwrap()
}

/// A session that gets an error where it would wait for a lock.
fn impatient(server: &Server) -> Client {
    let mut session = server.connect();
    session.run("SET lock_timeout = '1ms'");
    session
}

/// Starts `sql` in a session of its own, and returns once it waits for a lock.
#[track_caller]
fn blocked(server: &Server, sql: &str) -> Pending {
    let mut session = server.connect();
    session.run("SET distid.max_wait = '10min'");
    Pending::waiting(server, session, sql, "Lock")
}
