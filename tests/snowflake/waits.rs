//! A call that waits for the clock can be seen, and ended.

use std::time::Instant;

use support::postgres::NoTls;
use support::{Client, Load, Pending, Server, Sql, Stop, assert_our_error, eventually};

use crate::{NEXT, count, next};

/// A server on which the next call waits ten minutes, far beyond any deadline of the tests.
fn far_behind() -> (Server, i64) {
    let server = Server::builder()
        .fake_clock()
        .set("distid.max_wait", "20min")
        .start();
    let last = next(&mut server.connect());
    server.set_clock(-600.0);
    (server, last)
}

fn start_waiting(server: &Server, session: Client) -> Pending {
    Pending::waiting(server, session, NEXT, "Extension")
}

#[test]
fn cancel_ends_a_wait_and_harms_no_later_call() {
    let (server, last) = far_behind();
    let session = server.connect();
    let token = session.cancel_token();
    let call = start_waiting(&server, session);
    token.cancel_query(NoTls).unwrap();
    let mut session = call.fails("57014");
    server.set_clock(0.0);
    assert!(next(&mut session) > last);
    assert_eq!(count(&mut session, "waits"), 1);
}

#[test]
fn statement_timeout_ends_a_wait() {
    let (server, _) = far_behind();
    let mut session = server.connect();
    session.run("SET statement_timeout = '200ms'");
    session.pg_error(NEXT, "57014");
}

#[test]
fn fast_shutdown_ends_a_wait() {
    let (server, _) = far_behind();
    let call = start_waiting(&server, server.connect());
    server.stop(Stop::Fast);
    call.id().unwrap_err();
    assert!(server.log().contains("database system is shut down"));
}

#[test]
fn correcting_the_clock_ends_a_wait_with_an_id() {
    let (server, last) = far_behind();
    let call = start_waiting(&server, server.connect());
    server.set_clock(0.0);
    assert!(call.id().unwrap() > last);
}

#[test]
fn clock_that_falls_further_back_ends_a_wait_with_an_error() {
    let (server, _) = far_behind();
    let call = start_waiting(&server, server.connect());
    server.set_clock(-3600.0);
    assert_our_error(call.id(), "58000");
}

#[test]
fn waiting_call_shows_as_a_wait_event_and_blocks_no_other_worker_id() {
    let (server, _) = far_behind();
    let _call = start_waiting(&server, server.connect());
    let mut session = server.connect();
    let event = if server.version() >= 17 {
        "DistidClock"
    } else {
        "Extension"
    };
    session.wait_until(&format!(
        "SELECT wait_event = '{event}' AND waits = 1
         FROM pg_stat_activity JOIN snowflake_backends USING (pid) WHERE query = '{NEXT}'"
    ));
    let mut other = server.create_database("other");
    other.run("SET distid.worker_id = 8; SET statement_timeout = '1min'");
    assert_eq!(other.text("SELECT snowflake_worker(snowflake_next())"), "8");
}

#[test]
fn wait_is_bounded_under_a_clock_that_keeps_stepping_back() {
    let server = Server::builder().fake_clock().start();
    let mut observer = server.connect();
    next(&mut observer);
    // Each reading by itself calls for a sleep that max_wait allows.
    let start = Instant::now();
    server.set_clock(-5.0);
    let call = start_waiting(&server, server.connect());
    eventually("the call gives up", || {
        server.set_clock(-5.0 - start.elapsed().as_secs_f64());
        count(&mut observer, "clock_refusals") > 0
    });
    assert_our_error(call.id(), "58000");
}

#[test]
fn call_beside_bulk_loads_gets_an_id_or_an_error_within_the_bound() {
    let server = Server::builder()
        .set("distid.layout", "tick=1s time=31 worker=22 sequence=10")
        .set("distid.max_wait", "500ms")
        .start();
    let session = |timeout| {
        let mut session = server.connect();
        session.run(&format!("SET statement_timeout = '{timeout}'"));
        session
    };
    let bulk = "SELECT max(snowflake_next()) FROM generate_series(1, 1000000)";
    let _loads = Load::start(["0"; 6].map(session), bulk, &["58000", Load::DISCONNECTED]);
    let mut observer = server.connect();
    eventually("the loads wait", || count(&mut observer, "waits") >= 6);
    // Twice the bound, which is max_wait, a reservation of one second, and a tick.
    for call in ["5s"; 8].map(|timeout| Pending::start(session(timeout), NEXT)) {
        if let refused @ Err(_) = call.id() {
            assert_our_error(refused, "58000");
        }
    }
}
