//! Snowflakes that are seconds apart, for which the mark and the file are made ready ahead of need.

use std::fs;

use support::{Client, Pending, Server, Sql};

use crate::Kind::Snowflake;
use crate::{behind, mark_file};

/// Stops the clock, draws twice with a pause between, and returns the second ID.
fn draw_quietly(server: &Server, session: &mut Client) -> i64 {
    server.clock().stop();
    Snowflake.next(session);
    server.clock().step(2.0);
    Snowflake.next(session)
}

fn seconds_to(session: &mut Client, from: i64, to: &str) -> f64 {
    session.one(&format!(
        "SELECT date_part('epoch', snowflake_time(({to})::bigint) - snowflake_time({from}::bigint))"
    ))
}

const MARK: &str = "SELECT last_value FROM distid_state.mark";

fn synchronous_pair() -> (Server, Server) {
    let primary = Server::builder().fake_clock().start();
    let standby = behind().standby_of(&primary, "standby");
    primary.require_standby("standby");
    (primary, standby)
}

#[test]
fn commit_takes_the_next_reservation_to_the_standby() {
    let (primary, standby) = synchronous_pair();
    let mut session = primary.connect();
    draw_quietly(&primary, &mut session);
    session.run("SET synchronous_commit = local");
    standby.freeze();
    primary.clock().step(2.0);
    let third = Snowflake.next(&mut session);

    // That call moved the mark on, and the standby has not heard of it.
    primary.clock().step(3.5);
    let call = Pending::waiting(&primary, session, &Snowflake.select(), "Extension");
    primary.crash();
    call.id().unwrap_err();
    standby.crash();
    standby.start();
    standby.promote();
    Snowflake.assert_resumes_above(&mut standby.connect(), third);
}

#[test]
fn mark_that_is_ahead_is_neither_exported_nor_reset() {
    let (primary, _standby) = synchronous_pair();
    let mut session = primary.connect();
    let last = draw_quietly(&primary, &mut session);
    session.run("SET distid.max_wait = 0; SELECT snowflake_reset_clock()");
    let mark = seconds_to(&mut session, last, MARK);
    let exported = seconds_to(&mut session, last, "distid_export() ->> 'mark'");
    assert_eq!((mark, exported), (4.999, 1.0));
}

#[test]
fn mark_that_is_ahead_makes_a_call_wait_and_never_fail() {
    let (primary, _standby) = synchronous_pair();
    let last = draw_quietly(&primary, &mut primary.connect());
    primary.unset("synchronous_standby_names");
    primary.restart();
    let mut session = primary.connect();
    session.run("SET distid.max_wait = 0");
    let call = Pending::waiting(&primary, session, &Snowflake.select(), "Extension");
    primary.clock().step(4.0);
    assert!(call.id().unwrap() > last);
}

#[test]
fn mark_stays_near_without_a_standby() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    let last = draw_quietly(&server, &mut session);
    assert_eq!(seconds_to(&mut session, last, MARK), 1.0);
}

#[test]
fn sync_that_one_session_began_serves_the_next() {
    let server = Server::builder().fake_clock().set("fsync", "on").start();
    let (mut session, mut other) = (server.connect(), server.connect());
    server.clock().stop();
    Snowflake.next(&mut session);
    server.clock().step(3.0);
    Snowflake.next(&mut other);
    let pid = other.pid();
    drop(other);
    session.wait_until(&format!(
        "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = {pid})"
    ));
    server.clock().step(2.0);
    let last = Snowflake.next(&mut session);

    // A call that syncs for itself leaves the two slots alike.
    let file = fs::read_to_string(mark_file(&server)).unwrap();
    let slots: Vec<_> = file.lines().collect();
    assert_ne!(slots[0], slots[1]);
    for slot in slots {
        let synced: i64 = slot.split(' ').nth(2).unwrap().parse().unwrap();
        assert!(synced >= last, "{slot} does not cover {last}");
    }
}
