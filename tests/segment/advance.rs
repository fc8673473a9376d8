//! `segment_advance` and `segment_reserve`.

use support::{Pending, Sql, assert_ascending, assert_contains, assert_no_repeat, draw};

use crate::{CALL, NEXT, figure, next, take, with_tag};

#[test]
fn advance_never_lowers_a_counter_whose_range_is_cached() {
    let (server, mut session) = with_tag("");
    take(&mut session, 50);
    for past in [0, 10, 50] {
        session.run(&format!("SELECT segment_advance('order', {past})"));
    }
    assert_eq!(next(&mut session), 51);
    server.restart();
    let mut session = server.connect();
    session.run("SELECT segment_advance('order', 10)");
    assert_eq!(next(&mut session), 1001);
}

#[test]
fn mark_lowered_by_hand_under_a_cached_range_brings_no_repeat() {
    let (_server, mut session) = with_tag("");
    let mut numbers = take(&mut session, 50);
    for lowering in [
        "SELECT setval('distid_tags.order', 1)",
        "ALTER SEQUENCE distid_tags.order RESTART",
    ] {
        session.run(lowering);
        numbers.extend(take(&mut session, 5));
    }
    assert_ascending(&numbers);
}

#[test]
fn long_transaction_sees_an_advance_at_its_next_draw() {
    let (server, mut admin) = with_tag("start => 3, stride => 10");
    let mut long = server.connect();
    long.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert_eq!(next(&mut long), 3);
    // Inside the live range, beyond it, and from a transaction that is still open.
    for (call, expected) in [
        ("SELECT segment_advance('order', 53)", 63),
        ("SELECT segment_advance('order', 500000)", 500_003),
        ("BEGIN; SELECT segment_advance('order', 900000)", 900_003),
    ] {
        admin.run(call);
        assert_eq!(next(&mut long), expected);
    }
}

#[test]
fn advance_and_reserve_outlive_rollback_and_a_crash() {
    let (server, mut session) = with_tag("");
    session.run("BEGIN; SELECT segment_advance('order', 5000); ROLLBACK");
    session.run("BEGIN");
    let range = session.text("SELECT * FROM segment_reserve('order', 100)");
    assert_eq!(range, "5001|5100|1");
    server.crash();
    server.start();
    assert_eq!(next(&mut server.connect()), 5101);
}

#[test]
fn advance_takes_a_number_from_0_to_max_id() {
    let (_server, mut session) = with_tag("max_id => 100");
    for past in ["-1", "101", "9223372036854775807"] {
        let error = session.error(&format!("SELECT segment_advance('order', {past})"), "22023");
        assert_contains(error, &[past, "100"]);
    }
    session.run("SELECT segment_advance('order', max(id)) FROM (SELECT 1 AS id LIMIT 0) AS empty");
    assert_eq!(next(&mut session), 1);
    session.run("SELECT segment_advance('order', 100)");
    session.error(NEXT, "2200H");
}

#[test]
fn reserve_follows_the_series_and_draws_resume_above_it() {
    let (server, mut admin) = with_tag("start => 2, stride => 5, step => 100");
    let mut long = server.connect();
    long.run("BEGIN");
    assert_eq!(next(&mut long), 2);
    let range = admin.text("SELECT * FROM segment_reserve('order', 3)");
    assert_eq!(range, "502|512|5");
    assert_eq!(next(&mut long), 517);
}

#[test]
fn reserve_gives_all_that_was_asked_for_or_nothing() {
    let (_server, mut session) = with_tag("max_id => 10");
    for count in ["0", "-1"] {
        let call = format!("SELECT segment_reserve('order', {count})");
        assert_contains(session.error(&call, "22023"), &[count]);
    }
    for count in ["11", "9223372036854775807"] {
        let call = format!("SELECT segment_reserve('order', {count})");
        session.error(&call, "2200H");
    }
    assert_eq!(figure(&mut session, "next_id"), 1);
    let range = session.text("SELECT * FROM segment_reserve('order', 10)");
    assert_eq!(range, "1|10|1");
    session.error(NEXT, "2200H");
}

#[test]
fn ranges_reserved_beside_drawing_sessions_overlap_nothing() {
    let (server, _) = with_tag("step => 10");
    let reserve = "SELECT generate_series(first_id, last_id)
                   FROM generate_series(1, 300) AS n, segment_reserve('order', n % 7 + 1)";
    let reserving = [(); 2].map(|()| Pending::start(server.connect(), reserve));
    let drawn: Vec<Vec<i64>> = draw((0..3).map(|_| server.connect()), CALL, 100_000);
    drawn.iter().for_each(|numbers| assert_ascending(numbers));
    let rows = reserving.map(|call| call.finish().1.unwrap()).concat();
    let reserved = rows.iter().map(|row| row.get::<_, i64>(0));
    assert_no_repeat(reserved.chain(drawn.concat()));
}
