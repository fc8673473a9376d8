//! Creating, altering and dropping a tag, inside transactions and beside sessions that draw.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use support::{Sql, assert_ascending, assert_contains, assert_no_repeat};

use crate::{NEXT, blocked, create, impatient, next, status, take, with_tag};

const DROP: &str = "SELECT segment_drop('order')";
const TO_MILLIONS: &str = "SELECT segment_alter('order', start => 1000000)";

/// The ways in which a change made after `BEGIN; SAVEPOINT change` can end, and whether it stays.
const ENDINGS: [(&[&str], bool); 6] = [
    (&["ROLLBACK"], false),
    (&["ROLLBACK TO change", "COMMIT"], false),
    (&["PREPARE TRANSACTION 'p'", "ROLLBACK PREPARED 'p'"], false),
    (&["COMMIT"], true),
    (&["RELEASE change", "COMMIT"], true),
    (&["PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"], true),
];

#[test]
fn create_follows_its_transaction() {
    let (server, mut admin) = with_tag("");
    let mut other = impatient(&server);
    for (ending, stays) in ENDINGS {
        admin.run("SELECT segment_drop('order', if_exists => true)");
        admin.run("BEGIN; SAVEPOINT change");
        create(&mut admin, "");
        assert_eq!(take(&mut admin, 2), [1, 2]);
        for step in ending {
            other.error(NEXT, "42704");
            admin.run(step);
        }
        if stays {
            assert_eq!((next(&mut other), next(&mut admin)), (3, 4));
        } else {
            other.error(NEXT, "42704");
            admin.error(NEXT, "42704");
        }
    }
}

#[test]
fn long_transaction_draws_on_beside_an_open_alter_and_sees_how_it_ends() {
    let (server, mut admin) = with_tag("");
    let mut long = impatient(&server);
    for (round, (ending, stays)) in (1..).zip(ENDINGS) {
        // A refill would hold up the alter, so it happens before the long transaction.
        let mut last = next(&mut admin);
        long.run("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ");
        assert_eq!(next(&mut long), last + 1);
        last += 1;
        let start = round * 1_000_000;
        admin.run(&format!(
            "BEGIN; SAVEPOINT change; SELECT segment_alter('order', start => {start})"
        ));
        for step in ending {
            last += 1;
            assert_eq!(next(&mut long), last, "before {step}");
            admin.run(step);
        }
        let expected = if stays { start } else { last + 1 };
        assert_eq!(next(&mut long), expected, "after {ending:?}");
        long.run("COMMIT");
    }
}

#[test]
fn drop_follows_its_transaction() {
    let (server, mut admin) = with_tag("");
    let mut other = server.connect();
    for (ending, stays) in ENDINGS {
        create(&mut admin, "if_not_exists => true");
        let last = next(&mut other);
        admin.run(&format!("BEGIN; SAVEPOINT change; {DROP}"));
        let call = blocked(&server, NEXT);
        ending.iter().for_each(|step| admin.run(step));
        if stays {
            call.fails("42704");
            other.error(NEXT, "42704");
        } else {
            assert_eq!((call.id().unwrap(), next(&mut other)), (last + 1, last + 2));
        }
    }
}

#[test]
fn transaction_that_altered_a_tag_cannot_draw_from_it() {
    let (_server, mut session) = with_tag("");
    session.run("BEGIN");
    assert_eq!(next(&mut session), 1);
    for call in [
        NEXT,
        "SELECT segment_advance('order', 5000)",
        "SELECT segment_reserve('order', 5)",
    ] {
        session.run(&format!("SAVEPOINT change; {TO_MILLIONS}"));
        assert_contains(session.error(call, "55000"), &["order", "Commit"]);
        session.run("ROLLBACK TO change");
    }
    assert_eq!(next(&mut session), 2);
}

#[test]
fn transaction_that_created_a_tag_may_alter_it_and_draw() {
    let (_server, mut session) = with_tag("");
    session.run(&format!("BEGIN; {DROP}"));
    create(&mut session, "");
    assert_eq!(next(&mut session), 1);
    session.run(TO_MILLIONS);
    assert_eq!(next(&mut session), 1_000_000);
    session.run("COMMIT");
    assert!(next(&mut session) > 1_000_000);
}

#[test]
fn alter_rolled_back_to_a_savepoint_in_the_creating_transaction_brings_no_repeat() {
    let (server, mut session) = with_tag("");
    session.run(&format!("BEGIN; {DROP}"));
    create(&mut session, "");
    session.run(&format!("SAVEPOINT change; {TO_MILLIONS}"));
    // Refusing the draw is as safe as keeping its mark.
    let drawn = session.query_one(NEXT, &[]).map_or(0, |row| row.get(0));
    session.run("ROLLBACK TO change; COMMIT");
    server.restart();
    let mut session = server.connect();
    session.run(TO_MILLIONS);
    assert!(next(&mut session) > drawn);
}

#[test]
fn open_alter_holds_up_only_a_draw_that_finds_the_range_used_up() {
    let (server, mut admin) = with_tag("");
    next(&mut admin);
    admin.run(&format!("BEGIN; {TO_MILLIONS}"));
    assert!(take(&mut impatient(&server), 999).into_iter().eq(2..=1000));
    let dry = blocked(&server, NEXT);
    admin.run("COMMIT");
    assert_eq!(dry.id().unwrap(), 1_000_000);
}

#[test]
fn waiting_alter_blocks_no_draw_from_a_live_range() {
    let (server, mut refiller) = with_tag("");
    refiller.run(&format!("BEGIN; {NEXT}"));
    let alter = blocked(&server, TO_MILLIONS);
    let mut other = impatient(&server);
    assert!(take(&mut other, 999).into_iter().eq(2..=1000));
    refiller.run("COMMIT");
    alter.finish().1.unwrap();
    assert_eq!(next(&mut other), 1_000_000);
}

#[test]
fn waiting_drop_lets_the_open_transaction_finish_and_holds_up_new_draws() {
    let (server, mut open) = with_tag("step => 5");
    open.run(&format!("BEGIN; {NEXT}"));
    let drop = blocked(&server, DROP);
    let late = blocked(&server, NEXT);
    assert!(take(&mut open, 99).into_iter().eq(2..=100));
    open.run("COMMIT");
    drop.finish().1.unwrap();
    late.fails("42704");
}

#[test]
fn new_description_wastes_no_numbers() {
    let (_server, mut session) = with_tag("");
    next(&mut session);
    session.run("SELECT segment_alter('order', description => 'new')");
    assert_eq!(next(&mut session), 2);
}

#[test]
fn alter_and_drop_give_up_after_max_wait() {
    let (server, mut admin) = with_tag("");
    admin.run("SET distid.max_wait = '50ms'");
    let mut open = server.connect();
    open.run(&format!("BEGIN; {NEXT}"));
    for call in [TO_MILLIONS, DROP] {
        let error = admin.error(call, "55P03");
        assert_contains(error, &["order", "0.05 s", "distid.max_wait"]);
    }

    // This transaction draws without a refill, which holds up a drop and no alter.
    open.run(&format!("COMMIT; BEGIN; {NEXT}"));
    admin.error(DROP, "55P03");
    admin.run("BEGIN; SET LOCAL lock_timeout = '1h'");
    admin.run(TO_MILLIONS);
    assert_eq!(admin.text("SHOW lock_timeout"), "1h");
}

#[test]
fn prepared_alter_survives_a_crash() {
    let (server, mut admin) = with_tag("");
    next(&mut admin);
    admin.run("BEGIN; SELECT segment_alter('order', stride => 7); PREPARE TRANSACTION 'p'");
    server.crash();
    server.start();
    let call = blocked(&server, NEXT);
    server.connect().run("COMMIT PREPARED 'p'");
    assert_eq!(call.id().unwrap(), 1002);
}

#[test]
fn alters_that_end_in_every_way_beside_busy_sessions_bring_no_repeat() {
    let (server, mut admin) = with_tag("step => 5");
    admin.run("SET distid.max_wait = '1min'");
    let done = AtomicBool::new(false);
    let draw_until_done = || {
        let (mut session, mut numbers) = (server.connect(), Vec::new());
        while !done.load(SeqCst) || numbers.is_empty() {
            numbers.extend(take(&mut session, 40));
        }
        numbers
    };
    let drawn = thread::scope(|scope| {
        let sessions = [(); 3].map(|()| scope.spawn(draw_until_done));
        let alters = scope.spawn(move || {
            for (round, (ending, _)) in (0..240).zip(ENDINGS.iter().cycle()) {
                let (start, stride) = (round % 11, round % 5 + 1);
                admin.run(&format!(
                    "BEGIN; SAVEPOINT change;
                     SELECT segment_alter('order', start => {start}, stride => {stride})"
                ));
                ending.iter().for_each(|step| admin.run(step));
            }
        });
        let altered = alters.join();
        done.store(true, SeqCst);
        altered.unwrap();
        sessions.map(|session| session.join().unwrap())
    });
    drawn.iter().for_each(|numbers| assert_ascending(numbers));
    assert_no_repeat(drawn.concat());
}

#[test]
fn omitted_arguments_stay_and_empty_ones_clear() {
    let (_server, mut session) =
        with_tag("start => 2, step => 3, stride => 4, max_id => 500, description => 'it''s'");
    for (change, expected) in [
        ("start => NULL", "2|3|4|500|it's"),
        ("step => 30", "2|30|4|500|it's"),
        ("description => 'new'", "2|30|4|500|new"),
        ("description => ''", "2|30|4|500|"),
        ("max_id => 9223372036854775807", "2|30|4||"),
    ] {
        session.run(&format!("SELECT segment_alter('order', {change})"));
        let settings = status(&mut session, "start, step, stride, max_id, description");
        assert_eq!(settings, expected);
    }
}

#[test]
fn alter_under_an_old_snapshot_keeps_what_another_session_has_committed() {
    let (server, mut stale) = with_tag("");
    stale.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    let to_shard = "SELECT segment_alter('order', start => 3, stride => 4, max_id => 500)";
    server.connect().run(to_shard);
    stale.run("SELECT segment_alter('order', step => 20); COMMIT");
    let settings = status(&mut stale, "start, step, stride, max_id");
    assert_eq!(settings, "3|20|4|500");
    assert_eq!(take(&mut stale, 2), [3, 7]);
}

#[test]
fn duplicate_and_missing_tags_are_errors_unless_allowed() {
    let (server, _) = with_tag("start => 5");
    let (mut session, notices) = server.connect_with_notices("postgres");
    for global in [false, true] {
        let call = format!("SELECT segment_create('order', global => {global})");
        assert_contains(session.error(&call, "42710"), &["if_not_exists"]);
    }
    create(&mut session, "start => 900, if_not_exists => true");
    assert_eq!(next(&mut session), 5);
    session.error("SELECT segment_drop('missing')", "42704");
    session.run("SELECT segment_drop('missing', if_exists => true)");
    let messages: Vec<_> = notices.take().iter().map(ToString::to_string).collect();
    assert_contains(messages.concat(), &["already exists", "does not exist"]);
}

#[test]
fn racing_creates_leave_one_tag() {
    let (server, mut admin) = with_tag("");
    admin.run("BEGIN; SELECT segment_create('new', start => 5)");
    let strict = blocked(&server, "SELECT segment_create('new')");
    let lenient = blocked(
        &server,
        "SELECT segment_create('new', if_not_exists => true)",
    );
    admin.run("COMMIT");
    strict.fails("42710");
    let (mut session, result) = lenient.finish();
    result.unwrap();
    assert_eq!(session.text("SELECT segment_next('new')"), "5");
}
