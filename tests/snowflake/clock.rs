//! The clock rule, under a clock that steps back and runs ahead.

use support::{Pending, Server, Sql, assert_ascending, assert_contains, eventually_some};

use crate::{NEXT, count, last_of, lead, next};

const YEAR: f64 = 365.0 * 86_400.0;

#[test]
fn clock_steps_back_16_ms_during_an_insert() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (n int, id bigint DEFAULT snowflake_next())");
    // The INSERT stops before every thousandth row, and goes on at 16 ms before it stopped.
    session.run("SELECT pg_advisory_lock(n) FROM generate_series(1000, 9000, 1000) n");
    let insert = Pending::start(
        server.connect(),
        "INSERT INTO t (n) SELECT n FROM generate_series(1, 9999) n
         WHERE n % 1000 <> 0 OR pg_advisory_lock(n) IS NOT NULL",
    );
    for row in (1000..=9000).step_by(1000) {
        let stopped_for = format!(
            "SELECT date_part('epoch', clock_timestamp() - waitstart) FROM pg_locks
             WHERE locktype = 'advisory' AND objid = {row} AND waitstart IS NOT NULL"
        );
        let seconds: f64 = eventually_some("it stops", || session.column(&stopped_for).pop());
        server.clock().step(-seconds - 0.016);
        session.run(&format!("SELECT pg_advisory_unlock({row})"));
    }
    insert.finish().1.expect("the INSERT");
    assert_eq!(session.text("SELECT count(*) FROM t"), "9999");
    assert_ascending(&session.column::<i64>("SELECT id FROM t ORDER BY n"));
    assert_eq!(
        session.text("SELECT waits, clock_refusals FROM snowflake_status"),
        "0|0"
    );
}

#[test]
fn clock_steps_back_2_s_and_the_call_waits_until_it_fits() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    let before = next(&mut session);
    server.set_clock(-2.0);
    let after = next(&mut session);
    assert!(after > before);
    assert!(lead(&mut session, after) <= 1.001);
}

#[test]
fn clock_steps_back_60_s_and_the_call_fails_without_waiting() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    let before = next(&mut session);
    server.set_clock(-60.0);
    assert_contains(session.error(NEXT, "58000"), &["clock", "distid.max_lead"]);
    server.create_database("other").error(NEXT, "58000");
    assert_eq!(
        session.text("SELECT waits, clock_refusals FROM snowflake_status"),
        "0|2"
    );

    server.set_clock(0.0);
    let after = next(&mut session);
    assert!(after > before);
    assert!(
        lead(&mut session, after) <= 1.001,
        "the failed calls left a trace"
    );
}

#[test]
fn raising_max_lead_keeps_issuing_ahead_of_a_clock_that_went_back() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    let before = next(&mut session);
    server.set_clock(-3600.0);
    session.error(NEXT, "58000");
    server.set("distid.max_lead", "2h");
    let after = last_of(&mut session, 20_000);
    assert!(after > before);
    assert!(lead(&mut session, after) > 3000.0);
    assert_eq!(count(&mut session, "waits"), 0);
}

#[test]
fn no_lead_waits_and_no_lead_with_no_wait_refuses() {
    let server = Server::builder()
        .fake_clock()
        .set("distid.max_lead", 0)
        .start();
    let mut session = server.connect();
    let before = next(&mut session);
    server.set_clock(-0.3);
    let after = next(&mut session);
    assert!(after > before);
    assert!(lead(&mut session, after) <= 0.0);

    session.run("SET distid.max_wait = 0");
    server.set_clock(-30.0);
    session.error(NEXT, "58000");
}

#[test]
fn clock_before_the_epoch_is_refused() {
    let server = Server::builder()
        .set("distid.layout", "default epoch=2200-01-01")
        .start();
    assert_contains(
        server.connect().error(NEXT, "58000"),
        &["epoch", "2200-01-01"],
    );
}

/// A server that made one ID while its clock was a year ahead, and has the right time again.
fn after_a_year_ahead() -> Server {
    let server = Server::builder().fake_clock().start();
    next(&mut server.create_database("other"));
    server.set_clock(YEAR);
    next(&mut server.connect());
    server.set_clock(0.0);
    server
}

#[test]
fn one_id_a_year_ahead_stops_generation_and_shows_in_the_status() {
    let server = after_a_year_ahead();
    for _ in 0..2 {
        let mut session = server.connect();
        let error = session.error(NEXT, "58000");
        assert_contains(error, &["distid.max_lead", "snowflake_reset_clock"]);
        let days = "SELECT round(extract(epoch FROM lead) / 86400) FROM snowflake_status";
        assert_eq!(session.text(days), "365");
        server.restart();
    }
}

#[test]
fn reset_clock_resumes_at_the_right_time_and_warns_of_the_span() {
    let server = after_a_year_ahead();
    let (mut session, notices) = server.connect_with_notices("postgres");
    let year_ahead = session.text("SELECT snowflake_time(last_value)::date FROM distid_state.mark");
    session.run("SELECT snowflake_reset_clock()");
    let warning = notices.take().pop().expect("a warning");
    assert_eq!(warning.severity(), "WARNING");
    assert_contains(warning, &[&year_ahead, "worker ID"]);

    let mut ids = vec![next(&mut session), next(&mut server.connect_to("other"))];
    server.crash();
    server.start();
    let mut session = server.connect();
    ids.push(next(&mut session));
    assert_ascending(&ids);
    assert!(lead(&mut session, ids[2]) <= 1.001);
}

#[test]
fn database_that_was_not_reset_does_not_stop_the_others() {
    let server = after_a_year_ahead();
    server.set_clock(YEAR);
    next(&mut server.connect_to("other"));
    server.set_clock(0.0);
    let (mut reset, mut other) = (server.connect(), server.connect_to("other"));
    reset.run("SELECT snowflake_reset_clock()");
    other.error(NEXT, "58000");
    let first = next(&mut reset);
    other.run("SELECT snowflake_reset_clock()");
    assert!(next(&mut other) > first);
}

#[test]
fn reset_clock_on_a_healthy_server_lowers_nothing() {
    let server = Server::new();
    let (mut session, notices) = server.connect_with_notices("postgres");
    let mark = "SELECT last_value FROM distid_state.mark";
    let before = last_of(&mut session, 100_000);
    let marked: i64 = session.one(mark);
    session.run("SELECT snowflake_reset_clock()");
    assert_eq!(notices.take().pop().expect("a notice").severity(), "NOTICE");
    assert_eq!(session.one::<i64>(mark), marked);
    assert!(next(&mut session) > before);
}
