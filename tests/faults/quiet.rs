//! Snowflakes that are seconds apart, for which the mark and the file are made ready ahead of need.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use support::{Client, Pending, Server, Sql};

use crate::Kind::Snowflake;
use crate::{behind, mark_file};

/// Sets the clock to some seconds after `id` was made, however long the test has taken since.
fn set_clock_after(server: &Server, session: &mut Client, id: i64, seconds: f64) {
    let made: f64 = session.one(&format!(
        "SELECT date_part('epoch', snowflake_time({id}::bigint))"
    ));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    server.set_clock(made + seconds - now.as_secs_f64());
}

/// Draws until the mark is seconds ahead, and returns the last ID.
fn draw_quietly(server: &Server, session: &mut Client) -> i64 {
    let first = Snowflake.next(session);
    set_clock_after(server, session, first, 1.1);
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
    let second = draw_quietly(&primary, &mut session);
    session.run("SET synchronous_commit = local");
    standby.freeze();
    set_clock_after(&primary, &mut session, second, 1.1);
    let third = Snowflake.next(&mut session);

    // That call moved the mark on, and the standby has not heard of it.
    set_clock_after(&primary, &mut session, third, 3.95);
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
    session.run("SELECT snowflake_reset_clock()");
    let mark = seconds_to(&mut session, last, MARK);
    let exported = seconds_to(&mut session, last, "distid_export() ->> 'mark'");
    assert!(mark > 4.9, "the mark is {mark} s ahead");
    assert!((0.0..mark - 3.0).contains(&exported), "{exported} s");
}

#[test]
fn mark_stays_near_without_a_standby() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    let last = draw_quietly(&server, &mut session);
    let mark = seconds_to(&mut session, last, MARK);
    assert!(mark < 4.0, "the mark is {mark} s ahead");
}

#[test]
fn sync_that_one_session_began_serves_the_next() {
    let server = Server::builder().fake_clock().set("fsync", "on").start();
    let (mut session, mut other) = (server.connect(), server.connect());
    let first = Snowflake.next(&mut session);
    set_clock_after(&server, &mut session, first, 2.3);
    let second = Snowflake.next(&mut other);
    let pid = other.pid();
    drop(other);
    session.wait_until(&format!(
        "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = {pid})"
    ));
    set_clock_after(&server, &mut session, second, 2.3);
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
