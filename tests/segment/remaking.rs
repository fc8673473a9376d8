//! No cached range outlives its tag, its extension or its database.

use support::{Client, Server, Sql};

use crate::{NEXT, create, figure, next, take, with_tag};

/// Checks that the tag, made again, starts afresh under a mark of its own.
#[track_caller]
fn assert_starts_afresh(session: &mut Client) {
    assert_eq!(take(session, 2), [1, 2]);
    assert_eq!(figure(session, "reserved_to"), 1000);
}

#[test]
fn tag_dropped_and_made_again_starts_afresh_in_every_session() {
    let (server, mut admin) = with_tag("start => 5000");
    let mut other = server.connect();
    next(&mut other);
    admin.run("SELECT segment_drop('order')");
    create(&mut admin, "");
    assert_starts_afresh(&mut other);
}

#[test]
fn tag_made_again_in_a_transaction_that_rolls_back_keeps_its_old_numbers() {
    let (_server, mut session) = with_tag("start => 5000");
    session.run("BEGIN");
    assert_eq!(next(&mut session), 5000);
    session.run("SAVEPOINT change; SELECT segment_drop('order')");
    create(&mut session, "");
    assert_starts_afresh(&mut session);
    session.run("ROLLBACK TO change");
    assert_eq!(next(&mut session), 5001);
}

#[test]
fn extension_dropped_and_made_again_takes_its_tags_along() {
    let (server, mut admin) = with_tag("start => 5000");
    let mut other = server.connect();
    next(&mut other);
    admin.pg_error("DROP EXTENSION distid", "2BP01");
    admin.run("DROP EXTENSION distid CASCADE; CREATE EXTENSION distid");
    other.error(NEXT, "42704");
    create(&mut admin, "");
    assert_starts_afresh(&mut other);
}

/// A server with a database `source`, whose tag has never been drawn from.
fn with_template() -> (Server, Client) {
    let server = Server::new();
    create(&mut server.create_database("source"), "");
    let admin = server.connect();
    (server, admin)
}

#[test]
fn database_made_again_with_the_same_oids_inherits_no_range() {
    let (server, mut admin) = with_template();
    let make = "CREATE DATABASE copy TEMPLATE source OID 50000";
    let mut floor = 0;
    for strategy in ["wal_log", "file_copy", "wal_log"] {
        admin.run(&format!("{make} STRATEGY {strategy}"));
        let mut session = server.connect_to("copy");
        let first = next(&mut session);
        assert!(first == 1 || first > floor, "{first} is from an old range");
        floor = figure(&mut session, "reserved_to");
        assert!(floor >= first);
        admin.run("DROP DATABASE copy WITH (FORCE)");
    }
}

#[test]
fn database_dropped_and_made_again_starts_afresh() {
    let (server, mut admin) = with_template();
    for _ in 0..2 {
        admin.run("CREATE DATABASE copy TEMPLATE source");
        assert_starts_afresh(&mut server.connect_to("copy"));
        admin.run("DROP DATABASE copy WITH (FORCE)");
    }
}

#[test]
fn template_copy_resumes_above_the_mark_and_shares_no_range() {
    let (server, mut admin) = with_template();
    take(&mut server.connect_to("source"), 5);
    admin.run("CREATE DATABASE copy TEMPLATE source");
    let (mut source, mut copy) = (server.connect_to("source"), server.connect_to("copy"));
    assert_eq!(take(&mut copy, 2), [1001, 1002]);
    assert_eq!(take(&mut source, 2), [6, 7]);
    assert_eq!(next(&mut copy), 1003);
}

/// No segment function runs here, and no transaction ends, to tell the session of the change.
#[test]
fn extension_made_again_inside_a_transaction_leaves_no_cached_range() {
    let (_server, mut session) = with_tag("");
    session.run("BEGIN");
    assert_eq!(next(&mut session), 1);
    session.run("DROP EXTENSION distid CASCADE; CREATE EXTENSION distid");
    create(&mut session, "start => 5000");
    assert_eq!(next(&mut session), 5000);
}
