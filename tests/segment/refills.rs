//! The double buffer, the adaptive step, and what `segment_status` shows of them.

use support::{Pending, Server, Sql, eventually};

use crate::{CALL, NEXT, create, figure, impatient, last_of, next, status, take, with_tag};

#[test]
fn status_shows_the_settings_and_the_progress_and_draws_nothing() {
    let (_server, mut session) =
        with_tag("start => 11, step => 50, stride => 2, max_id => 210, description => 'Orders'");
    let settings = "global, start, step, stride, max_id, description";
    assert_eq!(status(&mut session, settings), "f|11|50|2|210|Orders");
    let progress = "next_id, reserved_to, current_step, share_used, refills, waits";
    for _ in 0..2 {
        assert_eq!(status(&mut session, progress), "11||50|0|0|0");
    }
    assert_eq!(take(&mut session, 5), [11, 13, 15, 17, 19]);
    let progress = "next_id, reserved_to, current_step, share_used, refills";
    for _ in 0..2 {
        assert_eq!(status(&mut session, progress), "21|109|50|0.05|1");
    }
    assert_eq!(last_of(&mut session, 95), 209);
    assert_eq!(status(&mut session, "next_id, share_used"), "|1");
}

#[test]
fn next_range_is_reserved_once_a_tenth_is_used() {
    let (_server, mut session) = with_tag("");
    take(&mut session, 100);
    assert_eq!(status(&mut session, "reserved_to, refills"), "1000|1");
    assert_eq!(next(&mut session), 101);
    assert_eq!(figure(&mut session, "refills"), 2);
    assert!(figure(&mut session, "reserved_to") >= 2000);
    assert_eq!(last_of(&mut session, 100_000), 100_101);
    assert_eq!(figure(&mut session, "waits"), 0);
}

#[test]
fn only_draws_beyond_the_confirmed_range_wait_for_the_standby() {
    let (server, mut session) = with_tag("");
    take(&mut session, 100);
    server.require_absent_standby();
    let mut other = impatient(&server);
    other.run("SET statement_timeout = '10s'; BEGIN");
    assert!(take(&mut other, 900).into_iter().eq(101..=1000));

    session.run("BEGIN");
    let refilling = Pending::waiting(&server, session, NEXT, "Extension");
    let queued = Pending::waiting(&server, server.connect(), NEXT, "Lock");
    server.unset("synchronous_standby_names");
    assert_eq!(
        (refilling.id().unwrap(), queued.id().unwrap()),
        (1001, 1002)
    );
}

/// The early refill has put its range in the mark, and left without the standby's confirmation.
#[test]
fn unconfirmed_range_gives_way_to_a_reserve_an_advance_and_an_alter() {
    let (server, mut session) = with_tag("");
    session.run("SET synchronous_commit = local");
    for (round, change) in (1..).zip([
        "SELECT last_id FROM segment_reserve('order', 100000)",
        "SELECT 2000000::bigint FROM segment_advance('order', 2000000)",
        "SELECT 2999999::bigint FROM segment_alter('order', start => 3000000)",
    ]) {
        let tag = |sql: &str| sql.replace("'order'", &format!("'order{round}'"));
        session.run(&tag(
            "SELECT segment_create('order'); SELECT segment_next('order')",
        ));
        server.require_absent_standby();
        session.run(&tag(&format!("{NEXT} FROM generate_series(1, 200)")));
        server.unset("synchronous_standby_names");
        let past: i64 = session.one(&tag(change));
        let later = tag(&format!(
            "SELECT min({CALL}) FROM generate_series(1, 20000)"
        ));
        assert!(session.one::<i64>(&later) > past, "{change}");
    }
}

#[test]
fn status_waits_for_no_ddl_even_if_the_tags_page_has_left_shared_buffers() {
    let (server, mut admin) = with_tag("");
    admin.run("SELECT segment_create(tag) FROM unnest('{dropped,other}'::text[]) AS tag");
    admin.run("SELECT segment_next(tag) FROM segment_status");
    admin.run(
        "BEGIN; SELECT segment_alter('order', stride => 2), segment_drop('dropped');
         PREPARE TRANSACTION 'open'",
    );
    server.restart();
    let all = "SELECT tag, stride, CASE tag WHEN 'other' THEN reserved_to END
               FROM segment_status ORDER BY tag";
    assert_eq!(
        impatient(&server).text(all),
        "dropped|1|\norder|1|\nother|1|1000"
    );
}

#[test]
fn bulk_load_grows_the_step_tenfold_at_most_and_up_to_a_million() {
    let (_server, mut session) = with_tag("");
    take(&mut session, 101);
    assert!(figure(&mut session, "current_step") <= 10_000);
    // A fixed step would take 5,000 refills.
    last_of(&mut session, 5_000_000);
    let refills = figure(&mut session, "refills");
    assert!((5..100).contains(&refills), "{refills} refills");
    eventually("the step is a million", || {
        last_of(&mut session, 1_000_000);
        let step = figure(&mut session, "current_step");
        assert!(step <= 1_000_000, "the step is {step}");
        step == 1_000_000
    });
    assert_eq!(figure(&mut session, "step"), 1000);
}

#[test]
fn step_shrinks_back_to_the_tags_own_when_traffic_falls() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    create(&mut session, "step => 10");
    eventually("the step grows", || {
        next(&mut session);
        figure(&mut session, "current_step") > 10
    });
    // Under 20 numbers remain until the next refill, so this pace asks for fewer than 10.
    server.clock().skip(12.0);
    let reserved = figure(&mut session, "reserved_to");
    eventually("the tag refills", || {
        next(&mut session);
        figure(&mut session, "reserved_to") > reserved
    });
    assert_eq!(figure(&mut session, "reserved_to") - reserved, 10);
    assert_eq!(figure(&mut session, "current_step"), 10);
}

#[test]
fn step_above_a_million_is_kept() {
    let (_server, mut session) = with_tag("step => 3000000");
    last_of(&mut session, 300_001);
    let figures = status(&mut session, "reserved_to, current_step");
    assert_eq!(figures, "6000000|3000000");
}

#[test]
fn restart_skips_fewer_numbers_than_two_ranges() {
    let (server, mut session) = with_tag("");
    assert_eq!(next(&mut session), 1);
    server.restart();
    let mut session = server.connect();
    assert_eq!(next(&mut session), 1001);
    assert_eq!(figure(&mut session, "current_step"), 1000);

    let last = last_of(&mut session, 2_500_000);
    let reserved = figure(&mut session, "reserved_to");
    server.crash();
    server.start();
    assert_eq!(next(&mut server.connect()), reserved + 1);
    assert!(reserved - last < 2_000_000);
}
