//! Synchronous and asynchronous standbys, away and promoted.

use support::{Client, Pending, Server, Sql, Stop};

use crate::{BEHIND, INSERT, Kind, behind, for_both_kinds, on_time, outrun_reserve};

for_both_kinds!(
    synchronous_promotion_repeats_no_selected_or_rolled_back_id,
    cancel_with_the_standby_away_gives_an_error_and_never_an_id,
    waiting_call_returns_once_the_standby_is_back,
    all_that_the_standby_confirmed_is_handed_out_without_it,
    lagging_asynchronous_promotion_repeats_no_id_of_a_row,
    wait_for_standby_off_issues_with_the_standby_away,
);

/// A primary and its standby, whose clock is behind. The standby is cloned before the first ID,
/// so it has no data-directory file to fall back on.
fn pair(kind: Kind) -> (Server, Server) {
    let primary = kind.start(on_time());
    let standby = behind().standby_of(&primary, "standby");
    (primary, standby)
}

fn synchronous_pair(kind: Kind) -> (Server, Server) {
    let (primary, standby) = pair(kind);
    primary.require_standby("standby");
    (primary, standby)
}

/// A session whose own commits wait for no standby.
fn local_session(primary: &Server) -> Client {
    let mut session = primary.connect();
    session.run("SET synchronous_commit = local");
    session
}

fn fail_over(primary: &Server, stopped_standby: &Server) -> Client {
    primary.crash();
    stopped_standby.start();
    stopped_standby.promote();
    stopped_standby.connect()
}

fn synchronous_promotion_repeats_no_selected_or_rolled_back_id(kind: Kind) {
    let (primary, standby) = synchronous_pair(kind);
    let mut session = local_session(&primary);
    session.run("BEGIN; INSERT INTO orders DEFAULT VALUES");
    let rolled_back: i64 = session.one("SELECT id FROM orders");
    session.run("ROLLBACK");
    let selected = kind.next(&mut session);

    // Whatever the primary hands out from here on, the standby must have heard of already.
    standby.stop(Stop::Fast);
    outrun_reserve(&primary);
    let call = Pending::start(session, &kind.burst());
    call.comes_to_wait(&primary, "Extension");
    let mut promoted = fail_over(&primary, &standby);
    let unconfirmed = call.id().unwrap_or(0);
    kind.assert_resumes_above(&mut promoted, rolled_back.max(selected).max(unconfirmed));
}

fn cancel_with_the_standby_away_gives_an_error_and_never_an_id(kind: Kind) {
    let (primary, standby) = synchronous_pair(kind);
    standby.stop(Stop::Fast);
    let mut admin = primary.connect();
    let mut session = local_session(&primary);
    // The second call finds the mark already written, and must not take that for confirmed.
    for _ in 0..2 {
        let call = Pending::waiting(&primary, session, &kind.select(), "Extension");
        admin.run(&format!("SELECT pg_cancel_backend({})", call.pid));
        session = call.fails("57014");
    }
    session.run("SET statement_timeout = '200ms'");
    session.pg_error(&kind.select(), "57014");

    let call = Pending::waiting(&primary, admin, &kind.select(), "Extension");
    primary.stop(Stop::Fast);
    assert!(call.id().is_err());
}

#[test]
fn check_reports_a_synchronous_standby_that_is_away() {
    const CHECK: &str = "SELECT severity, subject FROM distid_check()";
    let (primary, standby) = synchronous_pair(Kind::Snowflake);
    standby.set("synchronous_standby_names", "primary");
    standby.connect().run("CHECKPOINT");
    for server in [&primary, &standby] {
        assert_eq!(server.connect().text(CHECK), "");
    }
    standby.stop(Stop::Fast);
    let mut session = primary.connect();
    session.wait_until("SELECT count(*) = 0 FROM pg_stat_replication");
    assert_eq!(session.text(CHECK), "error|synchronous standbys");
}

fn waiting_call_returns_once_the_standby_is_back(kind: Kind) {
    let (primary, standby) = synchronous_pair(kind);
    standby.stop(Stop::Fast);
    let session = local_session(&primary);
    let call = Pending::waiting(&primary, session, &kind.select(), "Extension");
    let named = primary.version() >= 17;
    let event = if named { "DistidStandby" } else { "Extension" };
    // The call sleeps in short steps, and shows no event between them.
    primary.connect().wait_until(&format!(
        "SELECT wait_event = '{event}' FROM pg_stat_activity WHERE pid = {}",
        call.pid
    ));

    standby.start();
    let id = call.id().unwrap();
    primary.crash();
    standby.promote();
    kind.assert_resumes_above(&mut standby.connect(), id);
}

/// Draws past the point where the next range is reserved early, each in a transaction whose commit
/// would wait for the standby if it had written anything.
fn all_that_the_standby_confirmed_is_handed_out_without_it(kind: Kind) {
    // With the clock set back, snowflakes advance only by being drawn, two to a tick.
    let primary = kind.start(on_time().set("distid.layout", "default tick=10ms sequence=1"));
    let standby = behind().standby_of(&primary, "standby");
    primary.require_standby("standby");
    let mut session = primary.connect();
    session.run("SELECT segment_alter('order', step => 200)");
    let mut last = kind.next(&mut session);
    primary.set_clock(BEHIND);
    let confirmed: i64 = session.one(&format!("SELECT last_value FROM {}", kind.mark()));
    let last_tick = format!("SELECT snowflake_at(snowflake_time({confirmed}))");
    let end = match kind {
        Kind::Snowflake => session.one(&last_tick),
        Kind::Segment => confirmed,
    };
    standby.stop(Stop::Fast);
    session.wait_until("SELECT count(*) = 0 FROM pg_stat_replication");

    while last < end {
        let (same, rows) = Pending::start(session, &kind.select()).finish();
        (session, last) = (same, rows.unwrap()[0].get(0));
        assert!(last <= confirmed, "{last} is not confirmed");
    }
    let beyond = Pending::waiting(&primary, session, &kind.burst(), "Extension");
    primary.crash();
    beyond.id().unwrap_err();
}

/// Leaves the standby with some of the rows, promotes it, and checks its next ID against those.
fn assert_lagging_promotion_is_safe(kind: Kind, primary: &Server, standby: &Server) {
    let mut session = local_session(primary);
    session.run(INSERT);
    standby.catch_up_with(primary);
    standby.stop(Stop::Fast);
    outrun_reserve(primary);
    session.run("SET statement_timeout = '1min'");
    session.run(&kind.burst());
    session.run(INSERT);

    let mut promoted = fail_over(primary, standby);
    assert_eq!(promoted.text("SELECT count(*) FROM orders"), "500");
    kind.assert_resumes_above_rows(&mut promoted);
}

fn lagging_asynchronous_promotion_repeats_no_id_of_a_row(kind: Kind) {
    let (primary, standby) = pair(kind);
    assert_lagging_promotion_is_safe(kind, &primary, &standby);
}

fn wait_for_standby_off_issues_with_the_standby_away(kind: Kind) {
    let (primary, standby) = synchronous_pair(kind);
    primary.set("distid.wait_for_standby", "off");
    assert_lagging_promotion_is_safe(kind, &primary, &standby);
}
