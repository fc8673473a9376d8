//! The generator, its settings and its clock rule.

use std::time::{Duration, Instant};

use support::{
    Client, DATABASE, Edition, OWNER, Pending, Sql, assert_ascending, assert_contains,
    assert_no_repeat, draw, in_both_editions, owned_database, portable_sql,
};

use crate::{NEXT, app, next, with_fake_clock};

const WORKER: &str = "SELECT snowflake_worker(snowflake_next())";
const PROBLEM: &str = "SELECT code FROM distid_state.snowflake_problem()";

in_both_editions!(
    last_id_outlives_rollback_and_ends_with_discard_all,
    later_ids_exceed_an_advance_in_every_session,
    read_only_transaction_reads_but_draws_nothing,
    serial_key_is_migrated_and_its_inserts_go_on,
    time_based_uuids_have_their_version_and_the_present_time,
);

fn last_id_outlives_rollback_and_ends_with_discard_all(edition: Edition) {
    let (server, mut owner) = edition.start();
    let mut app = app(&server);
    let last = |session: &mut Client| session.one::<Option<i64>>("SELECT snowflake_last()");
    next(&mut owner);
    assert_eq!(last(&mut app), None);
    app.run("BEGIN");
    let id = next(&mut app);
    app.run("ROLLBACK");
    next(&mut owner);
    assert_eq!(last(&mut app), Some(id));
    app.run("DISCARD ALL");
    assert_eq!(last(&mut app), None);
}

fn later_ids_exceed_an_advance_in_every_session(edition: Edition) {
    let (server, mut owner) = edition.start();
    let mut app = app(&server);
    app.run("BEGIN; SELECT snowflake_next()");
    let past: i64 = owner.one("SELECT snowflake_at(now() + '2 s') + 4000000");
    owner.run(&format!(
        "BEGIN; SELECT snowflake_advance({past}), snowflake_advance(1); ROLLBACK"
    ));
    assert!(next(&mut app) > past);
    owner.error("SELECT snowflake_advance(-1)", "22023");
    let far = "SELECT snowflake_advance(snowflake_at(now() + '1 hour'))";
    owner.error(far, "22023");
    app.pg_error("SELECT snowflake_advance(1)", "42501");
}

fn read_only_transaction_reads_but_draws_nothing(edition: Edition) {
    let (_server, mut owner) = edition.start();
    let id = next(&mut owner);
    owner.run("SELECT segment_create('order'); SET default_transaction_read_only = on");
    owner.pg_error(NEXT, "25006");
    owner.pg_error("SELECT segment_next('order')", "25006");
    assert_eq!(owner.text(&format!("SELECT snowflake_worker({id})")), "7");
    assert_eq!(owner.text("SELECT worker_id FROM snowflake_status"), "7");
}

fn serial_key_is_migrated_and_its_inserts_go_on(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(
        "CREATE TABLE orders (id serial PRIMARY KEY);
         CREATE TABLE lines (order_id int REFERENCES orders);
         GRANT ALL ON orders, lines TO app;
         INSERT INTO orders DEFAULT VALUES;
         SELECT snowflake_migrate('orders', 'id')",
    );
    let insert = "WITH new AS (INSERT INTO orders DEFAULT VALUES RETURNING id)
                  INSERT INTO lines SELECT id FROM new RETURNING snowflake_worker(order_id)";
    assert_eq!(app(&server).text(insert), "7");
}

fn time_based_uuids_have_their_version_and_the_present_time(edition: Edition) {
    let (server, _) = edition.start();
    let mut app = app(&server);
    for version in [1, 6, 7] {
        let facts = format!(
            "SELECT count(DISTINCT id), bool_and(version = {version}),
                    bool_and(created_at BETWEEN now() - interval '1 s' AND clock_timestamp() + '1 s'),
                    bool_and(node & '01:00:00:00:00:00' = '01:00:00:00:00:00') IS NOT FALSE
             FROM (SELECT uuid_v{version}() AS id FROM generate_series(1, 500)) ids, uuid_decode(id)"
        );
        assert_eq!(app.text(&facts), "500|t|t|t", "version {version}");
    }
    assert_eq!(app.text("SELECT version FROM uuid_decode(uuid_v4())"), "4");
}

#[test]
fn generators_fail_until_the_database_is_configured_with_good_values() {
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    owner.run(portable_sql());
    for arguments in [
        "NULL",
        "1024",
        "-1",
        "16, 'js53'",
        "layout => 'js53'",
        "''",
        "'seven'",
        "7.5",
        "'3:32'",
        "'-1:7'",
        "'0:7', 'js53'",
        "repeat('7', 1000000)",
        "1, 'twiter'",
        "1, shard_ids => '5-3'",
        "1, shard_ids => '1000-1024'",
        "1, shard_ids => '1;2'",
        "1, 'baidu', '0-65536'",
    ] {
        owner.error(&format!("SELECT distid_configure({arguments})"), "22023");
    }
    owner.run("BEGIN; SELECT distid_configure(1); ROLLBACK");
    assert_contains(owner.error(NEXT, "55000"), &["distid_configure"]);
    owner.error("SELECT snowflake_next(0)", "55000");
    assert_eq!(owner.text(PROBLEM), "55000");

    owner.run("SELECT distid_configure(1, ' Sonyflake2 ', ' 100 - 101, 300, ')");
    assert_eq!(owner.text(PROBLEM), "");
    for worker in [1, 100, 101, 300] {
        let stamped = format!("SELECT snowflake_worker(snowflake_next({worker}), 'sonyflake2')");
        assert_eq!(owner.one::<i32>(&stamped), worker);
    }
    let refusal = owner.error("SELECT snowflake_next(102)", "22023");
    assert_contains(refusal, &["100-101,300"]);
}

#[test]
fn setting_that_is_left_out_keeps_its_value() {
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    owner.run(portable_sql());
    owner.run("SELECT distid_configure(7, 'js53', '3-4', check_copies => false), snowflake_next()");
    let settings =
        "SELECT snowflake_worker(snowflake_next()), layout, distid_state.configured_shards(),
                           distid_state.configured_home() IS NOT NULL FROM snowflake_status";
    for (arguments, expected) in [
        ("8", "8|js53|{[3,5)}|f"),
        ("shard_ids => '5'", "8|js53|{[5,6)}|f"),
        ("check_copies => true", "8|js53|{[5,6)}|t"),
        ("9, shard_ids => ''", "9|js53|{}|t"),
    ] {
        owner.run(&format!("SELECT distid_configure({arguments})"));
        assert_eq!(owner.text(settings), expected);
    }
    owner.run("SELECT distid_configure(shard_ids => '15')");
    for unfit in ["NULL", "layout => 'worker=3'", "1, 'worker=3'"] {
        owner.error(&format!("SELECT distid_configure({unfit})"), "22023");
    }
}

#[test]
fn worker_id_is_read_as_the_setting_reads_it() {
    let (_server, mut owner) = Edition::Portable.start();
    for (typed, worker) in [
        ("'3:7'", 103),
        ("' 31 : 0 '", 992),
        ("'+8'", 8),
        ("9::int8", 9),
    ] {
        owner.run(&format!("SELECT distid_configure({typed})"));
        let stamped = "SELECT snowflake_worker(snowflake_next())";
        assert_eq!(owner.one::<i32>(stamped), worker);
    }
    for typed in ["auto", " Citus", "env:HOSTNAME"] {
        owner.error(&format!("SELECT distid_configure('{typed}')"), "0A000");
    }
}

#[test]
fn no_session_issues_under_a_worker_id_that_was_taken_away() {
    let (server, mut owner) = Edition::Portable.start();
    // With long ticks, most calls need no new one.
    owner.run("SELECT distid_configure(7, 'tick=1s')");
    let (mut busy, mut idle) = (app(&server), app(&server));
    idle.run("SELECT snowflake_next(); COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    busy.run("BEGIN; SELECT snowflake_next()");
    owner.run("SELECT distid_configure(7, 'tick=1s')");

    let change = "SELECT distid_configure(8, 'tick=1s')";
    let change = Pending::waiting(&server, owner, change, "Lock");
    assert_eq!(busy.text(WORKER), "7");
    busy.run("COMMIT");
    change.finish().1.unwrap();
    assert_eq!([busy.text(WORKER), idle.text(WORKER)], ["8", "8"]);
}

#[test]
fn changed_layout_stops_generation_until_it_is_accepted() {
    let (_server, mut owner) = Edition::Portable.start();
    let first = next(&mut owner);
    let accept = "SELECT snowflake_accept_layout()";
    owner.run("SELECT distid_configure(7, 'js53')");
    assert_contains(owner.error(NEXT, "55000"), &["js53", "default"]);
    assert_eq!(
        owner.text("SELECT layout FROM snowflake_layout()"),
        "default"
    );
    owner.error(accept, "55000");

    owner.run("SELECT distid_configure(7, 'twitter')");
    owner.error(NEXT, "55000");
    owner.run(accept);
    assert_ascending(&[first, next(&mut owner)]);
    assert_eq!(
        owner.text("SELECT layout FROM snowflake_layout()"),
        "twitter"
    );
}

#[test]
fn epoch_in_seconds_is_refused_unless_the_database_has_stored_it() {
    let (_server, mut owner) = Edition::Portable.start();
    let configure = "SELECT distid_configure(7, 'epoch=946684800')";
    assert_contains(owner.error(configure, "22023"), &["seconds"]);
    // What a dump of version 0.1.0 brings.
    owner.run(
        "SELECT setval('distid_state.layout_epoch', 946684800),
                setval('distid_state.layout_bits', 1411012050)",
    );
    owner.run(configure);
    let recent =
        "SELECT snowflake_time(snowflake_next(), 'epoch=946684800') > now() - interval '1 s'";
    assert!(owner.one::<bool>(recent));
}

#[test]
fn full_ticks_spill_over_and_the_last_one_never_wraps() {
    let (server, mut owner) = Edition::Portable.start();
    for (name, layout) in [
        ("narrow", "worker=0 sequence=2"),
        ("last", "worker=3 sequence=1 worker_last=true"),
    ] {
        let mut owner = Edition::Portable.create_database(&server, name);
        owner.run(&format!("SELECT distid_configure(0, '{layout}')"));
        let sessions = (0..4).map(|_| server.connect_as(name, OWNER));
        let ids = draw::<i64>(sessions, "snowflake_next()", 300);
        ids.iter().for_each(|ids| assert_ascending(ids));
        assert_no_repeat(ids.concat());
    }
    owner.run("SELECT distid_configure(7, 'baidu')");
    owner.error(NEXT, "2200H");
    owner.run("SELECT distid_configure(7, 'epoch=2999-01-01')");
    owner.error(NEXT, "58000");
}

#[test]
fn time_is_never_early_and_at_most_9_ms_late_under_steady_traffic() {
    let (_server, mut owner) = Edition::Portable.start();
    let times = |pause: f64, rows: usize, lead: u8| {
        format!(
            "SELECT bool_and(snowflake_time(id) BETWEEN date_trunc('ms', before) AND after + '{lead} ms')
             FROM (SELECT pg_sleep({pause}), clock_timestamp() AS before, snowflake_next() AS id,
                          clock_timestamp() + '1 us' AS after FROM generate_series(1, {rows})) calls"
        )
    };
    assert!(owner.one::<bool>(&times(0.0005, 200, 9)));
    assert!(owner.one::<bool>(&times(0.025, 5, 0)));
}

#[test]
fn clock_that_steps_back_is_ignored_then_waited_for_then_refused() {
    let (server, mut owner) = with_fake_clock();
    let mut ids = vec![next(&mut owner)];
    server.set_clock(-0.5);
    ids.push(next(&mut owner));

    server.set_clock(-60.0);
    let began = Instant::now();
    assert_contains(owner.error(NEXT, "58000"), &["behind"]);
    assert!(began.elapsed() < Duration::from_secs(5));
    assert_eq!(owner.text(PROBLEM), "58000");

    let mut sleeper = app(&server);
    server.set_clock(0.0);
    ids.push(next(&mut sleeper));
    server.set_clock(-5.5);
    let waiting = Pending::waiting(&server, sleeper, NEXT, "Timeout");
    owner.run("SET statement_timeout = '50ms'");
    owner.pg_error(NEXT, "57014");
    server.set_clock(0.0);
    ids.push(waiting.id().unwrap());
    ids.push(next(&mut app(&server)));
    assert_ascending(&ids);
}

#[test]
fn reset_lowers_a_mark_that_ran_far_ahead_and_no_other() {
    let (server, mut owner) = with_fake_clock();
    let reset = "SELECT snowflake_reset_clock()";
    let first = next(&mut owner);
    owner.run(reset);
    let second = next(&mut owner);
    server.set_clock(86400.0);
    let far = next(&mut owner);
    server.set_clock(0.0);
    owner.error(NEXT, "58000");
    app(&server).pg_error(reset, "42501");
    owner.run(reset);
    assert_ascending(&[first, second, next(&mut owner), far]);
}

#[test]
fn open_transaction_blocks_no_other_caller() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT segment_create('order')");
    let both = "SELECT snowflake_next(), segment_next('order'), pg_sleep(0.003)";
    owner.run(&format!("BEGIN; {both}; {both}"));
    app(&server).run(&format!("SET lock_timeout = '1ms'; {both}; {both}"));
    // A tag's claims may stay, since they are of values that its mark has left.
    let held = "SELECT count(*) FROM pg_locks
                WHERE (locktype, objsubid, mode) = ('advisory', 2, 'ExclusiveLock')";
    assert_eq!(owner.text(held), "0");
}

#[test]
fn application_role_can_draw_but_move_no_state() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT segment_create('order'); GRANT CREATE ON SCHEMA public TO app");
    let mut app = app(&server);
    let sequences = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'S'";
    for sequence in owner.column::<String>(sequences) {
        app.pg_error(&format!("SELECT nextval('{sequence}')"), "42501");
        app.pg_error(&format!("SELECT setval('{sequence}', 1)"), "42501");
    }
    app.pg_error("SELECT distid_configure(8)", "42501");
    let with_owners_rights = "SELECT string_agg(DISTINCT proname, ' ') FROM pg_proc
        WHERE prosecdef AND has_function_privilege(oid, 'EXECUTE') AND proname !~ 'public_id'";
    assert_eq!(
        app.text(with_owners_rights),
        "draw_quickly highest_mark raise_old_keys snowflake_last snowflake_next snowflake_nextval"
    );

    // The generators keep the caller's search_path.
    app.run(
        "CREATE FUNCTION nextval(regclass) RETURNS bigint RETURN 1 / (random() * 0)::int;
         CREATE FUNCTION decoy(bigint, int) RETURNS boolean RETURN 1 / (random() * 0)::int = 1;
         CREATE OPERATOR = (FUNCTION = decoy, LEFTARG = bigint, RIGHTARG = int);
         CREATE DOMAIN int8 AS text CHECK (false);
         SET search_path = public, pg_catalog",
    );
    assert_ascending(&[next(&mut app), app.one("SELECT snowflake_next(7)")]);
    let numbers = "SELECT segment_next('order') FROM generate_series(1, 2)";
    assert_eq!(app.column::<i64>(numbers), [1, 2]);
    assert_eq!(app.column::<i64>(numbers), [3, 4]);
    // An error, and not a number that is no key.
    app.pg_error("SELECT lastval()", "42501");
}

fn for_each_sequence(session: &mut Client, call: &str) {
    session.run(&format!(
        "SELECT {call} FROM pg_sequences,
         LATERAL (SELECT format('%I.%I', schemaname, sequencename)::regclass AS seq) AS named"
    ));
}

#[test]
fn tool_that_moves_every_sequence_changes_no_decoding_and_causes_no_repeat() {
    let (server, mut owner) = with_fake_clock();
    let decode = "SELECT created_at, worker_id FROM snowflake_decode(4194332672)";
    let mut ids = vec![next(&mut owner)];
    server.set_clock(-0.5);
    for call in [
        "nextval(seq)",
        "setval(seq, last_value + 1000)",
        "setval(seq, last_value + 4194304)",
        "setval(seq, last_value + 1000000000)",
    ] {
        for_each_sequence(&mut owner, call);
        assert_eq!(owner.text(decode), "2025-01-01 00:00:01+00|7", "{call}");
        ids.extend([next(&mut owner), next(&mut owner)]);
    }
    owner.run("SELECT setval('distid_state.mark', 10000)");
    ids.push(next(&mut owner));
    assert_ascending(&ids);

    for_each_sequence(&mut owner, "setval(seq, 10000)");
    assert_contains(owner.error(NEXT, "55000"), &["snowflake_accept_layout"]);
    owner.error(decode, "55000");
    let highest = ids[ids.len() - 1];
    owner.run(&format!(
        "SELECT snowflake_accept_layout(), snowflake_advance({highest})"
    ));
    assert!(next(&mut owner) > highest);
}
