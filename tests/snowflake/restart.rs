//! No ID comes again after a restart or a crash, whatever the clock does.

use support::{Server, Sql, Stop, assert_ascending};

use crate::{NEXT, last_of, lead, next};

/// Restarts with the clock back. `database` must refuse, or under a long lead exceed `last`.
fn assert_resumes_above(server: &Server, database: &str, last: i64) {
    server.set_clock(-60.0);
    server.start();
    let mut session = server.connect_to(database);
    session.error(NEXT, "58000");
    server.set("distid.max_lead", "10min");
    assert!(next(&mut session) > last);
}

#[test]
fn uncommitted_draw_then_kill_9_and_the_clock_60_s_back() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    session.run("BEGIN");
    let last = last_of(&mut session, 100_000);
    server.crash();
    assert_resumes_above(&server, "postgres", last);
}

#[test]
fn idle_database_is_used_first_after_kill_9_with_the_clock_back() {
    let server = Server::builder().clock(-600.0).start();
    next(&mut server.create_database("idle"));
    server.set_clock(0.0);
    let last = last_of(&mut server.connect(), 10_000);
    server.crash();
    assert_resumes_above(&server, "idle", last);
}

#[test]
fn new_database_is_used_first_after_the_busy_one_was_dropped() {
    let server = Server::builder().fake_clock().start();
    let last = last_of(&mut server.create_database("busy"), 10_000);
    server.connect().run("DROP DATABASE busy WITH (FORCE)");
    server.stop(Stop::Fast);
    assert_resumes_above(&server, "postgres", last);
}

#[test]
fn lower_worker_id_after_a_restart_stays_above_the_floor() {
    let server = Server::builder().fake_clock().start();
    let last = next(&mut server.connect());
    server.crash();
    server.set("distid.worker_id", 0);
    assert_resumes_above(&server, "postgres", last);
}

#[test]
fn ids_issued_on_a_long_lead_are_covered_too() {
    // Two IDs a tick, so that the draw runs 50 s ahead of the clock.
    let server = Server::builder()
        .set("distid.layout", "default tick=10ms sequence=1")
        .set("distid.max_lead", "10min")
        .start();
    let mut session = server.connect();
    let last = last_of(&mut session, 10_000);
    assert!(lead(&mut session, last) > 10.0);
    server.crash();
    server.start();
    assert!(next(&mut server.connect()) > last);
}

#[test]
fn restart_on_a_healthy_clock_never_fails_even_with_no_lead_and_no_wait() {
    let server = Server::builder()
        .set("distid.max_lead", 0)
        .set("distid.max_wait", 0)
        .start();
    let mut ids = vec![next(&mut server.connect())];
    server.crash();
    server.start();
    ids.push(next(&mut server.connect()));
    server.restart();
    ids.push(next(&mut server.connect()));
    assert_ascending(&ids);
}
