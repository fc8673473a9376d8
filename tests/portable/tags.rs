//! Tags, which behave alike in both editions but for how many numbers they skip.

use support::{
    APP, DATABASE, Edition, Pending, Sql, assert_ascending, assert_no_repeat, draw,
    in_both_editions,
};

use crate::app;

const DRAW: &str = "SELECT segment_next('order')";

in_both_editions!(
    numbers_ascend_across_sessions_and_none_is_wasted,
    series_ends_exactly_at_max_id,
    advance_and_reserve_reach_open_transactions,
    altered_tag_resumes_above_its_numbers_after_the_commit,
    closed_tag_follows_the_current_role,
    bad_arguments_have_the_same_sqlstates,
);

fn numbers_ascend_across_sessions_and_none_is_wasted(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run("SELECT segment_create('order', start => 3, stride => 16)");
    owner.run("CREATE SEQUENCE serial START 500; SELECT nextval('serial')");
    assert_eq!(owner.text(&format!("BEGIN; {DRAW}; ROLLBACK")), "3");
    assert_eq!(app(&server).text(DRAW), "19");
    assert_eq!(owner.text(&format!("{DRAW}, lastval()")), "35|500");
    assert_eq!(owner.text("SELECT next_id FROM segment_status"), "51");

    let sessions = (0..4).map(|_| app(&server));
    let numbers = draw::<i64>(sessions, "segment_next('order')", 1000);
    numbers.iter().for_each(|numbers| assert_ascending(numbers));
    assert_no_repeat(numbers.concat());
    assert_eq!(owner.one::<i64>(DRAW), 51 + 4000 * 16);
}

fn series_ends_exactly_at_max_id(edition: Edition) {
    let (_server, mut owner) = edition.start();
    for (options, numbers) in [
        ("start => 0, max_id => 0", vec![0]),
        ("stride => 5, max_id => 12", vec![1, 6, 11]),
        ("start => 9223372036854775806", vec![i64::MAX - 1, i64::MAX]),
        ("start => 2, stride => 9223372036854775807", vec![2]),
    ] {
        owner.run(&format!("SELECT segment_create('order', {options})"));
        for number in numbers {
            assert_eq!(owner.one::<i64>(DRAW), number);
        }
        owner.error(DRAW, "2200H");
        let status = "SELECT next_id, share_used FROM segment_status";
        assert_eq!(owner.text(status), "|1");
        owner.run("SELECT segment_drop('order')");
    }
}

fn advance_and_reserve_reach_open_transactions(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run("SELECT segment_create('order', stride => 10)");
    let range = owner.text("SELECT * FROM segment_reserve('order', 5)");
    assert_eq!(range, "1|41|10");
    let mut app = app(&server);
    app.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert_eq!(app.text(DRAW), "51");
    owner.run("SELECT segment_advance('order', 1000005), segment_advance('order', 0)");
    assert_eq!(app.text(DRAW), "1000011");
    let last: i64 = owner.one("SELECT last_id FROM segment_reserve('order', 100)");
    assert!(app.one::<i64>(DRAW) > last);
}

fn altered_tag_resumes_above_its_numbers_after_the_commit(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run("SELECT segment_create('order', start => 1000), segment_alter('order', start => 1)");
    assert_eq!(owner.text(DRAW), "1");
    let alter = "BEGIN; SELECT segment_alter('order', start => 0, stride => 7)";
    owner.run(alter);
    owner.error(DRAW, "55000");
    owner.run("ROLLBACK; BEGIN; SELECT segment_alter('order', description => 'Orders')");
    let before: i64 = owner.one(DRAW);
    owner.run(&format!("COMMIT; {alter}"));
    assert_eq!(
        server
            .connect_to(DATABASE)
            .text("SELECT tag FROM segment_status"),
        "order"
    );
    owner.run("COMMIT");
    let after: i64 = app(&server).one(DRAW);
    assert!(after > before && after % 7 == 0, "{after}");
}

fn closed_tag_follows_the_current_role(edition: Edition) {
    let (server, mut owner) = edition.start();
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(&format!(
        "CREATE ROLE clerks; GRANT pg_read_all_data TO {APP}"
    ));
    owner.run(
        "SELECT segment_create('order');
         CREATE FUNCTION number() RETURNS bigint SECURITY DEFINER RETURN segment_next('order')",
    );
    let mut app = app(&server);
    app.run(&format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; {DRAW}; {DRAW}"
    ));
    owner.run("SELECT segment_revoke('order', 'public'), segment_grant('order', 'clerks')");
    app.error(DRAW, "42501");
    app.run("ROLLBACK; SELECT number()");
    superuser.run(&format!("GRANT clerks TO {APP}"));
    app.run(&format!("BEGIN; {DRAW}; {DRAW}"));
    superuser.run(&format!("REVOKE clerks FROM {APP}"));
    app.error(DRAW, "42501");
    superuser.run(&format!("{DRAW}; COMMIT; SET ROLE {APP}"));
    superuser.error(DRAW, "42501");
}

fn bad_arguments_have_the_same_sqlstates(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run("SELECT segment_create('order', max_id => 100), segment_create(repeat('x', 63))");
    owner.run("SELECT segment_next(repeat('x', 63))");
    for (call, sqlstate) in [
        ("segment_next('Order')", "42704"),
        ("segment_next('\"order\"')", "42704"),
        ("segment_next('')", "22023"),
        ("segment_next(repeat('x', 64))", "22023"),
        ("segment_create(repeat('y', 64))", "22023"),
        ("segment_create('order')", "42710"),
        ("segment_drop('none')", "42704"),
        ("segment_alter('none', step => 5)", "42704"),
        ("segment_advance('order', -1)", "22023"),
        ("segment_advance('order', 101)", "22023"),
        ("segment_reserve('order', 0)", "22023"),
        ("segment_reserve('order', 101)", "2200H"),
        ("segment_reserve('order', 9223372036854775807)", "2200H"),
    ] {
        owner.error(&format!("SELECT {call}"), sqlstate);
    }
    assert_eq!(owner.text(DRAW), "1");
    assert_eq!(owner.one::<Option<i64>>("SELECT segment_next(NULL)"), None);
}

#[test]
fn draw_that_waited_for_a_drop_finds_the_new_tag_or_none() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT segment_create('order')");
    owner.run("BEGIN; SELECT segment_drop('order'), segment_create('order', start => 70)");
    let draw = Pending::waiting(&server, app(&server), DRAW, "Lock");
    owner.run("COMMIT");
    assert_eq!(draw.id().unwrap(), 70);

    owner.run("BEGIN; SELECT segment_drop('order')");
    let draw = Pending::waiting(&server, app(&server), DRAW, "Lock");
    owner.run("COMMIT");
    draw.fails("42704");
}

#[test]
fn alter_and_drop_give_up_on_an_open_transaction_that_has_drawn() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT segment_create('order'); SET lock_timeout = '50ms'");
    let mut app = app(&server);
    app.run(&format!("BEGIN; {DRAW}"));
    owner.error("SELECT segment_alter('order', stride => 2)", "55P03");
    owner.error("SELECT segment_drop('order')", "55P03");
}

#[test]
fn role_cannot_skip_the_check_of_its_right() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT segment_create('order'), segment_revoke('order', 'public')");
    for call in ["draw", "finish_draw"] {
        app(&server).pg_error(&format!("SELECT distid_state.{call}('order')"), "42501");
    }
}

#[test]
fn global_tag_is_not_supported() {
    let (_server, mut owner) = Edition::Portable.start();
    owner.run("SELECT segment_create('order', global => true)");
    owner.error(DRAW, "0A000");
    // A restore can bring both kinds under one name.
    owner.run(
        "CREATE SEQUENCE distid_tags.order; GRANT SELECT ON distid_tags.order TO PUBLIC;
         SELECT nextval('distid_tags.order')",
    );
    owner.error(DRAW, "0A000");
    owner.run("SELECT segment_drop('order')");
}

#[test]
fn grant_before_an_alter_does_not_let_a_rollback_repeat_a_number() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT segment_create('order')");
    let hand_over = "ALTER SEQUENCE distid_tags.order OWNER TO pg_database_owner";
    server.connect_to(DATABASE).run(hand_over);
    owner.run("BEGIN; SELECT segment_grant('order', 'public'), segment_alter('order', step => 5)");
    owner.error(DRAW, "55000");
}

#[test]
fn rights_that_a_restore_left_out_are_reported_and_put_back() {
    let (server, mut owner) = Edition::Portable.start();
    let dump = server
        .tool("pg_dump")
        .args(["--no-acl", DATABASE])
        .output()
        .unwrap();
    server.connect().run("CREATE DATABASE copy OWNER owner");
    let mut copy = server.connect_to("copy");
    copy.run("ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT EXECUTE ON FUNCTIONS TO app");
    let dump = String::from_utf8(dump.stdout).unwrap();
    server.psql("copy", &format!("SET ROLE owner;\n{dump}"));
    let findings = "SELECT severity FROM distid_check() WHERE subject = 'rights'";
    assert_eq!(copy.text(findings), "error");
    assert_eq!(owner.text(findings), "");

    server
        .connect_as("copy", "owner")
        .run(support::portable_sql());
    assert_eq!(copy.text(findings), "");
    let mut app = server.connect_as("copy", "app");
    app.pg_error("SELECT segment_create('order')", "42501");
}

#[test]
fn a_bare_max_wait_means_milliseconds() {
    let (server, mut owner) = support::Edition::Portable.start();
    owner.run("SELECT segment_create('order'); SET distid.max_wait = 50");
    let mut drawer = server.connect_as(support::DATABASE, support::OWNER);
    drawer.run("BEGIN; SELECT segment_next('order')");
    let error = owner.error("SELECT segment_drop('order')", "55P03");
    support::assert_contains(error, &["0.05 s"]);
}

#[test]
fn open_transaction_keeps_few_locks_and_holds_up_no_draw() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run(&format!("SELECT segment_create('order'); {DRAW}"));
    let mut app = app(&server);
    app.run("BEGIN");
    for round in 1..=3 {
        app.run(&format!("{DRAW} FROM generate_series(1, 99)"));
        assert_eq!(owner.one::<i64>(DRAW), 1 + round * 100);
    }
    let held: i64 = app.one("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'");
    assert!(held <= 10, "{held}");
}

#[test]
fn draws_and_reservations_wait_for_another_writer_and_go_on_above_it() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run(&format!("SELECT segment_create('order'); {DRAW}"));
    let tag = "'distid_tags.order'::regclass";
    for writer in [
        format!("distid_state.claim_mark({tag})"),
        // As a draw of 0.2.0 that is under way during an update.
        format!("distid_state.lock_mark({tag})"),
    ] {
        for call in [DRAW, "SELECT last_id FROM segment_reserve('order', 1)"] {
            let mark: i64 = owner.one(&format!("SELECT pg_sequence_last_value({tag})"));
            owner.run(&format!("BEGIN; SELECT {writer}"));
            let other = server.connect_as(DATABASE, support::OWNER);
            let waiting = Pending::waiting(&server, other, call, "Timeout");
            owner.run(&format!("SELECT setval({tag}, {mark} + 1); COMMIT"));
            assert_eq!(waiting.id().unwrap(), mark + 2);
        }
    }
}

#[test]
fn lock_timeout_ends_the_wait_for_a_claim() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run(&format!("SELECT segment_create('order'); {DRAW}"));
    owner.run("BEGIN; SELECT distid_state.claim_mark('distid_tags.order')");
    let mut app = app(&server);
    app.run("SET lock_timeout = '20ms'");
    app.error(DRAW, "55P03");
    owner.run("COMMIT");
    app.run("RESET lock_timeout");
    assert_eq!(app.text(DRAW), "2");
}

#[test]
fn tag_that_was_made_unlogged_keeps_few_locks() {
    let (_server, mut owner) = Edition::Portable.start();
    owner.run(&format!("SELECT segment_create('order'); {DRAW}"));
    owner.run("ALTER SEQUENCE distid_tags.order SET UNLOGGED");
    owner.run(&format!("BEGIN; {DRAW} FROM generate_series(1, 99)"));
    let held: i64 = owner.one("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'");
    assert!(held <= 10, "{held}");
}

#[test]
fn claim_of_a_value_that_the_mark_has_left_does_not_count() {
    let (_server, mut owner) = Edition::Portable.start();
    owner.run(&format!("SELECT segment_create('order'); {DRAW}; {DRAW}"));
    let claims = "SELECT distid_state.claims('distid_tags.order', n) FROM generate_series(1, 2) n";
    assert_eq!(owner.column::<bool>(claims), [false, true]);
}

#[test]
fn mark_below_a_raised_start_holds_up_no_draw() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run(&format!("SELECT segment_create('order'); {DRAW}"));
    owner.run("SELECT segment_alter('order', start => 50, stride => 100)");
    owner.run("BEGIN");
    assert_eq!(owner.text(DRAW), "50");
    assert_eq!(app(&server).text(DRAW), "150");
}
