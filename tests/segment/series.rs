//! Start, stride and `max_id`.

use support::{Server, Sql, assert_contains, assert_no_repeat};

use crate::{NEXT, create, next, status, take, with_tag};

#[test]
fn shard_k_of_n_stays_in_its_series_across_refills_and_restarts() {
    let server = Server::new();
    let mut all = Vec::new();
    for shard in 0..3 {
        let database = format!("shard_{shard}");
        let mut session = server.create_database(&database);
        create(
            &mut session,
            &format!("start => {shard}, stride => 3, step => 4"),
        );
        let mut numbers = take(&mut session, 500);
        assert_eq!(numbers[..2], [shard, shard + 3]);
        server.restart();
        numbers.extend(take(&mut server.connect_to(&database), 500));
        assert!(numbers.iter().all(|number| number % 3 == shard));
        all.extend(numbers);
    }
    assert_no_repeat(all);
}

#[test]
fn alter_moves_a_cloned_shard_to_its_own_series() {
    let (source, mut session) = with_tag("start => 1, stride => 4, step => 100");
    let mut numbers = take(&mut session, 5);
    let clone = Server::builder().base_backup_of(&source);
    clone.start();
    let mut copy = clone.connect();
    copy.run("SELECT segment_alter('order', start => 2)");
    assert_eq!(take(&mut copy, 2), [398, 402]);
    numbers.extend(take(&mut copy, 1000));
    numbers.extend(take(&mut session, 1000));
    assert_no_repeat(numbers);
}

#[test]
fn new_start_or_stride_resumes_at_its_first_number_above_the_mark() {
    let (_server, mut session) = with_tag("start => 500");
    session.run("SELECT segment_alter('order', start => 1)");
    assert_eq!(next(&mut session), 1, "an unused tag has no mark");
    for (change, expected) in [
        ("start => 0, stride => 7", [1001, 1008]),
        ("start => 1000000", [1_000_000, 1_000_007]),
        ("start => 1, stride => 1", [1_006_994, 1_006_995]),
    ] {
        session.run(&format!("SELECT segment_alter('order', {change})"));
        assert_eq!(take(&mut session, 2), expected, "after {change}");
    }
}

#[test]
fn max_id_is_reached_exactly_and_nothing_overflows() {
    let server = Server::new();
    let mut session = server.connect();
    for max in [i64::from(i32::MAX), 1 << 53, i64::MAX] {
        for (stride, step) in [(1, 1), (1, 1000), (7, 3), (1 << 20, 1_000_000_000)] {
            let start = max - 24 * stride;
            create(
                &mut session,
                &format!("start => {start}, stride => {stride}, step => {step}, max_id => {max}"),
            );
            let expected: Vec<_> = (0..25).map(|place| start + place * stride).collect();
            assert_eq!(take(&mut session, 25), expected);
            for _ in 0..2 {
                let error = session.error(NEXT, "2200H");
                assert_contains(error, &["order", &max.to_string(), "segment_alter"]);
            }
            session.run("SELECT segment_drop('order')");
        }
    }
}

#[test]
fn extreme_series_give_their_one_or_two_numbers() {
    let server = Server::new();
    let mut session = server.connect();
    let top = i64::MAX;
    for (arguments, expected) in [
        ("start => 0, max_id => 0".into(), vec![0]),
        ("start => 5, stride => 10, max_id => 24".into(), vec![5, 15]),
        (format!("start => {top}"), vec![top]),
        (format!("start => 0, stride => {top}"), vec![0, top]),
        (format!("start => 1, stride => {top}"), vec![1]),
    ] {
        create(&mut session, &arguments);
        let count = expected.len().try_into().unwrap();
        assert_eq!(take(&mut session, count), expected, "with {arguments}");
        session.error(NEXT, "2200H");
        assert_eq!(status(&mut session, "next_id, share_used"), "|1");
        session.run("SELECT segment_drop('order')");
    }
}

#[test]
fn tag_that_ran_out_stays_so_across_a_restart_until_max_id_is_raised() {
    let (server, mut session) = with_tag("max_id => 3");
    take(&mut session, 3);
    server.restart();
    let mut session = server.connect();
    session.error(NEXT, "2200H");
    session.run("SELECT segment_alter('order', max_id => 5)");
    assert_eq!(take(&mut session, 2), [4, 5]);
    session.error(NEXT, "2200H");
    session.run("SELECT segment_alter('order', max_id => 9223372036854775807)");
    assert_eq!(next(&mut session), 6);
}

#[test]
fn bad_settings_are_refused_and_change_nothing() {
    let (_server, mut session) = with_tag("start => 10");
    next(&mut session);
    for (name, value) in [
        ("start", "-1"),
        ("step", "0"),
        ("step", "1000000001"),
        ("stride", "0"),
        ("stride", "-9223372036854775808"),
        ("max_id", "0"),
    ] {
        for call in ["segment_create('new'", "segment_alter('order'"] {
            let error = session.error(&format!("SELECT {call}, {name} => '{value}')"), "22023");
            assert_contains(error, &[name, value]);
        }
    }
    for name in ["start", "step", "stride", "global"] {
        let call = format!("SELECT segment_create('new', {name} => NULL)");
        assert_contains(session.error(&call, "22023"), &[name, "NULL"]);
    }
    let error = session.error("SELECT segment_alter('order', max_id => 500)", "22023");
    assert_contains(error, &["500", "1009"]);

    let tags = "SELECT tag, start, step, stride, max_id FROM segment_status";
    assert_eq!(session.text(tags), "order|10|1000|1|");
    assert_eq!(next(&mut session), 11);
}
