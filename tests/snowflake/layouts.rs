//! Generating under a layout, changing it, and running it out.

use std::time::{SystemTime, UNIX_EPOCH};

use support::{Run, Server, Sql, assert_ascending, assert_contains, draw};

use crate::{NEXT, next};

fn change_layout(server: &Server, layout: &str) {
    server.set("distid.layout", layout);
    server.restart();
}

fn unix_ms() -> i64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    now.as_millis().try_into().unwrap()
}

#[test]
fn every_preset_generates_ids_that_its_makers_formula_reads() {
    // The layout, its epoch and tick in ms, and the shifts of its time and its highest worker ID.
    for (layout, epoch, tick, time_shift, worker_shift, worker) in [
        ("default", 1_735_689_600_000, 1, 22, 12, 1023),
        ("js53", 1_735_689_600_000, 1, 12, 8, 15),
        ("twitter", 1_288_834_974_657, 1, 22, 12, 1023),
        ("leaf", 1_288_834_974_657, 1, 22, 12, 1023),
        ("discord", 1_420_070_400_000, 1, 22, 12, 1023),
        ("instagram", 1_314_220_021_721, 1, 23, 10, 8191),
        ("sonyflake", 1_409_529_600_000, 10, 24, 0, 65_535),
        ("sonyflake2", 1_735_689_600_000, 10, 24, 0, 65_535),
        (
            "baidu time=30 worker=20",
            1_463_673_600_000,
            1000,
            33,
            13,
            1_048_575,
        ),
        ("mastodon", 0, 1, 16, 16, 0),
        ("pgedge", 1_672_531_200_000, 1, 22, 12, 1023),
    ] {
        let server = Server::builder()
            .set("distid.layout", layout)
            .worker_id(worker)
            .start();
        let start = unix_ms();
        let ids = draw::<i64>([server.connect()], "snowflake_next()", 10_000).concat();
        let moments = start - tick..=unix_ms() + 1000 + tick;
        assert_ascending(&ids);
        for id in ids {
            assert!(
                moments.contains(&(epoch + (id >> time_shift) * tick)),
                "{layout}: {id}"
            );
            assert_eq!(id >> worker_shift & worker, worker, "{layout}: {id}");
        }
    }
}

#[test]
fn changed_layout_stops_generation_until_it_is_accepted() {
    for changed in ["default epoch=2024-01-01", "default time=40 worker=11"] {
        let server = Server::new();
        let stored = "SELECT layout FROM snowflake_layout()";
        let old = server.connect().text(stored);
        let before = next(&mut server.connect());
        change_layout(&server, changed);

        let mut session = server.connect();
        let new = session.text(&format!("SELECT layout FROM snowflake_layout('{changed}')"));
        assert_contains(
            session.error(NEXT, "55000"),
            &[&old, &new, "snowflake_accept_layout"],
        );
        assert_eq!(session.text(stored), old);

        server.connect().run("SELECT snowflake_accept_layout()");
        assert_eq!(session.text(stored), new);
        let after = next(&mut session);
        server.crash();
        server.start();
        assert_ascending(&[before, after, next(&mut server.connect())]);
    }
}

#[test]
fn layout_whose_ids_lie_below_the_mark_cannot_be_accepted() {
    let server = Server::new();
    let before = next(&mut server.connect());
    for lower in ["default epoch=2025-06-01", "js53"] {
        change_layout(&server, lower);
        let mut session = server.connect();
        session.error("SELECT snowflake_accept_layout()", "55000");
        session.error(NEXT, "55000");
    }
    change_layout(&server, "default");
    assert!(next(&mut server.connect()) > before);
}

#[test]
fn another_spelling_of_the_layout_is_no_change() {
    let server = Server::new();
    let before = next(&mut server.connect());
    change_layout(
        &server,
        "Epoch=1735689600000, TIME=41, worker=10, sequence=12, datacenter=5",
    );
    assert!(next(&mut server.connect()) > before);
}

#[test]
fn database_that_never_issued_an_id_takes_the_new_layout() {
    let server = Server::new();
    next(&mut server.create_database("used"));
    change_layout(&server, "js53");
    assert!(next(&mut server.connect()) < 1 << 53);
    server.connect_to("used").error(NEXT, "55000");
}

#[test]
fn restore_to_a_server_with_another_layout_stops_generation() {
    let source = Server::new();
    let id = next(&mut source.connect());
    let target = Server::builder()
        .set("distid.layout", "twitter")
        .no_extension()
        .start();
    target.psql("postgres", &source.tool("pg_dump").succeeds());

    let mut session = target.connect();
    let time = format!("SELECT snowflake_time({id})");
    assert_eq!(session.text(&time), source.connect().text(&time));
    assert_contains(session.error(NEXT, "55000"), &["default", "twitter"]);
    session.run("SELECT snowflake_accept_layout()");
    assert!(next(&mut session) > id);
}

#[test]
fn layout_warns_once_a_start_in_its_last_year_then_runs_out() {
    let one_hour_left = format!(
        "default time=35 epoch={}",
        unix_ms() - (1 << 35) + 3_600_000
    );
    let server = Server::builder()
        .fake_clock()
        .set("distid.layout", one_hour_left)
        .start();
    let warnings = || {
        server
            .log()
            .lines()
            .filter(|line| line.contains("WARNING"))
            .count()
    };
    next(&mut server.connect());
    server.set_clock(10.0);
    next(&mut server.create_database("other"));
    assert_eq!(warnings(), 1);
    server.restart();
    next(&mut server.connect());
    assert_eq!(warnings(), 2);

    server.set_clock(7200.0);
    server.connect().error(NEXT, "2200H");
}

#[test]
fn last_tick_of_a_layout_is_used_up_and_never_wraps() {
    // 1024 ticks of two IDs each, starting now, all within the lead.
    let layout = format!("epoch={} tick=1s time=10 worker=3 sequence=1", unix_ms());
    let server = Server::builder()
        .set("distid.layout", layout)
        .set("distid.max_lead", "1h")
        .start();
    let mut session = server.connect();
    session.error(
        "SELECT snowflake_next() FROM generate_series(1, 3000)",
        "2200H",
    );
    assert_eq!(session.one::<i64>("SELECT snowflake_last()"), (1 << 14) - 1);
    server.restart();
    server.connect().error(NEXT, "2200H");
}

#[test]
fn baidu_preset_has_run_out() {
    let server = Server::builder().set("distid.layout", "baidu").start();
    assert_contains(server.connect().error(NEXT, "2200H"), &["2024-11-20"]);
}

#[test]
fn bad_layout_in_the_configuration_is_an_error_and_no_default() {
    let server = Server::builder().set("distid.layout", "twiter").start();
    let mut session = server.connect();
    assert_contains(session.error(NEXT, "22023"), &["twiter"]);
    session.error("SELECT snowflake_time(1)", "22023");
    session.pg_error(
        "ALTER SYSTEM SET distid.layout = 'default time=64'",
        "22023",
    );
}
