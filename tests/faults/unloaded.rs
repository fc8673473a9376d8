//! A session that has not loaded distid runs none of its hooks, and no promise needs them there.

use support::{Client, Run, Server, Sql, assert_ascending};

use crate::Kind::{Segment, Snowflake};
use crate::{BEHIND, INSERT, Kind, behind, for_both_kinds, on_time};

for_both_kinds!(
    mark_restarted_by_plain_ddl_brings_no_id_back,
    mark_raised_by_plain_ddl_is_a_floor,
    restore_reaches_a_session_that_has_drawn,
    database_made_again_under_the_same_oid_continues_above_its_own_rows,
);

/// Runs `sql` in a new session, and checks that this did not load the library.
#[track_caller]
fn unloaded(server: &Server, database: &str, sql: &[&str]) {
    let mut session = server.connect_to(database);
    sql.iter().for_each(|statement| session.run(statement));
    let ours = "SELECT count(*) FROM pg_settings WHERE name LIKE 'distid.%'";
    assert_eq!(session.text(ours), "0");
}

/// A server, and a session with a cached range of which most is left.
fn drawing(kind: Kind) -> (Server, Client, i64) {
    let server = kind.start(on_time().no_preload());
    let mut session = server.connect();
    session.run("SELECT segment_alter('order', step => 1000)");
    let last = [(); 3].map(|()| kind.next(&mut session))[2];
    (server, session, last)
}

fn mark_restarted_by_plain_ddl_brings_no_id_back(kind: Kind) {
    let (server, mut session, before) = drawing(kind);
    server.set_clock(BEHIND);
    let restart = format!("ALTER SEQUENCE {} RESTART", kind.mark());
    unloaded(&server, "postgres", &[&restart]);
    let after = kind.next(&mut session);
    server.crash();
    crate::remove_mark_file(&server);
    server.start();
    assert_ascending(&[before, after, kind.next(&mut server.connect())]);
}

fn mark_raised_by_plain_ddl_is_a_floor(kind: Kind) {
    let (server, mut session, last) = drawing(kind);
    // Ten minutes' worth of snowflakes.
    let floor = last + (600_000 << 22);
    let restart = format!("ALTER SEQUENCE {} RESTART {}", kind.mark(), floor + 1);
    unloaded(&server, "postgres", &[&restart]);
    kind.assert_resumes_above(&mut session, floor);
}

fn restore_reaches_a_session_that_has_drawn(kind: Kind) {
    let source = kind.start(on_time());
    source.connect().run(INSERT);
    let dump = source.tool("pg_dump").arg("--data-only").succeeds();
    let copy = kind.start(behind().no_preload());
    let mut session = copy.connect();
    kind.next(&mut session);
    let loaded = "SELECT 'loaded: ' || count(*) FROM pg_settings WHERE name LIKE 'distid.%'";
    assert!(
        copy.psql("postgres", &(dump + loaded))
            .ends_with("loaded: 0\n")
    );
    kind.assert_resumes_above_rows(&mut session);
}

/// Shared memory still has the ranges of the first database, under the same OIDs.
fn database_made_again_under_the_same_oid_continues_above_its_own_rows(kind: Kind) {
    let server = kind.start(on_time().no_preload());
    server
        .connect()
        .run("SELECT segment_alter('order', step => 1000)");
    let copy = "CREATE DATABASE copy TEMPLATE postgres OID 50000";
    unloaded(&server, "template1", &[copy]);
    kind.next(&mut server.connect_to("copy"));
    server.connect().run(INSERT);
    unloaded(&server, "template1", &["DROP DATABASE copy", copy]);
    kind.assert_resumes_above_rows(&mut server.connect_to("copy"));
}

#[test]
fn tag_changed_or_dropped_by_plain_ddl_is_seen_by_the_next_transaction() {
    let (server, mut session, _) = drawing(Segment);
    unloaded(
        &server,
        "postgres",
        &["ALTER SEQUENCE distid_tags.order INCREMENT 7"],
    );
    let numbers = [(); 2].map(|()| Segment.next(&mut session));
    assert_eq!(numbers, [1002, 1009]);
    unloaded(&server, "postgres", &["DROP SEQUENCE distid_tags.order"]);
    session.error(&Segment.select(), "42704");
}

#[test]
fn extension_dropped_and_made_again_brings_no_snowflake_back() {
    let (server, mut session, before) = drawing(Snowflake);
    server.set_clock(BEHIND);
    unloaded(&server, "postgres", &["DROP EXTENSION distid CASCADE"]);
    server.connect().run("CREATE EXTENSION distid");
    Snowflake.assert_resumes_above(&mut session, before);
}
