//! A backend that is stopped in the middle of a reservation harms no other call.
//!
//! A synchronous standby that does not exist holds the reservation open: its mark is written, and
//! its reserve is not yet published.

use support::{Pending, Server, Sql, assert_ascending};

use crate::Kind::Snowflake;
use crate::{BEHIND, Kind, for_both_kinds, on_time, outrun_reserve, remove_mark_file};

for_both_kinds!(
    backend_cancelled_in_mid_reservation_harms_no_later_call,
    backend_terminated_in_mid_reservation_harms_no_later_call,
    backend_killed_in_mid_reservation_harms_no_later_call,
    call_queued_behind_a_reservation_can_be_cancelled,
    error_caught_in_mid_reservation_frees_the_mark,
    turning_wait_for_standby_off_frees_the_calls_that_wait,
);

/// A server whose reservations hang, and the last ID from before they did.
fn stuck(kind: Kind) -> (Server, i64) {
    let server = kind.start(on_time().set("synchronous_commit", "local"));
    let mut session = server.connect();
    let last = kind.next(&mut session);
    // Ends the tag's live range, as the clock's step ends the snowflakes'.
    session.run("SELECT segment_advance('order', 1000)");
    outrun_reserve(&server);
    server.require_absent_standby();
    (server, last)
}

fn waiting(server: &Server, kind: Kind, wait_event_type: &str) -> Pending {
    Pending::waiting(server, server.connect(), &kind.select(), wait_event_type)
}

fn assert_next_in_line_takes_over(kind: Kind, stop_function: &str) {
    let (server, before) = stuck(kind);
    let reserving = waiting(&server, kind, "Extension");
    let queued = waiting(&server, kind, "Lock");
    let mut admin = server.connect();
    admin.run(&format!("SELECT {stop_function}({})", reserving.pid));
    let (_kept_open, result) = reserving.finish();
    assert!(result.is_err(), "the stopped call gave an ID");
    assert!(queued.comes_to_wait(&server, "Extension"));

    server.unset("synchronous_standby_names");
    let ids = [before, queued.id().unwrap(), kind.next(&mut admin)];
    assert_ascending(&ids);
    server.crash();
    remove_mark_file(&server);
    server.set_clock(BEHIND);
    server.start();
    kind.assert_resumes_above(&mut server.connect(), ids[2]);
}

fn backend_cancelled_in_mid_reservation_harms_no_later_call(kind: Kind) {
    assert_next_in_line_takes_over(kind, "pg_cancel_backend");
}

fn backend_terminated_in_mid_reservation_harms_no_later_call(kind: Kind) {
    assert_next_in_line_takes_over(kind, "pg_terminate_backend");
}

fn backend_killed_in_mid_reservation_harms_no_later_call(kind: Kind) {
    let (server, before) = stuck(kind);
    let reserving = waiting(&server, kind, "Extension");
    server.set_clock(BEHIND);
    server.crash_backend(reserving.pid);
    assert!(reserving.id().is_err());

    let first = waiting(&server, kind, "Extension");
    server.unset("synchronous_standby_names");
    assert!(first.id().unwrap() > before);
}

fn call_queued_behind_a_reservation_can_be_cancelled(kind: Kind) {
    let (server, before) = stuck(kind);
    let reserving = waiting(&server, kind, "Extension");
    let queued = waiting(&server, kind, "Lock");
    let cancel = format!("SELECT pg_cancel_backend({})", queued.pid);
    server.connect().run(&cancel);
    let mut session = queued.fails("57014");

    server.unset("synchronous_standby_names");
    assert_ascending(&[before, reserving.id().unwrap(), kind.next(&mut session)]);
}

fn error_caught_in_mid_reservation_frees_the_mark(kind: Kind) {
    let (server, before) = stuck(kind);
    let mut session = server.connect();
    session.run("BEGIN; SAVEPOINT attempt");
    let call = Pending::waiting(&server, session, &kind.select(), "Extension");
    let cancel = format!("SELECT pg_cancel_backend({})", call.pid);
    server.connect().run(&cancel);
    let mut open = call.fails("57014");
    open.run("ROLLBACK TO attempt");

    let other = waiting(&server, kind, "Extension");
    server.unset("synchronous_standby_names");
    assert_ascending(&[before, other.id().unwrap(), kind.next(&mut open)]);
}

fn turning_wait_for_standby_off_frees_the_calls_that_wait(kind: Kind) {
    let (server, before) = stuck(kind);
    let calls = ["Extension", "Lock"].map(|wait| waiting(&server, kind, wait));
    server.set("distid.wait_for_standby", "off");
    for call in calls {
        assert!(call.id().unwrap() > before);
    }
}

/// The error strikes while the mark is open, and the second sequence is being locked.
#[test]
fn timeout_behind_a_lock_on_the_stored_layout_does_not_abort_the_server() {
    let server = Server::new();
    let mut holder = server.connect();
    holder.run("CREATE ROLE other; BEGIN; ALTER SEQUENCE distid_state.layout_bits OWNER TO other");
    let mut session = server.connect();
    let hurried = "SET LOCAL statement_timeout = '200ms'; SELECT snowflake_next()";
    session.pg_error(hurried, "57014");

    holder.run("ROLLBACK");
    assert_ascending(&[Snowflake.next(&mut holder), Snowflake.next(&mut session)]);
}

#[test]
fn timeout_in_the_lookup_of_a_tag_leaves_nothing_open_past_its_savepoint() {
    let server = Server::new();
    let (mut holder, mut session) = (server.connect(), server.connect());
    session.run("SELECT segment_create('order'); SELECT segment_next('order')");
    session.run("BEGIN; SET lock_timeout = '200ms'; SAVEPOINT attempt");
    holder.run("BEGIN; REINDEX INDEX pg_class_relname_nsp_index");
    session.pg_error("SELECT segment_next('other')", "55P03");
    holder.run("ROLLBACK");
    session.run("ROLLBACK TO attempt; COMMIT");
    assert!(!server.log().contains("not closed"), "{}", server.log());
}
