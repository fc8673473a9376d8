//! A lower `start` takes effect only on a tag that has no mark yet.

use support::Sql;

use crate::{next, with_tag};

#[test]
fn unused_tag_begins_at_its_latest_start() {
    let (_server, mut session) = with_tag("start => 1000");
    session.run("SELECT segment_alter('order', start => 2000)");
    session.run("SELECT segment_alter('order', start => 1, max_id => 500)");
    session.run("BEGIN; SELECT segment_alter('order', start => 0); ROLLBACK");
    assert_eq!(next(&mut session), 1);
}

#[test]
fn tag_that_was_written_in_any_way_stays_above_its_mark() {
    let (_server, mut session) = with_tag("start => 1000, step => 1");
    for (write, first) in [
        ("segment_advance('order', 1000)", 1001),
        ("segment_reserve('order', 1)", 1001),
        ("setval('distid_tags.order', 1000)", 1001),
        ("setval('distid_tags.order', 5000, false)", 5000),
    ] {
        session.run(&format!("SELECT {write}"));
        session.run("SELECT segment_alter('order', start => 1)");
        assert_eq!(next(&mut session), first, "{write}");
        session.run("SELECT segment_drop('order'), segment_create('order', 1000, 1)");
    }
}

#[test]
fn tag_that_a_restore_made_look_unused_does_not_repeat() {
    let (_server, mut session) = with_tag("start => 1000");
    assert_eq!(next(&mut session), 1000);
    session.run("SELECT setval('distid_tags.order', 1000, false)");
    session.run("SELECT segment_alter('order', start => 1)");
    assert!(next(&mut session) > 1000);
}

#[test]
fn failed_call_leaves_the_tag_unused() {
    let (_server, mut session) = with_tag("start => 1000, max_id => 2000");
    session.error("SELECT segment_reserve('order', 5000)", "2200H");
    session.run("SELECT segment_alter('order', start => 1)");
    assert_eq!(next(&mut session), 1);
}
